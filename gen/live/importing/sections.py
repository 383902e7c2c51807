"""The inventory's sections besides `pools`. What equals the default is left out."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from ...agent.configs import OPERATORS
from ...agent.tasks import preference
from ...core import names
from ...features.monitoring import PLUGIN
from ...hardware import dcgm
from ...inventory import schema
from ...model import OPERATOR_KEYS, STRATEGY_KEYS
from ...wording import listing
from ..snapshot import Object, Snapshot
from .draft import Group, Notes
from .operators import Operators


def describing(snapshot: Snapshot, operators: Operators, groups: Sequence[Group], notes: Notes) -> dict[str, Any]:
    if not groups:
        cause = "No node could be put in a pool." if snapshot.nodes else "No Nodes were given."
        notes.add(f"{cause} On a cluster that gpugen manages, syncing `pools: {{}}` removes its labels and taints.")
    release = _openshift(snapshot, notes)
    console = snapshot.find("Console", "cluster")
    shared = {"clusterPolicy": operators.cluster_policy, "deviceConfig": operators.device_config, "console": console}
    catalog: dict[str, dict[str, Any]] = {}
    for group in groups:
        if group.catalog_entry:
            catalog.setdefault(group.pool.gpu.name, {}).update(group.catalog_entry)
    sections = {
        "openshift": release,
        "nvidia": _operator("nvidia", operators.cluster_policy, operators, groups, notes),
        "amd": _operator("amd", operators.device_config, operators, groups, notes),
        "scheduler": _scheduler(snapshot, notes),
        "monitoring": _monitoring(console, release, operators, notes),
        "ownedInGit": [key for key, found in shared.items() if found and _is_tracked(found, notes)],
        "catalog": catalog,
    }
    return {key: section for key, section in sections.items() if section}


def _openshift(snapshot: Snapshot, notes: Notes) -> str | None:
    for version in snapshot.all("ClusterVersion"):
        if release := re.match(r"[0-9]{1,2}\.[0-9]{1,3}", version.manifest.at("status.desired.version").text):
            return release[0]
    if snapshot.all("Console") or any("node.openshift.io/os_id" in node.labels for node in snapshot.nodes.values()):
        notes.add("This is OpenShift, of an unknown release. Set `openshift` to what `oc get clusterversion` shows.")
    return None


def _operator(
    vendor: str, owner: Object | None, operators: Operators, groups: Sequence[Group], notes: Notes
) -> dict[str, str]:
    name_key, strategy_key = OPERATOR_KEYS[vendor], STRATEGY_KEYS[vendor]
    strategy = operators.strategies[vendor]
    has_pools = any(group.pool.vendor == vendor for group in groups)
    found = {"namespace": operators.namespaces[vendor], name_key: owner.name if owner else ""}
    if has_pools and (unknown := [key for key, value in found.items() if not value]):
        defaults = listing(f"{vendor}.{key} is {schema.at(vendor, key)['default']}" for key in unknown)
        cause = f"The {OPERATORS[vendor]} does not tell" if owner else f"No {OPERATORS[vendor]} was given"
        notes.add(f"{cause}, so check that {defaults}.")
    section = {key: value for key, value in found.items() if value not in ("", schema.at(vendor, key)["default"])}
    if strategy in ("single", "mixed"):
        section[strategy_key] = strategy
    elif strategy and (has_pools or owner):
        notes.add(f"The cluster's strategy is {strategy}. Set {vendor}.{strategy_key} before you divide a GPU.")
    return section


def _scheduler(snapshot: Snapshot, notes: Notes) -> dict[str, str]:
    if not (config_map := snapshot.find("ConfigMap", names.SCHEDULER)):
        return {}
    try:
        current = preference.current(config_map.data.get(names.SCHEDULER_KEY, ""))
    except preference.Ambiguous as reason:
        notes.add(f"The scheduler's settings were not read: {reason}.")
        return {}
    if not current:
        notes.add("IBM's scheduler has no nodePreference. Add `scheduler: {}` to pack GPU pods onto few nodes.")
        return {}
    is_elsewhere = config_map.namespace not in ("", schema.at("scheduler", "namespace")["default"])
    return ({"namespace": config_map.namespace} if is_elsewhere else {}) | {"nodePreference": current}


def _monitoring(console: Object | None, release: str | None, operators: Operators, notes: Notes) -> dict[str, Any]:
    dashboard = bool(console and PLUGIN in (plugin.text for plugin in console.setting("plugins")))
    if dashboard and not (release and tuple(map(int, release.split("."))) >= (4, 11)):
        notes.add("The GPU dashboard is on. To manage it, set `openshift` (4.11 or later) and monitoring.dashboard.")
        dashboard = False
    elif dashboard:
        notes.add("The GPU dashboard is on. gpugen renders its objects, so nothing else should deploy them.")
    given = {metric.name: metric.type for metric in (*dcgm.DEFAULTS, *(dcgm.DASHBOARD if dashboard else ()))}
    custom = [_metric(metric, notes) for name, metric in operators.metrics.items() if given.get(name) != metric.type]
    if (custom or dashboard) and operators.metrics and (added := sorted(given.keys() - operators.metrics.keys())):
        notes.add(f"gpugen exports every default metric, so a sync adds {listing(added, most=4)}.")
    return ({"dashboard": True} if dashboard else {}) | ({"metrics": custom} if custom else {})


def _metric(metric: dcgm.Metric, notes: Notes) -> str | dict[str, str]:
    """The name alone, or with what differs from gpugen's own line for it."""
    usual = dcgm.metric(metric.name)
    if metric.type not in dcgm.TYPES:
        notes.add(f"The exporter knows no metric type {metric.type}, so {metric.name} is now a {usual.type}.")
        metric = metric._replace(type=usual.type)
    plain = "".join(character for character in metric.help if character.isprintable() and character not in ',"')
    metric = metric._replace(help=plain[:300] or usual.help)
    differences = {key: getattr(metric, key) for key in ("type", "help") if getattr(metric, key) != getattr(usual, key)}
    return {"name": metric.name} | differences if differences else metric.name


def _is_tracked(shared: Object, notes: Notes) -> bool:
    """Whether an Argo CD Application owns the object, and would undo the agent's edits."""
    metadata = shared.manifest["metadata"]
    mark = (
        metadata["annotations"]["argocd.argoproj.io/tracking-id"] or metadata["labels"]["argocd.argoproj.io/instance"]
    )
    if mark:
        application = mark.text.partition(":")[0]
        notes.add(f"Application {application} owns {shared.kind} {shared.name}, so it is listed under `ownedInGit`.")
    return bool(mark)

"""Loads a draft as `check` would, and notes what its first sync will do that its reader would not expect."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from ... import yamlfile
from ...agent import evidence, plan
from ...agent.configs import DCM, MIG, SHARING, Kind
from ...agent.nodes import Node as AgentNode
from ...core import names
from ...core.patches import Patch
from ...findings import Finding, Mistake
from ...inventory import checks, validation
from ...inventory.report import Report
from ...inventory.repository import Repository
from ...inventory.sections import ClusterReader
from ...model import Cluster, Pool
from ...products.amd import render as amd
from ...products.nvidia import render as nvidia
from ...render import patches
from ...render.nodes import hardware
from ...source import File
from ...wording import listing
from .. import shortfall
from ..snapshot import Node, Object, Snapshot
from ..wording import against
from . import writing
from .draft import Draft, Group, Notes
from .operators import Operators


def reviewed(draft: Draft, snapshot: Snapshot, operators: Operators) -> Draft:
    notes = draft.notes
    try:
        cluster, findings = _loaded(draft)
    except Mistake as mistake:
        notes.add(f"`gpugen check` will refuse this file: {mistake}.")
        return draft
    # One name can mean two layouts, on two models or node sizes. An inventory gives it to one of them.
    refused = {finding.position for finding in findings if finding.rule == "invalid-alias"}
    groups = []
    for group in draft.groups:
        aliases = cluster.source["pools"][group.pool.name]["configAliases"]
        kept = tuple(alias.data for alias in aliases if alias.position not in refused)
        groups.append(group._replace(pool=replace(group.pool, config_aliases=kept)))
    for finding in findings:
        if finding.severity == "error" and finding.position not in refused:
            notes.add(f"`gpugen check` will refuse this file: {finding.message}; {finding.help}.")
    cluster = replace(cluster, pools=tuple(group.pool for group in groups))
    for group in groups:
        _note_nodes(group, cluster, operators, notes)
    _note_operators(cluster, operators, notes)
    _note_orphaned_configs(cluster, snapshot, operators, notes)
    return replace(draft, groups=tuple(groups))


def _loaded(draft: Draft) -> tuple[Cluster, list[Finding]]:
    path, report = Path("imported.yaml"), Report()
    document, _ = yamlfile.parse(File(path, writing.inventory(draft).encode()))
    cluster = ClusterReader(validation.validated(document, report), Repository(path), report).read(path)
    return cluster, [*report.findings, *checks.findings(cluster)]


def _note_nodes(group: Group, cluster: Cluster, operators: Operators, notes: Notes) -> None:
    pool = group.pool
    planned = _as_planned(pool)
    # An AMD pool without `partition` is steered too, once another pool has handed gpugen the operator's file.
    is_steered = pool.layout_name and (pool.vendor == "nvidia" or any(other.partition for other in cluster.pools))
    for node in group.members:
        if (offered := node.resources_of(pool.vendor)) != pool.resources:
            text = f"It offers {against(offered, pool.resources)}, which `gpugen verify` will report."
            notes.add(text, pool=pool.name, nodes=[node.name])
        if is_steered and not _has_layout(node, planned):
            text = "The first sync will drain it, to give it exactly this layout."
            notes.add(text, pool=pool.name, nodes=[node.name])
        elif _changes_mps_config(node, pool, operators.default_sharing):
            text = "The first sync will drain it, to give it gpugen's MPS config."
            notes.add(text, pool=pool.name, nodes=[node.name])


def _as_planned(pool: Pool) -> plan.Pool:
    """The pool as the agent will read it."""
    return plan.Pool(
        name=pool.name,
        nodes=pool.nodes,
        selector=pool.selector,
        labels=pool.labels,
        taints=pool.taints,
        resources=pool.resources,
        **hardware(pool),
    )


def _has_layout(node: Node, pool: plan.Pool) -> bool:
    """The agent's own verdict."""
    if node.labels.get(names.LAYOUT_LABELS[pool.vendor]) == pool.layout:
        return True
    allocatable = {name: str(count) for name, count in node.resources.items()}
    seen = AgentNode({"metadata": {"name": node.name, "labels": node.labels}, "status": {"allocatable": allocatable}})
    if names.LAYOUT_LABELS[pool.vendor] not in pool.labels and not seen.layout(pool.vendor):
        return not evidence.shows_division(seen, pool)
    return evidence.has_layout(seen, pool)


def _changes_mps_config(node: Node, pool: Pool, default: str) -> bool:
    name = node.labels.get(names.SHARING_LABEL) or default
    is_alias = name in pool.config_aliases and node.resources_of(pool.vendor) == pool.resources
    return pool.setup.mps not in (None, name) and not is_alias


def _note_operators(cluster: Cluster, operators: Operators, notes: Notes) -> None:
    policy = operators.cluster_policy
    enabled = policy.setting("migManager.enabled") if policy else None
    if enabled is not None and enabled.text and not enabled.flag and any(pool.mig for pool in cluster.pools):
        notes.add("The agent refuses to sync MIG layouts until you turn the ClusterPolicy's migManager.enabled on.")
    _note_patch(patches.of(cluster)["clusterpolicy"], policy, cluster, notes)
    _note_patch(patches.of(cluster)["deviceconfig"], operators.device_config, cluster, notes)


def _note_patch(patch: Patch, live: Object | None, cluster: Cluster, notes: Notes) -> None:
    consequence = (
        "That restarts the operator's pods, the driver too, so the agent refuses while GPU pods run unless "
        "rollout.allowDriverRestart is set. Or remove the taint from this file: it then stays on the nodes."
    )
    if not live:
        if any(field.how == "tolerate" for field in patch.fields):
            notes.add(f"If the {patch.ref.kind} does not tolerate the pools' taints, a sync adds them. {consequence}")
        return
    gaps = list(shortfall.of(live, patch))
    taints = listing(sorted({str(taint) for gap in gaps for taint in gap.untolerated}))
    if gaps and patch.owned_in_git:
        restart = f" The toleration of {taints} then restarts the operator's pods, the driver too." if taints else ""
        notes.add(
            f"The agent touches no node until the {patch.ref.kind} has {listing(str(gap.field) for gap in gaps)}. "
            f"Include the overlay's components/{patch.ref.kind.lower()} where that object is kept.{restart}"
        )
    elif taints:
        paths = listing(str(gap.field) for gap in gaps if gap.untolerated)
        notes.add(f"A sync adds a toleration of {taints} to the {patch.ref.kind}'s {paths}. {consequence}")


def _note_orphaned_configs(cluster: Cluster, snapshot: Snapshot, operators: Operators, notes: Notes) -> None:
    """The agent does not point an operator at gpugen's file while that lacks a config which is still named."""

    def will_switch(kind: Kind, live: Object | None, patch: Patch) -> bool:
        return bool(patch.value(("spec", *kind.reference.split(".")))) and not (
            live and live.setting(kind.reference).text == kind.config_map
        )

    policy = patches.of(cluster)["clusterpolicy"]
    planned: dict[str, set[str]] = {}
    if will_switch(MIG, operators.cluster_policy, policy):
        planned[MIG.label] = set(nvidia.mig_configs(cluster))
    if will_switch(DCM, operators.device_config, patches.of(cluster)["deviceconfig"]):
        planned[DCM.label] = set(amd.profiles(cluster))
    if will_switch(SHARING, operators.cluster_policy, policy):
        aliases = {alias for pool in cluster.pools for alias in pool.config_aliases}
        planned[SHARING.label] = {names.UNSHARED, *nvidia.sharing_configs(cluster), *aliases}
        if operators.default_sharing not in ("", *planned[SHARING.label]):
            notes.add(
                f"No pool shares its GPUs as the default config, {operators.default_sharing}, does. The agent "
                "refuses to sync until you clear the ClusterPolicy's spec.devicePlugin.config.default."
            )
    vouched = {name: pool.config_aliases for pool in cluster.pools for name in pool.nodes}
    for label, known in planned.items():
        for node in snapshot.nodes.values():
            name = node.labels.get(label)
            is_ignored = label == MIG.label and node.labels.get("nvidia.com/mig.capable") == "false"
            if name and name not in known and name not in vouched.get(node.name, ()) and not is_ignored:
                notes.add(
                    f"gpugen's file will lack {label}={name}, so the agent refuses to sync. Relabel the node; or, "
                    "once you know that the name means its pool's layout, list it under that pool's configAliases.",
                    nodes=[node.name],
                )

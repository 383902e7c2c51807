"""Loads a draft as `check` would, and notes what its first sync will do that its reader would not expect."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from ... import features, yamlfile
from ...agent import names
from ...features import amd, nvidia
from ...features.nodes import is_evident
from ...findings import Finding, Mistake
from ...inventory import validation
from ...inventory.report import Report
from ...inventory.repository import Repository
from ...inventory.sections import ClusterReader
from ...model import Cluster, Pool
from ...source import File
from ...wording import listing
from .. import shortfall
from ..snapshot import Node, Snapshot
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
        _note_nodes(group, notes)
    _note_new_tolerations(cluster, operators, notes)
    _note_orphaned_configs(cluster, snapshot, operators, notes)
    return replace(draft, groups=tuple(groups))


def _loaded(draft: Draft) -> tuple[Cluster, list[Finding]]:
    path, report = Path("imported.yaml"), Report()
    document, _ = yamlfile.parse(File(path, writing.inventory(draft).encode()))
    cluster = ClusterReader(validation.validated(document, report), Repository(path), report).read(path)
    return cluster, [*report.findings, *features.check(cluster)]


def _note_nodes(group: Group, notes: Notes) -> None:
    pool = group.pool
    for node in group.members:
        if (offered := node.resources_of(pool.vendor)) != pool.resources:
            text = f"It offers {against(offered, pool.resources)}, which `gpugen verify` will report."
            notes.add(text, pool=pool.name, nodes=[node.name])
        if _will_be_drained(node, pool):
            text = "The first sync will drain it, to give it exactly this layout."
            notes.add(text, pool=pool.name, nodes=[node.name])


def _will_be_drained(node: Node, pool: Pool) -> bool:
    """The agent's rule, for a node whose signs made the pool."""
    label = names.LAYOUT_LABELS[pool.vendor]
    name = node.labels.get(label)
    if label not in pool.labels or name == pool.layout_name:
        return False
    if node.labels.get(names.STATE_LABELS[pool.vendor], "success") != "success":
        return True
    agrees = node.resources_of(pool.vendor) == pool.resources
    if not name:
        return not (pool.is_whole or (agrees and (is_evident(pool) or names.AMD_MODE_LABEL in node.labels)))
    return not (agrees and (name in pool.config_aliases or (pool.is_whole and not name.startswith("all-"))))


def _note_new_tolerations(cluster: Cluster, operators: Operators, notes: Notes) -> None:
    patches = (
        (operators.cluster_policy, nvidia.cluster_policy(cluster)),
        (operators.device_config, amd.device_config(cluster)),
    )
    consequence = (
        "That restarts the operator's pods, the driver too, so the agent refuses while GPU pods run unless "
        "rollout.allowDriverRestart is set. Or remove the taint from this file: it then stays on the nodes."
    )
    for live, patch in patches:
        if not live:
            if any(path.lower().endswith("tolerations") for path in patch.fields):
                notes.add(f"If the {patch.kind} does not tolerate the pools' taints, a sync adds them. {consequence}")
        elif lacking := [gap for gap in shortfall.of(live, patch, cluster) if gap.untolerated]:
            taints = listing(sorted({str(taint) for gap in lacking for taint in gap.untolerated}))
            paths = listing(f"spec.{gap.path}" for gap in lacking)
            notes.add(f"A sync adds a toleration of {taints} to the {patch.kind}'s {paths}. {consequence}")


def _note_orphaned_configs(cluster: Cluster, snapshot: Snapshot, operators: Operators, notes: Notes) -> None:
    """The agent does not point an operator at gpugen's file while that lacks a config which is still named."""
    planned: dict[str, set[str | None]] = {}
    if nvidia.needs_own_mig_file(cluster):
        planned[names.MIG_LABEL] = set(nvidia.mig_configs(cluster))
    if any(pool.partition for pool in cluster.pools):
        planned[names.DCM_LABEL] = {pool.layout_name for pool in cluster.pools}
    if any(pool.sharing for pool in cluster.pools):
        aliases = {alias for pool in cluster.pools for alias in pool.config_aliases}
        planned[names.SHARING_LABEL] = {names.UNSHARED, *nvidia.sharing_configs(cluster), *aliases}
        if operators.default_sharing not in ("", *planned[names.SHARING_LABEL]):
            notes.add(
                f"No pool is set up as the default sharing config, {operators.default_sharing}, says. The agent "
                "refuses to sync until you clear the ClusterPolicy's spec.devicePlugin.config.default."
            )
    vouched = {name: pool.config_aliases for pool in cluster.pools for name in pool.nodes}
    for label, known in planned.items():
        for node in snapshot.nodes.values():
            name = node.labels.get(label)
            is_ignored = label == names.MIG_LABEL and node.labels.get("nvidia.com/mig.capable") == "false"
            if name and name not in known and name not in vouched.get(node.name, ()) and not is_ignored:
                notes.add(
                    f"gpugen's file will lack {label}={name}, so the agent refuses to sync. Relabel the node; or, "
                    "once you know that the name means its pool's layout, list it under that pool's configAliases.",
                    nodes=[node.name],
                )

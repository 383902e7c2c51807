"""Loads a draft as `check` would, and notes anything surprising that its first sync will do."""

from collections.abc import Container, Iterator
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from ..analysis.diagnose import explained, vm_fault
from ..core.decide import Decision, decide
from ..core.kube import names
from ..core.kube.documents import Json, dig
from ..core.kube.nodes import Node
from ..core.kube.patches import Delivery, Patch
from ..core.objects import restarts
from ..core.rollout.states import State
from ..core.vendors import VENDORS
from ..inventory import checks, schema, validation
from ..inventory.repository import Repository
from ..inventory.sections import ClusterReader
from ..model.cluster import Cluster, Pool
from ..model.products import Products
from ..observe.cluster import Observation, observe
from ..render import overlays
from ..text import yamlfile
from ..text.findings import Finding, Mistake, Report
from ..text.source import File, Position
from ..text.wording import listing
from . import writing
from .draft import Draft, Group, Notes, sentences

_RESTART = (
    "That restarts the operator's pods, the driver too, so the agent refuses while GPU pods run unless "
    "rollout.allowDriverRestart is set. Or remove the taint from this file: it then stays on the nodes."
)


def reviewed(draft: Draft, seen: Observation) -> Draft:
    """Return the draft without the aliases that `check` would refuse, and with notes on its first sync."""
    notes = draft.notes
    try:
        cluster, findings = _loaded(draft, seen.products)
    except Mistake as mistake:
        notes.add(f"`gpugen check` will refuse this file: {mistake}.")
        return draft
    # One name can mean two layouts, on two models or node sizes. An inventory gives it to one of them.
    refused = {finding.position for finding in findings if finding.rule == "invalid-alias"}
    groups = tuple(_without_aliases(group, cluster, refused) for group in draft.groups)
    for finding in findings:
        if finding.severity == "error" and finding.position not in refused:
            notes.add(f"`gpugen check` will refuse this file: {finding.message}; {finding.help}.")
    desired = overlays.desired_state(replace(cluster, pools=tuple(group.pool for group in groups)))
    seen = observe(seen, desired, pods=False, as_synced=True)
    decision = decide(desired, seen.snapshot, datetime.now(UTC))
    for reason in decision.refusals:
        if reason.code != "OwnerUnsynced":  # `_note_patch` says more
            notes.add(f"As it stands, the agent refuses to sync: {reason.message}")
    for group in groups:
        for node in (seen.nodes[each.name] for each in group.members if each.name in seen.nodes):
            for text in _about_node(node, group.pool, decision, seen, cluster):
                notes.add(text, pool=group.pool.name, nodes=[node.name])
    for ref, patch in desired.patches.items():
        _note_patch(patch, seen.snapshot.objects.get(ref), notes)
    return draft._replace(groups=groups)


def _without_aliases(group: Group, cluster: Cluster, refused: Container[Position | None]) -> Group:
    aliases = cluster.source["pools"][group.pool.name]["configAliases"]
    kept = tuple(alias.data for alias in aliases if alias.position not in refused)
    return group._replace(pool=replace(group.pool, config_aliases=kept))


def _loaded(draft: Draft, products: Products) -> tuple[Cluster, list[Finding]]:
    path, report = Path("imported.yaml"), Report()
    document, _ = yamlfile.parse(File(path, writing.inventory(draft).encode()))
    document = validation.validated(document, schema.of(products), report)
    cluster = ClusterReader(document, Repository(path), products, report).read(path)
    return cluster, products.graded([*report.findings, *checks.findings(cluster)])


def _about_node(node: Node, pool: Pool, decision: Decision, seen: Observation, cluster: Cluster) -> Iterator[str]:
    """Yield a note on the node's first fault, and one if the first sync will drain it or leave it alone."""
    faults = explained(node, pool, decision.node_faults.get(node.name, ()), seen, cluster.catalog)
    if fault := vm_fault(node, seen):
        faults.append(fault)
    if faults and _is_renamed(node, pool):
        yield (
            f"The nodes differ in MIG strategy: it has {node.labels[names.STRATEGY_LABEL]}, and an inventory has one "
            f"for all. A sync of {pool.strategy} would rename its {listing(node.resources)} to "
            f"{listing(pool.resources)}, so pods must ask for the new name."
        )
    else:
        yield from map(sentences, faults[:1] + [fault for fault in faults[1:] if fault.code == "GpuFault"])
    status = decision.nodes.get(node.name)
    if not (status and status.target):
        return
    if status.state is State.BLOCKED and status.reason:
        yield f"The agent will leave it alone: {status.reason.message}"
    elif change := status.target.change:
        purpose = "exactly this layout" if change.repartitions else "gpugen's MPS config"
        yield f"The first sync will drain it, to give it {purpose if change.driver is None else change}."


def _is_renamed(node: Node, pool: Pool) -> bool:
    strategy = node.labels.get(names.STRATEGY_LABEL, pool.strategy)
    return bool(pool.mig and node.resources) and strategy != pool.strategy


def _note_patch(patch: Patch, obj: Json | None, notes: Notes) -> None:
    kind = patch.ref.kind
    if not obj:
        if any(field.how == "tolerate" for field in patch.fields):
            notes.add(f"If the {kind} does not tolerate the pools' taints, a sync adds them. {_RESTART}")
        return
    missing = patch.missing(obj)
    taints = listing(sorted({str(taint) for field in missing for taint in field.untolerated(obj)}))
    if patch.delivery is Delivery.VALUES:
        _note_values(patch, obj, notes)
    elif missing and patch.is_by_owner:
        restart = f" The toleration of {taints} then restarts the operator's pods, the driver too." if taints else ""
        notes.add(
            f"The agent touches no node until the {kind} has {listing(map(str, missing))}. "
            f"Include the overlay's components/{patch.name}/transformers under `transformers` where that object is "
            f"kept.{restart}"
        )
    elif taints:
        paths = listing(str(field) for field in missing if field.untolerated(obj))
        vendor = next(each for each in VENDORS.values() if kind in each.operator_kind)
        stops_driver = restarts.Operand.DRIVER in restarts.operands(vendor, obj, (field.path for field in missing))
        effect = _RESTART if stops_driver else "That restarts the operator's pods, but not the driver."
        notes.add(f"A sync adds a toleration of {taints} to the {kind}'s {paths}. {effect}")


def _note_values(patch: Patch, obj: Json, notes: Notes) -> None:
    if missing := patch.missing(obj):
        notes.add(f"The agent touches no node until the release has {listing(field.key for field in missing)}.")
    if lists := [field.key for field in patch.fields if field.listed and field.listed != dig(obj, *field.path)]:
        notes.add(f"The values add to {listing(lists)}. That upgrade restarts those pods, and any driver among them.")

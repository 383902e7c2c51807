"""The plan against a cluster: what the agent would do there, and what that means for the pods."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from ...analysis import impact, simulate
from ...analysis.impact import Impact
from ...analysis.offers import Catalogue
from ...analysis.simulate import Course, Drain
from ...core.decide import Decision, decide
from ...core.desired import Desired
from ...core.kube import gpu_use, machines
from ...core.kube.actions import EditObject
from ...core.kube.documents import dig, leaves, merge_patch
from ...core.kube.machines import MACHINES
from ...core.kube.nodes import Node
from ...core.kube.reasons import Reason, by_number, named, some
from ...core.nodes import evidence, ownership, strategy
from ...core.nodes.targets import Target
from ...core.objects import restarts
from ...core.objects.restarts import Operand
from ...core.rollout import drain
from ...core.snapshot import Snapshot
from ...core.vendors import CONFIG_FILES, NVIDIA, SHARING, Vendor, is_mps
from ...model.cluster import VENDOR_NAMES, Cluster
from ...observe.cluster import BUDGETS, PODS, Observation, Source, observe
from ...observe.dump import Dump
from ...render import overlays
from ...text.wording import count, listing, node_names
from . import capacity as figures
from . import compare, remarks, timing
from .changes import Change, Kind, Members, Outlook, Plan, Shift
from .state import State


class Forecast(NamedTuple):
    plan: Plan
    is_refused: bool
    stranded: int | None
    """How many pods will have no place. None if nodes change and the pods could not be read."""


def forecast(cluster: Cluster, source: Source, title: str, now: datetime, templates: Path | None = None) -> Forecast:
    state = compare.state(cluster, overlays.render([cluster], cluster.products, templates)[cluster.name])
    desired, catalogue = Desired.parse(state.files), Catalogue(cluster)
    seen = observe(source, desired, now, as_synced=True)
    nodes = restored(source, seen.snapshot.nodes)
    snapshot = replace(seen.snapshot, nodes=nodes, pods=seen.snapshot.pods or dict.fromkeys(nodes, ()))

    decision = decide(desired, snapshot, now)
    ahead = simulate.of(desired, snapshot, decision, catalogue, now)
    pods = impact.of(desired, seen, ahead, catalogue)
    refused = refusals(desired, decision, ahead, pods)

    found = tuple(of(state, desired, snapshot, decision, ahead))
    shifts = capacity(desired, ahead, catalogue)
    outlook = Outlook(
        headline=remarks.headline(found, ahead, pods, is_refused=bool(refused), is_held=bool(decision.refusals)),
        refusals=list(remarks.of_refusals(refused)),
        remarks=[*remarks.of_order(ahead), *remarks.of_pods(pods, now)],
        fields=remarks.fields(cluster.name, ahead, pods, refused),
    )
    plan = Plan(
        base=title,
        changes={cluster.name: found} if found else {},
        capacity={cluster.name: shifts} if shifts else {},
        folder="",
        files=(),
        notes=(*notes(source, desired, ahead), *_notes(desired, seen, ahead, pods, is_live=source.is_live)),
        outlook=outlook,
    )
    is_unknown = PODS in seen.unread and ahead.before != ahead.after
    return Forecast(plan, bool(refused), None if is_unknown else len(pods.stranded))


def refusals(desired: Desired, decision: Decision, ahead: Course, pods: Impact) -> list[Reason]:
    """Return every reason for which the agent would exit with 1."""
    found = decision._replace(nodes={**decision.nodes, **ahead.failures}).problems
    if not desired.scheduled:
        delayed = {each.node.name for each in ahead.drains if each.delay}
        blocked = {each.pod.node for each in pods.displaced if each.fate == "blocked"}
        if late := sorted(delayed | blocked):
            problem = f"{named('node', late)} {by_number(late, 'has', 'have')} to wait, and no later run carries on"
            cure = f"Set agent.schedule, or sync again once {by_number(late, 'it', 'they')} can be drained"
            found.append(Reason("Unfinished", f"{problem}. {cure}."))
    return found


def _notes(desired: Desired, seen: Observation, ahead: Course, pods: Impact, *, is_live: bool) -> Iterator[str]:
    cause = "You may not read" if is_live else "The dump has no"
    if PODS in seen.unread:
        yield f"{cause} pods, so every node is taken to be idle."
    if BUDGETS in seen.unread and any(each.fate == "evicted" for each in pods.displaced):
        yield f"{cause} PodDisruptionBudgets, so every eviction is taken to succeed."
    if others := [
        str(ref).strip() for ref in seen.unread if ref not in (PODS, BUDGETS, desired.status, gpu_use.GPU_CLUSTER)
    ]:
        yield f"{cause} {listing(others, 'or')}, so the plan may be incomplete."
    occupied = set(map(desired.pool_of, ahead.before.values()))
    if empty := [pool.name for pool in desired.pools if pool.selector and pool not in occupied]:
        yield f"No node matches the selector of pool {listing(empty, 'or')}."
    if claiming := sum(bool(each.pod.gpu_vendors and not each.workload.requests) for each in pods.displaced):
        yield f"Only GPU limits are followed, so {count(claiming, 'pod')} without one may lack a GPU afterwards."
    by_node = (drain.watching(each.target, seen.snapshot.pods.get(each.node.name, ())) for each in ahead.drains)
    if watching := [pod for on_node in by_node for pod in on_node]:
        yield f"No drain waits for a DaemonSet's or a static pod that reaches GPUs without a request: {some(watching)}."
    if pods.displaced or pods.stranded or pods.schedulable:
        yield "Whether a pod has a place is judged by GPUs, selectors, node affinity and taints, not by CPU or memory."


def restored(source: Source, nodes: Mapping[str, Node]) -> Mapping[str, Node]:
    """Return the nodes with `labels_from_machine` taken from the dump's Machines, where nothing else tells."""
    if not isinstance(source, Dump) or source.has_managed_fields:
        return nodes
    labels = {each.name: dig(each.to_json(), *machines.LABELS) or {} for each in source.all(machines.MACHINES.kind)}
    return {
        name: replace(node, labels_from_machine=tuple(labels[node.machine])) if node.machine in labels else node
        for name, node in nodes.items()
    }


def notes(source: Source, desired: Desired, course: Course) -> Iterator[str]:
    """Yield a note on the changing nodes whose pins are unknown. A pool's own MachineSets pin nothing for long."""
    if not isinstance(source, Dump) or source.has_managed_fields:
        return
    known = {each.name for each in source.all(machines.MACHINES.kind)}
    unknown = [
        name
        for name, node in course.before.items()
        if node.machine and node.machine not in known and not desired.pool_by_machine(node)
        if not node.labels.items() <= course.after[name].labels.items()
    ]
    if unknown:
        yield (
            f"The dump has no managed fields and no Machine for {node_names(unknown)}, so the agent may yet refuse a "
            "label that a Machine writes back. Save the Nodes with --show-managed-fields."
        )


def of(state: State, desired: Desired, snapshot: Snapshot, decision: Decision, course: Course) -> Iterator[Change]:
    yield from _drains(state, course.drains)
    for vendor, ref in desired.operators.items():
        for edit in (edit for edit in course.edits if edit.ref == ref):
            yield from _operator(vendor, edit, desired, snapshot, decision)
    yield from _objects(course.edits)
    assert state.cluster
    for part in state.cluster.products.parts("live").values():
        yield from (Change(Kind.ATTENTION, summary) for summary in part.edits(desired, snapshot.objects))
    yield from _other_nodes(course)


def capacity(desired: Desired, course: Course, catalogue: Catalogue) -> tuple[Shift, ...]:
    """Return what all nodes in service offer before and after, whether or not they are in a pool."""
    totals: list[figures.Figures] = [Counter(), Counter()]
    for name in course.before.keys() - desired.out_of_service:
        pool = desired.pool_of(course.before[name])
        for total, node in zip(totals, (course.before[name], course.after[name]), strict=True):
            for resource, offered in node.resources.items():
                device = catalogue.device(node, resource, pool)
                total["device", f"{device.model} {device.size}"] += offered // device.replicas
                total["resource", resource] += offered
    return figures.between(*totals)


def _drains(state: State, drains: Sequence[Drain]) -> Iterator[Change]:
    alike: dict[str, list[Drain]] = {}
    for each in drains:
        subject = f"pool {each.target.pool.name}" if each.target.pool else "nodes"
        alike.setdefault(f"Drain {subject}: {'; '.join(_causes(state, each))}", []).append(each)
    for summary, group in alike.items():
        members = Members.named(each.node.name for each in group)._replace(batches=len({each.batch for each in group}))
        yield Change(Kind.DISRUPTIVE, summary, (*_delays(group), *_brakes(state, group)), members, drains=True)


def _causes(state: State, drain: Drain) -> Iterator[str]:
    node, change, pool = drain.node, drain.target.change, drain.target.pool
    described = state.pools[pool.name] if pool else None
    if change.repartitions:
        yield f"{_layout(node, drain.target)} -> {described.layout_text if described else change.layout}"
    if change.reshares:
        before = node.labels.get(SHARING.label) or ("MPS" if NVIDIA.read(node).runs_mps else "not shared")
        is_pools = described and (change.mps or not is_mps(described.sharing))
        yield f"{before} -> {described.sharing_text if described and is_pools else 'not shared'}"
    yield from (f"new taint {taint}" for taint in change.evicting)
    yield from change.switch_phrases


def _layout(node: Node, target: Target) -> str:
    vendor, name = target.vendor, target.vendor.read(node).layout
    if name and name != vendor.whole_layout:
        return name
    offered = listing(f"{number} {resource}" for resource, number in node.resources.items())
    if evidence.has_only_a_count(node, vendor):
        return f"unknown layout ({offered})"
    has_more_devices = target.pool and sum(vendor.read(node).devices.values()) > target.pool.gpus
    is_divided = vendor.read(node).shape or NVIDIA.read(node).slices or has_more_devices
    return (vendor.read(node).shape or offered or "unknown") if is_divided else "whole GPUs"


def _delays(drains: Sequence[Drain]) -> Iterator[str]:
    """Yield one sentence for each kind of delay, with the nodes that it holds up."""
    by_code: dict[str, dict[str, str]] = {}
    for each in drains:
        if each.delay:
            by_code.setdefault(each.delay.code, {})[each.node.name] = each.delay.message
    for messages in by_code.values():
        message = next(iter(messages.values()))
        alike = [name for name in messages if messages[name] == message]
        others = f" Likewise {count(rest, 'other node')}." if (rest := len(messages) - len(alike)) else ""
        yield f"{node_names(alike)}: {message}.{others}"
    if begun := [each.node.name for each in drains if each.node.rollout]:
        yield f"Under way already: {node_names(begun)}."


def _brakes(state: State, drains: Sequence[Drain]) -> list[str]:
    """Return the plan's sentences on windows and canaries, except those that are over or are reported as a delay."""
    assert state.cluster
    pool = drains[0].target.governed_by
    settings = timing.rollout_of(state.cluster, pool.name if pool else None)
    if not drains[0].awaits_canary:
        settings = settings._replace(canary=None)
    if all(each.delay and each.delay.code == "OutsideWindow" for each in drains):
        settings = settings._replace(windows=())
    *sentences, _on_busy_nodes = timing.details(settings, len(drains))
    return sentences


def _operator(
    vendor: Vendor, edit: EditObject, desired: Desired, snapshot: Snapshot, decision: Decision
) -> Iterator[Change]:
    """Yield what an edit of an operator's object does to all the vendor's nodes."""
    members = Members.named(name for name, node in snapshot.nodes.items() if vendor.read(node).resources)
    waits = tuple(f"{reason.message}." for reason in decision.withheld if str(edit.ref) in reason.message)
    fields = desired.operator_patch(vendor).fields
    taints: set[str] = set()
    for field in fields:
        taints.update(map(str, {*field.untolerated(edit.before)} - {*field.untolerated(edit.after)}))
    restarted = restarts.operands(vendor, edit.before, leaves(merge_patch(edit.before, edit.after), ()))
    on_mps = Members.named(name for name, node in snapshot.nodes.items() if NVIDIA.read(node).runs_mps)
    if taints:
        pods, purpose = f"every {VENDOR_NAMES[vendor.name]} GPU operator pod", f"to tolerate {listing(sorted(taints))}"
        if Operand.DRIVER in restarted:
            busy = sum(vendor.name in pod.gpu_vendors for on_node in snapshot.pods.values() for pod in on_node)
            details = (f"That may stop {count(busy, 'running GPU pod')}.", *waits) if busy else waits
            yield Change(Kind.DISRUPTIVE, f"Restart {pods}, the driver included, {purpose}", details, members)
        else:
            yield Change(Kind.ATTENTION, f"Restart {pods} but the driver, {purpose}", waits, members)
    if Operand.MPS_DAEMON in restarted and Operand.DRIVER not in restarted and on_mps.names:
        yield Change(Kind.DISRUPTIVE, f"Restart the MPS daemon, for the edit of {edit.ref}", waits, on_mps)
    if (old := strategy.of(vendor, edit.before)) != (new := strategy.of(vendor, edit.after)):
        summary = f"Change {vendor.strategy_key}: {old} -> {new}, which renames the resources that pods ask for"
        yield Change(Kind.DISRUPTIVE, summary, waits, members)


def _objects(edits: Sequence[EditObject]) -> Iterator[Change]:
    phrases: dict[str, list[str]] = {}
    for edit in edits:
        if edit.reason:
            name = "the Machines of the nodes that change" if edit.ref.kind == MACHINES.kind else str(edit.ref)
            phrases.setdefault(name, []).extend(edit.reason.message.split("; "))
    return (Change(Kind.OTHER, f"Edit {name}", tuple(dict.fromkeys(found))) for name, found in phrases.items())


def _other_nodes(course: Course) -> Iterator[Change]:
    """Yield the agent's own edits of nodes that it does not drain. What the operators then change is left out."""
    drained = {each.node.name for each in course.drains}
    alike: dict[str, list[str]] = {}
    for name in sorted(course.before.keys() - drained):
        before, after = course.before[name], course.after[name]
        if before == after:
            continue
        keys = {*before.owned.labels, *after.owned.labels, *(file.label for file in CONFIG_FILES)}
        keys |= {key for key in before.labels.keys() - after.labels.keys() if not key.startswith("nvidia.com/")}
        old, new = (_with_only(node, keys) for node in (before, after))
        if before.rollout:
            alike.setdefault("Finish the change that is under way", []).append(name)
        elif (old.labels, old.taints) != (new.labels, new.taints):
            alike.setdefault(f"Without a drain: {ownership.described(old, new)}", []).append(name)
    return (Change(Kind.NODES, summary, (), Members.named(nodes)) for summary, nodes in alike.items())


def _with_only(node: Node, keys: set[str]) -> Node:
    return replace(node, labels={key: node.labels[key] for key in keys if key in node.labels})

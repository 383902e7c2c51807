"""The plan against a cluster: what the agent would do there, and what that means for the pods."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ...analysis import impact
from ...analysis.impact import Impact
from ...analysis.offers import Catalogue
from ...analysis.simulate import Drain, Forecast, OperatorEdit, simulate
from ...core.desired import Desired
from ...core.kube import gpu_use, machines
from ...core.kube.actions import EditObject
from ...core.kube.documents import dig
from ...core.kube.machines import MACHINES
from ...core.kube.nodes import Node
from ...core.kube.reasons import Reason, by_number, named, some
from ...core.nodes import ownership
from ...core.rollout import drain
from ...core.snapshot import Snapshot
from ...core.vendors import CONFIG_FILES
from ...model.cluster import Cluster
from ...observe.cluster import BUDGETS, PODS, Observation, Source, observe
from ...observe.dump import Object
from ...render import overlays
from ...text.wording import count, listing, node_names
from . import capacity, compare, disruptions, remarks, timing
from .changes import Change, Kind, LiveSections, Members, Plan
from .disruptions import Effect
from .state import State


class LivePlan(NamedTuple):
    plan: Plan
    is_refused: bool
    stranded: int | None
    """How many pods will have no place. None if nodes change and the pods could not be read."""


def plan(cluster: Cluster, source: Source, title: str, now: datetime, templates: Path | None = None) -> LivePlan:
    state = compare.state(cluster, overlays.render([cluster], cluster.products, templates)[cluster.name])
    desired, catalogue = Desired.parse(state.files), Catalogue(cluster)
    seen = observe(source, desired, pods=True, now=now, as_synced=True)
    seen = replace(seen, snapshot=replace(seen.snapshot, nodes=_with_machine_labels(source, seen)))

    forecast = simulate(desired, seen, now, catalogue)
    pods = impact.of(desired, seen, forecast, catalogue)
    refused = refusals(desired, forecast, pods)

    found = tuple(_changes(state, desired, seen.snapshot, forecast))
    shifts = capacity.of_cluster(desired, forecast, catalogue)
    sections = LiveSections(
        headline=remarks.headline(found, forecast, pods, is_refused=bool(refused)),
        refusals=list(remarks.of_refusals(refused)),
        remarks=[*remarks.of_order(forecast), *remarks.of_pods(pods, now)],
        fields=remarks.fields(cluster.name, forecast, pods, refused),
    )
    whole = Plan(
        base=title,
        changes={cluster.name: found} if found else {},
        capacity={cluster.name: shifts} if shifts else {},
        folder="",
        files=(),
        notes=(
            *_unknown_machine_labels(source, seen, desired, forecast),
            *_notes(desired, seen, forecast, pods, is_live=source.is_live),
        ),
        live=sections,
    )
    is_unknown = PODS in seen.unread and forecast.before != forecast.after
    return LivePlan(whole, bool(refused), None if is_unknown else len(pods.stranded))


def refusals(desired: Desired, forecast: Forecast, pods: Impact) -> list[Reason]:
    """Return every reason for which the agent would exit with 1."""
    found = forecast.decision._replace(nodes={**forecast.decision.nodes, **forecast.failures}).problems
    if not desired.scheduled:
        delayed = {each.node.name for each in forecast.drains if each.delay}
        blocked = {each.pod.node for each in pods.displaced if each.fate == "blocked"}
        if late := sorted(delayed | blocked):
            problem = f"{named('node', late)} {by_number(late, 'has', 'have')} to wait, and no later run carries on"
            cure = f"Set agent.schedule, or sync again once {by_number(late, 'it', 'they')} can be drained"
            found.append(Reason("Unfinished", f"{problem}. {cure}."))
    return found


def _notes(desired: Desired, seen: Observation, forecast: Forecast, pods: Impact, *, is_live: bool) -> Iterator[str]:
    cause = "You may not read" if is_live else "The dump has no"
    if PODS in seen.unread:
        yield f"{cause} pods, so every node is taken to be idle."
    if BUDGETS in seen.unread and any(each.fate == "evicted" for each in pods.displaced):
        yield f"{cause} PodDisruptionBudgets, so every eviction is taken to succeed."
    explained = (PODS, BUDGETS, desired.status, gpu_use.GPU_CLUSTER)
    if others := [str(ref).strip() for ref in seen.unread if ref not in explained]:
        yield f"{cause} {listing(others, 'or')}, so the plan may be incomplete."
    occupied = set(map(desired.pool_of, forecast.before.values()))
    if empty := [pool.name for pool in desired.pools if pool.selector and pool not in occupied]:
        yield f"No node matches the selector of pool {listing(empty, 'or')}."
    if claiming := sum(bool(each.pod.gpu_vendors and not each.workload.requests) for each in pods.displaced):
        yield f"Only GPU limits are followed, so {count(claiming, 'pod')} without one may lack a GPU afterwards."
    by_node = (drain.watching(each.target, seen.snapshot.pods.get(each.node.name, ())) for each in forecast.drains)
    if watching := [pod for on_node in by_node for pod in on_node]:
        yield f"No drain waits for a DaemonSet's or a static pod that reaches GPUs without a request: {some(watching)}."
    if pods.displaced or pods.stranded or pods.schedulable:
        yield "Whether a pod has a place is judged by GPUs, selectors, node affinity and taints, not by CPU or memory."


def _machines(source: Source) -> list[Object]:
    return source.read([machines.MACHINES])[machines.MACHINES] or []


def _with_machine_labels(source: Source, seen: Observation) -> Mapping[str, Node]:
    """Return the nodes with `labels_from_machine` taken from the dump's Machines, where nothing else tells."""
    if source.is_live or seen.has_managed_fields:
        return seen.nodes
    labels = {each.name: dig(each.to_json(), *machines.LABELS) or {} for each in _machines(source)}
    return {
        name: replace(node, labels_from_machine=tuple(labels[node.machine])) if node.machine in labels else node
        for name, node in seen.nodes.items()
    }


def _unknown_machine_labels(source: Source, seen: Observation, desired: Desired, forecast: Forecast) -> Iterator[str]:
    """Yield a note on the changing nodes whose Machine labels are unknown, unless their MachineSet is a pool's."""
    if source.is_live or seen.has_managed_fields:
        return
    known = {each.name for each in _machines(source)}
    unknown = [
        name
        for name, node in forecast.before.items()
        if node.machine and node.machine not in known and not desired.pool_by_machine(node)
        if not node.labels.items() <= forecast.after[name].labels.items()
    ]
    if unknown:
        yield (
            f"The dump has no managed fields and no Machine for {node_names(unknown)}, so the agent may yet refuse a "
            "label that a Machine writes back. Save the Nodes with --show-managed-fields."
        )


def _changes(state: State, desired: Desired, snapshot: Snapshot, forecast: Forecast) -> Iterator[Change]:
    yield from _drains(state, forecast.drains)
    for edit in forecast.operator_edits:
        yield from disruptions.restarts(edit, Members.named, partial(_restart_details, edit, snapshot, forecast))
    yield from _objects(desired, forecast.edits)
    assert state.cluster
    for part in state.cluster.products.parts("live").values():
        yield from (Change(Kind.ATTENTION, summary) for summary in part.edits(desired, snapshot.objects))
    yield from _other_nodes(forecast)


def _drains(state: State, drains: Sequence[Drain]) -> Iterator[Change]:
    alike: dict[tuple[str, str], list[Drain]] = {}
    for each in drains:
        subject = f"pool {each.target.pool.name}" if each.target.pool else "nodes"
        alike.setdefault((subject, disruptions.cause(each, state, state)), []).append(each)
    for (subject, cause), group in alike.items():
        members = Members.named(each.node.name for each in group)
        yield disruptions.drain(subject, cause, group, members, (*_delays(group), *_brakes(state, group)))


def _delays(drains: Sequence[Drain]) -> Iterator[str]:
    """Yield one sentence for each kind of delay, with the nodes that it holds up."""
    by_code: dict[str, dict[str, str]] = {}
    for each in drains:
        if each.delay:
            by_code.setdefault(each.delay.code, {})[each.node.name] = each.delay.message
    for messages in by_code.values():
        message = next(iter(messages.values()))
        alike = [name for name in messages if messages[name] == message]
        rest = len(messages) - len(alike)
        others = f" Likewise {count(rest, 'other node')}." if rest else ""
        yield f"{node_names(alike)}: {message}.{others}"
    if begun := [each.node.name for each in drains if each.node.rollout]:
        yield f"Under way already: {node_names(begun)}."


def _brakes(state: State, drains: Sequence[Drain]) -> Iterator[str]:
    """Return the sentences on windows and canaries, without a window that is reported as a delay."""
    assert state.cluster
    settings = timing.rollout_of(state.cluster, drains[0])
    if all(each.delay and each.delay.code == "OutsideWindow" for each in drains):
        settings = settings._replace(windows=())
    return timing.brakes(settings, len(drains))


def _restart_details(edit: OperatorEdit, snapshot: Snapshot, forecast: Forecast, effect: Effect) -> Iterator[str]:
    busy = sum(edit.vendor.name in pod.gpu_vendors for on_node in snapshot.pods.values() for pod in on_node)
    if effect is Effect.RESTARTS_DRIVER and busy:
        yield f"That may stop {count(busy, 'running GPU pod')}."
    yield from (f"{reason.message}." for reason in forecast.decision.withheld if reason.subject == edit.ref)


def _objects(desired: Desired, edits: Sequence[EditObject]) -> Iterator[Change]:
    phrases: dict[str, list[str]] = {}
    for edit in edits:
        if edit.reason:
            name = "the Machines of the nodes that change" if edit.ref.kind == MACHINES.kind else str(edit.ref)
            phrases.setdefault(name, []).extend(_written(desired, edit) or [edit.reason.message])
    return (Change(Kind.OTHER, f"Edit {name}", tuple(dict.fromkeys(found))) for name, found in phrases.items())


def _written(desired: Desired, edit: EditObject) -> list[str]:
    """Return a phrase for each field of its patch that the edit gives an object."""
    patch = desired.patches.get(edit.ref)
    if not patch:
        return []
    left = patch.missing(edit.after)
    return [field.lacking(edit.before) for field in patch.missing(edit.before) if field not in left]


def _other_nodes(forecast: Forecast) -> Iterator[Change]:
    """Yield the agent's own edits of nodes that it does not drain. What the operators then change is left out."""
    drained = {each.node.name for each in forecast.drains}
    alike: dict[str, list[str]] = {}
    for name in sorted(forecast.before.keys() - drained):
        before, after = forecast.before[name], forecast.after[name]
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

"""The plan against a cluster: what the agent would do there, and what that means for the pods."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from ...analysis import impact, offers
from ...analysis.impact import Impact
from ...analysis.simulate import Drain, Forecast, OperatorEdit, simulate
from ...core.desired import Desired
from ...core.kube import gpu_use
from ...core.kube.actions import EditObject
from ...core.kube.documents import dig
from ...core.kube.machines import LABELS, MACHINES
from ...core.kube.nodes import Node
from ...core.kube.reasons import Reason, by_number, named, some
from ...core.nodes import ownership
from ...core.rollout import drain
from ...core.snapshot import Snapshot
from ...core.vendors import CONFIG_FILES
from ...model import capacity
from ...model.cluster import Cluster
from ...observe import pod_templates
from ...observe.cluster import BUDGETS, PODS, Observation, Source, Task, observe, without_records
from ...render import configs, overlays
from ...text.wording import count, listing, node_names
from ..part import lasting_findings, parts
from . import by_hand, compare, disruptions, objects, remarks, timing, workloads
from .changes import Change, Kind, Live, Members, Plan, grouped
from .state import State


def plan(cluster: Cluster, source: Source, title: str, now: datetime, templates: Path | None = None) -> Plan:
    state = compare.state(cluster, overlays.render([cluster], cluster.products, templates)[cluster.name])
    desired = state.desired
    assert desired
    seen = observe(source, desired, pods=True, now=now, as_synced=True)
    seen = seen if cluster.has_agent else without_records(seen)
    unknown: list[Node] = []
    if not (source.is_live or seen.has_managed_fields):
        seen, unknown = _with_machine_labels(source, seen)

    pod_specs, unread_specs = pod_templates.read(source, now)
    seen = workloads.with_future_pods(seen, pod_specs)

    forecast = simulate(cluster, desired, seen.snapshot, now)
    pods = impact.of(seen, forecast)
    at_risk = workloads.AtRisk.among(pod_specs, cluster, pods)
    refused = refusals(desired, forecast, pods)
    if not (cluster.has_agent or any(reason.code == "ConfigOrphaned" for reason in refused)):
        refused += configs.orphaned(desired, seen.snapshot)

    pairs, unread = objects.read(cluster, source, templates)
    found = (*_changes(cluster, state, desired, seen.snapshot, forecast), *objects.changes(pairs, unread))
    for part in parts(cluster):
        found += (*part.on_objects(cluster, pairs), *part.on_cluster(cluster, seen, source))
    shifts = _capacity(forecast)
    are_pods_unknown = PODS in seen.unread and forecast.before != forecast.after
    cause = "You may not read" if source.is_live else "The dump has no"
    notes = (
        *_lasting(cluster, source),
        *_unknown_machines(unknown, desired, forecast),
        *_notes(desired, seen, forecast, pods, cause),
        *objects.notes(pairs, unread, cause),
        *workloads.notes(unread_specs, pods, cause, is_live=source.is_live),
    )
    return Plan(
        base=title,
        changes={cluster.name: found} if found else {},
        capacity={cluster.name: shifts} if shifts else {},
        notes=notes,
        live=Live(
            headline=remarks.headline(found, forecast, pods, is_refused=bool(refused), has_agent=cluster.has_agent),
            refusals=list(remarks.of_refusals(refused)),
            sections=[*remarks.sections(forecast, pods, now, has_agent=cluster.has_agent), *at_risk.sections()],
            fields=remarks.fields(cluster.name, forecast, pods, refused) | at_risk.fields(),
            stranded=None if are_pods_unknown else len(pods.stranded),
        ),
    )


def refusals(desired: Desired, forecast: Forecast, pods: Impact) -> list[Reason]:
    """Return every reason for which the agent would exit with 1."""
    found = forecast.decision._replace(nodes={**forecast.decision.nodes, **forecast.failures}).problems
    if not desired.scheduled:
        delayed = {each.node.name for each in forecast.drains if each.delay}
        blocked = {each.pod.node for each in pods.displaced if each.fate == "blocked"}
        if late := sorted(delayed | blocked):
            problem = f"{named('node', late)} {by_number(late, 'has', 'have')} to wait, and no later run carries on"
            cure = f"Remove agent.schedule, or restart the agent once {by_number(late, 'it', 'they')} can be drained"
            found.append(Reason("Unfinished", f"{problem}. {cure}."))
    return found


def _capacity(forecast: Forecast) -> tuple[capacity.Shift, ...]:
    """Return how the offer of all nodes in service changes, whether or not they are in a pool."""
    names = forecast.before.keys() - forecast.desired.out_of_service
    before = [offers.group(forecast.before[name], forecast.devices_before[name], name) for name in names]
    after = [offers.group(forecast.after[name], forecast.devices_after[name], name) for name in names]
    return capacity.shifts(before, after)


def _notes(desired: Desired, seen: Observation, forecast: Forecast, pods: Impact, cause: str) -> Iterator[str]:
    if PODS in seen.unread:
        yield f"{cause} pods, so every node is taken to be idle."
    if BUDGETS in seen.unread and any(each.fate == "evicted" for each in pods.displaced):
        yield f"{cause} PodDisruptionBudgets, so every eviction is taken to succeed."
    explained = (PODS, BUDGETS, desired.status, gpu_use.GPU_CLUSTER)
    if others := [str(ref).strip() for ref in seen.unread if ref not in explained]:
        yield f"{cause} {listing(others, 'or')}, so the plan may be incomplete."
    occupied = set(forecast.pools.values())
    if empty := [pool.name for pool in desired.pools if pool.selector and pool not in occupied]:
        yield f"No node matches the selector of pool {listing(empty, 'or')}."
    if claiming := sum(bool(each.pod.gpu_vendors and not each.workload.requests) for each in pods.displaced):
        yield f"Only GPU limits are followed, so {count(claiming, 'pod')} without one may lack a GPU afterwards."
    by_node = (drain.watching(each.target, seen.snapshot.pods.get(each.node.name, ())) for each in forecast.drains)
    if watching := [pod for on_node in by_node for pod in on_node]:
        yield f"No drain waits for a DaemonSet's or a static pod that reaches GPUs without a request: {some(watching)}."
    if pods.displaced or pods.stranded or pods.schedulable:
        yield "Whether a pod has a place is judged by GPUs, selectors, node affinity and taints, not by CPU or memory."


def _lasting(cluster: Cluster, source: Source) -> Iterator[str]:
    for finding in cluster.products.graded(lasting_findings(cluster, source)):
        yield f"No sync mends this {finding.severity}: {finding.message}; {finding.help}."


def _with_machine_labels(source: Source, seen: Observation) -> tuple[Observation, list[Node]]:
    """Take `labels_from_machine` from a dump's Machines. Also return the nodes whose Machine it lacks."""
    labels = {each.name: dig(each.to_json(), *LABELS) or {} for each in source.read([MACHINES])[MACHINES] or ()}
    nodes = {
        name: replace(node, labels_from_machine=tuple(labels[node.machine])) if node.machine in labels else node
        for name, node in seen.nodes.items()
    }
    unknown = [node for node in nodes.values() if node.machine and node.machine not in labels]
    return replace(seen, snapshot=replace(seen.snapshot, nodes=nodes)), unknown


def _unknown_machines(nodes: Sequence[Node], desired: Desired, forecast: Forecast) -> Iterator[str]:
    """Yield a note on those of the nodes that lose or change a label, unless their MachineSet is a pool's."""
    changing = (node for node in nodes if not node.labels.items() <= forecast.after[node.name].labels.items())
    if unknown := [node.name for node in changing if not desired.pool_by_machine(node)]:
        yield (
            f"The dump has no managed fields and no Machine for {node_names(unknown)}, so the agent may yet refuse a "
            "label that a Machine writes back. Save the Nodes with --show-managed-fields."
        )


def _changes(cluster: Cluster, state: State, desired: Desired, seen: Snapshot, forecast: Forecast) -> Iterator[Change]:
    yield from _drains(cluster, state, forecast)
    for edit in forecast.operator_edits:
        yield from _restarts(edit, seen, forecast)
    yield from _unsuitable_drivers(forecast)
    yield from _objects(desired, forecast.edits)
    for part in cluster.products.parts("review", Task).values():
        yield from (Change(Kind.ATTENTION, summary) for summary in part.edits(desired, seen.objects))
    for change in _other_nodes(forecast):
        yield change if cluster.has_agent else change._replace(details=("No agent does this, so do it yourself.",))


def _drains(cluster: Cluster, state: State, forecast: Forecast) -> Iterator[Change]:
    alike = grouped(forecast.drains, lambda each: (each.target.pool, disruptions.cause(each, state, state)))
    for (pool, cause), group in alike.items():
        subject = f"pool {pool.name}" if pool else "nodes"
        members = Members.named(each.node.name for each in group)
        if not cluster.has_agent:
            yield by_hand.drain(subject, cause, group[0], members)
            continue
        rollout = timing.rollout_of(cluster, group[0])
        if all(each.delay and each.delay.code == "OutsideWindow" for each in group):  # the delay names the window
            rollout = rollout._replace(windows=())
        details = (
            *_delays(group),
            *disruptions.for_users(group[0], forecast),
            *timing.brakes(rollout, len(group)),
        )
        yield disruptions.drain(subject, cause, group, members, details)


def _delays(drains: Sequence[Drain]) -> Iterator[str]:
    """Yield one sentence for each kind of delay, with the nodes that it holds up."""
    delays = {each.node.name: each.delay for each in drains if each.delay}
    for names in grouped(delays, lambda name: delays[name].code).values():
        message = delays[names[0]].message
        alike = [name for name in names if delays[name].message == message]
        others = f" Likewise {count(len(names) - len(alike), 'other node')}." if alike != names else ""
        yield f"{node_names(alike)}: {message}.{others}"
    if begun := [each.node.name for each in drains if each.node.rollout]:
        yield f"Under way already: {node_names(begun)}."


def _restarts(edit: OperatorEdit, snapshot: Snapshot, forecast: Forecast) -> Iterator[Change]:
    busy = sum(edit.vendor.name in pod.gpu_vendors for on_node in snapshot.pods.values() for pod in on_node)
    stopped = [f"That may stop {count(busy, 'running GPU pod')}."] if busy else []
    withheld = [f"{reason.message}." for reason in forecast.decision.withheld if reason.subject == edit.ref]
    for change in disruptions.restarts(edit, Members.named, of_driver=stopped):
        yield change._replace(details=(*change.details, *withheld))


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


def _unsuitable_drivers(forecast: Forecast) -> Iterator[Change]:
    """Yield each driver of the operator's that cannot run some nodes, unless their driver is to change."""
    nodes: dict[Reason, list[str]] = {}
    drained = {each.node.name for each in forecast.drains if each.target.change.driver is not None}
    for name, faults in forecast.decision.node_faults.items():
        for fault in faults:
            if fault.code == "DriverUnsuitable" and name not in drained:
                nodes.setdefault(fault, []).append(name)
    for fault, names in nodes.items():
        yield Change(Kind.ATTENTION, f"Unsuitable driver: {fault.message}", (), Members.named(names))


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

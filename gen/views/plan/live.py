"""The plan against a cluster: what the agent would do there, and what that means for the pods."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from ...analysis import offers, rendered
from ...analysis.impact import Impact, impact_of, with_future_pods
from ...analysis.rendered import Pair
from ...analysis.simulate import Drain, Forecast, OperatorEdit, simulate
from ...analysis.state import Members, State
from ...core.desired import Desired
from ...core.kube.actions import EditObject
from ...core.kube.documents import Ref, dig
from ...core.kube.machines import LABELS, MACHINES
from ...core.kube.nodes import Node
from ...core.kube.reasons import Reason, by_number, named, some
from ...core.nodes import ownership
from ...core.rollout.drain import watching
from ...core.snapshot import Snapshot
from ...core.vendors import CONFIG_FILES
from ...core.vendors.nvidia import GPU_CLUSTER
from ...model import capacity
from ...model.cluster import Cluster
from ...observe import pod_templates
from ...observe.cluster import BUDGETS, PODS, Observation, Source, Task, observe, without_records
from ...observe.pod_templates import JOBS
from ...render import configs, overlays
from ...render.templates import Templates
from ...text.wording import count, grouped, largest_first, listing, node_names, qualified
from ..part import lasting_findings, parts
from . import drains, pods
from .changes import Change, Item, Kind, Live, Plan, Section, tally

_MOST_BATCHES = 5
_MOST_ALIKE = 3
_MOST_FIELDS = 8
_OBJECTS = "objects"


def plan(cluster: Cluster, source: Source, title: str, now: datetime, templates: Path | None = None) -> Plan:
    state = State.rendered(cluster, overlays.render([cluster], cluster.products, templates)[cluster.name])
    assert state.desired
    seen = observe(source, state.desired, pods=True, now=now, as_synced=True)
    if not cluster.has_agent:
        seen = without_records(seen)
    seen, lacking_machines = _with_machine_labels(source, seen)
    pod_specs, unread_specs = pod_templates.read(source, now)
    seen = with_future_pods(seen, pod_specs)
    pairs, unread_kinds = rendered.read(cluster, source, Templates(templates))

    forecast = simulate(cluster, state.desired, seen.snapshot, now)
    impact = impact_of(seen, forecast, pod_specs)
    refused = [_with_others_of_its_kind(each, source, state.desired) for each in refusals(seen, forecast, impact)]

    changes = [*_changes(state, seen, forecast), *_rendered_objects(pairs, unread_kinds)]
    for part in parts(cluster):
        changes += [*part.on_objects(cluster, pairs), *part.on_cluster(cluster, seen, source)]
    notes = [
        *_empty_pools(forecast),
        *_lasting(cluster, source),
        *_unknown_machines(lacking_machines, forecast),
        *_unread(source, seen, forecast, impact, unread_kinds, unread_specs),
        *_limits(seen, forecast, impact),
    ]
    are_pods_unknown = PODS in seen.unread and forecast.before != forecast.after
    fields = {
        "refusals": [{"cluster": cluster.name, "reason": each.code, "message": each.message} for each in refused],
        "drains": list(map(_drain_fields, forecast.drains)),
        **pods.fields(impact),
    }
    live = Live(
        headline=_headline(changes, forecast, impact, is_refused=bool(refused)),
        refusals=list(_refusal_items(refused)),
        sections=[_order(forecast), *pods.sections(impact, now, has_agent=cluster.has_agent)],
        fields=fields,
        stranded=None if are_pods_unknown else len(impact.stranded),
        matches_no_node=_matches_no_node(forecast),
    )
    shifts = {cluster.name: _capacity(forecast)}
    return Plan(base=title, changes={cluster.name: changes}, capacity=shifts, notes=notes, live=live)


def _with_machine_labels(source: Source, seen: Observation) -> tuple[Observation, list[Node]]:
    """Take `labels_from_machine` from a dump's Machines. Also return the nodes whose Machine it lacks."""
    if source.is_live or seen.has_managed_fields:
        return seen, []
    labels = {each.name: dig(each.to_json(), *LABELS) or {} for each in source.read([MACHINES])[MACHINES] or ()}
    nodes = {
        name: replace(node, labels_from_machine=tuple(labels[node.machine])) if node.machine in labels else node
        for name, node in seen.nodes.items()
    }
    unknown = [node for node in nodes.values() if node.machine and node.machine not in labels]
    return replace(seen, snapshot=replace(seen.snapshot, nodes=nodes)), unknown


def refusals(seen: Observation, forecast: Forecast, impact: Impact) -> list[Reason]:
    """Return every reason for which the agent would exit with 1, or that someone must see to where there is none."""
    found = forecast.decision._replace(nodes={**forecast.decision.nodes, **forecast.failures}).problems
    if not forecast.desired.scheduled:
        delayed = {each.node.name for each in forecast.drains if each.delay}
        if late := sorted(delayed | impact.blocked_nodes):
            problem = f"{named('node', late)} {by_number(late, 'has', 'have')} to wait, and no later run carries on"
            cure = f"Remove agent.schedule, or restart the agent once {by_number(late, 'it', 'they')} can be drained"
            found.append(Reason("Unfinished", f"{problem}. {cure}."))
    if not (forecast.cluster.has_agent or any(reason.code == "ConfigOrphaned" for reason in found)):
        found += configs.orphaned(forecast.desired, seen.snapshot)
    return found


def _with_others_of_its_kind(reason: Reason, source: Source, desired: Desired) -> Reason:
    """Add to the refusal of a missing object those that do exist. The agent itself reads only by name."""
    patch = desired.patches.get(reason.subject) if reason.subject else None
    if reason.code != "ObjectMissing" or not patch:
        return reason
    kind = patch.ref._replace(name="", namespace="")
    others = [qualified(each.namespace, each.name) for each in source.read([kind])[kind] or ()]
    return reason._replace(problem=f"{reason.problem}, only {listing(others, most=6)}") if others else reason


def _matches_no_node(forecast: Forecast) -> bool:
    return bool(forecast.desired.pools) and not any(forecast.pools.values())


def _headline(changes: Sequence[Change], forecast: Forecast, impact: Impact, *, is_refused: bool) -> str:
    """Return the plan's first line."""
    sentences, has_agent = [tally(changes)], forecast.cluster.has_agent
    if _matches_no_node(forecast):
        sentences = ["No pool matches any node.", *(sentences if changes else [])]
    if forecast.drains:
        nodes = count(len({each.node.name for each in forecast.drains}), "node")
        batches = count(forecast.drains[-1].batch, "batch", "batches")
        sentences.append(f"Drains {nodes} in {batches}." if has_agent else f"You have to drain {nodes}.")
    if impact.blocked_nodes:
        sentences.append(f"Pods block {count(len(impact.blocked_nodes), 'drain')}.")
    if impact.stranded:
        sentences.append(f"{count(len(impact.stranded), 'pod')} will have no place.")
    if is_refused and not has_agent:
        return " ".join([*sentences, "See to what is listed under Refused before you label a node."])
    if forecast.decision.refusals:
        return " ".join(["The agent will refuse.", *(["After the cure:", *sentences] if changes else [])])
    if is_refused:
        sentences.append("The agent will need a person.")
    return " ".join(sentences)


def _refusal_items(refusals: Sequence[Reason]) -> Iterator[Item]:
    for group in largest_first(refusals, lambda reason: reason.code):
        yield from (Item(str(reason)) for reason in group[:_MOST_ALIKE])
        if rest := group[_MOST_ALIKE:]:
            yield Item(f"and {len(rest):,} more [{rest[0].code}]")


def _order(forecast: Forecast) -> Section:
    batches = list(grouped(forecast.drains, lambda each: each.batch).values())
    shown = [node_names([each.node.name for each in batch]) for batch in batches[:_MOST_BATCHES]]
    if rest := batches[_MOST_BATCHES:]:
        shown.append(count(len(rest), "more batch", "more batches"))
    has_order = forecast.cluster.has_agent and len(batches) > 1
    return Section("Order", Kind.OTHER, [Item("; then ".join(shown))] if has_order else [])


def _drain_fields(drain: Drain) -> dict[str, object]:
    return {
        "node": drain.node.name,
        "pool": drain.target.pool.name if drain.target.pool else None,
        "batch": drain.batch,
        "waitsFor": drain.delay.code if drain.delay else None,
    }


def _capacity(forecast: Forecast) -> tuple[capacity.Shift, ...]:
    """Return how the offer of all nodes in service changes, whether or not they are in a pool."""
    names = forecast.before.keys() - forecast.desired.out_of_service
    before = [offers.group(forecast.before[name], forecast.devices_before[name], name) for name in names]
    after = [offers.group(forecast.after[name], forecast.devices_after[name], name) for name in names]
    return capacity.shifts(before, after)


def _unread(
    source: Source, seen: Observation, forecast: Forecast, impact: Impact, kinds: Sequence[str], specs: Sequence[Ref]
) -> Iterator[str]:
    """Yield a note on each thing that could not be read. `kinds` are of rendered objects, `specs` of pods' owners."""
    cause = "You may not read" if source.is_live else "The dump has no"
    if PODS in seen.unread:
        yield f"{cause} pods, so every node is taken to be idle."
    if BUDGETS in seen.unread and any(each.fate == "evicted" for each in impact.displaced):
        yield f"{cause} PodDisruptionBudgets, so every eviction is taken to succeed."
    explained = (PODS, BUDGETS, forecast.desired.status, GPU_CLUSTER)
    if others := [str(ref).strip() for ref in seen.unread if ref not in explained]:
        yield f"{cause} {listing(others, 'or')}, so the plan may be incomplete."
    if kinds:
        yield f"{cause} objects of kind {listing(kinds, 'or')}, so the rendered ones were not compared."
    # Of the owners that a dump lacks, only Jobs are known to exist.
    has_jobs = any(each.workload.owner.startswith(f"{JOBS.kind} ") for each in impact.displaced)
    if owners := [ref.resource for ref in specs if source.is_live or (ref == JOBS and has_jobs)]:
        yield f"{cause} {listing(owners, 'or')}, so they were judged only by their pods."


def _empty_pools(forecast: Forecast) -> Iterator[str]:
    if _matches_no_node(forecast):
        yield "Every pool is empty. Unless they are scaled to zero, the inventory may be for another cluster."
    occupied = set(forecast.pools.values())
    if empty := [pool.name for pool in forecast.desired.pools if pool.selector and pool not in occupied]:
        yield f"No node matches the selector of pool {listing(empty, 'or')}."


def _limits(seen: Observation, forecast: Forecast, impact: Impact) -> Iterator[str]:
    """Yield a note on each thing that the forecast does not cover."""
    if claiming := sum(bool(each.pod.gpu_vendors and not each.workload.requests) for each in impact.displaced):
        yield f"Only GPU limits are followed, so {count(claiming, 'pod')} without one may lack a GPU afterwards."
    by_node = (watching(each.target, seen.snapshot.pods.get(each.node.name, ())) for each in forecast.drains)
    if found := [pod for on_node in by_node for pod in on_node]:
        yield f"No drain waits for a DaemonSet's or a static pod that reaches GPUs without a request: {some(found)}."
    if impact.displaced or impact.stranded or impact.schedulable:
        yield "Whether a pod has a place is judged by GPUs, selectors, node affinity and taints, not by CPU or memory."


def _lasting(cluster: Cluster, source: Source) -> Iterator[str]:
    for finding in cluster.products.graded(lasting_findings(cluster, source)):
        yield f"No sync mends this {finding.severity}: {finding.message}; {finding.help}."


def _unknown_machines(nodes: Sequence[Node], forecast: Forecast) -> Iterator[str]:
    """Yield a note on those of the nodes that lose or change a label, unless their MachineSet is a pool's."""
    changing = (node for node in nodes if not node.labels.items() <= forecast.after[node.name].labels.items())
    if unknown := [node.name for node in changing if not forecast.desired.pool_by_machine(node)]:
        yield (
            f"The dump has no managed fields and no Machine for {node_names(unknown)}, so the agent may yet refuse a "
            "label that a Machine writes back. Save the Nodes with --show-managed-fields."
        )


def _changes(state: State, seen: Observation, forecast: Forecast) -> Iterator[Change]:
    cluster, desired = forecast.cluster, forecast.desired
    alike = grouped(forecast.drains, lambda each: (each.target.pool, drains.cause(each, state, state)))
    for (pool, cause), group in alike.items():
        members = Members.named(each.node.name for each in group)
        details = (*_delays(group), *drains.brakes(cluster, group, len(group)))
        yield drains.change(forecast, f"pool {pool.name}" if pool else "nodes", cause, group, members, details)
    for edit in forecast.operator_edits:
        yield from _restarts(edit, seen.snapshot, forecast)
    yield from _unsuitable_drivers(forecast)
    yield from _objects(desired, forecast.edits)
    for part in cluster.products.parts("review", Task).values():
        yield from (Change(Kind.ATTENTION, summary) for summary in part.edits(desired, seen.snapshot.objects))
    for change in _other_nodes(forecast):
        yield change if cluster.has_agent else change._replace(details=("No agent does this, so do it yourself.",))


def _delays(group: Sequence[Drain]) -> Iterator[str]:
    """Yield one sentence for each kind of delay, with the nodes that it holds up."""
    delays = {each.node.name: each.delay for each in group if each.delay}
    for names in grouped(delays, lambda name: delays[name].code).values():
        message = delays[names[0]].message
        alike = [name for name in names if delays[name].message == message]
        others = f" Likewise {count(len(names) - len(alike), 'other node')}." if alike != names else ""
        yield f"{node_names(alike)}: {message}.{others}"
    if begun := [each.node.name for each in group if each.node.rollout]:
        yield f"Under way already: {node_names(begun)}."


def _restarts(edit: OperatorEdit, snapshot: Snapshot, forecast: Forecast) -> Iterator[Change]:
    busy = sum(edit.vendor.name in pod.gpu_vendors for on_node in snapshot.pods.values() for pod in on_node)
    stopped = [f"That may stop {count(busy, 'running GPU pod')}."] if busy else []
    withheld = [f"{reason.message}." for reason in forecast.decision.withheld if reason.subject == edit.ref]
    for change in drains.restarts(edit, Members.named, of_driver=stopped):
        yield change._replace(details=(*change.details, *withheld))
    dropped = {
        toleration.get("key") or "every taint"
        for field in forecast.desired.operator_patch(edit.vendor).fields
        if field.listed is not None
        for toleration in dig(snapshot.objects.get(edit.ref), *field.path) or ()
        if toleration.get("key") not in (kept.get("key") for kept in field.listed)
    }
    if dropped:
        cure = f"If the operator's pods need that, copy the release's list to {edit.vendor.name}.helm.tolerations."
        yield Change(Kind.ATTENTION, f"Helm's values drop the toleration of {listing(sorted(dropped))}", (cure,))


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


def _rendered_objects(pairs: Sequence[Pair], unread: Sequence[str]) -> Iterator[Change]:
    """Yield each object that is created, rewritten, pruned or left behind. `unread` are the kinds that are unknown."""
    for pair in pairs:
        if not pair.live and pair.kind.name not in unread:
            yield Change(Kind.USERS, f"Create {pair}", topic=_OBJECTS)
        elif differences := pair.differences():
            details = [f"{path}: {live or 'not set'} -> {wanted or 'not set'}" for path, live, wanted in differences]
            if rest := details[_MOST_FIELDS + 1 :]:
                details[_MOST_FIELDS:] = [f"and {len(rest) + 1:,} more fields"]
            yield Change(Kind.USERS, f"Rewrite {pair}", tuple(details), topic=_OBJECTS)
        elif not pair.wanted and pair.kind.is_kept and not _is_pruned_last(pair):
            detail = f"It has left the inventory, and no sync prunes it. Once nothing uses it, run `{pair.deletion}`."
            yield Change(Kind.ATTENTION, f"Leave {pair} behind", (detail,))
        elif not pair.wanted:
            yield Change(Kind.ATTENTION, f"Prune {pair}")


def _is_pruned_last(pair: Pair) -> bool:
    annotations = pair.live.manifest.at("metadata.annotations").texts if pair.live else {}
    return "PruneLast=true" in annotations.get("argocd.argoproj.io/sync-options", "")

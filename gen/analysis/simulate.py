"""Works out what the core would do to a cluster until it has finished, assuming that every step succeeds."""

import copy
import itertools
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from ..core import brakes
from ..core.context import Context
from ..core.decide import Decision, decide
from ..core.desired import Desired, Pool, Rollout
from ..core.kube import drivers, names
from ..core.kube.actions import EditObject
from ..core.kube.documents import Json, Path, Ref, dig, leaves, merge_patch
from ..core.kube.nodes import Node
from ..core.kube.patches import Delivery
from ..core.kube.pods import Pod
from ..core.kube.reasons import Reason, Refused
from ..core.kube.taints import Taint
from ..core.nodes import ownership, strategy
from ..core.nodes.targets import Target
from ..core.objects import restarts
from ..core.objects.edits import due
from ..core.objects.restarts import Operand
from ..core.rollout import canary, drain, health, queue
from ..core.rollout.states import NodeStatus, State
from ..core.snapshot import Snapshot
from ..core.vendors import NVIDIA, Vendor
from ..model.cluster import Cluster
from . import offers
from .offers import Device

_MOST_STAGES = 4
"""A change of strategy takes two, and the config files are cleaned up in another."""
_SHORT_WAITS = (queue.TURN.code, "ConfigDelay", "DriverObjectMissing", "OperandStale", "Refused")


class Drain(NamedTuple):
    node: Node
    """As it is when its drain starts."""
    target: Target
    settings: Rollout
    stage: int
    batch: int
    pods: Sequence[Pod]
    """Those in its way."""
    delay: Reason | None
    """What it waits for now, if that may take long."""
    awaits_canary: bool
    """Whether its pool has canaries that have not finished yet."""
    old_driver: str | None
    """The version that it has, or is loading."""


class OperatorEdit(NamedTuple):
    """What an edit of an operator's object does to all the vendor's nodes."""

    vendor: Vendor
    ref: Ref
    delivery: Delivery
    fields: Mapping[Path, str]
    """The fields of the patch that it sets, each with what the object lacked."""
    tolerated: Sequence[Taint]
    """The taints that it adds a toleration of."""
    changes_tolerations: bool
    """Helm's values can also remove some, or put them in another order."""
    restarted: set[Operand]
    strategies: tuple[str, str]
    """Before and after."""
    renames: bool
    """Whether the strategy changes what pods ask for. Whole GPUs are the same under `none` and `single`."""
    nodes: Sequence[str]
    on_mps: list[str]
    """Those of the nodes that run MPS at the time."""

    @property
    def is_by_owner(self) -> bool:
        return self.delivery is not Delivery.AGENT


@dataclass(kw_only=True)
class Forecast:
    cluster: Cluster
    desired: Desired
    decision: Decision
    """What the agent would do now. Its wait for Helm's values is no refusal here, but one of the `edits`."""
    before: Mapping[str, Node]
    after: Mapping[str, Node]
    drains: list[Drain] = field(default_factory=list)
    """In their order. A node has two if its MPS must end before the strategy changes."""
    edits: list[EditObject] = field(default_factory=list)
    """Those that an object's owner has to make are among them, without a reason."""
    operator_edits: list[OperatorEdit] = field(default_factory=list)
    failures: Mapping[str, NodeStatus] = field(default_factory=dict)
    """The nodes that are found to offer the wrong resources once they have their labels."""

    @cached_property
    def pools(self) -> dict[str, Pool | None]:
        """The pool that each node is to be in."""
        return {name: self.desired.pool_of(node) for name, node in self.before.items()}

    @cached_property
    def devices_before(self) -> dict[str, dict[str, Device]]:
        """By node and resource."""
        return {name: offers.devices(self.cluster, node, self.pools[name]) for name, node in self.before.items()}

    @cached_property
    def devices_after(self) -> dict[str, dict[str, Device]]:
        return {name: offers.devices(self.cluster, node, self.pools[name]) for name, node in self.after.items()}


def simulate(
    cluster: Cluster, desired: Desired, snapshot: Snapshot, now: datetime, counts: Mapping[str, int] = {}
) -> Forecast:
    """Return what happens once no refusal or brake is left. A blocked node stays as it is.

    `counts` says how many nodes a stand-in takes the place of. It gets a drain for each of them.
    """
    snapshot = replace(snapshot, pods=snapshot.pods or dict.fromkeys(snapshot.nodes, ()))
    decision = _counting_on_helm(desired, decide(desired, snapshot, now))
    forecast = Forecast(
        cluster=cluster, desired=desired, decision=decision, before=snapshot.nodes, after=snapshot.nodes
    )
    desired, snapshot = without_windows(desired), _without_pause(desired, snapshot)
    for _ in range(_MOST_STAGES):
        try:
            context = Context(desired, snapshot, now)
            after = _stage(context, forecast, counts)
        except Refused:  # a record or a config file that cannot be read, which the decision reports
            break
        if (after.nodes, after.objects) == (snapshot.nodes, snapshot.objects):
            forecast.failures = dict(_failures(context, forecast))
            break
        snapshot, forecast.after = after, after.nodes
    return forecast


def _counting_on_helm(desired: Desired, decision: Decision) -> Decision:
    """Return the decision without the wait for Helm's values, which cannot arrive before they are merged."""
    of_helm = {ref for ref, patch in desired.patches.items() if patch.delivery is Delivery.VALUES}
    others = [each for each in decision.refusals if each.code != "OwnerUnsynced" or each.subject not in of_helm]
    return decision._replace(refusals=others)


def _stage(context: Context, forecast: Forecast, counts: Mapping[str, int]) -> Snapshot:
    """Add all that the core asks for in this context to the forecast, and return the cluster once it is done."""
    snapshot = context.snapshot
    movable = [node for node in context.in_service if _can_move(forecast.decision.nodes.get(node.name), context, node)]
    done = {node.name: _finished(context, node) for node in movable}
    drains = list(_drains(context, forecast, movable, counts))
    is_still = all(done[node.name] == node for node in movable)
    edits = [*due(context, are_nodes_still=is_still), *_by_owners(context)]
    forecast.drains += drains
    forecast.edits += edits
    for vendor, ref in context.desired.operators.items():
        forecast.operator_edits += [_operator_edit(context, vendor, edit) for edit in edits if edit.ref == ref]

    objects = {**snapshot.objects, **{edit.ref: edit.after for edit in edits}}
    nodes = _caught_up(context, forecast.cluster, done, objects)
    left = {each.node.name: [pod for pod in snapshot.pods[each.node.name] if pod not in each.pods] for each in drains}
    return replace(snapshot, nodes=nodes, objects=objects, pods={**snapshot.pods, **left})


def _caught_up(
    context: Context, cluster: Cluster, done: Mapping[str, Node], objects: Mapping[Ref, Json | None]
) -> dict[str, Node]:
    """Return all nodes once the operators have acted on their edited `objects`, and on the nodes that are `done`."""
    strategies, renaming = {}, []
    for vendor, ref in context.desired.operators.items():
        if operator := context.operator(vendor):
            strategies[vendor] = strategy.of(vendor, objects[ref] or {})
            if strategies[vendor] != strategy.of(vendor, operator):
                renaming.append(vendor)
    nodes = dict(context.snapshot.nodes)
    for before in context.nodes:
        node, target = done.get(before.name, before), context.targets[before.name]
        pool = target.pool if before.name in done else None
        for vendor in renaming:
            if vendor.read(before).resources:
                node = offers.renamed(cluster, node, pool, vendor, strategies[vendor])
        if before.name in done:
            node = offers.reconfigured(cluster, before, node, target, strategies.get(target.vendor))
            node = offers.switched(before, node, target, context.operators[target.vendor])
        nodes[node.name] = node
    return nodes


def _operator_edit(context: Context, vendor: Vendor, edit: EditObject) -> OperatorEdit:
    patch, nodes = context.desired.operator_patch(vendor), context.snapshot.nodes.values()
    tolerated: set[Taint] = set()
    for each in patch.fields:
        tolerated |= {*each.untolerated(edit.before)} - {*each.untolerated(edit.after)}
    changed = leaves(merge_patch(edit.before, edit.after))
    strategies = strategy.of(vendor, edit.before), strategy.of(vendor, edit.after)
    matters = "mixed" in strategies or any(vendor.read(node).is_divided for node in nodes)
    return OperatorEdit(
        vendor=vendor,
        ref=edit.ref,
        delivery=patch.delivery,
        fields={each.path: each.lacking(edit.before) for each in patch.missing(edit.before) if each.path in changed},
        tolerated=sorted(tolerated),
        changes_tolerations=any(field.how == "tolerate" and field.path in changed for field in patch.fields),
        restarted=restarts.operands(vendor, edit.before, changed),
        strategies=strategies,
        renames=matters and strategies[0] != strategies[1],
        nodes=[node.name for node in nodes if vendor.read(node).resources],
        on_mps=[node.name for node in nodes if vendor.read(node).runs_mps],
    )


def _finished(context: Context, node: Node) -> Node:
    """Return the node as the agent leaves it if all goes well, with or without a drain."""
    target = context.targets[node.name]
    if not node.rollout and target.is_met_by_template(node):
        return node
    return target.applied_to(ownership.uncordoned(node) if node.rollout else node)


def _failures(context: Context, forecast: Forecast) -> Iterator[tuple[str, NodeStatus]]:
    """Yield the nodes that will be found to offer the wrong resources, unless theirs are only predicted."""
    for name in forecast.decision.unfinished:
        node = context.snapshot.nodes[name]
        if node.resources == forecast.before[name].resources:
            status = health.outcome_of(context, node, context.targets[name]).status
            if status.state is State.FAILED:
                yield name, status


def _can_move(status: NodeStatus | None, context: Context, node: Node) -> bool:
    """Return whether the agent will change the node. A failed one changes only if its target has, as after a revert."""
    if status and status.state is State.FAILED:
        return bool(context.targets[node.name].change)
    return not (status and status.state is State.BLOCKED)


def _drains(context: Context, forecast: Forecast, nodes: Sequence[Node], counts: Mapping[str, int]) -> Iterator[Drain]:
    """Yield the drains of one stage, numbered on from those that the forecast has."""
    targets = {node.name: context.targets[node.name] for node in nodes if context.targets[node.name].change}
    if not targets:
        return
    pods = {node.name: drain.pods_on(context, node) for node in nodes}
    busy = {name: drain.in_the_way(target, pods[name]) for name, target in targets.items()}
    delays = {name: _delay(forecast.decision.nodes.get(name)) for name in targets}
    delayed = {name for name, delay in delays.items() if delay}
    untried = canary.room(context)
    stage, first = (forecast.drains[-1].stage + 1, forecast.drains[-1].batch + 1) if forecast.drains else (1, 1)
    for number, batch in enumerate(_batches(context, busy, delayed, counts), first):
        for node in batch:
            name, target = node.name, targets[node.name]
            settings = context.settings(target.governed_by)
            awaits_canary, old_driver = target.pool in untried, _present_driver(context, node)
            yield Drain(node, target, settings, stage, number, busy[name], delays[name], awaits_canary, old_driver)


def _present_driver(context: Context, node: Node) -> str | None:
    """Return the version that gpugen has given the node, or else the one that it reports, which outlasts its driver."""
    own = next(filter(drivers.is_gpugens, context.operators[NVIDIA].selecting(node.labels)), None)
    return drivers.version_in(dig(own, "spec", "version")) or NVIDIA.read(node).driver


def _delay(status: NodeStatus | None) -> Reason | None:
    if not (status and status.reason):
        return None
    is_waiting = status.state in (State.QUEUED, State.DEFERRED) or status.reason.code in brakes.HOLDS
    return status.reason if is_waiting and status.reason.code not in _SHORT_WAITS else None


def _by_owners(context: Context) -> list[EditObject]:
    """Return the edits that the objects' owners have yet to make."""
    edits = []
    for ref, patch in context.desired.patches.items():
        obj = context.snapshot.objects.get(ref)
        if patch.is_by_owner and obj and patch.delivered(obj) != obj:
            edits.append(EditObject(ref, obj, patch.delivered(obj)))
    return edits


def without_windows(desired: Desired) -> Desired:
    pools = [replace(pool, rollout=pool.rollout._replace(windows=())) for pool in desired.pools]
    return replace(desired, rollout=desired.rollout._replace(windows=()), pools=pools)


def _without_pause(desired: Desired, snapshot: Snapshot) -> Snapshot:
    objects = dict(snapshot.objects)
    for ref in (desired.state, brakes.DEFAULT_STATE):
        if state := objects.get(ref):
            annotations = dict(state["metadata"].get("annotations", {}))
            annotations.pop(names.PAUSED_ANNOTATION, None)
            objects[ref] = state | {"metadata": state["metadata"] | {"annotations": annotations}}
    nodes = {name: replace(node, pause=None) if node.pause else node for name, node in snapshot.nodes.items()}
    return replace(snapshot, nodes=nodes, objects=objects)


def _batches(
    context: Context, pods: Mapping[str, Sequence[Pod]], delayed: Container[str], counts: Mapping[str, int]
) -> list[list[Node]]:
    """Return the batches, assuming that each takes as long as the next and that no pod moves.

    `pods` has the nodes to drain, each with the pods in its way. The `delayed` ones come after the others.
    """

    def repeated(nodes: Iterable[Node]) -> list[Node]:
        """Return each node once, and a stand-in once for each node that it takes the place of."""
        distinct = {node.name: node for node in nodes}
        return [node for name, node in distinct.items() for _ in range(counts.get(name, 1))]

    counted = copy.copy(context)  # a budget may be a percentage of the members
    counted.members = {pool: repeated(nodes) for pool, nodes in context.members.items()}
    budgets = queue.budgets(counted)
    by_budget = (_under_budget(context, limit, repeated(nodes), pods, delayed) for limit, nodes in budgets)
    return [list(itertools.chain(*batches)) for batches in itertools.zip_longest(*by_budget, fillvalue=())]


def _under_budget(
    context: Context, limit: int, nodes: Sequence[Node], pods: Mapping[str, Sequence[Pod]], delayed: Container[str]
) -> Iterator[Sequence[Node]]:
    """Yield the batches of the nodes that share one `maxUnavailable`. Drains that are under way are in the first."""
    unavailable = [node for node in nodes if queue.is_unavailable(context, node)]
    down = {node.name for node in unavailable if node.is_down and not node.rollout}
    queued = [node for node in nodes if node.name in pods and not node.rollout]
    queued.sort(key=lambda node: (node.name in down, queue.sort_key(node, pods[node.name])))
    ready, waiting = _split(queued, delayed)
    canaries = canary.room(context)

    batch, room = [node for node in nodes if node.name in pods and node.rollout], limit - len(unavailable)
    while batch or ready or waiting:
        if not (batch or ready):  # a wait is taken to last until nothing else is left
            ready, waiting = waiting, []
        for node in list(queue.admitted(context, ready, room, canaries)):
            ready.remove(node)
            batch.append(node)
        if batch:
            yield batch
        for pool in [pool for pool, lacking in canaries.items() if lacking == 0]:  # its last canary has finished
            del canaries[pool]
            if context.settings(pool).soak != 0:
                ready, soaking = _split(ready, context.changing[pool])
                waiting += soaking
        # A node that is down is taken to stay so for as long as others can go on without it.
        others_are_left = any(node.name not in down for node in itertools.chain(ready, waiting))
        stays_down = len(down) if others_are_left and len(down) < limit else 0
        batch, room = [], limit - stays_down


def _split(nodes: Sequence[Node], held: Container[str]) -> tuple[list[Node], list[Node]]:
    """Return the nodes that are not held, and those that are."""
    return [node for node in nodes if node.name not in held], [node for node in nodes if node.name in held]

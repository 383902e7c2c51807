"""Works out what the core would do to a cluster until it has finished, assuming that every step succeeds."""

import itertools
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import NamedTuple

from ..core import brakes
from ..core.context import Context
from ..core.decide import Decision
from ..core.desired import Desired
from ..core.kube.actions import EditObject
from ..core.kube.disruption import Aspect
from ..core.kube.documents import Json, Ref
from ..core.kube.nodes import Node
from ..core.kube.pods import Pod
from ..core.kube.reasons import Reason, Refused
from ..core.nodes import strategy
from ..core.nodes.targets import Target
from ..core.objects.edits import due
from ..core.rollout import canary, drain, health, queue
from ..core.rollout.states import NodeStatus, State
from ..core.snapshot import Snapshot
from ..core.vendors import VENDORS
from ..observe import cluster
from . import offers
from .offers import Catalogue

_MOST_STAGES = 4
"""A change of strategy takes two, and the config files are cleaned up in another."""
_SHORT_WAITS = (queue.TURN.code, "ConfigDelay", "OperandStale", "LayoutUnknown", "Refused")


class Drain(NamedTuple):
    node: Node
    """As it is when its drain starts."""
    target: Target
    batch: int
    pods: Sequence[Pod]
    """Those in its way."""
    delay: Reason | None
    """What it waits for now, if that may take long."""
    awaits_canary: bool
    """Whether its pool has canaries that have not finished yet."""


@dataclass(kw_only=True)
class Course:
    before: Mapping[str, Node]
    after: Mapping[str, Node]
    drains: list[Drain] = field(default_factory=list)
    """In their order. A node has two if its MPS must end before the strategy changes."""
    edits: list[EditObject] = field(default_factory=list)
    """Those that the owner of an object in Git has to make are among them, without a reason."""
    failures: Mapping[str, NodeStatus] = field(default_factory=dict)
    """The nodes that are found to offer the wrong resources once they have their labels."""


def of(desired: Desired, snapshot: Snapshot, decision: Decision, catalogue: Catalogue, now: datetime) -> Course:
    """Return what happens once no refusal or brake is left. A blocked node stays as it is."""
    course = Course(before=snapshot.nodes, after=snapshot.nodes)
    desired, snapshot = _without_windows(desired), cluster.unpaused(desired, snapshot)
    for _ in range(_MOST_STAGES):
        try:
            context = Context(desired, snapshot, now)
            after = _stage(context, decision, catalogue, course)
        except Refused:  # a record or a config file that cannot be read, which the decision reports
            break
        if (after.nodes, after.objects) == (snapshot.nodes, snapshot.objects):
            course.failures = dict(_failures(context, decision, course))
            break
        snapshot, course.after = after, after.nodes
    return course


def _stage(context: Context, decision: Decision, catalogue: Catalogue, course: Course) -> Snapshot:
    """Add all that the core asks for in this context to the course, and return the cluster once it is done."""
    snapshot = context.snapshot
    movable = [node for node in context.in_service if _can_move(decision.nodes.get(node.name), context, node)]
    done = {node.name: _finished(context, node) for node in movable}
    drains = _drains(context, decision, movable, first=course.drains[-1].batch + 1 if course.drains else 1)
    is_still = all(done[node.name] == node for node in movable)
    edits = [*due(context, are_nodes_still=is_still), *_by_owners(context)]
    course.drains += drains
    course.edits += edits

    edited: dict[Ref, Json | None] = {**snapshot.objects, **{edit.ref: edit.after for edit in edits}}
    strategies = {
        vendor: (strategy.of(vendor, before), strategy.of(vendor, edited[context.desired.operators[vendor]] or {}))
        for vendor in VENDORS.values()
        if (before := context.operator(vendor))
    }
    nodes = dict(snapshot.nodes)
    for node in context.nodes:
        target = context.targets[node.name] if node.name in done else None
        nodes[node.name] = offers.after(node, done.get(node.name, node), target, strategies, catalogue)
        if target and (target.change.switched or (node.rollout and Aspect.SWITCHES in node.rollout.applied)):
            nodes[node.name] = offers.switched(nodes[node.name], target, context.operators[target.vendor])
    left = {each.node.name: [pod for pod in snapshot.pods[each.node.name] if pod not in each.pods] for each in drains}
    return replace(snapshot, nodes=nodes, objects=edited, pods={**snapshot.pods, **left})


def _finished(context: Context, node: Node) -> Node:
    """Return the node as the agent leaves it if all goes well, with or without a drain."""
    target = context.targets[node.name]
    return target.applied_to(target.uncordoned(node) if node.rollout else node)


def _failures(context: Context, decision: Decision, course: Course) -> Iterator[tuple[str, NodeStatus]]:
    """Yield the nodes that will be found to offer the wrong resources.

    Those whose resources are predicted are skipped.
    """
    for name in decision.unfinished:
        node = context.snapshot.nodes[name]
        if node.resources == course.before[name].resources:
            status = health.outcome_of(context, node, context.targets[name]).status
            if status.state is State.FAILED:
                yield name, status


def _can_move(status: NodeStatus | None, context: Context, node: Node) -> bool:
    """Return whether the agent will change the node. A failed one changes only if its target has, as after a revert."""
    if status and status.state is State.FAILED:
        return bool(context.targets[node.name].change)
    return not (status and status.state is State.BLOCKED)


def _drains(context: Context, decision: Decision, nodes: Sequence[Node], first: int) -> list[Drain]:
    targets = {node.name: target for node in nodes if (target := context.targets[node.name]).change}
    pods = {node.name: drain.pods_on(context, node) for node in nodes}
    busy = {name: drain.in_the_way(target, pods[name]) for name, target in targets.items()}
    delays = {name: delay for name in targets if (delay := _delay(decision.nodes.get(name)))}
    untried = {pool for pool in context.desired.pools if canary.room(context, pool) is not None}
    return [
        Drain(
            node, targets[node.name], number, busy[node.name], delays.get(node.name), targets[node.name].pool in untried
        )
        for number, batch in enumerate(_batches(context, busy, delays.keys()), first)
        for node in batch
    ]


def _delay(status: NodeStatus | None) -> Reason | None:
    if not (status and status.reason):
        return None
    is_waiting = status.state in (State.QUEUED, State.DEFERRED) or status.reason.code in brakes.HOLDS
    return status.reason if is_waiting and status.reason.code not in _SHORT_WAITS else None


def _by_owners(context: Context) -> list[EditObject]:
    return [
        EditObject(ref, obj, patch.applied(obj, {}))
        for ref, patch in context.desired.patches.items()
        if patch.owned_in_git and (obj := context.snapshot.objects.get(ref)) and patch.missing(obj)
    ]


def _without_windows(desired: Desired) -> Desired:
    pools = [replace(pool, rollout=pool.rollout._replace(windows=())) for pool in desired.pools]
    return replace(desired, rollout=desired.rollout._replace(windows=()), pools=pools)


def _batches(context: Context, pods: Mapping[str, Sequence[Pod]], delayed: Container[str]) -> list[list[Node]]:
    """Return the batches, assuming that each takes as long as the next and that no pod moves.

    `pods` has the nodes to drain, each with the pods in its way. The `delayed` ones come after the others.
    """
    by_budget = (_under_budget(context, limit, nodes, pods, delayed) for limit, nodes in queue.budgets(context))
    return [list(itertools.chain(*batches)) for batches in itertools.zip_longest(*by_budget, fillvalue=())]


def _under_budget(
    context: Context, limit: int, nodes: Sequence[Node], pods: Mapping[str, Sequence[Pod]], delayed: Container[str]
) -> Iterator[Sequence[Node]]:
    canaries = {pool: canary.room(context, pool) for pool in context.desired.pools}
    batch = [node for node in nodes if node.rollout and node.name in pods]
    unavailable = [node for node in nodes if queue.is_unavailable(context, node)]
    down = {node.name for node in unavailable if node.is_down and not node.rollout}
    room = limit - len(unavailable)
    queued = [node for node in nodes if node.name in pods and not node.rollout]
    queued.sort(key=lambda node: (node.name in down, queue.sort_key(node, pods[node.name])))
    ready = {node.name: node for node in queued if node.name not in delayed}
    later = {node.name: node for node in queued if node.name in delayed}
    while batch or ready or later:
        if not (batch or ready):
            ready, later = later, {}
        starting = list(queue.admitted(context, ready.values(), room, canaries))
        batch += [ready.pop(node.name) for node in starting]
        if batch:
            yield batch
        for pool in [pool for pool, lacking in canaries.items() if lacking == 0]:
            canaries[pool] = None
            if pool.rollout.soak != 0:  # other pools go on during the soak
                later |= {name: ready.pop(name) for name in list(ready) if name in context.changing[pool]}
        # A node that is down is taken to stay so for as long as others can go on without it.
        can_go_on = len(down) < limit and not down >= {*ready, *later}
        batch, room = [], limit - len(down) if can_go_on else limit

"""The nodes that are not in a rollout: harmless edits are made at once, and drains start a few at a time."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from ..context import Context
from ..desired import Pool
from ..kube.actions import Action, EditNode
from ..kube.nodes import Node
from ..kube.pods import Pod
from ..kube.reasons import Reason, by_number, named, some
from ..kube.taints import DEFERRED_TAINT, OUTDATED_TAINT
from ..nodes import ownership
from ..nodes.targets import Target
from . import canary, drain, health, obstacles, steps
from .obstacles import waiting_for
from .states import NodeStatus, Outcome, State

TURN = Reason("AwaitingTurn", "waiting for its turn")
_HEAD_START_SECONDS = 120
"""For how long busy nodes let an idle one go first, while its operator's pods are still being replaced."""


def outcome_of(context: Context, node: Node) -> Outcome:
    """Decide for one node that is not in a rollout. `with_drains_started` then starts the drains."""
    target = context.targets[node.name]
    if blocked := obstacles.blocked(context, node, target):
        return Outcome(NodeStatus(State.BLOCKED, target, blocked), is_moving=False)
    if target.change:
        return _awaiting_drain(context, node, target)
    after = target.applied_to(node)
    has_target = after == node or target.is_met_by_template(node)
    if node.canary and not (target.pool and context.changing[target.pool]):
        after = replace(after, canary=None)
    if has_target:
        outcome = health.outcome_of(context, node, target)
        return outcome if after.canary == node.canary else outcome._replace(actions=[EditNode(node, after)])
    if held := obstacles.withheld(context, node, target):
        return Outcome(NodeStatus(State.UPDATING, target, held), _harmless_edit(context, node, target), is_moving=False)
    if awaited := obstacles.awaited(context, node, target):
        has_stale_taints = _without_stale_taints(context, node, target) != node
        edits = _harmless_edit(context, node, target) if has_stale_taints else []
        return Outcome(NodeStatus(State.UPDATING, target, waiting_for(awaited)), edits)
    return Outcome(NodeStatus(State.UPDATING, target), [EditNode(node, after)])


def budgets(context: Context) -> Iterator[tuple[int, list[Node]]]:
    """Yield each budget's `maxUnavailable` as a number, with the nodes that count against it."""
    shared: list[Node] = []
    for pool in context.desired.pools:
        if not pool.rollout.has_own_budget:
            shared += context.members[pool]
    # Nodes that have left their pools count against the cluster's budget, but not towards its percentage.
    limit = context.desired.rollout.batch_size(len(shared))
    yield limit, [*shared, *context.changing[None].values()]
    for pool in context.desired.pools:
        if pool.rollout.has_own_budget:
            yield pool.rollout.batch_size(len(context.members[pool])), context.members[pool]


def with_drains_started(context: Context, outcomes: Mapping[str, Outcome]) -> dict[str, Outcome]:
    """Return the outcomes with a cordon for as many queued nodes as each budget allows. The rest get a soft taint."""
    decided, canaries = dict(outcomes), canary.room(context)
    for limit, nodes in budgets(context):
        ready = _ready(context, nodes, outcomes)
        unavailable = [node for node in nodes if is_unavailable(context, node)]
        # A node that another controller is working on, or that needs a person, may stay unavailable for long.
        stuck = [node for node in unavailable if not (node.rollout and outcomes[node.name].is_moving)]
        if ready and len(stuck) >= limit:
            decided |= _behind(stuck, {node.name: outcomes[node.name] for node in nodes})
        for node in admitted(context, ready, limit - len(unavailable), canaries):
            if not outcomes[node.name].actions:  # otherwise its harmless edit comes first, and its slot is kept
                decided[node.name] = outcomes[node.name]._replace(actions=[steps.cordon(context, node)])
    return decided | {node.name: _marked_outdated(node, decided[node.name]) for node in context.in_service}


def _behind(stuck: Sequence[Node], outcomes: Mapping[str, Outcome]) -> dict[str, Outcome]:
    """Return new outcomes for the nodes that wait for their turn, while the stuck ones take their whole budget."""
    cause = f"{some([node.name for node in stuck])} {by_number(stuck, 'is', 'are')} unavailable"
    cure = "to go on without a broken node, list it under `outOfService`"
    reason = Reason("BudgetTaken", f"waiting for its turn, as {cause}", cure)
    is_moving = any(node.is_out_for_maintenance and not node.has_failed_maintenance for node in stuck)
    return {
        name: Outcome(status._replace(reason=reason), actions, is_moving)
        for name, (status, actions, _) in outcomes.items()
        if status.reason == TURN
    }


def _marked_outdated(node: Node, outcome: Outcome) -> Outcome:
    """Steer new pods away from a node that offers its GPUs until its drain, unless anyone is editing it."""
    if outcome.status.state is not State.QUEUED or OUTDATED_TAINT in node.taints:
        return outcome
    if outcome.actions or node.maintenance or not node.resources:
        return outcome
    return outcome._replace(actions=[EditNode(node, ownership.marked(node, {}, [OUTDATED_TAINT]))])


def admitted(context: Context, ready: Iterable[Node], room: int, canaries: dict[Pool | None, int]) -> Iterator[Node]:
    """Yield the nodes that may start, up to `room`. Each canary among them is subtracted from `canaries`."""
    for node in ready:
        if room <= 0:
            return
        pool = context.targets[node.name].pool
        if canaries.get(pool) == 0:  # the pool's canaries have all started, and not all have finished
            continue
        if pool in canaries:
            canaries[pool] -= 1
        room -= 1
        yield node


def is_unavailable(context: Context, node: Node) -> bool:
    """Return whether the node counts against `maxUnavailable`.

    One that is still booting does not, as it has taken no GPUs out of use and an autoscaled pool may always have one.
    """
    if node.rollout or node.is_out_for_maintenance:
        return True
    return node.is_down and not (obstacles.is_new(context, node) and not node.resources)


def sort_key(node: Node, pods: Sequence[Pod]) -> tuple[int, int, str]:
    """Return what the queue is sorted by: the idlest node comes first, and `gpu-2` before `gpu-10`."""
    return len(pods), len(node.name), node.name


def _ready(context: Context, nodes: Sequence[Node], outcomes: Mapping[str, Outcome]) -> list[Node]:
    """Return the nodes whose drain could start, in queue order."""
    queued = (node for node in nodes if outcomes[node.name].status.state is State.QUEUED)
    queue = [node for node in queued if outcomes[node.name].is_moving and not node.maintenance]
    queue.sort(key=lambda node: sort_key(node, outcomes[node.name].status.pods))
    # Idle nodes go first, as a busy one may use up the budget for the whole timeout.
    idle = [node for node in queue if not outcomes[node.name].status.pods]
    if idle and context.snapshot.watched_for < _HEAD_START_SECONDS:
        queue = idle
    return [node for node in queue if outcomes[node.name].status.reason == TURN]


def _awaiting_drain(context: Context, node: Node, target: Target) -> Outcome:
    busy = drain.in_the_way(target, context.pods_on(node))
    actions = _harmless_edit(context, node, target)
    if deferred := _still_deferred(context, node, target, list(filter(drain.outlasts_cordon, busy))):
        return deferred._replace(actions=[*actions, *deferred.actions])
    if held := obstacles.withheld(context, node, target):
        return Outcome(NodeStatus(State.QUEUED, target, held, pods=busy), actions, is_moving=False)
    awaited = obstacles.awaited(context, node, target)
    status = NodeStatus(State.QUEUED, target, waiting_for(awaited) if awaited else TURN, pods=busy)
    # A dead node looks idle, but could not finish.
    return Outcome(status, actions, is_moving=not (node.is_down or node.has_failed_maintenance))


def _still_deferred(context: Context, node: Node, target: Target, busy: Sequence[Pod]) -> Outcome | None:
    """Keep a node whose drain has timed out deferred, until it is idle or its pods can all be evicted."""
    if not (busy and node.progress and node.progress.change == target.change):
        return None
    status = NodeStatus(State.DEFERRED, target, None, node.progress.since, busy)
    movable = drain.movable(context.settings(target.governed_by), busy)
    if tolerant := [pod for pod in movable if pod.ignores_cordon]:
        return Outcome(status._replace(state=State.BLOCKED, reason=drain.cordon_ignored(tolerant)), is_moving=False)
    trials = drain.trials(context, movable) if movable == drain.without_reservations(busy) else None
    can_evict_all = trials == []
    if can_evict_all:
        return None
    reason = Reason("Deferred", f"waiting for {named('pod', busy)}, without a cordon, as its drain has timed out")
    return Outcome(status._replace(reason=reason), trials or (), is_moving=False)


def _harmless_edit(context: Context, node: Node, target: Target) -> list[Action]:
    """Return the harmless edit that a node can have while the rest of its target has to wait."""
    lifted = _without_stale_taints(context, node, target)
    harmless = target.harmless_part(node, loses_taints=lifted != node)
    if harmless.new_taints(node) and target.vendor in context.withheld:
        harmless = harmless._replace(taints=())
    deferral = [DEFERRED_TAINT] if node.progress and target.change else []
    after = ownership.marked(target.without_plain_labels(lifted), harmless.labels, [*harmless.taints, *deferral])
    return [EditNode(node, after)] if after != node and not obstacles.awaited(context, node, harmless) else []


def _without_stale_taints(context: Context, node: Node, target: Target) -> Node:
    """Return the node without the taints that it is due to lose, and that keep its operator's pods off already.

    Helm's values drop a toleration with its taint. The node would offer no GPUs, and might wait for those very pods.
    """
    operator = context.operators[target.vendor]
    harmless = [taint for taint in node.taints if not taint.repels or operator.tolerates(taint)]
    return ownership.released(node, node.owned.labels, [*target.taints, *target.change.evicting, *harmless])

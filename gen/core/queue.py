"""The nodes that are not in a rollout: harmless edits are made at once, and drains start a few at a time."""

from collections.abc import Mapping

from . import disruption, drain, obstacles, ownership, rollout
from .actions import Action, EditNode
from .context import Context
from .disruption import Change
from .nodes import Node
from .obstacles import waiting_for
from .reasons import Reason, some
from .states import NodeStatus, Outcome, State
from .targets import Target

TURN = Reason("AwaitingTurn", "waiting for its turn")
_HEAD_START_SECONDS = 120
"""How long busy nodes hold back for an idle one whose operator pods are still catching up."""


def outcome_of(context: Context, node: Node) -> Outcome:
    """Decide for one node, short of starting its drain."""
    target = context.targets[node.name]
    if blocked := obstacles.blocked(context, node, target):
        return Outcome(NodeStatus(State.BLOCKED, target, blocked), is_moving=False)
    if target.change:
        return _awaiting_drain(context, node, target)
    if (after := target.applied_to(node)) == node:
        return Outcome(NodeStatus(State.UP_TO_DATE, target, _operator_failure(node, target)), is_moving=False)
    if awaited := obstacles.awaited(context, node, target):
        return Outcome(NodeStatus(State.UPDATING, target, waiting_for(awaited)))
    return Outcome(NodeStatus(State.UPDATING, target), [_edit(node, after)])


def with_drains_started(context: Context, outcomes: Mapping[str, Outcome]) -> dict[str, Outcome]:
    """Return the outcomes with a cordon for as many queued nodes as may be out, the idlest first."""
    nodes, started = context.snapshot.nodes, dict(outcomes)
    queue = sorted(
        (len(status.pods), name, status.reason == TURN)
        for name, (status, _, is_moving) in outcomes.items()
        if status.state is State.QUEUED and is_moving and not nodes[name].driver_upgrade
    )
    # A busy node may keep its place for the whole timeout.
    only_idle = queue and queue[0][0] == 0 and context.snapshot.watched_for < _HEAD_START_SECONDS
    ready = [name for pods, name, is_ready in queue if is_ready and not (pods and only_idle)]
    managed = [node for node in context.nodes if context.targets[node.name].pool]
    limit = disruption.batch_size(context.desired.rollout.max_unavailable, len(managed))
    # A node that is only queued for a driver upgrade still runs its pods.
    upgrading = {node.name for node in managed if node.driver_upgrade not in (None, "upgrade-required")}
    room = max(0, limit - len(upgrading | {node.name for node in context.nodes if node.rollout}))
    for name in ready[:room]:
        if not outcomes[name].actions:  # otherwise its harmless edit comes first, and it keeps its place
            step = rollout.start(context, nodes[name], context.targets[name])
            started[name] = outcomes[name]._replace(actions=[step])
    if ready and len(upgrading) >= limit:
        reason = Reason("BudgetTaken", f"waiting for its turn, after the driver upgrade of {some(sorted(upgrading))}")
        started[ready[0]] = outcomes[ready[0]]._replace(status=outcomes[ready[0]].status._replace(reason=reason))
    return started


def _awaiting_drain(context: Context, node: Node, target: Target) -> Outcome:
    busy = drain.in_the_way(target, context.pods_on(node))
    harmless = target.harmless_part(node)
    after = ownership.marked(node, harmless.labels, harmless.taints)
    is_editable = after != node and not obstacles.awaited(context, node, harmless)
    actions: list[Action] = [_edit(node, after)] if is_editable else []
    if busy and node.progress and Change.from_record(node.progress.awaiting) == target.change:
        # It stays deferred until it is idle, or the budget that made its drain time out has let go.
        trials = drain.trials(context, busy) if context.desired.rollout.evicts else None
        if trials != []:
            reason = Reason("Deferred", f"waiting for pod {some(busy)}, without a cordon, as its drain has timed out")
            status = NodeStatus(State.DEFERRED, target, reason, node.progress.since, busy)
            return Outcome(status, [*actions, *(trials or ())], is_moving=False)
    awaited = obstacles.awaited(context, node, target)
    status = NodeStatus(State.QUEUED, target, waiting_for(awaited) if awaited else TURN, pods=busy)
    return Outcome(status, actions, is_moving=not node.is_down)  # a dead node looks idle, but could not finish


def _edit(node: Node, after: Node) -> EditNode:
    return EditNode(node, after, Reason("NodeEdited", ownership.described(node, after)))


def _operator_failure(node: Node, target: Target) -> Reason | None:
    """Outside a rollout, the agent has no way to make an operator try again."""
    has_failed = target.pool and node.verdict(target.vendor) == "failed"
    return Reason("OperatorFailed", "its operator reports a failure; `gpugen verify` says more") if has_failed else None

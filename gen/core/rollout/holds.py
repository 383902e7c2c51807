"""Stops drains under a refusal, a brake, a soak or a failure, and uncordons the nodes that were only draining."""

from collections.abc import Mapping

from ..context import Context
from ..desired import Pool
from ..kube.actions import EditNode
from ..kube.nodes import Node
from ..kube.reasons import Reason, by_number, named, some
from ..kube.records import Step
from . import canary, health, steps
from .node_rollout import NodeRollout
from .states import Outcome, State

_REFUSED = Reason("Refused", "the desired state is refused")
_CANARY_FIRST = Reason("AwaitingTurn", "its pool's canary goes first")


def under_refusal(rollouts: Mapping[str, NodeRollout], outcomes: Mapping[str, Outcome]) -> dict[str, Outcome]:
    """Return the outcomes with no action left but to uncordon unchanged nodes, and to keep the others cordoned."""
    held = {}
    for name, (status, _, _) in outcomes.items():
        rollout = rollouts.get(name)
        if rollout and rollout.is_unchanged:
            held[name] = outcomes[name] if status.state is State.BLOCKED else rollout.abandon(_REFUSED)
        elif mending := rollout and steps.mend_cordon(rollout):
            held[name] = Outcome(status, mending.actions, is_moving=False)
        else:
            is_held = status.state in (State.UPDATING, State.QUEUED)
            held[name] = Outcome(status._replace(reason=_REFUSED) if is_held else status, is_moving=False)
    return held


def applied(
    context: Context, rollouts: Mapping[str, NodeRollout], outcomes: Mapping[str, Outcome]
) -> dict[str, Outcome]:
    """Return the outcomes under each pool's brakes. Harmless edits go on, and a relabelled node finishes."""
    held = dict(outcomes)
    for pool, nodes in context.changing.items():
        if not nodes:
            continue
        brake, unready = _brake(context, pool, outcomes), _unready_pool(context, pool, outcomes)
        surplus = canary.Trial(context, pool).surplus() if pool else ()
        for name in nodes:
            state = outcomes[name].status.state
            reason = brake or context.withheld_strategy(context.targets[name].pool)
            may_stop = name in rollouts and rollouts[name].is_unchanged and state is not State.BLOCKED
            if may_stop and (reason or name in surplus):
                held[name] = rollouts[name].interrupt(reason or _CANARY_FIRST)
            elif state in (State.QUEUED, State.DEFERRED):
                held[name] = _kept_waiting(outcomes[name], reason or unready)
    return held


def _kept_waiting(outcome: Outcome, reason: Reason | None) -> Outcome:
    """Return the outcome of a node whose drain has not begun, with only its harmless edits if it has to wait."""
    if not reason:
        return outcome
    if outcome.status.state is State.DEFERRED:
        earlier = f"an earlier drain timed out waiting for {named('pod', outcome.status.pods)}"
        reason = reason._replace(problem=f"{reason.problem}; {earlier}")
    edits = [action for action in outcome.actions if isinstance(action, EditNode)]
    return Outcome(outcome.status._replace(reason=reason), edits, is_moving=False)


def _brake(context: Context, pool: Pool | None, outcomes: Mapping[str, Outcome]) -> Reason | None:
    """Return why none of the pool's nodes may be drained."""
    if not pool:
        return context.brakes.on(context.desired.rollout)
    failed = [
        node.name
        for node in context.members[pool]
        if outcomes[node.name].status.state is State.FAILED or (node.rollout and node.rollout.step is Step.FAILED)
    ]
    if failed:
        cause = f"{some(failed)} {by_number(failed, 'has', 'have')} failed"
        return Reason("Halted", f"waiting for its pool to recover, as {cause}")
    return context.brakes.on(pool.rollout) or canary.Trial(context, pool).soak()


def _unready_pool(context: Context, pool: Pool | None, outcomes: Mapping[str, Outcome]) -> Reason | None:
    """Return a reason to start no further drain if a node that has the pool's setup lacks GPUs, or is down.

    The change may be the cause, so a node that is down or blocked counts only if it got the setup in this rollout.
    Drains that have begun go on.
    """
    if not pool:
        return None
    ahead = canary.Trial(context, pool).ahead

    def is_unready(node: Node) -> bool:
        state = outcomes[node.name].status.state
        if node.name in context.changing[pool] or state not in (State.UPDATING, State.VERIFYING, State.BLOCKED):
            return False
        if (node.is_down or state is State.BLOCKED) and node.name not in ahead:
            return False
        return health.is_in_doubt(context, node, pool)

    unready = [node.name for node in context.members[pool] if is_unready(node)]
    message = f"waiting for {named('node', unready)} to be Ready and offer the pool's GPUs"
    return Reason("PoolNotReady", message) if unready else None

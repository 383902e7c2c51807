"""Stops drains under a refusal, a brake, a soak or a failure, and on a node that is out of service.

A node that was only draining is uncordoned. One that has been relabelled keeps its cordon.
"""

from collections.abc import Mapping

from ..context import Context
from ..desired import Pool
from ..kube.actions import EditNode
from ..kube.nodes import Node
from ..kube.reasons import Reason, by_number, named, some
from ..kube.records import Step
from ..kube.taints import HOLD_TAINT
from . import canary, health
from .node_rollout import NodeRollout
from .states import NodeStatus, Outcome, State

_REFUSED = Reason("Refused", "the desired state is refused")
_CANARY_FIRST = Reason("AwaitingTurn", "its pool's canary goes first")
OUT_OF_SERVICE = Reason("OutOfService", "it is listed under outOfService")
_LEFT_CORDONED = Reason("OutOfService", "it is listed under outOfService, and stays cordoned in mid-change")
_LEFT_TAINTED = Reason(
    "OutOfService",
    f"it is listed under outOfService, and keeps the taint {HOLD_TAINT} in mid-change",
    "to use it as it is, remove the taint",
)


def out_of_service(context: Context, node: Node) -> Outcome:
    """Decide for a node that is listed under `outOfService`."""
    status = NodeStatus(State.OUT_OF_SERVICE, context.targets[node.name], OUT_OF_SERVICE)
    if node.rollout:
        rollout = NodeRollout(context, node)
        if rollout.is_unchanged:
            return Outcome(status, rollout.abandon(OUT_OF_SERVICE).actions, is_moving=False)
        if node.is_cordoned:
            status = status._replace(reason=_LEFT_CORDONED)
        elif HOLD_TAINT in node.taints:  # it stays, as a driver pod may have lifted the cordon
            status = status._replace(reason=_LEFT_TAINTED)
        return Outcome(status, rollout.note_repair(), is_moving=False)
    return Outcome(status, is_moving=False)


def under_refusal(context: Context, node: Node, outcome: Outcome) -> Outcome:
    """Return the outcome with no action left but to lift or restore the node's cordon."""
    status = outcome.status
    if not node.rollout:
        is_held = status.state in (State.UPDATING, State.QUEUED)
        return Outcome(status._replace(reason=_REFUSED) if is_held else status, is_moving=False)
    rollout = NodeRollout(context, node)
    if not rollout.is_unchanged:
        return Outcome(status, rollout.mend_cordon(), is_moving=False)
    return outcome if status.state is State.BLOCKED else rollout.abandon(_REFUSED)


def under_brakes(context: Context, pool: Pool | None, outcomes: Mapping[str, Outcome]) -> dict[str, Outcome]:
    """Return new outcomes for the pool's nodes that have to stop or wait. A relabelled node finishes its change."""
    if not context.changing[pool]:
        return {}
    if pool:
        trial = canary.Trial(context, pool)
        brake = _halt(context, pool, outcomes) or context.brakes.on(pool.rollout) or trial.soak()
        surplus, unready = trial.surplus(), _unready_pool(context, pool, outcomes, trial.ahead)
    else:
        brake, surplus, unready = context.brakes.on(context.desired.rollout), [], None
    held = {}
    for name, node in context.changing[pool].items():
        state = outcomes[name].status.state
        reason = brake or context.withheld_strategy(context.targets[name].pool)
        is_only_draining = node.rollout and node.rollout.is_unchanged and state is not State.BLOCKED
        if is_only_draining and (reason or name in surplus):
            held[name] = NodeRollout(context, node).interrupt(reason or _CANARY_FIRST)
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


def _halt(context: Context, pool: Pool, outcomes: Mapping[str, Outcome]) -> Reason | None:
    """Return a reason to drain none of the pool's nodes if one has failed."""
    failed = [
        node.name
        for node in context.members[pool]
        if outcomes[node.name].status.state is State.FAILED or (node.rollout and node.rollout.step is Step.FAILED)
    ]
    if not failed:
        return None
    cause = f"{some(failed)} {by_number(failed, 'has', 'have')} failed"
    return Reason("Halted", f"waiting for its pool to recover, as {cause}")


def _unready_pool(context: Context, pool: Pool, outcomes: Mapping[str, Outcome], ahead: set[str]) -> Reason | None:
    """Return a reason to start no further drain if a node that has the pool's setup lacks GPUs, or is down.

    The change may be the cause, so a node that is down or blocked counts only if it got the setup in this rollout.
    Drains that have begun go on.
    """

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

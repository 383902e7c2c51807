"""The one answer to what should happen to a cluster now. The agent applies it, and the commands report it."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from . import objects, queue, refusals
from .actions import Action, EditNode
from .context import Context
from .desired import Desired
from .reasons import Reason, Refused, some
from .records import Phase
from .rollout import NodeRollout
from .snapshot import Snapshot
from .states import NEEDS_A_PERSON, NodeStatus, Outcome, State

_POLL = timedelta(seconds=1)
_OWNER_SECONDS = 60
"""How long another Application gets to sync its object. Argo CD's retries and the schedule take it from there."""
_MISSING = Reason("NodeMissing", "it is listed but does not exist. Correct the name, or remove it from its pool.")
_HALTED = Reason("Halted", "another node has failed")
_REFUSED = Reason("Refused", "the desired state is refused")


class Decision(NamedTuple):
    refusals: Sequence[Reason]
    """While there is one, no node is changed, and those that were only draining are uncordoned."""
    nodes: Mapping[str, NodeStatus] = {}
    """Every node that is in a pool or still needs something."""
    actions: Sequence[Action] = ()
    """In the order in which to apply them."""
    requeue_at: datetime | None = None
    """When to decide again. None if there is nothing to do or to wait for."""
    lacks_pods: bool = False
    """The snapshot lacks pods that matter. The states then assume that there are none, and there are no actions."""

    @property
    def problems(self) -> list[Reason]:
        """All that needs a person. A mistake in a pool is told once, not for each of its nodes."""
        nodes: dict[Reason, list[str]] = {}
        for name, status in sorted(self.nodes.items()):
            if status.state in NEEDS_A_PERSON and status.reason:
                nodes.setdefault(status.reason, []).append(name)
        codes = {refusal.code for refusal in self.refusals}
        told = (Reason(code, f"node {some(names)}: {text}") for (code, text), names in nodes.items())
        return [*self.refusals, *(reason for reason in told if reason.code not in codes)]

    @property
    def unfinished(self) -> list[str]:
        """The nodes that a later run will carry on with."""
        ends = (State.UP_TO_DATE, *NEEDS_A_PERSON)
        return sorted(name for name, status in self.nodes.items() if status.state not in ends)


def decide(desired: Desired, snapshot: Snapshot, now: datetime) -> Decision:
    try:
        context = Context(desired, snapshot, now)
        decision = _decide(context)
    except Refused as refusal:  # a record or a config file that cannot be read
        return Decision([refusal.reason])
    return decision._replace(actions=(), requeue_at=now, lacks_pods=True) if context.lacks_pods else decision


def _decide(context: Context) -> Decision:
    refused = [*(reason for check in refusals.CHECKS for reason in check(context)), *context.snapshot.task_refusals]
    owners = [] if refused else list(objects.unsynced_owners(context))
    outcomes = _outcomes(context, is_refused=bool(refused or owners))
    is_moving = any(outcome.is_moving for outcome in outcomes.values())
    on_nodes = [action for outcome in outcomes.values() for action in outcome.actions]
    are_nodes_still = not (is_moving or on_nodes or owners or any(node.rollout for node in context.nodes))
    actions: list[Action] = [] if refused else [*objects.edits(context, are_nodes_still=are_nodes_still)]
    # Steps rest on a list of pods that is only moments old, so they come before what may be thousands of edits.
    actions += sorted(on_nodes, key=lambda action: isinstance(action, EditNode))
    goes_on = is_moving or (owners and context.snapshot.watched_for < _OWNER_SECONDS)
    requeue_at = context.now if actions else context.now + _POLL if goes_on else None
    return Decision([*refused, *owners], _statuses(context, outcomes), actions, requeue_at)


def _outcomes(context: Context, *, is_refused: bool) -> dict[str, Outcome]:
    rollouts = {node.name: NodeRollout(context, node) for node in context.nodes if node.rollout}
    outcomes = {name: rollout.next() for name, rollout in rollouts.items()}
    has_failed = any(outcome.status.state is State.FAILED for outcome in outcomes.values()) or any(
        node.rollout and node.rollout.phase is Phase.FAILED for node in context.nodes
    )
    outcomes |= {node.name: queue.outcome_of(context, node) for node in context.nodes if not node.rollout}
    if not (is_refused or has_failed):
        return queue.with_drains_started(context, outcomes)
    cause = _REFUSED if is_refused else _HALTED
    for name, (status, _, _) in outcomes.items():
        if name in rollouts and rollouts[name].is_unchanged and status.state is not State.BLOCKED:
            outcomes[name] = rollouts[name].abandon(cause)
        elif name not in rollouts or (is_refused and not rollouts[name].is_unchanged):
            is_held = status.state in (State.UPDATING, State.QUEUED)
            outcomes[name] = Outcome(status._replace(reason=cause) if is_held else status, is_moving=False)
    return outcomes


def _statuses(context: Context, outcomes: Mapping[str, Outcome]) -> dict[str, NodeStatus]:
    nodes = context.snapshot.nodes
    return {
        **{name: NodeStatus(State.BLOCKED, reason=_MISSING) for name in context.desired.listed if name not in nodes},
        **{name: NodeStatus(State.BLOCKED, reason=node.unreadable) for name, node in nodes.items() if node.unreadable},
        **{
            name: status
            for name, (status, _, _) in outcomes.items()
            if context.targets[name].pool or status.state is not State.UP_TO_DATE
        },
    }

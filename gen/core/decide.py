"""The one answer to what should happen to a cluster now. The agent applies it, and the commands report it."""

import hashlib
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from . import brakes, canary, holds, objects, queue, refusals
from .actions import Action, EditNode, EditObject, Evict
from .context import Context
from .desired import Desired
from .history import History
from .reasons import Reason, Refused, some
from .rollout import NodeRollout
from .snapshot import Snapshot
from .states import AT_REST, NEEDS_A_PERSON, NodeStatus, Outcome, State
from .vendors import CONFIG_FILES

_POLL = timedelta(seconds=1)
_OWNER_SECONDS = 60
"""How long another Application gets to sync its object. Argo CD's retries and the schedule take it from there."""
_MISSING = Reason("NodeMissing", "it is listed but does not exist. Correct the name, or remove it from its pool.")
_OUT_OF_SERVICE = Reason("OutOfService", "it is listed under outOfService")
_LEFT_CORDONED = Reason("OutOfService", "it is listed under outOfService, and stays cordoned in mid-change")


class Decision(NamedTuple):
    refusals: Sequence[Reason]
    """While there is one, no node is changed, and those that were only draining are uncordoned."""
    nodes: Mapping[str, NodeStatus] = {}
    """Every node that is in a pool or still needs something."""
    actions: Sequence[Action] = ()
    """In the order in which to apply them."""
    requeue_at: datetime | None = None
    """When to decide again. None if there is nothing that a run could do or should stay for."""
    lacks_pods: bool = False
    """The snapshot lacks pods that matter. The states then assume that there are none, and there are no actions."""
    faults: Sequence[Reason] = ()
    """What needs a person, concerns no single node, and stops nothing else."""
    withheld: Sequence[Reason] = ()
    """The edits of operators' objects that wait for a brake."""
    pause: brakes.Pause | None = None
    opens_at: datetime | None = None
    """When the next window opens, if anything waits for one."""
    soaking_since: datetime | None = None
    """When the last canary finished that waits for `resume`."""
    is_stalled: bool = False
    """Whether work has been allowed for `stalledAfter`, and there has been no progress."""
    history: History = History()
    """For the snapshot of the next decision."""

    @property
    def problems(self) -> list[Reason]:
        """All that needs a person, but for a stall. A mistake in a pool is told once, not for each of its nodes."""
        nodes: dict[Reason, list[str]] = {}
        for name, status in sorted(self.nodes.items()):
            if status.state in NEEDS_A_PERSON and status.reason:
                nodes.setdefault(status.reason, []).append(name)
        codes = {refusal.code for refusal in self.refusals}
        told = (Reason(code, f"node {some(names)}: {text}") for (code, text), names in nodes.items())
        return [*self.refusals, *self.faults, *(reason for reason in told if reason.code not in codes)]

    @property
    def unfinished(self) -> list[str]:
        """The nodes that a later run will carry on with."""
        return sorted(name for name, status in self.nodes.items() if status.state not in AT_REST)

    @property
    def conditions(self) -> list[str]:
        """Those of `refused`, `failed`, `paused`, `stalled` and `unfinished` that hold, in that order."""
        truths = {
            "refused": self.refusals,
            "failed": self.faults or any(status.state in NEEDS_A_PERSON for status in self.nodes.values()),
            "paused": self.pause,
            "stalled": self.is_stalled,
            "unfinished": self.unfinished or self.withheld or self.actions,
        }
        return [name for name, holds in truths.items() if holds]

    @property
    def state(self) -> str:
        """The cluster's state in one word: the first condition, or `progressing`, `waiting` or `done`."""
        if (first := next(iter(self.conditions), "done")) != "unfinished":
            return first
        reasons = [*(self.nodes[name].reason for name in self.unfinished), *self.withheld]
        is_waiting = reasons and all(reason and reason.code in brakes.WAITING for reason in reasons)
        return "waiting" if is_waiting and not self.actions else "progressing"


def decide(desired: Desired, snapshot: Snapshot, now: datetime) -> Decision:
    try:
        context = Context(desired, snapshot, now)
        decision = _with_history(context, _decide(context))
    except Refused as refusal:  # a record or a config file that cannot be read
        return Decision([refusal.reason])
    return decision._replace(actions=(), requeue_at=now, lacks_pods=True) if context.lacks_pods else decision


def _decide(context: Context) -> Decision:
    refused = [*(reason for check in refusals.CHECKS for reason in check(context)), *context.snapshot.task_refusals]
    owners = [] if refused else list(objects.unsynced_owners(context))
    outcomes = _outcomes(context, is_refused=bool(refused or owners))
    is_moving = any(outcome.is_moving for outcome in outcomes.values())
    on_nodes = [action for outcome in outcomes.values() for action in outcome.actions]
    are_nodes_still = not (is_moving or on_nodes or owners or any(node.rollout for node in context.in_service))
    actions: list[Action] = [] if refused else [*objects.edits(context, are_nodes_still=are_nodes_still)]
    # Steps rest on a list of pods that is only moments old, so they come before what may be thousands of edits.
    actions += sorted(on_nodes, key=lambda action: isinstance(action, EditNode))
    goes_on = is_moving or (owners and context.snapshot.watched_for < _OWNER_SECONDS)
    manual = [pool for pool in context.desired.pools if pool.rollout.soak is None and context.changing[pool]]
    return Decision(
        refusals=[*refused, *owners],
        nodes=_statuses(context, outcomes),
        actions=actions,
        requeue_at=context.now if actions else context.now + _POLL if goes_on else None,
        faults=list(objects.faults(context)),
        withheld=list(objects.withheld(context)),
        pause=context.brakes.pause,
        opens_at=min(context.brakes.openings, default=None),
        soaking_since=max(filter(None, (canary.soaking_since(context, pool) for pool in manual)), default=None),
    )


def _outcomes(context: Context, *, is_refused: bool) -> dict[str, Outcome]:
    rollouts = {node.name: NodeRollout(context, node) for node in context.in_service if node.rollout}
    outcomes = {name: rollout.next() for name, rollout in rollouts.items()}
    outcomes |= {node.name: queue.outcome_of(context, node) for node in context.in_service if not node.rollout}
    if is_refused:
        outcomes = holds.under_refusal(rollouts, outcomes)
    else:
        outcomes = queue.with_drains_started(context, holds.applied(context, rollouts, outcomes))
    for node in context.nodes:
        if node.name in context.desired.out_of_service:
            rollout = NodeRollout(context, node) if node.rollout else None
            steps = rollout.abandon(_OUT_OF_SERVICE).actions if rollout and rollout.is_unchanged else ()
            reason = _LEFT_CORDONED if rollout and node.is_cordoned and not rollout.is_unchanged else _OUT_OF_SERVICE
            status = NodeStatus(State.OUT_OF_SERVICE, context.targets[node.name], reason)
            outcomes[node.name] = Outcome(status, steps, is_moving=False)
    return outcomes


def _statuses(context: Context, outcomes: Mapping[str, Outcome]) -> dict[str, NodeStatus]:
    nodes, desired = context.snapshot.nodes, context.desired
    return {
        **{name: NodeStatus(State.BLOCKED, reason=_MISSING) for name in desired.listed if name not in nodes},
        **{name: NodeStatus(State.OUT_OF_SERVICE, reason=_OUT_OF_SERVICE) for name in desired.out_of_service},
        **{name: NodeStatus(State.BLOCKED, reason=node.unreadable) for name, node in nodes.items() if node.unreadable},
        **{
            name: status
            for name, (status, _, _) in outcomes.items()
            if context.targets[name].pool or status.state is not State.UP_TO_DATE
        },
    }


def _with_history(context: Context, decision: Decision) -> Decision:
    """Count the time for which work was allowed, and no node has finished."""
    statuses = {name: decision.nodes[name] for name in decision.unfinished}
    # While there are drains to do, a node elsewhere that is not ready for a moment is no progress.
    changing = {name: context.targets[name].change for nodes in context.changing.values() for name in nodes}
    left = repr([(name, str(changing[name])) for name in statuses if name in changing] or list(statuses))
    history = context.history.after(
        context.now,
        hashlib.sha256(left.encode()).hexdigest()[:16],
        is_allowed=any(not (status.reason and status.reason.code in brakes.HOLDS) for status in statuses.values()),
        edits=any(map(_disturbs_operands, decision.actions)),
    )
    is_stalled = bool(history.counted) and history.stuck >= context.desired.rollout.stalled_after
    return decision._replace(history=history, is_stalled=is_stalled)


def _disturbs_operands(action: Action) -> bool:
    """Return whether operands restart or reload after this action, and offer the wrong resources for a moment."""
    if isinstance(action, EditNode):
        return any(action.before.labels.get(file.label) != action.after.labels.get(file.label) for file in CONFIG_FILES)
    return bool(action.pod.operand_of) if isinstance(action, Evict) else isinstance(action, EditObject)

"""Decides what should happen to a cluster now. The agent applies the decision, and the commands report it."""

import hashlib
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from . import brakes
from .context import Context
from .desired import Desired
from .kube import machines, names
from .kube.actions import Action, AdvanceNode, EditNode, EditObject, Evict
from .kube.reasons import Reason, Refused, by_number, named
from .kube.records import Pause
from .objects import edits, refusals
from .rollout import canary, health, holds, obstacles, queue, steps
from .rollout.node_rollout import abandonment
from .rollout.states import AT_REST, NEEDS_A_PERSON, NodeStatus, Outcome, State
from .snapshot import History, Snapshot
from .vendors import CONFIG_FILES

_POLL = timedelta(seconds=1)
_OWNER_SECONDS = 60
"""How long another Application gets to sync its object, where there is no schedule and so no later run."""
_MISSING = Reason("NodeMissing", "it is listed but does not exist", "correct the name, or remove it from its pool")


class Decision(NamedTuple):
    refusals: Sequence[Reason]
    """While there is one, no node is changed, and those that were only draining are uncordoned."""
    nodes: Mapping[str, NodeStatus] = {}
    """Every node that is in a pool or still needs something."""
    actions: Sequence[Action] = ()
    """In the order in which to apply them."""
    requeue_at: datetime | None = None
    """When to decide again. None if the run can end."""
    lacks_pods: bool = False
    """The snapshot lacks pods that matter. The states then assume that there are none, and there are no actions."""
    faults: Sequence[Reason] = ()
    """Problems that need a person, are not about one node, and do not stop the rollout."""
    node_faults: Mapping[str, Sequence[Reason]] = {}
    """What is wrong with the GPUs of each pool's node, in any state, even if the agent still expects it to pass."""
    withheld: Sequence[Reason] = ()
    """The edits of operators' objects that wait for a brake."""
    pause: Pause | None = None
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
        """Everything that needs a person, except a stall. Nodes with the same problem share one entry."""
        nodes: dict[Reason, list[str]] = {}
        for name, status in sorted(self.nodes.items()):
            if status.state in NEEDS_A_PERSON and status.reason:
                nodes.setdefault(status.reason, []).append(name)
        codes = {refusal.code for refusal in self.refusals}
        of_nodes = [
            reason.prefixed(f"{by_number(alike, '', 'each of ')}{named('node', alike)}: ")
            for reason, alike in nodes.items()
            if reason.code not in codes
        ]
        return [*self.refusals, *self.faults, *of_nodes]

    @property
    def unfinished(self) -> list[str]:
        """The nodes that a later run will carry on with."""
        return sorted(name for name, status in self.nodes.items() if status.state not in AT_REST)

    @property
    def has_work_left(self) -> bool:
        """Whether the agent still has something to do. A node that is set up, and is only not Ready, needs nothing."""
        statuses = (self.nodes[name] for name in self.unfinished)
        has_changes = not all(map(_is_only_a_record, self.actions))
        return bool(self.withheld) or has_changes or not all(map(_is_only_unready, statuses))

    @property
    def conditions(self) -> list[str]:
        """Those of `refused`, `failed`, `paused`, `stalled`, `unfinished` or `unready`, and `soaking` that hold."""
        has_work_left = self.has_work_left
        truths = {
            "refused": self.refusals,
            "failed": self.faults or any(status.state in NEEDS_A_PERSON for status in self.nodes.values()),
            "paused": self.pause,
            "stalled": self.is_stalled,
            "unfinished": has_work_left,
            "unready": self.unfinished and not has_work_left,
            "soaking": self.soaking_since and has_work_left,
        }
        return [name for name, is_true in truths.items() if is_true]

    @property
    def state(self) -> str:
        """The cluster's state in one word: the first condition, or `progressing`, `waiting` or `done`."""
        first = next(iter(self.conditions), "done")
        if first not in ("unfinished", "unready"):
            return first
        reasons = [*(self.nodes[name].reason for name in self.unfinished), *self.withheld]
        is_waiting = reasons and all(reason and reason.code in brakes.WAITING for reason in reasons)
        return "waiting" if is_waiting and all(map(_is_only_a_record, self.actions)) else "progressing"


def _is_only_a_record(action: Action) -> bool:
    """Return whether the action changes nothing but the agent's records, as a waiting node's step without an Event."""
    if isinstance(action, EditObject):
        return action.ref.name == names.STATE
    return isinstance(action, AdvanceNode) and not action.event


def _is_only_unready(status: NodeStatus) -> bool:
    return status.state is State.VERIFYING and status.reason == obstacles.waiting_for(obstacles.NOT_READY)


def decide(desired: Desired, snapshot: Snapshot, now: datetime) -> Decision:
    """Return what is wrong with the cluster, where each node stands, and what to do next."""
    try:
        context = Context(desired, snapshot, now)
        decision = _with_history(context, _decide(context))
    except Refused as refusal:  # a record or a config file that cannot be read
        return _only_uncordoning(snapshot, refusal.reason, now)
    return decision._replace(actions=(), requeue_at=now, lacks_pods=True) if context.lacks_pods else decision


def _only_uncordoning(snapshot: Snapshot, refusal: Reason, now: datetime) -> Decision:
    """Refuse, and uncordon the nodes that were only draining. That needs nothing but their own records."""
    known = machines.by_name(snapshot.objects)
    nodes = (machines.noting_deletion(node, known) for node in snapshot.nodes.values() if not node.unreadable)
    draining = (node for node in nodes if node.rollout and node.rollout.is_unchanged and not node.maintenance)
    actions = [abandonment(node, refusal) for node in draining if node.name not in snapshot.denials]
    return Decision([refusal], actions=actions, requeue_at=now if actions else None)


def _decide(context: Context) -> Decision:
    refused = refusals.of(context)
    unsynced = [] if refused else list(refusals.unsynced_owners(context))
    outcomes = _outcomes(context, is_refused=bool(refused or unsynced))
    is_moving = any(outcome.is_moving for outcome in outcomes.values())

    # Steps rely on a fresh list of pods, so they go before the harmless edits, of which there may be thousands.
    actions = [action for outcome in outcomes.values() for action in outcome.actions]
    actions.sort(key=lambda action: isinstance(action, EditNode))
    if not refused:
        are_nodes_still = not (is_moving or actions or unsynced or any(node.rollout for node in context.in_service))
        actions = [*edits.due(context, are_nodes_still=are_nodes_still), *actions, *_copies(context, outcomes)]

    awaits_owners = unsynced and not context.desired.scheduled and context.snapshot.watched_for < _OWNER_SECONDS
    requeue_at = None
    if actions:
        requeue_at = context.now
    elif is_moving or awaits_owners:
        requeue_at = context.now + _POLL
    return Decision(
        refusals=[*refused, *unsynced],
        nodes=_statuses(context, outcomes),
        actions=actions,
        requeue_at=requeue_at,
        faults=list(edits.faults(context)),
        node_faults=_node_faults(context),
        withheld=list(edits.withheld(context)),
        pause=context.brakes.pause,
        opens_at=min(context.brakes.openings, default=None),
        soaking_since=canary.awaiting_resume(context),
    )


def _outcomes(context: Context, *, is_refused: bool) -> dict[str, Outcome]:
    """Decide for each node by itself, then stop those that may not go on, and then start drains."""
    nodes, canaries = context.in_service, canary.records_on_finishing(context)
    outcomes = {node.name: steps.outcome_of(context, node, canaries) for node in nodes if node.rollout}
    outcomes |= {node.name: queue.outcome_of(context, node) for node in nodes if not node.rollout}
    if is_refused:
        outcomes |= {node.name: holds.under_refusal(context, node, outcomes[node.name]) for node in nodes}
    else:
        for pool in context.changing:
            outcomes |= holds.under_brakes(context, pool, outcomes)
        outcomes = queue.with_drains_started(context, outcomes)
    away = (node for node in context.nodes if node.name in context.desired.out_of_service)
    return outcomes | {node.name: holds.out_of_service(context, node) for node in away}


def _copies(context: Context, outcomes: Mapping[str, Outcome]) -> list[AdvanceNode]:
    """Return the writes that copy a pause or else a canary's record to a node. Both might write one node twice."""
    edited = {name for name, outcome in outcomes.items() if outcome.actions}
    of_pause = list(brakes.pause_copies(context.desired, context.snapshot, context.nodes, edited))
    return of_pause or list(canary.copies(context, edited))


def _node_faults(context: Context) -> dict[str, list[Reason]]:
    found = {}
    for pool in context.desired.pools:
        for node in context.members[pool]:
            if faults := health.faults(context, node, pool):
                found[node.name] = faults
    return found


def _statuses(context: Context, outcomes: Mapping[str, Outcome]) -> dict[str, NodeStatus]:
    """Return the status of each node that is listed, is in a pool, or still needs something."""
    nodes, desired = context.snapshot.nodes, context.desired
    statuses = {name: NodeStatus(State.BLOCKED, reason=_MISSING) for name in desired.listed if name not in nodes}
    for name in desired.out_of_service:
        statuses[name] = NodeStatus(State.OUT_OF_SERVICE, reason=holds.OUT_OF_SERVICE)
    for name, node in nodes.items():
        if node.unreadable:
            statuses[name] = NodeStatus(State.BLOCKED, reason=node.unreadable)
    for name, outcome in outcomes.items():
        if context.targets[name].pool or outcome.status.state is not State.UP_TO_DATE:
            statuses[name] = outcome.status
    return statuses


def _with_history(context: Context, decision: Decision) -> Decision:
    """Return the decision with its history: how long drains have been allowed without a node finishing."""
    unfinished = decision.unfinished
    changing = {name for nodes in context.changing.values() for name in nodes}
    drains = [(name, str(context.targets[name].change)) for name in unfinished if name in changing]
    # While there are drains to do, a node elsewhere that is not ready for a moment is no progress.
    work = hashlib.sha256(repr(drains or unfinished).encode()).hexdigest()[:16]
    reasons = (decision.nodes[name].reason for name in unfinished)
    is_allowed = not all(reason and reason.code in brakes.HOLDS for reason in reasons)
    disturbs = any(map(_disturbs_operands, decision.actions))
    history = context.history.after(context.now, work, is_allowed=is_allowed, edits=disturbs)
    is_stalled = bool(history.counted) and history.stuck >= context.desired.rollout.stalled_after
    return decision._replace(history=history, is_stalled=is_stalled)


def _disturbs_operands(action: Action) -> bool:
    """Return whether operands restart or reload after this action, and offer the wrong resources for a moment."""
    if isinstance(action, EditNode):
        before, after = action.before, action.after
        # A new taint waits for the operands that tolerate it, so they may have only just started.
        is_tainted = any(taint.repels and taint not in before.taints for taint in after.taints)
        return is_tainted or any(before.labels.get(file.label) != after.labels.get(file.label) for file in CONFIG_FILES)
    if isinstance(action, Evict):
        return bool(action.pod.operand_of)
    return isinstance(action, EditObject) and not _is_only_a_record(action)

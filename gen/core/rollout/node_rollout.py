"""One node in a rollout, and the ways in which a step can end: go on, wait, defer, fail or give up."""

import math
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any

from ..context import Context
from ..kube.actions import Action, AdvanceNode
from ..kube.documents import dig
from ..kube.drivers import LOAD_SECONDS
from ..kube.nodes import Node
from ..kube.reasons import Reason
from ..kube.records import NOTE_SECONDS, Aspect, Change, RolloutRecord, Step, Wait
from ..kube.taints import DEFERRED_TAINT, HOLD_TAINT
from ..nodes import ownership
from ..vendors import NVIDIA
from ..windows import is_open
from . import drain, obstacles
from .states import NodeStatus, Outcome, State, recorded_state


class NodeRollout:
    def __init__(self, context: Context, node: Node) -> None:
        assert node.rollout
        self.context, self.node, self.record = context, node, node.rollout
        self.is_unchanged = self.record.is_unchanged
        self.target = context.targets[node.name]
        self.vendor, self.gpus = self.target.vendor, self.target.vendor.read(node)
        self.settings = context.settings(self.target.governed_by)
        self.status = NodeStatus(recorded_state(node, self.target), self.target, since=self.record.since)
        if not self.is_unchanged:  # it cannot wait for a brake, so it gets such taints after this rollout
            self.target = self.target.postponing(node, obstacles.withheld_taints(context, node, self.target))

        # For a failed node all time counts. Otherwise it would be within its timeout again at the next run.
        self.has_failed = self.record.step is Step.FAILED
        watched_for = math.inf if self.has_failed else context.snapshot.watched_for
        self.watch = self.record.wait.continued(context.now, watched_for)
        self.waited = max(0, context.seconds_since(self.record.since) - self.watch.uncounted)
        """The seconds in this step, without those in which another controller had the node or no run watched."""

        self.pods = drain.pods_on(context, node)
        if self.is_draining and not node.maintenance:
            self.status = self.status._replace(pods=drain.in_the_way(self.target, self.pods))

    @property
    def is_draining(self) -> bool:
        """Whether the node is being emptied for its target's change, or has failed at that."""
        change = self.target.change
        return bool(change) and (self.record.step is Step.DRAIN or self.record.change == change)

    # Going on

    def enter(
        self, step: Step, node: Node, event: Reason | None = None, *, if_empty: bool = False, **facts: Any
    ) -> Outcome:
        """Write the node with this step, and these further fields of its record. The timeout starts afresh."""
        now = self.context.now
        record = self.record._replace(step=step, since=now, wait=Wait(now), change=Change(), **facts)
        return self.write(replace(node, progress=record), event, if_empty=if_empty)

    def write(self, after: Node, event: Reason | None = None, *, if_empty: bool = False) -> Outcome:
        return Outcome(self._ongoing, [AdvanceNode(self.node, after, event, needs_empty_node=if_empty)])

    def note(self, wait: Wait) -> AdvanceNode:
        """Return the write that only records what has been seen in this step."""
        return AdvanceNode(self.node, replace(self.node, progress=self.record._replace(wait=wait)))

    def note_repair(self) -> Sequence[Action]:
        """Record that a node which has failed at its layout is out of service, so that it is tried again afterwards."""
        is_due = self.has_failed and self.node.is_repartitioning and self.gpus.layout and not self.record.change
        if not is_due or self.node.name in self.context.snapshot.denials:
            return ()
        record = self.record._replace(change=Change(layout=self.gpus.layout))
        return [AdvanceNode(self.node, replace(self.node, progress=record))]

    def mend_cordon(self) -> Sequence[Action]:
        """Restore a lifted cordon, or record that it is someone else's before the API server forgets whose it is.

        The taint that backs the cordon is lifted if the operator's pods could no longer start despite it.
        """
        node, record = self.node, self.record
        if node.name in self.context.snapshot.denials:  # the next run tries again
            return ()
        if node.is_cordoned:
            if node.has_foreign_cordon and not record.cordoned:
                return [AdvanceNode(node, replace(node, progress=record._replace(cordoned=True)))]
            if HOLD_TAINT in node.taints and not self.context.operators[NVIDIA].tolerates(HOLD_TAINT):
                return [AdvanceNode(node, node.with_taint(HOLD_TAINT.identity, None))]
            return ()
        # If a person has lifted it, the new one is the agent's even if the first was not.
        is_anothers = record.cordoned and self._may_driver_uncordon
        after = replace(node, is_cordoned=True, progress=record._replace(cordoned=is_anothers))
        event = Reason("GpuCordonRestored", "cordoned again, as its change is not finished")
        # The scheduler may have chosen the node meanwhile, so a drain starts afresh.
        if record.step is Step.DRAIN or record.change:
            return self.enter(Step.DRAIN, after, event, cordoned=is_anothers).actions
        return [AdvanceNode(node, after, event)]

    @property
    def _may_driver_uncordon(self) -> bool:
        """Whether a driver pod lifts any cordon as it starts. NVIDIA's does if the operator upgrades none."""
        operator = self.context.operators[NVIDIA]
        has_driver = dig(operator.config, "spec", "driver", "enabled") is not False
        return self.vendor is NVIDIA and has_driver and not operator.upgrades_driver

    # Waiting

    def wait(self, awaited: Reason, actions: Sequence[Action] = ()) -> Outcome:
        """Wait until the timeout. After it, a node that is unchanged is deferred, and any other fails."""
        loads_driver = Aspect.DRIVER in self.record.applied and not self.is_draining
        if self.waited <= max(self.settings.timeout, LOAD_SECONDS if loads_driver else 0):
            return self.wait_without_timeout(awaited, actions)
        if self.is_unchanged:
            return self._time_out(f"waited too long for {awaited.message}")
        failed = self.fail(timed_out(awaited))
        return failed if failed.actions else failed._replace(actions=actions)  # an eviction may still cure it

    def wait_without_timeout(self, awaited: Reason, actions: Sequence[Action] = ()) -> Outcome:
        """Wait for something that ends soon by itself."""
        status = self._ongoing._replace(reason=obstacles.waiting_for(awaited))
        return Outcome(status, [*self._note_if_due(self.watch), *actions])

    def suspend(self, reason: Reason, *, is_moving: bool = False) -> Outcome:
        """Wait, and do not count the time against the timeout."""
        notes = self._note_if_due(self.record.wait.suspended(self.context.now))
        return Outcome(self.status._replace(reason=reason), notes, is_moving)

    def suspend_for(self, maintenance: Reason) -> Outcome:
        return self.suspend(obstacles.waiting_for(maintenance), is_moving=not self.node.has_failed_maintenance)

    # Stopping

    def fail(self, cause: Reason) -> Outcome:
        """Leave the node cordoned, for a person to look at."""
        problem = f"{cause.message.rstrip('.')}. It stays cordoned, and its pool's drains stop"
        cure = "repair the node, list it under its pool's `outOfService`, or revert the commit"
        status = self.status._replace(state=State.FAILED, reason=Reason(cause.code, problem, cure))
        if self.has_failed:
            return Outcome(status, is_moving=False)
        change = self.target.change if self.record.step is Step.DRAIN else Change()
        after = replace(self.node, progress=self.record._replace(step=Step.FAILED, change=change))
        event = Reason("GpuChangeFailed", problem, cure)
        return Outcome(status, [AdvanceNode(self.node, after, event)], is_moving=False)

    def defer(self, event: Reason) -> Outcome:
        """Put an unchanged node back in use until it is idle, and steer new pods away from it."""
        now = self.context.now
        record = RolloutRecord(Step.DEFERRED, now, Wait(now), change=self.target.change)
        after = ownership.marked(ownership.uncordoned(self.node), {}, [DEFERRED_TAINT])
        return self.write(replace(after, progress=record), event)

    def abandon(self, cause: Reason) -> Outcome:
        """Uncordon a node that is unchanged, once no other controller is working on it."""
        if self.node.maintenance:
            return self.suspend_for(self.node.maintenance)
        return Outcome(self.status._replace(reason=cause), [abandonment(self.node, cause)])

    def interrupt(self, brake: Reason) -> Outcome:
        """Uncordon an unchanged node because of a brake. Defer it too, if it was busy for its whole window.

        Otherwise, where a window is no longer than the timeout, the same node would use up every window.
        """
        windows, began = self.settings.windows, self.record.since
        is_cut_short = brake.code == "OutsideWindow" and self.status.pods
        earlier = began - timedelta(seconds=self.settings.timeout)
        if is_cut_short and is_open(windows, began) and not is_open(windows, earlier):
            return self._time_out("was still busy when its window closed")
        return self.abandon(brake)

    def _time_out(self, why: str) -> Outcome:
        message = f"uncordoned, as it {why}; it gets {self.target.change} once it is idle"
        return self.defer(Reason("GpuDrainTimedOut", message))

    def _note_if_due(self, wait: Wait) -> list[AdvanceNode]:
        is_due = self.context.seconds_since(self.record.wait.seen) >= NOTE_SECONDS
        return [self.note(wait)] if is_due else []

    @property
    def _ongoing(self) -> NodeStatus:
        """The status of a node that is making progress. One that had failed no longer counts as such."""
        if not self.has_failed:
            return self.status
        return self.status._replace(state=State.DRAINING_AGAIN if self.target.change else State.VERIFYING)


def abandonment(node: Node, cause: Reason) -> AdvanceNode:
    """Return the write that uncordons a node which was only draining."""
    event = Reason("GpuDrainAbandoned", f"uncordoned unchanged: {cause.message}")
    return AdvanceNode(node, ownership.uncordoned(node), event)


def timed_out(awaited: Reason) -> Reason:
    return Reason("TimedOut", f"it waited too long for {awaited.message}")

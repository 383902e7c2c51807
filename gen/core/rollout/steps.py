"""Takes one node through a disruptive change: cordon, drain, relabel, verify, uncordon."""

import math
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any

from ..context import Context
from ..kube import names
from ..kube.actions import Action, Step
from ..kube.documents import dig
from ..kube.nodes import Node
from ..kube.pods import Pod
from ..kube.reasons import Reason, counted, named, some
from ..kube.records import NOTE_SECONDS, Phase, Progress, Wait
from ..kube.taints import DEFERRED_TAINT, HOLD_TAINT
from ..nodes import evidence, ownership
from ..nodes.targets import Target
from ..vendors import MIG, NVIDIA, SHARING, switches
from ..windows import is_open
from . import canary, drain, obstacles
from .states import NodeStatus, Outcome, State, recorded_state

_SUCCESSOR_SECONDS = 15
"""How long the replacement of an evicted pod may take to be scheduled. The scheduler backs off for 10 s at most."""
_NOTICE_SECONDS = 30
"""How long an operator may take to notice a label. Until then, the node shows what it had before."""


def start(context: Context, node: Node, target: Target) -> Step:
    """Return the step that begins a node's rollout."""
    vendor = target.vendor
    previous = node.layout(vendor) or vendor.whole_layout.format(gpus=target.pool.gpus if target.pool else 0)
    record = Progress(Phase.DRAINING, context.now, vendor.name, previous, cordoned=node.is_cordoned)
    event = Reason("GpuDrainStarted", f"cordoned for {target.change}")
    after = replace(node, is_cordoned=True, progress=record, wait=Wait(context.now))
    return Step(node, after, event, trial=target.applied_to(node))


class NodeRollout:
    """Decides the next step of a node that is in a rollout, from its record alone."""

    def __init__(self, context: Context, node: Node) -> None:
        assert node.rollout
        self._context, self._node, self._record = context, node, node.rollout
        self._target = context.targets[node.name]
        # An earlier release notes nothing, and may have begun a new wait since the last note.
        wait = node.wait if node.wait and node.wait.seen >= self._record.since else Wait(self._record.since)
        self._last_note, self._is_note_due = wait, context.seconds_since(wait.seen) >= NOTE_SECONDS
        # For a failed node all time counts. Otherwise it would be within its timeout again at the next run.
        has_failed = self._record.phase is Phase.FAILED
        self._wait_record = wait.continued(context.now, math.inf if has_failed else context.snapshot.watched_for)
        self._waited = max(0, context.seconds_since(self._record.since) - self._wait_record.uncounted)
        """The seconds in this phase, without those in which another controller had the node or no run watched."""
        self._operand = f"its {self._target.vendor.layouts.reader} pod"
        self._status = NodeStatus(recorded_state(node, self._target), self._target, since=self._record.since)
        self.is_unchanged = self._record.is_unchanged
        if not self.is_unchanged and (postponed := obstacles.withheld_taints(context, node, self._target)):
            self._target = self._target.postponing(node, postponed)  # it gets them after this rollout

    def next(self) -> Outcome:
        node = self._node
        if not self.is_unchanged and not obstacles.may_have_gpus(self._context, node, self._target.vendor):
            return self._give_back()
        if blocked := obstacles.blocked(self._context, node, self._target):
            may_write = len(self._context.snapshot.denials.get(node.name, ())) < 2  # or the uncordon was denied too
            steps = self.abandon(blocked).actions if self.is_unchanged and may_write else ()
            return Outcome(self._status._replace(state=State.BLOCKED, reason=blocked), steps, is_moving=False)
        if self.is_unchanged and not self._target.change:
            return self.abandon(Reason("Superseded", "the desired state no longer needs a drain"))
        outcome = self._advance()
        if step := self._cordon_step():
            return Outcome(outcome.status, [step])
        return outcome

    def _cordon_step(self) -> Step | None:
        """Return the step that restores a lifted cordon, or records another's before the API server forgets whose."""
        node, record = self._node, self._record
        if not node.is_cordoned:
            # If a person has lifted it, the new one is the agent's even if the first was not.
            is_anothers = record.cordoned and self._may_driver_uncordon()
            after = replace(node, is_cordoned=True, progress=record._replace(cordoned=is_anothers))
            if record.phase is Phase.DRAINING or record.awaiting:  # the scheduler may have chosen the node meanwhile
                after = self._entering(after, Phase.DRAINING, cordoned=is_anothers)
            return Step(node, after, Reason("GpuCordonRestored", "cordoned again, as its change is not finished"))
        if node.has_foreign_cordon and not record.cordoned:
            return Step(node, replace(node, progress=record._replace(cordoned=True)))
        return None

    def _may_driver_uncordon(self) -> bool:
        """Return whether a driver pod lifts any cordon as it starts. NVIDIA's does if the operator upgrades none."""
        spec = dig(self._context.operator(NVIDIA), "spec")
        if self._target.vendor is not NVIDIA or dig(spec, "driver", "enabled") is False:
            return False
        return not dig(spec, "driver", "upgradePolicy", "autoUpgrade") or bool(dig(spec, "sandboxWorkloads", "enabled"))

    def _advance(self) -> Outcome:
        node = self._node
        if node.maintenance and self._status.state is State.FAILED:
            awaited = obstacles.waiting_for(node.maintenance).message
            return self._fail(Reason(node.maintenance.code, f"it has failed, and is {awaited}"))
        if node.maintenance:
            return self._suspend_for(node.maintenance)
        if not self._target.change:
            return self._verify()
        has_failed_to_drain = self._record.awaiting == self._target.change.to_record()
        if self._record.phase is Phase.DRAINING or has_failed_to_drain:
            return self._noting_tolerant_pods(self._drain())
        return self._retarget()

    def abandon(self, cause: Reason) -> Outcome:
        """Uncordon a node that is unchanged, once no other controller is working on it."""
        if self._node.maintenance:
            return self._suspend_for(self._node.maintenance)
        event = Reason("GpuDrainAbandoned", f"uncordoned unchanged: {cause.message}")
        return Outcome(
            self._status._replace(reason=cause), [Step(self._node, uncordoned(self._node, self._target), event)]
        )

    def interrupt(self, brake: Reason) -> Outcome:
        """Uncordon an unchanged node because of a brake. Defer it too, if it was busy for its whole window.

        Otherwise, where a window is no longer than the timeout, the same node would use up every window.
        """
        settings, began = self._context.settings(self._target.governed_by), self._record.since
        is_cut_short = brake.code == "OutsideWindow" and self._status.pods and not self._node.maintenance
        earlier = began - timedelta(seconds=settings.timeout)
        if is_cut_short and is_open(settings.windows, began) and not is_open(settings.windows, earlier):
            return self._time_out("was still busy when its window closed")
        return self.abandon(brake)

    def _give_back(self) -> Outcome:
        """Uncordon a relabelled node that has no GPUs, and take back the configs that no operator will apply."""
        node, label = self._node, self._target.vendor.layouts.label
        if node.maintenance:
            return self._suspend_for(node.maintenance)
        written, kept = node.owned.labels.get(label), node.owned.labels.keys() - {label, SHARING.label}
        after = ownership.released(uncordoned(node, self._target), kept, node.taints)
        if self._record.repartitioning:
            after = ownership.without(after, [label], ())
            if written and written.before == self._record.previous:
                after = replace(after, labels={**after.labels, label: self._record.previous})
        return self._step(after, Reason("GpuDrainAbandoned", "uncordoned unchanged: it shows no sign of GPUs"))

    # Before the node is relabelled

    def _retarget(self) -> Outcome:
        """Drain again, for a new target or after a lifted cordon, once the operator has finished the old layout.

        Otherwise the old layout's `success` would be read as the new one's.
        """
        node, vendor = self._node, self._target.vendor
        is_at_work = self._status.state is State.APPLYING and node.verdict(vendor) != "failed"
        if is_at_work and self._waited < vendor.work_seconds:
            return self._let_operator_finish()
        event = Reason("GpuDrainStarted", f"draining again, for {self._target.change}")
        return self._step(self._entering(node, Phase.DRAINING), event)

    def _let_operator_finish(self) -> Outcome:
        layout = self._node.layout(self._target.vendor)
        return self._waiting(Reason("OperatorFinishing", f"{self._operand} to finish {layout} first"))

    def _drain(self) -> Outcome:
        context, node, target = self._context, self._node, self._target
        pods = drain.pods_on(context, node)
        busy = drain.in_the_way(target, pods)
        self._status = self._status._replace(pods=busy)
        if awaited := obstacles.awaited(context, node, target):
            return self._wait(awaited)
        brake = busy and not self.is_unchanged and context.brakes.on(context.settings(target.governed_by))
        if busy and self._status.state is State.FAILED:
            return self._stay_failed(busy, may_evict=not brake)
        if brake:
            return self._suspend(brake, is_moving=False)  # it must stay cordoned, but its pods can stay for now
        if busy:
            return self._empty(busy)
        is_at_work = target.change.repartitions and node.verdict(target.vendor) in ("pending", "rebooting")
        if is_at_work and self.is_unchanged and self._waited < target.vendor.work_seconds:
            return self._let_operator_finish()  # on a layout that someone has set by hand
        if wait := self._wait_for_successors():
            return wait
        if stale := drain.stale_drivers(target, pods):
            return self._replace_driver(stale[0])
        if (taint := target.repartition_taint) and taint not in node.taints:
            after = self._entering(node.with_taint(taint.identity, taint), Phase.DRAINING, tainted=True)
            return self._step(
                after, Reason("GpuNodeTainted", f"empty; tainted {taint} until it is partitioned"), if_empty=True
            )
        if taint and (leaving := [pod for pod in pods if not (pod.is_static or pod.tolerates([taint]))]):
            return self._wait(Reason("OperandsStopping", f"the taint {taint} to stop {named('pod', leaving)}"))
        return self._relabel()

    def _empty(self, busy: Sequence[Pod]) -> Outcome:
        """Evict the pods in the way, or wait for them.

        Stop if an evicted pod's replacement lands despite the cordon.
        """
        context, noted = self._context, self._wait_record.tolerant
        movable = drain.movable(context.settings(self._target.governed_by), busy)
        if noted and (successors := [pod for pod in movable if pod.ignores_cordon and pod.uid not in noted]):
            cause = drain.cordon_ignored(successors)
            return self._defer(cause._replace(code="GpuDrainAbandoned")) if self.is_unchanged else self._fail(cause)
        wait = self._waiting if drain.are_about_to_go(context, self._target, busy) else self._wait
        return wait(drain.described(context, busy), drain.evictions(context, movable))

    def _stay_failed(self, busy: Sequence[Pod], *, may_evict: bool) -> Outcome:
        """Keep a node failed until it is empty. Pods that would not come back are still evicted."""
        context = self._context
        movable = drain.movable(context.settings(self._target.governed_by), busy)
        if tolerant := [pod for pod in movable if pod.ignores_cordon]:
            return self._fail(drain.cordon_ignored(tolerant))
        failed = self._fail(_timed_out(drain.described(context, busy)))
        if not may_evict:
            return failed
        is_moving = drain.are_about_to_go(context, self._target, busy)
        return Outcome(failed.status, drain.evictions(context, movable), is_moving)

    def _noting_tolerant_pods(self, outcome: Outcome) -> Outcome:
        """Put off the outcome's actions until the node records that pods in the way may pass the cordon.

        Otherwise one that lands just after the node looks empty would not be waited for.
        """
        wait, tolerant = self._wait_record, tuple(pod.uid for pod in self._status.pods if pod.may_pass_cordon)
        if not tolerant or (wait.tolerant and not wait.emptied):
            return outcome
        noted = replace(self._node, wait=wait._replace(tolerant=wait.tolerant or tolerant, emptied=None))
        return Outcome(outcome.status, [Step(self._node, noted)])

    def _wait_for_successors(self) -> Outcome | None:
        """Wait after a pod that may pass the cordon has gone, so that none lands after the relabel."""
        if not self._wait_record.tolerant:
            return None
        if not (emptied := self._wait_record.emptied):
            emptied, self._is_note_due = self._context.now, True
            self._wait_record = self._wait_record._replace(emptied=emptied)
        awaited = Reason("SuccessorExpected", "a moment, in case a pod lands here despite the cordon")
        return self._waiting(awaited) if self._context.seconds_since(emptied) < _SUCCESSOR_SECONDS else None

    def _replace_driver(self, driver: Pod) -> Outcome:
        """Evict a stale driver pod, but only once, as its replacement may lack the toleration too."""
        if not self._record.driver:
            return self._step(self._entering(self._node, Phase.DRAINING, driver=driver.uid))
        message = f"driver pod {driver} to be replaced by one that tolerates {some(self._target.change.evicting)}"
        evictions = drain.evictions(self._context, [driver]) if self._record.driver == driver.uid else []
        return self._wait(Reason("DriverStale", message), evictions)

    def _relabel(self) -> Outcome:
        change, after = self._target.change, self._held(self._target.applied_to(self._node))
        if change.repartitions:  # the state label would still say `success` of the last layout
            labels = {key: value for key, value in after.labels.items() if key != self._target.vendor.state_label}
            after = replace(after, labels=labels)
        after = self._entering(
            after,
            Phase.APPLYING,
            repartitioning=self._record.repartitioning or change.repartitions,
            resharing=self._record.resharing or change.reshares,
            switching=self._record.switching or bool(change.switched),
        )
        message = f"empty; applying {change}"
        if watching := drain.watching(self._target, self._context.pods_on(self._node)):
            message += f"; {named('pod', watching)} can reach its GPUs, and may need a restart"
        return self._step(after, Reason("GpuChangeStarted", message), if_empty=True)

    def _held(self, node: Node) -> Node:
        """Return the node with the taint that backs its cordon, if its operator's pods can all start despite it."""
        pods = self._context.pods_on(node)
        operands = [pod for pod in pods if pod.operand_of is NVIDIA or pod.is_nfd]
        is_tolerated = operands and all(pod.tolerates([HOLD_TAINT]) for pod in operands)
        is_key_taken = any(taint.identity == HOLD_TAINT.identity for taint in node.taints)
        if self._target.vendor is NVIDIA and is_tolerated and not is_key_taken:
            return node.with_taint(HOLD_TAINT.identity, HOLD_TAINT)
        return node

    # After the node is relabelled

    def _verify(self) -> Outcome:
        node, vendor = self._node, self._target.vendor
        layout, verdict = node.layout(vendor), node.verdict(vendor) if self._record.repartitioning else "success"
        if verdict == "failed" and self._waited >= vendor.retry_seconds:
            return self._fail(Reason("OperatorFailed", f"{self._operand} could not apply {layout}; see that pod's log"))
        doing = "try again with" if verdict == "failed" else "apply"
        working = Reason("OperatorWorking", f"{self._operand} to {doing} {layout}")
        if verdict != "success" and not self._is_reverted_unanswered():
            return self._wait(working)
        if node.labels.get(names.PLUGIN_LABEL) == "paused-for-mig-change":
            return self._unpause()
        if self._record.tainted:  # without the taint the device plugin comes back, and finds the new devices
            return self._step(self._entering(_untainted(self._node, self._target), Phase.SETTLING, tainted=False))
        if (after := self._target.applied_to(node)) != node:  # the resources to come may depend on these edits
            awaited = obstacles.awaited(self._context, node, self._target)
            return self._wait(awaited) if awaited else self._step(self._entering(after, Phase.SETTLING))
        if self._record.switching and self._context.seconds_since(self._record.since) < _NOTICE_SECONDS:
            return self._waiting(Reason("OperatorWorking", "its operator to act on its new labels"))
        if verdict != "success" and not evidence.shows_named_layout(node, vendor, self._target.pool):
            return self._wait(working)
        if awaited := self._unfollowed_switch() or self._missing_driver() or self._missing_gpus():
            held = self._context.withheld_strategy(self._target.pool)
            return self._suspend(held, is_moving=False) if held else self._wait(awaited)
        if node.is_down:
            return self._wait(obstacles.NOT_READY)
        after = replace(uncordoned(self._node, self._target), canary=canary.record_for(self._context, node))
        return self._step(after, Reason("GpuChangeDone", f"done; it offers {counted(node.resources)}"))

    def _is_reverted_unanswered(self) -> bool:
        """Return whether the node names its previous layout again, and its operator has been silent for a timeout.

        Its devices may then stand in for the operator's verdict.
        """
        node, vendor = self._node, self._target.vendor
        if node.verdict(vendor) or node.layout(vendor) != self._record.previous:
            return False
        timeout = self._context.settings(self._target.governed_by).timeout
        return self._record.phase is Phase.SETTLING or self._waited > timeout

    def _unpause(self) -> Outcome:
        """Restart a mig-manager that has left the operands paused, as it does if a revert follows a failure."""
        managers = [pod for pod in self._context.pods_on(self._node) if pod.reads(MIG)]
        stale = [pod for pod in managers if pod.started <= self._record.since.timestamp()]
        awaited = Reason("OperandsPaused", f"a new {MIG.reader} pod to let the device plugin run again")
        if evictions := drain.evictions(self._context, stale):
            unasked = any(eviction.pod.uid not in self._context.snapshot.evictions for eviction in evictions)
            return (self._waiting if unasked else self._wait)(awaited, evictions)
        return self._wait(awaited)

    def _unfollowed_switch(self) -> Reason | None:
        """Return what NVIDIA's operator has yet to do for the node's new labels, if anything."""
        if not (self._record.switching and self._target.vendor is NVIDIA):
            return None
        labels, operator = self._node.labels, self._context.operators[NVIDIA]
        pods = self._context.pods_on(self._node)
        leaving = [pod for pod in pods if pod.is_driver and not operator.runs_driver(labels)]
        if self._node.resources and operator.withdrawing(labels):
            leaving += [pod for pod in pods if pod.reads(SHARING)]
        if leaving:
            return Reason("OperandsStopping", f"its operator to stop {named('pod', leaving)}")
        owners = [driver["metadata"]["name"] for driver in operator.drivers_for(labels)]
        if owners and labels.get(switches.DRIVER_OWNER) not in (None, *owners):
            return Reason("DriverStale", f"its operator to hand it to NVIDIADriver {some(owners)}")
        mode = labels.get(switches.CC_MODE)
        if mode and labels.get(f"{switches.CC_MODE}.state", mode) != mode:
            return Reason("OperatorWorking", f"its cc-manager pod to apply the mode {mode}")
        return None

    def _missing_driver(self) -> Reason | None:
        if self._record.switching:
            operator = self._context.operators[self._target.vendor]
            is_due = bool(operator.config) and operator.runs_driver(self._node.labels)
        else:
            is_due = bool(self._record.driver)
        if not is_due:
            return None
        drivers = [pod for pod in self._context.pods_on(self._node) if pod.is_driver]
        is_ready = any(pod.is_ready and not pod.is_terminating for pod in drivers)
        return None if is_ready else Reason("DriverStale", "its driver pod to be ready")

    def _may_offer_nothing(self) -> bool:
        """Return whether the node's labels stop its device plugin, or leave it in no pool and without a driver pod."""
        labels, operator = self._node.labels, self._context.operators[self._target.vendor]
        lacks_driver = operator.vendor is NVIDIA and not operator.runs_driver(labels)
        return bool(operator.withdrawing(labels)) or (lacks_driver and not self._target.pool)

    def _missing_gpus(self) -> Reason | None:
        """Return what the node does not offer yet, if anything.

        Only resources prove it, as a state label may be stale.
        """
        node, pool, record = self._node, self._target.pool, self._record
        offered, sharing = node.resources_of(self._target.vendor), self._target.labels.get(SHARING.label)
        if record.switching and self._may_offer_nothing():
            return None
        is_changed = record.is_relabelled
        is_exact = bool(record.resharing or sharing)
        if pool and is_changed and not evidence.offers(node, pool, is_shared_by_gpugen=is_exact):
            return Reason("ResourcesMissing", evidence.compared(node, pool))
        # The config that a node gets back on leaving its pool may be MPS too, or be in a file that is not gpugen's.
        configs = self._context.configs[SHARING]
        config = sharing or node.labels.get(SHARING.label) or configs.default
        is_known, wants_mps = not config or configs.will_have(config), bool(config and configs.starts_mps(config))
        if record.resharing and is_known and node.runs_mps not in (None, wants_mps):
            return Reason("MpsChanging", f"MPS to {'start' if wants_mps else 'stop'}")
        if (is_changed or record.driver) and not offered:
            return Reason("ResourcesMissing", "its GPUs to be offered again")
        return None

    # The outcomes

    def _wait(self, awaited: Reason, actions: Sequence[Action] = ()) -> Outcome:
        """Wait until the timeout. After it, a node that is unchanged is deferred, and any other fails."""
        if self._waited <= self._context.settings(self._target.governed_by).timeout:
            return self._waiting(awaited, actions)
        if not self.is_unchanged:
            failed = self._fail(_timed_out(awaited))
            return failed if failed.actions else failed._replace(actions=actions)  # an eviction may still cure it
        return self._time_out(f"waited too long for {awaited.message}")

    def _time_out(self, why: str) -> Outcome:
        message = f"uncordoned, as it {why}; it gets {self._target.change} once it is idle"
        return self._defer(Reason("GpuDrainTimedOut", message))

    def _defer(self, event: Reason) -> Outcome:
        record = Progress(Phase.DEFERRED, self._context.now, awaiting=self._target.change.to_record())
        return self._step(
            replace(ownership.marked(uncordoned(self._node, self._target), {}, [DEFERRED_TAINT]), progress=record),
            event,
        )

    def _waiting(self, awaited: Reason, actions: Sequence[Action] = ()) -> Outcome:
        note = [Step(self._node, replace(self._node, wait=self._wait_record))] if self._is_note_due else []
        return Outcome(self._ongoing._replace(reason=obstacles.waiting_for(awaited)), [*note, *actions])

    def _suspend_for(self, maintenance: Reason) -> Outcome:
        return self._suspend(obstacles.waiting_for(maintenance), is_moving=not self._node.has_failed_maintenance)

    def _suspend(self, reason: Reason, *, is_moving: bool) -> Outcome:
        """Wait, and do not count the time against the timeout."""
        noted = replace(self._node, wait=self._last_note.suspended(self._context.now))
        steps = [Step(self._node, noted)] if self._is_note_due else []
        return Outcome(self._status._replace(reason=reason), steps, is_moving)

    def _fail(self, cause: Reason) -> Outcome:
        problem = f"{cause.message.rstrip('.')}. It stays cordoned, and its pool's drains stop"
        cure = "repair the node, list it under its pool's `outOfService`, or revert the commit"
        status = self._status._replace(state=State.FAILED, reason=Reason(cause.code, problem, cure))
        record = self._record._replace(phase=Phase.FAILED)
        if self._record.phase is Phase.DRAINING:
            record = record._replace(awaiting=self._target.change.to_record())
        after = replace(self._node, progress=record)
        steps = [Step(self._node, after, Reason("GpuChangeFailed", problem, cure))] if after != self._node else []
        return Outcome(status, steps, is_moving=False)

    def _step(self, after: Node, event: Reason | None = None, *, if_empty: bool = False) -> Outcome:
        return Outcome(self._ongoing, [Step(self._node, after, event, needs_empty_node=if_empty)])

    @property
    def _ongoing(self) -> NodeStatus:
        """The status of a node that is making progress. One that had failed no longer counts as such."""
        state = State.DRAINING_AGAIN if self._target.change else State.VERIFYING
        return self._status._replace(state=state) if self._status.state is State.FAILED else self._status

    def _entering(self, node: Node, phase: Phase, **facts: Any) -> Node:
        """Return the node in a new phase. The timeout starts afresh."""
        record = self._record._replace(phase=phase, since=self._context.now, awaiting="", **facts)
        return replace(node, progress=record, wait=Wait(self._context.now))


def _timed_out(awaited: Reason) -> Reason:
    return Reason("TimedOut", f"it waited too long for {awaited.message}")


def _untainted(node: Node, target: Target) -> Node:
    taint = target.vendor.repartition_taint
    return node.with_taint(taint.identity, None) if taint and node.rollout and node.rollout.tainted else node


def uncordoned(node: Node, target: Target) -> Node:
    """Return the node as it is after its rollout. A cordon that is someone else's stays."""
    is_anothers = node.has_foreign_cordon or bool(node.rollout and node.rollout.cordoned)
    stays = node.is_cordoned and (is_anothers or node.keeps_cordon)
    taints = tuple(taint for taint in _untainted(node, target).taints if taint != HOLD_TAINT)
    return replace(node, taints=taints, is_cordoned=stays, progress=None, wait=None)

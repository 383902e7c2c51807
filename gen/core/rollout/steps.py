"""A node's way through a disruptive change, one function for each step.

    cordon > drain > replace the driver > stop the operands > relabel > load the driver > apply > verify > uncordon

Each decision goes through the steps on its side of the relabelling from the first, as a pod may land or an operator
fail at any time. A step returns None once it has nothing left to do, and the first that has something decides.
"""

from collections.abc import Mapping
from dataclasses import replace

from ..context import Context
from ..desired import Pool
from ..kube import names
from ..kube.actions import AdvanceNode
from ..kube.nodes import Node
from ..kube.reasons import Reason, counted, named, some
from ..kube.records import Aspect, Canary, Change, RolloutRecord, Step, Wait
from ..kube.taints import HOLD_TAINT
from ..nodes import ownership
from ..vendors import MIG, NVIDIA, SHARING, VENDORS
from . import drain, drivers, obstacles, verification
from .node_rollout import NodeRollout, timed_out
from .states import Outcome, State

_SUCCESSOR_SECONDS = 15
"""How long the replacement of an evicted pod may take to be scheduled. The scheduler backs off for 10 s at most."""
_NOTICE_SECONDS = 30
"""How long an operator may take to notice a label. Until then, the node shows what it had before."""


def outcome_of(context: Context, node: Node, canaries: Mapping[Pool | None, Canary | None]) -> Outcome:
    """Decide what happens next to a node that is in a rollout. If it finishes, it gets its pool's canary record."""
    rollout = NodeRollout(context, node)
    if _is_stranded(rollout):
        return _give_back(rollout)
    if reason := obstacles.blocked(context, node, rollout.target):
        return _block(rollout, reason)
    if rollout.is_unchanged and not rollout.target.change:
        return rollout.abandon(Reason("Superseded", "the desired state no longer needs a drain"))
    outcome = _present_step(rollout, canaries.get(rollout.target.pool))
    if mending := rollout.mend_cordon():
        return Outcome(outcome.status, mending)
    return outcome


def _present_step(rollout: NodeRollout, canary: Canary | None) -> Outcome:
    if rollout.node.maintenance:
        return _yield_to(rollout, rollout.node.maintenance)
    if rollout.is_draining:
        outcome = _drain(rollout) or _replace_driver(rollout) or _stop_operands(rollout) or _relabel(rollout)
        return _record_pods_that_pass_cordon(rollout, outcome)
    if rollout.target.change:
        return _load_driver(rollout) or _drain_again(rollout)
    return _load_driver(rollout) or _apply(rollout) or _verify(rollout) or _uncordon(rollout, canary)


# The steps


def cordon(context: Context, node: Node) -> AdvanceNode:
    """Begin a node's rollout, and record what it takes to undo it."""
    target, now = context.targets[node.name], context.now
    vendor = target.vendor
    previous = vendor.read(node).layout or vendor.whole_layout.format(gpus=target.pool.gpus if target.pool else 0)
    record = RolloutRecord(Step.DRAIN, now, Wait(now), vendor.name, previous=previous, cordoned=node.is_cordoned)
    event = Reason("GpuDrainStarted", f"cordoned for {target.change}")
    return AdvanceNode(node, replace(node, is_cordoned=True, progress=record), event, trial=target.applied_to(node))


def _drain(rollout: NodeRollout) -> Outcome | None:
    """Wait until no pod is left that the change would harm, and nothing else is at work on the GPUs."""
    if awaited := obstacles.awaited(rollout.context, rollout.node, rollout.target):
        return rollout.wait(awaited)
    if rollout.status.pods:
        return _evict_from_failed_node(rollout) if rollout.has_failed else _evict(rollout)
    is_applying_by_hand = rollout.is_unchanged and rollout.gpus.verdict in ("pending", "rebooting")
    if rollout.target.change.repartitions and is_applying_by_hand and rollout.waited < rollout.vendor.work_seconds:
        return _let_operator_finish(rollout)
    return _wait_for_successors(rollout)


def _replace_driver(rollout: NodeRollout) -> Outcome | None:
    """Evict a driver pod that a new taint would stop. Do so only once, as its replacement may be no better."""
    stale = drain.stale_drivers(rollout.target, rollout.pods)
    if not stale:
        return None
    pod = stale[0]
    if not rollout.record.stale_driver_pod:
        return rollout.enter(Step.DRAIN, rollout.node, stale_driver_pod=pod.uid)
    awaited = f"driver pod {pod} to be replaced by one that tolerates {some(rollout.target.change.evicting)}"
    evictions = drain.evictions(rollout.context, [pod]) if pod.uid == rollout.record.stale_driver_pod else []
    return rollout.wait(Reason("DriverStale", awaited), evictions)


def _stop_operands(rollout: NodeRollout) -> Outcome | None:
    """Set the taint that AMD needs for repartitioning, and wait for the pods that it stops."""
    taint = rollout.target.repartition_taint
    if not taint:
        return None
    if taint not in rollout.node.taints:
        tainted = rollout.node.with_taint(taint.identity, taint)
        event = Reason("GpuNodeTainted", f"empty; tainted {taint} until it is partitioned")
        return rollout.enter(Step.DRAIN, tainted, event, if_empty=True, tainted=True)
    if leaving := [pod for pod in rollout.pods if not (pod.is_static or pod.tolerates([taint]))]:
        return rollout.wait(Reason("OperandsStopping", f"the taint {taint} to stop {named('pod', leaving)}"))
    return None


def _relabel(rollout: NodeRollout) -> Outcome:
    """Give the empty node its new labels and taints, on which its operator then acts.

    A driver goes first and alone, as mig-manager needs one, unless it may take a switch to start the driver's pod.
    """
    node, target, change = rollout.node, rollout.target, rollout.target.change
    if change.driver is None or change.switched:
        stale_verdict = [target.vendor.state_label] if change.repartitions else []
        after = ownership.without(target.applied_to(node), stale_verdict, ())
    else:
        after, change = target.with_driver(node), Change(driver=change.driver)
    if change.driver is not None and drivers.reapplies_layout(rollout.context, node):
        after = ownership.without(after, [NVIDIA.state_label], ())
    after = _with_hold_taint(rollout, after)
    message = f"empty; applying {change}"
    if watching := drain.watching(target, rollout.context.pods_on(rollout.node)):
        message += f"; {named('pod', watching)} can reach its GPUs, and may need a restart"
    event, applied = Reason("GpuChangeStarted", message), rollout.record.applied | change.aspects
    is_retry = change.repartitions and change.layout == rollout.gpus.layout  # the same label starts nothing
    stale = next((pod.uid for pod in rollout.pods if is_retry and rollout.vendor.layouts.is_read_by(pod)), "")
    return rollout.enter(Step.APPLY, after, event, if_empty=True, applied=applied, stale_operand=stale)


def _load_driver(rollout: NodeRollout) -> Outcome | None:
    """Wait until the node is seen to run the driver that it was given, unless it is due another one by now."""
    if Aspect.DRIVER not in rollout.record.applied or rollout.target.change.driver is not None:
        return None
    pod = drivers.pod_of(rollout.context, rollout.node)
    if pod and pod.failure:
        return rollout.fail(Reason("DriverFailed", f"its driver pod {pod} {pod.failure}"))
    awaited = drivers.unloaded(rollout.context, rollout.node)
    return rollout.wait(awaited) if awaited else None


def _apply(rollout: NodeRollout) -> Outcome | None:
    """Wait for the operator to apply a new layout, and to let its device plugin run again."""
    node, vendor = rollout.node, rollout.vendor
    verdict = rollout.gpus.verdict if Aspect.LAYOUT in rollout.record.applied else "success"
    operand, layout = f"its {vendor.layouts.reader} pod", rollout.gpus.layout
    if stale := [pod for pod in rollout.pods if pod.uid == rollout.record.stale_operand]:
        awaited = Reason("OperatorWorking", f"{operand} to be replaced, for a new attempt at {layout}")
        return rollout.wait(awaited, drain.evictions(rollout.context, stale))
    if verdict == "failed" and rollout.waited >= vendor.retry_seconds:
        return rollout.fail(Reason("OperatorFailed", f"{operand} could not apply {layout}; see that pod's log"))
    if verdict == "failed":
        return rollout.wait(Reason("OperatorWorking", f"{operand} to try again with {layout}"))
    if verdict != "success" and not _is_revert_unanswered(rollout):
        return rollout.wait(Reason("OperatorWorking", f"{operand} to apply {layout}"))
    if node.labels.get(names.PLUGIN_LABEL) == "paused-for-mig-change":
        return _restart_mig_manager(rollout)
    if rollout.record.tainted:  # without the taint the device plugin comes back, and finds the new devices
        return rollout.enter(Step.VERIFY, ownership.untainted(node), tainted=False)
    return None


def _verify(rollout: NodeRollout) -> Outcome | None:
    """Wait until the node is Ready, shows each aspect that was written, and offers its pool's resources."""
    context, node, target = rollout.context, rollout.node, rollout.target
    edited = target.applied_to(node)
    if edited != node:  # the inventory has changed again, harmlessly, and the resources to come may depend on that
        awaited = obstacles.awaited(context, node, target)
        return rollout.wait(awaited) if awaited else rollout.enter(Step.VERIFY, edited)
    if Aspect.SWITCHES in rollout.record.applied and context.seconds_since(rollout.record.since) < _NOTICE_SECONDS:
        return rollout.wait_without_timeout(Reason("OperatorWorking", "its operator to act on its new labels"))
    if awaited := verification.awaited(rollout):
        brake = context.withheld_strategy(target.pool)
        return rollout.suspend(brake) if brake else rollout.wait(awaited)
    if node.is_down:
        return rollout.wait(obstacles.NOT_READY)
    return None


def _uncordon(rollout: NodeRollout, canary: Canary | None) -> Outcome:
    after = replace(ownership.uncordoned(rollout.node), canary=canary)
    return rollout.write(after, Reason("GpuChangeDone", f"done; it offers {counted(rollout.node.resources)}"))


# Parts of the drain


def _evict(rollout: NodeRollout) -> Outcome:
    """Evict the pods in the way, or wait for them. Stop if an evicted pod's replacement lands despite the cordon."""
    context, busy = rollout.context, rollout.status.pods
    brake = None if rollout.is_unchanged else context.brakes.on(rollout.settings)
    if brake:  # the node must stay cordoned, but its pods can stay for now
        return rollout.suspend(brake)
    movable, noted = drain.movable(rollout.settings, busy), rollout.watch.tolerant
    successors = [pod for pod in movable if pod.ignores_cordon and pod.uid not in noted]
    if noted and successors:
        cause = drain.cordon_ignored(successors)
        return rollout.defer(cause._replace(code="GpuDrainAbandoned")) if rollout.is_unchanged else rollout.fail(cause)
    awaited, evictions = drain.described(context, busy), drain.evictions(context, movable)
    if drain.are_about_to_go(context, busy, movable):
        return rollout.wait_without_timeout(awaited, evictions)
    return rollout.wait(awaited, evictions)


def _evict_from_failed_node(rollout: NodeRollout) -> Outcome:
    """Keep a node failed until it is empty. Pods that would not come back are still evicted."""
    context, busy = rollout.context, rollout.status.pods
    movable = drain.movable(rollout.settings, busy)
    if tolerant := [pod for pod in movable if pod.ignores_cordon]:
        return rollout.fail(drain.cordon_ignored(tolerant))
    failed = rollout.fail(timed_out(drain.described(context, busy)))
    if context.brakes.on(rollout.settings):
        return failed
    return Outcome(failed.status, drain.evictions(context, movable), drain.are_about_to_go(context, busy, movable))


def _record_pods_that_pass_cordon(rollout: NodeRollout, outcome: Outcome) -> Outcome:
    """Record on the node which pods in the way may pass the cordon, before any of them is evicted.

    Such a pod's replacement can land on the cordoned node. The record tells a later run to wait for that, so that the
    GPUs are not repartitioned under it.
    """
    watch, uids = rollout.watch, tuple(pod.uid for pod in rollout.status.pods if pod.may_pass_cordon)
    is_recorded = watch.tolerant and not watch.emptied
    if is_recorded or not uids:
        return outcome
    return Outcome(outcome.status, [rollout.note(watch._replace(tolerant=watch.tolerant or uids, emptied=None))])


def _wait_for_successors(rollout: NodeRollout) -> Outcome | None:
    """Wait a moment after a pod that may pass the cordon has gone, so that none lands after the relabelling."""
    watch = rollout.watch
    if not watch.tolerant:
        return None
    awaited = Reason("SuccessorExpected", "a moment, in case a pod lands here despite the cordon")
    if not watch.emptied:
        note = rollout.note(watch._replace(emptied=rollout.context.now))
        return rollout.wait_without_timeout(awaited)._replace(actions=[note])
    if rollout.context.seconds_since(watch.emptied) < _SUCCESSOR_SECONDS:
        return rollout.wait_without_timeout(awaited)
    return None


def _let_operator_finish(rollout: NodeRollout) -> Outcome:
    awaited = f"its {rollout.vendor.layouts.reader} pod to finish {rollout.gpus.layout} first"
    return rollout.wait_without_timeout(Reason("OperatorFinishing", awaited))


# Parts of relabelling and applying


def _with_hold_taint(rollout: NodeRollout, node: Node) -> Node:
    """Return the node with the taint that backs its cordon, if its operator's pods can all start despite it.

    The pods that are there do not show that alone, as they may be from before a change of the operator's tolerations.
    """
    if rollout.vendor is not NVIDIA or not rollout.context.operators[NVIDIA].tolerates(HOLD_TAINT):
        return node
    operands = [pod for pod in rollout.context.pods_on(node) if pod.operand_of == NVIDIA.name or pod.is_nfd]
    is_tolerated = operands and all(pod.tolerates([HOLD_TAINT]) for pod in operands)
    is_key_taken = any(taint.identity == HOLD_TAINT.identity for taint in node.taints)
    return node.with_taint(HOLD_TAINT.identity, HOLD_TAINT) if is_tolerated and not is_key_taken else node


def _is_revert_unanswered(rollout: NodeRollout) -> bool:
    """Return whether the node names its previous layout again, and its operator has been silent for a timeout.

    Its devices may then stand in for the operator's verdict.
    """
    if rollout.gpus.verdict or rollout.gpus.layout != rollout.record.previous:
        return False
    return rollout.record.step is Step.VERIFY or rollout.waited > rollout.settings.timeout


def _restart_mig_manager(rollout: NodeRollout) -> Outcome:
    """Restart a mig-manager that has left the operands paused, as it does if a revert follows a failure."""
    context, began = rollout.context, rollout.record.since.timestamp()
    stale = [pod for pod in context.pods_on(rollout.node) if MIG.is_read_by(pod) and pod.started <= began]
    awaited = Reason("OperandsPaused", f"a new {MIG.reader} pod to let the device plugin run again")
    evictions = drain.evictions(context, stale)
    is_first_try = any(eviction.pod.uid not in context.snapshot.evictions for eviction in evictions)
    return rollout.wait_without_timeout(awaited, evictions) if is_first_try else rollout.wait(awaited, evictions)


# Off the normal way


def _drain_again(rollout: NodeRollout) -> Outcome:
    """Go back to the drain for a new target, once the operator has finished the old layout.

    Otherwise the old layout's `success` would be read as the new one's.
    """
    is_applying = rollout.status.state is State.APPLYING and rollout.gpus.verdict != "failed"
    if is_applying and rollout.waited < rollout.vendor.work_seconds:
        return _let_operator_finish(rollout)
    if rollout.record.applied == {Aspect.DRIVER} and rollout.target.change.driver is None:  # the driver went first
        return rollout.enter(Step.DRAIN, rollout.node)
    event = Reason("GpuDrainStarted", f"draining again, for {rollout.target.change}")
    return rollout.enter(Step.DRAIN, rollout.node, event)


def _yield_to(rollout: NodeRollout, maintenance: Reason) -> Outcome:
    """Do nothing while another controller works on the node."""
    if rollout.has_failed:
        awaited = obstacles.waiting_for(maintenance).message
        return rollout.fail(Reason(maintenance.code, f"it has failed, and is {awaited}"))
    return rollout.suspend_for(maintenance)


def _block(rollout: NodeRollout, reason: Reason) -> Outcome:
    """Stop until a person has corrected something. Meanwhile only a node that has been changed stays cordoned."""
    is_uncordon_denied = len(rollout.context.snapshot.denials.get(rollout.node.name, ())) > 1
    actions = rollout.abandon(reason).actions if rollout.is_unchanged else rollout.mend_cordon()
    status = rollout.status._replace(state=State.BLOCKED, reason=reason, pods=())
    return Outcome(status, () if is_uncordon_denied else actions, is_moving=False)


def _is_stranded(rollout: NodeRollout) -> bool:
    """Return whether the node has been relabelled, shows no GPUs, and is not to be left to fail.

    It had GPUs when it was cordoned, unless an earlier release did that. The change may have cost it them, so it has
    to fail and stop its pool, for as long as the pool asks for that change.
    """
    node, target = rollout.node, rollout.target
    vendor = VENDORS.get(rollout.record.vendor, target.vendor)  # its pool may be another vendor's by now
    if rollout.is_unchanged or obstacles.may_have_gpus(rollout.context, node, vendor):
        return False
    is_reverted = bool(target.change) or not target.pool
    return is_reverted or node.stored_rollout.is_version_1


def _give_back(rollout: NodeRollout) -> Outcome:
    """Uncordon a relabelled node that has no GPUs, and take back the configs that no operator will apply."""
    node, label, previous = rollout.node, rollout.vendor.layouts.label, rollout.record.previous
    if node.maintenance:
        return rollout.suspend_for(node.maintenance)
    kept = node.owned.labels.keys() - {label, SHARING.label}
    after = ownership.released(ownership.uncordoned(node), kept, node.taints)
    if Aspect.LAYOUT in rollout.record.applied:
        after = ownership.without(after, [label], ())
        written = node.owned.labels.get(label)
        if written and written.before == previous:
            after = replace(after, labels={**after.labels, label: previous})
    return rollout.write(after, Reason("GpuDrainAbandoned", "uncordoned unchanged: it shows no sign of GPUs"))

"""Checks that a node with all its labels also offers its pool's resources. Only then is it up to date."""

from collections.abc import Sequence

from ..context import Context
from ..desired import Pool
from ..kube.actions import Evict
from ..kube.nodes import Node
from ..kube.reasons import Reason
from ..nodes import evidence
from ..nodes.targets import Target
from ..vendors import MIG, SHARING
from . import drain
from .obstacles import NOT_READY, is_new, waiting_for
from .states import NodeStatus, Outcome, State

_SETTLING_SECONDS = 30
"""The least time that operators get after one of the agent's edits. `configDelay` may give them more."""


def outcome_of(context: Context, node: Node, target: Target) -> Outcome:
    pool = target.pool
    if pool and node.is_down:
        return _waiting(target, waiting_for(NOT_READY))
    if not (pool and (fault := _fault(context, node, target, pool))):
        return Outcome(NodeStatus(State.UP_TO_DATE, target), is_moving=False)
    if held := context.withheld_strategy(pool) or (node.maintenance and waiting_for(node.maintenance)):
        return _waiting(target, held)
    settling = NodeStatus(State.VERIFYING, target, Reason("Settling", f"waiting for its operator: {fault.message}"))
    if is_new(context, node) and (not node.resources or (pool.machine_sets and fault.code == "ResourcesMissing")):
        return Outcome(settling, is_moving=_is_settling(context, pool) and bool(node.labels.get(SHARING.label)))
    if fault.code == "OperatorFailed" and (restart := _restart_for_late_config(context, node, pool)):
        return Outcome(settling, restart)
    if _is_settling(context, pool):
        return Outcome(settling)
    cure = "`gpugen verify` says more. List a node that is under repair in its pool's `outOfService`"
    return Outcome(NodeStatus(State.FAILED, target, fault._replace(cure=cure)), (), False)


def is_in_doubt(context: Context, node: Node, pool: Pool) -> bool:
    """Return whether the node is down or lacks its pool's devices, and is neither starting nor in maintenance."""
    if node.maintenance or (is_new(context, node) and (pool.machine_sets or not node.resources)):
        return False
    is_explained = context.withheld_strategy(pool) or _offers_otherwise(context, node, pool)
    return node.is_down or not (evidence.agrees(node, pool) or is_explained)


def _offers_otherwise(context: Context, node: Node, pool: Pool) -> bool:
    """Return whether its GPUs rightly are no resource of the node.

    That is so if its pool's labels turn the device plugin off, or whole GPUs go to DRA claims or virtual machines.
    """
    withdrawing = context.operators[pool.vendor].withdrawing(node.labels)
    if not node.resources and any(key in pool.labels or key in pool.removed_labels for key in withdrawing):
        return True
    is_passed_on = context.snapshot.dra.get(node.name) == "whole" or node.vm_workload
    return bool(pool.whole and not pool.sharing and is_passed_on)


def _waiting(target: Target, reason: Reason) -> Outcome:
    return Outcome(NodeStatus(State.VERIFYING, target, reason), is_moving=False)


def _fault(context: Context, node: Node, target: Target, pool: Pool) -> Reason | None:
    if pool.vendor.layouts.label in target.labels and node.verdict(pool.vendor) == "failed":
        return Reason("OperatorFailed", f"its {pool.vendor.layouts.reader} pod reports a failure")
    if evidence.offers(node, pool, is_shared_by_gpugen=SHARING.label in target.labels):
        return None
    if _offers_otherwise(context, node, pool):
        return None
    return Reason("ResourcesMissing", f"it should offer {evidence.compared(node, pool)}")


def _is_settling(context: Context, pool: Pool) -> bool:
    """Return whether the operator's object is about to be edited, or the agent has edited anything a moment ago."""
    operator, edited = context.operator(pool.vendor), context.history.edited
    patience = max(_SETTLING_SECONDS, context.desired.rollout.config_delay)
    patch = context.desired.operator_patch(pool.vendor)
    is_due = operator and patch.missing(operator) and pool.vendor not in context.withheld
    return bool(is_due or (edited and context.seconds_since(edited) < patience))


def _restart_for_late_config(context: Context, node: Node, pool: Pool) -> Sequence[Evict]:
    """Return the eviction of a mig-manager that failed only because gpugen's file was still empty.

    That is safe only if the GPUs have the layout already.
    """
    configs = context.configs[MIG]
    if not (pool.vendor.layouts is MIG and configs.was_in_use and pool.evident and evidence.agrees(node, pool)):
        return ()
    added = configs.added_at.get(pool.layout or "", 0)
    return drain.evictions(context, [pod for pod in context.pods_on(node) if pod.reads(MIG) and pod.started < added])

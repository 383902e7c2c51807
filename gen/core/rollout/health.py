"""Finds what is wrong with a node's GPUs. A node with all its labels is up to date only if nothing is."""

from collections.abc import Sequence

from ..context import Context
from ..desired import Pool
from ..kube.actions import Evict
from ..kube.nodes import Node, Served
from ..kube.reasons import Reason, counted
from ..nodes import evidence
from ..nodes.targets import Target
from ..vendors import MIG, SHARING
from . import drain, drivers
from .obstacles import NOT_READY, is_new, shows_gpus, waiting_for
from .states import NodeStatus, Outcome, State

_SETTLING_SECONDS = 30
"""The least time that operators get after one of the agent's edits. `configDelay` may give them more."""
_DOWN = Reason("NodeNotReady", "it is not Ready, so its resources may be stale", "look at its kubelet")
_REPAIR = "`gpugen verify` says more. List a node that is under repair in its pool's `outOfService`"


def faults(context: Context, node: Node, pool: Pool) -> list[Reason]:
    """Return all that is wrong with a pool's node now, even if it may yet come right by itself. This needs no pods."""
    down = [_DOWN] if node.is_down else []
    if cause := _root_cause(context, node, pool):
        return [cause, *down]
    found = (
        _wrong_driver(context, node, pool),
        _operator_failure(context, node, pool),
        _missing_resources(context, node, pool),
        evidence.wrong_count(node, pool),
    )
    return [*down, *filter(None, found)]


def outcome_of(context: Context, node: Node, target: Target) -> Outcome:
    """Decide for a node that needs no edit. One with a fault fails once its operator has had time to mend it."""
    pool = target.pool
    if not pool:
        return _at_rest(State.UP_TO_DATE, target)
    if wrong := evidence.wrong_model(node, pool):
        return _at_rest(State.BLOCKED, target, wrong)
    if node.is_down:
        return _at_rest(State.VERIFYING, target, waiting_for(NOT_READY))
    fault = _reason_to_fail(context, node, pool)
    if not fault:
        return _at_rest(State.UP_TO_DATE, target)
    if held := context.withheld_strategy(pool):
        return _at_rest(State.VERIFYING, target, held)
    if node.maintenance:
        return _at_rest(State.VERIFYING, target, waiting_for(node.maintenance))
    settling = NodeStatus(State.VERIFYING, target, Reason("Settling", f"waiting for its operator: {fault.problem}"))
    if _is_starting(context, node, pool) and (fault.code == "ResourcesMissing" or not node.resources):
        return Outcome(settling, is_moving=_is_settling(context, pool) and bool(node.labels.get(SHARING.label)))
    restart = _restart_for_late_config(context, node, pool) if fault.code == "OperatorFailed" else ()
    if restart or _is_settling(context, pool):
        return Outcome(settling, restart)
    return _at_rest(State.FAILED, target, fault._replace(cure=fault.cure or _REPAIR))


def is_in_doubt(context: Context, node: Node, pool: Pool) -> bool:
    """Return whether the node is down or lacks its pool's devices, and is neither starting nor in maintenance."""
    if node.maintenance or _is_starting(context, node, pool):
        return False
    if node.is_down:
        return True
    if context.withheld_strategy(pool) or evidence.agrees(node, pool):
        return False
    return bool(_missing_resources(context, node, pool))


def _at_rest(state: State, target: Target, reason: Reason | None = None) -> Outcome:
    return Outcome(NodeStatus(state, target, reason), is_moving=False)


def _root_cause(context: Context, node: Node, pool: Pool) -> Reason | None:
    """Return a fault from which all others of the node's GPUs would follow, so that they need no mention."""
    if wrong_model := evidence.wrong_model(node, pool):
        return wrong_model
    wrong_driver = _wrong_driver(context, node, pool)
    if wrong_driver and not node.resources:
        return wrong_driver
    if not shows_gpus(context, node, pool.vendor) and _missing_resources(context, node, pool):
        return evidence.no_gpus(pool)
    return None


def _reason_to_fail(context: Context, node: Node, pool: Pool) -> Reason | None:
    """Return the one fault for which the node would fail, and halt its pool.

    Two of `faults` are not enough for that: sharing that someone else has set up, and an unsuitable driver that works.
    """
    if failure := _operator_failure(context, node, pool):
        return failure
    missing = _missing_resources(context, node, pool)
    if missing and not _is_shared_by_others(context, node, pool):
        unsuitable = None if node.resources else drivers.unsuitable(context, node, pool)
        return unsuitable or missing
    return evidence.wrong_count(node, pool) or drivers.other_version(node, pool)


def _wrong_driver(context: Context, node: Node, pool: Pool) -> Reason | None:
    return drivers.unsuitable(context, node, pool) or drivers.other_version(node, pool)


def _operator_failure(context: Context, node: Node, pool: Pool) -> Reason | None:
    layouts = pool.vendor.layouts
    if layouts.label in context.targets[node.name].labels and pool.vendor.read(node).verdict == "failed":
        return Reason("OperatorFailed", f"its {layouts.reader} pod reports a failure")
    return None


def _missing_resources(context: Context, node: Node, pool: Pool) -> Reason | None:
    """Return a reason unless the node offers its pool's devices, or rightly offers pods none."""
    if evidence.offers(node, pool, is_shared_by_gpugen=True) or _is_turned_off(context, node, pool):
        return None
    if pool.vendor.read(node).vm_workload and pool.whole and not pool.sharing:
        return None
    served = context.snapshot.dra.get(node.name)
    if served and served.vendor == pool.vendor.name and not pool.sharing:
        if _are_pools_devices(served, node, pool):
            return None
        return Reason("ResourcesMissing", f"it should offer {counted(pool.resources)}; its DRA driver offers {served}")
    return Reason("ResourcesMissing", f"it should offer {evidence.compared(node, pool)}")


def _are_pools_devices(served: Served, node: Node, pool: Pool) -> bool:
    """Return whether a DRA driver offers the pool's devices. A count proves no layout, so the operator must agree."""
    if served.gpus + served.parts != sum(pool.devices.values()):
        return False
    if pool.whole:
        return not served.parts
    return bool(served.parts) and pool.vendor.read(node).verdict == "success"


def _is_turned_off(context: Context, node: Node, pool: Pool) -> bool:
    """Return whether the node offers nothing because its pool's labels stop the device plugin."""
    withdrawing = context.operators[pool.vendor].withdrawing(node.labels)
    return not node.resources and any(key in pool.labels or key in pool.removed_labels for key in withdrawing)


def _is_shared_by_others(context: Context, node: Node, pool: Pool) -> bool:
    """Return whether the node has its pool's devices, and someone else says how they are shared.

    They do so with a label, with the operator's default config, or with a device plugin of their own.
    """
    if SHARING.label in context.targets[node.name].labels or not evidence.agrees(node, pool):
        return False
    gpus = pool.vendor.read(node)
    if gpus.sharing or context.configs[SHARING].default:
        return True
    return gpus.is_plugin_off or context.operators[pool.vendor].lacks_device_plugin


def _is_starting(context: Context, node: Node, pool: Pool) -> bool:
    """Return whether the node is new, and still has to get its driver or the layout from its template."""
    return is_new(context, node) and bool(pool.machine_sets or not node.resources)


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
    stale = [pod for pod in context.pods_on(node) if MIG.is_read_by(pod) and pod.started < added]
    return drain.evictions(context, stale)

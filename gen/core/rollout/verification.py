"""What a node has to show of each aspect that was written to it, before it is uncordoned."""

from ..kube import drivers
from ..kube.reasons import Reason, named, some
from ..kube.records import Aspect
from ..nodes import evidence
from ..vendors import NVIDIA, SHARING, switches
from .node_rollout import NodeRollout


def awaited(rollout: NodeRollout) -> Reason | None:
    """Return the first thing that the node has yet to show, if any."""
    for aspect, check in ((Aspect.LAYOUT, _layout), (Aspect.MPS, _mps), (Aspect.SWITCHES, _operands)):
        reason = check(rollout) if aspect in rollout.record.applied else None
        if reason:
            return reason
    return _driver_pod(rollout) or _gpus(rollout)


def _layout(rollout: NodeRollout) -> Reason | None:
    vendor, gpus = rollout.vendor, rollout.gpus
    if gpus.verdict == "success" or evidence.shows_named_layout(rollout.node, vendor, rollout.target.pool):
        return None
    return Reason("OperatorWorking", f"its {vendor.layouts.reader} pod to apply {gpus.layout}")


def _mps(rollout: NodeRollout) -> Reason | None:
    if _may_offer_nothing(rollout):
        return None
    if missing := _pools_resources(rollout):
        return missing
    # The config that a node gets back on leaving its pool may be MPS too, or be in a file that is not gpugen's.
    configs, gpus = rollout.context.configs[SHARING], NVIDIA.read(rollout.node)
    config = rollout.target.labels.get(SHARING.label) or gpus.sharing or configs.default
    if config and not configs.will_have(config):
        return None
    wants_mps = bool(config and configs.starts_mps(config))
    if gpus.runs_mps in (None, wants_mps):
        return None
    return Reason("MpsChanging", f"MPS to {'start' if wants_mps else 'stop'}")


def _operands(rollout: NodeRollout) -> Reason | None:
    """Return what NVIDIA's operator has yet to do for the node's new labels, if anything."""
    if rollout.vendor is not NVIDIA:
        return None
    node, labels = rollout.node, rollout.node.labels
    operator, pods = rollout.context.operators[NVIDIA], rollout.context.pods_on(node)
    leaving = [pod for pod in pods if pod.is_driver and not operator.runs_driver(labels)]
    if node.resources and operator.withdrawing(labels):
        leaving += filter(SHARING.is_read_by, pods)
    if leaving:
        return Reason("OperandsStopping", f"its operator to stop {named('pod', leaving)}")
    owners = list(map(drivers.name_of, operator.drivers_for(labels)))
    if owners and labels.get(drivers.OWNER_LABEL) not in (None, *owners):
        return Reason("DriverStale", f"its operator to hand it to NVIDIADriver {some(owners)}")
    mode = labels.get(switches.CC_MODE)
    if mode and labels.get(f"{switches.CC_MODE}.state", mode) != mode:
        return Reason("OperatorWorking", f"its cc-manager pod to apply the mode {mode}")
    return None


def _driver_pod(rollout: NodeRollout) -> Reason | None:
    """Return a reason if the rollout may have replaced the node's driver pod, and the new one is not ready."""
    node, operator = rollout.node, rollout.context.operators[rollout.vendor]
    if Aspect.SWITCHES in rollout.record.applied:
        is_due = bool(operator.config) and operator.runs_driver(node.labels)
    else:
        is_due = bool(rollout.record.stale_driver_pod)
    is_ready = any(pod.is_driver and pod.is_ready and not pod.is_terminating for pod in rollout.context.pods_on(node))
    return Reason("DriverStale", "its driver pod to be ready") if is_due and not is_ready else None


def _gpus(rollout: NodeRollout) -> Reason | None:
    """Return what the node does not offer yet, if anything. Only resources prove it, as a state label may be stale."""
    record = rollout.record
    were_withdrawn = record.is_relabelled or record.stale_driver_pod
    if not were_withdrawn or _may_offer_nothing(rollout):
        return None
    missing = _pools_resources(rollout) if record.is_relabelled else None
    if missing or rollout.gpus.resources:
        return missing
    return Reason("ResourcesMissing", "its GPUs to be offered again")


def _pools_resources(rollout: NodeRollout) -> Reason | None:
    node, pool = rollout.node, rollout.target.pool
    is_shared = Aspect.MPS in rollout.record.applied or SHARING.label in rollout.target.labels
    if pool and not evidence.offers(node, pool, is_shared_by_gpugen=is_shared):
        return Reason("ResourcesMissing", evidence.compared(node, pool))
    return None


def _may_offer_nothing(rollout: NodeRollout) -> bool:
    """Return whether new labels have stopped the node's device plugin, or left it in no pool and without a driver."""
    if Aspect.SWITCHES not in rollout.record.applied:
        return False
    labels, operator = rollout.node.labels, rollout.context.operators[rollout.vendor]
    lacks_driver = operator.vendor is NVIDIA and not operator.runs_driver(labels)
    return bool(operator.withdrawing(labels)) or (lacks_driver and not rollout.target.pool)

"""What a drained node is given, and what it has to show of each aspect before it is uncordoned."""

from collections.abc import Sequence
from typing import NamedTuple

from ..kube import drivers
from ..kube.disruption import Aspect
from ..kube.nodes import Node
from ..kube.pods import Pod
from ..kube.reasons import Reason, named, some
from ..vendors import NVIDIA, SHARING, switches
from . import evidence, ownership
from .configs import Configs
from .targets import Target


def written(node: Node, target: Target) -> Node:
    """Return a drained node with its target's labels and taints, and without the verdict on its last layout."""
    stale = [target.vendor.state_label] if target.change.repartitions else []
    return ownership.without(target.applied_to(node), stale, ())


class Case(NamedTuple):
    """A node that has been written, with what it takes to verify it."""

    node: Node
    target: Target
    operator: switches.Operator
    sharing_configs: Configs
    pods: Sequence[Pod]

    @property
    def applied(self) -> frozenset[Aspect]:
        return self.node.rollout.applied if self.node.rollout else frozenset()


def unverified(case: Case) -> Reason | None:
    """Return what a node that has been written still has to show before it is uncordoned, if anything."""
    checks = {Aspect.LAYOUT: _awaited_layout, Aspect.MPS: _awaited_mps, Aspect.SWITCHES: _awaited_operands}
    awaited = (check(case) for aspect, check in checks.items() if aspect in case.applied)
    return next(filter(None, awaited), None) or _missing_driver(case) or _missing_gpus(case)


def _awaited_layout(case: Case) -> Reason | None:
    node, vendor = case.node, case.target.vendor
    if vendor.read(node).verdict == "success" or evidence.shows_named_layout(node, vendor, case.target.pool):
        return None
    return Reason("OperatorWorking", f"its {vendor.layouts.reader} pod to apply {vendor.read(node).layout}")


def _awaited_mps(case: Case) -> Reason | None:
    if _may_offer_nothing(case):
        return None
    if missing := _wrong_resources(case):
        return missing
    # The config that a node gets back on leaving its pool may be MPS too, or be in a file that is not gpugen's.
    configs = case.sharing_configs
    config = case.target.labels.get(SHARING.label) or case.node.labels.get(SHARING.label) or configs.default
    if config and not configs.will_have(config):
        return None
    wants_mps = bool(config and configs.starts_mps(config))
    if NVIDIA.read(case.node).runs_mps in (None, wants_mps):
        return None
    return Reason("MpsChanging", f"MPS to {'start' if wants_mps else 'stop'}")


def _awaited_operands(case: Case) -> Reason | None:
    """Return what NVIDIA's operator has yet to do for the node's new labels, if anything."""
    if case.target.vendor is not NVIDIA:
        return None
    labels, operator = case.node.labels, case.operator
    leaving = [pod for pod in case.pods if pod.is_driver and not operator.runs_driver(labels)]
    if case.node.resources and operator.withdrawing(labels):
        leaving += [pod for pod in case.pods if SHARING.is_read_by(pod)]
    if leaving:
        return Reason("OperandsStopping", f"its operator to stop {named('pod', leaving)}")
    owners = [driver["metadata"]["name"] for driver in operator.drivers_for(labels)]
    if owners and labels.get(drivers.OWNER_LABEL) not in (None, *owners):
        return Reason("DriverStale", f"its operator to hand it to NVIDIADriver {some(owners)}")
    mode = labels.get(switches.CC_MODE)
    if mode and labels.get(f"{switches.CC_MODE}.state", mode) != mode:
        return Reason("OperatorWorking", f"its cc-manager pod to apply the mode {mode}")
    return None


def _missing_driver(case: Case) -> Reason | None:
    """Return a reason if the rollout may have replaced the node's driver pod, and the new one is not ready."""
    record = case.node.rollout
    if Aspect.SWITCHES in case.applied:
        is_due = bool(case.operator.config) and case.operator.runs_driver(case.node.labels)
    else:
        is_due = bool(record and record.stale_driver_pod)
    is_ready = any(pod.is_driver and pod.is_ready and not pod.is_terminating for pod in case.pods)
    return Reason("DriverStale", "its driver pod to be ready") if is_due and not is_ready else None


def _missing_gpus(case: Case) -> Reason | None:
    """Return what the node does not offer yet, if anything. Only resources prove it, as a state label may be stale."""
    record = case.node.rollout
    if not record or _may_offer_nothing(case):
        return None
    wrong = _wrong_resources(case) if record.is_relabelled else None
    if wrong:
        return wrong
    were_withdrawn = record.is_relabelled or record.stale_driver_pod
    if were_withdrawn and not case.target.vendor.read(case.node).resources:
        return Reason("ResourcesMissing", "its GPUs to be offered again")
    return None


def _wrong_resources(case: Case) -> Reason | None:
    node, pool = case.node, case.target.pool
    is_exact = Aspect.MPS in case.applied or SHARING.label in case.target.labels
    if pool and not evidence.offers(node, pool, is_shared_by_gpugen=is_exact):
        return Reason("ResourcesMissing", evidence.compared(node, pool))
    return None


def _may_offer_nothing(case: Case) -> bool:
    """Return whether new labels have stopped the node's device plugin, or left it in no pool and without a driver."""
    if Aspect.SWITCHES not in case.applied:
        return False
    if case.operator.withdrawing(case.node.labels):
        return True
    lacks_driver = case.operator.vendor is NVIDIA and not case.operator.runs_driver(case.node.labels)
    return lacks_driver and not case.target.pool

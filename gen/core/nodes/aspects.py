"""How each aspect of a node is read, written and verified: one class for each `Aspect`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from ..kube.disruption import Aspect, Change
from ..kube.nodes import Node
from ..kube.pods import Pod
from ..kube.reasons import Reason, named, some
from ..kube.taints import Taint
from ..vendors import NVIDIA, SHARING, is_mps, switches
from . import evidence, ownership
from .configs import Configs

if TYPE_CHECKING:
    from .targets import Target

_UNLABELLED = "unlabelled"
"""Stands for an MPS config that the node has, and does not name."""


class Case(NamedTuple):
    """A node and its target, with what it takes to interpret the node's labels."""

    node: Node
    target: Target
    operator: switches.Operator
    sharing_configs: Configs
    pods: Sequence[Pod] = ()
    """Known only for a node that is being verified."""

    @property
    def applied(self) -> frozenset[Aspect]:
        return self.node.rollout.applied if self.node.rollout else frozenset()


def change_of(case: Case) -> Change:
    """Return what the node has to be drained for."""
    return Change._make(handler.read(case) for handler in HANDLERS.values())


def written(node: Node, target: Target) -> Node:
    """Return a drained node with its target's labels and taints, and whatever else its change needs."""
    node = target.applied_to(node)
    for aspect in target.change.aspects:
        node = HANDLERS[aspect].write(node, target)
    return node


def unverified(case: Case) -> Reason | None:
    """Return what a node that has been written still has to show before it is uncordoned, if anything."""
    for aspect, handler in HANDLERS.items():
        awaited = handler.verify(case) if aspect in case.applied else None
        if awaited:
            return awaited
    return _missing_driver(case) or _missing_gpus(case)


class Handler:
    def read(self, case: Case) -> Any:
        """Return the aspect's field of `Change`: its new value, or the field's default if it needs no drain."""
        raise NotImplementedError

    def write(self, node: Node, target: Target) -> Node:
        """Return the node with any edit that the aspect needs beyond the target's labels and taints."""
        return node

    def verify(self, case: Case) -> Reason | None:
        """Return what has yet to show that the new value is in effect, apart from the node's resources."""
        return None


class _Layout(Handler):
    def read(self, case: Case) -> str | None:
        node, target = case.node, case.target
        layout = target.new_name(node, target.vendor.layouts)
        if layout and target.pool and evidence.has_layout(node, target.pool):
            return None
        return layout

    def write(self, node: Node, target: Target) -> Node:
        """Remove the operator's verdict, which would still say `success` of the last layout."""
        return ownership.without(node, [target.vendor.state_label], ())

    def verify(self, case: Case) -> Reason | None:
        node, vendor = case.node, case.target.vendor
        if vendor.read(node).verdict == "success" or evidence.shows_named_layout(node, vendor, case.target.pool):
            return None
        return Reason("OperatorWorking", f"its {vendor.layouts.reader} pod to apply {vendor.read(node).layout}")


class _Mps(Handler):
    def read(self, case: Case) -> str | None:
        coming = self._coming(case)
        return None if coming == self._present(case) else coming or ""

    def verify(self, case: Case) -> Reason | None:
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

    def _present(self, case: Case) -> str | None:
        """Return the node's MPS config, under the desired name if it is that one in effect."""
        node, pool, configs = case.node, case.target.pool, case.sharing_configs
        name, wanted = node.labels.get(SHARING.label), case.target.labels.get(SHARING.label)
        is_label_kept = name == wanted or not (wanted or SHARING.label in node.owned.labels)
        if is_label_kept:
            return wanted if is_mps(wanted) else None
        config = name or configs.default
        may_start_mps = config and (config not in configs.present or configs.starts_mps(config))
        may_run_unreported = may_start_mps and evidence.has_only_a_count(node, NVIDIA)
        if not (NVIDIA.read(node).runs_mps or is_mps(name) or may_run_unreported):
            return None
        config = config or _UNLABELLED
        is_alias = pool and config in pool.aliases and NVIDIA.read(node).resources == pool.resources
        return wanted if is_alias and is_mps(wanted) else config

    def _coming(self, case: Case) -> str | None:
        """Return the MPS config that the node will have. Undoing the agent's label may bring back one of the user's."""
        name, wanted = case.node.labels.get(SHARING.label), case.target.labels.get(SHARING.label)
        ours = case.node.owned.labels.get(SHARING.label)
        if wanted or not ours:
            return wanted if is_mps(wanted) else None
        if name == ours.value:
            name = ours.before
        config = name or case.sharing_configs.default
        return config if config and case.sharing_configs.starts_mps(config) else None


class _Taints(Handler):
    def read(self, case: Case) -> tuple[Taint, ...]:
        """Return the new NoExecute taints. Undoing the agent's taint may bring back one of the user's."""
        node, target = case.node, case.target
        removed = target.pool.removed_taints if target.pool else ()
        restored = {taint for taint in ownership.restored_taints(node, target.taints) if taint.identity not in removed}
        return tuple(sorted(taint for taint in {*target.taints, *restored} - set(node.taints) if taint.evicts))


class _Switches(Handler):
    def read(self, case: Case) -> tuple[tuple[str, str | None], ...]:
        if not case.target.switch_labels:
            return ()
        before, after = case.node.labels, case.target.applied_to(case.node).labels
        return switches.changed(case.operator.switches(before), case.operator.switches(after))

    def verify(self, case: Case) -> Reason | None:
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
        if owners and labels.get(switches.DRIVER_OWNER) not in (None, *owners):
            return Reason("DriverStale", f"its operator to hand it to NVIDIADriver {some(owners)}")
        mode = labels.get(switches.CC_MODE)
        if mode and labels.get(f"{switches.CC_MODE}.state", mode) != mode:
            return Reason("OperatorWorking", f"its cc-manager pod to apply the mode {mode}")
        return None


HANDLERS: Mapping[Aspect, Handler] = {
    Aspect.LAYOUT: _Layout(),
    Aspect.MPS: _Mps(),
    Aspect.TAINTS: _Taints(),
    Aspect.SWITCHES: _Switches(),
}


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

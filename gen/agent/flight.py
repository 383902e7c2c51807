"""One node's way through a disruptive change. Each step is one write, which also records the step on the node.

The record, annotation `gpugen/rollout`:

    phase           draining, applying, settling, failed; or deferred, for a node that was busy for too long
    since           when the phase began
    vendor, from    whose layout label it is, and the value to go back to
    cordoned        the node was cordoned before, so it stays so
    tainted         the agent has set AMD's taint
    driver          the uid of the stale driver pod that is being replaced
    repartitioning  the layout label has been changed, so the operator's verdict is awaited
    resharing       MPS has been changed
    awaiting        for a deferred node, the change that timed out
"""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any

from . import drain, names
from .configs import is_mps
from .documents import write_record
from .journal import Journal, some
from .nodes import Node
from .plan import Rollout
from .pods import Pod
from .runner import Runner
from .survey import Survey
from .taints import DCM_TAINT
from .targets import Target, Targets

_DCM_RETRY_POLLS = 70
"""DCM reports `failure` between its attempts, which are a minute apart."""
_EVICTION_POLLS = 5


class Flights:
    def __init__(self, runner: Runner, settings: Rollout, survey: Survey, targets: Targets, journal: Journal) -> None:
        self._runner, self._settings = runner, settings
        self._survey, self._targets, self._journal = survey, targets, journal
        self._refused_at: dict[str, float] = {}

    def begin(self, node: Node, target: Target) -> None:
        def cordon(node: Node) -> None:
            vendor = target.vendor
            whole = names.MIG_DISABLED if vendor == "nvidia" else f"spx-nps1-{target.pool.gpus if target.pool else 0}"
            node.annotations.pop(names.ROLLOUT_ANNOTATION, None)
            _note(node, "draining", vendor=vendor, cordoned=node.is_cordoned, **{"from": node.layout(vendor) or whole})
            node.obj["spec"]["unschedulable"] = True

        if self._write(node, target, cordon):
            self._journal.event(node, "GpuDrainStarted", f"cordoned for {target}")

    def advance(self, node: Node, *, halted: bool) -> None:
        """Take the next step, if the node is ready for it. While `halted`, nodes only finish or are given back."""
        target, record = self._targets.of(node), node.rollout
        objection = self._targets.objection(node, target)
        is_touched = any(record.get(flag) for flag in ("repartitioning", "resharing", "driver"))
        if not is_touched and (halted or objection or not target.disruption):
            self._restore(node, target, "GpuDrainAbandoned", "given back unchanged")
        elif objection:
            self._journal.problem(node.name, objection)
        elif not target.disruption:
            self._verify(node, target)
        elif record["phase"] != "draining" or not node.is_cordoned:
            self._write(node, target, _drain_again)
        else:
            self._drain(node, target, is_touched)

    def _drain(self, node: Node, target: Target, is_touched: bool) -> None:
        pods = self._survey.fresh_pods_on(node.name)
        awaited = (
            self._targets.obstacle(node, target, pods) or self._empty(target, pods) or self._prepare(node, target, pods)
        )
        if not awaited:
            if self._write(node, target, lambda node: _relabel(node, target), unchanged_since_drain=True):
                self._journal.event(node, "GpuChangeStarted", f"empty; applying {target}")
        elif not self._is_overdue(node):
            self._journal.waiting(node, awaited)
        elif is_touched:
            self._fail(node, target, f"it waited too long for {awaited}")
        else:
            message = f"given back after waiting too long for {awaited}; it gets {target} once it is idle"
            self._restore(node, target, "GpuDrainTimedOut", message, deferred=True)

    def _empty(self, target: Target, pods: Sequence[Pod]) -> str | None:
        """The pods that are still in the way."""
        blocking = drain.affected(target, pods)
        if self._settings.evicts:
            for pod in blocking:
                is_due = (
                    time.monotonic() - self._refused_at.get(pod.uid, -1e9) > _EVICTION_POLLS * self._runner.pace.poll
                )
                if is_due and not pod.is_tied_to_node and not drain.evict(self._runner.api, pod):
                    self._refused_at[pod.uid] = time.monotonic()

        def described(pod: Pod) -> str:
            if pod.is_tied_to_node:
                return f"{pod} (a DaemonSet's or a static pod, which eviction cannot move)"
            is_refused = pod.uid in self._refused_at and not pod.is_leaving
            return f"{pod} (eviction refused; see its PodDisruptionBudget)" if is_refused else str(pod)

        return f"pod {some([described(pod) for pod in blocking])}" if blocking else None

    def _prepare(self, node: Node, target: Target, pods: Sequence[Pod]) -> str | None:
        """On an empty node: replace a stale driver, and have AMD's taint stop the pods that hold the GPUs open."""
        record = node.rollout
        if stale := drain.stale_drivers(target, pods):
            if not record.get("driver"):
                self._write(node, target, lambda node: _note(node, driver=stale[0].uid))
            elif stale[0].uid == record["driver"]:  # only once: its successor may lack the toleration too
                drain.evict(self._runner.api, stale[0])
            return f"driver pod {stale[0]} to be replaced by one that tolerates {some(target.disruption.evicting)}"
        if target.vendor == "amd" and target.disruption.repartition:
            if DCM_TAINT not in node.taints:
                self._write(node, target, _taint_for_dcm, unchanged_since_drain=True)
                return f"the taint {DCM_TAINT} to take effect"
            if leaving := [pod for pod in pods if not (pod.is_static or DCM_TAINT.tolerated_by(pod.tolerations))]:
                return f"the taint {DCM_TAINT} to stop pod {some(leaving)}"
        return None

    def _verify(self, node: Node, target: Target) -> None:
        record = node.rollout
        state = node.state(target.vendor) if record.get("repartitioning") else "success"
        if state == "failed" and (target.vendor == "nvidia" or _age(node) > _DCM_RETRY_POLLS * self._runner.pace.poll):
            manager = "mig-manager" if target.vendor == "nvidia" else "device-config-manager"
            self._fail(
                node, target, f"its {manager} pod could not apply {node.layout(target.vendor)}; see that pod's log"
            )
        elif state == "success" and record.get("tainted"):
            self._write(node, target, _untaint_for_dcm)
        elif not (
            awaited := f"its operator to apply {node.layout(target.vendor)}"
            if state != "success"
            else self._unmet(node, target)
        ):
            self._restore(node, target, "GpuChangeDone", f"done; it offers {_listed(node.resources)}")
        elif record["phase"] == "failed" or self._is_overdue(node):
            self._fail(node, target, f"it waited too long for {awaited}")
        else:
            self._journal.waiting(node, awaited)

    def _unmet(self, node: Node, target: Target) -> str | None:
        """A state label may be left over, and resources arrive after it. Only they show that the node is back."""
        record, pool = node.rollout, target.pool
        if record.get("driver"):
            starting = [pod for pod in self._survey.fresh_pods_on(node.name) if pod.is_driver and not pod.is_ready]
            if starting:
                return f"driver pod {starting[0]} to be ready"
        offered = node.resources_of(target.vendor)
        if not pool or not (record.get("repartitioning") or record.get("resharing")):
            return None if offered else "its GPUs to be offered again"
        sharing = target.labels.get(names.SHARING_LABEL)
        # Sharing that the agent does not steer is someone else's business.
        is_exact = offered == pool.resources or not (sharing or record.get("resharing"))
        if not (is_exact and node.agrees_with(pool)):
            return f"{_listed(pool.resources)}; it offers {_listed(offered)}"
        if record.get("resharing") and node.runs_mps and not is_mps(sharing):
            return "MPS to stop"
        return None

    def _fail(self, node: Node, target: Target, cause: str) -> None:
        message = f"{cause}. It stays cordoned, and no further node is touched. Mend the node, or revert the commit."
        self._journal.problem(node.name, message)
        if node.rollout["phase"] != "failed" and self._write(node, target, lambda node: _note(node, phase="failed")):
            self._journal.event(node, "GpuChangeFailed", message, warning=True)

    def _restore(self, node: Node, target: Target, reason: str, message: str, *, deferred: bool = False) -> None:
        def give_back(node: Node) -> None:
            record = node.rollout
            if record.get("tainted"):
                node.set_taint(DCM_TAINT.identity, None)
            if not (record.get("cordoned") or node.is_cordoned_by_others):
                node.obj["spec"].pop("unschedulable", None)
            node.annotations.pop(names.ROLLOUT_ANNOTATION, None)
            if deferred:
                _note(node, "deferred", awaiting=str(target))

        if self._write(node, target, give_back):
            self._journal.problems.pop(node.name, None)
            self._journal.event(node, reason, message, warning=deferred)

    def _is_overdue(self, node: Node) -> bool:
        return _age(node) > self._settings.timeout

    def _write(
        self, node: Node, target: Target, change: Callable[[Node], None], *, unchanged_since_drain: bool = False
    ) -> bool:
        """Make the change unless, after a conflict, the node turns out to have moved on. True if it was made."""
        record, made = node.rollout, False

        def guarded(current: Node) -> None:
            nonlocal made
            is_open = unchanged_since_drain and not current.is_cordoned
            if made := current.rollout == record and self._targets.of(current) == target and not is_open:
                change(current)

        self._runner.confirm(afresh=True)
        self._survey.edit(node, guarded)
        return made and node.name in self._survey.nodes


def _note(node: Node, begins: str | None = None, /, **facts: Any) -> None:
    started = {"phase": begins, "since": datetime.now(UTC).isoformat(timespec="seconds")} if begins else {}
    write_record(node.annotations, names.ROLLOUT_ANNOTATION, node.rollout | started | facts)


def _age(node: Node) -> float:
    return (datetime.now(UTC) - datetime.fromisoformat(node.rollout["since"])).total_seconds()


def _drain_again(node: Node) -> None:
    """For a new target, or after someone has uncordoned the node: that cordon is then the agent's."""
    if node.rollout["phase"] != "draining":
        _note(node, "draining")
    if not node.is_cordoned:
        _note(node, cordoned=False)
        node.obj["spec"]["unschedulable"] = True


def _relabel(node: Node, target: Target) -> None:
    target.apply(node)
    _note(node, "applying")
    if target.disruption.repartition:
        node.labels.pop(names.STATE_LABELS[target.vendor], None)  # it would still say `success` of the last layout
        _note(node, repartitioning=True)
    if target.disruption.mps:
        _note(node, resharing=True)


def _taint_for_dcm(node: Node) -> None:
    node.set_taint(DCM_TAINT.identity, DCM_TAINT)
    _note(node, tainted=True)


def _untaint_for_dcm(node: Node) -> None:
    """The device plugin comes back, and finds the new devices."""
    node.set_taint(DCM_TAINT.identity, None)
    _note(node, "settling", tainted=False)


def _listed(resources: Any) -> str:
    return ", ".join(f"{count} {name}" for name, count in sorted(resources.items())) or "no GPUs"

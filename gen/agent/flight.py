"""One node's way through a disruptive change: cordon, drain, relabel, verify, give back."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from ..core import names
from ..core.taints import DCM_TAINT
from . import drain, evidence, steps
from .gates import Gates
from .journal import Journal, counted, some
from .nodes import Node
from .plan import Rollout
from .pods import Pod
from .progress import Phase
from .runner import Runner
from .survey import Survey
from .targets import Targets

_DCM_RETRY_POLLS = 70
"""DCM reports `failure` between its attempts, which are a minute apart."""
_DCM_WORK_POLLS = 360
"""DCM gives a driver reload five minutes."""
_MANAGERS = {"nvidia": "mig-manager", "amd": "device-config-manager"}


@dataclass(frozen=True, kw_only=True)
class Crew:
    """What all of a run's work on nodes shares."""

    runner: Runner
    settings: Rollout
    survey: Survey
    targets: Targets
    gates: Gates
    evictor: drain.Evictor
    journal: Journal


class Flight:
    """Made for a single step, from the node as it is now: nothing is remembered but the record on the node."""

    def __init__(self, crew: Crew, node: Node) -> None:
        self._crew, self._journal = crew, crew.journal
        self._node, self._target = node, crew.targets.of(node)

    def begin(self) -> None:
        if self._write(partial(steps.cordon, target=self._target)):
            self._journal.event(self._node, "GpuDrainStarted", f"cordoned for {self._target}")

    def advance(self, *, halted: bool) -> None:
        """Take the next step, if the node is ready for it. While `halted`, nodes only finish or are given back."""
        node, progress, is_due = self._node, self._node.flight, bool(self._target.disruption)
        objection = self._crew.gates.objection(node, self._target)
        self._journal.problem(node, objection)
        if not progress.is_touched and (halted or objection or not is_due):
            cause = objection or ("another node has failed" if is_due else "the plan no longer asks for a drain")
            self.abandon(cause)
        elif objection:
            return
        elif not node.is_cordoned and progress.phase is not Phase.FAILED:
            if self._write(steps.cordon_again):
                self._journal.event(node, "GpuCordonRestored", "cordoned again, as its change is not finished")
        elif not is_due:
            self._verify()
        elif progress.phase is Phase.DRAINING:
            self._drain()
        else:
            self._turn_round()

    def abandon(self, cause: str) -> None:
        self._give_back("GpuDrainAbandoned", f"given back unchanged: {cause}")

    # Before the relabelling

    def _turn_round(self) -> None:
        """DCM finishes first. Its verdict would pass for one on the new layout, and the taint would go too early."""
        node, progress = self._node, self._node.flight
        is_at_work = progress.phase is Phase.APPLYING and node.state("amd") not in ("success", "failed")
        if progress.tainted and is_at_work and self._is_within(_DCM_WORK_POLLS):
            self._journal.waiting(node, f"its {_MANAGERS['amd']} pod to finish {node.layout('amd')} first")
        elif self._write(steps.drain_again):
            self._journal.event(node, "GpuDrainStarted", f"the plan has changed; now bound for {self._target}")

    def _drain(self) -> None:
        node, target = self._node, self._target
        pods = self._crew.survey.fresh_pods_on(node.name)
        if awaited := self._crew.gates.obstacle(node, target, pods) or self._empty(pods):
            self._wait(awaited)
        elif stale := drain.stale_drivers(target, pods):
            self._replace_driver(stale[0])
        elif target.needs_dcm_taint and DCM_TAINT not in node.taints:
            if self._write(steps.taint_for_dcm):
                self._journal.event(node, "GpuNodeTainted", f"empty; tainted {DCM_TAINT} until it is partitioned")
        elif target.needs_dcm_taint and (leaving := drain.still_to_be_stopped(DCM_TAINT, pods)):
            self._wait(f"the taint {DCM_TAINT} to stop pod {some(leaving)}")
        elif self._write(partial(steps.relabel, target=target)):
            self._journal.event(node, "GpuChangeStarted", f"empty; applying {target}")

    def _empty(self, pods: Sequence[Pod]) -> str | None:
        """The pods that are still in the way."""
        described = []
        for pod in drain.affected(self._target, pods):
            if pod.is_tied_to_node:
                described.append(f"{pod} (a DaemonSet's or a static pod, which eviction cannot move)")
            elif self._crew.settings.evicts and (refusal := self._crew.evictor.evict(pod)):
                described.append(f"{pod} (not evicted: {refusal})")
            else:
                described.append(str(pod))
        return f"pod {some(described)}" if described else None

    def _replace_driver(self, driver: Pod) -> None:
        """Only once: its successor may lack the toleration too."""
        marked = self._node.flight.driver
        if not marked:
            self._write(partial(steps.mark_driver, driver=driver))
            return
        if marked == driver.uid:
            self._crew.evictor.evict(driver)
        self._wait(f"driver pod {driver} to be replaced by one that tolerates {some(self._target.disruption.evicting)}")

    # After it

    def _verify(self) -> None:
        node, target, progress = self._node, self._target, self._node.flight
        layout = node.layout(target.vendor)
        verdict = node.state(target.vendor) if progress.repartitioning else "success"
        if verdict == "failed" and not (target.vendor == "amd" and self._is_within(_DCM_RETRY_POLLS)):
            self._fail(f"its {_MANAGERS[target.vendor]} pod could not apply {layout}; see that pod's log")
        elif verdict != "success":
            self._wait(f"its {_MANAGERS[target.vendor]} pod to apply {layout}")
        elif progress.tainted:
            self._write(steps.untaint_for_dcm)
        elif not target.is_met_by(node):
            self._catch_up()
        elif awaited := self._missing_driver() or self._missing_gpus():
            self._wait(awaited)
        else:
            self._give_back("GpuChangeDone", f"done; it offers {counted(node.resources)}")

    def _catch_up(self) -> None:
        pods = self._crew.survey.fresh_pods_on(self._node.name)
        if obstacle := self._crew.gates.obstacle(self._node, self._target, pods):
            self._wait(obstacle)
        else:
            self._write(partial(steps.catch_up, target=self._target))

    def _missing_driver(self) -> str | None:
        if not self._node.flight.driver:
            return None
        drivers = [pod for pod in self._crew.survey.fresh_pods_on(self._node.name) if pod.is_driver]
        return None if any(pod.is_ready and not pod.is_leaving for pod in drivers) else "its driver pod to be ready"

    def _missing_gpus(self) -> str | None:
        """A state label may be left over, and resources arrive after it. Only they show that the node is back."""
        node, pool, progress = self._node, self._target.pool, self._node.flight
        offered = node.resources_of(self._target.vendor)
        is_changed = progress.repartitioning or progress.resharing
        # Sharing that the agent does not steer is someone else's business.
        is_steered = progress.resharing or names.SHARING_LABEL in self._target.labels
        if pool and is_changed and not (evidence.agrees(node, pool) and (offered == pool.resources or not is_steered)):
            shape = node.shape(pool.vendor)
            return f"{counted(pool.resources)}; it offers {counted(offered)}" + (f" as {shape}" if shape else "")
        if progress.resharing and node.runs_mps not in (None, self._target.has_mps):
            return f"MPS to {'start' if self._target.has_mps else 'stop'}"
        return "its GPUs to be offered again" if (is_changed or progress.driver) and not offered else None

    # The ways out

    def _wait(self, awaited: str) -> None:
        progress = self._node.flight
        if progress.age <= self._crew.settings.timeout:
            self._journal.waiting(self._node, awaited)
        elif progress.is_touched:
            self._fail(f"it waited too long for {awaited}")
        elif self._write(partial(steps.defer, target=self._target)):
            message = f"given back after waiting too long for {awaited}; it gets {self._target} once it is idle"
            self._journal.event(self._node, "GpuDrainTimedOut", message, warning=True)

    def _fail(self, cause: str) -> None:
        message = f"{cause}. It stays cordoned, and no further node is touched. Mend the node, or revert the commit."
        self._journal.problem(self._node, message)
        if self._node.flight.phase is not Phase.FAILED and self._write(steps.fail):
            self._journal.event(self._node, "GpuChangeFailed", message, warning=True)

    def _give_back(self, reason: str, message: str) -> None:
        if self._write(steps.give_back):
            self._journal.event(self._node, reason, message)

    def _is_within(self, polls: int) -> bool:
        return self._node.flight.age < polls * self._crew.runner.pace.poll

    def _write(self, step: Callable[[Node], None]) -> bool:
        """Take the step unless, after a conflict, its grounds turn out to have changed. True if it was taken."""

        def grounds(node: Node) -> object:
            return node.progress, node.is_cordoned, node.driver_upgrade, self._crew.targets.of(node)

        self._crew.runner.confirm(afresh=True)
        expected = grounds(self._node)
        return self._crew.survey.edit(self._node, step, lambda current: grounds(current) == expected)

"""One run: observe, decide and apply until nothing is left to wait for, or time is up. Tasks follow the first edits."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ..core.decide import Decision, decide
from ..core.desired import Desired
from ..core.kube.actions import Action, EditNode, EditObject
from ..core.kube.reasons import Reason, Refused, by_number, some
from ..core.rollout.states import State
from .api import ApiError
from .applier import Applier
from .observer import Observer
from .reporter import Reporter
from .runner import Runner, Superseded
from .tasks import cloudpak, scheduler

log = logging.getLogger(__name__)

_LAST_ROUNDS = 5
"""How many decisions are still made, for their harmless edits alone, once time is up."""


@dataclass
class Answers:
    """What webhooks and Cloud Pak for Data have said. Runs share it for a while, so that each need not ask again."""

    since: float = 0
    denials: dict[str, list[str]] = field(default_factory=dict)
    upload_problems: list[Reason] | None = None
    """None until the runtimes have been uploaded."""


class Ending(NamedTuple):
    decision: Decision
    has_succeeded: bool
    cost: float
    """The seconds that it took to read the cluster and decide, the first time."""


class Run:
    """Carries out decisions, through its runner's API and clock. What the next run needs is stored on the cluster."""

    def __init__(
        self, desired: Desired, runner: Runner, reporter: Reporter, credentials: Path | None, answers: Answers
    ) -> None:
        self._desired, self._runner, self._reporter, self._credentials = desired, runner, reporter, credentials
        self._answers, self._started = answers, runner.clock.monotonic()
        self.cost: float | None = None
        self.observer = Observer(runner, desired, answers.denials)
        self.applier = Applier(runner, self.observer)
        read = {ref: runner.api.find(ref.path) for ref in scheduler.needed(desired)}
        self._task_refusals = list(scheduler.refusals(desired, read))
        self._task_problems: list[Reason] | None = None

    def finish(self) -> Decision:
        """Run to the end, and return the last decision. Failed tasks and edits are added to its faults.

        A dry run validates the edits, and stops where a drain would begin.
        """
        runner, last_rounds = self._runner, _LAST_ROUNDS
        while True:
            decision = self.decide()
            is_over = runner.api.dry_run or runner.out_of_time
            if is_over:
                last_rounds -= 1
            edits = _edits(decision)
            may_go_on = self.applier.apply(edits if is_over else decision.actions)
            must_end = is_over and (not edits or last_rounds == 0)
            is_last = must_end or not decision.requeue_at
            are_tasks_due = is_last or not edits
            if are_tasks_due and not decision.refusals:
                self._run_tasks_once()
            if is_last:
                break
            if not may_go_on:  # this matters most after a cordon, as the scheduler may be binding a pod
                runner.pause()
        faults = list(self._task_problems or ())
        if unmade := [edit.ref for edit in decision.actions if isinstance(edit, EditObject)]:
            problem = f"{some(unmade)} {by_number(unmade, 'keeps', 'keep')} changing"
            faults.append(Reason("WriteAltered", problem, "look for a controller that undoes the agent's edit"))
        self._reporter.tried_writes(faults)
        if runner.api.dry_run:
            self._reporter.dry_run_ended(decision, self.observer.nodes)
        return decision._replace(faults=[*decision.faults, *faults])

    def _run_tasks_once(self) -> None:
        if self._task_problems is not None:
            return
        problems = list(scheduler.run(self._runner.api, self._desired))
        if self._answers.upload_problems is None:
            self._answers.upload_problems = list(cloudpak.upload(self._desired, self._runner, self._credentials))
        self._task_problems = [*problems, *self._answers.upload_problems]
        self._reporter.tried_writes(self._task_problems)

    def decide(self) -> Decision:
        """Observe the cluster, decide, and report the decision. All pods are listed only if it needs them."""
        with_pods = False
        while True:
            snapshot = self.observer.snapshot(self._task_refusals, with_pods=with_pods)
            decision = decide(self._desired, snapshot, self._runner.clock.now())
            with_pods = decision.lacks_pods
            if not with_pods:
                if self.cost is None:
                    self.cost = self._runner.clock.monotonic() - self._started
                self.observer.history = decision.history
                self._reporter.decided(decision)
                return decision


def make_run(
    desired: Desired, runner: Runner, reporter: Reporter, credentials: Path | None, answers: Answers
) -> Ending:
    """Take the Lease, make one run, and report how it ended. Whatever breaks it off is logged, and raised again."""
    reporter.started()
    try:
        with runner.turn():
            try:
                run = Run(desired, runner, reporter, credentials, answers)
                decision = run.finish()
            except Superseded:
                raise
            except Exception as error:
                with runner.api.impatient():
                    reporter.broke_off(_failure(error))
                raise
            problems, result = conclusion(decision, has_schedule=desired.scheduled)
            if runner.api.dry_run and not decision.problems:
                log.info("nothing was written")
                problems = []
            else:
                reporter.ended(list(dict.fromkeys([*problems, result])), has_succeeded=not problems)
            return Ending(decision, not problems, run.cost or 0)
    except Superseded as cause:
        log.info("%s", Reason("Superseded", f"stopping: {cause}"))
        raise
    except Exception as error:
        log.error("%s", _failure(error), exc_info=not isinstance(error, Refused | ApiError))
        raise


def _failure(error: Exception) -> Reason:
    if isinstance(error, Refused):
        return error.reason
    if isinstance(error, ApiError):
        return Reason("ApiError", str(error))
    return Reason("AgentCrashed", f"the run crashed with {error!r}", "report it as a bug, with the agent's log")


def conclusion(decision: Decision, *, has_schedule: bool) -> tuple[list[Reason], Reason]:
    """Return the problems that fail the run, and its last line."""
    problems, left = decision.problems, some(decision.unfinished) or "an edit of an operator's object"
    if not (decision.unfinished or decision.withheld):
        away = [name for name, status in decision.nodes.items() if status.state is State.OUT_OF_SERVICE]
        exception = f", except for {some(away)}, out of service" if away else ""
        done = Reason("Done", f"the cluster matches the desired state{exception}")
        return problems, problems[-1] if problems else done
    if decision.is_stalled:
        cure = "`gpugen status` shows what is in the way"
        problems.append(Reason("Stalled", "no node has finished within rollout.stalledAfter", cure))
    if not decision.has_work_left:
        return problems, Reason("Unfinished", f"all is applied. Not Ready, and so not checked: {left}.")
    if has_schedule:
        return problems, Reason("Unfinished", f"still to do: {left}", "the next run carries on")
    result = Reason("Unfinished", f"still to do: {left}", "there is no schedule, so restart the agent's Deployment")
    if decision.state not in ("paused", "waiting"):
        problems.append(result)
    return problems, result


def _edits(decision: Decision) -> Sequence[Action]:
    return [action for action in decision.actions if isinstance(action, EditObject | EditNode)]

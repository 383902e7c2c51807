"""One run: observe, decide and apply until nothing is left to wait for, or time is up. Tasks follow the first edits."""

from collections.abc import Sequence
from pathlib import Path

from ..core.decide import Decision, decide
from ..core.desired import Desired
from ..core.kube.actions import Action, EditNode, EditObject
from ..core.kube.reasons import Reason, by_number, some
from .applier import Applier
from .observer import Observer
from .reporter import Reporter
from .runner import Runner
from .tasks import cloudpak, scheduler

_LAST_ROUNDS = 5
"""How many decisions are still made, for their harmless edits alone, once time is up."""


class Run:
    """Carries out decisions, through its runner's API and clock. What the next run needs is stored on the cluster."""

    def __init__(self, desired: Desired, runner: Runner, reporter: Reporter, credentials: Path | None) -> None:
        self._desired, self._runner, self._reporter, self._credentials = desired, runner, reporter, credentials
        self.observer = Observer(runner, desired)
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
        if self._task_problems is None:
            problems = scheduler.run(self._runner.api, self._desired)
            self._task_problems = [*problems, *cloudpak.upload(self._desired, self._runner, self._credentials)]
            self._reporter.tried_writes(self._task_problems)

    def decide(self) -> Decision:
        """Observe the cluster, decide, and report the decision. All pods are listed only if it needs them."""
        with_pods = False
        while True:
            snapshot = self.observer.snapshot(self._task_refusals, with_pods=with_pods)
            decision = decide(self._desired, snapshot, self._runner.clock.now())
            with_pods = decision.lacks_pods
            if not with_pods:
                self.observer.history = decision.history
                self._reporter.decided(decision)
                return decision


def _edits(decision: Decision) -> Sequence[Action]:
    return [action for action in decision.actions if isinstance(action, EditObject | EditNode)]

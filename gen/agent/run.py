"""The agent's runs, and the rests between them. Every run starts afresh from what is stored on the cluster.

A run observes, decides and applies until nothing is left to wait for, or time is up. Tasks follow its first edits.
"""

import collections
import contextlib
import hashlib
import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

from ..core.decide import Decision, decide
from ..core.desired import Desired
from ..core.kube import names
from ..core.kube.actions import EditNode, EditObject
from ..core.kube.documents import Json, dig
from ..core.kube.reasons import Reason, Refused, by_number, some
from ..core.rollout.states import State
from .api import METADATA_ONLY, ApiError
from .applier import Applier
from .observer import Observer
from .reporter import LastRun, Reporter
from .runner import Runner, Superseded
from .tasks import cloudpak, queues, scheduler

log = logging.getLogger(__name__)

_LAST_ROUNDS = 5
"""How many decisions are still made, for their harmless edits alone, once time is up."""
_POLLS_PER_LOOK = 3


@dataclass
class Answers:
    """What webhooks and Cloud Pak for Data have said. Runs share it for a while, so that each need not ask again."""

    since: float
    denials: dict[str, list[str]] = field(default_factory=dict)
    upload_problems: list[Reason] | None = None
    """None until the runtimes have been uploaded."""


class Ending(NamedTuple):
    decision: Decision
    has_succeeded: bool


class Agent:
    def __init__(
        self,
        desired: Desired,
        runner: Runner,
        credentials: Path | None = None,
        ready: Path | None = None,
        replica_set: str = "",
    ) -> None:
        """Prepare for runs. The file `ready` is to exist while the pod is ready. `replica_set` is the pod's."""
        self.desired, self.runner, self.credentials = desired, runner, credentials
        self._api, self._clock, self._ready, self._replica_set = runner.api, runner.clock, ready, replica_set
        self.reporter = Reporter(runner.api, runner.clock, desired, on_health=self._set_ready)
        self.answers = Answers(self._clock.monotonic())
        self._costs: collections.deque[float] = collections.deque(maxlen=3)
        self._backoff = runner.pace.rest

    def run_once(self) -> int:
        """Make one run, and return the exit code."""
        try:
            return 0 if self._run(self._trigger()).has_succeeded else 1
        except Superseded as cause:
            log_failure(cause)
            return 0 if self.desired.scheduled else 1

    def loop(self, until: Callable[[], bool]) -> None:
        """Make runs until the condition holds. A pause or a resume ends a rest, and has everyone asked again."""
        if not self.desired.scheduled:  # no later run would finish a drain
            self.runner.pace = self.runner.pace._replace(run_for=math.inf)
        self._set_ready(False)
        while not until():
            brakes = self._read_brakes()
            rest = self._run_or_back_off()
            rest_ends = self._clock.monotonic() + rest
            while self._clock.monotonic() < rest_ends and not until():
                self._clock.sleep(_POLLS_PER_LOOK * self.runner.pace.poll)
                if self._read_brakes() not in (None, brakes):  # they have changed, or an outage has ended
                    self.answers = Answers(self._clock.monotonic())
                    break

    def _run_or_back_off(self) -> float:
        """Return for how many seconds to rest after a run. The rest grows with each run in a row that breaks."""
        try:
            rest = self._run_if_due()
        except Exception as error:
            log_failure(error)
            self._set_ready(False)
            rest, self._backoff = self._backoff, min(2 * self._backoff, names.LONGEST_REST_SECONDS)
        else:
            self._backoff = self.runner.pace.rest
        return rest

    def _run_if_due(self) -> float:
        """Make a run unless this pod only replaces one that has made it, and return for how many seconds to rest."""
        trigger = self._trigger()
        last = LastRun.on(self._api.find(self.desired.status.path)) if trigger else None
        if last and last.trigger == trigger:
            log.info("resting, as there is no schedule, and no merge, restart, pause or resume since the last run")
            self._set_ready(last.has_succeeded)
            return math.inf
        decision, has_succeeded = self._run(trigger)
        self._set_ready(has_succeeded)
        if not self.desired.scheduled:
            return math.inf
        if decision.requeue_at:
            return 0
        # The least of the recent costs, so that one slow answer does not make a small cluster wait like a large one.
        pace = self.runner.pace
        rest = min(max(pace.rest, pace.rests_per_cost * min(self._costs)), names.LONGEST_REST_SECONDS)
        if decision.opens_at:
            rest = min(rest, (decision.opens_at - self._clock.now()).total_seconds())
        self.reporter.rests_until(self._clock.now() + timedelta(seconds=rest))
        return rest

    def _run(self, trigger: str) -> Ending:
        """Take the Lease, make one run, and report how it ended or what broke it off."""
        if self._clock.monotonic() - self.answers.since >= names.LONGEST_REST_SECONDS:
            self.answers = Answers(self._clock.monotonic())
        self.reporter.started()
        with self.runner.turn():
            try:
                run = Run(self)
                decision = run.finish()
            except Superseded:  # it is for the successor to report
                raise
            except Exception as error:
                self.reporter.broke_off(_failure(error))
                raise
            self._costs.append(run.cost or 0)
            if self._api.dry_run and not decision.problems:
                log.info("nothing was written")
                return Ending(decision, has_succeeded=True)
            problems, result = conclusion(decision, has_schedule=self.desired.scheduled)
            self.reporter.ended([*problems, result], has_succeeded=not problems, trigger=trigger)
            return Ending(decision, has_succeeded=not problems)

    def _trigger(self) -> str:
        """Return a digest of all that starts a run where there is no schedule. Empty if there is no telling.

        A merge or `kubectl rollout restart` gives the pod another ReplicaSet. An eviction does not.
        """
        if self.desired.scheduled or not self._replica_set:
            return ""
        causes = self._replica_set, self.desired.digest, _brakes(self._api.find(self.desired.state.path))
        return hashlib.sha256(repr(causes).encode()).hexdigest()[:16]

    def _read_brakes(self) -> list[str | None] | None:
        """Return the brakes, or None if they cannot be read at the first try."""
        with contextlib.suppress(ApiError):
            return _brakes(self._api.transport.send("GET", self.desired.state.path, None, METADATA_ONLY))
        return None

    def _set_ready(self, is_ready: bool) -> None:
        if not self._ready:
            return
        if is_ready:
            self._ready.touch()
        else:
            self._ready.unlink(missing_ok=True)


class Run:
    """Carries out decisions, and the tasks."""

    def __init__(self, agent: Agent) -> None:
        self._agent, self._desired, self._runner, self._reporter = agent, agent.desired, agent.runner, agent.reporter
        self._started = self._runner.clock.monotonic()
        self.cost: float | None = None
        """The seconds that it took to read the cluster and decide, the first time."""
        self.observer = Observer(self._runner, self._desired, agent.answers.denials)
        self.applier = Applier(self._runner, self.observer)
        read = {ref: self._runner.api.find(ref.path) for ref in scheduler.needed(self._desired)}
        self._task_refusals = list(scheduler.refusals(self._desired, read))
        self._task_problems: list[Reason] | None = None

    def finish(self) -> Decision:
        """Run to the end, and return the last decision. Failed tasks and edits are added to its faults."""
        decision = self._apply_decisions()
        faults = list(self._task_problems or ())
        if unmade := [edit.ref for edit in decision.actions if isinstance(edit, EditObject)]:
            problem = f"{some(unmade)} {by_number(unmade, 'keeps', 'keep')} changing"
            faults.append(Reason("WriteAltered", problem, "look for a controller that undoes the agent's edit"))
        self._reporter.tried_writes(faults)
        if self._runner.api.dry_run:
            self._reporter.dry_run_ended(decision, self.observer.nodes)
        return decision._replace(faults=[*decision.faults, *faults])

    def decide(self) -> Decision:
        """Observe the cluster, decide, and report the decision. All pods are listed only if it needs them."""
        decision = self._decide(with_pods=False)
        while decision.lacks_pods:
            decision = self._decide(with_pods=True)
        if self.cost is None:
            self.cost = self._runner.clock.monotonic() - self._started
        self.observer.history = decision.history
        self._reporter.decided(decision)
        return decision

    def _decide(self, *, with_pods: bool) -> Decision:
        snapshot = self.observer.snapshot(self._task_refusals, with_pods=with_pods)
        return decide(self._desired, snapshot, self._runner.clock.now())

    def _apply_decisions(self) -> Decision:
        """Decide and apply to the end. A dry run validates the edits, and stops where a drain would begin."""
        last_rounds = _LAST_ROUNDS
        while True:
            decision = self.decide()
            edits = [action for action in decision.actions if isinstance(action, EditObject | EditNode)]
            is_over = self._runner.api.dry_run or self._runner.out_of_time
            if is_over:
                last_rounds -= 1
            may_go_on = self.applier.apply(edits if is_over else decision.actions)
            must_end = is_over and (not edits or last_rounds == 0)
            is_last = must_end or not decision.requeue_at
            are_tasks_due = is_last or not edits
            if are_tasks_due and not decision.refusals:
                self._run_tasks_once()
            if is_last:
                return decision
            if not may_go_on:  # this matters most after a cordon, as the scheduler may be binding a pod
                self._runner.pause()

    def _run_tasks_once(self) -> None:
        if self._task_problems is not None:
            return
        api, answers = self._runner.api, self._agent.answers
        problems = [*scheduler.run(api, self._desired), *queues.run(self._runner, self._desired)]
        if answers.upload_problems is None:
            answers.upload_problems = list(cloudpak.upload(self._desired, self._runner, self._agent.credentials))
        self._task_problems = [*problems, *answers.upload_problems]
        self._reporter.tried_writes(self._task_problems)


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


def log_failure(error: Exception) -> None:
    """Log what has broken a run off. Only a bug gets a traceback."""
    if isinstance(error, Superseded):
        log.info("%s", Reason("Superseded", f"stopping: {error}"))
    else:
        log.error("%s", _failure(error), exc_info=not isinstance(error, Refused | ApiError))


def _failure(error: Exception) -> Reason:
    if isinstance(error, Refused):
        return error.reason
    if isinstance(error, ApiError):
        return Reason("ApiError", str(error))
    return Reason("AgentCrashed", f"the run crashed with {error!r}", "report it as a bug, with the agent's log")


def _brakes(state: Json | None) -> list[str | None]:
    """Return what `gpugen pause` and `gpugen resume` have written."""
    return [dig(state, "metadata", "annotations", key) for key in (names.PAUSED_ANNOTATION, names.RESUMED_ANNOTATION)]

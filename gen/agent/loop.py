"""Makes one run after another, and rests in between. Every run starts afresh from what is stored on the cluster."""

import collections
import contextlib
import math
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path

from ..core.desired import Desired
from ..core.kube import names
from ..core.kube.documents import dig
from .api import METADATA_ONLY, ApiError
from .reporter import Reporter
from .run import Answers, make_run
from .runner import Runner

_RESTS_PER_COST = 100
"""A rest lasts so many times as long as reading the cluster and deciding did, which keeps a large cluster cheap."""
_POLLS_PER_LOOK = 3
_BRAKES = (names.PAUSED_ANNOTATION, names.RESUMED_ANNOTATION)


class Loop:
    def __init__(self, desired: Desired, runner: Runner, credentials: Path | None, ready: Path | None) -> None:
        """Prepare the loop. The file `ready` is to exist while the pod is ready."""
        self._desired, self._runner, self._credentials, self._ready = desired, runner, credentials, ready
        self._clock = runner.clock
        self._reporter = Reporter(runner.api, runner.clock, desired, on_health=self._set_ready)
        self._answers = Answers(self._clock.monotonic())
        self._costs: collections.deque[float] = collections.deque(maxlen=3)
        self._backoff = runner.pace.rest
        if not desired.scheduled:  # no later run would finish a drain
            runner.pace = runner.pace._replace(run_for=math.inf)

    def run(self, until: Callable[[], bool]) -> None:
        """Make runs until the condition holds. A pause or a resume ends a rest, and has everyone asked again."""
        self._set_ready(False)
        while not until():
            brakes = self._read_brakes()
            rest = self._run_once()
            rest_ends = self._clock.monotonic() + rest
            while self._clock.monotonic() < rest_ends and not until():
                self._clock.sleep(_POLLS_PER_LOOK * self._runner.pace.poll)
                if self._has_changed(brakes):
                    self._answers = Answers(self._clock.monotonic())
                    break

    def _run_once(self) -> float:
        """Make a run, and return for how many seconds to rest. The rest grows with each run in a row that breaks."""
        if self._clock.monotonic() - self._answers.since >= names.LONGEST_REST_SECONDS:
            self._answers = Answers(self._clock.monotonic())
        try:
            ending = make_run(self._desired, self._runner, self._reporter, self._credentials, self._answers)
        except Exception:  # `make_run` has reported it
            self._set_ready(False)
            rest, self._backoff = self._backoff, min(2 * self._backoff, names.LONGEST_REST_SECONDS)
            return rest
        self._backoff = self._runner.pace.rest
        self._costs.append(ending.cost)
        self._set_ready(ending.has_succeeded)
        if not self._desired.scheduled:
            return math.inf
        if ending.decision.requeue_at:
            return 0
        # The least of the recent costs, so that one slow answer does not make a small cluster wait like a large one.
        rest = min(max(self._runner.pace.rest, _RESTS_PER_COST * min(self._costs)), names.LONGEST_REST_SECONDS)
        if ending.decision.opens_at:
            rest = min(rest, (ending.decision.opens_at - self._clock.now()).total_seconds())
        self._reporter.rests_until(self._clock.now() + timedelta(seconds=rest))
        return rest

    def _read_brakes(self) -> list[str | None] | None:
        """Return what `gpugen pause` and `gpugen resume` have written, or None if it cannot be read."""
        with contextlib.suppress(ApiError):
            state = self._runner.api.transport.send("GET", self._desired.state.path, None, METADATA_ONLY)
            return [dig(state, "metadata", "annotations", key) for key in _BRAKES]
        return None

    def _has_changed(self, brakes: list[str | None] | None) -> bool:
        """Return whether the brakes are different now, or can be read again after an outage."""
        return self._read_brakes() not in (None, brakes)

    def _set_ready(self, is_ready: bool) -> None:
        if not self._ready:
            return
        if is_ready:
            self._ready.touch()
        else:
            self._ready.unlink(missing_ok=True)

"""One run: observe, decide and apply until nothing moves or time is up, and then do the tasks."""

import logging
from datetime import UTC, datetime
from pathlib import Path

from ..core import ownership, queue
from ..core.actions import EditNode, EditObject
from ..core.decide import Decision, decide
from ..core.desired import Desired
from ..core.reasons import Reason, Refused, some
from ..core.states import NEEDS_A_PERSON, State
from .applier import Applier
from .observer import Observer
from .runner import Runner
from .tasks import runtimes, scheduler

log = logging.getLogger(__name__)

_LAST_ROUNDS = 5
"""How many decisions are still made, for their harmless edits alone, once time is up."""


def run(desired: Desired, runner: Runner, credentials: Path | None) -> tuple[list[Reason], list[str]]:
    """Return the problems that need a person, and the nodes that a later run will carry on with."""
    decision = _Loop(desired, runner).run()
    if decision.refusals or any(status.state is State.FAILED for status in decision.nodes.values()):
        return decision.problems, decision.unfinished
    scheduler.run(runner.api, desired)
    return [*decision.problems, *runtimes.upload(desired, runner, credentials)], decision.unfinished


class _Loop:
    def __init__(self, desired: Desired, runner: Runner) -> None:
        self._desired, self._runner = desired, runner
        self._observer = Observer(runner.api, desired, runner.pace.poll)
        self._applier = Applier(runner, self._observer)
        read = {ref: runner.api.find(ref.path) for ref in scheduler.needed(desired)}
        self._task_refusals = list(scheduler.refusals(desired, read))
        self._told: set[tuple[object, ...]] = set()

    def run(self) -> Decision:
        """Return the last decision. A dry run validates the edits, and stops where a drain would begin."""
        runner, last_rounds = self._runner, _LAST_ROUNDS
        while True:
            decision = self._decide()
            is_over = runner.api.dry_run or runner.out_of_time
            last_rounds -= is_over
            actions = [each for each in decision.actions if not is_over or isinstance(each, EditObject | EditNode)]
            may_go_on = self._applier.apply(actions)
            self._tell(decision)
            if not decision.requeue_at or (is_over and not (actions and last_rounds)):
                break
            if not may_go_on:  # above all after a cordon, as the scheduler may be binding a pod just then
                runner.pause()
        if unmade := [edit.ref for edit in actions if isinstance(edit, EditObject)]:
            raise Refused("WriteAltered", f"{some(unmade)} keeps changing. Look for a controller that rewrites it.")
        return self._rehearsed(decision) if runner.api.dry_run else decision

    def _decide(self) -> Decision:
        with_pods = False
        while True:
            snapshot = self._observer.snapshot(self._task_refusals, with_pods=with_pods)
            decision = decide(self._desired, snapshot, datetime.now(UTC))
            if not (with_pods := decision.lacks_pods):
                return decision

    def _tell(self, decision: Decision) -> None:
        """Log what each node waits for, once for each wait."""
        for name, (state, _, reason, since, _) in decision.nodes.items():
            is_news = reason and reason != queue.TURN and state not in NEEDS_A_PERSON
            if is_news and (name, reason, since) not in self._told and not decision.refusals:
                self._told.add((name, reason, since))
                log.log(logging.WARNING if state is State.UP_TO_DATE else logging.INFO, "%s: %s", name, reason)
        for refusal in decision.refusals if decision.requeue_at and not decision.actions else ():
            if refusal not in self._told:
                self._told.add(refusal)
                log.info("waiting: %s", refusal)

    def _rehearsed(self, decision: Decision) -> Decision:
        """Log what a real run would go on to do, and return the decision without those nodes."""
        verb = "evict" if self._desired.rollout.evicts else "wait for"
        for name in decision.unfinished if not decision.refusals else ():
            node, status = self._observer.nodes[name], decision.nodes[name]
            assert status.target
            phrases = [f"would drain for {status.target.change}"] if status.target.change else []
            phrases += [f"{verb} pod {pod}" for pod in status.pods]
            if node.rollout:
                phrases.insert(0, f"would carry on from state {status.state}")
            else:
                phrases.append(f"would then be {ownership.described(node, status.target.applied_to(node))}")
            log.info("%s: %s", name, Reason("WouldDrain" if status.target.change else "WouldEdit", "; ".join(phrases)))
        return decision._replace(nodes={n: s for n, s in decision.nodes.items() if s.state in NEEDS_A_PERSON})

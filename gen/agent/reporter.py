"""Reports on a run: in the log for people, and on the Lease `gpugen-status` for `gpugen status` and for alerts.

A Lease is the one object whose content kube-state-metrics exports on every monitoring stack. Its `holderIdentity` lists
the cluster's conditions, and `changing:POOL` for each pool with work left. Each decision renews it.
"""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple, Self

from ..core.decide import Decision
from ..core.desired import Desired
from ..core.kube import names, records
from ..core.kube.documents import Json, annotations_of, dig
from ..core.kube.nodes import Node
from ..core.kube.reasons import Reason, Refused, some
from ..core.nodes import ownership
from ..core.rollout import drain, queue
from ..core.rollout.states import AT_REST, State
from .api import Api, ApiError, Clock

log = logging.getLogger(__name__)

_REPORT_SECONDS = 60
_MOST_DENIALS = 100
_MOST_FAULTS = 20
_UNHEALTHY = frozenset({"refused", "failed", "stalled"})


class LastRun(NamedTuple):
    """The Lease's record of the present run, or of the last one: the annotation `gpugen/last-run`."""

    digest: str
    started: datetime
    ended: datetime | None = None
    """None while it runs, and if it was stopped or superseded."""
    result: Reason | None = None
    """Its first problem, or else its last line."""
    has_succeeded: bool = False
    trigger: str = ""
    """A digest of what started it, if there is no schedule and it has come to its end."""
    faults: Sequence[Reason] = ()
    """What only a write can find, such as a failed upload."""
    denied: Mapping[str, str] = {}
    """By node, what an admission webhook has said against the agent's edit."""
    next: datetime | None = None
    """When the next run is due, if the agent is resting until then."""

    @classmethod
    def on(cls, lease: Json | None) -> Self | None:
        """Read it from the Lease `gpugen-status`. The next run replaces a damaged one, so that counts as none."""
        annotations = dig(lease, "metadata", "annotations") or {}
        try:
            return records.parse(annotations, names.LAST_RUN_ANNOTATION, names.STATUS, cls.from_json)
        except Refused:
            return None

    @classmethod
    def from_json(cls, run: Json) -> Self:
        return cls(
            digest=str(run["digest"]),
            started=records.moment(run["started"]),
            ended=records.moment(run["ended"]) if "ended" in run else None,
            result=Reason(str(run["result"]), str(run.get("message", ""))) if "ended" in run else None,
            has_succeeded=bool(run.get("succeeded")),
            trigger=str(run.get("trigger", "")),
            faults=[Reason(str(code), str(message)) for code, message in run.get("faults", ())],
            denied={name: str(message) for name, message in run.get("denied", {}).items()},
            next=records.moment(run["next"]) if "next" in run else None,
        )

    def to_json(self) -> Json:
        run = records.plain(self)
        run["succeeded"] = run.pop("has_succeeded", False)
        run["faults"] = [(fault.code, fault.message) for fault in self.faults]
        if self.result:
            run["result"], run["message"] = self.result.code, self.result.message
        return run

    def added_to(self, decision: Decision) -> Decision:
        """Return the decision with this run's denied nodes and faults added. Both must be of the same desired state."""
        blocked = {
            name: decision.nodes[name]._replace(state=State.BLOCKED, reason=Reason("WriteDenied", self.denied[name]))
            for name in self.denied.keys() & decision.unfinished
        }
        return decision._replace(nodes={**decision.nodes, **blocked}, faults=[*decision.faults, *self.faults])


class Reporter:
    def __init__(
        self, api: Api, clock: Clock, desired: Desired, on_health: Callable[[bool], None] = lambda _: None
    ) -> None:
        """Prepare to report. `on_health` is told at each report whether the cluster can do without a person."""
        self._api, self._clock, self._desired, self._on_health = api, clock, desired, on_health
        self._told: set[object] = set()
        self.started()

    def started(self) -> None:
        """Begin a run's report. What the run before has logged is not logged again."""
        self._run = LastRun(self._desired.digest, self._clock.now())
        self._told_before, self._told = self._told, set()
        self._last: Decision | None = None
        self._reported: object = None
        self._reported_at = 0.0
        self._write_faults: Sequence[Reason] | None = None
        """The faults that only writing can find. None until this run has tried those writes."""

    def decided(self, decision: Decision) -> None:
        """Log each new wait and problem, and update the Lease if the conditions have changed or a minute has passed."""
        self._log_news(decision)
        reasons = ((name, status.reason) for name, status in decision.nodes.items() if status.reason)
        denied = [(name, reason.message[:500]) for name, reason in reasons if reason.code == "WriteDenied"]
        self._last, self._run = decision, self._run._replace(denied=dict(denied[:_MOST_DENIALS]))
        news = decision.conditions, decision.history.edited, len(denied)
        if news != self._reported or self._clock.monotonic() - self._reported_at > _REPORT_SECONDS:
            self._reported, self._reported_at = news, self._clock.monotonic()
            self._publish()

    def tried_writes(self, faults: Sequence[Reason]) -> None:
        """Note the faults that no decision can find, such as a failed upload. The next report has them."""
        self._write_faults, self._reported = faults, None

    def ended(self, lines: Sequence[Reason], *, has_succeeded: bool, trigger: str = "") -> None:
        """Log a run's last lines, and put the first of them on the Lease as its result."""
        if self._is_news(tuple(lines)):
            for line in dict.fromkeys(lines):
                log.log(logging.INFO if has_succeeded else logging.ERROR, "%s", line)
        self._run = self._run._replace(has_succeeded=has_succeeded, trigger=trigger)
        self._end_with(lines[0])

    def broke_off(self, failure: Reason) -> None:
        self.tried_writes([failure])
        with self._api.impatient():
            self._end_with(failure)

    def rests_until(self, moment: datetime) -> None:
        self._run = self._run._replace(next=moment)
        self._publish()

    def dry_run_ended(self, decision: Decision, nodes: dict[str, Node]) -> None:
        """Log what a real run would go on to do where a dry run stops."""
        if decision.refusals:
            return
        for name in decision.unfinished:
            node, status = nodes[name], decision.nodes[name]
            assert status.target
            change, after = status.target.change, status.target.applied_to(node)
            phrases = [f"would carry on from state {status.state}"] if node.rollout else []
            phrases += [f"would drain for {change}"] if change else []
            evicted = drain.movable((status.target.governed_by or self._desired).rollout, status.pods)
            phrases += [f"{'evict' if pod in evicted else 'wait for'} pod {pod}" for pod in status.pods]
            phrases += [f"would then be {ownership.described(node, after)}"] if after != node else []
            if phrases:
                log.info("%s: %s", name, Reason("WouldDrain" if change else "WouldEdit", "; ".join(phrases)))

    def _log_news(self, decision: Decision) -> None:
        if not decision.refusals:
            waits: dict[Reason, list[str]] = {}
            for name, (state, _, reason, since, _) in sorted(decision.nodes.items()):
                if reason and reason != queue.TURN and state not in AT_REST and self._is_news((name, reason, since)):
                    waits.setdefault(reason, []).append(name)
            for reason, nodes in waits.items():
                log.info("%s: %s", some(nodes), reason)
        elif decision.requeue_at and not decision.actions:
            for refusal in filter(self._is_news, decision.refusals):
                log.info("waiting: %s", refusal)
        for reason in filter(self._is_news, decision.withheld):
            log.info("%s", reason)
        if decision.requeue_at and not (decision.refusals or self._api.dry_run):  # the run's last lines may be far off
            for problem in filter(self._is_news, decision.problems):
                log.error("%s", problem)

    def _is_news(self, fact: object) -> bool:
        is_news = fact not in self._told and fact not in self._told_before
        self._told.add(fact)
        return is_news

    def _end_with(self, result: Reason) -> None:
        self._run = self._run._replace(ended=self._clock.now(), result=_shortened(result))
        self._publish()

    def _faults(self, earlier: LastRun | None) -> list[Reason]:
        """Return the faults that `gpugen status` cannot find by reading.

        The last run's are repeated until this run has tried the same writes. Otherwise each run would reset the alert.
        """
        faults = [fault for fault in self._last.faults if fault.code == "UndoForbidden"] if self._last else []
        if self._write_faults is not None:
            faults += self._write_faults
        elif earlier and earlier.digest == self._desired.digest:
            faults += earlier.faults
        return list(dict.fromkeys(map(_shortened, faults)))[:_MOST_FAULTS]

    def _changing_pools(self) -> Iterator[str]:
        if self._last and self._last.has_work_left:
            targets = (self._last.nodes[name].target for name in self._last.unfinished)
            yield from (f"changing:{target.pool.name}" for target in targets if target and target.pool)

    def _publish(self) -> None:
        """Write the Lease. A dry run never does, so that it clears no alert. A failure is no reason to stop."""
        if self._api.dry_run:
            return
        try:
            self._api.edit_own(self._desired.status, self._write_report)
        except ApiError as error:
            log.warning("could not report on the Lease %s: %s", names.STATUS, error)

    def _write_report(self, lease: Json) -> None:
        spec, annotations = lease.setdefault("spec", {}), annotations_of(lease)
        faults = self._faults(LastRun.on(lease))
        records.write(annotations, names.LAST_RUN_ANNOTATION, self._run._replace(faults=faults).to_json())
        conditions = {"failed"} if faults else set()
        if self._last:
            records.write(annotations, names.HISTORY_ANNOTATION, records.plain(self._last.history))
            spec["renewTime"] = self._clock.now().strftime("%Y-%m-%dT%H:%M:%S.%fZ")
            conditions.update(self._last.conditions, self._changing_pools())
        if self._last or faults:
            spec["holderIdentity"] = ",".join(sorted(conditions)) or "ok"
            self._on_health(_UNHEALTHY.isdisjoint(conditions))


def _shortened(reason: Reason) -> Reason:
    return Reason(reason.code, reason.message[:1000])

"""Reports on a run: in the log for people, and on the Lease `gpugen-status` for `gpugen status` and for alerts.

A Lease is the one object whose content kube-state-metrics exports on every monitoring stack. Its `holderIdentity` lists
the cluster's conditions, and `changing:POOL` for each pool with work left. Each decision renews it.
"""

import contextlib
import logging
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime

from ..core.decide import Decision
from ..core.desired import Desired
from ..core.kube import names, records
from ..core.kube.documents import Json, annotations_of
from ..core.kube.nodes import Node
from ..core.kube.reasons import Reason, Refused, some
from ..core.nodes import ownership
from ..core.rollout import drain, queue
from ..core.rollout.states import AT_REST
from .api import Api, ApiError
from .clock import Clock

log = logging.getLogger(__name__)

_REPORT_SECONDS = 60
_MOST_DENIALS = 100
_MOST_FAULTS = 20
_UNHEALTHY = frozenset({"refused", "failed", "stalled"})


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
        self._run: Json = {"digest": self._desired.digest, "started": self._timestamp()}
        self._told_before, self._told = self._told, set()
        self._last: Decision | None = None
        self._reported: object = None
        self._reported_at = 0.0
        self._write_faults: Sequence[Reason] | None = None
        """The faults that only writing can find. None until this run has tried those writes."""

    def decided(self, decision: Decision) -> None:
        """Log each new wait and problem, and update the Lease if the conditions have changed or a minute has passed."""
        waits: dict[Reason, list[str]] = {}
        statuses = {} if decision.refusals else decision.nodes
        for name, (state, _, reason, since, _) in sorted(statuses.items()):
            if reason and reason != queue.TURN and state not in AT_REST and self._is_news((name, reason, since)):
                waits.setdefault(reason, []).append(name)
        for reason, nodes in waits.items():
            log.info("%s: %s", some(nodes), reason)
        awaited = decision.refusals if decision.requeue_at and not decision.actions else ()
        for reason in filter(self._is_news, (*awaited, *decision.withheld)):
            log.info("waiting: %s" if reason in awaited else "%s", reason)
        if decision.requeue_at and not (decision.refusals or self._api.dry_run):  # the run's last lines may be far off
            for problem in filter(self._is_news, decision.problems):
                log.error("%s", problem)

        reasons = ((name, status.reason) for name, status in decision.nodes.items() if status.reason)
        denied = [(name, reason.message[:500]) for name, reason in reasons if reason.code == "WriteDenied"]
        self._run["denied"] = dict(denied[:_MOST_DENIALS])  # `gpugen status` cannot find these by reading
        self._last, news = decision, (decision.conditions, decision.history.edited, len(denied))
        if news != self._reported or self._clock.monotonic() - self._reported_at > _REPORT_SECONDS:
            self._reported, self._reported_at = news, self._clock.monotonic()
            self._publish()

    def tried_writes(self, faults: Sequence[Reason]) -> None:
        """Note the faults that no decision can find, such as a failed upload. The next report has them."""
        self._write_faults, self._reported = faults, None

    def ended(self, lines: Sequence[Reason], *, has_succeeded: bool) -> None:
        """Log a run's last lines, and put the first of them on the Lease as its result."""
        if self._is_news(tuple(lines)):
            for line in lines:
                log.log(logging.INFO if has_succeeded else logging.ERROR, "%s", line)
        self._end_with(lines[0])

    def broke_off(self, failure: Reason) -> None:
        self.tried_writes([failure])
        self._end_with(failure)

    def rests_until(self, moment: datetime) -> None:
        self._run["next"] = moment.isoformat(timespec="seconds")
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

    def _end_with(self, result: Reason) -> None:
        self._run |= {"ended": self._timestamp(), "result": result.code, "message": result.message[:1000]}
        self._publish()

    def _is_news(self, fact: object) -> bool:
        is_news = fact not in self._told and fact not in self._told_before
        self._told.add(fact)
        return is_news

    def _faults(self, lease: Json) -> list[Reason]:
        """Return the faults that `gpugen status` cannot find by reading.

        The last run's are repeated until this run has tried the same writes. Otherwise each run would reset the alert.
        """
        forbidden = [fault for fault in self._last.faults if fault.code == "UndoForbidden"] if self._last else []
        found = self._write_faults
        if found is None:
            with contextlib.suppress(Refused):  # a damaged record is replaced
                found = records.parse(annotations_of(lease), names.LAST_RUN_ANNOTATION, names.STATUS, self._inherited)
        faults = dict.fromkeys(Reason(fault.code, fault.message[:1000]) for fault in (*forbidden, *(found or ())))
        return list(faults)[:_MOST_FAULTS]

    def _inherited(self, run: Json) -> list[Reason]:
        """Return the faults in a run's record, if that run had the same desired state."""
        faults = run.get("faults", ()) if run["digest"] == self._desired.digest else ()
        return [Reason(str(code), str(message)) for code, message in faults]

    def _changing_pools(self) -> Iterator[str]:
        if self._last and self._last.has_work_left:
            targets = (self._last.nodes[name].target for name in self._last.unfinished)
            yield from (f"changing:{target.pool.name}" for target in targets if target and target.pool)

    def _publish(self) -> None:
        """Write the Lease. A dry run never does, so that it clears no alert. A failure is no reason to stop."""

        def change(lease: Json) -> None:
            spec, faults = lease.setdefault("spec", {}), self._faults(lease)
            stored = [(fault.code, fault.message) for fault in faults]
            records.write(annotations_of(lease), names.LAST_RUN_ANNOTATION, self._run | {"faults": stored})
            if self._last:
                records.write(annotations_of(lease), names.HISTORY_ANNOTATION, records.plain(self._last.history))
            if self._last or faults:
                conditions = set(self._last.conditions if self._last else ())
                if faults:
                    conditions.add("failed")
                spec["holderIdentity"] = ",".join(sorted({*conditions, *self._changing_pools()})) or "ok"
                self._on_health(_UNHEALTHY.isdisjoint(conditions))
            if self._last:
                spec["renewTime"] = self._clock.now().strftime("%Y-%m-%dT%H:%M:%S.%fZ")

        try:
            if not self._api.dry_run:
                self._api.edit_own(self._desired.status, change)
        except ApiError as error:
            log.warning("could not report on the Lease %s: %s", names.STATUS, error)

    def _timestamp(self) -> str:
        return self._clock.now().isoformat(timespec="seconds")

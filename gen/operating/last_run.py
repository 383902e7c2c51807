"""The agent's report of its last run, and the problems that only a run can find, as it alone writes."""

from __future__ import annotations

from datetime import datetime
from typing import NamedTuple

from ..core import names, records
from ..core.decide import Decision
from ..core.documents import Json, dig
from ..core.reasons import Reason, Refused
from ..core.states import State

_FOUND_BY_WRITING = ("ApiError", "UploadFailed", "WriteAltered", "UndoForbidden")


class LastRun(NamedTuple):
    digest: str
    started: datetime
    ended: datetime | None
    """None while it runs, and if it was stopped or gave way to another."""
    result: Reason | None
    """Its first problem, or else its last line."""
    conditions: list[str]
    """Those of its latest decision, on which the alerts rest."""
    denied: dict[str, str]
    """By node, what an admission webhook has said against the agent's edit."""

    @classmethod
    def on(cls, lease: Json | None) -> LastRun | None:
        """Read it from the Lease `gpugen-status`. The next run replaces a damaged one, so that counts as none."""

        def convert(run: Json) -> LastRun:
            ended = records.moment(run["ended"]) if "ended" in run else None
            result = Reason(str(run["result"]), str(run.get("message", ""))) if ended else None
            conditions = str(dig(lease, "spec", "holderIdentity")).split(",")
            denied = {name: str(message) for name, message in run.get("denied", {}).items()}
            return cls(str(run["digest"]), records.moment(run["started"]), ended, result, conditions, denied)

        try:
            annotations = dig(lease, "metadata", "annotations") or {}
            return records.parse(annotations, names.LAST_RUN_ANNOTATION, names.STATUS, convert)
        except Refused:
            return None

    def added_to(self, decision: Decision, namespace: str) -> Decision:
        """Return a decision on this run's desired state, with what the run has found and reading cannot."""
        blocked = {
            name: decision.nodes[name]._replace(state=State.BLOCKED, reason=Reason("WriteDenied", self.denied[name]))
            for name in self.denied.keys() & decision.unfinished
        }
        decision = decision._replace(nodes={**decision.nodes, **blocked})
        if not self.result:
            if "failed" not in self.conditions or decision.problems:
                return decision
            message = (
                "the run that is under way reports a failure that only it can see. Its log "
                f"names the cause when it ends: `oc get jobs -n {namespace}`."
            )
            return _with_fault(decision, Reason("Unfinished", message))
        if self.result.code not in _FOUND_BY_WRITING or self.result in decision.problems:
            return decision
        return _with_fault(decision, self.result)


def _with_fault(decision: Decision, fault: Reason) -> Decision:
    return decision._replace(faults=[*decision.faults, fault])

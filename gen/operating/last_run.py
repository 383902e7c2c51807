"""Reads the agent's report of its last run. It has the problems that show only when the agent writes."""

from __future__ import annotations

from datetime import datetime
from typing import NamedTuple

from ..core import names, records
from ..core.decide import Decision
from ..core.documents import Json, dig
from ..core.reasons import Reason, Refused
from ..core.states import State


class LastRun(NamedTuple):
    digest: str
    started: datetime
    ended: datetime | None
    """None while it runs, and if it was stopped or superseded."""
    result: Reason | None
    """Its first problem, or else its last line."""
    faults: list[Reason]
    """What only a write can find, such as a failed upload."""
    denied: dict[str, str]
    """By node, what an admission webhook has said against the agent's edit."""

    @classmethod
    def on(cls, lease: Json | None) -> LastRun | None:
        """Read it from the Lease `gpugen-status`. The next run replaces a damaged one, so that counts as none."""

        def convert(run: Json) -> LastRun:
            ended = records.moment(run["ended"]) if "ended" in run else None
            result = Reason(str(run["result"]), str(run.get("message", ""))) if ended else None
            faults = [Reason(str(code), str(message)) for code, message in run.get("faults", ())]
            denied = {name: str(message) for name, message in run.get("denied", {}).items()}
            return cls(str(run["digest"]), records.moment(run["started"]), ended, result, faults, denied)

        try:
            annotations = dig(lease, "metadata", "annotations") or {}
            return records.parse(annotations, names.LAST_RUN_ANNOTATION, names.STATUS, convert)
        except Refused:
            return None

    def added_to(self, decision: Decision) -> Decision:
        """Return the decision with this run's denied nodes and faults added. Both must be of the same desired state."""
        blocked = {
            name: decision.nodes[name]._replace(state=State.BLOCKED, reason=Reason("WriteDenied", self.denied[name]))
            for name in self.denied.keys() & decision.unfinished
        }
        return decision._replace(nodes={**decision.nodes, **blocked}, faults=[*decision.faults, *self.faults])

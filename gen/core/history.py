"""What one decision hands to the next about the cluster as a whole. The agent keeps it on the Lease `gpugen-status`."""

from __future__ import annotations

import contextlib
from datetime import datetime
from typing import NamedTuple

from . import names, records
from .documents import Json, dig
from .reasons import Refused


class History(NamedTuple):
    edited: datetime | None = None
    """When the agent last made an edit after which the operators may need a moment."""
    work: str = ""
    """A digest of the work that is left. When it changes, there has been progress."""
    stuck: float = 0
    """For how many seconds that work has been allowed to run, and has stayed the same."""
    counted: datetime | None = None
    """Up to when `stuck` was counted. None if no work was allowed then."""

    @classmethod
    def on(cls, lease: Json | None) -> History:
        """Read it from the Lease. A damaged one is no reason to stop, as only reports depend on it."""

        def convert(record: Json) -> History:
            edited, counted = (record.get(key) and records.moment(record[key]) for key in ("edited", "counted"))
            return cls(edited, str(record.get("work", "")), float(record.get("stuck", 0)), counted)

        annotations = dig(lease, "metadata", "annotations") or {}
        with contextlib.suppress(Refused):
            return records.parse(annotations, names.HISTORY_ANNOTATION, names.STATUS, convert) or cls()
        return cls()

    def after(self, now: datetime, work: str, *, is_allowed: bool, edits: bool) -> History:
        """Return the history with one more decision in it."""
        passed = (now - self.counted).total_seconds() if self.counted and is_allowed else 0
        stuck = self.stuck + passed if work == self.work else 0
        return History(now if edits else self.edited, work, stuck, now if is_allowed else None)

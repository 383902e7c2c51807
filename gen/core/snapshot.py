"""What is known of a cluster at one moment, and what the last decision has handed on."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from .kube import names, records
from .kube.documents import Json, Ref, dig
from .kube.nodes import Node, Served
from .kube.pods import Pod
from .kube.reasons import Reason, Refused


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


class Answer(NamedTuple):
    """What the API server said to an eviction, real or a dry run."""

    at: datetime
    refusal: str | None


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    nodes: Mapping[str, Node]
    objects: Mapping[Ref, Json | None] = field(default_factory=dict)
    """None for an object that does not exist. Of one that is not listed here, nothing is known."""
    forbidden: Collection[Ref] = ()
    """The objects that the agent was not allowed to read. Other observers leave this empty."""
    pods: Mapping[str, Sequence[Pod]] = field(default_factory=dict)
    """By node, where known. Those of a node in a rollout must have been listed after the node was read."""
    evictions: Mapping[str, Answer] = field(default_factory=dict)
    """The last answer about each pod, by its uid."""
    denials: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By node, what was said of each write that an admission webhook has denied or altered in this run."""
    dra: Mapping[str, Served] = field(default_factory=dict)
    """By node, what a DRA driver offers there."""
    history: History | None = None
    """The last decision's. Without it, the one that is stored among `objects` is used."""
    task_refusals: Sequence[Reason] = ()
    """The reasons for which the agent's tasks refuse the desired state."""
    watched_for: float = 0
    """For how many seconds the observer has been watching the cluster."""

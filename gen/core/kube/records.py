"""The records that the agent keeps on a cluster. Every release reads them, so their formats are frozen.

New state needs a new annotation: earlier releases take a record with an unknown field for damaged.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from datetime import datetime
from enum import StrEnum
from typing import Any, NamedTuple, TypeVar

from . import names
from .documents import Json, dig
from .reasons import Refused

T = TypeVar("T")

VERSION = 1
NOTE_SECONDS = 60
"""How often a run notes on a waiting node that it is still watching."""


def parse(holder: Mapping[str, str], key: str, owner: str, convert: Callable[[Json], T]) -> T | None:
    """Return a record from annotations or a ConfigMap's data, or None if there is none."""
    if key not in holder:
        return None
    try:
        record = json.loads(holder[key])
        if record.pop("version") == VERSION:
            return convert(record)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        cure = "restore it, or remove it to start afresh"
        raise Refused("RecordDamaged", f"{owner}: the record {key} is damaged", cure) from None
    raise Refused("RecordTooNew", f"{owner}: the record {key} is from a newer gpugen", "render with that release again")


def on(obj: Json) -> Json:
    """Return the record of what the agent wrote on an object that is not a Node. It is empty if there is none."""
    annotations = dig(obj, "metadata", "annotations") or {}
    return parse(annotations, names.OWNED_ANNOTATION, obj["metadata"]["name"], dict) or {}


def write(holder: dict[str, str], key: str, record: Mapping[str, Any]) -> None:
    """Store a record without its empty parts. One with nothing in it is removed."""
    if content := {name: part for name, part in record.items() if part}:
        holder[key] = json.dumps({"version": VERSION, **content}, sort_keys=True, separators=(",", ":"))
    else:
        holder.pop(key, None)


def moment(text: str) -> datetime:
    if not (parsed := datetime.fromisoformat(text)).tzinfo:
        raise ValueError("the time has no zone")
    return parsed


def plain(record: NamedTuple | None) -> Json:
    """Return a record's fields as JSON has them. Times are in whole seconds."""
    fields = record._asdict().items() if record else ()
    return {key: value.isoformat(timespec="seconds") if isinstance(value, datetime) else value for key, value in fields}


class Written(NamedTuple):
    value: str
    before: str | None
    """None if there was no such label or taint."""


class Owned(NamedTuple):
    """What the agent wrote on a node, and the earlier values: the annotation `gpugen/owned`."""

    labels: Mapping[str, Written] = {}
    taints: Mapping[str, Written] = {}
    """By key and effect."""

    @classmethod
    def from_json(cls, record: Json) -> Owned:
        return cls(*({key: Written(**entry) for key, entry in record.get(part, {}).items()} for part in cls._fields))

    def to_json(self) -> Json:
        return {part: {key: entry._asdict() for key, entry in found.items()} for part, found in self._asdict().items()}


class Phase(StrEnum):
    DRAINING = "draining"
    APPLYING = "applying"
    SETTLING = "settling"
    FAILED = "failed"
    DEFERRED = "deferred"


class Progress(NamedTuple):
    """How far a node has come through a disruptive change: the annotation `gpugen/rollout`."""

    phase: Phase
    since: datetime
    """When the present wait began."""
    vendor: str = ""
    previous: str = ""
    """The layout to go back to, if the node fails and its pool is then removed."""
    cordoned: bool = False
    """The node was cordoned before, so it stays so."""
    tainted: bool = False
    """The agent has set the taint that the vendor needs for repartitioning."""
    driver: str = ""
    """The uid of the stale driver pod that is being replaced."""
    repartitioning: bool = False
    """The layout label has been changed, so the operator's verdict counts."""
    resharing: bool = False
    """MPS has been changed."""
    switching: bool = False
    """A label that the operator acts on has been changed."""
    awaiting: str = ""
    """The change for which a deferred or failed node could not be drained, as `Change.to_record` writes it."""

    @classmethod
    def from_json(cls, record: Json) -> Progress:
        parsed: Json = {"phase": Phase(record["phase"]), "since": moment(record["since"])}
        return cls(**record | parsed)

    @property
    def is_relabelled(self) -> bool:
        return self.repartitioning or self.resharing or self.switching

    @property
    def is_unchanged(self) -> bool:
        """Whether nothing but a drain has happened, so that the node can simply be uncordoned."""
        return self.phase is Phase.DRAINING and not (self.is_relabelled or self.driver)


class Wait(NamedTuple):
    """What the agent has seen of a node's present wait: the annotation `gpugen/wait`."""

    seen: datetime
    """When a run last noted that it was watching."""
    uncounted: int = 0
    """The seconds that do not count against the timeout, as no run was watching or the wait was suspended."""
    tolerant: tuple[str, ...] = ()
    """The uids of the pods in the way that tolerate the cordon. Any other such pod is a replacement."""
    emptied: datetime | None = None
    """When those pods were found gone."""

    @classmethod
    def from_json(cls, record: Json) -> Wait:
        emptied = record.get("emptied") and moment(record["emptied"])
        return cls(moment(record["seen"]), int(record.get("uncounted", 0)), tuple(record.get("tolerant", ())), emptied)

    def continued(self, now: datetime, watched_for: float) -> Wait:
        """Return the record as of now, for an observer that has been watching for so many seconds."""
        unwatched = (now - self.seen).total_seconds() - watched_for
        gap = int(unwatched) if unwatched > 2 * NOTE_SECONDS else 0
        return self._replace(seen=now, uncounted=self.uncounted + gap)

    def suspended(self, now: datetime) -> Wait:
        """Return the record as of now, with none of the time since the last note counted."""
        return self._replace(seen=now, uncounted=self.uncounted + int((now - self.seen).total_seconds()))


class Canary(NamedTuple):
    """That a node got a setup ahead of others in its pool: the annotation `gpugen/canary`."""

    setup: str
    at: datetime
    soaks: bool
    """Whether it is one of the canaries that the pool asks for. Any other only holds the pool if it goes down."""

    @classmethod
    def from_json(cls, record: Json) -> Canary:
        return cls(record["setup"], moment(record["at"]), bool(record.get("soaks")))


class Pause(NamedTuple):
    """That drains are paused. One node has a copy: the annotation `gpugen/pause`."""

    namespace: str
    """That of the `gpugen-state` which holds the pause."""
    by: str
    reason: str

    @classmethod
    def from_json(cls, record: Json) -> Pause:
        return cls(str(record["namespace"]), str(record.get("by", "")), str(record.get("reason", "")))

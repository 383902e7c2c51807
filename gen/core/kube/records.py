"""The records that the agent keeps on a cluster.

A format that changes gets a new version, and `migrations.py` opens the earlier one.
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
from .taints import Taint

T = TypeVar("T")

NOTE_SECONDS = 60
"""How often a run notes on a waiting node that it is still watching."""
_SELECTING_KINDS = ("NVIDIADriver", "DeviceConfig")
"""The switches that are no label, but the name of the object of this kind that selects the node."""


def parse(holder: Mapping[str, str], key: str, owner: str, *readers: Callable[[Json], T]) -> T | None:
    """Return a record from annotations or a ConfigMap's data, or None if there is none.

    There is one reader for each version of its format, from version 1.
    """
    if key not in holder:
        return None
    try:
        record = json.loads(holder[key])
        reader = dict(enumerate(readers, start=1)).get(record.pop("version"))
        if reader:
            return reader(record)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        cure = "restore it, or remove it to start afresh"
        raise Refused("RecordDamaged", f"{owner}: the record {key} is damaged", cure) from None
    raise Refused("RecordTooNew", f"{owner}: the record {key} is from a newer gpugen", "render with that release again")


def on(obj: Json) -> Json:
    """Return the record of what the agent wrote on an object that is not a Node. It is empty if there is none."""
    annotations = dig(obj, "metadata", "annotations") or {}
    return parse(annotations, names.OWNED_ANNOTATION, obj["metadata"]["name"], dict) or {}


def write(holder: dict[str, str], key: str, record: Mapping[str, Any]) -> None:
    """Store a record without its empty parts. One with nothing in it is removed. The version is 1 unless it says."""
    if content := {name: part for name, part in record.items() if part}:
        holder[key] = json.dumps({"version": 1, **content}, sort_keys=True, separators=(",", ":"))
    else:
        holder.pop(key, None)


def moment(text: str) -> datetime:
    parsed = datetime.fromisoformat(text)
    if not parsed.tzinfo:
        raise ValueError("the time has no zone")
    return parsed


def plain(record: NamedTuple | None) -> Json:
    """Return a record's fields as JSON has them. Times are in whole seconds."""
    fields = record._asdict() if record else {}
    return {name: _plain_value(value) for name, value in fields.items() if value}


def _plain_value(value: object) -> object:
    return value.isoformat(timespec="seconds") if isinstance(value, datetime) else value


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
        labels = {key: Written(**entry) for key, entry in record.get("labels", {}).items()}
        taints = {identity: Written(**entry) for identity, entry in record.get("taints", {}).items()}
        return cls(labels, taints)

    def to_json(self) -> Json:
        labels = {key: written._asdict() for key, written in self.labels.items()}
        taints = {identity: written._asdict() for identity, written in self.taints.items()}
        return {"labels": labels, "taints": taints}


class Aspect(StrEnum):
    """A part of a node's configuration that only changes on a drained node, as pods may stop or lose their GPUs.

    Each has a field of `Change`, in this order. `nodes/targets.py` finds its changes, and `rollout/verification.py`
    waits to see them done.
    """

    LAYOUT = "layout"
    MPS = "mps"
    TAINTS = "taints"
    SWITCHES = "switches"
    """The labels by which an operator starts, stops or replaces its operands."""
    DRIVER = "driver"


class Change(NamedTuple):
    """What a node is drained for: the new value of each aspect that changes. It is false if none does."""

    layout: str | None = None
    """The new layout, if it changes. Empty for whole GPUs, where no name is known for them."""
    mps: str | None = None
    """The new MPS config, if it changes. Empty if MPS ends."""
    evicting: tuple[Taint, ...] = ()
    """The new NoExecute taints."""
    switched: tuple[tuple[str, str | None], ...] = ()
    """The new value of each switch that changes. None stands for the operator's default."""
    driver: str | None = None
    """The version of the new driver, if the version or its settings change. Empty for the operator's own."""

    @classmethod
    def from_json(cls, change: Json) -> Change:
        return cls(
            layout=change.get(Aspect.LAYOUT),
            mps=change.get(Aspect.MPS),
            evicting=tuple(map(Taint.from_json, change.get(Aspect.TAINTS, ()))),
            switched=tuple(sorted(change.get(Aspect.SWITCHES, {}).items())),
            driver=change.get(Aspect.DRIVER),
        )

    def to_json(self) -> Json:
        values = {
            Aspect.LAYOUT: self.layout,
            Aspect.MPS: self.mps,
            Aspect.TAINTS: [taint.to_json() for taint in self.evicting],
            Aspect.SWITCHES: dict(self.switched),
            Aspect.DRIVER: self.driver,
        }
        return {aspect.value: values[aspect] for aspect in self.aspects}

    @property
    def aspects(self) -> frozenset[Aspect]:
        return frozenset(aspect for aspect, value in zip(Aspect, self, strict=True) if value not in (None, ()))

    @property
    def repartitions(self) -> bool:
        return self.layout is not None

    @property
    def resets_gpus(self) -> bool:
        """Whether the operator stops its own users of the GPUs for it, as no process may hold them."""
        return self.repartitions or self.driver is not None

    @property
    def reshares(self) -> bool:
        return self.mps is not None

    def __bool__(self) -> bool:
        return self != _NO_CHANGE

    def __str__(self) -> str:
        phrases = []
        if self.driver is not None:
            phrases.append(f"driver {self.driver}" if self.driver else "the operator's own driver")
        if self.repartitions:
            phrases.append(f"layout {self.layout}")
        if self.reshares:
            phrases.append(f"MPS config {self.mps}" if self.mps else "the end of MPS")
        phrases += [f"taint {taint}" for taint in self.evicting]
        phrases += [_switch_phrase(key, value) for key, value in self.switched]
        return ", ".join(phrases)


_NO_CHANGE = Change()


def _switch_phrase(key: str, value: str | None) -> str:
    if key in _SELECTING_KINDS:
        return f"{key} {value}" if value else f"no {key}"
    return f"label {key} back to its default" if value is None else f"label {key}={value}"


class Step(StrEnum):
    """What a node in a rollout is doing. Users' scripts read it, as the record's `phase`."""

    DRAIN = "draining"
    """All that comes before the node gets its new labels."""
    APPLY = "applying"
    VERIFY = "settling"
    DEFERRED = "deferred"
    FAILED = "failed"


class Wait(NamedTuple):
    """What the agent has seen since a node's step began."""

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
        emptied = moment(record["emptied"]) if record.get("emptied") else None
        return cls(moment(record["seen"]), int(record.get("uncounted", 0)), tuple(record.get("tolerant", ())), emptied)

    def continued(self, now: datetime, watched_for: float) -> Wait:
        """Return the record as of now, for an observer that has been watching for so many seconds."""
        unwatched = (now - self.seen).total_seconds() - watched_for
        gap = int(unwatched) if unwatched > 2 * NOTE_SECONDS else 0
        return self._replace(seen=now, uncounted=self.uncounted + gap)

    def suspended(self, now: datetime) -> Wait:
        """Return the record as of now, with none of the time since the last note counted."""
        return self._replace(seen=now, uncounted=self.uncounted + int((now - self.seen).total_seconds()))


class RolloutRecord(NamedTuple):
    """How far a node has come through a disruptive change: the annotation `gpugen/rollout`, version 2."""

    step: Step
    since: datetime
    """When the step began. A failure keeps the time of the step that failed."""
    wait: Wait
    vendor: str = ""
    change: Change = Change()
    """The change for which a deferred or failed node could not be drained, or that is due again after its repair."""
    applied: frozenset[Aspect] = frozenset()
    """The aspects that have been written to the node, and so have to be verified."""
    stale_driver_pod: str = ""
    """The uid of the driver pod that is being replaced."""
    stale_operand: str = ""
    """The uid of the pod that has failed at the node's layout, and is replaced for a new attempt."""
    previous: str = ""
    """The layout to go back to, if the node fails and its pool is then removed."""
    cordoned: bool = False
    """The node was cordoned before, so it stays so."""
    tainted: bool = False
    """The agent has set the taint that the vendor needs for repartitioning."""

    @classmethod
    def from_json(cls, record: Json) -> RolloutRecord:
        fields: Json = {
            **record,
            "step": Step(record["phase"]),
            "since": moment(record["since"]),
            "wait": Wait.from_json(record["wait"]),
            "change": Change.from_json(record.get("change", {})),
            "applied": frozenset(map(Aspect, record.get("applied", ()))),
            "stale_driver_pod": record.get("staleDriverPod", ""),
            "stale_operand": record.get("staleOperand", ""),
        }
        return cls(**{name: fields[name] for name in cls._fields if name in fields})

    def to_json(self) -> Json:
        return {
            "version": 2,
            "phase": self.step,
            "since": self.since.isoformat(timespec="seconds"),
            "wait": plain(self.wait),
            "vendor": self.vendor,
            "change": self.change.to_json(),
            "applied": sorted(self.applied),
            "staleDriverPod": self.stale_driver_pod,
            "staleOperand": self.stale_operand,
            "previous": self.previous,
            "cordoned": self.cordoned,
            "tainted": self.tainted,
        }

    @property
    def is_relabelled(self) -> bool:
        """Whether the node has got a label that its operator acts on."""
        return bool(self.applied - {Aspect.TAINTS})

    @property
    def is_unchanged(self) -> bool:
        """Whether nothing but a drain has happened, so that the node can simply be uncordoned."""
        return self.step is Step.DRAIN and not (self.is_relabelled or self.stale_driver_pod)


class Canary(NamedTuple):
    """That a node got a setup ahead of others in its pool: the annotation `gpugen/canary`."""

    setup: str
    at: datetime
    soaks: bool
    """Whether it is one of the canaries that the pool asks for. Any other only holds the pool if it goes down."""
    deleted: str = ""
    """The canary whose Node is gone, if this is a copy of its record on a node that still waits."""

    @classmethod
    def from_json(cls, record: Json) -> Canary:
        return cls(record["setup"], moment(record["at"]), bool(record.get("soaks")), str(record.get("deleted", "")))


class Pause(NamedTuple):
    """That drains are paused. One node has a copy: the annotation `gpugen/pause`."""

    namespace: str
    """That of the `gpugen-state` which holds the pause."""
    by: str
    reason: str

    @classmethod
    def from_json(cls, record: Json) -> Pause:
        return cls(str(record["namespace"]), str(record.get("by", "")), str(record.get("reason", "")))

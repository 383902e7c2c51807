"""Which changes need a drain, because running pods may be stopped or lose their GPUs."""

from __future__ import annotations

from enum import StrEnum
from typing import NamedTuple

from .documents import Json
from .drivers import Driver
from .taints import Taint

_SELECTING_KINDS = ("NVIDIADriver", "DeviceConfig")
"""The switches that are no label, but the name of the object of this kind that selects the node."""


class Aspect(StrEnum):
    """A part of a node's configuration that only changes on a drained node.

    Each has a field of `Change`, in this order, and `nodes/aspects.py` finds and verifies its changes.
    """

    LAYOUT = "layout"
    MPS = "mps"
    TAINTS = "taints"
    SWITCHES = "switches"
    """The labels by which an operator starts, stops or replaces its operands."""
    DRIVER = "driver"


class Setup(NamedTuple):
    """What a pool asks of each aspect."""

    layout: str | None = None
    """The name of the MIG config or AMD profile; None for whole GPUs."""
    mps: str | None = None
    """The name of the MPS config; None without MPS."""
    taints: frozenset[Taint] = frozenset()
    switches: frozenset[tuple[str, str]] = frozenset()
    driver: Driver | None = None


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


def batch_size(max_unavailable: int | str, nodes: int) -> int:
    """Return how many of these nodes may be out at once. A percentage rounds down, but not to 0."""
    if isinstance(max_unavailable, int):
        return max_unavailable
    return max(1, nodes * int(max_unavailable.rstrip("%")) // 100)


def _switch_phrase(key: str, value: str | None) -> str:
    if key in _SELECTING_KINDS:
        return f"{key} {value}" if value else f"no {key}"
    return f"label {key} back to its default" if value is None else f"label {key}={value}"

"""Which changes need a drain, because running pods may be stopped or lose their GPUs."""

from __future__ import annotations

import re
from enum import StrEnum
from typing import NamedTuple

from ..vendors import switches
from ..vendors.switches import Switches
from .taints import Taint


class Aspect(StrEnum):
    """A part of a node's configuration that only changes on a drained node. Each has a field of `Change`."""

    LAYOUT = "layout"
    MPS = "mps"
    TAINTS = "taints"
    SWITCHES = "switches"
    """The labels by which an operator starts, stops or replaces its operands."""


class Setup(NamedTuple):
    """The part of a node's configuration that running pods depend on."""

    layout: str | None = None
    """The name of the MIG config or AMD profile; None for whole GPUs."""
    mps: str | None = None
    """The name of the MPS config; None without MPS."""
    taints: frozenset[Taint] = frozenset()
    switches: Switches = frozenset()


class Change(NamedTuple):
    """What a node is drained for. It is false if the node needs no drain."""

    layout: str | None = None
    """The new layout, if it changes. Empty for whole GPUs, where no name is known for them."""
    mps: str | None = None
    """The new MPS config, if it changes. Empty if MPS ends."""
    evicting: tuple[Taint, ...] = ()
    """The new NoExecute taints."""
    switched: tuple[tuple[str, str | None], ...] = ()
    """The new value of each switch that changes."""

    @classmethod
    def between(cls, before: Setup, after: Setup) -> Change:
        return cls(
            None if before.layout == after.layout else after.layout or "",
            None if before.mps == after.mps else after.mps or "",
            tuple(sorted(taint for taint in after.taints - before.taints if taint.evicts)),
            switches.changed(before.switches, after.switches),
        )

    @property
    def aspects(self) -> frozenset[Aspect]:
        return frozenset(aspect for aspect, value in zip(Aspect, self, strict=True) if value not in (None, ()))

    @property
    def repartitions(self) -> bool:
        return self.layout is not None

    @property
    def reshares(self) -> bool:
        return self.mps is not None

    @property
    def switch_phrases(self) -> list[str]:
        return [switches.described(key, value) for key, value in self.switched]

    def __bool__(self) -> bool:
        return self != _NO_CHANGE

    def __str__(self) -> str:
        return self.to_record()

    def to_record(self) -> str:
        """Write the change as a deferred node's record holds it. The form is frozen."""
        parts = [f"layout {self.layout}"] if self.repartitions else []
        parts += [f"MPS config {self.mps}" if self.mps else "the end of MPS"] if self.reshares else []
        return ", ".join([*parts, *(f"taint {taint}" for taint in self.evicting), *self.switch_phrases])

    def is_recorded_as(self, text: str) -> bool:
        """Return whether a record holds this change, in the words of this release or an earlier one."""
        return text == self.to_record() or Change.from_record(text) == self

    @classmethod
    def from_record(cls, text: str) -> Change:
        layout, mps = re.search(r"layout ([^,]+)", text), re.search(r"MPS config ([^,]+)|the end of MPS", text)
        taints = re.findall(r"taint ([^=:]+)=?([^:]*):(\w+)", text)
        return cls(
            layout[1] if layout else None,
            (mps[1] or "") if mps else None,
            tuple(Taint(key, effect, value) for key, value, effect in taints),
        )


_NO_CHANGE = Change()


def batch_size(max_unavailable: int | str, nodes: int) -> int:
    """Return how many of these nodes may be out at once. A percentage rounds down, but not to 0."""
    if isinstance(max_unavailable, int):
        return max_unavailable
    return max(1, nodes * int(max_unavailable.rstrip("%")) // 100)

"""What is disruptive: running pods may be stopped or lose their GPUs. The agent and `gpugen plan` both ask here."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from .taints import Taint, Toleration


class Setup(NamedTuple):
    """The part of a node's configuration that running pods depend on."""

    layout: str | None = None
    """The name of the MIG config or AMD profile; None for whole GPUs."""
    mps: str | None = None
    """The name of the MPS config; None without MPS."""
    taints: frozenset[Taint] = frozenset()


class Disruption(NamedTuple):
    """Why a node must be drained. False if it need not be."""

    repartition: bool = False
    mps: bool = False
    evicting: tuple[Taint, ...] = ()

    def __bool__(self) -> bool:
        return self.repartition or self.mps or bool(self.evicting)


def between(before: Setup, after: Setup) -> Disruption:
    evicting = sorted(taint for taint in after.taints - before.taints if taint.evicts)
    return Disruption(before.layout != after.layout, before.mps != after.mps, tuple(evicting))


def untolerated(taints: Iterable[Taint], tolerations: Sequence[Toleration]) -> list[Taint]:
    """The taints that an operator's pods need new tolerations for. Adding one restarts them all, the driver too."""
    return sorted({taint for taint in taints if taint.repels and not taint.tolerated_by(tolerations)})


def changes_strategy(before: str | None, after: str | None) -> bool:
    """Another MIG strategy or AMD resource naming renames resources. One that is not stated is never written."""
    return after is not None and after != (before or "single")


def batch_size(max_unavailable: int | str, nodes: int) -> int:
    """How many of a cluster's managed nodes may be out at once. A percentage rounds down, but not to 0."""
    if isinstance(max_unavailable, int):
        return max_unavailable
    return max(1, nodes * int(max_unavailable.rstrip("%")) // 100)

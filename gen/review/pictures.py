"""A GPU as a row of pieces. The terminal and the HTML page draw the same pictures."""

from __future__ import annotations

from collections.abc import Iterable
from fractions import Fraction
from typing import NamedTuple

from .. import hosts
from ..hardware.catalog import GpuModel
from ..hardware.mig import Geometry, Mix, Profile
from ..hardware.partitions import WHOLE, Mode
from ..model import Pool


class Piece(NamedTuple):
    share: Fraction
    """Of the GPU's memory."""
    kind: str
    """What picks its colour: `whole`, `idle`, `partition`, or a MIG size such as `3g`."""
    labels: tuple[str, ...] = ()
    """Longest first; a drawing takes the first that it has room for."""


Picture = tuple[Piece, ...]


def whole(gpu: GpuModel) -> Picture:
    return (Piece(Fraction(1), "whole", (f"whole, {gpu.memory_gb} GB" if gpu.memory_gb else "whole",)),)


def placed(geometry: Geometry, placements: Iterable[tuple[int, Profile]]) -> Picture:
    """Instances at their first memory slices, left to right, and the gaps that they leave."""
    pieces, end = [], 0
    for start, profile in placements:
        size = f"{profile.compute}g"
        labels = profile.name, size + profile.suffix, size
        pieces.append(Piece(Fraction(start - end, geometry.memory), "idle"))
        pieces.append(Piece(Fraction(profile.memory, geometry.memory), size, labels))
        end = start + profile.memory
    pieces.append(Piece(Fraction(geometry.memory - end, geometry.memory), "idle"))
    return tuple(piece for piece in pieces if piece.share)


def sliced(gpu: GpuModel, mix: Mix | None) -> Picture:
    return placed(gpu.mig, mix.placements()) if gpu.mig and mix else whole(gpu)


def partitioned(gpu: GpuModel, mode: Mode) -> Picture:
    if mode == WHOLE:
        return whole(gpu)
    devices = mode.devices(gpu.compute_dies)
    memory = device_memory(gpu, mode)
    labels = (memory, mode.compute) if memory else (mode.compute,)
    return (Piece(Fraction(1, devices), "partition", labels),) * devices


def device_memory(gpu: GpuModel, mode: Mode) -> str:
    """One device's even share, or nothing if the model's memory is unknown."""
    return f"{round(gpu.memory_gb / mode.devices(gpu.compute_dies), 1):g} GB" if gpu.memory_gb else ""


def of_node(pool: Pool) -> list[tuple[list[int], Picture]]:
    """The indexes of the GPUs that look alike on a node of this pool, with their picture."""
    if pool.mig:
        return [(indexes, sliced(pool.gpu, mix)) for mix, indexes in pool.mig.groups.items()]
    groups: dict[Mode, list[int]] = {}
    for index, mode in enumerate(pool.modes.gpus if pool.modes else (WHOLE,) * pool.gpus_per_node):
        groups.setdefault(mode, []).append(index)
    return [(indexes, partitioned(pool.gpu, mode)) for mode, indexes in groups.items()]


def caption(indexes: Iterable[int]) -> str:
    """`GPU 0-3,6`."""
    return "GPU " + hosts.fold(map(str, indexes))[0].strip("[]")

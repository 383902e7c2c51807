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
    label: str = ""
    short_label: str = ""


Picture = tuple[Piece, ...]


def whole(gpu: GpuModel) -> Picture:
    return (Piece(Fraction(1), "whole", f"whole, {gpu.memory_gb} GB" if gpu.memory_gb else "whole"),)


def placed(geometry: Geometry, placements: Iterable[tuple[int, Profile]]) -> Picture:
    """Instances at their first memory slices, left to right, and the gaps that they leave."""
    pieces, end = [], 0
    for start, profile in placements:
        size = f"{profile.compute}g"
        pieces.append(Piece(Fraction(start - end, geometry.memory), "idle"))
        pieces.append(Piece(Fraction(profile.memory, geometry.memory), size, profile.name, size + profile.suffix))
        end = start + profile.memory
    pieces.append(Piece(Fraction(geometry.memory - end, geometry.memory), "idle"))
    return tuple(piece for piece in pieces if piece.share)


def sliced(gpu: GpuModel, mix: Mix | None) -> Picture:
    return placed(gpu.mig, mix.placements()) if gpu.mig and mix else whole(gpu)


def partitioned(gpu: GpuModel, mode: Mode) -> Picture:
    if mode == WHOLE:
        return whole(gpu)
    devices = mode.devices(gpu.compute_dies)
    label = f"{gpu.memory_gb / devices:.3g} GB" if gpu.memory_gb else mode.compute
    return (Piece(Fraction(1, devices), "partition", label),) * devices


def of_node(pool: Pool) -> dict[Picture, list[int]]:
    """What a node of this pool looks like: each picture with the indexes of its GPUs."""
    if pool.mig:
        return {sliced(pool.gpu, mix): indexes for mix, indexes in pool.mig.groups.items()}
    groups: dict[Picture, list[int]] = {}
    for index, mode in enumerate(pool.modes.gpus if pool.modes else (WHOLE,) * pool.gpus_per_node):
        groups.setdefault(partitioned(pool.gpu, mode), []).append(index)
    return groups


def caption(indexes: Iterable[int]) -> str:
    """`GPU 0-3,6`."""
    return "GPU " + hosts.fold(map(str, indexes))[0].strip("[]")

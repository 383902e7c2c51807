"""A GPU as a row of pieces. The terminal and the HTML page draw the same pictures."""

import itertools
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import NamedTuple

from rich.text import Text

from ..model.cluster import Pool
from ..model.hardware.catalog import GpuModel
from ..model.hardware.mig import Geometry, Mix, Profile
from ..model.hardware.partitions import WHOLE, Mode

_STYLES = {
    "1g": "black on cyan",
    "2g": "black on green",
    "3g": "black on yellow",
    "4g": "bright_white on magenta",
    "7g": "bright_white on blue",
    "partition": "bright_white on red",
    "whole": "black on white",
    "leftover": "dim",
}


class Piece(NamedTuple):
    share: Fraction
    """Its fraction of the GPU's memory."""
    kind: str
    """What picks its colour: `whole`, `leftover`, `partition`, or a MIG size such as `3g`."""
    labels: tuple[str, ...] = ()
    """The texts that can stand in it, longest first."""

    def label(self, width: int) -> str:
        """Return the longest label that fits beside the piece's border, if the whole GPU is `width` characters wide."""
        return next((label for label in self.labels if len(label) < self.share * width), "")


Picture = tuple[Piece, ...]


def whole(gpu: GpuModel) -> Picture:
    return (Piece(Fraction(1), "whole", (f"whole, {gpu.memory_gb} GB" if gpu.memory_gb else "whole",)),)


def placed(geometry: Geometry, placements: Iterable[tuple[int, Profile]]) -> Picture:
    """Return a picture of instances at the given memory slices, with the gaps between them."""
    pieces, end = [], 0
    for start, profile in placements:
        size = f"{profile.compute}g"
        labels = profile.name, size + profile.suffix, size
        pieces.append(Piece(Fraction(start - end, geometry.memory), "leftover"))
        pieces.append(Piece(Fraction(profile.memory, geometry.memory), size, labels))
        end = start + profile.memory
    pieces.append(Piece(Fraction(geometry.memory - end, geometry.memory), "leftover"))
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
    """Return one device's share of the memory as text, which is empty if the model's memory is unknown."""
    return f"{round(gpu.memory_gb / mode.devices(gpu.compute_dies), 1):g} GB" if gpu.memory_gb else ""


def of_node(pool: Pool) -> list[Picture]:
    """Return a picture of each GPU of a node, by index."""
    if pool.mig:
        drawn = {mix: sliced(pool.gpu, mix) for mix in pool.mig.groups}
        return [drawn[mix] for mix in pool.mig.gpus]
    if pool.partition:
        return [partitioned(pool.gpu, mode) for mode in pool.partition.gpus]
    return [whole(pool.gpu)] * pool.gpus_per_node


def captioned(node: Iterable[Picture]) -> Iterator[tuple[str, Picture]]:
    """Yield one picture for each run of identical GPUs, with a caption such as `GPU 0-3`."""
    for picture, run in itertools.groupby(enumerate(node), key=lambda gpu: gpu[1]):
        first, *others = (index for index, _ in run)
        yield f"GPU {first}-{others[-1]}" if others else f"GPU {first}", picture


def bar(picture: Picture, width: int = 64) -> Text:
    """Draw a GPU as `|1g.10gb|1g.10gb|....|`, which can be read without colour.

    The default width gives each of eight memory slices room for a profile's name and a border.
    """
    drawn = Text("|", no_wrap=True)
    edge = Fraction(0)
    for piece in picture:
        edge += piece.share
        room = max(round(edge * width) - len(drawn), 0)
        label = piece.label(width).center(room, "." if piece.kind == "leftover" else " ")
        drawn.append(label, _STYLES.get(piece.kind, _STYLES["7g"]))
        drawn.append("|")
    return drawn

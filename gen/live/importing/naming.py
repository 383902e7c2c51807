"""Names pools as a person would: by model and layout, and by more only where that is not enough."""

import itertools
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ... import schema
from ...core.taints import Taint
from .draft import Hardware

_ROOM = 58
"""A label value has 63 characters, and a number may have to follow."""


class Likeness(NamedTuple):
    pool: str
    """The name that gpugen has given the node already, if any."""
    hardware: Hardware
    taints: tuple[Taint, ...]
    selector: tuple[tuple[str, str], ...] = ()
    has_machine_sets: bool = False


def pool_names(likenesses: Sequence[Likeness]) -> dict[Likeness, str]:
    """Return a name for each pool. Where two would have the same, the earlier gets it and the later a number."""
    managed = {likeness: likeness.pool for likeness in likenesses if re.fullmatch(schema.NAME, likeness.pool)}
    wishes = {likeness: _by_hardware(likeness.hardware) for likeness in likenesses if likeness not in managed}
    for detail in _DETAILS:
        details: dict[str, set[str]] = {}
        for likeness, wish in wishes.items():
            details.setdefault(wish, set()).add(detail(likeness))
        wishes = {
            likeness: f"{wish}-{detail(likeness)}".rstrip("-") if len(details[wish]) > 1 else wish
            for likeness, wish in wishes.items()
        }
    names, taken = {}, set()
    for likeness, wish in (managed | {likeness: _tidy(wish) for likeness, wish in wishes.items()}).items():
        numbered = (f"{wish[:_ROOM]}-{number}" for number in itertools.count(2))
        names[likeness] = next(name for name in itertools.chain([wish], numbered) if name.lower() not in taken)
        taken.add(names[likeness].lower())
    return names


def _by_hardware(hardware: Hardware) -> str:
    words = [hardware.gpu.name]
    if hardware.mig:
        profiles = list(hardware.mig.instances)
        is_balanced = hardware.gpu.stock_name(hardware.mig.uniform) == "all-balanced"
        if len(profiles) == 1:
            words.append(profiles[0].label)
        else:
            words.append("balanced" if is_balanced else "mig")
    if hardware.partition:
        words.append(hardware.partition.uniform.label if hardware.partition.uniform else "mixed")
    if hardware.sharing:
        words.append("mps" if hardware.sharing.is_mps else "shared")
    if hardware.vm_workload:
        words.append(hardware.vm_workload.removeprefix("vm-"))
    return "-".join(words)


def _by_taint(likeness: Likeness) -> str:
    words = (t.value if t.value not in ("", "true", "present") else t.key.rpartition("/")[2] for t in likeness.taints)
    return "-".join("tainted" if word == "gpu" else word for word in words)


_DETAILS: tuple[Callable[[Likeness], str], ...] = (
    lambda likeness: f"x{likeness.hardware.sharing.replicas}" if likeness.hardware.sharing else "",
    lambda likeness: f"{likeness.hardware.gpus}gpu",
    _by_taint,
    lambda likeness: "".join(value for _, value in likeness.selector[:1]),
    lambda likeness: "".join(value for _, value in likeness.selector[1:]),
)


def _tidy(name: str) -> str:
    return re.sub(r"[^a-z0-9.]+", "-", name.lower())[:_ROOM].strip("-.")

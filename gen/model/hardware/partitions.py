"""AMD Instinct partitions: a compute mode groups a GPU's dies into devices, and a memory mode splits its HBM."""

import itertools
import re
from typing import NamedTuple, Self

from .configs import derived_name

COMPUTE_MODES = ("SPX", "DPX", "TPX", "QPX", "CPX")
DCM_COMPUTE_MODES = ("SPX", "DPX", "QPX", "CPX")
DCM_MEMORY_MODES = ("NPS1", "NPS2", "NPS4")


class Mode(NamedTuple):
    compute: str
    memory: str

    @classmethod
    def parse(cls, text: str) -> Self | None:
        """Read `CPX/NPS4`, or `cpx_nps4` as labels spell it. Return None for anything else."""
        match = re.fullmatch(rf"({'|'.join(COMPUTE_MODES)}) *[/_ -] *(NPS[1248])", text.strip().upper())
        return cls(match[1], match[2]) if match else None

    def __str__(self) -> str:
        return f"{self.compute}/{self.memory}"

    @property
    def label(self) -> str:
        return f"{self.compute}_{self.memory}".lower()

    @property
    def known_to_dcm(self) -> bool:
        return self.compute in DCM_COMPUTE_MODES and self.memory in DCM_MEMORY_MODES

    def devices(self, compute_dies: int) -> int:
        """Return how many logical devices one GPU becomes. CPX makes one of each die, which is not always eight."""
        return compute_dies if self.compute == "CPX" else COMPUTE_MODES.index(self.compute) + 1


WHOLE = Mode("SPX", "NPS1")


class Partition(NamedTuple):
    """The mode of each GPU of a node, by index."""

    gpus: tuple[Mode, ...]

    @property
    def runs(self) -> list[tuple[Mode, int]]:
        """Each run of adjacent GPUs in one mode, with its length. Device Config Manager assigns GPUs in this order."""
        return [(mode, len(list(run))) for mode, run in itertools.groupby(self.gpus)]

    @property
    def uniform(self) -> Mode | None:
        return self.gpus[0] if len(set(self.gpus)) == 1 else None

    @property
    def derived_name(self) -> str:
        """The name of its DCM profile. It includes the counts, because a profile fits one number of GPUs only."""
        name = "-".join(f"{mode.compute}-{mode.memory}-{count}".lower() for mode, count in self.runs)
        return name if len(self.runs) <= 4 else derived_name(name, name)

    def __str__(self) -> str:
        return str(self.uniform or " + ".join(f"{count} x {mode}" for mode, count in self.runs))

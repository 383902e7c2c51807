"""What nodes add up to, and how that changes."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from ..text import hosts
from ..text.wording import count
from .cluster import Cluster, Pool

_Figures = Counter[tuple[str, str]]
"""By measure and name."""


class Device(NamedTuple):
    """What a pod gets. Under strategy `single`, the resource's name alone does not tell a slice from a GPU."""

    gpu: str
    size: str
    """`whole`, a MIG profile, or an AMD pair of modes."""


class Group(NamedTuple):
    """Nodes that each offer the same."""

    name: str
    number: int | None
    """None if it is unknown."""
    devices: Mapping[Device, int]
    resources: Mapping[str, int]
    gpus: int = 0
    """These three are of one node."""

    @classmethod
    def of(cls, pool: Pool) -> Self:
        devices = {Device(pool.gpu.name, size): number for size, number in pool.sizes.items()}
        return cls(pool.name, pool.node_count, devices, pool.resources, pool.gpus_per_node)


@dataclass(frozen=True, kw_only=True)
class Capacity:
    nodes: int
    gpus: int
    devices: Mapping[Device, int]
    """Before sharing multiplies them."""
    resources: Mapping[str, int]
    uncounted_pools: int
    """Selector pools without `expectedNodes`, which the other figures leave out."""

    @classmethod
    def of(cls, pools: Iterable[Pool]) -> Self:
        return cls.of_groups(map(Group.of, pools))

    @classmethod
    def of_groups(cls, groups: Iterable[Group]) -> Self:
        nodes = gpus = uncounted_pools = 0
        devices: Counter[Device] = Counter()
        resources: Counter[str] = Counter()
        for group in groups:
            if group.number is None:
                uncounted_pools += 1
                continue
            nodes += group.number
            gpus += group.number * group.gpus
            devices.update({device: group.number * each for device, each in group.devices.items()})
            resources.update({name: group.number * each for name, each in group.resources.items()})
        return cls(
            nodes=nodes,
            gpus=gpus,
            devices=dict(sorted((+devices).items(), key=lambda item: [hosts.natural(part) for part in item[0]])),
            resources=dict(sorted((+resources).items(), key=lambda item: hosts.natural(item[0]))),
            uncounted_pools=uncounted_pools,
        )

    @classmethod
    def of_fleet(cls, clusters: Iterable[Cluster]) -> Self:
        return cls.of(pool for cluster in clusters for pool in cluster.pools)

    @property
    def by_gpu(self) -> dict[str, dict[str, int]]:
        """The devices of each model, by size."""
        models: dict[str, dict[str, int]] = {}
        for (gpu, size), number in self.devices.items():
            models.setdefault(gpu, {})[size] = number
        return models

    def __str__(self) -> str:
        counted = f"{count(self.nodes, 'node')}, {count(self.gpus, 'GPU')}"
        if self.uncounted_pools:
            return f"{counted}, and {count(self.uncounted_pools, 'pool')} of unknown size"
        return counted


class Shift(NamedTuple):
    """One figure of capacity that changes."""

    measure: str
    """`device` or `resource`."""
    name: str
    before: int
    after: int


def shifts(before: Sequence[Group], after: Sequence[Group]) -> tuple[Shift, ...]:
    """Return the figures that differ. A group of unknown size has its own, which are those of each node."""
    return _between(_figures(before), _figures(after))


def summed(shifts: Iterable[Shift]) -> tuple[Shift, ...]:
    """Return the shifts of several clusters as those of one."""
    old, new = _Figures(), _Figures()
    for measure, name, before, after in shifts:
        old[measure, name] += before
        new[measure, name] += after
    return _between(old, new)


def _between(old: _Figures, new: _Figures) -> tuple[Shift, ...]:
    keys = sorted({*old, *new}, key=lambda key: (key[0], hosts.natural(key[1])))
    return tuple(Shift(*key, old[key], new[key]) for key in keys if old[key] != new[key])


def _figures(groups: Sequence[Group]) -> _Figures:
    parts: list[tuple[str, Capacity | Group]] = [("", Capacity.of_groups(groups))]
    parts += [(f", each node of {group.name}", group) for group in groups if group.number is None]
    figures = _Figures()
    for suffix, part in parts:
        figures.update({("device", f"{gpu} {size}{suffix}"): number for (gpu, size), number in part.devices.items()})
        figures.update({("resource", name + suffix): number for name, number in part.resources.items()})
    return figures

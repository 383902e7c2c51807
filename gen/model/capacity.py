"""What pools add up to."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

from ..text import hosts
from ..text.wording import count
from .cluster import Cluster, Pool


class Device(NamedTuple):
    """What a pod gets. Under strategy `single`, the resource's name alone does not tell a slice from a GPU."""

    gpu: str
    size: str
    """`whole`, a MIG profile, or an AMD pair of modes."""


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
        nodes = gpus = uncounted_pools = 0
        devices: Counter[Device] = Counter()
        resources: Counter[str] = Counter()
        for pool in pools:
            number = pool.node_count
            if number is None:
                uncounted_pools += 1
                continue
            nodes += number
            gpus += number * pool.gpus_per_node
            devices.update({Device(pool.gpu.name, size): number * each for size, each in pool.sizes.items()})
            resources.update({name: number * each for name, each in pool.resources.items()})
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

"""Derives what a pod needs in order to run in a pool: a resource, a node selector and tolerations.

Every product, and `gpugen pod`, takes them from here, so that they cannot disagree.
"""

from collections.abc import Iterable
from typing import NamedTuple

from ..core.kube import names
from ..core.vendors import VENDORS
from ..text.wording import count, listing
from .cluster import Pool


class Offer(NamedTuple):
    """One resource of one pool."""

    pool: Pool
    resource: str
    per_node: int
    size: str
    """`whole`, a MIG profile, or an AMD pair of modes."""

    @property
    def total(self) -> int | None:
        """The amount that the nodes in service advertise together. None if the pool's size is unknown."""
        return None if self.pool.node_count is None else self.per_node * self.pool.node_count

    @property
    def replicas(self) -> int:
        return self.pool.sharing.replicas if self.pool.sharing else 1

    @property
    def portion(self) -> tuple[str, int]:
        """The size and replicas, which say how much of a GPU a pod gets. AMD's memory mode is left out."""
        return self.size.partition("/")[0].replace("SPX", "whole"), self.replicas

    @property
    def noun(self) -> str:
        if self.pool.sharing:
            return "share"
        return "GPU" if self.size == "whole" else self._piece

    @property
    def _piece(self) -> str:
        return "slice" if self.pool.vendor == "nvidia" else "partition"

    @property
    def device(self) -> str:
        """What a pod gets, as in `A100-80GB 1g.10gb slice`."""
        model = self.pool.gpu.name
        sharing = f", {self.pool.sharing}" if self.pool.sharing else ""
        if self.size != "whole":
            return f"{model} {self.size} {self._piece}{sharing}"
        return model + sharing if sharing else f"whole {model}"

    @property
    def most_useful(self) -> int:
        """The largest request that helps a pod. MIG slices are isolated, and a second share adds no GPU time."""
        return 1 if self.noun in ("slice", "share") else self.per_node

    def counted(self, number: int) -> str:
        return count(number, self.noun)


def offers(pool: Pool) -> list[Offer]:
    """Return what the pool's nodes advertise, by resource name."""
    sizes = {pool.resource_name(size): size for size in pool.sizes}
    resources = sorted(pool.resources.items())
    return [Offer(pool, name, number, sizes[name.removesuffix(".shared")]) for name, number in resources]


def pool_selector(pool: Pool) -> dict[str, str]:
    """Return the labels that tell the pool's nodes from all others."""
    return {names.POOL_LABEL: pool.name} if pool.has_agent else dict(pool.selector or {})


def node_selector(pool: Pool) -> dict[str, str]:
    """Return the labels that a pod selects. None names the layout, as jobs and workbenches keep their copy of them."""
    return pool_selector(pool) | (layout_applied(pool) if pool.pods_await_layout else {})


def layout_applied(pool: Pool) -> dict[str, str]:
    """Return the label by which the operator reports that a node's GPUs are divided. A new node lacks it."""
    return {VENDORS[pool.vendor].state_label: "success"}


def tolerations(*pools: Pool, any_value: bool = False) -> list[dict[str, str]]:
    """Return the tolerations of the pools' taints, each once and in a fixed order.

    A taint that evicts is always tolerated with any value, or a change of its value would stop the running pods.
    """
    taints = [taint for pool in pools for taint in pool.repelling_taints]
    matched = {taint._replace(value="") if any_value or taint.evicts else taint for taint in taints}
    return [
        taint.toleration | ({"operator": "Equal", "value": taint.value} if taint.value else {})
        for taint in sorted(matched)
    ]


def by_resource(found: Iterable[Offer]) -> dict[str, list[Offer]]:
    grouped: dict[str, list[Offer]] = {}
    for offer in found:
        grouped.setdefault(offer.resource, []).append(offer)
    return dict(sorted(grouped.items()))


def are_unlike(found: Iterable[Offer]) -> bool:
    """Return whether these are different portions of a GPU, such as a whole one and a slice."""
    return len({offer.portion for offer in found}) > 1


def alternatives(found: Iterable[Offer]) -> str:
    """Return a phrase that names each kind of device once, with a pool that has it."""
    pools = {offer.device: offer.pool.name for offer in reversed(list(found))}
    return listing((f"one {device} (pool {pool})" for device, pool in reversed(pools.items())), "or", most=4)

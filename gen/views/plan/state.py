"""A cluster on one side of a plan.

What touches nodes is read from the overlay, as the agent reads it. A drain that comes from another release of gpugen
or from a template is therefore found in the same way as one that comes from the inventory.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from ...core import desired
from ...core.kube.taints import Taint
from ...core.vendors import VENDORS, Vendor
from ...model.cluster import Cluster, Pool
from .changes import Members


@dataclass(frozen=True, kw_only=True, eq=False)
class PoolState(desired.Pool):
    members: Members
    """Its nodes that are in service."""
    expected_nodes: int | None
    layout_text: str
    sharing_text: str
    removals: tuple[str, ...]
    """As in `label team` and `taint old:NoSchedule`."""


@dataclass(frozen=True, kw_only=True)
class State:
    """A cluster's inventory and overlay. The defaults describe a cluster that gpugen has never touched."""

    cluster: Cluster | None = None
    """None if there is no inventory, or only one with errors."""
    files: Mapping[str, str] = field(default_factory=dict)
    pools: Mapping[str, PoolState] = field(default_factory=dict)
    strategies: Mapping[Vendor, str] = field(default_factory=dict)
    """By vendor, where stated."""
    departures: Mapping[str, Sequence[PoolState]] = field(default_factory=dict)
    """By node name: the pools, in any inventory, that lose a node of that name in this plan."""

    @classmethod
    def read(cls, cluster: Cluster | None, files: Mapping[str, str]) -> Self:
        """Read an overlay. Raise Refused if it is damaged, or in a format that this gpugen does not know."""
        if not files:
            return cls(cluster=cluster)
        read = desired.Desired.parse(files)
        stated = {vendor: read.operator_patch(vendor).value(vendor.strategy_field) for vendor in VENDORS.values()}
        return cls(
            cluster=cluster,
            files=files,
            pools={pool.name: _described(pool, cluster.pool(pool.name) if cluster else None) for pool in read.pools},
            strategies={vendor: str(strategy) for vendor, strategy in stated.items() if strategy},
        )

    @property
    def listed_nodes(self) -> dict[str, PoolState]:
        """The pool of each node that the inventory names."""
        return {node: pool for pool in self.pools.values() for node in pool.nodes}

    def pools_of(self, vendor: Vendor) -> list[PoolState]:
        return [pool for pool in self.pools.values() if pool.vendor is vendor]

    def taints_of(self, vendor: Vendor) -> set[Taint]:
        return {taint for pool in self.pools_of(vendor) for taint in pool.taints}


def _described(pool: desired.Pool, model: Pool | None) -> PoolState:
    expected = Members(number=model.node_count if model else None)
    return PoolState(
        **vars(pool),
        members=Members.named(n for n in pool.nodes if n not in pool.out_of_service) if pool.is_listed else expected,
        expected_nodes=model.source.get("expectedNodes") if model and not pool.is_listed else None,
        layout_text=_layout_in_words(pool.setup.layout, model),
        sharing_text=_sharing_in_words(pool.sharing, model),
        removals=(*(f"label {key}" for key in pool.removed_labels), *(f"taint {key}" for key in pool.removed_taints)),
    )


def _layout_in_words(name: str | None, model: Pool | None) -> str:
    if name is None:
        return "whole GPUs"
    if not model or model.layout_name != name:
        return name
    if model.mig:
        return model.gpu.stock_name(model.mig.uniform) or f"{model.mig}{' on each GPU' if model.mig.uniform else ''}"
    return str(model.partition)


def _sharing_in_words(name: str | None, model: Pool | None) -> str:
    if not (model and model.sharing and model.sharing_name == name):
        return name or "not shared"
    return f"{model.sharing}, requested as RESOURCE.shared" if model.sharing.rename else str(model.sharing)

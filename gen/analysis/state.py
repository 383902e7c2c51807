"""A cluster on one side of a plan.

What touches nodes is read from the overlay, as the agent reads it. A drain that comes from another release of gpugen
or from a template is therefore found in the same way as one that comes from the inventory.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

from ..core.desired import Desired, Pool
from ..core.kube import names
from ..core.kube.reasons import Refused
from ..core.vendors import Vendor
from ..model.cluster import Cluster
from ..model.cluster import Pool as StatedPool
from ..render import overlays
from ..text.errors import GpugenError


class Members(NamedTuple):
    """The nodes that a change is about."""

    names: tuple[str, ...] = ()
    """Empty where a selector picks them."""
    number: int | None = None
    """None if it is unknown, as for a selector without `expectedNodes`."""
    batches: int | None = None
    """For a drain of a known number of nodes."""

    @classmethod
    def named(cls, names: Iterable[str]) -> Self:
        listed = tuple(names)
        return cls(listed, len(listed))

    @classmethod
    def total(cls, groups: Sequence[Self]) -> Self | None:
        """Return the groups as one. Its number is unknown if any of theirs is."""
        numbers = [group.number for group in groups]
        names = tuple(name for group in groups for name in group.names)
        return cls(names, None if None in numbers else sum(filter(None, numbers))) if groups else None


@dataclass(frozen=True, kw_only=True)
class State:
    """A cluster's inventory and overlay. The defaults describe a cluster that gpugen has never touched."""

    cluster: Cluster | None = None
    """None if there is no inventory, or only one with errors."""
    files: Mapping[str, str] = field(default_factory=dict)
    desired: Desired | None = None

    @classmethod
    def read(cls, cluster: Cluster | None, files: Mapping[str, str]) -> Self:
        """Read an overlay. Raise Refused if it is damaged, or in a format that this gpugen does not know."""
        if cluster and not cluster.has_agent:  # its overlay does not hold the desired state
            return cls(cluster=cluster, files=files, desired=overlays.desired_state(cluster))
        return cls(cluster=cluster, files=files, desired=Desired.parse(files) if files else None)

    @classmethod
    def rendered(cls, cluster: Cluster | None, files: Mapping[str, str]) -> Self:
        """Read a fresh overlay. Raise GpugenError if the agent could not, which a user's templates can cause."""
        try:
            return cls.read(cluster, files)
        except Refused as error:
            raise GpugenError(f"the agent could not read the files that the templates render: {error}") from None

    def stated(self, pool: Pool | None) -> StatedPool | None:
        """Return the pool of that name as the inventory states it."""
        return self.cluster.pool(pool.name) if self.cluster and pool else None

    @cached_property
    def pools(self) -> Mapping[str, Pool]:
        return {pool.name: pool for pool in self.desired.pools} if self.desired else {}

    @property
    def listed_nodes(self) -> Mapping[str, Pool]:
        """The pool of each node that the inventory names."""
        return self.desired.listed if self.desired else {}

    def members(self, pool: Pool) -> Members:
        """Return the pool's nodes that are in service."""
        if pool.is_listed:
            return Members.named(node for node in pool.nodes if node not in pool.out_of_service)
        stated = self.stated(pool)
        return Members(number=stated.node_count if stated else None)

    def strategy(self, vendor: Vendor) -> str | None:
        """Return the MIG strategy or AMD resource naming, if it is stated."""
        return self.desired.operator_patch(vendor).value(vendor.strategy_field) if self.desired else None

    def layout_text(self, name: str | None) -> str:
        """Return a layout in the words of a pool that has it, or else its name. None stands for whole GPUs."""
        if name is None:
            return "whole GPUs"
        for pool in self.cluster.pools if self.cluster else ():
            if pool.layout_name == name and pool.mig:
                return pool.gpu.stock_name(pool.mig.uniform) or f"{pool.mig}{' on each GPU' * bool(pool.mig.uniform)}"
            if pool.layout_name == name and pool.partition:
                return str(pool.partition)
        return name

    def sharing_text(self, name: str | None) -> str:
        """Return a sharing config in the words of a pool that has it, or else its name."""
        if name is None or name == names.UNSHARED:
            return "not shared"
        for pool in self.cluster.pools if self.cluster else ():
            if pool.sharing and pool.sharing_name == name:
                return f"{pool.sharing}, requested as RESOURCE.shared" if pool.sharing.rename else str(pool.sharing)
        return name

"""The `kueue` section as data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ... import shares
from ...model import Cluster
from ...schema import as_dns_label
from ...source import Value

COHORT = "gpugen"
UNLIMITED = {"cpu": "1M", "memory": "1Pi", "ephemeral-storage": "1Pi"}
"""Kueue admits no job that requests what its queue does not cover, so every queue covers these."""


@dataclass(frozen=True, kw_only=True)
class Queue:
    name: str
    namespaces: tuple[str, ...]
    """The namespaces that get a LocalQueue. Empty if every namespace may use the queue."""
    is_open: bool
    """Whether every namespace may use it."""
    local_queue: str
    others: Mapping[str, str]
    """The stated quota of resources other than GPUs."""
    borrows: bool
    lends: bool
    cohort: str | None
    source: Value = field(compare=False, repr=False)

    def admits(self, namespace: str) -> bool:
        return self.is_open or namespace in self.namespaces

    def shares(self, cluster: Cluster) -> list[shares.Share]:
        """Return its shares, with the pools in the order in which Kueue should try them."""
        preferred = self.source.get("prefer", [])
        ranks = {name: preferred.index(name) - len(preferred) for name in preferred}
        return sorted(shares.of(cluster, self.source["pools"]), key=lambda share: ranks.get(share.offer.pool.name, 0))

    @property
    def preemption(self) -> dict[str, Any]:
        """Its preemption policies. In a cohort it reclaims the quota that it has lent, unlike by Kueue's default."""
        stated: dict[str, Any] = self.source.get("preemption", {})
        return ({"reclaimWithinCohort": "Any"} if self.cohort else {}) | stated


class Priority(NamedTuple):
    name: str
    value: int
    description: str | None


class Kueue(NamedTuple):
    api: str
    queues: tuple[Queue, ...]
    priorities: tuple[Priority, ...]
    flavors: Mapping[str, str]
    """The names that the inventory gives, by pool."""
    cpu_flavor: str

    def flavor(self, pool: str) -> str:
        return self.flavors.get(pool) or usual_flavor(pool)


def usual_flavor(pool: str) -> str:
    return f"gpugen-{as_dns_label(pool)}"


def kueue_of(cluster: Cluster) -> Kueue:
    kueue = cluster.section(Kueue)
    assert kueue
    return kueue


def queues(cluster: Cluster) -> tuple[Queue, ...]:
    kueue = cluster.section(Kueue)
    return kueue.queues if kueue else ()

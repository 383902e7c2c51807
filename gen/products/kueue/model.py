"""The `kueue` section as data, and each queue's quota arranged in resource groups.

The rules are those of Kueue's pkg/webhooks/clusterqueue_webhook.go: a flavor is in one group only, and so is a
resource. Every flavor of a group lists all of its resources, in order.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...inventory.schema import as_dns_label
from ...model import placement, shares
from ...model.cluster import Cluster, Pool
from ...model.shares import Share
from ...text import quantities
from ...text.source import Value

COHORT = "gpugen"
QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
UNLIMITED = {"cpu": "1M", "memory": "1Pi", "ephemeral-storage": "1Pi"}
"""Kueue admits no job that requests what its queue does not cover, so every queue covers these."""
MOST_GROUPS = 16
MOST_IN_A_QUEUE = 256
"""The most flavors in a queue, and also the most resources."""
_MOST_IN_A_GROUP = {"v1beta1": 16, "v1beta2": 64}
_MOST_QUOTAS_IN_A_GROUP = 512

Quota = dict[str, str]
"""An entry of a flavor's `resources`."""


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

    @property
    def item(self) -> tuple[str, str]:
        return "queue", self.name

    def admits(self, namespace: str) -> bool:
        return self.is_open or namespace in self.namespaces

    def shares(self, cluster: Cluster) -> list[Share]:
        """Return its shares, with the pools in the order in which Kueue should try them."""
        preferred = self.source.get("prefer", [])
        ranks = {name: preferred.index(name) - len(preferred) for name in preferred}
        return sorted(shares.read(cluster, self.source["pools"]), key=lambda share: ranks.get(share.offer.pool.name, 0))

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
    flavor_labels: Mapping[str, Mapping[str, str]]
    """Likewise the node labels, in place of a pool's own."""
    cpu_flavor: str

    def flavor(self, pool: str) -> str:
        return self.flavors.get(pool) or usual_flavor(pool)

    def node_labels(self, pool: Pool) -> Mapping[str, str]:
        """Return the labels of the pool's flavor, which Kueue adds to the selector of each job that it admits there."""
        return self.flavor_labels.get(pool.name) or placement.node_selector(pool)


def usual_flavor(pool: str) -> str:
    return f"gpugen-{as_dns_label(pool)}"


def kueue_of(cluster: Cluster) -> Kueue:
    kueue = cluster.section(Kueue)
    assert kueue
    return kueue


def queues(cluster: Cluster) -> tuple[Queue, ...]:
    kueue = cluster.section(Kueue)
    return kueue.queues if kueue else ()


def queues_of(cluster: Cluster, namespace: str) -> list[Queue]:
    return [queue for queue in queues(cluster) if queue.admits(namespace)]


def most_admitted(cluster: Cluster, queue: Queue) -> Counter[str]:
    """Return how much of each GPU resource the queue can admit: its shares, and what it may borrow in their pools."""
    own = queue.shares(cluster)
    if not queue.borrows:
        return shares.by_resource(own)
    listed = {(share.offer.pool.name, share.offer.resource) for share in own}
    lenders = (each for each in queues(cluster) if each is not queue and each.cohort == queue.cohort and each.lends)
    lent = (share for lender in lenders for share in lender.shares(cluster))
    return shares.by_resource([*own, *(each for each in lent if (each.offer.pool.name, each.offer.resource) in listed)])


class Group(NamedTuple):
    resources: list[str]
    flavors: dict[str, list[Quota]]


def resource_groups(cluster: Cluster, kueue: Kueue, queue: Queue) -> list[Group]:
    """Return the queue's resource groups.

    CPU and memory have their own. In a group with the GPUs, they would send jobs without a GPU to a GPU pool.
    """
    others = UNLIMITED | dict(sorted(queue.others.items()))
    capped = {name for other in kueue.queues if other.cohort == queue.cohort for name in other.others}
    # Do not lend an unlimited resource that another queue limits, or that queue could borrow past its limit.
    quotas = [_quota(queue, name, n, lends=name in queue.others or name not in capped) for name, n in others.items()]
    groups = [Group(list(others), {kueue.cpu_flavor: quotas})]
    for packed in packs(queue.shares(cluster), kueue.api):
        amounts = {(share.offer.pool.name, share.offer.resource): str(share.amount) for share in packed}
        resources = sorted(_resources(packed))
        flavors = {
            kueue.flavor(pool): [
                _quota(queue, name, amounts.get((pool, name), "0"), borrows=(pool, name) in amounts)
                for name in resources
            ]
            for pool in _pools(packed)
        }
        groups.append(Group(resources, flavors))
    return groups


def _quota(queue: Queue, resource: str, amount: str, *, borrows: bool = True, lends: bool = True) -> Quota:
    quota = {"name": resource, "nominalQuota": quantities.canonical(amount)}
    if queue.cohort and not (borrows and queue.borrows):
        quota["borrowingLimit"] = "0"
    if queue.cohort and not (lends and queue.lends):
        quota["lendingLimit"] = "0"
    return quota


def packs(shares: list[Share], api: str) -> list[list[Share]]:
    """Return the shares of each GPU group, in their order. It is one group unless that would be too large."""
    found: list[list[Share]] = []
    for linked in _linked(shares):
        if found and fits(found[-1] + linked, api):
            found[-1] += linked
        else:
            found.append(linked)
    return [sorted(pack, key=shares.index) for pack in found]


def fits(shares: list[Share], api: str) -> bool:
    pools, resources = len(_pools(shares)), len(_resources(shares))
    return max(pools, resources) <= _MOST_IN_A_GROUP[api] and pools * resources <= _MOST_QUOTAS_IN_A_GROUP


def _linked(shares: list[Share]) -> list[list[Share]]:
    """Split the shares into sets that have no pool and no resource in common."""
    sets: list[list[Share]] = []
    for share in shares:
        pool, resource = share.offer.pool.name, share.offer.resource
        joined = [each for each in sets if pool in _pools(each) or resource in _resources(each)]
        sets = [each for each in sets if all(each is not other for other in joined)]
        sets.append([*(member for each in joined for member in each), share])
    return sets


def _pools(shares: Iterable[Share]) -> list[str]:
    return list(dict.fromkeys(share.offer.pool.name for share in shares))


def _resources(shares: Iterable[Share]) -> set[str]:
    return {share.offer.resource for share in shares}

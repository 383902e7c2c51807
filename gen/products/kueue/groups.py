"""Arranges a queue's quota in resource groups, by the rules of Kueue's pkg/webhooks/clusterqueue_webhook.go.

A flavor is in one group only, and so is a resource. Every flavor of a group lists all of its resources, in order.
"""

from collections.abc import Iterable
from typing import NamedTuple

from ... import quantities
from ...model import Cluster
from ...shares import Share
from .model import UNLIMITED, Kueue, Queue

MOST_GROUPS = 16
MOST_IN_A_QUEUE = 256
"""The most flavors in a queue, and also the most resources."""
_MOST_IN_A_GROUP = {"v1beta1": 16, "v1beta2": 64}
_MOST_QUOTAS_IN_A_GROUP = 512

Quota = dict[str, str]
"""An entry of a flavor's `resources`."""


class Group(NamedTuple):
    resources: list[str]
    flavors: dict[str, list[Quota]]


def of(cluster: Cluster, kueue: Kueue, queue: Queue) -> list[Group]:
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

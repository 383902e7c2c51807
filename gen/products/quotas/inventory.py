"""Reads the `quotas` section, and checks that each quota limits what it seems to."""

from collections.abc import Iterator
from typing import NamedTuple

from ... import placement, shares
from ...findings import Finding
from ...inventory.sections import ClusterReader, Part
from ...model import Cluster
from ...source import Value
from ..kueue.model import queues


class Quota(NamedTuple):
    namespace: str
    name: str
    source: Value

    def shares(self, cluster: Cluster) -> list[shares.Share]:
        return shares.of(cluster, self.source["pools"])


class Quotas(tuple[Quota, ...]):
    """The section, by namespace."""


def read(reader: ClusterReader) -> Quotas:
    entries = sorted(reader.document["quotas"].items())
    return Quotas(Quota(namespace, reader.setting("quotas", namespace, "name"), value) for namespace, value in entries)


def quotas(cluster: Cluster) -> tuple[Quota, ...]:
    return cluster.section(Quotas) or ()


def invalid_shares(cluster: Cluster) -> Iterator[Finding]:
    for quota in quotas(cluster):
        yield from shares.mistakes(cluster, quota.source["pools"], ("quota", quota.namespace))
        yield from shares.gpus_among(quota.source["hard"])


def unlike_devices(cluster: Cluster) -> Iterator[Finding]:
    """Find a quota that can be spent on other devices than it names, as a ResourceQuota knows no pools."""
    pools = [pool for pool in cluster.pools if shares.sound_pool(cluster, pool.name)]
    offered = placement.by_resource(offer for pool in pools for offer in placement.offers(pool))
    for quota in quotas(cluster):
        for resource, amount in (+shares.by_resource(quota.shares(cluster))).items():
            if len({offer.device for offer in offered[resource]}) > 1:
                yield Finding(
                    "unlike-devices",
                    quota.source["pools"].key,
                    f"each of the {amount:,} {resource} of {quota.namespace} may be "
                    f"{placement.alternatives(offered[resource])}",
                    "a quota knows no pools: use a queue, or tell the devices apart with strategy `mixed` or `rename`",
                    item=("quota", quota.namespace),
                )


def quotas_below_queues(cluster: Cluster) -> Iterator[Finding]:
    for quota in quotas(cluster):
        if cluster.doubts.about("quotas", quota.namespace) or not shares.are_sound(cluster, quota.source["pools"]):
            continue
        allowed = shares.by_resource(quota.shares(cluster))
        for queue in (queue for queue in queues(cluster) if quota.namespace in queue.namespaces):
            for resource, amount in shares.by_resource(queue.shares(cluster)).items():
                if amount > allowed[resource]:
                    yield Finding(
                        "quota-below-queue",
                        quota.source["pools"].key,
                        f"queue {queue.name} admits {amount:,} {resource}, and {quota.namespace} may hold "
                        f"{allowed[resource]:,}",
                        "raise the quota, or leave the namespace to its queue",
                        item=("quota", quota.namespace),
                    )


PART = Part(read, (invalid_shares, unlike_devices, quotas_below_queues))

"""Reads the `quotas` section, and checks that each quota limits what it seems to."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ...core.kube import names
from ...core.vendors import AMD, NVIDIA
from ...inventory.sections import ClusterReader, Part
from ...model import placement, shares
from ...model.cluster import Cluster
from ...text.findings import Finding
from ...text.source import Value
from ..kueue.model import queues

# Of the names with a domain, the API server counts these, and accepts the rest without effect.
_ENFORCED = re.compile(r"[^/]*|(requests\..*|count|openshift\.io|.*\.k8s\.io)/.*")


class Quota(NamedTuple):
    namespace: str
    name: str
    source: Value

    def shares(self, cluster: Cluster) -> list[shares.Share]:
        return shares.read(cluster, self.source["pools"])

    @property
    def others(self) -> dict[str, str]:
        """The entries of the ResourceQuota that are not for GPUs."""
        requests = {f"requests.{key}": self.source.get(key) for key in ("cpu", "memory") if key in self.source}
        return dict(sorted(self.source.get("hard", {}).items())) | requests


class Quotas(tuple[Quota, ...]):
    """The section, by namespace."""


def read(reader: ClusterReader) -> Quotas:
    entries = sorted(reader.document["quotas"].items())
    return Quotas(Quota(namespace, reader.setting("quotas", namespace, "name"), value) for namespace, value in entries)


def quotas(cluster: Cluster) -> tuple[Quota, ...]:
    return cluster.section(Quotas) or ()


def limited_resources(cluster: Cluster) -> set[str]:
    """Return the GPU resources that every quota lists.

    Besides what the pools offer, those are what a node may offer in mid-rollout, and whole GPUs outside any pool.
    """
    found = {names.NVIDIA_GPU, names.AMD_GPU}
    for pool in cluster.pools:
        found.update(pool.devices)
        if pool.strategy == "mixed":
            profiles = pool.gpu.mig.profiles if pool.gpu.mig else ()
            found.update(NVIDIA.resource_name(profile.name, "mixed") for profile in profiles)
            found.update(AMD.resource_name(mode.label, "mixed") for mode in pool.gpu.partitions)
    return found | {f"{name}.shared" for name in found if name.startswith("nvidia.com/")}


def invalid_shares(cluster: Cluster) -> Iterator[Finding]:
    for quota in quotas(cluster):
        yield from shares.mistakes(cluster, quota.source["pools"], ("quota", quota.namespace))
        yield from shares.non_gpu_mistakes(quota.source, "hard")


def ineffective_entries(cluster: Cluster) -> Iterator[Finding]:
    """Find an entry of `hard` that `cpu` or `memory` would overwrite, or that Kubernetes does not enforce."""
    for quota in quotas(cluster):
        for name, value in quota.source["hard"].items():
            key = name.removeprefix("requests.")
            if name in ("requests.cpu", "requests.memory") and key in quota.source:
                yield Finding("schema", value.key, f"`{key}` sets {name} too", "remove one of them")
            elif not _ENFORCED.fullmatch(name) and not shares.is_gpu(name):
                message, cure = f"a quota on {name} limits nothing", f"write requests.{name.removeprefix('limits.')}"
                yield Finding("unenforced-quota", value.key, message, cure, item=("quota", quota.namespace))


def unlike_devices(cluster: Cluster) -> Iterator[Finding]:
    """Find a quota that can be spent on different devices, because a ResourceQuota cannot be limited to a pool."""
    pools = filter(cluster.knows_devices_of, cluster.pools)
    offered = placement.by_resource(offer for pool in pools for offer in placement.offers(pool))
    for quota in quotas(cluster):
        for resource, amount in (+shares.by_resource(quota.shares(cluster))).items():
            if len({offer.device for offer in offered[resource]}) > 1:
                yield Finding(
                    "unlike-devices",
                    quota.source["pools"].key,
                    f"each of the {amount:,} {resource} that namespace {quota.namespace} gets may be "
                    f"{placement.alternatives(offered[resource])}",
                    "a quota covers all pools: use a queue, or get distinct resource names with `mixed` or `rename`",
                    item=("quota", quota.namespace),
                )


def quotas_below_queues(cluster: Cluster) -> Iterator[Finding]:
    for quota in quotas(cluster):
        if cluster.doubts.about("quotas", quota.namespace) or not shares.are_sound(cluster, quota.source["pools"]):
            continue
        allowed = shares.by_resource(quota.shares(cluster))
        for queue in (queue for queue in queues(cluster) if queue.admits(quota.namespace)):
            for resource, amount in shares.by_resource(queue.shares(cluster)).items():
                if amount > allowed[resource]:
                    yield Finding(
                        "quota-below-queue",
                        quota.source["pools"].key,
                        f"queue {queue.name} admits {amount:,} {resource}, and {quota.namespace} may hold "
                        f"{allowed[resource]:,}",
                        "raise the quota, or remove it so that only the queue limits the namespace",
                        item=("quota", quota.namespace),
                    )


PART = Part(read, (invalid_shares, ineffective_entries, unlike_devices, quotas_below_queues))

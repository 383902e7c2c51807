"""Reads the `quotas` section, checks that each quota limits what it seems to, and renders it.

A ResourceQuota only counts GPUs, so an admission policy keeps a namespace's pods in the pools of its quota.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ...core.kube import names
from ...core.vendors import AMD, NVIDIA
from ...inventory.sections import ClusterReader
from ...model import placement, shares
from ...model.cluster import Cluster, once_per_cluster
from ...model.part import Output, Part, Reader
from ...model.placement import Offer
from ...text import quantities
from ...text.findings import Finding
from ...text.source import Value
from ...text.wording import listing, pairs
from ..kueue.model import kueue_of, most_admitted, queues_of
from . import BINDING, POLICY, QUOTA

# Of the names with a domain, the API server counts these, and accepts the rest without effect.
_ENFORCED = re.compile(r"[^/]*|(requests\..*|count|openshift\.io|.*\.k8s\.io)/.*")
_FIRST_WITH_POLICIES = (4, 17)
"""The OpenShift release that has Kubernetes 1.30."""
_POLICY_NAME = "gpugen-pools"
_TABLE_CHARACTERS = 60_000
"""The API server takes an expression of 100,000, and client-side apply an object of 256 KiB with its quotes escaped."""
POLICY_PATH = "quotas/pools.policy.yaml"
"""The policy's file. No namespace's file can have a second dot."""
ANYWHERE = "*"

Allowed = Mapping[str, Sequence[str]]
"""For each resource that a namespace gets, the selectors of which a pod needs one, as in `a=b,c=d`, or `ANYWHERE`."""


def claim_key(device_class: str) -> str:
    """Return the name under which a ResourceQuota counts the devices that are claimed from a class."""
    return f"{device_class}.deviceclass.resource.k8s.io/devices"


CLOSED_CLASSES = {
    claim_key(name): "0" for name in ("gpu.amd.com", "gpu.nvidia.com", "mig.nvidia.com", "vfio.gpu.nvidia.com")
}
"""The entries that refuse claims on the classes of the vendors' DRA drivers. A claim could get a GPU of any pool."""


class Quota(NamedTuple):
    namespace: str
    name: str
    is_any_pool: bool
    source: Value

    @property
    def item(self) -> tuple[str, str]:
        return "quota", self.namespace

    def shares(self, cluster: Cluster) -> list[shares.Share]:
        return shares.read(cluster, self.source["pools"])

    def reach(self, cluster: Cluster) -> dict[str, list[Offer]]:
        """Return, for each resource that the namespace gets, the pools' offers of it that its pods may take."""
        own = [share.offer for share in self.shares(cluster) if share.amount]
        resources = placement.by_resource(own)
        if self.is_any_pool or not _has_policy(cluster):
            return {resource: _offered(cluster)[resource] for resource in resources}
        # Without its queues' pools, Kueue would admit pods that cannot start.
        queued = [offer for offer in self.queued(cluster) if offer.resource in resources]
        return placement.by_resource({(offer.pool.name, offer.resource): offer for offer in own + queued}.values())

    def queued(self, cluster: Cluster) -> list[Offer]:
        """Return the offers in which a queue can admit the namespace's jobs."""
        return [
            share.offer
            for queue in queues_of(cluster, self.namespace)
            for share in queue.shares(cluster)
            if share.amount or queue.borrows
        ]

    @property
    def claims(self) -> dict[str, str]:
        """The entries of `CLOSED_CLASSES` that it has. One in `hard` wins."""
        closed = {} if self.is_any_pool else CLOSED_CLASSES
        return {key: amount for key, amount in closed.items() if key not in self.source["hard"]}

    @property
    def others(self) -> dict[str, str]:
        """The entries of the ResourceQuota that are not for GPUs."""
        requests = {f"requests.{key}": self.source.get(key) for key in ("cpu", "memory") if key in self.source}
        return dict(sorted(self.source.get("hard", {}).items())) | requests


class Quotas(tuple[Quota, ...]):
    """The section, by namespace."""


def read(reader: ClusterReader) -> Quotas:
    return Quotas(
        Quota(key, reader.setting("quotas", key, "name"), reader.setting("quotas", key, "anyPool"), value)
        for key, value in sorted(reader.document["quotas"].items())
    )


def quotas(cluster: Cluster) -> tuple[Quota, ...]:
    return cluster.section(Quotas) or ()


def _has_policy(cluster: Cluster) -> bool:
    """Return whether the cluster has admission policies. Plain Kubernetes is taken to be recent enough."""
    return not cluster.openshift or cluster.openshift >= _FIRST_WITH_POLICIES


@once_per_cluster
def _offered(cluster: Cluster) -> dict[str, list[Offer]]:
    """Return all pools' offers, by resource."""
    pools = filter(cluster.knows_devices_of, cluster.pools)
    return placement.by_resource(offer for pool in pools for offer in placement.offers(pool))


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
        yield from shares.mistakes(cluster, quota.source["pools"], quota.item)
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
                yield Finding("unenforced-quota", value.key, message, cure, item=quota.item)


def unconfined_quotas(cluster: Cluster) -> Iterator[Finding]:
    stated = [quota.namespace for quota in quotas(cluster) if not quota.is_any_pool]
    if stated and not _has_policy(cluster):
        message = f"OpenShift {cluster.release} cannot keep the pods of {listing(stated, most=4)} in their pools"
        cure = "upgrade to OpenShift {}.{}, or write `anyPool: true`".format(*_FIRST_WITH_POLICIES)
        yield Finding("unconfined-quota", cluster.source["quotas"].key, message, cure)


def unlike_devices(cluster: Cluster) -> Iterator[Finding]:
    """Find a quota that can be spent on different devices, because a ResourceQuota counts by resource name."""
    for quota in quotas(cluster):
        amounts = shares.by_resource(quota.shares(cluster))
        way_out = "remove `anyPool`" if quota.is_any_pool else "count by pool with a queue"
        cure = f"{way_out}, or get distinct resource names with `mixed` or `rename`"
        for resource, offers in quota.reach(cluster).items():
            if len({offer.device for offer in offers}) > 1:
                total = f"namespace {quota.namespace} gets {amounts[resource]:,} {resource} in all"
                message = f"{total}, and each may be {placement.alternatives(offers)}"
                yield Finding("unlike-devices", quota.source["pools"].key, message, cure, item=quota.item)


def quotas_below_queues(cluster: Cluster) -> Iterator[Finding]:
    cure = "raise the quota, with room for pods that wait; `localQueue: default` sends all to the queue"
    for quota in quotas(cluster):
        if cluster.doubts.about("quotas", quota.namespace) or not shares.are_sound(cluster, quota.source["pools"]):
            continue
        allowed = shares.by_resource(quota.shares(cluster))
        for queue in queues_of(cluster, quota.namespace):
            for resource, amount in most_admitted(cluster, queue).items():
                if amount > allowed[resource]:
                    admits = f"queue {queue.name} admits {amount:,} {resource}{' by borrowing' * queue.borrows}"
                    message = f"{admits}, and {quota.namespace} may hold {allowed[resource]:,}"
                    yield Finding("quota-below-queue", quota.source["pools"].key, message, cure, item=quota.item)


@once_per_cluster
def policy_table(cluster: Cluster) -> dict[str, Allowed]:
    """Return what the policy allows each namespace that it binds."""
    if not _has_policy(cluster):
        return {}
    return {
        quota.namespace: {
            resource: _selectors(cluster, quota, resource, offers) for resource, offers in quota.reach(cluster).items()
        }
        for quota in quotas(cluster)
        if not quota.is_any_pool
    }


def _selectors(cluster: Cluster, quota: Quota, resource: str, allowed: Sequence[Offer]) -> list[str]:
    pools = {offer.pool.name for offer in allowed}
    barred = [offer.pool for offer in _offered(cluster)[resource] if offer.pool.name not in pools]
    if not barred:
        return [ANYWHERE]
    selectors: list[Mapping[str, str]] = [placement.pool_selector(offer.pool) for offer in allowed]
    # A pool's own `selector` will do too, unless it could match a node that a barred pool has by name or MachineSet.
    if all(pool.selector for pool in barred):
        selectors += [offer.pool.selector for offer in allowed if offer.pool.selector]
    # A queue's jobs select only their flavor's labels.
    for offer in quota.queued(cluster):
        labels = kueue_of(cluster).node_labels(offer.pool)
        if offer.resource == resource and not any(each.items() <= labels.items() for each in selectors):
            selectors.append(labels)
    return list(dict.fromkeys(",".join(sorted(pairs(selector))) for selector in selectors))


def outputs(cluster: Cluster) -> Iterator[Output]:
    resources = sorted(limited_resources(cluster))
    for quota in quotas(cluster):
        source, allowed = quota.source, shares.by_resource(quota.shares(cluster))
        # Only `requests.` is enforced for such resources, and one that is not listed has no limit.
        hard = {f"requests.{name}": str(allowed[name]) for name in resources} | quota.claims | quota.others
        context = {"kind": QUOTA, "quota": quota, "hard": {key: quantities.canonical(n) for key, n in hard.items()}}
        path, refs = f"quotas/{quota.namespace}.yaml", [QUOTA.named(quota.name, quota.namespace)]
        yield Output(path, "quotas/quota.yaml.j2", context, Reader.ARGO_CD, origin=source.key, objects=refs)
    if table := policy_table(cluster):
        pattern = f"^(?:{names.GPU_RESOURCE.pattern})$"
        policies = _policies(table)
        refs = [kind.named(name) for name in policies for kind in (POLICY, BINDING)]
        context = {"policy": POLICY, "binding": BINDING, "policies": policies, "gpu_resource": pattern}
        yield Output(POLICY_PATH, "quotas/policy.yaml.j2", context, Reader.ARGO_CD, objects=refs)


def _policies(table: Mapping[str, Allowed]) -> dict[str, dict[str, Allowed]]:
    """Return each policy's part of the table, by its name. There is one policy, unless it would be too large."""
    policies: dict[str, dict[str, Allowed]] = {}
    size = 0
    for namespace, allowed in table.items():
        size += len(f"{namespace}: {allowed}")
        earlier = size // _TABLE_CHARACTERS
        policies.setdefault(f"{_POLICY_NAME}-{earlier + 1}" if earlier else _POLICY_NAME, {})[namespace] = allowed
    return policies


CHECKS = (invalid_shares, ineffective_entries, unconfined_quotas, unlike_devices, quotas_below_queues)
PART = Part(read, CHECKS, outputs)

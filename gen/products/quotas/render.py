"""Renders the ResourceQuotas."""

from collections.abc import Iterator

from ... import quantities, shares
from ...model import Cluster, Pool
from ...render.part import Output, Part, Reader
from . import QUOTA
from .inventory import quotas


def outputs(cluster: Cluster) -> Iterator[Output]:
    resources = sorted({name for pool in cluster.pools for name in _possible_resources(pool)})
    for quota in quotas(cluster):
        source, allowed = quota.source, shares.by_resource(quota.shares(cluster))
        # Only `requests.` is enforced for such resources, and one that is not listed has no limit.
        hard = {f"requests.{name}": str(allowed[name]) for name in resources} | quota.others
        context = {"kind": QUOTA, "quota": quota, "hard": {key: quantities.canonical(n) for key, n in hard.items()}}
        path = f"quotas/{quota.namespace}.yaml"
        yield Output(path, "quotas/quota.yaml.j2", context, Reader.ARGO_CD, origin=source.key)


def _possible_resources(pool: Pool) -> Iterator[str]:
    """Yield what the pool offers, and what a node may still offer until a rollout has given it the pool's layout."""
    yield from (*pool.resources, *pool.devices, f"{pool.vendor}.com/gpu")
    if pool.vendor == "nvidia":
        yield "nvidia.com/gpu.shared"
    if pool.strategy == "mixed":
        yield from (f"nvidia.com/mig-{profile.label}" for profile in (pool.gpu.mig.profiles if pool.gpu.mig else ()))
        yield from (f"amd.com/{mode.label}" for mode in pool.gpu.partitions)


PART = Part(outputs)

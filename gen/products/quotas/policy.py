"""Works out where each namespace's pods may get GPUs. A ResourceQuota only counts them, so a policy enforces that."""

from collections.abc import Mapping, Sequence

from ...model import placement
from ...model.cluster import Cluster, once_per_cluster
from ...model.placement import Offer
from ...text.wording import pairs
from ..kueue.model import kueue_of
from .inventory import Quota, has_policy, offered, quotas

PATH = "quotas/pools.policy.yaml"
"""The policy's file. No namespace's file can have a second dot."""
ANYWHERE = "*"

Allowed = Mapping[str, Sequence[str]]
"""For each resource that a namespace gets, the selectors of which a pod needs one, as in `a=b,c=d`, or `ANYWHERE`."""


@once_per_cluster
def table(cluster: Cluster) -> dict[str, Allowed]:
    """Return what the policy allows each namespace that it binds."""
    if not has_policy(cluster):
        return {}
    return {
        quota.namespace: {
            resource: _selectors(cluster, quota, resource, offers) for resource, offers in quota.reach(cluster).items()
        }
        for quota in quotas(cluster)
        if not quota.is_any_pool
    }


def _selectors(cluster: Cluster, quota: Quota, resource: str, allowed: Sequence[Offer]) -> list[str]:
    names = {offer.pool.name for offer in allowed}
    barred = [offer.pool for offer in offered(cluster)[resource] if offer.pool.name not in names]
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

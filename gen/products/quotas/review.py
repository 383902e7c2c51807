"""Says what each namespace may hold."""

from collections.abc import Iterator

from ...model.cluster import Cluster
from ...text.wording import listing
from ...views import entries
from ...views.part import EVERY_KEY, Listing, Part
from ...views.plan.changes import Change, Kind
from ...views.plan.state import State
from .inventory import limited_resources, quotas

_IF_GONE = "The namespace's pods can then take any number of GPUs. `pools: {}` would allow them none."


def changes(before: State, after: State) -> Iterator[Change]:
    yield from entries.changes("quota", "quotas", _entries, before, after)
    if before.cluster and after.cluster and (namespaces := [quota.namespace for quota in quotas(after.cluster)]):
        offered = {name for pool in before.cluster.pools for name in (*pool.resources, *pool.devices)}
        if opened := sorted(offered - limited_resources(after.cluster)):
            details = (
                f"Pods in {listing(namespaces, most=4)} can take any number, from the sync on.",
                "A node offers them until the agent has changed it, or for good if it has left its pool. Keep a pool "
                "until its nodes are gone or have whole GPUs.",
            )
            summary = f"Quotas will not limit {listing(opened, most=6)}, which nodes may still offer"
            yield Change(Kind.ATTENTION, summary, details)


def _entries(cluster: Cluster) -> dict[str, entries.Entry]:
    found = {}
    for quota in quotas(cluster):
        shares = quota.shares(cluster)
        found[quota.namespace] = entries.Entry(entries.in_words(shares), quota.source.plain(), shares, _IF_GONE)
    return found


def listed(cluster: Cluster) -> Listing:
    rows = [
        {"name": quota.namespace, "description": quota.source.get("description")}
        | entries.quota_fields(quota.shares(cluster), quota.others)
        for quota in quotas(cluster)
    ]
    return Listing({"name": "Namespace", "gets": "Quota"}, rows)


PART = Part(changes, covered_keys=EVERY_KEY, listing=listed)

"""Says what each namespace may hold."""

import functools

from ...model import Cluster
from ...review import entries
from ...review.part import EVERY_KEY, Listing, Part
from .inventory import quotas

_IF_GONE = "The namespace's pods can then take any number of GPUs. `pools: {}` would allow them none."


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


PART = Part(functools.partial(entries.changes, "quota", "quotas", _entries), covered_keys=EVERY_KEY, listing=listed)

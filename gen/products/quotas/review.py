"""Says what each namespace may hold, and whose pods a quota will refuse."""

from collections.abc import Iterator, Mapping, Sequence

from ...model.cluster import Cluster
from ...text.wording import listing
from ...views import entries
from ...views.part import EVERY_KEY, Listing, Part
from ...views.plan.changes import Change, Kind, grouped
from ...views.plan.state import State
from . import policy
from .inventory import limited_resources, quotas
from .refusals import WAY_OUT, refused_workloads

_IF_GONE = "The namespace's pods can then take any number of GPUs. `pools: {}` would allow them none."


def changes(before: State, after: State) -> Iterator[Change]:
    yield from entries.changes("quota", "quotas", _entries, before, after)
    if before.cluster and after.cluster:
        yield from _unlimited(before.cluster, after.cluster)
        # An overlay from a release without the policy had none, whatever its inventory means today.
        earlier = policy.table(before.cluster) if policy.PATH in before.files else {}
        yield from _confined(earlier, policy.table(after.cluster), {each.namespace for each in quotas(before.cluster)})


def _unlimited(before: Cluster, after: Cluster) -> Iterator[Change]:
    """Yield a change if a resource leaves quotas that the policy does not back."""
    namespaces = [quota.namespace for quota in quotas(after) if quota.namespace not in policy.table(after)]
    offered = {name for pool in before.pools for name in (*pool.resources, *pool.devices)}
    opened = sorted(offered - limited_resources(after))
    if namespaces and opened:
        details = (
            f"Pods in {listing(namespaces, most=4)} can take any number, from the sync on.",
            "A node offers them until the agent has changed it, or for good if it has left its pool. Keep a pool "
            "until its nodes are gone or have whole GPUs.",
        )
        summary = f"Quotas will not limit {listing(opened, most=6)}, which nodes may still offer"
        yield Change(Kind.ATTENTION, summary, details)


def _confined(
    before: Mapping[str, policy.Allowed], after: Mapping[str, policy.Allowed], had_quota: set[str]
) -> Iterator[Change]:
    """Yield a change if the policy will refuse pods that a namespace's quota has admitted so far."""
    demands = {
        (namespace, resource): " or ".join(selectors)
        for namespace, allowed in after.items()
        for resource, selectors in allowed.items()
        if namespace in had_quota and _is_narrower(selectors, before.get(namespace, {}).get(resource))
    }
    advice = f"`gpugen plan --live` lists the workloads that would be refused at their next restart. {WAY_OUT}"
    if demands:
        alike = grouped(demands, lambda key: f"for {key[1]}, the nodeSelector {demands[key]}")
        details = [f"{listing((name for name, _ in keys), most=6)}: {demand}." for demand, keys in alike.items()]
        yield Change(Kind.ATTENTION, "Refuse GPU pods that do not select a pool of their quota", (*details, advice))
    if bound := [namespace for namespace in after if namespace in had_quota and namespace not in before]:
        summary = f"Refuse DRA claims, and GPU resources that the quota does not list, in {listing(bound, most=4)}"
        needs = "The policy needs Kubernetes 1.30, and an AppProject that admits it: apply the overlay argocd first."
        yield Change(Kind.ATTENTION, summary, (*([] if demands else [advice]), *([] if before else [needs])))


def _is_narrower(selectors: Sequence[str], earlier: Sequence[str] | None) -> bool:
    return policy.ANYWHERE not in selectors and not set(earlier or [policy.ANYWHERE]) <= set(selectors)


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


PART = Part(changes, covered_keys=EVERY_KEY, listing=listed, on_cluster=refused_workloads)

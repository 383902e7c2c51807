"""Says what each namespace may hold and whose pods a quota will refuse, and imports the quotas that limit GPUs."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ...analysis.state import State
from ...core.kube.names import DRA_DRIVERS
from ...importing import Importer, offers
from ...importing.draft import Draft
from ...importing.offers import Inexpressible
from ...importing.operators import Operators
from ...model import shares
from ...model.cluster import Cluster
from ...observe.cluster import CLAIMS, Observation, Source
from ...observe.dump import Object
from ...observe.workloads import Requirement, Workload
from ...text.findings import Finding
from ...text.wording import count, listing, printable
from ...views import entries
from ...views.part import Listing, Part
from ...views.plan.changes import Change, Kind
from ..kueue.model import QUEUE_LABEL, queues_of
from . import DEVICE_CLASSES, PRODUCT
from .render import ANYWHERE, CLOSED_CLASSES, POLICY_PATH, Allowed, claim_key, limited_resources, policy_table, quotas

_WAY_OUT = "Running pods stay. With `anyPool: true`, a quota counts by resource name alone."
_IF_GONE = "The namespace's pods can then take any number of GPUs. `pools: {}` would allow them none."


def changes(before: State, after: State) -> Iterator[Change]:
    yield from entries.changes("quota", "quotas", _entries, before, after)
    if before.cluster and after.cluster:
        yield from _unlimited(before.cluster, after.cluster)
        # An overlay from a release without the policy had none, whatever its inventory means today.
        earlier = policy_table(before.cluster) if POLICY_PATH in before.files else {}
        yield from _confined(earlier, policy_table(after.cluster), {each.namespace for each in quotas(before.cluster)})


def _unlimited(before: Cluster, after: Cluster) -> Iterator[Change]:
    """Yield a change if a resource leaves quotas that the policy does not back."""
    namespaces = [quota.namespace for quota in quotas(after) if quota.namespace not in policy_table(after)]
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


def _confined(before: Mapping[str, Allowed], after: Mapping[str, Allowed], had_quota: set[str]) -> Iterator[Change]:
    """Yield a change if the policy will refuse pods that a namespace's quota has admitted so far."""
    demands: dict[str, list[str]] = {}
    kept = {namespace: allowed for namespace, allowed in after.items() if namespace in had_quota}
    for namespace, allowed in kept.items():
        for resource, selectors in allowed.items():
            if _is_narrower(selectors, before.get(namespace, {}).get(resource)):
                demands.setdefault(f"for {resource}, the nodeSelector {' or '.join(selectors)}", []).append(namespace)
    advice = f"`gpugen plan --live` lists the workloads that would be refused at their next restart. {_WAY_OUT}"
    if demands:
        details = [f"{listing(namespaces, most=6)}: {demand}." for demand, namespaces in demands.items()]
        yield Change(Kind.ATTENTION, "Refuse GPU pods that do not select a pool of their quota", (*details, advice))
    if bound := [namespace for namespace in kept if namespace not in before]:
        summary = f"Refuse DRA claims, and GPU resources that the quota does not list, in {listing(bound, most=4)}"
        needs = "The policy needs Kubernetes 1.30, and an AppProject that admits it: apply the overlay argocd first."
        details = [] if demands else [advice]
        yield Change(Kind.ATTENTION, summary, tuple(details) if before else (*details, needs))


def _is_narrower(selectors: Sequence[str], earlier: Sequence[str] | None) -> bool:
    return ANYWHERE not in selectors and not set(earlier or [ANYWHERE]) <= set(selectors)


def _entries(cluster: Cluster) -> dict[str, entries.Entry]:
    found = {}
    for quota in quotas(cluster):
        own = quota.shares(cluster)
        found[quota.namespace] = entries.Entry(entries.in_words(own), quota.source.plain(), own, _IF_GONE)
    return found


def listed(cluster: Cluster) -> Listing:
    rows = [
        {"name": quota.namespace, "description": quota.source.get("description")}
        | entries.quota_fields(quota.shares(cluster), quota.others)
        for quota in quotas(cluster)
    ]
    return Listing({"name": "Namespace", "gets": "Quota"}, rows)


def refused_workloads(cluster: Cluster, seen: Observation, source: Source) -> Iterator[Change]:
    """Yield, for each namespace, the workloads whose pods could not be created again after the sync."""
    table, claimed = policy_table(cluster), _claimed_classes(source)
    refusals: dict[str, dict[str, str]] = {}
    closed = {quota.namespace: quota.claims for quota in quotas(cluster)}
    for uid, workload in seen.workloads.items():
        namespace = workload.namespace
        is_judged = namespace in table and not _awaits_selector(cluster, workload)
        reason = _refusal(table[namespace], workload) if is_judged else None
        if classes := [name for name in claimed.get(uid, ()) if claim_key(name) in closed.get(namespace, ())]:
            reason = f"claims devices of class {classes[0]}, which needs a count for {claim_key(classes[0])} in `hard`"
        if reason:
            refusals.setdefault(namespace, {})[workload.owner or f"Pod {workload.name}"] = reason
    for namespace, reasons in sorted(refusals.items()):
        summary = f"Quota {namespace} will refuse the next pods of {count(len(reasons), 'workload')}"
        details = [printable(f"{name} {reason}.") for name, reason in sorted(reasons.items())]
        yield Change(Kind.ATTENTION, summary, (*details, _WAY_OUT))


def _awaits_selector(cluster: Cluster, workload: Workload) -> bool:
    """Return whether a queue may yet give the pod, or the pods of a stopped workload, a selector."""
    if not workload.is_template:
        return workload.is_gated
    local = [queue.local_queue for queue in queues_of(cluster, workload.namespace)]
    return bool(local) if QUEUE_LABEL in workload.owner_labels else "default" in local


def _claimed_classes(source: Source) -> dict[str, list[str]]:
    """Return, by a pod's uid, the DeviceClasses of the claims that were made for it."""
    classes: dict[str, list[str]] = {}
    for claim in source.read([CLAIMS])[CLAIMS] or ():
        requests = claim.setting("devices.requests")
        options = [option for request in requests for option in (request["exactly"], *request["firstAvailable"])]
        for owner in claim.manifest.at("metadata.ownerReferences"):
            classes.setdefault(owner["uid"].text, []).extend(option["deviceClassName"].text for option in options)
    return classes


def _refusal(allowed: Allowed, workload: Workload) -> str | None:
    """Return why the policy would refuse such a pod, or None. The policy's template has the same rules."""
    for resource in workload.requests:
        if resource not in allowed:
            return f"has no quota for {resource}"
        if ANYWHERE not in allowed[resource] and not _stays_within(allowed[resource], workload):
            return f"needs the nodeSelector {' or '.join(allowed[resource])}"
    return None


def _stays_within(selectors: Sequence[str], workload: Workload) -> bool:
    """Return whether every node that the pod may go to matches one of the selectors."""

    def suffice(labels: set[str]) -> bool:
        return any(labels.issuperset(selector.split(",")) for selector in selectors)

    def confines(requirements: Sequence[Requirement]) -> bool:
        choices = [[f"{key}={value}" for value in values] for key, operator, values in requirements if operator == "In"]
        certain = {choice[0] for choice in choices if len(choice) == 1}
        return any(all(suffice({label, *certain}) for label in choice) for choice in choices)

    # The terms of an affinity are alternatives, so each must confine the pod.
    terms = [term.labels for term in workload.affinity or ()] or [()]
    return all(confines((*workload.selector, *term)) for term in terms)


def imported(seen: Observation, operators: Operators, draft: Draft) -> dict[str, Any]:
    section = {}
    for found in seen.all("ResourceQuota"):
        if any(shares.is_gpu(key) for key, _ in found.setting("hard").items()):
            with offers.taking_over(found, draft.notes):
                if found.namespace in section:
                    raise Inexpressible("its namespace has another GPU quota")
                section[found.namespace] = _quota(seen, draft, found)
    return section


def _quota(seen: Observation, draft: Draft, found: Object) -> dict[str, Any]:
    if found.setting("scopes") or found.setting("scopeSelector"):
        raise Inexpressible("it has scopes")
    hard = dict(found.setting("hard").items())
    gpus = {key: value for key, value in hard.items() if shares.is_gpu(key)}
    idle = [key for key in gpus if not key.startswith("requests.")]
    if len(idle) == len(gpus):
        raise Inexpressible(f"Kubernetes enforces nothing for {listing(idle)}, only for names after `requests.`")
    amounts = {key.removeprefix("requests."): offers.whole(value) for key, value in gpus.items() if key not in idle}
    others = {key: offers.amount(key, value) for key, value in hard.items() if key not in gpus}
    offered = [resource for pool, *_ in draft.groups for resource in pool.resources]
    on_nodes = {resource for node in seen.nodes.values() for resource in node.resources}
    if outside := sorted(on_nodes - {*offered, *amounts}):
        raise Inexpressible(f"it allows any number of {listing(outside, most=4)}, which no pool offers")

    # A quota of gpugen's own does not say which of several pools with one resource is its namespace's.
    was_confined = found.is_rendered and CLOSED_CLASSES.keys() <= others.keys()
    is_confined = was_confined and all(offered.count(resource) == 1 for resource, number in amounts.items() if number)
    if is_confined:
        others = {key: value for key, value in others.items() if CLOSED_CLASSES.get(key) != str(value)}
    entry = {
        "pools": _pools(draft, amounts),
        "anyPool": not is_confined,
        **{key: others.pop(f"requests.{key}", None) for key in ("cpu", "memory")},
        "hard": others,
        "name": found.name,
        "description": found.manifest.at("metadata.annotations")["kubernetes.io/description"].text,
    }
    entry = offers.checked(found.namespace, entry, PRODUCT.schema, keep="pools")

    title = f"The quota of {found.namespace}"
    if idle:
        draft.notes.add(f"{title} loses {listing(idle)}, which Kubernetes does not enforce.")
    if was_confined and not is_confined:
        draft.notes.add(f"{title} kept its pods in certain pools. Check its `pools`, then remove `anyPool`.")
    if unlimited := sorted({*offered} - amounts.keys()):
        draft.notes.add(f"{title} has had no limit on {listing(unlimited, most=4)}, so it gets all that there is.")
    return entry


def _pools(draft: Draft, amounts: dict[str, int]) -> dict[str, object]:
    """Put each amount in the first pool that offers its resource, and give all of each resource that had no limit."""
    pools, left = {}, {resource: amount for resource, amount in amounts.items() if amount}
    for pool, *_ in draft.groups:
        taken: dict[str, int | str] = {resource: left.pop(resource) for resource in pool.resources if resource in left}
        for resource in sorted(pool.resources.keys() - amounts.keys()):
            if not pool.is_listed:
                raise Inexpressible(f"it allows any number of {resource}, and pool {pool.name} may grow")
            taken[resource] = "all"
        if taken:
            pools[pool.name] = offers.share(pool, taken)
    if left:
        raise Inexpressible(f"no pool offers {listing(left)}")
    return pools


def unlimited_classes(cluster: Cluster, seen: Observation) -> Iterator[Finding]:
    """Find a DeviceClass, other than the vendors' own, through which a namespace can claim GPUs past its quota."""
    confined = [quota for quota in quotas(cluster) if not quota.is_any_pool]
    for found in filter(_may_select_gpus, seen.all(DEVICE_CLASSES.kind)):
        key = claim_key(found.name)
        if namespaces := [quota.namespace for quota in confined if key not in quota.claims | quota.others]:
            message = f"pods in {listing(namespaces, most=4)} can claim any number of GPUs of DeviceClass {found.name}"
            cure = f"add `{key}: 0` to each quota's `hard`"
            yield Finding("unlimited-device-class", cluster.source["quotas"].key, printable(message), printable(cure))


def _may_select_gpus(device_class: Object) -> bool:
    expressions = [selector.at("cel.expression").text for selector in device_class.setting("selectors")]
    return not expressions or any(driver in text for text in expressions for driver in DRA_DRIVERS)


PART = Part(listing=listed, changes=changes, on_cluster=refused_workloads, findings=unlimited_classes)
IMPORTER = Importer(imported)

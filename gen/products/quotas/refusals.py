"""Finds the workloads on a cluster whose pods the quotas would refuse, for the live plan."""

from collections.abc import Iterator, Sequence

from ...model.cluster import Cluster
from ...observe.cluster import CLAIMS, Observation, Source
from ...observe.workloads import Requirement, Workload
from ...text.wording import count, printable
from ...views.plan.changes import Change, Kind
from ..kueue.model import QUEUE_LABEL, queues
from . import policy
from .inventory import claim_key, quotas
from .policy import ANYWHERE, Allowed

WAY_OUT = "Running pods stay. With `anyPool: true`, a quota counts by resource name alone."


def refused_workloads(cluster: Cluster, seen: Observation, source: Source) -> Iterator[Change]:
    """Yield, for each namespace, the workloads whose pods could not be created again after the sync."""
    table, claimed = policy.table(cluster), _claimed_classes(source)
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
        yield Change(Kind.ATTENTION, summary, (*details, WAY_OUT))


def _awaits_selector(cluster: Cluster, workload: Workload) -> bool:
    """Return whether a queue may yet give the pod, or the pods of a stopped workload, a selector."""
    if not workload.is_template:
        return workload.is_gated
    local = [queue.local_queue for queue in queues(cluster) if queue.admits(workload.namespace)]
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

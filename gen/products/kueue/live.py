"""Imports the queues that an inventory can express, and finds what keeps a rendered queue from working."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ...core.kube import machines
from ...core.kube.names import vendor_of
from ...core.kube.nodes import Node
from ...importing import offers
from ...importing import part as importing
from ...importing.draft import Draft
from ...importing.offers import Inexpressible
from ...model.cluster import Cluster, Pool
from ...observe import shapes, workloads
from ...observe.cluster import Observation
from ...observe.dump import Object
from ...observe.fields import Field
from ...observe.workloads import Requirement
from ...text.findings import Finding
from ...text.wording import listing, printable
from ...views.verify.part import Part
from . import PRODUCT
from .model import COHORT, UNLIMITED, queues, usual_flavor

_KEYS = PRODUCT.schema["properties"]
_KNOWN = {"cohort", "cohortName", "namespaceSelector", "resourceGroups", "preemption", "queueingStrategy"}
_KNOWN |= {"stopPolicy", "fairSharing", "flavorFungibility"}
_CPU = ""
"""Stands for the flavor without labels, where flavors are listed by pool."""
_NAME = "kubernetes.io/metadata.name"
_MANAGED = "kueue.openshift.io/managed"


class _Quotas(NamedTuple):
    pools: dict[str, object]
    others: dict[str, int | str]
    flavors: dict[str, str]
    limited: list[Field]
    """The quotas whose borrowing and lending limits show whether the queue borrows and lends."""
    cpu_flavors: list[str]
    """The flavors with resources other than GPUs. An inventory has one."""
    notes: list[str]
    """How the flavors change if the queue is imported."""


def section(dump: Observation, draft: Draft) -> dict[str, Any]:
    queues: dict[str, Any] = {}
    flavors: dict[str, str] = {}
    for found in dump.all("ClusterQueue"):
        with offers.taking_over(found, draft.notes):
            quotas = _quotas(dump, draft, found)
            if clash := [name for pool, name in quotas.flavors.items() if flavors.get(pool, name) != name]:
                raise Inexpressible(f"another queue has another flavor than {listing(clash)} for the same nodes")
            queues[found.name] = _queue(dump, draft, found, quotas)
            flavors |= quotas.flavors
    if not queues:
        return {}
    if any(entry.get("borrow") and entry.get("cohort") == COHORT for entry in queues.values()):
        for entry in queues.values():  # they now join gpugen's cohort without being told to
            if "cohort" not in entry:
                entry["lend"] = False
            elif entry["cohort"] == COHORT:
                del entry["cohort"]
    is_old = any(found.manifest["apiVersion"].text.endswith("/v1beta1") for found in dump.all("ClusterQueue"))
    cpu_flavor = flavors.pop(_CPU, None)
    keys = {
        "api": is_old and "v1beta1",
        "flavors": {pool: name for pool, name in sorted(flavors.items()) if name != usual_flavor(pool)},
        "cpuFlavor": cpu_flavor != _KEYS["cpuFlavor"]["default"] and cpu_flavor,
        "priorities": _priorities(dump, draft),
        "queues": queues,
    }
    return {key: value for key, value in keys.items() if value}


def _quotas(dump: Observation, draft: Draft, queue: Object) -> _Quotas:
    found = _Quotas({}, {}, {}, [], [], [])
    for entry in (entry for group in queue.setting("resourceGroups") for entry in group["flavors"]):
        name, quotas = entry["name"].text, {quota["name"].text: quota for quota in entry["resources"]}
        flavor = dump.find("ResourceFlavor", name)
        if not flavor:
            raise Inexpressible(f"its flavor {name} was not given")
        if flavor.setting("topologyName") or flavor.setting("nodeTaints"):
            raise Inexpressible(f"its flavor {name} has a topology or nodeTaints")
        gpus = {key: quota for key, quota in quotas.items() if vendor_of(key)}
        if gpus:
            _add_pool(dump, draft, flavor, gpus, found)
        elif flavor.setting("nodeLabels") or flavor.setting("tolerations"):
            raise Inexpressible(f"its flavor {name} picks nodes for jobs without GPUs")
        else:
            found.flavors[_CPU] = name
        if others := {key: quota for key, quota in quotas.items() if key not in gpus}:
            _add_others(name, others, found)
    if not found.pools:
        raise Inexpressible("it has no GPUs")
    if len(found.cpu_flavors) > 1:
        raise Inexpressible(f"its non-GPU quota is divided among the flavors {listing(found.cpu_flavors)}")
    return found


def _add_pool(dump: Observation, draft: Draft, flavor: Object, quotas: dict[str, Field], found: _Quotas) -> None:
    amounts = {key: offers.whole(quota["nominalQuota"]) for key, quota in quotas.items()}
    wanted = {key for key, amount in amounts.items() if amount} or set(amounts)
    pool = offers.pool_selected(dump, draft, flavor.setting("nodeLabels"), flavor.setting("tolerations"), wanted)
    if pool.name in found.pools or any(amount and key not in pool.resources for key, amount in amounts.items()):
        raise Inexpressible(f"its quota in flavor {flavor.name} does not match what pool {pool.name} offers")
    found.notes.extend(offers.toleration_notes(draft, pool, flavor, flavor.setting("tolerations")))
    found.flavors[pool.name] = flavor.name
    found.pools[pool.name] = offers.share(pool, {key: n for key, n in amounts.items() if key in pool.resources})
    found.limited.extend(quota for key, quota in quotas.items() if key in pool.resources)


def _add_others(flavor: str, quotas: dict[str, Field], found: _Quotas) -> None:
    stated = {key: quota for key, quota in quotas.items() if quota["nominalQuota"].text != UNLIMITED.get(key)}
    found.others.update({key: offers.amount(key, quota["nominalQuota"]) for key, quota in stated.items()})
    found.limited.extend(stated.values())
    found.cpu_flavors.append(flavor)


def _queue(dump: Observation, draft: Draft, queue: Object, quotas: _Quotas) -> dict[str, Any]:
    spec = queue.manifest["spec"]
    if unknown := sorted(key for key, value in spec.items() if value and key not in _KNOWN):
        raise Inexpressible(f"it has {listing(unknown)}")
    if set(spec["flavorFungibility"].texts.items()) - {
        *(("whenCanBorrow", word) for word in ("Borrow", "MayStopSearch")),
        ("whenCanPreempt", "TryNextFlavor"),
    }:
        raise Inexpressible("it has a flavorFungibility of its own")
    if spec["namespaceSelector"].data is None:
        raise Inexpressible("it has no namespaceSelector, and so admits no namespace")
    selector = workloads.requirements(spec["namespaceSelector"].shaped(shapes.LABEL_SELECTOR))
    namespaces, local_queue = _users(dump, queue, selector)
    cohort = (spec["cohortName"] or spec["cohort"]).text
    weight = offers.number_or_text(spec.at("fairSharing.weight"))
    entry = {
        "namespaces": namespaces,
        "pools": quotas.pools,
        "prefer": list(quotas.pools) if list(quotas.pools) != sorted(quotas.pools) else None,
        **{key: quotas.others.pop(key, None) for key in ("cpu", "memory")},
        "resources": quotas.others,
        "borrow": True if cohort and _is_unlimited(quotas, "borrowingLimit") else None,
        "lend": False if cohort and not _is_unlimited(quotas, "lendingLimit") else None,
        "cohort": cohort,
        "preemption": _preemption(spec["preemption"], "Any" if cohort else "Never"),
        "queueingStrategy": spec["queueingStrategy"].text.replace("BestEffortFIFO", ""),
        "weight": weight if weight != 1 else None,
        "stopPolicy": spec["stopPolicy"].text.replace("None", ""),
        "localQueue": None if local_queue == queue.name != "default" else local_queue,
        "description": queue.manifest.at("metadata.annotations")["kubernetes.io/description"].text,
    }
    entry = offers.checked(queue.name, entry, _KEYS["queues"])
    for note in quotas.notes:
        draft.notes.add(note)
    if selector and [(key, how, sorted(values)) for key, how, values in selector] != [(_NAME, "In", namespaces)]:
        draft.notes.add(
            f"Queue {queue.name} will admit the namespaces listed for it, in place of those with "
            f"{listing(map(str, selector))}. Each has a LocalQueue of it."
        )
    if quotas.cpu_flavors and _CPU not in quotas.flavors:
        draft.notes.add(
            f"Queue {queue.name} will have CPU and memory in a flavor of their own, not in {quotas.cpu_flavors[0]}. "
            "Its jobs without a GPU will no longer be sent to the GPU nodes."
        )
    return entry


def _users(dump: Observation, queue: Object, selector: Sequence[Requirement]) -> tuple[list[str] | str, str | None]:
    """Return the queue's `namespaces`, and the name that its LocalQueues have in common."""
    pointing = [each for each in dump.all("LocalQueue") if each.setting("clusterQueue").text == queue.name]
    local = [each for each in pointing if _may_admit(dump, selector, each.namespace)]
    if pointing and not local:
        raise Inexpressible("its namespaceSelector admits no namespace that has a LocalQueue of it")
    names = {each.name for each in local}
    name = local[0].name if len(names) == 1 else None
    if not selector:
        return "all", name
    if not name:
        raise Inexpressible("its LocalQueues have different names" if names else "no LocalQueue of it was given")
    return sorted(each.namespace for each in local), name


def _may_admit(dump: Observation, selector: Sequence[Requirement], namespace: str) -> bool:
    """Return whether the selector matches. Of a namespace that was not given, only the name can be compared."""
    found = dump.find("Namespace", namespace)
    labels = {**(found.manifest.at("metadata.labels").texts if found else {}), _NAME: namespace}
    return all(each.admits(labels.get(each.key)) for each in selector if found or each.key == _NAME)


def _is_unlimited(quotas: _Quotas, limit: str) -> bool:
    """Return whether no quota has this limit. An inventory can say only that, or that all have it at 0."""
    limits = {quota[limit].text for quota in quotas.limited}
    if limits not in ({""}, {"0"}):
        raise Inexpressible(f"it has a {limit} that is neither 0 nor absent throughout")
    return limits == {""}


def _preemption(stated: Field, usual_reclaim: str) -> dict[str, object]:
    usual = {"withinClusterQueue": "Never", "reclaimWithinCohort": usual_reclaim}
    policies = {key: stated[key].text or "Never" for key in usual}
    found: dict[str, object] = {key: policy for key, policy in policies.items() if policy != usual[key]}
    if stated.at("borrowWithinCohort.policy").text not in ("", "Never"):
        found["borrowWithinCohort"] = {key: offers.number_or_text(v) for key, v in stated["borrowWithinCohort"].items()}
    return found


def _priorities(dump: Observation, draft: Draft) -> dict[str, object]:
    priorities = {}
    for found in dump.all("WorkloadPriorityClass"):
        with offers.taking_over(found, draft.notes):
            entry = {"value": offers.whole(found.manifest["value"]), "description": found.manifest["description"].text}
            entry = offers.checked(found.name, entry, _KEYS["priorities"])
            priorities[found.name] = entry if "description" in entry else entry["value"]
    return priorities


def findings(cluster: Cluster, dump: Observation) -> Iterator[Finding]:
    for check in (_inactive_queues, _unmanaged_namespaces, _foreign_queues):
        yield from check(cluster, dump)


def _inactive_queues(cluster: Cluster, dump: Observation) -> Iterator[Finding]:
    for queue in queues(cluster):
        live = dump.find("ClusterQueue", queue.name)
        if not live or "stopPolicy" in queue.source:
            continue
        for condition in live.manifest.at("status.conditions"):
            if condition["type"].text == "Active" and not condition["status"].flag:
                message = f"queue {queue.name} admits nothing: {condition['message'].text or condition['reason'].text}"
                cure = f"see `kubectl describe clusterqueue {queue.name}`"
                yield Finding("inactive-queue", queue.source.key, printable(message), cure, item=("queue", queue.name))


def _unmanaged_namespaces(cluster: Cluster, dump: Observation) -> Iterator[Finding]:
    labels = {found.name: found.manifest.at("metadata.labels") for found in dump.all("Namespace")}
    for queue in queues(cluster) if cluster.openshift else ():
        if bare := [name for name in queue.namespaces if name in labels and not labels[name][_MANAGED].flag]:
            yield Finding(
                "unmanaged-namespace",
                queue.source["namespaces"].key,
                f"Red Hat's build of Kueue ignores the jobs of {listing(bare, most=4)}",
                f"run `oc label namespace {' '.join(bare)} {_MANAGED}=true`",
                item=("queue", queue.name),
            )


def _foreign_queues(cluster: Cluster, dump: Observation) -> Iterator[Finding]:
    """Find queues of others whose quota is for the nodes of a pool that the inventory's queues share out."""
    ours = {queue.name for queue in queues(cluster)}
    offers = [share.offer for queue in queues(cluster) for share in queue.shares(cluster) if share.amount]
    members = {pool.name: _members(pool, dump) for pool in cluster.pools}
    for found in dump.all("ClusterQueue"):
        if found.name in ours or found.manifest.at("metadata.labels")["gpugen/part"]:
            continue
        claimed = set(_claims(dump, found, members))
        if pools := sorted({offer.pool.name for offer in offers if (offer.pool.name, offer.resource) in claimed}):
            message = printable(f"ClusterQueue {found.name} also gives out the GPUs of pool {listing(pools, most=4)}")
            cure = "move it into the inventory, or leave it room and waive this rule"
            yield Finding("foreign-queue", cluster.source["kueue"].key, message, cure, item=("queue", found.name))


def _members(pool: Pool, dump: Observation) -> list[Node]:
    """Return the pool's nodes by what the inventory says, as they lack its label until the first sync."""
    listed, prefixes = set(pool.nodes), set(map(machines.prefix, pool.machine_sets))
    return [
        node
        for node in dump.nodes.values()
        if node.name in listed
        or machines.prefix_of(node) in prefixes
        or (pool.selector and pool.selector.items() <= node.labels.items())
    ]


def _claims(dump: Observation, queue: Object, members: Mapping[str, Sequence[Node]]) -> Iterator[tuple[str, str]]:
    """Yield each pool and GPU resource for which the queue has quota."""
    for entry in (entry for group in queue.setting("resourceGroups") for entry in group["flavors"]):
        if flavor := dump.find("ResourceFlavor", entry["name"].text):
            labels = flavor.setting("nodeLabels").texts.items()
            pools = [pool for pool, nodes in members.items() if any(labels <= node.labels.items() for node in nodes)]
            resources = [quota["name"].text for quota in entry["resources"] if quota["nominalQuota"].text != "0"]
            yield from ((pool, resource) for pool in pools for resource in resources if vendor_of(resource))


VERIFY = Part(findings=findings)
IMPORT = importing.Part(offered=section)

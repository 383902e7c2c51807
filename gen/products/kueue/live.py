"""Imports the queues that an inventory can express, and finds what keeps a rendered queue from working."""

from collections import Counter
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ...core.kube import machines
from ...core.kube.names import POOL_LABEL, vendor_of
from ...core.kube.nodes import Node
from ...importing import offers
from ...importing.draft import Draft, Group
from ...importing.offers import Inexpressible
from ...importing.operators import Operators
from ...model import placement
from ...model.cluster import Cluster, Pool
from ...observe import shapes, workloads
from ...observe.cluster import Observation
from ...observe.dump import Object
from ...observe.fields import Field
from ...observe.workloads import Requirement
from ...text.findings import Finding
from ...text.wording import listing, printable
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
    labels: dict[str, Mapping[str, str]]
    """By pool, the node labels that its flavor must have in place of the pool's own."""
    notes: list[str]
    """What changes if the queue is imported."""


class _Reading(NamedTuple):
    entry: dict[str, Any]
    quotas: _Quotas


def section(dump: Observation, operators: Operators, draft: Draft) -> dict[str, Any]:
    readings = _readings(dump, draft)
    queues: dict[str, Any] = {}
    flavors: dict[str, str] = {}
    labels: dict[str, Mapping[str, str]] = {}
    for found in dump.all("ClusterQueue"):
        with offers.taking_over(found, draft.notes):
            reading = readings[found.name]
            if isinstance(reading, Inexpressible):
                raise reading
            _check_cohort(dump, found, readings)
            queues[found.name] = reading.entry
            flavors |= reading.quotas.flavors
            labels |= reading.quotas.labels
            for note in reading.quotas.notes:
                draft.notes.add(note)
    if not queues:
        return {}
    if any(entry.get("borrow") and entry.get("cohort") == COHORT for entry in queues.values()):
        for entry in queues.values():  # they now join gpugen's cohort without being told to
            if "cohort" not in entry:
                entry["lend"] = False
            elif entry["cohort"] == COHORT:
                del entry["cohort"]
    is_old = any(found.manifest["apiVersion"].text.endswith("/v1beta1") for found in dump.all("ClusterQueue"))
    flavors = _free_flavors(dump, draft, flavors, queues)
    cpu_flavor = flavors.pop(_CPU, None)
    keys = {
        "api": is_old and "v1beta1",
        "flavors": {pool: name for pool, name in sorted(flavors.items()) if name != usual_flavor(pool)},
        "flavorLabels": dict(sorted(labels.items())),
        "cpuFlavor": cpu_flavor != _KEYS["cpuFlavor"]["default"] and cpu_flavor,
        "priorities": _priorities(dump, draft),
        "queues": queues,
    }
    return {key: value for key, value in keys.items() if value}


def _readings(dump: Observation, draft: Draft) -> dict[str, _Reading | Inexpressible]:
    """Return each queue's entry, or why it can have none, whatever becomes of its cohort."""
    readings: dict[str, _Reading | Inexpressible] = {}
    flavors: dict[str, str] = {}
    for found in dump.all("ClusterQueue"):
        try:
            quotas = _quotas(dump, draft, found)
            if clash := [name for pool, name in quotas.flavors.items() if flavors.get(pool, name) != name]:
                raise Inexpressible(f"another queue has another flavor than {listing(clash)} for the same nodes")
            readings[found.name] = _Reading(_queue(dump, found, quotas), quotas)
            flavors |= quotas.flavors
        except Inexpressible as reason:
            readings[found.name] = reason
    return readings


def _check_cohort(dump: Observation, queue: Object, readings: Mapping[str, _Reading | Inexpressible]) -> None:
    """Raise Inexpressible unless all that the queue shares quota with is imported too.

    Queues borrow by a flavor's name, and a sync moves quota to other flavors.
    """
    cohort = _cohort(queue)
    if not cohort or queue.is_rendered:
        return
    if dump.searched and "Cohort" not in dump.searched:
        raise Inexpressible(f"you may not list Cohorts, and {cohort} may have quota of its own")
    for each in dump.all("Cohort"):
        parent = (each.setting("parentName") or each.setting("parent")).text
        if cohort == parent or (cohort == each.name and (parent or each.setting("resourceGroups"))):
            raise Inexpressible(f"it shares quota with Cohort {each.name}, which an inventory cannot describe")
    members = {each.name: readings[each.name] for each in dump.all("ClusterQueue") if _cohort(each) == cohort}
    if staying := [name for name, each in members.items() if isinstance(each, Inexpressible)]:
        raise Inexpressible(
            f"it shares quota with {listing(staying, most=4)}, and a cohort is imported whole or not at all"
        )
    cpu_flavors = {name for each in members.values() if isinstance(each, _Reading) for name in each.quotas.cpu_flavors}
    if len(cpu_flavors) > 1:
        raise Inexpressible(f"its cohort keeps non-GPU quota apart, in the flavors {listing(sorted(cpu_flavors))}")


def _free_flavors(
    dump: Observation, draft: Draft, flavors: Mapping[str, str], queues: Container[str]
) -> dict[str, str]:
    """Return the flavors, by pool, without those that have another use and so must keep their meaning."""
    staying = [*(each for each in dump.all("ClusterQueue") if each.name not in queues), *dump.all("Cohort")]
    uses = Counter([*flavors.values(), *(entry["name"].text for each in staying for entry in _flavors_of(each))])
    ours = {each.name for each in dump.all("ResourceFlavor") if each.is_rendered}
    free = {}
    for pool, name in flavors.items():
        if pool == _CPU or name in ours or uses[name] == 1:
            free[pool] = name
        else:
            draft.notes.add(f"ResourceFlavor {name} has other uses, and stays as it is. Pool {pool} gets a new flavor.")
    return free


def _cohort(queue: Object) -> str:
    return (queue.setting("cohortName") or queue.setting("cohort")).text


def _flavors_of(holder: Object) -> list[Field]:
    """Return the entries, each a flavor's name and its quotas, of a ClusterQueue or a Cohort."""
    return [entry for group in holder.setting("resourceGroups") for entry in group["flavors"]]


def _quotas(dump: Observation, draft: Draft, queue: Object) -> _Quotas:
    found = _Quotas({}, {}, {}, [], [], {}, [])
    for entry in _flavors_of(queue):
        name, quotas = entry["name"].text, {quota["name"].text: quota for quota in entry["resources"]}
        flavor = dump.find("ResourceFlavor", name)
        if not flavor:
            raise Inexpressible(f"its flavor {name} was not given")
        if flavor.setting("topologyName"):
            raise Inexpressible(f"its flavor {name} has a topology")
        if flavor.setting("nodeTaints"):
            raise Inexpressible(f"its flavor {name} has nodeTaints")
        gpus = {key: quota for key, quota in quotas.items() if vendor_of(key)}
        if gpus:
            _add_pool(dump, draft, queue, flavor, gpus, found)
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


def _add_pool(
    dump: Observation, draft: Draft, queue: Object, flavor: Object, quotas: dict[str, Field], found: _Quotas
) -> None:
    amounts = {key: offers.whole(quota["nominalQuota"]) for key, quota in quotas.items()}
    borrowed = {key for key, quota in quotas.items() if _cohort(queue) and quota["borrowingLimit"].text != "0"}
    wanted = {key for key, amount in amounts.items() if amount} | borrowed
    group = offers.group_selected(
        dump, draft, flavor.setting("nodeLabels"), wanted or set(amounts), subject=f"its flavor {flavor.name}"
    )
    pool = group.pool
    if pool.name in found.pools or any(amount and key not in pool.resources for key, amount in amounts.items()):
        raise Inexpressible(f"its quota in flavor {flavor.name} does not match what pool {pool.name} offers")
    found.notes.extend(offers.toleration_notes(draft, pool, flavor, flavor.setting("tolerations")))
    found.flavors[pool.name] = flavor.name
    if labels := _labels_to_keep(dump, queue, flavor, group):
        found.labels[pool.name] = labels
    found.pools[pool.name] = offers.share(pool, {key: n for key, n in amounts.items() if key in pool.resources})
    found.limited.extend(quota for key, quota in quotas.items() if key in pool.resources)


def _labels_to_keep(dump: Observation, queue: Object, flavor: Object, group: Group) -> Mapping[str, str] | None:
    """Return the node labels that the flavor needs in order to work as it does, if the pool's own would not do.

    An autoscaler starts a node only for labels that it has from the start. And where a queue has several flavors,
    Kueue picks one by comparing their labels with the job's node selector.
    """
    stated, pool = flavor.setting("nodeLabels"), group.pool
    if POOL_LABEL in stated.texts or stated.texts == placement.node_selector(pool):
        return None
    is_scaled = offers.is_scaled_by_others(dump, group)
    is_choice = any(len(list(each["flavors"])) > 1 for each in queue.setting("resourceGroups"))
    if stated.texts and (is_scaled or is_choice or flavor.is_rendered):
        return {key: pool.labels.get(key, value) for key, value in stated.texts.items()}
    if is_scaled and pool.has_agent and pool.selector:
        return pool.selector
    offers.check_scale_up(dump, group, stated)
    return None


def _add_others(flavor: str, quotas: dict[str, Field], found: _Quotas) -> None:
    stated = {key: quota for key, quota in quotas.items() if quota["nominalQuota"].text != UNLIMITED.get(key)}
    found.others.update({key: offers.amount(key, quota["nominalQuota"]) for key, quota in stated.items()})
    found.limited.extend(stated.values())
    found.cpu_flavors.append(flavor)


def _queue(dump: Observation, queue: Object, quotas: _Quotas) -> dict[str, Any]:
    spec = queue.manifest["spec"]
    if unknown := sorted(key for key, value in spec.items() if value and key not in _KNOWN):
        raise Inexpressible(f"it has {listing(unknown)}")
    if set(spec["flavorFungibility"].texts.items()) - {
        *(("whenCanBorrow", word) for word in ("Borrow", "MayStopSearch", "TryNextFlavor")),
        ("whenCanPreempt", "TryNextFlavor"),
    }:
        raise Inexpressible("it has a flavorFungibility of its own")
    if spec["namespaceSelector"].data is None:
        raise Inexpressible("it has no namespaceSelector, and so admits no namespace")
    selector = workloads.requirements(spec["namespaceSelector"].shaped(shapes.LABEL_SELECTOR))
    namespaces, local_queue = _users(dump, queue, selector)
    cohort = _cohort(queue)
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
    borrows_first = spec.at("flavorFungibility.whenCanBorrow").text != "TryNextFlavor"
    if entry.get("borrow") and borrows_first and len(quotas.pools) > 1:
        quotas.notes.append(f"Queue {queue.name} will use its own quota in all its pools before it borrows.")
    if selector and [(key, how, sorted(values)) for key, how, values in selector] != [(_NAME, "In", namespaces)]:
        quotas.notes.append(
            f"Queue {queue.name} will admit the namespaces listed for it, in place of those with "
            f"{listing(map(str, selector))}. Each has a LocalQueue of it."
        )
    if quotas.cpu_flavors and _CPU not in quotas.flavors:
        quotas.notes.append(
            f"Queue {queue.name} will have CPU and memory in a flavor of their own, not in {quotas.cpu_flavors[0]}. "
            "Its jobs without a GPU may then run on any node."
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
    if limit == "lendingLimit" and limits != {"0"}:  # to lend all of a quota is no limit
        limits = {"" if each[limit].text == each["nominalQuota"].text else each[limit].text for each in quotas.limited}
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
        if found.name in ours or found.is_rendered:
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
    for entry in _flavors_of(queue):
        if flavor := dump.find("ResourceFlavor", entry["name"].text):
            labels = flavor.setting("nodeLabels").texts.items()
            pools = [pool for pool, nodes in members.items() if any(labels <= node.labels.items() for node in nodes)]
            resources = [quota["name"].text for quota in entry["resources"] if quota["nominalQuota"].text != "0"]
            yield from ((pool, resource) for pool in pools for resource in resources if vendor_of(resource))

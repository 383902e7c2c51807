"""Imports the queues that an inventory can express."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from ...core.kube.names import POOL_LABEL, vendor_of
from ...importing import offers
from ...importing.draft import Draft, Group
from ...importing.offers import Inexpressible
from ...importing.operators import Operators
from ...model import placement
from ...model.cluster import Pool
from ...observe import shapes, workloads
from ...observe.cluster import Observation
from ...observe.dump import Object
from ...observe.fields import Field
from ...observe.workloads import Requirement
from ...text.wording import listing
from . import PRODUCT
from .model import COHORT, UNLIMITED, usual_flavor

_KEYS = PRODUCT.schema["properties"]
_KNOWN = {"cohort", "cohortName", "namespaceSelector", "resourceGroups", "preemption", "queueingStrategy"}
_KNOWN |= {"stopPolicy", "fairSharing", "flavorFungibility"}
_USUAL_FUNGIBILITY = {
    "whenCanBorrow": ("Borrow", "MayStopSearch", "TryNextFlavor"),
    "whenCanPreempt": ("TryNextFlavor",),
}
_CPU = ""
"""Stands for the flavor without labels, where flavors are listed by pool."""
_NAME = "kubernetes.io/metadata.name"


class _Queue:
    """A ClusterQueue, read as an entry of `queues`. Raises Inexpressible if it can have none, whatever its cohort."""

    def __init__(self, seen: Observation, draft: Draft, found: Object, taken: Mapping[str, str]) -> None:
        """`taken` has the flavors of the queues that were read before, by pool."""
        self.seen, self.draft, self.found = seen, draft, found
        self.pools: dict[str, object] = {}
        self.others: dict[str, int | str] = {}
        self.flavors: dict[str, str] = {}
        self.labels: dict[str, Mapping[str, str]] = {}  # by pool, those of its flavor in place of its own
        self.cpu_flavors: list[str] = []  # those with resources other than GPUs
        self.limited: list[Field] = []  # the quotas whose limits show whether the queue borrows and lends
        self.notes: list[str] = []  # what changes if the queue is imported

        for entry in flavors_of(found):
            self._add_flavor(entry["name"].text, {quota["name"].text: quota for quota in entry["resources"]})
        if not self.pools:
            raise Inexpressible("it has no GPUs")
        if len(self.cpu_flavors) > 1:
            raise Inexpressible(f"its non-GPU quota is divided among the flavors {listing(self.cpu_flavors)}")
        if clash := [name for pool, name in self.flavors.items() if taken.get(pool, name) != name]:
            raise Inexpressible(f"another queue has another flavor than {listing(clash)} for the same nodes")
        self.entry = self._entry()

    def _add_flavor(self, name: str, quotas: Mapping[str, Field]) -> None:
        flavor = self.seen.find("ResourceFlavor", name)
        if not flavor:
            raise Inexpressible(f"its flavor {name} was not given")
        if flavor.setting("topologyName"):
            raise Inexpressible(f"its flavor {name} has a topology")
        if flavor.setting("nodeTaints"):
            raise Inexpressible(f"its flavor {name} has nodeTaints")
        gpus = {key: quota for key, quota in quotas.items() if vendor_of(key)}
        if gpus:
            pool = self._add_pool(flavor, gpus)
            tolerations = [each.texts for each in flavor.setting("tolerations")]
            if len(quotas) > len(gpus) and any(taint.tolerated_by(tolerations) for taint in pool.repelling_taints):
                cure = "to import it, first move its non-GPU quota to a flavor without labels or tolerations"
                raise Inexpressible(f"its jobs without GPUs need the tolerations of flavor {name}; {cure}")
        elif flavor.setting("nodeLabels") or flavor.setting("tolerations"):
            raise Inexpressible(f"its flavor {name} picks nodes for jobs without GPUs")
        else:
            self.flavors[_CPU] = name
        if len(quotas) > len(gpus):
            self.cpu_flavors.append(name)
        for key, quota in quotas.items():
            if key not in gpus and quota["nominalQuota"].text != UNLIMITED.get(key):
                self.others[key] = offers.amount(key, quota["nominalQuota"])
                self.limited.append(quota)

    def _add_pool(self, flavor: Object, quotas: Mapping[str, Field]) -> Pool:
        amounts = {key: offers.whole(quota["nominalQuota"]) for key, quota in quotas.items()}
        owned = {key for key, amount in amounts.items() if amount}
        borrowed = {key for key in quotas if _cohort(self.found) and quotas[key]["borrowingLimit"].text != "0"}
        selector, resources = flavor.setting("nodeLabels"), owned | borrowed or set(quotas)
        group = offers.group_selected(self.seen, self.draft, selector, resources, subject=f"its flavor {flavor.name}")
        pool = group.pool
        if pool.name in self.pools or owned - pool.resources.keys():
            raise Inexpressible(f"its quota in flavor {flavor.name} does not match what pool {pool.name} offers")
        self.notes += offers.toleration_notes(self.draft, pool, flavor, flavor.setting("tolerations"))
        self.flavors[pool.name] = flavor.name
        if labels := _labels_to_keep(self.seen, self.found, flavor, group):
            self.labels[pool.name] = labels
        self.pools[pool.name] = offers.share(pool, {key: n for key, n in amounts.items() if key in pool.resources})
        self.limited += [quota for key, quota in quotas.items() if key in pool.resources]
        return pool

    def _entry(self) -> dict[str, Any]:
        name, spec, cohort = self.found.name, self.found.manifest["spec"], _cohort(self.found)
        if unknown := sorted(key for key, value in spec.items() if value and key not in _KNOWN):
            raise Inexpressible(f"it has {listing(unknown)}")
        fungibility = spec["flavorFungibility"].texts
        if any(value not in _USUAL_FUNGIBILITY.get(key, ()) for key, value in fungibility.items()):
            raise Inexpressible("it has a flavorFungibility of its own")
        namespaces, local_queue = self._users(spec["namespaceSelector"])
        is_implied = local_queue == name and name != "default"  # `check` asks that one called default is confirmed
        borrows = bool(cohort) and self._is_unlimited("borrowingLimit")
        weight = offers.number_or_text(spec.at("fairSharing.weight"))
        entry = {
            "namespaces": namespaces,
            "pools": self.pools,
            "prefer": list(self.pools) if list(self.pools) != sorted(self.pools) else None,
            **{key: self.others.pop(key, None) for key in ("cpu", "memory")},
            "resources": self.others,
            "borrow": borrows,
            "lend": not cohort or self._is_unlimited("lendingLimit"),
            "cohort": cohort,
            "preemption": _preemption(spec["preemption"], "Any" if cohort else "Never"),
            "queueingStrategy": spec["queueingStrategy"].text.replace("BestEffortFIFO", ""),
            "weight": weight if weight != 1 else None,
            "stopPolicy": spec["stopPolicy"].text.replace("None", ""),
            "localQueue": None if is_implied else local_queue,
            "description": self.found.manifest.at("metadata.annotations")["kubernetes.io/description"].text,
        }
        if borrows and fungibility.get("whenCanBorrow") != "TryNextFlavor" and len(self.pools) > 1:
            self.notes.append(f"Queue {name} will use its own quota in all its pools before it borrows.")
        if self.cpu_flavors and _CPU not in self.flavors:
            self.notes.append(
                f"Queue {name} will have CPU and memory in a flavor of their own, not in {self.cpu_flavors[0]}. "
                "Its jobs without a GPU may then run on any untainted node."
            )
        return offers.checked(name, entry, _KEYS["queues"])

    def _users(self, stated: Field) -> tuple[list[str] | str, str | None]:
        """Return the `namespaces` for this namespaceSelector, and the name that their LocalQueues have in common."""
        if stated.data is None:
            raise Inexpressible("it has no namespaceSelector, and so admits no namespace")
        selector, queue = workloads.requirements(stated.shaped(shapes.LABEL_SELECTOR)), self.found.name
        pointing = [each for each in self.seen.all("LocalQueue") if each.setting("clusterQueue").text == queue]
        local = [each for each in pointing if _may_admit(self.seen, selector, each.namespace)]
        if pointing and not local:
            raise Inexpressible("its namespaceSelector admits no namespace that has a LocalQueue of it")
        names = {each.name for each in local}
        name = local[0].name if len(names) == 1 else None
        if not selector:
            return "all", name
        if not name:
            raise Inexpressible("its LocalQueues have different names" if names else "no LocalQueue of it was given")
        namespaces = sorted(each.namespace for each in local)
        if [(key, how, sorted(values)) for key, how, values in selector] != [(_NAME, "In", namespaces)]:
            self.notes.append(
                f"Queue {queue} will admit the namespaces listed for it, in place of those with "
                f"{listing(map(str, selector))}. Each has a LocalQueue of it."
            )
        return namespaces, name

    def _is_unlimited(self, limit: str) -> bool:
        """Return whether no quota has this limit. An inventory can say only that, or that all have it at 0."""
        if {quota[limit].text for quota in self.limited} == {"0"}:
            return False
        limits = [quota for quota in self.limited if quota[limit].text]
        if limit == "lendingLimit":  # to lend all of a quota is no limit
            limits = [quota for quota in limits if quota[limit].text != quota["nominalQuota"].text]
        if limits:
            raise Inexpressible(f"it has a {limit} that is neither 0 nor absent throughout")
        return True


def imported(seen: Observation, operators: Operators, draft: Draft) -> dict[str, Any]:
    readings = _importable(seen, draft)
    if not readings:
        return {}
    queues = {queue.found.name: queue.entry for queue in readings}
    if any(entry.get("borrow") and entry.get("cohort") == COHORT for entry in queues.values()):
        for entry in queues.values():  # they now join gpugen's cohort without being told to
            if "cohort" not in entry:
                entry["lend"] = False
            elif entry["cohort"] == COHORT:
                del entry["cohort"]
    is_old = any(found.manifest["apiVersion"].text.endswith("/v1beta1") for found in seen.all("ClusterQueue"))
    flavors = _free_flavors(seen, draft, readings)
    cpu_flavor = flavors.pop(_CPU, None)
    labels = {pool: labels for queue in readings for pool, labels in queue.labels.items()}
    keys = {
        "api": is_old and "v1beta1",
        "flavors": {pool: name for pool, name in sorted(flavors.items()) if name != usual_flavor(pool)},
        "flavorLabels": dict(sorted(labels.items())),
        "cpuFlavor": cpu_flavor != _KEYS["cpuFlavor"]["default"] and cpu_flavor,
        "priorities": _priorities(seen, draft),
        "queues": queues,
    }
    return {key: value for key, value in keys.items() if value}


def _importable(seen: Observation, draft: Draft) -> list[_Queue]:
    """Return the queues that an inventory can express. Note why it cannot express the others."""
    read: dict[str, _Queue] = {}
    reasons: dict[str, Inexpressible] = {}
    flavors: dict[str, str] = {}
    for found in seen.all("ClusterQueue"):
        try:
            read[found.name] = _Queue(seen, draft, found, flavors)
            flavors |= read[found.name].flavors
        except Inexpressible as reason:
            reasons[found.name] = reason
    importable = []
    for found in seen.all("ClusterQueue"):
        with offers.taking_over(found, draft.notes):
            if found.name in reasons:
                raise reasons[found.name]
            _check_cohort(seen, found, read)
            importable.append(read[found.name])
            for note in read[found.name].notes:
                draft.notes.add(note)
    return importable


def _check_cohort(seen: Observation, queue: Object, read: Mapping[str, _Queue]) -> None:
    """Raise Inexpressible unless all that the queue shares quota with is imported too.

    Queues borrow by a flavor's name, and a sync moves quota to other flavors.
    """
    cohort = _cohort(queue)
    if not cohort or queue.is_rendered:
        return
    if seen.searched and "Cohort" not in seen.searched:
        raise Inexpressible(f"you may not list Cohorts, and {cohort} may have quota of its own")
    for each in seen.all("Cohort"):
        parent = (each.setting("parentName") or each.setting("parent")).text
        if cohort == parent or (cohort == each.name and (parent or each.setting("resourceGroups"))):
            raise Inexpressible(f"it shares quota with Cohort {each.name}, which an inventory cannot describe")
    members = [each.name for each in seen.all("ClusterQueue") if _cohort(each) == cohort]
    if staying := listing((name for name in members if name not in read), most=4):
        raise Inexpressible(f"it shares quota with {staying}, and a cohort is imported whole or not at all")
    cpu_flavors = {flavor for name in members for flavor in read[name].cpu_flavors}
    if len(cpu_flavors) > 1:
        raise Inexpressible(f"its cohort keeps non-GPU quota apart, in the flavors {listing(sorted(cpu_flavors))}")


def _free_flavors(seen: Observation, draft: Draft, readings: Sequence[_Queue]) -> dict[str, str]:
    """Return the queues' flavors, by pool, without those that have another use and so must keep their meaning."""
    flavors = {pool: name for queue in readings for pool, name in queue.flavors.items()}
    queues = {queue.found.name for queue in readings}
    staying = [*(each for each in seen.all("ClusterQueue") if each.name not in queues), *seen.all("Cohort")]
    uses = Counter([*flavors.values(), *(entry["name"].text for each in staying for entry in flavors_of(each))])
    ours = {each.name for each in seen.all("ResourceFlavor") if each.is_rendered}
    free = {}
    for pool, name in flavors.items():
        if pool == _CPU or name in ours or uses[name] == 1:
            free[pool] = name
        else:
            draft.notes.add(f"ResourceFlavor {name} has other uses, and stays as it is. Pool {pool} gets a new flavor.")
    return free


def _cohort(queue: Object) -> str:
    return (queue.setting("cohortName") or queue.setting("cohort")).text


def flavors_of(holder: Object) -> list[Field]:
    """Return the entries, each a flavor's name and its quotas, of a ClusterQueue or a Cohort."""
    return [entry for group in holder.setting("resourceGroups") for entry in group["flavors"]]


def _labels_to_keep(seen: Observation, queue: Object, flavor: Object, group: Group) -> Mapping[str, str] | None:
    """Return the node labels that the flavor needs in order to work as it does, if the pool's own would not do.

    An autoscaler starts a node only for labels that it has from the start. And where a queue has several flavors,
    Kueue picks one by comparing their labels with the job's node selector.
    """
    stated, pool = flavor.setting("nodeLabels"), group.pool
    if POOL_LABEL in stated.texts or stated.texts == placement.node_selector(pool):
        return None
    is_scaled = offers.is_scaled_by_others(seen, group)
    is_choice = any(len(list(each["flavors"])) > 1 for each in queue.setting("resourceGroups"))
    if stated.texts and (is_scaled or is_choice or flavor.is_rendered):
        return {key: pool.labels.get(key, value) for key, value in stated.texts.items()}
    if is_scaled and pool.has_agent and pool.selector:
        return pool.selector
    offers.check_scale_up(seen, group, stated)
    return None


def _may_admit(seen: Observation, selector: Sequence[Requirement], namespace: str) -> bool:
    """Return whether the selector matches. Of a namespace that was not given, only the name can be compared."""
    found = seen.find("Namespace", namespace)
    labels = {**(found.manifest.at("metadata.labels").texts if found else {}), _NAME: namespace}
    return all(each.admits(labels.get(each.key)) for each in selector if found or each.key == _NAME)


def _preemption(stated: Field, usual_reclaim: str) -> dict[str, object]:
    usual = {"withinClusterQueue": "Never", "reclaimWithinCohort": usual_reclaim}
    policies = {key: stated[key].text or "Never" for key in usual}
    found: dict[str, object] = {key: policy for key, policy in policies.items() if policy != usual[key]}
    if stated.at("borrowWithinCohort.policy").text not in ("", "Never"):
        found["borrowWithinCohort"] = {key: offers.number_or_text(v) for key, v in stated["borrowWithinCohort"].items()}
    return found


def _priorities(seen: Observation, draft: Draft) -> dict[str, object]:
    priorities = {}
    for found in seen.all("WorkloadPriorityClass"):
        with offers.taking_over(found, draft.notes):
            entry = {"value": offers.whole(found.manifest["value"]), "description": found.manifest["description"].text}
            entry = offers.checked(found.name, entry, _KEYS["priorities"])
            priorities[found.name] = entry if "description" in entry else entry["value"]
    return priorities

"""Reads `hardwareProfiles`, checks that the dashboard offers each profile and that its pods can run, and renders it."""

import json
import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from ...core.kube.names import vendor_of
from ...core.vendors import VENDORS
from ...inventory.sections import ClusterReader
from ...model import placement, shares
from ...model.cluster import Cluster, once_per_cluster
from ...model.part import Output, Part, Reader
from ...model.placement import Offer
from ...text import quantities
from ...text.findings import Finding, Mistake
from ...text.source import Value
from ...text.wording import capitalised, listing, quoted, suggest
from ..kueue.model import Queue, queues, queues_of
from ..quotas.render import quotas
from . import PRODUCT, PROFILE

ANNOTATIONS = "opendatahub.io/"

Count = int | str
_DASHBOARDS = ("redhat-ods-applications", "opendatahub")
"""The namespaces whose profiles are offered in every project."""
LEAST: dict[str, Count] = {"cpu": 1, "memory": "1Gi", "gpus": 1}
"""The default for each `min`."""
_KEYS = PRODUCT.schema["additionalProperties"]["properties"]
_SHOWN = {"cpu": re.compile("[1-9][0-9]*m"), "memory": re.compile("[1-9][0-9]*[MGTPE]i")}


class Range(NamedTuple):
    least: Count
    default: Count
    most: Count | None


class Profile(NamedTuple):
    name: str
    namespace: str
    is_enabled: bool
    api: str
    source: Value
    cpu: Range
    memory: Range
    gpus: Range

    @property
    def item(self) -> tuple[str, str]:
        return "profile", self.name


class Profiles(tuple[Profile, ...]):
    """The section, by name."""


class Target(NamedTuple):
    """A profile with the pool's resource, and the queue, that its pods use."""

    profile: Profile
    offer: Offer
    queue: Queue | None
    queue_limit: int | None
    """The most of its devices that the queue admits. None without a queue, or with one that borrows."""

    @property
    def most_gpus(self) -> int:
        gpus, useful = self.profile.gpus, self.offer.most_useful
        usual = useful if self.queue_limit is None else min(useful, self.queue_limit)
        return int(gpus.most or max(int(gpus.default), usual))

    @property
    def display_name(self) -> str:
        usual = capitalised(self.offer.device) + (f", queue {self.queue.name}" if self.queue else "")
        name: str = self.profile.source.get("displayName", usual)
        return name


def read(reader: ClusterReader) -> Profiles:
    profiles = []
    for name, value in sorted(reader.document["hardwareProfiles"].items()):
        path = ("hardwareProfiles", name)
        namespace, is_enabled, api = (reader.setting(*path, key) for key in ("namespace", "enabled", "api"))
        ranges = (_range(reader, (*path, key)) for key in LEAST)
        profiles.append(Profile(name, namespace, is_enabled, api, value, *ranges))
    return Profiles(profiles)


def _range(reader: ClusterReader, path: tuple[str, ...]) -> Range:
    """Read a profile's `cpu`, `memory` or `gpus`. After a mistake, it has the defaults."""
    key, value = path[-1], reader.document.at(path)
    stated = value.data if isinstance(value.data, dict) else {"default": value}
    counts: dict[str, Count] = {}
    with reader.report.reading(*path):
        counts = {bound: _count(key, each) for bound, each in stated.items() if each.data is not None}
    default = counts.get("default", _KEYS[key]["default"])
    found = Range(counts.get("min", min(LEAST[key], default, key=_size)), default, counts.get("max"))
    sizes = [_size(count) for count in found if count]
    if sizes != sorted(sizes) and not reader.report.doubts.about(*path):
        message, cure = f"the default {key} is outside its bounds", "keep min <= default <= max"
        reader.report.add(Finding("invalid-profile", value.key, message, cure), *path)
    return found


def _count(key: str, stated: Value) -> Count:
    if form := expected_form(key, str(stated.data)):
        raise Mistake("schema", stated.position, f"`{key}` cannot be {quoted(stated.data)}", f"write {form}")
    return _for_dashboard(key, stated.data)


def expected_form(key: str, text: str) -> str | None:
    """Return how to write a profile's amount, if it is a slip or the dashboard cannot show it in any spelling."""
    amount = quantities.value(text)
    if form := quantities.expected_form(key, text):
        return form
    if not amount:
        return "more than 0"
    if key == "memory" and amount % 2**20:
        return "a whole number of Mi, Gi or Ti, such as 8Gi, or the dashboard hides the profile"
    return None


def _for_dashboard(key: str, count: Count) -> Count:
    """Return the same amount without a decimal point or an unusual unit, either of which would hide the profile."""
    if isinstance(count, str) and _SHOWN[key].fullmatch(count):
        return count
    amount = quantities.value(str(count))
    if key == "memory":
        return quantities.canonical(f"{amount // 2**20}Mi")
    return int(amount) if amount.denominator == 1 else f"{math.ceil(amount * 1000)}m"


def _size(count: Count) -> float:
    return float(quantities.value(str(count)))


def targets(cluster: Cluster) -> list[Target]:
    """Return each profile with its pool, resource and queue. Profiles with a mistake are left out."""
    return [each for each in _resolved(cluster) if isinstance(each, Target)]


@once_per_cluster
def _resolved(cluster: Cluster) -> list[Target | Finding]:
    """Return each profile's target, or the finding that says why it has none."""
    found: list[Target | Finding] = []
    for profile in cluster.section(Profiles) or ():
        try:
            found += _resolve(cluster, profile)
        except Mistake as mistake:
            found.append(mistake.finding)
    return found


def _resolve(cluster: Cluster, profile: Profile) -> Iterator[Target | Finding]:
    """Yield nothing for a profile that rests on a mistake elsewhere."""
    source = profile.source
    if cluster.doubts.about("hardwareProfiles", profile.name) or ("queue" in source and cluster.doubts.about("kueue")):
        return
    if "pool" in source and not shares.sound_pool(cluster, source.get("pool")):
        yield from shares.unknown_pool(cluster, source.get("pool"), source["pool"].position)
        return
    queue = _queue(cluster, source)
    if queue and not shares.are_sound(cluster, queue.source["pools"]):
        return
    if former := _former_offer(cluster, profile, queue):
        yield Target(profile, former, queue, None)
        return
    offer = _offer(cluster, source, queue)
    limit = shares.by_resource(queue.shares(cluster))[offer.resource] if queue and not queue.borrows else None
    yield Target(profile, offer, queue, limit)


def _queue(cluster: Cluster, source: Value) -> Queue | None:
    if "queue" not in source:
        if "pool" not in source:
            raise Mistake("schema", source.key, "a profile needs a `pool` or a `queue`", "add one")
        if "priority" in source:
            raise Mistake("schema", source["priority"].key, "`priority` needs a `queue`", "add `queue`, or remove it")
        return None
    known, name = {queue.name: queue for queue in queues(cluster)}, source["queue"]
    if name.data not in known:
        cure = suggest(name.data, known) if known else "add it under `kueue.queues`"
        raise Mistake("invalid-profile", name.position, f"there is no queue {quoted(name.data)}", cure)
    return known[name.data]


def _former_offer(cluster: Cluster, profile: Profile, queue: Queue | None) -> Offer | None:
    """Return the resource that a disabled profile keeps for its workloads, if none of its pools offers that now."""
    resource, named = profile.source.get("resource", ""), cluster.pool(profile.source.get("pool", ""))
    of_queue = [share.offer.pool for share in queue.shares(cluster)] if queue else []
    pools = [named] if named else of_queue
    if profile.is_enabled or any(resource in pool.resources for pool in pools):
        return None
    for pool in pools:
        if pool.vendor == vendor_of(resource):
            return Offer(pool, resource, pool.gpus_per_node, VENDORS[pool.vendor].size_of(resource) or "whole")
    return None


def _offer(cluster: Cluster, source: Value, queue: Queue | None) -> Offer:
    """Return the one resource of one pool that a profile uses. Raise Mistake if there is none, or several."""
    pool, resource = cluster.pool(source.get("pool", "")), source.get("resource")
    of_pool = placement.offers(pool) if pool else []
    if pool and not any(resource in (None, offer.resource) for offer in of_pool):
        raise shares.unknown_resource(pool, resource, source["resource"].position)
    reached = [share.offer for share in queue.shares(cluster)] if queue else of_pool
    meant = [offer for offer in reached if pool in (None, offer.pool) and resource in (None, offer.resource)]
    owner = f"queue {queue.name}" if queue else f"pool {source.get('pool')}"
    if not meant:
        wanted = " in ".join(filter(None, (resource, f"pool {pool.name}" if pool else ""))) or "any pool"
        cure = "give it one under its `pools`"
        raise Mistake("invalid-profile", source["queue"].position, f"{owner} has no share of {wanted}", cure)
    resources = placement.by_resource(meant)
    if len(resources) > 1:
        raise Mistake("invalid-profile", source.key, f"{owner} offers {listing(resources)}", "pick one with `resource`")
    pools = [offer.pool.name for offer in reached if offer.resource in resources]
    if len(pools) > 1:
        message = f"{owner} offers {meant[0].resource} from {listing(pools)}, and a profile cannot pick among them"
        raise Mistake("invalid-profile", source["queue"].position, message, "give the pool a queue of its own")
    return meant[0]


def unresolved_profiles(cluster: Cluster) -> Iterator[Finding]:
    return (each for each in _resolved(cluster) if isinstance(each, Finding))


def too_many_devices(cluster: Cluster) -> Iterator[Finding]:
    for target in targets(cluster):
        profile, offer, most = target.profile, target.offer, target.most_gpus
        if offer.resource not in offer.pool.resources:  # a disabled profile's former resource
            continue
        sharing, position, pool = offer.pool.sharing, profile.source["gpus"].key, offer.pool.name
        asks = f"{profile.name} may ask for {offer.counted(most)}"
        if most > offer.per_node:
            message = f"{asks}, but a node of pool {pool} offers {offer.per_node}"
            yield Finding("invalid-profile", position, message, "lower `gpus`, or choose another pool")
        elif most > 1 and sharing and sharing.fail_requests_greater_than_one:
            yield Finding("invalid-profile", position, f"{asks}, and pool {pool} fails such a pod", "remove `gpus`")
        elif most > offer.most_useful:
            message = f"{asks} of pool {pool}, which a pod cannot use as one larger GPU"
            cure = "remove `gpus`, and offer a larger device"
            yield Finding("multiple-mig-devices", position, message, cure, pool=pool, item=profile.item)


def profiles_beyond_queues(cluster: Cluster) -> Iterator[Finding]:
    """Find a profile that lets users ask for more than its queue ever admits."""
    for target in targets(cluster):
        profile, offer, queue, limit = target
        if not queue or limit is None:
            continue
        excesses: dict[str, tuple[str, Count]] = {}
        if target.most_gpus > limit:
            excesses["gpus"] = offer.counted(target.most_gpus), limit
        for key, (_, default, most) in (("cpu", profile.cpu), ("memory", profile.memory)):
            if key in queue.others and _size(most or default) > _size(queue.others[key]):
                excesses[key] = f"{key} {most or default}", queue.others[key]
        for key, (asked, quota) in excesses.items():
            message = f"{profile.name} may ask for {asked}, and queue {queue.name} admits {quota}"
            cure = f"lower `{key}`, raise the queue's quota, or let it `borrow`"
            yield Finding("unadmitted-profile", profile.source[key].key, message, cure, item=profile.item)


def profiles_outside_quotas(cluster: Cluster) -> Iterator[Finding]:
    """Find a profile for one project, whose quota refuses all its pods."""
    by_namespace = {quota.namespace: quota for quota in quotas(cluster)}
    for profile, offer, *_ in targets(cluster):
        quota = by_namespace.get(profile.namespace)
        if not quota or not profile.is_enabled or cluster.doubts or profile.namespace in _DASHBOARDS:
            continue
        if offer not in quota.reach(cluster).get(offer.resource, ()):
            message = f"{profile.name} is for {profile.namespace} alone, whose quota refuses its pods"
            cure = f"give that quota a share of {offer.resource} in pool {offer.pool.name}"
            yield Finding("unadmitted-profile", profile.source["namespace"].position, message, cure, item=profile.item)


def idle_priorities(cluster: Cluster) -> Iterator[Finding]:
    for profile, *_ in targets(cluster):
        if priority := profile.source.get("priority"):
            message = f"OpenShift AI does not pass the priority of {profile.name} on to Kueue"
            cure = f"remove it, and label each workload `kueue.x-k8s.io/priority-class: {priority}`"
            yield Finding("idle-priority", profile.source["priority"].key, message, cure, item=profile.item)


def hidden_profiles(cluster: Cluster) -> Iterator[Finding]:
    """Find profiles that are hidden in projects that use Kueue, or whose project has no LocalQueue for them."""
    profiles = cluster.section(Profiles) or ()
    has_queued_profile = any("queue" in each.source for each in profiles)
    if profiles and queues(cluster) and not cluster.doubts and not has_queued_profile:
        queued = sorted({namespace for queue in queues(cluster) for namespace in queue.namespaces})
        where = "any project" if any(queue.is_open for queue in queues(cluster)) else listing(queued, most=4)
        message = f"no profile has a `queue`, so none is offered in {where} once Kueue manages it"
        cure = "add a profile with `queue`, or waive this rule if those namespaces are not OpenShift AI projects"
        yield Finding("hidden-profile", cluster.source["hardwareProfiles"].key, message, cure)
    for profile, _, queue, _ in targets(cluster):
        if profile.namespace in _DASHBOARDS:
            continue
        if queue and not queue.admits(profile.namespace):
            problem, cure = f"may not use queue {queue.name}", "add it to the queue's `namespaces`"
        elif not queue and has_queued_profile and queues_of(cluster, profile.namespace):
            problem, cure = "sees only profiles with a queue once Kueue manages it", "give the profile a `queue`"
        else:
            continue
        message = f"{profile.name} is for {profile.namespace} alone, which {problem}"
        yield Finding("hidden-profile", profile.source["namespace"].position, message, cure, item=profile.item)


def outputs(cluster: Cluster) -> Iterator[Output]:
    for target in targets(cluster):
        profile, offer, queue, _ = target
        context = {
            "kind": PROFILE,
            "profile": profile,
            "annotations": _annotations(target),
            # The dashboard offers no profile that lacks CPU or memory.
            "identifiers": [
                ("cpu", "CPU", "CPU", profile.cpu),
                ("memory", "Memory", "Memory", profile.memory),
                (offer.resource, "GPU", "Accelerator", profile.gpus._replace(most=target.most_gpus)),
            ],
            "queue": queue,
            "selector": placement.node_selector(offer.pool),
            "tolerations": placement.tolerations(offer.pool),
        }
        path, refs = f"profiles/{profile.name}.yaml", [PROFILE.named(profile.name, profile.namespace)]
        yield Output(path, "profiles/profile.yaml.j2", context, Reader.ARGO_CD, origin=profile.source.key, objects=refs)


def _annotations(target: Target) -> dict[str, str | None]:
    source = target.profile.source
    visibility = sorted(set(source.get("visibility", ())))
    annotations = {
        "display-name": target.display_name,
        "description": source.get("description"),
        "disabled": "false" if target.profile.is_enabled else "true",
        "dashboard-feature-visibility": json.dumps(visibility) if visibility else None,
    }
    return {ANNOTATIONS + key: value for key, value in annotations.items()}


CHECKS = (
    unresolved_profiles,
    too_many_devices,
    profiles_beyond_queues,
    profiles_outside_quotas,
    idle_priorities,
    hidden_profiles,
)
PART = Part(read, CHECKS, outputs)

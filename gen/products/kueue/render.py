"""Reads the `kueue` section, checks it against Kueue's rules and the pools' sizes, and renders it."""

from collections.abc import Iterator
from typing import Any

from ...core.kube import names
from ...core.kube.documents import Ref
from ...core.vendors.nvidia import product_and_shape
from ...inventory import metadata
from ...inventory.sections import ClusterReader
from ...model import placement, shares
from ...model.cluster import Cluster, Pool
from ...model.part import Output, Part, QueueShare, Reader
from ...text import quantities
from ...text.findings import Finding
from ...text.source import Value
from ...text.wording import count, listing, quoted
from . import FLAVOR, LOCAL_QUEUE, PRIORITY, QUEUE, model
from .model import COHORT, QUEUE_LABEL, Kueue, Priority, Queue, kueue_of, queues

_MOST_TOLERATIONS = 8
_COHORT_FIELDS = {"v1beta1": "cohort", "v1beta2": "cohortName"}


def read(reader: ClusterReader) -> Kueue:
    section = reader.document["kueue"]
    entries = sorted(section["queues"].items())
    is_shared = any(value.get("borrow") and value.get("cohort", COHORT) == COHORT for _, value in entries)
    return Kueue(
        api=reader.setting("kueue", "api"),
        queues=tuple(_queue(name, value, is_shared=is_shared) for name, value in entries),
        priorities=tuple(
            Priority(name, value.get("value", value.data), value.get("description"))
            for name, value in sorted(section["priorities"].items())
        ),
        flavors=section.get("flavors", {}),
        flavor_labels={
            pool: metadata.labels(value, ("kueue", "flavorLabels", pool), reader.report)
            for pool, value in section["flavorLabels"].items()
        },
        cpu_flavor=reader.setting("kueue", "cpuFlavor"),
    )


def _queue(name: str, value: Value, *, is_shared: bool) -> Queue:
    borrows, lends = value.get("borrow", False), value.get("lend", True)
    is_open = value.get("namespaces") == "all"
    return Queue(
        name=name,
        namespaces=() if is_open else tuple(sorted(set(value.get("namespaces", ())))),
        is_open=is_open,
        local_queue=value.get("localQueue", name),
        others=value.get("resources", {}) | {key: value.get(key) for key in ("cpu", "memory") if key in value},
        borrows=borrows,
        lends=lends,
        cohort=value.get("cohort", COHORT if is_shared and (borrows or lends) else None),
        source=value,
    )


def invalid_flavors(cluster: Cluster) -> Iterator[Finding]:
    kueue, stated = kueue_of(cluster), cluster.source["kueue"]["flavors"]
    for name, value in [*stated.items(), *cluster.source["kueue"]["flavorLabels"].items()]:
        yield from shares.unknown_pool(cluster, name, value.key)
    owners = {kueue.cpu_flavor: "`cpuFlavor`"}
    for pool in cluster.pools:
        name, owner = kueue.flavor(pool.name), f"pool {pool.name}"
        if owners.setdefault(name, owner) != owner:
            position = stated[pool.name].position if pool.name in stated else pool.source.key
            message = f"{owners[name]} and {owner} would both have the flavor {name}"
            yield Finding("invalid-name", position, message, "rename one of them under `kueue.flavors`")
        number = len(placement.tolerations(pool))
        if number > _MOST_TOLERATIONS:
            message = f"pool {pool.name} needs {number} tolerations, and a flavor may have {_MOST_TOLERATIONS}"
            yield Finding("invalid-queue", pool.source["taints"].key, message, "use fewer taints")


def misleading_flavor_labels(cluster: Cluster) -> Iterator[Finding]:
    """Find `flavorLabels` that their pool's nodes will not have, or that match another pool with the same resource.

    A quota's policy admits pods by these labels too.
    """
    sound = list(filter(cluster.knows_devices_of, cluster.pools))
    for pool in sound:
        labels = kueue_of(cluster).flavor_labels.get(pool.name)
        if not labels:
            continue
        name, stated = pool.name, cluster.source["kueue"]["flavorLabels"][pool.name]
        for key, value in labels.items():
            if _contradicts(pool, key, value):
                message = f"no node of pool {name} will have {key}={value}, so its flavor's jobs would never start"
                cure = "use labels that do not change with the layout"
                yield Finding("invalid-queue", stated[key].position, message, cure)
        alike = (each for each in sound if each is not pool and each.resources.keys() & pool.resources.keys())
        reached = [each.name for each in alike if labels.items() <= {**(each.selector or {}), **each.labels}.items()]
        if reached:
            message = f"with these labels, a job of pool {name} could take the GPUs of pool {listing(reached, most=4)}"
            yield Finding("invalid-queue", stated.key, message, f"add a label that only the nodes of pool {name} have")


def _contradicts(pool: Pool, key: str, value: str) -> bool:
    if key == names.PRODUCT_LABEL:  # under `single`, it also names the slice
        shapes = {size.replace("+", ".") for size in pool.sizes} if pool.mig and pool.strategy == "single" else {None}
        return product_and_shape(value)[1] not in shapes
    return pool.labels.get(key, value) != value


def invalid_queues(cluster: Cluster) -> Iterator[Finding]:
    for queue in queues(cluster):
        source, preemption = queue.source, queue.preemption
        yield from shares.mistakes(cluster, source["pools"], queue.item)
        yield from shares.non_gpu_mistakes(source, "resources")
        if cluster.doubts.about("kueue"):
            continue
        for name in source["prefer"]:
            if name.data not in source["pools"]:
                message = f"queue {queue.name} has no share of pool {quoted(name.data)}"
                yield Finding("invalid-queue", name.position, message, "add it under `pools`, or remove it here")
        preempts = preemption.get("borrowWithinCohort", {}).get("policy", "Never") != "Never"
        if preempts and preemption.get("reclaimWithinCohort", "Never") == "Never":
            message = "a queue that preempts in order to borrow must also be able to reclaim"
            cure = "set `borrow: true`, and `reclaimWithinCohort` to LowerPriority or Any"
            yield Finding("invalid-queue", source["preemption"]["borrowWithinCohort"].key, message, cure)


def oversized_queues(cluster: Cluster) -> Iterator[Finding]:
    api = kueue_of(cluster).api
    for queue in queues(cluster):
        own, pools = queue.shares(cluster), queue.source["pools"]
        if len(pools.items()) < model.MOST_IN_A_QUEUE:
            packs = model.packs(own, api)
            if len(packs) < model.MOST_GROUPS and all(model.fits(pack, api) for pack in packs):
                continue
        sizes = f"{count(len(pools.items()), 'pool')} and {count(len(shares.by_resource(own)), 'resource')}"
        message = f"the {sizes} of queue {queue.name} do not fit the resource groups of Kueue's {api}"
        yield Finding("invalid-queue", pools.key, message, "split it into queues with fewer pools")


def clashing_local_queues(cluster: Cluster) -> Iterator[Finding]:
    owners: dict[tuple[str, str], str] = {}
    for queue in queues(cluster):
        for namespace in queue.namespaces:
            owner = owners.setdefault((namespace, queue.local_queue), queue.name)
            if owner != queue.name:
                message = f"queues {owner} and {queue.name} both need LocalQueue {namespace}/{queue.local_queue}"
                yield Finding("invalid-name", queue.source["localQueue"].key, message, "change one's `localQueue`")


def default_queues(cluster: Cluster) -> Iterator[Finding]:
    for queue in queues(cluster):
        if queue.name == "default" and queue.namespaces and "localQueue" not in queue.source:
            where = listing(queue.namespaces, most=4)
            message = f"a queue called default takes every job in {where} that names no queue"
            cure = "rename it, or confirm that you want this with `localQueue: default`"
            yield Finding("default-queue", queue.source.key, message, cure, item=queue.item)


def unlike_devices(cluster: Cluster) -> Iterator[Finding]:
    for queue in queues(cluster):
        for resource, offers in placement.by_resource(share.offer for share in queue.shares(cluster)).items():
            if placement.are_unlike(offers):
                devices = placement.alternatives(offers)
                message = f"in queue {queue.name}, a job that asks for {resource} may get {devices}"
                cure = "give each pool a queue of its own, or waive this rule if every job selects its pool"
                yield Finding("unlike-devices", queue.source["pools"].key, message, cure, item=queue.item)


def oversubscribed_pools(cluster: Cluster) -> Iterator[Finding]:
    """Find quota beyond a pool's size, as both will be once the nodes that are out of service have come back."""
    claims: dict[tuple[str, str], dict[str, shares.Share]] = {}
    for queue in queues(cluster):
        for share in queue.shares(cluster):
            if share.out_of(_full_size(share.offer)):
                claims.setdefault((share.offer.pool.name, share.offer.resource), {})[queue.name] = share
    for (pool, resource), claimed in claims.items():
        *_, (offer, _, last) = claimed.values()
        if offer.total is None or cluster.doubts.about("pools", pool):
            continue
        size = _full_size(offer)
        amounts = {name: share.out_of(size) for name, share in claimed.items()}
        promised = sum(amounts.values())
        if promised > size:
            terms = listing((f"{name} {amount:,}" for name, amount in amounts.items()), most=6)
            when = "with all nodes in service, " if offer.pool.out_of_service else ""
            message = f"{when}the queues get {promised:,} {resource} ({terms}), and pool {pool} has {size:,}"
            cure = "lower the shares; `borrow: true` lets a queue use what the others leave idle"
            yield Finding("oversubscribed-pool", last.position, message, cure, pool=pool)


def _full_size(offer: placement.Offer) -> int:
    return (offer.total or 0) + offer.per_node * len(offer.pool.out_of_service)


def outputs(cluster: Cluster) -> Iterator[Output]:
    kueue, section = kueue_of(cluster), cluster.source["kueue"]

    def output(name: str, template: str, source: Value, objects: list[Ref], **context: Any) -> Output:
        paths = f"kueue/{name}.yaml", f"kueue/{template}.yaml.j2"
        return Output(*paths, context | {"api": kueue.api}, Reader.ARGO_CD, origin=source.key, objects=objects)

    flavors = {
        kueue.flavor(pool.name): (kueue.node_labels(pool), placement.tolerations(pool)) for pool in cluster.pools
    }
    if kueue.queues:
        flavors[kueue.cpu_flavor] = ({}, [])
    if flavors:
        refs = list(map(FLAVOR.named, flavors))
        yield output("flavors", "flavors", section["flavors"], refs, kind=FLAVOR, flavors=flavors)
    if priorities := kueue.priorities:
        refs = [PRIORITY.named(each.name) for each in priorities]
        yield output("priorities", "priorities", section["priorities"], refs, kind=PRIORITY, priorities=priorities)
    for queue in kueue.queues:
        groups = model.resource_groups(cluster, kueue, queue)
        context = {"queue": queue, "settings": _settings(kueue, queue), "groups": groups}
        refs = [QUEUE.named(queue.name), *(LOCAL_QUEUE.named(queue.local_queue, each) for each in queue.namespaces)]
        yield output(f"queues/{queue.name}", "queue", queue.source, refs, kind=QUEUE, local_kind=LOCAL_QUEUE, **context)
    if cluster.has_agent and kueue.queues:
        context = {"api": kueue.api, "names": [queue.name for queue in kueue.queues]}
        yield Output("agent/queues.json", "kueue/queues.json.j2", context, Reader.AGENT)
        yield Output("kueue/agent.yaml", "kueue/agent.yaml.j2", {}, Reader.ARGO_CD)


def _settings(kueue: Kueue, queue: Queue) -> dict[str, Any]:
    """Return the spec's other fields. Kueue's defaults are left out, as their spelling differs between versions."""
    weight = queue.source.get("weight")
    settings = {
        _COHORT_FIELDS[kueue.api]: queue.cohort,
        # By default, a job borrows in the first pool before it tries the queue's own quota in the next.
        "flavorFungibility": queue.borrows and {"whenCanBorrow": "TryNextFlavor"},
        "preemption": _sorted(queue.preemption),
        "queueingStrategy": queue.source.get("queueingStrategy"),
        "fairSharing": weight and {"weight": quantities.canonical(weight, finest="n")},
        "stopPolicy": queue.source.get("stopPolicy"),
    }
    return {key: value for key, value in settings.items() if value}


def _sorted(mapping: dict[str, Any]) -> dict[str, Any]:
    return {key: _sorted(value) if isinstance(value, dict) else value for key, value in sorted(mapping.items())}


def queue_shares(cluster: Cluster) -> Iterator[QueueShare]:
    for queue in kueue_of(cluster).queues:
        for share in queue.shares(cluster):
            yield QueueShare(queue.name, {QUEUE_LABEL: queue.local_queue}, share.offer)


CHECKS = (
    invalid_flavors,
    misleading_flavor_labels,
    invalid_queues,
    oversized_queues,
    clashing_local_queues,
    default_queues,
    unlike_devices,
    oversubscribed_pools,
)
PART = Part(read, CHECKS, outputs, queue_shares=queue_shares)

"""Renders the flavors, the queues and the priority classes."""

from collections.abc import Iterator
from typing import Any

from ...core.kube.documents import Ref
from ...model import placement
from ...model.cluster import Cluster
from ...model.part import Output, Part, QueueShare, Reader
from ...text import quantities
from ...text.source import Position
from . import FLAVOR, LOCAL_QUEUE, PRIORITY, QUEUE, inventory, model
from .model import QUEUE_LABEL, Kueue, Queue, kueue_of

_COHORT_FIELDS = {"v1beta1": "cohort", "v1beta2": "cohortName"}


def outputs(cluster: Cluster) -> Iterator[Output]:
    kueue, section = kueue_of(cluster), cluster.source["kueue"]

    def output(name: str, template: str, origin: Position, objects: list[Ref], **context: Any) -> Output:
        context |= {"api": kueue.api}
        paths = f"kueue/{name}.yaml", f"kueue/{template}.yaml.j2"
        return Output(*paths, context, Reader.ARGO_CD, origin=origin, objects=objects)

    flavors = {
        kueue.flavor(pool.name): (kueue.node_labels(pool), placement.tolerations(pool)) for pool in cluster.pools
    }
    if kueue.queues:
        flavors[kueue.cpu_flavor] = ({}, [])
    if flavors:
        refs = list(map(FLAVOR.named, flavors))
        yield output("flavors", "flavors", section["flavors"].key, refs, kind=FLAVOR, flavors=flavors)
    if kueue.priorities:
        refs = [PRIORITY.named(each.name) for each in kueue.priorities]
        yield output(
            "priorities", "priorities", section["priorities"].key, refs, kind=PRIORITY, priorities=kueue.priorities
        )
    for queue in kueue.queues:
        context = {
            "queue": queue,
            "settings": _settings(kueue, queue),
            "groups": model.resource_groups(cluster, kueue, queue),
        }
        refs = [QUEUE.named(queue.name), *(LOCAL_QUEUE.named(queue.local_queue, each) for each in queue.namespaces)]
        yield output(
            f"queues/{queue.name}", "queue", queue.source.key, refs, kind=QUEUE, local_kind=LOCAL_QUEUE, **context
        )
    if cluster.has_agent and any(queue.cohort for queue in kueue.queues):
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


PART = Part(inventory.read, inventory.CHECKS, outputs, queue_shares=queue_shares)

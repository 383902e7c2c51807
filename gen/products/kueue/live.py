"""Finds what keeps a queue from working although its objects match the inventory."""

from collections.abc import Iterator, Mapping, Sequence

from ...core import machines
from ...core.nodes import Node
from ...core.vendors import vendor_of
from ...findings import Finding
from ...live.dump import Dump, Object
from ...live.part import Part
from ...model import Cluster, Pool
from ...wording import listing, printable
from . import importing
from .model import queues

_MANAGED = "kueue.openshift.io/managed"


def findings(cluster: Cluster, dump: Dump) -> Iterator[Finding]:
    for check in (_inactive_queues, _unmanaged_namespaces, _foreign_queues):
        yield from check(cluster, dump)


def _inactive_queues(cluster: Cluster, dump: Dump) -> Iterator[Finding]:
    for queue in queues(cluster):
        if "stopPolicy" in queue.source or not (live := dump.find("ClusterQueue", queue.name)):
            continue
        for condition in live.manifest.at("status.conditions"):
            if condition["type"].text == "Active" and not condition["status"].flag:
                message = f"queue {queue.name} admits nothing: {condition['message'].text or condition['reason'].text}"
                cure = f"see `kubectl describe clusterqueue {queue.name}`"
                yield Finding("inactive-queue", queue.source.key, printable(message), cure, item=("queue", queue.name))


def _unmanaged_namespaces(cluster: Cluster, dump: Dump) -> Iterator[Finding]:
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


def _foreign_queues(cluster: Cluster, dump: Dump) -> Iterator[Finding]:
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


def _members(pool: Pool, dump: Dump) -> list[Node]:
    """Return the pool's nodes by what the inventory says, as they lack its label until the first sync."""
    listed, prefixes = set(pool.nodes), set(map(machines.prefix, pool.machine_sets))
    return [
        node
        for node in dump.nodes.values()
        if node.name in listed
        or machines.prefix_of(node) in prefixes
        or (pool.selector and pool.selector.items() <= node.labels.items())
    ]


def _claims(dump: Dump, queue: Object, members: Mapping[str, Sequence[Node]]) -> Iterator[tuple[str, str]]:
    """Yield each pool and GPU resource for which the queue has quota."""
    for entry in (entry for group in queue.setting("resourceGroups") for entry in group["flavors"]):
        if flavor := dump.find("ResourceFlavor", entry["name"].text):
            labels = flavor.setting("nodeLabels").texts.items()
            pools = [pool for pool, nodes in members.items() if any(labels <= node.labels.items() for node in nodes)]
            resources = [quota["name"].text for quota in entry["resources"] if quota["nominalQuota"].text != "0"]
            yield from ((pool, resource) for pool in pools for resource in resources if vendor_of(resource))


PART = Part(findings=findings, offered=importing.section, synonyms={"cohort": "cohortName", "cohortName": "cohort"})

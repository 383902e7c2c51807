"""Says what each queue gets and what a person must delete, and finds what keeps a rendered queue from working."""

import itertools
from collections.abc import Iterator, Sequence

from ...analysis.rendered import Pair
from ...analysis.state import State
from ...core.desired import Desired
from ...core.kube.names import vendor_of
from ...importing import Importer
from ...model.cluster import Cluster
from ...observe.cluster import Observation
from ...observe.dump import Object
from ...render import overlays
from ...text.findings import Finding
from ...text.wording import listing, printable
from ...views import entries
from ...views.entries import Entry
from ...views.part import Listing, Part
from ...views.plan.changes import Change, Kind
from . import QUEUE
from .importing import flavors_of, imported
from .model import Kueue, Queue, kueue_of, queues

_MANAGED = "kueue.openshift.io/managed"


def changes(before: State, after: State) -> Iterator[Change]:
    yield from entries.changes("queue", "queues", _queues, before, after)
    yield from entries.changes("flavor", "queues", _flavors, before, after)
    yield from entries.changes("priority", "queues", _priorities, before, after)
    if before.cluster and after.cluster:
        yield from _local_queues(before.cluster, after.cluster)
        yield from _drained(before.cluster, after.cluster)
        yield from _renames(_accounts(before.cluster), after.cluster)


def on_objects(cluster: Cluster, pairs: Sequence[Pair]) -> Iterator[Change]:
    accounts = {
        (pair.name, flavor["name"].text)
        for pair in pairs
        if pair.live and pair.kind == QUEUE
        for group in pair.live.setting("resourceGroups")
        for flavor in group["flavors"]
        if any(vendor_of(resource.text) for resource in group["coveredResources"])
    }
    return _renames(accounts, cluster)


def _accounts(cluster: Cluster) -> set[tuple[str, str]]:
    """Return the names of each queue and GPU flavor, under which Kueue counts what is in use."""
    pools = ((queue.name, share.offer.pool.name) for queue in queues(cluster) for share in queue.shares(cluster))
    return {(queue, kueue_of(cluster).flavor(pool)) for queue, pool in pools}


def _renames(before: set[tuple[str, str]], cluster: Cluster) -> Iterator[Change]:
    """Yield a warning where a new queue or flavor takes the place of one that has left the inventory."""
    after = _accounts(cluster)
    old_queues, old_flavors = {queue for queue, _ in before}, {flavor for _, flavor in before}
    kept_queues, kept_flavors = {queue.name for queue in queues(cluster)}, _flavors(cluster).keys()
    replaced: dict[tuple[str, str], None] = {}
    for (old_queue, old_flavor), (queue, flavor) in itertools.product(sorted(before - after), sorted(after - before)):
        is_same_pool = flavor == old_flavor or (flavor not in old_flavors and old_flavor not in kept_flavors)
        if is_same_pool and queue not in old_queues and old_queue not in kept_queues:
            cure = f"First let {old_queue} empty, with `stopPolicy: Hold`."
            replaced[f"Queue {queue} does not count the running jobs of queue {old_queue}", cure] = None
        elif is_same_pool and queue == old_queue:
            cure = f"If {old_flavor} stands for this pool alone, keep that name under `kueue.flavors`."
            replaced[f"Flavor {flavor} does not count the running jobs of flavor {old_flavor}", cure] = None
    for summary, cure in replaced:
        yield Change(Kind.ATTENTION, summary, (f"Kueue then admits more jobs than there are GPUs. {cure}",))


def _queues(cluster: Cluster) -> dict[str, Entry]:
    found = {}
    for queue in queues(cluster):
        shares = queue.shares(cluster)
        words = f"{entries.in_words(shares)}, for {listing(queue.namespaces, most=4) or 'every namespace'}"
        stated = queue.source.plain() | {"namespaces": list(queue.namespaces) or "all", "cohort": queue.cohort}
        removal = "Its running jobs continue, and its waiting jobs never start."
        if cluster.has_agent:
            removal += f" Argo CD does not prune a ClusterQueue, so run `kubectl delete clusterqueue {queue.name}`."
        found[queue.name] = Entry(words, stated, shares, removal)
    return found


def _flavors(cluster: Cluster) -> dict[str, Entry]:
    if not (kueue := cluster.section(Kueue)):
        return {}
    purposes = {kueue.flavor(pool.name): f"pool {pool.name}" for pool in cluster.pools}
    purposes |= {kueue.cpu_flavor: "CPU and memory"} if kueue.queues else {}
    removal = "Argo CD does not prune it, as a queue may still use it. Run `kubectl delete resourceflavor {}`."
    return {name: Entry(purpose, {}, if_removed=removal.format(name)) for name, purpose in purposes.items()}


def _priorities(cluster: Cluster) -> dict[str, Entry]:
    kueue = cluster.section(Kueue)
    priorities = kueue.priorities if kueue else ()
    return {name: Entry(f"{value:,}", {"description": description}) for name, value, description in priorities}


def _local_queues(before: Cluster, after: Cluster) -> Iterator[Change]:
    """Yield a change for each LocalQueue that would point to another queue, or is removed while its queue stays."""
    olds, news = _by_local_queue(before), _by_local_queue(after)
    staying = {queue.name for queue in queues(after)}
    for local, old in olds.items():
        if news.get(local, old) != old:
            detail = f"Kueue forbids pointing it at queue {news[local]}, so the sync fails until it is deleted."
            yield Change(Kind.ATTENTION, f"Delete LocalQueue {local} by hand", (detail,))
        elif local not in news and old in staying:
            detail = "Its running jobs continue, and its waiting jobs never start."
            yield Change(Kind.ATTENTION, f"Remove LocalQueue {local}", (detail,))


def _by_local_queue(cluster: Cluster) -> dict[str, str]:
    return {f"{space}/{queue.local_queue}": queue.name for queue in queues(cluster) for space in queue.namespaces}


def _drained(before: Cluster, after: Cluster) -> Iterator[Change]:
    undrained = {queue.name for queue in queues(before) if queue.source.get("stopPolicy") != "HoldAndDrain"}
    for queue in queues(after):
        if queue.name in undrained and queue.source.get("stopPolicy") == "HoldAndDrain":
            detail = "Kueue stops them as soon as `HoldAndDrain` is synced. `Hold` would let them finish."
            yield Change(Kind.ATTENTION, f"Evict the running jobs of queue {queue.name}", (detail,))


def listed(cluster: Cluster) -> Listing:
    headings = {"name": "Queue", "localQueue": "Label queue-name", "namespaces": "Namespaces", "gets": "Quota"}
    return Listing(headings | {"borrow": "Borrows"}, [_row(cluster, queue) for queue in queues(cluster)])


def _row(cluster: Cluster, queue: Queue) -> dict[str, object]:
    return {
        "name": queue.name,
        "description": queue.source.get("description"),
        "localQueue": queue.local_queue,
        "namespaces": queue.namespaces or "all",
        "borrow": queue.borrows,
        **entries.quota_fields(queue.shares(cluster), queue.others),
    }


def findings(cluster: Cluster, seen: Observation) -> Iterator[Finding]:
    for check in (_inactive_queues, _unmanaged_namespaces, _foreign_queues):
        yield from check(cluster, seen)


def _inactive_queues(cluster: Cluster, seen: Observation) -> Iterator[Finding]:
    for queue in queues(cluster):
        live = seen.find("ClusterQueue", queue.name)
        if not live or "stopPolicy" in queue.source:
            continue
        for condition in live.manifest.at("status.conditions"):
            if condition["type"].text == "Active" and not condition["status"].flag:
                message = f"queue {queue.name} admits nothing: {condition['message'].text or condition['reason'].text}"
                cure = f"see `kubectl describe clusterqueue {queue.name}`"
                yield Finding("inactive-queue", queue.source.key, printable(message), cure, item=queue.item)


def _unmanaged_namespaces(cluster: Cluster, seen: Observation) -> Iterator[Finding]:
    labels = {found.name: found.manifest.at("metadata.labels") for found in seen.all("Namespace")}
    for queue in queues(cluster) if cluster.openshift else ():
        if bare := [name for name in queue.namespaces if name in labels and not labels[name][_MANAGED].flag]:
            message = f"Red Hat's build of Kueue ignores the jobs of {listing(bare, most=4)}"
            cure = f"run `oc label namespace {' '.join(bare)} {_MANAGED}=true`"
            yield Finding("unmanaged-namespace", queue.source["namespaces"].key, message, cure, item=queue.item)


def _foreign_queues(cluster: Cluster, seen: Observation) -> Iterator[Finding]:
    """Find queues of others whose quota is for the nodes of a pool that the inventory's queues share out."""
    ours = {queue.name for queue in queues(cluster)}
    foreign = [each for each in seen.all("ClusterQueue") if each.name not in ours and not each.is_rendered]
    if not foreign:
        return
    desired = overlays.desired_state(cluster)
    offers = [share.offer for queue in queues(cluster) for share in queue.shares(cluster) if share.amount]
    for found in foreign:
        claimed = set(_claims(desired, seen, found))
        if pools := sorted({offer.pool.name for offer in offers if (offer.pool.name, offer.resource) in claimed}):
            message = printable(f"ClusterQueue {found.name} also gives out the GPUs of pool {listing(pools, most=4)}")
            cure = "move it into the inventory, or leave it room and waive this rule"
            yield Finding("foreign-queue", cluster.source["kueue"].key, message, cure, item=("queue", found.name))


def _claims(desired: Desired, seen: Observation, queue: Object) -> Iterator[tuple[str, str]]:
    """Yield each pool and resource for which the queue has quota."""
    for entry in flavors_of(queue):
        if flavor := seen.find("ResourceFlavor", entry["name"].text):
            labels = flavor.setting("nodeLabels").texts.items()
            nodes = (node for node in seen.nodes.values() if labels <= node.labels.items())
            pools = {pool.name for node in nodes for pool in desired.pools_with(node)}
            resources = [quota["name"].text for quota in entry["resources"] if quota["nominalQuota"].text != "0"]
            yield from itertools.product(pools, resources)


PART = Part(listing=listed, changes=changes, on_objects=on_objects, findings=findings)
IMPORTER = Importer(imported)

"""Says what each queue gets, and what a person must delete."""

from collections.abc import Iterator

from ...model.cluster import Cluster
from ...text.wording import listing
from ...views import entries
from ...views.entries import Entry
from ...views.part import Listing, Part
from ...views.plan.changes import Change, Kind
from ...views.plan.state import State
from .model import Kueue, Queue, queues


def changes(before: State, after: State) -> Iterator[Change]:
    yield from entries.changes("queue", "queues", _queues, before, after)
    yield from entries.changes("flavor", "queues", _flavors, before, after)
    yield from entries.changes("priority", "queues", _priorities, before, after)
    if before.cluster and after.cluster:
        yield from _local_queues(before.cluster, after.cluster)
        yield from _drained(before.cluster, after.cluster)


def _queues(cluster: Cluster) -> dict[str, Entry]:
    found = {}
    for queue in queues(cluster):
        shares = queue.shares(cluster)
        words = f"{entries.in_words(shares)}, for {listing(queue.namespaces, most=4) or 'every namespace'}"
        stated = queue.source.plain() | {"namespaces": list(queue.namespaces) or "all", "cohort": queue.cohort}
        removal = (
            "Its running jobs continue, and its waiting jobs never start. Argo CD does not prune a ClusterQueue, so "
            f"run `kubectl delete clusterqueue {queue.name}`."
        )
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
    olds, news = (
        {f"{namespace}/{queue.local_queue}": queue.name for queue in queues(side) for namespace in queue.namespaces}
        for side in (before, after)
    )
    staying = {queue.name for queue in queues(after)}
    for local, old in olds.items():
        if news.get(local, old) != old:
            detail = f"Kueue forbids pointing it at queue {news[local]}, so the sync fails until it is deleted."
            yield Change(Kind.ATTENTION, f"Delete LocalQueue {local} by hand", (detail,))
        elif local not in news and old in staying:
            detail = "Its running jobs continue, and its waiting jobs never start."
            yield Change(Kind.ATTENTION, f"Remove LocalQueue {local}", (detail,))


def _drained(before: Cluster, after: Cluster) -> Iterator[Change]:
    olds = {queue.name: queue.source.get("stopPolicy") for queue in queues(before)}
    for queue in queues(after):
        if queue.name in olds and olds[queue.name] != queue.source.get("stopPolicy") == "HoldAndDrain":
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


PART = Part(changes, covered_keys=("queues", "priorities", "flavors", "cpuFlavor"), listing=listed)

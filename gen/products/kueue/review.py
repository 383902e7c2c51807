"""Says what each queue gets, and what a person must delete."""

from collections.abc import Iterator

from ...model import Cluster
from ...review import entries
from ...review.entries import Entry
from ...review.part import Listing, Part
from ...review.plan.changes import Change, Kind
from ...review.plan.state import State
from ...wording import listing
from .model import Kueue, queues


def changes(before: State, after: State) -> Iterator[Change]:
    yield from entries.changes("queue", "queues", _queues, before, after)
    yield from entries.changes("flavor", "queues", _flavors, before, after)
    yield from entries.changes("priority", "queues", _priorities, before, after)
    if before.cluster and after.cluster:
        yield from _repointed(before.cluster, after.cluster)


def _queues(cluster: Cluster) -> dict[str, Entry]:
    found = {}
    for queue in queues(cluster):
        shares = queue.shares(cluster)
        words = f"{entries.in_words(shares)}, for {listing(queue.namespaces, most=4)}"
        stated = queue.source.plain() | {"namespaces": list(queue.namespaces), "cohort": queue.cohort}
        removal = (
            "Its waiting jobs never start, and those that run go on. Argo CD leaves the ClusterQueue, as it would have "
            f"to wait for them: run `kubectl delete clusterqueue {queue.name}`."
        )
        found[queue.name] = Entry(words, stated, shares, removal)
    return found


def _flavors(cluster: Cluster) -> dict[str, Entry]:
    if not (kueue := cluster.section(Kueue)):
        return {}
    purposes = {kueue.flavor(pool.name): f"pool {pool.name}" for pool in cluster.pools}
    purposes |= {kueue.cpu_flavor: "CPU and memory"} if kueue.queues else {}
    removal = "Argo CD leaves it, as a queue may still hold it: run `kubectl delete resourceflavor {}`."
    return {name: Entry(purpose, {}, if_removed=removal.format(name)) for name, purpose in purposes.items()}


def _priorities(cluster: Cluster) -> dict[str, Entry]:
    kueue = cluster.section(Kueue)
    priorities = kueue.priorities if kueue else ()
    return {name: Entry(f"{value:,}", {"description": description}) for name, value, description in priorities}


def _repointed(before: Cluster, after: Cluster) -> Iterator[Change]:
    olds = {(namespace, queue.local_queue): queue.name for queue in queues(before) for namespace in queue.namespaces}
    for queue in queues(after):
        for namespace in queue.namespaces:
            if olds.get((namespace, queue.local_queue), queue.name) != queue.name:
                summary = f"Delete LocalQueue {namespace}/{queue.local_queue} by hand"
                detail = f"Kueue does not let it change to queue {queue.name}, so the sync fails until it is gone."
                yield Change(Kind.ATTENTION, summary, (detail,))


def listed(cluster: Cluster) -> Listing:
    headings = {"name": "Queue", "localQueue": "Jobs name", "namespaces": "In", "gets": "Quota", "borrow": "Borrows"}
    rows = []
    for queue in queues(cluster):
        shares = queue.shares(cluster)
        quota = entries.in_figures(shares)
        row = dict(zip(headings, (queue.name, queue.local_queue, queue.namespaces, "", queue.borrows), strict=True))
        rows.append(row | {"gets": entries.in_words(shares), "pools": list(quota), "quota": quota})
    return Listing(headings, rows)


PART = Part(changes, worded=("queues", "priorities", "flavors"), listing=listed)

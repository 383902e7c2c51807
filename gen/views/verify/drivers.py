"""Reports what keeps the pools from their drivers, and gpugen's NVIDIADrivers that nothing uses."""

from collections.abc import Iterator

from ...core.decide import Decision
from ...core.kube import drivers, machines
from ...core.kube.documents import dig
from ...core.vendors import DRIVERS
from ...model.cluster import Cluster
from ...observe.cluster import Observation
from ...text.findings import Finding
from ...text.wording import printable


def findings(cluster: Cluster, seen: Observation, decision: Decision) -> Iterator[Finding]:
    position = cluster.pool_key("nvidia", "driver")
    for reason in decision.refusals:
        if reason.subject == DRIVERS:
            yield Finding("driver-refused", position, printable(reason.problem), printable(reason.cure))
    if not seen.nodes and "Node" not in seen.searched:
        return
    used = {drivers.object_name(digest) for digest in _named(cluster, seen) if digest}
    for found in seen.all(DRIVERS.kind):
        if drivers.is_gpugens(found.to_json()) and found.name not in used:
            message = f"no pool or node uses NVIDIADriver {found.name}, of version {found.setting('version').text}"
            cure = f"run `kubectl delete nvidiadriver {found.name}`; a revert to that version creates it again"
            yield Finding("unused-driver", position, printable(message), printable(cure))


def _named(cluster: Cluster, seen: Observation) -> Iterator[str | None]:
    """Yield the driver's label of each pool and node, and of all that makes nodes."""
    yield from (pool.labels.get(drivers.LABEL) for pool in cluster.pools)
    yield from (node.labels.get(drivers.LABEL) for node in seen.nodes.values())
    for kind, path in ((machines.SETS.kind, machines.TEMPLATE), (machines.MACHINES.kind, ())):
        yield from (dig(each.to_json(), *path, *machines.LABELS, drivers.LABEL) for each in seen.all(kind))

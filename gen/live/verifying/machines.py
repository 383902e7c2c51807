"""Reports what the agent has against a MachineSet, and the Machines that would undo its edits."""

from collections.abc import Iterator

from ...core import machinesets
from ...core.desired import Desired
from ...core.machines import MACHINES, SETS
from ...findings import Finding
from ...model import Cluster
from ...wording import listing, printable
from ..dump import Dump
from ..syncing import NextSync
from .drift import grouped


def findings(cluster: Cluster, desired: Desired, dump: Dump, sync: NextSync) -> Iterator[Finding]:
    yield from _refused_sets(cluster, sync)
    yield from _pinned_nodes(cluster, desired, dump, sync)


def _refused_sets(cluster: Cluster, sync: NextSync) -> Iterator[Finding]:
    for entry in (entry for pool in cluster.pools for entry in pool.source["machineSets"]):
        for _, message in sync.refusals:
            if message.startswith(f"{SETS._replace(name=entry.data)} "):
                problem, _, cure = printable(message).partition(". ")
                yield Finding("machine-set-refused", entry.position, problem, cure[:1].lower() + cure[1:-1])


def _pinned_nodes(cluster: Cluster, desired: Desired, dump: Dump, sync: NextSync) -> Iterator[Finding]:
    """The agent reads no Machine for a pool without `machineSets`, and would find this out only after a drain."""
    known = {each.name: each.for_core(desired, MACHINES) for each in dump.all(MACHINES.kind)}
    cure = "give the pool `machineSets`; or take that out of the MachineSet's template, and replace the Machine"
    by_pool: dict[str, list[tuple[str, str]]] = {}
    for name, target in sync.targets.items():
        node = dump.nodes[name]
        is_due = node.machine and target.pool and not (target.pool.machine_sets or name in desired.out_of_service)
        if is_due and target.pool and (pins := machinesets.pins_against(known, node, target)):
            message = printable(f"its Machine writes {listing(pins, most=4)} back")
            by_pool.setdefault(target.pool.name, []).append((name, message))
    for pool in cluster.pools:
        pinned = by_pool.get(pool.name, ())
        yield from grouped(
            ((name, Finding("machine-pinned", pool.source.key, text, cure)) for name, text in pinned), pool
        )

"""Reports the MachineSets that the agent would refuse or whose nodes it would break, and Machines that undo edits."""

from collections.abc import Iterator

from ...core import machinesets, objects
from ...core.configs import Configs
from ...core.desired import Desired
from ...core.documents import dig
from ...core.machines import BORN, MACHINES, SETS, TEMPLATE
from ...core.reasons import Refused
from ...core.snapshot import Snapshot
from ...core.vendors import VENDORS
from ...findings import Finding
from ...model import Cluster
from ...source import Position
from ...wording import listing, printable
from ..dump import Dump
from ..syncing import NextSync
from .drift import grouped


def findings(cluster: Cluster, desired: Desired, dump: Dump, sync: NextSync) -> Iterator[Finding]:
    yield from _refused_sets(cluster, sync)
    yield from _sets_in_no_pool(cluster, desired, dump, sync)
    yield from _pinned_nodes(cluster, desired, dump, sync)


def _refused_sets(cluster: Cluster, sync: NextSync) -> Iterator[Finding]:
    for entry in (entry for pool in cluster.pools for entry in pool.source["machineSets"]):
        for _, message in sync.refusals:
            if message.startswith(f"{SETS._replace(name=entry.data)} "):
                yield _finding("machine-set-refused", entry.position, message)


def _sets_in_no_pool(cluster: Cluster, desired: Desired, dump: Dump, sync: NextSync) -> Iterator[Finding]:
    """Report the sets that no pool names and whose templates depend on gpugen. The agent reads none of them."""
    if not (others := [each for each in dump.all(SETS.kind) if each.name not in desired.machine_sets]):
        return
    snapshot, position = Snapshot(nodes=dump.nodes, objects=sync.objects), cluster.source["pools"].key
    try:
        files = [Configs(vendor, file, desired, snapshot) for vendor in VENDORS.values() for file in vendor.files]
        to_restore = objects.edited(snapshot.objects.get(desired.state))
    except Refused:
        return  # reported as `unreadable-record`
    for each in others:
        ref, machine_set = SETS._replace(name=each.name), each.to_json()
        if ref.path in to_restore:
            continue
        if dig(machine_set, *TEMPLATE, *BORN):
            message = (
                f"{ref} is in no pool, so the agent takes the pool's labels and taints that its template has off each "
                "new node. If it is a copy of a pool's set, add it to that pool's `machineSets`; or else clear the "
                f"template of the annotation {BORN[-1]} and what that lists."
            )
            yield _finding("machine-set-in-no-pool", position, message)
        for reason in machinesets.orphaned_configs(desired, files, machine_set):
            yield _finding("machine-set-in-no-pool", position, f"{ref} {reason.message}")


def _finding(rule: str, position: Position, message: str) -> Finding:
    """Return a finding for a message of two sentences: the problem, and its cure."""
    problem, _, cure = printable(message).partition(". ")
    return Finding(rule, position, problem, cure[:1].lower() + cure[1:-1])


def _pinned_nodes(cluster: Cluster, desired: Desired, dump: Dump, sync: NextSync) -> Iterator[Finding]:
    """Report the pins in pools without `machineSets`. The agent may not read those Machines, and can miss some."""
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

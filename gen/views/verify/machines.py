"""Reports the MachineSets that the agent refuses, and those outside the pools that depend on gpugen."""

from collections.abc import Iterator

from ...core.decide import Decision
from ...core.desired import Desired
from ...core.kube.machines import SETS
from ...core.kube.reasons import Refused
from ...core.nodes.configs import Configs
from ...core.objects import edits, machinesets
from ...core.vendors import VENDORS
from ...model.cluster import Cluster
from ...observe.cluster import Observation
from ...text.findings import Finding
from ...text.wording import printable


def refused_sets(cluster: Cluster, decision: Decision) -> Iterator[Finding]:
    entries = {SETS._replace(name=entry.data): entry for pool in cluster.pools for entry in pool.source["machineSets"]}
    for reason in decision.refusals:
        if reason.subject in entries and reason.code not in ("ObjectMissing", "OwnerUnsynced"):  # `objects` has those
            position = entries[reason.subject].position
            yield Finding("machine-set-refused", position, printable(reason.problem), printable(reason.cure))


def sets_in_no_pool(cluster: Cluster, desired: Desired, seen: Observation) -> Iterator[Finding]:
    """Report the sets that no pool names and whose templates name a missing config. The agent reads none of them."""
    others = [each for each in seen.all(SETS.kind) if each.name not in desired.machine_sets]
    if not others:
        return
    try:
        files = [Configs(vendor, file, desired, seen.snapshot) for vendor in VENDORS.values() for file in vendor.files]
        to_restore = edits.edited(seen.snapshot.objects.get(desired.state))
    except Refused:
        return  # reported as `unreadable-record`
    position = cluster.source["pools"].key
    for each in others:
        ref, machine_set = SETS._replace(name=each.name), each.to_json()
        if ref.path in to_restore:
            continue
        for reason in machinesets.orphaned_configs(desired, files, machine_set):
            yield Finding("machine-set-in-no-pool", position, printable(f"{ref} {reason.problem}"), reason.cure)

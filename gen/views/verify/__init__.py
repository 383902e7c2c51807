"""`gpugen verify`: where a cluster differs from its inventory, and what could not be checked."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import UTC, datetime

from ...core.decide import Decision, decide
from ...core.desired import Desired
from ...core.kube.machines import MACHINES
from ...model.cluster import Cluster
from ...observe import smi
from ...observe.cluster import Observation, without_records
from ...render import configs
from ...text.findings import Finding, collate
from ...text.wording import count, listing, printable
from . import drivers, hardware, machines, nodes, objects
from .nodes import members
from .part import lasting_findings

_UNREADABLE = ("RecordDamaged", "RecordTooNew", "ConfigDamaged")


def findings(
    cluster: Cluster, desired: Desired, seen: Observation, outputs: Mapping[str, smi.Output] | None = None
) -> list[Finding]:
    """Return all differences. `outputs` is amd-smi's, by node; None if the hardware is not to be checked."""
    if outputs and not (seen.nodes or seen.objects or seen.searched):  # only the hardware was asked about
        return _unwaived(cluster, hardware.findings(cluster, members(desired, seen), outputs, skip_other_pools=True))
    seen = seen if cluster.has_agent else without_records(seen)
    decision = _decision(desired, seen)
    found = [
        *nodes.findings(cluster, desired, seen, decision),
        *objects.findings(cluster, desired, seen),
        *drivers.findings(cluster, seen, decision),
        *lasting_findings(cluster, seen),
        *machines.refused_sets(cluster, decision),
        *machines.sets_in_no_pool(cluster, desired, seen),
    ]
    for reason in decision.refusals:
        if reason.code in _UNREADABLE:
            found.append(Finding("unreadable-record", cluster.source["pools"].key, reason.problem, reason.cure))
    for reason in () if cluster.has_agent else configs.orphaned(desired, seen.snapshot):
        found.append(Finding("config-drift", cluster.source["pools"].key, printable(reason.problem), reason.cure))
    if outputs is not None:
        found += hardware.findings(cluster, members(desired, seen), outputs)
    return _unwaived(cluster, found)


def _decision(desired: Desired, seen: Observation) -> Decision:
    """Decide as the agent would if it knew all Machines. It reads them only where a pool has `machineSets`."""
    objects = {MACHINES: {"items": [each.to_json() for each in seen.all(MACHINES.kind)]}, **seen.snapshot.objects}
    return decide(desired, replace(seen.snapshot, objects=objects), datetime.now(UTC))


def _unwaived(cluster: Cluster, found: Iterable[Finding]) -> list[Finding]:
    return collate(finding for finding in found if not any(waiver.covers(finding) for waiver in cluster.waivers))


def scope(cluster: Cluster, desired: Desired, seen: Observation, outputs: Mapping[str, smi.Output]) -> str:
    """Return a sentence on how much was compared."""
    present = list(filter(desired.pool_of, seen.nodes.values()))
    probed = sum(not output.failure for output in outputs.values())
    parts = [count(len(present), "node")] if seen.nodes or not probed else []
    parts += [f"the amd-smi output of {count(probed, 'node')}"] if probed else []
    return f"Compared {listing(parts)} with {cluster.path}."

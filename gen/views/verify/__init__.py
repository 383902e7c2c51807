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
from ..part import lasting_findings
from . import drivers, hardware, machines, nodes, objects
from .nodes import members

_UNREADABLE = ("RecordDamaged", "RecordTooNew", "ConfigDamaged")
_SHOWN_AS_DRIFT = ("ObjectMissing", "OwnerUnsynced", "StrategyUnstated")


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
    found += _refusals(cluster, decision, seen, found)
    for reason in () if cluster.has_agent else configs.orphaned(desired, seen.snapshot):
        found.append(Finding("config-drift", cluster.source["pools"].key, printable(reason.problem), reason.cure))
    if outputs is not None:
        found += hardware.findings(cluster, members(desired, seen), outputs)
    return _unwaived(cluster, found)


def needs_pods(desired: Desired, seen: Observation) -> bool:
    """Return whether an edit of an operator's object is due. Whether the agent refuses it depends on the pods."""
    operators = {vendor: seen.snapshot.objects.get(ref) for vendor, ref in desired.operators.items()}
    return any(live and list(desired.operator_patch(vendor).missing(live)) for vendor, live in operators.items())


def _refusals(cluster: Cluster, decision: Decision, seen: Observation, found: Iterable[Finding]) -> list[Finding]:
    """Return a finding for each refusal that has none yet. A product reports those of its own task."""
    position, said, new = cluster.source["pools"].key, {finding.message for finding in found}, []
    for reason in decision.refusals:
        if reason in seen.snapshot.task_refusals:
            continue
        problem, cure = printable(reason.problem), printable(reason.cure)
        if reason.code in _UNREADABLE:
            new.append(Finding("unreadable-record", position, problem, cure))
        elif cluster.has_agent and reason.code not in _SHOWN_AS_DRIFT and problem not in said:
            new.append(Finding("sync-refused", position, f"{reason.code}: {problem}", cure))
    return new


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

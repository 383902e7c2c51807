"""`gpugen verify`: where a cluster differs from its inventory, and what could not be checked."""

from collections.abc import Iterable, Mapping

from ...core.desired import Desired
from ...model.cluster import Cluster
from ...observe import smi
from ...observe.cluster import Observation
from ...observe.syncing import next_sync
from ...text.findings import Finding, collate
from ...text.wording import count, listing
from . import hardware, nodes, objects
from .nodes import members


def findings(
    cluster: Cluster, desired: Desired, dump: Observation, outputs: Mapping[str, smi.Output] | None = None
) -> list[Finding]:
    """Return all differences. `outputs` is amd-smi's, by node; None if the hardware is not to be checked."""
    if outputs and not (dump.nodes or dump.objects or dump.searched):  # only the hardware was asked about
        return _unwaived(cluster, hardware.findings(cluster, members(desired, dump), outputs, skip_other_pools=True))
    sync = next_sync(desired, dump)
    found = [*nodes.findings(cluster, desired, dump, sync), *objects.findings(cluster, desired, dump, sync)]
    found += nodes.machine_findings(cluster, desired, dump, sync)
    for reason in sync.refusals:
        if reason.code in ("RecordDamaged", "RecordTooNew", "ConfigDamaged"):
            found.append(Finding("unreadable-record", cluster.source["pools"].key, reason.problem, reason.cure))
    if outputs is not None:
        found += hardware.findings(cluster, members(desired, dump), outputs)
    return _unwaived(cluster, found)


def _unwaived(cluster: Cluster, found: Iterable[Finding]) -> list[Finding]:
    return collate(finding for finding in found if not any(waiver.covers(finding) for waiver in cluster.waivers))


def scope(cluster: Cluster, desired: Desired, dump: Observation, outputs: Mapping[str, smi.Output]) -> str:
    """Return a sentence on how much was compared."""
    present = list(filter(desired.pool_of, dump.nodes.values()))
    probed = sum(not output.failure for output in outputs.values())
    parts = [count(len(present), "node")] if dump.nodes or not probed else []
    parts += [f"the amd-smi output of {count(probed, 'node')}"] if probed else []
    return f"Compared {listing(parts)} with {cluster.path}."

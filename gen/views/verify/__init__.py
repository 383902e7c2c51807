"""`gpugen verify`: where a cluster differs from its inventory, and what could not be checked."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import UTC, datetime

from ...core.decide import Decision, decide
from ...core.desired import Desired
from ...core.kube.machines import MACHINES, SETS
from ...core.kube.reasons import Reason
from ...core.vendors import DRIVERS
from ...core.vendors.nvidia import DAEMON_SETS
from ...model.cluster import Cluster
from ...observe import smi
from ...observe.cluster import Observation, Source, observe, of_products, without_records
from ...text.findings import Finding, collate
from ...text.wording import count, listing, printable
from ..part import lasting_findings
from . import hardware, nodes, objects

_REFUSAL_RULES = {
    "RecordDamaged": "unreadable-record",
    "RecordTooNew": "unreadable-record",
    "ConfigDamaged": "unreadable-record",
    "OwnerUnsynced": None,
    "StrategyUnstated": None,
    "SchedulerMissing": None,
    "SchedulerAmbiguous": None,
}
"""The rule for each of the agent's refusals. None where the comparison of objects reports it, at a better line."""


def read(cluster: Cluster, desired: Desired, source: Source) -> Observation:
    """Read what `findings` compares. Pods are listed only if they decide whether an operator's object may be edited."""
    search = [*of_products(cluster.products), *(expected.ref for expected in objects.expected(cluster))]
    if any(map(objects.is_born_tainted, desired.pools)):
        search.append(DAEMON_SETS)
    seen = observe(source, desired, pods=False, search=search)
    operators = {vendor: seen.snapshot.objects.get(ref) for vendor, ref in desired.operators.items()}
    is_edit_due = any(live and desired.operator_patch(vendor).missing(live) for vendor, live in operators.items())
    return observe(source, desired, pods=True, search=search) if cluster.has_agent and is_edit_due else seen


def findings(
    cluster: Cluster, desired: Desired, seen: Observation, outputs: Mapping[str, smi.Output] | None = None
) -> list[Finding]:
    """Return all differences. `outputs` is amd-smi's, by node; None if the hardware is not to be checked."""
    if outputs and not (seen.nodes or seen.objects or seen.searched):  # only the hardware was asked about
        return _reported(cluster, hardware.findings(cluster, desired, seen, outputs, only_given=True))
    seen = seen if cluster.has_agent else without_records(seen)
    decision = _decision(desired, seen)
    miscounted = set(hardware.miscounted(cluster, desired, seen, outputs)) if outputs else set()
    found = [
        *nodes.findings(cluster, desired, seen, decision, miscounted),
        *objects.findings(cluster, desired, seen),
        *objects.pools_without_nfd(cluster, desired, seen, decision.refusals),
        *lasting_findings(cluster, seen),
        *_refusals(cluster, desired, decision.refusals),
    ]
    if outputs is not None:
        found += hardware.findings(cluster, desired, seen, outputs)
    return _reported(cluster, found)


def _refusals(cluster: Cluster, desired: Desired, refusals: Iterable[Reason]) -> Iterator[Finding]:
    """Yield a finding for each refusal. One whose code is not in the table goes by the object that it is about."""
    pools_key = cluster.source["pools"].key
    sets = {SETS._replace(name=entry.data): entry for pool in cluster.pools for entry in pool.source["machineSets"]}
    compared = {*desired.patches, *(expected.ref for expected in objects.expected(cluster))}
    for reason in refusals:
        if reason.code == "ObjectMissing":  # the comparison reports its own objects, at a better line
            if cluster.has_agent and reason.subject not in compared:
                yield Finding("object-missing", pools_key, reason.problem, reason.cure)
        elif reason.code in _REFUSAL_RULES:
            if rule := _REFUSAL_RULES[reason.code]:
                yield Finding(rule, pools_key, reason.problem, reason.cure)
        elif reason.subject in sets:
            yield Finding("machine-set-refused", sets[reason.subject].position, reason.problem, reason.cure)
        elif reason.subject == DRIVERS:
            yield Finding("driver-refused", cluster.pool_key("nvidia", "driver"), reason.problem, reason.cure)
        elif cluster.has_agent:
            yield Finding("sync-refused", pools_key, f"{reason.code}: {reason.problem}", reason.cure)


def _decision(desired: Desired, seen: Observation) -> Decision:
    """Decide as the agent would if it knew all Machines. It reads them only where a pool has `machineSets`."""
    objects = {MACHINES: {"items": [each.to_json() for each in seen.all(MACHINES.kind)]}, **seen.snapshot.objects}
    return decide(desired, replace(seen.snapshot, objects=objects), datetime.now(UTC))


def _reported(cluster: Cluster, found: Iterable[Finding]) -> list[Finding]:
    """Return the findings that are not waived, in order, and without the control characters of a cluster's text."""
    unwaived = (finding for finding in found if not any(waiver.covers(finding) for waiver in cluster.waivers))
    return collate(each._replace(message=printable(each.message), help=printable(each.help)) for each in unwaived)


def scope(cluster: Cluster, desired: Desired, seen: Observation, outputs: Mapping[str, smi.Output]) -> str:
    """Return a sentence on how much was compared."""
    present = list(filter(desired.pool_of, seen.nodes.values()))
    probed = sum(not output.failure for output in outputs.values())
    parts = [count(len(present), "node")] if seen.nodes or not probed else []
    if probed:
        parts.append(f"the amd-smi output of {count(probed, 'node')}")
    return f"Compared {listing(parts)} with {cluster.path}."

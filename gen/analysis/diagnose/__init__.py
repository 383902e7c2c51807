"""Why a node does not offer the GPUs that it should, as far as the node and its operator's objects tell.

`decide` says whether a node is wrong, and this package adds the cause. Nothing here can stop the agent. Each diagnosis
is a function from a `Case` to a `Reason` or None. `_DIAGNOSES` lists them, the most telling first.
"""

from ...core.kube.nodes import Node
from ...core.kube.reasons import Reason
from ...core.vendors import AMD, NVIDIA, VENDORS
from ...model.hardware.catalog import Catalog
from ...observe.cluster import Observation
from ...observe.gpus import vendors_of
from ...text.wording import listing, printable
from . import amd, common, nvidia
from .common import Case

_BOTH = (NVIDIA, AMD)
_DIAGNOSES = {
    common.not_ready: _BOTH,
    common.for_virtual_machines: _BOTH,
    common.unfit_for_a_pool: _BOTH,
    amd.no_device_config: (AMD,),
    common.other_device_plugin: _BOTH,
    common.under_maintenance: _BOTH,
    nvidia.unknown_layout: (NVIDIA,),
    amd.refused_profile: (AMD,),
    common.unfinished_layout: _BOTH,
    nvidia.paused_plugin: (NVIDIA,),
    nvidia.rejected_sharing: (NVIDIA,),
    nvidia.foreign_profile: (NVIDIA,),
    nvidia.invalid_under_single: (NVIDIA,),
    amd.repartition_taint: (AMD,),
    common.unhealthy_devices: _BOTH,
    nvidia.mig_manager_off: (NVIDIA,),
    amd.tolerated_repartition_taint: (AMD,),
    amd.several_modes_under_single: (AMD,),
    common.untolerated_taint: _BOTH,
    nvidia.unnamed_gpus: (NVIDIA,),
    nvidia.other_strategy: (NVIDIA,),
    nvidia.stale_sharing: (NVIDIA,),
    nvidia.miscounted_gpus: (NVIDIA,),
    common.lost_gpus: _BOTH,
    nvidia.sandbox_workloads_off: (NVIDIA,),
    amd.miscounted_partitions: (AMD,),
    common.other_resources: _BOTH,
    common.no_driver: _BOTH,
    nvidia.unready_operands: (NVIDIA,),
}


def diagnose(node: Node, seen: Observation, catalog: Catalog, vendor: str | None = None) -> list[Reason]:
    """Return what would explain missing or miscounted GPUs on this node, the most telling cause first.

    Each cause also quotes what health agents report. `vendor` is that of the node's pool, if it has one.
    """
    vendor = vendor or next(iter(vendors_of(node)), NVIDIA.name)
    case = Case(node, VENDORS[vendor], seen, catalog)
    found = (diagnosis(case) for diagnosis, vendors in _DIAGNOSES.items() if case.vendor in vendors)
    causes = [Reason(cause.code, printable(cause.problem), printable(cause.cure)) for cause in found if cause]
    if reported := reported_fault(node, seen):
        return [cause._replace(problem=f"{cause.problem}; {reported.problem}") for cause in causes] or [reported]
    return causes


def reported_fault(node: Node, seen: Observation) -> Reason | None:
    """Return what health agents say is wrong with the node's GPUs, if anything."""
    if node.name not in seen.failing_conditions:
        return None
    problem = listing(seen.failing_conditions[node.name], most=3)
    return Reason("GpuFault", problem, "repair or replace the node; until then, list it under `outOfService`")


def vm_fault(node: Node) -> Reason | None:
    """Return what is wrong with the devices that the node gives to virtual machines, if anything."""
    devices = node.vm_devices.values()
    return common.marked_unhealthy(sum(each.capacity - each.allocatable for each in devices))

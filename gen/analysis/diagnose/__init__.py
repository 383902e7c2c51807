"""Why a node does not offer the GPUs that it should, as far as the node and its operator's objects tell.

`decide` says whether a node is wrong, and this package adds the cause. Nothing here can stop the agent. Each diagnosis
is a function from a `Case` to a `Reason` or None. `nvidia.py` and `amd.py` list them, the most telling first.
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

_DIAGNOSES = {NVIDIA.name: nvidia.DIAGNOSES, AMD.name: amd.DIAGNOSES}


def diagnose(node: Node, seen: Observation, catalog: Catalog, vendor: str | None = None) -> list[Reason]:
    """Return what would explain missing or miscounted GPUs on this node, the most telling cause first.

    `vendor` is that of the node's pool, if it has one.
    """
    vendor = vendor or next(iter(vendors_of(node)), NVIDIA.name)
    case = Case(node, VENDORS[vendor], seen, catalog)
    found = filter(None, (diagnosis(case) for diagnosis in _DIAGNOSES[vendor]))
    causes = [Reason(cause.code, printable(cause.problem), printable(cause.cure)) for cause in found]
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

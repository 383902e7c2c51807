"""Why a node does not offer the GPUs that it should, as far as the node and its operator's objects tell.

`decide` says whether a node is wrong. This package adds the cause, and the checks that need the catalogue or a cloud's
labels. Nothing here can stop the agent.
"""

from collections.abc import Iterator, Sequence

from ...core.kube.nodes import Node
from ...core.kube.reasons import Reason
from ...core.vendors import AMD, NVIDIA, VENDORS
from ...model.cluster import Pool
from ...model.hardware.catalog import Catalog
from ...observe.cluster import Observation
from ...observe.gpus import Identified, identify, vendors_of
from ...text.wording import against, listing, printable
from . import amd, common, nvidia
from .common import Case

_MODEL, _COUNT = ("gpu",), ("gpusPerNode",)
_WITH_A_LOST_GPU = {"GpuLost", "GpuFault", "UnhealthyDevice", "PluginTolerates"}
"""The causes that are no second fault. Where the last has done harm, there is `StalePlugin` too."""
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
"""The functions that yield causes for a `Case`, the most telling first, with the vendors that each holds for."""


def diagnose(node: Node, seen: Observation, catalog: Catalog, vendor: str) -> list[Reason]:
    """Return what would explain missing or miscounted GPUs on this node, the most telling cause first.

    Each cause also quotes what health agents report.
    """
    case = Case(node, VENDORS[vendor], seen, catalog)
    causes: list[Reason] = []
    for diagnosis, vendors in _DIAGNOSES.items():
        if case.vendor in vendors:
            causes += [Reason(each.code, printable(each.problem), printable(each.cure)) for each in diagnosis(case)]
    if reported := _reported_fault(node, seen):
        return [cause._replace(problem=f"{cause.problem}; {reported.problem}") for cause in causes] or [reported]
    return causes


def _reported_fault(node: Node, seen: Observation) -> Reason | None:
    """Return what health agents say is wrong with the node's GPUs, if anything."""
    if node.name not in seen.failing_conditions:
        return None
    problem = listing(seen.failing_conditions[node.name], most=3)
    return Reason("GpuFault", problem, "repair or replace the node; until then, list it under `outOfService`")


def vm_fault(node: Node, seen: Observation) -> Reason | None:
    """Return what is wrong with the devices that the node gives to virtual machines, if anything."""
    devices = seen.vm_devices.get(node.name, {}).values()
    return common.marked_unhealthy(sum(each.capacity - each.allocatable for each in devices))


def examine(
    node: Node, pool: Pool, faults: Sequence[Reason], seen: Observation, catalog: Catalog, *, is_miscounted: bool
) -> list[Reason]:
    """Return the node's faults with their causes, and what the further checks find. A wrong model explains all else.

    `is_miscounted` says that a wrong number of GPUs is known already, though the Node may not show it.
    """
    shown = identify(node, pool.vendor)
    if wrong := common.two_models(shown) or other_model(node, shown, pool, catalog):
        return [wrong._replace(key=_MODEL)]
    hardware = list(_hardware(shown, pool))
    is_miscounted |= any(reason.key == _COUNT for reason in (*hardware, *faults))
    if is_miscounted and _count_explains_resources(node, pool, seen, catalog):
        faults = [fault for fault in faults if fault.code != "ResourcesMissing"]
    faults = explained(node, pool, faults, seen, catalog)
    if wrong_model := [fault for fault in faults if fault.key == _MODEL]:
        return wrong_model
    if shown.vm_workload and not node.resources:  # the labels that the further checks read may be stale
        return [*faults, *filter(None, [vm_fault(node, seen)])]
    further = [*_unconfirmed_layout(node, pool, seen, catalog), *hardware]
    if any(reason.code == "OtherLayout" for reason in further) and node.resources == pool.resources:
        faults = [fault for fault in faults if fault.code != "ResourcesMissing"]  # it would say the same
    known = {(fault.code, fault.key) for fault in faults}
    return [*(reason for reason in further if (reason.code, reason.key) not in known), *faults]


def _count_explains_resources(node: Node, pool: Pool, seen: Observation, catalog: Catalog) -> bool:
    """Return whether the node offers some devices, and nothing but a lost GPU is seen to be wrong with them."""
    causes = {cause.code for cause in diagnose(node, seen, catalog, pool.vendor)}
    return bool(node.resources) and causes <= _WITH_A_LOST_GPU


def explained(node: Node, pool: Pool, faults: Sequence[Reason], seen: Observation, catalog: Catalog) -> list[Reason]:
    """Return the faults that `decide` has found, each with its cause or a way to find it, and a health agent's."""
    found: list[Reason] = []
    causes: list[Reason] = []
    for fault in faults:
        if fault.code == "OperatorFailed":
            found.append(fault._replace(cure="read that pod's log"))
        elif not _is_lack_of_gpus(fault, node, pool):
            found.append(fault)
        elif node.name in seen.snapshot.dra and not pool.sharing:  # the diagnoses are about device plugins
            found.append(fault._replace(cure=_read_log("DRA driver", pool)))
        else:
            causes = diagnose(node, seen, catalog, pool.vendor)
            if pool.describe_only:  # the pool says so itself
                causes = [cause for cause in causes if cause.code != "DividedByProvider"]
            found.append(_missing_resources(node, pool, fault, causes))
    reported = _reported_fault(node, seen)
    return [*found, reported] if reported and not causes else found


def _is_lack_of_gpus(fault: Reason, node: Node, pool: Pool) -> bool:
    if fault.key == _MODEL:  # until the driver runs, only the cloud's labels show the GPUs
        return not VENDORS[pool.vendor].read(node).is_present and pool.vendor in vendors_of(node)
    return fault.code == "ResourcesMissing"


def _missing_resources(node: Node, pool: Pool, fault: Reason, causes: Sequence[Reason]) -> Reason:
    offered = VENDORS[pool.vendor].read(node).resources
    problem = fault.problem if offered == pool.resources else f"it offers {against(offered, pool.resources)}"
    if causes:
        return Reason("ResourcesMissing", f"{problem}: {causes[0].problem}", causes[0].cure)
    return Reason("ResourcesMissing", problem, _read_log("device plugin", pool))


def _read_log(program: str, pool: Pool) -> str:
    command = "nvidia-smi -L" if pool.vendor == "nvidia" else "amd-smi list"
    return f"read its {program}'s log, and compare with `{command}`"


def other_model(node: Node, shown: Identified, pool: Pool, catalog: Catalog) -> Reason | None:
    """Name the node's GPUs as the catalogue does, if they are not the pool's."""
    vendors, models = vendors_of(node), shown.models(catalog)
    # A provider's name proves nothing against a model that the inventory describes itself.
    is_proof = not shown.provider or pool.gpu.source != "the inventory"
    if vendors and pool.vendor not in vendors:
        found, cure = f"{vendors[0].upper()} GPUs", "check the node and its GPU operator"
    elif models and is_proof and pool.gpu not in models:
        found = models[0].name
        cure = "correct `gpu`, or move the node; if the model is the same, add its label or id under `catalog`"
    else:
        return None
    return Reason("WrongHardware", f"it has {found}, not {pool.gpu.name}", cure)


def _unconfirmed_layout(node: Node, pool: Pool, seen: Observation, catalog: Catalog) -> Iterator[Reason]:
    """Yield a reason if the operator has reported neither success nor failure for the pool's layout."""
    vendor = VENDORS[pool.vendor]
    label, state = vendor.state_label, vendor.read(node).verdict
    if vendor.layouts.label not in pool.labels or state in ("success", "failed"):
        return
    if pool.is_whole and not state:  # a node that has always been whole may never have met the operand
        return
    problem = f"it has {label}={state}, not success" if state else f"it has no label {label}"
    cure = f"read the log of its {vendor.layouts.reader} pod"
    for cause in diagnose(node, seen, catalog, pool.vendor):
        if cause.code == "MigManagerOff":  # there is no such pod
            problem, cure = f"{problem}: {cause.problem}", cause.cure
    yield Reason("LayoutUnconfirmed", problem, cure)


def _hardware(shown: Identified, pool: Pool) -> Iterator[Reason]:
    """Compare the layout that discovery reports with the pool's, and count the GPUs behind it."""
    if not shown.identity:
        cure = "start GPU Feature Discovery" if pool.vendor == "nvidia" else "turn the node labeller on"
        yield Reason("ModelUnknown", "its model was not checked: no label names it", cure, key=_MODEL)
        return
    if shown.provider:  # nothing reports its layout
        return
    gpus, misfit = (nvidia if shown.vendor is NVIDIA else amd).gpus_and_misfit(shown, pool)
    if misfit:
        yield Reason("OtherLayout", f"{misfit}, but the pool has {pool.mig or pool.partition or 'whole GPUs'}")
    elif gpus and gpus != pool.gpus_per_node:
        cure = "correct `gpusPerNode`, or look for a GPU that has dropped off the bus"
        yield Reason("WrongHardware", f"it shows {gpus} of {pool.gpu.name}, not {pool.gpus_per_node}", cure, key=_COUNT)

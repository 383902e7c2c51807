"""Adds causes to the faults that `decide` finds, and makes the checks that only `verify` does.

Those need the catalogue or a cloud's labels, which the agent does not know.
"""

from collections.abc import Iterator, Sequence

from ...core.kube.nodes import Node
from ...core.kube.reasons import Reason
from ...core.vendors import NVIDIA, VENDORS
from ...model.cluster import Pool
from ...model.hardware.catalog import Catalog
from ...observe.cluster import Observation
from ...observe.gpus import Identified, identify, vendors_of
from ...text.wording import against
from . import diagnose, reported_fault, vm_fault
from .common import two_models

_MODEL, _COUNT = ("gpu",), ("gpusPerNode",)


def examine(node: Node, pool: Pool, faults: Sequence[Reason], seen: Observation, catalog: Catalog) -> list[Reason]:
    """Return the node's faults with their causes, and what the further checks find. A wrong model explains all else."""
    shown, faults = identify(node, pool.vendor), explained(node, pool, faults, seen, catalog)
    if wrong := two_models(shown) or other_model(node, shown, pool, catalog):
        return [wrong._replace(key=_MODEL)]
    if wrong_model := [fault for fault in faults if fault.key == _MODEL]:
        return wrong_model
    if shown.vm_workload and not node.resources:  # the labels that the further checks read may be stale
        return [*faults, *filter(None, [vm_fault(node)])]
    further = [*_unconfirmed_layout(node, pool, seen, catalog), *_hardware(shown, pool)]
    if any(reason.code == "OtherLayout" for reason in further) and node.resources == pool.resources:
        faults = [fault for fault in faults if fault.code != "ResourcesMissing"]  # it would say the same
    known = {(fault.code, fault.key) for fault in faults}
    return [*(reason for reason in further if (reason.code, reason.key) not in known), *faults]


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
    reported = reported_fault(node, seen)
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
    gpus, misfit = _nvidia(shown, pool) if shown.vendor is NVIDIA else _amd(shown, pool)
    if misfit:
        yield Reason("OtherLayout", f"{misfit}, but the pool has {pool.mig or pool.partition or 'whole GPUs'}")
    elif gpus and gpus != pool.gpus_per_node:
        cure = "correct `gpusPerNode`, or look for a GPU that has dropped off the bus"
        yield Reason("WrongHardware", f"it shows {gpus} of {pool.gpu.name}, not {pool.gpus_per_node}", cure, key=_COUNT)


def _nvidia(shown: Identified, pool: Pool) -> tuple[int | None, str | None]:
    """Return the number of GPUs, if it can be told, and what is wrong with their layout, if anything."""
    if shown.shape == "INVALID":
        return None, "its MIG layout is invalid under strategy single"
    instances = {profile.label: count for profile, count in pool.mig.instances.items()} if pool.mig else {}
    if shown.shape:
        if list(instances) != [shown.shape.replace("+", ".")]:
            return None, f"its GPUs are cut into {shown.shape}"
        each, total = sum(instances.values()) // pool.gpus_per_node, shown.count or 0
        is_countable = pool.mig and pool.mig.uniform and total % each == 0
        return (total // each if is_countable else None), None
    if shown.count == pool.gpus_per_node and shown.slices != instances:
        found = " + ".join(f"{count} x {name}" for name, count in shown.slices.items())
        return None, f"it has {found} in all" if found else "it has no MIG instances"
    return shown.count, None


def _amd(shown: Identified, pool: Pool) -> tuple[int | None, str | None]:
    devices = sum(shown.capacity.values())
    if not pool.modes:
        return shown.count or devices, None
    mode = pool.modes.uniform
    if shown.mode and shown.mode != mode:
        return None, f"its GPUs are in {shown.mode}"
    if not mode or shown.named_modes.keys() - {mode}:
        return shown.count, None  # the resources name the modes
    each, found = mode.devices(pool.gpu.compute_dies), shown.devices_per_gpu(pool.gpu)
    if found not in (None, each) and devices != each * pool.gpus_per_node:
        return None, f"each of its GPUs is cut into {found}" if found != 1 else "its GPUs are whole"
    return shown.count or (devices // each if devices % each == 0 else None), None

"""Diagnoses of a node under NVIDIA's GPU operator."""

from collections.abc import Iterator

from ...core.kube import names
from ...core.kube.reasons import Reason
from ...core.vendors import SHARING
from ...model.cluster import Pool
from ...observe.gpus import Identified
from ...text import limits
from ...text.wording import listing
from .common import Case

_NEEDED_STATES = ("state-driver", "state-container-toolkit", "state-device-plugin")
"""Each waits for the one before it."""


def sandbox_workloads_off(case: Case) -> Iterator[Reason]:
    workload = case.node.labels.get(names.WORKLOAD_LABEL)
    if workload in names.VM_WORKLOADS and case.operator and not case.setting("sandboxWorkloads.enabled").flag:
        problem = f"it is labelled for {workload}, which the operator ignores"
        yield Reason("SandboxWorkloadsOff", problem, "set spec.sandboxWorkloads.enabled in the ClusterPolicy")


def paused_plugin(case: Case) -> Iterator[Reason]:
    state = case.node.labels.get(names.PLUGIN_LABEL, "")
    if "paused" in state:
        pod = "mig-manager" if "mig" in state else "driver"
        yield Reason("PluginPaused", f"its device plugin is {state}", f"if that lasts, restart its {pod} pod")


def unknown_layout(case: Case) -> Iterator[Reason]:
    """Find a MIG config that the file lacks. Stock names are skipped, as mig-manager may generate those itself."""
    name = case.gpus.layout
    if not name or name.startswith("all-") or case.gpus.verdict != "failed":
        return
    if case.mig_configs and name not in case.mig_configs:
        yield Reason("LayoutUnknown", f"it names the MIG config {name}, which the file lacks", "correct the label")


def mig_manager_off(case: Case) -> Iterator[Reason]:
    name, label = case.gpus.layout, f"{names.DEPLOY_PREFIX}mig-manager"
    is_applied = case.gpus.is_divided == (name != names.MIG_DISABLED)
    if is_applied or not (name and case.node.resources):
        return
    if case.setting("migManager.enabled").text.lower() == "false":
        problem = f"the ClusterPolicy has spec.migManager.enabled off, so nothing applies {name}"
        yield Reason("MigManagerOff", problem, "turn it on")
    elif case.node.labels.get(label) == "false":
        problem = f"the label {label}=false keeps mig-manager off it, so nothing applies {name}"
        yield Reason("MigManagerOff", problem, "remove that label")


def unready_operands(case: Case) -> Iterator[Reason]:
    """Find the operands that the device plugin needs among the `states not ready` of the ClusterPolicy's conditions."""
    conditions = (each for each in case.field(("status", "conditions")) if each["type"].text == "Error")
    reported = " ".join(each["message"].text for each in conditions if each["status"].flag)
    states = [state for state in _NEEDED_STATES if state in reported]
    if states and not case.node.resources:
        problem = f"the ClusterPolicy reports {listing(states)} as not ready"
        yield Reason("OperandNotReady", problem, f"look at its {states[0].removeprefix('state-')} pod")


def rejected_sharing(case: Case) -> Iterator[Reason]:
    name, known = _sharing_name(case), case.sharing_configs
    if not name or known is None:
        return
    if name not in known:
        problem = f"the device plugin's ConfigMap has no config {name}, so the plugin does not start"
        yield Reason("SharingUnknown", problem, "correct the name, or add the config")
        return
    rejects = f"the device plugin rejects sharing config {name}"
    is_mps = any(sharing.is_mps for sharing in known[name].by_resource.values())
    if fault := known[name].fault:
        cure = "correct it; for no sharing, leave `sharing` out of the config"
        yield Reason("SharingRejected", f"{rejects}: {fault}", cure)
    elif is_mps and (case.strategy == "mixed" or case.gpus.is_divided):
        yield Reason("SharingRejected", f"{rejects}: MPS goes with neither MIG nor strategy mixed", "use time-slicing")


def invalid_under_single(case: Case) -> Iterator[Reason]:
    if case.gpus.shape == "INVALID":
        problem = "its MIG layout is invalid under strategy single, so the device plugin offers nothing"
        yield Reason("StrategyMismatch", problem, "use one profile on every GPU, or strategy mixed")


def foreign_profile(case: Case) -> Iterator[Reason]:
    """Find a profile that the model lacks. mig-parted then empties the GPU, and reports success."""
    config, model = case.mig_configs.get(case.gpus.layout or ""), case.model
    if not (config and model):
        return
    if unknown := config.unknown_profiles(model):
        problem = f"MIG config {case.gpus.layout} asks for {listing(unknown)}, which {model.name} does not have"
        yield Reason("ForeignProfile", problem, f"use a profile from `gpugen gpus {model.name}`")


def unnamed_gpus(case: Case) -> Iterator[Reason]:
    shown, config, model = case.gpus, case.mig_configs.get(case.gpus.layout or ""), case.model
    if not (config and model and model.mig and shown.count) or shown.shape:
        return
    gpus = min(shown.count, limits.GPUS_PER_NODE)
    unnamed = sorted(range(gpus) - config.mixes(model, gpus).keys())
    if shown.devices.get(names.NVIDIA_GPU, 0) < len(unnamed):
        is_run = len(unnamed) > 2 and unnamed[-1] - unnamed[0] == len(unnamed) - 1
        which = f"{unnamed[0]}-{unnamed[-1]}" if is_run else listing(map(str, unnamed))
        noun = "GPUs" if len(unnamed) > 1 else "GPU"
        problem = f"MIG config {shown.layout} does not name {noun} {which}, and such GPUs keep their earlier mode"
        yield Reason("GpusUnnamed", problem, "a config must name every GPU, with `mig-enabled: false` for whole ones")


def other_strategy(case: Case) -> Iterator[Reason]:
    shown, wanted = case.node.labels.get(names.STRATEGY_LABEL), case.strategy
    if shown == "none" and case.gpus.layout not in (None, names.MIG_DISABLED):
        yield Reason("StrategyMismatch", "under strategy none, no MIG instance is offered", "set nvidia.migStrategy")
    elif case.gpus.is_divided and shown and wanted and shown != wanted:
        problem = f"it runs under strategy {shown}, and the ClusterPolicy has {wanted}"
        yield Reason("StrategyMismatch", problem, "wait for its device plugin to restart, or remove what overrides it")


def stale_sharing(case: Case) -> Iterator[Reason]:
    name, known = _sharing_name(case), case.sharing_configs or {}
    stated, shown = known[name].by_resource if name in known else {}, case.gpus.replicas
    if any(shown.get(resource) not in (None, 0, sharing.replicas) for resource, sharing in stated.items()):
        problem = f"its replicas are not those of sharing config {name}, as an edit in place is not noticed"
        yield Reason("StalePlugin", problem, "restart its device plugin and GPU Feature Discovery")


def miscounted_gpus(case: Case) -> Iterator[Reason]:
    """Compare the devices that are offered with those that GPU Feature Discovery has counted."""
    shown, offered = case.gpus, case.gpus.devices.get(names.NVIDIA_GPU, 0)
    if not (offered and shown.count and shown.replicas.get(names.NVIDIA_GPU)):
        return
    if offered > shown.count:
        problem = f"it offers more GPUs than the {shown.count} that GPU Feature Discovery counts"
        yield Reason("UncountedGpus", problem, "look for a second model in `nvidia-smi -L`, or a second device plugin")
    elif offered < shown.count and not shown.is_divided:
        problem = f"the device plugin has found fewer GPUs than the {shown.count} that GPU Feature Discovery counts"
        cure = "look in `nvidia-smi` for a GPU that is off the bus, or in MIG mode with no instances"
        yield Reason("GpuLost", problem, cure)


def _sharing_name(case: Case) -> str:
    return case.gpus.sharing or case.field(SHARING.default).text


def gpus_and_misfit(shown: Identified, pool: Pool) -> tuple[int | None, str | None]:
    """Return the number of GPUs, if it can be told, and how their layout differs from the pool's, if it does."""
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

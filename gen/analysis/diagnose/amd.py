"""Diagnoses of a node under AMD's GPU operator."""

import math
from collections.abc import Iterator

from ...core.kube.reasons import Reason
from ...core.kube.taints import DCM_TAINT
from ...model.cluster import Pool
from ...observe.gpus import Identified
from .common import Case


def no_device_config(case: Case) -> Iterator[Reason]:
    if case.operators and not case.operator:
        yield Reason("NotSelected", "no DeviceConfig selects it", "compare spec.selector with its labels")


def refused_profile(case: Case) -> Iterator[Reason]:
    name, gpus, known = case.gpus.layout, case.gpus.count, case.dcm_profiles
    if not (name and known and case.gpus.verdict == "failed"):
        return
    if name not in known:
        yield Reason("LayoutUnknown", f"it names the profile {name}, which the file lacks", "correct the label")
    elif gpus and known[name].gpus not in (None, gpus):
        problem = f"profile {name} is for {known[name].gpus} GPUs, and it has {gpus}"
        yield Reason("ForeignProfile", problem, "make numGPUsAssigned and skippedGPUs add up to the node's GPUs")


def repartition_taint(case: Case) -> Iterator[Reason]:
    if any(taint.key == DCM_TAINT.key for taint in case.node.taints):
        problem = f"it has the taint {DCM_TAINT.key}, which keeps the device plugin off"
        yield Reason("RepartitionTaint", problem, "unless a rollout is at work on it, remove the taint")


def tolerated_repartition_taint(case: Case) -> Iterator[Reason]:
    path = "devicePlugin.devicePluginTolerations"
    if case.gpus.layout and DCM_TAINT.tolerated_by(entry.texts for entry in case.setting(path)):
        problem = f"the device plugin tolerates {DCM_TAINT.key}, so it never restarts to find the new partitions"
        yield Reason("PluginTolerates", problem, f"remove that toleration from the DeviceConfig's spec.{path}")


def several_modes_under_single(case: Case) -> Iterator[Reason]:
    sizes = [key for key in case.node.labels if key.startswith("amd.com/gpu.vram.")]
    if len(sizes) > 1 and case.strategy != "mixed" and not case.node.resources:
        problem = "its GPUs are in several modes, and the device plugin exits on that under resource naming single"
        yield Reason("StrategyMismatch", problem, "use one mode, or set amd.resourceNaming to mixed")


def miscounted_partitions(case: Case) -> Iterator[Reason]:
    """Compare the devices that are offered with those that the node labeller, or else the node's profile, leads to."""
    shown, model = case.gpus, case.model
    profile = case.dcm_profiles.get(shown.layout or "") if shown.verdict == "success" else None
    gpus, offered = shown.count or (profile and profile.gpus), sum(shown.capacity.values())
    if not (model and model.partitions and gpus and offered):
        return
    configured = (profile and profile.modes(gpus)) or {}
    if len(configured) == gpus:
        total = sum(mode.devices(model.compute_dies) for mode in configured.values())
    else:
        total = gpus * (shown.devices_per_gpu(model) or min(math.ceil(offered / gpus), model.compute_dies))
    if total > gpus and offered == total - 1:
        cure = "unload the BMC's `ast` video driver, as AMD advises, and restart the device plugin"
        yield Reason("DeviceMissing", f"there are {offered} of {total} partitions", cure)
    elif offered != total and any(offered == gpus * mode.devices(model.compute_dies) for mode in model.partitions):
        problem = "the device plugin still offers the devices of an earlier mode"
        yield Reason("StalePlugin", problem, "restart its pod; releases before 1.31.0.9 also miscount on ROCm 7")


def gpus_and_misfit(shown: Identified, pool: Pool) -> tuple[int | None, str | None]:
    """Return the number of GPUs, if it can be told, and how their layout differs from the pool's, if it does."""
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

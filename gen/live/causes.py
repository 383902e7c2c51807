"""Why a node does not offer the GPUs that it should, as far as the node and its operator's objects tell.

`Diagnoser(dump).cause(node)` is the entry point. Each diagnosis is a function from a `Case` to a `Cause` or None.
They are listed from the most telling to the least, and the first that answers wins.
"""

import functools
from collections.abc import Callable, Mapping
from typing import NamedTuple, Self, TypeVar

from ..core import names
from ..core.nodes import Node, model_of
from ..core.snapshot import Snapshot
from ..core.taints import DCM_TAINT, untolerated
from ..core.vendors import AMD, NVIDIA
from ..hardware import catalog as catalogs
from ..hardware.catalog import Catalog, GpuModel
from ..wording import count, listing, printable
from . import configs, platforms, signs
from .documents import BadInput
from .dump import Dump, Object
from .fields import Field

T = TypeVar("T")


class Cause(NamedTuple):
    code: str
    """What programs and tests compare."""
    problem: str
    cure: str
    """Both are clauses: no capital, and no full stop."""

    def __str__(self) -> str:
        return " ".join(f"{clause[:1].upper()}{clause[1:]}." for clause in (self.problem, self.cure) if clause)


class Diagnoser:
    """Diagnoses the nodes of one cluster. The dump needs no Nodes, and what else it lacks is not looked at."""

    def __init__(self, dump: Dump, catalog: Catalog | None = None) -> None:
        self.dump, self.catalog = dump, catalog or catalogs.builtin()

    @classmethod
    def of(cls, snapshot: Snapshot) -> Self:
        """Diagnose with the objects that the agent sees."""
        found = (Object.of(ref.kind, Field(obj, str(ref))) for ref, obj in snapshot.objects.items() if obj)
        return cls(Dump(objects=tuple(found)))

    def cause(self, node: Node, vendor: str | None = None) -> Cause:
        """Return why this node's GPUs are missing or miscounted. The code is `Unknown` if nothing tells."""
        vendor = vendor or next(iter(signs.vendors(node)), NVIDIA.name)
        case = Case(node, self._operator(node, vendor), self)
        found = next(filter(None, (diagnosis(case) for diagnosis in _DIAGNOSES[vendor])), None)
        tool = "nvidia-smi -L" if vendor == NVIDIA.name else "amd-smi list"
        code, *words = found or ("Unknown", "", f"read its device plugin's log, and compare with `{tool}`")
        return Cause(code, *map(printable, words))

    def obstacle(self, node: Node) -> Cause | None:
        """Return why no pool could describe this node, whatever it offers."""
        case = Case(node, None, self)
        found = two_models(case) or divided_by_provider(case)
        return found and found._replace(problem=printable(found.problem))

    def _operator(self, node: Node, vendor: str) -> Object | None:
        if vendor == AMD.name:
            return next((each for each in self.dump.all("DeviceConfig") if configs.selects(each, node)), None)
        policies = self.dump.all("ClusterPolicy")
        return next((each for each in policies if each.manifest.at("status.state").text != "ignored"), None)

    @functools.cached_property
    def mig_configs(self) -> Mapping[str, configs.MigConfig] | None:
        return self._entries(configs.MIG, configs.mig_configs)

    @functools.cached_property
    def sharing_configs(self) -> Mapping[str, configs.SharingConfig] | None:
        return self._entries(configs.SHARING, configs.sharing_configs)

    def _entries(self, reference: configs.Reference, read: Callable[[Object], dict[str, T]]) -> dict[str, T] | None:
        """Return the configs of the file that the ClusterPolicy names, or None if that cannot be read."""
        policy = self._operator(Node(name=""), NVIDIA.name)
        namespace = policy.manifest.at("status.namespace").text if policy else ""
        config_map = policy and self.dump.find("ConfigMap", reference.name_in(policy), namespace)
        try:
            return read(config_map) if config_map else None
        except BadInput:
            return None


class Case(NamedTuple):
    node: Node
    operator: Object | None
    """The ClusterPolicy or DeviceConfig that governs it."""
    cluster: Diagnoser

    def setting(self, dotted: str) -> Field:
        return self.operator.setting(dotted) if self.operator else Field(None, "")

    @property
    def nvidia(self) -> signs.NvidiaSigns:
        return signs.NvidiaSigns.of(self.node)

    @property
    def amd(self) -> signs.AmdSigns:
        return signs.AmdSigns.of(self.node)

    @property
    def sharing_name(self) -> str:
        return self.node.labels.get(names.SHARING_LABEL) or self.setting("devicePlugin.config.default").text

    @property
    def mig_config(self) -> tuple[configs.MigConfig, GpuModel] | None:
        """The config that the node names, with the node's model."""
        config = (self.cluster.mig_configs or {}).get(self.node.layout(NVIDIA) or "")
        models = self.nvidia.models(self.cluster.catalog)
        return (config, models[0]) if config and models and models[0].mig else None


def not_ready(case: Case) -> Cause | None:
    if not case.node.is_down:
        return None
    return Cause("NotReady", "it is not Ready, so its resources may be stale", "look at its kubelet")


def unhealthy_devices(case: Case) -> Cause | None:
    node = case.node
    if not (unhealthy := sum(node.capacity.values()) - sum(node.resources.values())):
        return None
    problem = f"the device plugin has marked {count(unhealthy, 'device')} unhealthy"
    return Cause(
        "UnhealthyDevice", problem, "look for the GPU's error in `dmesg`; restart the plugin once it is mended"
    )


def two_models(case: Case) -> Cause | None:
    """GPU Feature Discovery names one model in `gpu.product`, and each MIG resource's own beside it."""
    labels = case.node.labels
    products = (labels.get(f"{resource}.product") for resource in (names.NVIDIA_GPU, *case.node.mig_resources))
    ids = (key.partition("amd.com/gpu.device-id.")[2] for key in labels)
    for models in ({model_of(each) for each in products if each}, {f"device id {each}" for each in ids if each}):
        if len(models) > 1:
            problem = f"it holds {count(len(models), 'model')} of GPU, {listing(sorted(models))}"
            return Cause("TwoModels", problem, "a pool has one model, so move a card or keep the node out of the pools")
    return None


def for_virtual_machines(case: Case) -> Cause | None:
    if not (workload := case.node.vm_workload):
        return None
    problem = f"its GPUs go to virtual machines ({workload}), so it offers none to pods"
    return Cause("ForVirtualMachines", problem, f"for pods, label it {names.WORKLOAD_LABEL}=container")


def sandbox_workloads_off(case: Case) -> Cause | None:
    workload = case.node.labels.get(names.WORKLOAD_LABEL)
    if workload not in names.VM_WORKLOADS or not case.operator or case.setting("sandboxWorkloads.enabled").flag:
        return None
    problem = f"it is labelled for {workload}, which the operator ignores"
    return Cause("SandboxWorkloadsOff", problem, "set spec.sandboxWorkloads.enabled in the ClusterPolicy")


def divided_by_provider(case: Case) -> Cause | None:
    if not (label := platforms.division(case.node.labels)):
        return None
    problem = f"its provider's own device plugin divides or shares its GPUs ({label})"
    return Cause("DividedByProvider", problem, "change that in the provider's node pool, and keep it out of gpugen's")


def other_device_plugin(case: Case) -> Cause | None:
    switches = (f"{names.DEPLOY_PREFIX}{name}" for name in ("operands", "device-plugin"))
    if case.setting("devicePlugin.enabled").text == "false":
        off = "the ClusterPolicy's device plugin is off"
    elif case.setting("devicePlugin.enableDevicePlugin").text == "false" or case.setting("draDriver.enable").flag:
        off = "the DeviceConfig's device plugin is off"
    elif label := next((key for key in switches if case.node.labels.get(key) == "false"), None):
        off = f"the label {label}=false keeps the operator's device plugin off it"
    else:
        return None
    if not case.node.resources:
        return Cause("PluginOff", off, "turn it on, unless pods get these GPUs through DRA")
    cure = "use the operator's own, which alone gpugen can configure, or keep the node out of the pools"
    return Cause("OtherPlugin", f"{off}, and another one counts its GPUs", cure)


def under_maintenance(case: Case) -> Cause | None:
    if not (case.node.is_out_for_maintenance and (reason := case.node.maintenance)):
        return None
    cure = "if that lasts, read the log of its " + ("driver pod" if reason.code == "DriverUpgrade" else "config daemon")
    return Cause(reason.code, f"it is waiting for {reason.message}", cure)


def paused_plugin(case: Case) -> Cause | None:
    state = case.node.labels.get(names.PLUGIN_LABEL, "")
    if "paused" not in state:
        return None
    pod = "mig-manager" if "mig" in state else "driver"
    return Cause("PluginPaused", f"its device plugin is {state}", f"if that lasts, restart its {pod} pod")


def unfinished_layout(case: Case) -> Cause | None:
    for vendor in (NVIDIA, AMD):
        name, state, reader = case.node.layout(vendor), case.node.verdict(vendor), vendor.layouts.reader
        if not name or state in (None, "success"):
            continue
        if state != "failed":
            return Cause("LayoutPending", f"{reader} is still applying {name} ({state})", "wait, or read its log")
        if vendor is NVIDIA and not name.startswith("all-") and name not in (case.cluster.mig_configs or [name]):
            return Cause("LayoutUnknown", f"it names the MIG config {name}, which the file lacks", "correct the label")
        return Cause(
            "LayoutFailed", f"{reader} failed to apply {name}", f"empty the node, and restart its {reader} pod"
        )
    return None


def rejected_sharing(case: Case) -> Cause | None:
    name, known = case.sharing_name, case.cluster.sharing_configs
    if not name or known is None:
        return None
    if name not in known:
        problem = f"the device plugin's ConfigMap has no config {name}, so the plugin does not start"
        return Cause("SharingUnknown", problem, "correct the name, or add the config")
    is_mps = any(sharing.is_mps for sharing in known[name].by_resource.values())
    if fault := known[name].fault:
        cure = "for no sharing, leave `sharing` out of the config"
    elif is_mps and (case.setting("mig.strategy").text == "mixed" or case.nvidia.shows_mig):
        fault, cure = "MPS goes with neither MIG nor strategy mixed", "use time-slicing"
    else:
        return None
    return Cause("SharingRejected", f"the device plugin rejects sharing config {name}: {fault}", cure)


def invalid_under_single(case: Case) -> Cause | None:
    if case.nvidia.profile != "INVALID":
        return None
    problem = "its MIG layout is invalid under strategy single, so the device plugin offers nothing"
    return Cause("StrategyMismatch", problem, "use one profile on every GPU, or strategy mixed")


def foreign_profile(case: Case) -> Cause | None:
    """mig-parted empties a GPU that lacks the profile it is given, and reports success."""
    if not (found := case.mig_config) or not (unknown := found[0].unknown_profiles(found[1])):
        return None
    problem = f"MIG config {case.nvidia.config} asks for {listing(unknown)}, which {found[1].name} does not have"
    return Cause("ForeignProfile", problem, f"use a profile from `gpugen gpus {found[1].name}`")


def unnamed_gpus(case: Case) -> Cause | None:
    shown = case.nvidia
    if not (found := case.mig_config) or shown.profile or not shown.devices:
        return None
    mixes = found[0].mixes(found[1], min(shown.devices, 128))
    unnamed = [index for index in range(min(shown.devices, 128)) if index not in mixes]
    if not unnamed or case.node.devices(NVIDIA).get(names.NVIDIA_GPU, 0) >= len(unnamed):
        return None
    is_run = len(unnamed) > 2 and unnamed[-1] - unnamed[0] == len(unnamed) - 1
    which = f"GPUs {unnamed[0]}-{unnamed[-1]}" if is_run else f"GPU {listing(map(str, unnamed))}"
    problem = f"MIG config {shown.config} does not name {which}, and such GPUs keep their earlier mode"
    return Cause("GpusUnnamed", problem, "a config must name every GPU, with `mig-enabled: false` for whole ones")


def other_strategy(case: Case) -> Cause | None:
    shown, wanted = case.node.labels.get(names.STRATEGY_LABEL), case.setting("mig.strategy").text
    if shown == "none" and case.node.layout(NVIDIA) not in (None, names.MIG_DISABLED):
        return Cause("StrategyMismatch", "under strategy none, no MIG instance is offered", "set nvidia.migStrategy")
    if not (shown and wanted and case.nvidia.shows_mig) or shown == wanted:
        return None
    problem = f"it runs under strategy {shown}, and the ClusterPolicy has {wanted}"
    return Cause("StrategyMismatch", problem, "wait for its device plugin to restart, or remove what overrides it")


def stale_sharing(case: Case) -> Cause | None:
    config, shown = (case.cluster.sharing_configs or {}).get(case.sharing_name), dict(case.nvidia.replicas)
    stated = config.by_resource.items() if config else ()
    if not any(shown.get(resource) not in (None, 0, sharing.replicas) for resource, sharing in stated):
        return None
    problem = f"its replicas are not those of sharing config {case.sharing_name}, as an edit in place is not noticed"
    return Cause("StalePlugin", problem, "restart its device plugin and GPU Feature Discovery")


def uncounted_gpus(case: Case) -> Cause | None:
    shown, offered = case.nvidia, case.node.devices(NVIDIA).get(names.NVIDIA_GPU, 0)
    if not shown.devices or not dict(shown.replicas).get(names.NVIDIA_GPU) or offered <= shown.devices:
        return None
    problem = f"it offers more GPUs than the {shown.devices} that GPU Feature Discovery counts"
    return Cause("UncountedGpus", problem, "look for a second model in `nvidia-smi -L`, or a second device plugin")


def untolerated_taint(case: Case) -> Cause | None:
    """Kubernetes' own taints are left out, as it gives every DaemonSet tolerations of those."""
    if not case.operator or case.node.resources:
        return None
    is_amd = case.operator.kind == "DeviceConfig"
    path = "devicePlugin.devicePluginTolerations" if is_amd else "daemonsets.tolerations"
    built_in = [taint.toleration for taint in (AMD if is_amd else NVIDIA).tolerated]
    taints = (taint for taint in case.node.taints if not taint.key.startswith("node.kubernetes.io/"))
    if not (repelling := untolerated(taints, [entry.texts for entry in case.setting(path)] or built_in)):
        return None
    problem = f"the device plugin does not tolerate its taint {listing(map(str, repelling))}"
    return Cause("TaintUntolerated", problem, f"add a toleration to the {case.operator.kind}'s spec.{path}")


def no_driver(case: Case) -> Cause | None:
    if case.node.resources or names.PRODUCT_LABEL in case.node.labels or not signs.vendors(case.node):
        return None
    problem = "neither GPU Feature Discovery nor a device plugin reports its GPUs, and both wait for the driver"
    return Cause("NoDriver", problem, "read the log of its driver pod")


def no_device_config(case: Case) -> Cause | None:
    if case.operator or not case.cluster.dump.all("DeviceConfig"):
        return None
    return Cause("NotSelected", "no DeviceConfig selects it", "compare spec.selector with its labels")


def repartition_taint(case: Case) -> Cause | None:
    if not any(taint.key == DCM_TAINT.key for taint in case.node.taints):
        return None
    problem = f"it has the taint {DCM_TAINT.key}, which keeps the device plugin off"
    return Cause("RepartitionTaint", problem, "unless a rollout is at work on it, remove the taint")


def tolerated_repartition_taint(case: Case) -> Cause | None:
    path = "devicePlugin.devicePluginTolerations"
    if not (case.node.layout(AMD) and DCM_TAINT.tolerated_by(entry.texts for entry in case.setting(path))):
        return None
    problem = f"the device plugin tolerates {DCM_TAINT.key}, so it never restarts to find the new partitions"
    return Cause("PluginTolerates", problem, f"remove that toleration from the DeviceConfig's spec.{path}")


def several_modes_under_single(case: Case) -> Cause | None:
    sizes = [key for key in case.node.labels if key.startswith("amd.com/gpu.vram.")]
    if case.node.resources or len(sizes) < 2 or case.setting(".".join(AMD.strategy_field[1:])).text == "mixed":
        return None
    problem = "its GPUs are in several modes, and the device plugin exits on that under resource naming single"
    return Cause("StrategyMismatch", problem, "use one mode, or set amd.resourceNaming to mixed")


def miscounted_partitions(case: Case) -> Cause | None:
    """Compare the devices that are offered with the GPUs and the size of device that the node labeller reports."""
    shown = case.amd
    models, offered = shown.models(case.cluster.catalog), sum(number for _, number in shown.capacity)
    if not (models and models[0].partitions and shown.gpus and offered):
        return None
    dies = models[0].compute_dies
    each = shown.devices_per_gpu(models[0]) or min(-(-offered // shown.gpus), dies)
    total = each * shown.gpus
    if each > 1 and offered == total - 1:
        problem = f"there are {offered} of {total} partitions"
        return Cause(
            "DeviceMissing",
            problem,
            "unload the BMC's `ast` video driver, as AMD advises, and restart the device plugin",
        )
    if offered != total and offered % shown.gpus == 0:
        problem = "the device plugin still offers the devices of an earlier mode"
        return Cause("StalePlugin", problem, "restart its pod; releases before 1.31.0.9 also miscount on ROCm 7")
    return None


_DIAGNOSES: Mapping[str, tuple[Callable[[Case], Cause | None], ...]] = {
    NVIDIA.name: (
        *(not_ready, for_virtual_machines, two_models, divided_by_provider, other_device_plugin, under_maintenance),
        *(unfinished_layout, paused_plugin, rejected_sharing, foreign_profile, invalid_under_single, unhealthy_devices),
        *(untolerated_taint, unnamed_gpus, other_strategy, stale_sharing, uncounted_gpus, sandbox_workloads_off),
        no_driver,
    ),
    AMD.name: (
        *(not_ready, two_models, no_device_config, other_device_plugin, under_maintenance, unfinished_layout),
        *(repartition_taint, unhealthy_devices, tolerated_repartition_taint, several_modes_under_single),
        *(untolerated_taint, miscounted_partitions),
    ),
}

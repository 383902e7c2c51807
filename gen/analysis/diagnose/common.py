"""What a diagnosis is given, and the diagnoses that hold for both vendors."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from ...core.kube import names
from ...core.kube.nodes import Node
from ...core.kube.reasons import Reason
from ...core.kube.taints import untolerated
from ...core.vendors import AMD, NVIDIA, Vendor
from ...core.vendors.nvidia import OPERANDS
from ...model.hardware.catalog import Catalog, GpuModel
from ...observe import configs
from ...observe.cluster import Observation
from ...observe.documents import BadInput
from ...observe.dump import Object
from ...observe.fields import Field
from ...observe.gpus import Identified, identify, vendors_of
from ...text.wording import count, listing, printable

_ONE_PLUGIN = "use the operator's own, which alone gpugen can configure, or keep the node out of the pools"


@dataclass(frozen=True)
class Case:
    """A node to diagnose."""

    node: Node
    vendor: Vendor
    seen: Observation
    catalog: Catalog

    @cached_property
    def operators(self) -> list[Object]:
        """The vendor's ClusterPolicies or DeviceConfigs that were read."""
        found = self.seen.all(self.vendor.operator_kind[1])
        if self.vendor is NVIDIA and not found:
            return configs.bare_plugins(self.seen.objects)
        return found

    @cached_property
    def operator(self) -> Object | None:
        """The one that governs the node."""
        if self.vendor is AMD:
            return next((each for each in self.operators if configs.selects(each, self.node)), None)
        return next(filter(configs.is_in_force, self.operators), None)

    @cached_property
    def gpus(self) -> Identified:
        return identify(self.node, self.vendor)

    @property
    def model(self) -> GpuModel | None:
        return next(iter(self.gpus.models(self.catalog)), None)

    @property
    def strategy(self) -> str:
        """The operator's MIG strategy or resource naming; empty if it states none."""
        return self.field(self.vendor.strategy_field).text

    def field(self, path: Sequence[str]) -> Field:
        """Return a field of the operator's object, which is absent if the object is."""
        return self.operator.manifest.at(".".join(path)) if self.operator else Field(None, "")

    def setting(self, dotted: str) -> Field:
        return self.field(("spec", dotted))

    @property
    def mig_configs(self) -> Mapping[str, configs.MigConfig]:
        return self._file(configs.MIG, configs.mig_configs) or {}

    @property
    def dcm_profiles(self) -> Mapping[str, configs.DcmProfile]:
        return self._file(configs.DCM, configs.dcm_profiles) or {}

    @property
    def sharing_configs(self) -> Mapping[str, configs.SharingConfig] | None:
        """None if the file was not read. An empty one stops the device plugin."""
        return self._file(configs.SHARING, configs.sharing_configs)

    def _file(self, reference: configs.Reference, read: Callable[[Object], dict[str, Any]]) -> dict[str, Any] | None:
        if not self.operator:
            return None
        found = self.seen.find("ConfigMap", reference.name_in(self.operator), configs.namespace_of(self.operator))
        return _parsed(found, read) if found else None


@lru_cache(maxsize=8)  # once for all nodes
def _parsed(config_map: Object, read: Callable[[Object], dict[str, Any]]) -> dict[str, Any] | None:
    try:
        return read(config_map)
    except BadInput:
        return None


def not_ready(case: Case) -> Iterator[Reason]:
    if case.node.is_down:
        yield Reason("NotReady", "it is not Ready, so its resources may be stale", "look at its kubelet")


def for_virtual_machines(case: Case) -> Iterator[Reason]:
    if case.gpus.vm_workload and not case.node.resources:
        problem = f"its GPUs go to virtual machines ({case.gpus.vm_workload}), so it offers none to pods"
        relabel = f"for pods, label it {names.WORKLOAD_LABEL}=container"
        cure = relabel if case.vendor is NVIDIA else "give it a pool without `partition`, or none"
        yield Reason("ForVirtualMachines", problem, cure)


def unhealthy_devices(case: Case) -> Iterator[Reason]:
    if reason := marked_unhealthy(sum(case.node.capacity.values()) - sum(case.node.resources.values())):
        yield reason


def marked_unhealthy(unhealthy: int) -> Reason | None:
    if unhealthy <= 0:
        return None
    problem = f"the device plugin has marked {count(unhealthy, 'device')} unhealthy"
    cure = "look for the GPU's error in `dmesg`; restart the plugin once the GPU is repaired"
    return Reason("UnhealthyDevice", problem, cure)


def unfit_for_a_pool(case: Case) -> Iterator[Reason]:
    """Find why no pool could describe the node, whatever it offers."""
    if reason := two_models(case.gpus):
        yield reason
    if case.gpus.setup and case.gpus.setup.label:
        problem = f"its provider's own device plugin divides or shares its GPUs ({case.gpus.setup.label})"
        yield Reason("DividedByProvider", problem, "state the same in a pool that has `describeOnly: true`")


def two_models(shown: Identified) -> Reason | None:
    if len(shown.cards) < 2:
        return None
    problem = printable(f"it holds {count(len(shown.cards), 'model')} of GPU, {listing(sorted(shown.cards))}")
    return Reason("TwoModels", problem, "a pool has one model, so move a card or keep the node out of the pools")


def other_device_plugin(case: Case) -> Iterator[Reason]:
    if case.field(case.vendor.plugin_switch).text.lower() == "false" or case.setting("draDriver.enable").flag:
        off = f"the {case.vendor.operator_kind[1]}'s device plugin is off"
    elif case.gpus.is_plugin_off:
        label = OPERANDS if case.node.labels.get(OPERANDS) == "false" else names.PLUGIN_LABEL
        off = f"the label {label}={case.node.labels[label]} keeps the operator's device plugin off it"
    else:
        return
    if case.node.resources:
        yield Reason("OtherPlugin", f"{off}, and another one counts its GPUs", _ONE_PLUGIN)
    else:
        yield from other_resources(case)
        yield Reason("PluginOff", off, "turn it on, unless pods get these GPUs through DRA or another plugin")


def other_resources(case: Case) -> Iterator[Reason]:
    """Find another plugin's resources. Some run beside the operator's plugin, so its own faults are tried first."""
    if resources := case.seen.other_gpus.get(case.node.name):
        problem = f"another device plugin offers its GPUs, as {listing(resources, most=3)}"
        yield Reason("OtherPlugin", problem, _ONE_PLUGIN)


def under_maintenance(case: Case) -> Iterator[Reason]:
    reason, workers = case.node.maintenance, {"DriverUpgrade": "driver pod", "GpuRemediation": "remediation workflow"}
    if reason and case.node.is_out_for_maintenance:
        cure = f"if that lasts, read the log of its {workers.get(reason.code, 'config daemon')}"
        yield Reason(reason.code, f"it is waiting for {reason.message}", cure)


def unfinished_layout(case: Case) -> Iterator[Reason]:
    name, state, reader = case.gpus.layout, case.gpus.verdict, case.vendor.layouts.reader
    if name and state == "failed":
        cure = f"empty the node, and restart its {reader} pod"
        yield Reason("LayoutFailed", f"its {reader} failed to apply {name}", cure)
    elif name and state not in (None, "success"):
        yield Reason("LayoutPending", f"its {reader} is still applying {name} ({state})", "wait, or read its log")


def untolerated_taint(case: Case) -> Iterator[Reason]:
    """Find a taint that keeps the device plugin off. Kubernetes gives every DaemonSet tolerations of its own taints."""
    if not case.operator or case.node.resources:
        return
    path = "devicePlugin.devicePluginTolerations" if case.vendor is AMD else "daemonsets.tolerations"
    taints = (taint for taint in case.node.taints if taint.is_lasting)
    tolerations = [entry.texts for entry in case.setting(path)] or case.vendor.default_tolerations
    if repelling := untolerated(taints, tolerations):
        problem = f"the device plugin does not tolerate its taint {listing(map(str, repelling))}"
        yield Reason("TaintUntolerated", problem, f"add a toleration to the {case.operator.kind}'s spec.{path}")


def lost_gpus(case: Case) -> Iterator[Reason]:
    """Compare the GPUs that the vendor's labels count with those that the provider does."""
    found, fitted = case.gpus.count, case.gpus.fitted
    counts_instances = case.vendor is NVIDIA and case.gpus.shape
    if found and fitted and found < fitted and not counts_instances:
        problem = f"its provider counts {fitted} GPUs, and the driver has found {found}"
        yield Reason("GpuLost", problem, "look in `dmesg` for a GPU that is off the bus, or replace the node")


def no_driver(case: Case) -> Iterator[Reason]:
    is_labelled = case.gpus.identity and not case.gpus.provider
    if vendors_of(case.node) and not (case.node.resources or is_labelled):
        labeller = "the node labeller" if case.vendor is AMD else "GPU Feature Discovery"
        problem = f"neither {labeller} nor a device plugin reports its GPUs, and both wait for the driver"
        yield Reason("NoDriver", problem, "read the log of its driver pod")

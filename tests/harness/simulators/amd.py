"""A node under AMD's GPU operator: the device config manager (DCM), the device plugin and the node labeller.

In a layout, each GPU is its (compute mode, memory mode).
"""

import contextlib
import json
from collections import Counter
from dataclasses import dataclass

from ..objects import dig, labels_of, name_of, namespace_of
from .host import DaemonSet, Host

NAMESPACE = "openshift-amd-gpu"
DEFAULT_CONFIG_MAP = "default-dcm-config"
PRESENT = "feature.node.kubernetes.io/amd-gpu"
PROFILE = "dcm.amd.com/gpu-config-profile"
STATE = "dcm.amd.com/gpu-config-profile-state"
DCM_TOLERATION = {"key": "amd-dcm", "operator": "Equal", "value": "up", "effect": "NoExecute"}
DEVICES = {"SPX": 1, "DPX": 2, "QPX": 4, "CPX": 8}


@dataclass(frozen=True)
class Model:
    product: str
    pci_id: str
    gibibytes: int
    compute_units: int
    compute_modes: dict
    """By memory mode."""


MI300_MODES = {"NPS1": tuple(DEVICES), "NPS2": ("DPX",), "NPS4": ("QPX", "CPX")}
MODELS = {
    "MI300X": Model("AMD_Instinct_MI300X_OAM", "74a1", 192, 304, MI300_MODES),
    "MI325X": Model("AMD_Instinct_MI325_OAM", "74a5", 256, 304, MI300_MODES),
}


class Refused(Exception):
    """DCM rejects the profile."""


def resolve(text, name, model, current):
    try:
        profile = json.loads(text)["gpu-config-profiles"][name]
        skipped = dig(profile, "skippedGPUs", "ids", default=[])
        modes = []
        for entry in profile["profiles"]:
            modes += [(entry["computePartition"], entry["memoryPartition"])] * entry.get("numGPUsAssigned", 0)
    except (ValueError, KeyError, TypeError) as error:
        raise Refused(f"no usable profile named {name}") from error
    if len(modes) + len(skipped) != len(current) or not set(skipped) <= set(range(len(current))):
        raise Refused("the profile is for another number of GPUs")
    if len({memory for _, memory in modes}) != 1:
        raise Refused("a node has one memory mode")
    if any(compute not in model.compute_modes.get(memory, ()) for compute, memory in modes):
        raise Refused("unsupported pair of modes")
    assigned = dict(zip((index for index in range(len(current)) if index not in skipped), modes, strict=False))
    return tuple(assigned.get(index, gpu) for index, gpu in enumerate(current))


def config_manager(host, env, mount):
    """Acts when its pod starts, when the label changes and on any change to its file. It never clears the state."""
    seen = None
    while True:
        wanted = mount.files().get("config.json", ""), host.label(PROFILE)
        changed, seen = wanted != seen, wanted
        if changed and host.label(PROFILE):
            yield host.sim.delays.validation
            succeeded = yield from _partition(host, *wanted)
            host.write_labels({STATE: "success" if succeeded else "failure"})
        yield


def _partition(host, text, name):
    try:
        wanted = resolve(text, name, host.model, host.layout)
    except Refused:
        return False
    if wanted == host.layout:
        return True
    if busy := host.gpu_pods():
        host.report("repartitioned-busy-gpu", f"{name} under {', '.join(busy)}")
        host.write_labels({STATE: "failure"})
        while host.gpu_pods():  # A busy GPU is the one thing that DCM retries.
            if host.label(PROFILE) != name:
                return False
            yield
    yield host.sim.delays.partitioning
    if host.fails(name):
        return False
    host.layout = wanted
    return True


def device_plugin(host, env, mount):
    """Counts devices once, when its pod starts."""
    host.found = _resources(host.layout, env["resource_naming_strategy"])
    yield


def labeller(host, env, mount):
    """Computes labels once, when its pod starts."""
    host.described = _labels(host.model, host.layout, env["arguments"].split())
    yield


def discover(model, layout, device_config):
    """The node's resources and labels."""
    arguments = dig(device_config, "spec", "devicePlugin", "nodeLabellerArguments", default=[])
    return _resources(layout, _naming(device_config)), _labels(model, layout, arguments)


def _resources(layout, naming):
    devices = Counter()
    for compute, memory in layout:
        devices[f"amd.com/{compute}_{memory}".lower()] += DEVICES[compute]
    if naming == "mixed":
        return dict(devices)
    return {"amd.com/gpu": devices.total()} if len(devices) == 1 else {}


def _labels(model, layout, arguments):
    labels = {"device-id": model.pci_id, "product-name": model.product, "family": "AI"}
    for kind, total, unit in (("vram", model.gibibytes, "G"), ("cu-count", model.compute_units, "")):
        values = Counter()
        for compute, _ in layout:
            values[f"{total // DEVICES[compute]}{unit}"] += DEVICES[compute]
        if len(values) == 1:
            labels[kind] = next(iter(values))
        else:
            labels |= {f"{kind}.{value}": str(count) for value, count in values.items()}
    if "compute-memory-partition" in arguments and len(set(layout)) == 1:
        labels["compute-memory-partition"] = "_".join(layout[0]).lower()
    labels |= {argument: "true" for argument in arguments if argument.endswith("-partitioning-supported")}
    return {f"amd.com/gpu.{kind}": value for kind, value in labels.items()}


class AmdHost(Host):
    def __init__(self, sim, name, model, gpus, partition):
        modes = [partition] * gpus if isinstance(partition, str) else partition
        super().__init__(sim, name, tuple(tuple(mode.split("/")) for mode in modes))
        self.model, self.found, self.described = MODELS[model], {}, None

    def first_look(self):
        resources, labels = discover(self.model, self.layout, next(iter(self.sim.api.list("DeviceConfig")), None))
        return resources, {PRESENT: "true", **labels}

    def daemon_sets(self):
        daemon_sets = super().daemon_sets()
        config = next(filter(self._is_selected_by, self.sim.mirror.all("DeviceConfig")), None)
        if config is None:
            return daemon_sets

        def operand(name, tolerations, **options):
            labels = {"app.kubernetes.io/name": name, "daemonset-name": name_of(config)}
            daemon_sets.append(
                DaemonSet(f"{name_of(config)}-{name}", namespace_of(config), labels, tolerations, **options)
            )

        plugin, manager = (dig(config, "spec", part, default={}) for part in ("devicePlugin", "configManager"))
        env = {"resource_naming_strategy": _naming(config)}
        operand("device-plugin", plugin.get("devicePluginTolerations", []), env=env, program=device_plugin)
        if plugin.get("enableNodeLabeller", True):
            env = {"arguments": " ".join(plugin.get("nodeLabellerArguments", []))}
            operand("node-labeller", plugin.get("nodeLabellerTolerations", []), env=env, program=labeller)
        if manager.get("enable"):
            tolerations = [DCM_TOLERATION, *manager.get("configManagerTolerations", [])]
            config_map = dig(manager, "config", "name") or DEFAULT_CONFIG_MAP
            operand("device-config-manager", tolerations, config_map=config_map, program=config_manager)
        return daemon_sets

    def discovery(self):
        return self.found if any(name.endswith("-device-plugin") for name in self.running) else {}, self.described

    def meanings(self, config, files, current):
        layouts = set()
        for data in files:
            with contextlib.suppress(Refused):
                layouts.add(resolve(data.get("config.json", ""), config, self.model, current))
        return layouts

    def _is_selected_by(self, config):
        return dig(config, "spec", "selector", default={}).items() <= labels_of(self.node).items()


def _naming(config):
    return dig(config, "spec", "devicePlugin", "devicePluginArguments", "resource_naming_strategy", default="single")

"""The node labels that the GPU operators act on, by starting, stopping or replacing their pods.

None of the operators drains a node for such a label. See controllers/state_manager.go of NVIDIA/gpu-operator.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..kube import names
from ..kube.documents import Json, Path, Ref, dig
from ..kube.taints import Taint
from .amd import AMD
from .nvidia import DRIVERS, MIG_CAPABLE, OPERANDS, is_off, stopping
from .vendor import Vendor

DRIVER = names.DEPLOY_PREFIX + "driver"
MIG_MANAGER = names.DEPLOY_PREFIX + "mig-manager"
VALIDATOR = names.DEPLOY_PREFIX + "operator-validator"
DISCOVERY = names.DEPLOY_PREFIX + "gpu-feature-discovery"
CC_MODE = "nvidia.com/cc.mode"
_VGPU_CONFIG = "nvidia.com/vgpu.config"
DEVICE_CONFIG = AMD.operator_kind[1]

FOR_MIG = (MIG_MANAGER, VALIDATOR, DISCOVERY)
"""The operands without which a MIG layout is not applied, or not reported."""
FOR_DRIVER = (DRIVER, VALIDATOR, DISCOVERY, names.PLUGIN_LABEL)
"""The operands without which a driver is not installed, or not seen to work."""
_HARMLESS = {
    VALIDATOR,
    DISCOVERY,
    *(names.DEPLOY_PREFIX + name for name in ("dcgm", "dcgm-exporter", "node-status-exporter", "nvsm")),
}
"""The operands that no running pod depends on. The label of any other is a switch."""
_COMPONENTS = {
    DRIVER: "driver",
    names.DEPLOY_PREFIX + "container-toolkit": "toolkit",
    MIG_MANAGER: "migManager",
    CC_MODE: "ccManager",
}
"""The part of the ClusterPolicy that can disable the operand which acts on each label."""
_FOR_VMS = {
    _VGPU_CONFIG,
    *(names.DEPLOY_PREFIX + name for name in ("vfio-manager", "vgpu-manager", "vgpu-device-manager")),
    *(names.DEPLOY_PREFIX + name for name in ("sandbox-device-plugin", "sandbox-validator")),
}
"""The labels whose operands run only on a node for virtual machines."""
_MODES: Mapping[str, tuple[Path, str | None]] = {
    names.WORKLOAD_LABEL: (("spec", "sandboxWorkloads", "defaultWorkload"), "container"),
    CC_MODE: (("spec", "ccManager", "defaultMode"), None),
    _VGPU_CONFIG: (("spec", "vgpuDeviceManager", "config", "default"), "default"),
}
"""The labels that reset the GPUs, each with the ClusterPolicy's field for nodes without it, and its default."""

Switches = frozenset[tuple[str, str]]
"""The labels that overrule an operator's defaults on a node, and the kind and name of each object that selects it."""


class Operator(NamedTuple):
    """A vendor's operator, as far as its objects are known. Without them, its defaults are assumed."""

    vendor: Vendor
    config: Json | None = None
    """The ClusterPolicy or DeviceConfig."""
    drivers: Sequence[Json] = ()
    """The NVIDIADrivers, if they are in use."""

    def acts_on(self, key: str) -> bool:
        """Return whether some value of this label could harm a running pod."""
        if self.vendor is AMD:
            return key in self._selector
        if any(key == DRIVER or key in _node_selector(driver) for driver in self.drivers):
            return True
        if key in _COMPONENTS:
            return dig(self.config, "spec", _COMPONENTS[key], "enabled") is not False
        return key in _MODES or (key.startswith(names.DEPLOY_PREFIX) and key not in _HARMLESS)

    def switches(self, labels: Mapping[str, str]) -> Switches:
        """Return the switches of a node with these labels."""
        if self.vendor is AMD:
            is_selected = self.config and self._selector.items() <= labels.items()
            return frozenset([(DEVICE_CONFIG, dig(self.config, "metadata", "name"))] if is_selected else ())
        if labels.get(OPERANDS) == "false":  # no pod is left that would act on another label
            return frozenset([(OPERANDS, "false")])
        overruling = [key for key in _MODES if key in labels and labels[key] != self._default(key)]
        overruling += [key for key in labels if is_off(labels, key)]
        found = {key: labels[key] for key in overruling if self.acts_on(key) and self._concerns(key, labels)}
        if drivers := self.drivers_for(labels):
            found[DRIVERS.kind] = " and ".join(sorted(driver["metadata"]["name"] for driver in drivers))
        return frozenset(found.items())

    def drivers_for(self, labels: Mapping[str, str]) -> list[Json]:
        """Return the NVIDIADrivers that select a node with these labels, or else the default one."""
        return self.selecting(labels) or [driver for driver in self.drivers if dig(driver, "spec", "default")]

    def selecting(self, labels: Mapping[str, str]) -> list[Json]:
        """Return the NVIDIADrivers, other than the default, that select a node with these labels."""
        others = (driver for driver in self.drivers if not dig(driver, "spec", "default"))
        return [driver for driver in others if _node_selector(driver).items() <= labels.items()]

    def withdrawing(self, labels: Mapping[str, str]) -> list[str]:
        """Return the labels for whose value, or absence, the operator offers pods none of a node's GPUs."""
        if self.vendor is AMD:
            unmet = (key for key, value in self._selector.items() if labels.get(key) != value)
            return [key for key in unmet if "feature.node.kubernetes.io/" not in key]  # discovery may only be late
        return stopping(labels, names.PLUGIN_LABEL)

    def runs_driver(self, labels: Mapping[str, str]) -> bool:
        """Return whether NVIDIA's operator runs a driver pod on a node with these labels."""
        if self.vendor is AMD or stopping(labels, DRIVER) or not self.acts_on(DRIVER):
            return False
        return bool(self.drivers_for(labels)) or not self.uses_driver_objects

    def tolerates(self, taint: Taint) -> bool:
        """Return whether the pods that the operator starts from now on all tolerate the taint."""
        lists = (dig(self.config, *path) or self.vendor.default_tolerations for path in self.vendor.toleration_fields)
        return all(map(taint.tolerated_by, lists))

    @property
    def uses_driver_objects(self) -> bool:
        """Whether NVIDIADrivers describe the driver pods, in place of the ClusterPolicy."""
        return bool(dig(self.config, "spec", "driver", "useNvidiaDriverCRD"))

    @property
    def ignores_driver_objects(self) -> bool:
        """Whether it is known to run the ClusterPolicy's driver, whatever a node's labels select."""
        return bool(self.config) and not self.uses_driver_objects

    @property
    def ignores_workload_label(self) -> bool:
        """Whether it is known to give no GPUs to virtual machines."""
        return bool(self.config) and not dig(self.config, "spec", "sandboxWorkloads", "enabled")

    @property
    def upgrades_driver(self) -> bool:
        """Whether NVIDIA's operator replaces outdated driver pods. It never does with sandbox workloads."""
        return bool(dig(self.config, "spec", "driver", "upgradePolicy", "autoUpgrade")) and self.ignores_workload_label

    @property
    def lacks_mig_manager(self) -> bool:
        return dig(self.config, "spec", "migManager", "enabled") is False

    @property
    def lacks_device_plugin(self) -> bool:
        return dig(self.config, *self.vendor.plugin_switch) is False

    @property
    def _selector(self) -> Mapping[str, str]:
        return dig(self.config, "spec", "selector") or {}

    def _concerns(self, key: str, labels: Mapping[str, str]) -> bool:
        """Return whether the operand that acts on this label is one for the node's workload and GPUs."""
        workload = labels.get(names.WORKLOAD_LABEL)
        if key in _FOR_VMS:
            return (workload or self._default(names.WORKLOAD_LABEL)) in names.VM_WORKLOADS
        if key == MIG_MANAGER and labels.get(MIG_CAPABLE) == "false":
            return False
        return key in _MODES or workload not in names.VM_WORKLOADS

    def _default(self, key: str) -> str | None:
        field, default = _MODES[key]
        return dig(self.config, *field) or default


def operators(refs: Mapping[Vendor, Ref], objects: Mapping[Ref, Json | None]) -> dict[Vendor, Operator]:
    """Return each vendor's operator, from the objects that have been read."""
    drivers = dig(objects.get(DRIVERS), "items") or ()
    return {
        vendor: Operator(vendor, objects.get(ref), () if vendor is AMD else drivers) for vendor, ref in refs.items()
    }


def changed(before: Switches, after: Switches) -> tuple[tuple[str, str | None], ...]:
    """Return the new value of each switch whose change may harm a pod. None stands for the operator's default."""
    old, new = dict(before), dict(after)

    def harms(key: str) -> bool:
        if key == MIG_MANAGER:  # it does nothing when it stops, and applies the node's layout when it starts
            return key not in new
        if key.startswith(names.DEPLOY_PREFIX):  # `false` and `pre-installed` have the same effect
            return (key in old) != (key in new)
        return old.get(key) != new.get(key)

    return tuple((key, new.get(key)) for key in sorted(old | new) if harms(key))


def _node_selector(driver: Json) -> Mapping[str, str]:
    return dig(driver, "spec", "nodeSelector") or {}

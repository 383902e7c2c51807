"""NVIDIA's GPU operator, the labels of its GPU Feature Discovery, and its device plugin without the operator."""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

from ..kube import drivers, names
from ..kube.documents import Json, Ref, dig, put
from ..kube.taints import NVIDIA_TAINT
from .vendor import WHOLE, ConfigFile, Gpus, OneFile, OneKeyEach, Vendor, counted_by

if TYPE_CHECKING:  # `render` and `check` start faster without it
    from ..kube.nodes import Node

MIG_PREFIX = "nvidia.com/mig-"
MIG_CAPABLE = "nvidia.com/mig.capable"
OPERANDS = names.DEPLOY_PREFIX + "operands"
_PRODUCT = re.compile(r"(.*?)(?:-MIG-(.+?))?(?:-SHARED)?", re.DOTALL)
_VM_OPERANDS = {"vfio-manager": "vm-passthrough", "vgpu-manager": "vm-vgpu"}


class Nvidia(Vendor):
    def resource_name(self, size: str, strategy: str) -> str:
        if strategy != "mixed" or size == WHOLE:
            return names.NVIDIA_GPU
        return MIG_PREFIX + size.replace("+", ".")

    def size_of(self, resource: str) -> str | None:
        return resource.removesuffix(".shared").partition(MIG_PREFIX)[2] or None

    def _read(self, node: Node) -> Gpus:
        labels = node.labels
        product, shape = product_and_shape(labels.get(names.PRODUCT_LABEL, ""))
        slices = _slices(labels)
        resources = self._own(node.resources)
        return Gpus(
            is_present=self.is_on(node),
            product=product,
            count=counted_by(labels, "nvidia.com/gpu.count"),
            shape=shape,
            resources=resources,
            capacity=self._own(node.capacity),
            layout=labels.get(names.MIG_LABEL) or None,
            verdict=labels.get(names.MIG_STATE_LABEL),
            is_described=bool(product or slices),  # one `nvidia.com/gpu` may be a GPU, a slice or a share
            vm_workload=_vm_workload(node),
            slices=slices,
            replicas=_replicas(node, [names.NVIDIA_GPU, *resources, *(MIG_PREFIX + name for name in slices)]),
            sharing=labels.get(names.SHARING_LABEL) or None,
            runs_mps=_runs_mps(labels),
            driver=drivers.version_in(labels.get(drivers.VERSION_LABEL)),
            lacks_mig=labels.get(MIG_CAPABLE) == "false",
            is_plugin_off=not runs(labels, names.PLUGIN_LABEL),
        )


MIG = ConfigFile(
    name="mig",
    vendor="nvidia",
    label=names.MIG_LABEL,
    config_map=names.MIG_CONFIG_MAP,
    reference=("spec", "migManager", "config", "name"),
    reader="mig-manager",
    format=OneFile("config.yaml", "mig-configs"),
    built_in=(None, "", "default-mig-parted-config"),
)
SHARING = ConfigFile(
    name="sharing",
    vendor="nvidia",
    label=names.SHARING_LABEL,
    config_map=names.SHARING_CONFIG_MAP,
    reference=("spec", "devicePlugin", "config", "name"),
    reader="device-plugin",
    format=OneKeyEach(),
    default=("spec", "devicePlugin", "config", "default"),
)
NVIDIA = Nvidia(
    name="nvidia",
    operator_kind=("nvidia.com/v1", "ClusterPolicy", "clusterpolicies"),
    is_namespaced=False,
    layouts=MIG,
    sharing=SHARING,
    state_label=names.MIG_STATE_LABEL,
    whole_layout=names.MIG_DISABLED,
    strategy_field=("spec", "mig", "strategy"),
    strategy_key="nvidia.migStrategy",
    default_strategy="none",
    plugin_switch=("spec", "devicePlugin", "enabled"),
    presence_labels=(names.PRODUCT_LABEL, "nvidia.com/gpu.present"),
    toleration_fields=(("spec", "daemonsets", "tolerations"),),
    default_tolerations=(NVIDIA_TAINT.toleration,),
    work_seconds=1200,  # a change of MIG mode may reboot the node
)
GPU_CLUSTER = Ref("nvidia.com/v1alpha1", "GPUCluster", "gpuclusters", "gpu-cluster")
"""NVIDIA's operator in its DRA form, which runs no mig-manager."""
DRIVERS = Ref("nvidia.com/v1alpha1", "NVIDIADriver", "nvidiadrivers", "")
"""The objects from which NVIDIA's driver pods take their tolerations, if the ClusterPolicy says so."""
DAEMON_SETS = Ref("apps/v1", "DaemonSet", "daemonsets", "")


# Labels


def is_mps(sharing_name: str | None) -> bool:
    return bool(sharing_name and sharing_name.startswith("mps-"))


def is_off(labels: Mapping[str, str], key: str) -> bool:
    """Return whether this label turns one operand off. The operator fills in an absent one, and ends its own pauses."""
    value = labels.get(key, "true")
    return key.startswith(names.DEPLOY_PREFIX) and key != OPERANDS and value != "true" and "paused-for" not in value


def runs(labels: Mapping[str, str], key: str) -> bool:
    """Return whether neither an operand's own label, nor that of all operands, turns it off."""
    return labels.get(OPERANDS) != "false" and not is_off(labels, key)


def stopping(labels: Mapping[str, str], *operands: str) -> list[str]:
    """Return the labels that keep any of these operands, given by their own labels, off a node."""
    keys = [OPERANDS] if labels.get(OPERANDS) == "false" else []
    keys += [names.WORKLOAD_LABEL] if labels.get(names.WORKLOAD_LABEL) in names.VM_WORKLOADS else []
    return [*keys, *(key for key in operands if is_off(labels, key))]


def product_and_shape(label: str) -> tuple[str, str | None]:
    match = _PRODUCT.fullmatch(label)
    return (match[1], match[2]) if match else (label, None)


def _slices(labels: Mapping[str, str]) -> dict[str, int]:
    keys = _slice_labels(tuple(labels))
    counts = {key.removeprefix(MIG_PREFIX).removesuffix(".count"): counted_by(labels, key) for key in keys}
    return {profile: count for profile, count in counts.items() if count}


@functools.lru_cache
def _slice_labels(keys: tuple[str, ...]) -> list[str]:
    """Return the labels that count MIG instances. Like nodes have the same keys, and hundreds of them."""
    return sorted(key for key in keys if key.startswith(MIG_PREFIX) and key.endswith(".count"))


def _replicas(node: Node, resources: list[str]) -> dict[str, int]:
    unshared = (name.removesuffix(".shared") for name in resources)
    counts = {name: _replicas_of(node, name) for name in unshared}
    return {name: count for name, count in counts.items() if count is not None}


def _replicas_of(node: Node, resource: str) -> int | None:
    """Return among how many pods each device is shared. Only a shared resource is renamed, whatever its label says."""
    labelled, shares = counted_by(node.labels, f"{resource}.replicas"), node.capacity.get(f"{resource}.shared")
    if not shares or labelled not in (None, 1):
        return labelled
    if resource == names.NVIDIA_GPU and _slices(node.labels):  # its count includes the divided cards
        return None
    devices = counted_by(node.labels, f"{resource}.count")
    return shares // devices if devices else None


def _runs_mps(labels: Mapping[str, str]) -> bool | None:
    reported = {labels.get("nvidia.com/mps.capable"), labels.get("nvidia.com/gpu.sharing-strategy")}
    return None if reported == {None} else bool(reported & {"true", "mps"})


def _vm_workload(node: Node) -> str | None:
    """Return the workload that the node names, or else the default that its operands show, if that is for VMs."""
    # Without sandbox workloads in the ClusterPolicy, the operator ignores the label and starts its device plugin.
    if node.resources or node.labels.get(names.PLUGIN_LABEL) == "true":
        return None
    shown = (kind for operand, kind in _VM_OPERANDS.items() if node.labels.get(names.DEPLOY_PREFIX + operand) == "true")
    workload = node.labels.get(names.WORKLOAD_LABEL, next(shown, None))
    return workload if workload in names.VM_WORKLOADS else None


# The device plugin, installed by its own Helm chart and without the operator


def is_plugin(daemon_set: Json) -> bool:
    """Return whether this is the plugin's own DaemonSet. The chart has others, for discovery and for MPS."""
    containers = dig(daemon_set, "spec", "template", "spec", "containers") or ()
    is_of_chart = "helm.sh/chart" in (dig(daemon_set, "metadata", "labels") or ())
    return is_of_chart and any(container.get("name") == "nvidia-device-plugin-ctr" for container in containers)


def as_policy(daemon_set: Json) -> Json:
    """Return the ClusterPolicy that would give the same plugin, so that nothing else has to tell the two apart."""
    pod = dig(daemon_set, "spec", "template", "spec") or {}
    variables = [each for container in pod.get("containers", ()) for each in container.get("env", ())]
    environment = {each.get("name"): each.get("value") for each in variables}
    mounted = {volume.get("name"): dig(volume, "configMap", "name") for volume in pod.get("volumes", ())}
    policy: Json = {
        "metadata": daemon_set["metadata"],
        "spec": {component: {"enabled": False} for component in ("driver", "toolkit", "migManager", "ccManager")},
    }
    put(policy, NVIDIA.toleration_fields[0], pod.get("tolerations"))
    put(policy, NVIDIA.strategy_field, environment.get("MIG_STRATEGY"))
    put(policy, SHARING.reference, mounted.get("available-configs"))
    put(policy, SHARING.default, environment.get("DEFAULT_CONFIG") or None)
    return policy

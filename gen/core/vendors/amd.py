"""AMD's GPU operator, and the labels of its node labeller."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..kube import names
from ..kube.taints import DCM_TAINT
from .vendor import WHOLE, ConfigFile, Gpus, OneFile, Vendor, counted_by

if TYPE_CHECKING:  # `render` and `check` start faster without it
    from ..kube.nodes import Node

_MOST_GPUS = 16
"""A greater count can only be one of logical devices."""


class Amd(Vendor):
    def resource_name(self, size: str, strategy: str) -> str:
        """Return the resource for a mode such as `cpx_nps4`. Only a model that has no modes is `whole`."""
        return names.AMD_GPU if strategy != "mixed" or size == WHOLE else f"amd.com/{size}"

    def size_of(self, resource: str) -> str | None:
        return None if resource == names.AMD_GPU else resource.removeprefix("amd.com/")

    def _read(self, node: Node) -> Gpus:
        device_id = label(node, "device-id")
        # The labeller counts device ids in sysfs, where a GPU's further partitions have none.
        count = counted_by(node.labels, f"beta.amd.com/gpu.device-id.{device_id}")
        state, mode = node.labels.get(names.DCM_STATE_LABEL), label(node, "mode")
        shape, resources = label(node, "compute-memory-partition"), self._own(node.resources)
        return Gpus(
            is_present=self.is_on(node),
            product=label(node, "product-name"),
            count=count if count and count <= _MOST_GPUS else None,
            shape=shape or None,
            resources=resources,
            capacity=self._own(node.capacity),
            layout=node.labels.get(names.DCM_LABEL) or None,
            verdict="failed" if state == "failure" else state,
            is_described=bool(shape or resources),  # the modes differ in their counts
            vm_workload=mode if mode in ("pf-passthrough", "vf-passthrough") else None,
            device_id=device_id.upper().removeprefix("0X"),
        )


DCM = ConfigFile(
    name="dcm",
    vendor="amd",
    label=names.DCM_LABEL,
    config_map=names.DCM_CONFIG_MAP,
    reference=("spec", "configManager", "config", "name"),
    reader="device-config-manager",
    format=OneFile("config.json", "gpu-config-profiles"),
    is_reapplied=True,
    is_read_on_demand=True,
)
AMD = Amd(
    name="amd",
    operator_kind=("amd.com/v1alpha1", "DeviceConfig", "deviceconfigs"),
    is_namespaced=True,
    layouts=DCM,
    sharing=None,
    state_label=names.DCM_STATE_LABEL,
    whole_layout="spx-nps1-{gpus}",
    strategy_field=("spec", "devicePlugin", "devicePluginArguments", "resource_naming_strategy"),
    strategy_key="amd.resourceNaming",
    default_strategy="single",
    plugin_switch=("spec", "devicePlugin", "enableDevicePlugin"),
    presence_labels=(
        *(f"{prefix}amd.com/gpu.{kind}" for prefix in ("", "beta.") for kind in ("device-id", "product-name")),
        *(f"feature.node.kubernetes.io/amd-{kind}" for kind in ("gpu", "vgpu")),
    ),
    toleration_fields=(
        ("spec", "driver", "tolerations"),
        ("spec", "configManager", "configManagerTolerations"),
        ("spec", "devicePlugin", "devicePluginTolerations"),
        ("spec", "devicePlugin", "nodeLabellerTolerations"),
        ("spec", "metricsExporter", "tolerations"),
        ("spec", "testRunner", "tolerations"),
    ),
    repartition_taint=DCM_TAINT,
    retry_seconds=2100,  # DCM tries again for 30 minutes, and its last attempt may take five
    work_seconds=360,  # DCM gives a driver reload five minutes
)


def label(node: Node, kind: str) -> str:
    """Return one of the node labeller's labels, under its present name or its earlier one. Empty if it is absent."""
    return node.labels.get(f"amd.com/gpu.{kind}") or node.labels.get(f"beta.amd.com/gpu.{kind}", "")

"""AMD's GPU operator: Device Config Manager profiles, and the DeviceConfig that points at them."""

from collections.abc import Iterator
from typing import Any

from ..core import names
from ..core.taints import tolerations_for
from ..findings import Finding
from ..hardware.partitions import WHOLE, Mode, Partition
from ..model import Cluster
from . import patches
from .output import Output, Reader

# A component without the toleration skips a tainted pool.
_TOLERATION_FIELDS = (
    "configManager.configManagerTolerations",
    "devicePlugin.devicePluginTolerations",
    "devicePlugin.nodeLabellerTolerations",
    "driver.tolerations",
    "metricsExporter.tolerations",
    "testRunner.tolerations",
)


def partitions_the_naming_cannot_advertise(cluster: Cluster) -> Iterator[Finding]:
    for pool in cluster.pools:
        if (
            pool.partition
            and not pool.partition.uniform
            and pool.strategy == "single"
            and not cluster.doubts.about("amd")
        ):
            yield Finding(
                "invalid-partition",
                pool.source["partition"].key,
                "under resource naming single, the device plugin exits on a node with several modes",
                "use one mode for all GPUs, or set `amd: {resourceNaming: mixed}`",
            )


CHECKS = (partitions_the_naming_cannot_advertise,)


def device_config(cluster: Cluster) -> patches.Patch:
    fields: dict[str, Any] = {}
    if any(pool.partition for pool in cluster.pools):
        fields |= {
            "configManager.enable": True,
            "configManager.image": cluster.amd.config_manager_image,
            "configManager.config.name": names.DCM_CONFIG_MAP,
        }
    if cluster.amd.resource_naming:
        fields["devicePlugin.devicePluginArguments.resource_naming_strategy"] = cluster.amd.resource_naming
    if tolerations := tolerations_for(taint for pool in cluster.pools_of("amd") for taint in pool.taints):
        fields |= dict.fromkeys(_TOLERATION_FIELDS, tolerations)
    metadata = {"name": cluster.amd.device_config, "namespace": cluster.amd.namespace}
    return patches.Patch("deviceConfig", "amd.com/v1alpha1", "DeviceConfig", metadata, fields)


def profiles(cluster: Cluster) -> dict[str, list[tuple[Mode, int]]]:
    """Whole GPUs have a profile too: it is how a node comes back from a partition."""
    partitions = [
        each for pool in cluster.pools if pool.modes for each in (pool.modes, Partition((WHOLE,) * pool.gpus_per_node))
    ]
    return {partition.derived_name: partition.runs for partition in partitions}


def outputs(cluster: Cluster) -> Iterator[Output]:
    patch = device_config(cluster)
    yield from patches.outputs(cluster, patch)
    if wanted := profiles(cluster):
        yield Output("configs/dcm.json", "amd/dcm.json.j2", {"profiles": sorted(wanted.items())}, Reader.AGENT)
    if patch.fields or wanted:
        context = {"amd": cluster.amd, "config_map": patch.fields.get("configManager.config.name")}
        yield Output("amd.yaml", "amd/objects.yaml.j2", context, Reader.ARGO_CD)

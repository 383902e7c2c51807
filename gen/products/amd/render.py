"""Checks the partitions, and renders Device Config Manager's profiles and the DeviceConfig's fields."""

from collections.abc import Iterator

from ...core.kube.patches import Field
from ...core.vendors import AMD, DCM
from ...model.cluster import Cluster
from ...model.hardware.partitions import WHOLE, Mode, Partition
from ...model.part import Edit, Output, Part, Reader
from ...render import patches
from ...text.findings import Finding


def partitions_the_naming_cannot_advertise(cluster: Cluster) -> Iterator[Finding]:
    if cluster.doubts.about("amd"):
        return
    for pool in cluster.pools:
        if pool.partition and not pool.partition.uniform and pool.strategy == "single":
            message = "under resource naming single, the device plugin exits on a node with several modes"
            cure = "use one mode for all GPUs, or set `amd: {resourceNaming: mixed}`"
            yield Finding("invalid-partition", pool.source["partition"].key, message, cure)


def edits(cluster: Cluster) -> Iterator[Edit]:
    if cluster.only_describes("amd"):
        return
    if any(pool.partition for pool in cluster.needing_configs("amd")):
        for wanted in (
            Field(("spec", "configManager", "enable"), True),
            Field(("spec", "configManager", "image"), cluster.amd.config_manager_image, "default"),
            Field(DCM.reference, DCM.config_map),
        ):
            yield Edit("deviceconfig", wanted, cluster.pool_key("amd", "partition"))
    if naming := cluster.amd.resource_naming:
        origin = cluster.source["amd"]["resourceNaming"].key
        yield Edit("deviceconfig", Field(AMD.strategy_field, naming, undo=False), origin)
    yield from patches.tolerating(cluster, AMD, "deviceconfig")


def _profiles(cluster: Cluster) -> dict[str, list[tuple[Mode, int]]]:
    """Return the profiles by name. Whole GPUs have one too, so that a node can be unpartitioned."""
    partitions = []
    for pool in cluster.needing_configs("amd"):
        if pool.modes:
            partitions += [pool.modes, Partition((WHOLE,) * pool.gpus_per_node)]
    return {partition.derived_name: partition.runs for partition in partitions}


def outputs(cluster: Cluster) -> Iterator[Output]:
    patch = patches.of(cluster)["deviceconfig"]
    if wanted := _profiles(cluster):
        yield Output("configs/dcm.json", "amd/dcm.json.j2", {"profiles": sorted(wanted.items())}, Reader.AGENT)
    if cluster.has_agent and (patch.fields or wanted or cluster.amd.helm):
        context = {"amd": cluster.amd, "config_map": patch.value(DCM.reference), "patches": [patch]}
        yield Output("amd.yaml", "amd/objects.yaml.j2", context, Reader.ARGO_CD)


PART = Part(checks=(partitions_the_naming_cannot_advertise,), outputs=outputs, edits=edits)

"""Checks partitions against what AMD's device plugin can advertise."""

from collections.abc import Iterator

from ...inventory.sections import Part
from ...model.cluster import Cluster
from ...text.findings import Finding


def partitions_the_naming_cannot_advertise(cluster: Cluster) -> Iterator[Finding]:
    for pool in () if cluster.doubts.about("amd") else cluster.pools:
        if pool.partition and not pool.partition.uniform and pool.strategy == "single":
            yield Finding(
                "invalid-partition",
                pool.source["partition"].key,
                "under resource naming single, the device plugin exits on a node with several modes",
                "use one mode for all GPUs, or set `amd: {resourceNaming: mixed}`",
            )


PART = Part(checks=(partitions_the_naming_cannot_advertise,))

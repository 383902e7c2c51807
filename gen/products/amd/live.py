"""Verifies that gpugen's file of profiles holds what the pools' labels name."""

from collections.abc import Iterator

from ...core.refs import Ref
from ...core.vendors import DCM
from ...live import configs
from ...live.dump import Object
from ...live.part import Expected, Part
from ...model import Cluster


def expected(cluster: Cluster) -> Iterator[Expected]:
    if any(pool.partition for pool in cluster.pools):
        origin = cluster.pool_key("amd", "partition")
        yield Expected(Ref.config_map(DCM.config_map, cluster.amd.namespace), origin, _wrong_profiles)


def _wrong_profiles(cluster: Cluster, live: Object) -> list[str]:
    found = configs.dcm_profiles(live)
    wanted = {pool.partition.derived_name: pool.partition.gpus for pool in cluster.pools if pool.partition}
    return [n for n, gpus in wanted.items() if n not in found or found[n].modes(len(gpus)) != dict(enumerate(gpus))]


PART = Part(expected)

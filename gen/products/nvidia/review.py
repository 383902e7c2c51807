"""Verifies that gpugen's MIG and sharing files hold what the pools' labels name."""

from collections.abc import Iterator

from ...core.kube.documents import Ref
from ...core.vendors import MIG, SHARING
from ...model.cluster import Cluster, Pool
from ...observe import configs
from ...observe.dump import Object
from ...views.part import Expected, Part
from .render import needs_own_mig_file, sharing_configs


def expected(cluster: Cluster) -> Iterator[Expected]:
    namespace = cluster.nvidia.namespace
    if needs_own_mig_file(cluster):
        yield Expected(Ref.config_map(MIG.config_map, namespace), cluster.pool_key("nvidia", "mig"), _wrong_layouts)
    if sharing_configs(cluster):
        origin = cluster.pool_key("nvidia", "timeSlicing", "mps")
        yield Expected(Ref.config_map(SHARING.config_map, namespace), origin, _wrong_sharing)


def _wrong_layouts(cluster: Cluster, live: Object) -> list[str]:
    found = configs.mig_configs(live)

    def is_right(pool: Pool, name: str) -> bool:
        wanted = dict(enumerate(pool.mig.gpus if pool.mig else [None] * pool.gpus_per_node))
        return name in found and found[name].mixes(pool.gpu, pool.gpus_per_node) == wanted

    named = [(pool.layout_name, pool) for pool in cluster.pools_of("nvidia") if pool.layout_name]
    return [name for name, pool in named if not is_right(pool, name)]


def _wrong_sharing(cluster: Cluster, live: Object) -> list[str]:
    found = configs.sharing_configs(live)
    shared = [(pool.sharing_name, pool) for pool in cluster.pools if pool.sharing_name]
    return [name for name, pool in shared if name not in found or found[name].sharing(pool.devices) != {pool.sharing}]


PART = Part(expected=expected)

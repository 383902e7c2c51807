"""Verifies that gpugen's MIG and sharing files hold what the pools' labels name."""

from ...core.vendors import MIG, SHARING
from ...model.cluster import Cluster, Pool
from ...observe import configs
from ...observe.dump import Object
from ...views.part import Part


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


PART = Part(config_maps={MIG.reference: _wrong_layouts, SHARING.reference: _wrong_sharing})

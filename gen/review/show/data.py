"""The fleet as JSON, for scripts."""

import json
from collections.abc import Sequence

from ...model import Cluster, Pool
from . import phrases
from .capacity import Capacity, sizes


def render(clusters: Sequence[Cluster]) -> str:
    fleet = {"clusters": [_cluster(cluster) for cluster in clusters], "totals": _totals(Capacity.of_fleet(clusters))}
    return json.dumps(fleet, indent=2) + "\n"


def _cluster(cluster: Cluster) -> dict[str, object]:
    return {
        "name": cluster.name,
        "openshift": cluster.release,
        "pools": [_pool(cluster, pool) for pool in cluster.pools],
        "runtimes": [
            {"name": each.name, "displayName": each.display_name, "pools": each.pools, "maxGpus": each.max_gpus}
            for each in cluster.runtimes
        ],
        "totals": _totals(Capacity.of(cluster.pools)),
    }


def _pool(cluster: Cluster, pool: Pool) -> dict[str, object]:
    return {
        "name": pool.name,
        "gpu": pool.gpu.name,
        "gpusPerNode": pool.gpus_per_node,
        "nodes": pool.nodes,
        "selector": pool.selector,
        "nodeCount": pool.node_count,
        "labels": pool.labels,
        "taints": [taint.to_json() for taint in pool.taints],
        "resources": pool.resources,
        "devices": sizes(pool),
        "sharing": pool.sharing and {"method": pool.sharing.method, "replicas": pool.sharing.replicas},
        "runtimes": phrases.runtimes(cluster, pool),
    }


def _totals(capacity: Capacity) -> dict[str, object]:
    return {
        "nodes": capacity.nodes,
        "gpus": capacity.gpus,
        "resources": capacity.resources,
        "devices": [device._asdict() | {"count": number} for device, number in capacity.devices.items()],
        "uncountedPools": capacity.uncounted_pools,
    }

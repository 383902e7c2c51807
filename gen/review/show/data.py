"""The fleet as JSON, for scripts."""

import json
from collections.abc import Sequence

from ... import placement
from ...model import Cluster, Pool
from . import phrases
from .capacity import Capacity


def render(clusters: Sequence[Cluster]) -> str:
    fleet = {"clusters": [_cluster(cluster) for cluster in clusters], "totals": _totals(Capacity.of_fleet(clusters))}
    return json.dumps(fleet, indent=2) + "\n"


def _cluster(cluster: Cluster) -> dict[str, object]:
    listed = phrases.listings(cluster)
    return {
        "name": cluster.name,
        "openshift": cluster.release,
        "pools": [_pool(pool) | phrases.reaching(listed, pool) for pool in cluster.pools],
        **{key: listing.rows for key, listing in listed.items()},
        "totals": _totals(Capacity.of(cluster.pools)),
    }


def _pool(pool: Pool) -> dict[str, object]:
    return {
        "name": pool.name,
        "gpu": pool.gpu.name,
        "gpusPerNode": pool.gpus_per_node,
        "nodes": pool.nodes,
        "outOfService": pool.out_of_service,
        "selector": pool.selector,
        "machineSets": pool.machine_sets,
        "autoscale": pool.source.get("autoscale"),
        "nodeCount": pool.node_count,
        "labels": pool.labels,
        "taints": [taint.to_json() for taint in pool.taints],
        "resources": pool.resources,
        "devices": pool.sizes,
        "sharing": pool.sharing and {"method": pool.sharing.method, "replicas": pool.sharing.replicas},
        "pod": {
            "resources": {offer.resource: offer.device for offer in placement.offers(pool)},
            "nodeSelector": placement.node_selector(pool),
            "tolerations": placement.tolerations(pool),
        },
    }


def _totals(capacity: Capacity) -> dict[str, object]:
    return {
        "nodes": capacity.nodes,
        "gpus": capacity.gpus,
        "resources": capacity.resources,
        "devices": [device._asdict() | {"count": number} for device, number in capacity.devices.items()],
        "uncountedPools": capacity.uncounted_pools,
    }

"""What the terminal and the page both say about clusters and pools."""

from collections.abc import Mapping

from ...model import Cluster, Pool
from ...wording import count
from ..part import Listing, parts


def platform(cluster: Cluster) -> str:
    return f"OpenShift {cluster.release}" if cluster.release else "Kubernetes"


def hardware(pool: Pool) -> str:
    gpus = f"{pool.gpus_per_node} x {pool.gpu.name}"
    if pool.node_count is None:
        return f"any number of nodes with {gpus}"
    return f"{'about ' if pool.selector else ''}{count(pool.node_count, 'node')} with {gpus}"


def layout(pool: Pool) -> str:
    """How the GPUs are divided and shared."""
    if pool.mig:
        divided = f"MIG {pool.gpu.stock_name(pool.mig.uniform) or 'custom'}"
    else:
        divided = "whole GPUs" if pool.is_whole else str(pool.partition)
    return f"{divided}, {pool.sharing}" if pool.sharing else divided


def listings(cluster: Cluster) -> list[Listing]:
    return [part.listing(cluster) for part in parts().values() if part.listing]


def reaching(cluster: Cluster, pool: Pool) -> dict[str, list[str]]:
    """Return the names of what leads users to the pool, by the key of its listing."""
    return {key: [row["name"] for row in rows if pool.name in row["pools"]] for key, _, rows in listings(cluster)}


def pairs(labels: Mapping[str, str] | None) -> list[str]:
    return [f"{key}={value}" for key, value in (labels or {}).items()]

"""What the terminal and the page both say about clusters and pools."""

from collections.abc import Mapping

from ... import placement, products
from ...model import Cluster, Pool
from ...wording import count, pairs
from ..part import Lines, Listing, Part


def platform(cluster: Cluster) -> str:
    return f"OpenShift {cluster.release}" if cluster.release else "Kubernetes"


def hardware(pool: Pool) -> str:
    gpus = f"{pool.gpus_per_node} x {pool.gpu.name}"
    if pool.node_count is None:
        return f"any number of nodes with {gpus}"
    bound = "" if pool.is_listed else "about " if "expectedNodes" in pool.source else "up to "
    return f"{bound}{count(pool.node_count, 'node')} with {gpus}"


def machine_sets(pool: Pool) -> list[str]:
    limits = pool.source.get("autoscale")
    return [f"{name} ({limits['min']} to {limits['max']})" if limits else name for name in pool.machine_sets]


def layout(pool: Pool) -> str:
    """Return how the GPUs are divided and shared."""
    if pool.mig:
        divided = f"MIG {pool.gpu.stock_name(pool.mig.uniform) or 'custom'}"
    else:
        divided = "whole GPUs" if pool.is_whole else str(pool.partition)
    return f"{divided}, {pool.sharing}" if pool.sharing else divided


def listings(cluster: Cluster) -> dict[str, Listing]:
    """Return the cluster's queues, profiles and other listings by caption. Only products in use are loaded."""
    used: dict[str, Part] = products.parts("review", cluster.products)
    found = {products.PRODUCTS[name].listing: part.listing(cluster) for name, part in used.items() if part.listing}
    return {product.listing: Listing({}, []) for product in products.PRODUCTS.values() if product.listing} | found


def reaching(listed: Mapping[str, Listing], pool: Pool) -> dict[str, list[str]]:
    """Return the names of the queues, profiles and so on that use the pool, by the caption of their listing."""
    return {key: [row["name"] for row in rows if pool.name in row["pools"]] for key, (_, rows) in listed.items()}


def lines(value: object) -> list[str]:
    """Return a field of a listing's row as lines of text."""
    return value if isinstance(value, Lines) else [_text(value)]


def _text(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list | tuple):
        return ", ".join(map(_text, value))
    return "" if value is None else f"{value:,}" if isinstance(value, int) else str(value)


def selected(pool: Pool) -> list[str]:
    return pairs(placement.node_selector(pool))


def tolerated(pool: Pool) -> list[str]:
    return [f"{each['key']}:{each['effect']}" for each in placement.tolerations(pool)]

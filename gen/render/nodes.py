"""Renders the pools: who belongs to them, and the labels and taints that they get."""

from collections.abc import Iterator
from typing import Any

from ..core.kube import names
from ..model.cluster import Cluster, Pool, once_per_cluster
from ..model.part import Output, Reader
from ..text import limits

# What a name costs in a ConfigMap beyond its letters: indent, escaped quotes, comma and newline.
_BYTES_PER_NAME = 12
_INLINE_BYTES = 130_000
_BYTES_PER_POOL = 1_000


def inline_bytes(cluster: Cluster) -> int:
    """Return what the node names add to the desired state's ConfigMap, or 0 if they need their own ConfigMaps."""
    size = sum(sum(map(len, pool.nodes)) + _BYTES_PER_NAME * len(pool.nodes) for pool in cluster.pools)
    room = min(_INLINE_BYTES, limits.CONFIG_MAP_BYTES - _BYTES_PER_POOL * len(cluster.pools))
    return size if size <= room else 0


@once_per_cluster
def member_parts(cluster: Cluster) -> dict[str, dict[str, list[str]]]:
    """Return the node names by ConfigMap and pool, if they do not fit in the desired state's ConfigMap."""
    if inline_bytes(cluster):
        return {}
    parts: list[dict[str, list[str]]] = []
    room = 0
    for pool in cluster.pools:
        for name in pool.nodes:
            if room <= 0:
                parts.append({})
                room = limits.CONFIG_MAP_BYTES
            if pool.name not in parts[-1]:
                room -= len(pool.name) + 2 * _BYTES_PER_NAME
            parts[-1].setdefault(pool.name, []).append(name)
            room -= len(name) + _BYTES_PER_NAME
    return {f"{names.MEMBERS}-{number}": part for number, part in enumerate(parts, 1)}


def member_digests(cluster: Cluster) -> dict[str, str]:
    """Return a digest of each ConfigMap of node names.

    Mounts refresh one by one, so the agent uses these to check that each belongs to its desired state.
    """
    parts = member_parts(cluster)
    if not parts:
        return {}
    from ..core.desired import members_digest  # few clusters need it, and it is slow to import

    return {name: members_digest(part) for name, part in parts.items()}


def hardware(pool: Pool) -> dict[str, Any]:
    """Return what the agent needs in order to tell whether a node has this pool's layout."""
    shape = None
    if pool.modes and pool.modes.uniform:
        shape = pool.modes.uniform.label
    elif pool.mig and pool.mig.instances and pool.strategy == "single":
        shape = next(iter(pool.mig.instances)).name
    return {
        "vendor": pool.vendor,
        "gpu": pool.gpu.name,
        "gpus": pool.gpus_per_node,
        "products": pool.gpu.products,
        "pciIds": pool.gpu.pci_ids,
        "layout": pool.layout_name,
        "whole": pool.is_whole,
        "devices": pool.devices,
        "shape": shape,
        "evident": _is_evident(pool),
        "aliases": pool.config_aliases,
        "drivers": pool.gpu.drivers._asdict(),
        **({"describeOnly": True} if pool.describe_only else {}),
    }


def _is_evident(pool: Pool) -> bool:
    """Return whether a node's advertised totals prove this layout. An unlabelled node then needs no drain."""
    if pool.mig:
        filled = [{profile: profile.max_count * pool.gpus_per_node} for profile in pool.mig.instances]
        return pool.gpus_per_node == 1 or pool.mig.instances in filled
    return pool.is_whole or bool(pool.modes and pool.modes.uniform and pool.strategy == "mixed")


def outputs(cluster: Cluster) -> Iterator[Output]:
    parts = member_parts(cluster)
    for pool in cluster.pools:
        context = {
            "pool": pool,
            "nodes": () if parts else pool.nodes,
            "taints": [taint.to_json() for taint in pool.taints],
            "hardware": hardware(pool),
        }
        yield Output(f"nodes/{pool.name}.json", "nodes/pool.json.j2", context, Reader.AGENT)
    for number, (name, part) in enumerate(parts.items(), 1):
        yield Output(f"members/{number}.json", "nodes/members.json.j2", {"members": part}, Reader.AGENT, name)

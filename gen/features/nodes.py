"""Pools: who belongs to them, and the labels and taints that they get."""

import itertools
import re
from collections.abc import Iterator
from typing import Any

from .. import limits
from ..core import names
from ..core.desired import members_digest
from ..findings import Finding
from ..model import Cluster, Pool
from .output import Output, Reader

# What a name costs in a ConfigMap beyond its letters: indent, escaped quotes, comma and newline.
_BYTES_PER_NAME = 12
_INLINE_BYTES = 130_000
_BYTES_PER_POOL = 1_000
_REWRITTEN = re.compile(r"nvidia\.com/(gpu\.(product|count|memory|replicas|sharing-strategy)|mig-.*|mps\.capable)")
_REWRITTEN_BY_AMD = re.compile(r"(beta\.)?amd\.com/gpu\.(vram|cu-count|simd-count|compute-memory-partition).*")
_STEERING = (names.POOL_LABEL, names.SHARING_LABEL, *names.LAYOUT_LABELS.values(), *names.STATE_LABELS.values())


def overlapping_selectors(cluster: Cluster) -> Iterator[Finding]:
    selecting = [(pool, pool.selector.items()) for pool in cluster.pools if pool.selector]
    selecting = [pair for pair in selecting if not cluster.doubts.about("pools", pair[0].name, "selector")]
    reported: set[str] = set()
    for (wide, fewer), (narrow, more) in itertools.permutations(reversed(selecting), 2):
        if fewer <= more and reported.isdisjoint((wide.name, narrow.name)):
            reported.add(wide.name)
            yield Finding(
                "overlapping-selectors",
                wide.source["selector"].key,
                f"pool {wide.name} also selects every node of pool {narrow.name}",
                "give both selectors a label whose values differ",
                also=narrow.source["selector"].key,
            )


def unstable_selectors(cluster: Cluster) -> Iterator[Finding]:
    for pool in cluster.pools:
        divided = pool.sharing or (pool.mig and pool.strategy == "single")
        for key, value in (pool.selector or {}).items():
            if (
                key in _STEERING
                or pool.user_labels.get(key, value) != value
                or (divided and _REWRITTEN.fullmatch(key))
                or (not pool.is_whole and _REWRITTEN_BY_AMD.fullmatch(key))
            ):
                yield Finding(
                    "unstable-selector",
                    pool.source["selector"][key].key,
                    f"setting a node up for pool {pool.name} changes its label {key}",
                    "select by something fixed, such as node.kubernetes.io/instance-type",
                )


def misleading_aliases(cluster: Cluster) -> Iterator[Finding]:
    meanings: dict[str, Pool] = {}
    for pool in cluster.pools:
        if cluster.doubts.about_setup(pool.name):
            continue
        stock = {names.MIG_DISABLED, *pool.gpu.mig.stock} if pool.gpu.mig else set()
        for alias in pool.source["configAliases"]:
            other = meanings.setdefault(alias.data, pool)
            if alias.data in stock - {pool.layout_name}:
                message = f"{alias.data} is NVIDIA's name for another layout than this pool's"
            elif pool.layout_name != other.layout_name and (not pool.sharing or pool.sharing != other.sharing):
                message = f"{alias.data} already stands for the layout of pool {other.name}, which differs"
            else:
                continue
            yield Finding("invalid-alias", alias.position, message, "remove it; its nodes are then drained first")


def names_that_differ_in_case(cluster: Cluster) -> Iterator[Finding]:
    """Each name becomes a file, and macOS and Windows would keep only one of the two."""
    source = cluster.source
    for section in (source["pools"], source["cloudPak"]["runtimes"], source["conductor"]["services"]):
        seen: dict[str, str] = {}
        for name, value in section.items():
            if (other := seen.setdefault(name.lower(), name)) != name:
                yield Finding("invalid-name", value.key, f"{name} differs from {other} only in case", "rename one")


def noexecute_taints(cluster: Cluster) -> Iterator[Finding]:
    for pool in cluster.pools:
        if evicting := [str(taint) for taint in pool.taints if taint.evicts]:
            yield Finding(
                "noexecute-taint",
                pool.source["taints"].key,
                f"{', '.join(evicting)} evicts Node Feature Discovery and other DaemonSets unless they tolerate it",
                "use NoSchedule; or add the toleration to NFD, storage, logging and DNS, and waive this rule",
                pool=pool.name,
            )


CHECKS = (overlapping_selectors, unstable_selectors, misleading_aliases, names_that_differ_in_case, noexecute_taints)


def inline_bytes(cluster: Cluster) -> int:
    """What the node names add to the plan's ConfigMap: nothing, once they need ConfigMaps of their own."""
    size = sum(sum(map(len, pool.nodes)) + _BYTES_PER_NAME * len(pool.nodes) for pool in cluster.pools)
    room = min(_INLINE_BYTES, limits.CONFIG_MAP_BYTES - _BYTES_PER_POOL * len(cluster.pools))
    return size if size <= room else 0


def member_parts(cluster: Cluster) -> dict[str, dict[str, list[str]]]:
    """Node names by ConfigMap and pool, where there are too many for the plan's own ConfigMap."""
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
    """Mounts refresh one by one, so the plan says which members belong to it."""
    return {name: members_digest(part) for name, part in member_parts(cluster).items()}


def hardware(pool: Pool) -> dict[str, Any]:
    """What the agent needs in order to tell whether a node has this pool's layout."""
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
        "layout": pool.layout_name,
        "whole": pool.is_whole,
        "devices": pool.devices,
        "shape": shape,
        "evident": _is_evident(pool),
        "aliases": pool.config_aliases,
    }


def _is_evident(pool: Pool) -> bool:
    """Whether a node's totals leave only this layout, so that an unlabelled node can be adopted without a drain."""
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

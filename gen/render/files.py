"""Lists the files of a cluster's overlay: the pools', the products', the agent's own, and the kustomization."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from ..core.kube import names
from ..core.kube.taints import HOLD_TAINT
from ..core.vendors import CONFIG_FILES
from ..model.cluster import Cluster, Pool, once_per_cluster
from ..model.part import Output, Reader, parts
from ..text import limits
from ..text.wording import qualified
from . import patches

_LISTED_CHARACTERS = 100_000
"""An object's annotations hold 256 KiB, and client-side apply stores a second copy of each among them."""
# What a name costs in a ConfigMap beyond its letters: indent, escaped quotes, comma and newline.
_BYTES_PER_NAME = 12
_INLINE_BYTES = 130_000
_BYTES_PER_POOL = 1_000


def of(cluster: Cluster) -> list[Output]:
    files = [*_of_pools(cluster), *of_products(cluster)]
    files += _agent(cluster, next((file.secret for file in files if file.secret), None))
    return [*files, _kustomization(files)]


@once_per_cluster
def of_products(cluster: Cluster) -> list[Output]:
    return [
        *(file for part in parts(cluster) for file in part.outputs(cluster)),
        *_rights(cluster),
        *patches.outputs(cluster),
    ]


def for_agent(cluster: Cluster) -> list[Output]:
    return [file for file in of(cluster) if Reader.AGENT in file.reader]


def _of_pools(cluster: Cluster) -> Iterator[Output]:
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


def _rights(cluster: Cluster) -> Iterator[Output]:
    """Yield OpenShift GitOps' role for each product.

    A single role would lose its rights to a removed section's objects before they were pruned.
    """
    for name in cluster.sections:
        kinds = cluster.products[name].managed
        if kinds and cluster.openshift:
            context = {"product": name, "kinds": kinds}
            yield Output(f"rights/{name}.yaml", "argocd/rights.yaml.j2", context, Reader.ARGO_CD)


def _agent(cluster: Cluster, secret: str | None) -> Iterator[Output]:
    context = {
        "members": _member_digests(cluster),
        "credentials": secret,
        "config_maps": [file.config_map for file in CONFIG_FILES],
        "patches": [patch for patch in patches.of(cluster).values() if not patch.ref.namespace],
    }
    yield Output("agent.json", "agent/settings.json.j2", context, Reader.AGENT)
    yield Output("agent.yaml", "agent/objects.yaml.j2", context, Reader.ARGO_CD)
    of_deployment = context | {
        "objects": _objects(cluster),
        "hold_taint": HOLD_TAINT.to_json(),
        "taint_keys": _taint_keys(cluster),
    }
    yield Output("deployment.yaml", "agent/deployment.yaml.j2", of_deployment, Reader.ARGO_CD)


def _taint_keys(cluster: Cluster) -> list[str]:
    """Return the keys of the taints that the agent sets or removes. Its pod must be able to start under either.

    One that has left the inventory is unknown. For a lone node, which the pod cannot avoid, the usual ones are added.
    """
    keys = {taint.key for pool in cluster.pools for taint in pool.taints}
    removed = {identity.rpartition(":")[0] for pool in cluster.pools for identity in pool.remove.taints}
    if all(pool.nodes for pool in cluster.pools) and sum(len(pool.nodes) for pool in cluster.pools) <= 1:
        keys |= {names.NVIDIA_GPU, names.AMD_GPU}
    return sorted(keys | removed)


def _objects(cluster: Cluster) -> list[str]:
    """Return the products' objects, for `status`, which has no checkout. Of very many, the first must do."""
    refs = sorted((ref for file in of_products(cluster) for ref in file.objects), key=lambda ref: bool(ref.namespace))
    lines = [f"{ref.kind} {qualified(ref.namespace, ref.name)}" for ref in refs]
    sizes = itertools.accumulate(map(len, lines))
    return [line for line, size in zip(lines, sizes, strict=True) if size <= _LISTED_CHARACTERS]


def _kustomization(files: Sequence[Output]) -> Output:
    config_maps: dict[str, list[str]] = {names.PLAN: []}
    for file in sorted(files, key=lambda file: file.path):
        if Reader.AGENT in file.reader:
            key = file.path.replace("/", ".")
            config_maps.setdefault(file.config_map or names.PLAN, []).append(f"{key}={file.path}")
    resources = sorted(file.path for file in files if Reader.ARGO_CD in file.reader)
    context = {"resources": resources, "config_maps": config_maps}
    return Output("kustomization.yaml", "agent/kustomization.yaml.j2", context, Reader.PEOPLE)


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


def _member_digests(cluster: Cluster) -> dict[str, str]:
    """Return a digest of each ConfigMap of node names.

    Mounts refresh one by one, so the agent uses these to check that each belongs to its desired state.
    """
    parts = member_parts(cluster)
    if not parts:
        return {}
    from ..core.desired import members_digest  # few clusters need it, and it is slow to import

    return {name: members_digest(part) for name, part in parts.items()}

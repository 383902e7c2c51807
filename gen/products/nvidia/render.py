"""Renders mig-parted's and the device plugin's configs, and the ClusterPolicy's fields."""

import functools
from collections.abc import Iterator
from typing import Any

from ...core.kube import names
from ...core.kube.patches import Field
from ...core.vendors import MIG, NVIDIA, SHARING
from ...model.cluster import Cluster
from ...model.hardware.catalog import Catalog, GpuModel
from ...model.hardware.mig import Mix
from ...render import patches
from ...render.part import Edit, Output, Part, Reader, tolerating
from .inventory import stock_pools


def needs_own_mig_file(cluster: Cluster) -> bool:
    """Return whether some layout is missing from NVIDIA's built-in file, or wrong in it."""
    pools = cluster.needing_configs("nvidia")
    return any(pool.gpu.stock_name(pool.mig.uniform) in (None, *pool.gpu.stock_gaps) for pool in pools if pool.mig)


def mig_configs(cluster: Cluster) -> dict[str, list[dict[str, Any]]]:
    """Return mig-parted's configs. A custom file replaces the built-in one, so the stock names are included."""
    pools = cluster.needing_configs("nvidia")
    models = tuple({pool.gpu.name: pool.gpu for pool in pools if pool.gpu.mig}.values())
    if not models:
        return {}
    users = {(pool.layout_name, pool.gpu.name): pool.gpu for pool in stock_pools(cluster)}
    configs = {names.MIG_DISABLED: [_entry("all", None)]}
    for name in sorted({name for model in models if model.mig for name in model.mig.stock}):
        # Where models share a PCI id, the name gets the meaning that a pool uses.
        first = tuple(user for (used, _), user in users.items() if used == name)
        if entries := _stock_config(name, first + models, cluster.catalog):
            configs[name] = entries
    for pool in pools:
        if pool.mig and not pool.gpu.stock_name(pool.mig.uniform):
            groups = pool.mig.groups.items()
            configs[pool.mig.derived_name] = [_entry("all" if len(groups) == 1 else gpus, mix) for mix, gpus in groups]
    return configs


@functools.lru_cache(maxsize=1024)
def _stock_config(name: str, models: tuple[GpuModel, ...], catalog: Catalog) -> list[dict[str, Any]]:
    """Return a stock name's entries. They cover the whole catalogue, for the sake of nodes in no pool."""
    meanings: dict[str, Mix] = {}
    for model in (*models, *catalog):
        stock = model.mig.stock.get(name) if model.mig else None
        if stock:
            for pci_id in model.pci_ids:
                meanings.setdefault(pci_id, stock)
    filters: dict[Mix, list[str]] = {}
    for pci_id, mix in sorted(meanings.items()):
        filters.setdefault(mix, []).append(f"0x{pci_id}10DE")
    return [_entry("all", mix, ids if len(filters) > 1 else None) for mix, ids in filters.items()]


def _entry(devices: str | list[int], mix: Mix | None, device_filter: list[str] | None = None) -> dict[str, Any]:
    entry: dict[str, Any] = {"device-filter": device_filter} if device_filter else {}
    entry |= {"devices": devices, "mig-enabled": mix is not None}
    return entry | ({"mig-devices": mix.slices} if mix is not None else {})


def sharing_configs(cluster: Cluster) -> dict[str, dict[str, Any]]:
    shared = [(pool.sharing, pool.devices) for pool in cluster.needing_configs("nvidia") if pool.sharing]
    return dict(sorted({sharing.derived_name(devices): sharing.config(devices) for sharing, devices in shared}.items()))


def edits(cluster: Cluster) -> Iterator[Edit]:
    if cluster.only_describes("nvidia"):
        return
    yield from tolerating(cluster, NVIDIA, "clusterpolicy")
    if strategy := cluster.nvidia.mig_strategy:
        origin = cluster.source["nvidia"]["migStrategy"].key
        yield Edit("clusterpolicy", Field(NVIDIA.strategy_field, strategy, undo=False), origin)
    if needs_own_mig_file(cluster):
        origin = cluster.pool_key("nvidia", "mig")
        yield Edit("clusterpolicy", Field(MIG.reference, MIG.config_map), origin)
        # Left out, `default` becomes all-disabled, and the operator tears MIG down on every unlabelled node.
        # Helm's values say so too, but a chart before 25.10 drops an empty value, so the agent cannot wait for it.
        if not cluster.nvidia.helm:
            yield Edit("clusterpolicy", Field(("spec", "migManager", "config", "default"), "", undo=False), origin)
    if sharing_configs(cluster):
        origin = cluster.pool_key("nvidia", "timeSlicing", "mps")
        yield Edit("clusterpolicy", Field(SHARING.reference, SHARING.config_map), origin)


def outputs(cluster: Cluster) -> Iterator[Output]:
    # Rendered for stock layouts too: the operator may still read gpugen's file from an earlier sync.
    if configs := mig_configs(cluster):
        yield Output("configs/mig.json", "nvidia/mig.json.j2", {"configs": configs}, Reader.AGENT)
    if shared := sharing_configs(cluster):
        yield Output("configs/sharing.json", "nvidia/sharing.json.j2", {"configs": shared}, Reader.AGENT)
    kept = [names.MIG_CONFIG_MAP] * needs_own_mig_file(cluster) + [names.SHARING_CONFIG_MAP] * bool(shared)
    reads_configs = any(pool.mig for pool in cluster.configured("nvidia"))
    if cluster.has_agent and (kept or reads_configs):
        context = {"namespace": cluster.nvidia.namespace, "config_maps": kept, "reads_configs": reads_configs}
        yield Output("nvidia.yaml", "nvidia/objects.yaml.j2", context, Reader.ARGO_CD)
    patch = patches.of(cluster)["clusterpolicy"]
    if patch.ref.namespace and cluster.has_agent:  # the bare plugin's DaemonSet
        yield Output("nvidia-plugin.yaml", "nvidia/plugin.yaml.j2", {"patches": [patch]}, Reader.ARGO_CD)


PART = Part(outputs, edits)

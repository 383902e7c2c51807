"""NVIDIA's GPU operator: MIG layouts, sharing, and the ClusterPolicy that points at both."""

from collections.abc import Iterator
from typing import Any

from ..core import names
from ..core.taints import NVIDIA_TAINT, tolerations_for, untolerated
from ..findings import Finding
from ..hardware.mig import Mix
from ..model import Cluster, Pool
from . import monitoring, patches
from .output import Output, Reader


def layouts_the_strategy_cannot_advertise(cluster: Cluster) -> Iterator[Finding]:
    for pool in cluster.pools:
        if pool.mig and pool.strategy == "single" and pool.mig.not_single and not cluster.doubts.about("nvidia"):
            yield Finding(
                "mig-strategy",
                pool.source["mig"].key,
                f"strategy single cannot advertise pool {pool.name}, as {pool.mig.not_single}: it would offer no GPUs",
                "use one profile on every GPU, or set `nvidia: {migStrategy: mixed}`",
            )


def sharing_the_plugin_refuses(cluster: Cluster) -> Iterator[Finding]:
    for pool in cluster.pools:
        if not pool.sharing or cluster.doubts.about("pools", pool.name, "gpu"):
            continue
        cure = "use `timeSlicing`"
        if pool.vendor != "nvidia":
            message, cure = f"{pool.gpu.name} cannot be shared by NVIDIA's device plugin", "use `partition`"
        elif not pool.sharing.is_mps:
            if pool.devices or not pool.mig:
                continue
            message, cure = "this layout has no devices to share", "remove `timeSlicing`"
        elif pool.mig:
            message = "MPS works on whole GPUs only, not on MIG instances"
        elif pool.strategy == "mixed":
            message = "the device plugin refuses MPS under strategy mixed, even on nodes without MIG"
        elif pool.sharing.replicas > pool.gpu.mps_replicas:
            message = f"{pool.gpu.name} takes at most {pool.gpu.mps_replicas} MPS replicas"
            cure = "lower the number, or use `timeSlicing`"
        else:
            continue
        yield Finding("invalid-sharing", pool.source[pool.sharing.method].key, message, cure)


def stock_names_with_two_meanings(cluster: Cluster) -> Iterator[Finding]:
    """mig-parted tells models apart by PCI id alone, and two models can share one."""
    first: dict[tuple[str | None, str], Pool] = {}
    for pool in _stock_pools(cluster):
        rivals = (first.setdefault((pool.layout_name, pci_id), pool) for pci_id in pool.gpu.pci_ids)
        if other := next((rival for rival in rivals if _mix(rival) != _mix(pool)), None):
            yield Finding(
                "invalid-catalog",
                pool.source["mig"].key,
                f"{pool.layout_name} means other slices on {other.gpu.name}, which has the PCI id of {pool.gpu.name}",
                f"add `catalog: {{{pool.gpu.name}: {{pciIds: []}}}}`, which gives its layouts names of their own",
                also=other.source["mig"].key,
            )


CHECKS = (layouts_the_strategy_cannot_advertise, sharing_the_plugin_refuses, stock_names_with_two_meanings)


def _stock_pools(cluster: Cluster) -> list[Pool]:
    return [pool for pool in cluster.pools if pool.mig and pool.gpu.stock_name(pool.mig.uniform)]


def _mix(pool: Pool) -> Mix | None:
    return pool.mig.uniform if pool.mig else None


def needs_own_mig_file(cluster: Cluster) -> bool:
    """Whether some layout is missing from NVIDIA's built-in file, or wrong in it."""
    return any(
        pool.gpu.stock_name(pool.mig.uniform) in (None, *pool.gpu.stock_gaps) for pool in cluster.pools if pool.mig
    )


def mig_configs(cluster: Cluster) -> dict[str, list[dict[str, Any]]]:
    """mig-parted's configs. A custom file replaces the built-in one, so the stock names come along."""
    models = list({pool.gpu.name: pool.gpu for pool in cluster.pools if pool.gpu.mig}.values())
    if not models:
        return {}
    # Where models share a PCI id, the one whose pool uses a name has the first say. The rest of the catalogue follows,
    # so that a stock name keeps its meaning on nodes outside the inventory.
    users = {(pool.layout_name, pool.gpu.name): pool.gpu for pool in _stock_pools(cluster)}
    configs = {names.MIG_DISABLED: [_entry("all", None)]}
    for name in sorted({name for model in models if model.mig for name in model.mig.stock}):
        meanings: dict[str, Mix] = {}
        for model in (*(user for (used, _), user in users.items() if used == name), *models, *cluster.catalog):
            if model.mig and (stock := model.mig.stock.get(name)):
                for pci_id in model.pci_ids:
                    meanings.setdefault(pci_id, stock)
        filters: dict[Mix, list[str]] = {}
        for pci_id, mix in sorted(meanings.items()):
            filters.setdefault(mix, []).append(f"0x{pci_id}10DE")
        if filters:
            configs[name] = [_entry("all", mix, ids if len(filters) > 1 else None) for mix, ids in filters.items()]
    for pool in cluster.pools:
        if pool.mig and not pool.gpu.stock_name(pool.mig.uniform):
            groups = pool.mig.groups.items()
            configs[pool.mig.derived_name] = [_entry("all" if len(groups) == 1 else gpus, mix) for mix, gpus in groups]
    return configs


def _entry(devices: str | list[int], mix: Mix | None, device_filter: list[str] | None = None) -> dict[str, Any]:
    entry: dict[str, Any] = {"device-filter": device_filter} if device_filter else {}
    entry |= {"devices": devices, "mig-enabled": mix is not None}
    return entry | ({"mig-devices": mix.slices} if mix is not None else {})


def sharing_configs(cluster: Cluster) -> dict[str, dict[str, Any]]:
    shared = [(pool.sharing, pool.devices) for pool in cluster.pools if pool.sharing]
    return dict(sorted({sharing.derived_name(devices): sharing.config(devices) for sharing, devices in shared}.items()))


def cluster_policy(cluster: Cluster) -> patches.Patch:
    fields: dict[str, Any] = {}
    taints = [taint for pool in cluster.pools_of("nvidia") for taint in pool.taints]
    if custom := untolerated(taints, [NVIDIA_TAINT.toleration]):
        # A list of one's own replaces the operands' built-in toleration.
        fields["daemonsets.tolerations"] = [NVIDIA_TAINT.toleration, *tolerations_for(custom)]
    if cluster.nvidia.mig_strategy:
        fields["mig.strategy"] = cluster.nvidia.mig_strategy
    if needs_own_mig_file(cluster):
        # Left out, `default` becomes all-disabled, and the operator tears MIG down on every unlabelled node.
        fields |= {"migManager.config.name": names.MIG_CONFIG_MAP, "migManager.config.default": ""}
    if any(pool.sharing for pool in cluster.pools):
        fields["devicePlugin.config.name"] = names.SHARING_CONFIG_MAP
    fields |= monitoring.cluster_policy_fields(cluster)
    return patches.Patch(
        "clusterPolicy", "nvidia.com/v1", "ClusterPolicy", {"name": cluster.nvidia.cluster_policy}, fields
    )


def outputs(cluster: Cluster) -> Iterator[Output]:
    yield from patches.outputs(cluster, cluster_policy(cluster))
    # Rendered for stock layouts too: the operator may still read gpugen's file from an earlier plan.
    if configs := mig_configs(cluster):
        yield Output("configs/mig.json", "nvidia/mig.json.j2", {"configs": configs}, Reader.AGENT)
    if shared := sharing_configs(cluster):
        yield Output("configs/sharing.json", "nvidia/sharing.json.j2", {"configs": shared}, Reader.AGENT)
    kept = [names.MIG_CONFIG_MAP] * needs_own_mig_file(cluster) + [names.SHARING_CONFIG_MAP] * bool(shared)
    reads_configs = any(pool.mig for pool in cluster.pools)
    if kept or reads_configs:
        context = {"namespace": cluster.nvidia.namespace, "config_maps": kept, "reads_configs": reads_configs}
        yield Output("nvidia.yaml", "nvidia/objects.yaml.j2", context, Reader.ARGO_CD)

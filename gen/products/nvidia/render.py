"""Checks layouts and sharing against what NVIDIA's operator can do, and renders its configs and its fields."""

import functools
from collections.abc import Iterator
from typing import Any

from ...core.kube import names
from ...core.kube.patches import Field
from ...core.vendors import MIG, NVIDIA, SHARING, switches
from ...core.vendors.nvidia import stopping
from ...model.charts import OPERATOR, PLUGIN
from ...model.cluster import Cluster, Pool
from ...model.hardware.catalog import Catalog, GpuModel
from ...model.hardware.configs import Sharing
from ...model.hardware.mig import MigLayout, Mix
from ...model.part import Edit, Output, Part, Reader
from ...render import patches
from ...text.findings import Finding
from ...text.wording import listing


def layouts_the_strategy_cannot_advertise(cluster: Cluster) -> Iterator[Finding]:
    for pool in cluster.pools:
        if not pool.mig or cluster.doubts.about("nvidia"):
            continue
        position = pool.source["mig"].key
        if cluster.nvidia.mig_strategy == "none" and not pool.describe_only:
            yield Finding(
                "mig-strategy",
                position,
                f"strategy none advertises no MIG instance, so pool {pool.name} would offer nothing that a pod can use",
                f"set `nvidia: {{migStrategy: {'mixed' if pool.mig.not_single else 'single'}}}`, or remove `mig`",
                also=cluster.source["nvidia"]["migStrategy"].key,
            )
        elif pool.strategy == "single" and pool.mig.not_single:
            cause = pool.mig.not_single
            message = f"strategy single cannot advertise pool {pool.name}, as {cause}: it would offer no GPUs"
            cure = "use one profile on every GPU, or set `nvidia: {migStrategy: mixed}`"
            yield Finding("mig-strategy", position, message, cure)


def sharing_the_plugin_refuses(cluster: Cluster) -> Iterator[Finding]:
    for pool in cluster.pools:
        if not pool.sharing or cluster.doubts.about("pools", pool.name, "gpu"):
            continue
        if problem := _sharing_problem(pool, pool.sharing):
            yield Finding("invalid-sharing", pool.source[pool.sharing.method].key, *problem)


def _sharing_problem(pool: Pool, sharing: Sharing) -> tuple[str, str] | None:
    """Return why the device plugin cannot share the pool's GPUs in this way, and the cure."""
    if pool.vendor != "nvidia":
        return f"{pool.gpu.name} cannot be shared by NVIDIA's device plugin", "use `partition`"
    if pool.describe_only:  # another device plugin has other limits
        return None
    if not sharing.is_mps:
        is_empty = pool.mig and not pool.devices
        return ("this layout has no devices to share", "remove `timeSlicing`") if is_empty else None
    cure = "use `timeSlicing`"
    if pool.mig:
        return "MPS works on whole GPUs only, not on MIG instances", cure
    if pool.strategy == "mixed":
        return "the device plugin refuses MPS under strategy mixed, even on nodes without MIG", cure
    if sharing.replicas > pool.gpu.mps_replicas:
        return f"{pool.gpu.name} takes at most {pool.gpu.mps_replicas} MPS replicas", f"lower the number, or {cure}"
    return None


def stock_names_with_two_meanings(cluster: Cluster) -> Iterator[Finding]:
    """Find a stock name that means two layouts on models with one PCI id, which mig-parted cannot tell apart."""
    first: dict[tuple[str, str], tuple[Pool, MigLayout]] = {}
    for pool, layout in _layouts(cluster):
        name = pool.gpu.stock_name(layout.uniform)
        if not name:
            continue
        earlier = (first.setdefault((name, pci_id), (pool, layout)) for pci_id in pool.gpu.pci_ids)
        if other := next((each for each, its_layout in earlier if its_layout.uniform != layout.uniform), None):
            message = f"{name} means other slices on {other.gpu.name}, which has the PCI id of {pool.gpu.name}"
            cure = f"add `catalog: {{{pool.gpu.name}: {{pciIds: []}}}}`, which gives its layouts names of their own"
            yield Finding("invalid-catalog", pool.source["mig"].key, message, cure, also=other.source["mig"].key)


def taints_that_keep_nfd_off(cluster: Cluster) -> Iterator[Finding]:
    """Find a taint that the NFD of the operator's Helm chart does not tolerate. OpenShift's own tolerates them all."""
    if cluster.nvidia.helm or cluster.nvidia.cluster_policy != OPERATOR.object_name or "openshift" in cluster.source:
        return
    for pool in cluster.configured("nvidia"):
        if taints := [taint for taint in pool.taints if taint.effect == "NoSchedule" and taint.key != "nvidia.com/gpu"]:
            yield Finding(
                "nfd-taint",
                pool.source["taints"].key,
                f"the Helm chart's Node Feature Discovery does not tolerate {listing(map(str, taints))}, so the agent "
                "will refuse the sync",
                "set `nvidia: {helm: true}`, whose values add the toleration; or use the key nvidia.com/gpu",
                pool=pool.name,
            )


def layouts_without_mig_manager(cluster: Cluster) -> Iterator[Finding]:
    """Find a layout that nothing would apply, as the bare device plugin comes without mig-manager."""
    for pool in cluster.pools:
        if pool.mig and not (pool.has_mig_manager or pool.describe_only):
            message = f"the chart {PLUGIN.name} has no mig-manager, so nothing would divide these GPUs"
            cure = "divide them yourself and add `describeOnly: true`, or install the GPU operator"
            yield Finding("needs-operator", pool.source["mig"].key, message, cure)


def labels_that_stop_an_operand(cluster: Cluster) -> Iterator[Finding]:
    """Find a pool that divides or shares its GPUs, while one of its labels turns off the pod that would do it."""
    for pool in cluster.configured("nvidia"):
        needs = dict.fromkeys(switches.FOR_MIG, "mig") if pool.mig else {}
        if pool.sharing:
            needs |= dict.fromkeys((names.PLUGIN_LABEL, switches.VALIDATOR), pool.sharing.method)
        for operand, setting in needs.items():
            if keys := stopping(pool.user_labels, operand):
                key, pod = keys[0], operand.removeprefix(names.DEPLOY_PREFIX)
                message = f"with {key}={pool.user_labels[key]}, no {pod} runs, which `{setting}` needs"
                cure = f"remove the label, or `{setting}`"
                yield Finding("invalid-label", pool.source["labels"][key].key, message, cure)
                break


def driver_settings_that_would_not_install(cluster: Cluster) -> Iterator[Finding]:
    settings = cluster.source["nvidia"]["driver"]
    if "version" in settings:
        message = "`nvidia.driver` holds what all drivers share, and no version"
        yield Finding("invalid-driver", settings["version"].key, message, "write it as each pool's `driver`")
    if settings.get("usePrecompiled"):
        message = "gpugen installs no precompiled driver, which takes a branch and no version"
        yield Finding("invalid-driver", settings["usePrecompiled"].key, message, "set it to false, or remove `driver`")
    if settings["gds"].get("enabled") and settings.get("kernelModuleType") != "open":
        message = "the operator installs GPUDirect Storage only with open kernel modules"
        yield Finding("driver-unsupported", settings["gds"].key, message, "add `kernelModuleType: open`")


def _layouts(cluster: Cluster) -> list[tuple[Pool, MigLayout]]:
    """Return each MIG layout that needs a config, with its pool."""
    return [(pool, pool.mig) for pool in cluster.needing_configs("nvidia") if pool.mig]


def _needs_own_mig_file(cluster: Cluster) -> bool:
    """Return whether some layout is missing from NVIDIA's built-in file, or wrong in it."""
    return any(pool.gpu.stock_name(mig.uniform) in (None, *pool.gpu.stock_gaps) for pool, mig in _layouts(cluster))


def _mig_configs(cluster: Cluster) -> dict[str, list[dict[str, Any]]]:
    """Return mig-parted's configs. A custom file replaces the built-in one, so the stock names are included."""
    models = tuple({pool.gpu.name: pool.gpu for pool in cluster.needing_configs("nvidia") if pool.gpu.mig}.values())
    if not models:
        return {}
    users: dict[str, dict[str, GpuModel]] = {}
    custom = {}
    for pool, layout in _layouts(cluster):
        if name := pool.gpu.stock_name(layout.uniform):
            users.setdefault(name, {})[pool.gpu.name] = pool.gpu
        else:
            groups = layout.groups.items()
            custom[layout.derived_name] = [_entry("all" if len(groups) == 1 else gpus, mix) for mix, gpus in groups]
    configs = {names.MIG_DISABLED: [_entry("all", None)]}
    for name in sorted({name for model in models if model.mig for name in model.mig.stock}):
        # Where models share a PCI id, the name gets the meaning that a pool uses.
        if entries := _stock_config(name, (*users.get(name, {}).values(), *models), cluster.catalog):
            configs[name] = entries
    return configs | custom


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


def _sharing_configs(cluster: Cluster) -> dict[str, dict[str, Any]]:
    shared = [(pool.sharing, pool.devices) for pool in cluster.needing_configs("nvidia") if pool.sharing]
    return dict(sorted({sharing.derived_name(devices): sharing.config(devices) for sharing, devices in shared}.items()))


def edits(cluster: Cluster) -> Iterator[Edit]:
    if cluster.only_describes("nvidia"):
        return
    yield from patches.tolerating(cluster, NVIDIA, "clusterpolicy")
    if strategy := cluster.nvidia.mig_strategy:
        origin = cluster.source["nvidia"]["migStrategy"].key
        yield Edit("clusterpolicy", Field(NVIDIA.strategy_field, strategy, undo=False), origin)
    if _needs_own_mig_file(cluster):
        origin = cluster.pool_key("nvidia", "mig")
        yield Edit("clusterpolicy", Field(MIG.reference, MIG.config_map), origin)
        # Left out, `default` becomes all-disabled, and the operator tears MIG down on every unlabelled node.
        # Helm's values say so too, but a chart before 25.10 drops an empty value, so the agent cannot wait for it.
        if not cluster.nvidia.helm:
            yield Edit("clusterpolicy", Field(("spec", "migManager", "config", "default"), "", undo=False), origin)
    if _sharing_configs(cluster):
        origin = cluster.pool_key("nvidia", "timeSlicing", "mps")
        yield Edit("clusterpolicy", Field(SHARING.reference, SHARING.config_map), origin)


def outputs(cluster: Cluster) -> Iterator[Output]:
    # Rendered for stock layouts too: the operator may still read gpugen's file from an earlier sync.
    if configs := _mig_configs(cluster):
        yield Output("configs/mig.json", "nvidia/mig.json.j2", {"configs": configs}, Reader.AGENT)
    if shared := _sharing_configs(cluster):
        yield Output("configs/sharing.json", "nvidia/sharing.json.j2", {"configs": shared}, Reader.AGENT)
    is_used = {MIG.config_map: _needs_own_mig_file(cluster), SHARING.config_map: bool(shared)}
    kept = [name for name in is_used if is_used[name]]
    reads_configs = any(pool.mig for pool in cluster.configured("nvidia"))
    if cluster.has_agent and (kept or reads_configs):
        context = {"namespace": cluster.nvidia.namespace, "config_maps": kept, "reads_configs": reads_configs}
        yield Output("nvidia.yaml", "nvidia/objects.yaml.j2", context, Reader.ARGO_CD)
    patch = patches.of(cluster)["clusterpolicy"]
    if patch.ref.namespace and cluster.has_agent:  # the bare plugin's DaemonSet
        yield Output("nvidia-plugin.yaml", "nvidia/plugin.yaml.j2", {"patches": [patch]}, Reader.ARGO_CD)


PART = Part(
    checks=(
        layouts_the_strategy_cannot_advertise,
        sharing_the_plugin_refuses,
        stock_names_with_two_meanings,
        taints_that_keep_nfd_off,
        layouts_without_mig_manager,
        labels_that_stop_an_operand,
        driver_settings_that_would_not_install,
    ),
    outputs=outputs,
    edits=edits,
)

"""Compares a node's GPUs, as its vendor reads them, with its pool and with the layout that it names."""

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from ..desired import Pool
from ..kube import names
from ..kube.documents import Json
from ..kube.nodes import Node
from ..kube.reasons import Reason, counted
from ..vendors import AMD, NVIDIA, Gpus, Vendor

_MIG_RESOURCE = re.compile(r"(nvidia\.com/mig-\d+g\.\d+gb).*?(\.shared)?")
_PROFILE = re.compile(r"\d+g\.\d+gb")
_BRAND = re.compile(r"^(nvidia-|tesla-|amd-|instinct-)+")
_WHOLE_GPUS = (names.NVIDIA_GPU, names.AMD_GPU, "amd.com/spx_nps1")


# The hardware


def shows_gpus(node: Node, vendor: Vendor) -> bool:
    """Return whether the Node has any sign of the vendor's GPUs. A label that an inventory can set is none."""
    gpus = vendor.read(node)
    return gpus.is_present or bool(gpus.verdict)


def no_gpus(pool: Pool) -> Reason:
    """Return the reason for a node that shows no sign of its pool's vendor."""
    cure = "correct the pool's members; or, if it has them, see why Node Feature Discovery has not labelled it"
    return Reason("WrongHardware", f"it shows no sign of pool {pool.name}'s {pool.gpu} GPUs", cure, key=("gpu",))


def wrong_model(node: Node, pool: Pool) -> Reason | None:
    """Return a reason if the node's labels name another model than its pool's."""
    but = f"but pool {pool.name} says {pool.gpu}"
    if found := _other_model(node, pool):
        cure = "correct the pool's `gpu`; or, if that is the same model, add its label or id under `catalog`"
        return Reason("WrongHardware", f"it has {found}, {but}", cure, key=("gpu",))
    if pool.vendor.read(node).lacks_mig and not pool.whole:
        cure = "correct the pool's `gpu` or its members"
        return Reason("WrongHardware", f"its GPUs have no MIG, {but}", cure, key=("gpu",))
    return None


def wrong_count(node: Node, pool: Pool) -> Reason | None:
    """Return a reason if discovery counts more or fewer GPUs than the pool's."""
    gpus = pool.vendor.read(node)
    may_count_instances = gpus.is_divided or node.is_repartitioning
    if gpus.count in (None, pool.gpus) or may_count_instances:
        return None
    problem = f"it has {gpus.count} GPU{'' if gpus.count == 1 else 's'}, but pool {pool.name} says {pool.gpus}"
    return Reason("WrongHardware", problem, "correct `gpusPerNode`, or repair the node", key=("gpusPerNode",))


def _other_model(node: Node, pool: Pool) -> str | None:
    """Return what the node calls its GPUs, if the pool's model is known to go by another product label or id."""
    gpus = pool.vendor.read(node)
    if gpus.vm_workload == "vf-passthrough":  # the host is labelled after its virtual functions
        return None
    if gpus.device_id in pool.pci_ids or _spelled(gpus.product) in map(_spelled, (pool.gpu, *pool.products)):
        return None
    if gpus.product and pool.products:
        return gpus.product
    return f"device id {gpus.device_id}" if gpus.device_id and pool.pci_ids else None


@functools.lru_cache
def _spelled(product: str) -> str:
    """Return a product's name in one spelling, and without the brand, which old drivers omit."""
    return _BRAND.sub("", re.sub(r"[\s_-]+", "-", product.casefold()))


# What a node offers


def agrees(node: Node, pool: Pool) -> bool:
    """Return whether the node offers the devices of the pool's layout, however they are shared."""
    has_devices = pool.vendor.read(node).devices in _spellings(pool.devices)
    return _has_shape(node, pool) and (has_devices or _has_resources(node, pool))


def offers(node: Node, pool: Pool, *, is_shared_by_gpugen: bool) -> bool:
    """Return whether the node offers its pool's resources. Sharing that gpugen did not set up is ignored."""
    return agrees(node, pool) and (_has_resources(node, pool) or not is_shared_by_gpugen)


def compared(node: Node, pool: Pool) -> str:
    """Return a phrase that compares the pool's resources with the node's."""
    gpus = pool.vendor.read(node)
    shape = f" as {gpus.shape}" if gpus.shape and gpus.resources else ""
    return f"{counted(pool.resources)}; it offers {counted(gpus.resources)}{shape}"


def shows_division(node: Node, pool: Pool) -> bool:
    """Return whether anything says that a node in this pool of whole GPUs is divided. A dead GPU does not."""
    gpus = pool.vendor.read(node)
    return gpus.is_divided or any(name not in _WHOLE_GPUS or count > pool.gpus for name, count in gpus.devices.items())


def _has_resources(node: Node, pool: Pool) -> bool:
    return pool.vendor.read(node).resources in _spellings(pool.resources)


def _spellings(resources: Mapping[str, int]) -> tuple[Mapping[str, int], ...]:
    """Return the resources as new and as old device plugins name them.

    Plugins before v0.20.0 count a profile such as `1g.10gb+me` into the resource of the plain one.
    """
    folded: Counter[str] = Counter()
    for name, count in resources.items():
        profile = _MIG_RESOURCE.fullmatch(name)
        folded[profile[1] + (profile[2] or "") if profile else name] += count
    return resources, dict(folded)


def _has_shape(node: Node, pool: Pool) -> bool:
    """Return whether the node's labels agree with the pool's MIG profile or AMD mode.

    That tells apart layouts with equal counts: one 7g slice or one whole GPU, CPX with NPS1 or with NPS4.
    """
    gpus = pool.vendor.read(node)
    if gpus.shape:
        return _plain(gpus.shape) == _plain(pool.shape or "")
    is_said_whole = pool.vendor is NVIDIA and gpus.product and not gpus.slices
    return not (is_said_whole and pool.shape and names.NVIDIA_GPU in pool.devices)


def _plain(shape: str) -> str:
    """Return a MIG profile without an ending such as `+me`, which old releases leave out of their labels."""
    profile = _PROFILE.match(shape)
    return profile[0] if profile else shape


# Whether a node can be given the name of its pool's layout without a drain


def has_layout(node: Node, pool: Pool) -> bool:
    """Return whether a node that does not name the pool's layout is seen to have it."""
    if not _can_go_by_devices(node, pool) or _has_unknown_devices(node, pool):
        return False
    return _devices_fit(node, pool)


def is_undecided(node: Node, pool: Pool) -> bool:
    """Return whether the node may yet be seen to have the layout, once it has the resources or labels that it lacks."""
    if not _can_go_by_devices(node, pool):
        return False
    if not pool.vendor.read(node).resources:
        return _has_shape(node, pool)
    return _has_unknown_devices(node, pool) and _devices_fit(node, pool)


def _can_go_by_devices(node: Node, pool: Pool) -> bool:
    """Return whether devices like the pool's would prove that the node has its layout."""
    gpus = pool.vendor.read(node)
    if node.is_repartitioning or gpus.verdict not in (None, "success"):
        return False
    if gpus.layout in pool.aliases:
        return True
    if gpus.layout:  # a stock name says what it is, even where the counts match those of whole GPUs
        return pool.whole and not gpus.layout.startswith("all-")
    written = node.owned.labels.get(pool.vendor.layouts.label)
    has_lost_label = written is not None and written.value == pool.layout
    return has_lost_label or _is_recognisable(node, pool)


def _has_unknown_devices(node: Node, pool: Pool) -> bool:
    """Return whether the node offers devices, and neither discovery nor an alias says what they are."""
    gpus = pool.vendor.read(node)
    return gpus.has_only_a_count and gpus.layout not in pool.aliases


def _devices_fit(node: Node, pool: Pool) -> bool:
    """Return whether the node has the pool's devices. One that names no layout is whole unless it shows otherwise."""
    if pool.whole and not pool.vendor.read(node).layout:
        return not shows_division(node, pool)
    return agrees(node, pool)


def _is_recognisable(node: Node, pool: Pool) -> bool:
    """Return whether no other layout would look like the pool's on this node."""
    return pool.whole or pool.evident or (pool.vendor is AMD and AMD.read(node).shape is not None)


# Whether a node has the layout that it names


def shows_named_layout(node: Node, vendor: Vendor, pool: Pool | None) -> bool:
    """Return whether the node's devices prove that it has the layout that it names, without its operator's word."""
    gpus = vendor.read(node)
    if not (gpus.devices and gpus.is_described):
        return False
    if pool:
        return gpus.layout == pool.layout and _is_recognisable(node, pool) and agrees(node, pool)
    if gpus.is_divided:
        return gpus.layout == f"all-{gpus.shape}"
    return gpus.layout == vendor.whole_layout.format(gpus=round(sum(gpus.devices.values())))


def seems_applied(node: Node, vendor: Vendor, pool: Pool | None) -> bool:
    """Return whether the operator's verdict, or else the node's devices, say that it has the layout that it names."""
    gpus = vendor.read(node)
    if vendor is NVIDIA and not gpus.product:  # without discovery, nothing would show that a verdict is stale
        return False
    if gpus.verdict == "success":
        return True
    if gpus.verdict == "failed":
        return vendor is NVIDIA and _has_layout_despite_failure(node, pool)
    if pool and pool.layout == gpus.layout:
        return agrees(node, pool)
    return True  # no pool says what its devices should be


def _has_layout_despite_failure(node: Node, pool: Pool | None) -> bool:
    """Return whether the devices show the named layout, although mig-manager says `failed`.

    It also says so of a name that it could not find, and then leaves the GPUs as they were.
    """
    layout = NVIDIA.read(node).layout
    if layout == names.MIG_DISABLED:
        return bool(node.resources)
    if pool and pool.layout == layout:
        return pool.evident and agrees(node, pool)
    return False


def contradicts(node: Node, vendor: Vendor, entry: Any, strategy: str) -> bool:
    """Return whether the node's devices show that it lacks the layout that it names. `entry` defines that, if known."""
    gpus = vendor.read(node)
    if not entry:
        return False
    if vendor is AMD:
        modes = {f"{row['computePartition']}_{row['memoryPartition']}".lower() for row in entry["profiles"]}
        return gpus.shape not in (None, *modes)
    if gpus.layout == names.MIG_DISABLED and gpus.is_divided:
        return True
    shows_slices = bool(gpus.product) and strategy in ("single", "mixed")
    is_uniform = all(row["devices"] == "all" for row in entry)
    return shows_slices and is_uniform and _fits_no_row(gpus, entry)


def _fits_no_row(gpus: Gpus, entry: Sequence[Json]) -> bool:
    """Return whether there are devices that no row of this mig-parted entry would give to all of a node's GPUs."""
    present = _by_profile({gpus.shape or name: count for name, count in gpus.unshared(gpus.capacity).items()})
    for row in entry:
        on_each_gpu = _by_profile(row.get("mig-devices", {})) if row["mig-enabled"] else {"": 1}
        if on_each_gpu.keys() != present.keys():
            continue
        gpu_counts = {present[profile] / count for profile, count in on_each_gpu.items()}
        if len(gpu_counts) == 1 and gpu_counts.pop().is_integer():
            return False
    return bool(present)


def _by_profile(devices: Mapping[str, float]) -> dict[str, float]:
    """Return the counts by plain MIG profile. Whole GPUs are under the empty name."""
    counts: defaultdict[str, float] = defaultdict(float)
    for name, count in devices.items():
        counts["".join(_PROFILE.findall(name))] += count
    return dict(counts)

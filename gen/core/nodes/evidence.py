"""What a node's labels and resources say about its GPUs, compared with a pool."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..desired import Pool
from ..kube import names
from ..kube.documents import Json
from ..kube.nodes import Node, model_of
from ..kube.reasons import counted
from ..vendors import AMD, NVIDIA, Vendor

_MIG_RESOURCE = re.compile(r"(nvidia\.com/mig-\d+g\.\d+gb).*?(\.shared)?")
_PROFILE = re.compile(r"\d+g\.\d+gb")
_WHOLE_GPUS = (names.NVIDIA_GPU, names.AMD_GPU, "amd.com/spx_nps1")
PRESENCE_LABELS = {
    NVIDIA.name: (names.PRODUCT_LABEL, "nvidia.com/gpu.present"),
    AMD.name: (
        *(f"{prefix}amd.com/gpu.{kind}" for prefix in ("", "beta.") for kind in ("device-id", "product-name")),
        *(f"feature.node.kubernetes.io/amd-{kind}" for kind in ("gpu", "vgpu")),
    ),
}
"""The labels that discovery puts on a node with a vendor's GPUs."""


def shows_gpus(node: Node, vendor: Vendor) -> bool:
    """Return whether the Node has any sign of the vendor's GPUs. A label that an inventory can set is none."""
    is_labelled = any(node.labels.get(key, "false") != "false" for key in PRESENCE_LABELS[vendor.name])
    return is_labelled or bool(node.resources_of(vendor) or node.verdict(vendor))


def is_described(node: Node, vendor: Vendor) -> bool:
    """Return whether the node says what its devices are.

    One `nvidia.com/gpu` may be a GPU, a slice or a share, so only labels tell. AMD's modes differ in their counts.
    """
    if vendor is AMD:
        return bool(node.shape(AMD) or node.resources_of(AMD))
    return names.PRODUCT_LABEL in node.labels or bool(node.mig_resources)


def has_only_a_count(node: Node, vendor: Vendor) -> bool:
    """Return whether the node offers devices, and does not say what they are."""
    return bool(node.resources_of(vendor)) and not is_described(node, vendor)


def agrees(node: Node, pool: Pool) -> bool:
    """Return whether the node offers the devices of the pool's layout, however they are shared."""
    counts_agree = node.devices(pool.vendor) in _spellings(pool.devices) or is_exact(node, pool.resources, pool.vendor)
    return counts_agree and _has_shape(node, pool)


def is_exact(node: Node, resources: Mapping[str, int], vendor: Vendor | str) -> bool:
    """Return whether the node offers just these resources, as any release of the device plugin names them."""
    return node.resources_of(vendor) in _spellings(resources)


def offers(node: Node, pool: Pool, *, is_shared_by_gpugen: bool) -> bool:
    """Return whether the node offers its pool's resources. Sharing that gpugen did not set up is ignored."""
    return agrees(node, pool) and (is_exact(node, pool.resources, pool.vendor) or not is_shared_by_gpugen)


def compared(node: Node, pool: Pool) -> str:
    """Return a phrase that compares the pool's resources with the node's."""
    shape = f" as {node.shape(pool.vendor)}" if node.shape(pool.vendor) and node.resources_of(pool.vendor) else ""
    return f"{counted(pool.resources)}; it offers {counted(node.resources_of(pool.vendor))}{shape}"


def shows_division(node: Node, pool: Pool) -> bool:
    """Return whether anything says that a node in this pool of whole GPUs is divided. A dead GPU does not."""
    devices = node.devices(pool.vendor).items()
    has_extra_devices = any(name not in _WHOLE_GPUS or count > pool.gpus for name, count in devices)
    return has_extra_devices or bool(node.mig_resources) or not _has_shape(node, pool)


def contradicts(node: Node, entry: Sequence[Json]) -> bool:
    """Return whether an NVIDIA node has devices that no row of this mig-parted entry would give to all its GPUs."""
    devices = replace(node, resources=node.capacity).devices(NVIDIA)
    present = _by_profile({node.shape(NVIDIA) or name: count for name, count in devices.items()})
    for row in entry:
        each = _by_profile(row.get("mig-devices", {})) if row["mig-enabled"] else {"": 1}
        gpus = {present.get(profile, 0) / count for profile, count in each.items()}
        if each.keys() == present.keys() and len(gpus) == 1 and gpus.pop().is_integer():
            return False
    return bool(present)


def has_layout(node: Node, pool: Pool) -> bool:
    """Return whether a node that does not carry the pool's layout name has the layout all the same."""
    return _seems_to_have_layout(node, pool) and not _lacks_proof(node, pool)


def shows_named_layout(node: Node, vendor: Vendor, pool: Pool | None) -> bool:
    """Return whether the node's devices prove that it has the layout that it names, without its operator's word."""
    name, shape, devices = node.layout(vendor), node.shape(vendor), node.devices(vendor)
    if not (devices and is_described(node, vendor)):
        return False
    if pool:
        return name == pool.layout and _is_recognisable(node, pool) and agrees(node, pool)
    if shape in (None, "spx_nps1") and not node.mig_resources:
        return name == vendor.whole_layout.format(gpus=round(sum(devices.values())))
    return name == f"all-{shape}"


def is_undecided(node: Node, pool: Pool) -> bool:
    """Return whether the node could be spared a drain by resources or labels that it lacks just now."""
    if _lacks_proof(node, pool):
        return _seems_to_have_layout(node, pool)
    return not node.resources_of(pool.vendor) and _may_have_layout(node, pool) and _has_shape(node, pool)


def wrong_hardware(node: Node, pool: Pool) -> str | None:
    """Return why an NVIDIA node must not get the pool's layout. mig-parted wipes a GPU that lacks a profile."""
    product, gpus = node.labels.get(names.PRODUCT_LABEL), node.labels.get("nvidia.com/gpu.count")
    if node.lacks_mig:
        return f"its GPUs have no MIG, but pool {pool.name} says {pool.gpu}. Correct the pool's `gpu` or its members."
    if product and pool.products and model_of(product) not in map(model_of, pool.products):
        return (
            f"it has {product}, but pool {pool.name} says {pool.gpu}. Correct the pool's `gpu`; or, if that is the "
            "same model, add the label to its `products` under `catalog`."
        )
    may_count_instances = node.shape(NVIDIA) or node.mig_resources or node.is_repartitioning
    if gpus not in (None, str(pool.gpus)) and not may_count_instances:
        return f"it has {gpus} GPUs, but pool {pool.name} says {pool.gpus}. Correct `gpusPerNode`, or repair the node."
    return None


def _spellings(resources: Mapping[str, int]) -> tuple[Mapping[str, int], ...]:
    """Return the resources as new and as old device plugins name them.

    Plugins before v0.20.0 count a profile such as `1g.10gb+me` into the resource of the plain one.
    """
    folded: Counter[str] = Counter()
    for name, count in resources.items():
        profile = _MIG_RESOURCE.fullmatch(name)
        folded[profile[1] + (profile[2] or "") if profile else name] += count
    return resources, dict(folded)


def _by_profile(devices: Mapping[str, float]) -> dict[str, float]:
    """Return the counts by plain MIG profile. Whole GPUs are under the empty name."""
    counts: defaultdict[str, float] = defaultdict(float)
    for name, count in devices.items():
        counts["".join(_PROFILE.findall(name))] += count
    return dict(counts)


def _seems_to_have_layout(node: Node, pool: Pool) -> bool:
    """Return whether nothing that the node says is against its having the pool's layout."""
    if not _may_have_layout(node, pool):
        return False
    return not shows_division(node, pool) if pool.whole and not node.layout(pool.vendor) else agrees(node, pool)


def _lacks_proof(node: Node, pool: Pool) -> bool:
    """Return whether neither discovery nor an alias says what the devices are that the node offers."""
    return has_only_a_count(node, pool.vendor) and node.layout(pool.vendor) not in pool.aliases


def _is_recognisable(node: Node, pool: Pool) -> bool:
    """Return whether no other layout would look like the pool's on this node."""
    return pool.whole or pool.evident or (pool.vendor is AMD and node.shape(AMD) is not None)


def _may_have_layout(node: Node, pool: Pool) -> bool:
    """Return whether resources that agree would prove that the node has the layout."""
    if node.is_repartitioning or node.verdict(pool.vendor) not in (None, "success"):
        return False
    if name := node.layout(pool.vendor):
        # A stock name says what it is, even where the counts match those of whole GPUs.
        return name in pool.aliases or (pool.whole and not name.startswith("all-"))
    written = node.owned.labels.get(pool.vendor.layouts.label)
    return _is_recognisable(node, pool) or bool(written and written.value == pool.layout)


def _has_shape(node: Node, pool: Pool) -> bool:
    """Return whether the node's labels agree with the pool's MIG profile or AMD mode.

    That tells apart layouts with equal counts: one 7g slice or one whole GPU, CPX with NPS1 or with NPS4.
    """
    is_said_whole = names.PRODUCT_LABEL in node.labels and not (node.shape(NVIDIA) or node.mig_resources)
    if is_said_whole and pool.shape and names.NVIDIA_GPU in pool.devices:
        return False
    return node.shape(pool.vendor) in (None, re.split(r"[+-]", pool.shape or "")[0])

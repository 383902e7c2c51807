"""What one unit of a resource is on a node, and what the node will offer once the agent has changed it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from ..core.desired import Pool
from ..core.kube import names
from ..core.kube.nodes import Node, model_of
from ..core.nodes.targets import Target
from ..core.vendors import AMD, NVIDIA, SHARING, Vendor, is_mps, vendor_of
from ..core.vendors.switches import Operator
from ..model.cluster import Cluster
from ..model.hardware.partitions import WHOLE
from ..observe.fields import number
from ..observe.signs import AmdSigns

_PROFILE = re.compile(r"([0-9])g\.([0-9]{1,4})gb")
_SAME = 0.9
"""Names, labels and the catalogue give the same memory a few percent apart."""
_PRODUCT_SUFFIX = re.compile(r"(-MIG-.*|-SHARED)$")
_MIG = "nvidia.com/mig-"


class Device(NamedTuple):
    model: str
    size: str
    """`whole`, a MIG profile, an AMD mode, or a fraction of a GPU."""
    gigabytes: float | None
    slices: int | None = None
    """A MIG instance's compute slices."""
    replicas: int = 1

    def __str__(self) -> str:
        return f"{self.model} {self.size}" + (f" shared by {self.replicas}" if self.replicas > 1 else "")

    def is_smaller_than(self, other: "Device") -> bool:
        """Compare the shares of memory, and those of compute between two MIG instances."""
        measures = ((self.gigabytes, other.gigabytes), (self.slices, other.slices))
        return any(own / self.replicas < _SAME * its / other.replicas for own, its in measures if own and its)


class Catalogue:
    """Completes what nodes say about their devices with what the inventory knows of their GPUs."""

    def __init__(self, cluster: Cluster) -> None:
        self._models = cluster.catalog
        self._gigabytes = {pool.name: pool.gpu.memory_gb for pool in cluster.pools}
        self._sharing = {pool.name: pool.sharing for pool in cluster.pools}

    def gigabytes(self, pool: Pool | None) -> int | None:
        return self._gigabytes.get(pool.name) if pool else None

    def gives_one_each(self, node: Node, pool: Pool | None) -> bool:
        """Return whether `failRequestsGreaterThanOne` holds. In a config that is not the pool's, it has its default."""
        if (
            pool
            and (sharing := self._sharing[pool.name])
            and node.labels.get(SHARING.label) in (pool.sharing, *pool.aliases)
        ):
            return sharing.fail_requests_greater_than_one
        return bool(node.runs_mps)

    def amd_mode(self, node: Node) -> str | None:
        """Return the likeliest mode of a node, such as `spx_nps1`. None if its model is unknown or has no modes.

        The size of a device gives the compute mode. The memory mode is a guess unless the profile's name has it.
        """
        signs = AmdSigns.of(node)
        for gpu in signs.models(self._models):
            parts = signs.devices_per_gpu(gpu) or 1
            modes = [mode.label for mode in gpu.partitions if mode.devices(gpu.compute_dies) == parts]
            named = [mode for mode in modes if mode in (signs.config or "").replace("-", "_")]
            return max(named or modes, default=None)
        return None

    def stock_devices(self, node: Node, layout: str) -> dict[str, int]:
        """Return what a node in no pool offers under strategy mixed with a stock layout. Empty for any other."""
        if whole := re.fullmatch(AMD.whole_layout.format(gpus="([0-9]{1,4})"), layout):
            return {f"amd.com/{WHOLE.label}": int(whole[1])}
        gpus = number(node.labels.get("nvidia.com/gpu.count", "")) or 0
        if layout == names.MIG_DISABLED:
            return {names.NVIDIA_GPU: gpus}
        product = model_of(node.labels.get(names.PRODUCT_LABEL, ""))
        for gpu in self._models:
            if gpu.mig and layout in gpu.mig.stock and product in map(model_of, gpu.products):
                slices = gpu.mig.stock[layout].slices.items()
                return {f"nvidia.com/mig-{name.replace('+', '.')}": count * gpus for name, count in slices}
        return {}

    def device(self, node: Node, resource: str, pool: Pool | None) -> Device:
        resource = resource.removesuffix(".shared")
        whole = self.gigabytes(pool)
        if vendor_of(resource) == AMD.name:
            model = pool.gpu if pool else "AMD GPU"
            if resource not in (names.AMD_GPU, f"amd.com/{WHOLE.label}"):
                return Device(model, resource.partition("/")[2].upper().replace("_", "/"), None)
            parts = max(1, round(node.capacity.get(resource, 1) / pool.gpus)) if pool else 1
            return Device(model, f"1/{parts}" if parts > 1 else "whole", whole / parts if whole else None)
        model = pool.gpu if pool else model_of(node.labels.get(names.PRODUCT_LABEL, "NVIDIA GPU"))
        replicas = number(node.labels.get(f"{resource}.replicas", "")) or 1
        size = resource.partition("/mig-")[2] or node.shape(NVIDIA)
        if size and (profile := _PROFILE.match(size)):
            return Device(model, size, int(profile[2]), int(profile[1]), replicas)
        reported = number(node.labels.get(f"{resource}.memory", ""))
        return Device(model, "whole", reported / 1024 if reported else whole, None, replicas)


def mebibytes(profile: str) -> int | None:
    """Return about what discovery reports for a MIG profile, which is a little under its name."""
    match = _PROFILE.match(profile)
    return int(match[2]) * 1024 - 512 if match else None


class _Offer(NamedTuple):
    devices: Mapping[str, int]
    resources: Mapping[str, int]
    """The devices, multiplied and perhaps renamed by sharing."""
    shape: str | None
    """The one MIG profile or AMD mode, where the resource's name does not show it."""


def after(
    node: Node, done: Node, target: Target | None, strategies: Mapping[Vendor, tuple[str, str]], catalogue: Catalogue
) -> Node:
    """Return the node once the operands have caught up with the agent's edits.

    `done` is the node with those edits. `target` is None if the agent leaves it alone. `strategies` has each vendor's
    strategy before and after.
    """
    pool = target.pool if target else None
    vendor = pool.vendor if pool else _vendor_of(node)
    old, new = strategies.get(vendor, (None, None))
    sharing = done.labels.get(SHARING.label)
    is_reshared = sharing != node.labels.get(SHARING.label)
    is_redone = bool(target and (target.change.repartitions or target.change.reshares or node.is_repartitioning))
    if not (is_redone or is_reshared or old != new) or not (pool or node.resources):
        return done

    counts = {name: round(count) for name, count in node.devices(vendor).items()}
    offer = _Offer(counts, node.resources_of(vendor), node.shape(vendor))
    if pool and (is_redone or is_reshared):
        offer = _Offer(pool.devices, pool.resources, pool.shape if set(pool.devices) == {_plain(vendor)} else None)
    elif target and target.change.layout:
        counts = catalogue.stock_devices(node, target.change.layout)
        offer = _Offer(counts, counts, None)
    else:
        offer = offer._replace(resources=counts) if is_reshared and sharing in (None, names.UNSHARED) else offer
        if new and old != new:
            shape = pool.shape if pool else catalogue.amd_mode(node) if vendor is AMD else None
            offer = _renamed(offer, vendor, new, shape)
    labels = dict(done.labels) | ({vendor.state_label: "success"} if is_redone else {})
    if vendor is NVIDIA:
        labels = _discovered(node, labels, offer, pool.gpus if pool else None, catalogue.gigabytes(pool))
        labels |= {"nvidia.com/mig.strategy": new} if new else {}
    elif pool and pool.shape and is_redone:
        labels |= _labelled(node, pool.shape, sum(offer.devices.values()))
    resources = dict(sorted(offer.resources.items()))
    return replace(done, labels=labels, resources=resources, capacity=resources)


def switched(node: Node, target: Target, operator: Operator) -> Node:
    """Return the node once its operator has started or stopped the device plugin for its new labels."""
    if operator.withdrawing(node.labels):
        return replace(node, resources={}, capacity={})
    resources = node.resources or (target.pool.resources if target.pool else {})
    return replace(node, resources=resources, capacity=node.capacity or resources)


def _vendor_of(node: Node) -> Vendor:
    return AMD if node.resources_of(AMD) else NVIDIA


def _plain(vendor: Vendor) -> str:
    return f"{vendor}.com/gpu"


def _renamed(offer: _Offer, vendor: Vendor, strategy: str, known_shape: str | None) -> _Offer:
    """Return the offer of a node with one kind of device under another strategy."""
    if len(offer.devices) != 1:
        return offer
    (old,) = offer.devices
    prefix = _MIG if vendor is NVIDIA else "amd.com/"
    shape = (offer.shape or known_shape) if old == _plain(vendor) else old.removeprefix(prefix)
    new = f"{prefix}{shape.replace('+', '.')}" if shape and strategy == "mixed" else _plain(vendor)
    resources = {name.replace(old, new): count for name, count in offer.resources.items()}
    return _Offer({new: offer.devices[old]}, resources, None if strategy == "mixed" else shape)


def _labelled(node: Node, mode: str, devices: int) -> Iterator[tuple[str, str]]:
    """Yield the labels of AMD's node labeller that change with the mode. It gives sizes for one logical device."""
    if names.AMD_MODE_LABEL in node.labels:
        yield names.AMD_MODE_LABEL, mode
    for key in (f"amd.com/gpu.{kind}" for kind in ("vram", "cu-count", "simd-count")):
        if node.capacity and (size := re.fullmatch("([0-9]{1,9})(G?)", node.labels.get(key, ""))):
            yield key, f"{int(size[1]) * sum(node.capacity.values()) // devices}{size[2]}"


def _discovered(
    node: Node, labels: Mapping[str, str], offer: _Offer, gpus: int | None, gigabytes: int | None
) -> dict[str, str]:
    """Return the labels with those that GPU feature discovery derives from the devices brought up to date."""
    product = _PRODUCT_SUFFIX.sub("", labels.get(names.PRODUCT_LABEL, ""))
    runs_mps = is_mps(labels.get(SHARING.label))
    whole = (gigabytes and gigabytes * 1024) if node.shape(NVIDIA) else labels.get("nvidia.com/gpu.memory")
    found: dict[str, object] = {"nvidia.com/mps.capable": str(runs_mps).lower()}
    for resource in {names.NVIDIA_GPU, *offer.devices}:
        count = offer.devices.get(resource, 0)
        profile = resource.removeprefix(_MIG) if resource.startswith(_MIG) else offer.shape
        offered = offer.resources.get(resource) or offer.resources.get(f"{resource}.shared", 0)
        replicas = offered // count if count else 0
        method = "mps" if runs_mps else "time-slicing"
        suffix = f"-MIG-{profile.replace('+', '.')}" if profile else ""
        suffix += "-SHARED" if replicas > 1 and resource in offer.resources else ""
        found |= {
            f"{resource}.product": product + suffix if product else None,
            f"{resource}.count": count if profile else gpus,
            f"{resource}.memory": mebibytes(profile) if profile else whole,
            f"{resource}.replicas": replicas,
            f"{resource}.sharing-strategy": method if replicas > 1 else "none",
        }
    kept = {key: value for key, value in labels.items() if not key.startswith(_MIG)}
    return kept | {key: str(value) for key, value in found.items() if value is not None}

"""What one unit of a resource is on a node, and what the node will offer once the agent has changed it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from ..core.desired import Pool
from ..core.kube import drivers, names
from ..core.kube.nodes import Node
from ..core.nodes.targets import Target
from ..core.vendors import AMD, NVIDIA, Gpus, Vendor, is_mps
from ..core.vendors.nvidia import MIG_PREFIX, model_of
from ..core.vendors.switches import Operator
from ..core.vendors.vendor import WHOLE
from ..model.cluster import Cluster
from ..model.hardware import partitions
from ..model.hardware.partitions import Mode
from ..observe.gpus import identify

_PROFILE = re.compile(r"([0-9])g\.([0-9]{1,4})gb")
_SAME = 0.9
"""Names, labels and the catalogue give the same memory a few percent apart."""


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
        self._pools = {pool.name: pool for pool in cluster.pools}

    def gigabytes(self, pool: Pool | None) -> int | None:
        return self._pools[pool.name].gpu.memory_gb if pool and pool.name in self._pools else None

    def gives_one_each(self, node: Node, pool: Pool | None) -> bool:
        """Return whether `failRequestsGreaterThanOne` holds. In a config that is not the pool's, it has its default."""
        gpus = NVIDIA.read(node)
        sharing = self._pools[pool.name].sharing if pool else None
        if pool and sharing and gpus.sharing in (pool.sharing, *pool.aliases):
            return sharing.fail_requests_greater_than_one
        return bool(gpus.runs_mps)

    def amd_mode(self, node: Node) -> str | None:
        """Return the likeliest mode of a node, such as `spx_nps1`. None if its model is unknown or has no modes.

        The size of a device gives the compute mode. The memory mode is a guess unless the profile's name has it.
        """
        gpus = identify(node, AMD)
        for gpu in gpus.models(self._models):
            parts = gpus.devices_per_gpu(gpu) or 1
            modes = [mode.label for mode in gpu.partitions if mode.devices(gpu.compute_dies) == parts]
            named = [mode for mode in modes if mode in (gpus.layout or "").replace("-", "_")]
            return max(named or modes, default=None)
        return None

    def stock_devices(self, node: Node, layout: str) -> dict[str, int]:
        """Return what a node in no pool offers under strategy mixed with a stock layout. Empty for any other."""
        if whole := re.fullmatch(AMD.whole_layout.format(gpus="([0-9]{1,4})"), layout):
            return {AMD.resource_name(partitions.WHOLE.label, "mixed"): int(whole[1])}
        gpus = identify(node, NVIDIA)
        cards = gpus.count or 0
        if layout == names.MIG_DISABLED:
            return {names.NVIDIA_GPU: cards}
        for gpu in gpus.models(self._models):
            if gpu.mig and layout in gpu.mig.stock:
                slices = gpu.mig.stock[layout].slices.items()
                return {NVIDIA.resource_name(profile, "mixed"): count * cards for profile, count in slices}
        return {}

    def devices(self, node: Node, pool: Pool | None) -> dict[str, Device]:
        """Return what one unit is of each resource that the node offers."""
        nvidia = {name: self._nvidia_device(node, name, pool) for name in NVIDIA.read(node).resources}
        return nvidia | {name: self._amd_device(node, name, pool) for name in AMD.read(node).resources}

    def _nvidia_device(self, node: Node, resource: str, pool: Pool | None) -> Device:
        gpus = NVIDIA.read(node)
        model = pool.gpu if pool else model_of(gpus.product or "NVIDIA GPU")
        replicas = gpus.replicas.get(resource.removesuffix(".shared")) or 1
        size = NVIDIA.size_of(resource) or gpus.shape or WHOLE
        if profile := _PROFILE.match(size):
            spelt = size.replace("gb.", "gb+")  # as the inventory does: 1g.10gb+me
            return Device(model, spelt, int(profile[2]), int(profile[1]), replicas)
        return Device(model, WHOLE, identify(node, NVIDIA).memory_gb or self.gigabytes(pool), None, replicas)

    def _amd_device(self, node: Node, resource: str, pool: Pool | None) -> Device:
        gpus = AMD.read(node)
        model = pool.gpu if pool else "AMD GPU"
        named = Mode.parse(AMD.size_of(resource) or "")
        if named not in (None, partitions.WHOLE):
            return Device(model, str(named), None)
        parts = max(1, round(gpus.capacity.get(resource, 1) / pool.gpus)) if pool else 1
        size = WHOLE if parts == 1 else str(Mode.parse(gpus.shape or "") or f"1/{parts}")
        whole = self.gigabytes(pool)
        return Device(model, size, whole / parts if whole else None)


def _mebibytes(profile: str) -> int | None:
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
    gpus, sharing = vendor.read(node), vendor.read(done).sharing
    old, new = strategies.get(vendor, (None, None))
    is_reshared = sharing != gpus.sharing
    is_redone = bool(target and (target.change.repartitions or target.change.reshares or node.is_repartitioning))
    if not (is_redone or is_reshared or old != new):
        return done
    if not (pool or node.resources):
        return done

    if pool and (is_redone or is_reshared):
        offer = _of_pool(pool)
    elif target and target.change.layout:
        devices = catalogue.stock_devices(node, target.change.layout)
        offer = _Offer(devices, devices, None)
    else:
        offer = _present(gpus, ends_sharing=is_reshared and sharing in (None, names.UNSHARED))
        if new and old != new:
            guessed = catalogue.amd_mode(node) if vendor is AMD else None
            offer = _renamed(offer, vendor, new, pool.shape if pool else guessed)
            # A sharing config acts only on the resources that it lists, so the pool's may start to act only now.
            if pool and pool.sharing and sharing == pool.sharing and offer.devices == pool.devices:
                offer = _of_pool(pool)

    labels = dict(done.labels) | ({vendor.state_label: "success"} if is_redone else {})
    if vendor is NVIDIA:
        labels = _discovered(gpus, labels, offer, pool, catalogue.gigabytes(pool))
        labels |= {names.STRATEGY_LABEL: new} if new else {}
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


def with_new_driver(node: Node, target: Target, operator: Operator) -> Node:
    """Return the node once its driver has loaded, and has been reported if its version is known."""
    labels = {key: value for key, value in node.labels.items() if key != drivers.VERSION_LABEL}
    reported = {drivers.VERSION_LABEL: target.driver} if target.driver else {}
    return switched(replace(node, labels=labels | reported), target, operator)


def _vendor_of(node: Node) -> Vendor:
    return AMD if AMD.read(node).resources else NVIDIA


def _of_pool(pool: Pool) -> _Offer:
    names_show_sizes = any(map(pool.vendor.size_of, pool.devices))
    return _Offer(pool.devices, pool.resources, None if names_show_sizes else pool.shape)


def _present(gpus: Gpus, *, ends_sharing: bool) -> _Offer:
    devices = {name: round(count) for name, count in gpus.devices.items()}
    return _Offer(devices, devices if ends_sharing else gpus.resources, gpus.shape)


def _renamed(offer: _Offer, vendor: Vendor, strategy: str, known_shape: str | None) -> _Offer:
    """Return the offer of a node with one kind of device under another strategy."""
    if len(offer.devices) != 1:
        return offer
    (old,) = offer.devices
    shape = vendor.size_of(old) or offer.shape or known_shape
    new = vendor.resource_name(shape or WHOLE, strategy)
    resources = {name.replace(old, new): count for name, count in offer.resources.items()}
    return _Offer({new: offer.devices[old]}, resources, None if vendor.size_of(new) else shape)


def _labelled(node: Node, mode: str, devices: int) -> Iterator[tuple[str, str]]:
    """Yield the labels of AMD's node labeller that change with the mode. It gives sizes for one logical device."""
    if names.AMD_MODE_LABEL in node.labels:
        yield names.AMD_MODE_LABEL, mode
    for key in (f"amd.com/gpu.{kind}" for kind in ("vram", "cu-count", "simd-count")):
        size = re.fullmatch("([0-9]{1,9})(G?)", node.labels.get(key, ""))
        if size and node.capacity:
            yield key, f"{int(size[1]) * sum(node.capacity.values()) // devices}{size[2]}"


def _discovered(
    before: Gpus, labels: Mapping[str, str], offer: _Offer, pool: Pool | None, gigabytes: int | None
) -> dict[str, str]:
    """Return the labels with those that GPU feature discovery derives from the devices brought up to date."""
    cards = pool.gpus if pool else None
    product = before.product or (next(iter(pool.products), pool.gpu) if pool else None)
    runs_mps = is_mps(labels.get(names.SHARING_LABEL))
    whole = (gigabytes and gigabytes * 1024) if before.shape else labels.get("nvidia.com/gpu.memory")
    found: dict[str, object] = {"nvidia.com/mps.capable": str(runs_mps).lower()}
    for resource in {names.NVIDIA_GPU, *offer.devices}:
        count = offer.devices.get(resource, 0)
        profile = NVIDIA.size_of(resource) or offer.shape
        offered = offer.resources.get(resource) or offer.resources.get(f"{resource}.shared", 0)
        replicas = offered // count if count else 0
        method = "mps" if runs_mps else "time-slicing"
        suffix = f"-MIG-{profile.replace('+', '.')}" if profile else ""
        suffix += "-SHARED" if replicas > 1 and resource in offer.resources else ""
        found |= {
            f"{resource}.product": product + suffix if product else None,
            f"{resource}.count": count if profile else cards,
            f"{resource}.memory": _mebibytes(profile) if profile else whole,
            f"{resource}.replicas": replicas,
            f"{resource}.sharing-strategy": method if replicas > 1 else "none",
        }
    kept = {key: value for key, value in labels.items() if not key.startswith(MIG_PREFIX)}
    return kept | {key: str(value) for key, value in found.items() if value is not None}

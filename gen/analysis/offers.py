"""What one unit of a resource is on a node, and what the operators make of the node after the agent's edits."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple, Self

from ..core.desired import Pool
from ..core.kube import drivers, names
from ..core.kube.nodes import Node
from ..core.kube.records import Aspect
from ..core.nodes.targets import Target
from ..core.vendors import AMD, NVIDIA, Vendor, is_mps
from ..core.vendors.nvidia import MIG_PREFIX, product_and_shape
from ..core.vendors.switches import Operator
from ..core.vendors.vendor import WHOLE
from ..model import capacity
from ..model.cluster import Cluster
from ..model.hardware import partitions
from ..model.hardware.partitions import Mode
from ..observe.gpus import identify, model_of

_PROFILE = re.compile(r"([0-9])g\.([0-9]{1,4})gb")
_AMD_SIZES = ("amd.com/gpu.vram", "amd.com/gpu.cu-count", "amd.com/gpu.simd-count")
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


def devices(cluster: Cluster, node: Node, pool: Pool | None) -> dict[str, Device]:
    """Return what one unit is of each resource that the node offers. The inventory knows what its labels leave out."""
    found = {}
    for resource in node.resources:
        device = _amd_device if names.vendor_of(resource) == AMD.name else _nvidia_device
        found[resource] = device(cluster, node, resource, pool)
    return found


def _nvidia_device(cluster: Cluster, node: Node, resource: str, pool: Pool | None) -> Device:
    gpus = NVIDIA.read(node)
    model = pool.gpu if pool else model_of(gpus.product or "NVIDIA GPU")
    replicas = gpus.replicas.get(resource.removesuffix(".shared")) or 1
    size = NVIDIA.size_of(resource) or gpus.shape or WHOLE
    if profile := _PROFILE.match(size):
        spelt = size.replace("gb.", "gb+")  # as the inventory does: 1g.10gb+me
        return Device(model, spelt, int(profile[2]), int(profile[1]), replicas)
    return Device(model, WHOLE, identify(node, NVIDIA).memory_gb or _gigabytes(cluster, pool), None, replicas)


def _amd_device(cluster: Cluster, node: Node, resource: str, pool: Pool | None) -> Device:
    gpus = AMD.read(node)
    model = pool.gpu if pool else "AMD GPU"
    named = Mode.parse(AMD.size_of(resource) or "")
    if named not in (None, partitions.WHOLE):
        return Device(model, str(named), None)
    parts = max(1, round(gpus.capacity.get(resource, 1) / pool.gpus)) if pool else 1
    size = WHOLE if parts == 1 else str(Mode.parse(gpus.shape or "") or f"1/{parts}")
    whole = _gigabytes(cluster, pool)
    return Device(model, size, whole / parts if whole else None)


def _gigabytes(cluster: Cluster, pool: Pool | None) -> int | None:
    stated = cluster.pool(pool.name) if pool else None
    return stated.gpu.memory_gb if stated else None


def group(node: Node, offered: Mapping[str, Device], name: str, number: int | None = 1) -> capacity.Group:
    """Return so many nodes that are like this one, given its `devices`."""
    sizes: Counter[capacity.Device] = Counter()
    for resource, device in offered.items():
        sizes[capacity.Device(device.model, device.size)] += node.resources[resource] // device.replicas
    return capacity.Group(name, number, sizes, node.resources)


def gives_one_each(cluster: Cluster, node: Node, pool: Pool | None) -> bool:
    """Return whether `failRequestsGreaterThanOne` holds. In a config that is not the pool's, it has its default."""
    gpus = NVIDIA.read(node)
    if pool and gpus.sharing in (pool.sharing, *pool.aliases):
        stated = cluster.pool(pool.name)
        if stated and stated.sharing:
            return stated.sharing.fail_requests_greater_than_one
    return bool(gpus.runs_mps)


class _Offer(NamedTuple):
    """What a node's device plugin advertises."""

    vendor: Vendor
    devices: Mapping[str, int]
    resources: Mapping[str, int]
    """The devices, multiplied and perhaps renamed by sharing."""
    shape: str | None = None
    """The one MIG profile or AMD mode, if it is known."""

    @classmethod
    def of_pool(cls, pool: Pool) -> Self:
        return cls(pool.vendor, pool.devices, pool.resources, pool.shape)

    @classmethod
    def of_node(cls, node: Node, vendor: Vendor) -> Self:
        gpus = vendor.read(node)
        return cls(vendor, {name: round(count) for name, count in gpus.devices.items()}, gpus.resources, gpus.shape)

    def under(self, strategy: str, assumed_shape: str | None = None) -> Self:
        """Return the offer under a strategy. Several kinds of device have no other names than those of `mixed`."""
        if len(self.devices) != 1:
            return self
        (old,) = self.devices
        shape = self.vendor.size_of(old) or self.shape or assumed_shape
        new = self.vendor.resource_name(shape or WHOLE, strategy)
        resources = {name.replace(old, new): count for name, count in self.resources.items()}
        return self._replace(devices={new: self.devices[old]}, resources=resources, shape=shape)


def set_up(node: Node, pool: Pool) -> Node:
    """Return the node with what the pool offers, as discovery then describes it."""
    return _advertising(node, _Offer.of_pool(pool), pool)


def renamed(cluster: Cluster, node: Node, pool: Pool | None, vendor: Vendor, strategy: str) -> Node:
    """Return the node once its device plugin has restarted under another strategy."""
    offer = _Offer.of_node(node, vendor).under(strategy, pool.shape if pool else _amd_mode(cluster, node))
    if vendor is AMD:  # its labels do not depend on the naming
        return replace(node, resources=offer.resources, capacity=offer.resources)
    # A sharing config acts only on the resources that it lists, so the pool's may start to act only now.
    if pool and pool.sharing and vendor.read(node).sharing == pool.sharing and offer.devices == pool.devices:
        offer = _Offer.of_pool(pool)
    return _advertising(node, offer, pool, strategy, _gigabytes(cluster, pool))


def _amd_mode(cluster: Cluster, node: Node) -> str | None:
    """Return the likeliest mode of a node, such as `spx_nps1`. None unless it has a known AMD model with modes.

    The size of a device gives the compute mode. The memory mode is a guess unless the profile's name has it.
    """
    gpus = identify(node, AMD)
    for gpu in gpus.models(cluster.catalog):
        parts = gpus.devices_per_gpu(gpu) or 1
        modes = [mode.label for mode in gpu.partitions if mode.devices(gpu.compute_dies) == parts]
        named = [mode for mode in modes if mode in (gpus.layout or "").replace("-", "_")]
        return max(named or modes, default=None)
    return None


def reconfigured(cluster: Cluster, before: Node, node: Node, target: Target, strategy: str | None) -> Node:
    """Return the node once it has the layout and the sharing that the agent has labelled it for since `before`."""
    pool, vendor, sharing = target.pool, target.vendor, node.labels.get(names.SHARING_LABEL)
    is_redone = target.change.repartitions or target.change.reshares or before.is_repartitioning
    is_reshared = sharing != before.labels.get(names.SHARING_LABEL)
    if not (is_redone or is_reshared):
        return node
    if pool:
        offer = _Offer.of_pool(pool)
    elif not node.resources:
        return node
    elif target.change.layout:
        stock = _stock_devices(cluster, before, target.change.layout)
        offer = _Offer(vendor, stock, stock).under(strategy or "mixed")
    else:
        offer = _Offer.of_node(node, vendor)
        if is_reshared and sharing in (None, names.UNSHARED):
            offer = offer._replace(resources=offer.devices)
    if is_redone:
        node = replace(node, labels={**node.labels, vendor.state_label: "success"})
    return _advertising(node, offer, pool, strategy, _gigabytes(cluster, pool))


def _stock_devices(cluster: Cluster, node: Node, layout: str) -> dict[str, int]:
    """Return what a node in no pool offers under strategy mixed with a stock layout. Empty for any other."""
    if whole := re.fullmatch(AMD.whole_layout.format(gpus="([0-9]{1,4})"), layout):
        return {AMD.resource_name(partitions.WHOLE.label, "mixed"): int(whole[1])}
    gpus = identify(node, NVIDIA)
    cards = gpus.count or 0
    if layout == names.MIG_DISABLED:
        return {names.NVIDIA_GPU: cards}
    for gpu in gpus.models(cluster.catalog):
        if gpu.mig and layout in gpu.mig.stock:
            slices = gpu.mig.stock[layout].slices.items()
            return {NVIDIA.resource_name(profile, "mixed"): count * cards for profile, count in slices}
    return {}


def switched(before: Node, node: Node, target: Target, operator: Operator) -> Node:
    """Return the node once its operator has acted on the labels that start, stop or replace its pods."""
    aspects = target.change.aspects.union(before.rollout.applied if before.rollout else ())
    if not aspects & {Aspect.SWITCHES, Aspect.DRIVER}:
        return node
    if Aspect.DRIVER in aspects:  # the version of the operator's own driver is unknown
        labels = {key: value for key, value in node.labels.items() if key != drivers.VERSION_LABEL}
        node = replace(node, labels=labels | ({drivers.VERSION_LABEL: target.driver} if target.driver else {}))
    if operator.withdrawing(node.labels):
        return replace(node, resources={}, capacity={})
    resources = node.resources or (target.pool.resources if target.pool else {})
    return replace(node, resources=resources, capacity=node.capacity or resources)


def _advertising(
    node: Node, offer: _Offer, pool: Pool | None, strategy: str | None = None, gigabytes: int | None = None
) -> Node:
    """Return the node with the offer, and with the labels by which discovery then describes its GPUs."""
    if offer.vendor is AMD:
        found = _amd_labels(node, offer)
    else:
        found = _nvidia_labels(node, offer, pool, gigabytes) | ({names.STRATEGY_LABEL: strategy} if strategy else {})
    resources = dict(sorted(offer.resources.items()))
    return replace(node, labels=found, resources=resources, capacity=resources)


def _amd_labels(node: Node, offer: _Offer) -> dict[str, str]:
    """Return the labels once AMD's node labeller has run. It describes one device, and only if all are alike."""
    labels = dict(node.labels)
    if len(offer.devices) != 1:
        return {key: value for key, value in labels.items() if key not in (names.AMD_MODE_LABEL, *_AMD_SIZES)}
    if offer.shape and names.AMD_MODE_LABEL in labels:
        labels[names.AMD_MODE_LABEL] = offer.shape
    for key in _AMD_SIZES:
        size = re.fullmatch("([0-9]{1,9})(G?)", labels.get(key, ""))
        if size and node.capacity:
            labels[key] = f"{int(size[1]) * sum(node.capacity.values()) // sum(offer.devices.values())}{size[2]}"
    return labels


def _nvidia_labels(node: Node, offer: _Offer, pool: Pool | None, gigabytes: int | None) -> dict[str, str]:
    """Return the labels once GPU feature discovery has run. It describes each resource, and always the whole GPU."""
    product, old_shape = product_and_shape(node.labels.get(names.PRODUCT_LABEL, ""))
    if pool and not product:
        product = next(iter(pool.products), pool.gpu)
    shape = None if any(map(NVIDIA.size_of, offer.devices)) else offer.shape
    runs_mps = is_mps(node.labels.get(names.SHARING_LABEL))
    method = "mps" if runs_mps else "time-slicing"
    whole_memory = (gigabytes and gigabytes * 1024) if old_shape else node.labels.get("nvidia.com/gpu.memory")
    cards = pool.gpus if pool else None

    found: dict[str, object] = {"nvidia.com/mps.capable": str(runs_mps).lower()}
    for resource in {names.NVIDIA_GPU, *offer.devices}:
        count = offer.devices.get(resource, 0)
        profile = NVIDIA.size_of(resource) or shape
        offered = offer.resources.get(resource) or offer.resources.get(f"{resource}.shared", 0)
        replicas = offered // count if count else 0
        suffix = f"-MIG-{profile.replace('+', '.')}" if profile else ""
        suffix += "-SHARED" if replicas > 1 and resource in offer.resources else ""
        found |= {
            f"{resource}.product": product + suffix if product else None,
            f"{resource}.count": count if profile else cards,
            f"{resource}.memory": _mebibytes(profile) if profile else whole_memory,
            f"{resource}.replicas": replicas,
            f"{resource}.sharing-strategy": method if replicas > 1 else "none",
        }
    kept = {key: value for key, value in node.labels.items() if not key.startswith(MIG_PREFIX)}
    return kept | {key: str(value) for key, value in found.items() if value is not None}


def _mebibytes(profile: str) -> int | None:
    """Return about what discovery reports for a MIG profile, which is a little under its name."""
    match = _PROFILE.match(profile)
    return int(match[2]) * 1024 - 512 if match else None

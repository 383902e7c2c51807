"""Which model a node's GPUs are. Adds the catalogue, and what the cloud says, to what `Vendor.read` finds."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..core.kube import names
from ..core.kube.documents import Json, dig
from ..core.kube.nodes import Node, quantity
from ..core.vendors import AMD, NVIDIA, VENDORS, Gpus, Vendor, amd
from ..core.vendors.nvidia import MIG_PREFIX, product_and_shape
from ..model.hardware.catalog import Catalog, GpuModel, builtin
from ..model.hardware.partitions import Mode
from ..text import limits
from . import platforms
from .fields import number

_DEVICE_ID_COUNT = "amd.com/gpu.device-id."
_READ_FIELDS = [each.name for each in dataclasses.fields(Gpus)]


@dataclass(frozen=True, kw_only=True, slots=True)
class Identified(Gpus):
    """A node's GPUs, with all that tells their model."""

    vendor: Vendor
    memory_gb: int | None
    """Of one device."""
    cards: frozenset[str]
    """Each model that the labels name. NVIDIA's MIG resources have product labels of their own."""
    provider: platforms.CloudGpus | None
    """What the cloud says of the GPUs, where the vendor's discovery does not."""
    fitted: int | None
    """How many GPUs the cloud says that it has. The vendor's labels count only those that the driver has found."""
    setup: platforms.Setup | None = None
    """How the cloud's own device plugin offers the GPUs, on a cloud that has one."""
    has_operands: bool = False
    """Whether NVIDIA's operator has labelled the node for its pods."""
    is_virtual: bool = False
    """It is one of NVIDIA's vGPUs."""
    vm_devices: tuple[tuple[str, int], ...] = ()
    """The resources that virtual machines ask for. NVIDIA's are named after the card."""

    @property
    def identity(self) -> str:
        """What the labels call the GPU. Empty if they do not say."""
        if self.provider:
            return self.provider.name
        return self.product or (f"device id {self.device_id}" if self.device_id else "")

    def models(self, catalog: Catalog) -> Sequence[GpuModel]:
        """Return the models that the GPU may be."""
        if self.provider:
            return _provider_models(self.provider, catalog)
        if self.vendor is NVIDIA:
            return _models_named(self.product, catalog)
        models = _amd_models(self.product, self.device_id, catalog)
        if self.vm_workload == "vf-passthrough":  # the host is labelled with the id of its virtual functions
            return (*filter(None, (catalog.find(model.name.removesuffix("-VF")) for model in models)), *models)
        return models

    @property
    def mode(self) -> Mode | None:
        """AMD's mode, from a label that is off by default."""
        return Mode.parse(self.shape or "")

    @property
    def named_modes(self) -> dict[Mode, int]:
        """AMD's logical devices by mode, where resource naming `mixed` spells the modes out."""
        modes = {Mode.parse(AMD.size_of(name) or ""): count for name, count in self.capacity.items()}
        return {mode: count for mode, count in modes.items() if mode}

    def devices_per_gpu(self, gpu: GpuModel) -> int | None:
        """Return how many devices each AMD GPU is divided into, going by its mode or by the memory of one device."""
        if self.mode:
            return self.mode.devices(gpu.compute_dies)
        return max(1, round(gpu.memory_gb / self.memory_gb)) if gpu.memory_gb and self.memory_gb else None


class VmDevices(NamedTuple):
    """The amounts of one resource that virtual machines ask for."""

    capacity: int
    allocatable: int


def vm_devices_of(node: Json) -> dict[str, VmDevices]:
    """Return what virtual machines can have of a Node, by resource."""
    capacity, allocatable = dig(node, "status", "capacity") or {}, dig(node, "status", "allocatable") or {}
    found = {}
    for name, total in capacity.items():
        # Under resource naming single, AMD's virtual machines ask for the same resource as pods.
        is_for_them = names.vendor_of_vm_device(name) or name == names.AMD_GPU
        if is_for_them and quantity(total):
            found[name] = VmDevices(quantity(total), quantity(allocatable.get(name, total)))
    return found


def model_of(product: str) -> str:
    """Return a product label without the prefix that old drivers omit, or the endings that MIG and sharing add."""
    return product_and_shape(product)[0].upper().removeprefix("NVIDIA-")


def vendors_of(node: Node) -> list[str]:
    """Return the vendors whose GPUs the node has."""
    if found := [name for name, vendor in VENDORS.items() if vendor.is_on(node)]:
        return found
    if described := platforms.gpus(node.labels):
        return sorted({model.vendor for model in _provider_models(described, builtin())})
    return [NVIDIA.name] if NVIDIA.read(node).vm_workload else []


def is_for_vms(node: Node) -> bool:
    """Return whether either vendor's operator gives the node's GPUs to virtual machines."""
    return any(vendor.read(node).vm_workload for vendor in VENDORS.values())


def identify(node: Node, vendor: Vendor | str, vm_devices: Mapping[str, VmDevices] = {}) -> Identified:
    """Return the node's GPUs of this vendor."""
    vendor = VENDORS[str(vendor)]
    gpus, described = vendor.read(node), platforms.gpus(node.labels)
    fitted = described.number if described else None
    if not fitted or fitted > limits.GPUS_PER_NODE:
        fitted = None
    found = {name: getattr(gpus, name) for name in _READ_FIELDS}
    found |= _of_nvidia(node, gpus, vm_devices) if vendor is NVIDIA else _of_amd(node, gpus, fitted)
    is_named = gpus.product or gpus.device_id
    return Identified(**found, vendor=vendor, provider=None if is_named else described, fitted=fitted)


def _of_nvidia(node: Node, gpus: Gpus, vm_devices: Mapping[str, VmDevices]) -> dict[str, Any]:
    resources = [names.NVIDIA_GPU, *(MIG_PREFIX + profile for profile in gpus.slices)]
    products = filter(None, (node.labels.get(f"{name}.product") for name in resources))
    memory = number(node.labels.get("nvidia.com/gpu.memory", "")) or 0
    per_gigabyte = 1024**3 if memory > 1024**2 else 1024  # MiB as a rule, but some releases give bytes
    return {
        "memory_gb": round(memory / per_gigabyte) or None,
        "cards": frozenset(map(model_of, products)),
        "setup": platforms.setup(node.labels),
        "has_operands": _has_operands(tuple(node.labels)),
        "is_virtual": node.labels.get("nvidia.com/vgpu.present") == "true" or gpus.product.startswith("GRID-"),
        "vm_devices": tuple((name, amounts.capacity) for name, amounts in vm_devices.items()),
    }


@functools.lru_cache
def _has_operands(labels: tuple[str, ...]) -> bool:
    return any(key.startswith((names.DEPLOY_PREFIX, "nvidia.com/gpu.present")) for key in labels)


def _of_amd(node: Node, gpus: Gpus, fitted: int | None) -> dict[str, Any]:
    ids = (key.partition(_DEVICE_ID_COUNT)[2] for key in node.labels if _DEVICE_ID_COUNT in key)
    return {
        "count": gpus.count or fitted,
        "memory_gb": number(amd.label(node, "vram").removesuffix("G")) or None,
        "cards": frozenset(f"device id {each}" for each in ids),
    }


def _provider_models(described: platforms.CloudGpus, catalog: Catalog) -> Sequence[GpuModel]:
    return [model for name in described.models for model in _models_named(name, catalog)]


@functools.lru_cache
def _models_named(product: str, catalog: Catalog) -> Sequence[GpuModel]:
    """Return the model with this product label, then those that have no label of their own and share it."""
    found = catalog.find(product)
    if not found:
        return ()
    unlabelled = (model for model in catalog if not model.products and model != found)
    twins = (m for m in unlabelled if set(m.pci_ids) & set(found.pci_ids) or found in catalog.family(m.name))
    return (found, *twins)


@functools.lru_cache
def _amd_models(product: str, device_id: str, catalog: Catalog) -> Sequence[GpuModel]:
    """Return the models with this device id. A product name narrows them, but a virtual function often has none."""
    by_id = tuple(model for model in catalog if model.vendor == "amd" and device_id in model.pci_ids)
    named = catalog.find(product) if product else None
    if not named or named.vendor != "amd":
        return by_id
    return (named,) if named in by_id or not by_id else by_id

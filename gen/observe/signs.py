"""What a node's labels and resources say about its GPUs. Nodes with the same hardware and layout give equal values."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from typing import NamedTuple

from ..core.kube import names
from ..core.kube.nodes import Node, model_of
from ..core.vendors import AMD, NVIDIA, VENDORS
from ..model.hardware.catalog import Catalog, GpuModel, builtin
from ..model.hardware.partitions import Mode
from ..text import limits
from . import platforms
from .fields import number

Counts = tuple[tuple[str, int], ...]

_PRODUCT = re.compile(r"(.*?)(?:-MIG-(.+?))?(?:-SHARED)?", re.DOTALL)
_MIG_COUNT = re.compile(r"(nvidia\.com/mig-.*)\.count")
_DEVICE_ID_COUNT = "amd.com/gpu.device-id."
_MOST_AMD_GPUS = 16
"""A greater count can only be one of logical devices."""


def vendors(node: Node) -> list[str]:
    """Return the vendors whose GPUs the node has."""
    found = [name for name, vendor in VENDORS.items() if vendor.read(node).is_present]
    if found:
        return found
    if described := platforms.gpus(node.labels):
        return sorted({model.vendor for model in _provider_models(described, builtin())})
    return [NVIDIA.name] if node.vm_workload else []


def vm_workload(node: Node) -> str | None:
    """Return how either vendor's operator gives the node's GPUs to virtual machines, if it does."""
    return node.vm_workload or amd_passthrough(node)


def amd_passthrough(node: Node) -> str | None:
    mode = node.labels.get("amd.com/gpu.mode") or node.labels.get("beta.amd.com/gpu.mode")
    return mode if mode in ("pf-passthrough", "vf-passthrough") else None


def _count(node: Node, label: str) -> int | None:
    return number(node.labels.get(label, ""))


def _fitted(described: platforms.Gpus | None) -> int | None:
    return described.number if described and described.number and described.number <= limits.GPUS_PER_NODE else None


@functools.lru_cache
def _mig_resources(keys: tuple[str, ...]) -> list[str]:
    """Return the MIG resources that these label keys count. A node has hundreds, and like nodes have the same."""
    return sorted(match[1] for match in map(_MIG_COUNT.fullmatch, keys) if match)


@functools.lru_cache
def _cards(products: tuple[str | None, ...]) -> frozenset[str]:
    return frozenset(model_of(product) for product in products if product)


def of(node: Node, vendor: str) -> Signs:
    return NvidiaSigns.of(node) if vendor == "nvidia" else AmdSigns.of(node)


class NvidiaSigns(NamedTuple):
    product: str
    """Without the endings that MIG and sharing add. Empty if GPU Feature Discovery has not labelled the node."""
    profile: str | None
    """Under strategy `single`, what every GPU is cut into; `INVALID` if that is not one profile."""
    devices: int | None
    """`gpu.count`: instances if there is a `profile`, otherwise cards."""
    memory_gb: int | None
    slices: Counts
    """Under strategy `mixed`, the node's totals by profile."""
    replicas: Counts
    """By resource. 0 means that the node has no such device."""
    is_mps: bool
    is_virtual: bool
    capacity: Counts
    config: str | None
    state: str | None
    sharing_config: str | None
    provider: platforms.Gpus | None
    """What the cloud says of the GPUs, where GPU Feature Discovery does not."""
    fitted: int | None
    """How many GPUs the cloud says that it has. The vendor's labels count only those that the driver has found."""
    cards: frozenset[str]
    """The models that the labels name: one in `gpu.product`, and each MIG resource's own beside it."""
    division: str | None
    """The label by which the cloud's own device plugin divides or shares the GPUs."""
    vm_workload: str | None
    is_plugin_off: bool
    """A label keeps the operator's device plugin off the node."""
    vm_devices: Counts = ()
    """The resources that virtual machines ask for, which are named after the card."""

    @classmethod
    def of(cls, node: Node) -> NvidiaSigns:
        labels = node.labels
        product = _PRODUCT.fullmatch(labels.get(names.PRODUCT_LABEL, ""))
        assert product
        totals = ((name, _count(node, f"{name}.count")) for name in _mig_resources(tuple(labels)))
        slices = [(name.removeprefix("nvidia.com/mig-"), count) for name, count in totals if count]
        resources = [names.NVIDIA_GPU, *(f"nvidia.com/mig-{name}" for name, _ in slices)]
        products = tuple(labels.get(f"{name}.product") for name in resources)
        memory = _count(node, "nvidia.com/gpu.memory") or 0
        described = platforms.gpus(labels)
        return cls(
            product=product[1],
            profile=product[2],
            devices=_count(node, "nvidia.com/gpu.count"),
            # MiB as a rule, but some releases give bytes.
            memory_gb=round(memory / (1024**3 if memory > 1024**2 else 1024)) or None,
            slices=tuple(slices),
            replicas=tuple((name, n) for name in resources if (n := _count(node, f"{name}.replicas")) is not None),
            is_mps=labels.get("nvidia.com/gpu.sharing-strategy") == "mps",
            is_virtual=labels.get("nvidia.com/vgpu.present") == "true" or product[1].startswith("GRID-"),
            capacity=tuple((name, node.capacity[name]) for name in node.resources_of("nvidia")),
            config=node.layout(NVIDIA),
            state=labels.get(names.MIG_STATE_LABEL),
            sharing_config=labels.get(names.SHARING_LABEL) or None,
            provider=None if product[1] else described,
            fitted=_fitted(described),
            cards=_cards(products),
            division=platforms.division(labels),
            vm_workload=node.vm_workload,
            is_plugin_off="false" in (labels.get(names.PLUGIN_LABEL), labels.get(f"{names.DEPLOY_PREFIX}operands")),
        )

    @property
    def identity(self) -> str:
        return self.product or (self.provider.name if self.provider else "")

    @property
    def shows_mig(self) -> bool:
        return bool(self.profile or self.slices)

    def models(self, catalog: Catalog) -> Sequence[GpuModel]:
        """Return the models that the GPU may be. Some have no product label of their own, and share another model's."""
        if self.provider:
            return _provider_models(self.provider, catalog)
        return _models_named(self.product, catalog)


class AmdSigns(NamedTuple):
    product: str
    device_id: str
    memory_gb: int | None
    """Of one logical device."""
    mode: Mode | None
    """From a label that is off by default."""
    capacity: Counts
    config: str | None
    state: str | None
    gpus: int | None
    """Physical GPUs. The labeller counts device ids in sysfs, where a GPU's further partitions have none."""
    provider: platforms.Gpus | None
    """What the cloud says of the GPUs, where the node labeller does not."""
    fitted: int | None
    """How many GPUs the cloud says that it has."""
    cards: frozenset[str]
    """The device ids that the labeller has counted."""
    vm_workload: str | None

    @classmethod
    def of(cls, node: Node) -> AmdSigns:
        def label(kind: str) -> str:
            return node.labels.get(f"amd.com/gpu.{kind}") or node.labels.get(f"beta.amd.com/gpu.{kind}", "")

        described = platforms.gpus(node.labels)
        gpus = _count(node, f"beta.amd.com/gpu.device-id.{label('device-id')}") or _fitted(described)
        ids = (key.partition(_DEVICE_ID_COUNT)[2] for key in node.labels if _DEVICE_ID_COUNT in key)
        return cls(
            cards=frozenset(f"device id {each}" for each in ids),
            gpus=gpus if gpus and gpus <= _MOST_AMD_GPUS else None,
            provider=None if label("product-name") or label("device-id") else described,
            fitted=_fitted(described),
            product=label("product-name"),
            device_id=label("device-id").upper().removeprefix("0X"),
            memory_gb=number(label("vram").removesuffix("G")) or None,
            mode=Mode.parse(label("compute-memory-partition")),
            capacity=tuple((name, node.capacity[name]) for name in node.resources_of("amd")),
            config=node.layout(AMD),
            state=node.labels.get(names.DCM_STATE_LABEL),
            vm_workload=amd_passthrough(node),
        )

    @property
    def identity(self) -> str:
        return (
            self.product
            or (self.device_id and f"device id {self.device_id}")
            or (self.provider.name if self.provider else "")
        )

    @property
    def named_modes(self) -> dict[Mode, int]:
        """Logical devices by mode, where resource naming `mixed` spells the modes out."""
        return {mode: count for name, count in self.capacity if (mode := Mode.parse(name.partition("/")[2]))}

    def models(self, catalog: Catalog) -> Sequence[GpuModel]:
        """Return the models that the GPU may be. A virtual function has a device id, and often no product name."""
        if self.provider:
            return _provider_models(self.provider, catalog)
        models = _amd_models(self.product, self.device_id, catalog)
        if self.vm_workload == "vf-passthrough":  # the host is labelled with the id of its virtual functions
            return (*filter(None, (catalog.find(model.name.removesuffix("-VF")) for model in models)), *models)
        return models

    def devices_per_gpu(self, gpu: GpuModel) -> int | None:
        """Return how many devices each GPU is divided into, going by the memory of one."""
        if self.mode:
            return self.mode.devices(gpu.compute_dies)
        return max(1, round(gpu.memory_gb / self.memory_gb)) if gpu.memory_gb and self.memory_gb else None


Signs = NvidiaSigns | AmdSigns


def _provider_models(described: platforms.Gpus, catalog: Catalog) -> Sequence[GpuModel]:
    return [model for name in described.models for model in _models_named(name, catalog)]


@functools.lru_cache
def _models_named(product: str, catalog: Catalog) -> Sequence[GpuModel]:
    if not (found := catalog.find(product)):
        return ()
    unlabelled = (model for model in catalog if not model.products and model != found)
    twins = (m for m in unlabelled if set(m.pci_ids) & set(found.pci_ids) or found in catalog.family(m.name))
    return (found, *twins)


@functools.lru_cache
def _amd_models(product: str, device_id: str, catalog: Catalog) -> Sequence[GpuModel]:
    by_id = tuple(model for model in catalog if model.vendor == "amd" and device_id in model.pci_ids)
    named = catalog.find(product) if product else None
    return (named,) if named and named.vendor == "amd" and (named in by_id or not by_id) else by_id

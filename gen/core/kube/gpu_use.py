"""The signs that a pod may be using a GPU, and the GPUs that go through dynamic resource allocation (DRA)."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from .documents import Json, Ref, dig
from .names import vendor_of, vendor_of_vm_device

API = "resource.k8s.io/v1"
SLICES = Ref(API, "ResourceSlice", "resourceslices", "")
GPU_CLUSTER = Ref("nvidia.com/v1alpha1", "GPUCluster", "gpuclusters", "gpu-cluster")
"""NVIDIA's operator in its DRA form, which runs no mig-manager."""
DRIVERS = {"gpu.nvidia.com": "nvidia", "gpu.amd.com": "amd"}
_PART_TYPES = ("mig", "amdgpu-partition")
_FRACTION_ANNOTATIONS = {"gpu-fraction", "gpu-memory", "hami.io/vgpu-devices-allocated"}
"""KAI's two, and HAMi's."""
_HAMI_LIMITS = ("nvidia.com/gpumem", "nvidia.com/gpumem-percentage", "nvidia.com/gpucores")
_KAI_GROUP = "runai-gpu-group"
_RESERVATION_NAMESPACES = ("kai-resource-reservation", "runai-reservation")
_VARIABLES = {"nvidia": "NVIDIA_VISIBLE_DEVICES", "amd": "AMD_VISIBLE_DEVICES"}
_DEVICE_FILES = {"nvidia": "/dev/nvidia", "amd": "/dev/kfd"}
_CDI_ANNOTATIONS = ("cdi.k8s.io/", "nvidia.cdi.k8s.io/")
_CDI_DEVICE = re.compile(r"(nvidia|amd)\.com/gpu=")


def claim_ref(namespace: str, name: str) -> Ref:
    return Ref(API, "ResourceClaim", "resourceclaims", name, namespace)


def vendors_held(claim: Json | None) -> set[str]:
    """Return whose GPUs a claim holds. One that could not be read may hold anyone's.

    Admin access is left out: monitoring pods have it on devices that others use, and never leave.
    """
    if claim is None:
        return set(DRIVERS.values())
    results = dig(claim, "status", "allocation", "devices", "results") or ()
    return {DRIVERS[each["driver"]] for each in results if each["driver"] in DRIVERS and not each.get("adminAccess")}


class Served(NamedTuple):
    """The devices that a DRA driver offers on one node."""

    vendor: str
    gpus: int = 0
    parts: int = 0
    """The MIG instances or partitions that exist."""
    is_dynamic: bool = False
    """Whether it divides the GPUs on demand."""

    def __str__(self) -> str:
        return f"{self.gpus} whole and {self.parts} divided" if self.parts else str(self.gpus or "no GPUs")


def nodes_served(slices: Iterable[Json]) -> dict[str, Served]:
    """Return each node that has a DRA driver for GPUs, with the devices in all its ResourceSlices."""
    specs: dict[str, list[Json]] = {}
    for spec in (each["spec"] for each in slices):
        if spec["driver"] in DRIVERS and spec.get("nodeName"):
            specs.setdefault(spec["nodeName"], []).append(spec)
    return {node: _served(found) for node, found in specs.items()}


def _served(specs: list[Json]) -> Served:
    devices = [device for spec in specs for device in spec.get("devices") or ()]
    is_dynamic = any(each.get("sharedCounters") or each.get("consumesCounters") for each in (*specs, *devices))
    types = [dig(device, "attributes", "type", "string") for device in devices]
    parts = sum(each in _PART_TYPES for each in types)
    # A GPU that a virtual machine could have is listed again, as `vfio`. A dynamic driver lists every possible part.
    gpus = len(types) - parts - types.count("vfio")
    return Served(DRIVERS[specs[0]["driver"]], gpus, 0 if is_dynamic else parts, is_dynamic)


def requested(pod: Json) -> set[str]:
    """Return whose GPUs the pod asks a scheduler for: in its limits, or as a fraction from KAI or HAMi."""
    metadata = pod["metadata"]
    limits = (dig(container, "resources", "limits") or {} for container in _containers(pod))
    resources = {resource for each in limits for resource, count in each.items() if count != "0"}
    vendors = set(filter(None, (vendor_of(each) or vendor_of_vm_device(each) for each in resources)))
    has_fraction = resources.intersection(_HAMI_LIMITS) or _FRACTION_ANNOTATIONS & set(metadata.get("annotations", ()))
    if has_fraction or any(key.startswith(_KAI_GROUP) for key in metadata.get("labels", ())):
        vendors.add("nvidia")
    return vendors


def unrequested(pod: Json) -> set[str]:
    """Return whose GPUs the pod gets without a request: through the container runtime, CDI or a device file."""
    spec, vendors = pod["spec"], set()
    for key, value in pod["metadata"].get("annotations", {}).items():
        if key.startswith(_CDI_ANNOTATIONS):
            vendors.update(_CDI_DEVICE.findall(value))
    for volume in spec.get("volumes", ()):
        if path := dig(volume, "hostPath", "path"):
            vendors.update(vendor for vendor, prefix in _DEVICE_FILES.items() if path.startswith(prefix))
    for container in _containers(pod):
        environment = {entry.get("name"): entry for entry in container.get("env", ())}
        for vendor, variable in _VARIABLES.items():
            if entry := environment.get(variable):
                sees_gpus = "valueFrom" in entry or entry.get("value", "") not in ("", "void", "none")
            else:  # the image may set the variable, as every CUDA image does
                sees_gpus = spec.get("runtimeClassName", "").startswith(vendor)
            if sees_gpus:
                vendors.add(vendor)
    return vendors


def is_reservation(pod: Json) -> bool:
    """Return whether it is the pod with which KAI holds a GPU for the pods that share it."""
    metadata = pod["metadata"]
    if metadata["namespace"] in _RESERVATION_NAMESPACES:
        return not metadata.get("ownerReferences")
    return metadata["name"].startswith("gpu-reservation-") and _KAI_GROUP in metadata.get("labels", ())


def _containers(pod: Json) -> list[Json]:
    spec = pod["spec"]
    return [*spec["containers"], *spec.get("initContainers", ()), *spec.get("ephemeralContainers", ())]

"""Dynamic resource allocation: which pods hold a GPU through a claim, and which nodes offer theirs that way."""

from collections.abc import Iterable

from .documents import Json, dig
from .refs import Ref

API = "resource.k8s.io/v1"
SLICES = Ref(API, "ResourceSlice", "resourceslices", "")
GPU_CLUSTER = Ref("nvidia.com/v1alpha1", "GPUCluster", "gpuclusters", "gpu-cluster")
"""NVIDIA's operator in its DRA form, which runs no mig-manager."""
DRIVERS = {"gpu.nvidia.com": "nvidia", "gpu.amd.com": "amd"}
_KINDS = ("whole", "divided", "dynamic")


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


def nodes_served(slices: Iterable[Json]) -> dict[str, str]:
    """Return each node whose GPUs a DRA driver offers, with how: `whole`, `divided`, or `dynamic` on demand."""
    found: dict[str, str] = {}
    for spec in (each["spec"] for each in slices):
        if spec["driver"] in DRIVERS and (node := spec.get("nodeName")):
            devices = spec.get("devices") or ()
            is_dynamic = spec.get("sharedCounters") or any(device.get("consumesCounters") for device in devices)
            types = {dig(device, "attributes", "type", "string") for device in devices}
            kind = "divided" if types & {"mig", "amdgpu-partition"} else "whole"
            if is_dynamic:
                kind = "dynamic"
            found[node] = max(kind, found.get(node, kind), key=_KINDS.index)
    return found

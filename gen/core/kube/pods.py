"""A pod, reduced to what a drain needs to know, and the node that it runs on or is about to be bound to.

The scheduler chooses a node, waits for the pod's volumes and devices, and only then binds it. It does not look at the
node again, so a cordon that comes in between stops nothing.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple, Protocol

from . import drivers
from .documents import Json, Ref, dig
from .names import DRA_API, DRA_DRIVERS, vendor_of, vendor_of_vm_device
from .taints import CORDON_TAINT, Taint, Toleration

UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"
"""The field selector for the pods that are pending or running."""
Claims = Mapping[tuple[str, str], Json]
"""ResourceClaims, by namespace and name."""
VOLUME_CLAIMS = Ref("v1", "PersistentVolumeClaim", "persistentvolumeclaims", "")
LONGEST_SECONDS = 900
"""The scheduler waits 10 minutes for a volume or a device by default, and at most 15 for the rest of a gang."""

_CLIENT_LABEL = "nvidia.com/gpu.deploy.client"
_APP_LABELS = ("app", "app.kubernetes.io/name", "app.kubernetes.io/component")
_NETWORK_PLUGINS = (
    *("antrea-agent", "aws-node", "azure-cns", "calico-node", "canal", "cilium", "kindnet", "kube-flannel"),
    *("kube-multus", "kube-ovn-cni", "kube-proxy", "kube-router", "ovnkube-node", "weave-net"),
)
_PULL_FAILURES = ("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName")
_MOST_RESTARTS = 2
"""A driver's init container may fail once or twice, while the last users of the old modules go."""
_FRACTION_ANNOTATIONS = {"gpu-fraction", "gpu-memory", "hami.io/vgpu-devices-allocated"}
"""KAI's two, and HAMi's."""
_HAMI_LIMITS = ("nvidia.com/gpumem", "nvidia.com/gpumem-percentage", "nvidia.com/gpucores")
_KAI_GROUP = "runai-gpu-group"
_RESERVATION_NAMESPACES = ("kai-resource-reservation", "runai-reservation")
_VARIABLES = {"nvidia": "NVIDIA_VISIBLE_DEVICES", "amd": "AMD_VISIBLE_DEVICES"}
_DEVICE_FILES = {"nvidia": "/dev/nvidia", "amd": "/dev/kfd"}
_CDI_ANNOTATIONS = ("cdi.k8s.io/", "nvidia.cdi.k8s.io/")
_CDI_DEVICE = re.compile(r"(nvidia|amd)\.com/gpu=")


class Settings(Protocol):
    """What the desired state says that bears on reading a pod."""

    @property
    def awaited_labels(self) -> frozenset[str]: ...

    def vendors_in(self, namespace: str) -> list[str]: ...


class Pod(NamedTuple):
    namespace: str
    name: str
    uid: str
    node: str
    is_bound: bool = True
    """If not, `node` is the one that the scheduler has chosen for it."""
    gpu_vendors: frozenset[str] = frozenset()
    """Whose GPUs it may be using as a workload."""
    watches_gpus: bool = False
    """It is tied to its node and reaches GPUs without a request, as a monitor does. It would never leave a drain."""
    is_reservation: bool = False
    """It holds a GPU for KAI, which deletes it after the GPU's last user, and deletes those users if it goes first."""
    is_gpu_client: bool = False
    """It is a DaemonSet's pod that mig-manager stops before it repartitions."""
    tolerations: Sequence[Toleration] = ()
    owner: str = ""
    """The kind and name of its controller, such as `StatefulSet db`."""
    labels: Mapping[str, str] = {}
    """Only those that a `waitFor` names."""
    is_static: bool = False
    operand_of: str | None = None
    """The name of the vendor whose operator runs it."""
    app: str = ""
    """For a DaemonSet's pod, its name and its `app` labels, to tell the operands apart."""
    config_maps: frozenset[str] = frozenset()
    """Those that an operand mounts."""
    started: float = 0
    is_ready: bool = True
    grace_ends: float = 0
    """For a pod that is terminating, when its grace period ends."""
    driver_object: str | None = None
    """For a driver pod, the name of its NVIDIADriver."""
    is_orphaned_driver: bool = False
    """It is a driver pod that the operator left running when it was switched to NVIDIADrivers."""
    failure: str = ""
    """For a driver pod, why it does not come up, as the rest of a sentence."""

    @classmethod
    def from_json(cls, obj: Json, desired: Settings, claims: Claims) -> Pod:
        """Read a pod. `claims` has those of its ResourceClaims that could be read, as `claim_names`."""
        metadata, spec, status = obj["metadata"], obj["spec"], obj.get("status", {})
        labels, deleted = metadata.get("labels", {}), metadata.get("deletionTimestamp")
        owners = {owner["kind"]: owner["name"] for owner in metadata.get("ownerReferences", ())}
        is_daemon = "DaemonSet" in owners
        is_static = "kubernetes.io/config.mirror" in metadata.get("annotations", ())
        is_gpu_client = is_daemon and _CLIENT_LABEL in spec.get("nodeSelector", ())

        vendor = _operator_of(obj, desired)
        operand_of = vendor if is_daemon else None
        is_of_driver = bool(vendor) and labels.get("app.kubernetes.io/component") == "nvidia-driver"
        is_validator = bool(vendor) and "ClusterPolicy" in owners  # mig-manager removes these itself
        mounted = (dig(volume, "configMap", "name") for volume in spec.get("volumes", ()))

        requested = _requested(obj) | _claimed(obj, claims)
        unrequested = set() if operand_of or is_of_driver or is_gpu_client else _unrequested(obj)
        used = requested if is_daemon or is_static else requested | unrequested
        return cls(
            namespace=metadata["namespace"],
            name=metadata["name"],
            uid=metadata["uid"],
            node=spec.get("nodeName", ""),
            is_bound=bool(spec.get("nodeName")),
            gpu_vendors=frozenset(() if is_validator else used),
            watches_gpus=bool(unrequested - used),
            is_reservation=_is_reservation(metadata),
            is_gpu_client=is_gpu_client,
            tolerations=spec.get("tolerations", ()),
            owner=f"DaemonSet {owners['DaemonSet']}" if is_daemon else " ".join(next(iter(owners.items()), ())),
            labels={key: labels[key] for key in desired.awaited_labels & labels.keys()},
            is_static=is_static,
            operand_of=operand_of,
            app=" ".join([metadata["name"], *(labels.get(key, "") for key in _APP_LABELS)]) if is_daemon else "",
            config_maps=frozenset(filter(None, mounted) if operand_of else ()),
            started=datetime.fromisoformat(status.get("startTime") or metadata["creationTimestamp"]).timestamp(),
            is_ready=_has_condition(obj, "Ready", "True"),
            grace_ends=datetime.fromisoformat(deleted).timestamp() if deleted else 0,
            driver_object=dig(spec, "nodeSelector", drivers.OWNER_LABEL),
            is_orphaned_driver=is_of_driver and not owners,
            failure=_failure(status) if is_of_driver else "",
        )

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"

    def tolerates(self, taints: Iterable[Taint]) -> bool:
        return all(taint.tolerated_by(self.tolerations) for taint in taints)

    @property
    def is_terminating(self) -> bool:
        return bool(self.grace_ends)

    @property
    def is_tied_to_node(self) -> bool:
        """Whether eviction would not move it: a DaemonSet's pod, or a static one."""
        return self.is_static or self.owner.startswith("DaemonSet ")

    @property
    def is_evictable(self) -> bool:
        """Whether an eviction would help. An unbound pod's replacement would head for the same node."""
        return self.is_bound and not (self.is_tied_to_node or self.is_reservation)

    @property
    def ignores_cordon(self) -> bool:
        return not self.is_tied_to_node and self.tolerates([CORDON_TAINT])

    @property
    def may_pass_cordon(self) -> bool:
        """Whether it or its replacement may yet land on the cordoned node."""
        return self.ignores_cordon or not self.is_bound

    @property
    def is_nfd(self) -> bool:
        return names_nfd_worker(self.app)

    @property
    def is_network_plugin(self) -> bool:
        return any(name in self.app for name in _NETWORK_PLUGINS)

    @property
    def is_driver(self) -> bool:
        return self.operand_of == "nvidia" and any(name in self.app for name in ("nvidia-driver", "nvidia-gpu-driver"))


def names_nfd_worker(text: str) -> bool:
    return "nfd-worker" in text or "node-feature-discovery-worker" in text


def _failure(status: Json) -> str:
    """Return why one of a pod's containers does not come up. It stays the same while the kubelet tries again."""
    for container in (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())):
        if dig(container, "state", "waiting", "reason") in _PULL_FAILURES:
            return f"cannot pull the image {container.get('image')}"
        if not container.get("ready") and int(container.get("restartCount", 0)) > _MOST_RESTARTS:
            return f"keeps failing in container {container.get('name')}, whose log says why"
    return ""


def _operator_of(pod: Json, desired: Settings) -> str | None:
    """Return whose operator's namespace the pod is in. If others share it, NVIDIA's pods are those that say so."""
    metadata = pod["metadata"]
    vendors = desired.vendors_in(metadata["namespace"])
    if not vendors or (len(vendors) == 1 and metadata["namespace"] != "kube-system"):
        return next(iter(vendors), None)
    words = " ".join([metadata["name"], *pod["spec"].get("nodeSelector", ())])
    vendor = "nvidia" if "nvidia" in words or "gpu-feature-discovery" in words else "amd"
    return vendor if vendor in vendors else None


def _has_condition(pod: Json, kind: str, status: str) -> bool:
    return any(each["type"] == kind and each["status"] == status for each in dig(pod, "status", "conditions") or ())


# The signs that a pod may be using a GPU


def claim_ref(namespace: str, name: str) -> Ref:
    return Ref(DRA_API, "ResourceClaim", "resourceclaims", name, namespace)


def claim_names(pod: Json) -> set[tuple[str, str]]:
    """Return the namespace and name of each ResourceClaim that the pod uses."""
    status = pod.get("status", {})
    entries = [*pod["spec"].get("resourceClaims", ()), *status.get("resourceClaimStatuses", ())]
    names = (entry.get("resourceClaimName") for entry in (*entries, status.get("extendedResourceClaimStatus", {})))
    return {(pod["metadata"]["namespace"], name) for name in names if name}


def _claimed(pod: Json, claims: Claims) -> set[str]:
    """Return whose GPUs the pod's ResourceClaims hold. One that could not be read may hold anyone's.

    Admin access is left out: monitoring pods have it on devices that others use, and never leave.
    """
    vendors = set()
    for key in claim_names(pod):
        if key not in claims:
            return set(DRA_DRIVERS.values())
        for device in dig(claims[key], "status", "allocation", "devices", "results") or ():
            if device["driver"] in DRA_DRIVERS and not device.get("adminAccess"):
                vendors.add(DRA_DRIVERS[device["driver"]])
    return vendors


def _requested(pod: Json) -> set[str]:
    """Return whose GPUs the pod asks a scheduler for: in its limits, or as a fraction from KAI or HAMi."""
    metadata = pod["metadata"]
    limits = (dig(container, "resources", "limits") or {} for container in _containers(pod))
    resources = {resource for each in limits for resource, count in each.items() if count != "0"}
    vendors = set(filter(None, (vendor_of(each) or vendor_of_vm_device(each) for each in resources)))
    has_fraction = resources.intersection(_HAMI_LIMITS) or _FRACTION_ANNOTATIONS & set(metadata.get("annotations", ()))
    if has_fraction or any(key.startswith(_KAI_GROUP) for key in metadata.get("labels", ())):
        vendors.add("nvidia")
    return vendors


def _unrequested(pod: Json) -> set[str]:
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


def _is_reservation(metadata: Json) -> bool:
    """Return whether it is the pod with which KAI holds a GPU for the pods that share it."""
    if metadata["namespace"] in _RESERVATION_NAMESPACES:
        return not metadata.get("ownerReferences")
    return metadata["name"].startswith("gpu-reservation-") and _KAI_GROUP in metadata.get("labels", ())


def _containers(pod: Json) -> list[Json]:
    spec = pod["spec"]
    return [*spec["containers"], *spec.get("initContainers", ()), *spec.get("ephemeralContainers", ())]


# A pod that is not bound yet


class Volume(NamedTuple):
    """A PersistentVolumeClaim for which the scheduler has chosen a node."""

    node: str
    is_provisioned: bool


Volumes = Mapping[tuple[str, str], Volume]
"""By namespace and name."""


def volumes_of(volume_claims: Iterable[Json]) -> Volumes:
    volumes = {}
    for claim in volume_claims:
        metadata = claim["metadata"]
        if node := dig(metadata, "annotations", "volume.kubernetes.io/selected-node"):
            volumes[metadata["namespace"], metadata["name"]] = Volume(node, dig(claim, "status", "phase") == "Bound")
    return volumes


def arriving(obj: Json, desired: Settings, claims: Claims, read_volumes: Callable[[], Volumes]) -> Pod | None:
    """Return a GPU pod that has no node yet as a pod of the node chosen for it. Return None if there is no such node.

    `read_volumes` is called only if the answer depends on it.
    """
    pod = Pod.from_json(obj, desired, claims)
    if pod.is_terminating or not pod.gpu_vendors:
        return None
    node = (
        dig(obj, "status", "nominatedNodeName")
        or next(_nodes_of_devices(obj, claims), None)
        or next(_nodes_of_volumes(obj, read_volumes), None)
    )
    return pod._replace(node=node) if node else None


def _nodes_of_devices(pod: Json, claims: Claims) -> Iterator[str]:
    for key in sorted(claim_names(pod) & claims.keys()):
        users = [user.get("uid") for user in dig(claims[key], "status", "reservedFor") or ()]
        if pod["metadata"]["uid"] in users:
            for term in dig(claims[key], "status", "allocation", "nodeSelector", "nodeSelectorTerms") or ():
                for name_field in term.get("matchFields", ()):
                    yield from name_field.get("values", ())


def _nodes_of_volumes(pod: Json, read_volumes: Callable[[], Volumes]) -> Iterator[str]:
    """Yield the nodes chosen for the pod's volumes.

    A volume names its first node for good. So one that exists says nothing about a pod that was found unschedulable.
    """
    metadata, is_unschedulable = pod["metadata"], _has_condition(pod, "PodScheduled", "False")
    for entry in pod["spec"].get("volumes", ()):
        name = dig(entry, "persistentVolumeClaim", "claimName")
        if "ephemeral" in entry:
            name = f"{metadata['name']}-{entry.get('name')}"
        volume = read_volumes().get((metadata["namespace"], name)) if name else None
        if volume and not (volume.is_provisioned and is_unschedulable):
            yield volume.node

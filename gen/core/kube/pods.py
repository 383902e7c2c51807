"""A pod, reduced to what a drain needs to know, and the node that it runs on or is about to be bound to.

The scheduler chooses a node, waits for the pod's volumes and devices, and only then binds it. It does not look at the
node again, so a cordon that comes in between stops nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple, Protocol

from . import drivers, gpu_use
from .documents import Json, Ref, dig
from .taints import CORDON_TAINT, Taint, Toleration

UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"
"""The field selector for the pods that are pending or running."""
Claims = Mapping[tuple[str, str], Json]
"""ResourceClaims, by namespace and name."""
_CLIENT_LABEL = "nvidia.com/gpu.deploy.client"
_APP_LABELS = ("app", "app.kubernetes.io/name", "app.kubernetes.io/component")
_NETWORK_PLUGINS = (
    *("antrea-agent", "aws-node", "azure-cns", "calico-node", "canal", "cilium", "kindnet", "kube-flannel"),
    *("kube-multus", "kube-ovn-cni", "kube-proxy", "kube-router", "ovnkube-node", "weave-net"),
)
_PULL_FAILURES = ("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName")
_MOST_RESTARTS = 2
"""A driver's init container may fail once or twice, while the last users of the old modules go."""
VOLUME_CLAIMS = Ref("v1", "PersistentVolumeClaim", "persistentvolumeclaims", "")
SELECTED_NODE = "volume.kubernetes.io/selected-node"
LONGEST_SECONDS = 900
"""The scheduler waits 10 minutes for a volume or a device by default, and at most 15 for the rest of a gang."""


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
        labels, owners = metadata.get("labels", {}), {o["kind"]: o["name"] for o in metadata.get("ownerReferences", ())}
        vendor = _operator_of(obj, desired)
        is_daemon, deleted = "DaemonSet" in owners, metadata.get("deletionTimestamp")
        is_static = "kubernetes.io/config.mirror" in metadata.get("annotations", ())
        is_gpu_client = is_daemon and _CLIENT_LABEL in spec.get("nodeSelector", ())
        is_validator = bool(vendor) and "ClusterPolicy" in owners  # mig-manager removes these itself
        is_of_driver = bool(vendor) and labels.get("app.kubernetes.io/component") == "nvidia-driver"
        is_operand = is_of_driver or (bool(vendor) and is_daemon)
        requested = gpu_use.requested(obj).union(*(gpu_use.vendors_held(claims.get(key)) for key in claim_names(obj)))
        unrequested = set() if is_operand or is_gpu_client else gpu_use.unrequested(obj)
        vendors = requested if is_daemon or is_static else requested | unrequested
        mounted = (dig(volume, "configMap", "name") for volume in spec.get("volumes", ()) if vendor and is_daemon)
        return cls(
            namespace=metadata["namespace"],
            name=metadata["name"],
            uid=metadata["uid"],
            node=spec.get("nodeName", ""),
            is_bound=bool(spec.get("nodeName")),
            gpu_vendors=frozenset(() if is_validator else vendors),
            watches_gpus=bool(unrequested - vendors),
            is_reservation=gpu_use.is_reservation(obj),
            is_gpu_client=is_gpu_client,
            tolerations=spec.get("tolerations", ()),
            owner=f"DaemonSet {owners['DaemonSet']}" if is_daemon else " ".join(next(iter(owners.items()), ())),
            labels={key: labels[key] for key in desired.awaited_labels & labels.keys()},
            is_static=is_static,
            operand_of=vendor if is_daemon else None,
            app=" ".join([metadata["name"], *(labels.get(key, "") for key in _APP_LABELS)]) if is_daemon else "",
            config_maps=frozenset(filter(None, mounted)),
            started=datetime.fromisoformat(status.get("startTime") or metadata["creationTimestamp"]).timestamp(),
            is_ready=any(c["type"] == "Ready" and c["status"] == "True" for c in status.get("conditions", ())),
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


def claim_names(pod: Json) -> set[tuple[str, str]]:
    """Return the namespace and name of each ResourceClaim that the pod uses."""
    status = pod.get("status", {})
    entries = [*pod["spec"].get("resourceClaims", ()), *status.get("resourceClaimStatuses", ())]
    names = (entry.get("resourceClaimName") for entry in (*entries, status.get("extendedResourceClaimStatus", {})))
    return {(pod["metadata"]["namespace"], name) for name in names if name}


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
        if node := dig(metadata, "annotations", SELECTED_NODE):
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
    metadata, conditions = pod["metadata"], dig(pod, "status", "conditions") or ()
    is_unschedulable = any(each["type"] == "PodScheduled" and each["status"] == "False" for each in conditions)
    for entry in pod["spec"].get("volumes", ()):
        name = dig(entry, "persistentVolumeClaim", "claimName")
        if "ephemeral" in entry:
            name = f"{metadata['name']}-{entry.get('name')}"
        volume = read_volumes().get((metadata["namespace"], name)) if name else None
        if volume and not (volume.is_provisioned and is_unschedulable):
            yield volume.node

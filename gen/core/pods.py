"""A running pod, reduced to what a drain needs to know."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from .documents import Json, dig
from .taints import Taint, Toleration
from .vendors import NVIDIA, Vendor, vendor_of

_APP_LABELS = ("app", "app.kubernetes.io/name", "app.kubernetes.io/component")


class Pod(NamedTuple):
    namespace: str
    name: str
    uid: str
    node: str
    gpu_vendors: frozenset[str] = frozenset()
    """Whose GPUs it holds as a workload."""
    tolerations: Sequence[Toleration] = ()
    is_tied_to_node: bool = False
    """Eviction would not move it: a DaemonSet's pod, or a static one."""
    is_static: bool = False
    operand_of: Vendor | None = None
    app: str = ""
    """Its name and its `app` labels, to tell the operands apart."""
    config_maps: frozenset[str] = frozenset()
    started: float = 0
    is_ready: bool = True
    is_leaving: bool = False

    @classmethod
    def from_json(cls, obj: Json, namespaces: Mapping[Vendor, str]) -> Pod:
        """Read a pod that has a node. `namespaces` says where each vendor's operands run."""
        metadata, spec, status = obj["metadata"], obj["spec"], obj.get("status", {})
        owners = {owner["kind"] for owner in metadata.get("ownerReferences", ())}
        is_static = "kubernetes.io/config.mirror" in metadata.get("annotations", ())
        vendor = next((vendor for vendor, namespace in namespaces.items() if namespace == metadata["namespace"]), None)
        containers = (*spec["containers"], *spec.get("initContainers", ()))
        limits = [limit for container in containers for limit in (dig(container, "resources", "limits") or {}).items()]
        vendors = {vendor_of(resource) for resource, count in limits if count != "0"}
        is_validator = bool(vendor) and "ClusterPolicy" in owners  # mig-manager removes these itself
        return cls(
            namespace=metadata["namespace"],
            name=metadata["name"],
            uid=metadata["uid"],
            node=spec["nodeName"],
            gpu_vendors=frozenset(() if is_validator else filter(None, vendors)),
            tolerations=spec.get("tolerations", ()),
            is_tied_to_node="DaemonSet" in owners or is_static,
            is_static=is_static,
            operand_of=vendor if "DaemonSet" in owners else None,
            app=" ".join([metadata["name"], *(metadata.get("labels", {}).get(key, "") for key in _APP_LABELS)]),
            config_maps=frozenset(filter(None, (dig(each, "configMap", "name") for each in spec.get("volumes", ())))),
            started=datetime.fromisoformat(status.get("startTime") or metadata["creationTimestamp"]).timestamp(),
            is_ready=any(c["type"] == "Ready" and c["status"] == "True" for c in status.get("conditions", ())),
            is_leaving="deletionTimestamp" in metadata,
        )

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"

    def tolerates(self, taints: Iterable[Taint]) -> bool:
        return all(taint.tolerated_by(self.tolerations) for taint in taints)

    @property
    def is_nfd(self) -> bool:
        return "nfd-worker" in self.app or "node-feature-discovery-worker" in self.app

    @property
    def is_driver(self) -> bool:
        return self.operand_of is NVIDIA and any(name in self.app for name in ("nvidia-driver", "nvidia-gpu-driver"))

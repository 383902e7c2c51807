"""Running pods, reduced to what a drain needs to know."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from ..core.taints import Toleration
from .api import Api
from .documents import Json, dig
from .nodes import vendor_of

_ALIVE = "status.phase!=Succeeded,status.phase!=Failed"


class Pod(NamedTuple):
    namespace: str
    name: str
    uid: str
    node: str
    gpu_vendors: frozenset[str]
    """Whose GPUs it holds as a workload."""
    tolerations: Sequence[Toleration]
    is_tied_to_node: bool
    """Eviction would not move it: a DaemonSet's pod, or a static one."""
    is_static: bool
    operand_of: str | None
    """The vendor whose operator runs it."""
    app: str
    """Its name and its `app` labels, to tell the operands apart."""
    config_maps: frozenset[str]
    started: float
    is_ready: bool
    is_leaving: bool

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def is_nfd(self) -> bool:
        return "nfd-worker" in self.app or "node-feature-discovery-worker" in self.app

    @property
    def is_driver(self) -> bool:
        return self.operand_of == "nvidia" and any(name in self.app for name in ("nvidia-driver", "nvidia-gpu-driver"))


def running(api: Api, operator_namespaces: Mapping[str, str], node: str | None = None) -> Iterator[Pod]:
    """On one node, or on all."""
    where = f"spec.nodeName={node}" if node else "spec.nodeName!="
    for obj in api.list("/api/v1/pods", fieldSelector=f"{where},{_ALIVE}"):
        yield _pod(obj, operator_namespaces)


def _pod(obj: Json, operator_namespaces: Mapping[str, str]) -> Pod:
    metadata, spec, status = obj["metadata"], obj["spec"], obj.get("status", {})
    owners = {owner["kind"] for owner in metadata.get("ownerReferences", ())}
    is_static = "kubernetes.io/config.mirror" in metadata.get("annotations", ())
    vendor = next(
        (vendor for vendor, namespace in operator_namespaces.items() if namespace == metadata["namespace"]), None
    )
    containers = (*spec["containers"], *spec.get("initContainers", ()))
    limits = [limit for container in containers for limit in (dig(container, "resources.limits") or {}).items()]
    vendors = {vendor_of(resource) for resource, count in limits if count != "0"}
    labels = metadata.get("labels", {})
    app = " ".join(
        [
            metadata["name"],
            *(labels.get(key, "") for key in ("app", "app.kubernetes.io/name", "app.kubernetes.io/component")),
        ]
    )
    is_validator = bool(vendor) and "ClusterPolicy" in owners  # mig-manager removes these itself
    return Pod(
        namespace=metadata["namespace"],
        name=metadata["name"],
        uid=metadata["uid"],
        node=spec["nodeName"],
        gpu_vendors=frozenset(() if is_validator else filter(None, vendors)),
        tolerations=spec.get("tolerations", ()),
        is_tied_to_node="DaemonSet" in owners or is_static,
        is_static=is_static,
        operand_of=vendor if "DaemonSet" in owners else None,
        app=app,
        config_maps=frozenset(filter(None, (dig(volume, "configMap.name") for volume in spec.get("volumes", ())))),
        started=datetime.fromisoformat(status.get("startTime") or metadata["creationTimestamp"]).timestamp(),
        is_ready=any(c["type"] == "Ready" and c["status"] == "True" for c in status.get("conditions", ())),
        is_leaving="deletionTimestamp" in metadata,
    )

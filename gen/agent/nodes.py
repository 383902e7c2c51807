"""A Node as the agent sees it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import cached_property

from ..core import names
from ..core.taints import Taint
from .api import FIELD_MANAGER
from .claims import Claims
from .documents import Json, dig, parse_record, write_record
from .progress import Phase, Progress

_GPU_RESOURCE = re.compile(r"(nvidia)\.com/(?:gpu|mig-.*)(?:\.shared)?|(amd)\.com/(?:gpu|[a-z]px_nps\d)")
_PRODUCT = re.compile(r"(?:NVIDIA-)?(.*?)(?:-MIG-(\d+g\.\d+gb|INVALID).*?)?(?:-SHARED)?", re.IGNORECASE)
_UPGRADE_LABEL = "nvidia.com/gpu-driver-upgrade-state"
_FAILED = ("failed", "failure")


def vendor_of(resource: str) -> str | None:
    """Whose GPU a resource is. Network cards, for one, use `nvidia.com` too."""
    match = _GPU_RESOURCE.fullmatch(resource)
    return (match[1] or match[2]) if match else None


def model_of(product: str) -> str:
    """A product label without the prefix that old drivers omit, or the suffixes that MIG and sharing add."""
    match = _PRODUCT.fullmatch(product)
    return (match[1] if match else product).upper()


class Node:
    def __init__(self, obj: Json) -> None:
        """A view: edits to `labels` and `annotations` are edits to `obj`."""
        self.obj = obj
        self.name: str = obj["metadata"]["name"]
        self.labels: dict[str, str] = obj["metadata"].setdefault("labels", {})
        self.annotations: dict[str, str] = obj["metadata"].setdefault("annotations", {})

    @classmethod
    def slim(cls, obj: Json) -> Node:
        """Without the images and field lists that make up most of a Node."""
        metadata, spec = obj["metadata"], obj.get("spec", {})
        kept = {key: metadata[key] for key in ("name", "uid", "resourceVersion", "labels") if key in metadata}
        kept["annotations"] = {k: v for k, v in metadata.get("annotations", {}).items() if k.startswith("gpugen/")}
        kept["managedFields"] = [
            {"manager": entry.get("manager"), "fieldsV1": {"f:spec": {"f:unschedulable": {}}}}
            for entry in metadata.get("managedFields", ())
            if dig(entry, "fieldsV1.f:spec.f:unschedulable") is not None
        ]
        allocatable = {name: count for name, count in (dig(obj, "status.allocatable") or {}).items() if vendor_of(name)}
        ready = [condition for condition in dig(obj, "status.conditions") or () if condition["type"] == "Ready"]
        return cls({"metadata": kept, "spec": spec, "status": {"allocatable": allocatable, "conditions": ready}})

    def draft(self) -> Node:
        """A copy on which to try an edit."""
        metadata = {"name": self.name, "labels": dict(self.labels), "annotations": dict(self.annotations)}
        return Node({"metadata": metadata, "spec": dict(self.obj["spec"])})

    @property
    def version(self) -> str:
        return str(self.obj["metadata"]["resourceVersion"])

    @property
    def path(self) -> str:
        return f"/api/v1/nodes/{self.name}"

    @property
    def taints(self) -> frozenset[Taint]:
        return frozenset(map(Taint.from_json, self.obj["spec"].get("taints", ())))

    def set_taint(self, identity: str, taint: Taint | None) -> None:
        """Put a taint in place of the one with this key and effect, keeping the order and the others as they are."""
        if taint in self.taints:
            return
        taints = [found for found in self.obj["spec"].pop("taints", ()) if Taint.from_json(found).identity != identity]
        if taints := taints + ([taint.to_json()] if taint else []):
            self.obj["spec"]["taints"] = taints

    @property
    def is_down(self) -> bool:
        conditions = dig(self.obj, "status.conditions") or ()
        return any(condition["type"] == "Ready" and condition["status"] != "True" for condition in conditions)

    @property
    def is_cordoned(self) -> bool:
        return bool(self.obj["spec"].get("unschedulable"))

    def set_cordon(self, cordoned: bool) -> None:
        self.obj["spec"].pop("unschedulable", None)
        if cordoned:
            self.obj["spec"]["unschedulable"] = True

    @property
    def is_cordoned_by_others(self) -> bool:
        """The API server notes who set the field. Cordoning a cordoned node leaves no trace, hence the annotation."""
        return self.is_cordoned and (
            names.KEEP_CORDONED_ANNOTATION in self.annotations
            or any(
                entry.get("manager") != FIELD_MANAGER and dig(entry, "fieldsV1.f:spec.f:unschedulable") is not None
                for entry in self.obj["metadata"].get("managedFields", ())
            )
        )

    @property
    def owned(self) -> Claims:
        found = parse_record(self.annotations, names.OWNED_ANNOTATION, f"node {self.name}", Claims.from_json)
        return found or Claims({}, {})

    @owned.setter
    def owned(self, claims: Claims) -> None:
        write_record(self.annotations, names.OWNED_ANNOTATION, claims.to_json())

    @property
    def progress(self) -> Progress | None:
        return parse_record(self.annotations, names.ROLLOUT_ANNOTATION, f"node {self.name}", Progress.from_json)

    def note(self, progress: Progress | None) -> None:
        write_record(self.annotations, names.ROLLOUT_ANNOTATION, progress.to_json() if progress else {})

    @property
    def is_in_flight(self) -> bool:
        return (progress := self.progress) is not None and progress.phase is not Phase.DEFERRED

    @property
    def flight(self) -> Progress:
        """The progress of a node that is known to be in flight."""
        progress = self.progress
        assert progress
        return progress

    @property
    def is_repartitioning(self) -> bool:
        return self.is_in_flight and self.flight.repartitioning

    @property
    def driver_upgrade(self) -> str | None:
        state = self.labels.get(_UPGRADE_LABEL)
        return None if state in (None, "", "upgrade-done") else state

    def layout(self, vendor: str) -> str | None:
        return self.labels.get(names.LAYOUT_LABELS[vendor]) or None

    def state(self, vendor: str) -> str | None:
        """The operator's word on the last layout that it tried, which need not be the one that the node names."""
        state = self.labels.get(names.STATE_LABELS[vendor])
        return "failed" if state in _FAILED else state

    @cached_property
    def resources(self) -> Mapping[str, int]:
        """The GPU resources on offer. Those of earlier layouts linger at 0."""
        allocatable = dig(self.obj, "status.allocatable") or {}
        return {name: _quantity(count) for name, count in allocatable.items() if vendor_of(name) and count != "0"}

    def resources_of(self, vendor: str) -> dict[str, int]:
        return {name: count for name, count in self.resources.items() if vendor_of(name) == vendor}

    def devices(self, vendor: str) -> dict[str, float]:
        """The resources before sharing multiplied them."""
        devices = {}
        for resource, count in self.resources_of(vendor).items():
            replicas = self.labels.get(f"{(name := resource.removesuffix('.shared'))}.replicas", "")
            devices[name] = count / max(int(replicas) if replicas.isdigit() else 1, 1)
        return devices

    def shape(self, vendor: str) -> str | None:
        """The one MIG profile or AMD mode that the labels report, if they do."""
        if vendor == "amd":
            return self.labels.get(names.AMD_MODE_LABEL)
        match = _PRODUCT.fullmatch(self.labels.get(names.PRODUCT_LABEL, ""))
        return match[2] if match else None

    @property
    def mig_resources(self) -> set[str]:
        """As the labels report them under strategy mixed. Labels outlast a device plugin that is restarting."""
        counts = (key for key, count in self.labels.items() if key.endswith(".count") and count != "0")
        return {key.removesuffix(".count") for key in counts if key.startswith("nvidia.com/mig-")}

    @property
    def lacks_mig(self) -> bool:
        return self.labels.get("nvidia.com/mig.capable") == "false"

    @property
    def runs_mps(self) -> bool | None:
        """None if no label says."""
        reported = {self.labels.get("nvidia.com/mps.capable"), self.labels.get("nvidia.com/gpu.sharing-strategy")}
        return None if reported == {None} else bool(reported & {"true", "mps"})


def _quantity(text: str) -> int:
    """The API server writes 1000 as 1k."""
    return int(text.replace("k", "000").replace("M", "000000"))

"""A Node, reduced to what gpugen reads and writes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, NamedTuple

from . import migrations, names, records
from .documents import Json, Ref, dig
from .reasons import Reason, Refused
from .records import Aspect, Canary, Owned, Pause, RolloutRecord, Step
from .taints import Taint

SLICES = Ref(names.DRA_API, "ResourceSlice", "resourceslices", "")

_UPGRADE_LABEL = "nvidia.com/gpu-driver-upgrade-state"
_SKIP_UPGRADE_LABEL = "nvidia.com/gpu-driver-upgrade.skip"
_SCALING_DOWN = Reason("ScalingDown", "the autoscaler or the machine controller to remove it")
_MAINTENANCE_TAINTS = {
    "ToBeDeletedByClusterAutoscaler": _SCALING_DOWN,
    "amd-gpu-driver-upgrade": Reason("DriverUpgrade", "its driver upgrade"),
    "amd-gpu-unhealthy": Reason("GpuRemediation", "AMD's operator to finish repairing it"),
}
_UPGRADE_QUEUED = Reason("DriverUpgrade", "its driver upgrade (upgrade-required)")
_MACHINE = "machine.openshift.io/machine"
_MACHINE_CONFIG = "machineconfiguration.openshift.io/"
_UNKNOWN_MANAGERS = ("ancient-changes", "before-first-apply")
"""The API server puts a field under these once it no longer knows who wrote it."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Node:
    name: str
    uid: str = field(default="", compare=False)
    version: str = field(default="", compare=False)
    labels: Mapping[str, str] = field(default_factory=dict)
    taints: tuple[Taint, ...] = ()
    taint_times: Mapping[Taint, str] = field(default_factory=dict)
    """`timeAdded`, which must survive when the list is written back."""
    is_cordoned: bool = False
    keeps_cordon: bool = False
    """Someone has asked for the cordon to stay. Cordoning a cordoned node leaves no trace, hence an annotation."""
    has_foreign_cordon: bool = False
    """The API server names someone else as the one who set the cordon."""
    is_down: bool = False
    is_updating: bool = False
    """OpenShift's machine-config operator is draining, updating or rebooting it."""
    is_degraded: bool = False
    """That update has failed."""
    created: datetime | None = None
    resources: Mapping[str, int] = field(default_factory=dict)
    """The GPU resources that pods can have. Those of earlier layouts linger at 0, and are left out."""
    capacity: Mapping[str, int] = field(default_factory=dict)
    """The same resources, counting unhealthy devices too."""
    machine: str = ""
    """The name of its Machine, on OpenShift."""
    is_machine_deleted: bool = False
    """Its Machine is being deleted, as when a set's `replicas` is lowered. Only the Machine tells."""
    labels_from_machine: tuple[str, ...] = field(default=(), compare=False)
    """The labels that its Machine was the last to write."""
    follows_template: bool = False
    """OpenShift Dedicated copies every edit of its MachineSet's template onto it."""
    owned: Owned = field(default_factory=Owned)
    from_template: str = ""
    """The record of what gpugen's template gave it. It is used as `owned` until the agent's first edit."""
    progress: RolloutRecord | None = None
    stored_rollout: migrations.StoredRollout = field(default=migrations.StoredRollout(), compare=False)
    canary: Canary | None = None
    pause: Pause | None = None
    unreadable: Reason | None = None
    """Why the agent's records on the node could not be read."""
    readings: dict[str, Any] = field(default_factory=dict, init=False, compare=False, repr=False)
    """Where `Vendor.read` keeps its answers."""

    @classmethod
    def from_json(cls, obj: Json) -> Node:
        metadata, spec, status = obj["metadata"], obj.get("spec", {}), obj.get("status", {})
        annotations, taints = metadata.get("annotations", {}), spec.get("taints", ())
        resources, capacity = _gpus(status.get("allocatable", {})), _gpus(status.get("capacity", {}))
        created = metadata.get("creationTimestamp")
        return cls(
            name=metadata["name"],
            uid=metadata.get("uid", ""),
            version=metadata.get("resourceVersion", ""),
            labels=metadata.get("labels", {}),
            taints=tuple(map(Taint.from_json, taints)),
            taint_times={Taint.from_json(taint): taint["timeAdded"] for taint in taints if taint.get("timeAdded")},
            is_cordoned=bool(spec.get("unschedulable")),
            keeps_cordon=names.KEEP_CORDONED_ANNOTATION in annotations,
            has_foreign_cordon=_has_foreign_cordon(metadata),
            is_down=any(c["type"] == "Ready" and c["status"] != "True" for c in status.get("conditions", ())),
            is_updating=_is_updating(annotations),
            is_degraded=annotations.get(_MACHINE_CONFIG + "state") == "Degraded",
            created=datetime.fromisoformat(created) if created else None,
            resources=resources,
            capacity={name: max(count, capacity.get(name, 0)) for name, count in resources.items()},
            machine=annotations.get(_MACHINE, "").rpartition("/")[2],
            labels_from_machine=_labels_from_machine(metadata) if _MACHINE in annotations else (),
            follows_template="managed.openshift.com/customlabels" in annotations,
            from_template=annotations.get(names.TEMPLATE_ANNOTATION, ""),
            **_records(annotations, f"node {metadata['name']}"),
        )

    def to_json(self) -> Json:
        """Return the fields that the agent writes."""
        annotations = {names.TEMPLATE_ANNOTATION: self.from_template} if self.from_template else {}
        records.write(annotations, names.OWNED_ANNOTATION, {} if self.from_template else self.owned.to_json())
        annotations |= self.stored_rollout.annotations_for(self.progress)
        records.write(annotations, names.CANARY_ANNOTATION, records.plain(self.canary))
        records.write(annotations, names.PAUSE_COPY_ANNOTATION, records.plain(self.pause))
        times = {taint: {"timeAdded": time} for taint, time in self.taint_times.items()}
        spec = {"taints": [t.to_json() | times.get(t, {}) for t in self.taints], "unschedulable": self.is_cordoned}
        return {
            "metadata": {"name": self.name, "labels": dict(self.labels), "annotations": annotations},
            "spec": {key: value for key, value in spec.items() if value},
        }

    def with_taint(self, identity: str, taint: Taint | None) -> Node:
        """Return the node with this taint, or none, in place of the one that has this key and effect."""
        if taint in self.taints:
            return self
        others = tuple(other for other in self.taints if other.identity != identity)
        return replace(self, taints=(*others, taint) if taint else others)

    @property
    def rollout(self) -> RolloutRecord | None:
        """The record of a node that is out of use for a change. A deferred node is back in use."""
        return self.progress if self.progress and self.progress.step is not Step.DEFERRED else None

    @property
    def is_repartitioning(self) -> bool:
        return bool(self.rollout and Aspect.LAYOUT in self.rollout.applied)

    @property
    def maintenance(self) -> Reason | None:
        """What another controller is doing to the node. Meanwhile the agent starts nothing, and lifts no cordon."""
        if self.is_updating:
            return Reason("MachineConfigUpdate", "OpenShift's machine-config operator to finish with it")
        if self.is_machine_deleted:
            return _SCALING_DOWN
        for taint in self.taints:
            if taint.key in _MAINTENANCE_TAINTS:
                return _MAINTENANCE_TAINTS[taint.key]
        state = self.labels.get(_UPGRADE_LABEL)
        if state == "upgrade-required":  # a node that NVIDIA's operator is told to skip stays in this state
            return None if self.labels.get(_SKIP_UPGRADE_LABEL) == "true" else _UPGRADE_QUEUED
        return None if state in (None, "", "upgrade-done") else Reason("DriverUpgrade", f"its driver upgrade ({state})")

    @property
    def has_failed_maintenance(self) -> bool:
        """Whether the other controller has given up, so that no run should stay for the node."""
        return self.is_degraded or self.labels.get(_UPGRADE_LABEL) == "upgrade-failed"

    @property
    def is_out_for_maintenance(self) -> bool:
        """Whether it counts against a budget. One that is only queued for a driver upgrade still runs its pods."""
        return self.maintenance not in (None, _UPGRADE_QUEUED)


def quantity(text: str) -> int:
    """Return a count of devices. The API server writes 1000 as 1k."""
    return int(str(text).replace("k", "000").replace("M", "000000"))


def _records(annotations: Mapping[str, str], owner: str) -> dict[str, Any]:
    """Return the fields of a Node that hold the agent's records, up to the first that cannot be read."""
    found: dict[str, Any] = {}
    try:
        found["owned"] = owned = records.parse(annotations, names.OWNED_ANNOTATION, owner, Owned.from_json) or Owned()
        if first := records.parse(annotations, names.TEMPLATE_ANNOTATION, owner, Owned.from_json):
            # There are both if the Machine wrote its values back once more, just as they were taken off it.
            found["owned"] = Owned({**first.labels, **owned.labels}, {**first.taints, **owned.taints})
        found["stored_rollout"] = migrations.read_rollout(annotations, owner)
        found["progress"] = found["stored_rollout"].record
        found["canary"] = records.parse(annotations, names.CANARY_ANNOTATION, owner, Canary.from_json)
        found["pause"] = records.parse(annotations, names.PAUSE_COPY_ANNOTATION, owner, Pause.from_json)
    except Refused as refusal:
        found["unreadable"] = refusal.reason
    return found


def _has_foreign_cordon(metadata: Json) -> bool:
    return any(
        dig(entry, "fieldsV1", "f:spec", "f:unschedulable") is not None
        for entry in metadata.get("managedFields", ())
        if entry.get("manager") not in (names.FIELD_MANAGER, *_UNKNOWN_MANAGERS)
    )


def _is_updating(annotations: Mapping[str, str]) -> bool:
    """Return whether the machine-config operator is at work on the node.

    Once drained, it looks idle but will reboot.
    """
    keys = ("state", "currentConfig", "desiredConfig", "desiredDrain", "lastAppliedDrain")
    state, current, desired, drain, drained = (annotations.get(_MACHINE_CONFIG + key, "") for key in keys)
    return state in ("Working", "Degraded") or current != desired or drain != drained or drain.startswith("drain")


def _labels_from_machine(metadata: Json) -> tuple[str, ...]:
    """Return the labels that the node's Machine wrote last, going by `managedFields`.

    The controller that copies a Machine's labels is known by the Machine annotation, which it writes too.
    """
    written = (dig(entry, "fieldsV1", "f:metadata") for entry in metadata.get("managedFields", ()))
    linking = (fields for fields in written if dig(fields, "f:annotations", f"f:{_MACHINE}") is not None)
    return tuple(key.removeprefix("f:") for fields in linking for key in fields.get("f:labels", ()))


def _gpus(resources: Mapping[str, str]) -> dict[str, int]:
    counts = {name: quantity(resources[name]) for name in sorted(resources) if names.vendor_of(name)}
    return {name: count for name, count in counts.items() if count}


# The GPUs that go through dynamic resource allocation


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
        if spec["driver"] in names.DRA_DRIVERS and spec.get("nodeName"):
            specs.setdefault(spec["nodeName"], []).append(spec)
    return {node: _served(found) for node, found in specs.items()}


def _served(specs: list[Json]) -> Served:
    devices = [device for spec in specs for device in spec.get("devices") or ()]
    is_dynamic = any(each.get("sharedCounters") or each.get("consumesCounters") for each in (*specs, *devices))
    types = [dig(device, "attributes", "type", "string") for device in devices]
    parts = sum(each in ("mig", "amdgpu-partition") for each in types)
    # A GPU that a virtual machine could have is listed again, as `vfio`. A dynamic driver lists every possible part.
    gpus = len(types) - parts - types.count("vfio")
    return Served(names.DRA_DRIVERS[specs[0]["driver"]], gpus, 0 if is_dynamic else parts, is_dynamic)

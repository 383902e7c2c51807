"""Opens what gpugen 0.1 and 0.2 stored on nodes and in overlays. No other module of the core knows their formats."""

import json
import re
from collections.abc import Mapping
from typing import NamedTuple

from . import names, records
from .documents import Json, Ref, leaves
from .patches import Delivery, Field, Patch
from .records import Aspect, Change, RolloutRecord, Step, Wait
from .taints import NVIDIA_TAINT, Taint

_WAIT_ANNOTATION = "gpugen/wait"
_APPLIED_FLAGS = {"repartitioning": Aspect.LAYOUT, "resharing": Aspect.MPS}
_RESOURCES = {"ClusterPolicy": "clusterpolicies", "DeviceConfig": "deviceconfigs", "Console": "consoles"}
_BUILT_IN_TOLERATIONS = {"ClusterPolicy": [NVIDIA_TAINT.toleration], "DeviceConfig": []}
_STRATEGY_FIELDS = (
    ("spec", "mig", "strategy"),
    ("spec", "devicePlugin", "devicePluginArguments", "resource_naming_strategy"),
)


class StoredRollout(NamedTuple):
    """A node's rollout record, with the annotations that it was read from."""

    record: RolloutRecord | None = None
    annotations: Mapping[str, str] = {}

    @property
    def is_version_1(self) -> bool:
        return self.record is not None and json.loads(self.annotations[names.ROLLOUT_ANNOTATION])["version"] == 1

    def annotations_for(self, record: RolloutRecord | None) -> dict[str, str]:
        """Return the annotations that store a record.

        An unchanged one stays as it is, so an upgrade writes nothing. Its next change replaces all the old annotations.
        """
        if record == self.record:
            return dict(self.annotations)
        annotations: dict[str, str] = {}
        records.write(annotations, names.ROLLOUT_ANNOTATION, record.to_json() if record else {})
        return annotations


def read_rollout(annotations: Mapping[str, str], owner: str) -> StoredRollout:
    """Read a node's rollout record of either version."""

    def from_version_1(record: Json) -> RolloutRecord:
        return _rollout(record, records.parse(annotations, _WAIT_ANNOTATION, owner, Wait.from_json))

    record = records.parse(annotations, names.ROLLOUT_ANNOTATION, owner, from_version_1, RolloutRecord.from_json)
    keys = annotations.keys() & {names.ROLLOUT_ANNOTATION, _WAIT_ANNOTATION}
    return StoredRollout(record, {key: annotations[key] for key in keys})


def _rollout(record: Json, wait: Wait | None) -> RolloutRecord:
    since = records.moment(record["since"])
    if not wait or wait.seen < since:  # 0.1 kept no such record
        wait = Wait(since)
    return RolloutRecord(
        step=Step(record["phase"]),
        since=since,
        wait=wait,
        vendor=record.get("vendor", ""),
        change=_change(record.get("awaiting", "")),
        applied=frozenset(aspect for flag, aspect in _APPLIED_FLAGS.items() if record.get(flag)),
        stale_driver_pod=record.get("driver", ""),
        previous=record.get("previous", ""),
        cordoned=record.get("cordoned", False),
        tainted=record.get("tainted", False),
    )


def _change(sentence: str) -> Change:
    """Read a change from the words in which version 1 held it, such as `layout a, the end of MPS`."""
    layout = re.search(r"layout ([^,]*)", sentence)
    mps = re.search(r"MPS config ([^,]+)|the end of MPS", sentence)
    taints = re.findall(r"taint ([^=:]+)=?([^:]*):(\w+)", sentence)
    return Change(
        layout=layout[1] if layout else None,
        mps=(mps[1] or "") if mps else None,
        evicting=tuple(Taint(key, effect, value) for key, value, effect in taints),
    )


def read_patches(documents: Mapping[str, Json], settings: Json) -> list[Patch]:
    """Read an overlay's patches, given by name. 0.1 wrote each as a partial manifest, and 0.2 had no `delivery`."""
    patches = [
        Patch.from_json({"delivery": _delivery(document.get("ownedInGit", False))} | document, name)
        for name, document in documents.items()
        if "fields" in document
    ]
    return patches + [_patch(document, settings["ownedInGit"]) for document in documents.values() if "spec" in document]


def _patch(manifest: Json, owned_in_git: list[str]) -> Patch:
    kind = manifest["kind"]
    ref = Ref(manifest["apiVersion"], kind, _RESOURCES[kind], **manifest["metadata"])
    fields = tuple(_field(kind, path, value) for path, value in leaves(manifest["spec"], ("spec",)).items())
    return Patch(ref, fields, _delivery(kind.lower() in map(str.lower, owned_in_git)))


def _delivery(is_owned_in_git: bool) -> Delivery:
    return Delivery.COMPONENT if is_owned_in_git else Delivery.AGENT


def _field(kind: str, path: tuple[str, ...], value: object) -> Field:
    if isinstance(value, list) and kind in _BUILT_IN_TOLERATIONS:
        built_in = _BUILT_IN_TOLERATIONS[kind]
        taints = [toleration for toleration in value if toleration not in built_in]
        return Field(path, {"taints": taints, "builtIn": built_in}, "tolerate")
    if isinstance(value, list):
        return Field(path, value, "append")
    is_permanent = path[-1] == "default" or path in _STRATEGY_FIELDS
    return Field(path, value, "default" if path[-1] == "image" else "set", undo=not is_permanent)

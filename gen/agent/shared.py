"""Edits to the ClusterPolicy, the DeviceConfig and the Console, with a record on each of what stood there before."""

from __future__ import annotations

import copy
import json
import logging
from collections.abc import Mapping
from typing import Any

from ..core import disruption, names
from ..core.taints import NVIDIA_TAINT
from .api import Api, ApiError
from .configs import BUILT_IN_MIG_FILES, MIG, OPERATORS, Configs, Kind
from .documents import Json, annotations_of, dig, put, read_record, write_record
from .plan import Patch, Plan
from .state import State
from .stops import Refused

log = logging.getLogger(__name__)

STRATEGY_FIELDS = {"nvidia": "mig.strategy", "amd": "devicePlugin.devicePluginArguments.resource_naming_strategy"}
# Undoing these would rename resources, or have the operator tear MIG down on unlabelled nodes.
_PERMANENT = (*STRATEGY_FIELDS.values(), "migManager.config.default")
_ONLY_IF_ABSENT = ("configManager.image",)


def is_tolerations(path: str) -> bool:
    return path.lower().endswith("tolerations")


def shortfall(plan: Plan, patch: Patch, obj: Json) -> Json:
    """The fields in which the object falls short of the patch, each with the whole value that it should have."""
    changes: Json = {}
    for path, wanted in patch.fields.items():
        live = dig(obj, f"spec.{path}")
        if is_tolerations(path):
            vendor = "nvidia" if patch.kind == OPERATORS["nvidia"] else "amd"
            present = live or ([NVIDIA_TAINT.toleration] if vendor == "nvidia" else [])
            lacking = disruption.untolerated((t for pool in plan.pools_of(vendor) for t in pool.taints), present)
            if added := [entry for entry in wanted if any(taint.tolerated_by([entry]) for taint in lacking)]:
                changes[path] = present + added
        elif isinstance(wanted, list):
            if added := [entry for entry in wanted if entry not in (live or ())]:
                changes[path] = (live or []) + added
        elif live != wanted and not (live and path in _ONLY_IF_ABSENT):
            changes[path] = wanted
    return changes


def described(changes: Mapping[str, Any]) -> str:
    return "; ".join(f"spec.{path} = {json.dumps(value)}" for path, value in changes.items())


class SharedObjects:
    def __init__(self, api: Api, plan: Plan, state: State, configs: Mapping[Kind, Configs]) -> None:
        self._api, self._plan, self._state, self._configs = api, plan, state, configs

    def add(self, patch: Patch, known: Json) -> None:
        def change(obj: Json) -> None:
            record = _record(obj, patch)
            for path, value in shortfall(self._plan, patch, obj).items():
                live = dig(obj, f"spec.{path}")
                if is_tolerations(path) or path in _PERMANENT:
                    pass  # never undone, so not recorded
                elif isinstance(value, list):
                    record["entries"][path] = sorted({*record["entries"].get(path, ()), *value[len(live or ()) :]})
                else:
                    record["fields"].setdefault(path, {"before": live, **self._names_in_use(path)})["value"] = value
                put(obj.setdefault("spec", {}), path, value)
            write_record(annotations_of(obj), names.OWNED_ANNOTATION, record)

        if changes := shortfall(self._plan, patch, known):
            self._state.remember(patch.path, patch.kind)
            result = self._api.edit(patch.path, change, known)
            if lost := shortfall(self._plan, patch, result):
                raise Refused(f"{patch} did not keep {described(lost)}. Look for a webhook that changes it.")
            log.info("%s: %s", patch, described(changes))

    def undo(self, path: str, kind: str) -> None:
        """Restore what has left the plan. The object may be one that the plan no longer names at all."""
        planned = self._plan.patches[kind]
        patch = planned if planned.path == path else Patch(kind, path, {}, False)
        if patch.owned_in_git:
            self._state.forget(path)
            return

        def change(obj: Json) -> None:
            record, before = _record(obj, patch), copy.deepcopy(obj["spec"])
            self._restore_fields(obj["spec"], record["fields"], patch)
            _remove_entries(obj["spec"], record["entries"], patch)
            write_record(annotations_of(obj), names.OWNED_ANNOTATION, record)
            if obj["spec"] != before:
                log.info("%s: undoing what has left the plan", patch)

        try:
            is_done = names.OWNED_ANNOTATION not in annotations_of(self._api.edit(path, change))
        except ApiError as error:
            if error.status not in (403, 404) or patch.fields:
                raise
            if not (is_done := error.status == 404):
                log.info("%s: out of reach since its section was removed, so it stays as it is", patch)
        if is_done and not patch.fields:
            self._state.forget(path)

    def _restore_fields(self, spec: Json, recorded: Json, patch: Patch) -> None:
        """A config file that is still needed holds back the other fields of its component too."""
        held = {field.partition(".")[0] for field, entry in recorded.items() if self._is_needed(field, entry)}
        for field in recorded.keys() - patch.fields.keys():
            if field.partition(".")[0] not in held:
                entry = recorded.pop(field)
                if dig(spec, field) == entry["value"]:
                    put(spec, field, entry["before"])

    def _names_in_use(self, field: str) -> Json:
        """For a reference to a config file: the names that the earlier file is known to have."""
        for kind, configs in self._configs.items():
            if kind.reference == field:
                return {"names": sorted(configs.carriers())}
        return {}

    def _is_needed(self, field: str, entry: Json) -> bool:
        """Whether going back to the earlier config file would leave a node naming something that is not there."""
        for kind, configs in self._configs.items():
            if kind.reference == field:
                stock = [names.MIG_DISABLED] if kind is MIG and entry["before"] in BUILT_IN_MIG_FILES else []
                return not configs.wanted() <= {*entry["names"], *stock}
        return False


def _remove_entries(spec: Json, recorded: Json, patch: Patch) -> None:
    for field in list(recorded):
        if gone := set(recorded[field]) - set(patch.fields.get(field, ())):
            put(spec, field, [item for item in dig(spec, field) or () if item not in gone] or None)
            recorded[field] = sorted(set(recorded[field]) - gone)
        if not recorded[field]:
            del recorded[field]


def _record(obj: Json, patch: Patch) -> Json:
    return {"fields": {}, "entries": {}} | read_record(annotations_of(obj), names.OWNED_ANNOTATION, str(patch))

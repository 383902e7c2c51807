"""Derives a Cloud Pak for Data runtime definition from a base one, at render time or at upload time."""

import copy
from collections.abc import Iterable, Mapping
from typing import Any

from ...core import names

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def is_api_shape(definition: Mapping[str, Any]) -> bool:
    """From 4.7 a definition is an `entity` with snake_case keys; before, one flat camelCase object."""
    return "entity" in definition or "launch_configuration" in definition or "display_name" in definition


def pod_settings(entity: dict[str, Any], placement: str) -> dict[str, Any]:
    """The part of an API-shape entity that holds `nodeAffinity` and `tolerations`."""
    settings: dict[str, Any] = entity if placement == "entity" else entity.setdefault(placement, {})
    return settings


def scheduling(pools: Iterable[Mapping[str, str]], tolerations: Iterable[Mapping[str, str]]) -> dict[str, Any]:
    """`nodeAffinity` for nodes that carry any one of these sets of labels, and `tolerations`."""
    terms = [
        {"matchExpressions": [{"key": key, "operator": "In", "values": [value]} for key, value in labels.items()]}
        for labels in pools
    ]
    return {"nodeAffinity": {_REQUIRED: {"nodeSelectorTerms": terms}}, "tolerations": list(tolerations)}


def derive(
    base: Mapping[str, Any], name: str, display_name: str, scheduling: Mapping[str, Any], placement: str
) -> dict[str, Any]:
    """`base` in the shape it came in, renamed and pinned by the `nodeAffinity` and `tolerations` of `scheduling`."""
    definition = copy.deepcopy(dict(base))
    if is_api_shape(definition):
        entity = definition.get("entity", definition)
        entity.update(name=name, display_name=display_name)
        settings = pod_settings(entity, placement)
    else:
        definition["displayName"] = display_name
        settings = definition
    settings["nodeAffinity"] = _narrowed(settings.get("nodeAffinity") or {}, scheduling["nodeAffinity"])
    kept = settings.get("tolerations") or []
    settings["tolerations"] = kept + [toleration for toleration in scheduling["tolerations"] if toleration not in kept]
    return definition


def _narrowed(base: Mapping[str, Any], ours: Mapping[str, Any]) -> dict[str, Any]:
    """Nodes that satisfy both. Terms are alternatives, so appending ours would widen the base's instead."""
    terms = []
    for term in ours[_REQUIRED]["nodeSelectorTerms"]:
        for theirs in base.get(_REQUIRED, {}).get("nodeSelectorTerms") or [{}]:
            # A base that was pinned to a pool or profile before is pinned anew.
            kept = [
                e for e in theirs.get("matchExpressions", []) if e["key"] not in (names.POOL_LABEL, names.MIG_LABEL)
            ]
            if (both := {**theirs, "matchExpressions": kept + term["matchExpressions"]}) not in terms:
                terms.append(both)
    return {**base, _REQUIRED: {"nodeSelectorTerms": terms}}

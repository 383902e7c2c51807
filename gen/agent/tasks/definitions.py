"""Derives a Cloud Pak for Data runtime definition from a base one, at render time or at upload time."""

import copy
from collections.abc import Iterable, Mapping
from typing import Any

from ...core.kube import names

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def is_api_shape(definition: Mapping[str, Any]) -> bool:
    """Return whether the definition is an `entity` with snake_case keys, as from 4.7.

    Earlier ones are flat camelCase.
    """
    return "entity" in definition or "launch_configuration" in definition or "display_name" in definition


def pod_settings(entity: dict[str, Any], placement: str) -> dict[str, Any]:
    """Return the part of an API-shape entity that holds `nodeAffinity` and `tolerations`."""
    settings: dict[str, Any] = entity if placement == "entity" else entity.setdefault(placement, {})
    return settings


def scheduling(pools: Iterable[Mapping[str, str]], tolerations: Iterable[Mapping[str, str]]) -> dict[str, Any]:
    """Return `tolerations`, and a `nodeAffinity` for the nodes that have any one of these sets of labels."""
    terms = [
        {"matchExpressions": [{"key": key, "operator": "In", "values": [value]} for key, value in labels.items()]}
        for labels in pools
    ]
    return {"nodeAffinity": {_REQUIRED: {"nodeSelectorTerms": terms}}, "tolerations": list(tolerations)}


def derive(
    base: Mapping[str, Any], name: str, display_name: str, scheduling: Mapping[str, Any], placement: str
) -> dict[str, Any]:
    """Return a renamed copy of `base`, in the same shape, with the `nodeAffinity` and `tolerations` of `scheduling`."""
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
    """Return an affinity for the nodes that satisfy both.

    Terms are alternatives, so appending would widen the base's.
    """
    terms = []
    for term in ours[_REQUIRED]["nodeSelectorTerms"]:
        for theirs in base.get(_REQUIRED, {}).get("nodeSelectorTerms") or [{}]:
            # A base that was pinned to a pool or profile before is pinned anew.
            kept = [
                e for e in theirs.get("matchExpressions", []) if e["key"] not in (names.POOL_LABEL, names.MIG_LABEL)
            ]
            both = {**theirs, "matchExpressions": kept + term["matchExpressions"]}
            if both not in terms:
                terms.append(both)
    return {**base, _REQUIRED: {"nodeSelectorTerms": terms}}

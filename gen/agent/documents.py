"""Working with JSON objects: dotted paths, merge patches, and the agent's records."""

import json
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from .stops import Refused

Json = dict[str, Any]
T = TypeVar("T")

RECORD_VERSION = 1


def dig(document: Any, path: str) -> Any:
    """The value at a dotted path, or None."""
    for key in path.split("."):
        document = document.get(key) if isinstance(document, dict) else None
    return document


def put(document: Json, path: str, value: Any) -> None:
    """Set the value at a dotted path. None removes it, and with it any inner mapping that is left empty."""
    first, _, rest = path.partition(".")
    if rest:
        inner = document[first] = document.get(first) or {}
        put(inner, rest, value)
        if "." in rest and inner.get(child := rest.partition(".")[0]) == {}:
            del inner[child]
    elif value is None:
        document.pop(first, None)
    else:
        document[first] = value


def leaves(document: Mapping[str, Any], prefix: str = "") -> Json:
    """Every value that is not a mapping, by dotted path."""
    found: Json = {}
    for key, value in document.items():
        found |= leaves(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return found


def merge_patch(before: Mapping[str, Any], after: Mapping[str, Any]) -> Json:
    """The JSON merge patch that turns one into the other; empty if they are the same."""
    patch: Json = dict.fromkeys(before.keys() - after.keys())
    for key, value in after.items():
        if isinstance(value, dict) and isinstance(before.get(key), dict):
            if inner := merge_patch(before[key], value):
                patch[key] = inner
        elif value != before.get(key) and (value != {} or key in before):
            patch[key] = value
    return patch


def read_record(holder: Mapping[str, str], key: str, owner: str) -> Json:
    """One of the agent's records, from annotations or a ConfigMap's data. Empty if there is none."""
    return parse_record(holder, key, owner, dict) or {}


def parse_record(holder: Mapping[str, str], key: str, owner: str, parse: Callable[[Json], T]) -> T | None:
    if key not in holder:
        return None
    try:
        record = json.loads(holder[key])
        if record.pop("version") != RECORD_VERSION:
            raise Refused(f"{owner}: the record {key} is from a newer gpugen. Render with that release again.")
        return parse(record)
    except (ValueError, KeyError, TypeError, AttributeError):
        raise Refused(f"{owner}: the record {key} is damaged. Restore it, or remove it to start afresh.") from None


def write_record(holder: dict[str, str], key: str, record: Mapping[str, Any]) -> None:
    """Parts that are empty are left out, and so is a record with nothing in it."""
    if content := {name: part for name, part in record.items() if part}:
        holder[key] = json.dumps({"version": RECORD_VERSION, **content}, sort_keys=True, separators=(",", ":"))
    else:
        holder.pop(key, None)


def annotations_of(obj: Json) -> dict[str, str]:
    annotations: dict[str, str] = obj["metadata"].setdefault("annotations", {})
    return annotations

"""The records that the agent keeps on a cluster. Every release reads them, so their formats are frozen.

New state needs a new annotation: earlier releases take a record with an unknown field for damaged.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any, NamedTuple, TypeVar

from . import names
from .documents import Json, dig
from .reasons import Refused

T = TypeVar("T")

VERSION = 1


def parse(holder: Mapping[str, str], key: str, owner: str, convert: Callable[[Json], T]) -> T | None:
    """Return a record from annotations or a ConfigMap's data, or None if there is none."""
    if key not in holder:
        return None
    try:
        record = json.loads(holder[key])
        if record.pop("version") == VERSION:
            return convert(record)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        cure = "Restore it, or remove it to start afresh."
        raise Refused("RecordDamaged", f"{owner}: the record {key} is damaged. {cure}") from None
    raise Refused("RecordTooNew", f"{owner}: the record {key} is from a newer gpugen. Render with that release again.")


def on(obj: Json) -> Json:
    """Return the record of what the agent wrote on an object that is not a Node. It is empty if there is none."""
    annotations = dig(obj, "metadata", "annotations") or {}
    return parse(annotations, names.OWNED_ANNOTATION, obj["metadata"]["name"], dict) or {}


def write(holder: dict[str, str], key: str, record: Mapping[str, Any]) -> None:
    """Store a record without its empty parts. One with nothing in it is removed."""
    if content := {name: part for name, part in record.items() if part}:
        holder[key] = json.dumps({"version": VERSION, **content}, sort_keys=True, separators=(",", ":"))
    else:
        holder.pop(key, None)


def moment(text: str) -> datetime:
    if not (parsed := datetime.fromisoformat(text)).tzinfo:
        raise ValueError("the time has no zone")
    return parsed


def plain(record: NamedTuple | None) -> Json:
    """Return a record's fields as JSON has them. Times are in whole seconds."""
    fields = record._asdict().items() if record else ()
    return {key: value.isoformat(timespec="seconds") if isinstance(value, datetime) else value for key, value in fields}

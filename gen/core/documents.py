"""Reads and edits JSON objects by path."""

from collections.abc import Mapping
from typing import Any

Json = dict[str, Any]
Path = tuple[str, ...]
"""The keys that lead to a value. They are not joined with dots, because label keys contain dots."""


def dig(document: Any, *path: str) -> Any:
    """Return the value at a path, or None."""
    for key in path:
        document = document.get(key) if isinstance(document, dict) else None
    return document


def put(document: Json, path: Path, value: Any) -> None:
    """Set the value at a path. None removes it, and any mapping below the second level that is left empty."""
    parents = [document]
    for key in path[:-1]:
        parents[-1][key] = parents[-1].get(key) or {}
        parents.append(parents[-1][key])
    parents[-1][path[-1]] = value
    if value is None:
        del parents[-1][path[-1]]
        for depth in range(len(path) - 1, 2, -1):
            if not parents[depth]:
                del parents[depth - 1][path[depth - 1]]


def leaves(document: Mapping[str, Any], prefix: Path = ()) -> dict[Path, Any]:
    """Return every value that is not a mapping, by its path."""
    found: dict[Path, Any] = {}
    for key, value in document.items():
        found |= leaves(value, (*prefix, key)) if isinstance(value, dict) else {(*prefix, key): value}
    return found


def merge_patch(before: Mapping[str, Any], after: Mapping[str, Any]) -> Json:
    """Return the JSON merge patch that turns one object into the other. It is empty if they are the same."""
    patch: Json = dict.fromkeys(before.keys() - after.keys())
    for key, value in after.items():
        if isinstance(value, dict) and isinstance(before.get(key), dict):
            if inner := merge_patch(before[key], value):
                patch[key] = inner
        elif value != before.get(key) and (value != {} or key in before):
            patch[key] = value
    return patch


def holds(stored: Any, sent: Any) -> bool:
    """Return whether all that was sent is there. A server may add keys of its own, and drop what is empty."""
    if isinstance(sent, dict):
        return isinstance(stored or {}, dict) and all(holds(dig(stored, key), item) for key, item in sent.items())
    if isinstance(sent, list):
        return isinstance(stored or [], list) and len(stored or []) == len(sent) and all(map(holds, stored or [], sent))
    return bool(stored == sent)


def annotations_of(obj: Json) -> dict[str, str]:
    """Return the object's annotations, for editing in place."""
    annotations: dict[str, str] = obj["metadata"].setdefault("annotations", {})
    return annotations

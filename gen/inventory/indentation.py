"""Finds keys that are indented too little, and moves them where they belong, so that each gives one finding."""

from collections.abc import Iterator

from ..findings import Finding
from ..schema import Schema
from ..source import KeyPath, Value
from ..wording import listing
from ..yamlfile import BLANK
from .report import Report


def corrected(mapping: Value, schema: Schema, report: Report) -> Value:
    """Report each under-indented key, and return a copy in which it is inside the section just above it."""
    if not isinstance(mapping.data, dict):
        return mapping
    result = mapping.replace({})
    misplaced: dict[KeyPath, list[str]] = {}
    for key, value in mapping.items():
        parents = (path for path, section in _open_sections(result, schema) if key in section.get("properties", ()))
        if not _belongs(key, value, schema) and (parent := next(parents, None)):
            misplaced.setdefault(parent, []).append(key)
            result = _with(result, (*parent, key), value)
        else:
            result.data[key] = value
    for parent, keys in misplaced.items():
        verb, pronoun = ("is", "it") if len(keys) == 1 else ("are", "them")
        message = f"{listing(f'`{key}`' for key in keys)} {verb} not inside `{parent[-1]}`"
        report.add(Finding("schema", mapping[keys[0]].key, message, f"indent {pronoun} further than `{parent[-1]}`"))
    return result.replace({key: corrected(value, _inner(schema, key), report) for key, value in result.items()})


def _inner(schema: Schema, key: str) -> Schema:
    inner: Schema = schema.get("properties", {}).get(key) or schema.get("additionalProperties") or {}
    return inner


def _belongs(key: str, value: Value, schema: Schema) -> bool:
    """Return whether the key is valid here. Where users pick names, its value decides: a pool may be called `mig`."""
    if "properties" in schema:
        return key in schema["properties"]
    if not isinstance(value.data, dict):
        return value.data is None
    return not value.data or not value.data.keys().isdisjoint(_inner(schema, key).get("properties", ()))


def _open_sections(mapping: Value, schema: Schema, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Schema]]:
    """Yield the sections that the next line would continue if it were indented further."""
    if isinstance(mapping.data, dict) and mapping.data:
        key, last = next(reversed(mapping.data.items()))
        if isinstance(last.data, dict) or last.data == BLANK:
            yield (*path, key), _inner(schema, key)
            yield from _open_sections(last, _inner(schema, key), (*path, key))


def _with(mapping: Value, path: KeyPath, value: Value) -> Value:
    first, *rest = path
    return mapping.replace(
        dict(mapping.items()) | {first: _with(mapping[first], tuple(rest), value) if rest else value}
    )

"""Finds keys that are indented too little. Each is reported and put back, so that the slip gives one finding."""

from collections.abc import Iterator

from ..findings import Finding
from ..schema import Schema
from ..source import KeyPath, Value
from ..wording import listing
from ..yamlfile import BLANK
from .report import Report


def mended(mapping: Value, schema: Schema, report: Report) -> Value:
    """A copy in which each stray key is inside the section just above it."""
    if not isinstance(mapping.data, dict):
        return mapping
    result = mapping.replace({})
    strays: dict[KeyPath, list[str]] = {}
    for key, value in mapping.items():
        homes = (path for path, section in _open_sections(result, schema) if key in section.get("properties", ()))
        if not _belongs(key, value, schema) and (home := next(homes, None)):
            strays.setdefault(home, []).append(key)
            result = _with(result, (*home, key), value)
        else:
            result.data[key] = value
    for home, keys in strays.items():
        verb, pronoun = ("is", "it") if len(keys) == 1 else ("are", "them")
        message = f"{listing(f'`{key}`' for key in keys)} {verb} not inside `{home[-1]}`"
        report.add(Finding("schema", mapping[keys[0]].key, message, f"indent {pronoun} further than `{home[-1]}`"))
    return result.replace({key: mended(value, _inner(schema, key), report) for key, value in result.items()})


def _inner(schema: Schema, key: str) -> Schema:
    inner: Schema = schema.get("properties", {}).get(key) or schema.get("additionalProperties") or {}
    return inner


def _belongs(key: str, value: Value, schema: Schema) -> bool:
    """A pool may well be called `mig`, so among names it is the value that tells."""
    if "properties" in schema:
        return key in schema["properties"]
    if not isinstance(value.data, dict):
        return value.data is None
    return not value.data or not value.data.keys().isdisjoint(_inner(schema, key).get("properties", ()))


def _open_sections(mapping: Value, schema: Schema, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Schema]]:
    """The sections that the next line would continue if it were indented further."""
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

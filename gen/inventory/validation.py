"""Gives an inventory's text its types, moves keys that are indented too little, and checks it against the schema."""

import re
from collections.abc import Iterator
from typing import Any

import jsonschema

from ..text import limits
from ..text.findings import Finding, Mistake, Report
from ..text.source import KeyPath, Position, Value
from ..text.wording import listing
from ..text.yamlfile import BLANK
from . import schema_errors
from .schema import Schema

_INTEGER = re.compile(r"[-+]?[0-9]{1,18}")
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ufffe\uffff]")
"""What YAML does not count as text, and so kustomize may refuse or alter. Tabs and line ends are text."""
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def corrected(mapping: Value, schema: Schema, report: Report) -> Value:
    """Report each under-indented key, and return a copy in which it is inside the section just above it."""
    if not isinstance(mapping.data, dict):
        return mapping
    result = mapping.replace({})
    misplaced: dict[KeyPath, list[str]] = {}
    for key, value in mapping.items():
        parents = (path for path, section in _open_sections(result, schema) if key in section.get("properties", ()))
        parent = None if _belongs(key, value, schema) else next(parents, None)
        if parent:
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


def validated(document: Value, schema: Schema, report: Report) -> Value:
    """Return the document with typed values, and without those that are reported as invalid."""
    _refuse_control_characters(document)
    return _without_mistakes(_typed(document, schema), schema, report)


def _refuse_control_characters(value: Value) -> None:
    """Raise Mistake at the first key or value that holds one. YAML lets them in as escapes, such as "\\x92"."""
    if isinstance(value.data, str):
        _check_text(value.data, value.position)
    elif isinstance(value.data, list):
        for item in value:
            _refuse_control_characters(item)
    for key, item in value.items():
        _check_text(key, item.key)
        _refuse_control_characters(item)


def _check_text(text: str, position: Position) -> None:
    if found := _CONTROL.search(text):
        message = f"this text holds the control character U+{ord(found[0]):04X}"
        raise Mistake("schema", position, message, "remove it, or type the character that was meant")


def _items(validator: Any, of_item: Schema, value: object, schema: Schema) -> Iterator[jsonschema.ValidationError]:
    """Check a list with one validator for all its items. jsonschema's `items` makes one for each host name."""
    if isinstance(value, list) and not all(map(validator.evolve(schema=of_item).is_valid, value)):
        yield from _STANDARD.VALIDATORS["items"](validator, of_item, value, schema)


_STANDARD = jsonschema.Draft202012Validator
_Validator = jsonschema.validators.extend(_STANDARD, {"items": _items})  # type: ignore[no-untyped-call]


def _without_mistakes(document: Value, schema: Schema, report: Report) -> Value:
    """Report each invalid value, and take it out."""
    invalid: dict[KeyPath, Finding] = {}
    for error in _Validator(schema).iter_errors(document.plain()):
        for finding, path in schema_errors.explain(error, document, schema):
            invalid.setdefault(path, finding)
            if len(invalid) > limits.SCHEMA_MISTAKES:
                message = f"there are more than {limits.SCHEMA_MISTAKES:,} mistakes; the last is that {finding.message}"
                raise Mistake("too-large", finding.position, message, "check that this file is an inventory")
    for path, finding in invalid.items():
        report.add(finding, *map(str, path))
    for path in invalid:
        parent = document.at(path[:-1])
        if path and isinstance(parent.data, dict):
            parent.data.pop(path[-1], None)
        elif path and isinstance(parent.data, list) and isinstance(path[-1], int):
            parent.data[path[-1]] = parent.data[path[-1]].replace(None)
    if invalid:
        _drop_holes(document)
    return document


def _typed(value: Value, schema: Schema) -> Value:
    """Return a copy without blank keys, in which each scalar has the type that the schema expects, if it can."""
    data = value.data
    if isinstance(data, list):
        return value.replace([_typed(item, schema.get("items", {})) for item in data])
    if isinstance(data, dict):
        typed = {}
        for key, item in data.items():
            known = schema.get("properties", {}).get(key)
            inner = known or schema.get("additionalProperties") or {}
            if known:
                absent = item.data is None or (item.data == BLANK and "x-blank" not in known)
            else:  # a label's value could be the word null, so that is reported
                absent = item.data is None and "string" not in inner.get("type", ())
            if not absent:
                typed[key] = _typed(item, inner)
        return value.replace(typed)
    kinds = schema.get("type", ())
    if data is None or (kinds == "string" and "enum" not in schema):
        return value
    if "integer" in kinds and _INTEGER.fullmatch(data):
        return value.replace(int(data))
    if "boolean" in kinds and "number" not in kinds and data.lower() in _BOOLEANS:
        return value.replace(_BOOLEANS[data.lower()])
    return value.replace(next((word for word in schema.get("enum", ()) if str(word).lower() == data.lower()), data))


def _drop_holes(value: Value) -> None:
    if isinstance(value.data, list):
        value.data = [item for item in value.data if item.data is not None]
    for inner in value.data if isinstance(value.data, list) else dict(value.items()).values():
        _drop_holes(inner)

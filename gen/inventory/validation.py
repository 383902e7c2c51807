"""Gives an inventory's text its types, and checks it against the schema."""

import re
from collections.abc import Container, Iterator
from typing import Any

import jsonschema

from ..text import limits
from ..text.findings import Finding, Mistake, Report
from ..text.source import KeyPath, Position, Value
from ..text.yamlfile import BLANK
from .schema import Schema, at, keys

_INTEGER = re.compile(r"[-+]?[0-9]{1,18}")
_CONTROL = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ufffe\uffff]"
"""What YAML does not count as text, and so kustomize may refuse or alter. Tabs and line ends are text."""
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def validated(document: Value, schema: Schema, report: Report) -> Value:
    """Return the document with typed values, and without those that are reported as invalid."""
    document = _typed(document, schema)
    invalid = _invalid_values(document, schema)
    for path, finding in invalid.items():
        report.add(finding, *map(str, path))
    return _without(document, invalid) if invalid else document


def _typed(value: Value, schema: Schema) -> Value:
    """Return a copy without absent keys, in which each scalar has the type that the schema expects, if it can."""
    if isinstance(value.data, str):
        _refuse_control_characters(value.data, value.position)
        return value.replace(_scalar(value.data, schema))
    if isinstance(value.data, list):
        return value.replace([_typed(item, schema.get("items", {})) for item in value.data])
    if value.data is None:
        return value
    typed = {}
    for key, item in value.items():
        _refuse_control_characters(key, item.key)
        if not _is_absent(key, item, schema):
            typed[key] = _typed(item, at(schema, key))
    return value.replace(typed)


def _scalar(text: str, schema: Schema) -> object:
    """Return the number, boolean or choice that the text stands for here, or else the text."""
    kinds = schema.get("type", ())
    if "integer" in kinds and _INTEGER.fullmatch(text):
        return int(text)
    if "boolean" in kinds and "number" not in kinds:
        return _BOOLEANS.get(text.lower(), text)
    for choice in schema.get("enum", ()):
        if str(choice).lower() == text.lower():
            return choice
    return text


def _is_absent(key: str, value: Value, section: Schema) -> bool:
    """Return whether a key that is null or blank counts as not written."""
    schema = at(section, key)
    if key in keys(section):
        return value.data is None or (value.data == BLANK and "x-blank" not in schema)
    return value.data is None and "string" not in schema.get("type", ())  # a label's value could be the word null


def _refuse_control_characters(text: str, position: Position) -> None:
    """Raise Mistake if the text holds one. YAML lets them in as escapes, such as "\\x92"."""
    if text.isprintable():
        return
    if found := re.search(_CONTROL, text):
        message = f"this text holds the control character U+{ord(found[0]):04X}"
        raise Mistake("schema", position, message, "remove it, or type the character that was meant")


def _items(validator: Any, of_item: Schema, value: object, schema: Schema) -> Iterator[jsonschema.ValidationError]:
    """Check a list with one validator for all its items. jsonschema's `items` makes one for each host name."""
    if isinstance(value, list) and not all(map(validator.evolve(schema=of_item).is_valid, value)):
        yield from _STANDARD.VALIDATORS["items"](validator, of_item, value, schema)


_STANDARD = jsonschema.Draft202012Validator
_Validator = jsonschema.validators.extend(_STANDARD, {"items": _items})  # type: ignore[no-untyped-call]


def _invalid_values(document: Value, schema: Schema) -> dict[KeyPath, Finding]:
    """Return the first finding about each value. A schema starts with its `type`, so a wrong type comes first."""
    invalid: dict[KeyPath, Finding] = {}
    for error in _Validator(schema).iter_errors(document.plain()):
        from .schema_errors import explain  # a sound inventory does without it

        for finding, path in explain(error, document, schema):
            invalid.setdefault(path, finding)
            if len(invalid) > limits.SCHEMA_MISTAKES:
                message = f"there are more than {limits.SCHEMA_MISTAKES:,} mistakes; the last is that {finding.message}"
                raise Mistake("too-large", finding.position, message, "check that this file is an inventory")
    return invalid


def _without(value: Value, invalid: Container[KeyPath], path: KeyPath = ()) -> Value:
    """Return a copy of the value at `path`, without those inside it that have these paths."""
    if not isinstance(value.data, dict | list):
        return value
    entries = value.data.items() if isinstance(value.data, dict) else enumerate(value.data)
    kept = {key: _without(item, invalid, (*path, key)) for key, item in entries if (*path, key) not in invalid}
    return value.replace(kept if isinstance(value.data, dict) else list(kept.values()))

"""Tells quickly that an inventory fits its schema, as nearly every inventory that is rendered does.

Importing jsonschema takes a third as long as a whole small render. So it is asked only if this check fails, and it
has the last word. A keyword that is unknown here makes the check fail.
"""

import re
from typing import Any

from .schema_parts import Schema

_TYPES = {
    dict: {"object"},
    list: {"array"},
    str: {"string"},
    int: {"integer", "number"},
    bool: {"boolean"},
    type(None): {"null"},
}
_NOTES = {"$schema", "title", "description", "default", "x-rule", "x-form", "x-blank"}
_SIZED = {"Length": str, "Items": list, "Properties": dict}


def passes(data: Any, schema: Schema) -> bool:
    """Return True only if the data is valid under the schema."""
    for keyword in schema:  # noqa: SIM110 (a generator would double the time)
        if keyword not in _NOTES and not _holds(data, keyword, schema):
            return False
    return True


def _holds(data: Any, keyword: str, schema: Schema) -> bool:
    bound, kind = schema[keyword], type(data)
    match keyword:
        case "type":
            return bound in _TYPES[kind] if isinstance(bound, str) else not _TYPES[kind].isdisjoint(bound)
        case "enum":
            return any(data == choice and kind is type(choice) for choice in bound)
        case "pattern":
            return kind is not str or bool(re.search(bound, data))
        case "minimum" | "maximum":
            return kind is not int or bool(data >= bound if keyword == "minimum" else data <= bound)
        case "minLength" | "minItems" | "minProperties":
            return kind is not _SIZED[keyword[3:]] or bool(len(data) >= bound)
        case "maxLength" | "maxItems" | "maxProperties":
            return kind is not _SIZED[keyword[3:]] or bool(len(data) <= bound)
        case "items":
            return kind is not list or all(passes(item, bound) for item in data)
        case "required":
            return kind is not dict or all(key in data for key in bound)
        case "propertyNames":
            return kind is not dict or all(passes(key, bound) for key in data)
        case "properties":
            return kind is not dict or all(passes(data[key], bound[key]) for key in data if key in bound)
        case "additionalProperties":
            others = data.keys() - schema.get("properties", {}) if kind is dict else ()
            return all(bound is not False and passes(data[key], bound) for key in others)
    return False

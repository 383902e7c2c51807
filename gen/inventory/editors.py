"""The schema for editors, which see one file where gpugen sees it merged over all that it extends."""

from ..schema import Schema
from .schema import INVENTORY


def schema() -> Schema:
    return _partial(INVENTORY) | {"if": {"not": {"required": ["extends"]}}, "then": _requirements(INVENTORY)}


def _partial(schema: Schema) -> Schema:
    """Any key may be inherited, or be null to remove it. Lists replace, so their entries stay strict."""
    partial = {keyword: value for keyword, value in schema.items() if keyword != "required"}
    if "properties" in schema:
        partial["properties"] = {key: _nullable(_partial(inner)) for key, inner in schema["properties"].items()}
    if schema.get("additionalProperties"):
        partial["additionalProperties"] = _nullable(_partial(schema["additionalProperties"]))
    return partial


def _nullable(schema: Schema) -> Schema:
    kinds = [schema["type"]] if isinstance(schema["type"], str) else schema["type"]
    return schema | {"type": [*kinds, "null"]} | ({"enum": [*schema["enum"], None]} if "enum" in schema else {})


def _requirements(schema: Schema) -> Schema:
    """What `_partial` leaves out."""
    inner = {key: _requirements(section) for key, section in schema.get("properties", {}).items()}
    parts = {
        "required": schema.get("required"),
        "properties": {key: section for key, section in inner.items() if section},
        "additionalProperties": _requirements(named) if (named := schema.get("additionalProperties")) else None,
    }
    return {keyword: part for keyword, part in parts.items() if part}

"""Builds the schema for editors. They see one file alone, so keys that it may inherit cannot be required."""

from .schema import Schema


def schema(inventory: Schema) -> Schema:
    return _partial(inventory) | {"if": {"not": {"required": ["extends"]}}, "then": _requirements(inventory)}


def _partial(schema: Schema) -> Schema:
    """Return the schema with every key optional and nullable. Lists are never merged, so their items stay strict."""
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
    """Return only the `required` keywords that `_partial` removes."""
    inner = {key: _requirements(section) for key, section in schema.get("properties", {}).items()}
    parts = {
        "required": schema.get("required"),
        "properties": {key: section for key, section in inner.items() if section},
        "additionalProperties": _requirements(named) if (named := schema.get("additionalProperties")) else None,
    }
    return {keyword: part for keyword, part in parts.items() if part}

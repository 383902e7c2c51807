"""Turns jsonschema's errors into findings, each with its likely fix."""

from collections.abc import Iterator
from typing import Any

from ..text import limits
from ..text.findings import Finding
from ..text.source import KeyPath, Value
from ..text.wording import closest, listing, quoted, suggest
from ..text.yamlfile import BLANK
from . import schema as schemas
from .schema import EFFECTS, Schema

_TYPE_WORDS = {
    "object": "a mapping (`key: value`)",
    "array": "a list (`[a, b]`)",
    "string": "text",
    "integer": "a whole number",
    "boolean": "true or false",
}

_ONE_COUNT = (
    "a node has one count of replicas for all its GPUs, as the device plugin ignores a choice of devices; "
    "put GPUs that are to differ in separate nodes, or divide some with `mig`"
)
_FOR_THE_CLUSTER = (
    "it applies to the whole cluster, as the operator gives every node the same; write it under `{}`, "
    "where `mixed` can advertise every layout"
)
_SHARING_KEYS = {
    **dict.fromkeys(("devices", "device", "gpus"), _ONE_COUNT),
    "renameByDefault": "did you mean rename?",
}
_IMPOSSIBLE_KEYS = {
    (): {
        **dict.fromkeys(("migStrategy", "strategy"), _FOR_THE_CLUSTER.format("nvidia.migStrategy")),
        "resourceNaming": _FOR_THE_CLUSTER.format("amd.resourceNaming"),
        "replicas": "write `timeSlicing: N` or `mps: N`",
    },
    ("timeSlicing",): _SHARING_KEYS,
    ("mps",): _SHARING_KEYS,
    ("mig",): dict.fromkeys(("timeSlicing", "mps", "replicas"), _ONE_COUNT),
}
"""Help for keys that people try in a pool but that gpugen cannot support, by the path inside the pool."""


def explain(error: Any, document: Value, inventory: Schema) -> Iterator[tuple[Finding, KeyPath]]:
    """Yield findings for one of jsonschema's errors, each with the path of the value to leave out."""
    path: KeyPath = tuple(error.absolute_path)
    value, schema = document.at(path), error.schema
    rule = schema.get("x-rule", "schema") if error.validator != "type" else "schema"
    subject = f"`{path[-1]}`" if path and isinstance(path[-1], str) else "this entry" if path else "an inventory"

    is_in_pool_key = len(path) > 2 and path[0] == "pools"
    cure = _translation(str(path[2]), document.at(path[:3])) if is_in_pool_key else None
    if cure:
        position = document.at(path[:3]).key
        yield Finding("schema", position, f"`{path[2]}` is not in a form that gpugen reads", cure), path[:3]
    elif error.validator == "additionalProperties":
        for key, meant in _unknown_keys(value, schema).items():
            cure = f"did you mean {meant}?" if meant else _advice(key, schema, inventory)
            if meant and path[1:] == ("helm",) and key in schemas.at(inventory, str(path[0]))["properties"]:
                cure = f"did you mean {path[0]}.{key}?"
            if path[:1] == ("pools",):
                cure = _IMPOSSIBLE_KEYS.get(tuple(map(str, path[2:3])), {}).get(key, cure)
            if path[:1] + path[2:] == ("pools", "rollout") and key in schemas.ROLLOUT["properties"]:
                cure = f"`{key}` applies to every pool, so it belongs in the cluster's `rollout`"
            if _is_spaced_taint(path, value):
                cure = f"remove the space after the colon: {key}:{value[key].data}"
            finding = Finding("schema", value[key].key, f"{subject} has no key {quoted(key)}", cure)
            yield finding, (*path, key)
            sections = list(_sections_with(key, inventory).values())
            if meant:
                yield finding, (*path, meant)
            elif len(sections) == 1 and key not in document.at(sections[0]):
                yield finding, (*sections[0], key)
    elif error.validator == "required":
        unknown = _unknown_keys(value, schema)
        missing = [key for key in error.validator_value if key not in value and key not in unknown.values()]
        message = f"{subject} needs {listing(f'`{key}`' for key in missing)}"
        for key in () if _is_spaced_taint(path, value) else missing:
            yield Finding("schema", value.key, message, _addition(missing, schema)), (*path, key)
    elif "propertyNames" in error.schema_path:
        message = f"{quoted(error.instance)} is not a valid name"
        yield Finding(rule, value[error.instance].key, message, f"use {schema['x-form']}"), (*path, error.instance)
    elif not (error.validator == "enum" and error.instance.__class__ is not error.validator_value[0].__class__):
        message, cure = _bad_value(error, subject)
        position = value.key if isinstance(value.data, dict | list) else value.position
        yield Finding(rule, position, message, cure), path


def _bad_value(error: Any, subject: str) -> tuple[str, str]:
    schema, bound, found = error.schema, error.validator_value, error.instance
    form = schema.get("x-form")
    match error.validator:
        case "type":
            kinds = [bound] if isinstance(bound, str) else bound
            wanted = form or listing((_type_words(kind, schema) for kind in kinds if kind in _TYPE_WORDS), "or")
            if found in (None, BLANK):
                return f"{subject} is empty", schema.get("x-blank", f"write {wanted}")
            shown = "a mapping" if isinstance(found, dict) else "a list" if isinstance(found, list) else quoted(found)
            if kinds == ["array"] and isinstance(found, str) and "string" in schema["items"]["type"]:
                wanted = f"it as a list: [{shown}]"
            return f"{subject} cannot be {shown}", f"write {wanted}"
        case "enum" if subject == "`version`":
            return f"this gpugen cannot read version {found}", "write `version: 1`, or upgrade gpugen"
        case "enum":
            return f"{subject} cannot be {quoted(found)}", suggest(found, bound)
        case "pattern":
            return f"{subject} cannot be {quoted(found)}", f"write {form}"
        case "minimum" | "maximum":
            most = f" to {schema['maximum']}" if error.validator == "maximum" else ""
            return f"{subject} cannot be {found}", _hint(f"write a number from {schema['minimum']}{most}", schema)
        case "minLength" | "minItems" | "minProperties":
            return f"{subject} is empty", _hint("fill it in", schema)
        case _:
            unit = "characters" if isinstance(found, str) else "entries"
            return f"{subject} has {len(found):,} {unit}", f"use at most {bound:,}"


def _translation(key: str, value: Value) -> str | None:
    """Return the help for a pool's key that is in another tool's syntax, so that it gives one finding, not many."""
    entries = list(value)
    if key == "selector" and ("matchLabels" in value or "matchExpressions" in value):
        return "write the labels directly: `selector: {key: value}`"
    if key in ("timeSlicing", "mps") and (isinstance(value.data, list) or _has_counts_by_device(value)):
        return _ONE_COUNT
    if key == "gpu" and isinstance(value.data, list):
        return "a pool has one model; give each model a pool, and leave a node with two models out of the inventory"
    if key != "mig":
        return None
    if any("mig-devices" in entry or "mig-enabled" in entry or entry.get("devices") == "all" for entry in entries):
        return (
            "write `mig: {1g.10gb: 7}` for every GPU, or list entries such as `- {devices: [0], slices: {1g.10gb: 7}}`"
        )
    if "devices" in value or "slices" in value:
        return "make it an entry of a list: `- {devices: [0], slices: {1g.10gb: 7}}`"
    if any(":" in name and inner.data == BLANK for name, inner in value.items()):
        return "put a space after the colon"
    return None


def _has_counts_by_device(sharing: Value) -> bool:
    """Return whether replicas are given by resource, GPU index or profile, as in `{0: 2}` or `{1g.10gb: 4}`."""
    is_by_device = any(name[:1].isdigit() or "/" in name for name, _ in sharing.items())
    return is_by_device or "resources" in sharing or isinstance(sharing["replicas"].data, list | dict)


def _is_spaced_taint(path: KeyPath, value: Value) -> bool:
    """Return whether a taint was written as `key: Effect`, which YAML reads as a mapping."""
    is_pair = "taints" in path and len(value.data) == 1 and "effect" not in value
    return is_pair and value.items()[0][1].data in EFFECTS


def _type_words(kind: str, schema: Schema) -> str:
    if kind == "object" and "properties" in schema:
        keys = [f"`{key}`" for key in schema.get("required") or schema["properties"]]
        return f"a mapping with {listing(keys, 'and' if 'required' in schema else 'or')}"
    return _TYPE_WORDS[kind]


def _addition(missing: list[str], schema: Schema) -> str:
    """Return the help for missing keys."""
    if "version" in missing:
        return "start with `version: 1` and `pools:`; `gpugen init` writes an example"
    return _hint("add it", schema["properties"][missing[0]]) if len(missing) == 1 else "add them"


def _unknown_keys(value: Value, schema: Schema) -> dict[str, str | None]:
    """Return each key that the schema lacks, with the absent key that it probably misspells."""
    absent = [key for key in schema["properties"] if key not in value]
    unknown = [key for key, _ in value.items() if key not in schema["properties"]]
    return {key: closest(key, absent, 0.65) for key in unknown[: limits.SCHEMA_MISTAKES + 1]}


def _sections_with(key: str, inventory: Schema) -> dict[str, KeyPath]:
    """Return the paths of the sections that have this key, by the words that a message uses for them."""
    sections: dict[str, KeyPath] = {"the top level": (), "a pool": ("pools", "*")}
    sections |= {f"`{name}`": (name,) for name in inventory["properties"]}
    return {name: path for name, path in sections.items() if key in schemas.at(inventory, *path).get("properties", ())}


def _advice(key: str, schema: Schema, inventory: Schema) -> str:
    """Return the help for an unknown key. One that is valid elsewhere is usually badly indented."""
    if sections := _sections_with(key, inventory):
        return f"`{key}` belongs in {listing(sections, 'or')}; check the indentation"
    return f"the keys here are {listing(schema['properties'], most=20)}"


def _hint(cure: str, schema: Schema) -> str:
    return f"{cure}. {schema['description']}" if "description" in schema else cure

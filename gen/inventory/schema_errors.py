"""Turns jsonschema's errors into findings, each with its likely fix."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from ..text import limits
from ..text.findings import Finding
from ..text.source import KeyPath, Value
from ..text.wording import closest, listing, quoted, suggest
from ..text.yamlfile import BLANK
from .schema import EFFECTS, HOW_TO_START, ROLLOUT, Schema, at, keys, types

Explanation = tuple[Finding, KeyPath]
"""A finding, and the path of a value that is left out of the model because of it."""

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
_MIG_ENTRY = "`- {devices: [0], slices: {1g.10gb: 7}}`"
_SHARING_KEYS = {
    **dict.fromkeys(("devices", "device", "gpus"), _ONE_COUNT),
    "renameByDefault": "did you mean rename?",
}
_HELP_IN_POOLS = {
    (): {
        **dict.fromkeys(("migStrategy", "strategy"), _FOR_THE_CLUSTER.format("nvidia.migStrategy")),
        "resourceNaming": _FOR_THE_CLUSTER.format("amd.resourceNaming"),
        "replicas": "write `timeSlicing: N` or `mps: N`",
    },
    ("timeSlicing",): _SHARING_KEYS,
    ("mps",): _SHARING_KEYS,
    ("mig",): dict.fromkeys(("timeSlicing", "mps", "replicas"), _ONE_COUNT),
}
"""Help for keys that people try in a pool but that gpugen cannot support, by the pool's key that they are under."""


class _Place(NamedTuple):
    """A value that breaks its schema."""

    path: KeyPath
    value: Value
    schema: Schema

    @property
    def subject(self) -> str:
        """What a message calls it."""
        if not self.path:
            return "an inventory"
        return "this entry" if isinstance(self.path[-1], int) else f"`{self.path[-1]}`"

    @property
    def is_in_pool(self) -> bool:
        return self.path[:1] == ("pools",)

    @property
    def is_spaced_taint(self) -> bool:
        """Whether it is a taint written as `key: Effect`, which YAML reads as a mapping."""
        is_pair = "taints" in self.path and len(self.value.data) == 1 and "effect" not in self.value
        return is_pair and self.value.items()[0][1].data in EFFECTS

    def unknown_keys(self) -> dict[str, str | None]:
        """Return each key that the schema lacks, with the absent key that it probably misspells."""
        absent = [key for key in keys(self.schema) if key not in self.value]
        unknown = [key for key in self.value.data if key not in keys(self.schema)]
        return {key: closest(key, absent, 0.65) for key in unknown[: limits.SCHEMA_MISTAKES + 1]}


def explain(error: Any, document: Value, inventory: Schema) -> Iterator[Explanation]:
    """Yield the findings for one of jsonschema's errors."""
    path: KeyPath = tuple(error.absolute_path)
    place = _Place(path, document.at(path), error.schema)
    rule = "schema" if error.validator == "type" else place.schema.get("x-rule", "schema")
    if finding := _in_another_syntax(place, document):
        yield finding, path[:3]
    elif error.validator == "additionalProperties":
        yield from _unknown_keys(place, document, inventory)
    elif error.validator == "required":
        yield from _missing_keys(place)
    elif "propertyNames" in error.schema_path:
        name = error.instance
        message, cure = f"{quoted(name)} is not a valid name", f"use {place.schema['x-form']}"
        yield Finding(rule, place.value[name].key, message, cure), (*path, name)
    else:
        problem, cure = _bad_value(place, error.validator)
        position = place.value.key if isinstance(place.value.data, dict | list) else place.value.position
        yield Finding(rule, position, problem, cure), path


def _unknown_keys(place: _Place, document: Value, inventory: Schema) -> Iterator[Explanation]:
    """Yield a finding for each. It also covers the key that was probably meant, which is then not missed."""
    for key, meant in place.unknown_keys().items():
        cure = _help_for_key(place, key, meant, inventory)
        finding = Finding("schema", place.value[key].key, f"{place.subject} has no key {quoted(key)}", cure)
        yield finding, (*place.path, key)
        sections = list(_sections_with(key, inventory).values())
        if meant:
            yield finding, (*place.path, meant)
        elif len(sections) == 1 and key not in document.at(sections[0]):
            yield finding, (*sections[0], key)


def _help_for_key(place: _Place, key: str, meant: str | None, inventory: Schema) -> str:
    """Return the help for an unknown key. The most particular comes first."""
    path = place.path
    if place.is_spaced_taint:
        return f"remove the space after the colon: {key}:{place.value[key].data}"
    if place.is_in_pool and path[2:] == ("rollout",) and key in keys(ROLLOUT):
        return f"`{key}` applies to every pool, so it belongs in the cluster's `rollout`"
    if place.is_in_pool and key in _HELP_IN_POOLS.get(path[2:3], ()):
        return _HELP_IN_POOLS[path[2:3]][key]
    if meant and path[1:] == ("helm",) and key in keys(at(inventory, path[0])):
        return f"did you mean {path[0]}.{key}?"
    if meant:
        return f"did you mean {meant}?"
    if sections := _sections_with(key, inventory):
        return f"`{key}` belongs in {listing(sections, 'or')}; check the indentation"
    return f"the keys here are {listing(keys(place.schema), most=20)}"


def _sections_with(key: str, inventory: Schema) -> dict[str, KeyPath]:
    """Return the paths of the sections that have this key, by the words that a message uses for them."""
    sections: dict[str, KeyPath] = {"the top level": (), "a pool": ("pools", "*")}
    sections |= {f"`{name}`": (name,) for name in keys(inventory)}
    return {name: path for name, path in sections.items() if key in keys(at(inventory, *path))}


def _missing_keys(place: _Place) -> Iterator[Explanation]:
    """Yield one finding for all the required keys that are absent, unless the finding of an unknown key covers them."""
    misspelt = place.unknown_keys().values()
    missing = [key for key in place.schema["required"] if key not in place.value and key not in misspelt]
    if not missing or place.is_spaced_taint:
        return
    if "version" in missing:
        cure = HOW_TO_START
    else:
        cure = "add them" if missing[1:] else _described("add it", at(place.schema, missing[0]))
    finding = Finding(
        "schema", place.value.key, f"{place.subject} needs {listing(f'`{key}`' for key in missing)}", cure
    )
    for key in missing:
        yield finding, (*place.path, key)


def _bad_value(place: _Place, keyword: str) -> tuple[str, str]:
    """Return the message and the help for a value that breaks this keyword of its schema."""
    subject, schema, found = place.subject, place.schema, place.value.data
    match keyword:
        case "type" if found in (None, BLANK):
            return f"{subject} is empty", schema.get("x-blank", f"write {_form(schema)}")
        case "type" if isinstance(found, dict | list):
            kind = "a list" if isinstance(found, list) else "a mapping"
            return f"{subject} cannot be {kind}", f"write {_form(schema)}"
        case "type" if schema["type"] == "array" and "string" in schema["items"]["type"]:
            return f"{subject} cannot be {quoted(found)}", f"write it as a list: [{quoted(found)}]"
        case "type" | "pattern":
            return f"{subject} cannot be {quoted(found)}", f"write {_form(schema)}"
        case "enum" if place.path == ("version",):
            return f"this gpugen cannot read version {found}", "write `version: 1`, or upgrade gpugen"
        case "enum":
            return f"{subject} cannot be {quoted(found)}", suggest(str(found), schema["enum"])
        case "minimum" | "maximum":
            most = f" to {schema['maximum']}" if keyword == "maximum" else ""
            return f"{subject} cannot be {found}", _described(f"write a number from {schema['minimum']}{most}", schema)
        case "minLength" | "minItems" | "minProperties":
            return f"{subject} is empty", _described("fill it in", schema)
        case _:
            unit = "characters" if isinstance(found, str) else "entries"
            return f"{subject} has {len(found):,} {unit}", f"use at most {schema[keyword]:,}"


def _form(schema: Schema) -> str:
    """Return in words what a value must be."""
    words = dict(_TYPE_WORDS)
    if "required" in schema:
        words["object"] = f"a mapping with {listing(f'`{key}`' for key in schema['required'])}"
    elif "properties" in schema:
        words["object"] = f"a mapping with {listing((f'`{key}`' for key in keys(schema)), 'or')}"
    return schema.get("x-form") or listing((words[kind] for kind in types(schema) if kind in words), "or")


def _described(cure: str, schema: Schema) -> str:
    return f"{cure}. {schema['description']}" if "description" in schema else cure


def _in_another_syntax(place: _Place, document: Value) -> Finding | None:
    """Return one finding for all the errors under a pool's key, if that is written as another tool would have it."""
    if not (place.is_in_pool and place.path[2:]):
        return None
    key, value = place.path[2], document.at(place.path[:3])
    cure = _translation(key, value)
    return Finding("schema", value.key, f"`{key}` is not in a form that gpugen reads", cure) if cure else None


def _translation(key: str, value: Value) -> str | None:
    """Return how to write a pool's key, if this is a form that people know from elsewhere."""
    match key:
        case "selector" if "matchLabels" in value or "matchExpressions" in value:
            return "write the labels directly: `selector: {key: value}`"
        case "timeSlicing" | "mps" if isinstance(value.data, list) or _has_counts_by_device(value):
            return _ONE_COUNT
        case "gpu" if isinstance(value.data, list):
            return "a pool has one model; give each model a pool, and leave a node with two models out of the inventory"
        case "mig" if any(map(_is_of_mig_parted, value)):
            return f"write `mig: {{1g.10gb: 7}}` for every GPU, or list entries such as {_MIG_ENTRY}"
        case "mig" if "devices" in value or "slices" in value:
            return f"make it an entry of a list: {_MIG_ENTRY}"
        case "mig" if any(":" in name and inner.data == BLANK for name, inner in value.items()):
            return "put a space after the colon"
    return None


def _is_of_mig_parted(entry: Value) -> bool:
    return "mig-devices" in entry or "mig-enabled" in entry or entry["devices"].data == "all"


def _has_counts_by_device(sharing: Value) -> bool:
    """Return whether replicas are given by resource, GPU index or profile, as in `{0: 2}` or `{1g.10gb: 4}`."""
    is_by_device = any(name[:1].isdigit() or "/" in name for name, _ in sharing.items())
    return is_by_device or "resources" in sharing or isinstance(sharing["replicas"].data, list | dict)

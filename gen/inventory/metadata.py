"""Reads node names, labels and taints by Kubernetes' rules, and rejects keys that belong to others."""

import functools
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..core.kube.taints import Taint
from ..text import hosts, yamlfile
from ..text.findings import Mistake, Report
from ..text.source import File, Position, Value
from ..text.wording import quoted, suggest
from . import schema

_NAME = re.compile(schema.NAME)
_SUBDOMAIN = re.compile(schema.SUBDOMAIN)
_USE_OWN_KEY = "remove it, or use a key of your own"


@functools.cache
def _reserved() -> Any:
    path = Path(__file__).with_name("reserved.yaml")
    document, _ = yamlfile.parse(File(path, path.read_bytes()))
    return document.plain()


@functools.lru_cache(maxsize=10_000)
def _owner(kind: str, key: str, value: str | None) -> str | None:
    for entry in _reserved()[kind]:
        is_left_alone = value and re.fullmatch(entry.get("unless", ""), value)
        if re.fullmatch("|".join(entry["keys"]), key) and not is_left_alone:
            return str(entry["reason"])
    return None


def label_owner(key: str, value: str | None) -> str | None:
    """Return why an inventory may not set a label to this value, or None if it may. The value None means removal."""
    return _owner("labels", key, value) if "/" in key else None


def taint_owner(key: str) -> str | None:
    return _owner("taints", key, None)


def node_count(pattern: Value) -> int:
    """Return how many names one entry of `nodes` stands for."""
    text = pattern.data
    try:
        return hosts.size(text) if "[" in text or "]" in text else 1
    except ValueError as error:
        cure = "write a range as gpu-[01-04] or gpu-[01-04,07]"
        raise Mistake("invalid-range", pattern.position, f"cannot expand {quoted(text)}: {error}", cure) from None


def node_names(pattern: Value) -> list[str]:
    """Return the names in an entry that `node_count` has accepted."""
    text = pattern.data
    names = hosts.expand(text) if "[" in text and len(re.sub(r"\[.*?\]", "0", text)) <= 253 else [text]
    for name in names:
        if not _SUBDOMAIN.fullmatch(name):
            message = f"{quoted(name)} is not a valid node name"
            raise Mistake("invalid-name", pattern.position, message, _node_name_advice(name, text))
    return names


def _node_name_advice(name: str, pattern: str) -> str:
    if _SUBDOMAIN.fullmatch(name.lower().strip()):
        return f"did you mean {pattern.lower().strip()}?"
    if ".." in name and "{" in name:
        return "write a range as gpu-[01-04]"
    if "," in name or " " in name:
        return "write several nodes as a list: [a, b]"
    return f"use at most 253 {schema.SUBDOMAIN_FORM}"


def labels(mapping: Value, path: tuple[str, ...], report: Report) -> dict[str, str]:
    """Return the valid labels of a mapping, sorted. Where they are only read, as by a selector, none is reserved."""
    found = {}
    for key, value in mapping.items():
        with report.reading(*path, key):
            _check_key(key, "label", value.key)
            _check_value(value.data, "label", value.position)
            owner = label_owner(key, value.data) if path[-1] == "labels" else None
            if owner:
                raise Mistake("reserved-label", value.key, f"the label {key} {owner}", _USE_OWN_KEY)
            found[key] = value.data
    return dict(sorted(found.items()))


def taint(value: Value) -> Taint:
    found = Taint.from_json(value.plain()) if isinstance(value.data, dict) else _parse_taint(value)
    _check_key(found.key, "taint", value.position)
    _check_value(found.value, "taint", value.position)
    if owner := taint_owner(found.key):
        raise Mistake("reserved-label", value.position, f"the taint {found.key} {owner}", _USE_OWN_KEY)
    return found


def _parse_taint(value: Value) -> Taint:
    """Read `key=value:Effect`, with the effect in any letter case."""
    text, colon, effect = value.data.rpartition(":")
    if not colon:
        cure = f"write {value.data[:80]}:NoSchedule"
        raise Mistake("invalid-taint", value.position, f"the taint {quoted(value.data)} has no effect", cure)
    key, _, content = text.partition("=")
    for known in schema.EFFECTS:
        if known.lower() == effect.strip().lower():
            return Taint(key, known, content)
    raise Mistake(
        "invalid-taint", value.position, f"{quoted(effect)} is not an effect", suggest(effect, schema.EFFECTS)
    )


def removed_label(entry: Value, pool: Value) -> str:
    """Return the key of an entry of `remove.labels`."""
    key, equals, _ = entry.data.partition("=")
    if equals or key.endswith("-"):
        cure = f"write the key alone: {key.rstrip('-')[:80]}"
        raise Mistake("invalid-label", entry.position, f"{quoted(entry.data)} is not a label key", cure)
    _check_key(key, "label", entry.position)
    if owner := label_owner(key, None):
        raise Mistake("reserved-label", entry.position, f"the label {key} {owner}", "take it out of `remove`")
    if key in pool["labels"]:
        message = f"this pool both sets and removes the label {key}"
        raise Mistake("invalid-label", entry.position, message, "take it out of `labels`, or out of `remove`")
    if key in pool["selector"]:
        message = f"without the label {key}, a node would leave this pool"
        raise Mistake("unstable-selector", entry.position, message, "select by another label first")
    return str(key)


def removed_taint(entry: Value, kept: Iterable[Taint]) -> str:
    """Return `key:Effect` for an entry of `remove.taints`. It may have a value, as when it is moved from `taints`."""
    identity = taint(entry).identity
    if any(other.identity == identity for other in kept):
        message = f"this pool both sets and removes the taint {identity}"
        raise Mistake("invalid-taint", entry.position, message, "take it out of `taints`, or out of `remove`")
    return identity


def _check_key(key: str, kind: str, position: Position) -> None:
    prefix, slash, name = key.rpartition("/")
    if not _NAME.fullmatch(name) or (slash and not _SUBDOMAIN.fullmatch(prefix)):
        cure = f"after an optional lower-case `domain/`, use {schema.NAME_FORM}"
        raise Mistake(f"invalid-{kind}", position, f"{quoted(key)} is not a valid {kind} key", cure)


def _check_value(value: str, kind: str, position: Position) -> None:
    if value and not _NAME.fullmatch(value):
        message = f"{quoted(value)} is not a valid {kind} value"
        raise Mistake(f"invalid-{kind}", position, message, f"use {schema.NAME_FORM}")

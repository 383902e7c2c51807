"""Patches: what an object that others own should hold, how each field is set, and how that is undone."""

from __future__ import annotations

import copy
import json
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from . import names, records
from .documents import Json, Path, Ref, annotations_of, dig, put
from .taints import Taint, tolerations_for, untolerated

_LISTS = ("append", "taint")


class Field(NamedTuple):
    path: Path
    value: Any
    how: str = "set"
    """`set` the value; set it as a `default`, only if there is none; `append` the entries that a list lacks, or
    `taint` for a list of taints; or `tolerate` the value's `taints`, given the tolerations that are `builtIn` while the
    list is empty."""
    undo: bool = True
    """Whether the earlier value comes back when the field leaves the patch. Tolerations always stay."""

    def __str__(self) -> str:
        return ".".join(self.path)

    def untolerated(self, obj: Json) -> list[Taint]:
        """Return the taints of a `tolerate` field for which the object lacks a toleration."""
        if self.how != "tolerate":
            return []
        return untolerated(map(Taint.from_json, self.value["taints"]), dig(obj, *self.path) or self.value["builtIn"])

    def unlisted(self, obj: Json) -> list[Any]:
        """Return the entries of an `append` or `taint` field that the object's list lacks."""
        live = dig(obj, *self.path) or ()
        present = [Taint.from_json(entry).to_json() for entry in live] if self.how == "taint" else live
        return [entry for entry in self.value if entry not in present]

    def lacking(self, obj: Json) -> str:
        """Return what the object lacks of this field. Of a list, that is only the entries that are not there."""
        if self.how == "tolerate":
            return f"a toleration of {', '.join(map(str, self.untolerated(obj)))} in {self}"
        if self.how in _LISTS:
            spell = Taint.from_json if self.how == "taint" else json.dumps
            return f"{', '.join(str(spell(entry)) for entry in self.unlisted(obj))} in {self}"
        return f"{self} = {json.dumps(self.wanted(obj))}"

    def wanted(self, obj: Json) -> Any:
        """Return the whole value that the field should have in this object, given what others have put there."""
        live = dig(obj, *self.path)
        if self.how == "tolerate":
            added = tolerations_for(self.untolerated(obj))
            return [*(live or self.value["builtIn"]), *added] if added else live
        if self.how in _LISTS:
            added = self.unlisted(obj)
            return [*(live or ()), *added] if added else live
        return live if live and self.how == "default" else self.value


class Patch(NamedTuple):
    ref: Ref
    fields: Sequence[Field] = ()
    owned_in_git: bool = False
    """Another Application keeps the object, so the agent only checks it."""
    if_missing: str = ""
    """The cure when there is no such object."""
    name: str = ""
    """That of its file in the overlay, and of its Component."""

    @classmethod
    def from_json(cls, document: Json, name: str = "") -> Patch:
        obj = document["object"]
        ref = Ref(obj["apiVersion"], obj["kind"], obj["resource"], obj["name"], obj.get("namespace", ""))
        fields = tuple(Field(**field | {"path": tuple(field["path"])}) for field in document["fields"])
        return cls(ref, fields, document["ownedInGit"], document["ifMissing"], name)

    def to_json(self) -> Json:
        keys = ("apiVersion", "kind", "resource", "name", "namespace")
        return {
            "object": {key: value for key, value in zip(keys, self.ref, strict=True) if value},
            "ownedInGit": self.owned_in_git,
            "ifMissing": self.if_missing,
            "fields": [field._asdict() for field in self.fields],
        }

    def value(self, path: Path) -> Any:
        """Return the value that the patch has for a path, or None."""
        return next((field.value for field in self.fields if field.path == path), None)

    def missing(self, obj: Json) -> list[Field]:
        """Return the fields that the object lacks, or in which it has another value."""
        return [field for field in self.fields if field.wanted(obj) != dig(obj, *field.path)]

    def described(self, obj: Json) -> str:
        """Return what the object lacks."""
        return "; ".join(field.lacking(obj) for field in self.missing(obj))

    def applied(self, obj: Json, notes: Mapping[Path, Json]) -> Json:
        """Return the object with the missing fields set and recorded. `notes` go into a field's first record."""
        after, record = copy.deepcopy(obj), _record(obj)
        for field in self.missing(obj):
            live, value, key = dig(obj, *field.path), field.wanted(obj), _key(field.path)
            put(after, field.path, value)
            if field.undo and field.how in _LISTS:
                entries = record["entries"].setdefault(key, [])
                entries += [entry for entry in value[len(live or ()) :] if entry not in entries]
            elif field.undo and field.how != "tolerate":
                record["fields"].setdefault(key, {"before": live, **notes.get(field.path, {})})["value"] = value
        records.write(annotations_of(after), names.OWNED_ANNOTATION, record)
        return after

    def undone(self, obj: Json, held: Collection[Path]) -> Json:
        """Return the object with the fields undone that are no longer in the patch. One that someone has changed stays.

        A `held` field stays for now, and so do the other fields of its component.
        """
        after, record = copy.deepcopy(obj), _record(obj)
        for path, entry in recorded_fields(obj).items():
            if self.value(path) is None and all(path[:2] != other[:2] for other in held):
                del record["fields"][_key(path)]
                if dig(after, *path) == entry["value"]:
                    put(after, path, entry["before"])
        for key, entries in list(record["entries"].items()):
            path = _path(key)
            if gone := [entry for entry in entries if entry not in (self.value(path) or ())]:
                put(after, path, [entry for entry in dig(after, *path) or () if entry not in gone] or None)
                put(record["entries"], (key,), [entry for entry in entries if entry not in gone] or None)
        records.write(annotations_of(after), names.OWNED_ANNOTATION, record)
        return after


def recorded_fields(obj: Json) -> dict[Path, Json]:
    """Return the record of each field that the agent has set on the object."""
    return {_path(key): entry for key, entry in _record(obj)["fields"].items()}


def recorded_entries(obj: Json, path: Path) -> list[Any]:
    """Return the entries that the agent has added to a list."""
    return list(_record(obj)["entries"].get(_key(path), ()))


def _record(obj: Json) -> Json:
    return {"fields": {}, "entries": {}} | records.on(obj)


def _key(path: Path) -> str:
    """Return a path as records spell it: dotted and under `spec` where that is exact, or else as a JSON list."""
    is_plain = path[0] == "spec" and not any("." in key for key in path)
    return ".".join(path[1:]) if is_plain else json.dumps(path)


def _path(key: str) -> Path:
    return tuple(json.loads(key)) if key.startswith("[") else ("spec", *key.split("."))

"""Patches: what an object that others own should hold, how each field is set, and how that is undone."""

from __future__ import annotations

import copy
import enum
import json
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from . import names
from .documents import Json, Path, Ref, annotations_of, dig, put
from .taints import Taint, Toleration, tolerations_for, untolerated

_LISTS = ("append", "taint", "join")


class Delivery(enum.StrEnum):
    """How a patch reaches its object."""

    AGENT = "agent"
    COMPONENT = "component"
    """Through kustomize transformers, in the Application that keeps the object in Git."""
    VALUES = "values"
    """Through the values of a Helm release."""


class Field(NamedTuple):
    path: Path
    value: Any
    how: str = "set"
    """`set`: replace what is there. `default`: set it only if nothing is.
    `append`, `taint`, `join`: add the entries that a list, a list of taints, or a text with commas lacks.
    `tolerate`: add tolerations of the value's `taints`. Its `builtIn` ones hold while the list is empty, and its `kept`
    ones are those that Helm's values must repeat."""
    undo: bool = True
    """Whether the earlier value comes back when the field leaves the patch. Tolerations always stay."""
    key: str = ""
    """Its key in Helm's values, if that is how it is delivered."""

    def __str__(self) -> str:
        return ".".join(self.path)

    def to_json(self) -> Json:
        return {name: value for name, value in self._asdict().items() if name != "key" or value}

    def untolerated(self, obj: Json) -> list[Taint]:
        """Return the taints of a `tolerate` field for which the object lacks a toleration."""
        if self.how != "tolerate":
            return []
        return untolerated(map(Taint.from_json, self.value["taints"]), dig(obj, *self.path) or self.value["builtIn"])

    @property
    def listed(self) -> list[Toleration] | None:
        """The whole list that Helm's values give a `tolerate` field. It replaces whatever the object has."""
        if self.how != "tolerate" or "kept" not in self.value:
            return None
        kept = self.value["kept"]
        return [*kept, *tolerations_for(untolerated(map(Taint.from_json, self.value["taints"]), kept))]

    def unlisted(self, obj: Json) -> list[Any]:
        """Return the entries of an `append`, `taint` or `join` field that the object lacks."""
        live = _entries(dig(obj, *self.path))
        present = [Taint.from_json(entry).to_json() for entry in live] if self.how == "taint" else live
        return [entry for entry in self.value if entry not in present]

    def lacking(self, obj: Json) -> str:
        """Return what the object lacks of this field. Of a list, that is only the entries that are not there."""
        if self.how == "tolerate":
            return f"a toleration of {', '.join(map(str, self.untolerated(obj)))} in {self.key or self}"
        if self.how in _LISTS:
            spell = Taint.from_json if self.how == "taint" else json.dumps
            return f"{', '.join(str(spell(entry)) for entry in self.unlisted(obj))} in {self}"
        return f"{self.key or self} = {json.dumps(self.wanted(obj))}"

    def wanted(self, obj: Json) -> Any:
        """Return the whole value that the field should have in this object, given what others have put there."""
        live = dig(obj, *self.path)
        if self.how == "tolerate":
            added = tolerations_for(self.untolerated(obj))
            return [*(live or self.value["builtIn"]), *added] if added else live
        if self.how in _LISTS:
            added = self.unlisted(obj)
            return _stored([*_entries(live), *added], as_text=self.how == "join") if added else live
        return live if live and self.how == "default" else self.value


class Patch(NamedTuple):
    ref: Ref
    fields: Sequence[Field] = ()
    delivery: Delivery = Delivery.AGENT
    if_missing: str = ""
    """The cure when there is no such object."""
    name: str = ""
    """That of its file in the overlay, and of its Component."""

    @classmethod
    def from_json(cls, document: Json, name: str = "") -> Patch:
        obj = document["object"]
        ref = Ref(obj["apiVersion"], obj["kind"], obj["resource"], obj["name"], obj.get("namespace", ""))
        fields = tuple(Field(**field | {"path": tuple(field["path"])}) for field in document["fields"])
        return cls(ref, fields, Delivery(document["delivery"]), document["ifMissing"], name)

    def to_json(self) -> Json:
        keys = ("apiVersion", "kind", "resource", "name", "namespace")
        return {
            "object": {key: value for key, value in zip(keys, self.ref, strict=True) if value},
            "delivery": self.delivery.value,
            "ifMissing": self.if_missing,
            "fields": [field.to_json() for field in self.fields],
        }

    @property
    def is_by_owner(self) -> bool:
        """Whether the object's owner sets the fields, and the agent only waits to see them."""
        return self.delivery is not Delivery.AGENT

    @property
    def may_be_written(self) -> bool:
        """Whether the agent gets the right to write the object. Under Helm it needs that to give up earlier edits."""
        return self.delivery is not Delivery.COMPONENT and self.ref.kind != "DaemonSet"

    def value(self, path: Path) -> Any:
        """Return the value that the patch has for a path, or None."""
        return next((field.value for field in self.fields if field.path == path), None)

    def missing(self, obj: Json) -> list[Field]:
        """Return the fields that the object lacks, or in which it has another value."""
        return [field for field in self.fields if field.wanted(obj) != dig(obj, *field.path)]

    def awaits_owner(self, obj: Json | None) -> bool:
        """Return whether the object's owner has yet to set a field."""
        return bool(self.is_by_owner and obj and self.missing(obj))

    def described(self, obj: Json) -> str:
        """Return what the object lacks."""
        return "; ".join(field.lacking(obj) for field in self.missing(obj))

    def delivered(self, obj: Json) -> Json:
        """Return the object as its owner leaves it, once that has the patch."""
        after, missing = copy.deepcopy(obj), self.missing(obj)
        for field in self.fields:
            if field.listed is not None:
                put(after, field.path, field.listed or None)
            elif field in missing:
                put(after, field.path, field.wanted(obj))
        return after

    def applied(self, obj: Json, notes: Mapping[Path, Json]) -> Json:
        """Return the object with the missing fields set and recorded. `notes` go into a field's first record."""
        after, record = copy.deepcopy(obj), _record(obj)
        for field in self.missing(obj):
            live, value, key = dig(obj, *field.path), field.wanted(obj), _key(field.path)
            put(after, field.path, value)
            if field.undo and field.how in _LISTS:
                entries = record["entries"].setdefault(key, [])
                entries += [entry for entry in field.unlisted(obj) if entry not in entries]
            elif field.undo and field.how != "tolerate":
                record["fields"].setdefault(key, {"before": live, **notes.get(field.path, {})})["value"] = value
        _write_record(after, record)
        return after

    def undone(self, obj: Json, held: Collection[Path]) -> Json:
        """Return the object with the fields undone that are no longer in the patch. One that someone has changed stays.

        A `held` field stays for now, and so do the other fields of its component.
        """
        after, record = copy.deepcopy(obj), _record(obj)
        held_components = {path[:2] for path in held}
        for path, entry in recorded_fields(obj).items():
            if self.value(path) is None and path[:2] not in held_components:
                del record["fields"][_key(path)]
                if dig(after, *path) == entry["value"]:
                    put(after, path, entry["before"])
        for key, added in list(record["entries"].items()):
            path = _path(key)
            if gone := [entry for entry in added if entry not in (self.value(path) or ())]:
                put(after, path, _without(dig(after, *path), gone))
                put(record["entries"], (key,), _without(added, gone))
        _write_record(after, record)
        return after


def is_from_chart(obj: Json) -> bool:
    """Return whether a Helm chart made the object. Where Argo CD renders the chart, only the chart's own marks tell."""
    labels, annotations = (dig(obj, "metadata", marks) or {} for marks in ("labels", "annotations"))
    return any(key.startswith(("helm.sh/", "meta.helm.sh/")) for key in (*labels, *annotations))


def recorded_fields(obj: Json) -> dict[Path, Json]:
    """Return the record of each field that the agent has set on the object."""
    return {_path(key): entry for key, entry in _record(obj)["fields"].items()}


def recorded_entries(obj: Json, path: Path) -> list[Any]:
    """Return the entries that the agent has added to a list."""
    return list(_record(obj)["entries"].get(_key(path), ()))


def _entries(value: Any) -> list[Any]:
    """Return the entries of a list, or of a text that has them between commas."""
    if isinstance(value, str):
        return [entry for entry in value.split(",") if entry]
    return list(value or ())


def _without(value: Any, gone: list[Any]) -> Any:
    """Return a list, or such a text, without these entries. Return None if it has no others."""
    kept = [entry for entry in _entries(value) if entry not in gone]
    return _stored(kept, as_text=isinstance(value, str)) or None


def _stored(entries: list[Any], *, as_text: bool) -> Any:
    return ",".join(entries) if as_text else entries


def _record(obj: Json) -> Json:
    from . import records  # `gpugen render` needs only this module's types

    return {"fields": {}, "entries": {}} | records.on(obj)


def _write_record(obj: Json, record: Json) -> None:
    from . import records

    records.write(annotations_of(obj), names.OWNED_ANNOTATION, record)


def _key(path: Path) -> str:
    """Return a path as records spell it: dotted and under `spec` where that is exact, or else as a JSON list."""
    is_plain = path[0] == "spec" and not any("." in key for key in path)
    return ".".join(path[1:]) if is_plain else json.dumps(path)


def _path(key: str) -> Path:
    return tuple(json.loads(key)) if key.startswith("[") else ("spec", *key.split("."))

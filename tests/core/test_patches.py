"""A patch on an object that others own: how each field is set, recorded and undone."""

import json

import pytest

from gen.core.kube import documents
from gen.core.kube.documents import Ref
from gen.core.kube.patches import Delivery, Field, Patch

WIDGET = Ref("example.com/v1", "Widget", "widgets", "main", "tools")
NAME, LIST = ("spec", "part", "config", "name"), ("spec", "plugins")
BUILT_IN = {"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"}
RESERVED = {"key": "reserved", "operator": "Exists", "effect": "NoSchedule"}
TOLERATE = Field(LIST, {"taints": [{"key": "reserved", "effect": "NoSchedule"}], "builtIn": [BUILT_IN]}, "tolerate")


def widget(path, value):
    obj = {"metadata": {"name": "main", "annotations": {}}, "spec": {"part": {"enabled": True}}}
    documents.put(obj, path, value)
    return obj


def applied(obj, *fields):
    return Patch(WIDGET, fields).applied(obj, {})


def undone(obj, *fields, held=()):
    return Patch(WIDGET, fields).undone(obj, held)


@pytest.mark.parametrize(
    ("field", "before", "after", "after_undo"),
    [
        pytest.param(Field(NAME, "ours"), None, "ours", None, id="set"),
        pytest.param(Field(NAME, "ours"), "theirs", "ours", "theirs", id="set over theirs"),
        pytest.param(Field(NAME, "ours"), "ours", "ours", "ours", id="set already"),
        pytest.param(Field(NAME, "ours", undo=False), "theirs", "ours", "ours", id="set for good"),
        pytest.param(Field(NAME, "ours", "default"), None, "ours", None, id="default"),
        pytest.param(Field(NAME, "ours", "default"), "theirs", "theirs", "theirs", id="default yields"),
        pytest.param(Field(LIST, ["ours"], "append"), None, ["ours"], None, id="append to nothing"),
        pytest.param(Field(LIST, ["a", "b"], "append"), ["b", "c"], ["b", "c", "a"], ["b", "c"], id="append"),
        pytest.param(TOLERATE, None, [BUILT_IN, RESERVED], [BUILT_IN, RESERVED], id="tolerate keeps the built-in"),
        pytest.param(TOLERATE, [RESERVED], [RESERVED], [RESERVED], id="tolerated already"),
        pytest.param(Field(("metadata", "labels", "a.io/b"), "ours"), "theirs", "ours", "theirs", id="dotted key"),
    ],
)
def test_a_field_as_set_and_as_undone(field, before, after, after_undo):
    original = widget(field.path, before)

    patched = applied(original, field)

    assert documents.dig(patched, *field.path) == after
    assert Patch(WIDGET, [field]).missing(original) == ([] if before == after else [field])
    assert applied(patched, field) == undone(patched, field) == patched
    assert undone(patched) == widget(field.path, after_undo)
    assert original == widget(field.path, before)


@pytest.mark.parametrize(
    ("field", "edited", "left"),
    [
        (Field(NAME, "ours"), "edited", "edited"),
        (Field(LIST, ["ours"], "append"), ["ours", "later"], ["later"]),
        (Field(LIST, ["ours"], "append"), None, None),
    ],
)
def test_an_undo_keeps_what_someone_has_changed_since(field, edited, left):
    patched = applied(widget(field.path, None), field)
    documents.put(patched, field.path, edited)

    assert undone(patched) == widget(field.path, left)


def test_the_first_earlier_value_comes_back_after_several_edits():
    twice = applied(applied(widget(NAME, "theirs"), Field(NAME, "first")), Field(NAME, "second"))

    assert undone(twice) == widget(NAME, "theirs")


def test_a_held_field_keeps_its_whole_component_and_no_other():
    sibling, other = ("spec", "part", "image"), ("spec", "other", "image")
    patched = applied(widget(NAME, None), *(Field(path, "ours") for path in (NAME, sibling, other)))

    left = undone(patched, held=[NAME])

    assert [documents.dig(left, *path) for path in (NAME, sibling, other)] == ["ours", "ours", None]


def test_the_record_is_the_one_that_the_release_wrote():
    patched = applied(widget(NAME, "theirs"), Field(NAME, "ours"), Field(LIST, ["ours"], "append"))

    assert json.loads(patched["metadata"]["annotations"]["gpugen/owned"]) == {
        "version": 1,
        "fields": {"part.config.name": {"before": "theirs", "value": "ours"}},
        "entries": {"plugins": ["ours"]},
    }


def test_a_patch_survives_json():
    patch = Patch(
        WIDGET, (Field(NAME, "ours", undo=False), TOLERATE), delivery=Delivery.COMPONENT, if_missing="Install it."
    )

    assert Patch.from_json(json.loads(json.dumps(patch.to_json()))) == patch


@pytest.mark.parametrize(
    ("ref", "path"),
    [
        (WIDGET, "/apis/example.com/v1/namespaces/tools/widgets/main"),
        (WIDGET._replace(namespace=""), "/apis/example.com/v1/widgets/main"),
        (Ref.config_map("main", "tools"), "/api/v1/namespaces/tools/configmaps/main"),
    ],
)
def test_an_object_is_found_again_from_its_stored_path(ref, path):
    assert (ref.path, Ref.from_path(path, ref.kind)) == (path, ref)


@pytest.mark.parametrize(
    ("before", "after", "patch"),
    [
        ({"a": {"b": 1}}, {"a": {"b": 1}}, {}),
        ({"a": {"b": 1, "c": 2}}, {"a": {"b": 1, "d": 3}}, {"a": {"c": None, "d": 3}}),
        ({"a": [1, 2]}, {"a": [1]}, {"a": [1]}),
        ({}, {"a": {}}, {}),
    ],
)
def test_a_merge_patch_holds_only_the_difference(before, after, patch):
    assert documents.merge_patch(before, after) == patch


@pytest.mark.parametrize(
    ("stored", "sent", "holds"),
    [
        ({"a": 1, "defaulted": 2}, {"a": 1}, True),
        ({}, {"b": [], "c": {}}, True),
        ({}, {"a": ""}, False),
        ({"a": [{"b": 1, "defaulted": 2}]}, {"a": [{"b": 1}]}, True),
        ({}, {"a": 1}, False),
        ({"a": [1]}, {"a": [1, 2]}, False),
    ],
)
def test_whether_the_server_kept_what_was_sent(stored, sent, holds):
    assert documents.holds(stored, sent) is holds

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gen.agent.tasks import preference
from tests.overlay import documents

FROM_EXPORT = "pools: {}\nscheduler: {baseFile: exports/scheduler.yaml}"
NAME = "ibm-cpd-scheduler-scheduler"


def export(data, **metadata):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": NAME, **metadata}, "data": data}


def saved(document):
    return {"inventories/exports/scheduler.yaml": json.dumps(document, indent="\t")}


def test_without_an_export_only_one_setting_is_planned(overlay):
    rendered = overlay("pools: {}\nscheduler: {}")
    assert rendered.json("patches/scheduler.json")["data"] == {"scheduler.yaml": {"nodePreference": "MoreGPURequest"}}
    assert [each["kind"] for each in documents(rendered.text("scheduler.yaml"))] == ["Role", "RoleBinding"]


@pytest.mark.parametrize("wrap", [lambda item: item, lambda item: {"kind": "List", "items": [item]}])
def test_an_export_is_rendered_whole_less_what_the_server_adds(overlay, wrap):
    others = {"tabs": "a\tb\r\n", "indented": "  a\n", "blank end": "a\n\n", "bare": "a", "empty": "", "010": "no"}
    exported = export(
        {"scheduler.yaml": "a: 1 \n\nnodePreference: LessCPURequest # spread\n", **others},
        namespace="cpd-scheduler",
        uid="u",
        labels={"release": "1.10", "app.kubernetes.io/instance": "theirs"},
        annotations={"note": "on", "kubectl.kubernetes.io/last-applied-configuration": "{}"},
    )
    built = overlay(FROM_EXPORT, saved(wrap(exported))).build()["ConfigMap", NAME]
    assert built == export(
        {"scheduler.yaml": "a: 1 \n\nnodePreference: MoreGPURequest # spread\n", **others},
        namespace="cpd-scheduler",
        labels={"release": "1.10"},
        annotations={
            "note": "on",
            "argocd.argoproj.io/sync-options": "Prune=false,Delete=false",
            "argocd.argoproj.io/compare-options": "IgnoreExtraneous",
            "kustomize.toolkit.fluxcd.io/prune": "disabled",
        },
    )


def test_any_change_to_the_export_tells_the_agent_to_restart(overlay):
    exports = (saved(export({"scheduler.yaml": text})) for text in ("a: 1\n", "a: 2\n"))
    first, second = (overlay(FROM_EXPORT, files).json("patches/scheduler.json")["renderedWhole"] for files in exports)
    assert first != second


@pytest.mark.parametrize(
    ("document", "says"),
    [
        (export({"scheduler.yaml": ""}, name="other"), "its name is 'other'"),
        ([], "it has no kind"),
        (export({"other.yaml": ""}), "has no scheduler.yaml"),
        (export({"scheduler.yaml": {"nodePreference": "x"}}), "must be text"),
        (export({"scheduler.yaml": "nodePreference: a\nnodePreference: b"}), "set 2 times"),
        (export({"scheduler.yaml": ""}, namespace="theirs"), "from namespace 'theirs', not ours"),
        (export({"scheduler.yaml": "", "page": "<" * 50_000}), "too large for Argo CD"),
    ],
)
def test_an_export_that_will_not_do(check, document, says):
    [finding] = check("pools: {}\nscheduler: {baseFile: exports/scheduler.yaml, namespace: ours}", saved(document))
    assert says in finding.message


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", "nodePreference: New\n"),
        ("a: 1", "a: 1\nnodePreference: New\n"),
        ("a: 1\r\n", "a: 1\r\nnodePreference: New\r\n"),
        ("# nodePreference: Old\n", "# nodePreference: Old\nnodePreference: New\n"),
        ("nodePreferences: Old\n", "nodePreferences: Old\nnodePreference: New\n"),
        ("---\nnodePreference:   Old  # why\r\nb: 2", "---\nnodePreference:   New  # why\r\nb: 2"),
        ("'nodePreference' : \"Old # x\"\n", "'nodePreference' : New\n"),
        ("nodePreference: 'New'\n", "nodePreference: 'New'\n"),
        ("a:\n  nodePreference: Old\nnodePreference: Old", "a:\n  nodePreference: Old\nnodePreference: New"),
    ],
)
def test_only_the_value_changes(before, after):
    assert preference.changed(before, "New") == after


def test_a_setting_that_was_added_can_be_taken_out_again():
    assert preference.changed(preference.changed("a: 1\r\n", "New"), None) == "a: 1\r\n"


@pytest.mark.parametrize(
    "text",
    [
        "a:\n  nodePreference: Old\n",
        "nodePreference:\n- Old\n",
        "nodePreference: [Old]\n",
        "nodePreference: Old\n  continued\n",
        "nodePreference: |\n  Old\n",
        "nodePreference: &shared Old\n",
        '{"nodePreference": "Old"}',
        "  a: 1\n",
        "a: 1\n---\nb: 2\n",
    ],
)
def test_text_with_no_certain_line_is_left_alone(text):
    with pytest.raises(preference.Ambiguous):
        preference.changed(text, "New")


@given(st.sampled_from(["no", "010", 'a"b', "a'b", "a\\b", "#"]) | st.from_regex(r"[!-~]{1,8}", fullmatch=True))
def test_any_preference_reads_back(wanted):
    """If it did not, the agent would restart the scheduler on every run."""
    text = preference.changed("a: b\nnodePreference: Old\n", wanted)
    assert preference.current(text) == wanted
    assert documents(text) == [{"a": "b", "nodePreference": wanted}]

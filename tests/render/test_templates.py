"""`--templates`, and the filters that keep text as it is."""

import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gen.render import templates
from tests.harness.tools import CHECKOUT
from tests.overlay import documents, tree

DEPLOYMENT = "mine/agent/deployment.yaml.j2"


@pytest.fixture
def render(inventory, write, gpugen):
    def render(files):
        inventory("pools: {}\nagent: {namespace: 010}", files)
        return gpugen("render", "--templates", "mine")

    return render


def test_a_template_replaces_the_built_in_one_and_no_other(render, gpugen, workdir):
    saved_on_windows = 'namespace: {{ cluster.agent.namespace }}\r\n{% include "part.j2" %}'.encode("utf-8-sig")
    assert (
        render({DEPLOYMENT: saved_on_windows, "mine/part.j2": "name: {{ cluster.name | verbatim }}\n"}).exit_code == 0
    )
    gpugen("render", "-o", "plain")
    assert tree(workdir / "overlays") == tree(workdir / "plain") | {
        "test/deployment.yaml": b'namespace: "010"\nname: test\n'
    }


def test_a_copy_of_every_built_in_template_gives_the_same_bytes(workdir, gpugen):
    shutil.copytree(CHECKOUT / "inventories", workdir / "inventories")
    shutil.copytree(templates.BUILT_IN, workdir / "mine")
    gpugen("render")
    result = gpugen("render", "--check", "--templates", "mine")
    assert result.exit_code == 0, result.output


@pytest.mark.parametrize(
    ("files", "says"),
    [
        ({DEPLOYMENT: "a: 1\n{% if %}"}, f"{DEPLOYMENT}:2: this template is not valid"),
        ({DEPLOYMENT: "a: 1\nb: {{ cluster.nmae }}"}, f"{DEPLOYMENT}:2: this template cannot be rendered"),
        ({DEPLOYMENT: "{% include 'nope.j2' %}"}, "there is no template nope.j2"),
        ({DEPLOYMENT: "name: {{ cluster.name }}-cron"}, "makes deployment.yaml invalid, at line 1"),
        ({"mine/agent/settings.json.j2": "{\n,}"}, "makes agent.json invalid, at line 2"),
        ({DEPLOYMENT: b"# \xe9"}, "Save it as UTF-8"),
        ({"mine/deployment.yaml.j2": ""}, "such as agent/deployment.yaml.j2"),
    ],
)
def test_a_broken_template_is_named_and_nothing_is_written(render, workdir, files, says):
    result = render(files)
    assert (result.exit_code, (workdir / "overlays").exists()) == (1, False)
    assert says in result.stderr


@pytest.mark.parametrize(
    "template",
    [
        "{% include 'link.j2' %}",
        "{% include '../../private' %}",
        "{% include '.git/config' %}",
        "{{ cluster.path.parent.joinpath('../../private').read_text() }}",
        "{{ (cluster.path / '../../../private') | attr('read_text') }}",
        "{{ cluster.source.position.file.path.write_text('') }}",
        "{{ cluster.__class__.__init__.__globals__ }}",
    ],
)
def test_a_template_reaches_nothing_outside_the_repository(write, gpugen, workdir, template):
    write({"private": "private: 1", "repo/.git/config": "private: 1", "repo/agent/deployment.yaml.j2": template})
    write({"repo/inventories/test.yaml": "version: 1\npools: {}"})
    (workdir / "repo/link.j2").symlink_to(workdir / "private")
    result = gpugen("render", "repo/inventories", "--templates", "repo", "--check")
    assert (result.exit_code, result.stdout) == (1, "")
    assert "template" in result.stderr


def test_the_folder_itself_cannot_be_a_link_out_of_the_repository(write, gpugen, workdir):
    write({"elsewhere/agent/deployment.yaml.j2": "private: 1", "repo/.git/HEAD": ""})
    write({"repo/inventories/test.yaml": "version: 1\npools: {}"})
    (workdir / "repo/mine").symlink_to(workdir / "elsewhere")
    assert "leads outside the repository" in gpugen("render", "repo/inventories", "--templates", "repo/mine").stderr
    assert gpugen("render", "repo/inventories", "--templates", "elsewhere").exit_code == 0


texts = st.text() | st.text(" \t\r\n#:-|'\"a\x85\u2028\ufeff")


@given(texts)
def test_any_text_reads_back_from_a_block_and_from_a_value(text):
    assert documents(f"block: {templates.literal(text, 2)}\nvalue: {templates.to_json(text)}\n") == [
        {"block": text, "value": text}
    ]


@given(st.recursive(st.none() | st.integers() | texts, lambda x: st.lists(x) | st.dictionaries(texts, x), max_leaves=8))
def test_expanded_json_is_the_same_json(value):
    assert json.loads(templates.expanded(value, depth=2)) == value


@pytest.mark.parametrize(
    "save",
    [lambda text: text + "\n \n", str.rstrip, lambda text: text.replace("\n", " \t\r\n")],
    ids=["blank lines at the end", "no final newline", "spaces at line ends"],
)
def test_white_space_that_an_editor_leaves_in_a_template_changes_nothing(workdir, gpugen, save):
    shutil.copytree(CHECKOUT / "inventories", workdir / "inventories")
    shutil.copytree(templates.BUILT_IN, workdir / "mine")
    for path in (workdir / "mine").rglob("*.j2"):
        path.write_bytes(save(path.read_text()).encode())
    gpugen("render")
    result = gpugen("render", "--check", "--templates", "mine")
    assert result.exit_code == 0, result.output

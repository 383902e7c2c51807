"""`--version`, `--help`, `explain`, `schema`, and what stops any command."""

import json
import subprocess
import sys

import jsonschema
import pytest

import gen
from gen.products import PRODUCTS
from tests.harness.tools import CHECKOUT
from tests.overlay import documents


def test_version(gpugen):
    assert gpugen("--version").stdout == f"gpugen {gen.__version__}\n"


@pytest.mark.parametrize("command", ["check", "render", "build", "explain", "schema"])
def test_help_has_an_example(gpugen, command):
    assert f"gpugen {command}" in gpugen(command, "--help").stdout.partition("Example")[2]


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--help"], {"jinja2", "jsonschema", "ruamel.yaml"}),
        (["check"], {"jinja2"}),
        (
            ["render"],
            {"rich", "gen.core.decide", "gen.products.kueue.model", "gen.views.part", "gen.importing"}
            | {"gen.core.kube.records", "gen.inventory.schema_errors", "jinja2.sandbox", "tomllib"},
        ),
    ],
)
def test_slow_imports_wait_until_they_are_needed(inventory, arguments, unwanted):
    inventory("pools: {}")
    command = [sys.executable, "-X", "importtime", "-m", "gen", *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "click" in imported
    assert not imported & unwanted


def test_a_misspelt_command_gets_a_suggestion(gpugen):
    result = gpugen("rendr")
    assert result.exit_code == 2
    assert "did you mean render?" in result.stderr


@pytest.mark.parametrize(
    ("files", "says"),
    [({}, "inventories does not exist"), ({"inventories/common/fleet.yaml": "version: 1"}, "holds no inventory")],
)
def test_no_inventory_is_exit_2(write, gpugen, files, says):
    write(files)
    result = gpugen("check")
    assert (result.exit_code, result.stdout) == (2, "")
    assert says in result.stderr


def test_explain_lists_every_rule(gpugen):
    listed = [line.split()[0] for line in gpugen("explain").stdout.partition("\n\n")[0].splitlines()]
    assert listed == list(PRODUCTS.rules)


@pytest.mark.parametrize("rule", ["mig-strategy", "Whole-GPU-Untainted"])
def test_explain_gives_reason_and_cure(gpugen, snapshot, rule):
    text = gpugen("explain", rule).stdout
    assert text == snapshot
    assert ("allow:" in text) == PRODUCTS.rules[rule.lower()].waivable


def test_explain_suggests_a_rule(gpugen):
    result = gpugen("explain", "mig-stratgy")
    assert (result.exit_code, result.stderr) == (2, "error: there is no rule mig-stratgy; did you mean mig-strategy?\n")


def test_an_editor_accepts_the_examples_and_marks_a_slip(gpugen):
    schema = json.loads(gpugen("schema").stdout)
    jsonschema.Draft202012Validator.check_schema(schema)
    editor = jsonschema.Draft202012Validator(schema)
    for path in (CHECKOUT / "inventories").glob("*.yaml"):
        editor.validate(documents(path.read_text())[0])
    assert not editor.is_valid({"version": 1, "pools": {"a": {"gpu": "T4", "gpusPerNode": 1, "node": []}}})
    partial = {"version": 1, "pools": {"a": {"mig": None}, "b": None}}
    assert editor.is_valid(partial | {"extends": "common/fleet.yaml"})
    assert not editor.is_valid(partial)


def test_every_key_of_the_schema_is_described(gpugen):
    def undescribed(schema):
        for key, inner in schema.get("properties", {}).items():
            yield from () if inner.get("description") else (key,)
        for inner in (*schema.get("properties", {}).values(), schema.get("items"), schema.get("additionalProperties")):
            yield from undescribed(inner) if inner else ()

    schema = json.loads(gpugen("schema").stdout)
    del schema["properties"]["nvidia"]["properties"]["driver"]["properties"]  # NVIDIA describes these

    assert list(undescribed(schema)) == []


def test_render_notes_applications_that_may_be_aimed_wrongly(gpugen, write):
    inventory = "version: 1\npools: {}\nargocd: {repoURL: x, server: 'https://%s'}"
    write({"inventories/a.yaml": inventory % "a", "inventories/b.yaml": inventory % "b"})
    assert "note:" not in gpugen("render").stderr
    assert "the Applications read overlays, not deploy" in gpugen("render", "-o", "deploy").stderr

    write({"inventories/b.yaml": inventory % "a"})
    assert "a and b have the same argocd.server" in gpugen("render").stderr


@pytest.mark.parametrize(("redirection", "printed"), [("", True), (">&-", False), ("2>&-", True)])
def test_the_quick_exit_keeps_the_output_and_survives_a_closed_stream(redirection, printed):
    command = ["sh", "-c", f'"$0" -E -m gen --version {redirection}', sys.executable]
    done = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True)
    assert (done.returncode, done.stderr, done.stdout.startswith("gpugen ")) == (0, "", printed)

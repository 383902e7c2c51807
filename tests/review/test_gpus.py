import re

import pytest
from click.testing import CliRunner

from gen.cli import main
from gen.model.hardware import catalog

MODELS = [gpu.name for gpu in catalog.builtin()]
CUSTOM = r"""
    version: 1
    catalog:
      X1: {like: A30, note: "[bold]ours[/bold] :smile:"}
    pools:
      broken: {gpu: X1, gpusPerNode: 1, nodes: [a], mig: {1g.6gb: 5}}
"""


@pytest.fixture(autouse=True)
def eighty_columns(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")


def test_the_table_has_every_model(gpugen):
    text = gpugen("gpus").stdout
    assert [line.split()[0] for line in text.splitlines()[1:-2]] == MODELS
    assert re.search(r"A100-80GB +NVIDIA +80 GB +MIG 1g.10gb to 7g.80gb", text)


def test_every_model_fits_eighty_columns(gpugen):
    for name in MODELS:
        lines = gpugen("gpus", name).stdout.splitlines()
        assert lines[0].startswith(name)
        assert all(len(line) <= 80 and line.isascii() and line == line.rstrip() for line in lines), name
        assert all(line.endswith(("|", "}")) for line in lines if "|" in line), f"a drawing of {name} is cut off"


@pytest.mark.parametrize(
    ("name", "row"),
    [
        ("nvidia-a100-sxm4-80gb", r"2g.20gb +2 +2 +3 +\|2g.20gb\|2g.20gb\|2g.20gb\|\.+\|"),
        ("RTX-PRO-6000", r"all-1g.24gb.me.all +1 x 1g.24gb\+me.all"),
        ("MI300X", r"CPX/NPS4 +8 +24 GB"),
        ("MI300A", r"TPX/NPS1\* +3 +42.7 GB"),
        ("H20-3e", r"note +Its memory and MIG profiles are unconfirmed"),
    ],
    ids=["a100", "rtx", "mi300x", "mi300a", "h20-3e"],
)
def test_a_model(gpugen, snapshot, name, row):
    text = gpugen("gpus", name).stdout
    assert re.search(row, text)
    assert text == snapshot


@pytest.mark.parametrize(("name", "layouts"), [("A100-40GB", 28), ("B300", 28), ("A30", 4)])
def test_the_layouts_can_be_pasted(gpugen, write, name, layouts):
    mixes = re.findall(r"\{.*\}", gpugen("gpus", name).stdout)
    pools = "".join(f"  p{n}: {{gpu: {name}, gpusPerNode: 1, nodes: [n{n}], mig: {m}}}\n" for n, m in enumerate(mixes))
    write({"all.yaml": f"version: 1\nnvidia: {{migStrategy: mixed}}\npools:\n{pools}"})
    assert len(set(mixes)) == layouts
    assert gpugen("check", "all.yaml").exit_code == 0


@pytest.mark.parametrize(
    ("name", "cure"), [("A100", "A100-40GB or A100-80GB"), ("L40SS", "did you mean L40S"), ("", "gpugen gpus")]
)
def test_an_unknown_model_gets_a_cure(gpugen, name, cure):
    result = gpugen("gpus", name)
    assert (result.exit_code, result.stdout) == (2, "")
    assert cure in result.stderr


def test_an_inventory_adds_its_models_even_while_its_pools_are_wrong(gpugen, write):
    write({"lab.yaml": CUSTOM})
    assert "X1" in gpugen("gpus", "--inventory", "lab.yaml").stdout
    assert "{1g.6gb: 4}" in gpugen("gpus", "x1", "--inventory", "lab.yaml").stdout


def test_a_note_stays_text(write):
    write({"lab.yaml": CUSTOM})
    text = CliRunner().invoke(main, ["gpus", "X1", "--inventory", "lab.yaml"], color=True).stdout
    assert "[bold]ours[/bold] :smile:" in text


@pytest.mark.parametrize(
    ("inventory", "rule"), [(CUSTOM.replace("A30", "A31"), "invalid-catalog"), ("[", "syntax")], ids=["entry", "file"]
)
def test_a_broken_catalogue_is_reported(gpugen, write, inventory, rule):
    write({"lab.yaml": inventory})
    result = gpugen("gpus", "--inventory", "lab.yaml")
    assert (result.exit_code, result.stdout) == (1, "")
    assert f"error[{rule}]" in result.stderr

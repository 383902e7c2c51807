"""Files as people, editors and Windows save them give the clean file's overlay, or a finding that names the cause."""

import shutil

import pytest
from ruamel.yaml import YAML

from gen.text import yamlfile
from gen.text.source import File
from tests.harness.tools import CHECKOUT
from tests.overlay import tree

SAVED = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "powershell": lambda text: text.replace("\n", "\r\n").replace('"UTF-8"', '"UTF-16"').encode("utf-16"),
    "utf-16-be": lambda text: ("\ufeff" + text.replace('"UTF-8"', '"UTF-16"')).encode("utf-16-be"),
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_inventories_and_exports_in_any_encoding(workdir, gpugen, save):
    shutil.copytree(CHECKOUT / "inventories", workdir / "inventories")
    assert gpugen("render", "-o", "clean").exit_code == 0
    for path in (workdir / "inventories").rglob("*.*"):
        path.write_bytes(save(path.read_text("utf-8")))
    assert gpugen("render").exit_code == 0
    assert tree(workdir / "overlays") == tree(workdir / "clean")


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_a_finding_quotes_its_line_in_any_encoding(write, gpugen, save):
    write({"inventories/test.yaml": save("version: 2\npools: {}\n")})
    assert "1 | version: 2\n  |          ^\n" in gpugen("check").stdout


CLEAN = """\
version: 1
pools:
  a:
    gpu: A100-80GB
    gpusPerNode: 4
    nodes: [n1]
    mig: all-1g.10gb
    timeSlicing: {replicas: 2, rename: true}
    taints: ["example.com/k=v:NoSchedule"]
  b: {gpu: MI300X, gpusPerNode: 8, nodes: [n2], partition: CPX/NPS4}
rollout: {busyNodes: evict}
"""


@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        ("version: 1", '%YAML 1.1\n---\nversion: "1"'),
        ("evict}\n", "Evict}\n...\n"),
        ("evict}\n", "evict}\n---\n"),
        ("evict}\n", "evict}"),
        ("rollout:", "monitoring:\nnvidia: {}\ncloudPak:\nallow:\nownedInGit: []\nrollout:"),
        ("A100-80GB", "a100 80gb  # the new ones"),
        ("A100-80GB", "NVIDIA-A100-SXM4-80GB"),
        ("gpusPerNode: 4", "gpusPerNode: '4'"),
        ("[n1]", "n1"),
        ("[n1]", "\n    - n1\n    labels:"),
        ("all-1g.10gb", "ALL-1G.10GB"),
        ("all-1g.10gb", '{1G.10GB: "7", 2g.20gb: 0}'),
        ("all-1g.10gb", "[{devices: [0, 1, 2], slices: &s {1g.10gb: 7}}, {devices: 3, slices: *s}]"),
        ("rename: true", "rename: Yes"),
        ('"example.com/k=v:NoSchedule"', "example.com/k=v:noschedule"),
        ('"example.com/k=v:NoSchedule"', "{key: example.com/k, value: v, effect: NOSCHEDULE}"),
        ("CPX/NPS4", "cpx_nps4"),
        ("CPX/NPS4", "[{count: 3, mode: CPX NPS4}, {count: 5, mode: cpx / nps4}]"),
        ("b: {gpu: MI300X,", "b: {<<: [{gpu: MI300X}, {gpu: T4, gpusPerNode: 1}],"),
    ],
)
def test_another_way_to_type_the_same(write, gpugen, clean, typed):
    write({"inventories/test.yaml": CLEAN})
    gpugen("render")
    assert clean in CLEAN
    write({"inventories/test.yaml": CLEAN.replace(clean, typed)})
    result = gpugen("render", "--check")
    assert result.exit_code == 0, result.output


@pytest.mark.parametrize(
    ("clean", "typed", "line", "says"),
    [
        ("    gpu: A", "\tgpu: A", 4, "spaces, not tabs"),
        ("gpu: A", "gpu:A", 4, "a space after the colon"),
        ("gpu: A", "gpu:\xa0A", 4, "no-break space"),
        ("version: 1", "```yaml\nversion: 1", 1, "backticks"),
        ("[n1]", "[n1", 7, "brackets"),
        ("[n1]", "n1, n2", 6, "as a list"),
        ("[n1]", "n{1..4}", 6, "write a range as"),
        ("[n1]", "{{ nodes }}", 6, "fill in"),
        ("[n1]", "*nodes", 6, "&nodes"),
        ("[n1]", '"\\ud83d"', 6, "half a character"),
        ("rollout:", "<<<<<<< HEAD\nrollout:", 11, "merge conflict"),
        ("rollout:", "agent:\n  schedule: */5 * * * *\nrollout:", 12, "needs quotes"),
        ("rollout:", "# caf\udce9\nrollout:", 11, "save it as UTF-8"),
        ("version: 1", "version: v1", 1, "write `version: 1`"),
        (CLEAN, "", 1, "`gpugen init`"),
        (CLEAN, "apiVersion: v1\nkind: ConfigMap\ndata: {}\n", 2, "a Kubernetes object"),
        (CLEAN, "apiVersion: v1\nkind: List\nitems: []\n", 2, "its own `--from`"),
    ],
)
def test_a_slip_is_named_at_its_line(write, findings, clean, typed, line, says):
    write({"inventories/test.yaml": CLEAN.replace(clean, typed).encode(errors="surrogateescape")})
    [finding] = findings()
    assert finding.line == line
    assert says in f"{finding.message}\n{finding.help}"


def test_values_that_look_like_something_else_stay_as_typed(overlay):
    rendered = overlay("""
        pools:
          010:
            gpu: T4
            gpusPerNode: 1
            nodes: [1e3]
            labels: {a: true, b: no, c: 010, d: 1.10, e: 2026-01-01, f: 1_000, g: "null", h: , on: Off}
            taints: [{key: y, value: 1.10, effect: NoSchedule}]
    """)
    pool = rendered.json("nodes/010.json")
    assert list(pool["labels"].values()) == [
        "010",
        "true",
        "no",
        "010",
        "1.10",
        "2026-01-01",
        "1_000",
        "null",
        "",
        "Off",
    ]
    assert (pool["nodes"], pool["taints"]) == (["1e3"], [{"key": "y", "value": "1.10", "effect": "NoSchedule"}])


def test_the_c_parser_reads_what_it_can(monkeypatch, tmp_path):
    """Without ruamel.yaml.clib everything works, but seven times as slowly."""
    monkeypatch.setattr(YAML, "parse", lambda *_: pytest.fail("the pure parser was asked"))
    document, _ = yamlfile.parse(File(tmp_path, CLEAN.encode()))
    assert "pools" in document

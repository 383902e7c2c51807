import json

import click
import pytest
from click.testing import CliRunner

from gen.cli import main

LAB = """
    version: 1
    openshift: 4.20
    pools:
      mixed:
        gpu: H100-80GB
        gpusPerNode: 8
        nodes: [hgx-1, hgx-2, hgx-10]
        mig:
          - {devices: [0, 1, 4], slices: {1g.10gb: 1, 1g.10gb+me: 1, 3g.40gb: 1}}
        labels: {team: research}
      instinct:
        gpu: MI300X
        gpusPerNode: 8
        nodes: [amd-1]
        partition: [{count: 2, mode: CPX/NPS1}, {count: 6, mode: SPX/NPS1}]
        taints: ["amd.com/gpu:NoSchedule"]
      scaled:
        gpu: T4
        gpusPerNode: 1
        selector: {type: g4dn}
        expectedNodes: 6
        timeSlicing: {replicas: 4, rename: true}
    nvidia: {migStrategy: mixed}
    amd: {resourceNaming: mixed}
"""
PROD = """
    version: 1
    pools:
      notebooks:
        gpu: A100-80GB
        gpusPerNode: 4
        nodes: ["gpu-[01-04].example.com"]
        mig: all-1g.10gb
        taints: ["use=notebooks:NoSchedule"]
      unsized: {gpu: A30, gpusPerNode: 2, selector: {type: a30}, mig: all-2g.12gb}
    cloudPak:
      url: https://cpd.example.com
      credentialsSecret: cpd-admin
      runtimes:
        small: {base: jupyter, displayName: A small slice, pools: [notebooks]}
"""


@pytest.fixture(autouse=True)
def fleet(write, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.delenv("NO_COLOR", raising=False)
    write({"inventories/lab.yaml": LAB, "inventories/prod.yaml": PROD})


@pytest.fixture
def shown(gpugen):
    return json.loads(gpugen("show", "--format", "json").stdout)


def pools(shown):
    return {pool["name"]: pool for cluster in shown["clusters"] for pool in cluster["pools"]}


def test_json_resolves_a_pool(shown):
    assert pools(shown)["notebooks"] == {
        "name": "notebooks",
        "gpu": "A100-80GB",
        "gpusPerNode": 4,
        "nodes": [f"gpu-0{number}.example.com" for number in (1, 2, 3, 4)],
        "outOfService": [],
        "selector": None,
        "machineSets": [],
        "autoscale": None,
        "describeOnly": False,
        "nodeCount": 4,
        "labels": {"gpugen/pool": "notebooks", "nvidia.com/mig.config": "all-1g.10gb"},
        "taints": [{"key": "use", "value": "notebooks", "effect": "NoSchedule"}],
        "resources": {"nvidia.com/gpu": 28},
        "devices": {"1g.10gb": 28},
        "sharing": None,
        "driver": None,
        "pod": {
            "resources": {"nvidia.com/gpu": "A100-80GB 1g.10gb slice"},
            "nodeSelector": {"gpugen/pool": "notebooks"},
            "tolerations": [{"key": "use", "operator": "Equal", "value": "notebooks", "effect": "NoSchedule"}],
        },
        "runtimes": ["small"],
        **{key: [] for key in ("queues", "profiles", "quotas")},
    }


@pytest.mark.parametrize(
    ("pool", "resources"),
    [
        ("instinct", {"amd.com/cpx_nps1": 16, "amd.com/spx_nps1": 6}),
        ("scaled", {"nvidia.com/gpu.shared": 4}),
        (
            "mixed",
            {"nvidia.com/gpu": 5} | {f"nvidia.com/mig-{name}": 3 for name in ("1g.10gb", "1g.10gb.me", "3g.40gb")},
        ),
    ],
)
def test_resources_are_those_of_one_node(shown, pool, resources):
    assert pools(shown)[pool]["resources"] == resources


def test_totals_count_expected_nodes_and_own_up_to_the_rest(shown):
    totals = shown["totals"]
    assert (totals["nodes"], totals["gpus"], totals["uncountedPools"]) == (3 + 1 + 6 + 4, 24 + 8 + 6 + 16, 1)
    assert totals["resources"]["nvidia.com/gpu"] == 3 * 5 + 4 * 28
    assert totals["resources"]["nvidia.com/gpu.shared"] == 6 * 4
    assert {"gpu": "T4", "size": "whole", "count": 6} in totals["devices"]


def test_text(gpugen, snapshot):
    text = gpugen("show").stdout
    assert "GPU 0-3    |1g.10gb|1g.10gb|1g.10gb|1g.10gb|1g.10gb|1g.10gb|1g.10gb|.......|" in text
    assert "hgx-[1-2,10]" in text
    assert "1 pool of unknown size" in text
    assert all(len(line) <= 80 and line == line.rstrip() and line.isascii() for line in text.splitlines())
    assert text == snapshot


def test_long_names_wrap_and_lose_nothing(gpugen, write):
    nodes = [f"{letter * 60}.{letter * 40}.example.com" for letter in "abc"]
    write({"long.yaml": f"version: 1\npools:\n  p: {{gpu: T4, gpusPerNode: 1, nodes: {nodes}}}"})
    text = gpugen("show", "long.yaml").stdout
    assert max(map(len, text.splitlines())) <= 80
    assert ",".join(nodes) in "".join(text.split())


def test_colour_is_only_for_terminals_and_adds_no_meaning(gpugen):
    piped = gpugen("show").stdout
    coloured = CliRunner().invoke(main, ["show"], color=True).stdout
    assert "\x1b" not in piped
    assert "\x1b[" in coloured
    assert click.unstyle(coloured) == piped
    assert CliRunner().invoke(main, ["show"], color=True, env={"NO_COLOR": "1"}).stdout == piped


@pytest.mark.parametrize("format_", ["text", "json", "html"])
def test_a_cluster_without_pools_is_shown(gpugen, write, format_):
    write({"retired.yaml": "version: 1\npools: {}"})
    result = gpugen("show", "retired.yaml", "--format", format_)
    assert result.exit_code == 0
    assert "retired" in result.stdout


def test_errors_leave_stdout_empty(gpugen, write):
    write({"inventories/prod.yaml": PROD.replace("all-1g.10gb", "all-1g.5gb")})
    result = gpugen("show", "--format", "json")
    assert (result.exit_code, result.stdout) == (1, "")
    assert "unknown-mig-profile" in result.stderr


def test_no_field_name_is_broken_over_two_lines(inventory, gpugen):
    inventory("""
        pools:
          p:
            gpu: A100-80GB
            gpusPerNode: 128
            nodes: [a, b]
            outOfService: b
            mig: [{devices: 99, slices: {1g.10gb: 7}}]
        nvidia: {migStrategy: mixed}
    """)
    shown = gpugen("show").stdout
    assert "    in repair   b\n" in shown
    assert "    GPU 100-127 |" in shown


def test_each_share_of_a_queue_has_a_line_and_none_is_cut(write, gpugen):
    pools = {f"p{n}": {"gpu": "T4", "gpusPerNode": n, "nodes": [f"n{n}"]} for n in range(2, 10)}
    queue = {"namespaces": ["lab"], "pools": dict.fromkeys(pools, "all"), "cpu": 64}
    write({"old/c.yaml": json.dumps({"version": 1, "pools": pools})})
    write({"inventories/c.yaml": json.dumps({"version": 1, "pools": pools, "kueue": {"queues": {"q": queue}}})})
    lines = [*(f"{n} GPUs of pool p{n}" for n in range(2, 10)), "cpu 64"]

    assert json.loads(gpugen("show", "--format", "json").stdout)["clusters"][0]["queues"][0]["gets"] == lines
    assert "<br>".join(lines) in gpugen("show", "--format", "html").stdout
    assert set(lines[1:]) <= {line.strip() for line in gpugen("show").stdout.splitlines()}
    changes = json.loads(gpugen("plan", "--base", "./old", "--format", "json").stdout)["changes"]
    assert [change["details"] for change in changes if change["summary"].startswith("Add queue q")] == [lines[:-1]]

"""The commands that reach a cluster, against a stand-in for `oc`. The real one has no kubelets to run amd-smi."""

import json
import re
import sys
from pathlib import Path

import pytest

from gen.observe import deployed
from gen.observe.dump import Dump, manifests
from gen.products import PRODUCTS
from tests.live.amd_smi import as_text, listed, static
from tests.live.manifests import amd_node, config_map, device_config, dump, manifest
from tests.memory import rendered

OC = """\
import json, sys
words = [word for word in sys.argv[1:] if not word.startswith("-")]
with open("calls", "a") as calls:
    calls.write(json.dumps(sys.argv[1:]) + "\\n")
answer = json.load(open("answers.json")).get(" ".join(words), "error: the server doesn't have a resource type")
sys.exit(answer) if answer.lower().startswith("error") else print(answer)
"""
INVENTORY = 'version: 1\npools:\n  p: {gpu: MI300X, gpusPerNode: 8, nodes: ["amd-[1-4]"]}\n'
SPX = ["SPX/NPS1"] * 8
STATE = dump(config_map("gpugen-state", {}, "gpugen"))


@pytest.fixture
def oc(gpugen, write, workdir, monkeypatch):
    """Takes the answers by command. It is the only program on PATH."""
    write({"bin/oc": f"#!{sys.executable} -IS\n{OC}", "lab.yaml": INVENTORY})
    Path("bin/oc").chmod(0o755)
    monkeypatch.setenv("PATH", str(workdir / "bin"))
    return lambda answers: write({"answers.json": json.dumps(answers)})


def calls():
    return [json.loads(line) for line in Path("calls").read_text().splitlines()]


def test_import_only_gets(gpugen, oc):
    oc({"get nodes": dump(amd_node("amd-1"))})
    result = gpugen("import", "--context", "lab; rm")

    assert "nodes: [amd-1]" in result.stdout
    assert {tuple(call[:2]) for call in calls()} == {("--context=lab; rm", "get")}


def test_no_kind_is_asked_for_whose_api_group_the_cluster_lacks(gpugen, oc):
    oc({"get": json.dumps({"groups": [{"name": "amd.com"}]}), "get nodes": dump(amd_node("amd-1"))})

    assert "nodes: [amd-1]" in gpugen("import").stdout
    assert [call[1] for call in calls() if "." in call[1]] == ["deviceconfigs.amd.com"]


def test_exec_asks_each_nodes_own_pod(gpugen, oc):
    pods = [
        manifest("v1", "Pod", f"dcm-{n}", spec={"nodeName": f"amd-{n}"}, status={"phase": phase})
        for n, phase in ((4, "Pending"), (3, "Running"), (2, "Running"), (1, "Running"))
    ]
    oc(
        {
            "get nodes": dump(*(amd_node(f"amd-{n}", labels={"gpugen/pool": "p"}) for n in range(1, 5))),
            "get deviceconfigs.amd.com": "Error from server (Forbidden): no",
            "get configmaps/gpugen-state": STATE,
            "get pods": dump(*pods),
            **{f"exec pod/dcm-{n} amd-smi list": as_text(listed(SPX)) for n in (1, 2)},
            "exec pod/dcm-1 amd-smi static": as_text(static(SPX)),
            "exec pod/dcm-2 amd-smi static": as_text(static([*SPX[:7], "SPX/NPS2"])),
            "exec pod/dcm-3 amd-smi list": "error: container not found",
        }
    )
    result = gpugen("verify", "lab.yaml", "--context", "lab", "--exec", "--format", "json")

    assert sorted(finding["message"] for finding in json.loads(result.stdout)["findings"]) == [
        "amd-2: amd-smi shows GPU 7 in SPX/NPS2, not SPX/NPS1",
        "amd-3: its hardware was not checked: amd-smi did not run: error: container not found",
        "amd-4: its hardware was not checked: it has no running device-config-manager pod in openshift-amd-gpu",
        "could not check DeviceConfig default: you may not list them",
    ]
    assert result.stderr.startswith("Compared 4 nodes and the amd-smi output of 2 nodes")
    assert ["exec", "--namespace=openshift-amd-gpu", "pod/dcm-1", "--", "amd-smi", "list"] in [c[1:] for c in calls()]


NO_STATE = "ConfigMap gpugen-state is missing from namespace gpugen"
READS_DCM_FILE = device_config(configManager={"enable": True, "config": {"name": "gpugen-dcm-config"}})


@pytest.mark.parametrize(
    ("text", "state", "operator", "missing"),
    [
        pytest.param(INVENTORY, STATE, device_config(), [], id="nothing"),
        pytest.param(INVENTORY, "Error from server (NotFound)", device_config(), [NO_STATE], id="the state"),
        pytest.param(INVENTORY, "Error from server (Forbidden)", device_config(), [], id="no right to read it"),
        pytest.param(INVENTORY + "agent: false", "Error from server (NotFound)", device_config(), [], id="no agent"),
        pytest.param(
            INVENTORY,
            STATE,
            READS_DCM_FILE,
            ["ConfigMap gpugen-dcm-config is missing from namespace openshift-amd-gpu"],
            id="a file that only the operator names",
        ),
        pytest.param(
            INVENTORY.replace("}", ", partition: CPX/NPS4}"),
            STATE,
            READS_DCM_FILE,
            ["the cluster has no ConfigMap gpugen-dcm-config"],
            id="a file that a pool needs",
        ),
    ],
)
def test_verify_reports_once_each_object_that_the_agent_misses(gpugen, oc, write, text, state, operator, missing):
    write({"lab.yaml": text})
    operators = {f"get deviceconfigs.amd.com{name}": dump(operator) for name in ("", "/default")}
    oc({"get nodes": dump(amd_node("amd-1")), "get configmaps/gpugen-state": state, **operators})

    found = json.loads(gpugen("verify", "lab.yaml", "--context", "lab", "--format", "json").stdout)["findings"]

    assert [finding["message"] for finding in found if finding["rule"] == "object-missing"] == missing


def test_a_cluster_that_refuses(gpugen, oc):
    oc({"get nodes": "error: You must be logged in to the server"})
    result = gpugen("import", "--context", "lab")

    assert (result.exit_code, result.stdout) == (1, "")
    assert "You must be logged in" in result.stderr


def test_no_client(gpugen, oc):
    Path("bin/oc").unlink()
    result = gpugen("import", "--context", "lab")

    assert result.exit_code == 2
    assert "neither kubectl nor oc is on PATH" in result.stderr


@pytest.mark.parametrize(
    ("options", "answers", "title"),
    [
        (["--context", "lab"], {}, "the cluster of context lab"),
        ([], {"config current-context": "prod"}, "the cluster of context prod"),
        ([], {"config current-context": "error: current-context is not set"}, "the cluster"),
    ],
)
def test_a_live_plan_names_the_context_that_it_read(gpugen, oc, options, answers, title):
    oc({"get nodes": dump(amd_node("amd-1")), **answers})

    assert json.loads(gpugen("plan", "lab.yaml", "--live", *options, "--format", "json").stdout)["base"] == title


@pytest.mark.parametrize("command", ["pause", "resume"])
def test_pause_and_resume_first_name_the_context(gpugen, oc, command):
    oc({"config current-context": "prod"})

    assert gpugen(command).stdout == "Context: prod\n"


@pytest.mark.parametrize(("left", "ended"), [("audit", ["gpugen", "old"]), ("another matter", ["gpugen"])])
def test_resume_also_ends_the_pause_that_a_move_has_left_behind(gpugen, oc, monkeypatch, left, ended):
    read = deployed.config_map

    def paused(source, name, namespace):
        state = config_map(name, {}, namespace or "gpugen")
        state["metadata"]["annotations"] = {"gpugen/paused": left if namespace else "audit (from namespace old)"}
        return read(Dump(manifests(json.dumps(state), "state"), PRODUCTS), name, state["metadata"]["namespace"])

    monkeypatch.setattr(deployed, "config_map", paused)
    oc({"patch configmaps gpugen-state": ""})

    gpugen("resume")

    patched = [word for call in calls() if "patch" in call for word in call if word.startswith("--namespace")]
    assert patched == [f"--namespace={namespace}" for namespace in ended]


def test_status_names_the_context(gpugen, oc):
    files = {path.replace("/", "."): text for path, text in rendered("pools: {}").items() if path.endswith(".json")}
    plan = config_map("gpugen-plan", files, "gpugen")
    oc({"config current-context": "prod", "get nodes": dump(), "get configmaps/gpugen-plan": json.dumps(plan)})

    assert json.loads(gpugen("status", "--format", "json").stdout)["context"] == "prod"
    assert re.search("Context +prod", gpugen("status").stdout)

"""A cluster goes from no agent to the agent, and back."""

import json
import os
import subprocess

import pytest

from tests.conftest import TOOLS
from tests.harness.simulators.nvidia import NAMESPACE

pytestmark = pytest.mark.cluster

OPERATED = """
ownedInGit: [clusterPolicy]
pools: {p: {gpu: A100-80GB, gpusPerNode: 1, selector: {g: a}, mig: {1g.10gb: 3}}}
"""
CONFIGURED = OPERATED + "agent: false\n"


def test_a_change_of_level_keeps_every_config_and_drains_nothing(cluster, render, merge, gpugen, inventory):
    def configs():
        return cluster.api.get("ConfigMap", "gpugen-mig-config", NAMESPACE).get("data")

    cluster.add_nvidia_node("n", labels={"g": "a"})
    merge(CONFIGURED)
    written = configs()
    cluster.edit_cluster_policy({"migManager": {"config": {"name": "gpugen-mig-config", "default": ""}}})
    cluster.settle()
    cluster.label("n", json.loads(gpugen("show", "--format", "json").stdout)["clusters"][0]["pools"][0]["labels"])
    cluster.settle()
    cluster.add_gpu_pod("job", "n")
    verified = gpugen("verify", "inventories/test.yaml", "--kubeconfig", cluster.kubeconfig)
    assert "No findings" in verified.stderr, verified.stdout

    inventory(OPERATED, {"old/test.yaml": "version: 1" + CONFIGURED})
    changes = json.loads(gpugen("plan", "--base", "old", "--format", "json").stdout)["changes"]
    commands = [line for change in changes for line in change["details"] if line.startswith("kubectl")]
    variables = {"PATH": f"{TOOLS}{os.pathsep}{os.environ['PATH']}", "KUBECONFIG": str(cluster.kubeconfig), "HOME": "."}
    subprocess.run(["bash", "-eo", "pipefail", "-c", "\n".join(commands)], env=variables, check=True)
    cluster.argo.apply(render(OPERATED))
    assert configs() == written

    merge(OPERATED)
    assert cluster.labels("n")["gpugen/pool"] == "p"
    merge(CONFIGURED)
    assert (configs(), cluster.resources("n")) == (written, {"nvidia.com/gpu": 3})
    assert not cluster.watcher.cordoned

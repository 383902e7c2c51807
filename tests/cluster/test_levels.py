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


def configs(cluster):
    return cluster.api.get("ConfigMap", "gpugen-mig-config", NAMESPACE).get("data")


def test_a_change_of_level_keeps_every_config_and_drains_nothing(cluster, render, merge, gpugen):
    cluster.add_nvidia_node("n", labels={"g": "a"})
    merge(CONFIGURED)
    written = configs(cluster)
    cluster.edit_cluster_policy({"migManager": {"config": {"name": "gpugen-mig-config", "default": ""}}})
    cluster.settle()
    cluster.label("n", json.loads(gpugen("show", "--format", "json").stdout)["clusters"][0]["pools"][0]["labels"])
    cluster.settle()
    cluster.add_gpu_pod("job", "n")
    verified = gpugen("verify", "inventories/test.yaml", "--kubeconfig", cluster.kubeconfig)
    assert "No findings" in verified.stderr, verified.stdout

    cluster.argo.apply(render(OPERATED))
    assert configs(cluster) == written

    merge(OPERATED)
    assert cluster.labels("n")["gpugen/pool"] == "p"
    merge(CONFIGURED)
    assert (configs(cluster), cluster.resources("n")) == (written, {"nvidia.com/gpu": 3})
    assert not cluster.watcher.cordoned
    cluster.argo.apply(render(OPERATED))
    assert configs(cluster) == written


def test_the_plans_commands_keep_the_configs_under_kubectl(cluster, render, gpugen, inventory):
    def shell(*commands):
        path = f"{TOOLS}{os.pathsep}{os.environ['PATH']}"
        variables = {"PATH": path, "KUBECONFIG": str(cluster.kubeconfig), "HOME": "."}
        subprocess.run(["bash", "-eo", "pipefail", "-c", "\n".join(commands)], env=variables, check=True)

    apply = f"kubectl apply -k {render(CONFIGURED)}"
    shell(apply)
    written = configs(cluster)

    inventory(OPERATED, {"old/test.yaml": "version: 1" + CONFIGURED})
    lines = map(str.strip, gpugen("plan", "--base", "old").stdout.splitlines())
    render(OPERATED)
    shell(*(line for line in lines if line.startswith("kubectl")), apply)

    assert written and configs(cluster) == written

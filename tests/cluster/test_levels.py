"""A cloud's GPUs get queues, and a cluster goes from no agent to the agent, and back."""

import json
import os
import subprocess

import pytest

from tests import manual
from tests.conftest import TOOLS
from tests.harness import crds, seed
from tests.harness.objects import load_all, manifest
from tests.harness.simulators.nvidia import NAMESPACE

pytestmark = [pytest.mark.cluster, pytest.mark.slow]

OPERATED = """
ownedInGit: [clusterPolicy]
pools: {p: {gpu: A100-80GB, gpusPerNode: 1, selector: {g: a}, mig: {1g.10gb: 3}}}
"""
CONFIGURED = OPERATED + "agent: false\n"


def configs(cluster):
    return cluster.api.get("ConfigMap", "gpugen-mig-config", NAMESPACE).get("data")


def test_queues_on_a_cloud_as_the_manual_gives_them(cluster, monkeypatch, tmp_path):
    """The nodes are labelled as GKE's are. No Kueue runs, so the pod goes straight to the scheduler."""
    crds.install(cluster.plane, ("ResourceFlavor", "ClusterQueue", "LocalQueue"))
    gke = {"nodepool": "shared", "accelerator": "nvidia-l4", "accelerator-count": "1"}
    gke |= {"gpu-sharing-strategy": "time-sharing", "max-shared-clients-per-gpu": "4"}
    labels = {f"cloud.google.com/gke-{key}": value for key, value in gke.items()}
    for number in range(6):
        cluster.add_cpu_node(f"gke-{number}", labels=labels)
        status = {key: {"nvidia.com/gpu": "4"} for key in ("capacity", "allocatable")}
        cluster.kubectl("patch", "node", f"gke-{number}", "--subresource=status", "-p", json.dumps({"status": status}))
    for name in ("teaching", "lab"):
        cluster.api.create(manifest("Namespace", name))
    cluster.kubectl("delete", "clusterpolicies,deviceconfigs", "--all", "-A")
    cluster.kubectl("delete", "configmaps", seed.SCHEDULER, "-n", seed.SCHEDULER_NAMESPACE)
    manual.prepare(monkeypatch, tmp_path, cluster.kubeconfig)
    page = manual.ROOT / "docs/describe.md"
    [(_, importing), (_, shown), (_, applying)] = manual.blocks(page, "sh", "yaml")

    code, output = manual.shell(f"set -e\n{importing}")
    assert code == 0, output
    assert load_all(manual.INVENTORY.read_text()) == load_all(shown)

    manual.Reader(page).follow()
    code, output = manual.shell(f"set -e\n{applying}")
    assert (code, "Compared 6 nodes with inventories/prod.yaml. No findings." in output) == (0, True), output
    pod = output.split()[-2].removeprefix("pod/")
    assert cluster.pod(pod, "teaching")["metadata"]["labels"] == {"kueue.x-k8s.io/queue-name": "teaching"}
    assert cluster.placement(pod, "teaching").startswith("gke-")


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

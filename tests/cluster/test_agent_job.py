"""The agent's pod: where it may run, and the manual's dry run."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.harness import tools, wait_until
from tests.harness.jobs import JobPod

pytestmark = pytest.mark.cluster

MANUAL = Path(__file__).parents[2] / "docs/rollouts.md"


def test_the_agent_can_run_on_a_node_that_it_has_fenced_off_but_not_on_a_dead_one(cluster, render):
    cluster.add_cpu_node("dead")
    cluster.api.patch_status("Node", "dead", {"conditions": [{"type": "Ready", "status": "Unknown"}]})
    wait_until(lambda: "node.kubernetes.io/unreachable:NoSchedule" in cluster.taints("dead"), timeout=60)
    cluster.add_amd_node("amd-1", taints=["reserved:NoSchedule", "amd-dcm=up:NoExecute"], cordoned=True, operands=False)
    overlay = render("""
        pools:
          instinct: {gpu: MI300X, gpusPerNode: 8, nodes: [amd-1], taints: ["reserved:NoSchedule"]}
    """)
    cluster.argo.apply(overlay)
    cluster.settle()

    cluster.add_pod("agent", namespace="gpugen", **cluster.argo.cronjob().spec)

    assert cluster.placement("agent", "gpugen") == "amd-1"


def test_the_manuals_dry_run_prints_the_edits_and_makes_none(cluster, render, tmp_path):
    cluster.add_nvidia_node("gpu-1")
    cluster.add_nvidia_node("t4-1", "T4")
    cluster.add_gpu_pod("training", "gpu-1")
    overlay = render("""
        pools:
          custom: {gpu: A100-80GB, gpusPerNode: 1, nodes: [gpu-1], mig: {1g.10gb: 3}}
          inference: {gpu: T4, gpusPerNode: 1, nodes: [t4-1], labels: {team: research}}
        scheduler: {}
        rollout: {busyNodes: evict}
    """)
    cluster.argo.apply(overlay)
    (command,) = re.findall(r"```sh\n(oc create job.*?)```", MANUAL.read_text(), re.DOTALL)
    (tmp_path / "oc").symlink_to(tools.require("kubectl"))
    environment = {"PATH": f"{tmp_path}:{os.defpath}", "KUBECONFIG": cluster.kubeconfig, "HOME": tmp_path}
    subprocess.run(["sh", "-c", command], env=environment, check=True)

    outcome = JobPod(cluster, cluster.api.get("Job", "gpugen-dry-run", "gpugen")).start().finish()

    outcome.assert_logged("WouldDrain", "gpu-1:", "layout", "evict pod default/training")
    outcome.assert_logged("NodeEdited", "(dry run) t4-1:", "gpugen/pool=inference, team=research")
    assert "would patch /apis/nvidia.com/v1/clusterpolicies/gpu-cluster-policy with" in outcome.log
    assert {"dryRun=All" in request.query for request in outcome.requests if request.method != "GET"} == {True}

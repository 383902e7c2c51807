"""What the agent's own token may not do, with every section of the inventory in use."""

import pytest

from tests.harness import ApiError, seed
from tests.harness.objects import manifest

pytestmark = pytest.mark.cluster


def test_the_token_reaches_no_further_than_the_agent_needs(cluster, render):
    cluster.add_nvidia_node("gpu-1")
    cluster.add_gpu_pod("train", "gpu-1")
    cluster.argo.apply(
        render("""
            openshift: 4.20
            pools:
              a: {gpu: A100-80GB, gpusPerNode: 1, nodes: [gpu-1], mig: {1g.10gb: 3}, timeSlicing: 2}
              b: {gpu: MI300X, gpusPerNode: 8, nodes: [], partition: CPX/NPS4}
            cloudPak:
              url: https://127.0.0.1:1
              credentialsSecret: cpd-admin
              runtimes: {small: {base: jupyter-231n-pygpu, pools: [a]}}
            scheduler: {}
            monitoring: {dashboard: true}
        """)
    )
    for name in ("cpd-admin", "other"):
        cluster.api.create(manifest("Secret", name, "gpugen", stringData={"key": "value"}))
    agent = cluster.api.with_token(cluster.argo.agent().token())
    edit = {"metadata": {"labels": {"edited": "yes"}}}

    forbidden = {
        "create a Node": lambda: agent.create(manifest("Node", "ghost")),
        "delete a Node": lambda: agent.delete("Node", "gpu-1"),
        "write a Node's status": lambda: agent.patch_status("Node", "gpu-1", {"phase": "Running"}),
        "delete a pod": lambda: agent.delete("Pod", "train", "default"),
        "read another Secret": lambda: agent.get("Secret", "other", "gpugen"),
        "list Secrets": lambda: agent.list("Secret", "gpugen"),
        "patch NVIDIA's ConfigMap": lambda: agent.patch(
            "ConfigMap", "default-mig-parted-config", edit, "nvidia-gpu-operator"
        ),
        "patch its own plan": lambda: agent.patch("ConfigMap", "gpugen-plan", edit, "gpugen"),
        "patch its own program": lambda: agent.patch("ConfigMap", "gpugen-agent", edit, "gpugen"),
        "patch its own rights": lambda: agent.patch("ClusterRole", "gpugen-agent", edit),
        "delete the ClusterPolicy": lambda: agent.delete("ClusterPolicy", "gpu-cluster-policy"),
        "delete the scheduler's ConfigMap": lambda: agent.delete("ConfigMap", seed.SCHEDULER, seed.SCHEDULER_NAMESPACE),
    }

    assert {what: status_of(attempt) for what, attempt in forbidden.items()} == dict.fromkeys(forbidden, 403)
    assert status_of(lambda: agent.patch("Node", "gpu-1", edit)) == 200


def status_of(attempt):
    try:
        attempt()
    except ApiError as error:
        return error.status
    return 200

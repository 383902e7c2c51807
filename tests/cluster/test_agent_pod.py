"""The agent's pod: where it may run, and the manual's dry run."""

import re
from pathlib import Path

import pytest

from gen.text import quantities
from tests.harness import wait_until
from tests.harness.argocd import build
from tests.harness.objects import dig, manifest, name_of

pytestmark = pytest.mark.cluster

MANUAL = Path(__file__).parents[2] / "docs/agent.md"


def test_the_agent_can_run_on_a_node_that_it_has_fenced_off_but_not_on_a_dead_one(cluster, render):
    cluster.add_cpu_node("dead")
    cluster.api.patch_status("Node", "dead", {"conditions": [{"type": "Ready", "status": "Unknown"}]})
    wait_until(lambda: "node.kubernetes.io/unreachable:NoSchedule" in cluster.taints("dead"), timeout=60)
    taints = ["reserved:NoSchedule", "amd-dcm=up:NoExecute", "nvidia.com/gpu=gpugen-rollout:NoSchedule"]
    cluster.add_amd_node("amd-1", taints=taints, cordoned=True, operands=False)
    overlay = render("""
        pools:
          instinct: {gpu: MI300X, gpusPerNode: 8, nodes: [amd-1], taints: ["reserved:NoSchedule"]}
    """)
    cluster.argo.apply(overlay)
    cluster.settle()

    cluster.add_pod("agent", namespace="gpugen", **cluster.argo.agent().spec)

    assert cluster.placement("agent", "gpugen") == "amd-1"


def test_the_agent_avoids_a_drained_node_though_it_is_the_emptiest(cluster, render):
    cluster.add_cpu_node("drained", cordoned=True)
    cluster.add_cpu_node("working")
    cluster.add_nvidia_node("gpu-1", operands=False)
    cluster.add_pod("database", "working", limits={"cpu": 40, "memory": "200Gi"})
    for node in ("working", "gpu-1"):
        cluster.add_pod(f"dns-{node}", node, namespace="kube-system", labels={"pod-template-hash": "5d78c9869d"})
    cluster.add_pod("proxy", "drained", namespace="kube-system", labels={"controller-revision-hash": "7b9c"})
    cluster.argo.apply(render("pools: {}"))
    cluster.settle()

    cluster.add_pod("agent", namespace="gpugen", **cluster.argo.agent().spec)

    assert cluster.placement("agent", "gpugen") == "working"


def test_the_pod_on_a_dead_node_is_replaced_and_so_is_its_successor_at_the_next_merge(cluster, render):
    def pods():
        return {name_of(pod): dig(pod, "spec", "nodeName") for pod in cluster.api.list("Pod", "gpugen")}

    def merge(inventory):
        objects = build(render(inventory))
        (deployment,) = (obj for obj in objects if obj["kind"] == "Deployment")
        for toleration in deployment["spec"]["template"]["spec"]["tolerations"]:
            if toleration.get("tolerationSeconds", 999) <= 20:
                toleration["tolerationSeconds"] = 1  # The test need not sit them out.
        cluster.argo.apply(objects)

    cluster.add_cpu_node("dying")
    merge("pools: {}")
    with cluster.plane.controller("deployment-controller,replicaset-controller"):
        wait_until(lambda: list(pods().values()) == ["dying"], "the first pod", timeout=60)
        cluster.add_cpu_node("spare")
        with cluster.sim.paused():  # No kubelet is left to confirm that a pod has stopped.
            for effect in ("NoSchedule", "NoExecute"):
                cluster.taint("dying", f"node.kubernetes.io/unreachable:{effect}")
            wait_until(lambda: list(pods().values()) == ["spare"], "a pod on the other node", timeout=30)
            second = pods()

            merge("pools: {}\nrollout: {maxUnavailable: 2}")

            wait_until(lambda: len(pods()) == 1 and pods().keys() != second.keys(), "the merge's pod", timeout=30)


def test_the_pods_resources_are_written_as_the_api_server_stores_them(cluster, render):
    resources = "{requests: {cpu: .25, memory: 1000M}, limits: {cpu: 2000m, memory: 1.5Gi}}"
    cluster.argo.apply(render(f"pools: {{}}\nagent: {{resources: {resources}}}"))

    assert cluster.argo.out_of_sync() == []
    assert cluster.argo.agent().container["resources"] == {
        "requests": {"cpu": "250m", "memory": "1G"},
        "limits": {"cpu": "2", "memory": "1536Mi"},
    }
    for text in ("1000", "1200", "1500k", "1.5", "1024Gi", "1000Mi", "0.5Ki", "0.1Gi", "1000Ki", "0Gi"):
        pod = manifest("Pod", "probe", "default", spec={"containers": [{"name": "a", "image": "a"}]})
        pod["spec"]["containers"][0]["resources"] = {"limits": {"cpu": text}}
        stored = cluster.api.create(pod, dry_run=True)["spec"]["containers"][0]["resources"]["limits"]["cpu"]
        assert quantities.canonical(text) == stored


def test_the_manuals_dry_run_prints_the_edits_and_makes_none(cluster, render):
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
    (command,) = re.findall(r"kubectl exec -n gpugen deployment/gpugen-agent -- (.*)", MANUAL.read_text())
    pod = cluster.argo.agent()
    pod.container["command"] = command.split()

    outcome = pod.loop().finish()

    outcome.assert_logged("WouldDrain", "gpu-1:", "layout", "evict pod default/training")
    outcome.assert_logged("NodeEdited", "(dry run) t4-1:", "gpugen/pool=inference, team=research")
    assert "would patch /apis/nvidia.com/v1/clusterpolicies/gpu-cluster-policy with" in outcome.log
    assert {"dryRun=All" in request.query for request in outcome.requests if request.method != "GET"} == {True}

"""Selectors across a change of layout, on the real API server and scheduler.

Neither Kueue nor OpenShift AI runs here. A test copies a flavor's or a profile's selector, as they would.
"""

import json
import shlex

import pytest

from tests.harness import crds, tools
from tests.harness.objects import load_all, manifest
from tests.harness.simulators import machines
from tests.harness.waiting import wait_until

pytestmark = [pytest.mark.cluster, pytest.mark.slow]

SLICED = """
pools:
  sliced: {gpu: A100-80GB, gpusPerNode: 2, nodes: [a, b], mig: all-1g.10gb, taints: ["nvidia.com/gpu:NoSchedule"]}
kueue: {queues: {team: {namespaces: [default], pools: {sliced: all}}}}
hardwareProfiles: {small: {pool: sliced, namespace: default}}
"""
BURST = """
openshift: 4.20
pools:
  burst: {gpu: A100-80GB, gpusPerNode: 1, machineSets: [gpu], autoscale: {min: 0, max: 4}, mig: all-1g.10gb}
"""


def test_pods_made_before_a_reslice_are_placed_after_it(cluster, merge, render, gpugen):
    def places():
        flavor = cluster.api.get("ResourceFlavor", "gpugen-sliced")["spec"]
        profile = cluster.api.get("HardwareProfile", "small", "default")["spec"]["scheduling"]["node"]
        [pod] = load_all(gpugen("pod", "sliced", "--queue", "team").stdout)
        return {
            "flavor": {"nodeSelector": flavor["nodeLabels"], "tolerations": flavor["tolerations"]},
            "profile": profile,
            "pod": {key: pod["spec"][key] for key in ("nodeSelector", "tolerations")},
        }

    def live(*command):
        return json.loads(gpugen(*command, "--kubeconfig", cluster.kubeconfig, "--format", "json").stdout)

    crds.install(cluster.plane, ("ResourceFlavor", "ClusterQueue", "LocalQueue", "HardwareProfile"))
    for name in "ab":
        cluster.add_nvidia_node(name, "A100-80GB", 2, mig="all-1g.10gb")
    merge(SLICED)
    before = places()

    # This Job has the selector that 0.2 gave.
    pods = {"restartPolicy": "Never", "containers": [{"name": "main", "image": "work"}]}
    pods["nodeSelector"] = {"gpugen/pool": "sliced", "nvidia.com/mig.config": "all-1g.10gb"}
    cluster.api.create(manifest("Job", "old", "default", spec={"suspend": True, "template": {"spec": pods}}))
    resliced = SLICED.replace("all-1g.10gb", "all-3g.40gb") + "rollout: {canary: {nodes: 1, soak: manual}}"
    render(resliced)
    plan = live("plan", "inventories/test.yaml")
    rewritten = [change["summary"] for change in plan["changes"] if change["kind"] == "objects"]
    assert rewritten == ["Rewrite ClusterQueue team", "Rewrite HardwareProfile default/small"]
    assert [each["owner"] for each in plan["stranded"]] == ["Job old"]
    cluster.kubectl(*shlex.split(plan["layoutSelectors"][0]["patch"])[1:])
    assert live("plan", "inventories/test.yaml")["stranded"] == []

    merge(resliced)
    cluster.settle()
    assert places() == before
    assert (cluster.resources("a"), cluster.resources("b")) == ({"nvidia.com/gpu": 4}, {"nvidia.com/gpu": 14})
    for name, spec in before.items():
        cluster.add_gpu_pod(name, **spec)
        assert cluster.placement(name) == "a", "the node that waits for its turn is avoided"

    merge(SLICED.replace("all-1g.10gb", "all-3g.40gb"))
    cluster.settle()
    cluster.kubectl("cordon", "a")
    cluster.settle()
    for name, spec in before.items():
        cluster.add_gpu_pod(f"{name}-later", **spec)
        assert cluster.placement(f"{name}-later") == "b"
    assert (cluster.resources("b"), cluster.taints("b")) == ({"nvidia.com/gpu": 4}, ["nvidia.com/gpu:NoSchedule"])

    assert live("status")["state"] == "done"
    cluster.api.delete("LocalQueue", "team", "default")
    assert (live("status")["state"], live("status")["missing"]) == ("progressing", ["LocalQueue default/team"])


def test_the_pod_that_caused_a_node_waits_until_it_is_sliced(cluster, merge, gpugen):
    tools.upstream("crds/machine.openshift.io_machinesets.yaml")
    cluster.install_machine_api()
    cluster.api.create(machines.machine_set("gpu"))
    merge(BURST)
    [pod] = load_all(gpugen("pod", "burst").stdout)
    selector = pod["spec"]["nodeSelector"]

    # What the autoscaler expects of a new node, at zero nodes.
    machine_set = cluster.api.get("MachineSet", "gpu", machines.NAMESPACE)
    labels = machine_set["spec"]["template"]["spec"]["metadata"]["labels"]
    promised = machine_set["metadata"]["annotations"]["capacity.cluster-autoscaler.kubernetes.io/labels"]
    assert selector.items() <= (labels | dict(pair.split("=") for pair in promised.split(","))).items()

    # A new node has its Machine's labels and its whole GPUs before mig-manager starts. On this one, it never does.
    unreported = labels | {"nvidia.com/mig.config.state": ""}
    cluster.add_nvidia_node("whole", labels=unreported, operands=False)
    cluster.add_gpu_pod("guarded", nodeSelector=selector)
    assert (cluster.resources("whole"), cluster.placement("guarded")) == ({"nvidia.com/gpu": 1}, None)
    cluster.add_gpu_pod("unguarded", nodeSelector={"gpugen/pool": "burst"})
    wait_until(lambda: cluster.placement("unguarded") == "whole", "the whole GPU to be taken", timeout=30)

    node = cluster.scale_up("gpu", labels=unreported)
    wait_until(lambda: cluster.placement("guarded") == node, "the pod to get a slice", timeout=60)
    assert cluster.resources(node) == {"nvidia.com/gpu": 7}

"""A pool of MachineSets on OpenShift's real CRDs. The test plays the autoscaler, and a simulator the Machines."""

import json

import pytest

from tests.harness import Fault, tools
from tests.harness.objects import labels_of, name_of
from tests.harness.simulators import machines, mig

pytestmark = pytest.mark.cluster

OWNERS_TAINT = {"key": "team", "value": "a", "effect": "PreferNoSchedule"}
BURST = """
openshift: 4.20
pools:
  burst:
    gpu: A100-80GB
    gpusPerNode: 1
    machineSets: [gpu-1a]
    autoscale: {min: 0, max: 4}
    mig: all-1g.10gb
    taints: ["nvidia.com/gpu:NoSchedule"]
"""


def test_a_set_scales_from_zero_rolls_and_is_restored(cluster, merge, gpugen):
    def machine_set():
        return cluster.api.get("MachineSet", "gpu-1a", machines.NAMESPACE)

    tools.upstream("crds/machine.openshift.io_machinesets.yaml")
    cluster.install_machine_api()
    cluster.watcher.allow("foreign-label-lost", "foreign-taint-lost")  # it cannot tell what a node was born with
    original = cluster.api.create(machines.machine_set("gpu-1a", taints=[OWNERS_TAINT]))

    merge(BURST)
    [autoscaler] = cluster.api.list("MachineAutoscaler", machines.NAMESPACE)
    assert (autoscaler["spec"]["minReplicas"], autoscaler["spec"]["scaleTargetRef"]["name"]) == (0, "gpu-1a")
    assert machine_set()["metadata"]["annotations"]["capacity.cluster-autoscaler.kubernetes.io/gpu-count"] == "7"

    # No agent runs here.
    requests = len(cluster.requests)
    nodes = [cluster.scale_up("gpu-1a") for _ in range(2)]
    cluster.settle()
    for node in nodes:
        assert cluster.resources(node) == {"nvidia.com/gpu": 7}
        assert cluster.taints(node) == ["team=a:PreferNoSchedule", "nvidia.com/gpu:NoSchedule"]
    [pool] = json.loads(gpugen("status", "--format", "json", "--kubeconfig", cluster.kubeconfig).stdout)["pools"]
    assert {node["name"]: node["state"] for node in pool["nodes"]} == dict.fromkeys(nodes, "up-to-date")
    assert len(cluster.requests) == requests
    cluster.label(nodes[0], {"gpugen/pool": None})
    cluster.settle()
    assert cluster.labels(nodes[0])["gpugen/pool"] == "burst", "the Machine writes its labels back"

    merge(BURST.replace("all-1g.10gb", "all-3g.40gb"))
    cluster.settle()
    assert sorted(cluster.watcher.cordoned) == sorted(nodes)
    for node in nodes:
        assert cluster.resources(node) == {"nvidia.com/gpu": 2}
        seen = [
            labels_of(obj).get(mig.CONFIG)
            for _, obj in cluster.mirror.events
            if obj["kind"] == "Node" and name_of(obj) == node
        ]
        assert "all-1g.10gb" not in seen[seen.index("all-3g.40gb") :]

    merge("openshift: 4.20\npools: {}")
    assert machine_set()["spec"] == original["spec"]
    assert machine_set()["metadata"]["annotations"] == original["metadata"]["annotations"]
    assert cluster.api.list("MachineAutoscaler", machines.NAMESPACE) == []
    for node in nodes:
        assert cluster.taints(node) == ["team=a:PreferNoSchedule"]
        owners = {"node-role.kubernetes.io/gpu"}
        assert cluster.labels(node).keys() & {*owners, "gpugen/pool", "cluster-api/accelerator"} == owners
    assert {request.method for request in cluster.writes if "/machine" in request.path} == {"PATCH"}


def test_a_selector_pool_leaves_a_label_that_a_machine_would_write_back(cluster, merge):
    """The agent may not read Machines here. It learns of the pin from the API server's record of writers."""
    cluster.install_machine_api()
    cluster.api.create(machines.machine_set("gpu-1a", {"team": "theirs"}))
    node = cluster.scale_up("gpu-1a", model="T4")
    pool = "pools: {a: {gpu: T4, gpusPerNode: 1, selector: {node-role.kubernetes.io/gpu: ''}, labels: {team: ours}}}"

    cluster.settle()

    merge(pool, code=1).assert_logged("MachinePinned", node, "writes team=theirs back")

    assert f"/api/v1/nodes/{node}" not in [request.path.partition("?")[0] for request in cluster.writes]
    assert not [request for request in cluster.requests if "machine" in request.path]


def test_a_machine_whose_edit_is_denied_blocks_its_own_node_only(cluster, merge):
    cluster.install_machine_api()
    cluster.watcher.allow("foreign-label-lost", "foreign-taint-lost")
    cluster.api.create(machines.machine_set("gpu-1a"))
    merge(BURST)
    denied, other = (cluster.scale_up("gpu-1a") for _ in range(2))
    cluster.settle()

    fault = Fault(422, "PATCH", f"/machines/{denied}", times=99)
    outcome = merge(BURST.replace("all-1g.10gb", "all-3g.40gb"), faults=[fault], code=1)

    outcome.assert_logged("WriteDenied", f"node {denied}:")
    assert (cluster.watcher.cordoned, cluster.resources(other)) == ([other], {"nvidia.com/gpu": 2})

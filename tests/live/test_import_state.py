"""What passes, such as a node's health, is not a pool's. What a provider sets for good is tolerated."""

import pytest

from gen.core.kube.taints import Taint
from gen.observe import platforms
from tests.live.manifests import amd_node, cluster_policy, node, nvidia_node

GROUP = {"eks.amazonaws.com/nodegroup": "gpus"}
SPOT = "cloud.google.com/gke-spot=true:NoSchedule"
LOST = {"type": "GPUMissing", "status": "True", "reason": "TooFewGPUs", "message": "7 of 8"}
QUOTED = 'condition GPUMissing reports TooFewGPUs ("7 of 8")'


def faulty(found):
    found["status"]["conditions"].append(LOST)
    return found


@pytest.mark.parametrize(
    ("taint", "is_passing"),
    [
        ("example.com/gpu-xid-error=true", True),
        ("gpu-unhealthy", True),
        ("example.com/hardware-fault", True),
        ("state=quarantined", True),
        ("karpenter.sh/disrupted", True),
        ("cloud.google.com/impending-node-termination", True),
        ("node.cilium.io/agent-not-ready", True),
        ("ToBeDeletedByClusterAutoscaler", True),
        ("dedicated=health", False),
        ("healthcare", False),
        ("health.example.com/team=a", False),
        ("errors.example.com/team=a", False),
        ("default-deny", False),
        ("fault-tolerant", False),
        ("kubernetes.io/arch=arm64", False),
    ],
)
def test_which_taints_tell_a_state(taint, is_passing):
    key, _, value = taint.partition("=")

    assert platforms.is_passing(Taint(key, "NoSchedule", value)) == is_passing


@pytest.mark.parametrize(
    ("kind", "status", "reason", "is_failing"),
    [
        ("AcceleratedHardwareReady", "False", "NvidiaXID48Error", True),
        ("AcceleratedHardwareReady", "True", "NvidiaGPUIsReady", False),
        ("GpuThermalWatch", "True", "GpuThermalWatchIsNotHealthy", True),
        ("GpuThermalWatch", "False", "GpuThermalWatchIsHealthy", False),
        ("AMDGPUUnhealthy", "True", "", True),
        ("AMDGPUUnhealthy", "False", "", False),
        ("GPUHealthy", "False", "", True),
        ("GPUCheck", "True", "Passed", False),
        ("KernelDeadlock", "True", "DockerHung", False),
    ],
)
def test_which_conditions_report_a_gpu_fault(kind, status, reason, is_failing):
    found = {"status": {"conditions": [{"type": kind, "status": status, "reason": reason}]}}

    assert bool(platforms.failing_conditions(found)) == is_failing


def test_a_health_label_is_left_out(imported):
    labels = {"example.com/gpuhealth": "ok", "team": "vision"}

    assert imported(nvidia_node("a", labels=labels)).pool["labels"] == {"team": "vision"}


def test_a_taint_of_some_nodes_of_a_group_is_not_the_pools(imported):
    warming = nvidia_node("b", labels=GROUP, taints=["team=a:NoSchedule", "example.com/warming:NoSchedule"])
    result = imported(nvidia_node("a", labels=GROUP, taints=["team=a:NoSchedule"]), warming)

    assert (result.pool["selector"], result.pool["taints"]) == (GROUP, ["team=a:NoSchedule"])
    assert "b: The taint example.com/warming:NoSchedule is no pool's, as only some" in result.notes


def test_a_label_of_some_nodes_of_a_group_is_no_pools(imported):
    marked = nvidia_node("b", "H100-80GB", labels=GROUP | {"example.com/draining-soon": "yes"})

    assert not any("labels" in pool for pool in imported(nvidia_node("a", labels=GROUP), marked).pools.values())


def test_a_quarantined_node_stays_in_its_pool_and_an_administrators_taint_makes_one(imported):
    quarantined = faulty(nvidia_node("b", taints=["example.com/ticket=41:NoSchedule"]))
    quarantined["spec"]["unschedulable"] = True
    result = imported(nvidia_node("a"), quarantined, nvidia_node("c", taints=["team=x:NoSchedule"]))

    assert [(pool["nodes"], pool.get("taints")) for pool in result.pools.values()] == [
        (["a", "b"], None),
        (["c"], ["team=x:NoSchedule"]),
    ]
    assert QUOTED in result.notes


@pytest.mark.parametrize(
    "make",
    [
        lambda name, gpus: nvidia_node(name, layout=[None] * gpus),
        lambda name, gpus: amd_node(name, ["SPX/NPS1"] * gpus),
    ],
)
def test_a_node_that_has_lost_a_gpu_stays_in_its_pool(imported, verify, make):
    nodes = make("a", 8), faulty(make("b", 7))
    result = imported(*nodes)

    assert (result.pool["gpusPerNode"], result.pool["nodes"]) == (8, ["a", "b"])
    assert QUOTED in result.notes
    assert any(QUOTED in message for _, _, message in verify(result.text, *nodes))
    assert len(imported(make("a", 8), make("b", 7)).pools) == 2
    assert len(imported(make("a", 8), faulty(make("b", 4))).pools) == 2


def test_a_condition_is_quoted_beside_another_cause_and_without_one(verify):
    inventory = "version: 1\npools: {p: {gpu: A100-80GB, gpusPerNode: 2, nodes: [a]}}"
    options = {"layout": [None] * 2, "config": "all-disabled", "labels": {"gpugen/pool": "p"}}
    unhealthy = nvidia_node("a", **options, resources={"nvidia.com/gpu": 1}, capacity={"nvidia.com/gpu": 2})

    ((rule, _, message),) = verify(inventory, faulty(unhealthy), cluster_policy())
    assert rule == "resource-drift"
    assert f"marked 1 device unhealthy; its {QUOTED}" in message
    assert verify(inventory, faulty(nvidia_node("a", **options)), cluster_policy()) == [
        ("gpu-fault", 2, f"a: its {QUOTED}")
    ]


def test_a_providers_taint_is_tolerated_and_verify_misses_it(imported, verify):
    labels = {"cloud.google.com/gke-nodepool": "cheap", "cloud.google.com/gke-accelerator": "nvidia-l4"}
    found = node("a", labels, {"nvidia.com/gpu": 1}, taints=[SPOT, "karpenter.sh/disrupted:NoSchedule"])
    result = imported(found)
    without = "".join(line for line in result.text.splitlines(keepends=True) if "tolerate:" not in line)

    assert result.pool["tolerate"] == [SPOT]
    assert "taints" not in result.pool
    assert "untolerated-taint" not in [rule for rule, _, _ in verify(result.text, found)]
    (message,) = (message for rule, _, message in verify(without, found) if rule == "untolerated-taint")
    assert SPOT in message


def test_import_opens_no_control_plane_to_a_pools_pods(imported):
    assert (
        "tolerate" not in imported(nvidia_node("a", taints=["node-role.kubernetes.io/control-plane:NoSchedule"])).pool
    )


def test_a_renamed_resource_counts_for_more_than_its_label(imported):
    labels = {"nvidia.com/gpu.product": "NVIDIA-L4", "nvidia.com/gpu.count": "2", "nvidia.com/gpu.replicas": "1"}

    assert imported(node("a", labels, {"nvidia.com/gpu.shared": 12})).pool["timeSlicing"] == {
        "replicas": 6,
        "rename": True,
    }

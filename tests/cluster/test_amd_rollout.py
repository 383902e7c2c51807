"""Repartitioning AMD nodes, whose taint would hit every pod."""

import pytest

from tests.harness import wait_until
from tests.harness.objects import labels_of, name_of, taints_of

pytestmark = pytest.mark.cluster

PROFILE = "dcm.amd.com/gpu-config-profile"


def stages(cluster, name):
    """Each distinct (cordoned, tainted, profile) that the node has been through."""
    cluster.mirror.catch_up()
    found = []
    for _, obj in cluster.mirror.events:
        if (obj["kind"], name_of(obj)) == ("Node", name):
            is_tainted = any(taint["key"] == "amd-dcm" for taint in taints_of(obj))
            stage = obj["spec"].get("unschedulable", False), is_tainted, labels_of(obj).get(PROFILE)
            found += [] if found[-1:] == [stage] else [stage]
    return found


def test_cpu_pods_are_drained_before_the_taint_and_the_steps_keep_their_order(cluster, render):
    cluster.add_amd_node("amd-1")
    cluster.add_gpu_pod("training", "amd-1", "amd.com/gpu")
    cluster.add_pod("router", "amd-1")
    cluster.add_pod("tolerant", "amd-1", tolerations=[{"operator": "Exists"}])
    cluster.add_pdb("keep-routing", {"app": "router"})
    overlay = render("""
        pools:
          instinct: {gpu: MI300X, gpusPerNode: 8, nodes: [amd-1], partition: CPX/NPS4}
        rollout: {busyNodes: evict}
    """)

    run = cluster.argo.start(overlay)
    run.wait_for("EvictionRefused", "default/router")
    assert "amd-dcm=up:NoExecute" not in cluster.taints("amd-1")
    cluster.api.delete("PodDisruptionBudget", "keep-routing", "default")
    run.finish()

    assert stages(cluster, "amd-1") == [
        (False, False, None),
        (True, False, None),
        (True, True, None),
        (True, True, "cpx-nps4-8"),
        (True, False, "cpx-nps4-8"),
        (False, False, "cpx-nps4-8"),
    ]
    assert cluster.resources("amd-1") == {"amd.com/gpu": 64}
    assert [bool(cluster.pod(name)) for name in ("training", "router", "tolerant")] == [False, False, True]


def test_another_memory_mode_with_the_same_count_and_then_whole_gpus_again(cluster, merge):
    host = cluster.add_amd_node("amd-1")
    cluster.sim.delays.mount = 0
    inventory = """
        pools:
          instinct: {gpu: MI300X, gpusPerNode: 8, nodes: [amd-1], %s}
        rollout: {configDelay: 0s}
    """
    merge(inventory % "partition: CPX/NPS1")

    merge(inventory % "partition: CPX/NPS4", env={"GPUGEN_RUN_FOR": 0})
    cluster.settle()  # stands in for configDelay
    cluster.argo.agent().start().finish()

    assert set(host.layout) == {("CPX", "NPS4")}
    assert cluster.resources("amd-1") == {"amd.com/gpu": 64}

    cluster.settle()
    merge(inventory % "")

    assert set(host.layout) == {("SPX", "NPS1")}
    assert (cluster.resources("amd-1"), cluster.taints("amd-1")) == ({"amd.com/gpu": 8}, [])
    assert cluster.watcher.cordoned == ["amd-1"] * 3
    assert cluster.argo.agent().start().finish().writes == []


def test_a_revert_lets_dcm_finish_so_that_its_verdicts_are_not_confused(cluster, merge, render):
    cluster.add_amd_node("amd-1")
    inventory = "pools: {instinct: {gpu: MI300X, gpusPerNode: 8, nodes: [amd-1], partition: %s}}"
    merge(inventory % "CPX/NPS4", env={"GPUGEN_RUN_FOR": 0})
    cluster.settle()

    with cluster.sim.stalled("amd-1"):
        first = cluster.argo.agent().start()
        first.wait_for("OperatorWorking", "cpx-nps4-8")
        revert = cluster.argo.start(render(inventory % "SPX/NPS1"), env={"GPUGEN_POLL": 0.15})
        revert.wait_for("OperatorFinishing", "cpx-nps4-8")
        assert cluster.labels("amd-1")[PROFILE] == "cpx-nps4-8"
    revert.finish()

    assert (cluster.resources("amd-1"), cluster.is_cordoned("amd-1")) == ({"amd.com/gpu": 8}, False)


def test_a_failed_node_keeps_its_taint_until_the_pool_is_reverted(cluster, render, merge):
    cluster.add_amd_node("amd-1").failing.add("cpx-nps4-8")
    overlay = render("pools: {instinct: {gpu: MI300X, gpusPerNode: 8, nodes: [amd-1], partition: CPX/NPS4}}")
    run = cluster.argo.start(overlay)
    wait_until(lambda: cluster.labels("amd-1").get(f"{PROFILE}-state") == "failure", timeout=60)
    cluster.backdate_rollout("amd-1")  # past DCM's next attempt

    run.finish(code=1).assert_logged("OperatorFailed", "device-config-manager", "cpx-nps4-8")
    assert (cluster.is_cordoned("amd-1"), cluster.taints("amd-1")) == (True, ["amd-dcm=up:NoExecute"])

    merge("pools: {}")

    assert (cluster.is_cordoned("amd-1"), cluster.taints("amd-1")) == (False, [])
    assert (cluster.resources("amd-1"), cluster.annotations("amd-1")) == ({"amd.com/gpu": 8}, {})


def test_a_node_that_someone_has_partitioned_or_tainted_is_left_to_them(cluster, merge):
    cluster.add_amd_node("divided", partition="CPX/NPS4", operands=False)
    cluster.add_amd_node("tainted", taints=["amd-dcm=up:NoExecute"], operands=False)

    unstated = merge("pools: {whole: {gpu: MI300X, gpusPerNode: 8, nodes: [divided]}}", code=1)
    held = merge(
        "pools: {instinct: {gpu: MI300X, gpusPerNode: 8, nodes: [tainted], partition: CPX/NPS4}}",
        env={"GPUGEN_RUN_FOR": 0},
    )

    unstated.assert_logged("PartitionUnstated", "divided:", "whole")
    held.assert_logged("ForeignTaint", "tainted:", "amd-dcm=up:NoExecute")
    assert not any(write.path.startswith("/api/v1/nodes/divided") for write in cluster.writes)
    assert stages(cluster, "tainted") == [(False, True, None)]

"""Nodes that are down, silent or failed. What they do not say must not be taken for an answer."""

import pytest

from tests.harness import wait_until

pytestmark = [pytest.mark.cluster, pytest.mark.slow]


def test_within_the_budget_a_dead_node_neither_goes_first_nor_holds_up_the_others(cluster, merge):
    cluster.add_nvidia_node("a-dead", operands=False)
    cluster.api.patch_status("Node", "a-dead", {"conditions": [{"type": "Ready", "status": "Unknown"}]})
    cluster.add_nvidia_node("b-alive")

    outcome = merge("""
        pools: {a: {gpu: A100-80GB, gpusPerNode: 1, nodes: [a-dead, b-alive], mig: all-1g.10gb}}
        rollout: {maxUnavailable: 2}
    """)

    assert cluster.watcher.cordoned == ["b-alive"]
    outcome.assert_logged("NodeNotReady", "a-dead:")


def test_a_busy_node_that_offers_nothing_is_not_taken_for_whole(cluster, merge):
    host = cluster.add_amd_node("amd-1", partition="CPX/NPS4")
    cluster.add_gpu_pod("job", "amd-1", "amd.com/gpu")
    host.missing_devices = 64
    wait_until(lambda: not cluster.resources("amd-1"))

    inventory = "pools: {a: {gpu: MI300X, gpusPerNode: 8, nodes: [amd-1], partition: SPX/NPS1}}"
    outcome = merge(inventory, env={"GPUGEN_RUN_FOR": 1})

    outcome.assert_logged("LayoutUnknown", "amd-1:")
    assert "dcm.amd.com/gpu-config-profile" not in cluster.labels("amd-1")


def test_dcm_is_not_made_to_retry_on_a_failed_node_that_is_back_in_use(cluster, merge):
    for name in ("amd-1", "amd-2"):
        cluster.add_amd_node(name)
    first = "pools:\n  a: {gpu: MI300X, gpusPerNode: 8, nodes: [amd-1], partition: CPX/NPS4}\n"
    merge(first)
    cluster.label("amd-1", {"dcm.amd.com/gpu-config-profile-state": "failure"})
    cluster.add_gpu_pod("job", "amd-1", "amd.com/gpu")
    cluster.api.delete("Lease", "gpugen-status", "gpugen")  # the last edit was long ago
    merge(first, code=1).assert_logged("OperatorFailed", "amd-1:")

    outcome = merge(first + "  b: {gpu: MI300X, gpusPerNode: 8, nodes: [amd-2], partition: DPX/NPS2}", code=1)

    outcome.assert_logged("RetryUnderPod", "amd-1", "default/job")
    assert outcome.writes == []


def test_the_agent_recovers_from_an_owner_that_synced_first(cluster, render):
    cluster.add_nvidia_node("idle")
    cluster.add_nvidia_node("busy")
    cluster.add_gpu_pod("job", "busy")
    cluster.argo.apply(
        render("""
            pools:
              a: {gpu: A100-80GB, gpusPerNode: 1, nodes: [idle], mig: {1g.10gb: 3}}
              b: {gpu: A100-80GB, gpusPerNode: 1, nodes: [busy]}
            ownedInGit: [clusterPolicy]
            rollout: {configDelay: 1s}
        """)
    )
    cluster.sim.delays.mount = 0
    cluster.edit_cluster_policy({"migManager": {"config": {"name": "gpugen-mig-config", "default": ""}}})
    wait_until(lambda: cluster.labels("busy").get("nvidia.com/mig.config.state") == "failed")

    outcome = cluster.argo.agent().run()

    assert outcome.code == 0, outcome.log
    assert (cluster.resources("idle"), cluster.watcher.cordoned) == ({"nvidia.com/gpu": 3}, ["idle"])


def test_a_taint_is_refused_while_a_driver_of_its_own_would_not_tolerate_it(cluster, merge):
    cluster.edit_cluster_policy({"driver": {"useNvidiaDriverCRD": True}})
    cluster.add_nvidia_node("t4", "T4")

    outcome = merge('pools: {a: {gpu: T4, gpusPerNode: 1, nodes: [t4], taints: ["whole-gpu:NoSchedule"]}}', code=1)

    outcome.assert_logged("TaintUntolerated", "NVIDIADriver")
    assert outcome.writes == []


def test_a_member_stays_while_discovery_restarts_and_its_labels_are_gone(cluster, merge):
    cluster.add_nvidia_node("t4", "T4", operands=False)
    merge("pools: {a: {gpu: T4, gpusPerNode: 1, selector: {nvidia.com/gpu.product: Tesla-T4}}}")

    cluster.label("t4", {"nvidia.com/gpu.product": None})
    assert cluster.argo.agent().run().writes == []

    cluster.label("t4", {"nvidia.com/gpu.product": "NVIDIA-L4"})
    cluster.argo.agent().run()
    assert "gpugen/pool" not in cluster.labels("t4")


def test_a_refused_plan_gives_back_the_node_that_was_draining(cluster, merge, merge_until):
    cluster.add_nvidia_node("g")
    cluster.add_gpu_pod("job", "g")
    inventory = "pools: {a: {gpu: A100-80GB, gpusPerNode: 1, nodes: [g], mig: all-1g.10gb, taints: [%s]}}"
    merge_until(inventory % "", "PodsRunning")
    assert cluster.is_cordoned("g")

    outcome = merge(inventory % "new:NoSchedule", code=1)

    outcome.assert_logged("GpuDrainAbandoned", " g:")
    assert not cluster.is_cordoned("g")

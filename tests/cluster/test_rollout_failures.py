"""A node that fails stops the rollout, and a revert recovers it."""

import pytest

from tests.harness import wait_until
from tests.harness.objects import identity

pytestmark = pytest.mark.cluster

MIG = "nvidia.com/mig.config"


def test_a_failed_node_halts_the_rollout_until_the_commit_is_reverted(cluster, merge):
    cluster.add_nvidia_node("gpu-1", mig="all-3g.40gb").failing.add("all-1g.10gb")
    cluster.add_nvidia_node("gpu-2", mig="all-3g.40gb")
    inventory = """
        pools:
          shared: {gpu: A100-80GB, gpusPerNode: 1, nodes: [gpu-1, gpu-2], mig: %s}
    """

    failed = merge(inventory % "all-1g.10gb", code=1)
    retried = cluster.argo.agent().start().finish(code=1)

    failed.assert_logged("OperatorFailed", "gpu-1:", "mig-manager", "all-1g.10gb")
    retried.assert_logged("OperatorFailed", "gpu-1:", "mig-manager", "all-1g.10gb")
    assert retried.writes == []
    assert cluster.is_cordoned("gpu-1")
    assert cluster.events("gpu-1") == ["GpuDrainStarted", "GpuChangeStarted", "GpuChangeFailed"]

    merge(inventory % "all-3g.40gb")

    assert (cluster.resources("gpu-1"), cluster.is_cordoned("gpu-1")) == ({"nvidia.com/gpu": 2}, False)
    assert cluster.watcher.cordoned == ["gpu-1"]


def test_a_failed_node_whose_operator_succeeds_on_a_new_attempt_is_waited_for(cluster, merge):
    host = cluster.add_nvidia_node("gpu-1")
    host.failing.add("all-1g.10gb")
    merge("pools: {small: {gpu: A100-80GB, gpusPerNode: 1, nodes: [gpu-1], mig: all-1g.10gb}}", code=1)
    host.failing.clear()
    cluster.sim.delays.resources = 1000
    (manager,) = cluster.api.list("Pod", labels="app=nvidia-mig-manager")
    cluster.api.delete(*identity(manager))
    wait_until(lambda: cluster.labels("gpu-1")[f"{MIG}.state"] == "success", timeout=60)

    run = cluster.argo.agent().start()
    run.wait_for("ResourcesMissing", "gpu-1:", "7 nvidia.com/gpu")
    cluster.sim.delays.resources = 0.1
    run.finish()

    assert (cluster.resources("gpu-1"), cluster.is_cordoned("gpu-1")) == ({"nvidia.com/gpu": 7}, False)


def test_a_revert_that_removes_the_pool_brings_a_failed_node_back_and_frees_a_draining_one(cluster, merge):
    cluster.add_nvidia_node("broken").failing.add("all-1g.10gb")
    cluster.add_nvidia_node("busy")
    cluster.add_gpu_pod("training", "busy")
    cluster.watcher.max_unavailable = 2
    merge(
        """
        pools:
          small: {gpu: A100-80GB, gpusPerNode: 1, nodes: [broken, busy], mig: all-1g.10gb}
        rollout: {maxUnavailable: 2}
        """,
        code=1,
    )
    assert cluster.watcher.cordoned == ["broken", "busy"]
    assert cluster.events("busy") == ["GpuDrainStarted", "GpuDrainAbandoned"]
    assert not cluster.is_cordoned("busy")

    merge("pools: {}")

    assert (cluster.resources("broken"), cluster.is_cordoned("broken")) == ({"nvidia.com/gpu": 1}, False)
    assert cluster.labels("broken")[MIG] == "all-disabled"
    assert "gpugen/pool" not in cluster.labels("broken")
    assert cluster.annotations("broken") == cluster.annotations("busy") == {}


def test_a_node_that_comes_back_with_too_few_devices_fails_until_it_is_mended(cluster, render):
    host = cluster.add_nvidia_node("gpu-1", mig="all-3g.40gb")
    cluster.add_nvidia_node("gpu-2", mig="all-3g.40gb")
    host.missing_devices = 1
    overlay = render("""
        pools:
          small: {gpu: A100-80GB, gpusPerNode: 1, nodes: [gpu-1, gpu-2], mig: all-1g.10gb}
    """)
    run = cluster.argo.start(overlay)
    run.wait_for("ResourcesMissing", "6 nvidia.com/gpu")

    cluster.backdate_rollout("gpu-1")

    run.finish(code=1).assert_logged("TimedOut", "7 nvidia.com/gpu", "6 nvidia.com/gpu")
    assert cluster.watcher.cordoned == ["gpu-1"]

    host.missing_devices = 0
    cluster.settle()
    cluster.argo.agent().start().finish()

    for name in ("gpu-1", "gpu-2"):
        assert (cluster.resources(name), cluster.is_cordoned(name)) == ({"nvidia.com/gpu": 7}, False)


def test_a_node_deleted_during_its_drain_gives_up_its_place(cluster, render):
    for name in ("gpu-1", "gpu-2"):
        cluster.add_nvidia_node(name, labels={"type": "p4d"})
        cluster.add_gpu_pod(f"job-{name}", name)
    overlay = render("""
        pools:
          small: {gpu: A100-80GB, gpusPerNode: 1, selector: {type: p4d}, mig: all-1g.10gb}
    """)
    run = cluster.argo.start(overlay)
    run.wait_for("PodsRunning", "gpu-1:")

    cluster.api.delete("Node", "gpu-1")
    cluster.finish_pod("job-gpu-2")

    run.finish().assert_logged("NodeDeleted", "gpu-1:")
    assert cluster.resources("gpu-2") == {"nvidia.com/gpu": 7}
    assert cluster.api.find("Node", "gpu-1") is None

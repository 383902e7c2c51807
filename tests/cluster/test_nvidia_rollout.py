"""Repartitioning NVIDIA nodes: whose turn it is, how they are emptied, and when they come back."""

import pytest

pytestmark = pytest.mark.cluster

MIG, STATE = "nvidia.com/mig.config", "nvidia.com/mig.config.state"
WHOLE, SEVEN = {"nvidia.com/gpu": 1}, {"nvidia.com/gpu": 7}


def test_a_percentage_at_a_time_idle_nodes_first_and_no_pod_is_stopped(cluster, render):
    for number in range(1, 6):
        cluster.add_nvidia_node(f"gpu-{number}")
    cluster.add_gpu_pod("training", "gpu-1")
    cluster.add_pod("web", "gpu-2")
    cluster.watcher.max_unavailable = 2
    overlay = render("""
        pools:
          small: {gpu: A100-80GB, gpusPerNode: 1, nodes: ["gpu-[1-5]"], mig: all-1g.10gb}
        rollout: {maxUnavailable: 50%}
    """)

    run = cluster.argo.start(overlay)
    run.wait_for("PodsRunning", "gpu-1:", "default/training")

    assert cluster.is_cordoned("gpu-1")
    assert cluster.labels("gpu-1")[MIG] == "all-disabled"

    cluster.finish_pod("training")
    outcome = run.finish()

    assert cluster.watcher.cordoned == ["gpu-2", "gpu-3", "gpu-4", "gpu-5", "gpu-1"]
    assert cluster.watcher.peak == 2
    for name in cluster.watcher.cordoned:
        assert (cluster.resources(name), cluster.is_cordoned(name)) == (SEVEN, False)
    assert not any(request.path.endswith("/eviction") for request in outcome.requests)
    assert cluster.events("gpu-1") == ["GpuDrainStarted", "GpuChangeStarted", "GpuChangeDone"]
    assert "cordoned for layout all-1g.10gb" in cluster.kubectl("describe", "node", "gpu-1")


def test_a_busy_node_does_not_take_the_place_of_an_idle_one_that_is_not_ready_yet(cluster, render):
    cluster.add_nvidia_node("busy")
    cluster.add_nvidia_node("idle")
    cluster.add_gpu_pod("training", "busy")
    overlay = render("""
        pools:
          small: {gpu: A100-80GB, gpusPerNode: 1, nodes: [busy, idle], mig: {1g.10gb: 3}}
    """)

    with cluster.sim.stalled("idle"):
        cluster.argo.apply(overlay)
        cluster.argo.agent().start(env={"GPUGEN_RUN_FOR": 0}).finish()
        cluster.settle()
        run = cluster.argo.agent().start(env={"GPUGEN_POLL": 0.2})
        run.wait_for("OperandStale", "gpugen-mig-config")
    run.wait_for("PodsRunning", "busy:", "default/training")

    assert cluster.watcher.cordoned == ["idle", "busy"]


def test_eviction_obeys_a_budget_and_a_node_that_times_out_is_tried_again(cluster, render):
    cluster.add_nvidia_node("gpu-1")
    cluster.add_nvidia_node("gpu-2")
    cluster.add_gpu_pod("guarded", "gpu-1")
    cluster.add_gpu_pod("batch", "gpu-2")
    cluster.add_pod("web", "gpu-2")
    cluster.add_pdb("keep-serving", {"app": "guarded"})
    overlay = render("""
        pools:
          small: {gpu: A100-80GB, gpusPerNode: 1, nodes: [gpu-1, gpu-2], mig: all-1g.10gb}
        rollout: {busyNodes: evict}
    """)

    run = cluster.argo.start(overlay)
    run.wait_for("EvictionRefused", "default/guarded", "keep-serving")
    cluster.backdate_rollout("gpu-1")
    outcome = run.finish()

    outcome.assert_logged("Unfinished", "gpu-1", "next run")
    assert cluster.events("gpu-1") == ["GpuDrainStarted", "GpuDrainTimedOut"]
    assert (cluster.resources("gpu-1"), cluster.is_cordoned("gpu-1")) == (WHOLE, False)
    assert cluster.resources("gpu-2") == SEVEN
    assert [bool(cluster.pod(name)) for name in ("guarded", "batch", "web")] == [True, False, True]
    assert cluster.argo.agent().start().finish().writes == []

    cluster.api.delete("PodDisruptionBudget", "keep-serving", "default")
    cluster.argo.agent().start().finish()

    assert (cluster.resources("gpu-1"), cluster.pod("guarded")) == (SEVEN, None)
    assert "gpugen/rollout" not in cluster.annotations("gpu-1")


def test_neither_a_stale_success_nor_an_early_one_ends_the_cordon(cluster, render):
    cluster.add_nvidia_node("gpu-1", mig="all-3g.40gb")
    cluster.sim.delays.resources = 1000
    overlay = render("""
        pools:
          small: {gpu: A100-80GB, gpusPerNode: 1, nodes: [gpu-1], mig: all-1g.10gb}
    """)

    with cluster.sim.stalled("gpu-1"):
        run = cluster.argo.start(overlay)
        run.wait_for("OperatorWorking", "mig-manager", "all-1g.10gb")
        assert STATE not in cluster.labels("gpu-1")

        cluster.label("gpu-1", {STATE: "success"})
        run.wait_for("ResourcesMissing", "7 nvidia.com/gpu", "2 nvidia.com/gpu", "3g.40gb")
        cluster.cordon("gpu-1", False)
        run.wait_for("GpuCordonRestored", "gpu-1:")
    cluster.sim.delays.resources = 0.1
    outcome = run.finish()

    outcome.assert_logged("GpuChangeDone", "gpu-1:", "7 nvidia.com/gpu")
    assert cluster.events("gpu-1") == ["GpuDrainStarted", "GpuChangeStarted", "GpuCordonRestored", "GpuChangeDone"]
    assert not cluster.is_cordoned("gpu-1")


def test_the_cordons_of_an_admin_outlive_the_rollout(cluster, render):
    cluster.add_nvidia_node("before", cordoned=True)
    for name in ("during", "marked"):
        cluster.add_nvidia_node(name)
        cluster.add_gpu_pod(f"job-{name}", name)
    cluster.watcher.max_unavailable = 3
    overlay = render("""
        pools:
          small: {gpu: A100-80GB, gpusPerNode: 1, nodes: [before, during, marked], mig: all-1g.10gb}
        rollout: {maxUnavailable: 3}
    """)
    run = cluster.argo.start(overlay)
    run.wait_for("PodsRunning", "during:")
    run.wait_for("PodsRunning", "marked:")
    run.terminate()

    cluster.kubectl("uncordon", "during")
    cluster.kubectl("cordon", "during")
    cluster.annotate("marked", {"gpugen/keep-cordoned": "fan repair"})
    cluster.finish_pod("job-during")
    cluster.finish_pod("job-marked")
    cluster.argo.agent().start().finish()

    for name in ("before", "during", "marked"):
        assert (cluster.resources(name), cluster.is_cordoned(name)) == (SEVEN, True)
        assert "gpugen/rollout" not in cluster.annotations(name)


def test_a_node_that_moves_keeps_its_old_pool_until_it_is_empty(cluster, merge, render):
    cluster.add_nvidia_node("gpu-1", mig="all-1g.10gb")
    cluster.add_nvidia_node("gpu-2")
    merge("""
        pools:
          small: {gpu: A100-80GB, gpusPerNode: 1, nodes: [gpu-1], mig: all-1g.10gb, labels: {slices: small}}
          whole: {gpu: A100-80GB, gpusPerNode: 1, nodes: [gpu-2], taints: ["nvidia.com/gpu:NoSchedule"]}
    """)
    assert cluster.watcher.cordoned == []
    cluster.add_gpu_pod("notebook", "gpu-1")
    before = cluster.labels("gpu-1")
    overlay = render("""
        pools:
          whole: {gpu: A100-80GB, gpusPerNode: 1, nodes: [gpu-1, gpu-2], taints: ["nvidia.com/gpu:NoSchedule"]}
    """)

    run = cluster.argo.start(overlay)
    run.wait_for("PodsRunning", "default/notebook")

    del before["slices"]  # a plain label does not wait
    assert (cluster.labels("gpu-1"), cluster.taints("gpu-1")) == (before, [])

    cluster.finish_pod("notebook")
    run.finish()

    labels = cluster.labels("gpu-1")
    assert (labels["gpugen/pool"], labels[MIG], labels.get("slices")) == ("whole", "all-disabled", None)
    assert (cluster.resources("gpu-1"), cluster.taints("gpu-1")) == (WHOLE, ["nvidia.com/gpu:NoSchedule"])


def test_a_node_in_a_driver_upgrade_is_left_alone_and_takes_a_place_once_it_has_begun(cluster, render):
    upgrade = "nvidia.com/gpu-driver-upgrade-state"
    cluster.add_nvidia_node("gpu-1", labels={upgrade: "pod-restart-required"})
    cluster.add_nvidia_node("gpu-2", labels={upgrade: "upgrade-done"})
    overlay = render("""
        pools:
          small: {gpu: A100-80GB, gpusPerNode: 1, nodes: [gpu-1, gpu-2], mig: all-1g.10gb}
    """)

    run = cluster.argo.start(overlay)
    run.wait_for("DriverUpgrade", "gpu-1:", "pod-restart-required")
    run.wait_for("BudgetTaken", "gpu-2:", "gpu-1")

    assert cluster.writes == []

    # A node that is only queued for its upgrade still runs its pods, so it takes no place.
    cluster.label("gpu-1", {upgrade: "upgrade-required"})
    run.wait_for("GpuChangeDone", "gpu-2:")

    assert cluster.watcher.cordoned == ["gpu-2"]

    cluster.label("gpu-1", {upgrade: "upgrade-done"})
    run.finish()

    assert [cluster.resources("gpu-1"), cluster.resources("gpu-2")] == [SEVEN, SEVEN]


def test_nodes_with_other_hardware_than_their_pool_are_not_touched(cluster, merge):
    cluster.add_nvidia_node("smaller", "A100-40GB", operands=False)
    cluster.add_nvidia_node("no-mig", "T4", operands=False)
    cluster.add_nvidia_node("more", "A100-80GB", gpus=2, operands=False)

    outcome = merge(
        """
        pools:
          small: {gpu: A100-80GB, gpusPerNode: 1, nodes: [smaller, no-mig, more], mig: all-1g.10gb}
        """,
        code=1,
    )

    outcome.assert_logged("WrongHardware", "smaller:", "NVIDIA-A100-SXM4-40GB", "A100-80GB")
    outcome.assert_logged("WrongHardware", "no-mig:", "Tesla-T4")
    outcome.assert_logged("WrongHardware", "more:", "2 GPUs")
    assert outcome.writes == []

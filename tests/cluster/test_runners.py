"""One runner at a time, with the live plan, for a limited time."""

import pytest

pytestmark = [pytest.mark.cluster, pytest.mark.slow]

LONG_LEASE = {"GPUGEN_LEASE": 600}


def holder(cluster):
    return cluster.api.get("Lease", "gpugen-agent", "gpugen")["spec"].get("holderIdentity")


@pytest.fixture
def busy_node(cluster):
    cluster.add_nvidia_node("gpu-1")
    cluster.add_gpu_pod("training", "gpu-1")


def test_a_second_runner_waits_for_the_lease_which_sigterm_frees(cluster, busy_node, render):
    overlay = render("pools: {small: {gpu: A100-80GB, gpusPerNode: 1, nodes: [gpu-1], mig: all-1g.10gb}}")
    first = cluster.argo.start(overlay, env=LONG_LEASE)
    first.wait_for("PodsRunning", "default/training")
    second = cluster.argo.agent().start()
    second.wait_for_log(f"waiting for {holder(cluster)}, which holds the Lease")
    assert not any(request.path.startswith("/api/v1/nodes") for request in second.requests)

    stopped = first.terminate()

    assert stopped.code == 143
    assert stopped.log.endswith("stopped by a signal; the next run carries on from here\n")

    cluster.finish_pod("training")
    second.finish()

    assert cluster.watcher.cordoned == ["gpu-1"]
    assert (cluster.resources("gpu-1"), holder(cluster)) == ({"nvidia.com/gpu": 7}, None)


def test_a_runner_gives_way_to_a_newer_plan_a_newer_program_and_a_new_holder(cluster, busy_node, render):
    inventory = "pools: {shared: {gpu: A100-80GB, gpusPerNode: 1, nodes: [gpu-1], mig: %s}}"
    cluster.argo.apply(render(inventory % "all-1g.10gb"))
    old_pod = cluster.argo.agent()
    old = old_pod.start(env=LONG_LEASE)
    old.wait_for("PodsRunning", "default/training")

    new = cluster.argo.start(render(inventory % "all-3g.40gb"))

    old.finish().assert_logged("Superseded", "gpugen-plan")
    assert old_pod.start().finish().writes == []

    new.wait_for("PodsRunning", "default/training")
    lease = {"spec": {"holderIdentity": "intruder", "leaseDurationSeconds": 1}}
    cluster.api.patch("Lease", "gpugen-agent", lease, "gpugen")
    new.finish().assert_logged("Superseded", "intruder")

    cluster.finish_pod("training")
    pod = cluster.argo.agent()
    pod.start().finish()
    assert cluster.resources("gpu-1") == {"nvidia.com/gpu": 2}
    assert not any("all-1g.10gb" in str(write.body) for write in cluster.writes)

    cluster.api.patch("ConfigMap", "gpugen-agent", {"data": {"newer.py": "pass"}}, "gpugen")
    pod.start().finish().assert_logged("Superseded", "gpugen-agent")


def test_running_out_of_time_is_a_failure_only_without_a_schedule(cluster, busy_node, render, merge):
    inventory = """
        pools:
          small: {gpu: A100-80GB, gpusPerNode: 1, nodes: [gpu-1], mig: all-1g.10gb}
        agent: {%s}
    """
    run = cluster.argo.start(render(inventory % ""))
    run.wait_for("PodsRunning", "default/training")
    run.terminate()

    scheduled = merge(inventory % "", env={"GPUGEN_RUN_FOR": 0})
    unscheduled = merge(inventory % "schedule: false", env={"GPUGEN_RUN_FOR": 0}, code=1)

    scheduled.assert_logged("Unfinished", "gpu-1", "next run")
    unscheduled.assert_logged("Unfinished", "gpu-1", "restart")
    assert cluster.is_cordoned("gpu-1")

    merge("pools: {whole: {gpu: A100-80GB, gpusPerNode: 1, nodes: [gpu-1]}}\nagent: {schedule: false}")

    assert cluster.events("gpu-1") == ["GpuDrainStarted", "GpuDrainAbandoned"]
    assert not cluster.is_cordoned("gpu-1")

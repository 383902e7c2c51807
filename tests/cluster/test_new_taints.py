"""A new taint must not cost a node its GPU stack, nor a pod its life."""

import pytest

pytestmark = pytest.mark.cluster


def driver(cluster, node):
    (pod,) = cluster.api.list("Pod", labels="app=nvidia-driver-daemonset", fields=f"spec.nodeName={node}")
    return pod


def test_the_first_taint_on_a_busy_cluster_needs_leave_and_waits_for_the_operands(cluster, merge, render):
    cluster.add_nvidia_node("t4-1", "T4")
    cluster.add_nvidia_node("unmanaged", "T4")
    cluster.add_gpu_pod("serving", "unmanaged")
    inventory = """
        pools:
          inference: {gpu: T4, gpusPerNode: 1, nodes: [t4-1], taints: ["reserved:NoSchedule"]}
        rollout: {allowDriverRestart: %s}
    """

    refused = merge(inventory % "false", code=1)

    refused.assert_logged("DriverRestart", "default/serving", "unmanaged")
    assert refused.writes == []

    with cluster.sim.stalled("t4-1"):
        run = cluster.argo.start(render(inventory % "true"))
        run.wait_for("OperandStale", "reserved:NoSchedule")
        assert cluster.taints("t4-1") == []
    run.finish()

    assert cluster.taints("t4-1") == ["reserved:NoSchedule"]
    assert [entry["key"] for entry in cluster.cluster_policy()["daemonsets"]["tolerations"]] == [
        "nvidia.com/gpu",
        "reserved",
    ]
    assert cluster.watcher.cordoned == []


def test_a_noexecute_taint_waits_for_nfd_then_drains_and_replaces_a_stale_driver(cluster, merge, render):
    cluster.add_nvidia_node("t4-1", "T4")
    tolerant = [{"key": "reserved", "operator": "Exists"}]
    cluster.add_gpu_pod("serving", "t4-1", tolerations=tolerant)
    cluster.add_pod("web", "t4-1")
    cluster.add_pod("monitor", "t4-1", tolerations=tolerant)
    stale = driver(cluster, "t4-1")["metadata"]["name"]
    inventory = """
        pools:
          inference: {gpu: T4, gpusPerNode: 1, nodes: [t4-1], taints: ["reserved:NoExecute"]}
        rollout: {allowDriverRestart: true}
    """

    refused = merge(inventory, code=1)

    refused.assert_logged("TaintUntolerated", "openshift-nfd/nfd-worker-")
    assert refused.writes == []

    cluster.sim.nfd_tolerations = [{"operator": "Exists"}]
    cluster.settle()
    run = cluster.argo.start(render(inventory))
    run.wait_for("PodsRunning", "default/serving", "default/web")
    run.terminate()
    cluster.finish_pod("serving")
    cluster.finish_pod("web")
    cluster.backdate_rollout("t4-1")  # the time that the drain took must not count against the driver
    outcome = cluster.argo.agent().start().finish()

    outcome.assert_logged("PodEvicted", f"nvidia-gpu-operator/{stale}")
    assert driver(cluster, "t4-1")["status"]["phase"] == "Running"
    assert (cluster.taints("t4-1"), cluster.is_cordoned("t4-1")) == (["reserved:NoExecute"], False)
    assert cluster.pod("monitor")


def test_a_noexecute_taint_leaves_tolerant_gpu_pods_running_if_the_driver_tolerates_it(cluster, merge):
    tolerant = [{"operator": "Exists"}]
    cluster.sim.nfd_tolerations = tolerant
    cluster.edit_cluster_policy({"daemonsets": {"tolerations": tolerant}})
    cluster.add_nvidia_node("t4-1", "T4")
    cluster.add_gpu_pod("serving", "t4-1", tolerations=tolerant)
    cluster.add_pod("web", "t4-1")

    merge("""
        pools:
          inference: {gpu: T4, gpusPerNode: 1, nodes: [t4-1], taints: ["reserved:NoExecute"]}
        rollout: {busyNodes: evict}
    """)

    assert cluster.taints("t4-1") == ["reserved:NoExecute"]
    assert [bool(cluster.pod(name)) for name in ("serving", "web")] == [True, False]
    assert cluster.events("t4-1") == ["GpuDrainStarted", "GpuChangeStarted", "GpuChangeDone"]
    assert cluster.cluster_policy()["daemonsets"]["tolerations"] == tolerant

"""A run survives an API server that misbehaves, and the cluster survives a run that is killed."""

import signal

import pytest

from tests.harness import Cluster, Fault, seed, wait_until
from tests.harness.objects import dig

pytestmark = [pytest.mark.cluster, pytest.mark.slow]


def end_state(cluster):
    cluster.settle()
    cluster.watcher.check()
    nodes = {
        name: (cluster.labels(name), cluster.annotations(name), cluster.taints(name), cluster.resources(name))
        for name in cluster.sim.hosts
    }
    objects = {
        (kind, obj["metadata"]["name"]): (obj.get("spec"), obj.get("data"), dig(obj, "metadata", "annotations"))
        for kind in ("ClusterPolicy", "DeviceConfig", "Console", "Deployment", "ConfigMap")
        for obj in cluster.api.list(kind)
    }
    restarts = cluster.api.get("Deployment", seed.SCHEDULER, seed.SCHEDULER_NAMESPACE)["metadata"]["generation"]
    return nodes, objects, restarts, list(filter(cluster.is_cordoned, nodes)), cluster.watcher.cordoned


def test_killed_after_each_of_its_writes_it_ends_as_if_undisturbed(control_plane, render):
    overlay = render("""
        openshift: 4.20
        pools:
          custom: {gpu: A100-80GB, gpusPerNode: 1, nodes: [gpu-1], mig: {1g.10gb: 3}, taints: ["reserved:NoExecute"]}
          instinct: {gpu: MI300X, gpusPerNode: 8, nodes: [amd-1], partition: CPX/NPS4}
        monitoring: {dashboard: true}
        scheduler: {}
        rollout: {busyNodes: evict, allowDriverRestart: true}
    """)

    def play(**interference):
        with Cluster(control_plane) as cluster:
            cluster.sim.nfd_tolerations = [{"operator": "Exists"}]
            cluster.add_nvidia_node("gpu-1", labels={"rack": "a"}, taints=["backup:PreferNoSchedule"])
            cluster.add_amd_node("amd-1", cordoned=True)
            cluster.add_gpu_pod("training", "gpu-1")
            cluster.argo.apply(overlay)
            pod, runs = cluster.argo.agent(), 1
            while (outcome := pod.run(**interference)).code == -signal.SIGKILL:
                cluster.api.patch("Lease", "gpugen-agent", {"spec": {"renewTime": None}}, "gpugen")  # it has expired
                runs += 1
            assert outcome.code == 0, outcome.log
            return end_state(cluster), len(cluster.writes), runs

    undisturbed, _, _ = play()
    interrupted, writes, runs = play(kill_after=1)  # which nodes wait, and get the soft taint, depends on timing

    assert interrupted == undisturbed
    assert runs == writes + 1 > 15


def test_a_run_outlasts_a_restart_of_the_api_server_and_a_new_token(cluster, render):
    cluster.add_nvidia_node("gpu-1")
    cluster.add_gpu_pod("training", "gpu-1")
    overlay = render("pools: {small: {gpu: A100-80GB, gpusPerNode: 1, nodes: [gpu-1], mig: all-1g.10gb}}")
    run = cluster.argo.start(overlay, env={"GPUGEN_RUN_FOR": 300})
    run.wait_for("PodsRunning", "default/training")

    cluster.restart_api_server()
    token = run.rotate_token()
    wait_until(lambda: run.requests[-1].token == token, "the new token", timeout=60)
    cluster.finish_pod("training")

    assert "no answer from the API server" in run.finish().log
    assert token != run.requests[0].token
    assert token not in run.log
    assert (cluster.resources("gpu-1"), cluster.is_cordoned("gpu-1")) == ({"nvidia.com/gpu": 7}, False)


def test_passing_refusals_are_retried_and_a_lasting_one_is_explained(cluster, merge):
    cluster.add_nvidia_node("gpu-1")
    cluster.add_gpu_pod("training", "gpu-1")
    inventory = """
        pools:
          small: {gpu: A100-80GB, gpusPerNode: 1, nodes: [gpu-1], mig: all-1g.10gb}
        rollout: {busyNodes: evict}
    """
    faults = [
        Fault(503, "GET", "/nodes", times=2),
        Fault(429, "GET", "/pods", retry_after=1),
        Fault(401, "GET", "/leases"),
        Fault(500, "PATCH", "/nodes"),
        Fault(409, "PATCH", "/nodes", times=3),
        Fault(403, "POST", "/eviction"),
        Fault(500, "POST", "/events"),
    ]

    forbidden = merge(inventory, faults=[Fault(403, "PATCH", "/nodes")], code=1)
    merge(inventory, faults=faults)

    assert forbidden.log.endswith("ERROR PATCH /api/v1/nodes/gpu-1: injected (403) [ApiError]\n")
    assert [fault for fault in faults if fault.times] == []
    assert cluster.resources("gpu-1") == {"nvidia.com/gpu": 7}


def test_nodes_beyond_the_first_page_are_found(cluster, merge):
    for number in range(250):
        cluster.api.create({"kind": "Node", "metadata": {"name": f"cpu-{number}"}})
    cluster.add_nvidia_node("t4-1", "T4", operands=False)

    outcome = merge("pools: {inference: {gpu: T4, gpusPerNode: 1, nodes: [t4-1]}}")

    assert cluster.labels("t4-1")["gpugen/pool"] == "inference"
    assert sum(request.path == "/api/v1/nodes" for request in outcome.requests) == 2


def test_an_edit_that_always_conflicts_is_retried_slowly_and_is_no_success(cluster, merge):
    faults = [Fault(409, "PATCH", "/clusterpolicies", times=1000)]

    outcome = merge("pools: {}\nnvidia: {migStrategy: mixed}", faults=faults, env={"GPUGEN_RUN_FOR": 1}, code=1)

    outcome.assert_logged("WriteAltered", "ClusterPolicy gpu-cluster-policy")
    assert 1000 - faults[0].times <= 1 / 0.05 + 6  # one for each poll, and the last rounds

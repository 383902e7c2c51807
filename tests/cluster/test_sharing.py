"""Time-slicing changes under running pods; MPS needs a drain."""

import pytest

pytestmark = pytest.mark.cluster

SHARING = "nvidia.com/device-plugin.config"


def offered(cluster, *names):
    cluster.settle()
    return [cluster.resources(name)["nvidia.com/gpu"] for name in names]


def test_time_slicing_goes_on_and_off_without_a_drain(cluster, merge):
    cluster.add_nvidia_node("t4-1", "T4")
    cluster.add_gpu_pod("serving", "t4-1")
    policy = cluster.cluster_policy()

    merge("pools: {inference: {gpu: T4, gpusPerNode: 1, nodes: [t4-1], timeSlicing: 4}}")
    assert offered(cluster, "t4-1") == [4]

    merge("pools: {inference: {gpu: T4, gpusPerNode: 1, nodes: [t4-1]}}")
    assert offered(cluster, "t4-1") == [1]
    assert SHARING not in cluster.labels("t4-1")
    assert cluster.cluster_policy() == policy
    assert cluster.watcher.cordoned == []


def test_under_a_default_config_a_pool_without_sharing_says_so(cluster, merge):
    four = "{version: v1, sharing: {timeSlicing: {resources: [{name: nvidia.com/gpu, replicas: 4}]}}}"
    cluster.add_nvidia_config("team-sharing", {"any": four})
    cluster.edit_cluster_policy({"devicePlugin": {"config": {"name": "team-sharing", "default": "any"}}})
    for name in ("t4-1", "t4-2", "unmanaged"):
        cluster.add_nvidia_node(name, "T4")
    inventory = """
        pools:
          shared: {gpu: T4, gpusPerNode: 1, nodes: [t4-1], %s}
          whole: {gpu: T4, gpusPerNode: 1, nodes: [t4-2]}
    """

    refused = merge(inventory % "timeSlicing: 4", code=1)
    refused.assert_logged("ConfigOrphaned", "default", "config any")

    merge(inventory % "timeSlicing: 4, configAliases: [any]")
    assert offered(cluster, "t4-1", "t4-2", "unmanaged") == [4, 1, 4]

    merge(inventory % "")
    assert offered(cluster, "t4-1", "t4-2", "unmanaged") == [1, 1, 4]
    assert cluster.labels("t4-1")[SHARING] == "unshared"

    merge("pools: {}")
    assert offered(cluster, "t4-1", "t4-2", "unmanaged") == [4, 4, 4]
    assert cluster.cluster_policy()["devicePlugin"]["config"] == {"name": "team-sharing", "default": "any"}


def test_mps_starts_and_stops_on_an_empty_node_which_stays_cordoned_until_it_has(cluster, merge, render):
    cluster.add_nvidia_node("l4-1", "L4")
    cluster.sim.delays.mount = 0
    merge("pools: {inference: {gpu: L4, gpusPerNode: 1, nodes: [l4-1], timeSlicing: 4}}")
    cluster.settle()
    stories = {
        "start": """
            pools: {inference: {gpu: L4, gpusPerNode: 1, nodes: [l4-1], mps: 4}}
            rollout: {configDelay: 0s}
        """,
        "stop": "pools: {}",
    }

    for verb, inventory in stories.items():
        cluster.add_gpu_pod(verb, "l4-1")
        name = cluster.labels("l4-1")[SHARING]
        run = cluster.argo.start(render(inventory))
        run.wait_for("PodsRunning", f"default/{verb}")
        assert cluster.labels("l4-1")[SHARING] == name

        with cluster.sim.stalled("l4-1"):
            cluster.finish_pod(verb)
            run.wait_for("MpsChanging", verb)
            assert cluster.is_cordoned("l4-1")
        run.finish()
        assert not cluster.is_cordoned("l4-1")

    assert (offered(cluster, "l4-1"), cluster.annotations("l4-1")) == ([1], {})

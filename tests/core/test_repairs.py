"""A failed node that is listed under `outOfService`, and comes back."""

import pytest

from .builders import a100, inventory, mi300x, reaches, states

POOLS = {
    "nvidia": a100("n", mig="all-1g.10gb", taints=["nvidia.com/gpu:NoSchedule"]),
    "amd": mi300x("n", partition="CPX/NPS4"),
}


@pytest.fixture(params=POOLS)
def pool(request, cluster, agent):
    """A pool whose node has failed, and is out of service."""
    pool = POOLS[request.param]
    (cluster.add_nvidia_node if request.param == "nvidia" else cluster.add_amd_node)("n").fails = True
    agent.sync(inventory(pool))
    agent.run(lambda _: ("n", "GpuChangeFailed") in agent.events, seconds=60)
    agent.sync(inventory(pool | {"outOfService": ["n"]}))
    assert agent.run().state == "done"
    return pool


def test_it_gets_a_new_attempt_only_once_the_pods_that_landed_have_left(cluster, agent, pool):
    host = cluster.hosts["n"]
    host.fails, whole = False, host.layout
    cluster.cordon("n", False)  # as a driver pod does after a reboot
    cluster.untaint("n", "amd-dcm")
    cluster.settle()
    cluster.add_gpu_pod("landed", "n")

    agent.sync(inventory(pool))
    agent.run(reaches("draining-again PodsRunning"))
    for _ in range(10):
        agent.step()
    assert (cluster.is_cordoned("n"), agent.evicted, host.layout) == (True, [], whole)

    cluster.finish_pod("landed")
    assert (states(agent.run()), cluster.is_cordoned("n")) == ({"n": "up-to-date"}, False)
    assert agent.evicted == [f"{host.manager}-n"] and host.layout != whole


def test_it_is_tried_once_if_it_is_still_broken(cluster, agent, pool):
    agent.sync(inventory(pool))

    assert states(agent.run(seconds=60)) == {"n": "failed OperatorFailed"}
    agent.restart()
    assert (agent.run().state, len(agent.evicted), cluster.is_cordoned("n")) == ("failed", 1, True)


def test_it_is_only_verified_if_a_reboot_has_cured_it(cluster, agent, pool):
    cluster.hosts["n"].fails = False
    cluster.hosts["n"].retry()
    cluster.settle()

    agent.sync(inventory(pool))

    assert (agent.run().state, agent.evicted, cluster.is_cordoned("n")) == ("done", [], False)

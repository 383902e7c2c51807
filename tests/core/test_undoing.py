"""An undo that brings back an earlier value is as disruptive as the edit that would set it."""

import pytest

from tests.core.builders import MIG, SHARING, a100, inventory, mi300x, own_file, reaches, states
from tests.core.test_brakes import annotate_state, pause

MPS = {"sharing": {"mps": {"resources": [{"name": "nvidia.com/gpu", "replicas": 4}]}}}


@pytest.fixture
def retainted(cluster, agent):
    """A node whose NoExecute taint has got a new value, with a job that tolerates only that one."""
    cluster.edit_cluster_policy({"daemonsets": {"tolerations": [{"operator": "Exists"}]}})
    cluster.add_nvidia_node("n", taints=["team=old:NoExecute"])
    agent.sync(inventory(a100(taints=["team=new:NoExecute"])))
    agent.run()
    cluster.add_gpu_pod("job", "n", tolerations=[{"key": "team", "value": "new"}])


@pytest.mark.parametrize("pools", [[a100()], []])
def test_an_earlier_noexecute_taint_comes_back_only_after_a_drain(cluster, agent, retainted, pools):
    pause(cluster)
    agent.sync(inventory(*pools, rollout={"busyNodes": "evict"}))
    assert (states(agent.run()), cluster.taints("n")) == (
        {"n": "queued Paused"},
        ["team=new:NoExecute", "gpugen/outdated:PreferNoSchedule"],
    )

    annotate_state(cluster, paused=None)
    assert (agent.run().state, agent.evicted, cluster.taints("n")) == ("done", ["job"], ["team=old:NoExecute"])


def test_an_earlier_noexecute_taint_waits_for_the_drain_though_the_toleration_has_gone(cluster, agent, retainted):
    pause(cluster)
    cluster.edit_cluster_policy({"daemonsets": {"tolerations": None}})
    agent.sync(inventory(a100()))

    agent.run()

    assert cluster.gpu_pods("n") == ["job"]


def test_an_earlier_taint_that_is_to_be_removed_needs_no_drain(cluster, agent, retainted):
    cluster.watcher.count_as_agents("n", cluster.nodes["n"])
    agent.sync(inventory(a100(remove={"taints": ["team:NoExecute"]})))
    assert (agent.run().state, cluster.taints("n"), len(cluster.gpu_pods("n"))) == ("done", [], 1)


@pytest.mark.parametrize(("labels", "reference"), [({SHARING: "theirs"}, {}), ({}, {"default": "theirs"})])
def test_an_earlier_mps_config_comes_back_only_after_a_drain(cluster, agent, labels, reference):
    cluster.add_nvidia_node("n", labels=labels)
    own_file(cluster, "devicePlugin", {"theirs": MPS}, **reference)
    for sharing in ({"mps": 4}, {"timeSlicing": 2}):
        agent.sync(inventory(a100(configAliases=["theirs"], **sharing)))
        assert agent.run().state == "done"
    cluster.add_gpu_pod("job", "n")

    agent.sync(inventory(rollout={"busyNodes": "evict"}))

    assert (agent.run().state, agent.evicted) == ("done", ["job"])
    assert (cluster.labels("n").get(SHARING), cluster.resources("n")) == (labels.get(SHARING), {"nvidia.com/gpu": 4})


def test_the_end_of_mps_must_be_seen_though_the_operator_has_a_default_config(cluster, agent):
    host = cluster.add_nvidia_node("n")
    sliced = {"sharing": {"timeSlicing": {"resources": [{"name": "nvidia.com/gpu", "replicas": 2}]}}}
    own_file(cluster, "devicePlugin", {"theirs": sliced}, default="theirs")
    for sharing in ({"timeSlicing": 2}, {"mps": 4}):
        agent.sync(inventory(a100(configAliases=["theirs"], **sharing)))
        assert agent.run().state == "done"
    host.is_stalled = True

    agent.sync(inventory())

    assert (states(agent.run(seconds=60)), cluster.is_cordoned("n")) == ({"n": "failed TimedOut"}, True)


def test_removing_nvidias_taint_leaves_the_one_that_holds_a_node_until_it_is_verified(cluster, agent):
    cluster.add_nvidia_node("n")
    agent.sync(inventory(a100(mig="all-1g.10gb", remove={"taints": ["nvidia.com/gpu:NoSchedule"]})))
    held = set()

    def is_over(decision):
        if cluster.is_cordoned("n") and cluster.labels("n").get(MIG) == "all-1g.10gb":
            held.add(tuple(cluster.taints("n")))
        return decision.requeue_at is None

    agent.run(is_over)

    assert held == {("nvidia.com/gpu=gpugen-rollout:NoSchedule",)}
    assert cluster.taints("n") == []


def test_amds_taint_comes_off_a_node_that_is_moved_to_an_nvidia_pool_by_mistake(cluster, agent):
    cluster.add_amd_node("n")
    agent.sync(inventory(mi300x(partition="CPX/NPS1")))
    agent.run(lambda _: cluster.taints("n"))

    agent.sync(inventory(a100(mig="all-1g.10gb")))
    agent.run()

    assert (cluster.taints("n"), cluster.is_cordoned("n")) == (["gpugen/outdated:PreferNoSchedule"], False)


def test_a_node_that_is_being_repartitioned_stays_cordoned_in_a_pool_of_the_other_vendor(cluster, agent):
    cluster.add_nvidia_node("n")
    right = inventory(a100(mig="all-1g.10gb"))
    agent.sync(right)
    agent.run(reaches("applying"))

    agent.sync(inventory(mi300x(partition="CPX/NPS1")))
    agent.step()

    assert cluster.is_cordoned("n")
    agent.sync(right)
    assert (states(agent.run()), cluster.is_cordoned("n")) == ({"n": "up-to-date"}, False)

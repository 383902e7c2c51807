"""A change of strategy in two steps, so that every commit can be reverted."""

import pytest

from tests.core.builders import a100, inventory, mi300x, refusals, states

MIXED = {"nvidia": {"migStrategy": "mixed"}}
BALANCED = inventory(a100("n1", "n2", mig="all-balanced"), **MIXED)
MODES = [{"count": 4, "mode": "CPX/NPS1"}, {"count": 4, "mode": "SPX/NPS1"}]


@pytest.mark.parametrize(
    ("before", "commit"),
    [
        pytest.param(inventory(a100("n1", "n2", mig="all-1g.10gb")), BALANCED, id="unstated"),
        pytest.param(
            inventory(a100("n1", "n2", mig="all-3g.40gb", timeSlicing=2), nvidia={"migStrategy": "single"}),
            BALANCED,
            id="stated, and shared",
        ),
        pytest.param(inventory(a100("n1", "n2", mps=4)), BALANCED, id="MPS"),
        pytest.param(
            inventory(mi300x("n1", "n2", partition="CPX/NPS1")),
            inventory(mi300x("n1", "n2", partition=MODES), amd={"resourceNaming": "mixed"}),
            id="AMD",
        ),
    ],
)
def test_a_commit_that_sets_mixed_is_applied_and_reverted_with_no_node_left_without_gpus(
    cluster, agent, before, commit
):
    for name in ("n1", "n2"):
        (cluster.add_amd_node if "MI300X" in before else cluster.add_nvidia_node)(name)
    offered = []

    def no_node_in_use_is_empty(decision):
        in_use = [name for name in cluster.nodes if not (cluster.is_cordoned(name) or cluster.hosts[name].is_working)]
        assert all(map(cluster.resources, in_use))
        return decision.requeue_at is None

    for text in (before, commit, before):
        agent.sync(text)
        decision = agent.run(no_node_in_use_is_empty)
        assert (refusals(decision), set(states(decision).values())) == ([], {"up-to-date"})
        offered.append(cluster.resources("n1"))

    assert offered[0] == offered[2] != offered[1]


def test_a_strategy_that_no_pool_depends_on_stays(cluster, agent):
    for name in ("n1", "n2"):
        cluster.add_nvidia_node(name)
    for text in (BALANCED, inventory(a100("n1", "n2"))):
        agent.sync(text)
        agent.run()

    assert cluster.cluster_policy()["spec"]["mig"] == {"strategy": "mixed"}


@pytest.mark.parametrize("keys", [{}, {"partition": "SPX/NPS1"}])
def test_whole_amd_gpus_are_not_taken_for_partitions_when_their_resource_is_renamed(cluster, agent, keys):
    cluster.add_amd_node("n")
    agent.sync(inventory(mi300x(**keys), amd={"resourceNaming": "mixed"}))

    assert agent.decide().problems == []
    assert (agent.run().state, cluster.watcher.cordoned) == ("done", [])
    assert cluster.resources("n") == {"amd.com/spx_nps1": 8}


def test_a_node_that_waits_for_the_strategy_does_not_hold_up_the_end_of_mps_in_its_pool(cluster, agent):
    cluster.add_nvidia_node("n1")
    cluster.add_nvidia_node("n2")
    agent.sync(inventory(a100("n1", mps=2), a100("n2", mig="all-1g.10gb")))
    agent.run()

    agent.sync(inventory(a100("n1", "n2", mig="all-1g.10gb"), **MIXED))

    assert (agent.run().state, cluster.resources("n1")) == ("done", {"nvidia.com/mig-1g.10gb": 7})


def test_a_busy_node_that_waits_to_end_mps_keeps_a_switch_as_someone_has_set_it(cluster, agent):
    mode = "nvidia.com/cc.mode"
    cluster.add_nvidia_node("n")
    agent.sync(inventory(a100(mps=2, labels={mode: "off"})))
    agent.run()
    cluster.label("n", {mode: "on"})
    cluster.add_gpu_pod("job", "n")

    agent.sync(inventory(a100(mig="all-1g.10gb", labels={mode: "off"}), **MIXED))
    agent.step()

    assert cluster.labels("n")[mode] == "on"

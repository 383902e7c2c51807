"""Nodes that are not in a rollout: who belongs to a pool, who needs a drain, and whose turn it is."""

import pytest

from gen.core.decide import decide
from tests.core.builders import (
    MIG,
    MIG_STATE,
    UPGRADE,
    a100,
    actions,
    inventory,
    mi300x,
    reaches,
    states,
)

SEVEN = {"mig": "all-1g.10gb"}
THREE = ("n1", "n2", "n3")


@pytest.mark.parametrize(
    ("node", "pool", "state"),
    [
        pytest.param({}, a100(), "updating", id="whole, and unlabelled"),
        pytest.param({}, a100(**SEVEN), "queued AwaitingTurn", id="another layout"),
        pytest.param(SEVEN, a100(**SEVEN), "updating", id="the same layout"),
        pytest.param(SEVEN, a100(), "queued AwaitingTurn", id="back to whole"),
        pytest.param({"mig": "all-7g.80gb"}, a100(), "queued AwaitingTurn", id="one slice is no whole GPU"),
        pytest.param({}, a100(mig="all-4g.40gb"), "queued AwaitingTurn", id="a whole GPU is not one slice"),
        pytest.param(SEVEN | {"labels": {MIG: None}}, a100(**SEVEN), "updating", id="unnamed, and evident"),
        pytest.param(SEVEN | {"labels": {MIG: None}}, a100(), "queued AwaitingTurn", id="unnamed, and divided"),
        pytest.param(SEVEN | {"labels": {MIG: "x"}}, a100(**SEVEN, configAliases=["x"]), "updating", id="an alias"),
        pytest.param(SEVEN | {"labels": {MIG: "x"}}, a100(**SEVEN), "queued AwaitingTurn", id="an unknown name"),
        pytest.param({"labels": {MIG: "x"}}, a100(**SEVEN, configAliases=["x"]), "queued AwaitingTurn", id="bad alias"),
        pytest.param({"labels": {MIG_STATE: "failed"}}, a100(), "queued AwaitingTurn", id="failed proves nothing"),
        pytest.param({}, a100(taints=["nvidia.com/gpu:NoSchedule"]), "updating", id="a tolerated taint"),
        pytest.param({}, a100(taints=["new:PreferNoSchedule"]), "updating", id="a soft taint"),
        pytest.param({"labels": {UPGRADE: "drain-required"}}, a100(), "updating", id="an edit during an upgrade"),
        pytest.param({"labels": {UPGRADE: "drain-required"}}, a100(**SEVEN), "queued DriverUpgrade", id="an upgrade"),
        pytest.param({"model": "T4"}, a100(**SEVEN), "blocked WrongHardware", id="no MIG"),
        pytest.param({"model": "A100-40GB"}, a100(**SEVEN), "blocked WrongHardware", id="another model"),
        pytest.param({"gpus": 2}, a100(**SEVEN), "blocked WrongHardware", id="more GPUs"),
    ],
)
def test_what_an_nvidia_node_needs(cluster, agent, node, pool, state):
    cluster.add_nvidia_node("n", **node)
    agent.sync(inventory(pool))

    assert states(agent.decide()) == {"n": state}


@pytest.mark.parametrize(
    ("node", "pool", "state"),
    [
        pytest.param({}, mi300x(), "up-to-date", id="whole"),
        pytest.param({}, mi300x(partition="SPX/NPS1"), "up-to-date", id="whole, and stated"),
        pytest.param({"partition": "CPX/NPS4"}, mi300x(), "blocked PartitionUnstated", id="divided"),
        pytest.param(
            {"taints": ["amd-dcm=up:NoExecute"]}, mi300x(partition="CPX/NPS4"), "queued ForeignTaint", id="tainted"
        ),
    ],
)
def test_an_amd_node_that_is_not_drained(cluster, agent, node, pool, state):
    cluster.add_amd_node("n", **node)
    agent.sync(inventory(pool))

    for _ in range(3):
        agent.step()

    assert (states(agent.decide()), cluster.watcher.cordoned) == ({"n": state}, [])


def test_an_amd_pool_that_loses_its_partition_is_made_whole(cluster, agent):
    cluster.add_amd_node("n")
    for pool, devices in ((mi300x(partition="CPX/NPS4"), 64), (mi300x(), 8)):
        agent.sync(inventory(pool))
        assert (states(agent.run()), cluster.resources("n")) == ({"n": "up-to-date"}, {"amd.com/gpu": devices})


@pytest.mark.parametrize(("is_busy", "state"), [(True, "updating LayoutUnknown"), (False, "updating")])
def test_a_busy_node_that_offers_nothing_is_not_taken_for_whole(cluster, agent, is_busy, state):
    cluster.add_nvidia_node("n").missing_devices = 1
    cluster.add_pod("job", "n", limits={"nvidia.com/gpu": str(int(is_busy))})
    cluster.advance()
    agent.sync(inventory(a100()))

    assert states(agent.decide()) == {"n": state}


@pytest.mark.parametrize(
    ("pods", "upgrades", "limit", "started"),
    [
        pytest.param((0, 0, 0), {}, 1, ["n1"], id="by name"),
        pytest.param((0, 0, 0), {}, "70%", ["n1", "n2"], id="a percentage"),
        pytest.param((2, 1, 3), {}, 2, ["n1", "n2"], id="the fewest pods"),
        pytest.param((2, 1, 3), {}, 1, ["n2"], id="the very fewest"),
        pytest.param((1, 1, 0), {}, 1, ["n3"], id="idle first"),
        pytest.param((0, 0, 0), {"n1": "drain-required"}, 1, [], id="an upgrade takes the place"),
        pytest.param((0, 0, 0), {"n1": "drain-required"}, 2, ["n2"], id="an upgrade takes one place"),
        pytest.param((0, 0, 0), {"n1": "upgrade-required"}, 1, ["n2"], id="a queued upgrade takes none"),
        pytest.param((0, 0, 0), {"n1": "upgrade-done"}, 1, ["n1"], id="a finished upgrade"),
    ],
)
def test_whose_turn_it_is(cluster, agent, pods, upgrades, limit, started):
    for name, count in zip(THREE, pods, strict=True):
        cluster.add_nvidia_node(name, labels={UPGRADE: upgrades.get(name)})
        for number in range(count):
            cluster.add_gpu_pod(f"job-{number}", name)
    cluster.watcher.max_unavailable = len(started) + ("drain-required" in upgrades.values())
    agent.sync(inventory(a100(*THREE, **SEVEN), rollout={"maxUnavailable": limit}))

    decision = agent.step()

    steps = [action for action in actions(decision) if not action.endswith(": edit")]
    assert steps == [f"{name}: GpuDrainStarted" for name in started]
    assert ("queued BudgetTaken" in states(decision).values()) == (not started)
    assert not any(action.endswith("GpuDrainStarted") for action in actions(agent.decide()))


def test_a_busy_node_holds_back_two_minutes_for_an_idle_one_that_is_not_ready(cluster, agent):
    cluster.add_nvidia_node("idle").is_stalled = True
    cluster.add_nvidia_node("busy")
    cluster.add_gpu_pod("job", "busy")
    agent.sync(inventory(a100("idle", "busy", mig={"1g.10gb": 3})))
    agent.step(119)

    assert states(agent.decide()) == {"idle": "queued OperandStale", "busy": "queued AwaitingTurn"}
    assert actions(agent.step(1)) == []
    assert actions(agent.decide()) == ["busy: GpuDrainStarted"]


def test_within_the_budget_a_dead_node_holds_up_neither_the_others_nor_the_run(cluster, agent):
    for name in ("n1", "n2"):
        cluster.add_nvidia_node(name)
    cluster.set_ready("n1", False)
    agent.sync(inventory(a100("n1", "n2", **SEVEN), rollout={"maxUnavailable": 2}))

    decision = agent.run()

    assert states(decision) == {"n1": "queued NodeNotReady", "n2": "up-to-date"}
    assert (decision.unfinished, decision.problems) == (["n1"], [])


def test_a_failed_node_halts_its_own_pool_and_a_draining_one_is_uncordoned(cluster, agent):
    cluster.add_nvidia_node("n1").fails = True
    for name in ("n2", "n3", "n4"):
        cluster.add_nvidia_node(name)
        cluster.add_gpu_pod(f"job-{name}", name)
    cluster.watcher.max_unavailable = 2
    pools = [a100(*THREE, **SEVEN)]
    agent.sync(inventory(*pools, rollout={"maxUnavailable": 2}))
    agent.run()

    agent.sync(inventory(*pools, a100("n4"), rollout={"maxUnavailable": 2}))

    assert states(agent.run()) == {
        "n1": "failed OperatorFailed",
        "n2": "queued Halted",
        "n3": "queued Halted",
        "n4": "up-to-date",
    }
    assert [reason for name, reason in agent.events if name == "n2"] == ["GpuDrainStarted", "GpuDrainAbandoned"]
    assert cluster.labels("n4")["gpugen/pool"] == "b"


@pytest.mark.parametrize("moves", [False, True])
def test_a_node_that_waits_gets_plain_labels_and_keeps_its_pool_and_layout(cluster, agent, moves):
    for name in ("n1", "n2"):
        cluster.add_nvidia_node(name)
        cluster.add_gpu_pod(f"job-{name}", name)
    agent.sync(inventory(a100("n2", labels={"team": "old"})))
    agent.run()
    new = a100("n1", "n2", **SEVEN, labels={"team": "new"})

    agent.sync(inventory(a100(selector={"none": "such"}), new) if moves else inventory(new))
    agent.run(reaches("draining PodsRunning", "n1"))

    assert cluster.labels("n2").items() >= {"team": "new", "gpugen/pool": "a", MIG: "all-disabled"}.items()


PRODUCT = {"nvidia.com/gpu.product": "NVIDIA-A100-SXM4-80GB"}


@pytest.mark.parametrize(
    ("pools", "edit", "expected"),
    [
        pytest.param([a100(selector={"rack": "1"})], {}, {"n": "up-to-date"}, id="selected"),
        pytest.param([a100(selector={"rack": "2"})], {}, {}, id="not selected"),
        pytest.param([a100(selector={"rack": "1"})], {"rack": None}, {"n": "updating"}, id="no longer selected"),
        pytest.param([a100(selector=PRODUCT)], dict.fromkeys(PRODUCT), {"n": "up-to-date"}, id="discovery restarts"),
        pytest.param([a100(selector=PRODUCT)], dict.fromkeys(PRODUCT, "L4"), {"n": "updating"}, id="another product"),
        pytest.param([a100(), a100(selector={"rack": "1"}, **SEVEN)], {}, {"n": "up-to-date"}, id="listed wins"),
        pytest.param(
            [a100(selector=PRODUCT), a100(selector={"rack": "1"})], {}, {"n": "blocked TwoPools"}, id="two pools"
        ),
        pytest.param([a100("n", "typo")], {}, {"n": "up-to-date", "typo": "blocked NodeMissing"}, id="missing"),
        pytest.param([a100()], {"gpugen/pool": "other"}, {"n": "updating"}, id="a hand edit"),
        pytest.param([a100()], {MIG_STATE: "failed"}, {"n": "failed OperatorFailed"}, id="a later failure"),
    ],
)
def test_membership(cluster, agent, pools, edit, expected):
    cluster.add_nvidia_node("n", labels={"rack": "1"})
    agent.sync(inventory(*pools))
    agent.run()
    cluster.advance(100)

    cluster.label("n", edit)

    assert states(agent.decide()) == expected


def test_a_mistake_in_a_pool_is_one_problem_for_all_its_nodes(cluster, agent):
    for name in THREE:
        cluster.add_nvidia_node(name, "T4")
    agent.sync(inventory(a100(*THREE, "typo", **SEVEN)))

    assert [problem.code for problem in agent.decide().problems] == ["WrongHardware", "NodeMissing"]


def test_a_removed_node_loses_only_what_the_agent_wrote_and_nobody_has_changed(cluster, agent):
    cluster.add_nvidia_node("n", labels={"team": "ops"}, taints=["theirs=1:PreferNoSchedule"])
    taints = [f"{key}=2:PreferNoSchedule" for key in ("theirs", "ours", "edited")]
    agent.sync(inventory(a100(labels={"team": "research", "ours": "2", "edited": "2"}, taints=taints)))
    agent.run()
    cluster.label("n", {"edited": "3"})
    cluster.taint("n", "edited=3:PreferNoSchedule")

    agent.sync(inventory())
    agent.run()

    labels = [cluster.labels("n").get(key) for key in ("team", "ours", "edited", "gpugen/pool", MIG)]
    assert labels == ["ops", None, "3", None, "all-disabled"]
    assert sorted(cluster.taints("n")) == ["edited=3:PreferNoSchedule", "theirs=1:PreferNoSchedule"]
    assert cluster.annotations("n") == {}


@pytest.mark.parametrize(("pool", "lacks_pods"), [(a100(), False), (a100(**SEVEN), True)])
def test_pods_are_asked_for_only_where_they_matter_and_nothing_is_done_without_them(cluster, agent, pool, lacks_pods):
    cluster.add_nvidia_node("n")
    agent.sync(inventory(pool))

    decision = decide(agent.desired, agent.snapshot(with_pods=False), cluster.now)

    assert (decision.lacks_pods, bool(decision.actions)) == (lacks_pods, not lacks_pods)

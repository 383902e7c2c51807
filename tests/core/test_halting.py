"""What has gone wrong on one node stays failed, and does not spread to the rest of its pool."""

from dataclasses import replace
from datetime import timedelta

import pytest

from gen.core.decide import decide
from gen.core.kube.reasons import Reason
from tests.core.builders import MIG, TOLERANT, a100, actions, inventory, reaches, states
from tests.core.test_brakes import HOUR, SEVEN, THREE, add_nodes, annotate_state, pause

TWO = {"mig": "all-3g.40gb"}
EVICT = {"busyNodes": "evict"}


@pytest.fixture
def relabelled(cluster, agent):
    """A node in mid-change, which a revert has to drain again."""
    cluster.add_nvidia_node("n")
    agent.sync(inventory(a100(**SEVEN)))
    agent.run(reaches("verifying"))


def test_a_workload_that_comes_back_to_a_relabelled_node_is_evicted_once(cluster, agent, relabelled):
    agent.sync(inventory(a100(**TWO), rollout=EVICT))
    for turn in range(40):
        if not cluster.gpu_pods("n"):
            cluster.add_gpu_pod(f"web-{turn}", "n", tolerations=TOLERANT)
        decision = agent.step(2)

    assert (states(decision), agent.evicted) == ({"n": "failed CordonIgnored"}, ["web-0"])


@pytest.mark.parametrize("cure", ["the pod ends", "evict"])
def test_a_node_that_timed_out_in_its_second_drain_stays_failed_until_it_is_empty(cluster, agent, relabelled, cure):
    cluster.add_gpu_pod("job", "n", tolerations=[])
    agent.sync(inventory(a100(**TWO)))
    agent.run(seconds=60)
    assert {states(agent.step(600))["n"] for _ in range(12)} == {"failed TimedOut"}

    if cure == "evict":
        agent.sync(inventory(a100(**TWO), rollout=EVICT))
    else:
        cluster.finish_pod("job")

    assert (agent.run().state, cluster.resources("n")) == ("done", {"nvidia.com/gpu": 2})


@pytest.mark.parametrize("cure", ["the pod ends", "evict"])
def test_a_failed_node_that_was_uncordoned_is_cordoned_before_its_drain_goes_on(cluster, agent, relabelled, cure):
    cluster.add_gpu_pod("job", "n", tolerations=[])
    agent.sync(inventory(a100(**TWO)))
    agent.run(seconds=60)

    cluster.cordon("n", False)
    if cure == "evict":
        agent.sync(inventory(a100(**TWO), rollout=EVICT))
    else:
        cluster.finish_pod("job")
    agent.run(lambda decision: {"evict job", "n: GpuChangeStarted"} & set(actions(decision)))

    assert cluster.is_cordoned("n")
    assert agent.run().state == "done"


def test_no_pod_is_evicted_from_a_failed_node_until_a_pause_ends(cluster, agent, relabelled):
    cluster.add_gpu_pod("job", "n", tolerations=[])
    agent.sync(inventory(a100(**TWO)))
    agent.run(seconds=60)
    pause(cluster)

    agent.sync(inventory(a100(**TWO), rollout=EVICT))

    assert (states(agent.run()), agent.evicted) == ({"n": "failed TimedOut"}, [])
    annotate_state(cluster, paused=None)
    assert (agent.run().state, agent.evicted) == ("done", ["job"])


@pytest.mark.parametrize("hold_up", ["a replacement", "a timeout", "a pause"])
def test_a_successor_is_expected_whatever_held_up_the_second_drain(cluster, agent, relabelled, hold_up):
    cluster.add_gpu_pod("first", "n", tolerations=[] if hold_up == "a timeout" else TOLERANT)
    agent.sync(inventory(a100(**TWO), rollout=EVICT if hold_up == "a replacement" else {}))
    if hold_up == "a replacement":
        agent.run(reaches("draining-again SuccessorExpected"), seconds=2)
        agent.step(2)
    elif hold_up == "a pause":
        pause(cluster)
    else:
        agent.run(seconds=60)
    cluster.add_gpu_pod("second", "n", tolerations=TOLERANT)
    for _ in range(30):
        agent.step(2)

    for pod in cluster.gpu_pods("n"):
        cluster.finish_pod(pod)

    assert states(agent.decide()) == {"n": "draining-again SuccessorExpected"}
    annotate_state(cluster, paused=None)
    assert agent.run().state == "done"


def test_a_driver_pod_is_evicted_once_that_is_allowed_though_its_node_has_timed_out(cluster, agent):
    cluster.add_nvidia_node("n")
    agent.sync(inventory(a100()))
    agent.run()
    cluster.guarded = {pod for pod in cluster.pods["n"] if "driver" in pod}
    agent.sync(inventory(a100(taints=["own:NoExecute"]), rollout={"timeout": "1m"}))
    assert states(agent.run(seconds=2)) == {"n": "failed TimedOut"}

    cluster.guarded = set()
    agent.restart()

    assert (agent.run().state, cluster.taints("n")) == ("done", ["own:NoExecute"])


@pytest.mark.parametrize("change", ["a revert", "new members"])
def test_a_node_that_is_down_holds_up_no_change_in_which_it_had_no_part(cluster, agent, change):
    add_nodes(cluster)
    agent.sync(inventory(a100(*(THREE if change == "a revert" else ["n3"]), **TWO)))
    agent.run()
    cluster.set_ready("n3", False)
    rollout = {"maxUnavailable": 2}
    if change == "a revert":
        agent.sync(inventory(a100(*THREE, **SEVEN), rollout=rollout))
        agent.run()

    agent.sync(inventory(a100(*THREE, **TWO), rollout=rollout))

    assert list(states(agent.run()).values()) == ["up-to-date", "up-to-date", "verifying NodeNotReady"]


def test_a_canary_that_is_down_stops_its_pool_though_it_is_blocked(cluster, agent):
    for name in THREE:
        cluster.add_nvidia_node(name, labels={"set": "a"})
    pools = a100(selector={"set": "a"}, **SEVEN), a100(selector={"other": "a"}, **SEVEN)
    agent.sync(inventory(*pools, rollout={"canary": {"nodes": 1, "soak": "30m"}}))
    agent.run()

    cluster.set_ready("n1", False)
    cluster.label("n1", {"other": "a"})
    cluster.advance(HOUR)

    assert list(states(agent.run()).values()) == ["blocked TwoPools", *["queued PoolNotReady"] * 2]


def test_a_canary_abandons_no_drain_that_ends_mps_for_a_strategy(cluster, agent):
    add_nodes(cluster)
    cluster.watcher.max_unavailable = 3
    agent.sync(inventory(a100(*THREE, mps=4)))
    agent.run()
    for name in THREE:
        cluster.add_gpu_pod(f"job-{name}", name)

    rollout = {"maxUnavailable": 3, "canary": {"nodes": 1, "soak": "manual"}}
    agent.sync(inventory(a100(*THREE, mig="all-balanced"), nvidia={"migStrategy": "mixed"}, rollout=rollout))
    for _ in range(20):
        agent.step(1)

    assert [name for name, event in agent.events if event == "GpuDrainAbandoned"] == []
    assert all(map(cluster.is_cordoned, THREE))


def test_a_node_that_goes_down_after_its_change_stops_its_pool(cluster, agent):
    add_nodes(cluster, *THREE, "other")
    agent.sync(inventory(a100(*THREE, **SEVEN)))
    agent.run(lambda _: ("n1", "GpuChangeDone") in agent.events)
    cluster.set_ready("n1", False)

    agent.sync(inventory(a100(*THREE, **SEVEN), a100("other", **SEVEN), rollout={"maxUnavailable": 2}))

    assert list(states(agent.run()).values()) == ["verifying NodeNotReady", *["queued PoolNotReady"] * 2, "up-to-date"]
    agent.sync(inventory(a100(*THREE, **SEVEN, outOfService=["n1"])))
    assert agent.run().state == "done"


def test_a_node_that_is_down_is_not_called_done(cluster, agent):
    cluster.add_nvidia_node("n")
    agent.sync(inventory(a100(taints=["own:NoExecute"])))
    agent.run(lambda _: ("n", "GpuChangeStarted") in agent.events)

    cluster.set_ready("n", False)

    assert (states(agent.run(seconds=600)), cluster.is_cordoned("n")) == ({"n": "failed TimedOut"}, True)


@pytest.mark.parametrize(("own", "other"), [({}, {"timeSlicing": 2}), ({"labels": {"team": "x"}}, {})])
def test_a_harmless_edit_does_not_lift_a_halt(cluster, agent, own, other):
    add_nodes(cluster, *THREE, "other")
    agent.sync(inventory(a100(*THREE, **SEVEN), a100("other")))
    agent.run(lambda _: ("n1", "GpuChangeDone") in agent.events)
    cluster.hosts["n1"].missing_devices = 1
    cluster.advance(HOUR)

    agent.sync(inventory(a100(*THREE, **SEVEN, **own), a100("other", **other)))

    assert states(agent.run())["n2"] == "queued Halted"
    assert cluster.watcher.cordoned == ["n1"]


def test_a_second_commit_is_tried_on_a_canary_though_several_nodes_were_draining(cluster, agent):
    add_nodes(cluster)
    cluster.watcher.max_unavailable = 3
    for name in THREE:
        cluster.add_gpu_pod(f"job-{name}", name)
    agent.sync(inventory(a100(*THREE, **SEVEN), rollout={"maxUnavailable": 3}))
    agent.run(reaches("draining", "n3"))

    canary = {"nodes": 1, "soak": "manual"}
    agent.sync(inventory(a100(*THREE, **TWO), rollout={"maxUnavailable": 3, "canary": canary, **EVICT}))
    decision = agent.run()

    assert (list(states(decision).values()), agent.evicted) == (["up-to-date", *["queued Soaking"] * 2], ["job-n1"])
    assert (decision.state, decision.conditions) == ("waiting", ["unfinished", "soaking"])


def test_a_relabelled_node_does_not_fail_while_a_brake_withholds_its_strategy(cluster, agent):
    cluster.add_nvidia_node("n")
    agent.sync(inventory(a100(mig="all-balanced"), nvidia={"migStrategy": "mixed"}))
    agent.run()
    agent.sync(inventory(a100(**SEVEN), nvidia={"migStrategy": "single"}))
    agent.run(reaches("applying"))

    pause(cluster)
    for _ in range(3):
        assert states(agent.run()) == {"n": "verifying Paused"}
        cluster.advance(HOUR)
    annotate_state(cluster, paused=None)

    assert (agent.run().state, cluster.resources("n")) == ("done", {"nvidia.com/gpu": 7})


def test_a_layout_set_by_hand_is_undone_only_once_the_operator_has_finished_it(cluster, agent):
    host = cluster.add_nvidia_node("n")
    agent.sync(inventory(a100(**SEVEN)))
    agent.run()
    host.lag = timedelta(seconds=60)
    cluster.label("n", {MIG: "all-3g.40gb"})
    cluster.advance(2)

    agent.run(reaches("draining OperatorFinishing"), seconds=2)

    assert (agent.run().state, cluster.resources("n")) == ("done", {"nvidia.com/gpu": 7})


def test_a_node_that_loses_its_gpus_in_mid_change_stops_its_pool_until_a_revert(cluster, agent):
    add_nodes(cluster, *THREE)
    cluster.hosts["n1"]._partition = lambda: None
    agent.sync(inventory(a100(*THREE, **SEVEN)))
    agent.run(reaches("applying", "n1"))
    snapshot = agent.snapshot()
    node = snapshot.nodes["n1"]
    labels = {key: node.labels[key] for key in node.owned.labels}
    nodes = {**snapshot.nodes, "n1": replace(node, labels=labels, resources={}, capacity={})}
    snapshot = replace(snapshot, nodes=nodes, pods={**snapshot.pods, "n1": []}, watched_for=HOUR)
    later = cluster.now + timedelta(seconds=HOUR)

    decision = decide(agent.desired, snapshot, later)
    assert states(decision) == {"n1": "failed TimedOut", "n2": "queued Halted", "n3": "queued Halted"}

    agent.sync(inventory(a100(*THREE)))
    assert "n1: GpuDrainAbandoned" in actions(decide(agent.desired, snapshot, later))


@pytest.mark.parametrize("obstacle", ["refusal", "two pools"])
def test_a_lifted_cordon_is_restored_on_a_relabelled_node_that_cannot_go_on(cluster, agent, obstacle):
    cluster.add_nvidia_node("n", labels={"rack": "7", "row": "1"})
    pool = a100(selector={"rack": "7"}, **SEVEN)
    agent.sync(inventory(pool))
    agent.run(reaches("verifying"))
    if obstacle == "two pools":
        agent.sync(inventory(pool, a100(selector={"row": "1"}, **SEVEN)))
    cluster.patch("Node", "n", {"spec": {"unschedulable": None}})
    refusals = [Reason("Forbidden", "a task may not run")] if obstacle == "refusal" else []

    decision = decide(agent.desired, replace(agent.snapshot(), task_refusals=refusals), cluster.now)

    assert decision.state in ("refused", "failed")
    assert "n: GpuCordonRestored" in actions(decision)

"""Brakes, failures, repairs and other controllers, two at a time."""

from datetime import timedelta

import pytest

from tests.core.builders import TOLERANT, a100, actions, inventory, mi300x, reaches, states
from tests.core.test_brakes import HOUR, NIGHT, SEVEN, THREE, add_nodes, close_window, pause, sliced
from tests.core.test_hazards import OWNED, machine_config, nvidia_upgrade

NOON = {"windows": [{"from": "12:00", "to": "13:00"}]}


def test_a_node_that_has_timed_out_is_still_failed_when_the_next_run_or_status_looks(cluster, agent):
    cluster.add_nvidia_node("n").missing_devices = 1
    agent.sync(inventory(a100(**SEVEN), rollout={"timeout": "10m"}))
    agent.apply(agent.run(reaches("failed TimedOut"), seconds=7).actions)

    cluster.advance(900)
    agent.restart()

    assert (agent.decide().state, states(agent.decide())) == ("failed", {"n": "failed TimedOut"})


@pytest.mark.parametrize("controller", [machine_config, nvidia_upgrade])
def test_a_failed_node_is_still_failed_while_another_controller_has_it(cluster, agent, controller):
    cluster.add_nvidia_node("n").fails = True
    agent.sync(inventory(a100(**SEVEN)))
    agent.run()

    controller(cluster, "n", True)

    assert agent.decide().state == "failed"


def test_a_failed_node_is_cordoned_again_after_the_machine_config_operator_has_uncordoned_it(cluster, agent):
    cluster.add_nvidia_node("n").fails = True
    agent.sync(inventory(a100(**SEVEN)))
    agent.run()
    machine_config(cluster, "n", True)
    agent.step()

    machine_config(cluster, "n", False)
    decision = agent.run()

    assert cluster.is_cordoned("n")
    assert "It stays cordoned" in decision.nodes["n"].reason.message


@pytest.mark.parametrize("brake", [pause, close_window])
def test_under_a_brake_a_revert_evicts_nothing_from_a_failed_node_that_is_back_in_use(cluster, agent, brake):
    host = cluster.add_nvidia_node("n")
    host.fails = True
    rollout = {"busyNodes": "evict", **NOON}
    agent.sync(inventory(a100(**SEVEN), rollout=rollout))
    agent.run()
    cluster.cordon("n", False)
    cluster.add_gpu_pod("job", "n")
    host.fails = False
    brake(cluster)

    agent.sync(inventory(a100(), rollout=rollout))
    agent.run()

    assert agent.evicted == []


def test_under_a_pause_a_new_taint_evicts_nothing_from_a_relabelled_node(cluster, agent):
    add_nodes(cluster, "n")
    cluster.edit_cluster_policy({"daemonsets": {"tolerations": TOLERANT}})
    cluster.pods["n"].clear()
    cluster.settle()
    cluster.add_pod("database", "n")
    agent.sync(inventory(a100(**SEVEN), rollout={"busyNodes": "evict"}))
    agent.run(reaches("applying"))
    pause(cluster)

    agent.sync(inventory(a100(**SEVEN, taints=["own:NoExecute"]), rollout={"busyNodes": "evict"}))
    agent.run()

    assert agent.evicted == []


@pytest.mark.parametrize("brake", [pause, close_window])
def test_a_relabelled_node_finishes_though_a_new_toleration_is_withheld(cluster, agent, brake):
    add_nodes(cluster, "n")
    agent.sync(inventory(a100(**SEVEN), rollout=NOON))
    agent.run(reaches("applying"))
    brake(cluster)

    agent.sync(inventory(a100(**SEVEN, taints=["new:NoSchedule"]), rollout=NOON))
    decision = agent.run(seconds=60)

    assert (decision.problems, cluster.is_cordoned("n")) == ([], False)


def test_ending_mps_for_a_strategy_obeys_the_pools_own_settings(cluster, agent):
    add_nodes(cluster, "n")
    agent.sync(inventory(a100(mps=4)))
    agent.run()
    cluster.add_gpu_pod("precious", "n")
    pool = a100(**SEVEN, rollout={"busyNodes": "wait", **NIGHT})

    agent.sync(inventory(pool, rollout={"busyNodes": "evict"}, nvidia={"migStrategy": "mixed"}))
    agent.run(seconds=60)

    assert (agent.evicted, cluster.watcher.cordoned) == ([], ["n"])  # the one cordon is that for MPS


def test_a_node_out_of_service_does_not_hold_up_the_strategy(cluster, agent):
    add_nodes(cluster, "n1", "n2")
    agent.sync(inventory(a100("n1", "n2", mig="all-balanced"), nvidia={"migStrategy": "mixed"}))
    agent.run()

    agent.sync(inventory(a100("n1", "n2", **SEVEN, outOfService=["n2"]), nvidia={"migStrategy": "single"}))
    decision = agent.run()

    assert (decision.state, cluster.resources("n1")) == ("done", {"nvidia.com/gpu": 7})


def test_a_node_out_of_service_with_mps_does_not_hold_up_the_strategy(cluster, agent):
    add_nodes(cluster, "n1", "n2")
    agent.sync(inventory(a100("n1", "n2", mps=4)))
    agent.run()

    agent.sync(inventory(a100("n1", "n2", **SEVEN, outOfService=["n2"]), nvidia={"migStrategy": "mixed"}))
    decision = agent.run()

    assert (decision.state, cluster.resources("n1")) == ("done", {"nvidia.com/mig-1g.10gb": 7})


def test_a_canary_that_goes_down_stops_its_pool(cluster, agent):
    add_nodes(cluster)
    agent.sync(inventory(a100(*THREE, **SEVEN), rollout={"canary": {"nodes": 1, "soak": "30m"}}))
    agent.run()

    cluster.set_ready("n1", False)
    cluster.advance(HOUR)
    agent.run()

    assert sliced(cluster) == ["n1"]


def test_a_bad_canary_stops_its_pool_while_another_pools_edit_settles(cluster, agent):
    add_nodes(cluster, *THREE, "other")
    rollout = {"canary": {"nodes": 1, "soak": "30m"}}
    agent.sync(inventory(a100(*THREE, **SEVEN), a100("other"), rollout=rollout))
    agent.run()
    cluster.hosts["n1"].missing_devices = 1
    cluster.advance(HOUR)
    assert states(agent.run())["n2"] == "queued Halted"

    agent.sync(inventory(a100(*THREE, **SEVEN), a100("other", timeSlicing=4), rollout=rollout))
    agent.run()

    assert sliced(cluster) == ["n1"]


def test_nodes_that_join_a_finished_pool_wait_for_no_canary(cluster, agent):
    for name in THREE:
        cluster.add_nvidia_node(name, labels={"set": "a"} if name == "n1" else {})
    agent.sync(inventory(a100(selector={"set": "a"}, **SEVEN), rollout={"canary": {"nodes": 1, "soak": "manual"}}))
    assert agent.run().state == "done"
    cluster.advance(30 * 24 * HOUR)

    for name in ("n2", "n3"):
        cluster.label(name, {"set": "a"})

    assert set(states(agent.run()).values()) == {"up-to-date"}


def days(cluster, agent, count):
    """Start a run every 15 minutes, and return the last decision."""
    end = cluster.now + timedelta(days=count)
    while cluster.now < end:
        decision = agent.step(seconds=0)
        cluster.advance(60 if decision.requeue_at else 900)
    return decision


def test_a_busy_node_does_not_take_every_window_that_is_no_longer_than_the_timeout(cluster, agent):
    add_nodes(cluster, "n1", "n2")
    cluster.add_gpu_pod("guarded", "n1")
    cluster.guarded.add("guarded")
    cluster.add_gpu_pod("free", "n2")
    agent.sync(inventory(a100("n1", "n2", **SEVEN), rollout={"busyNodes": "evict", **NOON}))

    days(cluster, agent, 3.5)

    assert (sliced(cluster), cluster.taints("n1")) == (["n2"], ["gpugen/deferred:PreferNoSchedule"])


def test_a_toleration_needs_a_person_if_the_pools_window_never_meets_the_clusters(cluster, agent):
    add_nodes(cluster, "n")
    agent.sync(inventory(a100(taints=["new:NoSchedule"], rollout=NOON), rollout=NIGHT))

    assert [problem.code for problem in agent.run().problems] == ["NoCommonWindow"]


def test_a_node_that_comes_and_goes_does_not_hide_a_stall(cluster, agent):
    add_nodes(cluster, "n", "flaky")
    cluster.add_gpu_pod("job", "n")
    agent.sync(inventory(a100(**SEVEN), a100("flaky")))

    for _ in range(6):
        cluster.set_ready("flaky", False)
        agent.step()
        cluster.set_ready("flaky", True)
        decision = days(cluster, agent, 0.5)

    assert decision.state == "stalled"


def test_no_pod_that_tolerates_the_cordon_is_evicted_unless_it_has_been_noted(cluster, agent):
    add_nodes(cluster, "n")
    cluster.add_gpu_pod("first", "n", tolerations=TOLERANT, metadata=OWNED)
    agent.sync(inventory(a100(**SEVEN), rollout={"busyNodes": "evict"}))
    decision = agent.run(lambda decision: "evict first" in actions(decision))

    cluster.label("n", {"rack": "1"})  # any write to the Node, so that the note conflicts
    agent.apply(decision.actions)
    cluster.advance(1)

    assert "n: GpuChangeStarted" not in actions(agent.decide())  # its successor may be ten seconds away


def test_a_relabelled_node_that_goes_out_of_service_is_not_left_cordoned_in_silence(cluster, agent):
    add_nodes(cluster, "n")
    agent.sync(inventory(a100(**SEVEN)))
    agent.run(reaches("applying"))

    agent.sync(inventory(a100(**SEVEN, outOfService=["n"])))
    cluster.settle()
    decision = agent.run()

    assert cluster.is_cordoned("n")
    assert "stays cordoned" in decision.nodes["n"].reason.message


def test_a_run_does_not_stay_for_a_driver_upgrade_that_has_failed(cluster, agent):
    cluster.add_nvidia_node("n", labels={"nvidia.com/gpu-driver-upgrade-state": "upgrade-failed"})
    agent.sync(inventory(a100(**SEVEN)))

    assert agent.run(steps=20).requeue_at is None


def test_a_node_that_loses_a_gpu_after_its_turn_stops_its_own_pool_only(cluster, agent):
    add_nodes(cluster, *THREE, "other")
    agent.sync(inventory(a100("n1", **SEVEN)))
    agent.run()
    cluster.hosts["n1"].missing_devices = 1
    cluster.advance(HOUR)

    agent.sync(inventory(a100(*THREE, **SEVEN), a100("other", **SEVEN)))
    decision = agent.run()

    assert states(decision) == {
        "n1": "failed ResourcesMissing",
        "n2": "queued Halted",
        "n3": "queued Halted",
        "other": "up-to-date",
    }


def test_a_canary_that_is_down_stops_its_pool_though_it_is_due_an_edit(cluster, agent):
    add_nodes(cluster)
    agent.sync(inventory(a100(*THREE, **SEVEN), rollout={"canary": {"nodes": 1, "soak": "30m"}}))
    agent.run()
    cluster.set_ready("n1", False)
    cluster.advance(HOUR)

    cluster.label("n1", {"gpugen/pool": None})

    assert (actions(agent.decide()), states(agent.decide())["n2"]) == (["n1: edit"], "queued PoolNotReady")


@pytest.mark.parametrize(("pool", "conditions"), [({}, ["unready"]), (SEVEN, ["unfinished"])])
def test_a_node_that_is_not_ready_is_work_left_only_if_it_needs_a_change(cluster, agent, pool, conditions):
    add_nodes(cluster, "n")
    agent.sync(inventory(a100()))
    agent.run()
    cluster.set_ready("n", False)

    agent.sync(inventory(a100(**pool)))
    decision = agent.run()

    assert (decision.conditions, decision.state) == (conditions, "progressing")


def test_a_reboot_does_not_use_up_the_time_in_which_dcm_tries_again(cluster, agent):
    cluster.add_amd_node("n").fails = True
    agent.sync(inventory(mi300x(partition="CPX/NPS4")))
    agent.run(reaches("applying"))
    machine_config(cluster, "n", True)
    for _ in range(40):
        agent.step(seconds=60)

    machine_config(cluster, "n", False)
    agent.step()

    assert states(agent.decide()) == {"n": "applying OperatorWorking"}


def test_a_revert_that_waits_for_a_window_is_waiting_whenever_status_looks(cluster, agent):
    cluster.add_nvidia_node("n").fails = True
    agent.sync(inventory(a100(**SEVEN), rollout=NOON))
    agent.run()
    cluster.cordon("n", False)
    cluster.add_gpu_pod("job", "n")
    close_window(cluster)
    agent.sync(inventory(a100(), rollout=NOON))
    assert agent.run().state == "waiting"

    cluster.advance(HOUR)

    assert agent.decide().state == "waiting"


@pytest.mark.parametrize(
    ("names", "message"),
    [(["n1"], "as n1 has failed"), (["n1", "n2"], "as n1, n2 have failed")],
)
def test_messages_agree_with_the_number_of_nodes(cluster, agent, names, message):
    add_nodes(cluster)
    cluster.watcher.max_unavailable = len(names)
    for name in names:
        cluster.hosts[name].fails = True
    agent.sync(inventory(a100(*THREE, **SEVEN), rollout={"maxUnavailable": len(names)}))

    decision = agent.run()

    assert decision.nodes["n3"].reason.message.endswith(message)
    assert decision.problems[0].message.startswith("each of nodes n1, n2: " if names[1:] else "node n1: ")

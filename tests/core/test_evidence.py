"""What a node does not say is not taken for an answer, and no node stays cordoned for a change that cannot finish."""

import json

import pytest

from tests.harness.objects import manifest
from tests.live.manifests import node

from .builders import MIG, MIG_STATE, PROFILE, SHARING, a100, actions, inventory, mi300x, own_file, reaches, states

SLICED, PARTITIONED = a100(mig="all-1g.10gb"), mi300x(partition="CPX/NPS4")
HOLD = "nvidia.com/gpu=gpugen-rollout:NoSchedule"
OWN_TOLERATIONS = {"daemonsets": {"tolerations": [{"key": "ours", "operator": "Exists"}]}}
HOURS = 3 * 3600


def lose_discovery_labels(cluster):
    cluster.hosts["n"].lacks_discovery = True
    cluster.advance()


def add_cpu_node(cluster, **labels):
    cluster.add_nvidia_node("n").is_stalled = True
    cluster.pods["n"].clear()
    bare = manifest("Node", "n", labels={"kubernetes.io/os": "linux", **labels}, spec={}, status={})
    cluster.nodes["n"] = bare | {"metadata": bare["metadata"] | {"uid": "uid-n", "resourceVersion": "0"}}


def run_for_hours(cluster, agent):
    """Make a run every quarter of an hour, and return the states after the last."""
    for _ in range(HOURS // 900):
        for _ in range(8):
            agent.step()
        cluster.advance(100)
        agent.step()
        cluster.advance(800)
    return states(agent.decide())


def cordon_owned_by(cluster, manager):
    entry = {"manager": manager, "fieldsV1": {"f:spec": {"f:unschedulable": {}}}}
    cluster.patch("Node", "n", {"metadata": {"managedFields": [entry]}})


# Missing labels


@pytest.mark.parametrize("is_busy", [True, False])
@pytest.mark.parametrize(
    ("has", "pool"),
    [("all-4g.40gb", a100()), (None, a100(mig="all-7g.80gb")), ("all-2g.20gb", a100(mig={"1g.10gb": 3}))],
)
def test_a_count_alone_proves_no_layout(cluster, agent, has, pool, is_busy):
    cluster.add_nvidia_node("n", mig=has, labels={MIG: None, MIG_STATE: None})
    cluster.add_pod("job", "n", limits={"nvidia.com/gpu": str(int(is_busy))})
    lose_discovery_labels(cluster)
    agent.sync(inventory(pool))

    for _ in range(5):
        agent.step()

    assert MIG not in cluster.labels("n")
    assert agent.decide().nodes["n"].target.change.repartitions


def test_a_node_whose_labels_come_back_is_spared_the_drain(cluster, agent):
    host = cluster.add_nvidia_node("n")
    cluster.add_gpu_pod("job", "n")
    lose_discovery_labels(cluster)
    agent.sync(inventory(a100()))
    agent.step()
    assert states(agent.decide()) == {"n": "queued LayoutUnknown"}

    host.lacks_discovery = False
    cluster.advance()

    assert (states(agent.run()), cluster.watcher.cordoned) == ({"n": "up-to-date"}, [])


@pytest.mark.parametrize(("age", "is_labelled"), [(60, True), (HOURS, False)])
def test_only_a_new_node_is_taken_for_whole_before_it_says_anything(cluster, agent, age, is_labelled):
    add_cpu_node(cluster, **{"nvidia.com/gpu.present": "true"})
    cluster.patch("Node", "n", {"metadata": {"creationTimestamp": cluster.now.isoformat()}})
    cluster.advance(age)
    agent.sync(inventory(a100()))

    agent.step()

    assert (MIG in cluster.labels("n")) is is_labelled


def test_mps_is_not_ended_under_a_pod_because_no_label_reports_it(cluster, agent):
    cluster.add_nvidia_node("n", "T4")
    mps = {"sharing": {"mps": {"resources": [{"name": "nvidia.com/gpu", "replicas": 2}]}}}
    own_file(cluster, "devicePlugin", {"ours": mps})
    cluster.add_gpu_pod("job", "n")
    lose_discovery_labels(cluster)
    cluster.label("n", {SHARING: "ours"})
    agent.sync(inventory(a100(timeSlicing=4) | {"gpu": "T4"}))

    assert agent.decide().nodes["n"].target.change.reshares


# Nodes without GPUs


@pytest.mark.parametrize("pool", [SLICED, PARTITIONED, a100(mps=2), a100(taints=["team=a:NoExecute"])])
def test_a_node_without_a_sign_of_gpus_is_never_cordoned(cluster, agent, pool):
    add_cpu_node(cluster)
    agent.sync(inventory(pool))

    assert (run_for_hours(cluster, agent), cluster.watcher.cordoned) == ({"n": "blocked WrongHardware"}, [])


def test_another_vendors_gpus_are_no_sign(cluster, agent):
    cluster.add_nvidia_node("n")
    agent.sync(inventory(PARTITIONED))

    assert states(agent.decide()) == {"n": "blocked WrongHardware"}


def test_a_new_node_gets_time_to_show_its_gpus(cluster, agent):
    add_cpu_node(cluster)
    cluster.patch("Node", "n", {"metadata": {"creationTimestamp": cluster.now.isoformat()}})
    agent.sync(inventory(SLICED))

    assert (states(agent.decide()), actions(agent.decide())) == ({"n": "queued LayoutUnknown"}, [])


@pytest.mark.parametrize(
    ("vendor", "label", "layout", "pool", "state"),
    [
        ("nvidia", MIG, "all-1g.10gb", SLICED, {"n": "blocked WrongHardware"}),
        ("nvidia", MIG, "all-1g.10gb", None, {}),
        ("nvidia", MIG, "all-disabled", None, {}),
        ("amd", PROFILE, "cpx-nps4-8", None, {}),
    ],
)
def test_a_cpu_node_that_an_earlier_release_left_failed_is_freed(cluster, agent, vendor, label, layout, pool, state):
    labels = {label: layout, "gpugen/pool": "a"}
    add_cpu_node(cluster, **labels)
    owned = {"labels": {key: {"value": value, "before": None} for key, value in labels.items()}}
    rollout = {"phase": "failed", "since": cluster.now.isoformat(), "vendor": vendor, "repartitioning": True}
    rollout |= {"previous": "all-disabled"} if vendor == "nvidia" else {"previous": "spx-nps1-8", "tainted": True}
    records = {"gpugen/owned": owned, "gpugen/rollout": rollout}
    cluster.annotate("n", {key: json.dumps({"version": 1, **record}) for key, record in records.items()})
    cluster.patch("Node", "n", {"spec": {"unschedulable": True}}, manager="gpugen")
    if vendor == "amd":
        cluster.taint("n", "amd-dcm=up:NoExecute")
    cluster.watcher.count_as_agents("n", cluster.nodes["n"])
    cluster.hosts["n"].meaning = lambda config: cluster.hosts["n"].layout  # it has nothing to repartition
    cluster.add_nvidia_node("other")
    agent.sync(inventory(pool or a100("other")))

    found = run_for_hours(cluster, agent)

    assert {name: each for name, each in found.items() if name == "n"} == state
    assert (cluster.is_cordoned("n"), cluster.taints("n"), label in cluster.labels("n")) == (False, [], False)


# Reverts


def ignore_layouts(host):
    """The operand that applies layouts hangs, and the others work."""
    host._partition = lambda: None


@pytest.mark.parametrize("has_failed", [False, True])
@pytest.mark.parametrize("keeps_pool", [False, True])
@pytest.mark.parametrize("vendor", ["nvidia", "amd"])
def test_a_revert_frees_a_node_on_which_no_operator_has_acted(cluster, agent, vendor, keeps_pool, has_failed):
    add, pool, whole = {
        "nvidia": (cluster.add_nvidia_node, SLICED, a100()),
        "amd": (cluster.add_amd_node, PARTITIONED, mi300x(partition="SPX/NPS1")),
    }[vendor]
    ignore_layouts(add("n"))
    cluster.add_nvidia_node("other")
    agent.sync(inventory(pool))
    agent.run(reaches("applying"))
    if has_failed:
        assert run_for_hours(cluster, agent) == {"n": "failed TimedOut"}

    agent.sync(inventory(whole if keeps_pool else a100("other")))

    assert set(run_for_hours(cluster, agent).values()) == {"up-to-date"}
    assert (cluster.is_cordoned("n"), cluster.taints("n")) == (False, [])


@pytest.mark.parametrize("keeps_pool", [False, True])
def test_a_revert_frees_no_node_that_a_silent_operator_has_still_to_repartition(cluster, agent, keeps_pool):
    ignore_layouts(cluster.add_nvidia_node("n", mig="all-7g.80gb", labels={MIG: None, MIG_STATE: None}))
    cluster.add_nvidia_node("other")
    agent.sync(inventory(SLICED))
    agent.run(reaches("applying"))
    lose_discovery_labels(cluster)

    agent.sync(inventory(a100() if keeps_pool else a100("other")))

    assert (run_for_hours(cluster, agent)["n"], cluster.is_cordoned("n")) == ("failed TimedOut", True)


# Cordons


@pytest.mark.parametrize("manager", ["ancient-changes", "before-first-apply"])
@pytest.mark.parametrize("is_anothers", [False, True])
def test_whose_cordon_it_is_once_the_api_server_has_forgotten(cluster, agent, manager, is_anothers):
    cluster.add_nvidia_node("n")
    cluster.add_gpu_pod("job", "n")
    agent.sync(inventory(SLICED))
    agent.run(reaches("draining PodsRunning"))
    if is_anothers:
        cordon_owned_by(cluster, "kubectl-cordon")
        agent.step()

    cordon_owned_by(cluster, manager)
    cluster.finish_pod("job")

    assert (states(agent.run()), cluster.is_cordoned("n")) == ({"n": "up-to-date"}, is_anothers)


@pytest.mark.parametrize("manager", ["ancient-changes", "before-first-apply"])
def test_a_cordon_from_before_the_drain_stays_though_the_api_server_names_no_owner(cluster, agent, manager):
    cluster.add_nvidia_node("n", cordoned=True)
    cordon_owned_by(cluster, manager)
    agent.sync(inventory(SLICED))

    assert (states(agent.run()), cluster.is_cordoned("n")) == ({"n": "up-to-date"}, True)


@pytest.mark.parametrize("vendor", ["nvidia", "amd"])
def test_a_failed_node_stays_closed_when_its_cordon_is_lifted(cluster, agent, vendor):
    host = cluster.add_nvidia_node("n") if vendor == "nvidia" else cluster.add_amd_node("n")
    host.fails = True
    agent.sync(inventory(SLICED if vendor == "nvidia" else PARTITIONED))
    agent.run(reaches("applying"))
    assert run_for_hours(cluster, agent) == {"n": "failed OperatorFailed"}

    cluster.cordon("n", False)

    assert not cluster.admits("n", [])
    assert states(agent.decide()) == {"n": "failed OperatorFailed"}
    agent.step()
    assert cluster.is_cordoned("n")


def test_the_operators_pods_can_start_on_a_node_that_is_held(cluster, agent):
    cluster.add_nvidia_node("n")
    policy = cluster.cluster_policy()["spec"].get("daemonsets")
    agent.sync(inventory(SLICED))
    agent.run(reaches("applying"))
    cluster.cordon("n", False)

    assert cluster.taints("n") == [HOLD]
    assert all(cluster.admits("n", pod["spec"]["tolerations"]) for pod in cluster.pods["n"].values())
    assert (states(agent.run()), cluster.taints("n")) == ({"n": "up-to-date"}, [])
    assert cluster.cluster_policy()["spec"].get("daemonsets") == policy


def test_a_node_out_of_service_names_the_taint_that_outlasts_its_cordon(cluster, agent):
    cluster.add_nvidia_node("n").fails = True
    agent.sync(inventory(SLICED))
    agent.run(reaches("failed"), seconds=60)
    agent.sync(inventory(SLICED | {"outOfService": ["n"]}))
    cluster.cordon("n", False)

    assert HOLD in agent.run().nodes["n"].reason.message
    cluster.untaint("n", "nvidia.com/gpu")
    assert HOLD not in agent.run().nodes["n"].reason.message


def test_no_taint_holds_a_node_whose_operands_it_would_keep_off(cluster, agent):
    cluster.edit_cluster_policy(OWN_TOLERATIONS)
    cluster.add_nvidia_node("n")
    agent.sync(inventory(SLICED))

    agent.run(reaches("applying"))

    assert cluster.taints("n") == []


@pytest.mark.parametrize("has_manager", [True, False], ids=["before-the-restart", "in-mid-restart"])
def test_pods_from_before_a_change_of_tolerations_do_not_vouch_for_the_hold(cluster, agent, has_manager):
    host = cluster.add_nvidia_node("n")
    agent.sync(inventory(SLICED))
    agent.run(reaches("draining"))
    host.is_stalled = True
    cluster.edit_cluster_policy(OWN_TOLERATIONS)
    if not has_manager:
        host.retry()

    agent.run(reaches("applying"))

    assert cluster.taints("n") == []
    host.is_stalled = False
    assert states(agent.run()) == {"n": "up-to-date"}


@pytest.mark.parametrize("state", ["applying", "failed"])
def test_the_hold_is_lifted_once_the_operator_stops_tolerating_it(cluster, agent, state):
    host = cluster.add_nvidia_node("n")
    host.fails = state == "failed"
    agent.sync(inventory(SLICED))
    agent.apply(agent.run(reaches(state), seconds=60).actions)
    assert cluster.taints("n") == [HOLD]

    host.fails = False
    cluster.edit_cluster_policy(OWN_TOLERATIONS)
    cluster.advance()
    agent.step()

    assert (cluster.taints("n"), cluster.is_cordoned("n")) == ([], True)
    assert run_for_hours(cluster, agent) == {"n": "up-to-date"}


@pytest.mark.parametrize(
    ("pools", "state"),
    [
        ([SLICED | {"taints": ["new:NoSchedule"]}], "refused"),
        ([a100(mig="all-3g.40gb", gpu="H100-80GB")], "failed"),
    ],
    ids=["refused", "blocked"],
)
def test_an_untolerated_hold_is_lifted_while_the_agent_waits_for_a_person(cluster, agent, pools, state):
    cluster.add_nvidia_node("n")
    cluster.add_nvidia_node("busy")
    cluster.add_gpu_pod("job", "busy")
    agent.sync(inventory(SLICED))
    agent.run(reaches("applying"))

    cluster.edit_cluster_policy(OWN_TOLERATIONS)
    agent.sync(inventory(*pools))

    assert agent.run().state == state
    assert (cluster.taints("n"), cluster.is_cordoned("n")) == ([], True)


@pytest.mark.parametrize("vendor", ["nvidia", "amd"])
def test_a_node_gets_time_for_a_device_plugin_that_was_replaced_late(cluster, agent, vendor):
    host = cluster.add_nvidia_node("n") if vendor == "nvidia" else cluster.add_amd_node("n")
    pool = a100() if vendor == "nvidia" else mi300x()
    agent.sync(inventory(pool))
    agent.run()
    host.is_stalled = True  # the DaemonSets are rolled on other nodes first
    agent.sync(inventory(pool | {"taints": ["new:NoSchedule"]}))
    assert states(agent.step(600)) == states(agent.decide()) == {"n": "updating OperandStale"}

    host.is_stalled, host.missing_devices = False, pool["gpusPerNode"]  # the new pod has not registered yet
    cluster.advance()
    agent.step()

    assert states(agent.decide()) == {"n": "verifying Settling"}
    assert states(agent.run()) == {"n": "failed ResourcesMissing"}


def test_the_hold_neither_replaces_a_taint_nor_comes_back_in_its_place(cluster, agent):
    cluster.add_nvidia_node("n")
    cluster.add_nvidia_node("theirs", taints=["nvidia.com/gpu=present:NoSchedule"])
    pool = SLICED | {"nodes": ["n", "theirs"]}
    agent.sync(inventory(pool))
    agent.run(reaches("applying"))
    agent.sync(inventory(SLICED | {"taints": ["nvidia.com/gpu=a:NoSchedule"]}, SLICED | {"nodes": ["theirs"]}))
    agent.run()

    agent.sync(inventory(pool))
    agent.run()

    assert (cluster.taints("n"), cluster.taints("theirs")) == ([], ["nvidia.com/gpu=present:NoSchedule"])


@pytest.mark.parametrize(("upgrades", "stays"), [(False, True), (True, False)])
def test_an_earlier_cordon_is_put_back_where_a_driver_pod_may_have_lifted_it(cluster, agent, upgrades, stays):
    cluster.edit_cluster_policy({"driver": {"upgradePolicy": {"autoUpgrade": upgrades}}})
    cluster.add_nvidia_node("n", cordoned=True)
    agent.sync(inventory(SLICED))
    agent.run(reaches("applying"))

    cluster.cordon("n", False)

    assert (states(agent.run()), cluster.is_cordoned("n")) == ({"n": "up-to-date"}, stays)


def test_a_plan_says_that_a_node_waits_for_discovery_and_how_to_end_that(gpugen, write):
    found = node("n", {"nvidia.com/gpu.present": "true"}, {"nvidia.com/gpu": 1})
    policy = manifest("ClusterPolicy", "gpu-cluster-policy", spec={"mig": {"strategy": "single"}})
    dump = json.dumps({"kind": "List", "items": [found, policy]})
    write({"lab.yaml": "version: 1\n" + inventory(a100()), "dump.json": dump})

    plan = " ".join(gpugen("plan", "lab.yaml", "--from", "dump.json").stdout.split())

    assert "n: waiting for GPU Feature Discovery" in plan
    assert f"set {MIG} to the layout that it has" in plan


def test_a_plan_counts_the_slices_that_a_node_without_discovery_will_have(gpugen, write):
    found = node("n", {"nvidia.com/gpu.present": "true"}, {"nvidia.com/gpu": 1})
    policy = manifest("ClusterPolicy", "gpu-cluster-policy", spec={"mig": {"strategy": "single"}})
    dump = json.dumps({"kind": "List", "items": [found, policy]})
    write({"lab.yaml": "version: 1\n" + inventory(SLICED), "dump.json": dump})

    plan = " ".join(gpugen("plan", "lab.yaml", "--from", "dump.json").stdout.split())

    assert "1g.10gb 0 7 +7 A100-80GB whole 1 0 -1" in plan

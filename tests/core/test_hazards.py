"""What else goes on in a real cluster: claims, other controllers, workloads that ignore a cordon, operators' faults."""

from datetime import timedelta

import pytest

from tests.core.builders import (
    MIG,
    SHARING,
    TOLERANT,
    UPGRADE,
    a100,
    actions,
    inventory,
    mi300x,
    own_file,
    reaches,
    refusals,
    states,
)
from tests.harness.objects import manifest
from tests.harness.simulators import nvidia

SEVEN = {"mig": "all-1g.10gb"}
SLICED, HALVED = inventory(a100(**SEVEN)), inventory(a100(mig="all-3g.40gb"))
EVICTING = inventory(a100(**SEVEN), rollout={"busyNodes": "evict"})
PARTITIONED = inventory(mi300x(partition="CPX/NPS4"))
HOUR = 3600


@pytest.mark.parametrize(
    ("claim", "state"),
    [
        pytest.param({}, "draining PodsRunning", id="a GPU"),
        pytest.param({"driver": "gpu.amd.com"}, "draining", id="the other vendor's"),
        pytest.param({"driver": "compute-domain.nvidia.com"}, "draining", id="no GPU"),
        pytest.param({"adminAccess": True}, "draining", id="admin access"),
        pytest.param({"is_readable": False}, "draining PodsRunning", id="unreadable"),
    ],
)
def test_which_claims_hold_up_a_drain(cluster, agent, claim, state):
    cluster.add_nvidia_node("n")
    cluster.add_claim_pod("job", "n", **claim)
    agent.sync(SLICED)

    assert states(agent.run(reaches("draining"))) == {"n": state}


def served(*devices, **spec):
    def given(cluster):
        cluster.slices.append({"spec": {"driver": "gpu.nvidia.com", "nodeName": "n", "devices": devices, **spec}})

    return given


def plugin_off(cluster):
    cluster.edit_cluster_policy({"devicePlugin": {"enabled": False}})
    cluster.settle()


def gpu_cluster(cluster):
    del cluster.objects["ClusterPolicy", "gpu-cluster-policy", None]
    cluster.create(manifest("GPUCluster", "gpu-cluster"))


WHOLE_GPU, INSTANCE = ({"attributes": {"type": {"string": kind}}} for kind in ("gpu", "mig"))


@pytest.mark.parametrize(
    ("givens", "text", "state"),
    [
        pytest.param([plugin_off], SLICED, "blocked LayoutUnsupported", id="no device plugin"),
        pytest.param([gpu_cluster], SLICED, "blocked LayoutUnsupported", id="a GPUCluster"),
        pytest.param([served(WHOLE_GPU)], SLICED, "blocked LayoutUnsupported", id="a DRA driver"),
        pytest.param([served(sharedCounters=[{}])], inventory(a100()), "blocked LayoutUnsupported", id="dynamic MIG"),
        pytest.param([plugin_off, served(INSTANCE)], inventory(a100()), "blocked LayoutUnsupported", id="static MIG"),
        pytest.param([plugin_off, served(WHOLE_GPU)], inventory(a100()), "updating", id="whole GPUs under DRA"),
    ],
)
def test_no_node_is_drained_for_a_layout_that_cannot_be_set(cluster, agent, givens, text, state):
    cluster.add_nvidia_node("n")
    for given in givens:
        given(cluster)
    agent.sync(text)

    assert states(agent.decide()) == {"n": state}
    if state == "updating":
        assert states(agent.run()) == {"n": "up-to-date"}


def machine_config(cluster, name, is_working):
    """As the machine-config operator writes them. It uncordons at the end, whoever else needs the cordon."""
    drain = "drain-new" if is_working else "uncordon-new"
    values = {"state": "Working" if is_working else "Done", "currentConfig": "old" if is_working else "new"}
    values |= {"desiredConfig": "new", "desiredDrain": drain, "lastAppliedDrain": drain}
    cluster.annotate(name, {f"machineconfiguration.openshift.io/{key}": value for key, value in values.items()})
    cluster.cordon(name, is_working)


def nvidia_upgrade(cluster, name, is_working):
    cluster.label(name, {UPGRADE: "pod-restart-required" if is_working else "upgrade-done"})


def amd_upgrade(cluster, name, is_working):
    if is_working:
        cluster.taint(name, "amd-gpu-driver-upgrade=true:NoSchedule")
    else:
        cluster.untaint(name, "amd-gpu-driver-upgrade")


CONTROLLERS = pytest.mark.parametrize(
    ("controller", "code"),
    [(machine_config, "MachineConfigUpdate"), (nvidia_upgrade, "DriverUpgrade"), (amd_upgrade, "DriverUpgrade")],
)


@CONTROLLERS
def test_a_node_that_another_controller_has_is_not_started_and_counts_as_out(cluster, agent, controller, code):
    cluster.add_nvidia_node("n1")
    cluster.add_nvidia_node("n2")
    controller(cluster, "n1", True)
    agent.sync(inventory(a100("n1", "n2", **SEVEN)))

    decision = agent.decide()
    assert (states(decision), actions(decision)) == ({"n1": f"queued {code}", "n2": "queued BudgetTaken"}, ["n2: edit"])

    controller(cluster, "n1", False)
    assert set(states(agent.run()).values()) == {"up-to-date"}


@CONTROLLERS
@pytest.mark.parametrize(("at", "then"), [("applying", SLICED), ("draining", SLICED), ("draining", inventory())])
def test_no_cordon_is_lifted_and_no_time_runs_out_while_another_controller_works(
    cluster, agent, controller, code, at, then
):
    cluster.add_nvidia_node("n")
    agent.sync(SLICED)
    agent.run(reaches(at))
    controller(cluster, "n", True)
    agent.sync(then)

    for _ in range(30):
        decision = agent.step(seconds=300)

    assert (decision.nodes["n"].reason.code, cluster.is_cordoned("n")) == (code, True)
    controller(cluster, "n", False)
    assert (agent.run().problems, cluster.is_cordoned("n")) == ([], False)
    assert not {"GpuChangeFailed", "GpuDrainTimedOut"} & {reason for _, reason in agent.events}


def test_a_revert_does_not_take_the_abandoned_layouts_success_for_its_own(cluster, agent):
    cluster.add_nvidia_node("n", mig="all-3g.40gb").lag = timedelta(seconds=35)
    agent.sync(SLICED)
    agent.run(reaches("applying"))

    agent.sync(HALVED)

    assert states(agent.run(seconds=5)) == {"n": "up-to-date"}
    assert cluster.resources("n") == {"nvidia.com/gpu": 2}


def test_a_revert_after_a_failure_restarts_the_mig_manager_that_keeps_the_plugin_paused(cluster, agent):
    host = cluster.add_nvidia_node("n")
    agent.sync(HALVED)
    agent.run()
    host.fails = True
    agent.sync(SLICED)
    assert states(agent.run()) == {"n": "failed OperatorFailed"}

    agent.sync(HALVED)

    assert (states(agent.run()), cluster.resources("n")) == ({"n": "up-to-date"}, {"nvidia.com/gpu": 2})
    assert agent.evicted == [f"{nvidia.MIG_MANAGER}-n"]


OWNED = {"ownerReferences": [{"kind": "ReplicaSet", "name": "stubborn"}]}


@pytest.mark.parametrize("delay", [0, 10], ids=["at once", "after the scheduler's back-off"])
def test_a_workload_that_comes_back_through_the_cordon_is_evicted_once_and_named(cluster, agent, delay):
    cluster.add_nvidia_node("n")
    agent.sync(EVICTING)
    empty_for = delay
    for number in range(60):
        if not cluster.gpu_pods("n") and (empty_for := empty_for + 1) > delay:
            cluster.add_gpu_pod(f"pod-{number}", "n", tolerations=TOLERANT, metadata=OWNED)
            empty_for = 0
        decision = agent.step(seconds=1)

    assert (states(decision), cluster.is_cordoned("n"), cluster.labels("n").get(MIG)) == (
        {"n": "blocked CordonIgnored"},
        False,
        None,
    )
    assert (agent.evicted, "ReplicaSet stubborn" in decision.problems[0].message) == (["pod-0"], True)


def test_a_pod_that_tolerates_the_cordon_and_does_not_come_back_only_delays_the_change(cluster, agent):
    cluster.add_nvidia_node("n")
    cluster.add_gpu_pod("job", "n", tolerations=TOLERANT)
    agent.sync(EVICTING)

    assert (states(agent.run()), agent.evicted) == ({"n": "up-to-date"}, ["job"])


@pytest.mark.parametrize("text", [SLICED, EVICTING], ids=["wait", "evict"])
def test_the_time_between_runs_does_not_count_against_the_timeout(cluster, agent, text):
    cluster.add_nvidia_node("n")
    cluster.add_gpu_pod("job", "n")
    cluster.guarded.add("job")
    agent.sync(text)
    agent.run(reaches("draining"))

    cluster.advance(20 * HOUR)
    agent.restart()
    restarted = cluster.now
    agent.run(reaches("deferred"), seconds=60)

    assert HOUR - 120 <= (cluster.now - restarted).total_seconds() <= HOUR + 180


def test_no_drain_times_out_while_an_evicted_pod_is_within_its_grace_period(cluster, agent):
    cluster.add_nvidia_node("n")
    pod = cluster.add_gpu_pod("job", "n")
    agent.sync(EVICTING)
    agent.run(reaches("draining"))
    pod["metadata"]["deletionTimestamp"] = (cluster.now + timedelta(hours=2)).isoformat()

    cluster.now += timedelta(minutes=90)
    assert actions(agent.decide()) == []
    cluster.now += timedelta(minutes=90)
    assert actions(agent.decide()) == ["n: GpuDrainTimedOut"]


@pytest.mark.parametrize("is_old", [False, True], ids=["v0.20.0", "earlier"])
def test_a_media_extension_profile_finishes_under_any_device_plugin(cluster, agent, is_old):
    cluster.add_nvidia_node("n").folds_variants = is_old
    agent.sync(inventory(a100(mig={"1g.10gb": 5, "1g.10gb+me": 1}), nvidia={"migStrategy": "mixed"}))

    assert states(agent.run()) == {"n": "up-to-date"}
    assert cluster.resources("n")["nvidia.com/mig-1g.10gb"] == (6 if is_old else 5)


@pytest.mark.parametrize(
    ("configs", "state"),
    [
        pytest.param("all-1g.10gb:\n- {devices: all, mig-enabled: true}", "queued AwaitingTurn", id="for any model"),
        pytest.param(
            'all-1g.10gb:\n- {device-filter: ["0x20B210DE"], mig-enabled: true}', "queued AwaitingTurn", id="own"
        ),
        pytest.param(
            'all-1g.10gb:\n- {device-filter: ["0x20B010DE"], mig-enabled: true}\nall-2g.20gb: [{"0x20B210DE"}]',
            "blocked LayoutUndefined",
            id="for another model",
        ),
        pytest.param("all-1g.10gb.me: []", "blocked LayoutUndefined", id="absent"),
    ],
)
def test_a_stock_name_is_looked_up_in_an_old_operators_own_file(cluster, agent, configs, state):
    cluster.add_nvidia_node("n")
    cluster.create(manifest("ConfigMap", "default-mig-parted-config", nvidia.NAMESPACE, data={"config.yaml": configs}))
    agent.sync(SLICED)

    assert states(agent.decide()) == {"n": state}


@pytest.mark.parametrize(
    ("spec", "refused"),
    [
        pytest.param({}, ["TaintUntolerated"], id="untolerated"),
        pytest.param({"tolerations": [{"key": "new", "operator": "Exists"}]}, [], id="tolerated"),
        pytest.param({"nodeSelector": {"other": "nodes"}}, [], id="for other nodes"),
    ],
)
def test_an_nvidia_driver_object_is_read_where_the_node_has_no_driver_pod_yet(cluster, agent, spec, refused):
    cluster.add_nvidia_node("n")
    cluster.edit_cluster_policy({"driver": {"useNvidiaDriverCRD": True}})
    cluster.create(manifest("NVIDIADriver", "default", spec=spec))
    cluster.finish_pod(f"{nvidia.DRIVER}-n")
    agent.sync(inventory(a100(taints=["new:NoSchedule"])))

    assert refusals(agent.decide()) == refused


@pytest.mark.parametrize(
    ("namespace", "app", "tolerations", "state"),
    [
        ("kube-flannel", "kube-flannel-ds", [{"operator": "Exists", "effect": "NoSchedule"}], "blocked"),
        ("node-feature-discovery", "nfd-worker", [], "blocked"),
        ("kube-system", "calico-node", TOLERANT, "queued"),
        ("openshift-nfd", "nfd-worker", [], "queued"),
        ("logging", "fluentd", [], "queued"),
    ],
)
def test_amds_taint_must_not_stop_the_network_or_discovery(cluster, agent, namespace, app, tolerations, state):
    cluster.add_amd_node("n")
    owner = {"ownerReferences": [{"kind": "DaemonSet", "name": app}]}
    pod = cluster.add_pod(f"{app}-x", "n", namespace=namespace, metadata=owner, tolerations=tolerations)
    agent.sync(PARTITIONED)

    assert agent.decide().nodes["n"].state == state
    cluster.evict("n", f"{app}-x", pod["metadata"]["uid"])  # a restart is no cure
    assert agent.decide().nodes["n"].state == state


def test_dcms_failure_is_no_verdict_while_it_is_still_trying_again(cluster, agent):
    host = cluster.add_amd_node("n")
    host.fails = True
    agent.sync(PARTITIONED)
    agent.run(reaches("applying"))
    for _ in range(25):
        agent.step(seconds=60)

    host.fails = False
    host.retry()

    assert states(agent.run()) == {"n": "up-to-date"}
    assert ("n", "GpuChangeFailed") not in agent.events


def time_slicing(replicas):
    return {"sharing": {"timeSlicing": {"resources": [{"name": "nvidia.com/gpu", "replicas": replicas}]}}}


@pytest.mark.parametrize("is_default", [False, True], ids=["by label", "by default"])
@pytest.mark.parametrize(("replicas", "refused"), [(4, []), (8, ["ConfigOrphaned"])])
def test_an_alias_never_changes_what_a_node_outside_its_pool_offers(cluster, agent, is_default, replicas, refused):
    own_file(cluster, "devicePlugin", {"any": time_slicing(4)}, default="any" * is_default)
    cluster.add_nvidia_node("n", labels={SHARING: "any"})
    cluster.add_nvidia_node("left-out", labels={} if is_default else {SHARING: "any"})
    agent.sync(inventory(a100(timeSlicing=replicas, configAliases=["any"])))

    assert refusals(agent.run()) == refused
    assert cluster.resources("left-out") == {"nvidia.com/gpu": 4}


def test_a_default_config_that_names_no_entry_is_a_problem_and_stops_nothing(cluster, agent):
    cluster.add_nvidia_node("n")
    agent.sync(inventory(a100(timeSlicing=4)))
    agent.run()
    cluster.edit_cluster_policy({"devicePlugin": {"config": {"default": "typo"}}})

    agent.sync(inventory(a100(timeSlicing=2)))

    assert [problem.code for problem in agent.run().problems] == ["ConfigOrphaned"]
    assert cluster.resources("n") == {"nvidia.com/gpu": 2}


def test_a_node_that_has_its_labels_and_lacks_a_device_is_no_match(cluster, agent):
    host = cluster.add_nvidia_node("n", **SEVEN)
    agent.sync(SLICED)
    assert states(agent.run()) == {"n": "up-to-date"}

    host.missing_devices = 1
    cluster.settle()

    assert states(agent.run()) == {"n": "failed ResourcesMissing"}


@pytest.mark.parametrize(("age", "state"), [(60, "verifying Settling"), (HOUR, "failed ResourcesMissing")])
def test_a_new_node_gets_time_to_offer_its_gpus_and_holds_no_run(cluster, agent, age, state):
    cluster.add_nvidia_node("n", "T4")
    plugin_off(cluster)
    created = cluster.now - timedelta(seconds=age)
    cluster.patch("Node", "n", {"metadata": {"creationTimestamp": created.isoformat()}})
    agent.sync(inventory(a100() | {"gpu": "T4"}))

    assert states(agent.run(steps=3)) == {"n": state}

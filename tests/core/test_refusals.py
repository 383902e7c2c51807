"""When nothing of a desired state is applied."""

import json

import pytest

from gen.core.desired import Desired
from gen.core.kube.reasons import Refused
from tests.core.builders import (
    MIG,
    MIG_STATE,
    PROFILE,
    PROFILE_STATE,
    SHARING,
    a100,
    actions,
    inventory,
    mi300x,
    reaches,
    refusals,
    states,
)
from tests.memory import rendered

SLICED, CUSTOM = inventory(a100(mig="all-1g.10gb")), inventory(a100(mig={"1g.10gb": 3}))
TAINTED = inventory(a100(taints=["new:NoSchedule"]))
USUALLY_TAINTED = a100(taints=["nvidia.com/gpu:NoSchedule"])
PARTITIONED = inventory(mi300x("amd", partition="CPX/NPS4"))
SINGLE, MIXED = (inventory(a100(), nvidia={"migStrategy": name}) for name in ("single", "mixed"))
MIG_FILE = ("ConfigMap", "gpugen-mig-config", "nvidia-gpu-operator")


def policy(**spec):
    return lambda cluster: cluster.edit_cluster_policy(spec)


def labelled(labels, node="n"):
    return lambda cluster: cluster.label(node, labels)


def busy(node="n"):
    return lambda cluster: cluster.add_gpu_pod("job", node)


def time_passes(cluster):
    cluster.settle()


def nfd_tolerates_nothing(cluster):
    cluster.nfd_tolerations = []
    cluster.advance()


def nfd_restarts(cluster):
    cluster.evict("n", "nfd-worker-n", cluster.pods["n"]["nfd-worker-n"]["metadata"]["uid"])


def record(text):
    return lambda cluster: cluster.annotate("n", {"gpugen/rollout": text})


def mig_file_holds(text):
    return lambda cluster: cluster.patch(*MIG_FILE[:2], {"data": {"config.yaml": text}}, MIG_FILE[2])


IS_MIXED = policy(mig={"strategy": "mixed"})
OWN_LIST = policy(daemonsets={"tolerations": [{"key": "ours", "operator": "Exists"}]})
BY_HELM = {"helm": True, "clusterPolicy": "gpu-cluster-policy", "namespace": "nvidia-gpu-operator"}
CASES = {
    "a damaged record": (SLICED, [record("{")], "RecordDamaged"),
    "a newer record": (SLICED, [record('{"version": 3}')], "RecordTooNew"),
    "a damaged config file": (CUSTOM, [mig_file_holds("mig-configs:")], "ConfigDamaged"),
    "no config file": (CUSTOM, [lambda cluster: cluster.objects.pop(MIG_FILE)], "ObjectMissing"),
    "no operator": (inventory(a100(), nvidia={"clusterPolicy": "other", "migStrategy": "mixed"}), [], "ObjectMissing"),
    "MIG without mig-manager": (SLICED, [policy(migManager={"enabled": False})], "MigManagerOff"),
    "whole GPUs without mig-manager": (inventory(a100()), [policy(migManager={"enabled": False})], None),
    "an unstated strategy": (SLICED, [IS_MIXED], "StrategyUnstated"),
    "an unstated strategy that does not matter": (inventory(a100()), [IS_MIXED], None),
    "single over one profile": (SINGLE, [IS_MIXED, labelled({MIG: "all-1g.10gb"}), time_passes], None),
    "single over several": (SINGLE, [IS_MIXED, labelled({MIG: "all-balanced"}), time_passes], None),
    "single over several in no pool": (
        inventory(nvidia={"migStrategy": "single"}),
        [IS_MIXED, labelled({MIG: "all-balanced"}), time_passes],
        "StrategyUnsafe",
    ),
    "an absent strategy, which means none": (SLICED, [policy(mig=None)], "StrategyUnstated"),
    "an absent strategy under MPS": (inventory(a100(mps=2)), [policy(mig=None)], None),
    "mixed over MPS": (MIXED, [labelled({"nvidia.com/mps.capable": "true"})], "StrategyUnsafe"),
    "a toleration on an idle cluster": (TAINTED, [], None),
    "a toleration under a GPU pod": (TAINTED, [busy()], "DriverRestart"),
    "a toleration under the other vendor's pod": (TAINTED, [busy("amd")], None),
    "a toleration, allowed": (TAINTED + "rollout: {allowDriverRestart: true}", [busy()], None),
    "a toleration for AMD": (inventory(mi300x("amd", taints=["new:NoSchedule"])), [busy("amd")], "DriverRestart"),
    "a taint against NFD": (TAINTED, [nfd_tolerates_nothing], "TaintUntolerated"),
    "a taint against NFD in mid-restart": (TAINTED, [nfd_tolerates_nothing, nfd_restarts], "TaintUntolerated"),
    "the usual taint": (inventory(USUALLY_TAINTED), [], None),
    "the usual taint against the operator's own list": (inventory(USUALLY_TAINTED), [OWN_LIST], "TaintUntolerated"),
    "the same under Helm": (inventory(USUALLY_TAINTED, nvidia=BY_HELM), [OWN_LIST], "TaintUntolerated"),
    "the same where others set the GPUs up": (inventory(USUALLY_TAINTED | {"describeOnly": True}), [OWN_LIST], None),
    "another taint, which the agent adds to that list": (TAINTED, [OWN_LIST], None),
    "a taint against an NVIDIADriver": (TAINTED, [policy(driver={"useNvidiaDriverCRD": True})], "TaintUntolerated"),
    "a layout that gpugen's file lacks": (CUSTOM, [labelled({MIG: "theirs"})], "ConfigOrphaned"),
    "a wrong alias": (inventory(a100(mig={"1g.10gb": 3}, configAliases=["x"])), [labelled({MIG: "x"})], None),
    "a sharing config that it lacks": (inventory(a100(timeSlicing=2)), [labelled({SHARING: "x"})], "ConfigOrphaned"),
    "a default that it lacks": (
        inventory(a100(timeSlicing=2)),
        [policy(devicePlugin={"config": {"default": "any"}})],
        "ConfigOrphaned",
    ),
    "a failed layout, idle": (CUSTOM, [labelled({MIG: "all-3g.40gb", MIG_STATE: "failed"})], None),
    "a failed layout, busy": (CUSTOM, [labelled({MIG: "all-3g.40gb", MIG_STATE: "failed"}), busy()], "RetryUnderPod"),
    "a failed name on whole GPUs": (CUSTOM, [labelled({MIG: "all-disabled", MIG_STATE: "failed"}), busy()], None),
    "a profile never applied, busy": (
        PARTITIONED,
        [labelled({PROFILE: "cpx-nps4-8"}, "amd"), busy("amd")],
        "RetryUnderPod",
    ),
    "a failed profile, busy": (
        PARTITIONED,
        [labelled({PROFILE: "spx-nps1-8", PROFILE_STATE: "failure"}, "amd"), busy("amd")],
        "RetryUnderPod",
    ),
}


@pytest.mark.parametrize(("text", "givens", "code"), CASES.values(), ids=CASES)
def test_what_is_refused(cluster, agent, text, givens, code):
    cluster.add_nvidia_node("n")
    cluster.add_amd_node("amd")
    for given in givens:
        given(cluster)
    agent.sync(text)

    decision = agent.decide()

    assert refusals(decision) == ([code] if code else [])
    assert [problem.code for problem in decision.problems] == refusals(decision)
    assert bool(decision.actions) == bool(decision.requeue_at) == (not code)


def state_holds(text):
    return lambda cluster: cluster.patch("ConfigMap", "gpugen-state", {"data": {"edited.json": text}}, "gpugen")


@pytest.mark.parametrize("damage", [state_holds("{"), mig_file_holds("mig-configs:")], ids=["record", "config file"])
def test_what_cannot_be_read_uncordons_a_draining_node_too(cluster, agent, damage):
    nodes = ("n", "theirs", "changed")
    for name in nodes:
        cluster.add_nvidia_node(name)
    for name in ("n", "theirs"):
        cluster.add_gpu_pod(f"job-{name}", name)
    cluster.patch("Node", "theirs", {"spec": {"unschedulable": True}})
    cluster.watcher.max_unavailable = 3
    agent.sync(inventory(a100(*nodes, mig={"1g.10gb": 3}), rollout={"maxUnavailable": 3}))
    agent.run(lambda _: cluster.labels("changed").get(MIG, "all-disabled") != "all-disabled")
    assert all(map(cluster.is_cordoned, nodes))

    damage(cluster)
    agent.restart()

    assert refusals(agent.run()) in (["RecordDamaged"], ["ConfigDamaged"])
    assert list(map(cluster.is_cordoned, nodes)) == [False, True, True]


def test_a_refusal_uncordons_a_draining_node_and_leaves_a_changed_one_as_it_is(cluster, agent):
    for name in ("n", "changed"):
        cluster.add_nvidia_node(name)
    cluster.add_gpu_pod("job", "n")
    cluster.watcher.max_unavailable = 2
    agent.sync(inventory(a100("n", "changed", mig="all-1g.10gb"), rollout={"maxUnavailable": 2}))
    agent.run(reaches("draining PodsRunning"))

    cluster.edit_cluster_policy({"migManager": {"enabled": False}})

    assert actions(agent.decide()) == ["n: GpuDrainAbandoned"]
    assert states(agent.run())["n"] == "queued Refused"
    assert [cluster.is_cordoned(name) for name in ("n", "changed")] == [False, True]


@pytest.mark.parametrize(("schedule", "seconds"), [("true", 0), ("false", 60)])
def test_a_run_waits_for_an_owner_only_if_no_other_run_follows(cluster, agent, schedule, seconds):
    cluster.add_nvidia_node("n")
    agent.sync(CUSTOM + f"ownedInGit: [clusterPolicy]\nagent: {{schedule: {schedule}}}")
    started, before = cluster.now, cluster.cluster_policy()

    decision = agent.run(seconds=1)

    assert refusals(decision) == ["OwnerUnsynced"]
    assert (cluster.now - started).total_seconds() == pytest.approx(seconds, abs=2)
    assert (cluster.cluster_policy(), cluster.annotations("n")) == (before, {})

    cluster.edit_cluster_policy({"migManager": {"config": {"name": "gpugen-mig-config", "default": ""}}})
    assert (states(agent.run()), cluster.resources("n")) == ({"n": "up-to-date"}, {"nvidia.com/gpu": 3})


@pytest.mark.parametrize(
    ("settings", "code"),
    [
        ({"version": 2}, "DesiredStateDamaged"),
        ({"rollout": {}}, "DesiredStateDamaged"),
        ({"members": {"gpugen-members-1": "a-digest"}}, "Superseded"),
    ],
)
def test_a_desired_state_that_cannot_be_read(settings, code):
    files = rendered(SLICED)
    files["agent.json"] = json.dumps(json.loads(files["agent.json"]) | settings)

    with pytest.raises(Refused) as refusal:
        Desired.parse(files)

    assert refusal.value.reason.code == code


def test_without_the_list_of_edited_objects_nothing_is_edited_and_an_emptied_list_is_filled_again(cluster, agent):
    cluster.add_nvidia_node("n")
    state = cluster.objects.pop(("ConfigMap", "gpugen-state", "gpugen"))
    agent.sync(inventory(a100(timeSlicing=4)))
    assert (refusals(agent.decide()), actions(agent.decide())) == (["ObjectMissing"], [])

    cluster.create(state)
    agent.run()
    cluster.create(state)

    assert actions(agent.decide()) == ["edit gpugen-state"]


def test_a_damaged_list_of_edited_objects_stops_every_edit(cluster, agent):
    cluster.add_nvidia_node("n")
    cluster.objects["ConfigMap", "gpugen-state", "gpugen"]["data"] = {"edited.json": "{"}
    agent.sync(inventory(a100(timeSlicing=4)))

    (refusal,) = agent.decide().refusals

    assert "edited.json" in refusal.message
    assert actions(agent.decide()) == []


def test_an_owner_is_told_only_what_is_missing(cluster, agent):
    cluster.add_nvidia_node("n")
    cluster.edit_cluster_policy({"daemonsets": {"tolerations": [{"key": "theirs", "operator": "Exists"}]}})
    agent.sync(inventory(a100(taints=["theirs:NoSchedule", "new=x:NoSchedule"]), ownedInGit=["clusterPolicy"]))

    [refusal] = agent.run().refusals

    assert "lacks a toleration of new=x:NoSchedule in spec.daemonsets.tolerations. " in refusal.message
    assert "theirs" not in refusal.message

"""One node's way through a change: its states, its timeouts, and what a revert or a hand edit does to it."""

import pytest

from tests.core.builders import (
    DAEMON,
    MIG,
    MIG_STATE,
    PROFILE,
    PROFILE_STATE,
    STATIC,
    TOLERANT,
    UPGRADE,
    a100,
    actions,
    inventory,
    journey,
    mi300x,
    reaches,
    states,
)

SLICED, HALVED = inventory(a100(mig="all-1g.10gb")), inventory(a100(mig="all-3g.40gb"))
PARTITIONED = inventory(mi300x(partition="CPX/NPS4"))
RESERVED = inventory(a100(taints=["reserved:NoExecute"]), rollout={"allowDriverRestart": True})
EVICTING = inventory(a100(mig="all-1g.10gb"), rollout={"busyNodes": "evict"})
MPS, EMPTY = inventory(a100(mps=4)), inventory()
HOUR = 3600


def add_node(cluster, text, **options):
    """Add the node `n`, of the vendor that the inventory names."""
    return (cluster.add_amd_node if "MI300X" in text else cluster.add_nvidia_node)("n", **options)


@pytest.mark.parametrize(
    ("text", "way", "resources"),
    [
        pytest.param(
            SLICED,
            "queued AwaitingTurn > draining > applying OperatorWorking > verifying ResourcesMissing > verifying",
            {"nvidia.com/gpu": 7},
            id="MIG",
        ),
        pytest.param(
            PARTITIONED,
            "queued OperandStale > queued AwaitingTurn > draining > stopping-operands > applying OperatorWorking"
            " > verifying > verifying ResourcesMissing > verifying",
            {"amd.com/gpu": 64},
            id="AMD partition",
        ),
        pytest.param(
            MPS, "queued OperandStale > queued AwaitingTurn > draining > verifying", {"nvidia.com/gpu": 4}, id="MPS"
        ),
        pytest.param(
            RESERVED,
            "queued OperandStale > queued AwaitingTurn > draining > replacing-driver DriverStale > replacing-driver"
            " > verifying",
            {"nvidia.com/gpu": 1},
            id="NoExecute taint",
        ),
        pytest.param(
            inventory(a100(timeSlicing=4)), "updating OperandStale > updating", {"nvidia.com/gpu": 4}, id="time-slicing"
        ),
        pytest.param(inventory(a100(labels={"team": "research"})), "updating", {"nvidia.com/gpu": 1}, id="label"),
    ],
)
def test_the_way_of_an_idle_node(cluster, agent, text, way, resources):
    add_node(cluster, text)
    agent.sync(text)

    assert journey(agent) == [*way.split(" > "), "up-to-date"]
    assert (cluster.resources("n"), cluster.is_cordoned("n")) == (resources, False)
    assert cluster.annotations("n").keys() == {"gpugen/owned"}


GPU, AMD_GPU = {"limits": {"nvidia.com/gpu": "1"}}, {"limits": {"amd.com/gpu": "1"}}


@pytest.mark.parametrize(
    ("text", "pod", "reason"),
    [
        pytest.param(SLICED, GPU, "PodsRunning", id="GPU pod"),
        pytest.param(SLICED, {"limits": {"nvidia.com/mig-3g.40gb": "1"}}, "PodsRunning", id="MIG pod"),
        pytest.param(SLICED, {"initContainers": [{"resources": GPU}]}, "PodsRunning", id="init container"),
        pytest.param(SLICED, GPU | {"metadata": DAEMON}, "PodUnevictable", id="DaemonSet with a GPU"),
        pytest.param(SLICED, GPU | {"metadata": STATIC}, "PodUnevictable", id="static pod with a GPU"),
        pytest.param(SLICED, {}, None, id="CPU pod"),
        pytest.param(SLICED, {"limits": {"nvidia.com/gpu": "0"}}, None, id="no GPUs asked for"),
        pytest.param(SLICED, {"limits": {"nvidia.com/hostdev": "1"}}, None, id="network card"),
        pytest.param(
            SLICED,
            GPU
            | {
                "namespace": "nvidia-gpu-operator",
                "metadata": {"ownerReferences": [{"kind": "ClusterPolicy", "name": "p"}]},
            },
            None,
            id="NVIDIA's validator",
        ),
        pytest.param(MPS, GPU, "PodsRunning", id="MPS: GPU pod"),
        pytest.param(PARTITIONED, {}, "PodsRunning", id="AMD: CPU pod"),
        pytest.param(PARTITIONED, AMD_GPU | {"tolerations": TOLERANT}, "PodsRunning", id="AMD: tolerant GPU pod"),
        pytest.param(PARTITIONED, {"tolerations": TOLERANT}, None, id="AMD: tolerant CPU pod"),
        pytest.param(PARTITIONED, {"metadata": STATIC}, None, id="AMD: static pod"),
        pytest.param(PARTITIONED, {"metadata": DAEMON}, None, id="AMD: DaemonSet"),
        pytest.param(RESERVED, {}, "PodsRunning", id="taint: CPU pod"),
        pytest.param(RESERVED, {"tolerations": TOLERANT}, None, id="taint: tolerant CPU pod"),
        pytest.param(RESERVED, GPU | {"tolerations": TOLERANT}, "PodsRunning", id="taint: GPU pod under an old driver"),
    ],
)
def test_which_pods_hold_up_a_drain(cluster, agent, text, pod, reason):
    add_node(cluster, text)
    cluster.add_pod("pod", "n", **pod)
    agent.sync(text)

    decision = agent.run(reaches(f"draining {reason}" if reason else "up-to-date"), steps=20)

    assert [found.name for found in decision.nodes["n"].pods] == (["pod"] if reason else [])
    assert actions(decision) == []


def test_a_refused_eviction_is_tried_again_after_a_pause_and_a_leaving_pod_is_left_alone(cluster, agent):
    cluster.add_nvidia_node("n")
    for name, metadata in {"free": None, "guarded": None, "static": STATIC}.items():
        cluster.add_gpu_pod(name, "n", metadata=metadata)
    cluster.guarded.add("guarded")
    agent.sync(EVICTING)
    first = agent.run(reaches("draining"))
    agent.apply(first.actions)

    assert actions(first) == ["evict free", "evict guarded"]
    assert actions(agent.decide()) == []

    cluster.finish_pod("static")
    cluster.advance(5)
    assert (states(agent.decide()), actions(agent.decide())) == ({"n": "draining EvictionRefused"}, ["evict guarded"])


def busy(cluster, host):
    cluster.add_gpu_pod("job", "n")


def failing(cluster, host):
    host.fails = True


def short_of_devices(cluster, host):
    host.missing_devices = 1


def healthy(cluster, host):
    pass


@pytest.mark.parametrize(
    ("text", "trouble", "waiting", "event", "then", "stays_cordoned"),
    [
        (SLICED, busy, "draining PodsRunning", "GpuDrainTimedOut", "deferred Deferred", False),
        (SLICED, healthy, "applying OperatorWorking", "GpuChangeFailed", "failed TimedOut", True),
        (SLICED, short_of_devices, "verifying ResourcesMissing", "GpuChangeFailed", "failed TimedOut", True),
        (PARTITIONED, healthy, "applying OperatorWorking", "GpuChangeFailed", "failed TimedOut", True),
    ],
)
def test_a_wait_ends_at_the_timeout(cluster, agent, text, trouble, waiting, event, then, stays_cordoned):
    host = add_node(cluster, text)
    trouble(cluster, host)
    agent.sync(text)
    since = agent.run(reaches(waiting)).nodes["n"].since
    host.is_stalled = True

    cluster.advance(HOUR - (cluster.now - since).total_seconds())
    assert (states(agent.decide()), actions(agent.decide())) == ({"n": waiting}, [])

    cluster.advance(1)
    assert actions(agent.step()) == [f"n: {event}"]
    assert (states(agent.decide()), agent.decide().requeue_at) == ({"n": then}, None)
    assert cluster.is_cordoned("n") is stays_cordoned


def test_amds_taint_comes_off_a_node_whose_operands_never_stop(cluster, agent):
    cluster.add_amd_node("n")
    agent.sync(PARTITIONED)
    agent.apply(agent.run(reaches("draining")).actions)

    assert (states(agent.decide()), cluster.taints("n")) == (
        {"n": "stopping-operands OperandsStopping"},
        ["gpugen/outdated:PreferNoSchedule", "amd-dcm=up:NoExecute"],
    )

    cluster.now = cluster.now.replace(hour=23)  # with no turn for the kubelet
    agent.step()
    assert (agent.events[-1], cluster.is_cordoned("n")) == (("n", "GpuDrainTimedOut"), False)
    assert cluster.taints("n") == ["gpugen/outdated:PreferNoSchedule", "gpugen/deferred:PreferNoSchedule"]


def test_only_one_driver_pod_is_evicted_and_its_successor_must_be_ready(cluster, agent):
    host = cluster.add_nvidia_node("n")
    driver = "nvidia-driver-daemonset-n"
    agent.sync(RESERVED)
    agent.apply(agent.run(reaches("replacing-driver")).actions)
    host.is_stalled = True
    cluster.advance()
    cluster.add_pod(driver, "n", namespace=host.namespace, metadata=DAEMON)

    assert (states(agent.decide()), actions(agent.decide())) == ({"n": "replacing-driver DriverStale"}, [])

    cluster.finish_pod(driver)
    agent.step()
    assert (states(agent.decide()), agent.evicted) == ({"n": "verifying DriverStale"}, [driver])


@pytest.mark.parametrize(
    ("text", "relief", "then"),
    [
        pytest.param(SLICED, lambda cluster, agent: cluster.finish_pod("job"), ["n: GpuDrainStarted"], id="idle"),
        pytest.param(SLICED, lambda cluster, agent: cluster.guarded.clear(), [], id="no eviction"),
        pytest.param(SLICED, lambda cluster, agent: agent.sync(HALVED), ["n: GpuDrainStarted"], id="another change"),
        pytest.param(EVICTING, lambda cluster, agent: None, ["try job"], id="still guarded"),
        pytest.param(
            EVICTING, lambda cluster, agent: cluster.guarded.clear(), ["try job", "n: GpuDrainStarted"], id="unguarded"
        ),
    ],
)
def test_when_a_deferred_node_is_tried_again(cluster, agent, text, relief, then):
    busy(cluster, cluster.add_nvidia_node("n"))
    cluster.guarded.add("job")
    agent.sync(text)
    agent.run(reaches("deferred"), seconds=HOUR)

    relief(cluster, agent)

    taken = actions(agent.step(1))
    assert taken + (actions(agent.decide()) if taken == ["try job"] else []) == then


def test_a_deferred_node_that_no_longer_needs_a_drain_loses_its_record(cluster, agent):
    busy(cluster, cluster.add_nvidia_node("n"))
    agent.sync(SLICED)
    agent.run(reaches("deferred"), seconds=HOUR)

    agent.sync(EMPTY)

    assert (states(agent.run()), cluster.annotations("n")) == ({}, {})


@pytest.mark.parametrize(("text", "patience"), [(SLICED, 0), (PARTITIONED, 35 * 60)])
def test_a_failure_counts_once_the_operator_has_had_its_retries_and_a_repair_ends_it(cluster, agent, text, patience):
    host = add_node(cluster, text)
    host.fails = True
    agent.sync(text)

    failed = agent.run(reaches("failed OperatorFailed"), seconds=5, steps=500)

    assert max(patience, 30) <= (cluster.now - failed.nodes["n"].since).total_seconds() <= max(patience, 35)
    assert [problem.code for problem in agent.run().problems] == ["OperatorFailed"]

    host.fails = False
    host.retry()
    cluster.settle()

    assert (states(agent.run()), cluster.is_cordoned("n")) == ({"n": "up-to-date"}, False)
    assert [reason for _, reason in agent.events][-2:] == ["GpuChangeFailed", "GpuChangeDone"]


WHOLE_AMD = inventory(mi300x(partition="SPX/NPS1"))


@pytest.mark.parametrize(
    ("text", "trouble", "at", "revert", "first", "layout"),
    [
        (SLICED, busy, "draining", HALVED, "draining Superseded", "all-3g.40gb"),
        (SLICED, busy, "draining", EMPTY, "draining Superseded", "all-3g.40gb"),
        (SLICED, healthy, "applying", HALVED, "applying OperatorFinishing", "all-3g.40gb"),
        (SLICED, healthy, "applying", EMPTY, "applying OperatorWorking", "all-1g.10gb"),
        (SLICED, healthy, "up-to-date", HALVED, "queued AwaitingTurn", "all-3g.40gb"),
        (SLICED, healthy, "up-to-date", EMPTY, "updating", "all-1g.10gb"),
        (SLICED, failing, "failed", HALVED, "draining-again", "all-3g.40gb"),
        (SLICED, failing, "failed", EMPTY, "draining-again", "all-3g.40gb"),
        (PARTITIONED, healthy, "stopping-operands", EMPTY, "stopping-operands Superseded", None),
        (PARTITIONED, healthy, "applying", WHOLE_AMD, "applying OperatorFinishing", "spx-nps1-8"),
        (PARTITIONED, failing, "failed", EMPTY, "draining-again", "spx-nps1-8"),
    ],
    ids=lambda value: {SLICED: "MIG", PARTITIONED: "AMD", EMPTY: "no pool", HALVED: "back", WHOLE_AMD: "back"}.get(
        value
    ),
)
def test_a_revert_at_each_stage(cluster, agent, text, trouble, at, revert, first, layout):
    trouble(cluster, cluster.add_nvidia_node("n", mig="all-3g.40gb") if text == SLICED else cluster.add_amd_node("n"))
    agent.sync(text)
    agent.run(None if at == "failed" else reaches(at), steps=300)

    agent.sync(revert)

    assert states(agent.decide()) == {"n": first}
    assert states(agent.run()) == ({} if revert == EMPTY else {"n": "up-to-date"})
    assert cluster.labels("n").get(MIG if text == SLICED else PROFILE) == layout
    assert (cluster.is_cordoned("n"), cluster.taints("n")) == (False, [])


@pytest.mark.parametrize(
    ("text", "label", "verdict"), [(SLICED, MIG_STATE, "success"), (PARTITIONED, PROFILE_STATE, "success")]
)
def test_the_last_layouts_verdict_is_cleared_and_an_early_one_is_not_enough(cluster, agent, text, label, verdict):
    host = add_node(cluster, text, labels={label: verdict})
    agent.sync(text)
    relabel = agent.run(lambda decision: "n: GpuChangeStarted" in actions(decision))
    host.is_stalled = True

    agent.apply(relabel.actions)
    assert label not in cluster.labels("n")

    cluster.label("n", {label: verdict})
    agent.step()
    assert states(agent.decide()) == {"n": "verifying ResourcesMissing"}


def test_mps_must_be_seen_to_start_even_where_the_counts_are_right(cluster, agent):
    host = cluster.add_nvidia_node("n")
    agent.sync(inventory(a100(timeSlicing=4)))
    agent.run()
    agent.sync(MPS)
    agent.run(reaches("draining"))
    host.is_stalled = True

    agent.step()

    assert states(agent.decide()) == {"n": "verifying MpsChanging"}


def cordon_anew(cluster):
    cluster.cordon("n", False)
    cluster.cordon("n")


@pytest.mark.parametrize(
    ("before", "meanwhile", "is_restored", "stays"),
    [
        pytest.param(True, lambda cluster: None, False, True, id="from before"),
        pytest.param(False, cordon_anew, False, True, id="set anew"),
        pytest.param(
            False, lambda cluster: cluster.annotate("n", {"gpugen/keep-cordoned": ""}), False, True, id="kept"
        ),
        pytest.param(False, lambda cluster: cluster.cordon("n", False), True, False, id="lifted"),
        pytest.param(True, lambda cluster: cluster.cordon("n", False), True, False, id="from before, and lifted"),
    ],
)
def test_whose_cordon_it_is(cluster, agent, before, meanwhile, is_restored, stays):
    cluster.add_nvidia_node("n", cordoned=before)
    agent.sync(SLICED)
    agent.run(reaches("applying"))

    meanwhile(cluster)

    assert states(agent.run()) == {"n": "up-to-date"}
    assert (("n", "GpuCordonRestored") in agent.events, cluster.is_cordoned("n")) == (is_restored, stays)


def test_an_edit_made_during_the_change_is_on_the_node_before_it_is_uncordoned(cluster, agent):
    cluster.add_nvidia_node("n")
    agent.sync(SLICED)
    agent.run(reaches("applying"))

    agent.sync(inventory(a100(mig="all-1g.10gb", timeSlicing=2)))
    agent.run(lambda decision: not cluster.is_cordoned("n"))

    assert (cluster.resources("n"), cluster.watcher.cordoned) == ({"nvidia.com/gpu": 14}, ["n"])


@pytest.mark.parametrize(
    ("labels", "state", "steps"),
    [
        ({UPGRADE: "drain-required"}, "draining DriverUpgrade", []),
        ({"nvidia.com/gpu.count": "2"}, "blocked WrongHardware", ["n: GpuDrainAbandoned"]),
    ],
)
def test_an_empty_node_is_looked_at_again_before_it_is_relabelled(cluster, agent, labels, state, steps):
    cluster.add_nvidia_node("n")
    agent.sync(SLICED)
    agent.run(reaches("draining"))

    cluster.label("n", labels)

    assert (states(agent.decide()), actions(agent.decide())) == ({"n": state}, steps)

"""An edit of an operator's object restarts operands on every node. It is refused where that would do harm."""

import json

import pytest

from tests.core.builders import MIG, PROFILE, SHARING, a100, inventory, mi300x, own_file, refusals, states
from tests.memory.cluster import merged

TAINT = {"taints": ["new:NoSchedule"]}
CUSTOM = {"mig": {"2g.20gb": 2}}
UPGRADES = {"upgradePolicy": {"autoUpgrade": True}}
HOST_DRIVER = {"enabled": False}
MPS = {"sharing": {"mps": {"resources": [{"name": "nvidia.com/gpu", "replicas": 4}]}}}
SPLIT = [{"count": 4, "mode": "CPX/NPS1"}, {"count": 4, "mode": "SPX/NPS1"}]


def finishes(agent):
    decision = agent.run()
    return (refusals(decision), decision.state) == ([], "done")


def slice_by_hand(cluster, name):
    """As with nvidia-smi, which leaves mig-manager's labels as they were."""
    host = cluster.hosts[name]
    host.layout = host.meaning("all-1g.10gb")
    cluster.settle()


def pause(cluster):
    cluster.patch("ConfigMap", "gpugen-state", {"metadata": {"annotations": {"gpugen/paused": ""}}}, "gpugen")


@pytest.mark.parametrize("edit", [CUSTOM, TAINT], ids=["a new file", "a toleration"])
@pytest.mark.parametrize("label", ["all-disabled", "all-3g.40gb"])
@pytest.mark.parametrize("is_busy", [True, False])
def test_mig_manager_is_not_restarted_on_a_node_that_was_sliced_by_hand(cluster, agent, edit, label, is_busy):
    cluster.edit_cluster_policy({"driver": HOST_DRIVER})
    cluster.add_nvidia_node("n")
    cluster.add_nvidia_node("theirs", mig=label)
    slice_by_hand(cluster, "theirs")
    if is_busy:
        cluster.add_gpu_pod("job", "theirs")
    agent.sync(inventory(a100(**edit)))

    [refusal] = agent.run().refusals

    assert refusal.code == "ConfigRedefined"
    assert "node theirs" in refusal.message
    cluster.label("theirs", {MIG: "all-1g.10gb"})
    cluster.settle()
    assert finishes(agent)
    assert cluster.resources("theirs") == {"nvidia.com/gpu": 7}


def test_a_pools_node_that_was_sliced_by_hand_is_offered_only_cures_that_let_it_finish(cluster, agent):
    cluster.add_nvidia_node("n", mig="all-disabled")
    slice_by_hand(cluster, "n")
    agent.sync(inventory(a100(**CUSTOM)))

    [refusal] = agent.run().refusals

    assert "(n shows all-1g.10gb)" in refusal.cure
    assert "mig-manager=false" not in refusal.cure
    cluster.label("n", {MIG: "all-1g.10gb"})
    cluster.settle()
    assert finishes(agent)


def test_a_node_sliced_by_hand_can_be_kept_from_mig_manager_as_the_refusal_says(cluster, agent):
    cluster.add_nvidia_node("n")
    cluster.add_nvidia_node("theirs", mig="all-disabled")
    slice_by_hand(cluster, "theirs")
    agent.sync(inventory(a100(**CUSTOM)))
    assert "nvidia.com/gpu.deploy.mig-manager=false" in agent.decide().refusals[0].message

    cluster.label("theirs", {"nvidia.com/gpu.deploy.mig-manager": "false"})

    assert refusals(agent.decide()) == []


def test_a_busy_node_without_discovery_labels_is_not_taken_to_have_the_layout_that_it_names(cluster, agent):
    cluster.add_nvidia_node("n")
    cluster.add_nvidia_node("theirs", mig="all-disabled")
    cluster.add_gpu_pod("job", "theirs")
    cluster.label("theirs", {"nvidia.com/gpu.product": None})
    agent.sync(inventory(a100(**CUSTOM)))
    assert refusals(agent.decide()) == ["RetryUnderPod"]

    cluster.settle()

    assert finishes(agent)


def test_the_old_mig_file_comes_back_only_once_that_clears_no_slices(cluster, agent):
    cluster.add_nvidia_node("n")
    cluster.add_nvidia_node("theirs", mig="all-disabled")
    agent.sync(inventory(a100(**CUSTOM)))
    agent.run()
    slice_by_hand(cluster, "theirs")

    agent.sync(inventory(a100()))

    assert finishes(agent)
    assert cluster.resources("theirs") == {"nvidia.com/gpu": 7}
    cluster.hosts["theirs"].retry()
    cluster.settle()
    assert finishes(agent)
    assert cluster.cluster_policy()["spec"]["migManager"]["config"]["name"] == "default-mig-parted-config"


def test_amds_config_manager_is_not_restarted_on_a_node_that_was_partitioned_by_hand(cluster, agent):
    cluster.edit_device_config({"driver": {"enable": False}})
    cluster.edit_device_config({"devicePlugin": {"nodeLabellerArguments": ["compute-memory-partition"]}})
    cluster.add_amd_node("n")
    agent.sync(inventory(mi300x(partition="SPX/NPS1")))
    agent.run()
    host = cluster.add_amd_node("theirs", labels={PROFILE: "spx-nps1-8"})
    host.retry()
    cluster.settle()
    host.layout = (("CPX", "NPS4"),) * 8
    cluster.settle()

    agent.sync(inventory(mi300x(partition="SPX/NPS1", **TAINT)))

    assert refusals(agent.run()) == ["ConfigRedefined"]
    assert cluster.resources("theirs") == {"amd.com/gpu": 64}


@pytest.mark.parametrize(
    ("spec", "labels", "refused"),
    [
        ({"driver": UPGRADES}, {}, ["DriverRestart"]),
        ({"driver": UPGRADES}, {"nvidia.com/gpu.deploy.driver": "paused-for-driver-upgrade"}, ["DriverRestart"]),
        ({"driver": UPGRADES}, {"nvidia.com/gpu.deploy.driver": "pre-installed"}, []),
        ({"driver": {"upgradePolicy": {"autoUpgrade": False}}}, {}, []),
        ({"driver": {"upgradePolicy": None}}, {}, []),
        ({"driver": UPGRADES | HOST_DRIVER}, {}, []),
        ({"driver": UPGRADES, "sandboxWorkloads": {"enabled": True}}, {}, []),
    ],
)
def test_a_toleration_is_refused_only_where_the_driver_restarts(cluster, agent, spec, labels, refused):
    cluster.edit_cluster_policy(spec)
    cluster.add_nvidia_node("n", labels=labels)
    cluster.add_gpu_pod("job", "n")
    agent.sync(inventory(a100(**TAINT)))

    assert refusals(agent.run()) == refused
    assert cluster.taints("n") == ([] if refused else TAINT["taints"])


@pytest.mark.parametrize(("enable", "refused"), [(True, ["DriverRestart"]), (False, [])])
def test_a_toleration_is_refused_only_if_amds_operator_runs_the_driver(cluster, agent, enable, refused):
    cluster.edit_device_config({"driver": {"enable": enable}})
    cluster.add_amd_node("n")
    cluster.add_gpu_pod("job", "n")
    agent.sync(inventory(mi300x(**TAINT)))

    assert refusals(agent.run()) == refused


def test_nvidias_labels_do_not_keep_amds_driver_from_restarting(cluster, agent):
    cluster.edit_device_config({"driver": {"enable": True}})
    cluster.add_amd_node("n", labels={"nvidia.com/gpu.deploy.operands": "false"})
    cluster.add_gpu_pod("job", "n")
    agent.sync(inventory(mi300x(**TAINT)))

    assert refusals(agent.decide()) == ["DriverRestart"]


def add_busy_mps_node(cluster, name):
    own_file(cluster, "devicePlugin", {"quarters": MPS})
    cluster.add_nvidia_node(name, labels={SHARING: "quarters"})
    cluster.add_gpu_pod("job", name)


@pytest.mark.parametrize("is_paused", [True, False])
def test_the_sharing_file_is_not_replaced_under_mps_pods(cluster, agent, is_paused):
    add_busy_mps_node(cluster, "n")
    if is_paused:
        pause(cluster)
    policy = cluster.cluster_policy()
    agent.sync(inventory(a100(mps=4, configAliases=["quarters"])))

    [refusal] = agent.run().refusals

    assert (refusal.code, cluster.cluster_policy()) == ("MpsRestart", policy)
    assert "default/job on n" in refusal.message
    cluster.finish_pod("job")
    assert states(agent.run()) == {"n": "up-to-date"}


def test_a_node_without_discovery_labels_may_run_mps(cluster, agent):
    cluster.edit_cluster_policy({"driver": HOST_DRIVER})
    cluster.add_nvidia_node("n")
    add_busy_mps_node(cluster, "theirs")
    discovered = ("gpu.product", "mps.capable", "gpu.sharing-strategy")
    cluster.label("theirs", {f"nvidia.com/{name}": None for name in discovered})
    agent.sync(inventory(a100(**TAINT)))

    assert "MpsRestart" in refusals(agent.decide())


def test_the_old_sharing_file_comes_back_only_once_the_mps_pods_have_finished(cluster, agent):
    add_busy_mps_node(cluster, "n")
    cluster.finish_pod("job")
    agent.sync(inventory(a100(mps=4, configAliases=["quarters"])))
    agent.run()
    pause(cluster)
    cluster.label("n", {SHARING: "quarters"})
    cluster.annotate("n", {"gpugen/owned": None})
    cluster.add_gpu_pod("job", "n")
    agent.sync(inventory())

    def file_after_a_run():
        assert refusals(agent.run()) == []
        return cluster.cluster_policy()["spec"]["devicePlugin"]["config"]["name"]

    assert file_after_a_run() == "gpugen-sharing-config"
    cluster.finish_pod("job")
    assert file_after_a_run() == "team-devicePlugin"


@pytest.mark.parametrize(
    ("text", "refused"),
    [
        (inventory(a100(**TAINT)), ["MpsRestart"]),
        (inventory(a100(**TAINT), rollout={"allowDriverRestart": True}), []),
        (inventory(a100(), nvidia={"migStrategy": "single"}), ["MpsRestart"]),
    ],
)
def test_mps_pods_outside_the_pools_count_too(cluster, agent, text, refused):
    cluster.edit_cluster_policy({"driver": HOST_DRIVER, "mig": {"strategy": "none"}})
    cluster.add_nvidia_node("n")
    add_busy_mps_node(cluster, "theirs")
    agent.sync(text)

    assert refusals(agent.decide()) == refused


SLICED, PARTITIONED = a100(mig="all-1g.10gb"), mi300x(partition="CPX/NPS1")
MIXED, SINGLE = ({"nvidia": {"migStrategy": name}} for name in ("mixed", "single"))
BALANCED = inventory(SLICED, a100("m", mig="all-balanced"), **MIXED)


@pytest.mark.parametrize("is_finished", [True, False])
@pytest.mark.parametrize(
    ("before", "commit", "first_layout"),
    [
        pytest.param(inventory(SLICED), BALANCED, {}, id="unstated"),
        pytest.param(inventory(SLICED, **SINGLE), BALANCED, {"mig": "all-3g.40gb"}, id="stated, and sliced before"),
        pytest.param(
            inventory(PARTITIONED),
            inventory(PARTITIONED, mi300x("m", partition=SPLIT), amd={"resourceNaming": "mixed"}),
            {},
            id="AMD",
        ),
    ],
)
def test_the_revert_of_a_mixed_pool_takes_its_nodes_back_and_then_sets_single(
    cluster, agent, before, commit, first_layout, is_finished
):
    add_node = cluster.add_amd_node if "MI300X" in before else cluster.add_nvidia_node
    add_node("n")
    add_node("m", **first_layout)
    agent.sync(before)
    agent.run()
    offered = {name: cluster.resources(name) for name in "nm"}
    agent.sync(commit)
    agent.run(None if is_finished else lambda _: ("m", "GpuChangeStarted") in agent.events)

    agent.sync(before)

    assert finishes(agent)
    cluster.settle()
    assert {name: cluster.resources(name) for name in "nm"} == offered
    assert (cluster.is_cordoned("m"), cluster.annotations("m")) == (False, {})


def test_that_revert_waits_for_a_pause_and_for_the_pods(cluster, agent):
    cluster.add_amd_node("n")
    cluster.add_amd_node("m", gpus=4)
    split = mi300x("m", partition=[mode | {"count": 2} for mode in SPLIT]) | {"gpusPerNode": 4}
    agent.sync(inventory(PARTITIONED, split, amd={"resourceNaming": "mixed"}))
    agent.run()
    cluster.add_gpu_pod("job", "m")
    pause(cluster)
    agent.sync(inventory(PARTITIONED))
    assert states(agent.run())["m"] == "queued Paused"

    cluster.patch("ConfigMap", "gpugen-state", {"metadata": {"annotations": None}}, "gpugen")
    agent.run(lambda decision: states(decision)["m"] == "draining PodsRunning")
    cluster.finish_pod("job")

    assert finishes(agent)
    assert cluster.resources("m") == {"amd.com/gpu": 4}


def test_a_layout_from_before_gpugen_is_not_given_up_for_a_strategy(cluster, agent):
    cluster.edit_cluster_policy({"mig": {"strategy": "mixed"}})
    cluster.add_nvidia_node("n")
    cluster.add_nvidia_node("m", mig="all-balanced")
    agent.sync(BALANCED)
    agent.run()

    agent.sync(inventory(SLICED, **SINGLE))

    assert refusals(agent.run()) == ["StrategyUnsafe"]


@pytest.fixture
def plans(gpugen, write, cluster, agent):
    """Sync one inventory, and return what `plan --base` and `plan --from` say of another."""

    def plans(before, after, busy=()):
        agent.sync(before)
        agent.run()
        for node in busy:
            cluster.add_gpu_pod(f"job-{node}", node)
        created = {"metadata": {"creationTimestamp": cluster.now.isoformat()}}
        pods = [merged(pod, created) for name in busy for pod in cluster.pods[name].values()]
        policy = cluster.cluster_policy() | {"apiVersion": "nvidia.com/v1"}
        config_maps = [obj for obj in cluster.objects.values() if obj["kind"] == "ConfigMap"]
        items = [*cluster.nodes.values(), policy, *config_maps, *pods]
        dump = json.dumps({"apiVersion": "v1", "kind": "List", "items": items})
        write({"old/c.yaml": f"version: 1\n{before}", "inventories/c.yaml": f"version: 1\n{after}", "dump.json": dump})
        sources = (("--base", "old"), ("inventories/c.yaml", "--from", "dump.json"))
        results = [gpugen("plan", *source, "--format", "json") for source in sources]
        assert all(result.stdout for result in results), [result.stderr for result in results]
        return [json.loads(result.stdout) for result in results]

    return plans


def test_both_plans_show_the_drain_of_a_reverted_mixed_pool(cluster, plans):
    cluster.add_nvidia_node("n")
    cluster.add_nvidia_node("m")

    for plan in plans(BALANCED, inventory(SLICED)):
        assert [change["nodes"] for change in plan["changes"] if change["drain"]] == [["m"]]
        assert any("mixed -> single" in change["summary"] for change in plan["changes"])
        assert not plan.get("refusals")
        assert "not drained" not in json.dumps(plan)


def test_both_plans_show_that_a_new_sharing_file_restarts_mps(cluster, plans):
    add_busy_mps_node(cluster, "n")
    cluster.finish_pod("job-n")

    from_git, from_dump = plans(inventory(a100()), inventory(a100(mps=4, configAliases=["quarters"])), busy=["n"])

    assert "refuses this while MPS pods run" in json.dumps(from_git)
    assert [refusal["reason"] for refusal in from_dump["refusals"]] == ["MpsRestart"]


def test_a_plan_does_not_say_that_a_host_driver_restarts(cluster, plans):
    cluster.edit_cluster_policy({"driver": HOST_DRIVER})
    cluster.add_nvidia_node("n")

    _, plan = plans(inventory(a100()), inventory(a100(**TAINT)), busy=["n"])

    assert plan["refusals"] == []
    assert not any(change["disruptive"] for change in plan["changes"])
    assert any("but the driver" in change["summary"] for change in plan["changes"])

"""Today's agent takes over from each release, at every moment of a rollout, and repeats none of its work."""

import json

import pytest

from tests.harness import seed
from tests.harness.objects import dig, identity
from tests.harness.simulators import nvidia
from tests.memory import MemoryCluster
from tests.memory.cluster import merged

from .releases import moments, upgraded

UNDER_WAY = ("tainted", "replacing-driver", "applying", "settling", "resharing")
FINISHED = ("shared-objects", "new-machine", "edited-machine")
WHOLE = {"nvidia": {"nvidia.com/gpu": 1}, "amd": {"amd.com/gpu": 8}}


def at(*phases):
    names = [name for name in moments() if name.rpartition("/")[2] in phases]
    assert {name.rpartition("/")[2] for name in names} == set(phases)
    return pytest.mark.parametrize("name", names)


def wanted_resources(name):
    _, vendor, phase = name.split("/")
    if vendor == "amd":
        return {"amd.com/gpu": 64}
    return {"nvidia.com/gpu": {"resharing": 2, "replacing-driver": 1}.get(phase, 3)}


def states(decision):
    return {name: str(status.state) for name, status in decision.nodes.items()}


def settings(objects):
    """Return what the operators and the scheduler read, a change to which can restart their pods."""
    theirs = (obj for obj in objects if obj["metadata"].get("namespace") != "gpugen")
    return {identity(obj): (obj.get("spec"), obj.get("data")) for obj in theirs}


def assert_finishes(name, cluster, agent, *, drained):
    """Run to the end, which must cordon only these nodes, and leave the operators' settings as they were stored."""
    assert agent.run().state == "done"
    cluster.watcher.check()
    assert cluster.watcher.cordoned == drained
    assert [node for node, event in agent.events if event == "GpuDrainStarted"] == drained
    assert settings(moments()[name]["objects"]).items() <= settings(cluster.objects.values()).items()
    for node in cluster.nodes:
        assert cluster.resources(node) == wanted_resources(name)
        assert not cluster.is_cordoned(node)
        assert cluster.taints(node) == ["team=ml:NoExecute"] * name.endswith("replacing-driver")


@at("draining")
def test_a_drain_goes_on_waiting_and_then_finishes(name):
    cluster, agent = upgraded(name)
    for _ in range(6):
        assert states(agent.step()) == {"n1": "draining", "n2": "queued"}
    cluster.finish_pod("job-1")
    cluster.finish_pod("job-2")
    assert_finishes(name, cluster, agent, drained=["n2"])


@at("draining")
def test_a_drain_keeps_the_time_that_it_is_known_to_have_waited(name):
    cluster, agent = upgraded(name)
    upgrade = cluster.now
    agent.run(lambda decision: states(decision)["n1"] == "deferred")
    waited = (cluster.now - upgrade).total_seconds() / 60
    # 3 of the 10 minutes had passed. Only watched time counts, and 0.1 kept no record of that.
    assert waited == pytest.approx(10 if name.startswith("0.1") else 7, abs=0.5)


@at(*UNDER_WAY)
def test_a_change_under_way_finishes_without_a_second_drain(name):
    assert_finishes(name, *upgraded(name), drained=["n2"])


@at("replacing-driver")
def test_a_driver_that_has_been_replaced_is_not_restarted_again(name):
    cluster, agent = upgraded(name)
    cluster.finish_pod(f"{nvidia.DRIVER}-n1")
    cluster.settle()
    assert_finishes(name, cluster, agent, drained=["n2"])
    assert agent.evicted == [f"{nvidia.DRIVER}-n2"]


@at("failed")
def test_a_failed_node_halts_its_pool_until_it_is_repaired(name):
    cluster, agent = upgraded(name)
    assert states(agent.run()) == {"n1": "failed", "n2": "queued"}
    assert cluster.is_cordoned("n1")
    cluster.hosts["n1"].retry()
    cluster.settle()
    assert_finishes(name, cluster, agent, drained=["n2"])


@at("failed")
def test_a_failed_node_goes_back_to_its_earlier_layout_when_its_pool_is_removed(name):
    cluster, agent = upgraded(name)
    agent.sync("pools: {}")
    assert agent.run().state == "done"
    assert (cluster.is_cordoned("n1"), cluster.taints("n1"), cluster.labels("n1")["team"]) == (False, [], "ops")
    label = cluster.hosts["n1"].label
    assert cluster.labels("n1").get(label) in ("all-disabled", "spx-nps1-8")
    assert cluster.resources("n1") == WHOLE[name.split("/")[1]]


@at("deferred")
def test_a_deferred_node_is_left_open_until_it_is_idle(name):
    cluster, agent = upgraded(name)
    cluster.finish_pod("job-2")
    assert states(agent.run()) == {"n1": "deferred", "n2": "up-to-date"}
    cluster.finish_pod("job-1")
    assert_finishes(name, cluster, agent, drained=["n2", "n1"])


@at("soaking")
def test_a_soak_lasts_until_it_is_resumed(name):
    cluster, agent = upgraded(name)
    assert agent.run().nodes["n2"].reason.code == "Soaking"
    cluster.advance(60)
    resumed = {"metadata": {"annotations": {"gpugen/resumed": cluster.now.isoformat()}}}
    cluster.patch("ConfigMap", "gpugen-state", resumed, "gpugen")
    assert_finishes(name, cluster, agent, drained=["n2"])


@at(*FINISHED)
def test_a_finished_cluster_is_not_disturbed(name):
    cluster, agent = upgraded(name)
    for node in cluster.nodes:
        cluster.add_gpu_pod(f"job-{node}", node)

    def seen():
        nodes = {node: (cluster.labels(node), cluster.taints(node), dict(cluster.pods[node])) for node in cluster.nodes}
        return nodes, settings(cluster.objects.values())

    before = seen()
    assert agent.run_job() == 0
    assert agent.decide().state == "done"
    assert (seen(), cluster.watcher.cordoned) == (before, [])


@at("shared-objects")
def test_all_that_a_release_wrote_can_be_undone(name):
    cluster, agent = upgraded(name)
    agent.sync("pools: {}")
    assert agent.run_job() == 0
    for node in cluster.nodes:
        assert (cluster.labels(node)["team"], cluster.taints(node), cluster.annotations(node)) == ("ops", [], {})
        assert not {"gpugen/pool", "nvidia.com/device-plugin.config"} & cluster.labels(node).keys()
    policy = cluster.cluster_policy()["spec"]
    assert policy["dcgmExporter"] == seed.plain_cluster_policy()["spec"]["dcgmExporter"]
    assert cluster.find("Console", "cluster")["spec"]["plugins"] == seed.CONSOLE_PLUGINS
    scheduler = cluster.find("ConfigMap", seed.SCHEDULER, seed.SCHEDULER_NAMESPACE)
    assert scheduler["data"] == {"scheduler.yaml": seed.SCHEDULER_SETTINGS}


@at("new-machine", "edited-machine")
def test_a_machine_and_its_set_give_up_what_a_release_put_there(name):
    cluster, agent = upgraded(name)
    untouched = MemoryCluster()
    untouched.add_machine_set("gpu")
    agent.sync("pools: {}")
    assert agent.run().state == "done"
    assert cluster.template("gpu") == untouched.template("gpu")
    [node] = cluster.nodes
    assert not {"gpugen/pool", "team"} & {
        *cluster.labels(node),
        *dig(cluster.machine(node), "spec", "metadata", "labels"),
    }
    assert cluster.taints(node) == []


@pytest.mark.parametrize("name", moments())
def test_a_plan_against_the_cluster_reads_every_record(name, inventory, write, gpugen):
    cluster, _ = upgraded(name)
    created = {"metadata": {"creationTimestamp": cluster.now.isoformat()}}
    pods = [merged(pod, created) for pods in cluster.pods.values() for pod in pods.values()]
    objects = [*cluster.nodes.values(), *cluster.objects.values(), *pods]
    write({"dump.json": json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})})
    inventory(moments()[name]["inventory"])
    result = gpugen("plan", "inventories/test.yaml", "--from", "dump.json", "--format", "json")
    assert result.exit_code == 0, result.stderr
    assert not any(code in result.stdout for code in ("RecordDamaged", "RecordTooNew", "ConfigDamaged"))
    changes = json.loads(result.stdout)["changes"]
    disrupted = {node for change in changes if change["kind"] == "disruptive" for node in change["nodes"]}
    assert disrupted - {"n1"} == (set() if name.endswith(FINISHED) else {"n2"})
    assert "n1" not in disrupted or not name.endswith((*FINISHED, "soaking"))

"""A driver for each pool, on an operator that is switched to NVIDIADrivers."""

from datetime import timedelta

import pytest

from tests.harness.objects import name_of
from tests.harness.simulators import nvidia
from tests.harness.simulators.drivers import OWNER, VERSION, DriverOperator, nvidia_driver
from tests.memory.agent import rendered
from tests.memory.drivers import DriverHost
from tests.overlay import documents

from .builders import MIG, MIG_STATE, a100, actions, inventory, journey, reaches, refusals, states

LABEL = "gpugen/driver"
DEFAULT, OLD, NEW, BAD = "580.95.05", "580.105.08", "595.91.07", "595.91.70"
DONE = ["GpuDrainStarted", "GpuChangeStarted", "GpuChangeDone"]


def v100(*nodes, **keys):
    return a100(*nodes, **keys) | {"gpu": "V100-32GB"}


class Drivers:
    def __init__(self, cluster, agent):
        self.cluster, self.agent, self.operator = cluster, agent, DriverOperator()
        cluster.edit_cluster_policy({"driver": {"useNvidiaDriverCRD": True}})
        cluster.create(nvidia_driver())

    def add(self, *names, model="A100-80GB", mig=None, **options):
        for name in names or ["n"]:
            host = self.cluster._add(DriverHost(self.cluster, self.operator, name, model, config=mig), **options)
        self.cluster.settle()
        return host

    def sync(self, *pools, **sections):
        """Apply the overlay's NVIDIADrivers, and prune none."""
        text = inventory(*pools, **sections)
        for path, content in rendered(text).items():
            if path.startswith("drivers/"):
                self.cluster.create(*documents(content))
        self.agent.sync(text)

    def roll_out(self, *pools, **sections):
        self.sync(*pools, **sections)
        return self.agent.run(seconds=30)

    def versions(self):
        return [host.version for host in self.cluster.hosts.values()]

    def events(self, node="n"):
        return [reason for name, reason in self.agent.events if name == node and reason in DONE]


@pytest.fixture
def drivers(cluster, agent):
    return Drivers(cluster, agent)


def test_a_node_is_drained_and_comes_back_once_it_runs_the_version(drivers, cluster, agent):
    drivers.add()
    cluster.add_gpu_pod("job", "n")
    drivers.sync(a100(driver=NEW), rollout={"busyNodes": "evict"})
    assert str(agent.decide().nodes["n"].target.change) == f"driver {NEW}"
    assert "verifying DriverLoading" in journey(agent)
    assert (drivers.versions(), drivers.events(), agent.evicted) == ([NEW], DONE, ["job"])
    assert cluster.labels("n")[OWNER] == f"gpugen-{cluster.labels('n')[LABEL]}"
    assert not cluster.is_cordoned("n")


def test_only_the_pool_whose_driver_changes_is_drained(drivers, cluster):
    drivers.add("v", model="V100-32GB")
    drivers.add("n")
    drivers.roll_out(v100("v", driver=OLD), a100(driver=OLD))
    drivers.roll_out(v100("v", driver=OLD), a100(driver=NEW))
    assert (drivers.versions(), cluster.watcher.cordoned) == ([OLD, NEW], ["n", "v", "n"])


@pytest.mark.parametrize("mig", [None, "all-1g.10gb"])
def test_a_layout_and_a_driver_take_one_drain_and_the_driver_goes_first(drivers, cluster, agent, mig):
    drivers.add(mig=mig)
    drivers.sync(a100(driver=NEW, mig="all-3g.40gb"))
    agent.run(lambda _: cluster.labels("n").get(MIG) == "all-3g.40gb")
    assert drivers.versions() == [NEW]
    assert agent.run().state == "done"
    assert (cluster.resources("n"), cluster.watcher.cordoned) == ({"nvidia.com/gpu": 2}, ["n"])
    assert drivers.events().count("GpuDrainStarted") == 1


def test_slices_are_awaited_after_a_driver(drivers, cluster, agent):
    drivers.add(mig="all-1g.10gb")
    drivers.sync(a100(driver=NEW, mig="all-1g.10gb"))
    agent.run(reaches("verifying DriverLoading"))
    assert MIG_STATE not in cluster.labels("n")
    agent.run(lambda _: not cluster.is_cordoned("n"))
    assert (cluster.resources("n"), cluster.labels("n")[MIG_STATE]) == ({"nvidia.com/gpu": 7}, "success")


def test_the_same_version_is_not_taken_on_the_old_drivers_evidence(drivers, cluster, agent):
    host = drivers.add()
    host.is_stalled = True
    drivers.sync(a100(driver=DEFAULT))
    agent.run(reaches("verifying DriverLoading"))
    cluster.label("n", {OWNER: f"gpugen-{cluster.labels('n')[LABEL]}"})
    assert cluster.resources("n")
    assert "to build and load" in agent.decide().nodes["n"].reason.message


def test_a_node_that_reports_another_version_stays_cordoned_and_fails(drivers, cluster, agent):
    drivers.add()
    drivers.sync(a100(driver=NEW))
    name = agent.desired.pools[0].driver.name
    cluster.patch("NVIDIADriver", name, {"spec": {"version": OLD}})
    failed = agent.run(reaches("failed TimedOut"), seconds=120).nodes["n"]
    assert f"to report driver {NEW}" in failed.reason.message
    assert cluster.is_cordoned("n")


def test_a_slow_build_gets_half_an_hour_whatever_the_timeout(drivers):
    drivers.add().build = timedelta(minutes=25)
    assert drivers.roll_out(a100(driver=NEW), rollout={"timeout": "5m"}).state == "done"


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("missing_images", f"cannot pull the image nvcr.io/nvidia/driver:{BAD}-ubuntu24.04"),
        ("broken_builds", "keeps failing in container nvidia-driver-ctr"),
    ],
)
@pytest.mark.parametrize("before", [{"driver": NEW}, {}], ids=["from gpugen's", "from the default"])
@pytest.mark.parametrize("layout", [{}, {"mig": "all-3g.40gb"}], ids=["alone", "with a layout"])
def test_a_bad_version_fails_one_node_and_a_revert_brings_it_back(drivers, cluster, fault, cause, before, layout):
    nodes, budget = ("n", "o", "p"), {"maxUnavailable": 3}
    cluster.watcher.max_unavailable = 3
    getattr(drivers.operator, fault).add(BAD)
    drivers.add(*nodes)
    drivers.roll_out(a100(*nodes, **before), rollout=budget)
    good, drains = drivers.versions(), len(cluster.watcher.cordoned)

    decision = drivers.roll_out(a100(*nodes, driver=BAD, **layout), rollout=budget)
    assert states(decision) == {"n": "failed DriverFailed", "o": "queued Halted", "p": "queued Halted"}
    assert cause in decision.nodes["n"].reason.message

    assert drivers.roll_out(a100(*nodes, **before), rollout=budget).state == "done"
    assert (drivers.versions(), cluster.watcher.cordoned[drains:]) == (good, ["n"])
    assert not cluster.is_cordoned("n")


def test_a_failed_node_comes_back_if_the_operator_is_switched_back_to_its_cluster_policy(drivers, cluster):
    drivers.operator.missing_images.add(BAD)
    drivers.add()
    assert states(drivers.roll_out(a100(driver=BAD))) == {"n": "failed DriverFailed"}

    cluster.edit_cluster_policy({"driver": {"useNvidiaDriverCRD": False, "version": DEFAULT}})

    assert states(drivers.roll_out(a100())) == {"n": "up-to-date"}
    assert (drivers.versions(), cluster.is_cordoned("n"), LABEL in cluster.labels("n")) == ([DEFAULT], False, False)


def test_a_failed_node_goes_on_once_its_image_has_been_mirrored(drivers, agent):
    drivers.operator.missing_images.add(NEW)
    drivers.add("n", "o")
    assert drivers.roll_out(a100("n", "o", driver=NEW)).state == "failed"
    drivers.operator.missing_images.clear()
    agent.run(lambda decision: decision.state == "done", seconds=30)
    assert drivers.versions() == [NEW, NEW]


@pytest.mark.parametrize(
    ("rollout", "second", "versions"),
    [
        ({"canary": {"nodes": 1, "soak": "manual"}}, "queued Soaking", [NEW, DEFAULT]),
        ({"windows": [{"from": "22:00", "to": "23:00"}]}, "queued OutsideWindow", [DEFAULT, DEFAULT]),
    ],
)
def test_brakes_hold_a_driver_as_they_hold_a_layout(drivers, rollout, second, versions):
    drivers.add("n", "o")
    decision = drivers.roll_out(a100("n", "o", driver=NEW), rollout=rollout)
    assert (states(decision)["o"], drivers.versions()) == (second, versions)


def test_a_pause_lets_the_loading_node_finish_and_starts_no_other(drivers, cluster, agent):
    drivers.add("n", "o")
    drivers.sync(a100("n", "o", driver=NEW))
    agent.run(reaches("verifying DriverLoading"))
    cluster.patch("ConfigMap", "gpugen-state", {"metadata": {"annotations": {"gpugen/paused": "demo"}}}, "gpugen")
    assert states(agent.run(seconds=30)) == {"n": "up-to-date", "o": "queued Paused"}


def test_a_second_version_needs_a_canary_of_its_own(drivers):
    drivers.add("n", "o")
    soak = {"canary": {"nodes": 1, "soak": "manual"}}
    drivers.roll_out(a100("n", "o", driver=OLD), rollout=soak)
    decision = drivers.roll_out(a100("n", "o", driver=NEW), rollout=soak)
    assert (states(decision)["o"], drivers.versions()) == ("queued Soaking", [NEW, DEFAULT])


def test_no_node_is_cordoned_before_its_object_exists(drivers, cluster, agent):
    drivers.add()
    agent.sync(inventory(a100(driver=NEW)))
    agent.run(reaches("queued DriverObjectMissing"))
    assert (cluster.watcher.cordoned, cluster.labels("n").get(LABEL)) == ([], None)


def test_a_template_gets_the_label_once_its_object_exists(drivers, cluster, agent):
    pool = {"gpu": "A100-80GB", "gpusPerNode": 1, "machineSets": ["gpus"], "driver": NEW}
    cluster.add_machine_set("gpus")
    agent.sync(inventory(pool, openshift="4.20"))
    agent.run()
    assert LABEL not in cluster.template("gpus")["metadata"]["labels"]
    drivers.roll_out(pool, openshift="4.20")
    assert cluster.template("gpus")["metadata"]["labels"][LABEL] == agent.desired.pools[0].driver.digest


def test_old_cards_that_the_default_has_dropped_are_named_and_brought_back(drivers, cluster):
    cluster.create(nvidia_driver(version=NEW))
    drivers.add("n", "o", model="V100-32GB")
    decision = drivers.roll_out(v100("n", "o"))
    assert states(decision)["n"] == "failed DriverUnsuitable"
    assert decision.node_faults["n"][0].message == (
        f"NVIDIADriver default installs driver {NEW}, which cannot run V100-32GB. "
        "Give pool a a `driver` of branch 580 or earlier."
    )
    assert drivers.roll_out(v100("n", "o", driver=OLD)).state == "done"
    assert drivers.versions() == [OLD, OLD]


@pytest.mark.parametrize(
    ("driver", "peer", "is_unsuitable"),
    [
        ({"version": NEW}, None, True),
        ({"version": "595", "usePrecompiled": True}, None, True),
        ({"version": OLD, "kernelModuleType": "open"}, None, True),
        ({"version": "sha256:0a"}, NEW, True),
        ({}, NEW, True),
        ({}, OLD, False),
        ({}, None, False),
        ({"version": OLD}, NEW, False),
        ({"version": NEW, "enabled": False}, None, False),
    ],
)
def test_the_cluster_policys_driver_is_judged_too(cluster, agent, driver, peer, is_unsuitable):
    cluster.add_nvidia_node("n", "V100-32GB")
    cluster.add_nvidia_node("other", labels={VERSION: peer})
    cluster.edit_cluster_policy({"driver": {"version": None, **driver}})
    agent.sync(inventory(v100()))
    codes = [fault.code for fault in agent.decide().node_faults.get("n", ())]
    assert codes == ["DriverUnsuitable"] * is_unsuitable


def switch_off(cluster):
    cluster.edit_cluster_policy({"driver": {"useNvidiaDriverCRD": False}})


def orphan(cluster):
    labels = {"labels": {"app.kubernetes.io/component": "nvidia-driver"}}
    cluster.add_pod("nvidia-driver-daemonset-x", "n", namespace=nvidia.NAMESPACE, metadata=labels)


def having(*args, **spec):
    return lambda cluster: cluster.create(nvidia_driver(*args, **spec))


@pytest.mark.parametrize(
    ("arrange", "code", "words"),
    [
        (switch_off, "DriverObjectsOff", "driver.nvidiaDriverCRD.enabled"),
        (having(default=None), "DriverOperatorOld", "older than 26.7"),
        (having(default=False, nodeSelector={"a": "b"}), "DriverDefaultMissing", "set spec.default"),
        (having("second", default=True), "DriverOverlap", "default, second are each the default"),
        (having("all"), "DriverOverlap", "node n: NVIDIADrivers all and gpugen-"),
        (having("mine", nodeSelector={"gpugen/pool": "a"}), "DriverOverlap", " and mine would both apply"),
        (having(rdma={"enabled": True}), "DriverSettingLost", "sets rdma.enabled,"),
        (having(repository="mirror", imagePullSecrets=["s"]), "DriverSettingLost", "repository, imagePullSecrets"),
        (having(kernelModuleConfig={"name": "options"}), "DriverSettingLost", "kernelModuleConfig.name"),
        (having(driverType="vgpu"), "DriverSettingLost", "vGPU"),
        (orphan, "DriverOrphaned", "has no owner"),
    ],
)
def test_an_operator_that_is_not_ready_is_refused_before_any_node_is_touched(drivers, arrange, code, words):
    drivers.add()
    arrange(drivers.cluster)
    drivers.sync(a100(driver=NEW))
    decision = drivers.agent.decide()
    assert (refusals(decision), actions(decision)) == ([code], [])
    assert words in decision.refusals[0].message


@pytest.mark.parametrize(
    ("present", "stated", "is_lost"),
    [
        ({"rdma": {"enabled": True}}, {"rdma": {"enabled": True}}, False),
        ({"rdma": {"enabled": True, "useHostMofed": True}}, {"rdma": {"enabled": True}}, True),
        ({"rdma": {"enabled": True, "useHostMofed": True}}, {"rdma": {"enabled": False}}, False),
        ({"env": [{"name": "HTTPS_PROXY", "value": "p"}]}, {"env": []}, False),
        ({"certConfig": {"name": "ca"}}, {"certConfig": {"name": ""}}, False),
        ({"usePrecompiled": True}, {}, True),
        ({"usePrecompiled": True}, {"usePrecompiled": False}, False),
        ({"kernelModuleType": "open"}, {"kernelModuleType": "auto"}, False),
    ],
)
def test_a_setting_that_the_inventory_states_is_not_lost(drivers, cluster, agent, present, stated, is_lost):
    cluster.create(nvidia_driver(**present))
    drivers.add()
    drivers.sync(a100(driver=NEW), nvidia={"driver": stated})
    assert refusals(agent.decide()) == ["DriverSettingLost"] * is_lost


def test_a_new_setting_is_a_drain_and_can_be_reverted(drivers, cluster):
    drivers.add()
    for settings in ({}, {"rdma": {"enabled": True}}, {}):
        assert drivers.roll_out(a100(driver=NEW), nvidia={"driver": settings}).state == "done"
    assert cluster.watcher.cordoned == ["n"] * 3


@pytest.mark.parametrize(
    ("default", "keys", "code"),
    [({"version": NEW}, {}, "DriverUnsuitable"), ({}, {"taints": ["team=a:NoSchedule"]}, "TaintUntolerated")],
)
def test_a_pool_is_not_handed_back_to_a_default_that_would_not_run(drivers, cluster, agent, default, keys, code):
    drivers.add(model="V100-32GB")
    assert drivers.roll_out(v100(driver=OLD, **keys)).state == "done"
    cluster.create(nvidia_driver(**default))
    drivers.sync(v100(**keys))
    assert refusals(agent.decide()) == [code]


def test_a_default_that_lifts_the_cordon_does_not_end_the_rollout(drivers, cluster, agent):
    drivers.add()
    drivers.roll_out(a100(driver=NEW))
    cluster.create(nvidia_driver(upgradePolicy={"autoUpgrade": False}))
    drivers.sync(a100())
    agent.run(lambda _: ("n", "GpuCordonRestored") in agent.events)
    assert (cluster.is_cordoned("n"), drivers.versions()) == (True, [None])
    assert agent.run(seconds=30).state == "done"


def test_an_administrators_cordon_outlasts_the_new_driver(drivers, cluster):
    drivers.add(cordoned=True)
    drivers.roll_out(a100(driver=NEW))
    assert (cluster.is_cordoned("n"), drivers.versions()) == (True, [NEW])


@pytest.mark.parametrize("effect", ["NoSchedule", "NoExecute"])
@pytest.mark.parametrize("before", [{"driver": NEW}, {}], ids=["later", "together"])
def test_a_taint_never_stops_gpugens_driver(drivers, cluster, effect, before):
    cluster.nfd_tolerations = [{"operator": "Exists"}]
    host = drivers.add()
    drivers.roll_out(a100(**before))
    pod = name_of(host.driver_pod)
    assert drivers.roll_out(a100(driver=NEW, taints=[f"team=a:{effect}"])).state == "done"
    assert (cluster.taints("n"), drivers.versions()) == ([f"team=a:{effect}"], [NEW])
    assert (name_of(host.driver_pod) == pod) == bool(before)


@pytest.mark.parametrize("pools", [[], [a100(describeOnly=True)]], ids=["no pool", "describeOnly"])
def test_a_node_that_gpugen_stops_setting_up_keeps_its_driver(drivers, cluster, pools):
    drivers.add()
    drivers.roll_out(a100(driver=NEW))
    assert drivers.roll_out(*pools).state == "done"
    assert (drivers.versions(), cluster.watcher.cordoned) == ([NEW], ["n"])
    assert LABEL not in cluster.annotations("n").get("gpugen/owned", "")


def test_a_failed_driver_is_undone_with_the_pool_that_brought_it(drivers, cluster):
    drivers.operator.missing_images.add(BAD)
    drivers.add()
    drivers.roll_out(a100(driver=BAD))
    assert drivers.roll_out().state == "done"
    assert (drivers.versions(), cluster.is_cordoned("n")) == ([DEFAULT], False)


@pytest.mark.parametrize(
    ("node", "state"),
    [
        ({"labels": {"nvidia.com/gpu.deploy.driver": "pre-installed"}}, "blocked DriverUnsupported"),
        ({"labels": {"nvidia.com/gpu.deploy.gpu-feature-discovery": "false"}}, "blocked DriverUnsupported"),
        ({"model": "V100-32GB"}, "blocked WrongHardware"),
        ({"labels": {"nvidia.com/gpu-driver-upgrade-state": "pod-restart-required"}}, "queued DriverUpgrade"),
    ],
)
def test_a_node_that_cannot_take_the_driver_is_left_alone(drivers, cluster, agent, node, state):
    drivers.add(**node)
    drivers.sync(a100(driver=NEW))
    agent.run(reaches(state), steps=5)
    assert cluster.watcher.cordoned == []


def test_a_node_that_later_runs_another_version_is_not_up_to_date(drivers, cluster, agent):
    drivers.add()
    drivers.roll_out(a100(driver=NEW))
    cluster.patch("NVIDIADriver", cluster.labels("n")[OWNER], {"spec": {"version": OLD}})
    cluster.advance(300)
    assert states(agent.decide()) == {"n": "failed WrongDriver"}


@pytest.mark.parametrize(
    ("before", "after", "sections", "resources"),
    [
        ({}, {"mps": 4}, {}, {"nvidia.com/gpu": 4}),
        ({"timeSlicing": 2}, {"timeSlicing": 3}, {}, {"nvidia.com/gpu": 3}),
        ({"mps": 4}, {"mig": "all-3g.40gb"}, {"nvidia": {"migStrategy": "mixed"}}, {"nvidia.com/mig-3g.40gb": 2}),
        ({"labels": {"nvidia.com/gpu.deploy.driver": "false"}}, {}, {}, {"nvidia.com/gpu": 1}),
    ],
    ids=["MPS", "time-slicing", "a strategy that must wait for MPS to end", "a label that kept the driver off"],
)
def test_a_driver_changes_together_with_any_other_setting(drivers, cluster, before, after, sections, resources):
    drivers.add()
    drivers.roll_out(a100(**before))
    assert drivers.roll_out(a100(driver=NEW, **after), **sections).state == "done"
    assert (drivers.versions(), cluster.resources("n")) == ([NEW], resources)


def test_a_node_from_a_template_starts_on_its_driver_and_is_drained_for_the_next(drivers, cluster):
    def pool(version):
        return {"gpu": "A100-80GB", "gpusPerNode": 1, "machineSets": ["gpus"], "driver": version}

    cluster.add_machine_set("gpus")
    drivers.roll_out(pool(OLD), openshift="4.20")
    name = cluster.add_machine("gpus")
    drivers.add(name)
    cluster.advance(300)
    cluster.advance(300)
    assert (drivers.roll_out(pool(OLD), openshift="4.20").state, cluster.watcher.cordoned) == ("done", [])
    assert drivers.versions() == [OLD]
    assert drivers.roll_out(pool(NEW), openshift="4.20").state == "done"
    assert (drivers.versions(), cluster.watcher.cordoned) == ([NEW], [name])

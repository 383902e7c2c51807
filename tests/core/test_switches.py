"""A label that an operator acts on is drained for, like a layout. Any other goes on and comes off at once."""

import json

import pytest

from gen.core.vendors import NVIDIA
from gen.core.vendors.switches import Operator
from tests.core.builders import a100, inventory, mi300x, reaches, states
from tests.harness.objects import manifest
from tests.harness.simulators import nvidia
from tests.live.manifests import node

DEPLOY = "nvidia.com/gpu.deploy."
OPERANDS, DRIVER, PLUGIN = DEPLOY + "operands", DEPLOY + "driver", DEPLOY + "device-plugin"
WORKLOAD = "nvidia.com/gpu.workload.config"
ONE_GPU = {"nvidia.com/gpu": 1}
AT_NIGHT = {"windows": [{"from": "22:00", "to": "06:00"}]}
SWITCHES = [
    ({OPERANDS: "false"}, {}),
    ({PLUGIN: "false"}, {}),
    ({WORKLOAD: "vm-passthrough"}, {}),
    ({DRIVER: "pre-installed"}, ONE_GPU),
    ({DEPLOY + "container-toolkit": "false"}, ONE_GPU),
    ({"nvidia.com/cc.mode": "on"}, ONE_GPU),
]
HARMLESS = [
    {"team": "b"},
    {OPERANDS: "true"},
    {WORKLOAD: "container"},
    *({DEPLOY + name: "false"} for name in ("dcgm", "dcgm-exporter", "node-status-exporter", "mig-manager")),
    *({DEPLOY + name: "false"} for name in ("operator-validator", "gpu-feature-discovery")),
    *({DEPLOY + name: "false"} for name in ("vgpu-manager", "sandbox-validator", "nvsm")),
    {"nvidia.com/vgpu.config": "A100-4C"},
]


def drain_and_finish(cluster, agent):
    """Check that the busy node n keeps its labels until its pod is gone, and then ends uncordoned."""
    cluster.add_gpu_pod("job", "n")
    before = dict(cluster.labels("n"))
    agent.run(reaches("draining PodsRunning"))
    assert cluster.labels("n") == before
    cluster.finish_pod("job")
    decision = agent.run()
    assert (decision.state, cluster.is_cordoned("n")) == ("done", False)


def use_drivers(cluster, **specs):
    cluster.edit_cluster_policy({"driver": {"useNvidiaDriverCRD": True}})
    for name, spec in specs.items():
        cluster.create(
            {"apiVersion": "nvidia.com/v1alpha1", "kind": "NVIDIADriver", "metadata": {"name": name}, "spec": spec}
        )


@pytest.mark.parametrize("revert", [inventory(a100()), inventory(a100("other"))], ids=["label", "pool"])
@pytest.mark.parametrize(("labels", "offered"), SWITCHES, ids=str)
def test_a_switch_is_drained_for_and_so_is_its_revert(cluster, agent, labels, offered, revert):
    cluster.edit_cluster_policy({"sandboxWorkloads": {"enabled": True}})
    cluster.add_nvidia_node("n").has_own_driver = True
    agent.sync(inventory(a100(labels=labels)))
    drain_and_finish(cluster, agent)
    assert cluster.resources("n") == offered

    cluster.add_nvidia_node("other")
    agent.sync(revert)
    drain_and_finish(cluster, agent)
    assert (cluster.resources("n"), labels.keys() & cluster.labels("n")) == (ONE_GPU, set())


def test_removing_someone_elses_switch_is_drained_for(cluster, agent):
    cluster.watcher.count_as_agents("n", {"metadata": {"labels": {OPERANDS: ""}}, "spec": {}})
    cluster.add_nvidia_node("n")
    cluster.label("n", {OPERANDS: "false"})
    cluster.settle()
    agent.sync(inventory(a100(remove={"labels": [OPERANDS]})))

    drain_and_finish(cluster, agent)

    assert cluster.resources("n") == ONE_GPU


def test_a_node_that_has_always_been_without_operands_is_adopted_as_it_is(cluster, agent):
    cluster.add_nvidia_node("n", labels={OPERANDS: "false", "nvidia.com/gpu.present": "true"})
    agent.sync(inventory(a100(labels={OPERANDS: "false"})))

    assert (states(agent.run()), cluster.watcher.cordoned) == ({"n": "up-to-date"}, [])


def test_turning_mig_manager_on_is_drained_for(cluster, agent):
    cluster.add_nvidia_node("n")
    agent.sync(inventory(a100(labels={DEPLOY + "mig-manager": "false"})))
    agent.run()
    agent.sync(inventory(a100()))

    drain_and_finish(cluster, agent)


@pytest.mark.parametrize(
    ("labels", "present", "policy"),
    [
        *((labels, {}, {}) for labels in HARMLESS),
        ({DRIVER: "false"}, {DRIVER: "pre-installed"}, {}),
        ({"nvidia.com/cc.mode": "on"}, {"nvidia.com/cc.mode": "on"}, {}),
        ({DEPLOY + "container-toolkit": "false"}, {}, {"toolkit": {"enabled": False}}),
        ({"nvidia.com/cc.mode": "off"}, {}, {"ccManager": {"enabled": False}}),
    ],
    ids=str,
)
def test_a_harmless_label_drains_no_busy_node(cluster, agent, labels, present, policy):
    cluster.edit_cluster_policy(policy)
    cluster.add_nvidia_node("n", labels=present).has_own_driver = True
    cluster.settle()
    cluster.add_gpu_pod("job", "n")

    agent.sync(inventory(a100(labels=labels)))
    assert agent.run().state == "done"
    assert labels.items() <= cluster.labels("n").items()
    assert cluster.watcher.cordoned == []


def test_turning_mig_manager_on_drains_no_node_that_lacks_mig(cluster, agent, gpugen, write):
    old, new = (inventory(a100(**keys) | {"gpu": "T4"}) for keys in ({"labels": {DEPLOY + "mig-manager": "false"}}, {}))
    write({"old/lab.yaml": "version: 1\n" + old, "lab.yaml": "version: 1\n" + new})
    cluster.add_nvidia_node("n", "T4")
    for each in (old, new):
        agent.sync(each)
        assert agent.run().state == "done"

    assert cluster.watcher.cordoned == []
    assert "none disruptive" in gpugen("plan", "lab.yaml", "--base", "old").stdout


@pytest.mark.parametrize("label", [{DEPLOY + "vgpu-manager": "false"}, {"nvidia.com/vgpu.config": "A100-4C"}], ids=str)
def test_the_labels_for_virtual_machines_are_switches_where_those_run(label):
    by_label = Operator(NVIDIA).switches({WORKLOAD: "vm-vgpu", **label})
    policy = {"spec": {"sandboxWorkloads": {"enabled": True, "defaultWorkload": "vm-vgpu"}}}

    assert label.items() <= by_label
    assert label.items() == Operator(NVIDIA, policy).switches(label)


def test_a_switch_waits_for_its_window_and_its_canary(cluster, agent):
    for name in "mn":
        cluster.add_nvidia_node(name)
    pool = a100("m", "n", labels={OPERANDS: "false"})

    agent.sync(inventory(pool, rollout=AT_NIGHT))
    assert states(agent.run()) == {"m": "queued OutsideWindow", "n": "queued OutsideWindow"}
    agent.sync(inventory(pool, rollout={"canary": {"nodes": 1, "soak": "manual"}}))
    assert states(agent.run()) == {"m": "up-to-date", "n": "queued Soaking"}
    assert cluster.resources("n") == ONE_GPU


def test_a_switch_waits_under_a_pause(cluster, agent):
    cluster.add_nvidia_node("n")
    cluster.patch("ConfigMap", "gpugen-state", {"metadata": {"annotations": {"gpugen/paused": "audit"}}}, "gpugen")
    agent.sync(inventory(a100(labels={DRIVER: "false"})))

    assert states(agent.run()) == {"n": "queued Paused"}
    assert DRIVER not in cluster.labels("n")


def test_a_node_that_stays_busy_is_deferred_once(cluster, agent):
    cluster.add_nvidia_node("n")
    cluster.add_gpu_pod("job", "n")
    agent.sync(inventory(a100(labels={OPERANDS: "false"})))

    assert states(agent.run(seconds=60)) == {"n": "deferred Deferred"}
    assert cluster.watcher.cordoned == ["n"]


def test_a_node_left_without_a_driver_halts_its_pool_until_the_revert(cluster, agent):
    for name in "mn":
        cluster.add_nvidia_node(name)
    agent.sync(inventory(a100("m", "n", labels={DRIVER: "false"})))
    assert states(agent.run(seconds=60)) == {"m": "failed TimedOut", "n": "queued Halted"}

    agent.sync(inventory(a100("m", "n")))
    assert agent.run().state == "done"
    assert (cluster.resources("m"), cluster.is_cordoned("m")) == (ONE_GPU, False)


def test_a_node_stays_cordoned_until_its_operator_has_acted(cluster, agent):
    host = cluster.add_nvidia_node("n")
    host.is_stalled = True
    agent.sync(inventory(a100(labels={OPERANDS: "false"})))
    agent.run(reaches("verifying OperandsStopping"))
    assert cluster.is_cordoned("n")

    host.is_stalled = False
    assert agent.run().state == "done"


def test_no_node_is_drained_for_virtual_machines_that_the_operator_would_not_serve(cluster, agent):
    cluster.add_nvidia_node("n")
    agent.sync(inventory(a100(labels={WORKLOAD: "vm-vgpu"})))

    assert states(agent.run()) == {"n": "queued SandboxDisabled"}


def test_a_virtual_machine_is_in_the_way_of_the_revert(cluster, agent):
    cluster.edit_cluster_policy({"sandboxWorkloads": {"enabled": True}})
    cluster.add_nvidia_node("n")
    agent.sync(inventory(a100(labels={WORKLOAD: "vm-passthrough"})))
    agent.run()
    cluster.add_pod("virt-launcher", "n", limits={"nvidia.com/GA100_A100_SXM4_80GB": "1"})
    agent.sync(inventory(a100()))

    agent.run(reaches("draining PodsRunning"))

    assert WORKLOAD in cluster.labels("n")


def test_a_label_that_picks_another_nvidia_driver_is_drained_for(cluster, agent):
    use_drivers(cluster, usual={"default": True}, new={"nodeSelector": {"driver": "new"}})
    cluster.add_nvidia_node("n")
    agent.sync(inventory(a100(labels={"driver": "old"})))
    agent.run()
    assert cluster.watcher.cordoned == []
    first = cluster.pods["n"][f"{nvidia.DRIVER}-n"]

    agent.sync(inventory(a100(labels={"driver": "new"})))
    drain_and_finish(cluster, agent)

    assert cluster.pods["n"][f"{nvidia.DRIVER}-n"] != first


@pytest.mark.parametrize(("owner", "is_blocked"), [("new", False), ("usual", True)])
def test_only_a_nodes_own_nvidia_driver_has_to_tolerate_its_taint(cluster, agent, owner, is_blocked):
    tolerations = [{"key": "team", "operator": "Exists"}, *nvidia.DEFAULT_TOLERATIONS]
    cluster.edit_cluster_policy({"daemonsets": {"tolerations": tolerations}})
    use_drivers(cluster, usual={"default": True}, new={"nodeSelector": {"driver": "new"}, "tolerations": tolerations})
    cluster.add_nvidia_node("n", labels={"driver": owner, "nvidia.com/gpu-operator.driver.owner": owner})
    agent.sync(inventory(a100(taints=["team=b:NoSchedule"])))

    assert states(agent.run()) == {"n": "blocked TaintUntolerated" if is_blocked else "up-to-date"}


def test_a_label_that_amds_device_config_selects_is_drained_for(cluster, agent):
    cluster.edit_device_config({"selector": {"rocm": "on"}})
    cluster.add_amd_node("n")
    cluster.add_nvidia_node("other")
    agent.sync(inventory(mi300x(labels={"rocm": "on"})))
    drain_and_finish(cluster, agent)
    assert cluster.resources("n") == {"amd.com/gpu": 8}

    agent.sync(inventory(a100("other")))
    drain_and_finish(cluster, agent)
    assert cluster.resources("n") == {}


@pytest.mark.parametrize("name", ["operands", "mig-manager", "operator-validator", "device-plugin"])
def test_a_layout_that_a_label_keeps_from_being_applied_is_blocked_before_any_cordon(cluster, agent, name):
    cluster.add_nvidia_node("n")
    cluster.label("n", {DEPLOY + name: "false"})
    cluster.settle()
    agent.sync(inventory(a100(mig="all-1g.10gb")))

    decision = agent.run()

    assert (states(decision), cluster.watcher.cordoned) == ({"n": "blocked LayoutUnsupported"}, [])
    assert f"{DEPLOY}{name}=false" in decision.nodes["n"].reason.message


@pytest.mark.parametrize(
    "labels", [{WORKLOAD: "vm-passthrough"}, {OPERANDS: "false"}, {DEPLOY + "mig-manager": "false"}], ids=str
)
def test_making_gpus_whole_and_stopping_mig_manager_takes_two_commits(cluster, agent, gpugen, write, labels):
    old, new = inventory(a100(mig="all-1g.10gb")), inventory(a100(labels=labels))
    write({"old/lab.yaml": "version: 1\n" + old, "lab.yaml": "version: 1\n" + new})
    cluster.edit_cluster_policy({"sandboxWorkloads": {"enabled": True}})
    cluster.add_nvidia_node("n")
    agent.sync(old)
    agent.run()

    agent.sync(new)

    assert states(agent.run()) == {"n": "blocked LayoutUnsupported"}
    assert "in a later commit" in " ".join(gpugen("plan", "lab.yaml", "--base", "old").stdout.split())
    for each in (inventory(a100()), new):
        agent.sync(each)
        assert agent.run().state == "done"


def test_plain_labels_go_on_and_come_off_while_a_node_waits_for_its_window(cluster, agent):
    cluster.watcher.count_as_agents("n", {"metadata": {"labels": {"old": ""}}, "spec": {}})
    cluster.add_nvidia_node("n", labels={"old": "yes"})
    pool = a100(mig="all-1g.10gb", labels={"team": "b", "nvidia.com/cc.mode": "on"})
    agent.sync(inventory(pool, rollout=AT_NIGHT))
    assert states(agent.run()) == {"n": "queued OutsideWindow"}
    assert {"team", "old", "gpugen/pool", "nvidia.com/mig.config", "nvidia.com/cc.mode"} & set(cluster.labels("n")) == {
        "team",
        "old",
    }

    agent.sync(inventory(a100(mig="all-1g.10gb", remove={"labels": ["old"]}), rollout=AT_NIGHT))
    assert states(agent.run()) == {"n": "queued OutsideWindow"}
    assert not {"team", "old"} & set(cluster.labels("n"))


@pytest.mark.parametrize(
    "label", ["mig-manager: pre-installed", "operator-validator: 'false'", "gpu-feature-discovery: 'false'"]
)
def test_check_rejects_a_mig_pool_that_stops_an_operand_that_it_needs(gpugen, write, label):
    pool = f"{{gpu: A30, gpusPerNode: 1, nodes: [n], mig: all-1g.6gb, labels: {{{DEPLOY}{label}}}}}"
    write({"lab.yaml": f"version: 1\npools:\n  a: {pool}\n"})

    result = gpugen("check", "lab.yaml")

    assert f"no {label.partition(':')[0]} runs" in result.stdout + result.stderr


@pytest.mark.parametrize(
    ("keys", "present", "drains"),
    [
        *(({"labels": labels}, {}, True) for labels, _ in SWITCHES),
        ({"remove": {"labels": ["nvidia.com/cc.mode"]}}, {"nvidia.com/cc.mode": "on"}, True),
        *(({"labels": labels}, {}, False) for labels in HARMLESS),
    ],
    ids=str,
)
def test_both_plans_say_the_same_of_a_label(gpugen, write, keys, present, drains):
    found = {"nvidia.com/gpu.product": "NVIDIA-A100-SXM4-80GB", "nvidia.com/gpu.count": "1", **present}
    policy = manifest("ClusterPolicy", "gpu-cluster-policy", spec={"mig": {"strategy": "single"}})
    write(
        {
            "old/lab.yaml": "version: 1\n" + inventory(a100()),
            "lab.yaml": "version: 1\n" + inventory(a100(**keys)),
            "dump.json": json.dumps({"kind": "List", "items": [node("n", found, ONE_GPU), policy]}),
        }
    )

    plans = [
        json.loads(gpugen("plan", "lab.yaml", *against, "--format", "json").stdout)
        for against in (("--base", "old"), ("--from", "dump.json"))
    ]

    of_git, of_dump = ([c["summary"] for c in plan["changes"] if c["kind"] == "disruptive"] for plan in plans)
    assert of_git == of_dump
    assert [summary.startswith("Drain pool a: label nvidia.com/") for summary in of_git] == [True] * drains


def test_an_amd_node_that_leaves_its_pool_is_not_drained_for_a_label_of_nvidias(cluster, agent):
    cluster.add_amd_node("n")
    agent.sync(inventory(mi300x(labels={DRIVER: "false"})))
    agent.run()
    agent.sync(inventory())

    assert states(agent.run()) == {}
    assert (DRIVER in cluster.labels("n"), cluster.watcher.cordoned) == (False, [])

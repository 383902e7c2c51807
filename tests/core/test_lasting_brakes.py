"""A brake holds until its own condition ends, whatever else happens to the cluster meanwhile."""

from datetime import timedelta

import pytest

from tests.core.builders import UPGRADE, a100, inventory, mi300x, states
from tests.core.test_brakes import HOUR, SEVEN, THREE, add_nodes, annotate_state, pause, sliced
from tests.harness.objects import manifest

MANUAL = {"canary": {"nodes": 1, "soak": "manual"}}
SELECTED = {"selector": {"rack": "7"}}


def add_selected(cluster, *names, **options):
    for name in names:
        cluster.add_nvidia_node(name, labels={"rack": "7"}, **options)


def resume(cluster, agent):
    annotate_state(cluster, resumed=agent.decide().soaking_since.isoformat())


def created(cluster, name, ago):
    cluster.patch("Node", name, {"metadata": {"creationTimestamp": (cluster.now - ago).isoformat()}})


# Canaries


@pytest.mark.parametrize("begins_paused", [False, True])
def test_a_node_that_has_the_layout_already_is_no_canary(cluster, agent, begins_paused):
    cluster.add_nvidia_node("n1", **SEVEN)
    add_nodes(cluster, "n2", "n3")
    agent.sync(inventory(a100(*THREE, **SEVEN), rollout=MANUAL))
    if begins_paused:
        pause(cluster)
        agent.run()
        annotate_state(cluster, paused=None)

    assert states(agent.run()) == {"n1": "up-to-date", "n2": "up-to-date", "n3": "queued Soaking"}
    resume(cluster, agent)
    assert agent.run().state == "done"


@pytest.mark.parametrize("soak", ["30m", "manual"])
@pytest.mark.parametrize("has_newcomer", [False, True])
def test_a_soak_outlives_its_canary(cluster, agent, soak, has_newcomer):
    add_selected(cluster, *THREE)
    agent.sync(inventory(a100(**SELECTED, **SEVEN), rollout={"canary": {"nodes": 1, "soak": soak}}))
    agent.run()
    if has_newcomer:
        add_selected(cluster, "n4", **SEVEN)
        agent.run()

    cluster.delete_node("n1")
    held = states(agent.run())

    assert (held["n2"], held["n3"], cluster.watcher.cordoned) == ("queued Soaking", "queued Soaking", ["n1"])
    cluster.advance(HOUR)
    if soak == "manual":
        resume(cluster, agent)
    assert agent.run().state == "done"


@pytest.mark.parametrize(("pool", "namespace"), [("z", "gpugen"), ("a", "ops")])
def test_a_soak_outlives_its_canary_and_then_a_new_name_or_namespace(cluster, agent, pool, namespace):
    add_selected(cluster, *THREE)
    cluster.create(manifest("ConfigMap", "gpugen-state", "ops"))
    agent.sync(inventory(a100(**SELECTED, **SEVEN), rollout=MANUAL))
    agent.run()
    cluster.delete_node("n1")
    agent.run()

    moved = inventory(a100(**SELECTED, **SEVEN), rollout=MANUAL, agent={"namespace": namespace})
    agent.sync(moved.replace('"a":', f'"{pool}":'))

    assert states(agent.run()) == {"n2": "queued Soaking", "n3": "queued Soaking"}
    resumed = {"gpugen/resumed": agent.decide().soaking_since.isoformat()}
    cluster.patch("ConfigMap", "gpugen-state", {"metadata": {"annotations": resumed}}, namespace)
    assert agent.run().state == "done"
    assert [list(cluster.annotations(name)) for name in ("n2", "n3")] == [["gpugen/owned"]] * 2


def test_a_soak_that_only_its_canary_records_holds_and_then_outlives_it(cluster, agent):
    add_selected(cluster, *THREE)
    agent.sync(inventory(a100(**SELECTED, **SEVEN), rollout=MANUAL))
    agent.run()
    cluster.patch("ConfigMap", "gpugen-state", {"data": {"canaries.json": None}}, "gpugen")  # as 0.2 leaves it

    assert (agent.decide().state, states(agent.run())["n2"]) == ("waiting", "queued Soaking")
    cluster.delete_node("n1")
    assert states(agent.run()) == {"n2": "queued Soaking", "n3": "queued Soaking"}


def test_a_canary_that_is_deleted_changes_nothing_in_the_stored_state(cluster, agent):
    add_selected(cluster, *THREE)
    agent.sync(inventory(a100(**SELECTED, **SEVEN), rollout=MANUAL))
    agent.run()
    stored = cluster.find("ConfigMap", "gpugen-state", "gpugen")

    cluster.delete_node("n1")
    agent.run()

    assert '"deleted":"n1"' in cluster.annotations("n2")["gpugen/canary"]
    assert cluster.find("ConfigMap", "gpugen-state", "gpugen") == stored


def test_a_canary_that_is_taken_out_of_service_is_replaced_after_its_soak(cluster, agent):
    add_nodes(cluster)
    rollout = {"canary": {"nodes": 1, "soak": "30m"}}
    agent.sync(inventory(a100(*THREE, **SEVEN), rollout=rollout))
    agent.run()

    agent.sync(inventory(a100(*THREE, **SEVEN, outOfService=["n1"]), rollout=rollout))

    assert states(agent.run())["n2"] == "queued Soaking"
    cluster.advance(HOUR)
    assert (states(agent.run())["n3"], sliced(cluster)) == ("queued Soaking", ["n1", "n2"])


def test_the_same_change_gets_a_new_canary_when_it_is_made_again(cluster, agent):
    add_nodes(cluster)
    for layout in (SEVEN, {}, SEVEN):
        agent.sync(inventory(a100(*THREE, **layout), rollout=MANUAL))
        assert list(states(agent.run()).values()) == ["up-to-date", "queued Soaking", "queued Soaking"]
        resume(cluster, agent)
        assert agent.run().state == "done"


@pytest.mark.parametrize("ahead", [timedelta(days=365), timedelta(minutes=30)])
def test_a_time_in_the_future_ends_no_soak_even_once_it_has_come(cluster, agent, ahead):
    add_nodes(cluster)
    annotate_state(cluster, resumed=(cluster.now + ahead).isoformat())
    agent.sync(inventory(a100(*THREE, **SEVEN), rollout=MANUAL))
    agent.run()
    cluster.advance(HOUR)

    assert (states(agent.run())["n2"], sliced(cluster)) == ("queued Soaking", ["n1"])
    annotate_state(cluster, resumed=(cluster.now + ahead).isoformat())
    assert states(agent.decide())["n2"] == "queued Soaking"


# The budget


@pytest.mark.parametrize("age", [timedelta(days=9), timedelta(minutes=5)])
@pytest.mark.parametrize("cure", ["ready", "listed"])
def test_a_node_that_has_gone_down_counts_against_the_budget(cluster, agent, age, cure):
    add_nodes(cluster, "n1", "n2")
    created(cluster, "n1", age)
    cluster.set_ready("n1", False)
    agent.sync(inventory(a100("n1", "n2", **SEVEN)))

    assert states(agent.run()) == {"n1": "queued NodeNotReady", "n2": "queued BudgetTaken"}
    assert "`outOfService`" in agent.decide().nodes["n2"].reason.message

    if cure == "ready":
        cluster.set_ready("n1", True)
    else:
        agent.sync(inventory(a100("n1", "n2", **SEVEN, outOfService=["n1"])))
    assert (agent.run().state, "n2" in sliced(cluster)) == ("done", True)


@pytest.mark.parametrize(("minutes", "state"), [(2, "up-to-date"), (45, "queued BudgetTaken")])
def test_a_node_that_is_still_booting_does_not(cluster, agent, minutes, state):
    add_selected(cluster, "n1", "new")
    cluster.hosts["new"].missing_devices = 1
    created(cluster, "new", timedelta(minutes=minutes))
    cluster.advance()
    cluster.set_ready("new", False)
    agent.sync(inventory(a100(**SELECTED, **SEVEN)))

    assert states(agent.run())["n1"] == state


def test_a_node_that_amd_s_operator_is_repairing_is_left_alone_and_counts(cluster, agent):
    cluster.add_amd_node("n1", taints=["amd-gpu-unhealthy:NoSchedule"])
    cluster.add_amd_node("n2")
    agent.sync(inventory(mi300x("n1", "n2", partition="CPX/NPS4")))
    for _ in range(30):
        decision = agent.step()

    assert states(decision) == {"n1": "queued GpuRemediation", "n2": "queued BudgetTaken"}
    cluster.untaint("n1", "amd-gpu-unhealthy")
    assert agent.run().state == "done"


@pytest.mark.parametrize(
    ("skip", "upgrade", "state"),
    [
        ("true", "upgrade-required", "up-to-date"),
        ("false", "upgrade-required", "queued DriverUpgrade"),
        ("true", "pod-restart-required", "queued DriverUpgrade"),
    ],
)
def test_a_driver_upgrade_that_is_skipped_is_not_waited_for(cluster, agent, skip, upgrade, state):
    cluster.add_nvidia_node("n", labels={UPGRADE: upgrade, "nvidia.com/gpu-driver-upgrade.skip": skip})
    agent.sync(inventory(a100(**SEVEN)))
    for _ in range(30):
        decision = agent.step()

    assert states(decision) == {"n": state}


# A pause, when `agent.namespace` changes


def set_pause(cluster, namespace, reason):
    patch = {"metadata": {"annotations": {"gpugen/paused": reason}}}
    cluster.patch("ConfigMap", "gpugen-state", patch, namespace)


def sync_in(cluster, agent, namespace, **keys):
    if not cluster.find("ConfigMap", "gpugen-state", namespace):
        cluster.create(manifest("ConfigMap", "gpugen-state", namespace))
    agent.sync(inventory(a100("n1", "n2", **keys), agent={"namespace": namespace}))


@pytest.mark.parametrize(
    ("old", "new", "has_run", "is_pruned"),
    [
        ("gpugen", "ops", False, False),
        ("gpugen", "ops", True, False),
        ("gpugen", "ops", True, True),
        ("ops", "infra", True, True),
        ("ops", "gpugen", True, False),
    ],
)
def test_a_pause_moves_with_the_agent_and_ends_there(cluster, agent, old, new, has_run, is_pruned):
    add_nodes(cluster, "n1", "n2")
    sync_in(cluster, agent, old)
    agent.run()
    set_pause(cluster, old, "an incident")
    if has_run:
        agent.run()
    if is_pruned:
        del cluster.objects["ConfigMap", "gpugen-state", old]

    sync_in(cluster, agent, new, **SEVEN)
    moved = agent.run()

    assert states(moved) == {"n1": "queued Paused", "n2": "queued Paused"}
    assert (moved.pause.reason, cluster.watcher.cordoned) == (f"an incident (from namespace {old})", [])
    set_pause(cluster, new, None)
    assert agent.run().state == "done"
    assert list(cluster.annotations("n1")) == ["gpugen/owned"]


def test_a_pause_that_has_ended_does_not_come_back_with_a_move(cluster, agent):
    add_nodes(cluster, "n1", "n2")
    sync_in(cluster, agent, "gpugen")
    for reason in ("an incident", None):
        set_pause(cluster, "gpugen", reason)
        agent.run()

    sync_in(cluster, agent, "ops", **SEVEN)

    assert agent.run().state == "done"


@pytest.mark.parametrize("tenant", ["team-a", "gpugen"])
def test_a_config_map_in_a_tenant_s_namespace_pauses_nothing(cluster, agent, tenant):
    add_nodes(cluster, "n1", "n2")
    sync_in(cluster, agent, "ops")
    agent.run()
    cluster.create(manifest("ConfigMap", "gpugen-state", tenant))
    set_pause(cluster, tenant, "mine")

    sync_in(cluster, agent, "ops", **SEVEN)

    assert agent.run().state == "done"

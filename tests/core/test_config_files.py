"""The operators' config files and the references to them: what is added, what stays, and what is undone."""

import json

import pytest

from tests.core.builders import (
    MIG,
    PROFILE_STATE,
    SHARING,
    a100,
    actions,
    inventory,
    mi300x,
    own_file,
    reaches,
    refusals,
    states,
)
from tests.harness.objects import dig
from tests.memory.agent import EMPTY_CONFIG_MAPS

THREE, FIVE = (inventory(a100(mig={"1g.10gb": count})) for count in (3, 5))
TEAM_MIG = {"config.yaml": {"mig-configs": {"all-disabled": [{"devices": "all", "mig-enabled": False}]}}}


def shared(method):
    return {"sharing": {method: {"resources": [{"name": "nvidia.com/gpu", "replicas": 4}]}}}


def entries(cluster, file):
    name = f"gpugen-{file}-config"
    data = cluster.find("ConfigMap", name, EMPTY_CONFIG_MAPS[name]).get("data", {})
    if file == "sharing":
        return data
    document = json.loads(data["config.yaml" if file == "mig" else "config.json"])
    return document["mig-configs" if file == "mig" else "gpu-config-profiles"]


def reference(cluster, component):
    return dig(cluster.cluster_policy(), "spec", component, "config", "name")


def test_entries_come_before_the_reference_and_the_object_is_listed_before_it_is_edited(cluster, agent):
    cluster.add_nvidia_node("n")
    agent.sync(THREE)

    assert actions(agent.decide()) == [
        "edit gpugen-mig-config",
        "edit gpugen-state",
        "edit gpu-cluster-policy",
        "n: edit",
    ]


def test_a_new_entry_waits_for_the_kubelet_and_the_old_one_stays_while_it_is_named(cluster, agent):
    cluster.add_nvidia_node("n")
    agent.sync(THREE)
    agent.run()
    old = cluster.labels("n")[MIG]
    agent.sync(FIVE)

    assert states(agent.step(90)) == states(agent.step(1)) == {"n": "queued ConfigDelay"}
    assert states(agent.decide()) == {"n": "queued AwaitingTurn"}

    agent.run(reaches("verifying"))
    assert old in entries(cluster, "mig"), "a failed node would go back to it"

    agent.run()
    assert {old, cluster.labels("n")[MIG]} & entries(cluster, "mig").keys() == {cluster.labels("n")[MIG]}


@pytest.mark.parametrize(("is_named", "is_kept"), [(True, True), (False, False)])
def test_an_entry_that_a_node_names_is_never_redefined(cluster, agent, is_named, is_kept):
    cluster.add_nvidia_node("n")
    cluster.add_nvidia_node("outsider", mig="all-3g.40gb" if is_named else None)
    agent.sync(THREE)
    agent.run()
    edited = [{"devices": [0], "mig-enabled": True, "mig-devices": {"3g.40gb": 2}}]
    text = json.dumps(
        {"version": "v1", "mig-configs": entries(cluster, "mig") | {"all-3g.40gb": edited, "own": edited}}
    )
    cluster.patch("ConfigMap", "gpugen-mig-config", {"data": {"config.yaml": text}}, "nvidia-gpu-operator")

    agent.run()

    assert (entries(cluster, "mig")["all-3g.40gb"] == edited) is is_kept
    assert entries(cluster, "mig")["own"] == edited


def test_a_stock_name_in_use_learns_a_new_model_and_keeps_its_rows(cluster, agent):
    cluster.add_nvidia_node("n")
    cluster.add_nvidia_node("outsider", mig="all-1g.10gb")
    agent.sync(THREE)
    agent.run()
    first, *others = rows = entries(cluster, "mig")["all-1g.10gb"]
    text = json.dumps({"version": "v1", "mig-configs": entries(cluster, "mig") | {"all-1g.10gb": others}})
    cluster.patch("ConfigMap", "gpugen-mig-config", {"data": {"config.yaml": text}}, "nvidia-gpu-operator")

    agent.run()

    assert entries(cluster, "mig")["all-1g.10gb"] == [*others, first] != rows


@pytest.mark.parametrize(("verdict", "is_kept"), [("success", False), ("failure", True)])
def test_dcms_file_is_not_tidied_while_that_would_make_it_retry(cluster, agent, verdict, is_kept):
    cluster.add_amd_node("n")
    agent.sync(inventory(mi300x(partition="CPX/NPS4"), mi300x(selector={"none": "such"}, partition="DPX/NPS2")))
    agent.run()
    cluster.label("n", {PROFILE_STATE: verdict})

    agent.sync(inventory(mi300x(partition="CPX/NPS4")))
    agent.run()

    assert ("dpx-nps2-8" in entries(cluster, "dcm")) is is_kept


@pytest.mark.parametrize(
    ("layout", "state"), [("all-disabled", "updating"), ("all-1g.10gb", "blocked LayoutUndefined")]
)
def test_a_stock_name_must_be_in_the_users_own_file(cluster, agent, layout, state):
    cluster.add_nvidia_node("n")
    own_file(cluster, "migManager", TEAM_MIG)
    agent.sync(inventory(a100(mig=layout)))

    assert states(agent.decide()) == {"n": state}


@pytest.mark.parametrize(
    ("ends_whole", "file"), [(True, "default-mig-parted-config"), (False, "gpugen-mig-config")], ids=["whole", "custom"]
)
def test_the_operators_earlier_file_comes_back_only_if_it_has_every_name(cluster, agent, ends_whole, file):
    cluster.add_nvidia_node("n")
    for text in (THREE, *([inventory(a100())] if ends_whole else []), inventory()):
        agent.sync(text)
        agent.run()

    assert reference(cluster, "migManager") == file
    assert bool(cluster.find("ConfigMap", "gpugen-state", "gpugen").get("data")) is not ends_whole


@pytest.mark.parametrize(
    ("theirs", "pool"),
    [
        pytest.param("timeSlicing", {"timeSlicing": 4}, id="time-slicing"),
        pytest.param("mps", {"mps": 4}, id="MPS"),
    ],
)
def test_a_sharing_alias_spares_a_drain_where_the_node_bears_it_out(cluster, agent, theirs, pool):
    cluster.add_nvidia_node("n", labels={SHARING: "theirs"})
    own_file(cluster, "devicePlugin", {"theirs": shared(theirs)})
    agent.sync(inventory(a100(**pool, configAliases=["theirs"])))

    assert states(agent.run()) == {"n": "up-to-date"}
    assert (cluster.watcher.cordoned, cluster.resources("n")) == ([], {"nvidia.com/gpu": 4})

    agent.sync(inventory())

    assert states(agent.run()) == {}
    assert (cluster.labels("n")[SHARING], reference(cluster, "devicePlugin")) == ("theirs", "team-devicePlugin")


def test_an_alias_cannot_change_a_nodes_mps_without_a_drain(cluster, agent):
    cluster.add_nvidia_node("n", labels={SHARING: "theirs"})
    own_file(cluster, "devicePlugin", {"theirs": shared("mps")})
    agent.sync(inventory(a100(mps=2, configAliases=["theirs"])))

    assert (refusals(agent.run()), cluster.resources("n")) == (["ConfigOrphaned"], {"nvidia.com/gpu": 4})


@pytest.mark.parametrize("is_member", [True, False], ids=["in the pool", "in no pool"])
@pytest.mark.parametrize(("theirs", "refused"), [("timeSlicing", ["ConfigOrphaned"]), ("mps", [])])
def test_an_alias_cannot_start_mps_on_a_node_that_has_it_by_default(cluster, agent, is_member, theirs, refused):
    cluster.add_nvidia_node("n")
    cluster.add_amd_node("amd")
    own_file(cluster, "devicePlugin", {"any": shared(theirs)}, default="any")
    members = {} if is_member else {"selector": {"none": "such"}}
    agent.sync(inventory(a100(mps=4, configAliases=["any"], **members)))

    assert refusals(agent.run()) == refused
    assert ("any" in entries(cluster, "sharing")) is not bool(refused)
    assert cluster.watcher.cordoned == []


def test_an_alias_cannot_give_a_node_the_mps_of_another_pool(cluster, agent):
    cluster.add_nvidia_node("on-mps", labels={SHARING: "theirs"})
    cluster.add_nvidia_node("sliced", labels={SHARING: "theirs"})
    own_file(cluster, "devicePlugin", {"theirs": shared("mps")})
    cluster.label("sliced", {"nvidia.com/mps.capable": "false", "nvidia.com/gpu.sharing-strategy": "time-slicing"})
    aliased = {"configAliases": ["theirs"]}
    agent.sync(inventory(a100("on-mps", mps=4, **aliased), a100("sliced", timeSlicing=4, **aliased)))

    assert refusals(agent.decide()) == ["ConfigOrphaned"]


def test_a_pool_without_sharing_names_unshared_where_a_default_would_share_it(cluster, agent):
    for name in ("n", "plain"):
        cluster.add_nvidia_node(name)
    own_file(cluster, "devicePlugin", {"any": shared("timeSlicing")}, default="any")
    agent.sync(inventory(a100(timeSlicing=4, configAliases=["any"]), a100("plain")))

    agent.run()

    assert (cluster.labels("plain")[SHARING], cluster.resources("plain")) == ("unshared", {"nvidia.com/gpu": 1})
    assert "any" in entries(cluster, "sharing")


@pytest.mark.parametrize(("second", "has_entry"), [("all-3g.40gb", True), ("all-1g.10gb", False)])
def test_an_alias_gets_an_entry_only_if_all_its_nodes_have_the_layout(cluster, agent, second, has_entry):
    for name, layout in {"n1": "all-3g.40gb", "n2": second}.items():
        cluster.add_nvidia_node(name, mig=layout, labels={MIG: "halves"})
    aliased = a100("n1", "n2", mig="all-3g.40gb", configAliases=["halves"])
    agent.sync(inventory(aliased, a100(selector={"none": "such"}, mig={"1g.10gb": 3})))

    agent.step()

    assert ("halves" in entries(cluster, "mig")) is has_entry


@pytest.mark.parametrize("members", [["n"], ["n", "theirs"]])
@pytest.mark.parametrize(
    ("strategy", "name", "devices", "refused"),
    [
        ("mixed", "all-balanced", {"3g.40gb": 1, "2g.20gb": 2}, ["ConfigRedefined"]),
        ("mixed", "all-balanced", {"3g.40gb": 1, "2g.20gb": 1, "1g.10gb": 2}, []),
        ("single", "all-1g.10gb", {"1g.10gb": 6}, ["ConfigRedefined"]),
        ("single", "all-1g.10gb", {"1g.10gb": 7}, []),
        ("single", "all-disabled", {"3g.40gb": 2}, ["ConfigRedefined"]),
    ],
)
def test_a_stock_name_keeps_the_meaning_that_the_users_file_gives_it(
    cluster, agent, members, strategy, name, devices, refused
):
    rows = [{"devices": "all", "mig-enabled": True, "mig-devices": devices}]
    cluster.edit_cluster_policy({"mig": {"strategy": strategy}})
    own_file(cluster, "migManager", {"config.yaml": {"mig-configs": {name: rows}}})
    cluster.add_nvidia_node("n")
    cluster.add_nvidia_node("theirs", gpus=1, labels={MIG: name})
    cluster.hosts["theirs"].retry()
    cluster.settle()
    assert sum(cluster.resources("theirs").values()) == sum(devices.values())

    agent.sync(inventory(a100(*members, mig={"1g.10gb": 3}), nvidia={"migStrategy": strategy}))

    assert refusals(agent.decide()) == refused

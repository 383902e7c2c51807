"""What `gpugen plan` says when an inventory is renamed, or a node passes from one inventory to another."""

import json

import pytest

A100 = {"gpu": "A100-80GB", "gpusPerNode": 1}
MI300X = {"gpu": "MI300X", "gpusPerNode": 8}
SLICED, PARTITIONED = {"mig": "all-2g.20gb"}, {"partition": "CPX/NPS4"}
LISTED, SELECTED, SETS = {"nodes": ["n1"]}, {"selector": {"rack": "7"}}, {"machineSets": ["gpu"]}

each_vendor = pytest.mark.parametrize(("gpu", "divided"), [(A100, SLICED), (MI300X, PARTITIONED)], ids=["MIG", "AMD"])


def cluster(pool, **sections):
    return {"version": 1, "openshift": "4.20", "pools": {"p": pool}, **sections}


@pytest.fixture
def plan(gpugen, write):
    """`plan(before, after)` takes inventories by name, and returns the changes."""

    def plan(before, after):
        for folder, clusters in {"old": before, "inventories": after}.items():
            write({f"{folder}/{name}.yaml": json.dumps(inventory) for name, inventory in clusters.items()})
        result = gpugen("plan", "--base", "old", "--format", "json", "--fail-on", "disruptive")
        changes = json.loads(result.stdout)["changes"]
        assert result.exit_code == any(change["kind"] == "disruptive" for change in changes)
        return changes

    return plan


def drains(changes):
    return [(change["cluster"], change["nodes"]) for change in changes if change["drain"]]


@each_vendor
@pytest.mark.parametrize(("old", "new"), [(LISTED, LISTED), (SELECTED, SELECTED), (SETS, SETS), (LISTED, SELECTED)])
def test_a_rename_hides_no_drain(plan, gpu, divided, old, new):
    changes = plan({"east": cluster(gpu | old | divided)}, {"west": cluster(gpu | new)})
    assert [name for name, _ in drains(changes)] == ["west"]


@each_vendor
def test_a_rename_alone_is_one_change_that_drains_nothing(plan, gpu, divided):
    inventory = cluster(gpu | LISTED | divided | {"taints": ["team:NoSchedule"]})
    [change] = plan({"east": inventory}, {"west": inventory})
    assert (change["kind"], change["summary"]) == ("attention", "Rename the inventory from east")


def test_a_rename_hides_no_change_of_strategy(plan):
    pool = A100 | LISTED | SLICED
    changes = plan({"east": cluster(pool, nvidia={"migStrategy": "mixed"})}, {"west": cluster(pool)})
    assert any(change["summary"].startswith("Change nvidia.migStrategy: mixed -> single") for change in changes)


def test_clusters_with_other_nodes_are_no_rename(plan):
    changes = plan({"east": cluster(A100 | LISTED | SLICED)}, {"west": cluster(A100 | SLICED | {"nodes": ["n2"]})})
    assert drains(changes) == [("west", ["n2"])]
    assert any(change["summary"].startswith("Delete the inventory") for change in changes)


def test_a_rename_that_could_be_of_either_inventory_hides_no_drain(plan):
    sliced, whole = cluster(A100 | LISTED | SLICED), cluster(A100 | LISTED)
    assert drains(plan({"a": whole, "b": sliced}, {"c": whole})) == [("c", ["n1"])]


@each_vendor
@pytest.mark.parametrize(("staying", "expected"), [(["n1"], [("west", ["n2"])]), (["n1", "n2"], [])])
def test_a_node_brings_its_layout_only_from_an_inventory_that_it_leaves(plan, gpu, divided, staying, expected):
    before = {"east": cluster(gpu | divided | {"nodes": ["n1", "n2"]}), "west": cluster(gpu | {"nodes": ["n3"]})}
    after = {"east": cluster(gpu | divided | {"nodes": staying}), "west": cluster(gpu | {"nodes": ["n2", "n3"]})}
    assert drains(plan(before, after)) == expected


def test_a_namesake_in_another_cluster_spares_no_drain(plan):
    def fleet(east, west):
        return {"east": cluster(A100 | SLICED | {"nodes": east}), "west": cluster(A100 | SLICED | {"nodes": west})}

    assert drains(plan(fleet(["n1", "n2"], ["n3"]), fleet(["n1"], ["n2", "n3"]))) == [("west", ["n2"])]


def test_a_renamed_pool_strands_the_copies_of_its_selector(plan):
    changes = plan({"east": cluster(A100 | LISTED)}, {"east": cluster({}, pools={"q": A100 | LISTED})})
    [details] = (change["details"] for change in changes if change["summary"] == "Remove pool p")
    assert "select gpugen/pool=p will find no node" in details[0]

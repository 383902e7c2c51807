"""`gpugen plan --from`: what a sync does to queues, profiles and quotas."""

import json

import pytest

from tests.live.manifests import cluster_policy, dump, nvidia_node

INVENTORY = """\
version: 1
pools:
  a: {gpu: T4, gpusPerNode: 4, nodes: [gpu-1]}
quotas:
  lab: {pools: {a: 4}}
hardwareProfiles:
  small: {pool: a}
kueue:
  queues:
    team: {namespaces: [team], pools: {a: 4}}
"""
NODE = nvidia_node("gpu-1", "T4", [None] * 4, labels={"gpugen/pool": "a"})


@pytest.fixture
def synced(rendered):
    """Returns the objects for the pools' users, as a client-side apply of the inventory leaves them."""

    def synced(inventory):
        objects = list(rendered(inventory).values())
        for obj in objects:
            applied = {"kubectl.kubernetes.io/last-applied-configuration": json.dumps(obj)}
            obj["metadata"].setdefault("annotations", {}).update(applied)
        return objects

    return synced


@pytest.fixture
def plan(write, gpugen):
    def plan(inventory, *objects):
        write({"inventories/c.yaml": inventory, "dump.json": dump(cluster_policy(), *objects)})
        result = gpugen("plan", "--from", "dump.json", "--format", "json")
        assert result.exit_code == 0, result.stderr
        return json.loads(result.stdout)

    return plan


def changes(plan):
    return {change["summary"]: change["details"] for change in plan["changes"] if change["kind"] != "nodes"}


def test_a_synced_cluster_has_no_change_even_with_defaults(synced, plan):
    objects = synced(INVENTORY)
    next(obj for obj in objects if obj["kind"] == "ClusterQueue")["spec"]["stopPolicy"] = "None"

    assert changes(plan(INVENTORY, NODE, *objects)) == {}


def test_tolerations_are_paired_by_key_and_metadata_comes_last(synced, plan):
    inventory = INVENTORY.replace("[gpu-1]", '[gpu-1], tolerate: ["arch=arm:NoSchedule", "spot=yes:NoSchedule"]')
    objects = synced(inventory)
    flavor = next(obj for obj in objects if obj["metadata"]["name"] == "gpugen-a")
    flavor["spec"]["tolerations"].reverse()
    assert changes(plan(inventory, NODE, *objects)) == {}

    flavor["spec"]["tolerations"][0]["value"] = "no"
    del flavor["metadata"]["labels"]
    assert changes(plan(inventory, NODE, *objects))["Rewrite ResourceFlavor gpugen-a"] == [
        "spec.tolerations[spot].value: no -> yes",
        "metadata.labels.gpugen/part: not set -> kueue",
    ]


def test_lower_shares_are_listed(synced, plan):
    found = plan(INVENTORY.replace("{a: 4}", "{a: 1}"), NODE, *synced(INVENTORY))

    assert changes(found)["Rewrite ResourceQuota lab/gpugen"] == ["spec.hard.requests.nvidia.com/gpu: 4 -> 1"]
    assert changes(found)["Rewrite ClusterQueue team"] == [
        "spec.resourceGroups[1].flavors[gpugen-a].resources[nvidia.com/gpu].nominalQuota: 4 -> 1"
    ]


def test_a_list_that_grows_shows_what_else_changes_in_it(synced, plan):
    grown = INVENTORY.replace("quotas:", "  b: {gpu: L4, gpusPerNode: 2, nodes: [gpu-2]}\nquotas:")
    grown = grown.replace("[team], pools: {a: 4}", "[team], pools: {a: 1, b: 2}")

    [detail] = changes(plan(grown, NODE, *synced(INVENTORY)))["Rewrite ClusterQueue team"]

    before, after = detail.split(" -> ")
    assert "gpugen-a {resources: [nvidia.com/gpu {nominalQuota: 4}]}" in before
    assert "gpugen-a {resources: [nvidia.com/gpu {nominalQuota: 1}]}" in after


def test_a_field_that_leaves_the_inventory_is_a_change(synced, plan):
    objects = synced(INVENTORY.replace("[team],", "[team], stopPolicy: Hold,"))
    flavor = next(obj for obj in objects if obj["metadata"]["name"] == "gpugen-a")
    flavor["spec"]["nodeLabels"]["nvidia.com/mig.config"] = "all-1g.10gb"

    assert changes(plan(INVENTORY, NODE, *objects)) == {
        "Rewrite ClusterQueue team": ["spec.stopPolicy: Hold -> not set"],
        "Rewrite ResourceFlavor gpugen-a": ["spec.nodeLabels.nvidia.com/mig.config: all-1g.10gb -> not set"],
    }


def test_objects_are_created_pruned_and_left_behind(synced, plan):
    found = changes(plan(INVENTORY.replace("team: {", "crew: {"), NODE, *synced(INVENTORY)))

    assert {"Create ClusterQueue crew", "Create LocalQueue team/crew", "Prune LocalQueue team/team"} <= found.keys()
    assert "kubectl delete clusterqueue team" in found["Leave ClusterQueue team behind"][0]


def test_kinds_that_a_dump_lacks_are_noted_and_not_taken_for_missing(synced, plan):
    found = plan(INVENTORY, NODE, *(obj for obj in synced(INVENTORY) if obj["kind"] != "HardwareProfile"))

    assert changes(found) == {}
    assert any("no objects of kind HardwareProfile" in note for note in found["notes"])


@pytest.fixture(params=["against git", "against the cluster"])
def warnings(request, synced, plan, write, gpugen):
    """Returns what needs attention in going from one inventory to another, in either kind of plan."""

    def warnings(before, after):
        if request.param == "against git":
            write({"old/c.yaml": before, "inventories/c.yaml": after})
            found = json.loads(gpugen("plan", "--base", "./old", "--format", "json").stdout)
        else:
            found = plan(after, NODE, *synced(before))
        return {each["summary"]: " ".join(each["details"]) for each in found["changes"] if each["kind"] == "attention"}

    return warnings


RENAMED_POOL = INVENTORY.replace("a: ", "b: ").replace("pool: a", "pool: b")


@pytest.mark.parametrize(
    ("after", "uncounted"),
    [
        (INVENTORY.replace("team: {", "crew: {"), ["Queue crew does not count the running jobs of queue team"]),
        (RENAMED_POOL, ["Flavor gpugen-b does not count the running jobs of flavor gpugen-a"]),
        (RENAMED_POOL + "  flavors: {b: gpugen-a}", []),
        (INVENTORY + "    crew: {namespaces: [x], pools: {a: 0}}", []),
    ],
    ids=["a queue", "a pool", "a pool that keeps its flavor", "a further queue"],
)
def test_a_rename_that_over_admits_is_warned_of(warnings, after, uncounted):
    assert [summary for summary in warnings(INVENTORY, after) if "does not count" in summary] == uncounted


def test_a_profile_whose_resource_changes_is_kept_disabled(warnings):
    after = INVENTORY.replace("nodes: [gpu-1]", "nodes: [gpu-1], timeSlicing: {replicas: 2, rename: true}")
    both = "Workloads of profile small would ask for both nvidia.com/gpu and nvidia.com/gpu.shared"
    assert "`enabled: false` and `resource: nvidia.com/gpu`" in warnings(INVENTORY, after)[both]

    cured = after.replace(
        "small: {pool: a}", "small: {pool: a, enabled: false, resource: nvidia.com/gpu}\n  new: {pool: a}"
    )
    assert not any("profile" in summary for summary in warnings(INVENTORY, cured))


def test_a_reslice_under_single_changes_no_flavor_and_no_profiles_selector(synced):
    def selectors(layout):
        objects = synced(INVENTORY.replace("gpu: T4", f"gpu: A100-80GB, mig: {layout}"))
        flavors = [obj for obj in objects if obj["kind"] == "ResourceFlavor"]
        [profile] = (obj for obj in objects if obj["kind"] == "HardwareProfile")
        return flavors, profile["spec"]["scheduling"]

    assert selectors("all-1g.10gb") == selectors("all-3g.40gb")
    assert selectors("all-1g.10gb")[1]["node"]["nodeSelector"] == {"gpugen/pool": "a"}


@pytest.mark.parametrize("borrows", [True, False])
def test_a_queue_that_borrows_uses_its_own_quota_first(synced, borrows):
    objects = synced(INVENTORY.replace("[team],", f"[team], borrow: {json.dumps(borrows)},"))

    [queue] = (obj["spec"] for obj in objects if obj["kind"] == "ClusterQueue")
    assert queue.get("flavorFungibility") == ({"whenCanBorrow": "TryNextFlavor"} if borrows else None)

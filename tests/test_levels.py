"""The levels of trust: pools that are only described, and clusters without the agent."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from gen.importing import inventory_of
from gen.observe.cluster import observe, open_source
from gen.products import PRODUCTS
from tests.live.manifests import cluster_policy, dump, node, nvidia_node, time_slicing
from tests.memory import MemoryAgent, MemoryCluster
from tests.overlay import Overlay, documents, tree

GKE, TYPE, GPU = "cloud.google.com/gke-", "node.kubernetes.io/instance-type", "nvidia.com/gpu"
MIG, SHARING = "nvidia.com/mig.config", "nvidia.com/device-plugin.config"
OWNED = {"agent": False, "ownedInGit": ["clusterPolicy", "deviceConfig"]}
THREE, TWO = {"mig": {"1g.10gb": 3}}, {"mig": {"2g.20gb": 2}}
AMD = {"gpu": "MI300X", "gpusPerNode": 8}


def text(sections, **keys):
    """An inventory with the pool p, which is the node group g=1."""
    members = {} if "nodes" in keys else {"selector": {"g": "1"}, "expectedNodes": 1}
    pool = {"gpu": "A100-80GB", "gpusPerNode": 1, **members, **keys}
    return "".join(f"{key}: {json.dumps(value)}\n" for key, value in {"pools": {"p": pool}, **sections}.items())


def gke_node(name, group, model, offered, **labels):
    labels = {"nodepool": group, "accelerator": model} | {key.replace("_", "-"): each for key, each in labels.items()}
    return node(name, {GKE + key: value for key, value in labels.items()}, {GPU: offered})


@pytest.fixture
def run(gpugen, write):
    """Runs a command with JSON output on the inventory `test`, against these objects if there are any."""

    def run(command, *objects):
        write({"dump.json": dump(*objects)})
        arguments = ["inventories/test.yaml", *["--from", "dump.json"] * bool(objects), "--format", "json"]
        return json.loads(gpugen(*command.split(), *arguments).stdout)

    return run


@pytest.fixture
def plan(inventory, run):
    def plan(before, after):
        inventory(after, {"old/test.yaml": before + "version: 1\n"})
        return run("plan --base old")["changes"]

    return plan


def test_a_gke_dump_becomes_queues_in_under_300_lines(gpugen, write, workdir, run):
    shared = {"gpu_sharing_strategy": "time-sharing", "max_shared_clients_per_gpu": "4"}
    nodes = [
        *(gke_node(f"t4-{number}", "notebooks", "nvidia-tesla-t4", 4, **shared) for number in (1, 2)),
        gke_node("a100", "slices", "nvidia-tesla-a100", 14, gpu_partition_size="1g.5gb"),
        gke_node("h100", "training", "nvidia-h100-80gb", 8),
        node("cpu", {f"{GKE}nodepool": "default"}),
    ]
    queues = "{a: {namespaces: [a], pools: {t4-shared: all}}, b: {namespaces: [b], pools: {h100-80gb: 50%}}}"
    write({"inventories/test.yaml": gpugen("import", "-", input=dump(*nodes)).stdout + f"kueue: {{queues: {queues}}}"})

    assert gpugen("render").exit_code == 0

    assert sum(content.count(b"\n") for content in tree(workdir / "overlays").values()) < 300
    built = Overlay(workdir / "overlays/test").build()
    assert {kind for kind, _ in built} == {"ResourceFlavor", "ClusterQueue", "LocalQueue"}
    flavor = built["ResourceFlavor", "gpugen-t4-shared"]
    assert flavor["spec"]["nodeLabels"] == {f"{GKE}nodepool": "notebooks"}
    [group] = (each for each in built["ClusterQueue", "a"]["spec"]["resourceGroups"] if GPU in each["coveredResources"])
    assert [int(each["nominalQuota"]) for each in group["flavors"][0]["resources"] if each["name"] == GPU] == [8]
    [pod] = documents(gpugen("pod", "a100-40gb-1g.5gb").stdout)
    assert pod["spec"]["nodeSelector"] == {f"{GKE}nodepool": "slices"}
    assert run("verify", *nodes, *built.values())["findings"] == []
    assert run("plan", *nodes, *built.values())["changes"] == []


@pytest.mark.parametrize(
    ("labels", "resources", "keys"),
    [
        ({TYPE: "g5.12xlarge"}, {GPU: 4}, {}),
        ({TYPE: "g5.12xlarge"}, {f"{GPU}.shared": 8}, {"timeSlicing": {"replicas": 2, "rename": True}}),
        ({TYPE: "g4dn.xlarge"}, {GPU: 3}, {"timeSlicing": 3}),
        ({TYPE: "Standard_NC48ads_A100_v4"}, {"nvidia.com/mig-3g.40gb": 4}, {"mig": "all-3g.40gb"}),
        (
            {TYPE: "a2-ultragpu-1g", f"{GKE}gpu-partition-size": "3g.40gb", f"{GKE}gpu-sharing-strategy": "mps"}
            | {f"{GKE}max-shared-clients-per-gpu": "3"},
            {GPU: 6},
            {"mig": "all-3g.40gb", "mps": 3},
        ),
    ],
)
def test_import_describes_what_others_have_set_up(gpugen, write, run, labels, resources, keys):
    found = node("n", labels | {"karpenter.sh/nodepool": "g"}, resources)
    write({"inventories/test.yaml": gpugen("import", "-", input=dump(found)).stdout})

    [imported] = documents(Path("inventories/test.yaml").read_text())
    [pool] = imported["pools"].values()
    assert (imported["agent"], pool["describeOnly"]) == (False, True)
    assert {key: pool[key] for key in ("mig", "timeSlicing", "mps") if key in pool} == keys
    assert run("verify", found)["findings"] == []


@pytest.mark.parametrize(
    "other", [nvidia_node("m", "T4"), node("m", {f"{GKE}accelerator": "nvidia-l4", "gpugen/pool": "l4"}, {GPU: 1})]
)
def test_import_keeps_the_agent_for_a_pool_that_needs_it(gpugen, other):
    shared = gke_node("n", "g", "nvidia-l4", 2, gpu_sharing_strategy="mps", max_shared_clients_per_gpu="2")
    [imported] = documents(gpugen("import", "-", input=dump(shared, other)).stdout)
    assert "agent" not in imported
    assert imported["pools"]["l4-mps"]["describeOnly"]


@pytest.mark.parametrize("searched", [{"ClusterPolicy"}, set()])
def test_only_a_search_of_the_cluster_shows_that_a_plain_plugin_shares_the_gpus(write, searched):
    write({"dump.json": dump(nvidia_node("n", "T4", sharing=time_slicing(2)))})
    seen = observe(open_source([Path("dump.json")], None, None, PRODUCTS), None, pods=False)
    [imported] = documents(inventory_of(replace(seen, searched=frozenset(searched))).inventory)
    pool = imported["pools"]["t4-shared"]
    assert (pool["timeSlicing"], pool.get("describeOnly", False)) == (2, bool(searched))


def test_a_described_pools_taint_restarts_no_operator(overlay):
    described = {"gpu": "L4", "gpusPerNode": 1, "nodes": ["d"], "describeOnly": True, "taints": ["team:NoSchedule"]}
    pools = {"d": described, "p": {"gpu": "T4", "gpusPerNode": 1, "nodes": ["n"]}}
    assert "tolerations" not in overlay(text({"pools": pools, "nvidia": {"helm": True}})).text("helm/nvidia.yaml")


def test_verify_counts_a_described_pools_devices(inventory, run):
    inventory(text({"agent": False}, gpu="L4", timeSlicing=4, describeOnly=True))
    found = node("n", {"g": "1", TYPE: "g6.xlarge"}, {GPU: 2})
    assert [each["rule"] for each in run("verify", found)["findings"]] == ["resource-drift"]


@pytest.mark.parametrize("keys", [THREE | {"timeSlicing": 2}, AMD | {"partition": "CPX/NPS4"}])
def test_a_described_pool_configures_nothing(overlay, keys):
    strategies = {"nvidia": {"migStrategy": "mixed"}} if "mig" in keys else {"amd": {"resourceNaming": "mixed"}}
    rendered = overlay(text(strategies, describeOnly=True, taints=["team:NoSchedule"], **keys))
    assert rendered.json("nodes/p.json")["labels"] == {"gpugen/pool": "p"}
    assert "patches" not in rendered and "configs" not in rendered


@pytest.mark.parametrize("keys", [THREE, {"mps": 2}, {"timeSlicing": 2}])
def test_the_agent_leaves_the_gpus_of_a_pool_that_becomes_described(keys):
    cluster = MemoryCluster()
    agent = MemoryAgent(cluster)
    cluster.add_nvidia_node("n", labels={"g": "1"})
    agent.sync(text({}, **keys))
    agent.run()
    cluster.add_gpu_pod("job", "n")
    before = dict(cluster.labels("n")), cluster.resources("n")

    agent.sync(text({"rollout": {"busyNodes": "evict"}}, describeOnly=True, **keys))

    assert (agent.run().state, agent.evicted) == ("done", [])
    assert (cluster.labels("n"), cluster.resources("n")) == before
    cluster.watcher.check()


@pytest.mark.parametrize(("mig", "refusals"), [(None, []), ("all-1g.10gb", ["StrategyUnsafe"])])
def test_strategy_none_is_set_only_over_whole_gpus(mig, refusals):
    cluster = MemoryCluster()
    agent = MemoryAgent(cluster)
    cluster.add_nvidia_node("n", labels={"g": "1"})
    cluster.add_nvidia_node("other", mig=mig)
    agent.sync(text({"nvidia": {"migStrategy": "none"}}, timeSlicing=2))

    assert [reason.code for reason in agent.run().refusals] == refusals
    assert cluster.resources("n") == {GPU: 1 if refusals else 2}


def test_strategy_none_disrupts_no_whole_gpu(plan):
    assert [change["kind"] for change in plan(text({}), text({"nvidia": {"migStrategy": "none"}}))] == ["other"]


@pytest.mark.parametrize("keys", [THREE | {"timeSlicing": 2}, AMD | {"partition": "CPX/NPS4"}])
def test_without_the_agent_the_config_maps_hold_what_it_would_write(overlay, workdir, keys):
    cluster = MemoryCluster()
    agent = MemoryAgent(cluster)
    agent.sync(text({}, **keys))
    agent.run()

    built = overlay(text(OWNED, **keys)).build()

    assert [path.name for path in (workdir / "overlays").iterdir()] == ["test"]
    assert {kind for kind, _ in built} == {"ConfigMap"} and len(built) == (2 if "mig" in keys else 1)
    for (_, name), config_map in built.items():
        assert config_map["data"] == cluster.find("ConfigMap", name, config_map["metadata"]["namespace"])["data"]


def test_an_overlay_with_nothing_to_apply_still_builds(overlay):
    assert overlay(text({"agent": False}, describeOnly=True)).build() == {}


def test_rendering_one_cluster_leaves_the_agent_of_the_others(overlay, gpugen):
    overlay(text(OWNED), {"inventories/other.yaml": text({"version": 1})})
    assert gpugen("render", "inventories/test.yaml", "--check").exit_code == 0
    Path("inventories/other.yaml").unlink()
    assert gpugen("render").exit_code == 0
    assert not Path("overlays/base").exists()


@pytest.mark.parametrize(
    ("old", "new"), [(THREE, TWO), ({"timeSlicing": 2}, {}), (AMD | {"partition": "CPX/NPS4"}, AMD)]
)
@pytest.mark.parametrize(("before", "after"), [(OWNED, OWNED), ({}, OWNED), (OWNED, {})])
def test_a_config_that_nodes_may_name_goes_only_in_a_second_step(overlay, inventory, gpugen, before, after, old, new):
    overlay(text(before, **old))
    files = tree(Path("overlays"))
    [name] = [value for key, value in _labels(gpugen).items() if "config" in key and value != "all-disabled"]

    inventory(text(after, **new))
    refused = gpugen("render")
    assert (refused.exit_code, tree(Path("overlays"))) == (1, files)
    assert name in refused.stderr and "earlierLayouts" in refused.stderr

    earlier = {key: value for key, value in old.items() if key not in AMD}
    kept = overlay(text(after, earlierLayouts=[earlier], **new))
    assert any(f'"{name}":'.encode() in content for content in tree(kept.path / "configs").values())
    assert not any(name.encode() in content for content in tree(overlay(text(after, **new)).path).values())


def _labels(gpugen):
    return json.loads(gpugen("show", "--format", "json").stdout)["clusters"][0]["pools"][0]["labels"]


def test_the_plan_says_what_to_drain_and_to_label(plan, gpugen):
    changes = plan(text(OWNED, mig="all-1g.10gb", labels={"a": "b"}), text(OWNED, mig="all-3g.40gb", labels={"c": "d"}))
    drain, group = changes[:2]
    assert (drain["drain"], drain["batches"]) == (True, None)
    assert "No agent does this" in drain["details"][0]
    assert "node group g=1" in group["summary"]
    assert group["details"] == [f"Set label {MIG}=all-3g.40gb", "Set label c=d", "Remove label a=b"]
    assert f"you label  {MIG}=all-3g.40gb, c=d" in gpugen("show").stdout


def test_the_plan_gives_amds_taint_and_names_a_config_that_goes(plan):
    changes = plan(text(OWNED, **AMD, partition="CPX/NPS4"), text(OWNED, **AMD, partition="DPX/NPS2"))
    drain, lost = (change for change in changes if change["disruptive"])
    assert "amd-dcm=up:NoExecute" in drain["details"][1]
    assert "would go" in lost["summary"]


@pytest.mark.parametrize("members", [{}, {"nodes": ["n1", "n2"]}])
@pytest.mark.parametrize("keys", [THREE, {"mps": 2}, AMD | {"partition": "CPX/NPS4"}])
def test_a_change_of_level_drains_nothing(plan, members, keys):
    operated = text({"ownedInGit": OWNED["ownedInGit"]}, **members, **keys)
    for before, after, said in ((operated, text(OWNED, **keys), "Remove"), (text(OWNED, **keys), operated, "Add")):
        changes = plan(before, after)
        assert [change["summary"] for change in changes if change["disruptive"]] == []
        assert f"{said} the agent, which drains nothing" in [change["summary"] for change in changes]


def test_what_an_earlier_agent_has_set_is_the_teams(overlay, run):
    cluster = MemoryCluster()
    agent = MemoryAgent(cluster)
    cluster.add_nvidia_node("n")
    agent.sync(text({}, nodes=["n"], labels={"a": "b"}, **THREE))
    agent.run()

    built = overlay(text(OWNED, selector={"gpugen/pool": "p"}, **THREE)).build()

    policy = cluster.cluster_policy() | {"apiVersion": "nvidia.com/v1"}
    objects = cluster.find("Node", "n") | {"apiVersion": "v1"}, policy, *built.values()
    assert run("verify", *objects)["findings"] == []
    planned = run("plan", *objects)
    assert planned["changes"] == [] and "gpugen-state" not in str(planned["notes"])


def test_a_node_that_names_a_missing_config_is_found(overlay, run):
    found = nvidia_node("n", "T4", sharing=time_slicing(2), labels={"g": "1", SHARING: "theirs"})
    policy = cluster_policy(devicePlugin={"config": {"name": "gpugen-sharing-config"}})

    built = overlay(text(OWNED, gpu="T4", timeSlicing=2)).build()
    findings = {each["rule"]: each for each in run("verify", found, policy, *built.values())["findings"]}
    assert "names the sharing config theirs" in findings["config-drift"]["message"]
    assert "node group" in findings["label-drift"]["help"]
    assert [each["reason"] for each in run("plan", found, policy, *built.values())["refusals"]] == ["ConfigOrphaned"]

    built = overlay(text(OWNED, gpu="T4", timeSlicing=2, configAliases=["theirs"])).build()
    assert json.loads(built["ConfigMap", "gpugen-sharing-config"]["data"]["theirs"])["sharing"]["timeSlicing"]
    assert run("plan", found, policy, *built.values())["refusals"] == []

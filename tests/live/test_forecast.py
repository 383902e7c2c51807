"""`gpugen plan --from`: what a change does to a cluster as it is."""

import json
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.live.manifests import (
    amd_node,
    cluster_policy,
    config_map,
    device_config,
    dump,
    manifest,
    node,
    nvidia_node,
    time_slicing,
)
from tests.live.pods import budget, container, pod
from tests.live.test_dumps import JUNK, places

GPU, PRODUCT = "nvidia.com/gpu", "nvidia.com/gpu.product"
SMALL, LARGE = [{"1g.10gb": 7}], [{"3g.40gb": 2}]
EVICT = {"busyNodes": "evict"}
SYSTEM = pod("kube-system/dns", "cpu", {})


def pool(*nodes, **keys):
    return {"gpu": "A100-80GB", "gpusPerNode": 1, "nodes": list(nodes), **keys}


def small(name, **options):
    return nvidia_node(name, layout=SMALL, config="all-1g.10gb", **options)


def whole(name, **options):
    return nvidia_node(name, config="all-disabled", **options)


@pytest.fixture
def run(gpugen, write):
    def run(pools, *objects, options=(), **sections):
        operators = [] if any(each["kind"] == "ClusterPolicy" for each in objects) else [cluster_policy()]
        inventory = json.dumps({"version": 1, "pools": pools, **sections})
        write({"inventories/c.yaml": inventory, "dump.json": dump(*objects, *operators, SYSTEM)})
        return gpugen("plan", "--from", "dump.json", *options)

    return run


@pytest.fixture
def plan(run):
    def plan(*arguments, **sections):
        result = run(*arguments, options=["--format", "json"], **sections)
        assert result.exit_code == 0, result.stderr
        return json.loads(result.stdout)

    return plan


def batches(plan):
    numbers = sorted({drain["batch"] for drain in plan["drains"]})
    return [" ".join(drain["node"] for drain in plan["drains"] if drain["batch"] == number) for number in numbers]


def of_pods(plan, field):
    return {each["name"]: each[field] for each in plan["pods"]}


def causes(plan):
    return {each["name"]: each["cause"] for each in plan["stranded"]}


def refusals(plan):
    return [each["reason"] for each in plan["refusals"]]


def summaries(plan):
    return [change["summary"] for change in plan["changes"]]


def test_adoption_drains_only_what_differs(plan):
    found = plan({"p": pool("a", "b", mig="all-1g.10gb")}, small("a"), whole("b"), pod("busy", "a"))

    assert (batches(found), found["pods"], found["refusals"], found["notes"]) == (["b"], [], [], [])
    assert [change["nodes"] for change in found["changes"] if change["drain"]] == [["b"]]
    assert "Without a drain: labelled gpugen/pool=p (1 node)" in summaries(found)
    assert {row["name"]: (row["before"], row["after"]) for row in found["capacity"]} == {
        "A100-80GB 1g.10gb": (7, 14),
        "A100-80GB whole": (1, 0),
        GPU: (8, 14),
    }


@pytest.mark.parametrize(
    ("rollout", "own", "expected"),
    [
        ({}, {}, ["b", "c", "d", "a"]),
        ({"maxUnavailable": 3}, {}, ["b c d", "a"]),
        ({"maxUnavailable": "50%"}, {}, ["b c", "d a"]),
        ({}, {"rollout": {"maxUnavailable": 1}}, ["b c", "a d"]),
        ({"maxUnavailable": 4}, {"rollout": {"canary": {"nodes": 1, "soak": "1h"}}}, ["b c a", "d"]),
        ({}, {"rollout": {"canary": {"nodes": 1, "soak": "1h"}}}, ["b", "c", "a", "d"]),
        ({}, {"outOfService": ["c"]}, ["b", "d", "a"]),
    ],
)
def test_the_order(plan, rollout, own, expected):
    pools = {"p": pool("a", "b", mig="all-1g.10gb"), "q": pool("c", "d", mig="all-1g.10gb", **own)}

    assert batches(plan(pools, *map(whole, "abcd"), pod("busy", "a"), rollout=rollout)) == expected


def test_a_node_that_has_to_wait_comes_last_and_fails_a_run_without_a_schedule(plan):
    cluster = {"p": pool("a", "b", mig="all-1g.10gb")}, whole("a", ready="False"), whole("b")
    found = plan(*cluster)

    assert [(each["node"], each["waitsFor"]) for each in found["drains"]] == [
        ("b", "BudgetTaken"),
        ("a", "NodeNotReady"),
    ]
    assert (refusals(found), refusals(plan(*cluster, agent={"schedule": False}))) == ([], ["Unfinished"])


def test_a_node_that_is_down_makes_every_batch_smaller(plan):
    nodes = whole("a", ready="False"), *map(whole, "bcde")
    found = plan({"p": pool(*"abcde", mig="all-1g.10gb")}, *nodes, rollout={"maxUnavailable": 3})

    assert batches(found) == ["b c", "d e", "a"]


def test_a_pause_delays_what_it_does_not_hide(plan):
    state = config_map("gpugen-state", {}, "gpugen")
    state["metadata"]["annotations"] = {"gpugen/paused": "audit"}
    found = plan({"p": pool("a", mig="all-1g.10gb", taints=["t:NoSchedule"])}, whole("a"), state)

    assert [each["waitsFor"] for each in found["drains"]] == ["Paused"]
    (restart,) = (change for change in found["changes"] if change["summary"].startswith("Restart every NVIDIA"))
    assert "paused: audit" in restart["details"][0]


@pytest.mark.parametrize(("is_tried", "told"), [(False, 1), (True, 0)])
def test_a_canary_is_announced_only_until_it_has_finished(plan, is_tried, told):
    record = {"version": 1, "setup": "all-1g.10gb,", "at": "2026-01-01T00:00:00+00:00", "soaks": True}
    first = small("a", annotations={"gpugen/canary": record}) if is_tried else whole("a")
    rollout = {"canary": {"nodes": 1, "soak": "30m"}, "windows": [{"from": "00:00", "to": "00:00"}]}
    found = plan({"p": pool("a", "b", "c", mig="all-1g.10gb")}, first, whole("b"), whole("c"), rollout=rollout)

    (details,) = (change["details"] for change in found["changes"] if change["drain"])
    assert details[0].startswith("Drains start only daily from 00:00")
    assert details[1:] == ["1 node first, and the rest after 30m."] * told


def test_a_dump_that_may_hide_a_pause_gets_a_note(plan):
    owned = {"version": 1, "labels": {"gpugen/pool": {"value": "p", "before": None}}}
    node = whole("a", labels={"gpugen/pool": "p"}, annotations={"gpugen/owned": owned})

    assert plan({"p": pool("a")}, whole("a"))["notes"] == []
    assert "no ConfigMap gpugen-state" in plan({"p": pool("a")}, node)["notes"][0]


def test_a_selector_that_matches_nothing_gets_a_note(plan):
    pools = {name: {"gpu": "A100-80GB", "gpusPerNode": 1, "selector": {"team": name}} for name in ("ml", "typo")}

    assert plan(pools, whole("a", labels={"team": "ml"}))["notes"] == ["No node matches the selector of pool typo."]


@pytest.mark.parametrize(
    ("teams", "headline"), [(["web"], "No pool matches any node."), (["ml", "web"], "No changes."), ([], "No changes.")]
)
def test_a_cluster_where_no_pool_has_a_node_is_not_called_unchanged(run, plan, teams, headline):
    pools = {name: {"gpu": "A100-80GB", "gpusPerNode": 1, "selector": {"team": name}} for name in teams}
    owned = {"version": 1, "labels": {"gpugen/pool": {"value": "ml", "before": None}}}
    synced = whole("a", labels={"team": "ml", "gpugen/pool": "ml"}, annotations={"gpugen/owned": owned})
    found = synced if "ml" in teams else whole("a")

    assert run(pools, found).stdout.startswith(f"Plan: {headline}\n")
    assert any("another cluster" in note for note in plan(pools, found)["notes"]) == (teams == ["web"])


def test_the_refusal_of_a_missing_object_names_the_others_of_its_kind(plan):
    found = plan({"p": pool("a")}, whole("a"), nvidia={"clusterPolicy": "mine", "migStrategy": "mixed"})

    (refusal,) = found["refusals"]
    assert refusal["message"].startswith("there is no ClusterPolicy mine, only gpu-cluster-policy. ")


def test_fates(plan):
    pods = [
        pod("free", "a", owner="Job free"),
        pod("guarded", "a", labels={"app": "db"}),
        pod("checkpointless", "a", labels={"saves": "no"}),
        pod("daemon", "a", owner="DaemonSet burn"),
        pod("leaving", "a", labels={"app": "db"}, metadata={"deletionTimestamp": "2026-01-01T00:00:00Z"}),
        pod("cpu", "a", {}),
        budget("db", {"matchLabels": {"app": "db"}}, 1, 1),
    ]
    cluster = {"p": pool("a", mig="all-3g.40gb")}, small("a"), *pods
    evicting = plan(*cluster, rollout=EVICT | {"waitFor": {"saves": "no"}})

    awaited = dict.fromkeys(["free", "guarded", "checkpointless", "leaving"], "awaited") | {"daemon": "blocked"}
    assert of_pods(plan(*cluster), "fate") == awaited
    assert of_pods(evicting, "fate") == awaited | {"free": "evicted", "guarded": "blocked"}
    assert "disruption budget db" in of_pods(evicting, "blockedBy")["guarded"]


@pytest.mark.parametrize(("spare", "second"), [([small("b")], "evicted"), ([], "blocked")])
def test_a_budget_recovers_only_if_the_evicted_pod_can_start_elsewhere(plan, spare, second):
    web = [pod(f"web-{n}", "a", owner="StatefulSet web") for n in (1, 2)]
    found = plan({"p": pool("a", mig="all-3g.40gb")}, small("a"), *spare, *web, budget("b", {}, 2, 1), rollout=EVICT)

    assert of_pods(found, "fate") == {"web-1": "evicted", "web-2": second}


@pytest.mark.parametrize(
    ("homes", "at_once", "blocked"),
    [
        pytest.param("aabb", 1, ["web-1", "web-3"], id="room only after the drains"),
        pytest.param("aabb", 2, ["web-1", "web-2", "web-3"], id="both cordoned"),
        pytest.param("aa", 1, [], id="the idle node goes first"),
        pytest.param("abb", 1, [], id="the first pod returns to its node"),
        pytest.param("aab", 2, [], id="a node of the same batch finishes"),
    ],
)
def test_an_evicted_pod_needs_room_at_that_moment(plan, homes, at_once, blocked):
    pools = {"p": pool("a", "b", mig="all-1g.10gb", gpusPerNode=2)}
    nodes = [whole(name, layout=[None] * 2) for name in "ab"]
    web = [pod(f"web-{n}", home, owner="StatefulSet web") for n, home in enumerate(homes)]
    guard = budget("b", {}, len(web), len(web) - 1)
    found = plan(pools, *nodes, *web, guard, rollout=EVICT | {"maxUnavailable": at_once})

    assert sorted(name for name, fate in of_pods(found, "fate").items() if fate == "blocked") == blocked


def affinity(*terms):
    required = {"nodeSelectorTerms": [{"matchExpressions": list(term)} for term in terms]}
    return {"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}}


def wish(key, operator, *values):
    return {"key": key, "operator": operator, "values": list(values)}


@pytest.mark.parametrize(
    ("spec", "keys", "cause"),
    [
        ({}, {}, None),
        ({"limits": {GPU: 3}}, {}, "room"),
        ({}, {"timeSlicing": {"replicas": 2, "rename": True}}, "resource"),
        ({"nodeSelector": {"nvidia.com/mig.config": "all-1g.10gb"}}, {}, "selector"),
        ({"nodeSelector": {PRODUCT: "NVIDIA-A100-SXM4-80GB-MIG-1g.10gb"}}, {}, "selector"),
        ({"nodeSelector": {PRODUCT: "NVIDIA-A100-SXM4-80GB-MIG-3g.40gb"}}, {}, None),
        (affinity([wish("nvidia.com/gpu.memory", "Lt", "20000")]), {}, "selector"),
        (affinity([wish("team", "Exists")], [wish("nvidia.com/gpu.memory", "Gt", "40000")]), {}, None),
        (affinity([wish("gpugen/pool", "NotIn", "p")]), {}, "selector"),
        (affinity([]), {}, "selector"),
        ({}, {"taints": ["nvidia.com/gpu:NoSchedule"]}, "taint"),
        ({}, {"taints": ["nvidia.com/gpu:PreferNoSchedule"]}, None),
        ({"tolerations": [{"key": GPU, "operator": "Exists"}]}, {"taints": ["nvidia.com/gpu:NoSchedule"]}, None),
    ],
)
def test_why_a_pod_has_no_place(plan, spec, keys, cause):
    found = plan({"p": pool("a", mig="all-3g.40gb", **keys)}, small("a"), pod("x", "a", **spec))

    assert (of_pods(found, "fits"), causes(found).get("x")) == ({"x": not cause}, cause)


def test_pods_that_stay_come_first_then_those_of_a_higher_priority(plan):
    nodes = small("a"), whole("taken"), whole("free"), whole("dead", ready="False")
    pods = [pod("stays", "taken"), *(pod(f"x{n}", "a", priority=n // 5) for n in range(1, 6))]
    found = plan({"p": pool("a", mig="all-3g.40gb")}, *nodes, *pods)

    assert list(of_pods(found, "fits").items()) == [
        ("x5", True),
        ("x1", True),
        ("x2", True),
        ("x3", False),
        ("x4", False),
    ]


def test_a_pod_that_no_drain_stops_may_still_lose_its_place(plan):
    pools, unmanaged = {"p": pool("a", mig="all-1g.10gb")}, nvidia_node("b", layout=LARGE)
    found = plan(pools, small("a"), unmanaged, pod("x", "a"), nvidia={"migStrategy": "mixed"})

    assert (found["drains"], causes(found), found["stranded"][0]["keepsRunning"]) == ([], {"x": "resource"}, True)
    assert {row["name"]: row["after"] for row in found["capacity"]} == {
        GPU: 0,
        "nvidia.com/mig-1g.10gb": 7,
        "nvidia.com/mig-3g.40gb": 2,
    }
    assert found["disruptive"]


def test_less_time_slicing_leaves_the_surplus_without_room(plan):
    node = whole("a", sharing=time_slicing(4), labels={"nvidia.com/device-plugin.config": "four"})
    pools = {"p": pool("a", timeSlicing=2, configAliases=["four"])}

    assert causes(plan(pools, node, *(pod(f"x{n}", "a") for n in range(3)))) == {"x2": "room"}


@pytest.mark.parametrize(
    ("sharing", "counts", "cause"),
    [
        ({"mps": 4}, [2], "sharing"),
        ({"mps": 4}, [1, 1], None),
        ({"mps": {"replicas": 4, "failRequestsGreaterThanOne": False}}, [2], None),
        ({"timeSlicing": 4}, [2], None),
        ({"timeSlicing": {"replicas": 4, "failRequestsGreaterThanOne": True}}, [2], "sharing"),
    ],
)
def test_a_container_may_be_allowed_only_one_shared_gpu(plan, sharing, counts, cause):
    containers = [container({GPU: count}) for count in counts]
    pods = pod("x", "a", containers=containers), pod("waiting", containers=containers)
    found = plan({"p": pool("a", gpusPerNode=2, **sharing)}, whole("a", layout=[None] * 2), *pods)

    assert (causes(found).get("x"), bool(found["seated"])) == (cause, not cause)


def test_the_way_to_single_takes_two_steps(plan):
    node = nvidia_node(
        "a", layout=[{"1g.10gb": 2, "2g.20gb": 1, "3g.40gb": 1}], strategy="mixed", config="all-balanced"
    )
    cluster = node, cluster_policy("mixed"), pod("x", "a", {"nvidia.com/mig-3g.40gb": 1})
    found = plan({"p": pool("a", mig="all-3g.40gb")}, *cluster, nvidia={"migStrategy": "single"})

    assert (refusals(found), batches(found), causes(found)) == ([], ["a"], {"x": "resource"})
    assert [(row["name"], row["after"]) for row in found["capacity"] if row["after"]] == [
        ("A100-80GB 3g.40gb", 2),
        (GPU, 2),
    ]


def test_pending_pods_take_what_is_left(plan):
    pending = [pod(f"w{n}") for n in range(3)]
    pending += [pod("gated", schedulingGates=[{"name": "queue"}]), pod("elsewhere", nodeSelector={"zone": "b"})]
    found = plan({"p": pool("a", mig="all-3g.40gb")}, whole("a"), pod("x", "a"), *pending)

    assert [each["name"] for each in found["seated"]] == ["w0"]
    assert plan({"p": pool("a", mig="all-3g.40gb")}, whole("a"), *pending)["seated"] == []  # GPUs are not their trouble


def test_a_pending_pod_loses_the_resource_that_it_waits_for(plan):
    old, new = ({f"nvidia.com/mig-{profile}": 1} for profile in ("1g.10gb", "3g.40gb"))
    pending = [pod("x", None, old), pod("gated", None, old, schedulingGates=[{"name": "queue"}]), pod("new", None, new)]
    pending.append(pod("never", None, old, nodeSelector={"zone": "b"}))
    cluster = small("a", strategy="mixed"), cluster_policy("mixed"), *pending
    found = plan({"p": pool("a", mig="all-3g.40gb")}, *cluster, nvidia={"migStrategy": "mixed"})

    assert (causes(found), found["pods"]) == ({"x": "resource", "gated": "resource"}, [])
    assert {(each["node"], each["keepsRunning"]) for each in found["stranded"]} == {(None, False)}


def test_a_new_taint_strands_pinned_pods_without_gpus_but_not_those_in_a_queue(plan):
    pods = [pod("pinned", "a", {}, nodeSelector={"kubernetes.io/hostname": "a"}), pod("free", "a", {})]
    pods += [pod("pending"), pod("gated", schedulingGates=[{"name": "queue"}])]
    found = plan({"p": pool("a", taints=[f"{GPU}:NoSchedule"])}, whole("a"), node("other"), *pods)

    assert causes(found) == {"pinned": "taint", "pending": "taint"}


@pytest.mark.parametrize(
    ("before", "mig", "others", "expected"),
    [
        (whole, "all-1g.10gb", [], {"before": "A100-80GB whole", "after": "A100-80GB 1g.10gb", "certain": True}),
        (
            whole,
            "all-1g.10gb",
            [whole("b")],
            {"before": "A100-80GB whole", "after": "A100-80GB 1g.10gb", "certain": False},
        ),
        (whole, "all-7g.80gb", [], None),
        (small, "all-3g.40gb", [], None),
    ],
)
def test_a_smaller_device_under_the_same_name(plan, before, mig, others, expected):
    found = plan({"p": pool("a", mig=mig)}, before("a"), *others, pod("x", "a"))

    assert of_pods(found, "smaller") == {"x": expected}
    assert [each["name"] for each in found["smaller"]] == ["x"] * bool(expected)


@pytest.mark.parametrize(
    ("keys", "objects", "expected"),
    [
        pytest.param({"mig": "all-1g.10gb"}, [pod("x", None, {GPU: 4})], ("1g.10gb", True, False), id="pending"),
        pytest.param({"timeSlicing": 4}, [pod("x", "a")], ("whole shared by 4", True, True), id="its own node"),
        pytest.param({"mig": "all-1g.10gb"}, [whole("b"), pod("x", "b")], ("1g.10gb", False, True), id="another node"),
        pytest.param({"mig": "all-1g.10gb"}, [whole("b"), small("c"), pod("x", "b")], None, id="nothing new"),
        pytest.param({}, [small("c"), pod("x", "a"), pod("y")], None, id="no change"),
    ],
)
def test_a_smaller_device_for_a_pod_that_is_not_drained(plan, keys, objects, expected):
    found = plan({"p": pool("a", **keys)}, whole("a"), *objects)

    told = [
        (each["after"].removeprefix("A100-80GB "), each["certain"], each["keepsRunning"]) for each in found["smaller"]
    ]
    assert (told, found["pods"]) == ([expected] * bool(expected), [])


def test_amds_taint_moves_pods_without_gpus_too(plan):
    pools = {"p": {"gpu": "MI300X", "gpusPerNode": 8, "nodes": ["a"], "partition": "CPX/NPS4"}}
    found = plan(pools, amd_node("a"), device_config(), pod("x", "a", {"amd.com/gpu": 1}), pod("cpu", "a", {}))

    assert of_pods(found, "fits") == {"cpu": True, "x": True}
    assert summaries(found)[0].startswith("Drain pool p: whole GPUs -> CPX/NPS4")
    assert of_pods(found, "smaller")["x"]["after"] == "MI300X 1/8"


@pytest.mark.parametrize(
    ("node", "resource"),
    [
        (amd_node("a"), "amd.com/spx_nps1"),
        (amd_node("a", ["CPX/NPS4"] * 8), "amd.com/cpx_nps4"),
        (amd_node("a", ["CPX/NPS1"] * 8, profile="cpx-nps1-8"), "amd.com/cpx_nps1"),
        (amd_node("a", labels={"amd.com/gpu.device-id": "740f", "amd.com/gpu.product-name": None}), None),
    ],
)
def test_mixed_naming_renames_amd_gpus_that_no_label_gives_a_mode(plan, node, resource):
    pools = {"p": {"gpu": "MI300X", "gpusPerNode": 8, "nodes": []}}
    found = plan(pools, node, device_config(), pod("x", "a", {"amd.com/gpu": 1}), amd={"resourceNaming": "mixed"})

    gained = [row["name"] for row in found["capacity"] if row["measure"] == "resource" and row["after"]]
    assert (gained, causes(found)) == (([resource], {"x": "resource"}) if resource else ([], {}))


def test_an_amd_node_with_several_modes_has_no_label_for_one(plan):
    partition = [{"count": 4, "mode": "SPX/NPS1"}, {"count": 4, "mode": "CPX/NPS1"}]
    pools = {"p": {"gpu": "MI300X", "gpusPerNode": 8, "nodes": ["a"], "partition": partition}}
    selecting = pod("x", "a", {}, nodeSelector={"amd.com/gpu.compute-memory-partition": "spx_nps1"})
    found = plan(pools, amd_node("a", mode_label=True), device_config(), selecting, amd={"resourceNaming": "mixed"})

    assert causes(found) == {"x": "selector"}


@pytest.mark.parametrize(("driver", "names"), [("gpu.nvidia.com", ["x"]), ("net.example.com", [])])
def test_a_claim_may_hold_a_gpu(plan, driver, names):
    status = {"allocation": {"devices": {"results": [{"driver": driver}]}}}
    claim = manifest("resource.k8s.io/v1", "ResourceClaim", "mine", "lab", status=status)
    holder = pod("x", "a", {}, resourceClaims=[{"name": "gpu", "resourceClaimName": "mine"}])
    found = plan({"p": pool("a", mig="all-3g.40gb")}, whole("a"), holder, claim)

    assert list(of_pods(found, "fate")) == names
    assert any("Only GPU limits are followed" in note for note in found["notes"]) == bool(names)


def test_daemon_sets_that_a_taint_keeps_off(plan):
    daemons = [
        pod("storage/csi-a", "a", {}, owner="DaemonSet csi"),
        pod("logs/ship-a", "a", {}, owner="DaemonSet ship", tolerations=[{"operator": "Exists"}]),
        pod("nvidia-gpu-operator/dcgm-a", "a", {}, owner="DaemonSet dcgm"),
    ]
    found = plan({"p": pool("a", taints=["team=a:NoSchedule"])}, whole("a"), *daemons)

    assert [(each["owner"], each["taint"]) for each in found["daemonSets"]] == [("DaemonSet csi", "team=a:NoSchedule")]


@pytest.mark.parametrize(
    ("keys", "objects", "expected"),
    [
        ({}, [whole("b")], ["NodeMissing"]),
        ({"mig": "all-1g.10gb"}, [nvidia_node("a", "H100-80GB")], ["WrongHardware"]),
        ({"taints": ["t:NoSchedule"]}, [whole("a"), pod("x", "a")], ["DriverRestart"]),
        ({"mig": "all-1g.10gb"}, [whole("a"), cluster_policy("mixed")], ["StrategyUnstated"]),
        ({"mig": "all-1g.10gb"}, [small("a", resources={GPU: 6})], ["ResourcesMissing"]),
        ({}, [whole("a", annotations={"gpugen/owned": "damaged"})], ["RecordDamaged"]),
    ],
)
def test_refusals(plan, run, keys, objects, expected):
    assert refusals(plan({"p": pool("a", **keys)}, *objects)) == expected
    assert run({"p": pool("a", **keys)}, *objects, options=["--fail-on", "refused"]).exit_code == 1


def test_edits_of_shared_objects(plan):
    name, namespace = "ibm-cpd-scheduler-scheduler", "ibm-cpd-scheduler"
    others = (
        config_map(name, {"scheduler.yaml": "a: b\n"}, namespace),
        manifest("apps/v1", "Deployment", name, namespace),
    )
    found = plan({"p": pool("a", timeSlicing=2)}, whole("a"), *others, scheduler={})

    assert {"Edit ClusterPolicy gpu-cluster-policy", "Edit ConfigMap gpugen-sharing-config"} <= set(summaries(found))
    assert "Restart the scheduler once, to set nodePreference to MoreGPURequest" in summaries(found)


@pytest.mark.parametrize(("pods", "code"), [(2, 0), (3, 1)])
def test_fail_on_stranded(run, pods, code):
    cluster = {"p": pool("a", mig="all-3g.40gb")}, small("a"), *(pod(f"x{n}", "a") for n in range(pods))
    result = run(*cluster, options=["--fail-on", "stranded"])

    assert (result.exit_code, "No place afterwards" in result.stdout) == (code, bool(code))


def test_without_pods_nothing_is_promised(run, gpugen, write):
    run({"p": pool("a", mig="all-3g.40gb")}, small("a"))
    write({"dump.json": dump(small("a"))})
    result = gpugen("plan", "--from", "dump.json", "--fail-on", "stranded")

    assert "The dump has no pods" in result.stdout and "no ClusterPolicy" in result.stdout
    assert (result.exit_code, "the pods could not be read" in result.stderr) == (1, True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--from dump.json --live", "cannot be used with"),
        ("--from dump.json --base main", "not both"),
        ("--fail-on stranded", "needs --live or --from"),
        ("--from dump.json inventories", "name the cluster's inventory"),
    ],
)
def test_wrong_usage(run, gpugen, write, options, message):
    run({}, small("a"))
    write({"inventories/d.yaml": Path("inventories/c.yaml").read_text()})
    result = gpugen("plan", *options.split())

    assert (result.exit_code, message in result.stderr) == (2, True)


def story(teams):
    """Each team has a pool of two sliced nodes, and a whole GPU in another that is to be sliced."""
    pools, objects = {}, [budget("db", {"matchLabels": {"app": "db"}}, 1, 1, "team-0")]
    for n in range(teams):
        sliced, tolerations = [f"gpu-{n}-1", f"gpu-{n}-2"], [{"operator": "Exists", "key": GPU}]
        pools[f"notebooks-{n}"] = pool(*sliced, mig="all-3g.40gb")
        pools[f"training-{n}"] = pool(f"big-{n}", mig="all-3g.40gb", taints=[f"{GPU}:NoSchedule"])
        objects += [
            *map(small, sliced),
            whole(f"big-{n}"),
            pod(f"storage/csi-{n}", f"big-{n}", {}, owner="DaemonSet csi"),
        ]
        objects += [pod(f"team-{n}/web-{i}", sliced[0], owner="StatefulSet web") for i in range(5)]
        objects += [pod(f"team-{n}/db", sliced[1], labels={"app": "db"})]
        objects += [pod(f"team-{n}/train", f"big-{n}", owner="Job train", tolerations=tolerations)]
    return pools, *objects


@pytest.mark.parametrize("format_", ["text", "markdown"])
def test_as_people_read_it(run, snapshot, monkeypatch, format_):
    monkeypatch.setenv("COLUMNS", "120")
    result = run(*story(1), options=["--format", format_], rollout=EVICT | {"maxUnavailable": 2})

    assert re.sub(r"\b[0-9]+d [0-9]+h(?=:)", "AGE", result.stdout) == snapshot


def test_a_large_change_takes_one_screen(run, plan, monkeypatch):
    monkeypatch.setenv("COLUMNS", "160")
    text = run(*story(40), rollout=EVICT).stdout

    assert len(text.splitlines()) <= 56
    assert "80 pods will have no place" in text and "more, which --format json lists" in text
    assert len(plan(*story(40))["pods"]) == 280


@given(st.data())
def test_no_damage_to_a_dump_gives_a_traceback(gpugen, write, data):
    claim = {"status": {"allocation": {"devices": {"results": [{"driver": "gpu.nvidia.com"}]}}}}
    offer = {"spec": {"driver": "gpu.nvidia.com", "nodeName": "b", "devices": [{"attributes": {}}]}}
    spec = {"resourceClaims": [{"resourceClaimName": "c"}], "tolerations": [{"key": "t"}], "priority": 1}
    objects = [
        small("a"),
        cluster_policy(migManager={"config": {"name": "gpugen-mig-config"}}, driver={"useNvidiaDriverCRD": True}),
        manifest("nvidia.com/v1alpha1", "NVIDIADriver", "d", spec={"tolerations": [{"key": "t"}], "nodeSelector": {}}),
        config_map("gpugen-mig-config", {"config.yaml": {"mig-configs": {}}}),
        pod("x", "a", owner="Job x", labels={"app": "x"}, **spec, **affinity([wish("rack", "Gt", "1")])),
        budget("b", {"matchExpressions": [wish("app", "In", "x")]}, 1, 1),
        manifest("resource.k8s.io/v1", "ResourceClaim", "c", "lab", **claim),
        manifest("resource.k8s.io/v1", "ResourceSlice", "s", **offer),
    ]
    damaged = json.loads(dump(*objects))
    for parent, key in data.draw(st.lists(st.sampled_from(list(places(damaged))), min_size=1, max_size=3)):
        parent[key] = data.draw(JUNK)
    pools = {"p": pool("a", mig="all-3g.40gb", taints=["t:NoExecute"])}
    write({"dump": json.dumps(damaged), "c.yaml": json.dumps({"version": 1, "pools": pools, "rollout": EVICT})})

    assert gpugen("plan", "c.yaml", "--from", "dump").exit_code in (0, 1)


def test_a_pod_on_a_node_that_must_end_mps_first_meets_its_pools_own_settings(plan):
    sharing = {"mps-4": json.dumps({"version": "v1"})}
    policy = cluster_policy()
    policy["spec"]["devicePlugin"] = {"config": {"name": "gpugen-sharing-config"}}
    node = whole("a", labels={"nvidia.com/device-plugin.config": "mps-4", "nvidia.com/mps.capable": "true"})
    pools = {"p": pool("a", mig="all-balanced", rollout={"busyNodes": "wait"})}
    objects = [node, policy, config_map("gpugen-sharing-config", sharing), pod("job", "a")]

    found = plan(pools, *objects, rollout=EVICT, nvidia={"migStrategy": "mixed"})

    assert (batches(found), of_pods(found, "fate")) == (["a", "a"], {"job": "awaited"})

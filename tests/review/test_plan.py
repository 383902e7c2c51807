"""What `gpugen plan` says about a change, with another folder as the base."""

import json

import pytest


def pool(**keys):
    return {"gpu": "A100-80GB", "gpusPerNode": 2, **({} if "selector" in keys else {"nodes": ["n[1-4]"]}), **keys}


def cluster(sections=None, **pools):
    return {"version": 1, "pools": pools, **(sections or {})}


def cloud_pak(*pools, **keys):
    access = {"url": "https://cpd.example.com", "credentialsSecret": "cpd"}
    return {"cloudPak": {**access, "runtimes": {"lab": {"base": "py", "pools": list(pools)}}, **keys}}


@pytest.fixture
def plan(gpugen, write):
    def plan(before, after):
        write({"old/c.yaml": json.dumps(before), "inventories/c.yaml": json.dumps(after)})
        result = gpugen("plan", "--base", "old", "--format", "json")
        assert result.exit_code == 0, result.stderr
        return json.loads(result.stdout)

    return plan


def summaries(plan, kind):
    return [change["summary"] for change in plan["changes"] if change["kind"] == kind]


def drained(plan):
    return [node for change in plan["changes"] if change["drain"] for node in change["nodes"]]


ALL = ["n1", "n2", "n3", "n4"]
SMALL, LARGE = {"mig": "all-1g.10gb"}, {"mig": "all-3g.40gb"}
AMD = {"gpu": "MI300X"}
MIXED = {"nvidia": {"migStrategy": "mixed"}}
SINGLE = {"nvidia": {"migStrategy": "single"}}
BALANCED = cluster(MIXED, p=pool(mig="all-balanced"))


@pytest.mark.parametrize(
    ("before", "after", "cause"),
    [
        (SMALL, LARGE, "all-1g.10gb -> all-3g.40gb"),
        ({}, SMALL, "whole GPUs -> all-1g.10gb"),
        (SMALL, {}, "all-1g.10gb -> whole GPUs"),
        (SMALL, {"mig": {"1g.10gb": 3}}, "all-1g.10gb -> 3 x 1g.10gb on each GPU"),
        (AMD, {**AMD, "partition": "CPX/NPS4"}, "whole GPUs -> CPX/NPS4"),
        ({"timeSlicing": 2}, {"mps": 2}, "time-sliced x 2 -> MPS x 2"),
        ({"mps": 2}, {}, "MPS x 2 -> not shared"),
        ({"mps": 2}, {"mps": {"replicas": 2, "rename": True}}, "MPS x 2 -> MPS x 2, requested as RESOURCE.shared"),
        ({"taints": ["a=1:NoExecute"]}, {"taints": ["a=2:NoExecute"]}, "new taint a=2:NoExecute"),
    ],
)
def test_what_drains_a_pool(plan, before, after, cause):
    found = plan(cluster(p=pool(**before)), cluster(p=pool(**after)))
    assert found["disruptive"]
    assert summaries(found, "disruptive") == [f"Drain pool p: {cause} (4 nodes in 4 batches)"]
    assert drained(found) == ALL


@pytest.mark.parametrize(
    ("before", "after", "phrase"),
    [
        ({}, {"labels": {"team": "a"}}, "set label team to a"),
        ({}, {"timeSlicing": 4}, "change sharing: not shared -> time-sliced x 4"),
        ({}, {"taints": ["nvidia.com/gpu:NoSchedule"]}, "add taint nvidia.com/gpu:NoSchedule"),
        ({}, {"taints": ["a:PreferNoSchedule"]}, "add taint a:PreferNoSchedule"),
        ({"taints": ["a:NoExecute"]}, {}, "remove taint a:NoExecute"),
        ({"taints": ["a=1:NoSchedule"]}, {"taints": ["a=2:NoSchedule"]}, "add taint a=2:NoSchedule"),
        (AMD, {**AMD, "partition": "SPX/NPS1"}, "change the details of layout (whole GPUs)"),
    ],
)
def test_what_stops_no_pod(plan, before, after, phrase):
    found = plan(cluster(p=pool(**before)), cluster(p=pool(**after)))
    assert not found["disruptive"]
    assert f"Pool p: {phrase} (4 nodes)" in summaries(found, "other")


@pytest.mark.parametrize(("most", "batches"), [(1, 4), (3, 2), (9, 1), ("25%", 2), ("1%", 4)])
def test_batches_count_against_every_managed_node(plan, most, batches):
    rollout, others = {"rollout": {"maxUnavailable": most}}, pool(nodes=["m[1-4]"])
    found = plan(cluster(rollout, p=pool(), q=others), cluster(rollout, p=pool(**SMALL), q=others))
    assert [change["batches"] for change in found["changes"]] == [batches]


def test_spelling_is_no_change(gpugen, write):
    write(
        {
            "old/c.yaml": "{version: 1, pools: {p: {gpu: A100-80GB, gpusPerNode: 2, nodes: [n3, n1, n2], "
            "mig: all-1g.10gb, taints: ['a=b:NoSchedule']}}}",
            "inventories/c.yml": """
                # Reordered, and with a default spelt out.
                rollout: {timeout: 1h}
                pools:
                  p:
                    taints: [{key: a, value: b, effect: NoSchedule}]
                    mig: {1g.10gb: 7}
                    nodes: ["n[1-3]"]
                    gpusPerNode: 2
                    gpu: a100-80gb
                version: 1
                """,
        }
    )
    assert gpugen("plan", "--base", "old").stdout == "Plan: No changes.\nCompared with the folder old.\n"


def test_only_nodes_that_change_layout_drain(plan):
    found = plan(
        cluster(a=pool(**SMALL), b=pool(nodes=["m1"], **LARGE), c=pool(nodes=["k1"], **SMALL)),
        cluster(
            a=pool(nodes=["n1", "new"], **SMALL),
            b=pool(nodes=["m1", "n2"], **LARGE),
            c=pool(nodes=["k1", "n3"], **SMALL),
        ),
    )
    assert [(change["summary"].partition(" (")[0], change["nodes"]) for change in found["changes"]] == [
        ("Drain nodes that join pool a: whole GPUs -> all-1g.10gb", ["new"]),
        ("Drain nodes that move from pool a to b: all-1g.10gb -> all-3g.40gb", ["n2"]),
        ("Move from pool a to c, without a drain", ["n3"]),
        ("Leave pool a", ["n4"]),
    ]
    assert "configAliases" in found["changes"][0]["details"][0]
    assert "keep their layout" in found["changes"][3]["details"][0]


def test_a_removed_node_is_drained_only_to_end_mps(plan):
    assert drained(plan(cluster(p=pool(mps=2)), cluster())) == ALL
    assert not plan(cluster(p=pool(**SMALL)), cluster())["disruptive"]


def test_renaming_a_pool_drains_nothing(plan):
    for members in ({}, {"selector": {"type": "a"}}):
        assert not plan(cluster(a=pool(**SMALL, **members)), cluster(b=pool(**SMALL, **members)))["disruptive"]


@pytest.mark.parametrize(
    ("expected", "extent", "count"),
    [({"expectedNodes": 6}, "about 6 nodes in 6 batches", 6), ({}, "an unknown number of nodes", None)],
)
def test_a_selector_pool_has_no_names(plan, expected, extent, count):
    members = {"selector": {"type": "a"}, **expected}
    found = plan(cluster(p=pool(**members, **SMALL)), cluster(p=pool(**members, **LARGE)))
    [change] = found["changes"]
    assert (change["nodes"], change["nodeCount"]) == ([], count)
    assert change["summary"].endswith(f"({extent})")
    assert found["capacity"][-1]["name"] == "nvidia.com/gpu" + ("" if count else ", each node of p")


def test_only_a_wider_selector_brings_nodes_to_drain(plan):
    wide = cluster(p=pool(selector={"type": "a"}, **SMALL))
    narrow = cluster(p=pool(selector={"type": "a", "zone": "b"}, **SMALL))
    assert plan(narrow, wide)["disruptive"]
    assert not plan(wide, narrow)["disruptive"]


def test_listed_nodes_that_a_selector_may_take_over_count_as_drained(plan):
    assert drained(plan(cluster(p=pool(**SMALL)), cluster(p=pool(selector={"type": "a"})))) == ALL


def test_nodes_past_the_plans_own_config_map_are_followed(plan):
    nodes = ["a-rather-long-host-name-[0001-4000].example.com"]
    assert len(drained(plan(cluster(p=pool(nodes=nodes)), cluster(p=pool(nodes=nodes, **SMALL))))) == 4000


@pytest.mark.parametrize(
    ("sections", "terms"),
    [
        ({}, "refuses this while GPU pods run"),
        ({"rollout": {"allowDriverRestart": True}}, "may be stopped"),
        ({"ownedInGit": ["clusterPolicy"]}, "Application that owns"),
    ],
)
def test_a_new_toleration_restarts_the_driver_in_every_pool(plan, sections, terms):
    others = pool(nodes=["m1"])
    found = plan(cluster(sections, p=pool(), q=others), cluster(sections, p=pool(taints=["a:NoSchedule"]), q=others))
    restart = found["changes"][0]
    assert restart["disruptive"] and not restart["drain"]
    assert "every NVIDIA GPU operator pod, the driver included" in restart["summary"]
    assert restart["nodes"] == [*ALL, "m1"]
    assert terms in restart["details"][0]


def test_amd_tolerates_nothing_by_itself(plan):
    found = plan(cluster(p=pool(**AMD)), cluster(p=pool(**AMD, taints=["nvidia.com/gpu:NoSchedule"])))
    assert "every AMD GPU operator pod" in summaries(found, "disruptive")[0]


def test_a_strategy_change_names_the_renamed_resources(plan):
    [change] = plan(cluster(p=pool(**SMALL)), cluster(MIXED, p=pool(**SMALL)))["changes"]
    assert change["disruptive"]
    assert change["details"][0] == "Pool p: nvidia.com/gpu -> nvidia.com/mig-1g.10gb"


@pytest.mark.parametrize(
    ("before", "after", "refusal"),
    [
        (BALANCED, cluster(SINGLE | {"ownedInGit": ["clusterPolicy"]}, p=pool(**SMALL)), "another Application sets"),
        (BALANCED, cluster(SINGLE, p=pool(nodes=["n1"], **SMALL)), None),
        (cluster(p=pool(mps=2)), cluster(MIXED, p=pool(nodes=["n1"])), "leave their pool"),
        (BALANCED, cluster(p=pool(**SMALL)), None),
        (cluster(p=pool(mps=2)), cluster(MIXED, p=pool()), None),
        (cluster(MIXED, p=pool(**SMALL)), cluster(SINGLE, p=pool(**SMALL)), None),
        (cluster(MIXED, p=pool()), cluster(p=pool()), None),
    ],
)
def test_strategy_changes_that_the_agent_refuses(plan, before, after, refusal):
    assert [refusal in summary for summary in summaries(plan(before, after), "attention")] == [True] * bool(refusal)


def test_a_refused_strategy_of_one_vendor_says_nothing_of_the_other(plan):
    def both(strategy, nvidia, amd):
        sections = {"nvidia": {"migStrategy": strategy}, "amd": {"resourceNaming": strategy}}
        pools = {"p": pool(mig=nvidia), "q": pool(**AMD, nodes=["a1"], partition=amd)}
        return cluster(sections | {"ownedInGit": ["clusterPolicy"]}, **pools)

    uneven = [{"mode": "SPX/NPS1", "count": 1}, {"mode": "CPX/NPS1", "count": 1}]
    found = plan(both("mixed", "all-balanced", uneven), both("single", "all-1g.10gb", "CPX/NPS1"))

    [later] = [summary for summary in summaries(found, "attention") if "later merge" in summary]
    assert later.startswith("Change nvidia.migStrategy to single")


def test_a_revert_of_mixed_is_one_merge_and_two_steps(plan):
    changes = plan(BALANCED, cluster(p=pool(**SMALL)))["changes"]

    [change] = [change for change in changes if "mixed -> single" in change["summary"]]
    assert "first makes the nodes of pool p have one kind of device, and then" in change["details"][-1]


def test_stating_the_assumed_strategy_is_harmless(plan):
    found = plan(cluster(p=pool(**SMALL)), cluster(SINGLE, p=pool(**SMALL)))
    assert [change["kind"] for change in found["changes"]] == ["other"]


def test_the_scheduler_restarts_without_disruption(plan):
    packing = {"scheduler": {"namespace": "s"}}
    for before, after, reason in [({}, packing, "set nodePreference to MoreGPURequest"), (packing, {}, "restore")]:
        found = plan(cluster(before), cluster(after))
        assert not found["disruptive"]
        assert summaries(found, "attention")[0].startswith(f"Restart the scheduler once, to {reason}")


def test_runtimes_gain_and_lose_nodes(plan):
    pools = {"a": pool(**SMALL), "b": pool(nodes=["m1"], **LARGE)}
    found = plan(cluster(cloud_pak("a"), **pools), cluster(cloud_pak("b"), **pools))
    assert [(change["summary"], change["nodes"]) for change in found["changes"] if change["kind"] == "runtimes"] == [
        ("Runtime lab gains nodes of pool b (1 node)", ["m1"]),
        ("Runtime lab loses nodes of pool a (4 nodes)", ALL),
    ]


def test_a_runtime_without_credentials_is_uploaded_by_hand(plan):
    by_hand = {"cloudPak": {"runtimes": {"lab": {"base": "py", "pools": ["p"]}}}}
    found = plan(cluster(by_hand, p=pool(**SMALL)), cluster(by_hand, p=pool(**LARGE)))
    assert summaries(found, "attention") == ["Upload runtime lab by hand"]
    assert summaries(found, "runtimes") == ["Runtime lab gets other devices: A100-80GB 1g.10gb -> A100-80GB 3g.40gb"]


def test_a_removed_runtime_is_left_to_a_person(plan):
    found = plan(cluster(cloud_pak("p"), p=pool()), cluster(p=pool()))
    assert summaries(found, "attention") == ["Delete runtime lab by hand"]


def test_capacity_shows_slice_sizes_that_one_resource_name_hides(plan):
    found = plan(cluster(p=pool(**SMALL)), cluster(p=pool(**LARGE)))
    assert [(row["measure"], row["name"], row["before"], row["after"]) for row in found["capacity"]] == [
        ("device", "A100-80GB 1g.10gb", 56, 0),
        ("device", "A100-80GB 3g.40gb", 0, 16),
        ("resource", "nvidia.com/gpu", 56, 16),
    ]


def test_fail_on_gates_only_disruption_and_still_prints_the_plan(plan, gpugen):
    for after, code in [(SMALL, 1), ({"timeSlicing": 2}, 0)]:
        plan(cluster(p=pool()), cluster(p=pool(**after)))
        result = gpugen("plan", "--base", "old", "--fail-on", "disruptive", "--format", "json")
        assert (result.exit_code, json.loads(result.stdout)["disruptive"]) == (code, bool(code))


def test_an_inventory_with_errors_has_no_plan(gpugen, write):
    write({"old/c.yaml": json.dumps(cluster()), "inventories/c.yaml": json.dumps(cluster(p=pool(gpu="A1000")))})
    result = gpugen("plan", "--base", "old")
    assert (result.exit_code, result.stdout) == (1, "")
    assert "unknown-gpu" in result.stderr


def test_aiming_at_another_cluster_needs_attention(plan):
    before, after = ({"argocd": {"repoURL": "x", "server": server}} for server in ("https://a", "https://b"))

    assert summaries(plan(cluster(before), cluster(after)), "attention") == [
        "Change argocd.server: https://a -> https://b"
    ]


def test_allowing_a_driver_restart_needs_attention_and_forbidding_it_does_not(plan):
    allowed = cluster({"rollout": {"allowDriverRestart": True}})

    assert summaries(plan(cluster(), allowed), "attention") == ["Change rollout.allowDriverRestart: false -> true"]
    assert summaries(plan(allowed, cluster()), "attention") == []


def details(plan):
    return " ".join(detail for change in plan["changes"] for detail in change["details"])


@pytest.mark.parametrize("after", [cluster(), cluster(p=pool(**SMALL, nodes=["n1"]))])
def test_gpus_that_leave_gpugen_stay_on_offer(plan, after):
    found = plan(cluster(p=pool(**SMALL)), after)
    assert found["capacity"] == []
    assert "stay on offer" in details(found)


def resources_after(plan):
    return {row["name"]: row["after"] for row in plan["capacity"] if row["measure"] == "resource"}


def test_a_node_that_is_drained_back_counts_with_whole_gpus(plan):
    found = plan(BALANCED, cluster(p=pool(nodes=["n1"], **SMALL)))
    devices = {row["name"]: row["after"] for row in found["capacity"] if row["measure"] == "device"}
    assert {name: number for name, number in devices.items() if number} == {
        "A100-80GB 1g.10gb": 14,
        "A100-80GB whole": 3 * 2,
    }
    assert {name: number for name, number in resources_after(found).items() if number} == {"nvidia.com/gpu": 14 + 6}


@pytest.mark.parametrize(
    ("layout", "mixed", "renamed"),
    [
        (SMALL, MIXED, {"nvidia.com/mig-1g.10gb": 4 * 14}),
        (AMD | {"partition": "CPX/NPS4"}, {"amd": {"resourceNaming": "mixed"}}, {"amd.com/cpx_nps4": 4 * 16}),
    ],
)
def test_a_new_strategy_renames_the_resources_of_nodes_that_leave_too(plan, layout, mixed, renamed):
    found = plan(cluster(p=pool(**layout)), cluster(mixed, p=pool(nodes=["n1"], **layout)))
    assert {name: number for name, number in resources_after(found).items() if number} == renamed


@pytest.mark.parametrize(
    ("sections", "layout"),
    [
        (MIXED, {"mig": "all-balanced"}),
        (MIXED, {"mig": {"1g.10gb+me": 1, "1g.10gb": 2}}),
        ({}, {"mig": {"1g.10gb+me": 1}}),
        ({}, {"mig": "all-7g.80gb"}),
        ({}, AMD),
        ({}, AMD | {"partition": "CPX/NPS4"}),
        ({"amd": {"resourceNaming": "mixed"}}, AMD | {"partition": "CPX/NPS1"}),
    ],
)
def test_nodes_that_leave_keep_their_devices(plan, sections, layout):
    assert plan(cluster(sections, p=pool(**layout)), cluster(sections))["capacity"] == []


def test_a_node_is_drained_twice_if_its_mps_must_end_before_the_strategy_changes(plan):
    found = plan(cluster(p=pool(mps=2)), cluster(MIXED, p=pool(**SMALL)))
    assert [change["summary"] for change in found["changes"] if change["drain"]] == [
        "Drain pool p: MPS x 2 -> not shared (4 nodes in 4 batches)",
        "Drain pool p: whole GPUs -> all-1g.10gb (4 nodes in 4 batches)",
    ]


def test_a_layout_that_no_operand_would_apply_is_no_drain(plan):
    off = {"labels": {"nvidia.com/gpu.deploy.operands": "false"}}
    found = plan(cluster(p=pool(**SMALL)), cluster(p=pool(**off)))
    assert summaries(found, "disruptive") == ["The agent will not touch pool p (4 nodes)"]
    assert "LayoutUnsupported" in details(found)
    assert not drained(found)


def test_sharing_by_others_is_not_counted_as_more_gpus(plan):
    assert plan(cluster(p=pool(describeOnly=True, timeSlicing=4)), cluster())["capacity"] == []


@pytest.mark.parametrize(("theirs", "causes"), [("timeSlicing", []), ("mps", ["MPS -> time-sliced x 2"])])
def test_taking_over_a_described_pool_drains_it_only_to_end_mps(plan, theirs, causes):
    found = plan(cluster(p=pool(describeOnly=True, **{theirs: 2})), cluster(p=pool(timeSlicing=2)))
    drains = [change["summary"] for change in found["changes"] if change["drain"]]
    assert drains == [f"Drain pool p: {cause} (4 nodes in 4 batches)" for cause in causes]


def test_a_described_pools_slices_are_no_wrong_hardware(plan):
    before, after = (cluster(MIXED, p=pool(describeOnly=True, labels={"team": team}, **SMALL)) for team in "ab")
    assert summaries(plan(before, after), "attention") == []


def test_a_divided_pool_is_not_handed_to_virtual_machines(plan):
    for_vms = pool(labels={"nvidia.com/gpu.workload.config": "vm-passthrough"})
    found = plan(BALANCED, cluster(MIXED, p=for_vms))
    assert summaries(found, "disruptive") == ["The agent will not touch pool p (4 nodes)"]


def test_gpus_that_leave_gpugen_are_no_longer_shared(plan):
    (row,) = plan(cluster(p=pool(timeSlicing=4)), cluster())["capacity"]
    assert (row["name"], row["before"], row["after"]) == ("nvidia.com/gpu", 32, 8)


@pytest.mark.parametrize("after", [cluster(), cluster(q=pool()), cluster(q=pool(**SMALL))])
def test_a_node_that_leaves_its_pool_loses_its_taints(plan, after):
    assert "They lose taint a=b:NoSchedule" in details(plan(cluster(p=pool(taints=["a=b:NoSchedule"])), after))


@pytest.mark.parametrize("before", [cluster(), cluster(p=pool()), cluster(q=pool())])
@pytest.mark.parametrize(("effect", "times"), [("NoSchedule", 1), ("NoExecute", 1), ("PreferNoSchedule", 0)])
def test_a_new_taint_concerns_other_daemon_sets_too(plan, before, effect, times):
    found = plan(before, cluster(p=pool(taints=[f"a=b:{effect}"])))
    assert details(found).count(f"logging, must tolerate a=b:{effect}") == times


def test_only_the_agents_resource_that_differs_is_named(plan):
    resources = {"requests": {"cpu": "0.05"}, "limits": {"memory": "1024Mi"}}
    found = plan(cluster(), cluster({"agent": {"resources": resources}}))
    assert summaries(found, "other") == ["Change agent.resources.limits.memory: 512Mi -> 1Gi"]


NIGHTS = {"days": ["Sat", "Sun"], "from": "22:00", "to": "6:00", "timeZone": "Europe/Paris"}
NIGHTS_IN_WORDS = "on Sat and Sun from 22:00 to 06:00 the next day (Europe/Paris)"


def test_a_drain_says_when_it_happens_by_its_pools_own_settings(plan):
    rollout = {"rollout": {"windows": [NIGHTS], "canary": {"soak": "1h"}, "waitFor": {"keep": "me"}}}
    own = {"maxUnavailable": "50%", "busyNodes": "evict", "windows": [], "canary": {"nodes": 3}}
    before, after = (
        cluster(rollout, a=pool(**layout), b=pool(nodes=["m[1-8]"], rollout=own, **layout)) for layout in (SMALL, LARGE)
    )
    first, second = plan(before, after)["changes"]
    assert (first["batches"], second["batches"]) == (4, 1 + 2)
    assert first["details"][:2] == [f"Drains start only {NIGHTS_IN_WORDS}.", "1 node first, and the rest after 60m."]
    assert second["details"][:2] == [
        "3 nodes first, and the rest after 60m.",
        "Pods on busy nodes are evicted, but those with keep=me are waited for.",
    ]


def test_the_brakes_are_worded_and_a_new_spelling_is_no_change(plan):
    braked = {"rollout": {"windows": [NIGHTS], "canary": {"soak": "manual"}, "stalledAfter": "2h"}}
    found = plan(cluster(a=pool()), cluster(braked, a=pool(rollout={"windows": [], "maxUnavailable": 1})))
    assert sorted(summaries(found, "other")) == [
        "Change rollout.stalledAfter: 1440m -> 120m",
        "Set pools.a.rollout.maxUnavailable to 1",
        "Set pools.a.rollout.windows to none",
        "Set rollout.canary to 1 node first, and the rest after `gpugen resume`",
        f"Set rollout.windows to {NIGHTS_IN_WORDS}",
    ]
    respelt = {"rollout": {"windows": [NIGHTS | {"days": ["sun", "sat"], "to": "06:00"}]}}
    assert plan(cluster({"rollout": {"windows": [NIGHTS]}}, a=pool()), cluster(respelt, a=pool()))["changes"] == []


def test_a_node_out_of_service_is_neither_drained_nor_counted(plan):
    repairing = cluster(a=pool(outOfService=["n2"], **LARGE))
    found = plan(cluster(a=pool(**SMALL)), repairing)
    assert drained(found) == ["n1", "n3", "n4"]
    assert summaries(found, "nodes") == ["Take out of service in pool a (1 node)"]
    assert [(shift["before"], shift["after"]) for shift in found["capacity"] if shift["measure"] == "resource"] == [
        (4 * 14, 3 * 4)
    ]
    back = plan(repairing, cluster(a=pool(**LARGE)))
    assert [(change["summary"], change["nodes"]) for change in back["changes"]] == [
        ("Return to service in pool a (1 node)", ["n2"])
    ]


def test_a_section_that_comes_or_goes_does_not_list_its_defaults(plan):
    without, with_them = cluster(), cluster({"kueue": {}, "argocd": {"repoURL": "r", "revision": "prod"}})
    assert summaries(plan(with_them, without), "other") == ["Remove section argocd", "Remove section kueue"]
    assert summaries(plan(without, with_them), "other") == [
        "Add section argocd",
        "Add section kueue",
        "Set argocd.repoURL to r",
        "Set argocd.revision to prod",
    ]


@pytest.mark.parametrize(("earlier", "has_canary"), [(["n1"], False), (["gone"], True)])
def test_nodes_that_join_a_pool_that_is_set_up_need_no_canary(plan, earlier, has_canary):
    rollout = {"rollout": {"maxUnavailable": 4, "canary": {"soak": "manual"}}}
    before, after = (cluster(rollout, a=pool(nodes=nodes, **SMALL)) for nodes in (earlier, ["n[1-4]"]))

    (drain,) = (change for change in plan(before, after)["changes"] if change["drain"])

    assert ("1 node first" in " ".join(drain["details"]), drain["batches"]) == (has_canary, 1 + has_canary)


# An operator that Helm owns

GPU = {"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"}
TEAM = {"key": "team", "operator": "Exists", "effect": "NoSchedule"}
OF_TEAM = pool(taints=["team=a:NoSchedule"])
HELM = {"nvidia": {"helm": True}, "rollout": {"allowDriverRestart": True}}
RESTART = "Restart every NVIDIA GPU operator pod, the driver included, "


def tolerating(*tolerations):
    return {"nvidia": {"helm": {"tolerations": tolerations}}}


@pytest.mark.parametrize(
    ("before", "after", "purpose"),
    [
        (cluster(HELM, p=pool()), cluster(HELM, p=OF_TEAM), "to tolerate team=a:NoSchedule"),
        (cluster(HELM, p=OF_TEAM), cluster(HELM, p=pool()), "as their tolerations change"),
        (
            cluster(tolerating(GPU, TEAM), p=pool()),
            cluster(tolerating(TEAM, GPU), p=pool()),
            "as their tolerations change",
        ),
        (cluster(tolerating(GPU, TEAM), p=pool()), cluster(HELM, p=pool()), "as their tolerations change"),
        (cluster(tolerating(GPU), p=pool()), cluster(HELM, p=pool()), None),
        (cluster(HELM, p=pool()), cluster(tolerating(GPU, TEAM), p=OF_TEAM), None),
        (cluster(tolerating(GPU, TEAM), p=OF_TEAM), cluster(tolerating(GPU, TEAM), p=pool()), None),
    ],
    ids=[
        "a new taint",
        "a removed taint",
        "another order",
        "no list",
        "the default",
        "a tolerated taint",
        "its removal",
    ],
)
def test_any_change_of_the_list_restarts_the_driver(plan, before, after, purpose):
    assert summaries(plan(before, after), "disruptive") == ([f"{RESTART}{purpose} (4 nodes)"] if purpose else [])


def test_only_the_helm_keys_that_were_written_are_listed_and_as_yaml(plan):
    found = plan(cluster({"nvidia": {"helm": True}}), cluster(tolerating(TEAM)))

    assert summaries(found, "other") == [
        "Set nvidia.helm.tolerations to {key: team, operator: Exists, effect: NoSchedule}"
    ]


def test_the_overlay_goes_before_values_that_first_name_a_file(plan):
    found = plan(cluster(HELM, p=pool()), cluster(HELM, p=pool(timeSlicing=2)))

    [upgrade] = [change for change in found["changes"] if "helm/nvidia.yaml" in change["summary"]]
    setting, order = upgrade["details"]
    assert setting == 'devicePlugin.config.name = "gpugen-sharing-config"'
    assert order.startswith("Sync the overlay first")


@pytest.mark.parametrize(("method", "kind"), [("timeSlicing", "attention"), ("mps", "disruptive")])
def test_helm_drops_a_file_that_nodes_still_name(plan, method, kind):
    found = plan(cluster(HELM, p=pool(**{method: 2})), cluster(HELM, p=pool()))

    assert any("stop naming gpugen-sharing-config" in summary for summary in summaries(found, kind))


def test_handing_over_disrupts_nothing(plan):
    names = {"namespace": "gpu-operator", "clusterPolicy": "cluster-policy", "migStrategy": "mixed"}
    sliced = OF_TEAM | {"mig": {"1g.10gb": 3}}
    helm = {"migStrategy": "mixed", "helm": {"tolerations": [GPU, TEAM]}}

    found = plan(cluster({"nvidia": names}, p=sliced), cluster({"nvidia": helm}, p=sliced))

    assert (summaries(found, "disruptive"), drained(found)) == ([], [])
    assert all("nvidia.helm" in change["summary"] for change in found["changes"])

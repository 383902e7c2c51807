"""Pools, their names, labels and taints, and the sections around them."""

import pytest

from tests.live.manifests import (
    amd_node,
    cluster_policy,
    cluster_version,
    config_map,
    console,
    device_config,
    dump,
    manifest,
    mig_file,
    node,
    nvidia_node,
    sharing_file,
    time_slicing,
)

SEVEN = {"1g.10gb": 7}


def test_a_cluster_reads_like_an_inventory_that_a_person_wrote(imported, snapshot):
    result = imported(
        *(
            nvidia_node(f"gpu-0{n}.lab", layout=[SEVEN] * 4, strategy="mixed", config="all-1g.10gb")
            for n in (1, 2, 3, 7)
        ),
        nvidia_node("dgx", "H100-80GB", [None, {"3g.40gb": 2}], strategy="mixed", config="half", labels={"team": "ml"}),
        nvidia_node(
            "t4", "T4", strategy="mixed", sharing=time_slicing(4), labels={"nvidia.com/device-plugin.config": "x4"}
        ),
        amd_node("amd-1", ["CPX/NPS4"] * 8),
        node("worker-1"),
        cluster_policy(
            "mixed", migManager={"config": {"name": "custom-mig"}}, devicePlugin={"config": {"name": "plugin-config"}}
        ),
        mig_file({"half": [([0], None), ([1], {"3g.40gb": 2})]}),
        sharing_file({"x4": time_slicing(4)}),
        device_config(),
        cluster_version("4.20.3"),
    )

    assert result.text == snapshot
    assert list(result.pools) == ["a100-80gb-1g.10gb", "h100-80gb-3g.40gb", "mi300x-cpx-nps4", "t4-shared"]
    assert result.pools["a100-80gb-1g.10gb"]["nodes"] == ["gpu-[01-03,07].lab"]
    assert "openshift: 4.20\n" in result.text
    assert "worker-1" not in result.text
    assert result.notes.endswith("Imported 7 nodes into 4 pools.\n")


def test_names_say_only_as_much_as_tells_pools_apart(imported):
    result = imported(
        nvidia_node("a", "T4", [None]),
        nvidia_node("b", "T4", [None] * 4),
        nvidia_node("c", "T4", [None] * 4, taints=["team=vision:NoSchedule"]),
        nvidia_node("d", "L4"),
        nvidia_node("e", "L4", taints=["nvidia.com/gpu:NoSchedule"]),
        nvidia_node("f", "L4", taints=["nvidia.com/gpu:PreferNoSchedule"]),
    )

    assert list(result.pools) == ["l4", "l4-tainted", "l4-tainted-2", "t4-1gpu", "t4-4gpu", "t4-4gpu-vision"]


def test_a_managed_pool_keeps_its_name_and_sheds_the_odd_node(imported):
    managed = {"gpugen/pool": "Edge", "topology.kubernetes.io/zone": "a"}
    owned = {"gpugen/owned": {"version": 1, "labels": {"topology.kubernetes.io/zone": {"value": "a", "before": None}}}}
    result = imported(
        nvidia_node("a", "L4", labels=managed), *(nvidia_node(n, "T4", labels=managed, annotations=owned) for n in "bc")
    )

    assert {name: pool["nodes"] for name, pool in result.pools.items()} == {"Edge": ["b", "c"], "Edge-2": ["a"]}
    assert result.pools["Edge"]["labels"] == {"topology.kubernetes.io/zone": "a"}
    assert "a: Labelled as pool Edge" in result.notes


def test_only_users_labels_and_taints_are_kept(imported):
    labels = {
        "team": "ml",
        "node-role.kubernetes.io/gpu": "",
        "topology.ebs.csi.aws.com/zone": "a",
        "node.openshift.io/os_id": "rhcos",
        "nvidia.com/gpu.deploy.driver": "true",
        "feature.node.kubernetes.io/pci-10de.present": "true",
    }
    taints = [
        "dedicated=ml:NoSchedule",
        "node.kubernetes.io/unschedulable:NoSchedule",
        "node-role.kubernetes.io/master:NoSchedule",
        "UpdateInProgress:PreferNoSchedule",
        "amd-dcm=up:NoExecute",
    ]
    result = imported(*(nvidia_node(name, labels=labels | {"rack": name}, taints=taints) for name in "ab"))

    assert result.pool["labels"] == {"node-role.kubernetes.io/gpu": "", "team": "ml"}
    assert result.pool["taints"] == ["dedicated=ml:NoSchedule"]
    assert "left to you: rack" in result.notes


@pytest.mark.parametrize("text", ["true", "no", "010", "1.10", "2026-01-01", "null", "1e3", "0x1F"])
def test_text_stays_text(imported, text):
    result = imported(nvidia_node(text.lower(), labels={text: text, "gpugen/pool": text}))

    assert result.pools[text]["labels"] == {text: text}
    assert result.pools[text]["nodes"] == [text.lower()]


def test_a_dumps_text_cannot_leave_its_comment(imported):
    config = "x\npools: {}\u2028a: \x1b[2J"
    result = imported(nvidia_node("a", layout=[{"3g.40gb": 1}] * 2, config=config), nvidia_node("b", "T4"))

    assert len(result.pools) == 2
    assert "\x1b" not in result.text + result.notes


@pytest.mark.parametrize(
    ("tolerations", "is_noted"), [([], True), ([{"key": "dedicated", "operator": "Exists"}], False)]
)
def test_a_taint_that_the_operands_do_not_tolerate_is_pointed_out(imported, tolerations, is_noted):
    policy = cluster_policy(daemonsets={"tolerations": tolerations})
    result = imported(nvidia_node("a", taints=["dedicated=ml:NoSchedule"]), policy)

    assert ("rollout.allowDriverRestart" in result.text) == ("rollout.allowDriverRestart" in result.notes) == is_noted


def test_namesakes_from_other_api_groups_are_ignored(imported):
    result = imported(
        manifest("config.openshift.io/v1", "Node", "cluster", spec={"cgroupMode": "v2"}, status=[]),
        manifest("kyverno.io/v1", "ClusterPolicy", "require-labels", spec={"mig": {"strategy": "mixed"}}),
        manifest("v1", "Pod", "web", "default"),
        nvidia_node("cluster", "T4"),
    )

    assert result.pool["nodes"] == ["cluster"]
    assert result.inventory["nvidia"] == {"migStrategy": "single"}


def test_a_helm_installation_and_its_owner_in_git(imported):
    policy = cluster_policy("mixed", "cluster-policy") | {"status": {"namespace": "gpu-operator"}}
    policy["metadata"]["annotations"] = {"argocd.argoproj.io/tracking-id": "platform:nvidia.com/ClusterPolicy:/x"}
    result = imported(nvidia_node("a", "T4"), policy)

    expected = {"namespace": "gpu-operator", "clusterPolicy": "cluster-policy", "migStrategy": "mixed"}
    assert result.inventory["nvidia"] == expected
    assert result.inventory["ownedInGit"] == ["clusterPolicy"]
    assert "Application platform owns" in result.notes


def test_custom_metrics_are_kept(imported):
    csv = (
        "# mine\r\n\r\nDCGM_FI_DEV_SM_CLOCK , gauge, Reworded.\r\n  # DCGM_FI_DEV_FAN_SPEED, gauge, Off.\r\n"
        'DCGM_FI_DEV_FB_TOTAL,   gauge,"Total, in MiB: all."\r\nDCGM_FI_DEV_XID_ERRORS, counter, Xids.\r\n'
        "DCGM_FI_DEV_FB_TOTAL, counter, The first line wins.\r\n"
    )
    policy = cluster_policy(dcgmExporter={"config": {"name": "metrics"}})
    result = imported(nvidia_node("a"), policy, config_map("metrics", {"dcgm-metrics.csv": csv}))

    assert result.inventory["monitoring"]["metrics"] == [
        {"name": "DCGM_FI_DEV_FB_TOTAL", "help": "Total in MiB: all."},
        {"name": "DCGM_FI_DEV_XID_ERRORS", "type": "counter", "help": "Xids."},
    ]
    assert "so a sync adds DCGM_FI_DEV_" in result.notes


@pytest.mark.parametrize(
    ("marks", "says"),
    [
        (
            {"annotations": {"meta.helm.sh/release-name": "r", "meta.helm.sh/release-namespace": "n"}},
            "uninstall r -n n",
        ),
        ({"labels": {"app.kubernetes.io/instance": "gpu-extras"}}, "left to Application gpu-extras"),
        ({"annotations": {"argocd.argoproj.io/tracking-id": "gpugen-prod:x"}}, None),
        ({}, None),
    ],
)
def test_a_dashboard_that_others_deploy_is_left_to_them(imported, marks, says):
    plugin = manifest("console.openshift.io/v1", "ConsolePlugin", "console-plugin-nvidia-gpu")
    plugin["metadata"] |= marks

    result = imported(nvidia_node("a"), console("console-plugin-nvidia-gpu"), cluster_version("4.19.2"), plugin)

    assert result.inventory.get("monitoring") == (None if says else {"dashboard": True})
    assert says in result.notes if says else "dashboard" not in result.notes


def test_the_dashboard_needs_the_release(imported):
    objects = nvidia_node("a"), console("console-plugin-nvidia-gpu")

    assert imported(*objects, cluster_version("4.19.2")).inventory["monitoring"] == {"dashboard": True}
    assert "monitoring" not in (result := imported(*objects)).inventory
    assert "The GPU dashboard is on" in result.notes


@pytest.mark.parametrize(
    ("settings", "section"),
    [("nodePreference: LessCPURequest\n", {"namespace": "sched", "nodePreference": "LessCPURequest"}), ("a: 1", None)],
)
def test_the_scheduler_keeps_its_preference(imported, settings, section):
    result = imported(
        nvidia_node("a"), config_map("ibm-cpd-scheduler-scheduler", {"scheduler.yaml": settings}, "sched")
    )

    assert result.inventory.get("scheduler") == section


def test_configs_that_are_absent_unreadable_or_disputed_are_not_believed(imported):
    team = nvidia_node("a", layout=[{"3g.40gb": 1}] * 2, config="team")
    absent = imported(team, cluster_policy(migManager={"config": {"name": "theirs"}}), mig_file({"team": []}))
    broken = imported(team, config_map("mine", {"config.yaml": "mig-configs:\n  team: [{devices: some}]"}))
    disputed = imported(team, *(mig_file({"team": [("all", {"3g.40gb": n})]}, f"mig-{n}") for n in (1, 2)))

    assert "names ConfigMap theirs, which was not given" in absent.notes
    assert "ConfigMap mine, config.yaml:2: mig-configs.team[0].devices should be a list" in broken.notes
    assert "ConfigMaps disagree on team" in disputed.notes
    assert not any("configAliases" in result.pool for result in (absent, broken, disputed))


def test_no_gpus_at_all_comes_with_a_warning(imported):
    result = imported(node("worker", resources={"nvidia.com/hostdev": 2}))

    assert result.pools == {}
    assert "syncing `pools: {}` removes" in result.notes


def test_half_a_character_in_a_label_is_refused(gpugen):
    result = gpugen("import", "-", input=dump(nvidia_node("a", labels={"team": "\ud800"})))

    assert (result.exit_code, result.stdout) == (1, "")
    assert "this is not valid JSON: unexpected end of escaped utf-16 surrogate pair" in result.stderr


def test_an_object_in_git_is_left_to_its_owner(imported):
    policy = cluster_policy()
    policy["metadata"]["labels"] = {"argocd.argoproj.io/instance": "platform"}
    result = imported(nvidia_node("a", taints=["dedicated=ml:NoSchedule"]), policy)

    assert "has spec.daemonsets.tolerations. Include the overlay's components/clusterpolicy" in result.notes
    assert "restarts the operator's pods" in result.notes
    assert "allowDriverRestart" not in result.notes
    assert "components/" not in imported(nvidia_node("a"), policy).notes


@pytest.mark.parametrize(
    ("manager", "is_refused"), [({"enabled": False}, True), ({"enabled": True}, False), ({}, False)]
)
def test_mig_needs_the_mig_manager(imported, manager, is_refused):
    result = imported(nvidia_node("a", layout=[SEVEN]), cluster_policy(migManager=manager))

    assert ("migManager.enabled" in result.notes) == is_refused


@pytest.mark.parametrize(("file", "is_refused"), [("custom-mig", True), ("gpugen-mig-config", False)])
def test_only_a_switch_to_gpugens_file_can_orphan_a_name(imported, file, is_refused):
    unknown = nvidia_node("a", layout=[SEVEN, None], strategy="mixed", config="team")
    result = imported(unknown, cluster_policy("mixed", migManager={"config": {"name": file}}))

    assert ("the agent refuses to sync" in result.notes) == is_refused


@pytest.mark.parametrize(
    ("config", "offered", "is_drained"), [("team", 4, False), ("team", 3, True), (None, 4, True)], ids=str
)
def test_mps_under_another_config_takes_a_drain(imported, config, offered, is_drained):
    mps = {"mps": {"resources": [{"name": "nvidia.com/gpu", "replicas": 4}]}}
    labels = {"nvidia.com/device-plugin.config": config}
    result = imported(nvidia_node("a", "T4", sharing=mps, labels=labels, resources={"nvidia.com/gpu": offered}))

    assert ("will drain it" in result.notes) == is_drained


def test_sharing_that_lags_behind_drains_no_aliased_layout(imported):
    labels = {"nvidia.com/device-plugin.config": "x2"}
    options = {"layout": [{"3g.40gb": 1}], "config": "team", "sharing": time_slicing(2), "labels": labels}
    result = imported(nvidia_node("a", **options), sharing_file({"x2": time_slicing(2, renameByDefault=True)}))

    assert "It offers" in result.notes
    assert "will drain it" not in result.notes


@pytest.mark.parametrize(("modes", "is_drained"), [("CPX/NPS4", True), ("SPX/NPS1", False)])
def test_a_whole_amd_node_whose_profile_failed_is_steered_with_the_partitioned_ones(imported, modes, is_drained):
    failed = amd_node("a", profile="cpx", labels={"dcm.amd.com/gpu-config-profile-state": "failure"})
    result = imported(failed, amd_node("b", [modes] * 8, mode_label=True))

    assert ("a: The first sync will drain it" in result.notes) == is_drained

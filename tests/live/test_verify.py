import json

import pytest

from gen.core.kube.names import FIELD_MANAGER
from gen.views.verify import _REFUSAL_RULES
from tests.harness.tools import CHECKOUT
from tests.live.manifests import (
    amd_node,
    cluster_policy,
    config_map,
    console,
    dcm_file,
    device_config,
    manifest,
    mig_file,
    node,
    nvidia_node,
)
from tests.live.pods import pod

LAB = """\
version: 1
pools:
  small:
    gpu: A100-80GB
    gpusPerNode: 2
    nodes:
      - gpu-[1-3]
    mig: all-1g.20gb
    labels: {team: ml}
    taints: ["nvidia.com/gpu:NoSchedule"]
"""
FOUR = {"1g.20gb": 4}
BALANCED = {"1g.10gb": 2, "2g.20gb": 1, "3g.40gb": 1}
STATE = "nvidia.com/mig.config.state"


def small(name, layout=(FOUR, FOUR), model="A100-80GB", labels=None, **options):
    labels = {"gpugen/pool": "small", "team": "ml", **(labels or {})}
    options = {"config": "all-1g.20gb", "taints": ["nvidia.com/gpu:NoSchedule"], **options}
    return nvidia_node(name, model, layout, labels=labels, **options)


def lab(*odd):
    names = {obj["metadata"]["name"] for obj in odd}
    usual = [*(small(f"gpu-{number}") for number in (1, 2, 3)), node("worker"), cluster_policy()]
    return [*(obj for obj in usual if obj["metadata"]["name"] not in names), *odd]


def test_what_others_set_is_not_drift(verify):
    theirs = small("gpu-1", labels={"rack": "a"}, taints=["nvidia.com/gpu:NoSchedule", "backup:NoSchedule"])

    assert verify(LAB, *lab(theirs)) == []


def in_rollout(phase):
    record = {"version": 1, "phase": phase, "since": "2026-01-01T10:00:00+00:00"}
    return small("gpu-1", [None] * 2, annotations={"gpugen/rollout": record})


UNDISCOVERED = {"nvidia.com/gpu.product": None, "nvidia.com/gpu.count": None}
WRITTEN = {"value": "x", "before": None}
LEFT_OVER = {"gpugen/owned": {"version": 1, "labels": {"old": WRITTEN}, "taints": {"old:NoSchedule": WRITTEN}}}


@pytest.mark.parametrize(
    ("odd", "rules", "line", "message"),
    [
        (small("gpu-1", model="H100-80GB"), ["wrong-gpu"], 4, "gpu-1: it has H100-80GB, not A100-80GB"),
        (amd_node("gpu-1"), ["wrong-gpu"], 4, "has AMD GPUs"),
        (node("gpu-1"), ["wrong-gpu"], 4, "no sign of pool small's"),
        (small("gpu-1", [FOUR]), ["wrong-gpu-count"], 5, "shows 1 of A100-80GB, not 2"),
        (small("gpu-1", [FOUR], resources={"nvidia.com/gpu": 0}), ["wrong-gpu-count", "resource-drift"], 5, "shows 1"),
        (small("gpu-1", labels={"team": "web"}), ["label-drift"], 9, "has team=web, not ml"),
        (small("gpu-1", labels={"gpugen/pool": None}), ["label-drift"], 3, "lacks the label gpugen/pool=small"),
        (small("gpu-1", labels={"old": "x"}, annotations=LEFT_OVER), ["label-drift"], 9, "still has gpugen's label"),
        (small("gpu-9"), ["label-drift"], 2, "in no pool, but still labelled"),
        (small("gpu-1", taints=[]), ["taint-drift"], 10, "lacks the taint nvidia.com/gpu:NoSchedule"),
        (small("gpu-1", taints=["nvidia.com/gpu=x:NoSchedule"]), ["taint-drift"], 10, "has the taint nvidia.com/gpu=x"),
        (small("gpu-1", labels={STATE: "failed"}), ["layout-state"], 8, "reports a failure"),
        (small("gpu-1", labels={STATE: None}), ["layout-state"], 8, "has no label"),
        (small("gpu-1", resources={"nvidia.com/gpu": 7}), ["resource-drift"], 8, "offers 7 of 8 nvidia.com/gpu"),
        (small("gpu-1", [{"1g.10gb": 4}] * 2), ["layout-drift"], 8, "cut into 1g.10gb"),
        (small("gpu-1", [FOUR, None]), ["layout-drift", "resource-drift"], 8, "invalid under strategy single"),
        (small("gpu-1", [None] * 2), ["layout-drift", "resource-drift"], 8, "no MIG instances"),
        (small("gpu-1", ready="Unknown"), ["node-not-ready"], 3, "not Ready"),
        (in_rollout("draining"), ["rollout-in-progress"], 3, "pods to leave since 2026-01-01T10:00"),
        (small("gpu-1", annotations={"gpugen/owned": {"version": 2}}), ["unreadable-record"], 2, "a newer gpugen"),
        (small("gpu-1", annotations={"gpugen/rollout": {"version": 1}}), ["unreadable-record"], 2, "is damaged"),
        (in_rollout("failed"), ["rollout-failed"], 3, "has failed"),
        (nvidia_node("t4", "T4"), ["unmanaged-node"], 2, "t4: has GPUs, but is in no pool"),
        (cluster_policy("mixed"), ["setting-drift"], 2, "has strategy mixed, and the inventory assumes single"),
        (small("gpu-1", labels=UNDISCOVERED), ["not-checked"], 4, "its model was not checked"),
    ],
)
def test_each_drift_is_named_at_its_line(verify, odd, rules, line, message):
    found = verify(LAB, *lab(odd))

    assert [rule for rule, _, _ in found] == rules
    assert found[0][1] == line
    assert message in found[0][2]


@pytest.mark.parametrize(("mig", "mix"), [("all-disabled", None), ("all-balanced", BALANCED)])
def test_a_lost_gpu_is_one_error_and_a_health_agent_is_still_quoted(verify, mig, mix):
    inventory = LAB.replace("[1-3]", "1").replace("all-1g.20gb", mig) + "nvidia: {migStrategy: mixed}"
    lost = small("gpu-1", [mix], strategy="mixed", config=mig)
    lost["status"]["conditions"].append({"type": "AcceleratedHardwareReady", "status": "False", "message": "Xid 79"})

    found = verify(inventory, lost, cluster_policy("mixed"))

    assert sorted(rule for rule, _, _ in found) == ["gpu-fault", "wrong-gpu-count"]


@pytest.mark.parametrize(("pool", "rules"), [("a", []), (None, ["empty-pool", "unmanaged-node"])])
def test_a_member_stays_one_while_its_discovery_label_is_gone(verify, pool, rules):
    inventory = "version: 1\npools: {a: {gpu: T4, gpusPerNode: 1, selector: {nvidia.com/gpu.family: turing}}}"
    member = nvidia_node("t4", "T4", labels={"gpugen/pool": pool, "nvidia.com/gpu.family": None})

    assert sorted(rule for rule, _, _ in verify(inventory, member)) == rules


def test_like_nodes_share_a_finding(gpugen, write, snapshot):
    objects = [small(name, resources={"nvidia.com/gpu": 7}) for name in ("gpu-1", "gpu-2")]
    write({"lab.yaml": LAB})
    result = gpugen("verify", "lab.yaml", "--from", "-", input=json.dumps(objects))

    assert result.stdout == snapshot
    assert "error[resource-drift]: gpu-[1-2] (2 nodes): it offers 7" in result.stdout
    assert "error[node-missing]: gpu-3: not in the cluster" in result.stdout
    assert "warning[not-checked]: could not check ClusterPolicy gpu-cluster-policy" in result.stdout
    assert (result.exit_code, result.stderr) == (1, "Compared 2 nodes with lab.yaml. Found 2 errors and 1 warning.\n")


def test_a_long_list_of_nodes_does_not_bury_the_message(verify):
    scattered = ",".join(map(str, range(100, 500, 2)))
    ((_, _, message),) = verify(LAB.replace("[1-3]", f"[1-3,{scattered}]"), *lab())

    assert message == "gpu-100, gpu-102, gpu-104 and 197 more (200 nodes): not in the cluster"


def test_without_nodes_nothing_is_called_missing(verify):
    assert verify(LAB, cluster_policy()) == [("not-checked", 2, "the nodes were not checked, as none were given")]


def test_unmanaged_nodes_can_be_waived(verify):
    assert verify(LAB + "allow: [{rule: unmanaged-node, reason: Theirs.}]", *lab(nvidia_node("t4", "T4"))) == []


def test_selectors_find_their_nodes(verify):
    inventory = LAB + "  edge: {gpu: V100, gpusPerNode: 1, selector: {site: edge}}\n"
    labels = {"site": "edge", "gpugen/pool": "edge", "nvidia.com/gpu.product": "Tesla-V100-SXM2-32GB"}
    cluster = lab(nvidia_node("v", "T4", labels=labels), small("gpu-1", labels={"site": "edge"}))
    assert verify(inventory, *cluster) == []  # gpu-1 belongs to the pool that lists it

    found = verify(inventory + "  same: {gpu: V100, gpusPerNode: 1, selector: {kubernetes.io/hostname: v}}", *cluster)

    assert [(rule, message) for rule, _, message in found] == [
        ("node-in-two-pools", "v: it matches pools edge and same")
    ] * 2


INSTINCT = """\
version: 1
pools:
  cpx: {gpu: MI300X, gpusPerNode: 8, nodes: [a], partition: CPX/NPS4, taints: ["amd:NoSchedule"]}
"""
TOLERANT = [{"operator": "Exists"}]
DEVICE_CONFIG = {
    "configManager": {
        "enable": True,
        "image": "theirs",
        "config": {"name": "gpugen-dcm-config"},
        "configManagerTolerations": TOLERANT,
    },
    "devicePlugin": {"devicePluginTolerations": TOLERANT, "nodeLabellerTolerations": TOLERANT},
    **{part: {"tolerations": TOLERANT} for part in ("driver", "metricsExporter", "testRunner")},
}


@pytest.mark.parametrize(
    ("host", "spec", "profile", "expected"),
    [
        ({}, {}, "CPX/NPS4", {}),
        ({"resources": {"amd.com/gpu": 63}}, {}, "CPX/NPS4", {"resource-drift": "offers 63 of 64 amd.com/gpu"}),
        (
            {"modes": ["CPX/NPS1"] * 8, "mode_label": True},
            {},
            "CPX/NPS4",
            {"sync-refused": "ConfigRedefined", "layout-drift": "are in CPX/NPS1"},
        ),
        ({"modes": ["SPX/NPS1"] * 8}, {}, "CPX/NPS4", {"layout-drift": "are whole", "resource-drift": "offers 8"}),
        ({"modes": ["CPX/NPS4"] * 7}, {}, "CPX/NPS4", {"wrong-gpu-count": "shows 7"}),
        ({}, {"driver": {}}, "CPX/NPS4", {"setting-drift": "spec.driver.tolerations does not tolerate amd:NoSchedule"}),
        ({}, {"name": "other"}, "CPX/NPS4", {"object-missing": "only openshift-amd-gpu/other"}),
        ({}, {}, "CPX/NPS1", {"config-drift": "lacks or misstates cpx-nps4-8"}),
    ],
)
def test_amd(verify, host, spec, profile, expected):
    usual = {"modes": ["CPX/NPS4"] * 8, "labels": {"gpugen/pool": "cpx"}, "taints": ["amd:NoSchedule"]}
    found = verify(
        INSTINCT,
        amd_node("a", profile="cpx-nps4-8", **usual | host),
        device_config(**DEVICE_CONFIG | spec),
        dcm_file({"cpx-nps4-8": [(profile, 8)]}, "gpugen-dcm-config"),
    )

    assert [rule for rule, _, _ in found] == list(expected)
    assert all(expected[rule] in message for rule, _, message in found)


def test_a_custom_layout_needs_gpugens_file(verify):
    inventory = LAB.replace("all-1g.20gb", "{1g.20gb: 2}")
    found = verify(
        inventory, cluster_policy(migManager={"config": {"default": "all-disabled"}}), mig_file({}, "gpugen-mig-config")
    )

    assert [(rule, line) for rule, line, _ in found[1:]] == [("config-drift", 8), ("setting-drift", 8)]
    assert "spec.migManager.config.name is not set and should be gpugen-mig-config; " in found[-1][2]
    assert "spec.migManager.config.default is all-disabled and should be empty" in found[-1][2]


def test_the_dashboard_and_the_scheduler(verify):
    inventory = "version: 1\nopenshift: 4.20\npools: {}\nmonitoring: {dashboard: true}\nscheduler: {}\n"
    name, namespace = "ibm-cpd-scheduler-scheduler", "ibm-cpd-scheduler"
    scheduler = config_map(name, {"scheduler.yaml": "nodePreference: LessCPURequest"}, namespace)
    found = verify(
        inventory, node("a"), console("other"), scheduler, manifest("apps/v1", "Deployment", name, namespace)
    )

    assert [(line, message) for rule, line, message in found if rule != "not-checked"] == [
        (4, "Console cluster: spec.plugins lacks console-plugin-nvidia-gpu"),
        (5, "the scheduler's nodePreference is LessCPURequest and should be MoreGPURequest"),
    ]
    assert [rule for rule, _, _ in verify(inventory, node("a"))] == ["not-checked"] * 4


def test_an_inventory_with_errors_is_not_verified(verify):
    assert [rule for rule, _, _ in verify(LAB.replace("A100-80GB", "A1000"), *lab())] == ["unknown-gpu"]


@pytest.mark.parametrize("options", [["--from", "-", "--exec"], ["--amd-smi", "file.txt"], ["--amd-smi", "a=absent"]])
def test_wrong_usage(gpugen, write, options):
    write({"lab.yaml": LAB})

    assert gpugen("verify", "lab.yaml", *options).exit_code == 2


@pytest.mark.parametrize("path", [[], ["inventories"]])
def test_the_only_inventory_needs_no_name(gpugen, write, path):
    write({"inventories/lab.yaml": LAB, "dump.json": json.dumps(lab())})

    result = gpugen("verify", *path, "--from", "dump.json")

    assert (result.exit_code, result.stderr) == (0, "Compared 3 nodes with inventories/lab.yaml. No findings.\n")


@pytest.mark.parametrize("command", ["verify", "usage"])
@pytest.mark.parametrize(
    ("names", "says"),
    [("", "inventories does not exist"), ("ab", "name one: inventories/a.yaml or inventories/b.yaml")],
)
def test_no_inventory_is_guessed(gpugen, write, command, names, says):
    write({"dump.json": json.dumps(lab())} | {f"inventories/{name}.yaml": LAB for name in names})

    result = gpugen(command, "--from", "dump.json")

    assert result.exit_code == 2 and says in result.stderr


def test_a_selector_that_matches_nothing_is_reported(verify):
    pool = "  edge: {gpu: T4, gpusPerNode: 1, selector: {site: egde}, expectedNodes: %d}\n"

    assert [rule for rule, _, _ in verify(LAB + pool % 6, *lab())] == ["empty-pool"]
    assert verify(LAB + pool % 0, *lab()) == []


@pytest.mark.parametrize(
    ("default", "is_drift"), [({}, True), ({"default": "all-disabled"}, True), ({"default": ""}, False)]
)
def test_an_absent_default_mig_config_is_not_an_empty_one(verify, default, is_drift):
    policy = cluster_policy(migManager={"config": {"name": "gpugen-mig-config", **default}})
    found = verify(LAB.replace("all-1g.20gb", "{1g.20gb: 3}"), policy)

    assert any("migManager.config.default" in message for _, _, message in found) == is_drift


@pytest.mark.parametrize(("manager", "cure"), [(FIELD_MANAGER, "sync the"), ("helm", "state `nvidia.migStrategy`")])
def test_a_strategy_that_the_agent_set_is_reverted_by_a_sync(gpugen, write, manager, cure):
    policy = cluster_policy("mixed")
    policy["metadata"]["managedFields"] = [{"manager": manager, "fieldsV1": {"f:spec": {"f:mig": {"f:strategy": {}}}}}]
    write({"lab.yaml": LAB, "dump.json": json.dumps(lab(policy))})

    found = json.loads(gpugen("verify", "lab.yaml", "--from", "dump.json", "--format", "json").stdout)["findings"]

    assert [finding["help"].startswith(cure) for finding in found if finding["rule"] == "setting-drift"] == [True]


def test_a_queued_node_has_one_finding(verify):
    queued = small("gpu-1", [None] * 2, config="all-disabled", labels={"gpugen/pool": "old", "team": None})

    assert verify(LAB, *lab(queued)) == [("layout-drift", 8, "gpu-1: still has to be drained for layout all-1g.20gb")]


def test_nodes_out_of_service_may_be_broken_or_absent(verify):
    inventory = LAB.replace("[1-3]", "[1-4]") + "    outOfService: [gpu-1, gpu-4]\n"

    assert verify(inventory, *lab(small("gpu-1", [FOUR], ready="Unknown"))) == []


FROM_HELM = {"labels": {"app.kubernetes.io/managed-by": "Helm"}, "annotations": {"meta.helm.sh/release-name": "gpus"}}


@pytest.mark.parametrize(
    ("keys", "metadata", "says"),
    [
        ("nvidia: {migStrategy: mixed}", {}, "StrategyUnsafe: under strategy mixed, node other would offer no GPUs"),
        ("nvidia: {migStrategy: mixed}", FROM_HELM, "HelmOwned: "),
        ("  new: {gpu: T4, gpusPerNode: 1, nodes: [other], taints: ['new:NoSchedule']}", {}, "DriverRestart: "),
    ],
)
def test_a_refusal_of_the_whole_sync_is_a_finding(verify, keys, metadata, says):
    policy = cluster_policy()
    policy["metadata"] |= metadata
    other = nvidia_node("other", "T4", labels={"nvidia.com/mps.capable": "true"})

    found = verify(LAB + keys, *lab(policy, other, pod("job", "gpu-1")))

    assert any(rule == "sync-refused" and message.startswith(says) for rule, _, message in found), found


def test_each_refusal_with_a_rule_has_a_code_that_the_manual_lists():
    manual = (CHECKOUT / "docs/reasons.md").read_text("utf-8")

    assert [code for code in _REFUSAL_RULES if f"`{code}`" not in manual] == []

"""`import`, `verify` and `plan --from` on a cluster whose operator Helm owns."""

import json

import pytest

from tests.harness import tools
from tests.live.manifests import (
    amd_node,
    bare_plugin,
    cluster_policy,
    config_map,
    device_config,
    dump,
    manifest,
    nvidia_node,
    time_slicing,
)

GPU = {"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"}
TEAM = {"key": "team", "operator": "Equal", "value": "1", "effect": "NoSchedule"}
CHART = {"helm.sh/chart": "gpu-operator-v26.7.0"}
RELEASE = {"meta.helm.sh/release-name": "gpu", "meta.helm.sh/release-namespace": "gpu-operator"}
FLUX = {"helm.toolkit.fluxcd.io/name": "gpu", "helm.toolkit.fluxcd.io/namespace": "flux-system"}
ARGO_CD = {"argocd.argoproj.io/tracking-id": "platform:nvidia.com/ClusterPolicy:/cluster-policy"}
SHARED = """\
version: 1
pools:
  a: {gpu: T4, gpusPerNode: 1, nodes: [n], timeSlicing: 4}
"""


def policy(labels=CHART, annotations=RELEASE, tolerations=(GPU,)):
    found = cluster_policy("single", "cluster-policy", daemonsets={"tolerations": tolerations})
    found["metadata"] |= {"labels": labels, "annotations": annotations}
    return found | {"status": {"namespace": "gpu-operator"}}


def chart_device_config():
    found = device_config(driver={"tolerations": [TEAM]})
    found["metadata"] |= {"namespace": "kube-amd-gpu", "annotations": {"helm.sh/resource-policy": "keep"} | ARGO_CD}
    return found


@pytest.mark.parametrize(
    ("owner", "helm"),
    [
        (policy(), True),
        (policy(CHART | FLUX), {"valuesNamespace": "flux-system"}),
        (policy(annotations=ARGO_CD), True),
    ],
    ids=["Helm", "Flux", "Argo CD"],
)
def test_import_recognises_the_chart_under_each_applier(imported, owner, helm):
    result = imported(nvidia_node("n", "T4"), owner)

    assert result.inventory["nvidia"] == {"helm": helm, "migStrategy": "single"}
    assert "ownedInGit" not in result.inventory and "refuses" not in result.notes


def test_a_policy_that_flux_applies_without_the_chart_is_owned_in_git(imported):
    result = imported(nvidia_node("n", "T4"), policy({"kustomize.toolkit.fluxcd.io/name": "gpu"}, {}))

    assert (result.inventory["ownedInGit"], result.inventory["nvidia"].get("helm")) == (["clusterPolicy"], None)


def test_import_takes_the_namespace_from_a_real_release(imported):
    result = imported(nvidia_node("n", "T4"), tools.upstream("helm/clusterpolicy-helm4-edited-by-agent.yaml"))

    assert result.inventory["nvidia"].keys() == {"helm", "migStrategy"}
    assert "does not tell" not in result.notes


def test_import_keeps_the_teams_tolerations_in_their_order(imported):
    timed = {"key": "spot", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 60}
    pods = {"template": {"spec": {"tolerations": [{"operator": "Exists"}]}}}
    nfd = manifest("apps/v1", "DaemonSet", "gpu-node-feature-discovery-worker", "gpu-operator", spec=pods)
    node = nvidia_node("n", "T4", taints=["team=1:NoSchedule"])

    result = imported(node, policy(tolerations=[TEAM, GPU, timed]), nfd)

    expected = {"tolerations": [TEAM, GPU, timed], "nfdTolerations": [{"operator": "Exists"}]}
    assert result.inventory["nvidia"]["helm"] == expected
    assert "restarts" not in result.notes


def test_import_adds_no_default_that_the_teams_list_has_replaced(imported):
    result = imported(nvidia_node("n", "T4", taints=["team=1:NoSchedule"]), policy(tolerations=[TEAM]))

    assert result.inventory["nvidia"]["helm"] == {"tolerations": [TEAM], "defaultTolerations": False}
    assert "restarts" not in result.notes


def test_import_says_when_the_values_would_change_the_list(imported):
    result = imported(amd_node("n", taints=["team=1:NoSchedule"]), chart_device_config())

    assert "The values add to deviceConfig.spec.configManager.configManagerTolerations" in result.notes


def test_import_recognises_amds_chart(imported):
    result = imported(amd_node("n"), chart_device_config())

    assert (result.inventory["amd"], "ownedInGit" in result.inventory) == ({"helm": {"tolerations": [TEAM]}}, False)


@pytest.mark.parametrize(
    ("driver", "helm"),
    [
        ({}, {"operandTolerations": [GPU]}),
        ({"tolerations": [TEAM]}, {"tolerations": [TEAM], "operandTolerations": [TEAM, GPU]}),
        ({"enable": False}, {"tolerations": [GPU]}),
    ],
)
def test_import_gives_amds_driver_no_toleration_of_another_operand(imported, driver, helm):
    owner = chart_device_config()
    owner["spec"] |= {"driver": driver, "metricsExporter": {"tolerations": [GPU]}}

    assert imported(amd_node("n"), owner).inventory["amd"]["helm"] == helm


def test_import_reads_the_bare_plugin_and_its_file(imported):
    plugin = bare_plugin("nvdp", "gpus", "own", MIG_STRATEGY="single")
    file = config_map("own", {"x4": {"version": "v1", "sharing": time_slicing(4)}}, "gpus")
    shared = nvidia_node("t4", "T4", sharing=time_slicing(4), labels={"nvidia.com/device-plugin.config": "x4"})

    result = imported(shared, nvidia_node("sliced", layout=[{"1g.10gb": 7}]), plugin, file)

    helm = {"chart": "nvidia-device-plugin", "daemonSet": "nvdp"}
    assert result.inventory["nvidia"] == {"namespace": "gpus", "helm": helm, "migStrategy": "single"}
    assert result.pools["t4-shared"]["configAliases"] == ["x4"]
    assert result.pools["a100-80gb-1g.10gb"]["describeOnly"]
    assert "until the release has config.name" in result.notes


@pytest.mark.parametrize(
    ("section", "owner", "key", "cure"),
    [
        ("{helm: true}", policy(), "devicePlugin.config.name", "upgrade the release with the overlay's helm/"),
        ("{helm: {chart: nvidia-device-plugin}}", bare_plugin(), "config.name", "a later `-f`"),
        ("{clusterPolicy: cluster-policy}", policy(), "spec.devicePlugin.config.name", "`nvidia: {helm: true}`"),
    ],
)
def test_verify_names_the_key_and_the_cure(gpugen, write, section, owner, key, cure):
    write({"lab.yaml": f"{SHARED}nvidia: {section}", "dump.json": dump(owner)})

    findings = json.loads(gpugen("verify", "lab.yaml", "--from", "dump.json", "--format", "json").stdout)["findings"]

    [drift] = [each for each in findings if each["rule"] == "setting-drift"]
    assert f": {key} is not set" in drift["message"] and cure in drift["help"]


@pytest.mark.parametrize(
    ("section", "says", "is_refused"),
    [
        ("{helm: true}", "Upgrade the Helm release of ClusterPolicy cluster-policy", False),
        ("{clusterPolicy: cluster-policy, namespace: gpu-operator}", "Helm owns ClusterPolicy cluster-policy", True),
    ],
)
def test_a_plan_counts_on_the_upgrade_only_under_helm(gpugen, write, section, says, is_refused):
    write({"inventories/c.yaml": f"{SHARED}nvidia: {section}", "dump.json": dump(nvidia_node("n", "T4"), policy())})

    result = gpugen("plan", "--from", "dump.json")

    assert says in result.stdout
    assert ("Refused" in result.stdout) == is_refused


@pytest.mark.parametrize(("listed", "is_dropped"), [([GPU], True), ([GPU, TEAM], False)])
def test_a_plan_names_the_tolerations_that_the_values_drop(gpugen, write, listed, is_dropped):
    inventory = SHARED + f"nvidia: {json.dumps({'helm': {'tolerations': listed}})}"
    write({"inventories/c.yaml": inventory, "dump.json": dump(nvidia_node("n", "T4"), policy(tolerations=[TEAM, GPU]))})

    assert ("Helm's values drop the toleration of team" in gpugen("plan", "--from", "dump.json").stdout) == is_dropped

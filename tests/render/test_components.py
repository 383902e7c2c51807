"""The Components of `ownedInGit`, built the way their objects' owners would."""

import json

import pytest

from gen.core.kube.patches import Patch
from tests.harness.tools import upstream
from tests.overlay import built, documents


@pytest.fixture(params=["components", "transformers"])
def as_owner(write, workdir, request):
    def as_owner(manifest):
        folder = f"../overlays/test/components/{manifest['kind'].lower()}"
        folder += "/transformers" * (request.param == "transformers")
        write({"owner/object.json": json.dumps(manifest)})
        write({"owner/kustomization.yaml": f"resources: [object.json]\n{request.param}: [{folder}]"})
        [result] = built(workdir / "owner").values()
        return result

    return as_owner


POLICY = {"apiVersion": "nvidia.com/v1", "kind": "ClusterPolicy", "metadata": {"name": "gpu-cluster-policy"}}
TEAMS = """
    pools:
      a: {gpu: T4, gpusPerNode: 1, nodes: [n1], taints: [team=a:NoSchedule]}
      b: {gpu: T4, gpusPerNode: 1, nodes: [n2], taints: [team=b:NoSchedule, x.io/old:NoExecute]}
    ownedInGit: [clusterPolicy]
"""
A, B = ({"key": "team", "operator": "Equal", "value": value, "effect": "NoSchedule"} for value in "ab")
OLD = {"key": "x.io/old", "effect": "NoExecute"}


def exists(key):
    return {"key": key, "operator": "Exists"}


def test_a_real_cluster_policy_gains_only_what_is_planned(overlay, as_owner):
    overlay("""
        pools: {a: {gpu: A30, gpusPerNode: 1, nodes: [n1], mig: {1g.6gb: 3}, taints: [ours:NoSchedule]}}
        nvidia: {migStrategy: mixed}
        ownedInGit: [clusterPolicy]
    """)
    [policy] = documents(upstream("field/clusterpolicy-openshift.yaml").read_text())
    result = as_owner(policy)
    policy["spec"]["mig"]["strategy"] = "mixed"
    policy["spec"]["migManager"]["config"] = {"name": "gpugen-mig-config", "default": ""}
    policy["spec"]["daemonsets"]["tolerations"] = [exists("nvidia.com/gpu"), exists("ours")]
    assert result == policy


def test_the_owners_tolerations_stay_however_like_ours_they_look(overlay, as_owner):
    overlay("""
        pools: {a: {gpu: T4, gpusPerNode: 1, nodes: [n1], taints: [a.b:NoSchedule, "010:NoSchedule"]}}
        ownedInGit: [clusterPolicy]
    """)
    theirs = [{"key": key, "value": "v"} for key in ("a-b", "a.b.c", "x/a.b")]
    result = as_owner(POLICY | {"spec": {"daemonsets": {"tolerations": theirs}}})
    assert result["spec"]["daemonsets"]["tolerations"] == [*theirs, *map(exists, ["nvidia.com/gpu", "010", "a.b"])]
    assert as_owner(result) == result


@pytest.mark.parametrize("theirs", [[], ["monitoring-plugin", "console-plugin-nvidia-gpu-beta"]])
def test_the_owners_console_plugins_stay(overlay, as_owner, theirs):
    overlay("openshift: 4.20\npools: {}\nmonitoring: {dashboard: true}\nownedInGit: [console]")
    console = {"apiVersion": "operator.openshift.io/v1", "kind": "Console", "metadata": {"name": "cluster"}}
    result = as_owner(console | {"spec": {"plugins": theirs} if theirs else {}})
    assert result["spec"] == {"plugins": [*theirs, "console-plugin-nvidia-gpu"]}
    assert as_owner(result) == result


def test_a_device_config(overlay, as_owner):
    overlay("""
        pools: {a: {gpu: MI300X, gpusPerNode: 8, nodes: [n1], partition: CPX/NPS4, taints: [ours:NoSchedule]}}
        ownedInGit: [deviceConfig]
    """)
    metadata = {"name": "default", "namespace": "openshift-amd-gpu"}
    spec = {"driver": {"enable": False, "tolerations": [exists("theirs")]}}
    result = as_owner({"apiVersion": "amd.com/v1alpha1", "kind": "DeviceConfig", "metadata": metadata, "spec": spec})
    assert result["metadata"] == metadata
    assert result["spec"]["driver"] == {"enable": False, "tolerations": [exists("theirs"), exists("ours")]}
    assert result["spec"]["configManager"]["config"] == {"name": "gpugen-dcm-config"}


def test_with_nothing_to_change_the_owners_build_still_works(overlay, as_owner):
    overlay("pools: {}\nownedInGit: [console]")
    console = {"apiVersion": "operator.openshift.io/v1", "kind": "Console", "metadata": {"name": "cluster"}}
    assert as_owner(console) == console


@pytest.mark.parametrize(
    ("theirs", "added"),
    [
        ([A, B, OLD], []),
        ([{"operator": "Exists"}], []),
        ([{"operator": "Exists", "effect": "NoSchedule"}, {"key": "x.io/old", "operator": "", "value": ""}], []),
        ([exists("team"), exists("x.io/old")], []),
        ([A, OLD, exists("nvidia.com/gpu")], ["team"]),
        ([A, B | {"effect": "NoExecute"}, OLD], ["nvidia.com/gpu", "team"]),
        ([A, B, OLD | {"tolerationSeconds": 60}], ["nvidia.com/gpu", "x.io/old"]),
        ([{"key": "team"}, OLD | {"value": "v"}], ["nvidia.com/gpu", "team", "x.io/old"]),
        ([], ["nvidia.com/gpu", "team", "x.io/old"]),
    ],
)
def test_only_what_is_missing_is_added_and_the_agent_agrees(overlay, as_owner, theirs, added):
    patch = Patch.from_json(overlay(TEAMS).json("patches/clusterpolicy.json"))
    policy = POLICY | {"spec": {"daemonsets": {"tolerations": theirs}}}

    result = as_owner(policy)

    assert result == POLICY | {"spec": {"daemonsets": {"tolerations": [*theirs, *map(exists, added)]}}}
    assert (bool(patch.missing(policy)), patch.missing(result)) == (bool(added), [])


@pytest.mark.parametrize(
    "patch",
    [
        POLICY | {"spec": {"daemonsets": {"tolerations": [A, OLD]}}},
        [{"op": "add", "path": "/spec/daemonsets/tolerations", "value": [A, OLD]}],
    ],
    ids=["merge", "json"],
)
def test_the_transformers_come_after_the_owners_patches(overlay, write, workdir, patch):
    overlay(TEAMS)
    kustomization = {
        "resources": ["policy.yaml"],
        "patches": [{"target": {"kind": "ClusterPolicy"}, "patch": json.dumps(patch)}],
        "transformers": ["../overlays/test/components/clusterpolicy/transformers"],
    }
    policy = json.dumps(POLICY | {"spec": {"daemonsets": {}}})
    write({"owner/policy.yaml": policy, "owner/kustomization.yaml": json.dumps(kustomization)})

    [result] = built(workdir / "owner").values()

    assert result["spec"]["daemonsets"]["tolerations"] == [A, OLD, exists("nvidia.com/gpu"), exists("team")]


@pytest.mark.parametrize("theirs", [None, "mirror.example.com/device-config-manager:v1"])
def test_an_image_is_set_only_where_the_owner_has_none(overlay, as_owner, theirs):
    overlay("""
        pools: {a: {gpu: MI300X, gpusPerNode: 8, nodes: [n1], partition: CPX/NPS4}}
        amd: {configManagerImage: "example.com/ours:1"}
        ownedInGit: [deviceConfig]
    """)
    config = {"apiVersion": "amd.com/v1alpha1", "kind": "DeviceConfig", "metadata": {"name": "default"}}
    result = as_owner(config | {"spec": {"configManager": {"image": theirs}} if theirs else {}})
    assert result["spec"]["configManager"]["image"] == (theirs or "example.com/ours:1")


def test_one_kustomization_can_list_the_transformers_of_several_objects(overlay, write, workdir):
    overlay("""
        openshift: 4.20
        pools: {a: {gpu: T4, gpusPerNode: 1, nodes: [n1]}}
        monitoring: {dashboard: true}
        ownedInGit: [clusterPolicy, console]
    """)
    console = {"apiVersion": "operator.openshift.io/v1", "kind": "Console", "metadata": {"name": "cluster"}, "spec": {}}
    folders = [f"../overlays/test/components/{name}/transformers" for name in ("clusterpolicy", "console")]
    write({"owner/policy.json": json.dumps(POLICY | {"spec": {}}), "owner/console.json": json.dumps(console)})
    write({"owner/kustomization.yaml": f"resources: [policy.json, console.json]\ntransformers: {folders}"})

    result = built(workdir / "owner")

    assert result["Console", "cluster"]["spec"]["plugins"] == ["console-plugin-nvidia-gpu"]
    assert result["ClusterPolicy", "gpu-cluster-policy"]["spec"]["dcgmExporter"]["serviceMonitor"] == {"enabled": True}

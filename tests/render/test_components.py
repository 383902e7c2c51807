"""The Components of `ownedInGit`, built the way their objects' owners would."""

import json

import pytest

from tests.harness.tools import upstream
from tests.overlay import built, documents


@pytest.fixture
def as_owner(write, workdir):
    def as_owner(manifest):
        component = f"../overlays/test/components/{manifest['kind'].lower()}"
        write({"owner/object.json": json.dumps(manifest)})
        write({"owner/kustomization.yaml": f"resources: [object.json]\ncomponents: [{component}]"})
        [result] = built(workdir / "owner").values()
        return result

    return as_owner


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
    theirs = [{"key": key, "value": "v"} for key in ("a-b", "a.b.c", "x/a.b")] + [{"operator": "Exists"}]
    policy = {"apiVersion": "nvidia.com/v1", "kind": "ClusterPolicy", "metadata": {"name": "gpu-cluster-policy"}}
    result = as_owner(policy | {"spec": {"daemonsets": {"tolerations": theirs}}})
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

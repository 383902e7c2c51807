"""The real Helm installs and upgrades the operator's release with gpugen's values."""

import json
from pathlib import Path

import pytest

from tests.harness import tools
from tests.harness.simulators import nvidia

pytestmark = [pytest.mark.cluster, pytest.mark.slow]

CHART = Path(tools.__file__).with_name("gpu-operator")
THEIRS = [*nvidia.DEFAULT_TOLERATIONS, {"key": "team", "operator": "Exists"}]
NVIDIA = {"namespace": nvidia.NAMESPACE, "helm": {"tolerations": THEIRS}}


def inventory(of_nvidia, **keys):
    pool = {"gpu": "A100-80GB", "gpusPerNode": 1, "selector": {"site": "lab"}, **keys}
    rollout = "rollout: {allowDriverRestart: true}"
    return f"pools: {json.dumps({'a': pool})}\nnvidia: {json.dumps(of_nvidia)}\n{rollout}"


@pytest.fixture
def helm(cluster, tmp_path, monkeypatch):
    """Installs or upgrades the release with the team's values, and then an overlay's."""
    cluster.api.delete("ClusterPolicy", "gpu-cluster-policy")
    for kind in ("CACHE", "CONFIG", "DATA"):
        monkeypatch.setenv(f"HELM_{kind}_HOME", str(tmp_path / "helm"))
    values = {"daemonsets": {"tolerations": THEIRS}, "devicePlugin": {"config": {"create": True, "name": "theirs"}}}
    (tmp_path / "theirs.yaml").write_text(json.dumps(values))

    def helm(overlay=None):
        files = [tmp_path / "theirs.yaml", *([overlay / "helm/nvidia.yaml"] if overlay else [])]
        options = f"--kubeconfig={cluster.kubeconfig}", f"--namespace={nvidia.NAMESPACE}"
        tools.run("helm", "upgrade", "--install", "gpu", CHART, *options, *(f"--values={file}" for file in files))
        return cluster.api.get("ClusterPolicy", "cluster-policy")

    return helm


def managers(policy):
    return {entry["manager"] for entry in policy["metadata"]["managedFields"]}


def writes_to_policy(cluster):
    return [request for request in cluster.writes if "clusterpolicies" in request.path]


def test_a_release_is_installed_and_twice_upgraded_with_no_write_by_the_agent(cluster, render, helm, gpugen):
    overlay = render(inventory(NVIDIA, taints=["team=a:NoSchedule"]))
    helm(overlay)
    cluster.add_nvidia_node("gpu-1", "A100-80GB", labels={"site": "lab"})
    assert cluster.argo.sync(overlay).code == 0

    mixed = NVIDIA | {"migStrategy": "mixed"}
    overlay = render(inventory(mixed, mig={"1g.10gb": 3}, taints=["team=a:NoSchedule", "new:NoSchedule"]))
    waiting = cluster.argo.sync(overlay, env={"GPUGEN_RUN_FOR": 0})
    waiting.assert_logged("OwnerUnsynced", 'migManager.config.name = "gpugen-mig-config"', "helm/nvidia.yaml")
    assert cluster.api.get("ConfigMap", "gpugen-mig-config", nvidia.NAMESPACE)["data"]  # before the values name it
    assert cluster.resources("gpu-1") == {"nvidia.com/gpu": 1}
    status = gpugen("status", "--kubeconfig", cluster.kubeconfig)
    assert status.exit_code == 1 and "migManager.config.name" in status.stdout

    policy = helm(overlay)
    assert cluster.argo.sync(overlay).code == 0
    assert cluster.resources("gpu-1") == {"nvidia.com/mig-1g.10gb": 3}
    added = {"key": "new", "operator": "Exists", "effect": "NoSchedule"}
    assert policy["spec"]["daemonsets"]["tolerations"] == [*THEIRS, added]

    overlay = render(inventory(mixed, mig={"1g.10gb": 3}, timeSlicing=2, taints=["team=a:NoSchedule"]))
    cluster.argo.sync(overlay, env={"GPUGEN_RUN_FOR": 0})
    policy = helm(overlay)
    assert cluster.argo.sync(overlay).code == 0
    assert cluster.resources("gpu-1") == {"nvidia.com/mig-1g.10gb": 6}
    assert policy["spec"]["daemonsets"]["tolerations"] == THEIRS

    assert (managers(policy), writes_to_policy(cluster)) == ({"helm"}, [])
    assert gpugen("status", "--kubeconfig", cluster.kubeconfig).exit_code == 0
    verified = gpugen("verify", overlay.parents[1] / "inventories/test.yaml", "--kubeconfig", cluster.kubeconfig)
    assert verified.exit_code == 0, verified.stdout


def test_fields_that_an_earlier_agent_set_are_handed_over(cluster, render, helm):
    helm()
    record = {"version": 1, "fields": {"migManager.config.name": {"before": None, "value": "gpugen-mig-config"}}}
    edit = {
        "metadata": {"annotations": {"gpugen/owned": json.dumps(record)}},
        "spec": {"mig": {"strategy": "mixed"}, "migManager": {"config": {"name": "gpugen-mig-config", "default": ""}}},
    }
    before = cluster.api.patch("ClusterPolicy", "cluster-policy", edit, fieldManager="gpugen")
    with pytest.raises(RuntimeError, match="conflict"):
        helm()
    overlay = render(inventory(NVIDIA | {"migStrategy": "mixed"}, mig={"1g.10gb": 3}))

    assert cluster.argo.sync(overlay).code == 0

    after = cluster.api.get("ClusterPolicy", "cluster-policy")
    assert (after["spec"], managers(after)) == (before["spec"], {"helm"})
    assert "gpugen/owned" not in after["metadata"]["annotations"]
    assert helm(overlay)["spec"] == before["spec"]
    later = render(inventory(NVIDIA | {"migStrategy": "single"}, mig={"1g.10gb": 3}))
    assert helm(later)["spec"]["mig"] == {"strategy": "single"}
    assert len(writes_to_policy(cluster)) == 1

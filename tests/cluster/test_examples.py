"""The example inventories, from `gpugen build` to pods on the right nodes."""

import json
import shutil
from pathlib import Path

import pytest

from tests.harness import seed
from tests.harness.objects import load_all, manifest

pytestmark = pytest.mark.cluster

EXAMPLES = Path(__file__).parents[2] / "inventories"
FOREIGN_TOLERATION = {"key": "maintenance", "operator": "Exists"}


@pytest.fixture
def build(gpugen):
    shutil.copytree(EXAMPLES, "inventories")

    def build(name):
        assert gpugen("render").exit_code == 0
        built = gpugen("build", name)
        assert built.exit_code == 0, built.stderr
        return load_all(built.stdout)

    return build


def test_prod_from_inventory_to_scheduled_pods(cluster, cloud_pak, build):
    inventory = Path("inventories/prod.yaml")
    inventory.write_text(inventory.read_text().replace("https://cpd.apps.prod.example.com", cloud_pak.url))
    notebooks = [f"gpu-0{n}.prod.example.com" for n in range(1, 5)]
    training, tuning = ["dgx-1.prod.example.com", "dgx-2.prod.example.com"], ["dgx-3.prod.example.com"]
    for name in notebooks:
        cluster.add_nvidia_node(name, "A100-80GB", 4, labels={"rack": "a"}, taints=["backup=yes:PreferNoSchedule"])
    for name in training + tuning:
        cluster.add_nvidia_node(name, "H100-80GB", 8)
    cluster.edit_cluster_policy({"daemonsets": {"tolerations": [FOREIGN_TOLERATION]}})
    cluster.api.apply(manifest("Namespace", "gpugen"), "admin")
    cluster.api.create(cloud_pak.secret())
    manifests = build("prod")

    outcome = cluster.argo.sync(manifests)

    assert outcome.code == 0, outcome.log
    assert [cluster.resources(name) for name in notebooks] == [{"nvidia.com/gpu": 28}] * 4
    assert cluster.labels(notebooks[0]).items() >= {"rack": "a", "nvidia.com/mig.config": "all-1g.10gb"}.items()
    assert cluster.taints(notebooks[0]) == ["backup=yes:PreferNoSchedule"]
    assert cluster.taints(tuning[0]) == ["whole-gpu:NoSchedule"]
    assert sorted(cluster.watcher.cordoned) == sorted(notebooks + training)
    policy = cluster.api.get("ClusterPolicy", "gpu-cluster-policy")["spec"]
    ours = {"key": "whole-gpu", "operator": "Exists", "effect": "NoSchedule"}
    assert policy["daemonsets"]["tolerations"] == [FOREIGN_TOLERATION, ours]
    metrics = cluster.api.get("ConfigMap", policy["dcgmExporter"]["config"]["name"], "nvidia-gpu-operator")
    assert "DCGM_FI_DEV_FB_TOTAL, gauge" in metrics["data"]["dcgm-metrics.csv"]
    plugins = cluster.api.get("Console", "cluster")["spec"]["plugins"]
    assert plugins == [*seed.CONSOLE_PLUGINS, "console-plugin-nvidia-gpu"]
    settings = cluster.api.get("ConfigMap", seed.SCHEDULER, seed.SCHEDULER_NAMESPACE)["data"]["scheduler.yaml"]
    assert settings == seed.SCHEDULER_SETTINGS.replace("LessCPURequest", "MoreGPURequest")
    assert cluster.api.get("Deployment", seed.SCHEDULER, seed.SCHEDULER_NAMESPACE)["metadata"]["generation"] == 2

    uploads = len(cloud_pak.writes)
    again = cluster.argo.sync(manifests)
    assert (again.code, again.writes, len(cloud_pak.writes)) == (0, [], uploads)

    cluster.settle()
    pools = {"jupyter-mig-small": notebooks, "jupyter-mig-large": training, "jupyter-whole-gpu": tuning}
    for runtime, nodes in pools.items():
        uploaded = cloud_pak.definition(runtime)["entity"]["launch_configuration"]
        rendered = json.loads(Path(f"overlays/prod/runtimes/{runtime}.json").read_text())
        assert (
            uploaded["nodeAffinity"] == rendered.get("entity", {}).get("launch_configuration", rendered)["nodeAffinity"]
        )
        spec = {"affinity": {"nodeAffinity": uploaded["nodeAffinity"]}, "tolerations": uploaded["tolerations"]}
        whole_node = cluster.resources(nodes[0])["nvidia.com/gpu"]
        for n in range(len(nodes)):
            cluster.add_gpu_pod(f"{runtime}-{n}", count=whole_node, **spec)
        assert sorted(cluster.placement(f"{runtime}-{n}") for n in range(len(nodes))) == nodes
        cluster.add_gpu_pod(f"{runtime}-extra", **spec)
        assert cluster.placement(f"{runtime}-extra") is None
        for n in range(len(nodes)):  # so that the next runtime's extra pod has room everywhere but in its pool
            cluster.finish_pod(f"{runtime}-{n}")


def test_lab_with_both_vendors(cluster, build):
    for name in ("hgx-1", "hgx-2"):
        cluster.add_nvidia_node(name, "H100-80GB", 8)
    for name in ("a100-1", "a100-2", "a100-3"):
        cluster.add_nvidia_node(name, "A100-40GB", 2)
    for name in ("mi300x-1", "mi300x-2"):
        cluster.add_amd_node(name)
    cluster.watcher.max_unavailable = 2
    manifests = build("lab")

    outcome = cluster.argo.sync(manifests)

    assert outcome.code == 0, outcome.log
    assert cluster.resources("hgx-1") == {
        "nvidia.com/gpu": 4,
        "nvidia.com/mig-1g.10gb": 4,
        "nvidia.com/mig-2g.20gb": 2,
        "nvidia.com/mig-3g.40gb": 4,
        "nvidia.com/mig-4g.40gb": 2,
    }
    assert cluster.resources("a100-3") == {"nvidia.com/mig-3g.20gb": 8}
    assert cluster.resources("mi300x-2") == {"amd.com/gpu": 64}
    assert cluster.taints("mi300x-2") == ["amd.com/gpu:NoSchedule"]
    assert cluster.api.get("ClusterPolicy", "gpu-cluster-policy")["spec"]["migManager"]["config"] == {
        "name": "gpugen-mig-config",
        "default": "",
    }
    settings = cluster.api.get("ConfigMap", seed.SCHEDULER, seed.SCHEDULER_NAMESPACE)["data"]["scheduler.yaml"]
    assert "nodePreference: MoreGPURequest\nexampleQueues:" in settings
    assert cluster.argo.sync(manifests).writes == []
    assert cluster.api.get("Deployment", seed.SCHEDULER, seed.SCHEDULER_NAMESPACE)["metadata"]["generation"] == 2


def test_the_other_overlays_pass_strict_validation(cluster, build):
    cluster.api.apply(manifest("Namespace", "gpu-operator"), "admin")
    for name in ("classroom", "edge", "argocd"):
        cluster.argo.apply(build(name))

    applications = cluster.api.list("Application", "openshift-gitops")
    project = cluster.api.get("AppProject", "gpugen", "openshift-gitops")["spec"]
    assert [app["spec"]["source"]["path"] for app in applications] == [
        f"overlays/{name}" for name in ("classroom", "edge", "lab", "prod", "university")
    ]
    allowed = {entry["kind"] for entry in project["clusterResourceWhitelist"] + project["namespaceResourceWhitelist"]}
    assert {obj["kind"] for name in ("prod", "lab", "university") for obj in build(name)} <= allowed
    assert "Node" not in allowed
    servers = {destination["server"] for destination in project["destinations"]}
    assert {app["spec"]["destination"]["server"] for app in applications} == servers

"""The ClusterPolicy, the Console and the scheduler: edited beside what others wrote, and restored afterwards."""

import json

import pytest

from tests.harness import argocd, seed
from tests.harness.api import typed
from tests.harness.objects import dig

pytestmark = pytest.mark.cluster

PLUGIN = "console-plugin-nvidia-gpu"
EVERY_SECTION = """
    openshift: 4.20
    pools: {}
    scheduler: {}
    monitoring: {dashboard: true}
"""


def policy(cluster):
    return cluster.api.get("ClusterPolicy", "gpu-cluster-policy")


def plugins(cluster):
    return cluster.api.get("Console", "cluster")["spec"]["plugins"]


def settings(cluster):
    return cluster.api.get("ConfigMap", seed.SCHEDULER, seed.SCHEDULER_NAMESPACE)["data"]["scheduler.yaml"]


def set_settings(cluster, text):
    cluster.api.patch("ConfigMap", seed.SCHEDULER, {"data": {"scheduler.yaml": text}}, seed.SCHEDULER_NAMESPACE)


def restarts(cluster):
    return cluster.api.get("Deployment", seed.SCHEDULER, seed.SCHEDULER_NAMESPACE)["metadata"]["generation"] - 1


def test_removed_sections_are_undone(cluster, merge):
    before = policy(cluster)["spec"]
    merge(EVERY_SECTION)
    cluster.api.patch("Console", "cluster", {"spec": {"plugins": [*plugins(cluster), "added-later"]}})
    set_settings(cluster, settings(cluster) + "addedLater: 1\n")

    merge("pools: {}")

    assert policy(cluster)["spec"] == before
    assert "gpugen/owned" not in dig(policy(cluster), "metadata", "annotations", default={})
    assert plugins(cluster) == [*seed.CONSOLE_PLUGINS, "added-later"]
    assert settings(cluster) == seed.SCHEDULER_SETTINGS + "addedLater: 1\n"
    assert restarts(cluster) == 2
    assert {"Role", "Deployment", "ConsolePlugin"} <= {kind for kind, *_ in cluster.argo.pruned}
    assert not cluster.api.get("ConfigMap", "gpugen-state", "gpugen").get("data")
    assert merge("pools: {}").writes == []


def test_what_was_there_already_or_was_changed_since_stays(cluster, merge):
    cluster.api.patch("Console", "cluster", {"spec": {"plugins": [PLUGIN]}})
    packed = seed.SCHEDULER_SETTINGS.replace("LessCPURequest", "MoreGPURequest")
    set_settings(cluster, packed)
    merge(EVERY_SECTION)
    cluster.edit_cluster_policy({"dcgmExporter": {"config": {"name": "someone-elses"}}})

    merge("pools: {}")

    assert plugins(cluster) == [PLUGIN]
    assert (settings(cluster), restarts(cluster)) == (packed, 0)
    assert policy(cluster)["spec"]["dcgmExporter"]["config"]["name"] == "someone-elses"


def test_an_edit_of_the_metrics_reaches_the_exporter_under_a_new_name(cluster, merge):
    merge("pools: {}\nmonitoring: {metrics: [DCGM_FI_DEV_FB_TOTAL]}")
    first = policy(cluster)["spec"]["dcgmExporter"]["config"]["name"]

    merge("pools: {}\nmonitoring: {metrics: [DCGM_FI_PROF_SM_ACTIVE]}")

    second = policy(cluster)["spec"]["dcgmExporter"]["config"]["name"]
    csv = cluster.api.get("ConfigMap", second, "nvidia-gpu-operator")["data"]["dcgm-metrics.csv"]
    assert "DCGM_FI_PROF_SM_ACTIVE" in csv
    assert cluster.api.find("ConfigMap", first, "nvidia-gpu-operator"), "an exporter may still mount it"


def test_the_scheduler_restarts_once_for_each_edit(cluster, merge):
    merge("pools: {}\nscheduler: {}")
    set_settings(cluster, settings(cluster) + "unrelated: true\n")
    assert cluster.argo.agent().run().writes == []
    assert restarts(cluster) == 1

    set_settings(cluster, seed.SCHEDULER_SETTINGS)  # as IBM's operator might
    assert cluster.argo.agent().run().code == 0

    assert "nodePreference: MoreGPURequest\n" in settings(cluster)
    assert restarts(cluster) == 2


@pytest.mark.parametrize(
    ("inventory", "code", "fact"),
    [
        ("scheduler: {}", "SchedulerAmbiguous", "nodePreference"),
        ("scheduler: {namespace: default}", "SchedulerMissing", "namespace default"),
        ("nvidia: {clusterPolicy: other, migStrategy: mixed}", "ObjectMissing", "ClusterPolicy other"),
    ],
)
def test_a_doubt_stops_the_run_before_its_first_write(cluster, merge, inventory, code, fact):
    cluster.add_nvidia_node("t4", "T4")
    set_settings(cluster, "nodePreference: A\nnodePreference: B\n")

    outcome = merge("pools: {a: {gpu: T4, gpusPerNode: 1, nodes: [t4]}}\n" + inventory, code=1)

    outcome.assert_logged(code, fact)
    assert outcome.writes == []


def test_objects_owned_in_git_are_waited_for_and_never_written(cluster, render, tmp_path):
    cluster.add_nvidia_node("gpu-1", "A100-80GB")
    cluster.add_amd_node("amd-1")
    overlay = render("""
        openshift: 4.20
        pools:
          sliced: {gpu: A100-80GB, gpusPerNode: 1, nodes: [gpu-1], mig: {1g.10gb: 3}, taints: ["gpu=mig:NoSchedule"]}
          amd: {gpu: MI300X, gpusPerNode: 8, nodes: [amd-1], partition: CPX/NPS4, taints: ["amd:NoSchedule"]}
        monitoring: {dashboard: true}
        ownedInGit: [clusterPolicy, deviceConfig, console]
    """)
    cluster.argo.apply(overlay)

    impatient = cluster.argo.agent().run(env={"GPUGEN_RUN_FOR": 0})
    assert impatient.code == 1
    lacking = 'spec.migManager.config.name = "gpugen-mig-config"'
    impatient.assert_logged("OwnerUnsynced", lacking, "components/clusterpolicy")
    assert "gpugen/pool" not in cluster.labels("gpu-1")

    theirs = {"key": "my.com/gpu", "operator": "Exists"}
    owned = [typed(obj) for obj in seed.everything() if obj["kind"] in ("ClusterPolicy", "DeviceConfig", "Console")]
    owned[0]["spec"]["daemonsets"]["tolerations"] = [theirs]
    (tmp_path / "owner").mkdir()
    (tmp_path / "owner/objects.yaml").write_text("\n---\n".join(map(json.dumps, owned)))
    components = [f"../overlays/test/components/{name}" for name in ("clusterpolicy", "deviceconfig", "console")]
    (tmp_path / "owner/kustomization.yaml").write_text(
        json.dumps({"resources": ["objects.yaml"], "components": components})
    )
    built = argocd.build(tmp_path / "owner")
    for obj in built:
        cluster.api.apply(obj, "the-owner")
    outcome = cluster.argo.agent().run()

    assert outcome.code == 0, outcome.log
    assert (cluster.resources("gpu-1"), cluster.resources("amd-1")) == ({"nvidia.com/gpu": 3}, {"amd.com/gpu": 64})
    assert policy(cluster)["spec"]["daemonsets"]["tolerations"][0] == theirs
    assert plugins(cluster) == [*seed.CONSOLE_PLUGINS, PLUGIN]
    assert [write for write in cluster.writes if write.path.startswith("/apis/")] == []

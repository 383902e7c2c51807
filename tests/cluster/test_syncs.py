"""Nothing that an overlay holds may stop Argo CD from syncing a cure or a revert."""

import pytest

from tests.harness import ApiError, seed
from tests.harness.api import KINDS
from tests.harness.argocd import SyncFailed, SyncStuck
from tests.harness.objects import manifest
from tests.harness.release import Release

pytestmark = pytest.mark.cluster

NVIDIA, PLUGIN = "nvidia-gpu-operator", "console-plugin-nvidia-gpu"
SECTIONS = """
    openshift: 4.20
    pools: {}
    scheduler: {}
    monitoring: {dashboard: true}
"""
EMPTY = "openshift: 4.20\npools: {}"


def degrade(cluster, deployment="gpugen-agent", namespace="gpugen"):
    condition = {"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"}
    cluster.api.patch_status("Deployment", deployment, {"conditions": [condition]}, namespace)


def scheduler_settings(cluster):
    return cluster.api.get("ConfigMap", seed.SCHEDULER, seed.SCHEDULER_NAMESPACE)["data"]["scheduler.yaml"]


def test_a_revert_syncs_whatever_is_degraded_and_deleting_the_application_clears_up(cluster, render):
    argo = cluster.argo
    assert argo.auto_sync(render(SECTIONS)).code == 0
    assert argo.auto_sync(render(SECTIONS)) is None
    degrade(cluster)
    degrade(cluster, PLUGIN, NVIDIA)

    assert argo.auto_sync(render(SECTIONS.replace("true", "true, metrics: [DCGM_FI_DEV_FAN_SPEED]"))).code == 0
    assert argo.auto_sync(render(EMPTY)).code == 0

    assert (argo.out_of_sync(), argo.warnings) == ([], [])
    kinds = [kind for kind, *_ in argo.pruned]
    assert set(kinds[-2:]) == {"Role", "RoleBinding"}, "Argo CD needs the plugin's Role to delete the rest"
    assert set(kinds[:-2]) == {"Deployment", "Service", "ConsolePlugin"}

    argo.delete()
    left = [each["metadata"]["name"] for kind in ("Role", "ConfigMap", "Deployment") for each in cluster.api.list(kind)]
    assert [name for name in left if name.startswith("gpugen")] == []


def test_an_undo_is_still_possible_once_its_section_has_been_pruned(cluster, merge):
    merge(SECTIONS)
    merge(EMPTY, "--dry-run")
    assert scheduler_settings(cluster) != seed.SCHEDULER_SETTINGS
    metrics = cluster.cluster_policy()["dcgmExporter"]["config"]["name"]
    assert cluster.api.find("ConfigMap", metrics, NVIDIA), "the exporter still mounts it"

    cluster.argo.agent().start().finish()

    assert scheduler_settings(cluster) == seed.SCHEDULER_SETTINGS


def test_an_upgrade_replaces_the_prune_options_that_the_release_left(cluster, render, merge, tmp_path):
    cluster.argo.apply(Release(tmp_path / "released").render(SECTIONS))

    merge(SECTIONS)
    assert (cluster.argo.pruned, cluster.argo.out_of_sync()) == ([("CronJob", "gpugen-agent", "gpugen")], [])
    merge(EMPTY)

    assert cluster.argo.out_of_sync() == []


def config_map(name, wave=0, finalizers=(), **annotations):
    obj = manifest("ConfigMap", name, "default", data={"key": "value"})
    annotations = {"sync_wave": str(wave), **annotations}
    obj["metadata"]["annotations"] = {f"argocd.argoproj.io/{k.replace('_', '-')}": v for k, v in annotations.items()}
    obj["metadata"]["finalizers"] = list(finalizers)
    return obj


def test_the_played_argo_cd_sets_the_real_traps(cluster, render, monkeypatch):
    argo = cluster.argo
    argo.sync([config_map("first", -1), config_map("second"), config_map("third", 2)])
    argo.sync([])
    assert [name for _, name, _ in argo.pruned] == ["third", "second", "first"]

    # A kept object draws the prune of a later one ahead of what remains.
    kept = config_map("kept", sync_options="Prune=false", compare_options="IgnoreExtraneous")
    stays = config_map("stays", 1)
    argo.sync([kept, stays, config_map("held", 2, ["example.com/in-use"])])
    with pytest.raises(SyncStuck, match="held"):
        argo.sync([stays])
    cluster.api.patch("ConfigMap", "held", {"metadata": {"finalizers": None}}, "default")

    cluster.api.patch("ConfigMap", "stays", {"data": {"key": "edited"}}, "default")
    assert argo.self_heal() == []
    argo.sync([stays])
    cluster.api.delete("ConfigMap", "stays", "default")
    assert argo.self_heal() == [("ConfigMap", "stays", "default")]

    monkeypatch.setitem(KINDS, "Absent", ("example.com/v1", "absents"))
    absent = config_map("absent", 2) | {"kind": "Absent"}
    with pytest.raises(SyncFailed, match="Absent"):
        argo.sync([config_map("early"), absent])
    assert not cluster.api.find("ConfigMap", "early", "default")
    absent["metadata"]["annotations"]["argocd.argoproj.io/sync-options"] = "SkipDryRunOnMissingResource=true"
    with pytest.raises(ApiError, match="404"):
        argo.sync([config_map("early"), absent])
    assert cluster.api.find("ConfigMap", "early", "default")

    argo.apply(render("pools: {}"))
    overlay = argo.manifests
    argo.apply([config_map("late", sync_options="PruneLast=true")])
    degrade(cluster)
    with pytest.raises(SyncFailed, match=r"gpugen-agent.*Degraded"):
        argo.sync(overlay)

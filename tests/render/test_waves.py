"""Rules that every object of every product must follow, so that none can hold up the agent or a revert."""

import shutil

import pytest

from tests.harness.tools import CHECKOUT
from tests.overlay import built

WITH_HEALTH = {"CronJob", "DaemonSet", "Deployment", "Job", "Pod", "PodDisruptionBudget", "StatefulSet"}
WITH_FINALIZERS = {"ClusterQueue", "ResourceFlavor"}


def annotation(obj, name, default=""):
    return obj["metadata"].get("annotations", {}).get(f"argocd.argoproj.io/{name}", default)


def wave(obj):
    return int(annotation(obj, "sync-wave", "0"))


def is_kept(obj):
    return "Prune=false" in annotation(obj, "sync-options") and annotation(obj, "compare-options") == "IgnoreExtraneous"


@pytest.fixture
def examples(workdir, gpugen):
    shutil.copytree(CHECKOUT / "inventories", workdir / "inventories")
    gpugen("render")
    return [built(workdir / "overlays" / path.stem) for path in (workdir / "inventories").glob("*.yaml")]


def test_no_object_of_the_examples_can_block_a_sync(examples):
    for objects in examples:
        hook = wave(objects.pop(("Job", "gpugen-sync")))
        for key, obj in objects.items():
            assert key[0] != "Lease", "Argo CD applies none, and warns for ever"
            assert wave(obj) <= hook + 1, f"{key} would make the sync wait for the CronJob's health"
            assert "PruneLast" not in annotation(obj, "sync-options"), f"{key} would add a wave after the CronJob's"
            assert wave(obj) > hook or key[0] not in WITH_HEALTH, f"the agent would wait for the health of {key}"
            assert "Prune=false" in annotation(obj, "sync-options") or key[0] not in WITH_FINALIZERS, key
            if key[0] in ("Role", "RoleBinding") and key[1].startswith("gpugen-agent"):
                assert is_kept(obj), f"the agent needs {key} in order to undo a section"


def test_what_the_cronjob_mounts_outlasts_a_sync_whose_hook_fails(overlay):
    objects = overlay("pools: {a: {gpu: T4, gpusPerNode: 1, nodes: ['gpu-[1-9000].example.com']}}").build()
    pod = objects["CronJob", "gpugen-agent"]["spec"]["jobTemplate"]["spec"]["template"]["spec"]
    mounted = {volume["configMap"]["name"] for volume in pod["volumes"]}
    assert "gpugen-members-1" in mounted
    assert [name for name in mounted if not is_kept(objects["ConfigMap", name])] == []

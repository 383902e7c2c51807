"""Rules that every object of every product must follow, so that none can hold up the agent or a revert."""

import shutil

import pytest

from gen.core.kube.taints import CORDON_TAINT, DCM_TAINT, HOLD_TAINT, NVIDIA_TAINT, Taint, untolerated
from gen.products import PRODUCTS
from gen.render import overlays, templates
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
        last = wave(objects["Deployment", "gpugen-agent"])
        for key, obj in objects.items():
            assert key[0] != "Lease", "Argo CD applies none, and warns for ever"
            assert wave(obj) <= last, f"{key} would make the sync wait for the agent's health"
            assert "PruneLast" not in annotation(obj, "sync-options"), f"{key} would add a wave after the agent's"
            assert wave(obj) == last or key[0] not in WITH_HEALTH, f"the agent would wait for the health of {key}"
            assert "Prune=false" in annotation(obj, "sync-options") or key[0] not in WITH_FINALIZERS, key
            is_kept_by_flux = (
                obj["metadata"].get("annotations", {}).get("kustomize.toolkit.fluxcd.io/prune") == "disabled"
            )
            assert is_kept_by_flux == is_kept(obj), key
            assert not annotation(obj, "hook"), f"only Argo CD would run {key} as a hook"
            if key[0] in ("Role", "RoleBinding") and key[1].startswith("gpugen-agent"):
                assert is_kept(obj), f"the agent needs {key} in order to undo a section"


def test_the_pod_is_replaced_for_a_new_desired_state_or_program_and_for_nothing_else(overlay, monkeypatch):
    def pod(pool, rest=""):
        objects = overlay(f"pools: {{a: {{gpu: T4, gpusPerNode: 1, {pool}}}}}\n{rest}").build()
        return objects["Deployment", "gpugen-agent"]["spec"]["template"]

    first = pod("nodes: [a]")
    assert pod("nodes: [a]", "quotas: {team: {pools: {a: 1}}}") == first
    assert pod("nodes: [b]") != first

    program = templates.sources()
    program["gpugen-core"]["decide.py"] += "# a later release\n"
    monkeypatch.setattr(overlays, "sources", lambda: program)
    assert pod("nodes: [a]") != first


def test_the_pod_that_brings_a_revert_can_start_on_a_lone_node_in_mid_change(overlay):
    objects = overlay("pools: {a: {gpu: T4, gpusPerNode: 1, nodes: [a], taints: ['team=a:NoSchedule']}}").build()
    tolerations = objects["Deployment", "gpugen-agent"]["spec"]["template"]["spec"]["tolerations"]
    own = [CORDON_TAINT, DCM_TAINT, HOLD_TAINT, Taint("team", "NoSchedule", "a")]
    assert untolerated(own, tolerations) == []


@pytest.mark.parametrize("taint", [NVIDIA_TAINT, Taint("amd.com/gpu", "NoSchedule", "present")], ids=str)
@pytest.mark.parametrize(
    ("pools", "can_start"),
    [
        ("a: {gpu: T4, gpusPerNode: 1, nodes: [a]}", True),
        ("", True),
        ("a: {gpu: T4, gpusPerNode: 1, selector: {k: v}}", False),
    ],
    ids=["its pool stays", "its pool goes", "an autoscaler might start a GPU node for it"],
)
def test_the_pod_that_is_to_undo_a_vendors_taint_can_start_on_a_lone_node(overlay, taint, pools, can_start):
    objects = overlay(f"pools: {{{pools}}}").build()
    tolerations = objects["Deployment", "gpugen-agent"]["spec"]["template"]["spec"]["tolerations"]
    assert taint.tolerated_by(tolerations) == can_start


def test_the_pod_that_is_to_remove_a_taint_can_start_on_a_lone_node_that_has_it(overlay):
    objects = overlay("pools: {a: {gpu: T4, gpusPerNode: 1, nodes: [a], remove: {taints: ['old:NoSchedule']}}}").build()
    tolerations = objects["Deployment", "gpugen-agent"]["spec"]["template"]["spec"]["tolerations"]
    assert untolerated([Taint("old", "NoSchedule", "a")], tolerations) == []


def test_status_is_told_of_every_object_that_verify_compares(examples):
    kinds = {kind.name for product in PRODUCTS for kind in product.managed}
    for objects in examples:
        listed = objects["Deployment", "gpugen-agent"]["metadata"]["annotations"].get("gpugen/objects", "")
        names = {(kind, name.rpartition("/")[2]) for kind, name in map(str.split, listed.splitlines())}
        assert names == {key for key in objects if key[0] in kinds}

import shutil

from tests.harness.tools import CHECKOUT
from tests.overlay import Overlay, built


def test_an_application(overlay, workdir, snapshot):
    overlay("pools: {}\nargocd: {repoURL: git@example.com:gpus.git, revision: 1.10, path: /infra/overlays/}")
    application = built(workdir / "overlays/argocd")["Application", "gpugen-test"]
    source = {"repoURL": "git@example.com:gpus.git", "targetRevision": "1.10", "path": "infra/overlays/test"}
    assert (application["metadata"]["namespace"], application["spec"]["source"]) == ("argocd", source)
    assert Overlay(workdir / "overlays/argocd").text("applications/test.yaml") == snapshot


def test_the_project_admits_all_that_the_examples_build_and_nothing_that_others_own(workdir, gpugen):
    shutil.copytree(CHECKOUT / "inventories", workdir / "inventories")
    gpugen("render")
    project = built(workdir / "overlays/argocd")["AppProject", "gpugen"]["spec"]
    admitted = {each["kind"] for each in project["clusterResourceWhitelist"] + project["namespaceResourceWhitelist"]}
    assert {kind for name in ("prod", "lab") for kind, _ in built(workdir / "overlays" / name)} <= admitted
    assert admitted.isdisjoint({"Node", "Console", "ClusterPolicy", "DeviceConfig", "Secret"})


def test_a_cluster_with_an_application_needs_a_name_fit_for_one(write, findings):
    write({"inventories/Prod_EU.yaml": "version: 1\npools: {}"})
    assert findings() == []
    write({"inventories/Prod_EU.yaml": "version: 1\npools: {}\nargocd: {repoURL: r}"})
    assert [(finding.rule, finding.line) for finding in findings()] == [("invalid-name", 3)]

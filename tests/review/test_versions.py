"""Which gpugen rendered the overlays: what `render` records, and what `plan` says of an upgrade."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import gen
from gen.model.hardware import mig
from gen.text import versions
from tests.harness.release import COMMITS, Release

POOLS = "pools: {p: {gpu: A100-80GB, gpusPerNode: 2, nodes: [n1, n2], mig: {1g.10gb: 3}}}\n"
LISTING = Path("overlays/base/.gpugen")
NOW = versions.short()


def git(*args):
    identity = ["-c", "user.name=Ada", "-c", "user.email=ada@example.com"]
    return subprocess.run(["git", *identity, *args], check=True, capture_output=True, text=True).stdout


@pytest.fixture
def commit(workdir, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    git("init")

    def commit():
        git("add", "inventories", "overlays")
        git("commit", "--message", "Describe the GPUs")

    return commit


@pytest.fixture(params=COMMITS)
def version(request):
    return request.param


@pytest.fixture
def release(version, tmp_path_factory):
    return Release(tmp_path_factory.mktemp("release") / "source", version)


def files():
    return {path: path.read_text() for path in Path("overlays").rglob("*") if path.is_file()}


def pretend(version):
    """Make the overlays those of another release that rendered the same otherwise."""
    for path, text in files().items():
        path.write_text(text.replace(gen.__version__, version))


def changes(gpugen):
    return [
        (each["kind"], each["summary"]) for each in json.loads(gpugen("plan", "--format", "json").stdout)["changes"]
    ]


def upgrade_details(gpugen):
    found = json.loads(gpugen("plan", "--format", "json").stdout)["changes"]
    return next(change["details"] for change in found if change["summary"].startswith("gpugen "))


def test_only_the_base_holds_the_version_and_it_reaches_the_cluster(overlay, gpugen):
    overlay(POOLS)
    holders = {path.as_posix() for path, text in files().items() if gen.__version__ in text}
    assert holders == {"overlays/base/.gpugen", "overlays/base/kustomization.yaml"}
    program = re.findall(r"gpugen/version: (.*)\n(?:.*\n){1,3}?  name: (.*)", gpugen("build", "test").stdout)
    assert (gen.__version__, "gpugen-agent") in program


def test_an_upgrade_from_a_release_is_one_change_that_drains_nothing(release, version, inventory, commit, gpugen):
    shutil.copytree(release.render(POOLS).parent, "overlays")
    inventory(POOLS)
    commit()
    assert changes(gpugen) == [("other", f"gpugen {version} -> {NOW}: drains nothing")]
    comment = gpugen("plan", "--format", "markdown").stdout
    assert "import argparse" not in comment
    gpugen("render")
    is_another_agent = "overlays/base/agent.yaml" in git("diff", "--name-only")
    assert ("The agent's program differs" in comment) == is_another_agent

    inventory(POOLS.replace("1g.10gb", "2g.20gb"))
    assert [kind for kind, _ in changes(gpugen)] == ["disruptive", "other"]
    assert ("other", f"gpugen {version} -> {NOW}: drains nothing") in changes(gpugen)


@pytest.mark.parametrize("version", ["0.2"])
def test_an_upgrade_names_the_objects_and_rights_that_change(release, inventory, commit, gpugen):
    text = """
openshift: 4.20
pools: {p: {gpu: A100-80GB, gpusPerNode: 1, mig: all-1g.10gb, machineSets: [east], autoscale: {min: 1, max: 4}}}
kueue: {queues: {team: {namespaces: [team], pools: {p: 7}}}}
"""
    shutil.copytree(release.render(text).parent, "overlays")
    inventory(text)
    commit()
    assert upgrade_details(gpugen)[2:] == [
        "Creates ClusterRole gpugen-agent-queues; ClusterRoleBinding gpugen-agent-queues; Deployment gpugen-agent; "
        "MachineAutoscaler gpugen-east.",
        "Rewrites ClusterRole gpugen-agent; ResourceFlavor gpugen-p; Role gpugen-agent.",
        "Removes CronJob gpugen-agent; Job gpugen-sync; MachineAutoscaler east. "
        "Delete any that the sync does not prune.",
        "ClusterRole gpugen-agent may now list daemonsets and persistentvolumeclaims; get deviceconfigs.",
        "ClusterRole gpugen-agent-queues may now get, list and patch clusterqueues.",
    ]


@pytest.mark.parametrize(
    ("file", "now", "earlier", "said"),
    [
        ("kueue/priorities.yaml", "value: 1234", "value: 1", ["Rewrites WorkloadPriorityClass urgent."]),
        ("dcgm-metrics.yaml", "DCGM_FI_DEV_FB_TOTAL, gauge", "DCGM_FI_DEV_FB_TOTAL, counter", ["Rewrites ConfigMap"]),
        ("agent.yaml", "resources: [nodes]", "resources: [nodes, secrets]", ["Rewrites ClusterRole gpugen-agent."]),
        ("agent.yaml", "kustomize.toolkit.fluxcd.io/prune", "example.com/prune", []),
    ],
    ids=["value", "data", "rules", "annotation"],
)
def test_an_upgrade_rewrites_an_object_whose_body_changes(overlay, write, commit, gpugen, file, now, earlier, said):
    overlay(POOLS + "kueue: {priorities: {urgent: 1234}}\nmonitoring: {metrics: [DCGM_FI_DEV_FB_TOTAL]}")
    pretend("0.1.5")
    path = Path("overlays/test", file)
    assert now in path.read_text()
    write({str(path): path.read_text().replace(now, earlier)})
    commit()
    details = upgrade_details(gpugen)[2:]
    assert len(details) == len(said) and all(map(str.startswith, details, said))


@pytest.mark.parametrize("text", ["", "{", "[]", "rules: 1"])
def test_an_upgrade_says_when_it_cannot_read_the_objects(overlay, write, commit, gpugen, text):
    overlay(POOLS)
    pretend("0.1.5")
    write({"overlays/test/agent.yaml": text})
    commit()
    assert upgrade_details(gpugen)[-1] == "The objects of test were not compared, as its overlay cannot be read."


def test_an_upgrade_that_would_drain_says_so(overlay, commit, gpugen, monkeypatch):
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(mig, "derived_name", lambda summary, content: "old-name")
        overlay(POOLS)
    pretend("0.1.5")
    commit()
    assert ("attention", f"gpugen 0.1.5 -> {NOW}: disrupts test") in changes(gpugen)


def test_a_hand_edit_is_no_upgrade(overlay, write, commit, gpugen):
    overlay(POOLS)
    write({"overlays/base/agent.yaml": "# edited\n"})
    commit()
    assert changes(gpugen) == [("attention", "Overlays change where the inventory does not: the agent's program")]


@pytest.mark.parametrize("arguments", [[], ["--check"], ["inventories/test.yaml"]])
def test_an_older_gpugen_does_not_render_over_a_newer_one(overlay, inventory, gpugen, arguments):
    overlay(POOLS)
    pretend("0.10.0")
    inventory(POOLS + "keyOfTheFuture: 1")
    before = files()
    result = gpugen("render", *arguments)
    assert result.exit_code == 1
    assert f"gpugen 0.10 rendered overlays, and this is {NOW}. Upgrade it." in result.stderr
    assert files() == before


def test_a_downgrade_needs_attention_and_can_be_made_on_purpose(overlay, commit, gpugen):
    overlay(POOLS)
    ours = files()
    pretend("9.0.0")
    commit()
    assert changes(gpugen) == [("attention", f"gpugen 9.0 -> {NOW}: drains nothing")]
    LISTING.write_text(re.sub("needs:.*\n", "", LISTING.read_text()))
    assert gpugen("render").exit_code == 0
    assert files() == ours


def test_a_release_stops_at_these_overlays_too(release, version, overlay, workdir):
    overlay(POOLS)
    before = files()
    done = release.run("render", workdir / "inventories", "-o", workdir / "overlays")
    assert done.returncode == 1
    refusals = {"0.1": f"needs: gpugen {gen.__version__} or later", "0.2": f"gpugen {NOW} rendered"}
    assert refusals[version] in done.stderr
    assert files() == before


def test_pull_requests_fold_the_agents_source_and_nothing_else(gpugen, overlay, commit):
    gpugen("init")
    Path("inventories/example.yaml").unlink()
    overlay(POOLS)
    attributes = git("check-attr", "linguist-generated", *map(str, files()))
    assert re.findall("(.*): linguist-generated: set", attributes) == ["overlays/base/agent.yaml"]


def test_an_upgrade_names_no_place(overlay, commit, gpugen):
    overlay(POOLS)
    pretend("0.1.5")
    commit()
    assert ": drains nothing\n      The version alone changes 1 overlay file." in gpugen("plan").stdout


def test_an_upgrade_promises_nothing_for_an_inventory_that_it_cannot_read(overlay, inventory, commit, gpugen):
    overlay(POOLS)
    pretend("0.1.5")
    inventory(POOLS + "keyOfThePast: 1")
    commit()
    inventory(POOLS)
    assert ("attention", f"gpugen 0.1.5 -> {NOW}: not checked for test") in changes(gpugen)

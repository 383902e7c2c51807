"""`gpugen plan` against a commit."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from gen.model.hardware import mig
from gen.observe import git as plan_git
from gen.render.templates import BUILT_IN
from gen.text import limits

SMALL = "{version: 1, pools: {p: {gpu: A100-80GB, gpusPerNode: 2, nodes: [n1, n2], mig: all-1g.10gb}}}"
LARGE = SMALL.replace("1g.10gb", "3g.40gb")
CUSTOM = SMALL.replace("all-1g.10gb", "{1g.10gb: 3}")
DRAIN = "Drain pool p: all-1g.10gb -> all-3g.40gb (2 nodes in 2 batches)"


def git(*args):
    identity = ["-c", "user.name=Ada", "-c", "user.email=ada@example.com"]
    return subprocess.run(["git", *identity, *args], check=True, capture_output=True, text=True).stdout


def commit():
    git("add", "--all")
    git("commit", "--allow-empty", "--message", "Describe the GPUs")


@pytest.fixture(autouse=True)
def repository(workdir, monkeypatch):
    """A fresh repository, free of the developer's own git settings."""
    for name, value in {"CONFIG_GLOBAL": os.devnull, "CONFIG_NOSYSTEM": "1"}.items():
        monkeypatch.setenv(f"GIT_{name}", value)
    git("init", "--initial-branch", "main")


@pytest.fixture
def plan(gpugen):
    def plan(*args):
        result = gpugen("plan", "--format", "json", *args)
        assert result.exit_code == 0, result.stderr
        return json.loads(result.stdout)

    return plan


@pytest.fixture
def merged(gpugen, write):
    """Write, render and commit."""

    def merged(files):
        write(files)
        assert gpugen("render").exit_code == 0
        commit()

    return merged


def summaries(plan):
    return [change["summary"] for change in plan["changes"]]


@pytest.mark.parametrize("format_", ["text", "markdown"])
def test_from_init_to_a_first_plan(gpugen, merged, snapshot, monkeypatch, format_):
    monkeypatch.setenv("COLUMNS", "100")
    gpugen("init")
    merged({})
    inventory = Path("inventories/example.yaml")
    inventory.write_text(inventory.read_text().replace("mig: all-1g.10gb", "mig: all-3g.40gb"))

    output = gpugen("plan", "--format", format_).stdout.replace(git("rev-parse", "HEAD")[:7], "COMMIT")

    words = " ".join(output.replace("`", "").replace("|", "").split())
    assert "4 nodes in 4 batches: gpu-[01-04].example.com" in words
    assert "A100-80GB 1g.10gb 112 0 -112 A100-80GB 3g.40gb 0 32 +32 nvidia.com/gpu 128 48 -80" in words
    assert output == snapshot


def test_the_working_tree_and_the_index_stay_as_they_are(merged, write, plan, workdir):
    merged({"inventories/c.yaml": SMALL})
    write({"inventories/c.yaml": CUSTOM})
    git("add", "--all")
    write({"inventories/c.yaml": LARGE})

    def everything():
        return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in workdir.rglob("*")}

    before = everything()
    assert summaries(plan()) == [DRAIN]
    assert everything() == before


def test_rendering_first_changes_nothing_in_the_plan(merged, write, plan, gpugen):
    merged({"inventories/c.yaml": SMALL})
    assert plan()["changes"] == []
    write({"inventories/c.yaml": LARGE})
    unrendered = plan()
    gpugen("render")
    assert plan() == unrendered


def test_a_branch_wins_over_a_folder_of_its_name(merged, write, plan):
    merged({"inventories/c.yaml": SMALL})
    write({"inventories/c.yaml": LARGE, "main/c.yaml": LARGE})
    assert summaries(plan("--base", "main")) == [DRAIN]
    assert summaries(plan("--base", "./main")) == []


def test_before_the_first_commit_and_on_it_everything_is_new(write, plan):
    write({"inventories/c.yaml": SMALL})
    assert "Add the cluster" in summaries(plan())
    git("commit", "--allow-empty", "--message", "Start")
    assert "Add the cluster" in summaries(plan())


@pytest.mark.parametrize("others", [{}, {"inventories/d.yaml": SMALL}], ids=["the last", "one of two"])
def test_deleting_a_cluster_undoes_nothing(merged, plan, others):
    merged({"inventories/c.yaml": SMALL, **others})
    git("rm", "inventories/c.yaml")
    [change] = plan()["changes"]
    assert (change["cluster"], change["disruptive"], change["nodes"]) == ("c", False, ["n1", "n2"])
    assert "with no pools" in change["details"][0]


def test_a_mistyped_path_is_not_taken_for_a_deleted_cluster(merged, gpugen):
    merged({"inventories/c.yaml": SMALL})
    for path in ("inventories/x.yaml", "inventorys"):
        result = gpugen("plan", path)
        assert result.exit_code == 2
        assert f"{path} does not exist" in result.stderr


def test_one_file_stands_for_one_cluster(merged, write, plan):
    applied = SMALL.replace("version: 1", "version: 1, argocd: {repoURL: 'https://git.example.com/gpus.git'}")
    merged({"inventories/c.yaml": applied, "inventories/d.yaml": applied})
    write({"inventories/c.yaml": applied.replace("1g.10gb", "3g.40gb"), "inventories/d.yaml": CUSTOM})
    assert summaries(plan("inventories/c.yaml")) == [DRAIN]


def test_a_base_with_errors_is_compared_through_its_overlay(merged, write, plan):
    merged({"inventories/c.yaml": SMALL})
    write({"inventories/c.yaml": "pools: ["})
    commit()
    write({"inventories/c.yaml": LARGE})
    found = plan()
    assert summaries(found)[0] == DRAIN
    assert "c had errors" in found["notes"][0]
    assert found["capacity"] == []


def test_a_base_with_errors_and_no_overlay_counts_as_new(write, plan):
    write({"inventories/c.yaml": b"#" * (limits.FILE_BYTES + 9)})
    commit()
    write({"inventories/c.yaml": SMALL})
    found = plan()
    assert "Add the cluster" in summaries(found)
    assert "counts as new" in found["notes"][0]


@pytest.mark.parametrize("damage", [("{", "<<<<<<< {"), ('"n1"', '"n[1"'), ('"n1"', "1"), ("hardware", "gpus")])
def test_a_damaged_overlay_gives_way_to_the_inventory(merged, write, plan, damage):
    merged({"inventories/c.yaml": SMALL})
    write({"overlays/c/nodes/p.json": Path("overlays/c/nodes/p.json").read_text().replace(*damage)})
    commit()
    write({"inventories/c.yaml": LARGE})
    found = plan()
    assert summaries(found)[0] == DRAIN
    assert "cannot be read" in found["notes"][0]


def test_a_ref_that_a_shallow_clone_lacks(merged, gpugen, workdir, monkeypatch):
    merged({"inventories/c.yaml": SMALL})
    commit()
    git("clone", "--depth", "1", workdir.as_uri(), "clone")
    monkeypatch.chdir("clone")
    result = gpugen("plan", "--base", "HEAD~1")
    assert result.exit_code == 2
    assert "fetch-depth: 0" in result.stderr


@pytest.mark.parametrize(
    "ref", ["nowhere", "--all", "--git-dir", "HEAD:inventories", "HEAD..main", "^HEAD", "@{9}", ""]
)
def test_what_is_no_commit_is_refused(merged, gpugen, ref):
    merged({"inventories/c.yaml": SMALL})
    result = gpugen("plan", f"--base={ref}")
    assert (result.exit_code, result.stdout) == (2, "")
    assert repr(ref) in result.stderr


def test_outside_git_the_cure_is_a_folder(write, gpugen):
    shutil.rmtree(".git")
    write({"inventories/c.yaml": SMALL})
    result = gpugen("plan")
    assert result.exit_code == 2
    assert "--base" in result.stderr


def test_the_base_reads_its_own_shared_files_from_anywhere_in_the_repository(write, plan, monkeypatch):
    write(
        {
            "gpus/inventories/c.yaml": "extends: ../../shared é/link.yaml",
            "shared é/real.yaml": "extends: [pools.txt]".encode("utf-16"),
            "shared é/pools.txt": SMALL,
            ".gitattributes": "*.txt export-ignore",
        }
    )
    Path("shared é/link.yaml").symlink_to("real.yaml")
    commit()
    write({"shared é/pools.txt": LARGE})
    monkeypatch.chdir("gpus")
    found = plan()
    assert (summaries(found), found["notes"]) == ([DRAIN], [])


def test_a_link_in_the_base_never_leads_out_of_it(write, plan, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside") / "pools.yaml"
    outside.write_text(SMALL)
    write({"inventories/c.yaml": "extends: ../link.yaml", "inventories/d.yaml": f"extends: {outside}"})
    Path("link.yaml").symlink_to(outside)
    commit()
    write({"inventories/c.yaml": SMALL, "inventories/d.yaml": SMALL})
    assert "c and d had errors" in plan()["notes"][0]


def test_only_what_the_plan_needs_counts_against_the_size_limit(write, plan, gpugen, monkeypatch):
    write({"inventories/c.yaml": SMALL, "elsewhere/big.yaml": "#" * 5000})
    commit()
    monkeypatch.setattr(plan_git, "MOST_BYTES", 1000)
    assert plan()["changes"] == []
    monkeypatch.setattr(plan_git, "MOST_BYTES", 10)
    assert "take more than" in gpugen("plan").stderr


def test_another_overlays_folder(write, plan, gpugen):
    write({"inventories/c.yaml": SMALL})
    gpugen("render", "-o", "deploy")
    write({"deploy/base/agent.yaml": "# from an earlier release\n"})
    commit()
    assert summaries(plan()) == []
    assert summaries(plan("-o", "deploy")) == ["Overlays change where the inventory does not: the agent's program"]


@pytest.mark.parametrize(
    ("taints", "summary"),
    [
        pytest.param("['a=old:NoExecute']", "Drain pool p: new taint a:NoExecute", id="tolerated by the operator"),
        pytest.param("[]", "The agent will not touch pool p", id="untolerated"),
    ],
)
def test_a_taint_that_a_template_adds_is_judged_like_any_other(merged, write, plan, taints, summary):
    merged({"inventories/c.yaml": SMALL.replace("mig:", f"taints: {taints}, mig:")})
    template = (BUILT_IN / "nodes/pool.json.j2").read_text()
    write({"mine/nodes/pool.json.j2": template.replace("{{ taints |", '{{ [{"key": "a", "effect": "NoExecute"}] |')})
    found = summaries(plan("--templates", "mine"))
    assert found[0].startswith(summary)
    assert "Overlays change where the inventory does not: nodes/p.json" in found


def test_a_release_that_derives_other_names_drains_unless_they_are_aliased(merged, write, plan, monkeypatch):
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(mig, "derived_name", lambda summary, content: "old-name")
        merged({"inventories/c.yaml": CUSTOM})
    found = plan()
    assert found["disruptive"]
    assert "If old-name is the same layout, list it under configAliases" in found["changes"][0]["details"][0]

    write({"inventories/c.yaml": CUSTOM.replace("mig:", "configAliases: [old-name], mig:")})
    assert not plan()["disruptive"]
    write({"inventories/c.yaml": LARGE.replace("mig:", "configAliases: [old-name], mig:")})
    assert plan()["disruptive"]


def test_a_submodule_among_the_overlays_is_passed_over(plan, merged, write, monkeypatch):
    """Newer releases of git have an answer of their own for it."""
    merged({"inventories/c.yaml": SMALL})
    git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},overlays/vendored")
    git("commit", "--message", "Add a submodule")
    run = plan_git._git

    def newer_git(*arguments, **options):
        return re.sub(rb"\S+:overlays/vendored missing", b"1" * 40 + b" submodule", run(*arguments, **options))

    monkeypatch.setattr(plan_git, "_git", newer_git)
    write({"inventories/c.yaml": LARGE})

    assert [change["summary"] for change in plan()["changes"]] == [DRAIN]


def test_a_file_in_a_submodule_is_read_as_the_base_pinned_it(plan, merged, write):
    def share(text):
        write({"vendor/shared/pools.yaml": text})
        git("-C", "vendor/shared", "add", "--all")
        git("-C", "vendor/shared", "commit", "--message", "Share the pools")

    git("init", "vendor/shared")
    share(SMALL)
    merged({"inventories/c.yaml": "{version: 1, extends: ../vendor/shared/pools.yaml}"})
    assert (plan()["changes"], plan()["notes"]) == ([], [])

    share(LARGE)
    assert (summaries(plan()), plan()["notes"]) == ([DRAIN], [])
    assert plan()["capacity"]

    shutil.rmtree("vendor/shared/.git")
    assert "Nodes were compared with the committed overlay" in plan()["notes"][0]


def test_a_removed_submodule_is_read_from_the_git_folder(plan, merged, write):
    write({"vendor/shared/gpus/pools.yaml": SMALL})
    git("init", "vendor/shared")
    git("-C", "vendor/shared", "add", "--all")
    git("-C", "vendor/shared", "commit", "--message", "Share the pools")
    git("submodule", "add", "--name", "fleet.v1", "./vendor/shared", "vendor/shared")
    merged({"inventories/c.yaml": "{version: 1, extends: ../vendor/shared/gpus/pools.yaml}"})

    git("rm", "vendor/shared")
    write({"inventories/c.yaml": SMALL})

    assert (plan()["changes"], plan()["notes"]) == ([], [])


@pytest.mark.parametrize("section", ["", ", argocd: {repoURL: r}"], ids=["plain", "with Applications"])
def test_a_folder_leaves_out_the_clusters_of_other_folders_as_render_does(gpugen, write, plan, section):
    small, large = (text.removesuffix("}") + section + "}" for text in (SMALL, LARGE))
    write({"inventories/eu/east.yaml": small, "inventories/eu/north.yaml": small, "inventories/us/west.yaml": small})
    gpugen("render", "inventories/eu", "inventories/us")
    commit()
    assert plan("inventories/eu")["files"] == []

    Path("inventories/eu/north.yaml").rename("inventories/us/north.yaml")
    write({"inventories/eu/east.yaml": large})
    assert summaries(plan("inventories/eu")) == [DRAIN]

    Path("inventories/eu/east.yaml").unlink()
    deletion = plan("inventories/eu")
    assert [change["cluster"] for change in deletion["changes"]] == ["east"]
    assert not [file for file in deletion["files"] if file.startswith("base/") or "west" in file]


def test_the_starter_workflow_passes_after_the_last_inventory_is_removed(gpugen, merged, write):
    steps = [["check"], ["render", "--check"], ["plan", "--base", "HEAD^1"]]
    gpugen("init")
    merged({})
    git("rm", "inventories/example.yaml")
    merged({})
    assert [gpugen(*step).exit_code for step in steps] == [0, 0, 0]
    merged({"inventories/common/site.yaml": "openshift: 4.20"})
    assert [gpugen(*step).exit_code for step in steps] == [0, 0, 0]

    assert gpugen("check", "inventorise").exit_code == 2
    write({"inventories/eu/east.yaml": SMALL})  # passing now would leave this cluster unchecked
    assert [gpugen(*step).exit_code for step in steps] == [2, 2, 2]

"""Today's commands open the inventory and the overlays that each release left in a repository."""

import json
import os
import shutil
import subprocess

import pytest

from gen.text import versions

from .releases import FOLDER, RELEASES


def git(*arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    subprocess.run(["git", *identity, *arguments], check=True, capture_output=True)


def commit():
    git("add", ".")
    git("commit", "--message", "Describe the GPUs")


@pytest.fixture(params=RELEASES)
def release(request, workdir, monkeypatch):
    """Commit the release's repository in the working directory, and return its version."""
    shutil.copytree(FOLDER / request.param / "repository", workdir, dirs_exist_ok=True)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    git("init")
    commit()
    return request.param


def changes(gpugen):
    result = gpugen("plan", "--base", "HEAD", "--format", "json")
    assert result.exit_code == 0, result.stderr
    plan = json.loads(result.stdout)
    assert plan["notes"] == []
    return plan["changes"]


def test_an_upgrade_drains_and_restarts_nothing(release, gpugen):
    [upgrade] = [change for change in changes(gpugen) if not change["summary"].startswith("Refuse ")]
    assert (upgrade["kind"], upgrade["summary"]) == ("other", f"gpugen {release} -> {versions.short()}: drains nothing")
    assert "whatever cron schedule it had" in " ".join(upgrade["details"])


@pytest.mark.parametrize("any_pool", [False, True])
@pytest.mark.parametrize("release", ["0.2"], indirect=True)
def test_an_upgrade_says_what_a_quota_starts_to_refuse(release, gpugen, workdir, any_pool):
    inventory = workdir / "inventories/prod.yaml"
    if any_pool:
        inventory.write_text(inventory.read_text().replace("{seminar: 25%}}", "{seminar: 25%}, anyPool: true}"))
    told = [change["summary"] for change in changes(gpugen) if change["kind"] == "attention"]
    assert told == ["Refuse DRA claims, and GPU resources that the quota does not list, in intro"] * (not any_pool)


def test_a_layout_that_only_the_stored_overlay_has_is_seen(release, gpugen, workdir):
    """So the test above rests on the overlay, and not on the inventory alone."""
    inventory = workdir / "inventories/prod.yaml"
    inventory.write_text(inventory.read_text().replace("CPX/NPS4", "SPX/NPS1"))
    commit()
    assert [change["nodes"] for change in changes(gpugen) if change["drain"]] == [["mi-1"]]


def test_a_render_takes_the_overlays_over(release, gpugen):
    assert gpugen("render", "--check").exit_code == 1
    assert gpugen("render").exit_code == 0
    assert gpugen("render", "--check").exit_code == 0

"""Installed outside the checkout, gpugen renders the same bytes and runs the tutorial."""

import os
import shutil
import subprocess
import sys

import pytest

from tests import manual
from tests.harness.tools import CHECKOUT
from tests.overlay import tree


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def wheel(source):
    run(sys.executable, "-m", "build", "--wheel", cwd=source)
    return next((source / "dist").glob("*.whl"))


def git_url(source):
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    for arguments in (["init"], ["add", "."], ["commit", "--message", "Test"]):
        run("git", *identity, *arguments, cwd=source)
    return f"git+{source.as_uri()}"


def install_and_compare(workdir, gpugen, package):
    """Install the package, check that it renders the examples as the checkout does, and return its folder."""
    source, site = workdir / "source", workdir / "site"
    for folder in ("gen", "templates"):
        shutil.copytree(CHECKOUT / folder, source / folder)
    for file in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(CHECKOUT / file, source)
    shutil.copytree(CHECKOUT / "inventories", workdir / "inventories")
    gpugen("render", "-o", "expected")

    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, package(source))
    shutil.rmtree(source)
    # Another hash seed and a locale without UTF-8 stand for another machine.
    elsewhere = os.environ | {"PYTHONPATH": str(site), "PYTHONHASHSEED": "1", "LC_ALL": "C", "PYTHONUTF8": "0"}
    assert run(sys.executable, "-c", "import gen; print(gen.__file__)", env=elsewhere).startswith(str(site))
    run(site / "bin/gpugen", "render", env=elsewhere)
    assert tree(workdir / "overlays") == tree(workdir / "expected")
    return site


@pytest.mark.slow
def test_a_wheel_renders_the_same_bytes(workdir, gpugen):
    install_and_compare(workdir, gpugen, wheel)


@pytest.mark.cluster
@pytest.mark.slow
def test_from_git_it_renders_the_same_bytes_and_runs_the_tutorial(workdir, gpugen, cluster, monkeypatch):
    site = install_and_compare(workdir, gpugen, git_url)

    manual.prepare(monkeypatch, workdir, cluster.kubeconfig)
    monkeypatch.setenv("PYTHONPATH", str(site))
    monkeypatch.setenv("PATH", str(site / "bin"), prepend=os.pathsep)
    for name in ("gpu-1", "gpu-2"):
        cluster.add_nvidia_node(name, gpus=4, mig="all-disabled")
    reader = manual.Reader(CHECKOUT / "docs/tutorial.md", run=manual.shell)
    reader.follow(until="gpugen status")
    assert cluster.argo.sync(workdir / "gpus/overlays/prod").code == 0
    reader.follow()

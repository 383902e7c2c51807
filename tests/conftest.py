"""Fixtures that every suite shares: a scratch working directory, files in it, and the command line."""

import gc
import json
import os
import textwrap
from pathlib import Path
from types import SimpleNamespace

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from gen.cli import main
from tests.overlay import Overlay

TOOLS = Path(__file__).parents[1] / ".tools" / "bin"

# kubectl and kustomize are started a thousand times. With one thread and few collections, each takes half the CPU.
os.environ.update(GOMAXPROCS="1", GOGC="800")

# The same examples on every run and no clock, so that a busy machine cannot fail a test.
settings.register_profile(
    "quick",
    derandomize=True,
    max_examples=40,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.register_profile("thorough", settings.get_profile("quick"), derandomize=False, max_examples=2000)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def seldom_collect_garbage():
    """The collected tests and the modules stay alive, so searching them for cycles again and again is wasted time."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(scope="session", autouse=True)
def no_default_cluster(tmp_path_factory):
    """Make a kubectl that is given no kubeconfig fail. With a missing or empty one, it would try localhost:8080."""
    unreadable = tmp_path_factory.mktemp("kube") / "give-a-kubeconfig"
    unreadable.write_text("Tests must name their own server.")
    os.environ["KUBECONFIG"] = str(unreadable)


@pytest.fixture
def workdir(tmp_path, monkeypatch):
    """An empty working directory."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def write(workdir):
    """`write({path: content})` creates files in the working directory. Text is dedented; bytes go in as they are."""

    def write(files):
        for name, content in files.items():
            path = workdir / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, str):
                content = textwrap.dedent(content).removeprefix("\n").encode()
            path.write_bytes(content)

    return write


@pytest.fixture
def gpugen(workdir, monkeypatch):
    """`gpugen(*args, input=None)` runs the command in this process; the result has exit_code, stdout and stderr."""
    monkeypatch.setenv("PATH", str(TOOLS), prepend=os.pathsep)

    def gpugen(*args, input=None):
        arguments = [str(argument) for argument in args]
        return CliRunner().invoke(main, arguments, input=input, prog_name="gpugen", catch_exceptions=False)

    return gpugen


@pytest.fixture
def findings(gpugen):
    """`findings(*paths)` is what `gpugen check` reports, each finding with the fields of its JSON."""

    def findings(*paths):
        result = gpugen("check", "--format", "json", *paths)
        found = [SimpleNamespace(**finding) for finding in json.loads(result.stdout)["findings"]]
        assert result.exit_code == any(finding.severity == "error" for finding in found)
        return found

    return findings


@pytest.fixture
def inventory(write):
    """`inventory(text, files)` writes the cluster `test`, with `version: 1` last so that line numbers hold."""

    def inventory(text, files=None):
        write({"inventories/test.yaml": textwrap.dedent(text).rstrip() + "\nversion: 1\n", **(files or {})})

    return inventory


@pytest.fixture
def check(inventory, findings):
    """`check(text, files)` is the findings of an inventory, given without its `version`."""

    def check(text, files=None):
        inventory(text, files)
        return findings()

    return check


@pytest.fixture
def overlay(inventory, gpugen, workdir):
    """`overlay(text, files)` renders an inventory, given without its `version`."""

    def overlay(text, files=None):
        inventory(text, files)
        result = gpugen("render")
        assert result.exit_code == 0, result.stderr
        return Overlay(workdir / "overlays/test")

    return overlay

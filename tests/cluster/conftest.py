import random
import textwrap
import threading
import time
from collections import defaultdict

import pytest
from click.testing import CliRunner

from gen.cli import main
from tests.harness import CloudPak, Cluster, ControlPlane
from tests.harness.api import Api


@pytest.fixture(scope="session")
def control_plane():
    """Each xdist worker starts its own."""
    with ControlPlane() as plane:
        yield plane


@pytest.fixture
def cluster(control_plane):
    """A freshly seeded cluster. A test fails at its end if the watcher saw any harm."""
    with Cluster(control_plane) as cluster:
        yield cluster
        for log in sorted(cluster.folder.glob("pod-*/log"), key=lambda path: path.stat().st_mtime):
            print(log.read_text())  # pytest shows it if the test has failed
        cluster.sim.settle()
        cluster.watcher.check()


@pytest.fixture(autouse=True)
def jitter(request, monkeypatch):
    """Under `--jitter`, let the agent, the simulators and the test overtake each other, as on a busy machine."""
    longest, send = request.config.getoption("--jitter"), Api.send
    chance_by_thread = defaultdict(lambda: random.choice([0, 0.003, 0.02, 0.05]))

    def hesitate():
        if random.random() < chance_by_thread[threading.current_thread()]:
            time.sleep(longest * random.random() ** 3)

    def send_late(*args):
        hesitate()
        reply = send(*args)
        hesitate()
        return reply

    if longest:
        monkeypatch.setattr(Api, "send", send_late)


@pytest.fixture
def cloud_pak():
    with CloudPak() as server:
        yield server


@pytest.fixture
def render(tmp_path):
    """Render an inventory, given without its `version`, and return the cluster's overlay."""

    def render(inventory):
        (tmp_path / "inventories").mkdir(exist_ok=True)
        (tmp_path / "inventories/test.yaml").write_text("version: 1\n" + textwrap.dedent(inventory))
        arguments = ["render", str(tmp_path / "inventories"), "-o", str(tmp_path / "overlays")]
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.stderr
        return tmp_path / "overlays/test"

    return render


@pytest.fixture
def merge(cluster, render):
    """What merging a pull request does: render, sync, and make one run of the agent, which exits with `code`."""

    def merge(inventory, *args, code=0, **options):
        outcome = cluster.argo.sync(render(inventory), *args, **options)
        assert outcome.code == code, outcome.log
        assert "Traceback" not in outcome.log
        return outcome

    return merge


@pytest.fixture
def merge_until(cluster, render):
    """Render and sync, and stop the agent once it has logged a reason with this code and these facts."""

    def merge_until(inventory, code, *facts):
        run = cluster.argo.start(render(inventory))
        run.wait_for(code, *facts)
        run.terminate()

    return merge_until

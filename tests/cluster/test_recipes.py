"""Every recipe, straight from its page. The test plays Argo CD, the agent's loop, the users and the clock."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from gen.core.kube import names
from tests import manual
from tests.harness import crds, prometheus, tools
from tests.harness.objects import manifest, name_of
from tests.harness.release import Release
from tests.harness.simulators import Delays, drivers, machines

pytestmark = [pytest.mark.cluster, pytest.mark.slow]

NODES = ["gpu-1", "gpu-2"]
POOL = {"gpugen/pool": "notebooks"}
OVERLAY = Path("overlays/prod")
SMALL, LARGE = {"nvidia.com/gpu": 28}, {"nvidia.com/gpu": 8}


class Recipe(manual.Reader):
    """A push is synced, and a pause or a resume starts a run, before the next step."""

    def __init__(self, page, cluster):
        super().__init__(page, after=self._react)
        self.cluster, self.hosts = cluster, {}
        self.exit_code = 0
        """Of the run that follows a push."""

    def add_nodes(self, nodes=NODES, mig="all-1g.10gb", **options):
        self.hosts |= {name: self.cluster.add_nvidia_node(name, gpus=4, mig=mig, **options) for name in nodes}

    def start(self, labels=POOL, **options):
        """Set up the repository that the index describes. To save a sync, the nodes get their pool's label by hand."""
        self.add_nodes(labels=labels, **options)
        manual.Reader(manual.ROOT / "docs/README.md").follow()
        self.commit()

    def commit(self, *change):
        if change:
            manual.INVENTORY.write_text(manual.INVENTORY.read_text().replace(*change))
        self.do("gpugen render")
        self.do("git add . && git commit -m 'Slice the notebook GPUs' && git push")

    def do(self, command):
        code, output = manual.in_process(command)
        assert code == 0, output
        return output

    def sync(self, code=0):
        outcome = self.cluster.argo.sync(OVERLAY)
        assert outcome.code == code, outcome.log
        return outcome

    def resources(self):
        return [self.cluster.resources(name) for name in self.hosts]

    def _react(self, command):
        if command.endswith("git push"):
            self.sync(self.exit_code)
        if command.startswith(("gpugen pause", "gpugen resume")):
            self.cluster.argo.agent().start().finish()


@pytest.fixture
def recipe(request, cluster, monkeypatch, tmp_path):
    """The page that the test is named for. The test must follow it to its end."""
    manual.prepare(monkeypatch, tmp_path, cluster.kubeconfig)
    cluster.sim.delays = Delays(validation=0, partitioning=0, resources=0)  # other tests cover slow operators
    name = request.node.name.removeprefix("test_").replace("_", "-")
    recipe = Recipe(manual.ROOT / f"docs/recipes/{name}.md", cluster)
    yield recipe
    assert not recipe.left


def test_add_nodes(recipe, cluster):
    recipe.start(operands=False)
    recipe.add_nodes(["gpu-3", "gpu-4"], mig="all-disabled")
    recipe.follow()
    assert recipe.resources() == [SMALL] * 4
    assert cluster.watcher.cordoned == ["gpu-3", "gpu-4"]


def test_reslice_half_a_pool(recipe, cluster):
    recipe.start()
    recipe.follow()
    assert recipe.resources() == [SMALL, LARGE]
    assert cluster.watcher.cordoned == ["gpu-2"]


def test_try_one_node(recipe):
    recipe.start()
    recipe.follow(until="gpugen resume")
    assert recipe.resources() == [LARGE, SMALL]
    recipe.follow()
    assert recipe.resources() == [LARGE] * 2


def test_change_a_driver(recipe, cluster):
    def versions():
        return [host.version for host in recipe.hosts.values()]

    operator = drivers.DriverOperator()
    operator.missing_images.add("610.75.04")
    crds.install(cluster.plane, ["NVIDIADriver"])
    cluster.mirror.follow("NVIDIADriver", cluster.plane.version())
    cluster.edit_cluster_policy({"driver": {"useNvidiaDriverCRD": True}})
    cluster.api.create(drivers.nvidia_driver(version="595.91.07"))
    recipe.hosts["v100-1"] = cluster.add_driver_node(operator, "v100-1", "V100-32GB", 4)
    for name in ("h100-1", "h100-2"):
        recipe.hosts[name] = cluster.add_driver_node(operator, name, "H100-80GB", 4, mig="all-3g.40gb")
    assert recipe.resources() == [{}, LARGE, LARGE]

    recipe.follow(until="gpugen resume")
    assert versions() == ["580.105.08", "610.57.04", "595.91.07"]
    recipe.follow(until="Upgrade again")
    recipe.exit_code = 1
    recipe.follow(until="git revert")
    assert (versions(), cluster.is_cordoned("h100-1")) == (["580.105.08", None, "610.57.04"], True)
    recipe.exit_code = 0
    recipe.follow()

    assert versions() == ["580.105.08", "610.57.04", "610.57.04"]
    assert recipe.resources() == [{"nvidia.com/gpu": 4}, LARGE, LARGE]
    assert sorted(cluster.watcher.cordoned) == ["h100-1"] * 3 + ["h100-2"] * 2 + ["v100-1"]
    cluster.argo.delete()
    assert len(cluster.api.list("NVIDIADriver")) == 5


def test_drain_only_at_night(recipe, cluster):
    def night(opens_in):
        """The agent's clock is the real one, so the night is moved instead."""
        opens = datetime.now(ZoneInfo("Europe/Paris")) + timedelta(hours=opens_in)
        return f'from: "{opens:%H:%M}", to: "{opens + timedelta(hours=8):%H:%M}"'

    recipe.start()
    recipe.follow(until="gpugen render")
    manual.INVENTORY.write_text(
        manual.INVENTORY.read_text().replace('from: "22:00", to: "06:00"', later := night(opens_in=10))
    )
    recipe.follow()
    assert cluster.watcher.cordoned == []

    recipe.commit(later, night(opens_in=-1))
    recipe.sync()
    assert recipe.resources() == [LARGE] * 2


def test_pause(recipe, cluster):
    def steering():
        annotations = cluster.api.get("ConfigMap", names.STATE, "gpugen")["metadata"]["annotations"]
        return {key for key in annotations if key.startswith("gpugen/")}

    recipe.start()
    for name in NODES:
        cluster.add_gpu_pod(f"chat-{name[-1]}", name, labels={"app": "chat"})
    cluster.add_pdb("chat", {"app": "chat"}, min_available=2)
    recipe.commit("all-1g.10gb", "all-3g.40gb\nrollout: {busyNodes: evict}")
    run = cluster.argo.start(OVERLAY)
    run.wait_for("EvictionRefused", "gpu-1")
    run.terminate()  # as when its time is up

    recipe.follow(until="gpugen resume")
    assert not cluster.is_cordoned("gpu-1")
    recipe.sync().assert_logged("Paused", "Demo until Friday")

    cluster.api.delete("PodDisruptionBudget", "chat", "default")
    recipe.follow(until="gpugen/paused-")
    assert recipe.resources() == [LARGE] * 2
    recipe.take()
    assert steering() == {names.PAUSED_ANNOTATION, names.PAUSED_BY_ANNOTATION}
    recipe.follow()
    assert steering() == {names.RESUMED_ANNOTATION}


def test_repair_a_node(recipe, cluster):
    def exported():
        return [cluster.api.get("Lease", "gpugen-status", "gpugen"), *cluster.api.list("Node")]

    recipe.start()
    cluster.argo.apply(OVERLAY)
    recipe.hosts["gpu-1"].failing.add("all-3g.40gb")
    recipe.commit("all-1g.10gb", "all-3g.40gb")
    recipe.sync(code=1)
    failing = exported()
    cluster.argo.agent().run("--dry-run")
    assert exported()[0] == failing[0], "a dry run does not clear the alert"

    cluster.watcher.max_unavailable = 2  # the broken node stays cordoned
    recipe.follow(until="-    outOfService")
    assert (cluster.is_cordoned("gpu-1"), cluster.resources("gpu-2")) == (True, LARGE)
    if tools.find("promtool"):
        rule = cluster.api.get("AlertingRule", "gpugen", "openshift-monitoring")
        prometheus.check(rule, datetime.now(UTC), (10, failing, ["GpugenRolloutFailed"]), (2, exported(), []))

    recipe.hosts["gpu-1"].failing.clear()
    recipe.follow()
    assert recipe.resources() == [LARGE] * 2
    assert not cluster.is_cordoned("gpu-1")


def test_hand_a_pool_to_its_users(recipe, cluster):
    recipe.start(operands=False)
    cluster.api.create(manifest("Namespace", "course"))
    cluster.api.create(manifest("Namespace", "research"))
    with cluster.plane.controller("resourcequota-controller"):
        recipe.follow(until="gpugen pod")
    recipe.follow()
    (pod,) = cluster.api.list("Pod", "course")
    assert cluster.placement(name_of(pod), "course") in NODES
    assert "notebooks" in Path("gpus.html").read_text("utf-8")


def test_revert(recipe, cluster):
    recipe.start()
    recipe.hosts["gpu-2"].failing.add("all-3g.40gb")
    recipe.commit("all-1g.10gb", "all-3g.40gb")
    recipe.sync(code=1)
    recipe.follow()
    assert recipe.resources() == [SMALL] * 2
    assert cluster.watcher.cordoned == ["gpu-1", "gpu-2", "gpu-1"]


def test_upgrade_gpugen(recipe, cluster, tmp_path):
    recipe.add_nodes(operands=False)
    manual.Reader(manual.ROOT / "docs/README.md").follow()
    release = Release(tmp_path / "released", "0.2")
    done = release.run("render", Path.cwd() / "inventories", "-o", Path.cwd() / "overlays")
    assert done.returncode == 0, done.stderr
    recipe.do("git add . && git commit -m 'Render with 0.2' && git push")
    recipe.sync()
    recipe.follow()
    assert cluster.watcher.cordoned == []


def test_upgrade_openshift(recipe, cluster):
    def machine_config(state, desired):
        prefix = "machineconfiguration.openshift.io/"
        values = {"state": state, "currentConfig": "rendered-a", "desiredConfig": desired}
        cluster.annotate("gpu-1", {prefix + key: value for key, value in values.items()})
        cluster.cordon("gpu-1", state == "Working")

    recipe.start()
    machine_config("Working", "rendered-b")
    recipe.commit("all-1g.10gb", "all-3g.40gb")
    run = cluster.argo.start(OVERLAY)
    run.wait_for("MachineConfigUpdate", "gpu-1")
    run.terminate()  # as when its time is up
    recipe.follow(until="openshift: 4.21")
    assert cluster.watcher.cordoned == []

    machine_config("Done", "rendered-a")
    recipe.follow()
    assert recipe.resources() == [LARGE] * 2


def test_uninstall(recipe, cluster):
    recipe.start(labels={})
    recipe.do("gpugen build argocd | oc apply -f -")
    recipe.follow(until="git rm")
    application = cluster.api.get("Application", "gpugen-prod", "openshift-gitops")["metadata"]
    assert application["finalizers"] == ["resources-finalizer.argocd.argoproj.io"]
    assert application["deletionTimestamp"]
    cluster.argo.delete()
    assert cluster.api.list("Deployment", "gpugen") == []
    recipe.follow()
    assert recipe.resources() == [{"nvidia.com/gpu": 4}] * 2
    assert [
        key for name in NODES for key in (*cluster.labels(name), *cluster.annotations(name)) if "gpugen" in key
    ] == []
    assert not OVERLAY.exists()


def test_adopt_a_cluster(recipe, cluster):
    recipe.add_nodes()
    cluster.add_gpu_pod("notebook", "gpu-1")
    recipe.follow()
    assert cluster.watcher.cordoned == []
    assert cluster.labels("gpu-1")["gpugen/pool"] == "a100-80gb-1g.10gb"


def test_autoscale_a_pool(recipe, cluster):
    cluster.install_machine_api()
    cluster.api.create(machines.machine_set("prod-t4-1a"))
    recipe.start(operands=False)
    recipe.follow()

    node = cluster.scale_up("prod-t4-1a", model="T4")
    cluster.settle()
    assert cluster.labels(node)["gpugen/pool"] == "burst"
    assert cluster.taints(node) == ["nvidia.com/gpu:NoSchedule"]

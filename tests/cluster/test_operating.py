"""docs/operating.md from top to bottom: a window, a canary, a pause, a repair, `status` and an alert."""

import json
import re
import shlex
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from tests.harness import prometheus, tools
from tests.harness.jobs import JobPod
from tests.harness.objects import manifest, name_of
from tests.harness.release import Release

pytestmark = pytest.mark.cluster

PAGE = (tools.CHECKOUT / "docs/operating.md").read_text("utf-8")
INVENTORY = re.search(r"# inventories/prod.yaml\nversion: 1\n(.*?)```", PAGE, re.DOTALL)[1]
NODES = [f"gpu-{number}" for number in range(1, 5)]


def with_window(opens_in, inventory=INVENTORY):
    """The agent's clock is the real one, so the night is moved instead. Nothing here waits for a kubelet."""
    opens = datetime.now(ZoneInfo("Europe/Paris")) + timedelta(hours=opens_in)
    moved = inventory.replace("22:00", f"{opens:%H:%M}").replace("06:00", f"{opens + timedelta(hours=8):%H:%M}")
    return moved.replace("\nrollout:\n", "\nrollout:\n  configDelay: 0s\n")


@pytest.fixture
def command(cluster, gpugen):
    def command(*args, code=0, kubeconfig=cluster.kubeconfig):
        result = gpugen(*args, "--kubeconfig", kubeconfig)
        assert result.exit_code == code, result.output
        return result.output

    return command


def test_a_rollout_by_the_manual(cluster, merge, command):
    def status(code=0):
        document = json.loads(command("status", "--format", "json", code=code))
        return document["state"], {node["name"]: node["state"] for node in document["pools"][0]["nodes"]}

    def started_by(output):
        return JobPod(cluster, cluster.api.get("Job", re.search(r"Started Job (\S+)", output)[1], "gpugen"))

    def exported():
        return [cluster.api.get("Lease", "gpugen-status", "gpugen"), *cluster.api.list("Node")]

    hosts = {name: cluster.add_nvidia_node(name, mig="all-disabled") for name in NODES}
    for name in ("gpu-3", "gpu-4"):
        cluster.add_gpu_pod(f"chat-{name}", name, labels={"app": "chat"})
    cluster.add_pdb("chat", {"app": "chat"}, min_available=2)

    # Merged at noon, it drains nothing.
    merge(with_window(opens_in=10)).assert_logged("OutsideWindow")
    assert cluster.watcher.cordoned == []
    assert status() == ("waiting", dict.fromkeys(NODES, "queued"))
    assert re.search(r"Window +opens in (9h 5\dm|10h 0m)", command("status"))

    # At night, one node goes first.
    night = with_window(opens_in=-1)
    merge(night)
    assert status() == ("waiting", dict.fromkeys(NODES, "queued") | {"gpu-1": "up-to-date"})
    assert "gpugen resume" in command("status")

    # The next one fails, and an alert fires. A dry run does not clear it.
    hosts["gpu-2"].failing.add("all-1g.10gb")
    started_by(command("resume")).start().finish(1)
    assert status(1)[1]["gpu-2"] == "failed"
    assert "outOfService" in command("status", "--wait", code=1)
    failing = exported()
    cluster.argo.run_cronjob("--dry-run")
    assert exported()[0] == failing[0]

    # A pause outlasts the sync that takes the broken node out.
    cluster.watcher.max_unavailable = 2  # the broken node stays cordoned
    command("pause", "--reason", "-n it's launch day-")
    night = night.replace("    mig:", "    outOfService: [gpu-2]\n    mig:")
    merge(night).assert_logged("Paused", "launch day")
    assert status() == (
        "paused",
        {"gpu-1": "up-to-date", "gpu-2": "out-of-service", "gpu-3": "queued", "gpu-4": "queued"},
    )
    assert re.search("Paused +by admin: -n it's launch day-", command("status"))
    rule = cluster.api.get("PrometheusRule", "gpugen", "gpugen")
    if tools.find("promtool"):
        origin = datetime.now(UTC)
        prometheus.check(rule, origin, (10, failing, ["GpugenRolloutFailed"]), (2, exported(), []))

    # `status` names the pod in the way. A pause by hand gives its node back.
    run = started_by(command("resume")).start()
    run.wait_for("EvictionRefused", "gpu-3")
    screen = " ".join(command("status").split())
    assert "pod default/chat-gpu-3 (not evicted: disruption budget chat needs 2 healthy and has 2)" in screen
    by_hand = re.findall(r"^oc (annotate .*)", PAGE, re.MULTILINE)
    cluster.kubectl(*shlex.split(by_hand[0]))
    run.finish()
    assert not cluster.is_cordoned("gpu-3")

    cluster.kubectl(*shlex.split(by_hand[1]))
    cluster.api.delete("PodDisruptionBudget", "chat", "default")
    assert cluster.argo.run_cronjob().code == 0
    assert "Done: 3 of 3 nodes up to date." in command("status", "--wait")
    assert cluster.is_cordoned("gpu-2")


def test_a_pause_that_the_released_agent_ignores_is_no_success(cluster, command, tmp_path):
    cluster.argo.apply(Release(tmp_path / "released").render("pools: {}"))

    assert "ignores a pause" in command("pause", code=1)
    assert command("status").startswith("Done")


def test_missing_rights_are_named(cluster, merge, command, tmp_path):
    def allow(name, resources, verbs):
        rules = [{"apiGroups": ["*"], "resources": resources, "verbs": verbs}]
        cluster.api.create(manifest("ClusterRole", name, rules=rules))
        role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": name}
        subjects = [{"kind": "ServiceAccount", "name": "on-call", "namespace": "default"}]
        cluster.api.create(manifest("ClusterRoleBinding", name, roleRef=role, subjects=subjects))

    def on_call(*args, code=0):
        return " ".join(command(*args, code=code, kubeconfig=kubeconfig).split())

    cluster.add_nvidia_node("gpu-1", "T4")
    assert "has no ConfigMap gpugen-plan" in command("status", code=1)
    merge("pools: {a: {gpu: T4, gpusPerNode: 1, nodes: [gpu-1]}}\nagent: {namespace: ops}")
    assert command("status").startswith("Done")
    cluster.api.create(manifest("ServiceAccount", "on-call", "default"))
    kubeconfig = tmp_path / "on-call"
    kubeconfig.write_text(
        cluster.kubeconfig.read_text().replace(cluster.api.token, cluster.api.token_of("on-call", "default"))
    )

    assert "you lack the right to get configmaps/gpugen-plan -n ops" in on_call("status", "-n", "ops", code=1)
    allow("reader", ["configmaps", "nodes"], ["get", "list"])
    screen = on_call("status")
    for right in (
        "list pods",
        "list poddisruptionbudgets.policy",
        "get leases.coordination.k8s.io/gpugen-status -n ops",
    ):
        assert right in screen
    assert "you lack the right to patch configmaps/gpugen-state -n ops" in on_call("pause", code=1)
    allow("pauser", ["configmaps"], ["patch"])
    on_call("pause")
    assert "Already paused by system:serviceaccount:default:on-call" in command("pause")
    assert "in place of the pause by system:serviceaccount:default:on-call" in command("pause", "--reason", "mine")
    assert "No run was started" in on_call("resume")
    assert "Nothing was paused" in command("resume")
    assert [name_of(job) for job in cluster.api.list("Job")] == ["gpugen-sync"]

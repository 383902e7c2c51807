"""`status`, `pause` and `resume` where a right or a new enough agent is missing. The recipes cover the rest."""

import pytest

from tests.harness.objects import manifest
from tests.harness.release import Release

pytestmark = [pytest.mark.cluster, pytest.mark.slow]


@pytest.fixture
def command(cluster, gpugen):
    def command(*args, code=0, kubeconfig=cluster.kubeconfig):
        result = gpugen(*args, "--kubeconfig", kubeconfig)
        assert result.exit_code == code, result.output
        return result.output

    return command


def test_a_pause_that_the_released_agent_ignores_is_no_success(cluster, command, tmp_path):
    cluster.argo.apply(Release(tmp_path / "released").render("pools: {}"))

    assert "ignores a pause" in command("pause", code=1)
    assert "Upgrade it" in command("status", code=1)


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
    assert "in place of the pause by system:serviceaccount:default:on-call" in command(
        "pause", "--reason", "-n it's mine-"
    )
    assert "by admin: -n it's mine-" in command("status")
    assert "within seconds" in on_call("resume")
    assert "Nothing was paused" in command("resume")

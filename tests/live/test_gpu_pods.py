"""`plan --from` finds the same pods in the way as the agent does."""

import json

import pytest

from tests.live.manifests import cluster_policy, dump, manifest, nvidia_node
from tests.live.pods import container, pod

SEES_ALL = [container({}, env=[{"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"}])]
WAITING = pod("waiting", volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}])


@pytest.fixture
def plan(gpugen, write):
    def plan(*objects):
        pool = {"gpu": "A100-80GB", "gpusPerNode": 1, "nodes": ["a"], "mig": "all-1g.10gb"}
        inventory = json.dumps({"version": 1, "pools": {"p": pool}, "rollout": {"busyNodes": "evict"}})
        write({"c.yaml": inventory, "dump.json": dump(nvidia_node("a"), cluster_policy(), *objects)})
        result = gpugen("plan", "c.yaml", "--from", "dump.json", "--format", "json")
        assert result.exit_code == 0, result.stderr
        found = json.loads(result.stdout)
        return {each["name"]: each["fate"] for each in found["pods"]}, " ".join(found["notes"])

    return plan


def test_pods_without_a_limit_are_in_the_way_and_a_daemon_set_is_only_named(plan):
    fates, notes = plan(
        pod("kai-resource-reservation/held", "a"),
        pod("third", "a", {}, metadata={"annotations": {"gpu-fraction": 0.3}}),
        pod("notebook", "a", containers=SEES_ALL),
        pod("monitoring/exporter", "a", containers=SEES_ALL, owner="DaemonSet exporter"),
        pod("nvidia-gpu-operator/dcgm", "a", containers=SEES_ALL, owner="DaemonSet dcgm"),
    )

    assert fates == {"held": "awaited", "third": "evicted", "notebook": "evicted"}
    assert "without a request: monitoring/exporter." in notes


def test_a_pod_about_to_be_bound_is_in_the_way(plan):
    claim = manifest("v1", "PersistentVolumeClaim", "data", "lab")
    claim["metadata"]["annotations"] = {"volume.kubernetes.io/selected-node": "a"}

    assert plan(WAITING, claim)[0] == {"waiting": "awaited"}


def test_volume_claims_are_missed_only_if_a_pending_gpu_pod_has_one(plan):
    assert "PersistentVolumeClaim" in plan(WAITING)[1]
    assert "PersistentVolumeClaim" not in plan(pod("waiting"))[1]

"""This checkout takes over a cluster from the released commit."""

import json

import pytest

from tests.harness import seed, wait_until
from tests.harness.objects import dig, name_of
from tests.harness.release import Release

pytestmark = pytest.mark.cluster

NODES = ("finished", "deferred", "draining", "queued")
INVENTORY = """
    pools:
      small:
        gpu: A100-80GB
        gpusPerNode: 1
        nodes: [finished, deferred, draining, queued]
        mig: {1g.10gb: 3}
        labels: {team: research}
        taints: ["nvidia.com/gpu:NoSchedule"]
    scheduler: {}
    monitoring: {metrics: [DCGM_FI_DEV_FB_TOTAL]}
"""


def phases(cluster):
    records = {name: cluster.annotations(name).get("gpugen/rollout") for name in NODES}
    return {name: json.loads(record)["phase"] for name, record in records.items() if record}


def scheduler(cluster, kind):
    return cluster.api.get(kind, seed.SCHEDULER, seed.SCHEDULER_NAMESPACE)


def test_an_upgrade_in_mid_drain_finishes_the_rollout_and_can_undo_the_old_records(cluster, render, merge, tmp_path):
    release = Release(tmp_path / "released")
    exporter = cluster.cluster_policy()["dcgmExporter"]
    for name in NODES:
        cluster.add_nvidia_node(name, labels={"team": "ops"})
    for name in NODES[1:]:
        cluster.add_gpu_pod(f"job-{name}", name)

    # The scheduler comes after the nodes, so its record needs a run that ends.
    assert cluster.argo.sync(release.render("pools: {}\nscheduler: {}")).code == 0
    old = cluster.argo.start(release.render(INVENTORY), env={"GPUGEN_LEASE": 600})
    old.wait_for_log("deferred: waiting for pod default/job-deferred")
    cluster.backdate_rollout("deferred")
    old.wait_for_log("draining: waiting for pod default/job-draining")

    programs = [name_of(found) for found in cluster.api.list("ConfigMap", "gpugen") if "__init__.py" in str(found)]
    assert programs == ["gpugen-agent"], "the release has one package"
    assert phases(cluster) == {"deferred": "deferred", "draining": "draining"}
    records = {name: cluster.annotations(name).get("gpugen/rollout") for name in NODES}

    new = cluster.argo.start(render(INVENTORY))

    assert "giving way: gpugen-" in old.finish().log
    new.wait_for("PodsRunning", "draining:", "default/job-draining")
    new.wait_for("Deferred", "deferred:", "default/job-deferred")
    wait_until(lambda: cluster.taints("queued") and cluster.taints("deferred"), "the soft taints of waiting nodes")
    assert {name: cluster.annotations(name).get("gpugen/rollout") for name in NODES} == records
    written = {request.path for request in new.requests if request.is_write}
    assert written == {"/api/v1/nodes/deferred", "/api/v1/nodes/queued"}
    for name, taint in (("deferred", "gpugen/deferred"), ("queued", "gpugen/outdated")):
        assert (cluster.taints(name), cluster.is_cordoned(name)) == ([f"{taint}:PreferNoSchedule"], False)
        assert cluster.labels(name)["nvidia.com/mig.config"] == "all-disabled"

    for name in NODES[1:]:
        cluster.finish_pod(f"job-{name}")
    new.finish()
    cluster.argo.agent().start().finish()

    once = ["GpuDrainStarted", "GpuChangeStarted", "GpuChangeDone"]
    assert {name: cluster.events(name) for name in NODES} == {
        "finished": once,
        "deferred": ["GpuDrainStarted", "GpuDrainTimedOut", *once],
        "draining": once,
        "queued": once,
    }
    for name in NODES:
        assert (cluster.resources(name), cluster.is_cordoned(name)) == ({"nvidia.com/gpu": 3}, False)
    assert scheduler(cluster, "Deployment")["metadata"]["generation"] == 2, "restarted once, by the release"
    assert cluster.cluster_policy()["dcgmExporter"] != exporter

    merge("pools: {}")

    for name in NODES:
        assert (cluster.labels(name)["team"], cluster.taints(name), cluster.annotations(name)) == ("ops", [], {})
        assert "gpugen/pool" not in cluster.labels(name)
    assert cluster.cluster_policy()["dcgmExporter"] == exporter
    assert scheduler(cluster, "ConfigMap")["data"] == {"scheduler.yaml": seed.SCHEDULER_SETTINGS}
    assert "gpugen/owned" not in dig(scheduler(cluster, "ConfigMap"), "metadata", "annotations", default={})

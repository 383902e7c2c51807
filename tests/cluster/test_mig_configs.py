"""The operator's MIG file: custom layouts, names from before gpugen, and the strategy."""

import json
import re

import pytest

pytestmark = [pytest.mark.cluster, pytest.mark.slow]

MIG = "nvidia.com/mig.config"
TEAM_FILE = """
version: v1
mig-configs:
  # all-2g.20gb: was removed
  all-disabled: [{devices: all, mig-enabled: false}]
  all-3g.40gb: [{devices: all, mig-enabled: true, mig-devices: {3g.40gb: 2}}]
  team-three: [{devices: all, mig-enabled: true, mig-devices: {1g.10gb: 3}}]
  team-five: [{devices: all, mig-enabled: true, mig-devices: {1g.10gb: 5}}]
"""


@pytest.fixture
def team_file(cluster):
    cluster.add_nvidia_config("team-mig", {"config.yaml": TEAM_FILE})
    cluster.edit_cluster_policy({"migManager": {"config": {"name": "team-mig", "default": ""}}})


def defined(cluster):
    config_map = cluster.api.get("ConfigMap", "gpugen-mig-config", "nvidia-gpu-operator")
    return json.loads(config_map["data"]["config.yaml"])["mig-configs"].keys()


def test_a_custom_layout_stays_defined_while_a_node_waits_to_leave_it(cluster, merge, render):
    cluster.add_nvidia_node("gpu-1")
    cluster.add_nvidia_node("gpu-2")
    inventory = """
        pools:
          custom: {gpu: A100-80GB, gpusPerNode: 1, nodes: [gpu-1, gpu-2], mig: {1g.10gb: %d}, labels: {edition: e%d}}
        rollout: {configDelay: %s}
    """
    merge(inventory % (3, 1, "90s"))
    old = cluster.labels("gpu-2")[MIG]
    cluster.add_gpu_pod("notebook", "gpu-2")
    cluster.add_nvidia_node("unmanaged", layout=[{"3g.40gb": 2}])

    early = merge(inventory % (5, 2, "90s"), env={"GPUGEN_RUN_FOR": 0})

    early.assert_logged("ConfigDelay", "gpu-1:", "nvidia-gpu-operator/nvidia-mig-manager-")
    assert (cluster.labels("gpu-2")[MIG], cluster.labels("gpu-2")["edition"]) == (old, "e2")

    cluster.sim.delays.mount = 0
    cluster.settle()
    run = cluster.argo.start(render(inventory % (5, 2, "0s")))
    run.wait_for("PodsRunning", "gpu-2:", "default/notebook")
    run.terminate()
    cluster.argo.agent().start(env={"GPUGEN_RUN_FOR": 0}).finish()
    new = cluster.labels("gpu-1")[MIG]

    assert [cluster.resources(name)["nvidia.com/gpu"] for name in ("gpu-1", "gpu-2")] == [5, 3]
    assert {old, new} <= defined(cluster)

    cluster.finish_pod("notebook")
    cluster.argo.agent().start().finish()

    assert [cluster.resources(name)["nvidia.com/gpu"] for name in ("gpu-2", "unmanaged")] == [5, 2]
    assert {old, new} & defined(cluster) == {new}


def test_an_orphaned_name_is_refused_and_an_alias_spares_only_the_nodes_that_agree(cluster, team_file, merge, render):
    cluster.add_nvidia_node("agrees", mig="team-three")
    cluster.add_nvidia_node("differs", mig="team-five")
    cluster.add_gpu_pod("job-1", "agrees")
    cluster.add_gpu_pod("job-2", "differs")
    inventory = """
        pools:
          custom: {gpu: A100-80GB, gpusPerNode: 1, nodes: [agrees, differs], mig: {1g.10gb: 3}, configAliases: %s}
    """

    refused = merge(inventory % "[team-three]", code=1)

    refused.assert_logged("ConfigOrphaned", "differs", "team-five")
    assert refused.writes == []

    run = cluster.argo.start(render(inventory % "[team-three, team-five]"))
    run.wait_for("PodsRunning", "differs:", "default/job-2")
    cluster.finish_pod("job-2")
    run.finish()

    assert cluster.watcher.cordoned == ["differs"]
    assert cluster.labels("agrees")[MIG] == cluster.labels("differs")[MIG] != "team-three"
    assert cluster.resources("agrees") == cluster.resources("differs") == {"nvidia.com/gpu": 3}


def test_stock_names_are_looked_up_in_the_users_own_file(cluster, team_file, merge):
    cluster.add_nvidia_node("gpu-1")
    cluster.add_nvidia_node("gpu-2")

    outcome = merge(
        """
        pools:
          halves: {gpu: A100-80GB, gpusPerNode: 1, nodes: [gpu-1], mig: all-3g.40gb}
          thirds: {gpu: A100-80GB, gpusPerNode: 1, nodes: [gpu-2], mig: all-2g.20gb}
        """,
        code=1,
    )

    outcome.assert_logged("LayoutUndefined", "gpu-2:", "team-mig", "all-2g.20gb")
    assert {write.path for write in outcome.writes} == {"/api/v1/nodes/gpu-1"}
    assert cluster.resources("gpu-1") == {"nvidia.com/gpu": 2}


def test_a_commit_that_sets_mixed_can_be_reverted_but_someone_elses_strategy_must_be_stated(cluster, merge):
    cluster.add_nvidia_node("gpu-1", mig="all-1g.10gb")
    inventory = """
        pools:
          shared: {gpu: A100-80GB, gpusPerNode: 1, nodes: [gpu-1], mig: %s}
        nvidia: {%s}
    """

    merge(inventory % ("all-balanced", "migStrategy: mixed"))
    assert cluster.resources("gpu-1").keys() == {f"nvidia.com/mig-{p}" for p in ("1g.10gb", "2g.20gb", "3g.40gb")}

    merge(inventory % ("all-1g.10gb", ""))
    assert (cluster.resources("gpu-1"), cluster.cluster_policy()["mig"]) == (
        {"nvidia.com/gpu": 7},
        {"strategy": "single"},
    )

    cluster.edit_cluster_policy({"mig": {"strategy": "mixed"}})
    unstated = merge(inventory % ("all-1g.10gb", ""), code=1)
    unstated.assert_logged("StrategyUnstated", "mixed")
    assert unstated.writes == []


def test_an_unlabelled_node_is_adopted_without_a_drain_only_if_its_layout_is_beyond_doubt(cluster, merge):
    cluster.edit_cluster_policy({"mig": {"strategy": "mixed"}, "migManager": {"config": {"default": ""}}})
    cluster.add_nvidia_node("whole", operands=False)
    cluster.add_nvidia_node("plugin-down", layout=[{"3g.40gb": 2}], operands=False)
    cluster.api.patch_status("Node", "plugin-down", {"allocatable": {"nvidia.com/mig-3g.40gb": "0"}})
    cluster.add_nvidia_node("filled", gpus=2, layout=[{"3g.40gb": 2}] * 2, operands=False)
    cluster.add_nvidia_node("lopsided", gpus=2, layout=[{"1g.10gb": 1}, {"1g.10gb": 5}], operands=False)

    outcome = merge(
        """
        pools:
          whole: {gpu: A100-80GB, gpusPerNode: 1, nodes: [whole, plugin-down]}
          halves: {gpu: A100-80GB, gpusPerNode: 2, nodes: [filled], mig: all-3g.40gb}
          threes: {gpu: A100-80GB, gpusPerNode: 2, nodes: [lopsided], mig: {1g.10gb: 3}}
        nvidia: {migStrategy: mixed}
        """,
        "--dry-run",
    )

    assert re.findall(r"(\S+): .*\[WouldDrain]", outcome.log) == ["lopsided", "plugin-down"]

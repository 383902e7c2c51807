"""A busy cluster that was set up by hand is imported, synced without harm, and then verified."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.harness import seed, wait_until
from tests.harness.objects import identity
from tests.live import manifests

pytestmark = [pytest.mark.cluster, pytest.mark.slow]

SEVEN, HALVES = {"1g.10gb": 7}, {"3g.40gb": 2}
SHARING, DEDICATED = "nvidia.com/device-plugin.config", "dedicated=ml:NoSchedule"
TOLERATIONS = [{"key": key, "operator": "Exists"} for key in ("nvidia.com/gpu", "dedicated")]
TOGETHER = (
    ["unmanaged-node"],
    ["label-drift", "taint-drift", "layout-state", "resource-drift", "scheduler-missing"],
    ["wrong-gpu", "layout-drift", "config-drift"],
    ["wrong-gpu-count", "object-missing"],
    ["rollout-in-progress", "setting-drift", "node-missing"],
)
"""Drifts that do not hide each other, so that one `verify` serves for them all."""


def set_up_by_hand(cluster):
    layouts = {"all-disabled": [("all", None)], "all-1g.10gb": [("all", SEVEN)], "team": [([1], HALVES), ([2], SEVEN)]}
    for config_map in (
        manifests.mig_file(layouts),
        manifests.sharing_file({"four": manifests.time_slicing(4), "off": {}}),
        manifests.dcm_file({"cpx": [("CPX/NPS4", 8)], "spx": [("SPX/NPS1", 8)]}),
        manifests.config_map("metrics", {"dcgm-metrics.csv": "# Ours\nDCGM_FI_DEV_FB_TOTAL,  gauge, All memory.\n"}),
    ):
        cluster.api.create(config_map)
    cluster.edit_cluster_policy(
        {
            "mig": {"strategy": "mixed"},
            "migManager": {"config": {"name": "custom-mig", "default": ""}},
            "devicePlugin": {"config": {"name": "plugin-config", "default": "off"}},
            "dcgmExporter": {"config": {"name": "metrics"}},
            "daemonsets": {"tolerations": TOLERATIONS},
        }
    )
    cluster.edit_device_config({"configManager": {"enable": True, "config": {"name": "dcm-profiles"}}})
    cluster.add_nvidia_node("stock-1", gpus=2, mig="all-1g.10gb", labels={"team": "ml"})
    cluster.add_nvidia_node("stock-2", gpus=2, layout=[SEVEN] * 2, labels={"team": "ml"})
    cluster.add_nvidia_node("custom", "H100-80GB", 3, mig="team")
    cluster.add_nvidia_node("whole", "H100-80GB", 2, taints=[DEDICATED])
    cluster.add_nvidia_node("shared", "T4", labels={SHARING: "four"})
    cluster.add_amd_node("cpx", partition="CPX/NPS4", labels={"dcm.amd.com/gpu-config-profile": "cpx"})
    cluster.add_amd_node("spx", labels={"dcm.amd.com/gpu-config-profile": "spx"})
    cluster.add_cpu_node("worker")
    cluster.settle()
    names = ["stock-1", "stock-2", "custom", "whole", "shared", "cpx", "spx"]
    for name in names:
        cluster.add_gpu_pod(f"job-{name}", name, next(iter(cluster.resources(name))), tolerations=TOLERATIONS)
    return names


def drifts(cluster):
    """Each rule, with a change that breaks it and the change back."""
    api, scheduler = cluster.api, (seed.SCHEDULER, seed.SCHEDULER_NAMESPACE)

    def label(node, key, value):
        before = cluster.labels(node).get(key)
        return lambda: cluster.label(node, {key: value}), lambda: cluster.label(node, {key: before})

    def patch(kind, name, namespace, change, undo):
        return lambda: api.patch(kind, name, change, namespace), lambda: api.patch(kind, name, undo, namespace)

    def rollout(record):
        values = ({"metadata": {"annotations": {"gpugen/rollout": value}}} for value in (json.dumps(record), None))
        return patch("Node", "whole", None, *values)

    def offer(count):
        return lambda: api.patch_status("Node", "cpx", {"allocatable": {"amd.com/gpu": str(count)}})

    def delete(kind, name, namespace=None):
        saved = api.get(kind, name, namespace)
        del saved["metadata"]["resourceVersion"]
        return lambda: api.delete(kind, name, namespace), lambda: api.create(saved)

    strategies = ({"spec": {"mig": {"strategy": strategy}}} for strategy in ("single", "mixed"))
    profiles = api.get("ConfigMap", "gpugen-dcm-config", "openshift-amd-gpu")["data"]
    changes = {
        "label-drift": label("stock-1", "team", "web"),
        "taint-drift": (lambda: cluster.untaint("whole", "dedicated"), lambda: cluster.taint("whole", DEDICATED)),
        "wrong-gpu": label("whole", "nvidia.com/gpu.product", "NVIDIA-H200"),
        "wrong-gpu-count": label("whole", "nvidia.com/gpu.count", "1"),
        "layout-state": label("custom", "nvidia.com/mig.config.state", "failed"),
        "layout-drift": label("custom", "nvidia.com/mig-3g.40gb.count", "1"),
        "resource-drift": (offer(63), offer(64)),
        "unmanaged-node": label("worker", "nvidia.com/gpu.present", "true"),
        "rollout-in-progress": rollout({"version": 1, "phase": "draining", "since": "2026-01-01T00:00:00+00:00"}),
        "setting-drift": patch("ClusterPolicy", "gpu-cluster-policy", None, *strategies),
        "config-drift": patch(
            "ConfigMap", "gpugen-dcm-config", "openshift-amd-gpu", {"data": None}, {"data": profiles}
        ),
        "object-missing": delete("DeviceConfig", "default", "openshift-amd-gpu"),
        "scheduler-missing": delete("Deployment", *scheduler),
        "node-missing": delete("Node", "spx"),
    }
    return {rule: SimpleNamespace(make=make, undo=undo) for rule, (make, undo) in changes.items()}


def test_import_sync_verify(cluster, gpugen, write):
    def verify():
        result = gpugen("verify", "inventories/lab.yaml", "--kubeconfig", cluster.kubeconfig, "--format", "json")
        return result.exit_code, [finding["rule"] for finding in json.loads(result.stdout)["findings"]]

    def pools(path):
        (shown,) = json.loads(gpugen("show", path, "--format", "json").stdout)["clusters"]
        return [(pool["name"], pool["nodes"], pool["taints"], pool["resources"]) for pool in shown["pools"]]

    names = set_up_by_hand(cluster)
    resources = {name: cluster.resources(name) for name in names}

    imported = gpugen("import", "--kubeconfig", cluster.kubeconfig)
    write({"inventories/lab.yaml": imported.stdout})
    assert "drain" not in imported.stderr
    assert "Imported 7 nodes into 6 pools" in imported.stderr
    assert gpugen("render").exit_code == 0
    assert verify()[0] == 1
    outcome = cluster.argo.sync(Path("overlays/lab").resolve())
    cluster.settle()

    assert outcome.code == 0, outcome.log
    assert cluster.watcher.cordoned == [], outcome.log + imported.stdout
    assert {name: cluster.resources(name) for name in names} == resources
    assert all(cluster.pod(f"job-{name}") for name in names)
    assert verify() == (0, [])

    write({"again.yaml": gpugen("import", "--kubeconfig", cluster.kubeconfig).stdout})
    assert pools("again.yaml") == pools("inventories")

    changes = drifts(cluster)
    assert sorted(rule for rules in TOGETHER for rule in rules) == sorted(changes)
    with cluster.sim.paused():  # or the operators would mend some of it
        for rules in TOGETHER:
            for rule in rules:
                changes[rule].make()
            code, found = verify()
            assert (code, sorted(found)) == (int(rules != ["unmanaged-node"]), sorted(rules))
            for rule in rules:
                changes[rule].undo()


def test_a_restarting_device_plugin_is_no_reason_to_drain(cluster, gpugen, write):
    """The sync itself restarts the plugin on every node, when it hands it gpugen's sharing file."""
    cluster.edit_cluster_policy({"migManager": {"config": {"default": ""}}})
    cluster.add_nvidia_node("by-hand", layout=[SEVEN])
    cluster.add_gpu_pod("job", "by-hand")
    write({"inventories/lab.yaml": gpugen("import", "--kubeconfig", cluster.kubeconfig).stdout})
    assert gpugen("render").exit_code == 0
    cluster.sim.delays.resources, cluster.sim.delays.termination = 0, 4
    (plugin,) = cluster.api.list("Pod", labels="app=nvidia-device-plugin-daemonset")
    cluster.api.delete(*identity(plugin))
    wait_until(lambda: not cluster.resources("by-hand"), "the kubelet to withdraw the devices")

    outcome = cluster.argo.sync(Path("overlays/lab").resolve())

    assert outcome.code == 0, outcome.log
    assert cluster.watcher.cordoned == [], outcome.log

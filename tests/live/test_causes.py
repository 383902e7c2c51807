"""Why a node lacks GPUs: each cause from a cluster that shows it."""

import pytest

from gen.analysis.diagnose import diagnose
from gen.model.hardware import catalog
from gen.observe import dump
from gen.observe.cluster import observe, of_products
from gen.observe.gpus import vendors_of
from gen.products import PRODUCTS
from tests.live import manifests
from tests.live.manifests import (
    amd_node,
    cluster_policy,
    config_map,
    dcm_file,
    device_config,
    mig_file,
    node,
    nvidia_node,
    sharing_file,
    time_slicing,
)

NONE = {"nvidia.com/gpu": 0}
DEPLOY = "nvidia.com/gpu.deploy."
STATE = "nvidia.com/mig.config.state"
WORKLOAD = "nvidia.com/gpu.workload.config"
NAMES_S = {"nvidia.com/device-plugin.config": "s"}
CPX = ["CPX/NPS4"] * 2
COUNTED = {"beta.amd.com/gpu.device-id.74a1": "2"}
DCM_FAILED = {"dcm.amd.com/gpu-config-profile-state": "failure"}
HALVES = {"3g.40gb": 2}


def policy(strategy="single", **spec):
    files = {"devicePlugin": {"config": {"name": "plugin-config"}}, "migManager": {"config": {"name": "custom-mig"}}}
    return cluster_policy(strategy, **files | spec)


def unready(states):
    message = f"ClusterPolicy is not ready; states not ready: [{states}]"
    return policy() | {"status": {"conditions": [{"type": "Error", "status": "True", "message": message}]}}


def dcm(**profiles):
    return [device_config(configManager={"config": {"name": "dcm-profiles"}}), dcm_file(profiles)]


def empty(labels=None, **options):
    return nvidia_node("a", labels=labels, resources=NONE, **options)


# fmt: off
CASES = [
    (None, "", [empty(), policy()]),
    ("NotReady", "kubelet", [empty(ready="False")]),
    ("ForVirtualMachines", "vm-vgpu", [node("a", {WORKLOAD: "vm-vgpu"})]),
    ("SandboxWorkloadsOff", "ignores", [nvidia_node("a", labels={WORKLOAD: "vm-passthrough"}), policy()]),
    ("TwoModels", "A100-SXM4-80GB and L4",
     [nvidia_node("a", layout=[HALVES], strategy="mixed", labels={"nvidia.com/gpu.product": "NVIDIA-L4"})]),
    ("TwoModels", "device id 740f and device id 74a1",
     [node("a", {f"amd.com/gpu.device-id.{id_}": "1" for id_ in ("74a1", "740f")}, {"amd.com/gpu": 2})]),
    ("DividedByProvider", "time-sharing",
     [nvidia_node("a", labels={"cloud.google.com/gke-gpu-sharing-strategy": "time-sharing"})]),
    ("PluginOff", "operands=false", [empty({DEPLOY + "operands": "false"})]),
    ("PluginOff", "device-plugin=no", [empty({DEPLOY + "device-plugin": "no"})]),
    (None, "", [amd_node("a", labels={DEPLOY + "operands": "false"})]),
    ("PluginOff", "DeviceConfig's",
     [amd_node("a", resources={"amd.com/gpu": 0}), device_config(draDriver={"enable": True})]),
    ("OtherPlugin", "another one counts", [nvidia_node("a"), policy(devicePlugin={"enabled": False})]),
    ("OtherPlugin", "as example.com/gpu-memory",
     [nvidia_node("a", resources=NONE | {"example.com/gpu-memory": "80Gi"}), policy()]),
    ("OtherPlugin", "as volcano.sh/vgpu-cores",
     [nvidia_node("a", resources=NONE | {"volcano.sh/vgpu-cores": 100}), policy(devicePlugin={"enabled": False})]),
    (None, "", [nvidia_node("a", resources=NONE | {"aliyun.com/gpu-mem": 0, "rdma/gpu-nic": 1})]),
    ("MigManagerOff", "migManager.enabled off", [nvidia_node("a", config="m"), policy(migManager={"enabled": False})]),
    ("MigManagerOff", "mig-manager=false", [nvidia_node("a", config="m", labels={DEPLOY + "mig-manager": "false"})]),
    ("OperandNotReady", "container-toolkit pod", [empty(), unready("state-container-toolkit state-device-plugin")]),
    (None, "", [empty(), unready("state-dcgm-exporter")]),
    ("DriverUpgrade", "driver pod", [empty({"nvidia.com/gpu-driver-upgrade-state": "upgrade-failed"})]),
    ("PluginPaused", "mig-manager pod", [empty({DEPLOY + "device-plugin": "paused-for-mig-change"})]),
    ("LayoutPending", "rebooting", [empty({STATE: "rebooting"}, config="all-1g.10gb")]),
    ("LayoutFailed", "all-1g.10gb", [empty({STATE: "failed"}, config="all-1g.10gb")]),
    ("LayoutUnknown", "typo", [empty({STATE: "failed"}, config="typo"), policy(), mig_file({"m": [("all", None)]})]),
    ("SharingUnknown", "no config s", [empty(NAMES_S), policy(), sharing_file({"t": time_slicing(2)})]),
    ("SharingRejected", "fewer than 2 replicas", [empty(NAMES_S), policy(), sharing_file({"s": time_slicing(1)})]),
    ("SharingRejected", "valid YAML",
     [empty(NAMES_S), policy(), config_map("plugin-config", {"s": "version: v1\nsharing: ["})]),
    ("SharingRejected", "replicas should be a whole number",
     [empty(NAMES_S), policy(), config_map("plugin-config", {"s": {"sharing": time_slicing(-1)}})]),
    ("SharingRejected", "no resources",
     [empty(NAMES_S), policy(), sharing_file({"s": {"timeSlicing": {"resources": []}}})]),
    ("SharingRejected", "MPS",
     [empty(NAMES_S), policy("mixed"), sharing_file({"s": {"mps": time_slicing(2)["timeSlicing"]}})]),
    ("StalePlugin", "edit in place",
     [nvidia_node("a", labels=NAMES_S), policy(), sharing_file({"s": time_slicing(4)})]),
    ("ForeignProfile", "asks for 1g.5gb", [empty(config="m"), policy(), mig_file({"m": [("all", {"1g.5gb": 7})]})]),
    ("GpusUnnamed", "does not name GPUs 0 and 2",
     [nvidia_node("a", layout=[{}, HALVES, {}], strategy="mixed", config="m"), policy("mixed"),
      mig_file({"m": [([1], HALVES)]})]),
    ("StrategyMismatch", "invalid under strategy single", [nvidia_node("a", layout=[None, HALVES])]),
    ("StrategyMismatch", "ClusterPolicy has mixed", [nvidia_node("a", layout=[HALVES]), policy("mixed")]),
    ("UnhealthyDevice", "1 device", [nvidia_node("a", capacity={"nvidia.com/gpu": 2})]),
    ("UncountedGpus", "second model", [nvidia_node("a", resources={"nvidia.com/gpu": 3})]),
    ("GpuLost", "fewer GPUs than the 4", [nvidia_node("a", layout=[None] * 4, resources={"nvidia.com/gpu": 3})]),
    ("TaintUntolerated", "team=a:NoSchedule", [empty(taints=["team=a:NoSchedule"]), policy()]),
    (None, "", [empty(taints=["nvidia.com/gpu:NoSchedule", "node.kubernetes.io/unschedulable:NoSchedule"]),
                        policy()]),
    ("NoDriver", "driver pod", [node("a", {"nvidia.com/gpu.present": "true"})]),
    ("NoDriver", "node labeller", [node("a", {"feature.node.kubernetes.io/amd-gpu": "true"})]),
    ("LayoutUnknown", "profile typo", [amd_node("a", profile="typo", labels=DCM_FAILED), *dcm(p=[("CPX/NPS4", 8)])]),
    ("ForeignProfile", "for 8 GPUs, and it has 2",
     [amd_node("a", CPX, profile="p", labels=DCM_FAILED | COUNTED), *dcm(p=[("CPX/NPS4", 8)])]),
    ("DeviceMissing", "7 of 8",
     [amd_node("a", ["QPX/NPS1"] * 2, profile="p", resources={"amd.com/gpu": 7}), *dcm(p=[("QPX/NPS1", 2)])]),
    ("StalePlugin", "earlier mode", [amd_node("a", ["SPX/NPS1"] * 2, profile="p"), *dcm(p=[("DPX/NPS2", 2)])]),
    ("NotSelected", "spec.selector", [amd_node("a"), device_config(selector={"site": "b"})]),
    ("RepartitionTaint", "amd-dcm", [amd_node("a", taints=["amd-dcm=up:NoExecute"])]),
    ("PluginTolerates", "never restarts",
     [amd_node("a", profile="p"), device_config(devicePlugin={"devicePluginTolerations": [{"operator": "Exists"}]})]),
    ("StrategyMismatch", "several modes", [amd_node("a", ["SPX/NPS1", "CPX/NPS1"]), device_config()]),
    ("DeviceMissing", "15 of 16", [amd_node("a", CPX, labels=COUNTED, resources={"amd.com/gpu": 15})]),
    ("StalePlugin", "earlier mode", [amd_node("a", CPX, labels=COUNTED, resources={"amd.com/gpu": 2})]),
]
# fmt: on


@pytest.mark.parametrize(("code", "says", "objects"), CASES, ids=[f"{code}: {says}" for code, says, _ in CASES])
def test_the_cause(code, says, objects):
    source = dump.Dump(dump.manifests(manifests.dump(*objects), "dump"), PRODUCTS)
    seen = observe(source, None, pods=False, search=of_products(PRODUCTS))

    causes = diagnose(seen.nodes["a"], seen, catalog.builtin(), *vendors_of(seen.nodes["a"]))

    assert [cause.code for cause in causes[:1]] == ([code] if code else [])
    assert all(says in f"{cause.problem}; {cause.cure}" for cause in causes[:1])


def test_import_and_verify_say_the_same(imported, verify):
    objects = empty(NAMES_S | {"gpugen/pool": "p"}), policy(), sharing_file({"s": time_slicing(1)})
    says = "device plugin rejects sharing config s"

    result = imported(*objects)

    assert says in result.notes
    assert any(rule == "resource-drift" and says in message for rule, _, message in verify(result.text, *objects))


def test_a_sharing_config_needs_no_version_and_is_read_beside_a_broken_one(imported):
    sharing = time_slicing(4, failRequestsGreaterThanOne=True)
    file = config_map("plugin-config", {"s": {"sharing": sharing}, "broken": "version: v1\nsharing: ["})

    pool = imported(nvidia_node("a", labels=NAMES_S, sharing=sharing), policy(), file).pool

    assert pool["timeSlicing"] == {"replicas": 4, "failRequestsGreaterThanOne": True}


def test_a_rejected_config_is_named_while_the_plugin_still_runs(imported):
    notes = imported(nvidia_node("a", labels=NAMES_S), policy(), sharing_file({"s": time_slicing(1)})).notes

    assert "Sharing config s will stop the device plugin when it restarts" in notes


def test_a_node_that_is_left_out_gets_the_cause_in_place_of_a_guess(imported):
    notes = imported(node("a", {"nvidia.com/gpu.present": "true", DEPLOY + "operands": "false"})).notes

    assert "no product and count labels. The label nvidia.com/gpu.deploy.operands=false keeps" in notes


def test_a_node_with_two_models_gets_no_pool_even_if_its_counts_add_up(imported):
    labels = {"nvidia.com/mig-3g.40gb.product": "NVIDIA-H100-PCIe-MIG-3g.40gb"}
    result = imported(nvidia_node("a", layout=[HALVES], strategy="mixed", labels=labels))

    assert result.pools == {}
    assert "It holds 2 models of GPU" in result.notes


def test_nodes_that_differ_in_strategy(imported):
    whole = nvidia_node("whole", strategy="single")
    nodes = (nvidia_node(name, layout=[HALVES], strategy=name, config="all-3g.40gb") for name in ("single", "mixed"))

    notes = imported(whole, *nodes).notes

    assert "mixed: The nodes differ in MIG strategy" in notes
    assert "would rename its nvidia.com/mig-3g.40gb to nvidia.com/gpu" in notes


def test_verify_sends_nobody_to_a_mig_manager_that_is_off(verify):
    inventory = "version: 1\npools: {p: {gpu: A100-80GB, gpusPerNode: 1, nodes: [a], mig: all-3g.40gb}}"
    whole = nvidia_node("a", config="all-3g.40gb", labels={STATE: None, "gpugen/pool": "p"})

    findings = verify(inventory, whole, cluster_policy(migManager={"enabled": False}))

    rules = {rule for rule, _, says in findings if "migManager.enabled" in says}
    assert rules == {"sync-refused", "layout-state", "resource-drift"}


def test_verify_says_what_a_dra_driver_offers_and_blames_no_device_plugin(verify):
    inventory = "version: 1\npools: {p: {gpu: A100-80GB, gpusPerNode: 2, nodes: [a]}}"
    served = empty({"gpugen/pool": "p"}, layout=[None] * 2)
    spec = {"driver": "gpu.nvidia.com", "nodeName": "a", "devices": [{"name": "gpu-0"}]}
    one_gpu = manifests.manifest("resource.k8s.io/v1", "ResourceSlice", "a") | {"spec": spec}

    found = verify(inventory, served, one_gpu, cluster_policy(devicePlugin={"enabled": False}))

    (says,) = (says for rule, _, says in found if rule == "resource-drift")
    assert "should offer 2 nvidia.com/gpu; its DRA driver offers 1" in says
    assert "device plugin" not in says

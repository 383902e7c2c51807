"""Nodes that a cloud or an add-on has labelled."""

import pytest

from tests.live.manifests import amd_node, cluster_policy, device_config, node, nvidia_node, sharing_file, time_slicing

TYPE = "node.kubernetes.io/instance-type"
GKE = "cloud.google.com/gke-accelerator"
KARPENTER = "karpenter.k8s.aws/instance-gpu-"
GROUP = {"eks.amazonaws.com/nodegroup": "gpus"}
PRESENT = "nvidia.com/gpu.present"
SHARING = "nvidia.com/device-plugin.config"
WORKLOAD = "nvidia.com/gpu.workload.config"


@pytest.mark.parametrize(
    ("labels", "offered", "gpu", "gpus"),
    [
        ({GKE: "nvidia-tesla-a100"}, 2, "A100-40GB", 2),
        ({GKE: "nvidia-h100-mega-80gb"}, 8, "H100-80GB", 8),
        ({GKE: "nvidia-l4-vws"}, 1, "L4", 1),
        ({GKE: "nvidia-h200-141gb"}, 8, "H200", 8),
        ({f"{KARPENTER}name": "a100", f"{KARPENTER}memory": "81920", f"{KARPENTER}count": "8"}, 7, "A100-80GB", 8),
        ({"eks.amazonaws.com/instance-gpu-name": "l40s"}, 1, "L40S", 1),
        ({"k8s.amazonaws.com/accelerator": "nvidia-tesla-p100"}, 1, "P100", 1),
        ({TYPE: "g5.12xlarge"}, 0, "A10G", 4),
        ({TYPE: "a2-megagpu-16g"}, 15, "A100-40GB", 16),
        ({TYPE: "g2-standard-24"}, 2, "L4", 2),
        ({TYPE: "gx3.24x120.l40s"}, 1, "L40S", 1),
        ({TYPE: "gx3-64x320x4l4"}, 0, "L4", 4),
        ({TYPE: "gx2.32x256.2v100"}, 0, "V100-16GB", 2),
        ({TYPE: "g7e.24xlarge"}, 4, "RTX-PRO-6000", 4),
        ({TYPE: "Standard_NV72ads_A10_v5"}, 2, "A10", 2),
        ({"doks.digitalocean.com/gpu-model": "rtx6000ada"}, 1, "RTX-6000-Ada", 1),
        ({TYPE: "BM.GPU.B4.8"}, 8, "A100-40GB", 8),
        ({TYPE: "BM.GPU.B200.8"}, 8, "B200", 8),
        ({TYPE: "BM.GPU.B300.HS.8"}, 0, "B300", 8),
        ({TYPE: "BM.GPU.GB200-v2.4"}, 4, "GB200", 4),
        ({TYPE: "BM.GPU.GB300.4"}, 4, "GB300", 4),
        ({TYPE: "BM.GPU.RTXPRO.8"}, 8, "RTX-PRO-6000", 8),
        ({TYPE: "BM.GPU.MI355X-v0.8"}, 8, "MI355X", 8),
        ({TYPE: "H100-2-80G"}, 2, "H100-80GB", 2),
        ({TYPE: "standard_nc48ads_a100_v4", "accelerator": "nvidia"}, 2, "A100-80GB", 2),
        ({"aliyun.accelerator/nvidia_name": "Tesla-V100-SXM2-32GB"}, 1, "V100-32GB", 1),
        ({"gpu.nvidia.com/class": "A100_NVLINK_80GB"}, 8, "A100-80GB", 8),
        ({"doks.digitalocean.com/gpu-model": "mi300x"}, 8, "MI300X", 8),
    ],
)
def test_the_provider_names_the_model(imported, labels, offered, gpu, gpus):
    resource = "amd.com/gpu" if gpu.startswith("MI") else "nvidia.com/gpu"
    result = imported(node("a", labels, {resource: offered}))

    assert (result.pool["gpu"], result.pool["gpusPerNode"], result.inventory.get("catalog")) == (gpu, gpus, None)


def test_replicas_are_not_taken_for_gpus(imported):
    policy = cluster_policy(devicePlugin={"config": {"name": "plugin-config", "default": "four"}})
    shared = node("a", {GKE: "nvidia-l4"}, {"nvidia.com/gpu": 8})

    pool = imported(shared, policy, sharing_file({"four": time_slicing(4)})).pool

    assert (pool["gpusPerNode"], pool["timeSlicing"]) == (2, 4)


@pytest.mark.parametrize(
    ("labels", "reason"),
    [
        ({f"{KARPENTER}name": "a100"}, "could be A100-40GB or A100-80GB"),
        ({TYPE: "gr6f.4xlarge"}, "only a part of one L4"),
        ({TYPE: "g4-standard-24", GKE: "nvidia-rtx-pro-6000"}, "only a part of one RTX-PRO-6000"),
        ({f"{KARPENTER}name": "l40s", f"{KARPENTER}memory": "22888"}, "only a part of one L40S"),
        ({GKE: "nvidia-z900"}, "is not in the catalogue"),
        ({GKE: "nvidia-tesla-a100", "cloud.google.com/gke-gpu-partition-size": "1g.9gb"}, "MIG profile '1g.9gb'"),
        ({TYPE: "Standard_NC48ads_A100_v4"}, "not all divided or shared alike"),
        ({TYPE: "Standard_NC24ads_A100_v4", PRESENT: "true"}, "divided or shared, and no label says how"),
    ],
)
def test_a_provider_that_says_too_little_is_not_guessed_at(imported, labels, reason):
    result = imported(node("a", labels, {"nvidia.com/gpu": 7}))

    assert result.pools == {}
    assert reason in result.notes


def test_verify_believes_the_provider_too(verify):
    inventory = "version: 1\npools: {a: {gpu: %s, gpusPerNode: 1, nodes: [a]}}"
    found = node("a", {GKE: "nvidia-tesla-v100", "gpugen/pool": "a"}, {"nvidia.com/gpu": 1})

    assert verify(inventory % "V100", found) == []
    assert [message for _, _, message in verify(inventory % "T4", found)] == ["a: it has V100-16GB, not T4"]


@pytest.mark.parametrize(
    "key",
    [
        "eks.amazonaws.com/nodegroup",
        "cloud.google.com/gke-nodepool",
        "hypershift.openshift.io/nodePool",
        "ibm-cloud.kubernetes.io/worker-pool-name",
        "lke.linode.com/pool-id",
        "hcloud/node-group",
        "tke.cloud.tencent.com/nodepool-id",
        "kubernetes.civo.com/civo-node-pool",
        "yandex.cloud/node-group-id",
        "k8s.example.net/machine-pool-name",
    ],
)
def test_each_node_group_becomes_a_selector(imported, key):
    groups = {"a": "blue", "b": "blue", "c": "010"}
    pools = imported(*(nvidia_node(name, "T4", labels={key: group}) for name, group in groups.items())).pools

    assert pools == {
        "t4-010": {"gpu": "T4", "gpusPerNode": 1, "selector": {key: "010"}, "expectedNodes": 1},
        "t4-blue": {"gpu": "T4", "gpusPerNode": 1, "selector": {key: "blue"}, "expectedNodes": 2},
    }


def test_an_old_aks_node_names_its_group_without_a_domain(imported):
    labels = {"agentpool": "gpu", "kubernetes.azure.com/cluster": "c"}

    assert imported(nvidia_node("a", "T4", labels=labels)).pool["selector"] == {"agentpool": "gpu"}


def test_a_selector_picks_no_node_of_another_kind(imported):
    def labels(instance_type):
        return {"karpenter.sh/nodepool": "any", TYPE: instance_type}

    result = imported(
        node("cpu", labels("m5.large")),
        nvidia_node("t4", "T4", labels=labels("g4dn.xlarge")),
        nvidia_node("whole", labels=labels("odd")),
        nvidia_node("sliced", layout=[{"3g.40gb": 2}], config="all-3g.40gb", labels=labels("odd")),
    )

    members = {name: pool.get("selector") or pool["nodes"] for name, pool in result.pools.items()}
    assert members == {"t4": labels("g4dn.xlarge"), "a100-80gb": ["whole"], "a100-80gb-3g.40gb": ["sliced"]}
    assert "whole: Its name will not last" in result.notes


def test_a_managed_pool_that_spans_groups_stays_one(imported):
    nodes = (nvidia_node(n, "T4", labels={"gpugen/pool": "p", "eks.amazonaws.com/nodegroup": n}) for n in "ab")

    assert imported(*nodes).pools["p"]["nodes"] == ["a", "b"]


@pytest.mark.parametrize(
    ("labels", "taints"),
    [
        ({"cloud.google.com/gke-spot": "true"}, ["cloud.google.com/gke-spot=true", "nvidia.com/gpu=present"]),
        ({"kubernetes.azure.com/mode": "user", "storagetier": "x"}, ["kubernetes.azure.com/scalesetpriority=spot"]),
        ({"ibm-cloud.kubernetes.io/zone": "a", "privateVLAN": "1", "arch": "amd64"}, []),
        ({"oci.oraclecloud.com/fault-domain": "a", "displayName": "x"}, ["oci.oraclecloud.com/oke-is-preemptible"]),
        ({"k8s.scaleway.com/managed": "true", "topology.csi.scaleway.com/zone": "a"}, ["karpenter.sh/disrupted"]),
        ({"scheduling.cast.ai/spot": "true"}, ["aws-node-termination-handler/spot-itn=x"]),
        ({"extensions.talos.dev/kmod": "1"}, ["medik8s.io/remediation=snr", "weave.works/kured-node-reboot"]),
        ({"yandex.cloud/preemptible": "false"}, []),
        ({"flatcar-linux-update.v1.flatcar-linux.net/reboot-needed": "true", "disks.example.com/nodeid": "a"}, []),
        ({"kubevirt.io/schedulable": "true", "cpumanager": "true"}, ["kubevirt.io/drain=draining"]),
    ],
)
def test_what_a_platform_sets_is_left_to_it(imported, labels, taints):
    taints = [f"{taint}:NoSchedule" for taint in (*taints, "sku=gpu")]
    pool = imported(nvidia_node("a", labels=labels | {"team": "ml"}, taints=taints)).pool

    assert (pool["labels"], pool["taints"]) == ({"team": "ml"}, ["sku=gpu:NoSchedule"])


def test_the_same_words_are_the_users_elsewhere(imported):
    labels = {"accelerator": "a100", "nodepool": "x", "region": "b", "example.com/node-pool": "y"}
    pool = imported(nvidia_node("a", labels=labels, taints=["nvidia.com/gpu=present:NoSchedule"])).pool

    assert (pool["labels"], pool["taints"], pool["nodes"]) == (labels, ["nvidia.com/gpu=present:NoSchedule"], ["a"])


@pytest.mark.parametrize(
    ("labels", "resource", "gpu"),
    [
        ({WORKLOAD: "vm-passthrough"}, "TU104GL_TESLA_T4", "T4"),
        ({WORKLOAD: "vm-passthrough"}, "GH100_H100_SXM5_80GB", "H100-80GB"),
        ({"nvidia.com/gpu.deploy.vfio-manager": "true"}, "AD102GL_L40S", "L40S"),
    ],
)
def test_a_passthrough_node_is_known_and_healthy(imported, verify, labels, resource, gpu):
    resources = {f"nvidia.com/{resource}": 2, "nvidia.com/GH100_H100_NVSWITCH": 4, "nvidia.com/gpu": 0}
    result = imported(node("a", labels, resources))

    assert result.pool == {"gpu": gpu, "gpusPerNode": 2, "nodes": ["a"], "labels": {WORKLOAD: "vm-passthrough"}}
    synced = node("a", labels | result.pool["labels"] | {"gpugen/pool": next(iter(result.pools))}, resources)
    assert verify(result.text, synced) == []


def test_a_vgpu_host_is_not_taken_for_broken(imported):
    result = imported(node("a", {WORKLOAD: "vm-vgpu"}, {"nvidia.com/NVIDIA_A10-4Q": 12}))

    assert "Left out. Its GPUs go to virtual machines (vm-vgpu), which is healthy" in result.notes


@pytest.mark.parametrize(
    "taint",
    [
        "mesh.example.com/not-ready",
        "example.com/StorageNotReady=true",
        "example.com/cache=not-ready",
        "example.com/startup-taint",
        "nodewright.nvidia.com=runtime-required",
        "example.com/scaler=1767225600",
        "example.com/retired=2026-01-01T10.00.00Z",
    ],
)
def test_a_temporary_taint_does_not_split_a_group(imported, taint):
    lasting = ["account=123456789012:NoSchedule", "team=startup:NoSchedule"]
    taints = {"a": lasting, "b": [*lasting, f"{taint}:NoSchedule"]}

    pool = imported(*(nvidia_node(name, "T4", labels=GROUP, taints=each) for name, each in taints.items())).pool

    assert (pool["selector"], pool["taints"]) == (GROUP, lasting)


@pytest.mark.parametrize("labels", [{}, {SHARING: "four"}], ids=["inherited", "named"])
def test_a_starting_node_is_no_evidence_against_its_sharing_config(imported, labels):
    policy = cluster_policy(devicePlugin={"config": {"name": "plugin-config", "default": "" if labels else "four"}})
    working = nvidia_node("a", "L4", sharing=time_slicing(4), labels=labels)

    result = imported(working, node("b", {TYPE: "g6.xlarge"} | labels), policy, sharing_file({"four": time_slicing(4)}))

    assert (result.pool["nodes"], result.pool["timeSlicing"]) == (["a", "b"], 4)
    assert "has not taken effect" not in result.notes


@pytest.mark.parametrize(("strategy", "resource"), [("single", "gpu"), ("mixed", "mig-3g.40gb")])
def test_a_starting_node_gets_the_layout_that_it_names(imported, strategy, resource):
    policy = cluster_policy(strategy, devicePlugin={"config": {"name": "plugin-config"}})
    starting = node("a", {TYPE: "p4de.24xlarge", "nvidia.com/mig.config": "all-3g.40gb", SHARING: "two"})

    pool = imported(starting, policy, sharing_file({"two": time_slicing(2, f"nvidia.com/{resource}")})).pool

    assert (pool["gpusPerNode"], pool["mig"], pool["timeSlicing"]) == (8, "all-3g.40gb", 2)


@pytest.mark.parametrize(
    ("working", "labels"),
    [
        (
            nvidia_node("a", "L4", sharing=time_slicing(4), labels=GROUP | {SHARING: "s"}),
            {SHARING: "s", PRESENT: "true"},
        ),
        (nvidia_node("a", config="all-disabled", labels=GROUP), {PRESENT: "true"}),
        (amd_node("a", labels=GROUP), {"feature.node.kubernetes.io/amd-gpu": "true"}),
    ],
)
def test_a_starting_node_joins_its_groups_pool_without_any_config_map(imported, working, labels):
    pool = imported(working, node("b", GROUP | labels)).pool

    assert (pool["selector"], pool["expectedNodes"]) == (GROUP, 2)


def test_a_starting_node_of_another_instance_type_does_not(imported):
    working = nvidia_node("a", "L4", labels=GROUP | {TYPE: "g6.xlarge"})

    assert imported(working, node("b", GROUP | {TYPE: "g4dn.xlarge"})).pools.keys() == {"l4", "t4"}


@pytest.mark.parametrize(
    ("mix", "config", "strategy", "says"),
    [
        (
            None,
            None,
            "single",
            "offers 7 of 8 nvidia.com/gpu: its provider counts 8",
        ),
        ({"3g.40gb": 2}, "all-3g.40gb", "single", "offers 14 of 16"),
        ({"3g.40gb": 2}, "all-3g.40gb", "mixed", "offers 14 of 16"),
    ],
)
def test_a_node_that_has_lost_a_gpu_stays_in_its_pool(imported, mix, config, strategy, says):
    options = {"config": config, "strategy": strategy, "labels": GROUP | {TYPE: "p4de.24xlarge"}}

    result = imported(*(nvidia_node(f"has-{gpus}", layout=[mix] * gpus, **options) for gpus in (7, 8)))

    assert (result.pool["gpusPerNode"], result.pool["selector"]) == (8, GROUP)
    assert f"has-7: It {says}" in result.notes


def test_the_layout_of_a_lost_gpu_is_not_guessed_where_the_others_differ(imported):
    result = imported(
        nvidia_node("a", layout=[None, {"3g.40gb": 2}], strategy="mixed", labels={TYPE: "a2-ultragpu-4g"})
    )

    assert result.pool["gpusPerNode"] == 2
    assert "Its provider counts 4 GPUs, and it shows 2" in result.notes


def test_the_instance_type_tells_how_many_gpus_hold_the_instances(imported):
    result = imported(nvidia_node("a", layout=[{"2g.20gb": 1}] * 4, config="mine", labels={TYPE: "a2-ultragpu-4g"}))

    assert (result.pool["gpusPerNode"], result.pool["mig"]) == (4, {"2g.20gb": 1})
    assert "was taken to be" not in result.notes


@pytest.mark.parametrize(
    ("labels", "offered"), [({}, 8), ({"beta.amd.com/gpu.device-id.74a1": "7"}, 56)], ids=["stale", "lost"]
)
def test_the_instance_type_counts_amd_gpus_beside_the_labeller(imported, labels, offered):
    labels = labels | {"amd.com/gpu.device-id": "74a1", "amd.com/gpu.compute-memory-partition": "cpx_nps4"}

    result = imported(node("a", labels | {TYPE: "BM.GPU.MI300X.8"}, {"amd.com/gpu": offered}))

    assert (result.pool["gpusPerNode"], result.pool["partition"]) == (8, "CPX/NPS4")
    assert f"offers {offered} of 64" in result.notes


def test_a_passthrough_nodes_unhealthy_devices_are_reported(imported, verify):
    labels, card = {WORKLOAD: "vm-passthrough", "gpugen/pool": "vms"}, "nvidia.com/AD102GL_L40S"
    host = node("a", labels, {card: 0}, capacity={card: 2})

    result = imported(host)

    assert "marked 2 devices unhealthy" in result.notes
    assert [(rule, message) for rule, _, message in verify(result.text, host)] == [
        ("resource-drift", "a: the device plugin has marked 2 devices unhealthy")
    ]


@pytest.mark.parametrize(
    ("mode", "device_id", "resource"), [("pf", "74a5", "gpu_pf"), ("vf", "74b9", "gpu_vf"), ("vf", "74b9", "gpu")]
)
def test_an_amd_host_of_virtual_machines_is_neither_broken_nor_a_guest(imported, verify, mode, device_id, resource):
    labels = {"amd.com/gpu.mode": f"{mode}-passthrough", "amd.com/gpu.device-id": device_id}
    host, pooled = (node("a", labels | more, {f"amd.com/{resource}": 4}) for more in ({}, {"gpugen/pool": "p"}))

    result = imported(host)

    assert f"Left out. Its GPUs go to virtual machines ({mode}-passthrough), so it rightly" in result.notes
    assert verify(result.text, host) == []
    assert verify("version: 1\npools: {p: {gpu: MI325X, gpusPerNode: 4, nodes: [a]}}", pooled, device_config()) == []


@pytest.mark.parametrize(
    ("labels", "is_enabled"), [({"nvidia.com/gpu.deploy.device-plugin": "false"}, True), ({}, False)]
)
def test_a_node_without_the_device_plugin_inherits_no_sharing(imported, labels, is_enabled):
    policy = cluster_policy(devicePlugin={"enabled": is_enabled, "config": {"name": "plugin-config", "default": "s"}})
    idle = nvidia_node("a", "L4", labels=labels, resources={"nvidia.com/gpu": 0})

    assert "timeSlicing" not in imported(idle, policy, sharing_file({"s": time_slicing(4)})).pool

"""What each vendor reads from a node, and how it names resources."""

from dataclasses import replace

import pytest

from gen.core.kube.nodes import Node
from gen.core.vendors import AMD, NVIDIA


def node(labels, resources=None):
    amounts = {name: str(count) for name, count in (resources or {}).items()}
    return Node.from_json(
        {"metadata": {"name": "n", "labels": labels}, "status": {"allocatable": amounts, "capacity": amounts}}
    )


def test_shared_slices_under_single_are_read_as_devices_before_sharing():
    labels = {
        "nvidia.com/gpu.product": "NVIDIA-H100-80GB-HBM3-MIG-2g.20gb-SHARED",
        "nvidia.com/gpu.count": "6",
        "nvidia.com/gpu.replicas": "4",
    }
    gpus = NVIDIA.read(node(labels, {"nvidia.com/gpu.shared": 24, "amd.com/gpu": 1}))
    assert (gpus.product, gpus.shape, gpus.count) == ("NVIDIA-H100-80GB-HBM3", "2g.20gb", 6)
    assert gpus.devices == {"nvidia.com/gpu": 6}
    assert gpus.is_divided


@pytest.mark.parametrize(
    ("resource", "labels", "replicas"),
    [
        ("gpu.shared", {"gpu.count": "2", "gpu.replicas": "1"}, {"nvidia.com/gpu": 6}),
        ("gpu.shared", {"gpu.count": "2"}, {"nvidia.com/gpu": 6}),
        ("gpu.shared", {"gpu.count": "2", "gpu.replicas": "12"}, {"nvidia.com/gpu": 12}),
        ("gpu.shared", {"gpu.replicas": "1"}, {}),
        ("gpu.shared", {"gpu.count": "2", "gpu.replicas": "1", "mig-3g.40gb.count": "2"}, {}),
        ("mig-3g.40gb.shared", {"mig-3g.40gb.count": "4", "mig-3g.40gb.replicas": "1"}, {"nvidia.com/mig-3g.40gb": 3}),
        ("gpu", {"gpu.count": "2", "gpu.replicas": "1"}, {"nvidia.com/gpu": 1}),
    ],
)
def test_a_renamed_resource_is_shared_whatever_its_label_says(resource, labels, replicas):
    labels = {f"nvidia.com/{key}": value for key, value in labels.items()}
    assert NVIDIA.read(node(labels, {f"nvidia.com/{resource}": 12})).replicas == replicas


def test_slices_under_mixed_are_known_while_the_device_plugin_restarts():
    gpus = NVIDIA.read(node({"nvidia.com/mig-1g.10gb.count": "7", "nvidia.com/mig-3g.40gb.count": "0"}))
    assert (gpus.slices, gpus.devices, gpus.is_divided) == ({"1g.10gb": 7}, {}, True)


@pytest.mark.parametrize(
    ("vendor", "labels", "is_off", "workload"),
    [
        (NVIDIA, {}, False, None),
        (NVIDIA, {"nvidia.com/gpu.deploy.device-plugin": "paused-for-mig-change"}, False, None),
        (NVIDIA, {"nvidia.com/gpu.deploy.device-plugin": "false"}, True, None),
        (NVIDIA, {"nvidia.com/gpu.deploy.operands": "false"}, True, None),
        (NVIDIA, {"nvidia.com/gpu.workload.config": "vm-vgpu"}, False, "vm-vgpu"),
        (NVIDIA, {"nvidia.com/gpu.deploy.vfio-manager": "true"}, False, "vm-passthrough"),
        (AMD, {"amd.com/gpu.mode": "container"}, False, None),
        (AMD, {"beta.amd.com/gpu.mode": "pf-passthrough"}, False, "pf-passthrough"),
    ],
)
def test_labels_say_what_serves_the_gpus(vendor, labels, is_off, workload):
    gpus = vendor.read(node(labels))
    assert (gpus.is_plugin_off, gpus.vm_workload) == (is_off, workload)


def test_an_edited_node_is_read_anew():
    before = node({"nvidia.com/mig.config": "all-disabled"})
    assert NVIDIA.read(before) is NVIDIA.read(before)
    assert NVIDIA.read(replace(before, labels={"nvidia.com/mig.config": "all-balanced"})).layout == "all-balanced"


@pytest.mark.parametrize(
    ("vendor", "size", "under_mixed"),
    [
        (NVIDIA, "whole", "nvidia.com/gpu"),
        (NVIDIA, "1g.10gb+me", "nvidia.com/mig-1g.10gb.me"),
        (AMD, "whole", "amd.com/gpu"),
        (AMD, "spx_nps1", "amd.com/spx_nps1"),
    ],
)
def test_only_mixed_puts_the_size_in_the_name(vendor, size, under_mixed):
    assert vendor.resource_name(size, "mixed") == under_mixed
    assert vendor.resource_name(size, "single") == f"{vendor}.com/gpu"

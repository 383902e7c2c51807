"""Dumps of full-size Nodes, as `oc get nodes -o json` writes them."""

import hashlib
import json
from pathlib import Path

# Product, MIG config, the totals that it gives, and whole GPUs.
_KINDS = (
    ("NVIDIA-H100-80GB-HBM3", "all-disabled", {}, 8),
    ("NVIDIA-H100-80GB-HBM3", "all-balanced", {"1g.10gb": 16, "2g.20gb": 8, "3g.40gb": 8}, 0),
    ("NVIDIA-A100-SXM4-80GB", "all-1g.10gb", {"1g.10gb": 56}, 0),
    ("NVIDIA-A100-SXM4-40GB", "all-3g.20gb", {"3g.20gb": 16}, 0),
)
_CONDITIONS = {"MemoryPressure": "False", "DiskPressure": "False", "PIDPressure": "False", "Ready": "True"}


def write(path: Path, nodes: int) -> None:
    """A List as `oc get nodes -o json` prints it. Each Node has about 200 labels and the kubelet's 50 images."""
    items = [node(index, index // 50 % len(_KINDS)) for index in range(nodes)]
    path.write_text(json.dumps({"apiVersion": "v1", "items": items, "kind": "List"}, indent=4))


def node(index: int, kind: int = 0) -> dict:
    """By default, one with eight whole H100s."""
    name = f"gpu-{index:05}.prod.example.com"
    product, config, slices, whole = _KINDS[kind]
    features = [f"cpu-cpuid.FEATURE{number:03}" for number in range(160)]
    labels = {f"feature.node.kubernetes.io/{feature}": "true" for feature in features}
    labels |= {f"nvidia.com/gpu.deploy.operand-{number}": "true" for number in range(20)}
    labels |= {
        "kubernetes.io/hostname": name,
        "nvidia.com/gfd.timestamp": str(1_760_000_000 + index),
        "nvidia.com/gpu.count": "8",
        "nvidia.com/gpu.product": product,
        "nvidia.com/gpu.replicas": "1" if whole else "0",
        "nvidia.com/mig.config": config,
        "nvidia.com/mig.config.state": "success",
        "nvidia.com/mig.strategy": "mixed",
        "rack": f"r{index // 20}",
        "team": "research",
    }
    resources = {"cpu": "128", "memory": "2113442836Ki", "pods": "250", "nvidia.com/gpu": str(whole)}
    for profile, count in slices.items():
        resource = f"nvidia.com/mig-{profile}"
        labels |= {f"{resource}.count": str(count), f"{resource}.replicas": "1"}
        resources[resource] = str(count)
    digests = [hashlib.sha256(f"{index}/{number}".encode()).hexdigest() for number in range(50)]
    repository = "registry.example.com/platform/release-payload"
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {
            "annotations": {"nfd.node.kubernetes.io/feature-labels": ",".join(features)},
            "labels": labels,
            "name": name,
        },
        "spec": {"taints": [{"effect": "NoSchedule", "key": "nvidia.com/gpu"}]},
        "status": {
            "allocatable": resources,
            "capacity": resources,
            "conditions": [
                {"lastHeartbeatTime": "2026-01-01T00:00:00Z", "reason": f"Kubelet{kind}", "status": value, "type": kind}
                for kind, value in _CONDITIONS.items()
            ],
            "images": [
                {"names": [f"{repository}@sha256:{digest}", f"{repository}:{digest[:12]}"], "sizeBytes": 812_345_678}
                for digest in digests
            ],
        },
    }

"""Dumps of full-size Nodes and pods, as `oc get -o json` writes them."""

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
_APPS = 1000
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


def write_cluster(folder: Path, nodes: int, pods: int) -> None:
    """Write `cluster.json` with these Nodes and pods, and `prod.yaml`, which gives every node another layout.

    A third of the pods hold a GPU, a third are DaemonSets', and each GPU pod's Deployment has a disruption budget.
    """
    items = [node(index, index // 50 % len(_KINDS)) for index in range(nodes)]
    items += [_pod(index, items[index % nodes], index // nodes % 3) for index in range(pods)]
    items += [_budget(number) for number in range(_APPS)]
    policy = {"metadata": {"name": "gpu-cluster-policy"}, "spec": {"mig": {"strategy": "mixed"}}}
    items.append({"apiVersion": "nvidia.com/v1", "kind": "ClusterPolicy", **policy})
    (folder / "cluster.json").write_text(json.dumps({"apiVersion": "v1", "items": items, "kind": "List"}, indent=4))

    models = {"H100-80GB": "all-1g.10gb", "A100-80GB": "all-balanced", "A100-40GB": "all-1g.5gb"}
    pools = {
        gpu.lower(): {"gpu": gpu, "gpusPerNode": 8, "mig": mig, "selector": {"nvidia.com/gpu.product": product}}
        for (gpu, mig), (product, *_) in zip(models.items(), _KINDS[1:], strict=True)
    }
    sections = {"nvidia": {"migStrategy": "mixed"}, "rollout": {"maxUnavailable": "2%", "busyNodes": "evict"}}
    (folder / "prod.yaml").write_text(json.dumps({"version": 1, "pools": pools, **sections}))


def _pod(index: int, host: dict, kind: int) -> dict:
    """Kind 0 holds a GPU and selects its rack, 1 is a DaemonSet's, and 2 a plain server."""
    app, started = f"app-{index % _APPS}", "2026-01-01T00:00:00Z"
    offered = next(name for name, count in host["status"]["allocatable"].items() if "nvidia" in name and count != "0")
    limits = {"cpu": "2", "memory": "8Gi", **({offered: "1"} if kind == 0 else {})}
    image = f"registry.example.com/{app}@sha256:{hashlib.sha256(app.encode()).hexdigest()}"
    owner = {"kind": "DaemonSet", "name": "logs"} if kind == 1 else {"kind": "ReplicaSet", "name": f"{app}-5d8f7"}
    mount = {"mountPath": "/var/run/secrets/kubernetes.io/serviceaccount", "name": "api-access", "readOnly": True}
    sources = [
        {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
        {"configMap": {"items": [{"key": "ca.crt", "path": "ca.crt"}], "name": "kube-root-ca.crt"}},
    ]
    container = {
        "env": [{"name": f"SETTING_{number}", "value": f"value-{number}"} for number in range(8)],
        "image": image,
        "name": "main",
        "resources": {"limits": limits, "requests": limits},
        "volumeMounts": [mount],
    }
    failures = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
    passed = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled")
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "annotations": {"openshift.io/scc": "restricted-v2"},
            "creationTimestamp": started,
            "labels": {"app": app if kind == 0 else "other", "pod-template-hash": "5d8f7"},
            "name": f"{app}-5d8f7-{index:05}",
            "namespace": f"team-{index % _APPS // 10}",
            "ownerReferences": [{"apiVersion": "apps/v1", "controller": True, **owner}],
            "uid": f"00000000-0000-0000-0000-{index:012}",
        },
        "spec": {
            "containers": [container],
            "nodeName": host["metadata"]["name"],
            "nodeSelector": {"rack": host["metadata"]["labels"]["rack"]} if kind == 0 else {},
            "tolerations": [
                {"effect": "NoSchedule", "key": "nvidia.com/gpu", "operator": "Exists"},
                *({"effect": "NoExecute", "key": k, "operator": "Exists", "tolerationSeconds": 300} for k in failures),
            ],
            "volumes": [{"name": "api-access", "projected": {"defaultMode": 420, "sources": sources}}],
        },
        "status": {
            "conditions": [{"lastTransitionTime": started, "status": "True", "type": name} for name in passed],
            "containerStatuses": [{"image": image, "imageID": image, "name": "main", "ready": True, "restartCount": 0}],
            "phase": "Running",
            "startTime": started,
        },
    }


def _budget(number: int) -> dict:
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": f"app-{number}", "namespace": f"team-{number // 10}"},
        "spec": {"maxUnavailable": 1, "selector": {"matchLabels": {"app": f"app-{number}"}}},
        "status": {"currentHealthy": 10, "desiredHealthy": 9, "disruptionsAllowed": 1},
    }

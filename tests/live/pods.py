"""Pods and disruption budgets as a cluster holds them."""

from tests.live.manifests import manifest

STARTED = "2026-01-01T00:00:00Z"


def container(limits, **fields):
    return {"name": "main", "resources": {"limits": {key: str(count) for key, count in limits.items()}}, **fields}


def pod(name, node=None, limits=None, *, owner=None, labels=None, phase=None, ready=True, metadata=None, **spec):
    """`name` may begin with a namespace, and `owner` reads `Job train`. Without `limits` it asks for one GPU."""
    namespace, _, name = name.rpartition("/")
    spec = {"containers": [container({"nvidia.com/gpu": 1} if limits is None else limits)], **spec}
    status = {"phase": phase or ("Running" if node else "Pending")}
    if node:
        spec["nodeName"] = node
        status |= {"startTime": STARTED, "conditions": [{"type": "Ready", "status": str(ready)}]}
    obj = manifest("v1", "Pod", name, namespace or "lab", spec=spec, status=status)
    owners = [dict(zip(("kind", "name"), owner.split(), strict=True), controller=True)] if owner else []
    obj["metadata"] |= {"uid": f"uid-{namespace}{name}", "creationTimestamp": STARTED, "labels": labels or {}}
    obj["metadata"] |= {"ownerReferences": owners, **(metadata or {})}
    return obj


def budget(name, selector, healthy, needed, namespace="lab", **spec):
    status = {"currentHealthy": healthy, "desiredHealthy": needed, "disruptionsAllowed": max(0, healthy - needed)}
    spec = {"selector": selector, **spec}
    return manifest("policy/v1", "PodDisruptionBudget", name, namespace, spec=spec, status=status)

"""Questions about Kubernetes objects, which are plain dicts here."""

from ruamel.yaml import YAML

GPU_RESOURCES = ("nvidia.com/gpu", "nvidia.com/mig-", "amd.com/")
MIRROR = "kubernetes.io/config.mirror"
CLAIMS_GPU = "example.com/claims-a-gpu"
"""Tells the simulators and the watcher what a pod's claim holds. gpugen has to read the claim."""


def load_all(text):
    return [document for document in YAML(typ="safe").load_all(text) if document]


def manifest(kind, name, namespace=None, *, labels=None, **fields):
    """An object without its `apiVersion`, which the client fills in."""
    metadata = {"name": name, "namespace": namespace, "labels": labels}
    return {"kind": kind, "metadata": {key: value for key, value in metadata.items() if value}, **fields}


def dig(value, *path, default=None):
    for key in path:
        value = (value or {}).get(key)
    return default if value is None else value


def name_of(obj):
    return obj["metadata"]["name"]


def namespace_of(obj):
    return obj["metadata"].get("namespace")


def identity(obj):
    return obj["kind"], name_of(obj), namespace_of(obj)


def version_of(obj):
    """With one etcd behind the API server, versions order the writes to all kinds."""
    return int(obj["metadata"]["resourceVersion"])


def labels_of(obj):
    return dig(obj, "metadata", "labels", default={})


def taints_of(node):
    return dig(node, "spec", "taints", default=[])


def is_cordoned(node):
    return dig(node, "spec", "unschedulable", default=False)


def is_in_maintenance(node):
    """Whether the machine-config operator, or either vendor's upgrade controller, has taken the node."""
    annotations = dig(node, "metadata", "annotations", default={})
    upgrade = labels_of(node).get("nvidia.com/gpu-driver-upgrade-state") or "upgrade-done"
    return (
        annotations.get("machineconfiguration.openshift.io/state", "Done") != "Done"
        or upgrade not in ("upgrade-done", "upgrade-required")
        or any(taint["key"] == "amd-gpu-driver-upgrade" for taint in taints_of(node))
    )


def tolerates(tolerations, taint):
    return any(
        toleration.get("key", "") in ("", taint["key"])
        and toleration.get("effect", "") in ("", taint["effect"])
        and (toleration.get("operator") == "Exists" or toleration.get("value", "") == taint.get("value", ""))
        for toleration in tolerations
    )


def daemon_set_of(pod):
    owners = dig(pod, "metadata", "ownerReferences", default=[])
    return next((owner["name"] for owner in owners if owner["kind"] == "DaemonSet"), None)


def is_static(pod):
    return MIRROR in dig(pod, "metadata", "annotations", default={})


def has_finished(pod):
    return dig(pod, "status", "phase") in ("Succeeded", "Failed")


def holds_gpu(pod):
    """A terminating pod still holds its GPUs; a finished one does not. mig-manager removes NVIDIA's validators."""
    owners = dig(pod, "metadata", "ownerReferences", default=[])
    if has_finished(pod) or any(owner["kind"] == "ClusterPolicy" for owner in owners):
        return False
    if CLAIMS_GPU in dig(pod, "metadata", "annotations", default={}):
        return True
    for container in pod["spec"]["containers"] + pod["spec"].get("initContainers", []):
        limits = dig(container, "resources", "limits", default={})
        if any(resource.startswith(GPU_RESOURCES) and count != "0" for resource, count in limits.items()):
            return True
    return False

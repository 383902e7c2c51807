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
    if daemon_set_of(pod) and "nvidia.com/gpu.deploy.client" in dig(pod, "spec", "nodeSelector", default={}):
        return False  # mig-manager stops it first
    for container in _containers(pod):
        limits = dig(container, "resources", "limits", default={})
        if any(resource.startswith(GPU_RESOURCES) and count != "0" for resource, count in limits.items()):
            return True
    is_driver = labels_of(pod).get("app.kubernetes.io/component") == "nvidia-driver"
    return not (daemon_set_of(pod) or is_static(pod) or is_driver) and _reaches_gpu_without_limit(pod)


def _containers(pod):
    return [each for key, value in pod["spec"].items() if key.lower().endswith("containers") for each in value]


def _reaches_gpu_without_limit(pod):
    """Every image is taken to be a CUDA image, which asks NVIDIA's runtime for all GPUs unless the pod overrides it."""
    spec, marks = pod["spec"], labels_of(pod) | dig(pod, "metadata", "annotations", default={})
    for key, value in marks.items():
        if key.split("/")[0] in ("gpu-fraction", "gpu-memory", "runai-gpu-group", "hami.io"):
            return True
        if "cdi.k8s.io/" in key and "/gpu=" in value:
            return True
    paths = [dig(volume, "hostPath", "path", default="") for volume in spec.get("volumes", [])]
    if any(path.startswith(("/dev/nvidia", "/dev/kfd")) for path in paths):
        return True
    for container in _containers(pod):
        env = {"NVIDIA_VISIBLE_DEVICES": "all"} if "nvidia" in spec.get("runtimeClassName", "") else {}
        env |= {each["name"]: each.get("valueFrom") or each.get("value") for each in container.get("env", [])}
        if any(name.endswith("_VISIBLE_DEVICES") and env[name] not in (None, "", "void", "none") for name in env):
            return True
    return False

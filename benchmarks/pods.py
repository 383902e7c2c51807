"""The 30 pods of a busy GPU node, with the defaults, status and managed fields that an API server adds."""

import json
import uuid
from typing import NamedTuple

_TIME = "2026-01-01T00:00:00Z"
_OPERANDS = (
    *("nvidia-driver-daemonset", "nvidia-container-toolkit-daemonset", "nvidia-device-plugin-daemonset"),
    *("gpu-feature-discovery", "nvidia-dcgm-exporter", "nvidia-mig-manager", "nvidia-operator-validator"),
)
_CONDITIONS = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled")


class Template(NamedTuple):
    namespace: str
    app: str
    text: str

    def on(self, node):
        """Return the JSON of this pod on a node."""
        uid = uuid.uuid5(uuid.NAMESPACE_DNS, f"{self.app}.{node}")
        return self.text.replace("@NODE", node).replace("@UID", str(uid)).replace("@SUFFIX", uid.hex[:10])


def _template(namespace, app, owner, gpus=0):
    image = f"registry.example.com/{namespace}/{app}@sha256:{'0123456789abcdef' * 4}"
    limits = {"cpu": "2", "memory": "8Gi"} | ({"nvidia.com/gpu": str(gpus)} if gpus else {})
    ended = [{"effect": "NoExecute", "key": f"node.kubernetes.io/{key}"} for key in ("not-ready", "unreachable")]
    tolerations = [{"effect": "NoSchedule", "key": "nvidia.com/gpu"}, *(t | {"tolerationSeconds": 300} for t in ended)]
    token = {"sources": [{"serviceAccountToken": {"path": "token"}}, {"configMap": {"name": "kube-root-ca.crt"}}]}
    container = {
        "name": app,
        "image": image,
        "env": [{"name": f"SETTING_{number}", "value": f"value-{number}"} for number in range(10)],
        "resources": {"limits": limits, "requests": limits},
        "volumeMounts": [{"mountPath": f"/var/run/{name}", "name": name} for name in ("config", "token")],
        "imagePullPolicy": "IfNotPresent",
        "terminationMessagePath": "/dev/termination-log",
    }
    spec = {
        "containers": [container],
        "nodeName": "@NODE",
        "restartPolicy": "Always",
        "schedulerName": "default-scheduler",
        "serviceAccountName": "default",
        "tolerations": [toleration | {"operator": "Exists"} for toleration in tolerations],
        "volumes": [{"name": "config", "configMap": {"name": f"{app}-config"}}, {"name": "token", "projected": token}],
    }
    running = {"name": app, "image": image, "imageID": image, "ready": True, "state": {"running": {"startedAt": _TIME}}}
    status = {
        "phase": "Running",
        "conditions": [{"type": kind, "status": "True", "lastTransitionTime": _TIME} for kind in _CONDITIONS],
        "containerStatuses": [running],
        "startTime": _TIME,
    }
    metadata = {
        "name": f"{app}-@SUFFIX",
        "namespace": namespace,
        "uid": "@UID",
        "resourceVersion": "123456789",
        "creationTimestamp": _TIME,
        "labels": {"app": app, "app.kubernetes.io/part-of": namespace},
        "ownerReferences": [{"apiVersion": "apps/v1", "kind": owner, "name": app, "uid": "@UID", "controller": True}],
        "managedFields": [
            {"manager": manager, "operation": "Update", "time": _TIME, "fieldsV1": _fields(part)}
            for manager, part in (("kube-controller-manager", {"spec": spec}), ("kubelet", {"status": status}))
        ],
    }
    pod = {"metadata": metadata, "spec": spec, "status": status}
    return Template(namespace, app, json.dumps(pod, separators=(",", ":")))


def _fields(value):
    if isinstance(value, list):
        return {f'k:{{"name":"{number}"}}': {".": {}, **_fields(item)} for number, item in enumerate(value)}
    return {f"f:{key}": _fields(item) for key, item in value.items()} if isinstance(value, dict) else {}


ON_EACH_NODE = (
    *(_template("nvidia-gpu-operator", app, "DaemonSet") for app in _OPERANDS),
    *(_template("kube-system", app, "DaemonSet") for app in ("cni", "kube-proxy", "csi", "logs", "node-exporter")),
    *(_template("research", f"training-{number}", "StatefulSet", gpus=1) for number in range(8)),
    *(_template("services", f"service-{number}", "ReplicaSet") for number in range(10)),
)

"""The shape of each kind of object, as far as gpugen reads it. Of a Node or a Pod, nothing else is kept."""

import re
from collections.abc import Iterator
from typing import Any

from ..core.desired import Desired
from ..core.kube.documents import Path, Ref
from ..core.kube.names import vendor_of, vendor_of_vm_device
from ..inventory import schema
from ..text.wording import quoted
from .fields import TEXTS, Misshapen, Shape, count, flag, integer, time

EXPRESSIONS: Shape = [{"key!": str, "operator!": str, "values": [str]}]
LABEL_SELECTOR: Shape = {"matchLabels": TEXTS, "matchExpressions": EXPRESSIONS}
REQUIRED_AFFINITY = "requiredDuringSchedulingIgnoredDuringExecution"
METADATA: Shape = {"metadata": {"labels": TEXTS, "annotations": TEXTS, "managedFields": [{}]}}
"""What is read of every object."""

_KIND = re.compile("[A-Z][A-Za-z0-9]*")
_NODE_NAME = re.compile(schema.SUBDOMAIN)


def _kind(text: str) -> str:
    if text and not _KIND.fullmatch(text):
        raise Misshapen(misspelt(text))
    return text


def misspelt(kind: str) -> str:
    return f"is {quoted(kind)}, which Kubernetes does not spell that way"


def _node_name(text: str) -> str:
    if not _NODE_NAME.fullmatch(text):
        raise Misshapen("is not a valid node name")
    return text


def _condition(text: str) -> str:
    """Return `True` or `False`, also for a status that has lost its quotes."""
    return str(flag(text))


def _amount(text: str) -> str:
    return str(count(text))


_TAINTS: Shape = [{"key!": str, "effect!": str, "value": str, "timeAdded": str}]
_RESOURCES: Shape = {"*": str, vendor_of: _amount, vendor_of_vm_device: _amount}
_CONTAINERS: Shape = [
    {"resources": {"limits": TEXTS}, "env": [{"name": str, "value": str, "valueFrom": {}}], "restartPolicy": str}
]
_CONTAINER_STATUSES: Shape = [
    {"name": str, "image": str, "ready": flag, "restartCount": integer, "state": {"waiting": {"reason": str}}}
]
_VOLUME: Shape = {
    "name": str,
    "configMap": {"name": str},
    "hostPath": {"path": str},
    "persistentVolumeClaim": {"claimName": str},
    "ephemeral": {},
}
_CLAIM_NAME: Shape = {"resourceClaimName": str}
_TERMS: Shape = {"nodeSelectorTerms": [{"matchExpressions": EXPRESSIONS, "matchFields": EXPRESSIONS}]}
_MACHINE_SPEC: Shape = {"metadata": {"labels": TEXTS, "annotations": TEXTS}, "taints": _TAINTS}

IDENTITY: Shape = {"kind": _kind, "apiVersion": str, "metadata": {"name": str, "namespace": str}}
NODE: dict[str, Any] = {
    "metadata!": {
        "name!": _node_name,
        "creationTimestamp": time,
        "labels": TEXTS,
        "annotations": TEXTS,
        "managedFields": [{}],
    },
    "spec": {"taints": _TAINTS, "unschedulable": flag},
    "status": {
        "allocatable": _RESOURCES,
        "capacity": _RESOURCES,
        "conditions": [{"type!": str, "status!": _condition, "reason": str, "message": str, "lastHeartbeatTime": str}],
    },
}
POD: dict[str, Any] = {
    "metadata!": {
        "name!": str,
        "namespace!": str,
        "uid!": str,
        "creationTimestamp!": str,
        "deletionTimestamp": str,
        "labels": TEXTS,
        "annotations": TEXTS,
        "ownerReferences": [{"kind!": str, "name!": str, "controller": flag}],
    },
    "spec!": {
        "nodeName": str,
        "priority": integer,
        "containers!": _CONTAINERS,
        "initContainers": _CONTAINERS,
        "ephemeralContainers": _CONTAINERS,
        "runtimeClassName": str,
        "tolerations": [{"key": str, "operator": str, "value": str, "effect": str, "tolerationSeconds": integer}],
        "nodeSelector": TEXTS,
        "affinity": {"nodeAffinity": {REQUIRED_AFFINITY: _TERMS}},
        "schedulingGates": [{}],
        "resourceClaims": [_CLAIM_NAME],
        "volumes": [_VOLUME],
    },
    "status": {
        "phase": str,
        "startTime": str,
        "nominatedNodeName": str,
        "conditions": [{"type!": str, "status!": str}],
        "initContainerStatuses": _CONTAINER_STATUSES,
        "containerStatuses": _CONTAINER_STATUSES,
        "resourceClaimStatuses": [_CLAIM_NAME],
        "extendedResourceClaimStatus": _CLAIM_NAME,
    },
}
_ALLOCATION: Shape = {
    "devices": {"results": [{"driver!": str}]},
    "nodeSelector": {"nodeSelectorTerms": [{"matchFields": [{"values": [str]}]}]},
}
CLAIM: Shape = {"status": {"allocation": _ALLOCATION, "reservedFor": [{"uid": str}]}}
VOLUME_CLAIM: Shape = {"metadata!": {"name!": str, "namespace!": str, "annotations": TEXTS}, "status": {"phase": str}}
SLICE: Shape = {"spec!": {"driver!": str, "nodeName": str, "devices": [{"attributes": {"type": {"string": str}}}]}}
_DAEMON_POD: Shape = {
    "containers": [{"name": str, "env": [{"name": str}]}],
    "volumes": [{"name": str}],
    "tolerations": [{}],
}
BY_KIND: dict[str, Shape] = {
    "Machine": {"metadata": {"ownerReferences": [{"kind!": str, "name!": str}]}, "spec": _MACHINE_SPEC},
    "MachineSet": {"spec": {"template": {"spec": _MACHINE_SPEC}}},
    "NVIDIADriver": {"spec": {"tolerations": [{}], "nodeSelector": TEXTS}},
    "DaemonSet": {"spec": {"template": {"spec": _DAEMON_POD}}},
    "ClusterPolicy": {"spec": {"driver": {}}},
    "DeviceConfig": {"spec": {"selector": TEXTS}},
}
"""For the other objects that the core reads."""


def for_edits(desired: Desired, ref: Ref) -> Iterator[Shape]:
    """Yield the shapes of the fields that the agent may edit in this object."""
    for vendor in (vendor for vendor, operator in desired.operators.items() if operator == ref):
        yield from (_at(path, [TEXTS]) for path in vendor.toleration_fields)
        for file in vendor.files:
            yield from (_at(path, str) for path in (file.reference, file.default) if path)
    for patched in desired.patches[ref].fields if ref in desired.patches else ():
        if patched.how == "append":
            yield _at(patched.path, [str])
        else:
            yield _at(patched.path[:-1], {})


def _at(path: Path, shape: Shape) -> Shape:
    return {path[0]: _at(path[1:], shape)} if path else shape

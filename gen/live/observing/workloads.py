"""What decides where a pod may run: the GPUs that each asks for, and the nodes that it accepts."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import NamedTuple, Self

from ...core.documents import Json, dig
from ...core.taints import Toleration
from ...core.vendors import vendor_of
from ..fields import TEXTS, Field, Shape, number
from . import selectors
from .selectors import EXPRESSIONS, Requirement

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_CONTAINERS: Shape = [{"resources": {"limits": TEXTS}, "env": [{"name": str, "value": str}]}]
_TERMS: Shape = {"nodeSelectorTerms": [{"matchExpressions": EXPRESSIONS, "matchFields": EXPRESSIONS}]}
_POD: Shape = {
    "metadata!": {
        "name!": str,
        "namespace!": str,
        "uid!": str,
        "creationTimestamp!": str,
        "deletionTimestamp": str,
        "labels": TEXTS,
        "annotations": TEXTS,
        "ownerReferences": [{"kind!": str, "name!": str}],
    },
    "spec!": {
        "nodeName": str,
        "priority": str,
        "containers!": _CONTAINERS,
        "initContainers": _CONTAINERS,
        "ephemeralContainers": _CONTAINERS,
        "runtimeClassName": str,
        "tolerations": [{"key": str, "effect": str, "value": str}],
        "nodeSelector": TEXTS,
        "affinity": {"nodeAffinity": {_REQUIRED: _TERMS}},
        "resourceClaims": [TEXTS],
        "volumes": [
            {"configMap": {"name": str}, "hostPath": {"path": str}, "persistentVolumeClaim": {"claimName": str}}
        ],
    },
    "status": {
        "phase": str,
        "startTime": str,
        "nominatedNodeName": str,
        "conditions": [{"type!": str, "status!": str}],
        "resourceClaimStatuses": [TEXTS],
        "extendedResourceClaimStatus": {"resourceClaimName": str},
    },
}


class Term(NamedTuple):
    """One alternative of a node affinity. An empty one matches no node."""

    labels: tuple[Requirement, ...]
    fields: tuple[Requirement, ...]


class Workload(NamedTuple):
    namespace: str
    name: str
    node: str
    """Empty while it waits for one."""
    owner: str
    """Such as `Deployment web`. Empty for a pod that nothing would make again."""
    requests: Mapping[str, int]
    """Its GPU resources."""
    takes_several: bool
    """Whether one of its containers asks for more than one device."""
    selector: tuple[Requirement, ...]
    affinity: tuple[Term, ...] | None
    tolerations: Sequence[Toleration]
    priority: int
    since: datetime
    """When it started, or else when it was created."""
    is_gated: bool
    """Something such as a queue holds it back, with a scheduling gate."""

    @classmethod
    def from_json(cls, obj: Json) -> Self:
        metadata, spec = obj["metadata"], obj["spec"]
        terms = dig(spec, "affinity", "nodeAffinity", _REQUIRED, "nodeSelectorTerms")
        since = datetime.fromisoformat(dig(obj, "status", "startTime") or metadata["creationTimestamp"])
        requests, containers = _requests(spec), (*spec["containers"], *spec.get("initContainers", ()))
        return cls(
            namespace=metadata["namespace"],
            name=metadata["name"],
            node=spec.get("nodeName", ""),
            owner=_owner(metadata),
            requests=requests,
            takes_several=bool(requests) and any(count > 1 for each in containers for count in _gpus(each).values()),
            selector=selectors.requirements({"matchLabels": spec.get("nodeSelector", {})}),
            affinity=None if terms is None else tuple(map(_term, terms)),
            tolerations=spec.get("tolerations", ()),
            priority=int(spec.get("priority", 0)),
            since=since.astimezone(UTC),
            is_gated=bool(spec.get("schedulingGates")),
        )

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


def checked(manifest: Field) -> Json:
    """Return a pod in which all that gpugen reads has the right shape."""
    pod: Json = manifest.shaped(_POD)
    return pod


def _term(term: Json) -> Term:
    return Term(selectors.requirements(term), tuple(map(Requirement.from_json, term.get("matchFields", ()))))


def _owner(metadata: Json) -> str:
    """Name a Deployment rather than its ReplicaSet, whose name ends in a hash."""
    owners = metadata.get("ownerReferences", ())
    if not (owner := next((each for each in owners if each.get("controller")), next(iter(owners), None))):
        return ""
    suffix = f"-{dig(metadata, 'labels', 'pod-template-hash')}"
    if owner["kind"] == "ReplicaSet" and owner["name"].endswith(suffix):
        return f"Deployment {owner['name'].removesuffix(suffix)}"
    return f"{owner['kind']} {owner['name']}"


def _requests(spec: Json) -> dict[str, int]:
    """Return what the containers and sidecars need together, or any init step if that is more."""
    if not any(map(_gpus, (*spec["containers"], *spec.get("initContainers", ())))):
        return {}
    running, most = Counter[str](), Counter[str]()
    for container in spec.get("initContainers", ()):
        if container.get("restartPolicy") == "Always":
            running.update(_gpus(container))
        else:
            most |= running + Counter(_gpus(container))
    for container in spec["containers"]:
        running.update(_gpus(container))
    return dict(sorted((running | most).items()))


def _gpus(container: Json) -> dict[str, int]:
    """Read the limits, which for an extended resource are its requests too."""
    limits = dig(container, "resources", "limits") or {}
    counts = {name: number(text) for name, text in limits.items() if vendor_of(name)}
    if None in counts.values():
        raise ValueError("a GPU limit is not a whole number")
    return {name: count for name, count in counts.items() if count}

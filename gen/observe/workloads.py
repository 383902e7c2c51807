"""What decides where a pod may run and whether it may be evicted: requests, selectors, affinity and disruption budgets.

Asking the Eviction API needs the right to evict, so its answer is worked out by the rules of
pkg/registry/core/pod/storage/eviction.go in Kubernetes.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import NamedTuple, Self

from ..core.kube.documents import Json, dig
from ..core.kube.names import vendor_of
from ..core.kube.pods import Pod
from ..core.kube.taints import Toleration
from ..text.wording import listing
from .dump import Object
from .fields import number
from .shapes import LABEL_SELECTOR, REQUIRED_AFFINITY

_INTEGER = re.compile("[+-]?[0-9]{1,19}")


class Requirement(NamedTuple):
    key: str
    operator: str
    values: tuple[str, ...] = ()

    @classmethod
    def from_json(cls, expression: Json) -> Self:
        return cls(expression["key"], expression["operator"], tuple(expression.get("values", ())))

    def admits(self, value: str | None) -> bool:
        """Return whether the key may have this value. None stands for its absence."""
        match self.operator, self.values:
            case "In", _:
                return value in self.values
            case "NotIn", _:
                return value not in self.values
            case "Exists", _:
                return value is not None
            case "DoesNotExist", _:
                return value is None
            case "Gt" | "Lt", [bound] if value and _INTEGER.fullmatch(value) and _INTEGER.fullmatch(bound):
                return int(value) > int(bound) if self.operator == "Gt" else int(value) < int(bound)
        return False

    def __str__(self) -> str:
        if self.operator == "In" and len(self.values) == 1:
            return f"{self.key}={self.values[0]}"
        return f"{self.key} {self.operator} {','.join(self.values)}".rstrip()


def requirements(selector: Json) -> tuple[Requirement, ...]:
    """Return all that a label selector asks of labels."""
    exact = (Requirement(key, "In", (value,)) for key, value in selector.get("matchLabels", {}).items())
    return (*exact, *map(Requirement.from_json, selector.get("matchExpressions", ())))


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
    is_template: bool = False
    """It does not exist yet, and stands for the pods that its owner will make."""
    owner_labels: Sequence[str] = ()
    """For such a pod, the keys of its owner's labels."""

    @classmethod
    def from_json(cls, obj: Json) -> Self:
        metadata, spec = obj["metadata"], obj["spec"]
        terms = dig(spec, "affinity", "nodeAffinity", REQUIRED_AFFINITY, "nodeSelectorTerms")
        since = datetime.fromisoformat(dig(obj, "status", "startTime") or metadata["creationTimestamp"])
        limits = [_gpus(container) for container in (*spec["containers"], *spec.get("initContainers", ()))]
        return cls(
            namespace=metadata["namespace"],
            name=metadata["name"],
            node=spec.get("nodeName", ""),
            owner=_owner(metadata),
            requests=_requests(spec) if any(limits) else {},
            takes_several=any(count > 1 for each in limits for count in each.values()),
            selector=requirements({"matchLabels": spec.get("nodeSelector", {})}),
            affinity=None if terms is None else tuple(map(_term, terms)),
            tolerations=spec.get("tolerations", ()),
            priority=int(spec.get("priority", 0)),
            since=since.astimezone(UTC),
            is_gated=bool(spec.get("schedulingGates")),
        )

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


def _term(term: Json) -> Term:
    labels, fields = term.get("matchExpressions", ()), term.get("matchFields", ())
    return Term(tuple(map(Requirement.from_json, labels)), tuple(map(Requirement.from_json, fields)))


def _owner(metadata: Json) -> str:
    """Return the pod's controller: a Deployment rather than its ReplicaSet, whose name ends in a hash."""
    owners = metadata.get("ownerReferences", ())
    if not owners:
        return ""
    owner = next((each for each in owners if each.get("controller")), owners[0])
    suffix = f"-{dig(metadata, 'labels', 'pod-template-hash')}"
    if owner["kind"] == "ReplicaSet" and owner["name"].endswith(suffix):
        return f"Deployment {owner['name'].removesuffix(suffix)}"
    return f"{owner['kind']} {owner['name']}"


def _requests(spec: Json) -> dict[str, int]:
    """Return what the containers and sidecars need together, or any init step if that is more."""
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


class Budget(NamedTuple):
    namespace: str
    name: str
    selector: tuple[Requirement, ...] | None
    """None selects no pod, and no requirement selects all in the namespace."""
    allowed: int
    """How many healthy pods may be evicted now."""
    healthy: int
    needed: int
    always_allows_unhealthy: bool

    @classmethod
    def of(cls, found: Object) -> Self:
        spec, status = found.manifest["spec"], found.manifest["status"]
        selector = spec["selector"]
        allowed, healthy, needed = (
            status[key].count if status[key] else 0
            for key in ("disruptionsAllowed", "currentHealthy", "desiredHealthy")
        )
        return cls(
            found.namespace,
            found.name,
            None if selector.data is None else requirements(selector.shaped(LABEL_SELECTOR)),
            allowed,
            healthy,
            needed,
            spec["unhealthyPodEvictionPolicy"].text == "AlwaysAllow",
        )

    @property
    def allows_unhealthy(self) -> bool:
        return self.always_allows_unhealthy or self.healthy >= self.needed > 0

    def selects(self, labels: Mapping[str, str]) -> bool:
        return self.selector is not None and all(each.admits(labels.get(each.key)) for each in self.selector)


class Budgets:
    """A cluster's budgets. They are matched once for each set of labels, as a workload's pods share theirs."""

    def __init__(self, objects: Iterable[Object]) -> None:
        self._by_namespace: dict[str, dict[str, Budget]] = {}
        for budget in map(Budget.of, objects):
            self._by_namespace.setdefault(budget.namespace, {})[budget.name] = budget
        self._selecting: dict[tuple[object, ...], Sequence[Budget]] = {}

    def guarding(self, pod: Pod, obj: Json) -> Sequence[Budget]:
        """Return the budgets that count for the pod's eviction."""
        budgets, labels = self._by_namespace.get(pod.namespace), obj["metadata"].get("labels", {})
        if not budgets or pod.is_terminating or dig(obj, "status", "phase") == "Pending":
            return []
        key = pod.namespace, *labels.items()
        if key not in self._selecting:
            self._selecting[key] = [budget for budget in budgets.values() if budget.selects(labels)]
        found = self._selecting[key]
        if len(found) == 1 and not pod.is_ready:  # it is not among the healthy, so its leaving takes nothing away
            return [] if found[0].allows_unhealthy else found
        return found


def refusal(budgets: Sequence[Budget]) -> str | None:
    """Return why a pod that these budgets guard could not be evicted now."""
    match budgets:
        case [only] if not only.allowed:
            return f"disruption budget {only.name} needs {only.needed} healthy and has {only.healthy}"
        case [_, _, *_]:
            return f"it has disruption budgets {listing(each.name for each in budgets)}, and eviction allows only one"
    return None

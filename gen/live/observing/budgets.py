"""What the Eviction API would answer, worked out from the PodDisruptionBudgets, as asking needs the right to evict.

The rules are those of pkg/registry/core/pod/storage/eviction.go in Kubernetes.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, Self

from ...core.documents import Json, dig
from ...core.pods import Pod
from ...wording import listing
from ..dump import Object
from . import selectors
from .selectors import Requirement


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
            None if selector.data is None else selectors.requirements(selector.shaped(selectors.LABEL_SELECTOR)),
            allowed,
            healthy,
            needed,
            spec["unhealthyPodEvictionPolicy"].text == "AlwaysAllow",
        )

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
        if (key := (pod.namespace, *labels.items())) not in self._selecting:
            self._selecting[key] = [budget for budget in budgets.values() if budget.selects(labels)]
        found = self._selecting[key]
        if len(found) == 1 and not pod.is_ready:  # it is not among the healthy, so its leaving takes nothing away
            return [] if found[0].always_allows_unhealthy or found[0].healthy >= found[0].needed > 0 else found
        return found


def refusal(budgets: Sequence[Budget]) -> str | None:
    """Return why a pod that these budgets guard could not be evicted now."""
    match budgets:
        case [only] if not only.allowed:
            return f"disruption budget {only.name} needs {only.needed} healthy and has {only.healthy}"
        case [_, _, *_]:
            return f"it has disruption budgets {listing(each.name for each in budgets)}, and eviction allows only one"
    return None

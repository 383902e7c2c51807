"""Where a pod can be scheduled, by Kubernetes' rules for GPU counts, selectors, node affinity and taints.

A set of nodes is an integer with one bit for each node, so that a pod is checked against thousands in a few steps.
"""

import copy
import functools
import operator
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple, Self

from ..core.kube.nodes import Node
from ..core.kube.taints import CORDON_TAINT, Taint, untolerated
from ..observe.workloads import Requirement, Term, Workload
from ..text.wording import listing

Nodes = int

_NOT_READY = Taint("node.kubernetes.io/not-ready", "NoSchedule")
_NAME = "metadata.name"
"""The one field that an affinity can match."""


class Lack(NamedTuple):
    """Why a pod has no place."""

    cause: str
    """`resource`, `selector`, `taint`, `sharing` or `room`."""
    message: str


class PodPlacer:
    def __init__(self, nodes: Mapping[str, Node], one_each: Iterable[str] = ()) -> None:
        """`one_each` names the nodes whose device plugin fails a container that asks for several replicas."""
        self._nodes = [nodes[name] for name in sorted(nodes)]
        self._bits = {node.name: 1 << index for index, node in enumerate(self._nodes)}
        self._all = (1 << len(nodes)) - 1
        self._one_each = _any(self._bits[name] for name in one_each)
        self._free = {node.name: Counter(node.resources) for node in self._nodes}
        self._with_free: defaultdict[str, dict[int, Nodes]] = defaultdict(dict)
        """The nodes that have at least so many of a resource free."""
        self._by_value: dict[tuple[str, bool], dict[str | None, Nodes]] = {}
        self._by_requirement: dict[tuple[Requirement, bool], Nodes] = {}
        self._by_tolerations: dict[str, Nodes] = {}
        self._by_resource: defaultdict[str, Nodes] = defaultdict(int)
        self._by_taints: defaultdict[tuple[Taint, ...], Nodes] = defaultdict(int)
        for node in self._nodes:
            self._by_taints[_taints(node)] |= self._bits[node.name]
            for resource in node.resources:
                self._by_resource[resource] |= self._bits[node.name]

    @functools.cached_property
    def idle(self) -> "PodPlacer":
        """The same nodes with no pod on them, all uncordoned and Ready."""
        nodes = (replace(node, taints=_lasting_taints(node), is_cordoned=False, is_down=False) for node in self._nodes)
        return PodPlacer({node.name: node for node in nodes}, (node.name for node in self.members(self._one_each)))

    def copy(self) -> Self:
        """Return a placer that places pods without taking anything from this one."""
        other = copy.copy(self)
        other._free = {name: free.copy() for name, free in self._free.items()}
        other._with_free = defaultdict(dict)
        return other

    def only(self, name: str) -> Nodes:
        return self._bits[name]

    def members(self, nodes: Nodes) -> Iterator[Node]:
        """Yield the nodes by name."""
        while nodes:
            yield self._nodes[(nodes & -nodes).bit_length() - 1]
            nodes &= nodes - 1

    def places(self, pod: Workload) -> Nodes:
        """Return the nodes that the pod accepts and tolerates, and that can give it its GPUs."""
        return self.selected(pod) & self._tolerated(pod) & self._admitting(pod) & self._roomy(pod)

    def suits(self, pod: Workload, name: str) -> bool:
        """Return whether the pod could come back to this node, were it uncordoned and Ready."""
        node = self._nodes[self._bits[name].bit_length() - 1]
        has_room = all(self._free[name][resource] >= count for resource, count in pod.requests.items())
        is_accepted = bool(self.selected(pod) & self._admitting(pod) & self._bits[name])
        return has_room and is_accepted and not untolerated(_lasting_taints(node), pod.tolerations)

    def place(self, pod: Workload, places: Nodes) -> None:
        """Put the pod on its own node if that is one of the places, or else on the first."""
        self.take(pod, next(self.members(places & self._bits.get(pod.node, 0) or places)).name)

    def take(self, pod: Workload, name: str, times: int = 1) -> None:
        """Take the pod's GPUs from a node. With `times` -1, give them back."""
        free, bit = self._free[name], self._bits[name]
        for resource, requested in pod.requests.items():
            free[resource] -= times * requested
            by_count = self._with_free[resource]
            for count, nodes in by_count.items():
                by_count[count] = nodes | bit if free[resource] >= count else nodes & ~bit

    def lack(self, pod: Workload, among: Nodes | None = None) -> Lack:
        """Return why no node takes the pod: the first condition that rules out all that are left."""
        nodes = self._all if among is None else among
        for resource in pod.requests:
            nodes &= self._by_resource[resource]
            if not nodes:
                return Lack("resource", f"no node offers {resource}")
        kind = f"node with {listing(pod.requests)}" if pod.requests else "node"
        nodes &= self.selected(pod)
        if not nodes:
            terms = [listing(map(str, (*term.labels, *term.fields))) for term in pod.affinity or ()]
            wishes = filter(None, [*map(str, pod.selector), listing(terms, "or", most=3)])
            return Lack("selector", f"no {kind} matches {listing(wishes) or 'its node affinity'}")
        if not nodes & self._tolerated(pod):
            found = (taints for taints, tainted in self._by_taints.items() if tainted & nodes)
            names = sorted({str(taint) for taints in found for taint in untolerated(taints, pod.tolerations)})
            return Lack("taint", f"every {kind} that it accepts has taint {listing(names, 'or', most=3)}")
        if not nodes & self._tolerated(pod) & self._admitting(pod):
            return Lack("sharing", f"every {kind} that it accepts fails a request for more than one shared GPU")
        wanted = listing(f"{count} {resource}" for resource, count in pod.requests.items())
        return Lack("room", f"no node that it accepts has {wanted} free")

    def _admitting(self, pod: Workload) -> Nodes:
        return self._all & ~self._one_each if pod.takes_several else self._all

    def _roomy(self, pod: Workload) -> Nodes:
        for resource, count in pod.requests.items():
            if count not in self._with_free[resource]:
                roomy = (self._bits[name] for name, free in self._free.items() if free[resource] >= count)
                self._with_free[resource][count] = _any(roomy)
        return self._every(self._with_free[resource][count] for resource, count in pod.requests.items())

    def _tolerated(self, pod: Workload) -> Nodes:
        key = repr(pod.tolerations)
        if key not in self._by_tolerations:
            groups = self._by_taints.items()
            self._by_tolerations[key] = _any(
                each for taints, each in groups if not untolerated(taints, pod.tolerations)
            )
        return self._by_tolerations[key]

    def selected(self, pod: Workload) -> Nodes:
        """Return the nodes that both its node selector and its node affinity accept."""
        by_affinity = self._all if pod.affinity is None else _any(map(self._matching, pod.affinity))
        return by_affinity & self._every(map(self._meeting, pod.selector))

    def _matching(self, term: Term) -> Nodes:
        sets = [*map(self._meeting, term.labels), *(self._meeting(each, is_field=True) for each in term.fields)]
        return self._every(sets) if sets else 0

    def _meeting(self, wanted: Requirement, *, is_field: bool = False) -> Nodes:
        if (wanted, is_field) not in self._by_requirement:
            by_value = self._values(wanted.key, is_field)
            values = wanted.values if wanted.operator == "In" else filter(wanted.admits, by_value)
            self._by_requirement[wanted, is_field] = _any(by_value.get(value, 0) for value in values)
        return self._by_requirement[wanted, is_field]

    def _values(self, key: str, is_field: bool) -> Mapping[str | None, Nodes]:
        """Return the nodes by their value of a label or field, which is None where they lack it."""
        if (key, is_field) not in self._by_value:
            by_value = self._by_value[key, is_field] = {}
            for node in self._nodes:
                value = ({_NAME: node.name} if is_field else node.labels).get(key)
                by_value[value] = by_value.get(value, 0) | self._bits[node.name]
        return self._by_value[key, is_field]

    def _every(self, sets: Iterable[Nodes]) -> Nodes:
        return functools.reduce(operator.and_, sets, self._all)


def _any(sets: Iterable[Nodes]) -> Nodes:
    return functools.reduce(operator.or_, sets, 0)


def _lasting_taints(node: Node) -> tuple[Taint, ...]:
    return tuple(taint for taint in node.taints if taint.is_lasting)


def _taints(node: Node) -> tuple[Taint, ...]:
    """Return the node's taints. Those for a cordon and a dead kubelet are derived, as their controller lags."""
    taints = [taint for taint in node.taints if taint != CORDON_TAINT]
    if node.is_cordoned:
        taints.append(CORDON_TAINT)
    if node.is_down:
        taints.append(_NOT_READY)
    return tuple(taints)

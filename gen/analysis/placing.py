"""Where a pod can be scheduled, by Kubernetes' rules for GPU counts, selectors, node affinity and taints.

A set of nodes is an integer with one bit for each node, so that a pod is checked against thousands in a few steps.
"""

import copy
import functools
import operator
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple, Self

from ..core.kube.nodes import Node
from ..core.kube.taints import CORDON_TAINT, Taint, untolerated
from ..observe.workloads import Requirement, Term, Workload
from ..text.wording import listing
from .offers import Device

Nodes = int
ANYWHERE: Nodes = -1

_NOT_READY = Taint("node.kubernetes.io/not-ready", "NoSchedule")
_NAME = "metadata.name"
"""The one field that an affinity can match."""


class Lack(NamedTuple):
    """Why a pod has no place."""

    cause: str
    """`resource`, `selector`, `taint`, `sharing` or `room`."""
    message: str


class PodPlacer:
    def __init__(
        self,
        nodes: Mapping[str, Node],
        devices: Mapping[str, Mapping[str, Device]] = {},
        one_each: Collection[str] = (),
        *,
        is_idle: bool = False,
    ) -> None:
        """Start with no pod on the nodes.

        `devices` are by node and resource. `one_each` names the nodes whose device plugin fails a container that asks
        for several replicas. With `is_idle`, every node counts as uncordoned and Ready.
        """
        self._nodes, self._names, self._one_each = nodes, sorted(nodes), one_each
        self._bits = {name: 1 << index for index, name in enumerate(self._names)}
        self._all = (1 << len(nodes)) - 1
        self._giving_several = self._all & ~_any(map(self.only, one_each))
        self._free: defaultdict[str, Counter[str]] = defaultdict(Counter)
        """By resource and node."""
        self._with_free: defaultdict[str, dict[int, Nodes]] = defaultdict(dict)
        """The nodes that have at least so many of a resource free."""
        self._by_value: dict[tuple[str, bool], dict[str | None, Nodes]] = {}
        self._by_requirement: dict[tuple[Requirement, bool], Nodes] = {}
        self._by_tolerations: dict[str, Nodes] = {}
        self._by_taints: defaultdict[tuple[Taint, ...], Nodes] = defaultdict(int)
        self._by_device: defaultdict[str, dict[Device, Nodes]] = defaultdict(lambda: defaultdict(int))
        for name, node in nodes.items():
            self._by_taints[_lasting_taints(node) if is_idle else _taints(node)] |= self._bits[name]
            for resource, count in node.resources.items():
                self._free[resource][name] = count
            for resource, device in devices.get(name, {}).items():
                self._by_device[resource][device] |= self._bits[name]

    @functools.cached_property
    def idle(self) -> "PodPlacer":
        """The same nodes with no pod on them, all uncordoned and Ready."""
        return PodPlacer(self._nodes, one_each=self._one_each, is_idle=True)

    def copy(self) -> Self:
        """Return a placer that places pods without taking anything from this one."""
        other = copy.copy(self)
        other._free = defaultdict(Counter, {resource: free.copy() for resource, free in self._free.items()})
        other._with_free = defaultdict(dict)
        return other

    def only(self, name: str) -> Nodes:
        return self._bits[name]

    def names(self, nodes: Nodes) -> Iterator[str]:
        """Yield the names of the nodes, sorted."""
        while nodes:
            yield self._names[(nodes & -nodes).bit_length() - 1]
            nodes &= nodes - 1

    def devices(self, resource: str, among: Nodes) -> list[Device]:
        """Return the devices that a request for the resource can get on these nodes."""
        return [device for device, nodes in self._by_device[resource].items() if nodes & among]

    def places(self, pod: Workload) -> Nodes:
        """Return the nodes that the pod accepts and tolerates, and that can give it its GPUs."""
        roomy = self._roomy(pod)
        return roomy and roomy & self._accepting(pod)

    def _accepting(self, pod: Workload) -> Nodes:
        """Return the nodes that would take the pod if they had room."""
        return self.selected(pod) & self._tolerated(pod) & (self._giving_several if pod.takes_several else self._all)

    def suits(self, pod: Workload, name: str) -> bool:
        """Return whether the pod could come back to this node, were it uncordoned and Ready."""
        return bool(self._bits[name] & self._roomy(pod) & self.idle._accepting(pod))

    def place(self, pod: Workload, places: Nodes) -> None:
        """Put the pod on its own node if that is one of the places, or else on the first."""
        self.take(pod, next(self.names(places & self._bits.get(pod.node, 0) or places)))

    def take(self, pod: Workload, name: str, times: int = 1) -> None:
        """Take the pod's GPUs from a node. With `times` -1, give them back."""
        bit = self._bits[name]
        for resource, requested in pod.requests.items():
            free, by_count = self._free[resource], self._with_free[resource]
            free[name] -= times * requested
            for count, nodes in by_count.items():
                by_count[count] = nodes | bit if free[name] >= count else nodes & ~bit

    def lack(self, pod: Workload, among: Nodes = ANYWHERE) -> Lack:
        """Return why no node takes the pod: the first condition that rules out all that are left."""
        nodes = among
        for resource in pod.requests:
            nodes &= self.idle._having(resource, 1)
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
        if not nodes & self._accepting(pod):
            return Lack("sharing", f"every {kind} that it accepts fails a request for more than one shared GPU")
        wanted = listing(f"{count} {resource}" for resource, count in pod.requests.items())
        return Lack("room", f"no node that it accepts has {wanted} free")

    def _roomy(self, pod: Workload) -> Nodes:
        return self._every(self._having(resource, count) for resource, count in pod.requests.items())

    def _having(self, resource: str, count: int) -> Nodes:
        by_count = self._with_free[resource]
        if count not in by_count:
            by_count[count] = _any(self._bits[name] for name, free in self._free[resource].items() if free >= count)
        return by_count[count]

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
            for name, node in self._nodes.items():
                value = ({_NAME: name} if is_field else node.labels).get(key)
                by_value[value] = by_value.get(value, 0) | self._bits[name]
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

"""What a rollout means for pods: which must leave, which have a place afterwards, and which a new taint keeps off."""

from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

from ..core.desired import Desired, Rollout
from ..core.nodes import Node
from ..core.pods import Pod
from ..core.rollout import drain
from ..core.taints import Taint, untolerated
from ..core.vendors import vendor_of
from ..live.observing import Observation
from ..live.observing.room import Lack, Nodes, Room
from ..live.observing.workloads import Workload
from . import sizes
from .course import Course, Drain
from .devices import Catalogue
from .evictions import Evictions
from .sizes import Offers, Shrinking


class Displaced(NamedTuple):
    """A pod in the way of a drain."""

    pod: Pod
    workload: Workload
    settings: Rollout
    fate: str
    """`awaited`, `evicted` or `blocked`."""
    obstacle: str | None
    """What blocks it."""
    lack: Lack | None
    """Why it has no place once the rollout is over, if it has none."""
    shrinking: Shrinking | None


class Stranded(NamedTuple):
    workload: Workload
    lack: Lack
    keeps_running: bool
    """No drain stops it, so it lacks a place only once it is created again."""


class Shrunk(NamedTuple):
    workload: Workload
    shrinking: Shrinking
    keeps_running: bool
    """No drain stops it."""


class KeptOff(NamedTuple):
    """A DaemonSet's pod that does not tolerate a new taint of its node."""

    workload: Workload
    taint: Taint


class Impact(NamedTuple):
    displaced: Sequence[Displaced]
    """In the order in which they take their places: by priority, then as they are drained."""
    stranded: Sequence[Stranded]
    shrunk: Sequence[Shrunk]
    """The pods that get a smaller device, whether drained, left running or pending."""
    schedulable: Sequence[Workload]
    """The pending pods that have no place now, and one afterwards."""
    kept_off: Sequence[KeptOff]


def of(desired: Desired, seen: Observation, course: Course, catalogue: Catalogue) -> Impact:
    placing = _Placing(desired, seen, course, catalogue)
    displaced = list(placing.displaced())
    # The successor of a terminating pod is counted where it waits or runs.
    stranded = [
        Stranded(each.workload, each.lack, False) for each in displaced if each.lack and not each.pod.is_terminating
    ]
    schedulable = list(placing.schedulable())
    stranded += [*placing.unsuited(), *placing.hopeless()]
    shrunk = [Shrunk(each.workload, each.shrinking, False) for each in displaced if each.shrinking]
    shrunk += placing.shrunk(but={str(each.workload) for each in stranded})
    return Impact(displaced, stranded, shrunk, schedulable, list(_kept_off(seen, course)))


class _Placing:
    """Places pods on the nodes as they are after the rollout. Pods that are not drained keep their GPUs."""

    def __init__(self, desired: Desired, seen: Observation, course: Course, catalogue: Catalogue) -> None:
        self._desired, self._seen, self._course = desired, seen, course
        pools = {name: desired.pool_of(node) for name, node in course.before.items()}
        one_each = [name for name, node in course.after.items() if catalogue.gives_one_each(node, pools[name])]
        self._before, self._after = Room(course.before), Room(course.after, one_each)
        self._old = Offers(course.before, pools, self._before, catalogue)
        self._new = Offers(course.after, pools, self._after, catalogue)
        self._staying: list[Pod] = []
        self._seats: dict[str, Nodes] = {}
        """The places that each pending pod gains."""
        self._unsuited: list[Workload] = []
        leaving = {pod.uid for each in course.drains for pod in each.pods}
        for name, pods in seen.snapshot.pods.items():
            is_changed = course.before[name] != course.after[name]
            for pod in (pod for pod in pods if pod.gpu_vendors or not pod.is_tied_to_node):
                workload = seen.workloads[pod.uid]
                stays = not (pod.uid in leaving or pod.is_terminating)
                may_lose_place = stays and is_changed and not pod.is_tied_to_node
                if may_lose_place and not self._after.suits(workload, name) and self._before.suits(workload, name):
                    self._unsuited.append(workload)
                if not workload.requests:
                    continue
                if stays:
                    self._staying.append(pod)
                    self._after.take(workload, name)
                self._before.take(workload, name)

    def displaced(self) -> Iterator[Displaced]:
        workloads, fates = self._seen.workloads, self._fates()
        pairs = [(pod, each) for each in self._course.drains for pod in sorted(each.pods, key=str)]
        for pod, cause in sorted(pairs, key=lambda pair: -workloads[pair[0].uid].priority):
            workload, own = workloads[pod.uid], self._after.only(pod.node)
            places = self._after.places(workload)
            if pod.is_tied_to_node:
                places &= own
            lack = None if places else self._after.lack(workload, own if pod.is_tied_to_node else None)
            settings, (fate, obstacle) = self._settings(cause), fates[pod.uid]
            shrinking = sizes.shrinking(workload, places, self._old, self._new, is_drained=True)
            yield Displaced(pod, workload, settings, fate, obstacle, lack, shrinking)
            if places and not pod.is_terminating:
                self._place(workload, places & own or places)

    def schedulable(self) -> Iterator[Workload]:
        """Yield the pending pods that gain a place. One that has a place now waits for something other than GPUs."""
        pending = [each for each in self._seen.workloads.values() if each.requests and not (each.node or each.is_gated)]
        for workload in sorted(pending, key=lambda each: (-each.priority, each.since, str(each))):
            if not self._before.places(workload) and (places := self._after.places(workload)):
                self._seats[str(workload)] = places
                self._place(workload, places)
                yield workload

    def unsuited(self) -> Iterator[Stranded]:
        """Yield the pods that keep running, but that no node would accept if they were created again."""
        for workload in self._unsuited:
            if places := self._after.places(workload):
                self._place(workload, places)
            else:
                yield Stranded(workload, self._after.lack(workload), keeps_running=True)

    def hopeless(self) -> Iterator[Stranded]:
        """Yield the pending pods that some node could take once it is idle, and none after the change."""
        for workload in self._seen.workloads.values():
            if workload.node or workload.owner.startswith("DaemonSet "):
                continue
            # A queue may add tolerations when it lifts the gate.
            admitted = workload._replace(tolerations=[{"operator": "Exists"}]) if workload.is_gated else workload
            if self._old.idle.places(admitted) and not self._new.idle.places(admitted):
                yield Stranded(workload, self._new.idle.lack(admitted), keeps_running=False)

    def shrunk(self, but: Container[str]) -> Iterator[Shrunk]:
        """Yield the pods that no drain touches and that can get a smaller device, other than those named in `but`."""
        workloads = self._seen.workloads
        running = [(workloads[pod.uid], pod.is_tied_to_node) for pod in self._staying]
        pending = [(each, False) for each in workloads.values() if each.requests and not each.node]
        for workload, is_tied in (*running, *pending):
            if str(workload) in but:
                continue
            places = self._after.only(workload.node) if is_tied else self._new.idle.places(workload)
            places = self._seats.get(str(workload), places)
            if shrinking := sizes.shrinking(workload, places, self._old, self._new, is_drained=False):
                yield Shrunk(workload, shrinking, keeps_running=bool(workload.node))

    def _place(self, workload: Workload, places: Nodes) -> None:
        self._after.take(workload, next(self._after.members(places)).name)

    def _settings(self, cause: Drain) -> Rollout:
        return (cause.target.governed_by or self._desired).rollout

    def _fates(self) -> dict[str, tuple[str, str | None]]:
        """Return the fate of each pod in the way, and what blocks it, by uid."""
        drains, budgets = self._course.drains, self._seen.budgets
        found = {pod.uid: self._fate_now(pod, self._settings(each)) for each in drains for pod in each.pods}
        fates = {uid: fate for uid, (fate, _) in found.items()}
        if any(fate == "evicted" and uid in budgets for uid, fate in fates.items()):
            for pod in Evictions(self._seen, fates, self._before.copy(), self._after.copy()).blocked(drains):
                if fates[pod.uid] == "evicted":
                    budget = f"disruption budget {budgets[pod.uid][0].name}"
                    found[pod.uid] = "blocked", f"{budget} is used up by pods that cannot start elsewhere"
        return found

    def _fate_now(self, pod: Pod, settings: Rollout) -> tuple[str, str | None]:
        if pod.is_tied_to_node and not pod.is_terminating:
            return "blocked", "eviction cannot move a DaemonSet's or a static pod"
        if pod.is_terminating or not drain.movable(settings, [pod]):
            return "awaited", None
        if refusal := self._seen.snapshot.evictions[pod.uid].refusal:
            return "blocked", refusal
        return "evicted", None


def _kept_off(seen: Observation, course: Course) -> Iterator[KeptOff]:
    """Yield the DaemonSet pods that lack a toleration of a new taint. The agent gives the operator's own pods one."""
    for name, pods in seen.snapshot.pods.items():
        node = course.after[name]
        if not (new := [taint for taint in node.taints if taint not in course.before[name].taints]):
            continue
        for pod in pods:
            if pod.is_tied_to_node and not (pod.is_static or pod.is_terminating or _is_operand(pod, node)):
                yield from (KeptOff(seen.workloads[pod.uid], taint) for taint in untolerated(new, pod.tolerations))


def _is_operand(pod: Pod, node: Node) -> bool:
    return bool(pod.operand_of and not pod.is_nfd and {pod.operand_of.name} >= set(map(vendor_of, node.resources)))

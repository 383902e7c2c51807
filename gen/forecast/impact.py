"""What a rollout means for pods: which must leave, which have a place afterwards, and which a new taint keeps off."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ..core import drain
from ..core.desired import Desired, Rollout
from ..core.nodes import Node
from ..core.pods import Pod
from ..core.taints import Taint, untolerated
from ..core.vendors import vendor_of
from ..live.observing import Observation
from ..live.observing.room import Lack, Nodes, Room
from ..live.observing.workloads import Workload
from .course import Course, Drain
from .devices import Catalogue, Device
from .evictions import Evictions


class Shrinking(NamedTuple):
    before: Device
    after: Device
    is_certain: bool
    """False if some of the pod's places have a device as large as before."""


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


class KeptOff(NamedTuple):
    """A DaemonSet's pod that does not tolerate a new taint of its node."""

    workload: Workload
    taint: Taint


class Impact(NamedTuple):
    displaced: Sequence[Displaced]
    """In the order in which they take their places: by priority, then as they are drained."""
    stranded: Sequence[Stranded]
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
    return Impact(
        displaced, [*stranded, *placing.unsuited(), *placing.hopeless()], schedulable, list(_kept_off(seen, course))
    )


class _Placing:
    """Places pods on the nodes as they are after the rollout. Pods that are not drained keep their GPUs."""

    def __init__(self, desired: Desired, seen: Observation, course: Course, catalogue: Catalogue) -> None:
        self._desired, self._seen, self._course, self._catalogue = desired, seen, course, catalogue
        one_each = [
            name for name, node in course.after.items() if catalogue.gives_one_each(node, desired.pool_of(node))
        ]
        self._before, self._after = Room(course.before), Room(course.after, one_each)
        self._idle_before, self._idle_after = self._before.idle(), self._after.idle()
        self._devices: dict[str, Mapping[Device, Nodes]] = {}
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
                if stays:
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
            yield Displaced(pod, workload, settings, fate, obstacle, lack, self._shrinking(workload, cause, places))
            if places and not pod.is_terminating:
                self._place(workload, places & own or places)

    def schedulable(self) -> Iterator[Workload]:
        """Yield the pending pods that gain a place. One that has a place now waits for something other than GPUs."""
        pending = [each for each in self._seen.workloads.values() if each.requests and not (each.node or each.is_gated)]
        for workload in sorted(pending, key=lambda each: (-each.priority, each.since, str(each))):
            if not self._before.places(workload) and (places := self._after.places(workload)):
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
            if self._idle_before.places(admitted) and not self._idle_after.places(admitted):
                yield Stranded(workload, self._idle_after.lack(admitted), keeps_running=False)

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
                    name = budgets[pod.uid][0].name
                    found[pod.uid] = (
                        "blocked",
                        f"disruption budget {name} is used up by pods that cannot start elsewhere",
                    )
        return found

    def _fate_now(self, pod: Pod, settings: Rollout) -> tuple[str, str | None]:
        if pod.is_tied_to_node and not pod.is_terminating:
            return "blocked", "eviction cannot move a DaemonSet's or a static pod"
        if pod.is_terminating or not drain.movable(settings, [pod]):
            return "awaited", None
        if refusal := self._seen.snapshot.evictions[pod.uid].refusal:
            return "blocked", refusal
        return "evicted", None

    def _shrinking(self, workload: Workload, cause: Drain, places: Nodes) -> Shrinking | None:
        node = self._course.before[workload.node]
        for resource in workload.requests:
            had = self._catalogue.device(node, resource, cause.target.pool)
            options = [device for device, nodes in self._devices_of(resource).items() if nodes & places]
            if smaller := [device for device in options if device.is_smaller_than(had)]:
                return Shrinking(had, smaller[0], is_certain=smaller == options)
        return None

    def _devices_of(self, resource: str) -> Mapping[Device, Nodes]:
        if resource not in self._devices:
            found = self._devices[resource] = defaultdict[Device, Nodes](int)
            for node in self._course.after.values():
                if resource in node.resources:
                    device = self._catalogue.device(node, resource, self._desired.pool_of(node))
                    found[device] |= self._after.only(node.name)
        return self._devices[resource]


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

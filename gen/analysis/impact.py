"""What a rollout means for pods: which must leave, which have a place afterwards, and which get a smaller device."""

import itertools
from collections import Counter, defaultdict, deque
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import NamedTuple

from ..core.desired import Desired, Pool, Rollout
from ..core.kube.names import vendor_of
from ..core.kube.nodes import Node
from ..core.kube.pods import Pod
from ..core.kube.taints import Taint, untolerated
from ..core.rollout import drain
from ..observe.cluster import Observation
from ..observe.workloads import Budget, Workload
from .offers import Catalogue, Device
from .placing import Lack, Nodes, PodPlacer
from .simulate import Drain, Forecast


class Evictions:
    """Plays the evictions through, to find those that a disruption budget comes to refuse.

    `fates` are the pods' by uid, going by the budgets as they are now. The two placers are used up.
    """

    def __init__(self, seen: Observation, fates: Mapping[str, str], before: PodPlacer, after: PodPlacer) -> None:
        self._seen, self._fates, self._before, self._after = seen, fates, before, after
        self._undrained: Nodes = 0
        self._cordoned: Nodes = 0
        self._spent = Counter[Budget]()
        self._waiting = defaultdict[str, deque[Pod]](deque)
        """The evicted pods that have no place yet. Those in one queue ask for the same."""

    def blocked(self, drains: Sequence[Drain]) -> list[Pod]:
        """Return the pods that are still in the way when their drain times out. Their node keeps its layout."""
        found: list[Pod] = []
        for each in drains:
            self._undrained |= self._before.only(each.node.name)
        for _, batch in itertools.groupby(drains, lambda each: each.batch):
            busy = {each.node.name: sorted(each.pods, key=str) for each in batch}
            self._cordoned = sum(map(self._before.only, busy))
            still_busy = self._drain(busy)
            while len(still_busy) < len(busy):  # a node that is back in use may let more pods leave
                busy, still_busy = still_busy, self._drain(still_busy)
            found += itertools.chain(*still_busy.values())
            self._cordoned = 0
            self._start_waiting()
        return found

    def _drain(self, busy: Mapping[str, Sequence[Pod]]) -> dict[str, list[Pod]]:
        """Evict all that can be evicted, put each empty node back in use, and return the other nodes."""
        still_busy = {}
        for name, pods in busy.items():
            if left := [pod for pod in pods if not self._leave(pod)]:
                still_busy[name] = left
            else:
                self._undrained &= ~self._before.only(name)
                self._cordoned &= ~self._before.only(name)
                self._start_waiting()
        return still_busy

    def _leave(self, pod: Pod) -> bool:
        """Evict the pod if it may be, and return whether it is gone. One that is awaited is taken to end."""
        if self._fates[pod.uid] != "evicted":
            return self._fates[pod.uid] == "awaited"
        workload, budgets = self._seen.workloads[pod.uid], self._seen.budgets.get(pod.uid, ())
        if any(self._spent[budget] >= budget.allowed for budget in budgets):
            return False
        self._spent.update(budgets)
        self._before.take(workload, pod.node, times=-1)
        if workload.owner and not self._start(pod):
            needs = workload.requests, workload.selector, workload.affinity, workload.tolerations
            self._waiting[repr(needs)].append(pod)
        return True

    def _start(self, pod: Pod) -> bool:
        """Give the pod's replacement a place, on a finished node if one has room. Return whether there was any."""
        workload = self._seen.workloads[pod.uid]
        for placer, nodes in ((self._after, ~self._undrained), (self._before, self._undrained)):
            if places := placer.places(workload) & nodes & ~self._cordoned:
                placer.place(workload, places)
                self._spent.subtract(self._seen.budgets.get(pod.uid, ()))
                return True
        return False

    def _start_waiting(self) -> None:
        for key, pods in list(self._waiting.items()):
            while pods and self._start(pods[0]):
                pods.popleft()
            if not (pods and self._may_start_later(pods[0])):
                del self._waiting[key]

    def _may_start_later(self, pod: Pod) -> bool:
        workload = self._seen.workloads[pod.uid]
        return bool(self._after.places(workload) or self._before.places(workload) & self._undrained)


class Shrinking(NamedTuple):
    before: Device
    after: Device
    is_certain: bool
    """False if some of the pod's places have a device as large as before."""


class _Offers(PodPlacer):
    """The nodes before or after the rollout, with the devices behind each resource name."""

    def __init__(
        self, nodes: Mapping[str, Node], pools: Mapping[str, Pool | None], catalogue: Catalogue, one_each: Sequence[str]
    ) -> None:
        super().__init__(nodes, one_each)
        self._by_device = defaultdict[str, dict[Device, Nodes]](lambda: defaultdict(int))
        for node in nodes.values():
            for resource, device in catalogue.devices(node, pools[node.name]).items():
                self._by_device[resource][device] |= self.only(node.name)

    def devices(self, resource: str, among: Nodes) -> list[Device]:
        return [device for device, nodes in self._by_device[resource].items() if nodes & among]


def _shrinking(
    workload: Workload, places: Nodes, before: _Offers, after: _Offers, *, is_drained: bool
) -> Shrinking | None:
    """Return the smaller device that the pod can get in one of these places.

    A pod that is drained, or whose own node shrinks, is compared with the device that it has. Any other is compared
    with every device that it could get today, so that only what the change brings about is reported.
    """
    home = before.only(workload.node) if workload.node else 0
    for resource in workload.requests:
        had, options = before.devices(resource, home), after.devices(resource, places)
        if not (is_drained or _smaller(after.devices(resource, home), had)):
            had += before.devices(resource, before.idle.places(workload._replace(requests={})))
        if smaller := _smaller(options, had):
            return Shrinking(had[0], smaller[0], is_certain=smaller == options)
    return None


def _smaller(devices: list[Device], than: list[Device]) -> list[Device]:
    return [device for device in devices if than and all(map(device.is_smaller_than, than))]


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


def of(desired: Desired, seen: Observation, forecast: Forecast, catalogue: Catalogue) -> Impact:
    """Return what the forecast means for the pods that were seen."""
    placing = _Placing(desired, seen, forecast, catalogue)
    displaced = list(placing.displaced())
    # The successor of a terminating pod is counted where it waits or runs.
    stranded = [
        Stranded(each.workload, each.lack, False) for each in displaced if each.lack and not each.pod.is_terminating
    ]
    schedulable = list(placing.schedulable())
    stranded += [*placing.unsuited(), *placing.hopeless()]
    shrunk = [Shrunk(each.workload, each.shrinking, False) for each in displaced if each.shrinking]
    shrunk += placing.shrunk(but={str(each.workload) for each in stranded})
    return Impact(displaced, stranded, shrunk, schedulable, list(_kept_off(seen, forecast)))


class _Placing:
    """Places pods on the nodes as they are after the rollout. Pods that are not drained keep their GPUs."""

    def __init__(self, desired: Desired, seen: Observation, forecast: Forecast, catalogue: Catalogue) -> None:
        self._seen, self._forecast = seen, forecast
        pools = {name: desired.pool_of(node) for name, node in forecast.before.items()}
        one_each = [name for name, node in forecast.after.items() if catalogue.gives_one_each(node, pools[name])]
        self._before = _Offers(forecast.before, pools, catalogue, ())
        self._after = _Offers(forecast.after, pools, catalogue, one_each)
        self._staying: list[Pod] = []
        self._gained: dict[str, Nodes] = {}
        """The places that each pending pod gains."""
        self._unsuited: list[Workload] = []
        leaving = {pod.uid for each in forecast.drains for pod in each.pods}
        for name, pods in seen.snapshot.pods.items():
            is_changed = forecast.before[name] != forecast.after[name]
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
        pairs = [(pod, each.settings) for each in self._forecast.drains for pod in sorted(each.pods, key=str)]
        for pod, settings in sorted(pairs, key=lambda pair: -workloads[pair[0].uid].priority):
            workload, own = workloads[pod.uid], self._after.only(pod.node)
            places = self._after.places(workload)
            if pod.is_tied_to_node:
                places &= own
            lack = None if places else self._after.lack(workload, own if pod.is_tied_to_node else None)
            shrinking = _shrinking(workload, places, self._before, self._after, is_drained=True)
            yield Displaced(pod, workload, settings, *fates[pod.uid], lack, shrinking)
            if places and not pod.is_terminating:
                self._after.place(workload, places)

    def schedulable(self) -> Iterator[Workload]:
        """Yield the pending pods that gain a place. One that has a place now waits for something other than GPUs."""
        pending = [each for each in self._seen.workloads.values() if each.requests and not (each.node or each.is_gated)]
        for workload in sorted(pending, key=lambda each: (-each.priority, each.since, str(each))):
            if self._before.places(workload):
                continue
            if places := self._after.places(workload):
                self._gained[str(workload)] = places
                self._after.place(workload, places)
                yield workload

    def unsuited(self) -> Iterator[Stranded]:
        """Yield the pods that keep running, but that no node would accept if they were created again."""
        for workload in self._unsuited:
            if places := self._after.places(workload):
                self._after.place(workload, places)
            else:
                yield Stranded(workload, self._after.lack(workload), keeps_running=True)

    def hopeless(self) -> Iterator[Stranded]:
        """Yield the pending pods that some node could take once it is idle, and none after the change."""
        for workload in self._seen.workloads.values():
            if workload.node or workload.owner.startswith("DaemonSet "):
                continue
            # A queue may add tolerations when it lifts the gate.
            admitted = workload._replace(tolerations=[{"operator": "Exists"}]) if workload.is_gated else workload
            if self._before.idle.places(admitted) and not self._after.idle.places(admitted):
                yield Stranded(workload, self._after.idle.lack(admitted), keeps_running=False)

    def shrunk(self, but: Container[str]) -> Iterator[Shrunk]:
        """Yield the pods that no drain touches and that can get a smaller device, other than those named in `but`."""
        workloads = self._seen.workloads
        running = [(workloads[pod.uid], pod.is_tied_to_node) for pod in self._staying]
        pending = [(each, False) for each in workloads.values() if each.requests and not each.node]
        for workload, is_tied in (*running, *pending):
            if str(workload) in but:
                continue
            places = self._after.only(workload.node) if is_tied else self._after.idle.places(workload)
            places = self._gained.get(str(workload), places)
            if shrinking := _shrinking(workload, places, self._before, self._after, is_drained=False):
                yield Shrunk(workload, shrinking, keeps_running=bool(workload.node))

    def _fates(self) -> dict[str, tuple[str, str | None]]:
        """Return the fate of each pod in the way, and what blocks it, by uid."""
        drains, budgets = self._forecast.drains, self._seen.budgets
        found = {pod.uid: self._fate_now(pod, each.settings) for each in drains for pod in each.pods}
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


def _kept_off(seen: Observation, forecast: Forecast) -> Iterator[KeptOff]:
    """Yield the DaemonSet pods that lack a toleration of a new taint. The agent gives the operator's own pods one."""
    for name, pods in seen.snapshot.pods.items():
        node = forecast.after[name]
        new = [taint for taint in node.taints if taint not in forecast.before[name].taints]
        if not new:
            continue
        for pod in pods:
            if pod.is_tied_to_node and not (pod.is_static or pod.is_terminating or _is_operand(pod, node)):
                yield from (KeptOff(seen.workloads[pod.uid], taint) for taint in untolerated(new, pod.tolerations))


def _is_operand(pod: Pod, node: Node) -> bool:
    return bool(pod.operand_of and not pod.is_nfd and {pod.operand_of} >= set(map(vendor_of, node.resources)))

"""What a rollout means for pods: which must leave, which have a place afterwards, and which get a smaller device."""

import itertools
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..core.desired import Rollout
from ..core.kube.names import MIG_LABEL, vendor_of
from ..core.kube.nodes import Node
from ..core.kube.pods import Pod
from ..core.kube.taints import Taint, untolerated
from ..core.rollout import drain
from ..model import placement
from ..model.cluster import Cluster
from ..observe.cluster import Observation
from ..observe.pod_templates import JOBS, PodTemplate
from ..observe.workloads import Budget, Workload
from . import offers
from .offers import Device
from .placing import ANYWHERE, Lack, Nodes, PodPlacer
from .simulate import Drain, Forecast

_Fate = tuple[str, str | None]
"""The `fate` and the `obstacle` of a displaced pod."""
_AWAITED: _Fate = ("awaited", None)
_EVICTED: _Fate = ("evicted", None)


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
    keeps_running: bool = False
    """No drain stops it, so it lacks a place only once it is created again."""


class Shrunk(NamedTuple):
    workload: Workload
    shrinking: Shrinking
    keeps_running: bool = False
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
    failing: Sequence[PodTemplate]
    """The Jobs that the evictions will fail."""
    selecting_layout: Sequence[PodTemplate]
    """Those that select a MIG config, which no node has after the next re-slice."""

    @property
    def blocked_nodes(self) -> set[str]:
        return {each.pod.node for each in self.displaced if each.fate == "blocked"}


def with_future_pods(seen: Observation, templates: Sequence[PodTemplate]) -> Observation:
    """Add a pending pod for each template that has none, such as a suspended Job's or a stopped workbench's."""
    owners = {(each.namespace, each.owner) for each in seen.workloads.values()}
    future = {
        f"{each.ref.kind} {each.workload}": each.workload
        for each in templates
        if (each.is_stopped or each.ref.kind == JOBS.kind) and (each.ref.namespace, each.workload.owner) not in owners
    }
    return replace(seen, workloads={**seen.workloads, **future})


def impact_of(seen: Observation, forecast: Forecast, templates: Sequence[PodTemplate] = ()) -> Impact:
    """Return what the forecast means for the pods that were seen.

    Pods take their GPUs on the changed nodes in this order: those that no drain stops keep theirs, then come the
    drained, then the pending, and last those that keep running on a node that would not take them again.
    """
    cluster, pools = forecast.cluster, forecast.pools
    one_each = [name for name, node in forecast.after.items() if offers.gives_one_each(cluster, node, pools[name])]
    before = PodPlacer(forecast.before, forecast.devices_before)
    after = PodPlacer(forecast.after, forecast.devices_after, one_each)
    pending = [each for each in seen.workloads.values() if not each.node]

    staying, unsuited = _place_running(seen, forecast, before, after)
    displaced = _place_drained(seen, forecast.drains, before, after)
    schedulable, gained = _place_pending(pending, before, after)
    # The successor of a terminating pod is counted where it waits or runs.
    stranded = [Stranded(each.workload, each.lack) for each in displaced if each.lack and not each.pod.is_terminating]
    stranded += _place_again(unsuited, after)
    stranded += _hopeless(pending, before, after)

    shrunk = [Shrunk(each.workload, each.shrinking) for each in displaced if each.shrinking]
    lost = {str(each.workload) for each in stranded}
    for workload, places in _prospects(seen, staying, pending, gained, after):
        if str(workload) in lost:
            continue
        if shrinking := _shrinking(workload, places, before, after, is_drained=False):
            shrunk.append(Shrunk(workload, shrinking, keeps_running=bool(workload.node)))
    kept_off, failing = list(_kept_off(seen, forecast)), list(_failing(templates, displaced))
    return Impact(displaced, stranded, shrunk, schedulable, kept_off, failing, _selecting_layout(templates, cluster))


def _place_running(
    seen: Observation, forecast: Forecast, before: PodPlacer, after: PodPlacer
) -> tuple[list[Pod], list[Workload]]:
    """Put the running pods on their nodes: all of them `before`, and those that no drain stops `after`.

    Return the GPU pods that stay, and any pods that stay but that their node would no longer take.
    """
    leaving = {pod.uid for each in forecast.drains for pod in each.pods}
    staying, unsuited = [], []
    for name, pods in seen.snapshot.pods.items():
        is_changed = forecast.before[name] != forecast.after[name]
        for pod in pods:
            workload = seen.workloads[pod.uid]
            stays = not (pod.uid in leaving or pod.is_terminating)
            may_lose_place = stays and is_changed and not pod.is_tied_to_node
            if may_lose_place and not after.suits(workload, name) and before.suits(workload, name):
                unsuited.append(workload)
            before.take(workload, name)
            if stays and workload.requests:
                after.take(workload, name)
                staying.append(pod)
    return staying, unsuited


def _place_drained(seen: Observation, drains: Sequence[Drain], before: PodPlacer, after: PodPlacer) -> list[Displaced]:
    """Place the pods that are in the way of a drain: by priority, then as they are drained."""
    fates = _fates(seen, drains, before, after)
    queue = [(seen.workloads[pod.uid], pod, each.settings) for each in drains for pod in sorted(each.pods, key=str)]
    displaced = []
    for workload, pod, settings in sorted(queue, key=lambda entry: -entry[0].priority):
        reach = after.only(pod.node) if pod.is_tied_to_node else ANYWHERE
        places = after.places(workload) & reach
        lack = None if places else after.lack(workload, reach)
        shrinking = _shrinking(workload, places, before, after, is_drained=True)
        displaced.append(Displaced(pod, workload, settings, *fates[pod.uid], lack, shrinking))
        if places and not pod.is_terminating:
            after.place(workload, places)
    return displaced


def _place_pending(
    pending: Sequence[Workload], before: PodPlacer, after: PodPlacer
) -> tuple[list[Workload], dict[str, Nodes]]:
    """Place the pending pods that gain a place. Return them, and the places that each gains, by its name.

    One that has a place now waits for something other than GPUs.
    """
    queue = [each for each in pending if each.requests and not (each.is_gated or before.places(each))]
    schedulable, gained = [], {}
    for workload in sorted(queue, key=lambda each: (-each.priority, each.since, str(each))):
        if places := after.places(workload):
            after.place(workload, places)
            schedulable.append(workload)
            gained[str(workload)] = places
    return schedulable, gained


def _place_again(unsuited: Sequence[Workload], after: PodPlacer) -> list[Stranded]:
    """Place running pods as if they were created again, and return those that no node takes."""
    stranded = []
    for workload in unsuited:
        if places := after.places(workload):
            after.place(workload, places)
        else:
            stranded.append(Stranded(workload, after.lack(workload), keeps_running=True))
    return stranded


def _hopeless(pending: Sequence[Workload], before: PodPlacer, after: PodPlacer) -> Iterator[Stranded]:
    """Yield the pending pods that some node could take once it is idle, and none after the change."""
    for workload in pending:
        if workload.owner.startswith("DaemonSet "):
            continue
        # A queue may add tolerations when it lifts the gate.
        admitted = workload._replace(tolerations=[{"operator": "Exists"}]) if workload.is_gated else workload
        if before.idle.places(admitted) and not after.idle.places(admitted):
            yield Stranded(workload, after.idle.lack(admitted))


def _prospects(
    seen: Observation,
    staying: Sequence[Pod],
    pending: Sequence[Workload],
    gained: Mapping[str, Nodes],
    after: PodPlacer,
) -> Iterator[tuple[Workload, Nodes]]:
    """Yield each GPU pod that no drain stops, with the nodes that it may start on after the rollout."""
    for pod in staying:
        workload = seen.workloads[pod.uid]
        yield workload, after.only(pod.node) if pod.is_tied_to_node else after.idle.places(workload)
    for workload in pending:
        if workload.requests:
            yield workload, gained.get(str(workload)) or after.idle.places(workload)


def _shrinking(
    workload: Workload, places: Nodes, before: PodPlacer, after: PodPlacer, *, is_drained: bool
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


def _fates(seen: Observation, drains: Sequence[Drain], before: PodPlacer, after: PodPlacer) -> dict[str, _Fate]:
    """Return the fate of each pod in the way, by uid."""
    fates = {pod.uid: _fate_now(seen, pod, each.settings) for each in drains for pod in each.pods}
    if any(fates[uid] == _EVICTED for uid in fates.keys() & seen.budgets.keys()):
        for pod in _Evictions(seen, fates, before.copy(), after.copy()).refused(drains):
            budget = seen.budgets[pod.uid][0].name
            fates[pod.uid] = "blocked", f"disruption budget {budget} is used up by pods that cannot start elsewhere"
    return fates


def _fate_now(seen: Observation, pod: Pod, settings: Rollout) -> _Fate:
    """Return the pod's fate, going by the disruption budgets as they are now."""
    if pod.is_tied_to_node and not pod.is_terminating:
        return "blocked", "eviction cannot move a DaemonSet's or a static pod"
    if pod.is_terminating or not drain.movable(settings, [pod]):
        return _AWAITED
    if refusal := seen.snapshot.evictions[pod.uid].refusal:
        return "blocked", refusal
    return _EVICTED


class _Evictions:
    """Plays the evictions through, to find those that a disruption budget comes to refuse.

    The two placers are used up.
    """

    def __init__(self, seen: Observation, fates: Mapping[str, _Fate], before: PodPlacer, after: PodPlacer) -> None:
        self._seen, self._fates, self._before, self._after = seen, fates, before, after
        self._undrained: Nodes = 0
        self._cordoned: Nodes = 0
        self._spent = Counter[Budget]()
        self._waiting = defaultdict[str, deque[Pod]](deque)
        """The evicted pods that have no place yet. Those in one queue ask for the same."""

    def refused(self, drains: Sequence[Drain]) -> list[Pod]:
        """Return the pods that a budget still protects when their drain times out. Their node keeps its layout."""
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
        return [pod for pod in found if self._fates[pod.uid] == _EVICTED]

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
        if self._fates[pod.uid] != _EVICTED:
            return self._fates[pod.uid] == _AWAITED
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


def _failing(templates: Sequence[PodTemplate], displaced: Sequence[Displaced]) -> Iterator[PodTemplate]:
    evicted = Counter((each.workload.namespace, each.workload.owner) for each in displaced if each.fate == "evicted")
    for job in templates:
        if job.evictions_allowed is not None and evicted[job.ref.namespace, job.workload.owner] > job.evictions_allowed:
            yield job


def _selecting_layout(templates: Sequence[PodTemplate], cluster: Cluster) -> list[PodTemplate]:
    if any(MIG_LABEL in placement.pool_selector(pool) for pool in cluster.pools):
        return []  # without the agent, the config may be what tells a pool's nodes
    return [each for each in templates if any(wish.key == MIG_LABEL for wish in each.workload.selector)]

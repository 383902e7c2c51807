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


class Prospect(NamedTuple):
    """What a pod finds when it next starts after the rollout."""

    workload: Workload
    lack: Lack | None = None
    """Why it has no place, if it has none."""
    shrinking: Shrinking | None = None
    keeps_running: bool = False
    """No drain stops it, so this matters only once it is created again."""


class Displaced(NamedTuple):
    """A pod in the way of a drain."""

    pod: Pod
    workload: Workload
    settings: Rollout
    fate: str
    """`awaited`, `evicted` or `blocked`."""
    obstacle: str | None
    """What blocks it."""
    prospect: Prospect


class KeptOff(NamedTuple):
    """A DaemonSet's pod that does not tolerate a new taint of its node."""

    workload: Workload
    taint: Taint


class Impact(NamedTuple):
    displaced: Sequence[Displaced]
    """In the order in which they take their places: by priority, then as they are drained."""
    prospects: Sequence[Prospect]
    """Of the pods that lose their place or get a smaller device, whether drained, left running or pending."""
    schedulable: Sequence[Workload]
    """The pending pods that have no place now, and one afterwards."""
    kept_off: Sequence[KeptOff]
    failing: Sequence[PodTemplate]
    """The Jobs that the evictions will fail."""
    selecting_layout: Sequence[PodTemplate]
    """Those that select a MIG config, which no node has after the next re-slice."""

    @property
    def stranded(self) -> list[Prospect]:
        return [each for each in self.prospects if each.lack]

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

    staying = _place_running(seen, forecast, before, after)
    displaced = _place_drained(seen, forecast.drains, before, after)
    pending, schedulable = _place_pending(seen, before, after)
    # The successor of a terminating pod is counted where it waits or runs.
    drained = [each.prospect for each in displaced if not (each.prospect.lack and each.pod.is_terminating)]
    running = [_place_again(seen, pod, before, after, is_unsuited=is_unsuited) for pod, is_unsuited in staying]
    return Impact(
        displaced=displaced,
        prospects=[each for each in (*drained, *running, *pending) if each.lack or each.shrinking],
        schedulable=schedulable,
        kept_off=list(_kept_off(seen, forecast)),
        failing=list(_failing(templates, displaced)),
        selecting_layout=_selecting_layout(templates, cluster),
    )


def _place_running(
    seen: Observation, forecast: Forecast, before: PodPlacer, after: PodPlacer
) -> list[tuple[Pod, bool]]:
    """Put the running pods on their nodes: all of them `before`, and those that no drain stops `after`.

    Return those that stay and may be affected, each with whether its node would no longer take it.
    """
    leaving = {pod.uid for each in forecast.drains for pod in each.pods}
    staying = []
    for name, pods in seen.snapshot.pods.items():
        is_changed = forecast.before[name] != forecast.after[name]
        for pod in pods:
            workload = seen.workloads[pod.uid]
            if not (pod.uid in leaving or pod.is_terminating):
                may_lose_place = is_changed and not pod.is_tied_to_node
                is_unsuited = may_lose_place and not after.suits(workload, name) and before.suits(workload, name)
                if is_unsuited or workload.requests:
                    staying.append((pod, is_unsuited))
                after.take(workload, name)
            before.take(workload, name)
    return staying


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
        displaced.append(Displaced(pod, workload, settings, *fates[pod.uid], Prospect(workload, lack, shrinking)))
        if places and not pod.is_terminating:
            after.place(workload, places)
    return displaced


def _place_pending(seen: Observation, before: PodPlacer, after: PodPlacer) -> tuple[list[Prospect], list[Workload]]:
    """Return the prospects of the pending pods, and those that gain a place, which they take.

    One that has a place now waits for something other than GPUs. One lacks a place only if some node could take it
    once it is idle, and none after the change.
    """
    pending = [each for each in seen.workloads.values() if not each.node]
    prospects, schedulable = [], []
    for workload in sorted(pending, key=lambda each: (-each.priority, each.since, str(each))):
        awaits_gpus = workload.requests and not (workload.is_gated or before.places(workload))
        gained = after.places(workload) if awaits_gpus else 0
        if gained:
            after.place(workload, gained)
            schedulable.append(workload)
        # A queue may add tolerations when it lifts the gate.
        admitted = workload._replace(tolerations=[{"operator": "Exists"}]) if workload.is_gated else workload
        is_hopeless = before.idle.places(admitted) and not after.idle.places(admitted)
        if is_hopeless and not workload.owner.startswith("DaemonSet "):
            prospects.append(Prospect(workload, after.idle.lack(admitted)))
        else:
            places = gained or after.idle.places(workload)
            prospects.append(Prospect(workload, None, _shrinking(workload, places, before, after, is_drained=False)))
    return prospects, schedulable


def _place_again(seen: Observation, pod: Pod, before: PodPlacer, after: PodPlacer, *, is_unsuited: bool) -> Prospect:
    """Return the prospect of a pod that keeps running. If its node no longer suits it, it takes a place elsewhere."""
    workload = seen.workloads[pod.uid]
    if is_unsuited:
        places = after.places(workload)
        if not places:
            return Prospect(workload, after.lack(workload), keeps_running=True)
        after.place(workload, places)
    places = after.only(pod.node) if pod.is_tied_to_node else after.idle.places(workload)
    return Prospect(workload, None, _shrinking(workload, places, before, after, is_drained=False), keeps_running=True)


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

"""Adds a period's days up: GPU-hours by pool, namespace and pod, and each pool's supply and demand over time."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...core.vendors.vendor import WHOLE
from ...model.cluster import Cluster
from ...observe import days
from ...observe.days import STEP_HOURS, STEPS, Day, Device, Request, Supply
from . import devices

Counts = NDArray[np.int32]
"""A number for each step."""


@dataclass(slots=True)
class Hours:
    """GPU-hours. `idle` and `unmeasured` are parts of `held`."""

    held: float = 0
    idle: float = 0
    unmeasured: float = 0
    waited: float = 0
    unsized_held: float = 0
    unsized_waited: float = 0
    """Hours of devices whose part of a GPU is unknown. The other figures leave them out."""


@dataclass(slots=True)
class Holder:
    """One pod's use of one pool, without the requests of which nothing was measured."""

    namespace: str
    name: str
    pool: str | None
    device: Device
    held: float = 0
    idle: float = 0
    idle_hours: float = 0
    """On the clock."""
    busy_steps: int = 0
    peak_mebibytes: int | None = None
    count: int = 0


class Kind(NamedTuple):
    """What pods compete for."""

    pool: str | None
    resource: str
    device: Device | None


class Timeline:
    """One resource of one pool, step by step."""

    def __init__(self, steps: int) -> None:
        self.offered, self.held, self.idle, self.unmeasured, self.waiting = np.zeros((5, steps))
        """In GPUs."""
        self.room = np.full(steps, -1, np.int32)
        """The most devices that were free on any one node. -1 while no node offered any."""
        self.nodes = np.zeros(steps, np.int32)


class _Wait(NamedTuple):
    request: Request
    steps: slice
    fallback: Kind
    """What it counts as if the pod never runs."""

    @property
    def device_steps(self) -> int:
        return self.request.count * (self.request.end - self.request.start)


class Usage:
    """The sums of a period. A step is numbered from the start of its first day."""

    def __init__(self, cluster: Cluster, dates: Sequence[date], history: Iterable[Day]) -> None:
        self.cluster = cluster
        self.dates = dates
        steps = len(dates) * STEPS
        self.covered, self.queued = np.zeros((2, steps), bool)
        self.warnings: dict[date, list[str]] = {}
        self.timelines: defaultdict[tuple[str | None, str], Timeline] = defaultdict(lambda: Timeline(steps))
        """By pool and resource."""
        self.namespaces: defaultdict[tuple[str, str | None, str], Hours] = defaultdict(Hours)
        """By namespace, pool and resource."""
        self.holders: dict[tuple[str, str, str | None], Holder] = {}
        """By namespace, pod and pool."""
        self.demand: defaultdict[Kind, defaultdict[int, Counts]] = defaultdict(
            lambda: defaultdict(lambda: np.zeros(steps, np.int32))
        )
        """By the devices that a pod asks for, the pods that ran, or that waited while their pool had no room."""
        self.waits: Counter[tuple[str | None, str]] = Counter()
        """The steps that devices were waited for, by pool and resource."""
        self.abandoned: Counter[str] = Counter()
        """By resource, those of them that have no pool, and whose pods are gone without having run."""
        self.nodes: defaultdict[str | None, set[str]] = defaultdict(set)
        """The nodes that had GPUs, by pool."""
        self.unsized_nodes: set[str] = set()
        self._waiting: defaultdict[tuple[str, str, str], list[_Wait]] = defaultdict(list)
        for day in history:
            self._add(day)
        for waits in self._waiting.values():
            is_gone = self.covered[waits[-1].steps.stop :].any()
            for wait in waits:
                self._add_wait(wait, wait.fallback)
                if is_gone and not wait.fallback.pool:
                    self.abandoned[wait.request.resource] += wait.device_steps

    @property
    def days_with_data(self) -> int:
        return int(self.covered.reshape(-1, STEPS).any(axis=1).sum())

    def _add(self, day: Day) -> None:
        first = (day.date - self.dates[0]).days * STEPS
        for spans, flags in ((day.covered, self.covered), (day.queued, self.queued)):
            for span in spans:
                flags[first + span.start : first + span.end] = True
        if day.warnings:
            self.warnings[day.date] = day.warnings
        self._add_demand_and_supply(day, first)

    def _add_demand_and_supply(self, day: Day, first: int) -> None:
        """Add a day's requests and then its supplies, which need to know what was taken.

        A wait counts in the pool where its pod later runs. It is added last, as it needs to know the room left there.
        """
        supplies: defaultdict[tuple[str, str], list[Supply]] = defaultdict(list)
        for supply in sorted(day.supplies, key=lambda supply: supply.start):
            supplies[supply.node, supply.resource].append(supply)
        waited_for = {request.resource for request in day.requests if not request.node}
        fallbacks = {resource: self._only_kind(day, resource) for resource in waited_for}
        taken: defaultdict[tuple[str, str], Counts] = defaultdict(lambda: np.zeros(STEPS, np.int32))
        ended: list[tuple[_Wait, Kind]] = []
        for request in sorted(day.requests, key=lambda request: request.start):
            pod = request.namespace, request.pod, request.resource
            if not request.node:
                steps = slice(first + request.start, first + request.end)
                self._waiting[pod].append(_Wait(request, steps, fallbacks[request.resource]))
                continue
            taken[request.node, request.resource][request.start : request.end] += request.count
            for start, end, kind in _kinds_held(request, supplies[request.node, request.resource]):
                activity = request.activity[start - request.start : end - request.start]
                self._add_holding(request, slice(first + start, first + end), kind, activity)
                ended += [(wait, kind) for wait in self._waiting.pop(pod, ())]
        for supply in day.supplies:
            self._add_supply(supply, first, taken[supply.node, supply.resource])
        for wait, kind in ended:
            self._add_wait(wait, kind)

    def _only_kind(self, day: Day, resource: str) -> Kind:
        """Return the pool and the device that a request for this resource could only have got that day, if any."""
        offered = {(supply.pool, supply.device) for supply in day.supplies if supply.resource == resource}
        present = {supply.pool for supply in day.supplies}
        for pool in self.cluster.pools:
            if pool.name not in present and resource in pool.resources:
                offered.add((pool.name, devices.of_pool(pool)[resource]))
        if not offered:
            return Kind(None, resource, devices.named(self.cluster, resource))
        pools = {pool for pool, _ in offered}
        return Kind(pools.pop() if len(pools) == 1 else None, resource, devices.agreed(each for _, each in offered))

    def _add_supply(self, supply: Supply, first: int, taken: Counts) -> None:
        self.nodes[supply.pool].add(supply.node)
        timeline = self.timelines[supply.pool, supply.resource]
        steps = slice(first + supply.start, first + supply.end)
        if supply.device:
            timeline.offered[steps] += supply.allocatable * supply.device.gpus
        else:
            self.unsized_nodes.add(supply.node)
        if supply.allocatable:
            free = (supply.allocatable - taken[supply.start : supply.end]).clip(0)
            timeline.room[steps] = np.maximum(timeline.room[steps], free)
            timeline.nodes[steps] += 1

    def _add_holding(self, request: Request, steps: slice, kind: Kind, activity: str) -> None:
        hours, length = self.namespaces[request.namespace, kind.pool, kind.resource], steps.stop - steps.start
        self.demand[kind][request.count][steps] += 1
        if not kind.device:
            hours.unsized_held += request.count * length * STEP_HOURS
            return
        gpus = request.count * kind.device.gpus
        activity = _valid_for(kind.device, activity) or days.UNKNOWN * length
        idle, unknown = activity.count(days.IDLE), activity.count(days.UNKNOWN)
        hours.held += gpus * length * STEP_HOURS
        hours.idle += gpus * idle * STEP_HOURS
        hours.unmeasured += gpus * unknown * STEP_HOURS

        timeline = self.timelines[kind.pool, kind.resource]
        timeline.held[steps] += gpus
        letters = np.frombuffer(activity.encode(), np.uint8)
        if idle:
            timeline.idle[steps] += gpus * (letters == ord(days.IDLE))
        if unknown:
            timeline.unmeasured[steps] += gpus * (letters == ord(days.UNKNOWN))

        if unknown == length:
            return
        key = request.namespace, request.pod, kind.pool
        holder = self.holders.setdefault(key, Holder(*key, kind.device))
        holder.held += gpus * length * STEP_HOURS
        holder.idle += gpus * idle * STEP_HOURS
        holder.idle_hours += idle * STEP_HOURS
        holder.busy_steps += length - idle - unknown
        holder.device, holder.count = kind.device, max(holder.count, request.count)
        if request.peak_mebibytes is not None:
            holder.peak_mebibytes = max(holder.peak_mebibytes or 0, request.peak_mebibytes)

    def _add_wait(self, wait: _Wait, kind: Kind) -> None:
        request, steps = wait.request, wait.steps
        hours = self.namespaces[request.namespace, kind.pool, kind.resource]
        self.waits[kind.pool, kind.resource] += wait.device_steps
        if not kind.device:
            hours.unsized_waited += wait.device_steps * STEP_HOURS
            return
        hours.waited += wait.device_steps * kind.device.gpus * STEP_HOURS
        if kind.pool:
            timeline = self.timelines[kind.pool, kind.resource]
            timeline.waiting[steps] += request.count * kind.device.gpus
            # A pod that waits beside free devices lacks something else, such as memory or a toleration.
            self.demand[kind][request.count][steps] += timeline.room[steps] < request.count


def _kinds_held(request: Request, supplies: Sequence[Supply]) -> Iterator[tuple[int, int, Kind]]:
    """Yield the request's steps, cut wherever its node changed.

    Pods keep their devices while the device plugin restarts, so each supply holds until the next one starts.
    """
    kinds = [Kind(each.pool, each.resource, each.device) for each in supplies] or [Kind(None, request.resource, None)]
    edges = [0, *(each.start for each in supplies[1:]), STEPS]
    for index, kind in enumerate(kinds):
        start, end = max(request.start, edges[index]), min(request.end, edges[index + 1])
        if start < end:
            yield start, end, kind


def _valid_for(device: Device, activity: str) -> str:
    """Return the activity as far as it is this device's own. A shared GPU's figures all go to one of its pods."""
    if device.replicas > 1:
        return ""
    if device.size == WHOLE:
        return activity.replace(days.GPU_BUSY, days.BUSY).replace(days.GPU_IDLE, days.IDLE)
    return activity.replace(days.GPU_BUSY, days.UNKNOWN).replace(days.GPU_IDLE, days.UNKNOWN)

"""The figures that every format of the report shows. They are GPU-hours unless named otherwise; None is unknown."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...model.cluster import Pool
from ...observe.days import STEP_HOURS, STEPS
from ...text.wording import count, listing, node_names
from . import devices
from .accounting import Holder, Hours, Usage
from .advice import Advice

_MOST_PODS = 100
_MEMORY_HEADROOM = 1.25
"""Samples miss spikes, and a slice has a little less memory than its name says."""


class Figures(NamedTuple):
    held: float | None
    idle: float | None
    unmeasured: float | None
    """The part of `held` of which it is unknown whether it was idle."""
    waited: float | None


class Total(NamedTuple):
    """A pool, or one of its resources. The nodes that are in no pool have no name."""

    name: str | None
    offered: float | None
    figures: Figures
    full_hours: float | None
    """Hours on the clock in which all its devices were held."""
    resources: Sequence["Total"] = ()


class Namespace(NamedTuple):
    name: str
    pool: str | None
    resource: str
    figures: Figures


class Hint(NamedTuple):
    """A pod whose peak memory would fit a smaller device."""

    pod: Holder
    had: str
    fits: str
    saving: float


class Report:
    def __init__(self, usage: Usage, advice: Advice, notes: Iterable[str]) -> None:
        self.usage = usage
        self.advice = advice
        self.coverage = float(usage.covered.mean())
        self._has_activity = bool(usage.holders)
        rows = (Namespace(*key, self._figures([hours])) for key, hours in usage.namespaces.items())
        self.namespaces = sorted(rows, key=_most_held_first)
        today = [pool.name for pool in usage.cluster.pools]
        others = sorted(usage.nodes.keys() - today, key=lambda name: (name is None, name))
        self.pools = [self._pool(name) for name in (*today, *others)]
        idle_pods = (pod for pod in usage.holders.values() if pod.idle)
        self.idle_pods = heapq.nlargest(_MOST_PODS, idle_pods, key=lambda pod: pod.idle)
        self.hints = heapq.nlargest(_MOST_PODS, self._hints(), key=lambda hint: hint.saving)
        self.notes = [*notes, *self._gaps()]

    def _figures(self, parts: Sequence[Hours]) -> Figures:
        held, unmeasured = sum(each.held for each in parts), sum(each.unmeasured for each in parts)
        waited: float | None = sum(each.waited for each in parts)
        if not waited and any(each.unsized_waited for each in parts):
            waited = None
        if not held and any(each.unsized_held for each in parts):
            return Figures(None, None, None, waited)
        is_measured = held - unmeasured > 1e-6 if held else self._has_activity
        return Figures(held, sum(each.idle for each in parts) if is_measured else None, unmeasured, waited)

    def _pool(self, name: str | None) -> Total:
        pool = self.usage.cluster.pool(name or "")
        if pool and self._is_out_of_sight(pool):
            return Total(name, None, Figures(None, None, None, None), None)
        resources = sorted(resource for each, resource in self.usage.timelines if each == name)
        return self._total(name, name, resources)._replace(
            resources=[self._total(resource, name, [resource]) for resource in resources]
        )

    def _is_out_of_sight(self, pool: Pool) -> bool:
        """Return whether the pool may have had GPUs that were not seen: in virtual machines, or on nodes of no pool."""
        if pool.name in self.usage.nodes:
            return False
        return pool.is_for_vms or (not pool.is_listed and None in self.usage.nodes)

    def _total(self, name: str | None, pool: str | None, resources: Sequence[str]) -> Total:
        timelines = [self.usage.timelines[pool, resource] for resource in resources]
        offered = float(sum(timeline.offered.sum() for timeline in timelines)) * STEP_HOURS
        is_unsized = not offered and not self.usage.unsized_nodes.isdisjoint(self.usage.nodes.get(pool, ()))
        full = np.max([timeline.room for timeline in timelines], axis=0) == 0 if timelines else np.zeros(0)
        parts = [hours for key, hours in self.usage.namespaces.items() if key[1] == pool and key[2] in resources]
        figures = self._figures(parts)
        if pool is None:  # a wait without a pool was not a wait for these nodes
            figures = figures._replace(waited=None)
        return Total(name, None if is_unsized else offered, figures, float(full.sum()) * STEP_HOURS)

    def _hints(self) -> Iterator[Hint]:
        """Yield the pods that worked on one device, with the smallest slice or partition that has their memory."""
        sizes = {gpu.name: (gpu, devices.memory_by_size(gpu)) for gpu in self.usage.cluster.catalog}
        for holder in self.usage.holders.values():
            device, peak = holder.device, holder.peak_mebibytes
            if not (device.gpu in sizes and peak and _worked_on_one_device(holder)):
                continue
            gpu, memory = sizes[device.gpu]
            size = next((size for size in memory if memory[size] >= peak * _MEMORY_HEADROOM), None)
            if size and devices.part(gpu, size) < device.gpus:
                saving = holder.held * (1 - devices.part(gpu, size) / device.gpus)
                yield Hint(holder, f"{device.size} {gpu.name}", size, saving)

    def _gaps(self) -> Iterator[str]:
        """Say what the figures lack."""
        usage = self.usage
        parts = usage.namespaces.values()
        if usage.warnings:
            said = listing(sorted({text for texts in usage.warnings.values() for text in texts}), most=2)
            days = listing(map(str, usage.warnings), most=3)
            yield f"The server's answer is partial for {days}, which may count too little and is not saved: {said}."
        if nodes := usage.nodes.get(None):
            cure = "If a pool selects them, give --context or --from."
            yield f"No pool is known for {node_names(sorted(nodes))}. {cure}"
        if unsized := sum(each.unsized_held for each in parts):
            yield f"Left out: {unsized:,.1f} device-hours held on nodes whose devices are of an unknown size."
        if unsized := sum(each.unsized_waited for each in parts):
            yield f"Left out: {unsized:,.1f} device-hours of waiting by pods that never ran, for an unknown size."
        if unplaced := sum(each.waited for (_, pool, _), each in usage.namespaces.items() if pool is None):
            yield f"In no pool's figure: {unplaced:,.1f} GPU-hours of waiting by pods whose pool is unknown."
        unmeasured = sum(each.unmeasured for each in parts)
        if unmeasured and not self._has_activity:
            yield (
                "Idle time is unknown. It needs metrics with pod labels from dcgm-exporter or AMD's metrics exporter, "
                "and cannot be told for shared GPUs."
            )
        elif unmeasured:
            yield f"Use is unknown for {unmeasured:,.1f} of the GPU-hours held: the GPU was shared, or had no metrics."
        if usage.queued.any():
            yield f"Jobs waited in queues for {usage.queued.sum() * STEP_HOURS:,.1f} hours."
        yield "Not counted: jobs suspended in a queue, pods that a quota refused, and claims (DRA)."

    @property
    def period(self) -> str:
        """The period and how much of it has data, as a sentence."""
        dates, found = self.usage.dates, self.usage.days_with_data
        hours = f"{self.usage.covered.sum() * STEP_HOURS:,.0f} of {len(dates) * STEPS * STEP_HOURS:,.0f} hours"
        return f"{dates[0]} to {dates[-1]} (UTC). Data for {found} of {count(len(dates), 'day')}, {hours}."


def _most_held_first(row: Namespace) -> tuple[float, str, str, str]:
    return -(row.figures.held or 0), row.name, row.pool or "", row.resource


def _worked_on_one_device(holder: Holder) -> bool:
    """Return whether the pod's peak memory says anything: it had a single device, and used it for an hour."""
    return holder.count == 1 and holder.busy_steps * STEP_HOURS >= 1

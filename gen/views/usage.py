"""The usage report, as text, JSON, CSV and one HTML page. Figures are GPU-hours unless named; None is unknown."""

import csv
import heapq
import io
import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from rich.console import RenderableType
from rich.text import Text

from ..analysis.usage import devices
from ..analysis.usage.accounting import Holder, Hours, Usage
from ..analysis.usage.advice import advise
from ..model.cluster import Pool
from ..observe.days import STEP_HOURS, STEPS
from ..text.wording import count, listing, node_names, printable
from . import show, terminal

_MOST_PODS = 100
_MEMORY_HEADROOM = 1.25
"""Samples miss spikes, and a slice has a little less memory than its name says."""
_NAMESPACES_ON_SCREEN = 10
_PODS_ON_SCREEN = 3
_CHART_COLUMNS = 240
_NO_POOL = "(unknown)"
# What a spreadsheet would take for a formula, a number, a date or a truth value.
_NOT_TEXT = re.compile(
    r"[^a-z].*|true|false|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-. ]?[0-9-]+", re.I
)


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
    def __init__(self, usage: Usage, notes: Iterable[str]) -> None:
        self.usage = usage
        self.advice = advise(usage)
        self.coverage = float(usage.covered.mean())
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
        is_measured = held - unmeasured > 1e-6 if held else bool(self.usage.holders)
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
        """Yield the pods that worked on one device for an hour, with the smallest size that has their memory."""
        models = {gpu.name: gpu for gpu in self.usage.cluster.catalog}
        for holder in self.usage.holders.values():
            device, peak = holder.device, holder.peak_mebibytes
            has_worked = holder.count == 1 and holder.busy_steps * STEP_HOURS >= 1  # or else its peak says nothing
            if not (device.gpu in models and peak and has_worked):
                continue
            gpu = models[device.gpu]
            size = devices.smallest_size(gpu, peak * _MEMORY_HEADROOM)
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
        if unmeasured and not usage.holders:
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


def hours(value: float | None) -> str:
    if value is None:
        return "unknown"
    if 0 < value < 0.05:
        return "<0.1"
    return f"{value:,.1f}".removesuffix(".0") if value < 100 else f"{value:,.0f}"


def held(total: Total) -> str:
    if total.offered and total.figures.held:
        return f"{hours(total.figures.held)} ({total.figures.held / total.offered:.0%})"
    return hours(total.figures.held)


def as_text(report: Report) -> str:
    """Return the report. The diff comes last and is never wrapped, so that it can be piped to `git apply`."""
    text = terminal.render(_blocks(report))
    return f"{text}\n{report.advice.diff}" if report.advice.diff else text


def _blocks(report: Report) -> Iterator[RenderableType]:
    yield Text.assemble((report.usage.cluster.name, "bold underline"), f"  {report.period}")
    yield ""
    headings = ("GPU-hours by pool", ">Offered", ">Held", ">Idle", ">Waited", ">Hours full")
    yield terminal.table(headings, (row for pool in report.pools for row in _pool_rows(pool)))
    if report.namespaces:
        yield ""
        rows = map(_namespace_row, report.namespaces[:_NAMESPACES_ON_SCREEN])
        yield terminal.table(("Namespace", "Pool", "Resource", ">Held", ">Idle", ">Waited"), rows)
    if report.namespaces[_NAMESPACES_ON_SCREEN:]:
        rest = count(len(report.namespaces) - _NAMESPACES_ON_SCREEN, "more row")
        yield Text(f"  and {rest}, which --format csv lists", "dim")
    yield ""
    remarks: dict[str, terminal.Cell] = {
        "Idle": [_idle(pod) for pod in report.idle_pods[:_PODS_ON_SCREEN]],
        "Might fit": [_hint(hint) for hint in report.hints[:_PODS_ON_SCREEN]],
        "Notes": report.notes,
        "Advice": report.advice.summary,
    }
    yield terminal.fields(remarks)


def _pool_rows(pool: Total) -> Iterator[list[str]]:
    named = [(pool.name or _NO_POOL, pool)]
    if len(pool.resources) > 1:
        named += [(f"  {each.name}", each) for each in pool.resources]
    for name, total in named:
        rest = total.figures.idle, total.figures.waited, total.full_hours
        yield [name, hours(total.offered), held(total), *map(hours, rest)]


def _namespace_row(row: Namespace) -> list[str]:
    figures = row.figures.held, row.figures.idle, row.figures.waited
    return [row.name, row.pool or _NO_POOL, row.resource.partition("/")[2], *map(hours, figures)]


def _idle(pod: Holder) -> str:
    return f"{pod.namespace}/{pod.name} for {hours(pod.idle_hours)} hours ({hours(pod.idle)} GPU-hours)"


def _hint(hint: Hint) -> str:
    return f"{hint.pod.namespace}/{hint.pod.name} in {hint.fits}: peak {hint.pod.peak_mebibytes:,} MiB of a {hint.had}"


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(float(value), 4)


def as_json(report: Report) -> str:
    def total(found: Total) -> dict[str, object]:
        return {"name": found.name, "offered": found.offered, **found.figures._asdict(), "fullHours": found.full_hours}

    def named(pod: Holder) -> dict[str, object]:
        return {"namespace": pod.namespace, "name": pod.name, "pool": pod.pool}

    usage, advice = report.usage, report.advice
    document = {
        "cluster": usage.cluster.name,
        "from": str(usage.dates[0]),
        "to": str(usage.dates[-1]),
        "days": len(usage.dates),
        "daysWithData": usage.days_with_data,
        "coverage": report.coverage,
        "pools": [total(pool) | {"resources": list(map(total, pool.resources))} for pool in report.pools],
        "namespaces": [
            {"name": row.name, "pool": row.pool, "resource": row.resource, **row.figures._asdict()}
            for row in report.namespaces
        ],
        "idlePods": [
            named(pod) | {"held": pod.held, "idle": pod.idle, "idleHours": pod.idle_hours} for pod in report.idle_pods
        ],
        "smallerSlices": [
            named(hint.pod) | {"device": hint.had, "peakMiB": hint.pod.peak_mebibytes, "fits": hint.fits}
            for hint in report.hints
        ],
        "notes": report.notes,
        "advice": {
            "summary": advice.summary,
            "diff": advice.diff,
            "waitedBefore": advice.before,
            "waitedAfter": advice.after,
        },
    }
    rounded = json.loads(json.dumps(document), parse_float=lambda text: _rounded(float(text)))
    return json.dumps(rounded, indent=2) + "\n"


def as_csv(report: Report) -> str:
    """Return a row for each namespace, pool and resource. An unknown figure is an empty cell."""
    usage, stream = report.usage, io.StringIO()
    writer = csv.writer(stream)
    writer.writerow(("namespace", "pool", "resource", *Figures._fields, "unit", "cluster", "from", "to", "coverage"))
    period = _as_text(usage.cluster.name), usage.dates[0], usage.dates[-1], _rounded(report.coverage)
    for row in report.namespaces:
        names = map(_as_text, (row.name, row.pool or "", row.resource))
        writer.writerow((*names, *map(_rounded, row.figures), "GPU-hours", *period))
    return stream.getvalue()


def _as_text(name: str) -> str:
    name = printable(name)
    return f"'{name}" if _NOT_TEXT.fullmatch(name) else name


class Chart(NamedTuple):
    """A pool's GPUs over time. Each outline is an SVG path in a box of `width` by 100."""

    width: int
    top: int
    """The GPUs at the top edge."""
    hours_per_column: float
    areas: dict[str, str]
    """From the back to the front."""
    offered: str


def _chart(report: Report, pool: Total) -> Chart:
    usage = report.usage
    length = next((n for n in (1, 3, 6, 12, 24, 36, 72) if len(usage.covered) / n <= _CHART_COLUMNS), STEPS)
    covered = usage.covered.reshape(-1, length).sum(axis=1)
    timelines = [timeline for (name, _), timeline in usage.timelines.items() if name == pool.name]
    totals = np.sum([[each.offered, each.held, each.idle, each.unmeasured, each.waiting] for each in timelines], axis=0)
    offered, taken, idle, unmeasured, waiting = totals.reshape(5, -1, length).sum(axis=2) / covered.clip(1)
    top = 2 * math.ceil(max(offered.max(), (taken + waiting).max(), 1) * 1.05 / 2)

    def outline(gpus: Sequence[float]) -> str:
        return "".join(f"V{100 - 100 * value / top:.1f}h1" for value in gpus)

    heights = {
        "missing": (covered == 0) * top,
        "waiting": taken + waiting,
        "idle": taken,
        "unmeasured": taken - idle,
        "used": taken - idle - unmeasured,
    }
    areas = {name: f"M0 100{outline(gpus)}V100z" for name, gpus in heights.items()}
    line = "".join(f"M{x} {100 - 100 * offered[x] / top:.1f}h1" for x in np.flatnonzero(covered))
    return Chart(len(covered), top, length * STEP_HOURS, areas, line)


def as_html(report: Report) -> str:
    charts = {pool.name: _chart(report, pool) for pool in report.pools if pool.resources}
    environment = show.html_templates()
    environment.filters.update(hours=hours, held=held, pool_name=lambda name: name or _NO_POOL)
    return environment.get_template("usage.html.j2").render(report=report, usage=report.usage, charts=charts)


FORMATS = {"text": as_text, "json": as_json, "csv": as_csv, "html": as_html}

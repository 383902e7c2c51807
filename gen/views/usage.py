"""The usage report as text, JSON, CSV and one HTML page."""

import csv
import io
import json
import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from rich.console import RenderableType
from rich.text import Text

from ..analysis.usage.accounting import Holder
from ..analysis.usage.report import Figures, Hint, Report, Total
from ..observe.days import STEP_HOURS, STEPS
from ..text.wording import count, printable
from . import page, terminal

_NAMESPACES_ON_SCREEN = 10
_PODS_ON_SCREEN = 3
_CHART_COLUMNS = 240
_NO_POOL = "(unknown)"
# What a spreadsheet would take for a formula, a number, a date or a truth value.
_NOT_TEXT = re.compile(
    r"[^a-z].*|true|false|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-. ]?[0-9-]+", re.I
)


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
        rows = (
            (row.name, row.pool or _NO_POOL, row.resource.partition("/")[2], *map(hours, _shown(row.figures)))
            for row in report.namespaces[:_NAMESPACES_ON_SCREEN]
        )
        yield terminal.table(("Namespace", "Pool", "Resource", ">Held", ">Idle", ">Waited"), rows)
    if report.namespaces[_NAMESPACES_ON_SCREEN:]:
        rest = count(len(report.namespaces) - _NAMESPACES_ON_SCREEN, "more row")
        yield Text(f"  and {rest}, which --format csv lists", "dim")
    yield ""
    remarks = [
        ("Idle", [_idle(pod) for pod in report.idle_pods[:_PODS_ON_SCREEN]]),
        ("Might fit", [_hint(hint) for hint in report.hints[:_PODS_ON_SCREEN]]),
        ("Notes", report.notes),
        ("Advice", [report.advice.summary]),
    ]
    yield terminal.fields((name, Text("\n".join(map(printable, lines)))) for name, lines in remarks)


def _shown(figures: Figures) -> tuple[float | None, ...]:
    return figures.held, figures.idle, figures.waited


def _pool_rows(pool: Total) -> Iterator[list[str]]:
    named = [(pool.name or _NO_POOL, pool)]
    if len(pool.resources) > 1:
        named += [(f"  {each.name}", each) for each in pool.resources]
    for name, total in named:
        rest = total.figures.idle, total.figures.waited, total.full_hours
        yield [name, hours(total.offered), held(total), *map(hours, rest)]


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
    environment = page.environment()
    environment.filters.update(hours=hours, held=held, pool_name=lambda name: name or _NO_POOL)
    return environment.get_template("usage.html.j2").render(report=report, usage=report.usage, charts=charts)


FORMATS = {"text": as_text, "json": as_json, "csv": as_csv, "html": as_html}

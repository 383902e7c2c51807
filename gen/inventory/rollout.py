"""Reads `rollout`, the cluster's and a pool's own, and checks its windows against the schedule."""

import functools
import io
import re
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta, tzinfo
from typing import Any

from ..model.cluster import DAYS, Canary, Cluster, Rollout, Window
from ..text import schedule
from ..text.findings import Finding, Mistake, Report
from ..text.source import Value
from ..text.wording import closest, quoted
from . import metadata, schema

_ANY_YEAR = date(2027, 1, 1)
"""The year in which windows are checked. It is fixed, so that an inventory gives the same findings on any day."""


def name(value: Value) -> str:
    """Return the zone's name as the tz database spells it."""
    zones = {zone.lower(): zone for zone in _read("zones").decode().split()}
    if value.data.lower() in zones:
        return zones[value.data.lower()]
    places = {zone.rpartition("/")[2]: zone for zone in zones.values() if "/" in zone and not zone.startswith("Etc/")}
    # No guess at an offset: Etc/GMT+2 is two hours behind UTC, not ahead.
    place = None if re.search(r"\d", value.data) else closest(value.data.rpartition("/")[2], places, 0.8)
    cure = f"did you mean {places[place]}?" if place else "name a place, as in Europe/Paris"
    raise Mistake("unknown-time-zone", value.position, f"there is no time zone {quoted(value.data)}", cure)


def rule(zone: str) -> str:
    """Return the zone's POSIX TZ string, which is the last line of its TZif file."""
    return _read(f"zoneinfo/{zone}").split(b"\n")[-2].decode()


def info(zone: str) -> tzinfo:
    import zoneinfo

    return zoneinfo.ZoneInfo.from_file(io.BytesIO(_read(f"zoneinfo/{zone}")))


@functools.cache
def _read(path: str) -> bytes:
    import importlib.resources

    return importlib.resources.files("tzdata").joinpath(path).read_bytes()


def read(document: Value, report: Report, pool: str | None = None) -> Rollout:
    """Return the cluster's settings, or a pool's, which takes from the cluster's each key that it leaves out."""
    paths = [("pools", pool, "rollout")] * bool(pool) + [("rollout",)]

    def setting(*keys: str) -> Any:
        stated = (document.at((*path, *keys)).data for path in paths)
        return next((data for data in stated if data is not None), schema.at(schema.ROLLOUT, *keys).get("default"))

    def path_of(key: str) -> tuple[Any, ...]:
        return next((*path, key) for path in paths if key in document.at(path) or path is paths[-1])

    def report_for(path: tuple[Any, ...]) -> Report:
        """Return the report for a setting. For an inherited one it is discarded, so that it is reported only once."""
        return report if path[:-1] == paths[0] else Report()

    def period(key: str, if_zero: str) -> int:
        found = seconds(setting(key))
        if not found:
            path = path_of(key)
            cure = f"write a time such as {schema.at(schema.ROLLOUT, key)['default']}"
            report_for(path).add(Finding("schema", document.at(path).position, if_zero, cure), *path)
        return found

    windows, wait_for = path_of("windows"), path_of("waitFor")
    nodes, soak = setting("canary", "nodes"), setting("canary", "soak")
    has_canary = nodes and setting("canary") is not None
    return Rollout(
        max_unavailable=setting("maxUnavailable"),
        busy_nodes=setting("busyNodes"),
        timeout_seconds=period("timeout", "`timeout` cannot be zero"),
        allow_driver_restart=setting("allowDriverRestart"),
        config_delay_seconds=seconds(setting("configDelay")),
        windows=_windows(document.at(windows), windows, report_for(windows)),
        canary=Canary(nodes, None if soak.lower() == "manual" else seconds(soak)) if has_canary else None,
        wait_for=metadata.labels(document.at(wait_for), wait_for, report_for(wait_for)),
        stalled_after_seconds=period("stalledAfter", "`stalledAfter` cannot be zero"),
        has_own_budget=bool(pool) and "maxUnavailable" in document.at(paths[0]),
    )


def seconds(duration: str) -> int:
    units = {"h": 3600, "m": 60, "s": 1}
    return sum(int(number) * units[unit] for number, unit in re.findall(r"(\d+)(\D)", duration))


def unmet_windows(cluster: Cluster) -> Iterator[Finding]:
    """Find a window in which no scheduled run starts. A run outside the windows does not wait for one to open."""
    cron, stated = cluster.agent.schedule, [(("rollout",), cluster.rollout)]
    own = [(("pools", pool.name, "rollout"), pool.rollout) for pool in cluster.pools if pool.rollout]
    for path, rollout in [*stated, *own]:
        if cluster.doubts.about(*path, "windows") or cluster.doubts.about("agent", "schedule"):
            continue
        entries = cluster.source.at(path)["windows"]
        for entry, window in zip(entries, rollout.windows, strict=False):
            if not cron:
                message = "with `agent.schedule: false`, nothing starts a run when this window opens"
                yield Finding("window-never-met", entry.position, message, "remove `schedule: false`")
            elif season := _unmet_season(window, cron):
                message = f"the schedule {quoted(cron)}, in UTC, {season} inside this window"
                cure = "remove `agent.schedule`: a run outside the windows drains nothing and ends at once"
                yield Finding("window-never-met", entry.position, message, cure)


@functools.cache
def _unmet_season(window: Window, cron: str) -> str | None:
    """Return the words for when no run starts inside the window: all year, or at one of the zone's UTC offsets."""
    zone, start, end = info(window.time_zone), time.fromisoformat(window.start), time.fromisoformat(window.end)
    is_met: dict[str, bool] = {}
    for day in (_ANY_YEAR + timedelta(days) for days in range(365)):
        opens = datetime.combine(day, start, zone)
        closes = datetime.combine(day + timedelta(end <= start), end, zone)
        offset = opens.strftime("%z")
        if day.weekday() in window.days and not is_met.get(offset) and offset == closes.strftime("%z"):
            is_met[offset] = next(schedule.ticks(cron, opens - timedelta(seconds=1)), closes) < closes
    unmet = [offset for offset, found in is_met.items() if not found]
    if not unmet:
        return None
    return "never starts a run" if len(unmet) == len(is_met) else f"starts no run, while the zone is at {unmet[0]},"


def _windows(entries: Value, path: tuple[str, ...], report: Report) -> tuple[Window, ...]:
    found = []
    for entry in entries:
        if "from" in entry and "to" in entry:  # else reported with the schema
            with report.reading(*path):
                days = tuple(sorted({DAYS.index(day.data) for day in entry["days"]})) or tuple(range(7))
                zone = name(entry["timeZone"]) if "timeZone" in entry else "UTC"
                found.append(Window(days, _time(entry["from"]), _time(entry["to"]), zone, rule(zone)))
    return tuple(found)


def _time(value: Value) -> str:
    return str(value.data).zfill(5).replace("24:00", "00:00")

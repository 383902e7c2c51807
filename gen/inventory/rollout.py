"""Reads `rollout`, the cluster's and a pool's own, and checks `agent.schedule`."""

import functools
import re
from collections.abc import Iterator
from typing import Any

from ..model.cluster import DAYS, Canary, Cluster, Rollout, Window
from ..text.findings import Finding, Mistake, Report
from ..text.source import Value
from ..text.wording import closest, quoted
from . import metadata, schema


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


def ignored_schedule(cluster: Cluster) -> Iterator[Finding]:
    schedule = cluster.source["agent"]["schedule"]
    if isinstance(schedule.data, str) and not cluster.doubts.about("agent", "schedule"):
        message = f"the agent runs all the time, so the schedule {quoted(schedule.data)} is ignored"
        cure = "remove it; to drain only at certain hours, set `rollout.windows`"
        yield Finding("schedule-ignored", schedule.position, message, cure)


def unmet_windows(cluster: Cluster) -> Iterator[Finding]:
    """Find the windows that would never be used, as the agent runs only after a merge."""
    if cluster.agent.is_scheduled:
        return
    for section in (cluster.source, *(pool.source for pool in cluster.pools)):
        for window in section["rollout"]["windows"]:
            message = "with `agent.schedule: false`, nothing starts a run when this window opens"
            yield Finding("window-never-met", window.position, message, "remove `schedule: false`")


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

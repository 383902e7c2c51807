"""Reads `rollout`, the cluster's and a pool's own."""

import functools
import re
from typing import Any

from ..findings import Finding, Mistake
from ..model import DAYS, Canary, Rollout, Window
from ..source import Value
from ..wording import closest, quoted
from . import metadata, schema
from .report import Report


def read(document: Value, report: Report, pool: str | None = None) -> Rollout:
    """Return the cluster's settings, or a pool's, which takes from the cluster's each key that it leaves out."""
    paths = [("pools", pool, "rollout")] * bool(pool) + [("rollout",)]

    def setting(*keys: str) -> Any:
        stated = (document.at((*path, *keys)).data for path in paths)
        return next((data for data in stated if data is not None), schema.at("rollout", *keys).get("default"))

    def path_of(key: str) -> tuple[Any, ...]:
        return next((*path, key) for path in paths if key in document.at(path) or path is paths[-1])

    def report_for(path: tuple[Any, ...]) -> Report:
        """A mistake in the cluster's settings is told once, not again for each pool."""
        return report if path[:-1] == paths[0] else Report()

    def period(key: str, objection: str) -> int:
        if not (found := seconds(setting(key))):
            path = path_of(key)
            cure = f"write a time such as {schema.at('rollout', key)['default']}"
            report_for(path).add(Finding("schema", document.at(path).position, objection, cure), *path)
        return found

    windows, wait_for = path_of("windows"), path_of("waitFor")
    nodes, soak = setting("canary", "nodes"), setting("canary", "soak")
    has_canary = nodes and setting("canary") is not None
    return Rollout(
        max_unavailable=setting("maxUnavailable"),
        busy_nodes=setting("busyNodes"),
        timeout_seconds=period("timeout", "no node can change in no time"),
        allow_driver_restart=setting("allowDriverRestart"),
        config_delay_seconds=seconds(setting("configDelay")),
        windows=_windows(document.at(windows), windows, report_for(windows)),
        canary=Canary(nodes, None if soak.lower() == "manual" else seconds(soak)) if has_canary else None,
        wait_for=metadata.labels(document.at(wait_for), wait_for, report_for(wait_for)),
        stalled_after_seconds=period("stalledAfter", "every rollout would count as stalled"),
        has_own_budget=bool(pool) and "maxUnavailable" in document.at(paths[0]),
    )


def seconds(duration: str) -> int:
    units = {"h": 3600, "m": 60, "s": 1}
    return sum(int(number) * units[unit] for number, unit in re.findall(r"(\d+)(\D)", duration))


def _windows(entries: Value, path: tuple[str, ...], report: Report) -> tuple[Window, ...]:
    found = []
    for entry in entries:
        if "from" in entry and "to" in entry:  # else reported with the schema
            with report.reading(*path):
                days = tuple(sorted({DAYS.index(day.data) for day in entry["days"]})) or tuple(range(7))
                zone = _zone(entry["timeZone"])
                found.append(Window(days, _time(entry["from"]), _time(entry["to"]), zone, _rule(zone)))
    return tuple(found)


def _time(value: Value) -> str:
    return str(value.data).zfill(5).replace("24:00", "00:00")


def _zone(value: Value) -> str:
    if value.data is None:
        return "UTC"
    zones = {zone.lower(): zone for zone in _tzdata("zones").decode().split()}
    if value.data.lower() not in zones:
        cities = {zone.rpartition("/")[2]: zone for zone in zones.values() if not zone.startswith("Etc/")}
        # No guess at an offset: Etc/GMT+2 is two hours behind UTC, not ahead.
        city = None if re.search(r"\d", value.data) else closest(value.data.rpartition("/")[2], cities, 0.8)
        cure = f"did you mean {cities[city]}?" if city and "/" in cities[city] else "name a place, as in Europe/Paris"
        raise Mistake("unknown-time-zone", value.position, f"there is no time zone {quoted(value.data)}", cure)
    return zones[value.data.lower()]


def _rule(zone: str) -> str:
    """Return the zone's POSIX TZ string, which is the last line of its TZif file."""
    return _tzdata(f"zoneinfo/{zone}").split(b"\n")[-2].decode()


@functools.cache
def _tzdata(path: str) -> bytes:
    """Read from the package, not from the machine, whose zone data may be old or absent."""
    import importlib.resources

    return importlib.resources.files("tzdata").joinpath(path).read_bytes()

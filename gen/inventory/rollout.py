"""Reads `rollout`, the cluster's and a pool's own."""

import bisect
import functools
import importlib.resources
import re
import struct
from typing import Any

from ..model.cluster import DAYS, Canary, Rollout, Window
from ..text.findings import Finding, Mistake, Report
from ..text.source import KeyPath, Value
from ..text.wording import closest, quoted
from . import metadata, schema

_SECONDS = {"h": 3600, "m": 60, "s": 1}
_START_OF_2026 = 1_767_225_600
"""Fixed, so that an overlay does not depend on the day on which it is rendered."""


class RolloutReader:
    """Reads the cluster's settings, or a pool's, which takes from the cluster's each key that it leaves out.

    A mistake in an inherited key is found again for each pool, and `collate` then merges those findings.
    """

    def __init__(self, document: Value, report: Report, pool: str | None = None) -> None:
        self.document = document
        self.report = report
        self.own: KeyPath = ("pools", pool, "rollout") if pool else ("rollout",)

    def read(self) -> Rollout:
        wait_for = self.path("waitFor")
        return Rollout(
            max_unavailable=self.setting("maxUnavailable"),
            busy_nodes=self.setting("busyNodes"),
            timeout_seconds=self.period("timeout"),
            allow_driver_restart=self.setting("allowDriverRestart"),
            config_delay_seconds=_seconds(self.setting("configDelay")),
            windows=self.windows(),
            canary=self.canary(),
            wait_for=metadata.labels(self.document.at(wait_for), wait_for, self.report),
            stalled_after_seconds=self.period("stalledAfter"),
            has_own_budget=self.path("maxUnavailable")[0] == "pools",
        )

    def path(self, *keys: str) -> KeyPath:
        """Return the path of a setting: in the pool's `rollout` if it is written there, or else in the cluster's."""
        own = (*self.own, *keys)
        return ("rollout", *keys) if self.document.at(own).data is None else own

    def setting(self, *keys: str) -> Any:
        stated = self.document.at(self.path(*keys)).data
        return schema.at(schema.ROLLOUT, *keys).get("default") if stated is None else stated

    def period(self, key: str) -> int:
        """Return the seconds of a duration that must not be zero."""
        seconds, path = _seconds(self.setting(key)), self.path(key)
        if not seconds:
            cure = f"write a time such as {schema.at(schema.ROLLOUT, key)['default']}"
            self.report.add(Finding("schema", self.document.at(path).position, f"`{key}` cannot be zero", cure), *path)
        return seconds

    def canary(self) -> Canary | None:
        nodes, soak = self.setting("canary", "nodes"), self.setting("canary", "soak")
        if self.setting("canary") is None or not nodes:
            return None
        return Canary(nodes, None if soak.lower() == "manual" else _seconds(soak))

    def windows(self) -> tuple[Window, ...]:
        path, found = self.path("windows"), []
        for entry in self.document.at(path):
            if "from" in entry and "to" in entry:  # else reported with the schema
                with self.report.reading(*path):
                    found.append(_window(entry))
        return tuple(found)


def _seconds(duration: str) -> int:
    return sum(int(number) * _SECONDS[unit] for number, unit in re.findall(r"(\d+)(\D)", duration))


def _window(entry: Value) -> Window:
    days = sorted({DAYS.index(day.data) for day in entry["days"]}) or range(7)
    start, end = (entry.get(key).zfill(5).replace("24:00", "00:00") for key in ("from", "to"))
    zone = _time_zone(entry["timeZone"]) if "timeZone" in entry else "UTC"
    tzif = _tzdata(f"zoneinfo/{zone}")
    rule = tzif.split(b"\n")[-2].decode()  # a TZif file ends with its POSIX TZ string
    return Window(tuple(days), start, end, zone, rule, _changes(tzif))


def _changes(tzif: bytes) -> tuple[tuple[int, int], ...]:
    """Return the changes of offset that a TZif file (RFC 8536) lists since 2026 began, after the last one before."""
    block = tzif[tzif.index(b"TZif", 4) :]  # the one with 64-bit times
    (count,) = struct.unpack_from(">l", block, 32)
    times, kinds = struct.unpack_from(f">{count}q", block, 44), struct.unpack_from(f"{count}B", block, 44 + 8 * count)
    offsets = [struct.unpack_from(">l", block, 44 + 9 * count + 6 * kind)[0] for kind in kinds]
    past = bisect.bisect(times, _START_OF_2026)
    return tuple(zip(times, offsets, strict=True))[max(past - 1, 0) :] if past < count else ()


def _time_zone(value: Value) -> str:
    """Return the zone's name as the tz database spells it."""
    zones = {zone.lower(): zone for zone in _tzdata("zones").decode().split()}
    if value.data.lower() in zones:
        return zones[value.data.lower()]
    places = {zone.rpartition("/")[2]: zone for zone in zones.values() if "/" in zone and not zone.startswith("Etc/")}
    # No guess at an offset: Etc/GMT+2 is two hours behind UTC, not ahead.
    place = None if re.search(r"\d", value.data) else closest(value.data.rpartition("/")[2], places, 0.8)
    cure = f"did you mean {places[place]}?" if place else "name a place, as in Europe/Paris"
    raise Mistake("unknown-time-zone", value.position, f"there is no time zone {quoted(value.data)}", cure)


@functools.cache
def _tzdata(path: str) -> bytes:
    return importlib.resources.files("tzdata").joinpath(path).read_bytes()

"""Maintenance windows: the times at which a drain may start."""

from __future__ import annotations

import io
import itertools
import struct
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, time, timedelta, tzinfo
from typing import NamedTuple
from zoneinfo import ZoneInfo

from .kube.documents import Json

_MINUTE = timedelta(minutes=1)


class Window(NamedTuple):
    days: frozenset[int]
    """The days on which it opens. Monday is 0."""
    opens: time
    closes: time
    """On the next day, unless it is later than `opens`."""
    zone: tzinfo

    @classmethod
    def from_json(cls, window: Json) -> Window:
        opens, closes = time.fromisoformat(window["from"]), time.fromisoformat(window["to"])
        zone = _zone(window["timeZone"], window["rule"], window.get("changes", ()))
        return cls(frozenset(window["days"]), opens, closes, zone)

    def spans(self, now: datetime) -> Iterator[tuple[datetime, datetime]]:
        """Yield when it opens and closes, from yesterday until two weeks from now."""
        today = now.astimezone(self.zone).date()
        for day in (today + timedelta(days) for days in range(-1, 15)):
            if day.weekday() in self.days:
                last_day = day if self.opens < self.closes else day + timedelta(days=1)
                opens = self._moment(datetime.combine(day, self.opens))
                closes = self._moment(datetime.combine(last_day, self.closes))
                if opens < closes:
                    yield opens, closes

    def _moment(self, wall: datetime) -> datetime:
        """Return when the clocks first show this time or, if summer time skips it, the first time after it."""
        while (moment := wall.replace(tzinfo=self.zone).astimezone(UTC)).astimezone(self.zone).time() != wall.time():
            wall += _MINUTE
        return moment


def is_open(windows: Sequence[Window], now: datetime) -> bool:
    """Return whether any window is open. With no windows, any time will do."""
    return not windows or any(opens <= now < closes for window in windows for opens, closes in window.spans(now))


def next_opening(windows: Sequence[Window], now: datetime) -> datetime | None:
    """Return when a window next opens, in that window's zone."""
    moments = ((opens, window.zone) for window in windows for opens, _ in window.spans(now) if opens > now)
    first = min(moments, key=lambda pair: pair[0], default=None)
    return first[0].astimezone(first[1]) if first else None


def ever_meet(schedules: Sequence[Sequence[Window]], now: datetime) -> bool:
    """Return whether there is a time at which each of these lists has an open window."""
    openings = (opens for windows in schedules for window in windows for opens, _ in window.spans(now))
    return any(all(is_open(windows, moment) for windows in schedules) for moment in itertools.chain([now], openings))


def _zone(name: str, rule: str, changes: Sequence[tuple[int, int]]) -> ZoneInfo:
    """Make a zone as a TZif file (RFC 8536), since the agent's image may have no zone data.

    Each change is a Unix time and the offset from then on. After the last, the POSIX rule holds.
    """
    offsets = sorted({offset for _, offset in changes}) or [0]
    header = struct.Struct(">4sc27x3l")
    parts = [
        header.pack(b"TZif", b"2", 0, 0, 0),  # an empty block for readers of version 1
        header.pack(b"TZif", b"2", len(changes), len(offsets), 1),
        *(struct.pack(">q", moment) for moment, _ in changes),
        bytes(offsets.index(offset) for _, offset in changes),
        *(struct.pack(">l2x", offset) for offset in offsets),
        f"\0\n{rule}\n".encode(),
    ]
    return ZoneInfo.from_file(io.BytesIO(b"".join(parts)), name)

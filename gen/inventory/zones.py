"""Time zones from the `tzdata` package, and not from the machine, whose own may be old or absent."""

import functools
import io
import re
from datetime import tzinfo

from ..findings import Mistake
from ..source import Value
from ..wording import closest, quoted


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

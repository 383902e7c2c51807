"""Phrases that the commands which read a cluster share."""

from collections.abc import Mapping, Sequence
from datetime import timedelta

from .. import hosts
from ..wording import listing

_LONGEST = 200


def node_names(names: Sequence[str]) -> str:
    """Return the names as ranges, or only the first few if that would be too long."""
    folded = listing(hosts.fold(names), most=len(names) or 1)
    return folded if len(folded) <= _LONGEST else listing(sorted(names, key=hosts.natural), most=4)


def against(offered: Mapping[str, int], wanted: Mapping[str, int]) -> str:
    """Return the resources that differ, as in `63 of 64 amd.com/gpu`."""
    counts = {name: (offered.get(name, 0), wanted.get(name, 0)) for name in sorted({*offered, *wanted})}
    return listing(
        f"{found} of {due} {name}" if found < due else f"{found} {name} in place of {due or 'none'}"
        for name, (found, due) in counts.items()
        if found != due
    )


def qualified(namespace: str, name: str) -> str:
    return f"{namespace}/{name}" if namespace else name


def span(length: timedelta) -> str:
    """Return `20s`, `12m`, `9h 58m` or, from two days on, `3d 4h`. Clocks differ, so a negative length is `0s`."""
    minutes, seconds = divmod(max(0, int(length.total_seconds())), 60)
    hours, minutes = divmod(minutes, 60)
    if hours >= 48:
        return f"{hours // 24}d {hours % 24}h"
    if hours:
        return f"{hours}h {minutes}m"
    return f"{minutes}m" if minutes else f"{seconds}s"

"""How long something has lasted, in words."""

from datetime import timedelta


def span(length: timedelta) -> str:
    """Return `20s`, `12m`, `9h 58m` or, from two days on, `3d 4h`. Clocks differ, so less than nothing is `0s`."""
    minutes, seconds = divmod(max(0, int(length.total_seconds())), 60)
    hours, minutes = divmod(minutes, 60)
    if hours >= 48:
        return f"{hours // 24}d {hours % 24}h"
    if hours:
        return f"{hours}h {minutes}m"
    return f"{minutes}m" if minutes else f"{seconds}s"

"""When a CronJob's schedule ticks, and how long a scheduled run may therefore work."""

import functools
import itertools
import re
from collections.abc import Iterator
from datetime import UTC, datetime

from ..core.kube import names

LONGEST_RUN_SECONDS = 6 * 3600
WIND_UP_SECONDS = 120
"""What a Job gets besides: for pulling the image, and for the steps after the nodes."""

_MACROS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_MIDNIGHT = datetime(2024, 1, 1, tzinfo=UTC)


def ticks(schedule: str, after: datetime) -> Iterator[datetime]:
    """Yield the times at which a run is due, for a controller whose clock is in UTC."""
    from cronsim import CronSim, CronSimError  # `check` seldom needs it

    try:
        yield from CronSim(" ".join(_fields(schedule)), after.astimezone(UTC))
    except CronSimError:  # a day that no month has, which Kubernetes accepts
        return


def run_seconds(schedule: str) -> int:
    """Return how long a scheduled run works: until just after the next tick, so that its successor starts at once."""
    return max(names.HOOK_SECONDS, min([*gaps(schedule), LONGEST_RUN_SECONDS]))


@functools.cache
def gaps(schedule: str) -> frozenset[int]:
    """Return the numbers of seconds that can pass from one tick to the next."""
    every = re.fullmatch(r"\*/([1-9]\d?) \* \* \* \*", schedule)
    if every and 60 % int(every[1]) == 0:
        return frozenset({60 * int(every[1])})  # the usual form, for which `render` need not load cronsim
    minute, hour, *days = _fields(schedule)
    from cronsim import CronSim

    daily = CronSim(f"{minute} {hour} * * *", _MIDNIGHT)
    times = sorted(_MIDNIGHT.replace(hour=each, minute=past) for each in daily.hours for past in daily.minutes)
    dates = itertools.islice(ticks(" ".join(["0 0", *days]), _MIDNIGHT), 2 if set(days) == {"*"} else 400)
    within = [later - earlier for earlier, later in itertools.pairwise(times)]
    between = [later - earlier - (times[-1] - times[0]) for earlier, later in itertools.pairwise(dates)]
    return frozenset(int(gap.total_seconds()) for gap in (*within, *between))


def _fields(schedule: str) -> list[str]:
    """Spell Kubernetes' dialect as Debian's, where a stepped `*` counts as any day, and a week runs on to day 7."""
    fields = _MACROS.get(schedule, schedule).replace("?", "*").split()
    minute, hour, day, month, weekday = ("*" if field == "*/1" else field for field in fields)
    weekday = re.sub(r"(?<![-\w])(\w+)/", r"\1-6/", weekday.replace("*/", "0/"))
    return [minute, hour, day.replace("*/", "1/"), month, weekday]

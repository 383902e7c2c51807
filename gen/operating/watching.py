"""Reads a cluster's status again and again, for `--watch` and `--wait`."""

import time
from collections.abc import Callable, Iterator

from ..errors import GpugenError
from .status import Status

INTERVAL = 5.0
_MOST_FAILURES = 12


def follow(read: Callable[[], Status], warn: Callable[[str], None], *, until_end: bool) -> Iterator[Status]:
    """Yield each reading. A few may fail in a row, as an API server restarts and a sync is not atomic."""
    last: Status | None = None
    failures = 0
    while True:
        started = time.monotonic()
        try:
            status = read()
        except GpugenError as error:
            if not last or (failures := failures + 1) > _MOST_FAILURES:
                raise
            warn(str(error))
        else:
            yield status
            # Until the agent has begun on a new desired state, a problem may be a sync that is half applied.
            is_certain = status.has_run or (last and last.needs_a_person)
            if until_end and (status.is_finished or (status.needs_a_person and is_certain)):
                return
            last, failures = status, 0
        # Each reading lists every pod, so a large cluster gets a fifth of the time at most.
        time.sleep(max(INTERVAL, 4 * (time.monotonic() - started)))

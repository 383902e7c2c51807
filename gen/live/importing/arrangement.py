"""Spreads a node's MIG instances over its GPUs. Labels give only the totals."""

import itertools
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ...hardware.mig import Geometry, Mix, Profile

# Totals that no real node has could otherwise keep the search going for hours.
_MOST_STEPS = 20_000


class Arrangement(NamedTuple):
    mixes: tuple[Mix, ...]
    is_the_only_one: bool


def arrange(totals: Mapping[Profile, int], gpus: int, geometry: Geometry) -> Arrangement | None:
    """Return one way to put these instances on exactly this many GPUs, the same on each if that is possible."""
    profiles = sorted(totals, reverse=True)
    choices = itertools.product(*(range(min(p.max_count, totals[p]), -1, -1) for p in profiles))
    mixes = {counts: Mix.of(dict(zip(profiles, counts, strict=True))) for counts in choices if any(counts)}
    fitting = [counts for counts, mix in mixes.items() if not geometry.misfit(mix)]
    steps = itertools.count()

    def has_room(left: tuple[int, ...], gpus: int) -> bool:
        rest = list(zip(profiles, left, strict=True))
        return (
            sum(left) >= gpus
            and all(0 <= count <= profile.max_count * gpus for profile, count in rest)
            and sum(profile.compute * count for profile, count in rest) <= geometry.compute * gpus
            and sum(profile.memory * count for profile, count in rest) <= geometry.memory * gpus
        )

    def ways(left: tuple[int, ...], gpus: int, first: int) -> Iterator[tuple[Mix, ...]]:
        """Yield each way to place the instances that are left.

        Mixes come in descending order, so the next one must take some of the largest profile that is left.
        """
        if not gpus:
            yield ()
            return
        largest = next(index for index, count in enumerate(left) if count)
        for index, counts in enumerate(fitting[first:], first):
            rest = tuple(total - count for total, count in zip(left, counts, strict=True))
            if counts[largest] and has_room(rest, gpus - 1) and next(steps) < _MOST_STEPS:
                yield from ((mixes[counts], *others) for others in ways(rest, gpus - 1, index))

    wanted = tuple(totals[profile] for profile in profiles)
    if not has_room(wanted, gpus):
        return None
    found = list(itertools.islice(ways(wanted, gpus, 0), 2))
    each = tuple(total // gpus for total in wanted)
    if each in fitting and not any(total % gpus for total in wanted):
        return Arrangement((mixes[each],) * gpus, len(found) == 1 and next(steps) < _MOST_STEPS)
    return Arrangement(found[0], False) if found else None

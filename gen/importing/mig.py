"""Works out an NVIDIA node's MIG layout from the totals in its labels and from the config that it names."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ..core.kube import names
from ..model.hardware.catalog import GpuModel
from ..model.hardware.mig import Geometry, MigLayout, Mix, Profile
from ..observe.configs import MigConfig
from ..observe.gpus import Identified
from ..text import limits
from ..text.wording import count
from .draft import Indescribable

# Totals that no real node has could otherwise keep the search going for hours.
_MOST_STEPS = 20_000
_TOTALS_ONLY = "The labels give only totals, so which GPU holds which instance is a guess."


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


class Layout(NamedTuple):
    gpus: tuple[Mix | None, ...]
    doubt: str = ""
    """Empty if the GPUs are known to be laid out exactly so."""
    contradicts_config: bool = False

    @property
    def mig(self) -> MigLayout | None:
        return MigLayout(self.gpus) if any(self.gpus) else None


class LayoutReader:
    def __init__(self, reported: Identified, gpu: GpuModel, geometry: Geometry, config: MigConfig | None) -> None:
        self.reported, self.gpu, self.geometry, self.config = reported, gpu, geometry, config

    def under_single(self, profile: Profile, instances: int) -> Layout:
        """Return the layout and with it the number of GPUs, as under strategy single the labels count instances."""
        fewest = math.ceil(instances / profile.max_count)
        for gpus in range(fewest, min(instances, limits.GPUS_PER_NODE) + 1):
            configured = self.configured(gpus)
            even = (Mix.of({profile: instances // gpus}),) * gpus
            for mixes in (tuple(configured.get(index) for index in range(gpus)), even):
                layout = MigLayout(mixes)
                is_named = mixes is not even or layout.derived_name == self.reported.layout
                if is_named and not layout.whole_gpus and layout.instances == {profile: instances}:
                    return Layout(mixes)
        fitted = self.reported.fitted
        gpus = fitted if fitted and fitted >= fewest and instances % fitted == 0 else fewest
        arrangement = arrange({profile: instances}, gpus, self.geometry) if gpus <= limits.GPUS_PER_NODE else None
        if not arrangement:
            raise Indescribable(f"{instances} instances of {profile.name} fit on no node.")
        doubt = (
            f"Under strategy single the labels count instances, not GPUs. {instances} x {profile.name} was taken to "
            f"be on {count(gpus, 'GPU')}; check that with `nvidia-smi -L`."
        )
        if gpus == fitted:
            doubt = "" if arrangement.is_the_only_one else _TOTALS_ONLY
        is_contradicted = any(len(self.configured(gpus)) == gpus for gpus in range(1, limits.GPUS_PER_NODE + 1))
        return Layout(arrangement.mixes, doubt if instances > 1 else "", is_contradicted)

    def by_totals(self, gpus: int, totals: Mapping[Profile, int], whole: int | None) -> Layout:
        """Return a layout that gives these totals.

        `whole` is the number of whole GPUs, or None if the node does not show it.
        """
        configured = self.configured(gpus)
        if layout := self.completed(configured, gpus, totals, whole):
            return layout
        if layout := self.completed({}, gpus, totals, whole):
            return layout._replace(contradicts_config=True)
        raise Indescribable(
            f"{Mix.of(totals)} and {count(whole or 0, 'whole GPU')} do not make {count(gpus, 'GPU')} of "
            f"{self.gpu.name}. A GPU may be missing, or in MIG mode with no instances; see `nvidia-smi -L`."
        )

    def configured(self, gpus: int) -> dict[int, Mix | None]:
        """Return what the node's config puts on each GPU, as far as that is known."""
        mixes = self.config.mixes(self.gpu, gpus) if self.config else {}
        if mixes:
            return mixes
        stock = {names.MIG_DISABLED: None, **self.geometry.stock}
        return dict.fromkeys(range(gpus), stock[self.reported.layout]) if self.reported.layout in stock else {}

    def completed(
        self, configured: Mapping[int, Mix | None], gpus: int, totals: Mapping[Profile, int], whole: int | None
    ) -> Layout | None:
        """Return the configured GPUs, with the rest of the totals spread over the others.

        None if that does not add up.
        """
        known = MigLayout(tuple(configured.values()))
        left = Counter(totals)
        left.subtract(known.instances)
        unlisted = gpus - len(configured)
        if -left or (whole or 0) > known.whole_gpus + unlisted or (whole == 0 and known.whole_gpus):
            return None
        rest: tuple[Mix | None, ...] = (Mix() if whole == 0 else None,) * unlisted
        is_certain = True
        if +left:
            spare = max((whole or 0) - known.whole_gpus, 0)
            arrangement = arrange(+left, unlisted - spare, self.geometry)
            if not arrangement:
                return None
            rest = arrangement.mixes + (None,) * spare
            is_certain = arrangement.is_the_only_one and not spare and (whole is not None or unlisted == 1)
        others = iter(rest)
        mixes = tuple(configured[index] if index in configured else next(others) for index in range(gpus))
        if Mix() in mixes and set(mixes) != {Mix()}:
            raise Indescribable("Some GPUs are in MIG mode with no instances. Give them instances or turn MIG off.")
        if is_certain or MigLayout(mixes).derived_name == self.reported.layout:
            return Layout(mixes)
        return Layout(mixes, _TOTALS_ONLY)

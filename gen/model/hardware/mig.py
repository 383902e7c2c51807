"""MIG geometry: profiles, which mixes of them fit on a GPU, and layouts across a node's GPUs."""

import functools
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from .configs import derived_name

PROFILE_NAME = re.compile(r"([1-9])g\.([0-9]{1,4})gb(|\+me|\+me\.all|-me|\+gfx)")

# Where an instance may start, by the GPU's compute slices and the instance's (compute, memory) slices.
# Source: `nvidia-smi mig -lgipp` in NVIDIA's MIG User Guide.
_STARTS: dict[int, dict[tuple[int, int], tuple[int, ...]]] = {
    7: {(1, 1): tuple(range(7)), (1, 2): (0, 2, 4, 6), (2, 2): (0, 2, 4), (3, 4): (0, 4), (4, 4): (0,), (7, 8): (0,)},
    4: {(1, 1): (0, 1, 2, 3), (2, 2): (0, 2), (4, 4): (0,)},
    2: {(1, 1): (0, 1), (2, 2): (0,)},
}


class Profile(NamedTuple):
    """One kind of MIG instance on one GPU model. The same name has other shapes on other models."""

    compute: int
    memory: int
    """Counted in slices, not in gigabytes."""
    suffix: str
    name: str
    starts: tuple[int, ...]

    @property
    def shape(self) -> tuple[int, int, str]:
        return self.compute, self.memory, self.suffix

    @property
    def has_media(self) -> bool:
        """Whether it takes the GPU's only optical-flow engine."""
        return self.suffix.startswith("+me")

    @property
    def max_count(self) -> int:
        return 1 if self.has_media else len(self.starts)

    @property
    def label(self) -> str:
        """The spelling in label values and resource names, where `+` is not allowed."""
        return self.name.replace("+", ".")


class Mix(NamedTuple):
    """The instances on one GPU, smallest profile first. An empty mix is MIG mode with no instances."""

    counts: tuple[tuple[Profile, int], ...] = ()

    @classmethod
    def of(cls, counts: Mapping[Profile, int]) -> Self:
        return cls(tuple(sorted((profile, count) for profile, count in counts.items() if count)))

    def __str__(self) -> str:
        return " + ".join(f"{count} x {profile.name}" for profile, count in self.counts) or "no instances"

    @property
    def slices(self) -> dict[str, int]:
        return {profile.name: count for profile, count in self.counts}

    @property
    def compute(self) -> int:
        return sum(profile.compute * count for profile, count in self.counts)

    @property
    def memory(self) -> int:
        return sum(profile.memory * count for profile, count in self.counts)

    def plus(self, profile: Profile) -> Self:
        return self.of(Counter(dict(self.counts)) + Counter([profile]))

    def placements(self) -> list[tuple[int, Profile]]:
        """Return each instance with the memory slice at which it starts, left to right. The mix must fit."""
        instances = [profile for profile, count in reversed(self.counts) for _ in range(count)]

        def search(rest: Sequence[Profile], taken: frozenset[int]) -> Iterator[list[tuple[int, Profile]]]:
            if not rest:
                yield []
                return
            for start in rest[0].starts:
                span = range(start, start + rest[0].memory)
                if taken.isdisjoint(span):
                    yield from ([(start, rest[0]), *others] for others in search(rest[1:], taken.union(span)))

        return sorted(next(search(instances, frozenset())))


@dataclass(frozen=True)
class Geometry:
    """How one GPU model divides."""

    compute: int
    memory: int
    profiles: tuple[Profile, ...]

    @classmethod
    def from_names(cls, names: Sequence[str]) -> Self:
        """Derive the geometry from all of a model's profile names. Raise ValueError if no GPU could have them."""
        parsed = {}
        for name in names:
            match = PROFILE_NAME.fullmatch(name)
            if not match:
                raise ValueError(f"{name} is not a MIG profile name such as 1g.10gb")
            parsed[name] = int(match[1]), int(match[2]), match[3]
        slices, gigabytes, _ = max(parsed.values())
        if slices not in _STARTS or not gigabytes:
            raise ValueError("the list needs the profile that fills the GPU, which is 7g, 4g or 2g")
        memory_slices = max(memory for _, memory in _STARTS[slices])
        profiles = []
        for name, (compute, size, suffix) in parsed.items():
            memory = round(size / gigabytes * memory_slices)
            if (compute, memory) not in _STARTS[slices]:
                raise ValueError(f"{name} is not a valid profile for a {slices}-slice GPU with {gigabytes} GB")
            profiles.append(Profile(compute, memory, suffix, name, _STARTS[slices][compute, memory]))
        return cls(slices, memory_slices, tuple(sorted(profiles)))

    def profile(self, name: str) -> Profile | None:
        return next((profile for profile in self.profiles if name.lower() in (profile.name, profile.label)), None)

    def misfit(self, mix: Mix) -> str | None:
        """Return why the mix does not fit on one GPU, or None if it does.

        Adding up compute and memory slices gives the same answer as a search through all placements.
        """
        for kind, needed, available in (("compute", mix.compute, self.compute), ("memory", mix.memory, self.memory)):
            if needed > available:
                terms = " + ".join(f"{count} x {getattr(profile, kind)}" for profile, count in mix.counts)
                return f"it needs {terms} = {needed} {kind} slices, and the GPU has {available}"
        if sum(count for profile, count in mix.counts if profile.has_media) > 1:
            return "the GPU has one optical-flow engine, so only one instance can be +me or +me.all"
        suffixes = {profile.suffix for profile, _ in mix.counts}
        if "+me.all" in suffixes and suffixes - {"+me.all", "-me"}:
            return "+me.all takes every decoder, so the other instances must be -me"
        return None

    def full_mixes(self, profiles: Sequence[Profile]) -> list[Mix]:
        """Return every mix of these profiles that has no room for one more of them."""
        full: list[Mix] = []

        def grow(mix: Mix, first: int) -> None:
            room = [index for index, profile in enumerate(profiles) if not self.misfit(mix.plus(profile))]
            if not room:
                full.append(mix)
            for index in room:
                if index >= first:
                    grow(mix.plus(profiles[index]), index)

        grow(Mix(), 0)
        return full

    @functools.cached_property
    def stock(self) -> dict[str, Mix]:
        """NVIDIA's built-in config names that turn MIG on, with what each puts on every GPU."""
        mixes = {f"all-{profile.label}": Mix.of({profile: profile.max_count}) for profile in self.profiles}
        balanced = {(1, 1, ""): 2, (2, 2, ""): 1} | ({(3, 4, ""): 1} if self.compute == 7 else {})
        counts = {profile: balanced[profile.shape] for profile in self.profiles if profile.shape in balanced}
        if len(counts) == len(balanced) and not self.misfit(Mix.of(counts)):
            mixes["all-balanced"] = Mix.of(counts)
        return mixes | {"all-enabled": Mix()}


@dataclass(frozen=True)
class MigLayout:
    """What each GPU of a node holds, by index. None is a whole GPU; at least one GPU is in MIG mode."""

    gpus: tuple[Mix | None, ...]

    @functools.cached_property
    def uniform(self) -> Mix | None:
        """The mix, if every GPU has the same."""
        return self.gpus[0] if len(set(self.gpus)) == 1 else None

    @property
    def groups(self) -> dict[Mix | None, list[int]]:
        """The GPU indexes of each mix."""
        groups: dict[Mix | None, list[int]] = {}
        for index, mix in enumerate(self.gpus):
            groups.setdefault(mix, []).append(index)
        return groups

    @functools.cached_property
    def instances(self) -> dict[Profile, int]:
        """The number of instances of each profile on the whole node."""
        totals: Counter[Profile] = Counter()
        for mix in filter(None, self.gpus):
            totals.update(dict(mix.counts))
        return dict(sorted(totals.items()))

    @property
    def whole_gpus(self) -> int:
        return self.gpus.count(None)

    @property
    def not_single(self) -> str | None:
        """Why strategy `single` cannot advertise this layout, or None."""
        if self.whole_gpus:
            return "some GPUs are whole and some are in MIG mode"
        if Mix() in self.gpus:
            return "a GPU is in MIG mode with no instances"
        if len(self.instances) > 1:
            return f"it has {len(self.instances)} profiles on one node"
        return None

    @property
    def derived_name(self) -> str:
        """The name of the layout's MIG config. For a uniform layout, it does not depend on the number of GPUs."""
        counts = self.uniform.counts if self.uniform else self.instances.items()
        summary = "-".join(f"{count}x{profile.label}" for profile, count in counts)
        if self.uniform:
            return derived_name(f"each-{summary}", str(self.uniform))
        return derived_name(f"node-{summary}", ";".join(str(mix or "whole") for mix in self.gpus))

    def __str__(self) -> str:
        if self.uniform:
            return str(self.uniform)
        return "; ".join(f"GPU {','.join(map(str, gpus))}: {mix or 'whole'}" for mix, gpus in self.groups.items())

"""Reads a pool's `mig`, `partition`, `timeSlicing` and `mps` against what its GPU can do."""

import re
from collections.abc import Iterator

from ..core.kube import names
from ..model.hardware.catalog import Catalog, GpuModel
from ..model.hardware.configs import Sharing
from ..model.hardware.mig import PROFILE_NAME, MigLayout, Mix, Profile
from ..model.hardware.partitions import Mode, Partition
from ..text.findings import Mistake
from ..text.source import Value
from ..text.wording import closest, count, listing, quoted, suggest

_COMPUTE_INSTANCE = r"[0-9]c\.[0-9]g\."


def mig(value: Value, gpu: GpuModel, gpus: int, catalog: Catalog) -> MigLayout | None:
    """Return the MIG layout of one node, or None if all its GPUs stay whole."""
    if not value.data or str(value.data).lower() == names.MIG_DISABLED:
        return None
    if not gpu.mig:
        cure = "divide AMD GPUs with `partition`" if gpu.vendor == "amd" else "share it with `timeSlicing` or `mps`"
        if "unconfirmed" in gpu.note and gpu.vendor == "nvidia":
            cure = "its profiles are unconfirmed; list them as `migProfiles` under `catalog`"
        raise Mistake("mig-unsupported", value.key, f"{gpu.name} has no MIG profiles", cure)
    reader = _MigReader(gpu, catalog)
    if isinstance(value.data, list):
        mixes = reader.by_device(value, gpus)
    else:
        mixes = (reader.stock(value) if isinstance(value.data, str) else reader.mix(value),) * gpus
    return MigLayout(mixes) if any(mixes) else None


def profile_advice(name: str, gpu: GpuModel, catalog: Catalog) -> str:
    """Return the help for a profile that this model lacks."""
    return _MigReader(gpu, catalog).advice(name.lower(), is_stock=False)


class _MigReader:
    """Reads the three forms of `mig` for a model that has profiles."""

    def __init__(self, gpu: GpuModel, catalog: Catalog) -> None:
        assert gpu.mig
        self.gpu, self.geometry, self.catalog = gpu, gpu.mig, catalog

    def by_device(self, entries: Value, gpus: int) -> tuple[Mix | None, ...]:
        mixes: dict[int, Mix | None] = {}
        lines: dict[int, int] = {}
        for entry in entries:
            mix = self.mix(entry["slices"])
            for index in entry["devices"]:
                if index.data not in range(gpus):
                    message = f"there is no GPU {index.data} on a node with {count(gpus, 'GPU')}"
                    raise Mistake("invalid-gpu-index", index.position, message, f"indexes run from 0 to {gpus - 1}")
                if index.data in mixes:
                    message = f"GPU {index.data} already has a layout, on line {lines[index.data]}"
                    raise Mistake("invalid-gpu-index", index.position, message, "list each GPU once")
                mixes[index.data], lines[index.data] = mix, index.position.line
        return tuple(map(mixes.get, range(gpus)))

    def stock(self, value: Value) -> Mix:
        name = value.data.lower().replace("+", ".")
        if name in self.geometry.stock:
            return self.geometry.stock[name]
        if name in ("false", "no", "none", "off", "disabled"):
            cure = "for whole GPUs, remove `mig`"
        elif profile := self.geometry.profile(name):
            cure = f"did you mean all-{profile.label}? For fewer instances, write {{{profile.name}: 1}}"
        else:
            cure = self.advice(name.removeprefix("all-"), is_stock=True)
        message = f"{self.gpu.name} has no MIG config {quoted(value.data)}"
        raise Mistake("unknown-mig-profile", value.position, message, cure)

    def mix(self, slices: Value) -> Mix | None:
        model = self.gpu.name
        counts: dict[Profile, int] = {}
        for name, instances in slices.items():
            profile = self.geometry.profile(name)
            if not profile:
                cure = self.advice(name.lower(), is_stock=False)
                raise Mistake("unknown-mig-profile", instances.key, f"{model} has no MIG profile {quoted(name)}", cure)
            if profile in counts:
                raise Mistake("duplicate-key", instances.key, f"{profile.name} is set twice", "keep one spelling")
            counts[profile] = instances.data
        if not counts:
            return None
        mix = Mix.of(counts)
        if not mix.counts:
            raise Mistake("schema", slices.key, "this mix has no instances", "for whole GPUs, remove it")
        if reason := self.geometry.misfit(mix):
            cure = f"drop an instance; `gpugen gpus {model}` lists the layouts that fill it"
            for name, instances in slices.items():
                if instances.key.file != slices.key.file:
                    cure = f"{name} is inherited from {instances.key.file.path}, as mappings merge; add `{name}: null`"
            raise Mistake("mig-does-not-fit", slices.key, f"{mix} does not fit on one {model}: {reason}", cure)
        return mix

    def advice(self, name: str, *, is_stock: bool) -> str:
        """Return the help for an unknown profile, or for an unknown stock name without its `all-`.

        It offers a single answer only when that is certain, because a wrong one would give a valid inventory with
        other slices.
        """
        if re.search(_COMPUTE_INSTANCE, name):
            return (
                "compute instances are not supported, as the device plugin has no resource for them; "
                "use smaller profiles, or share each instance with `timeSlicing`"
            )
        profiles, stock = self.geometry.profiles, self.geometry.stock
        spelt = {profile: f"all-{profile.label}" if is_stock else profile.name for profile in profiles}
        equivalents: set[Profile] = set()
        for model, foreign, own in self.equivalents(name):
            if set(model.pci_ids) & set(self.gpu.pci_ids):
                return f"did you mean {spelt[own]}? If your cards do list {foreign.name}, write `gpu: {model.name}`"
            equivalents.add(own)
        if len(equivalents) == 1:
            return f"did you mean {spelt[equivalents.pop()]}? That is the same shape on this model"
        if match := PROFILE_NAME.fullmatch(name.replace("gb.", "gb+")):
            alike = sorted(equivalents) or [p for p in profiles if (p.compute, p.suffix) == (int(match[1]), match[3])]
            choices = listing((f"{spelt[p]} ({p.max_count} to a GPU)" for p in alike), "or")
            return f"did you mean {choices}?" if alike else f"use {listing(spelt.values(), 'or', most=20)}"
        if not is_stock:
            return suggest(name, spelt.values())
        if name == "balanced":
            return f"use {listing(stock, 'or', most=20)}"
        return suggest(f"all-{name}", [*stock, names.MIG_DISABLED])

    def equivalents(self, name: str) -> Iterator[tuple[GpuModel, Profile, Profile]]:
        """Yield each model's profile of this name, with the one here that has its shape and fits as many times."""
        for model in self.catalog:
            foreign = model.mig.profile(name) if model.mig else None
            for own in self.geometry.profiles:
                if foreign and (own.shape, own.max_count) == (foreign.shape, foreign.max_count):
                    yield model, foreign, own


def partition(value: Value, gpu: GpuModel, gpus: int) -> Partition | None:
    if not value.data:
        return None
    if not gpu.partitions:
        cure = "divide NVIDIA GPUs with `mig`" if gpu.vendor == "nvidia" else "remove `partition`"
        raise Mistake("invalid-partition", value.key, f"{gpu.name} has no AMD partition modes", cure)
    if isinstance(value.data, str):
        return Partition((_mode(value, gpu),) * gpus)
    modes = [mode for entry in value for mode in [_mode(entry["mode"], gpu)] * entry["count"].data]
    if len(modes) != gpus:
        message = f"the counts add up to {len(modes)}, and a node has {count(gpus, 'GPU')}"
        raise Mistake("invalid-partition", value.key, message, "give every GPU a mode; SPX keeps one whole")
    memory = sorted({mode.memory for mode in modes})
    if len(memory) > 1:
        message = f"a node has one memory mode, but this asks for {listing(memory)}"
        raise Mistake("invalid-partition", value.key, message, "use the same NPS mode in every entry")
    if len(set(modes)) > 1 and memory == ["NPS4"]:
        message = "AMD does not support several compute modes on a node with NPS4"
        raise Mistake("invalid-partition", value.key, message, "use one mode for all GPUs, or NPS1")
    return Partition(tuple(modes))


def _mode(value: Value, gpu: GpuModel) -> Mode:
    mode = Mode.parse(value.data)
    usable = [str(pair) for pair in gpu.partitions if pair.known_to_dcm]
    cure = f"{gpu.name} takes {listing(usable, 'or')}"
    if not mode:
        if near := closest(value.data, usable, 0.8):
            cure = f"did you mean {near}? {cure}"
        message = f"{quoted(value.data)} is not a compute mode and a memory mode"
    elif not mode.known_to_dcm:
        message = f"AMD's Device Config Manager does not accept {mode}"
    elif mode not in gpu.partitions:
        message = f"{gpu.name} does not support {mode}"
    else:
        return mode
    raise Mistake("invalid-partition", value.position, message, cure)


def sharing(pool: Value) -> Sharing | None:
    """Return the pool's sharing, or None. One replica means no sharing."""
    wanted = []
    for method in ("timeSlicing", "mps"):
        value = pool[method]
        replicas = value.data if isinstance(value.data, int) else value.get("replicas", 1)
        if replicas > 1:
            fail = value.get("failRequestsGreaterThanOne", method == "mps")
            wanted.append(Sharing(method, replicas, value.get("rename", False), fail))
    if len(wanted) > 1:
        raise Mistake("invalid-sharing", pool["mps"].key, "`mps` and `timeSlicing` exclude each other", "keep one")
    return wanted[0] if wanted else None

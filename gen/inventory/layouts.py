"""Reads a pool's `mig`, `partition`, `timeSlicing` and `mps` against what its GPU can do."""

import re

from ..core.kube import names
from ..model.hardware.catalog import Catalog, GpuModel
from ..model.hardware.configs import Sharing
from ..model.hardware.mig import PROFILE_NAME, Geometry, MigLayout, Mix, Profile
from ..model.hardware.partitions import Mode, Partition
from ..text.findings import Mistake
from ..text.source import Value
from ..text.wording import closest, count, listing, quoted, suggest

_COMPUTE_INSTANCE = re.compile(r"[0-9]c\.[0-9]g\.")


def mig(value: Value, gpu: GpuModel, gpus: int, catalog: Catalog) -> MigLayout | None:
    """Return the MIG layout of one node, or None if all its GPUs stay whole."""
    if not value.data or str(value.data).lower() == names.MIG_DISABLED:
        return None
    if not gpu.mig:
        cure = "divide AMD GPUs with `partition`" if gpu.vendor == "amd" else "share it with `timeSlicing` or `mps`"
        if "unconfirmed" in gpu.note and gpu.vendor == "nvidia":
            cure = "its profiles are unconfirmed; list them as `migProfiles` under `catalog`"
        raise Mistake("mig-unsupported", value.key, f"{gpu.name} has no MIG profiles", cure)
    mixes: list[Mix | None]
    if isinstance(value.data, str):
        mixes = [_stock_mix(value, gpu, gpu.mig, catalog)] * gpus
    elif isinstance(value.data, dict):
        mixes = [_mix(value, gpu, gpu.mig, catalog)] * gpus
    else:
        mixes = [None] * gpus
        seen: dict[int, Value] = {}
        for entry in value:
            mix = _mix(entry["slices"], gpu, gpu.mig, catalog)
            for index in entry["devices"]:
                if index.data not in range(gpus):
                    message = f"there is no GPU {index.data} on a node with {count(gpus, 'GPU')}"
                    raise Mistake("invalid-gpu-index", index.position, message, f"indexes run from 0 to {gpus - 1}")
                if index.data in seen:
                    message = f"GPU {index.data} already has a layout, on line {seen[index.data].position.line}"
                    raise Mistake("invalid-gpu-index", index.position, message, "list each GPU once")
                seen[index.data] = index
                mixes[index.data] = mix
    return MigLayout(tuple(mixes)) if any(mixes) else None


def _stock_mix(value: Value, gpu: GpuModel, geometry: Geometry, catalog: Catalog) -> Mix:
    name = value.data.lower().replace("+", ".")
    if name in geometry.stock:
        return geometry.stock[name]
    if name in ("false", "no", "none", "off", "disabled"):
        cure = "for whole GPUs, remove `mig`"
    elif profile := geometry.profile(name):
        cure = f"did you mean all-{profile.label}? For fewer instances, write {{{profile.name}: 1}}"
    else:
        cure = _advice(name.removeprefix("all-"), gpu, geometry, catalog, is_stock=True)
    raise Mistake("unknown-mig-profile", value.position, f"{gpu.name} has no MIG config {quoted(value.data)}", cure)


def _mix(slices: Value, gpu: GpuModel, geometry: Geometry, catalog: Catalog) -> Mix | None:
    counts: dict[Profile, int] = {}
    for name, instances in slices.items():
        profile = geometry.profile(name)
        if not profile:
            message = f"{gpu.name} has no MIG profile {quoted(name)}"
            raise Mistake("unknown-mig-profile", instances.key, message, profile_advice(name, gpu, catalog))
        if profile in counts:
            raise Mistake("duplicate-key", instances.key, f"{profile.name} is set twice", "keep one spelling")
        counts[profile] = instances.data
    mix = Mix.of(counts)
    if counts and not mix.counts:
        raise Mistake("schema", slices.key, "this mix has no instances", "for whole GPUs, remove it")
    if reason := geometry.misfit(mix):
        cure = f"drop an instance; `gpugen gpus {gpu.name}` lists the layouts that fill it"
        for name, instances in slices.items():
            if instances.key.file != slices.key.file:
                cure = f"{name} is inherited from {instances.key.file.path}, as mappings merge; add `{name}: null`"
        raise Mistake("mig-does-not-fit", slices.key, f"{mix} does not fit on one {gpu.name}: {reason}", cure)
    return mix if mix.counts else None


def profile_advice(name: str, gpu: GpuModel, catalog: Catalog) -> str:
    """Return the help for a profile that this model lacks."""
    assert gpu.mig
    return _advice(name.lower(), gpu, gpu.mig, catalog, is_stock=False)


def _advice(name: str, gpu: GpuModel, geometry: Geometry, catalog: Catalog, *, is_stock: bool) -> str:
    """Return the help for an unknown profile or stock name.

    It offers a single answer only when that is certain, because a wrong one would give a valid inventory with other
    slices.
    """
    spelt = {profile: f"all-{profile.label}" if is_stock else profile.name for profile in geometry.profiles}
    if _COMPUTE_INSTANCE.search(name):
        return (
            "compute instances are not supported, as the device plugin has no resource for them; "
            "use smaller profiles, or share each instance with `timeSlicing`"
        )
    profiles = {model: model.mig.profile(name) for model in catalog if model.mig}
    others = {model: found for model, found in profiles.items() if found}
    for model, found in others.items():
        if set(model.pci_ids).isdisjoint(gpu.pci_ids):
            continue
        if equivalents := _same_shape([found], geometry):
            return (
                f"did you mean {spelt[equivalents[0]]}? If your cards do list {found.name}, write `gpu: {model.name}`"
            )
    equivalents = _same_shape(list(others.values()), geometry)
    if len(equivalents) == 1:
        return f"did you mean {spelt[equivalents[0]]}? That is the same shape on this model"
    if match := PROFILE_NAME.fullmatch(re.sub(r"gb\.", "gb+", name)):
        alike = equivalents or [p for p in geometry.profiles if (p.compute, p.suffix) == (int(match[1]), match[3])]
        choices = listing((f"{spelt[p]} ({p.max_count} to a GPU)" for p in alike), "or")
        return f"did you mean {choices}?" if alike else f"use {listing(spelt.values(), 'or', most=20)}"
    if name == "balanced" and is_stock:
        return f"use {listing(geometry.stock, 'or', most=20)}"
    return suggest(f"all-{name}", [*geometry.stock, names.MIG_DISABLED]) if is_stock else suggest(name, spelt.values())


def _same_shape(foreign: list[Profile], geometry: Geometry) -> list[Profile]:
    """Return this geometry's profiles that have the shape of one of these, and fit on a GPU as many times."""
    shapes = {(profile.shape, profile.max_count) for profile in foreign}
    return [profile for profile in geometry.profiles if (profile.shape, profile.max_count) in shapes]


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

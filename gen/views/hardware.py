"""The answers of `gpugen gpus` and `gpugen fit`: the catalogue, how a model divides, and layouts to paste."""

import json
from collections.abc import Iterator

from rich.console import RenderableType
from rich.padding import Padding
from rich.text import Text

from ..core.kube import names
from ..model.cluster import VENDOR_NAMES
from ..model.hardware.catalog import Catalog, GpuModel
from ..model.hardware.fit import Demand, Fit
from ..model.hardware.mig import Geometry, MigLayout, Mix, Profile
from ..text import hosts
from ..text.wording import count
from . import pictures, terminal

_SUFFIXES = {
    "+me": "takes the GPU's only optical-flow engine, so a GPU holds one at most",
    "+me.all": "takes every media engine, so the other instances must be -me",
    "-me": "has no media engines",
    "+gfx": "adds graphics APIs",
}


def catalogue(catalog: Catalog) -> str:
    rows = ((gpu.name, VENDOR_NAMES[gpu.vendor], _memory(gpu), _divisions(gpu)) for gpu in catalog)
    table = terminal.table(("Model", "Vendor", ">Memory", "Divides into"), rows, indent=0)
    return terminal.render([table, "", "`gpugen gpus MODEL` draws a model's profiles and layouts."])


def model(gpu: GpuModel) -> str:
    return terminal.render(_model(gpu))


def _as_yaml(mix: Mix) -> str:
    """Return the mix as it is written under a pool's `mig`."""
    return "{" + ", ".join(f"{name}: {number}" for name, number in mix.slices.items()) + "}"


def _memory(gpu: GpuModel) -> str:
    return f"{gpu.memory_gb} GB" if gpu.memory_gb else ""


def _divisions(gpu: GpuModel) -> str:
    if gpu.mig:
        plain = _plain(gpu.mig)
        return f"MIG {plain[0].name} to {plain[-1].name}"
    return ", ".join(dict.fromkeys(mode.compute for mode in gpu.partitions))


def _plain(geometry: Geometry) -> list[Profile]:
    """Return one profile of each size. Variants such as +me would multiply the layouts without adding a shape."""
    return sorted({(profile.compute, profile.memory): profile for profile in reversed(geometry.profiles)}.values())


def _model(gpu: GpuModel) -> Iterator[RenderableType]:
    about = ", ".join(filter(None, (VENDOR_NAMES[gpu.vendor], gpu.architecture, _memory(gpu))))
    yield Text.assemble(terminal.plain(gpu.name, "bold underline"), "  ", about)
    sharing = f"timeSlicing, or mps with up to {gpu.mps_replicas} replicas"
    if gpu.mig:
        sharing += " on whole GPUs"
    drivers = f"branch {gpu.drivers.branches}, with {gpu.drivers.modules or 'open or proprietary'} kernel modules"
    facts = {
        "aliases": ", ".join(gpu.aliases),
        "products": ", ".join(gpu.products),
        "PCI ids": ", ".join(gpu.pci_ids),
        "sharing": sharing if gpu.vendor == "nvidia" else "",
        "drivers": drivers if gpu.architecture else "",
        "note": gpu.note,
        "source": gpu.source,
    }
    yield terminal.fields(facts)
    if gpu.mig:
        yield from _profiles(gpu.mig)
        yield from _stock(gpu.mig)
        yield from _full_mixes(gpu, gpu.mig)
    elif gpu.partitions:
        yield from _partitions(gpu)
    else:
        yield ""
        yield f"The catalogue has no {'MIG profiles' if gpu.vendor == 'nvidia' else 'partitions'} for this model."


def _heading(title: str, remark: str) -> Text:
    return Text.assemble("\n", (title, "bold"), "  ", remark)


def _footnote(text: str) -> RenderableType:
    return Padding.indent(Text(text), 2)


def _profiles(geometry: Geometry) -> Iterator[RenderableType]:
    yield _heading("Profiles", f"a GPU has {geometry.compute} compute slices and {geometry.memory} memory slices")
    rows: list[tuple[terminal.Cell, ...]] = []
    for profile in geometry.profiles:
        picture = pictures.placed(geometry, ((start, profile) for start in profile.starts))
        rows.append((profile.name, profile.compute, profile.memory, profile.max_count, pictures.bar(picture, 32)))
    yield terminal.table(("Profile", ">Compute", ">Memory", ">Most", "Placements"), rows)
    present = {profile.suffix for profile in geometry.profiles}
    yield from (_footnote(f"{suffix} {meaning}.") for suffix, meaning in _SUFFIXES.items() if suffix in present)


def _stock(geometry: Geometry) -> Iterator[RenderableType]:
    yield _heading("Stock names", "for `mig: NAME`")
    rows = [
        (name, str(mix) + (", under strategy mixed" if len(mix.counts) != 1 else ""))
        for name, mix in geometry.stock.items()
    ]
    yield terminal.table(("Name", "Each GPU holds"), [*rows, (names.MIG_DISABLED, "the whole GPU")])


def _full_mixes(gpu: GpuModel, geometry: Geometry) -> Iterator[RenderableType]:
    mixes = geometry.full_mixes(_plain(geometry))
    yield _heading("Layouts that fill it", f"{len(mixes)} in all; any part of one fits too")
    rows = ((pictures.bar(pictures.sliced(gpu, mix), 24), _as_yaml(mix)) for mix in mixes)
    yield terminal.table(("Memory slices", "mig:"), rows)
    if len(_plain(geometry)) < len(geometry.profiles):
        yield _footnote("A profile with a suffix can stand in for the plain one, within its limits.")


def _partitions(gpu: GpuModel) -> Iterator[RenderableType]:
    yield _heading("Partitions", f"for `partition: PAIR`; a GPU has {gpu.compute_dies} compute dies")
    rows: list[tuple[terminal.Cell, ...]] = []
    for mode in gpu.partitions:
        name = str(mode) if mode.known_to_dcm else f"{mode}*"
        bar = pictures.bar(pictures.partitioned(gpu, mode), 48)
        rows.append((name, mode.devices(gpu.compute_dies), pictures.device_memory(gpu, mode), bar))
    yield terminal.table(("Pair", ">Devices", ">Each", "One GPU"), rows)
    if not all(mode.known_to_dcm for mode in gpu.partitions):
        yield _footnote("* AMD's Device Config Manager does not accept this pair, so gpugen refuses it.")


def as_text(gpu: GpuModel, fit: Fit) -> str:
    return terminal.render(_inventory(gpu, fit), wrap=False)


def as_json(gpu: GpuModel, fit: Fit) -> str:
    answer = {
        "gpu": gpu.name,
        "gpus": fit.gpus,
        "layouts": [{"count": gpus, "slices": mix.slices} for mix, gpus in fit.mixes.items()],
        "gpusPerNode": fit.gpus_per_node,
        "migStrategy": "mixed" if fit.needs_mixed else "single",
        "pools": [
            {
                "nodeCount": nodes,
                "mig": [{"devices": indexes, "slices": mix.slices} for mix, indexes in layout.groups.items() if mix],
            }
            for layout, nodes in fit.nodes.items()
        ],
        "spare": {
            "slices": {profile.name: number for profile, number in fit.spare_instances.items()},
            "wholeGpus": fit.spare_gpus,
        },
    }
    return json.dumps(answer, indent=2) + "\n"


FORMATS = {"text": as_text, "json": as_json}


def _inventory(gpu: GpuModel, fit: Fit) -> Iterator[str | Text]:
    spare = _terms(fit.spare_instances)
    if fit.spare_gpus:
        spare.append(count(fit.spare_gpus, "whole GPU"))
    yield from _comment("Wanted", _terms(fit.demand))
    yield f"# Fewest: {count(fit.gpus, 'GPU')}, in {count(fit.node_count, 'node')} of {fit.gpus_per_node}"
    yield from _comment("Spare", spare or ["nothing"])
    yield "version: 1"
    yield "pools:"
    first, smallest = 1, min(fit.demand, key=lambda profile: profile.shape)
    for number, (layout, size) in enumerate(fit.nodes.items(), 1):
        yield f"  sliced-{number}:" if len(fit.nodes) > 1 else "  sliced:"
        yield f"    gpu: {json.dumps(gpu.name)}"  # an inventory's catalogue may name a model `6000`
        yield f"    gpusPerNode: {fit.gpus_per_node}"
        yield "    nodes:  # replace with your own"
        yield f"      - {hosts.fold(f'node-{node}' for node in range(first, first + size))[0]}"
        yield from _mig(gpu, layout)
        own = next(iter(layout.instances), None)
        if not fit.needs_mixed and own != smallest:
            key = own.label if own else "whole-gpu"
            yield f'    taints: ["{key}:NoSchedule"]  # as every size is nvidia.com/gpu'
        first += size
    if fit.needs_mixed:
        yield "nvidia: {migStrategy: mixed}  # for the whole cluster"


def _terms(instances: Demand) -> list[str]:
    return [f"{number:,} x {profile.name}" for profile, number in instances.items()]


def _comment(name: str, terms: list[str]) -> Iterator[str]:
    """Yield the terms as comment lines, three to a line so that even the longest fit."""
    for start in range(0, len(terms), 3):
        yield f"# {'' if start else name + ':':8}{', '.join(terms[start : start + 3])}"


def _mig(gpu: GpuModel, layout: MigLayout) -> Iterator[str | Text]:
    drawn = dict(pictures.captioned(pictures.sliced(gpu, mix) for mix in layout.gpus))
    width = max(map(len, drawn))
    for caption, picture in drawn.items():
        yield Text.assemble(f"    # {caption:{width}} ", pictures.bar(picture))
    if layout.uniform:
        yield f"    mig: {gpu.stock_name(layout.uniform) or _as_yaml(layout.uniform)}"
        return
    yield "    mig:"
    for mix, indexes in layout.groups.items():
        if mix:
            yield f"      - devices: {indexes}"
            yield f"        slices: {_as_yaml(mix)}"

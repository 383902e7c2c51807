"""The catalogue in a terminal: all models in a table, or one with the ways in which it divides."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.padding import Padding
from rich.text import Text

from ..core import names
from ..hardware.catalog import Catalog, GpuModel
from ..hardware.mig import Geometry, Mix, Profile
from ..model import VENDOR_NAMES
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


def as_yaml(mix: Mix) -> str:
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
    about = ", ".join(filter(None, (VENDOR_NAMES[gpu.vendor], _memory(gpu))))
    yield Text.assemble(terminal.plain(gpu.name, "bold underline"), "  ", about)
    sharing = f"timeSlicing, or mps with up to {gpu.mps_replicas} replicas" + " on whole GPUs" * bool(gpu.mig)
    yield terminal.fields(
        {
            "aliases": ", ".join(gpu.aliases),
            "products": ", ".join(gpu.products),
            "PCI ids": ", ".join(gpu.pci_ids),
            "sharing": sharing if gpu.vendor == "nvidia" else "",
            "note": gpu.note,
            "source": gpu.source,
        }.items()
    )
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
    rows = (
        (
            profile.name,
            str(profile.compute),
            str(profile.memory),
            str(profile.max_count),
            terminal.bar(pictures.placed(geometry, ((start, profile) for start in profile.starts)), 32),
        )
        for profile in geometry.profiles
    )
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
    rows = ((terminal.bar(pictures.sliced(gpu, mix), 24), as_yaml(mix)) for mix in mixes)
    yield terminal.table(("Memory slices", "mig:"), rows)
    if len(_plain(geometry)) < len(geometry.profiles):
        yield _footnote("A profile with a suffix can stand in for the plain one, within its limits.")


def _partitions(gpu: GpuModel) -> Iterator[RenderableType]:
    yield _heading("Partitions", f"for `partition: PAIR`; a GPU has {gpu.compute_dies} compute dies")
    rows = (
        (
            str(mode) + "*" * (not mode.known_to_dcm),
            str(mode.devices(gpu.compute_dies)),
            pictures.device_memory(gpu, mode),
            terminal.bar(pictures.partitioned(gpu, mode), 48),
        )
        for mode in gpu.partitions
    )
    yield terminal.table(("Pair", ">Devices", ">Each", "One GPU"), rows)
    if not all(mode.known_to_dcm for mode in gpu.partitions):
        yield _footnote("* AMD's Device Config Manager does not accept this pair, so gpugen refuses it.")

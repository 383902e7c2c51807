"""Puts like nodes into pools."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ... import hosts
from ...core import names
from ...core.nodes import Node
from ...model import Pool
from ...source import File, Position, Value
from ...wording import listing
from .. import signs
from ..dump import Dump
from ..signs import AmdSigns, NvidiaSigns
from . import amd, metadata, naming, nvidia
from .draft import Group, Indescribable, Notes, Reading
from .operators import Operators, selects

_NOWHERE = Value(None, Position(File(Path())))


def groups(dump: Dump, operators: Operators, notes: Notes) -> tuple[Group, ...]:
    alike: dict[naming.Likeness, list[tuple[Node, Reading]]] = {}
    for node, reading in _readings(dump, operators, notes):
        likeness = naming.Likeness(node.labels.get(names.POOL_LABEL, ""), reading.hardware, metadata.user_taints(node))
        alike.setdefault(likeness, []).append((node, reading))
    largest_first = sorted(alike, key=lambda likeness: -len(alike[likeness]))
    named = sorted(naming.pool_names(largest_first).items(), key=lambda pair: hosts.natural(pair[1]))
    return tuple(_group(name, likeness, alike[likeness], operators, notes) for likeness, name in named)


def _readings(dump: Dump, operators: Operators, notes: Notes) -> Iterator[tuple[Node, Reading]]:
    """A fleet has few kinds of node, so each kind is read once."""
    known: dict[NvidiaSigns | AmdSigns, Reading | str] = {}
    for name in sorted(dump.nodes, key=hosts.natural):
        node = dump.nodes[name]
        if not (vendors := signs.vendors(node)):
            continue
        shown = signs.of(node, max(vendors, key=lambda vendor: bool(node.resources_of(vendor))))
        if shown not in known:
            known[shown] = _read(shown, operators)
        outcome = known[shown]
        if len(vendors) > 1 and all(map(node.resources_of, vendors)):
            outcome = "It has GPUs of both vendors, and a pool has one model."
        elif vendors == ["amd"] and (others := _other_device_configs(node, dump, operators)):
            outcome = f"It belongs to DeviceConfig {listing(others)}, which needs an inventory of its own."
        if isinstance(outcome, str):
            notes.add(f"Left out. {outcome}", nodes=[name])
        else:
            yield node, outcome


def _read(shown: NvidiaSigns | AmdSigns, operators: Operators) -> Reading | str:
    try:
        reader = amd.Reader(shown, operators) if isinstance(shown, AmdSigns) else nvidia.Reader(shown, operators)
        reading = reader.read()
    except Indescribable as reason:
        return str(reason)
    gpu, _, mig, partition, sharing = reading.hardware
    if (strategy := operators.strategies[gpu.vendor] or "single") == "mixed":
        conflict = "it uses MPS" if sharing and sharing.is_mps else None
    else:
        conflict = "it has several modes" if partition and not partition.uniform else mig.not_single if mig else None
    if conflict:
        return f"The cluster's strategy, {strategy}, cannot advertise it, as {conflict}. Is the strategy changing?"
    return reading


def _other_device_configs(node: Node, dump: Dump, operators: Operators) -> list[str]:
    selecting = [config for config in dump.all("DeviceConfig") if selects(config, node)]
    return [] if operators.objects["amd"] in selecting else [config.name for config in selecting]


def _group(
    name: str, likeness: naming.Likeness, members: Sequence[tuple[Node, Reading]], operators: Operators, notes: Notes
) -> Group:
    nodes = tuple(node for node, _ in members)
    hardware = likeness.hardware
    pool = Pool(
        name=name,
        gpu=hardware.gpu,
        gpus_per_node=hardware.gpus,
        strategy="mixed" if operators.strategies[hardware.gpu.vendor] == "mixed" else "single",
        nodes=tuple(node.name for node in nodes),
        mig=hardware.mig,
        partition=hardware.partition,
        sharing=hardware.sharing,
        user_labels=_shared_labels(name, nodes, notes),
        taints=likeness.taints,
        source=_NOWHERE,
    )
    for node, reading in members:
        for doubt in reading.doubts:
            notes.add(doubt, pool=name, nodes=[node.name])
    if likeness.pool not in ("", name):
        notes.add(f"Labelled as pool {likeness.pool}, but unlike its other nodes.", pool=name, nodes=pool.nodes)
    planned = {pool.layout_name, pool.sharing_name, names.UNSHARED}
    aliases = sorted({alias for _, reading in members for alias in reading.aliases} - planned)
    entry = {key: value for _, reading in members for key, value in reading.catalog_entry.items()}
    return Group(replace(pool, config_aliases=tuple(aliases)), nodes, entry)


def _shared_labels(pool: str, nodes: Sequence[Node], notes: Notes) -> dict[str, str]:
    each = [metadata.user_labels(node).items() for node in nodes]
    shared = dict(sorted(set(each[0]).intersection(*each)))
    if differing := sorted({key for labels in each for key, _ in labels} - shared.keys()):
        notes.add(f"Labels that differ between its nodes are left to you: {listing(differing, most=6)}.", pool=pool)
    return shared

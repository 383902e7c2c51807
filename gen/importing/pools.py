"""Puts nodes with the same hardware, layout and taints into pools, and names those as a person would."""

import itertools
import re
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence, Set
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ..analysis.diagnose import diagnose, vm_fault
from ..analysis.diagnose.common import two_models
from ..core.kube import names
from ..core.kube.drivers import LABEL as DRIVER_LABEL
from ..core.kube.nodes import Node
from ..core.kube.taints import Taint
from ..core.vendors import AMD, CONFIG_FILES, VENDORS
from ..inventory import schema
from ..model.cluster import Pool
from ..model.hardware.catalog import builtin
from ..model.hardware.mig import MigLayout
from ..model.hardware.partitions import Partition
from ..observe import platforms
from ..observe.cluster import Observation
from ..observe.configs import selects
from ..observe.gpus import Identified, identify, is_for_vms, vendors_of
from ..text import hosts
from ..text.source import File, Position, Value
from ..text.wording import listing
from . import amd, described, drivers, members, nvidia
from .draft import Group, Hardware, Indescribable, Notes, Reading, sentences
from .operators import Operators

_ROOM = 58
"""A label value has 63 characters, and a number may have to follow."""
_NOWHERE = Value(None, Position(File(Path())))


class Likeness(NamedTuple):
    pool: str
    """The name that gpugen has given the node already, if any."""
    hardware: Hardware
    taints: tuple[Taint, ...]
    selector: tuple[tuple[str, str], ...] = ()
    has_machine_sets: bool = False
    driver: str | None = None
    """The label of the driver that gpugen has given the node, if any."""


def pool_names(likenesses: Sequence[Likeness]) -> dict[Likeness, str]:
    """Return a name for each pool. Where two would have the same, the earlier gets it and the later a number."""
    managed = {likeness: likeness.pool for likeness in likenesses if re.fullmatch(schema.NAME, likeness.pool)}
    wishes = {likeness: _by_hardware(likeness.hardware) for likeness in likenesses if likeness not in managed}
    for detail in _DETAILS:
        details: dict[str, set[str]] = {}
        for likeness, wish in wishes.items():
            details.setdefault(wish, set()).add(detail(likeness))
        wishes = {
            likeness: f"{wish}-{detail(likeness)}".rstrip("-") if len(details[wish]) > 1 else wish
            for likeness, wish in wishes.items()
        }
    names, taken = {}, set()
    for likeness, wish in (managed | {likeness: _tidy(wish) for likeness, wish in wishes.items()}).items():
        numbered = (f"{wish[:_ROOM]}-{number}" for number in itertools.count(2))
        names[likeness] = next(name for name in itertools.chain([wish], numbered) if name.lower() not in taken)
        taken.add(names[likeness].lower())
    return names


def _by_hardware(hardware: Hardware) -> str:
    words = [hardware.gpu.name]
    if hardware.mig:
        profiles = list(hardware.mig.instances)
        is_balanced = hardware.gpu.stock_name(hardware.mig.uniform) == "all-balanced"
        if len(profiles) == 1:
            words.append(profiles[0].label)
        else:
            words.append("balanced" if is_balanced else "mig")
    if hardware.partition:
        words.append(hardware.partition.uniform.label if hardware.partition.uniform else "mixed")
    if hardware.sharing:
        words.append("mps" if hardware.sharing.is_mps else "shared")
    if hardware.vm_workload:
        words.append(hardware.vm_workload.removeprefix("vm-"))
    return "-".join(words)


def _by_taint(likeness: Likeness) -> str:
    words = (t.value if t.value not in ("", "true", "present") else t.key.rpartition("/")[2] for t in likeness.taints)
    return "-".join("tainted" if word == "gpu" else word for word in words)


_DETAILS: tuple[Callable[[Likeness], str], ...] = (
    lambda likeness: f"x{likeness.hardware.sharing.replicas}" if likeness.hardware.sharing else "",
    lambda likeness: f"{likeness.hardware.gpus}gpu",
    _by_taint,
    lambda likeness: "".join(value for _, value in likeness.selector[:1]),
    lambda likeness: "".join(value for _, value in likeness.selector[1:]),
)


def _tidy(name: str) -> str:
    return re.sub(r"[^a-z0-9.]+", "-", name.lower())[:_ROOM].strip("-.")


def groups(seen: Observation, operators: Operators, notes: Notes) -> tuple[Group, ...]:
    nodes = {**seen.nodes, **members.unborn(seen)}
    readings = _readings(nodes, seen, operators, notes)
    peers = members.peers(nodes, {name: reading.hardware for name, reading in readings.items()})
    nodes |= members.without_passing_taints(peers, seen, notes)
    kinds = {name: _likeness(nodes[name], reading) for name, reading in readings.items()}
    selectors = members.selectors(nodes, kinds)
    sets = members.of_nodes(seen, nodes, kinds, notes)
    alike: dict[Likeness, list[tuple[Node, Reading]]] = {}
    for name, reading in readings.items():
        if name not in seen.nodes and name not in sets:
            continue
        likeness = kinds[name]._replace(
            selector=() if name in sets else selectors.get(name, ()), has_machine_sets=name in sets
        )
        alike.setdefault(likeness, []).append((nodes[name], reading))
    largest_first = sorted(alike, key=lambda likeness: -len(alike[likeness]))
    named = sorted(pool_names(largest_first).items(), key=lambda pair: hosts.natural(pair[1]))
    found = [_group(name, likeness, alike[likeness], peers, operators, notes) for likeness, name in named]
    return tuple(drivers.completed(group, seen, notes) for group in members.completed(found, sets, seen, notes))


def _readings(nodes: Mapping[str, Node], seen: Observation, operators: Operators, notes: Notes) -> dict[str, Reading]:
    """Return the reading of each node that a pool can describe, and note why the others are left out."""
    outcomes = dict(_outcomes(nodes, seen, operators))
    readings: dict[str, Reading] = {}
    for name, outcome in (outcomes | _by_peers(nodes, outcomes)).items():
        if isinstance(outcome, Reading):
            readings[name] = outcome
        else:
            notes.add(f"Left out. {outcome}", nodes=[name])
    healthy = {reading.hardware for name, reading in readings.items() if name not in seen.failing_conditions}
    for name in seen.failing_conditions.keys() & readings.keys():
        readings[name] = _as_repaired(
            readings[name], identify(nodes[name], readings[name].hardware.gpu.vendor), healthy
        )
    return readings


def _as_repaired(reading: Reading, shown: Identified, healthy: Set[Hardware]) -> Reading:
    """Give a faulty node the GPUs that it lacks to be like a healthy one. It must still show over half of them."""
    if shown.fitted or reading.hardware in healthy:
        return reading
    gpus = reading.hardware.gpus
    candidates = (_with_lost_gpus(reading, shown, fitted) for fitted in range(gpus + 1, 2 * gpus))
    return next((each for each in candidates if each.hardware in healthy), reading)


def _likeness(node: Node, reading: Reading) -> Likeness:
    pool, driver = node.labels.get(names.POOL_LABEL, ""), node.labels.get(DRIVER_LABEL)
    return Likeness(pool, reading.hardware, members.user_taints(node), driver=driver)


def _outcomes(
    nodes: Mapping[str, Node], seen: Observation, operators: Operators
) -> Iterator[tuple[str, Reading | Indescribable]]:
    """Yield each GPU node's reading, or why no pool can describe it. Nodes with like GPUs are read once."""
    known: dict[Identified, Reading | Indescribable] = {}
    for name in sorted(nodes, key=hosts.natural):
        node = nodes[name]
        vendors = vendors_of(node)
        if not vendors:
            continue
        vendor = max(vendors, key=lambda vendor: bool(VENDORS[vendor].read(node).resources))
        shown = identify(node, vendor)
        if shown not in known:
            known[shown] = _read(shown, operators)
            if described.is_by_plain_plugin(shown, seen, operators):
                known[shown] = described.as_it_is(known[shown])
        outcome = known[shown]
        if isinstance(outcome, Indescribable) and name in seen.nodes:
            outcome = _with_cause(outcome, node, vendor, seen)
        yield name, _obstacle(node, shown, seen, operators) or outcome


def _obstacle(node: Node, shown: Identified, seen: Observation, operators: Operators) -> Indescribable | None:
    """Return why the node can be in no pool of this inventory, however its GPUs are laid out."""
    vendors = vendors_of(node)
    if len(vendors) > 1 and all(VENDORS[vendor].read(node).resources for vendor in vendors):
        return Indescribable("It has GPUs of both vendors, and a pool has one model.")
    others = _other_device_configs(node, seen, operators) if vendors == ["amd"] else []
    if others:
        return Indescribable(f"It belongs to DeviceConfig {listing(others)}, which needs an inventory of its own.")
    reason = two_models(shown)
    return Indescribable(sentences(reason)) if reason else None


def _by_peers(nodes: Mapping[str, Node], outcomes: Mapping[str, Reading | Indescribable]) -> dict[str, Reading]:
    """Give each node that offers nothing yet the reading of the working nodes that were started as it was."""
    idle = [name for name in outcomes if _is_starting(nodes[name])]
    if not idle:
        return {}
    working: dict[Hashable, list[Reading]] = {}
    for name, outcome in outcomes.items():
        node = nodes[name]
        if node.resources and isinstance(outcome, Reading) and _origin(node):
            working.setdefault(_origin(node), []).append(outcome)
    agreed = {origin: each[0] for origin, each in working.items() if len({one.hardware for one in each}) == 1}
    return {name: reading for name in idle if (reading := agreed.get(_origin(nodes[name])))}


def _is_starting(node: Node) -> bool:
    if node.resources or is_for_vms(node):
        return False
    shown = identify(node, vendors_of(node)[0])
    return bool(shown.provider or not shown.identity)


def _origin(node: Node) -> Hashable:
    """Return the node's group, its instance type and the configs that it names. None if it is in no group."""
    configs = (node.labels.get(file.label) for file in CONFIG_FILES)
    named = tuple(None if name == names.MIG_DISABLED else name for name in configs)  # the operator adds that one
    group = platforms.node_group(node)
    return (group, node.labels.get(platforms.INSTANCE_TYPE), named) if group else None


def _with_cause(left_out: Indescribable, node: Node, vendor: str, seen: Observation) -> Indescribable:
    """Return the reason for leaving a node out, with its cause in place of a guess if that is known."""
    if is_for_vms(node):
        cause = vm_fault(node)
    else:
        cause = None if node.resources else next(iter(diagnose(node, seen, builtin(), vendor)), None)
    if not cause or cause.code == "StrategyMismatch":  # the reason says that itself
        return left_out
    return Indescribable(f"{left_out.why} {sentences(cause)}")


def _read(shown: Identified, operators: Operators) -> Reading | Indescribable:
    try:
        of_others = None if shown.vendor is AMD else described.read(shown, operators)
        if of_others:
            return of_others
        reader = amd.Reader(shown, operators) if shown.vendor is AMD else nvidia.Reader(shown, operators)
        reading = _with_lost_gpus(reader.read(), shown, shown.fitted or 0)
    except Indescribable as reason:
        return reason
    gpu, _, mig, partition, sharing, *_ = reading.hardware
    strategy = operators.strategies[gpu.vendor] or "single"
    if strategy == "mixed":
        conflict = "it uses MPS" if sharing and sharing.is_mps else None
    elif partition and not partition.uniform:
        conflict = "it has several modes"
    else:
        conflict = mig.not_single if mig else None
    if conflict:
        why = f"The cluster's strategy, {strategy}, cannot advertise it, as {conflict}."
        return Indescribable(why, "Is the strategy changing?")
    return reading


def _with_lost_gpus(reading: Reading, shown: Identified, gpus: int) -> Reading:
    """Add those of the node's `gpus` that it does not show, if the others tell how they are divided."""
    hardware = reading.hardware
    mig, partition = hardware.mig, hardware.partition
    if gpus <= hardware.gpus or hardware.vm_workload:  # a host may keep some of its GPUs from virtual machines
        return reading
    if any(layout and len(set(layout.gpus)) > 1 for layout in (mig, partition)):
        doubt = f"Its provider counts {gpus} GPUs, and it shows {hardware.gpus}. Repair it, and import again."
        return reading._replace(doubts=(*reading.doubts, doubt))
    hardware = hardware._replace(
        gpus=gpus,
        mig=mig and MigLayout(mig.gpus[:1] * gpus),
        partition=partition and Partition(partition.gpus[:1] * gpus),
    )
    # Nothing shows what its config does with the missing GPUs.
    return reading._replace(hardware=hardware, aliases=reading.aliases - {shown.layout})


def _other_device_configs(node: Node, seen: Observation, operators: Operators) -> list[str]:
    selecting = [config for config in seen.all("DeviceConfig") if selects(config, node)]
    return [] if operators.objects["amd"] in selecting else [config.name for config in selecting]


def _group(
    name: str,
    likeness: Likeness,
    read: Sequence[tuple[Node, Reading]],
    peers: Mapping[str, list[Node]],
    operators: Operators,
    notes: Notes,
) -> Group:
    nodes = tuple(node for node, _ in read)
    with_peers = [
        node for group in {peers[each.name][0].name: peers[each.name] for each in nodes}.values() for node in group
    ]
    hardware = likeness.hardware
    workload = {names.WORKLOAD_LABEL: hardware.vm_workload} if hardware.vm_workload else {}
    pool = Pool(
        name=name,
        gpu=hardware.gpu,
        gpus_per_node=hardware.gpus,
        strategy="mixed" if operators.strategies[hardware.gpu.vendor] == "mixed" else "single",
        nodes=() if likeness.selector else tuple(node.name for node in nodes),
        selector=dict(likeness.selector) or None,
        expected_nodes=len(nodes) if likeness.selector else None,
        mig=hardware.mig,
        partition=hardware.partition,
        sharing=hardware.sharing,
        user_labels=_shared_labels(name, with_peers, notes) | workload,
        taints=likeness.taints,
        tolerate=members.to_tolerate(
            set(nodes[0].taints).intersection(*(node.taints for node in nodes)), likeness.taints
        ),
        describe_only=hardware.describe_only,
        source=_NOWHERE,
    )
    for node, reading in read:
        for doubt in reading.doubts:
            notes.add(doubt, pool=name, nodes=[node.name])
    if likeness.pool not in ("", name):
        notes.add(
            f"Labelled as pool {likeness.pool}, but unlike its other nodes.",
            pool=name,
            nodes=[node.name for node in nodes],
        )
    _note_membership(pool, nodes, notes)
    generated = {pool.layout_name, pool.sharing_name, names.UNSHARED}
    aliases = sorted({alias for _, reading in read for alias in reading.aliases} - generated)
    entry = {key: value for _, reading in read for key, value in reading.catalog_entry.items()}
    return Group(replace(pool, config_aliases=tuple(aliases)), nodes, entry)


def _note_membership(pool: Pool, nodes: Sequence[Node], notes: Notes) -> None:
    if not pool.selector:
        for node in nodes:
            if group := platforms.node_group(node):
                text = (
                    f"Its name will not last, but {'='.join(group)} does not pick this pool alone. Write a `selector`."
                )
                notes.add(text, pool=pool.name, nodes=[node.name])
    elif len(pool.selector) == 1 and next(iter(pool.selector)).startswith("karpenter.sh/"):
        notes.add(
            f"If this NodePool can start other GPUs, add {platforms.INSTANCE_TYPE} to `selector`.", pool=pool.name
        )


def _shared_labels(pool: str, nodes: Sequence[Node], notes: Notes) -> dict[str, str]:
    each = [members.user_labels(node).items() for node in nodes]
    shared = dict(sorted(set(each[0]).intersection(*each)))
    if differing := sorted({key for labels in each for key, _ in labels} - {*shared, names.ACCELERATOR_LABEL}):
        notes.add(f"Labels that differ between its nodes are left to you: {listing(differing, most=6)}.", pool=pool)
    return shared

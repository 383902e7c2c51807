"""Puts nodes with the same hardware, layout and taints into pools, and names those as a person would."""

import contextlib
import itertools
import json
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from ..core.kube import drivers, names
from ..core.kube.drivers import Driver
from ..core.kube.nodes import Node
from ..core.vendors import DRIVERS, NVIDIA
from ..inventory import schema
from ..model.charts import PLUGIN
from ..model.cluster import Pool
from ..observe import platforms
from ..observe.cluster import Observation
from ..observe.gpus import identify
from ..text import hosts
from ..text.errors import GpugenError
from ..text.source import File, Position, Value
from ..text.wording import grouped, listing, printable
from . import members, readings
from .draft import Group, Hardware, Notes
from .members import Likeness, Member
from .operators import Operators

_ROOM = 58
"""A label value has 63 characters, and a number may have to follow."""
_NOWHERE = Value(None, Position(File(Path())))


def groups(seen: Observation, operators: Operators, notes: Notes) -> tuple[Group, ...]:
    nodes = {**seen.nodes, **members.unborn(seen)}
    everyone = members.of(nodes, readings.of(nodes, seen, operators, notes), seen, notes)
    sets = members.machine_sets(everyone, nodes, seen, notes)
    alike = members.by_pool(everyone, nodes, sets, seen)
    by_template = grouped(everyone, lambda member: member.template)
    largest_first = sorted(alike, key=lambda likeness: -len(alike[likeness]))
    found = []
    for likeness, name in sorted(_names(largest_first).items(), key=lambda pair: hosts.natural(pair[1])):
        peers = [peer for template in {each.template for each in alike[likeness]} for peer in by_template[template]]
        group = _group(name, likeness, alike[likeness], _shared_labels(name, peers, notes), operators)
        _note_members(name, likeness, alike[likeness], notes)
        if likeness.has_machine_sets:
            group = members.with_machine_sets(group, sets, seen, notes)
        found.append(_with_driver(group, seen, notes))
    members.note_other_sets(found, seen, notes)
    if found and all(_needs_no_agent(group, operators) for group in found):
        notes.add("Others set these GPUs up, so gpugen only describes them, and needs no code in the cluster.")
        return tuple(group._replace(pool=replace(_only_described(group.pool), has_agent=False)) for group in found)
    return tuple(found)


def _group(
    name: str, likeness: Likeness, alike: Sequence[Member], labels: dict[str, str], operators: Operators
) -> Group:
    nodes, hardware = tuple(member.node for member in alike), likeness.hardware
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
        user_labels=labels | workload,
        taints=likeness.taints,
        tolerate=members.to_tolerate(sorted(members.common_taints(nodes)), likeness.taints),
        describe_only=hardware.describe_only,
        source=_NOWHERE,
    )
    aliases = {alias for member in alike for alias in member.reading.aliases}
    aliases -= {pool.layout_name, pool.sharing_name, names.UNSHARED}
    is_bare_plugin = operators.charts["nvidia"] is PLUGIN
    pool = replace(pool, config_aliases=tuple(sorted(aliases)), has_mig_manager=not is_bare_plugin)
    entry = {key: value for member in alike for key, value in member.reading.catalog_entry.items()}
    return Group(_only_described(pool) if is_bare_plugin and pool.mig else pool, nodes, entry)


def _only_described(pool: Pool) -> Pool:
    return replace(pool, describe_only=True, config_aliases=())


def _shared_labels(pool: str, peers: Iterable[Member], notes: Notes) -> dict[str, str]:
    each = [member.labels.items() for member in peers]
    shared = dict(sorted(set(each[0]).intersection(*each)))
    if differing := sorted({key for labels in each for key, _ in labels} - {*shared, names.ACCELERATOR_LABEL}):
        notes.add(f"Labels that differ between its nodes are left to you: {listing(differing, most=6)}.", pool=pool)
    return shared


def _note_members(pool: str, likeness: Likeness, alike: Sequence[Member], notes: Notes) -> None:
    """Note what was guessed of the pool's nodes, and how nodes may come to be in it, or not, by mistake."""
    for member in alike:
        for doubt in member.reading.doubts:
            notes.add(doubt, pool=pool, nodes=[member.node.name])
    if likeness.pool not in ("", pool):
        text = f"Labelled as pool {likeness.pool}, but unlike its other nodes."
        notes.add(text, pool=pool, nodes=[member.node.name for member in alike])
    is_listed = not (likeness.selector or likeness.has_machine_sets)
    for member in alike:
        if is_listed and member.node_group:
            label = "=".join(member.node_group)
            text = f"Its name will not last, but {label} does not pick this pool alone. Write a `selector`."
            notes.add(text, pool=pool, nodes=[member.node.name])
    if len(likeness.selector) == 1 and likeness.selector[0][0].startswith("karpenter.sh/"):
        notes.add(f"If this NodePool can start other GPUs, add {platforms.INSTANCE_TYPE} to `selector`.", pool=pool)


def _with_driver(group: Group, seen: Observation, notes: Notes) -> Group:
    """Add the driver that gpugen has given the nodes. Any other is only noted, so that a sync changes none."""
    if driver := next(filter(None, (_driver_set_by_gpugen(node, seen) for node in group.members)), None):
        return group._replace(pool=replace(group.pool, driver=driver))
    if versions := sorted({version for node in group.members if (version := NVIDIA.read(node).driver)}):
        text = f"It runs driver {listing(versions)}, which gpugen leaves alone until you set `driver`."
        notes.add(text, pool=group.pool.name)
    return group


def _driver_set_by_gpugen(node: Node, seen: Observation) -> Driver | None:
    """Return the driver that the node's label names. If its NVIDIADriver is gone, it is taken to have no settings."""
    digest = node.labels.get(drivers.LABEL)
    if not digest:
        return None
    version, settings = NVIDIA.read(node).driver, {}
    if found := seen.find(DRIVERS.kind, drivers.object_name(digest)):
        version = found.setting("version").text
        with contextlib.suppress(ValueError, TypeError):
            settings = dict(json.loads(found.manifest.at("metadata.annotations")[drivers.SETTINGS_ANNOTATION].text))
    elif DRIVERS.kind not in seen.searched and not (version and Driver(version, {}).digest == digest):
        raise GpugenError(
            f"node {printable(node.name)} has NVIDIADriver {printable(drivers.object_name(digest))}, which was not "
            "read, so a sync would replace its version or settings. Import `kubectl get nvidiadrivers -o json` too."
        )
    return Driver(version, settings) if version else None


def _needs_no_agent(group: Group, operators: Operators) -> bool:
    """Return whether the group has a selector, and gets its GPUs with no help from gpugen or an operator."""
    pool, nodes = group.pool, group.members
    if not pool.selector or any(names.POOL_LABEL in node.labels for node in nodes):
        return False
    if pool.describe_only:
        return True
    shown = [identify(node, pool.vendor) for node in nodes]
    is_plain = all(each.provider and not operators.serve(each) for each in shown)
    return is_plain and any(each.resources for each in shown) and pool.is_whole and not pool.sharing


def _names(likenesses: Sequence[Likeness]) -> dict[Likeness, str]:
    """Return a name for each pool. Where two would have the same, the earlier gets it and the later a number."""
    managed = {likeness: likeness.pool for likeness in likenesses if re.fullmatch(schema.NAME, likeness.pool)}
    wishes = {likeness: _by_hardware(likeness.hardware) for likeness in likenesses if likeness not in managed}
    for detail in _DETAILS:
        for wish, rivals in grouped(wishes, wishes.get).items():
            if len(set(map(detail, rivals))) > 1:
                wishes |= {likeness: f"{wish}-{detail(likeness)}".rstrip("-") for likeness in rivals}
    chosen, taken = {}, set()
    for likeness, wish in (managed | {likeness: _tidy(wish) for likeness, wish in wishes.items()}).items():
        numbered = (f"{wish[:_ROOM]}-{number}" for number in itertools.count(2))
        chosen[likeness] = next(name for name in itertools.chain([wish], numbered) if name.lower() not in taken)
        taken.add(chosen[likeness].lower())
    return chosen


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
"""What may tell apart pools that would have the same name. Each is added in turn, if it does."""


def _tidy(name: str) -> str:
    return re.sub(r"[^a-z0-9.]+", "-", name.lower())[:_ROOM].strip("-.")

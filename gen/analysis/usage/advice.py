"""Replays the recorded requests on today's pools and on others, and proposes a change only if it clearly pays.

At each step, the pods that ran or waited for room are packed into the nodes, and those left over wait. A pod that
gets a place sooner would also end sooner. The replay ignores that, so it understates the gain.
"""

import functools
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...core.vendors.vendor import WHOLE
from ...inventory import editing
from ...model.cluster import Pool
from ...model.hardware.mig import MigLayout, Mix
from ...model.part import queue_shares
from ...observe.days import STEP_HOURS, STEPS
from ...render import fleet
from ...text.wording import count, listing, node_names
from . import devices
from .accounting import Counts, Usage

Waiting = NDArray[np.float64]
"""The GPU-hours waited in each step. That of a whole pool has a row for each resource."""

FEWEST_DAYS = 14
_CLEAR_GAIN = 0.03
"""The waiting that a change must save in each half of the data, as a part of the GPU-hours of the nodes it drains."""
_DAYS_OF_GAIN = 3
"""The days in each half on which it must save some. One burst is no reason to change."""
_MOST_QUEUED = 0.01
"""The part of the time in which jobs may have waited in a queue."""
_MOST_ABANDONED = 0.2
"""The part of the waiting for a resource that may be by pods whose pool will never be known."""
_MOST_OTHER_SIZES = 0.05
"""The part of a pool's demand that may be for devices that it no longer offers."""


class Advice(NamedTuple):
    summary: str
    diff: str | None = None
    before: float | None = None
    after: float | None = None
    """The GPU-hours of waiting in the replay of the changed pools."""


class _Change(NamedTuple):
    action: str
    pools: Sequence[Pool]
    """As they would be."""
    before: float
    after: float


def advise(usage: Usage) -> Advice:
    """Return the best change that `check` accepts, or why there is none."""
    days = int(usage.covered.sum()) / STEPS
    if round(days) < FEWEST_DAYS:
        return Advice(f"There is too little data for advice: it needs {FEWEST_DAYS} days, and has {round(days, 1):g}.")
    if usage.warnings:
        return Advice("Change nothing. The server answered only in part, so some demand may be missing.")
    if usage.queued.sum() > _MOST_QUEUED * usage.covered.sum():
        queued = f"{usage.queued.sum() * STEP_HOURS:,.0f} hours"
        return Advice(f"Change nothing. Jobs waited in queues for {queued}, and what they asked for cannot be seen.")
    behind_queues = {share.offer.pool.name for share in queue_shares(usage.cluster)}
    obstacles = {pool.name: _obstacle(usage, pool, behind_queues) for pool in usage.cluster.pools}
    replays = [_Replay(usage, pool) for pool in usage.cluster.pools if not obstacles[pool.name]]
    alike: defaultdict[object, list[_Replay]] = defaultdict(list)
    for replay in replays:
        if replay.pool.is_listed:
            alike[replay.pool.gpu.name, replay.pool.gpus_per_node].append(replay)
    changes = [change for group in alike.values() for change in _moves(group)]
    changes += [change for replay in replays for change in _layouts(replay)]
    gaps = list(_left_out(usage, obstacles))
    refused = []
    for change in sorted(changes, key=lambda change: change.after - change.before):
        waiting = f"waiting falls from {change.before:,.0f} to {change.after:,.0f} GPU-hours"
        try:
            diff = _checked_diff(usage, change)
        except editing.CannotEdit as error:
            refused.append(f"If you {change.action}, {waiting}. There is no diff: {error}.")
            continue
        action = f"{change.action[0].upper()}{change.action[1:]}."
        gain = f"In a replay of the same requests, {waiting}, and no size waits longer."
        return Advice(" ".join([action, gain, *gaps]), diff, change.before, change.after)
    verdict = refused[:1] or ["Change nothing.", *_why_no_change(replays)]
    return Advice(" ".join([*verdict, *gaps]))


def _obstacle(usage: Usage, pool: Pool, behind_queues: Collection[str]) -> str | None:
    """Return why the pool's demand cannot be replayed, or why it is not gpugen's to change."""
    if pool.describe_only or pool.is_for_vms:
        return "gpugen does not divide those GPUs"
    if pool.name in behind_queues:
        return "demand that waits in a queue cannot be seen"
    if not usage.nodes.get(pool.name):
        return "no node was seen there"
    for resource in pool.resources:
        waited = sum(steps for (_, name), steps in usage.waits.items() if name == resource)
        if usage.abandoned[resource] > _MOST_ABANDONED * waited:
            return f"pods waited for {resource} and never ran, so their pool is unknown"
    today = devices.of_pool(pool)
    demand = {kind: np.sum([*asked.values()]) for kind, asked in usage.demand.items() if kind.pool == pool.name}
    for_other_sizes = sum(steps for kind, steps in demand.items() if kind.device != today.get(kind.resource))
    if for_other_sizes > _MOST_OTHER_SIZES * sum(demand.values()):
        return "pods had other sizes than are offered today"
    return None


def _why_no_change(replays: Sequence["_Replay"]) -> Iterator[str]:
    waited = {replay.pool.name: replay.waiting(replay.nodes).sum() for replay in replays}
    if short := [name for name, hours in waited.items() if hours]:
        hours = math.ceil(sum(waited.values()))
        yield f"In a replay, pods wait {hours:,} GPU-hours for room in {listing(short, most=4)}."
        yield (
            "No move of nodes between pools of one model, and no other layout, clearly shortens that "
            "in both halves of the data without making another size wait longer."
        )
    elif replays:
        yield f"In a replay, no pod waits for room in {listing(waited, 'or', most=4)}."


def _left_out(usage: Usage, obstacles: Mapping[str, str | None]) -> Iterator[str]:
    for obstacle in dict.fromkeys(filter(None, obstacles.values())):
        pools = [name for name, each in obstacles.items() if each == obstacle]
        yield f"There is no advice for {listing(pools, 'or', most=4)}: {obstacle}."
    unplaced = sorted(resource for pool, resource in usage.waits if pool is None)
    if unplaced and not all(obstacles.values()):
        yield f"The replay leaves out pods that waited for {listing(unplaced, 'or', most=4)} in an unknown pool."


class _Replay:
    """The demand for one pool, in the steps that have data."""

    def __init__(self, usage: Usage, pool: Pool) -> None:
        self.pool = pool
        self.devices = devices.of_pool(pool)
        self.asked = {
            kind.resource: {size: pods[usage.covered] for size, pods in asked.items()}
            for kind, asked in usage.demand.items()
            if kind.pool == pool.name and kind.device == self.devices.get(kind.resource)
        }
        self._days = np.flatnonzero(usage.covered) // STEPS
        self._halves = slice(len(self._days) // 2), slice(len(self._days) // 2, None)
        if pool.is_listed:
            self.nodes = np.full(len(self._days), pool.node_count, np.int32)
        else:
            counts = [timeline.nodes for (name, _), timeline in usage.timelines.items() if name == pool.name]
            self.nodes = np.max(counts, axis=0)[usage.covered]
        self.working = [
            node
            for node in pool.nodes
            if node not in pool.out_of_service and any(node in seen for seen in usage.nodes.values())
        ]
        """The listed nodes that are in service, and that have offered GPUs."""

    def waiting(self, nodes: Counts, resources: Mapping[str, int] | None = None) -> Waiting:
        """Return the waiting for each resource, with this many nodes that each offer `resources`."""
        offered = self.pool.resources if resources is None else resources
        rows = [self.waiting_for(name, nodes, offered.get(name, 0)) for name in self.devices]
        return np.reshape(rows, (len(rows), len(nodes)))

    def waiting_for(self, resource: str, nodes: Counts, per_node: int) -> Waiting:
        left_over = unseated(self.asked.get(resource, {}), nodes, per_node)
        return left_over * np.float64(self.devices[resource].gpus * STEP_HOURS)

    def is_clear(self, gain: Waiting, drained: Counts | int) -> bool:
        """Return whether a gain is worth draining this many nodes, on each half of the data by itself."""
        saved = gain.sum(axis=0)
        cost = np.broadcast_to(drained * self.pool.gpus_per_node * STEP_HOURS, saved.shape)
        return all(
            saved[half].sum() >= _CLEAR_GAIN * cost[half].sum()
            and len(np.unique(self._days[half][saved[half] > 0])) >= _DAYS_OF_GAIN
            for half in self._halves
        )

    def is_no_worse(self, gain: Waiting) -> bool:
        """Return whether no resource is waited for longer, in either half of the data."""
        return all((gain[:, half].sum(axis=1) >= -1e-9).all() for half in self._halves)


def unseated(asked: Mapping[int, Counts], nodes: Counts, per_node: int) -> Counts:
    """Return the devices for which pods find no room at each step. `asked` has the pods by the devices they ask for.

    A pod needs all its devices on one node. The largest go first, each to the fullest node that has room.
    """
    left_over = np.zeros_like(nodes)
    with_free: defaultdict[int, Counts] = defaultdict(lambda: np.zeros_like(nodes), {per_node: nodes.copy()})
    for size in sorted(asked.keys() - {1}, reverse=True):
        pods = asked[size].copy()
        for free in sorted(free for free in with_free if free >= size):
            # Fill whole nodes first, and then put the remaining pods on one more.
            for each in range(free // size, 0, -1):
                filled = np.minimum(with_free[free], pods // each)
                if filled.any():
                    pods -= filled * each
                    with_free[free] -= filled
                    with_free[free - each * size] += filled
        left_over += pods * size
    if 1 in asked:
        left_over += (asked[1] - sum(free * number for free, number in with_free.items())).clip(0)
    return left_over


def _moves(group: Sequence[_Replay]) -> Iterator[_Change]:
    """Yield a change that moves nodes among pools of the same hardware, if there is one.

    Each node must be one that its pool never needed, and a clear gain by itself. A pool keeps at least one.
    """
    staying = {replay: list(replay.working) for replay in group}
    moved: defaultdict[tuple[_Replay, _Replay], list[str]] = defaultdict(list)
    listed = {replay: list(replay.pool.nodes) for replay in group}
    added: Counter[_Replay] = Counter()

    @functools.cache
    def can_spare_one(replay: _Replay, nodes: int) -> bool:
        before, after = (replay.waiting(np.full_like(replay.nodes, each)) for each in (nodes, nodes - 1))
        return nodes > 1 and replay.is_no_worse(before - after)

    @functools.cache
    def gain_of_one_more(replay: _Replay, more: int) -> float:
        gain = replay.waiting(replay.nodes + more) - replay.waiting(replay.nodes + more + 1)
        return float(gain.sum()) if replay.asked and replay.is_clear(gain, 1) else 0

    while True:
        taker = max(group, key=lambda replay: gain_of_one_more(replay, added[replay]))
        if not gain_of_one_more(taker, added[taker]):
            break
        givers = [each for each in group if each is not taker and can_spare_one(each, len(staying[each]))]
        if not givers:
            break
        giver = max(givers, key=lambda replay: len(staying[replay]))
        node = staying[giver].pop()
        moved[giver, taker].append(node)
        listed[giver].remove(node)
        listed[taker].append(node)
        added.update({giver: -1, taker: 1})
    if not moved:
        return
    moves = (f"{node_names(names)} from {a.pool.name} to {b.pool.name}" for (a, b), names in moved.items())
    yield _Change(
        f"move {listing(moves)}",
        [replace(replay.pool, nodes=tuple(listed[replay])) for replay in added],
        before=sum(replay.waiting(replay.nodes).sum() for replay in added),
        after=sum(replay.waiting(replay.nodes + added[replay]).sum() for replay in added),
    )


def _layouts(replay: _Replay) -> Iterator[_Change]:
    """Yield better MIG layouts for a pool whose pods ask for slices by name.

    The first keeps every size on offer. The second may drop those that nobody asked for.
    """
    pool = replay.pool
    if not pool.mig or pool.strategy != "mixed" or pool.sharing:
        return
    before = replay.waiting(replay.nodes)
    if not replay.is_clear(before, replay.nodes):
        return
    needed = {name: _fewest(replay, name) for name in pool.resources}
    every_size = {name: max(number, 1) for name, number in needed.items()}
    for start in [needed] if every_size == needed else [every_size, needed]:
        changed = replace(pool, mig=_grown(replay, start))
        after = replay.waiting(replay.nodes, changed.resources)
        if replay.is_no_worse(before - after) and replay.is_clear(before - after, replay.nodes):
            sizes = listing(f"{number} x {size}" for size, number in changed.sizes.items())
            action = f"give each node of {pool.name} {sizes}, which drains {count(int(replay.nodes[-1]), 'node')}"
            yield _Change(action, [changed], before.sum(), after.sum())


def _fewest(replay: _Replay, resource: str) -> int:
    """Return the fewest devices on each node with which pods wait no longer than today."""
    number = replay.pool.resources[resource]
    before = replay.waiting_for(resource, replay.nodes, number)
    while number and (replay.waiting_for(resource, replay.nodes, number - 1) <= before).all():
        number -= 1
    return number


def _grown(replay: _Replay, start: Mapping[str, int]) -> MigLayout | None:
    """Return a layout with at least these resources. The rest of the node goes to the sizes that save most waiting."""

    @functools.cache
    def waited(name: str, number: int) -> float:
        return float(replay.waiting_for(name, replay.nodes, number).sum())

    def gain_per_gpu(name: str) -> float:
        more = max(replay.asked[name])
        saved = waited(name, wanted[name]) - waited(name, wanted[name] + more)
        return saved / (more * replay.devices[name].gpus)

    wanted, layout = dict(start), None
    growing = sorted(replay.asked)
    while growing:
        name = max(growing, key=gain_per_gpu)
        larger = _layout(replay, wanted | {name: wanted[name] + 1}) if gain_per_gpu(name) else None
        if larger:
            wanted[name] += 1
            layout = larger
        else:
            growing.remove(name)
    return layout or replay.pool.mig


def _layout(replay: _Replay, wanted: Mapping[str, int]) -> MigLayout | None:
    """Return a layout that gives one node these resources, or None if they do not fit."""
    from ...model.hardware.fit import Fit  # the solver is slow to import, and seldom needed

    geometry, gpus = replay.pool.gpu.mig, replay.pool.gpus_per_node
    assert geometry
    sizes = {replay.devices[name].size: number for name, number in wanted.items()}
    demand = {profile: sizes[profile.name] for profile in geometry.profiles if sizes.get(profile.name)}
    sliced = gpus - sizes.get(WHOLE, 0)
    if not demand or sliced < math.ceil(Mix.of(demand).compute / geometry.compute):
        return None
    fit = Fit.of(geometry, demand, sliced)
    if fit.node_count > 1:
        return None
    mixes: list[Mix | None] = [mix for mix, number in fit.mixes.items() for _ in range(number)]
    # Spare GPUs stay whole only where the pool offers whole ones already, as any pod could take those.
    spare = None if WHOLE in sizes else mixes[0]
    return MigLayout((*mixes, *[spare] * (sliced - len(mixes)), *[None] * (gpus - sliced)))


def _checked_diff(usage: Usage, change: _Change) -> str:
    """Return the change as a diff, once the edited inventory has been seen to pass `check` and to mean just that."""
    cluster = usage.cluster
    edit = editing.Edit(cluster, change.pools)
    known = {(each.rule, each.pool) for each in fleet.load([cluster.path], cluster.products).findings}
    loaded = fleet.load([cluster.path], cluster.products, edit)
    if new := [each for each in loaded.findings if (each.rule, each.pool) not in known]:
        raise editing.CannotEdit(f"`check` would then report {new[0].rule}: {new[0].message}")
    wanted = {pool.name: (set(pool.nodes), pool.mig) for pool in (*cluster.pools, *change.pools)}
    if wanted != {pool.name: (set(pool.nodes), pool.mig) for pool in loaded.clusters[0].pools}:
        raise editing.CannotEdit("other pools share those lines of the inventory, so edit it by hand")
    return edit.diff()

"""Capacity before and after."""

from collections import Counter
from collections.abc import Iterable, Mapping

from ...model.cluster import Cluster, Pool
from ...text import hosts
from . import moves
from .changes import Shift
from .state import State

Figures = Counter[tuple[str, str]]
"""By measure and name."""


def shifts(before: State, after: State) -> tuple[Shift, ...]:
    return between(_figures(before.cluster), _figures(after.cluster) + _left_behind(before, after))


def total(clusters: Iterable[Iterable[Shift]]) -> tuple[Shift, ...]:
    before: Figures = Counter()
    after: Figures = Counter()
    for cluster in clusters:
        for shift in cluster:
            before[shift.measure, shift.name] += shift.before
            after[shift.measure, shift.name] += shift.after
    return between(before, after)


def _figures(cluster: Cluster | None) -> Figures:
    figures: Figures = Counter()
    for pool in cluster.pools if cluster else ():
        figures += _of_nodes(pool, pool.node_count, pool.resources)
    return figures


def _left_behind(before: State, after: State) -> Figures:
    """Return what nodes that leave every pool still offer: their layout stays, and their sharing ends."""
    figures: Figures = Counter()
    every = moves.between(before, after)
    maybe_moved = {move.old for move in every if not move.is_certain}
    for old, new, members, _ in every:
        pool = old and before.cluster and before.cluster.pool(old.name)
        if not (old and pool) or new or old in maybe_moved:
            continue
        if members == old.members or members.number:  # if a selector is narrowed, the number is unknown
            figures += _of_nodes(pool, members.number, pool.devices)
    return figures


def _of_nodes(pool: Pool, number: int | None, resources: Mapping[str, int]) -> Figures:
    nodes, scope = (1, f", each node of {pool.name}") if number is None else (number, "")
    devices = {("device", f"{pool.gpu.name} {size}{scope}"): n * nodes for size, n in pool.sizes.items()}
    return Counter(devices | {("resource", name + scope): n * nodes for name, n in resources.items()})


def between(before: Figures, after: Figures) -> tuple[Shift, ...]:
    keys = sorted({*before, *after}, key=lambda key: (key[0], hosts.natural(key[1])))
    return tuple(Shift(*key, before[key], after[key]) for key in keys if before[key] != after[key])

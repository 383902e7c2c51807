"""Capacity before and after."""

from collections import Counter
from collections.abc import Iterable

from ... import hosts
from ...model import Cluster
from .changes import Shift

Figures = Counter[tuple[str, str]]
"""By measure and name."""


def shifts(before: Cluster | None, after: Cluster | None) -> tuple[Shift, ...]:
    return _between(_figures(before), _figures(after))


def total(clusters: Iterable[Iterable[Shift]]) -> tuple[Shift, ...]:
    before: Figures = Counter()
    after: Figures = Counter()
    for cluster in clusters:
        for shift in cluster:
            before[shift.measure, shift.name] += shift.before
            after[shift.measure, shift.name] += shift.after
    return _between(before, after)


def _figures(cluster: Cluster | None) -> Figures:
    figures: Figures = Counter()
    for pool in cluster.pools if cluster else ():
        nodes, scope = (1, f", each node of {pool.name}") if pool.node_count is None else (pool.node_count, "")
        figures.update({("device", f"{pool.gpu.name} {size}{scope}"): n * nodes for size, n in pool.sizes.items()})
        figures.update({("resource", name + scope): n * nodes for name, n in pool.resources.items()})
    return figures


def _between(before: Figures, after: Figures) -> tuple[Shift, ...]:
    keys = sorted({*before, *after}, key=lambda key: (key[0], hosts.natural(key[1])))
    return tuple(Shift(*key, before[key], after[key]) for key in keys if before[key] != after[key])

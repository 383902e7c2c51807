"""Capacity before and after."""

import itertools
from collections import Counter
from collections.abc import Iterable

from ...analysis.offers import Catalogue
from ...analysis.simulate import Forecast
from ...core.desired import Desired, Pool
from ...core.kube.nodes import Node
from ...model.cluster import Cluster
from ...text import hosts
from .changes import Shift
from .nodes import Transition

_Figures = Counter[tuple[str, str]]
"""By measure and name."""


def of_cluster(desired: Desired, forecast: Forecast, catalogue: Catalogue) -> tuple[Shift, ...]:
    """Return how the offer of all nodes in service changes, whether or not they are in a pool."""
    before, after = _Figures(), _Figures()
    for name in forecast.before.keys() - desired.out_of_service:
        pool = desired.pool_of(forecast.before[name])
        before += _of_node(forecast.before[name], pool, catalogue)
        after += _of_node(forecast.after[name], pool, catalogue)
    return _between(before, after)


def of_inventory(transition: Transition) -> tuple[Shift, ...]:
    """Return how the pools' offer changes. Nodes that leave every pool go on counting."""
    after = _of_pools(transition.after.cluster) + _left_behind(transition)
    return _between(_of_pools(transition.before.cluster), after)


def total(clusters: Iterable[Iterable[Shift]]) -> tuple[Shift, ...]:
    before, after = _Figures(), _Figures()
    for shift in itertools.chain(*clusters):
        before[shift.measure, shift.name] += shift.before
        after[shift.measure, shift.name] += shift.after
    return _between(before, after)


def _of_pools(cluster: Cluster | None) -> _Figures:
    figures = _Figures()
    for pool in cluster.pools if cluster else ():
        each = Counter({("resource", name): number for name, number in pool.resources.items()})
        each.update({("device", f"{pool.gpu.name} {size}"): number for size, number in pool.sizes.items()})
        figures += _times(each, pool.node_count, pool.name)
    return figures


def _left_behind(transition: Transition) -> _Figures:
    """Return what the nodes that leave every pool are forecast to offer."""
    figures = _Figures()
    maybe_moved = {move.old for move in transition.moves.values() if not move.is_certain}
    for name, move in transition.moves.items():
        if move.new or not move.old or move.old in maybe_moved:
            continue
        # If a selector is narrowed, the number is unknown.
        if move.members.number or move.members == transition.before.members(move.old):
            each = _of_node(transition.forecast.after[name], move.old, transition.catalogue)
            figures += _times(each, move.members.number, move.old.name)
    return figures


def _of_node(node: Node, pool: Pool | None, catalogue: Catalogue) -> _Figures:
    figures = _Figures()
    for resource, device in catalogue.devices(node, pool).items():
        figures["resource", resource] = node.resources[resource]
        figures["device", f"{device.model} {device.size}"] += node.resources[resource] // device.replicas
    return figures


def _times(each: _Figures, nodes: int | None, pool: str) -> _Figures:
    """Return the figures of so many nodes of a pool, or those of each if their number is unknown."""
    if nodes is None:
        return Counter({(measure, f"{name}, each node of {pool}"): number for (measure, name), number in each.items()})
    return Counter({key: number * nodes for key, number in each.items()})


def _between(before: _Figures, after: _Figures) -> tuple[Shift, ...]:
    keys = sorted({*before, *after}, key=lambda key: (key[0], hosts.natural(key[1])))
    return tuple(Shift(*key, before[key], after[key]) for key in keys if before[key] != after[key])

"""Capacity before and after."""

from collections import Counter
from collections.abc import Iterable, Mapping

from ...analysis.offers import Catalogue
from ...analysis.simulate import Forecast
from ...core.desired import Desired
from ...core.kube.nodes import Node
from ...model.capacity import Capacity, LikeNodes
from ...model.cluster import Cluster
from ...text import hosts
from .changes import Shift
from .nodes import Transition

_Figures = Counter[tuple[str, str]]
"""By measure and name."""


def of_cluster(desired: Desired, forecast: Forecast, catalogue: Catalogue) -> tuple[Shift, ...]:
    """Return how the offer of all nodes in service changes, whether or not they are in a pool."""
    pools = {
        name: desired.pool_of(node) for name, node in forecast.before.items() if name not in desired.out_of_service
    }

    def figures(nodes: Mapping[str, Node]) -> _Figures:
        return _figures(catalogue.offered_by(nodes[name], pool) for name, pool in pools.items())

    return _between(figures(forecast.before), figures(forecast.after))


def of_inventory(transition: Transition) -> tuple[Shift, ...]:
    """Return how the pools' offer changes. Nodes that leave every pool go on counting."""
    after = _of_pools(transition.after.cluster) + _left_behind(transition)
    return _between(_of_pools(transition.before.cluster), after)


def total(clusters: Iterable[Iterable[Shift]]) -> tuple[Shift, ...]:
    before: _Figures = Counter()
    after: _Figures = Counter()
    for cluster in clusters:
        for shift in cluster:
            before[shift.measure, shift.name] += shift.before
            after[shift.measure, shift.name] += shift.after
    return _between(before, after)


def _of_pools(cluster: Cluster | None) -> _Figures:
    figures: _Figures = Counter()
    for pool in cluster.pools if cluster else ():
        figures += _of_members(pool.name, LikeNodes.of(pool, 1), pool.node_count)
    return figures


def _left_behind(transition: Transition) -> _Figures:
    """Return what the nodes that leave every pool are forecast to offer."""
    figures: _Figures = Counter()
    maybe_moved = {move.old for move in transition.moves.values() if not move.is_certain}
    for name, move in transition.moves.items():
        if move.new or not move.old or move.old in maybe_moved:
            continue
        # If a selector is narrowed, the number is unknown.
        if move.members.number or move.members == transition.before.members(move.old):
            each = transition.catalogue.offered_by(transition.forecast.after[name], move.old)
            figures += _of_members(move.old.name, each, move.members.number)
    return figures


def _of_members(pool: str, each: LikeNodes, number: int | None) -> _Figures:
    """Return the figures of some nodes of a pool, or those of one node if their number is unknown."""
    if number is None:
        return _figures([each], f", each node of {pool}")
    return _figures([each._replace(number=number)])


def _figures(groups: Iterable[LikeNodes], scope: str = "") -> _Figures:
    summed = Capacity.summed(groups)
    devices = {("device", f"{gpu} {size}{scope}"): number for (gpu, size), number in summed.devices.items()}
    return Counter(devices | {("resource", name + scope): number for name, number in summed.resources.items()})


def _between(before: _Figures, after: _Figures) -> tuple[Shift, ...]:
    keys = sorted({*before, *after}, key=lambda key: (key[0], hosts.natural(key[1])))
    return tuple(Shift(*key, before[key], after[key]) for key in keys if before[key] != after[key])

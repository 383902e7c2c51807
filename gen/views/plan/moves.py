"""Follows nodes from the pool that they were in to the pool that they will be in."""

import itertools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ...core.desired import Pool
from ...core.kube import names
from .changes import Members, grouped
from .state import State

Departures = Mapping[str, Sequence[Pool]]
"""By node name: the pools, in any inventory, that lose a node of that name in this plan."""


class Move(NamedTuple):
    """Nodes with the same pool before, and the same pool after. The two may be one pool."""

    old: Pool | None
    new: Pool | None
    members: Members
    is_certain: bool = True
    """False where it depends on labels that only the cluster knows."""
    is_from_elsewhere: bool = False
    """The old pool is another inventory's. Two clusters may each have a node of one name, so that is never certain."""

    @property
    def is_within_pool(self) -> bool:
        return bool(self.old and self.new and self.old.name == self.new.name)


def between(before: State, after: State, departures: Departures) -> list[Move]:
    """Return the nodes grouped by their pool before and after, with the moves that only a cluster could rule out."""
    moves = [*_of_listed_nodes(before, after), *_of_selected_nodes(before, after), *_of_sets(before, after)]
    moves = _with_restated_pools(before, after, moves)
    leaving = [(move.old, move.members) for move in moves if move.old and not move.new]
    joining = [(move.new, move.members) for move in moves if move.new and not move.old]
    certain = {(move.old, move.new) for move in moves}
    for (old, left), (new, joined) in itertools.product(leaving, joining):
        if (old, new) not in certain and _may_share_nodes(old, new):
            members = next((each for each in (left, joined) if each.names), Members())
            moves.append(Move(old, new, members, is_certain=False))
    return [*moves, *_from_elsewhere(before, after, departures)]


def renames(before: Mapping[str, State], after: Mapping[str, State]) -> dict[str, str]:
    """Return the earlier name of each renamed inventory.

    A new inventory is a renamed one if it has nodes of exactly one deleted inventory, and no other new one has.
    """
    deleted = [name for name in before if name not in after]
    added = [name for name in after if not before[name].files]
    pairs = [(new, old) for new, old in itertools.product(added, deleted) if _share_nodes(before[old], after[new])]
    matches = Counter(itertools.chain.from_iterable(pairs))
    return {new: old for new, old in pairs if matches[new] == matches[old] == 1}


def departures(before: Mapping[str, State], after: Mapping[str, State]) -> Departures:
    """Return the pools that nodes leave along with their inventory. Each is named for its cluster."""
    found: dict[str, list[Pool]] = {}
    for cluster, state in before.items():
        staying = after.get(cluster, State()).listed_nodes
        for pool in state.pools.values():
            named = replace(pool, name=f"{pool.name} of {cluster}")
            for node in (node for node in pool.nodes if node not in staying):
                found.setdefault(node, []).append(named)
    return found


def _share_nodes(before: State, after: State) -> bool:
    for move in between(before, after, {}):
        if move.old and move.new and move.old.gpu == move.new.gpu and (move.is_certain or move.is_within_pool):
            return True
    return False


def is_restated(old: Pool, new: Pool) -> bool:
    """Return whether a pool only says in another way who its nodes are, so that they are taken to stay the same.

    It does so between a selector and MachineSets, and where the agent comes or goes, which sets the pool's label.
    """
    if old.gpu != new.gpu or old.selector == new.selector:
        return False
    changes_level = (names.POOL_LABEL in old.labels) != (names.POOL_LABEL in new.labels)
    return changes_level or bool((old.selector and new.machine_sets) or (old.machine_sets and new.selector))


def _with_restated_pools(before: State, after: State, moves: list[Move]) -> list[Move]:
    for old in before.pools.values():
        new = after.pools.get(old.name)
        if new and is_restated(old, new):
            moves = [move for move in moves if (move.old, move.new) not in ((old, None), (None, new), (old, new))]
            moves.append(Move(old, new, after.members(new)))
    return moves


def _of_listed_nodes(before: State, after: State) -> Iterator[Move]:
    old, new = before.listed_nodes, after.listed_nodes
    untouched = {node for pool in after.pools.values() for node in pool.out_of_service}
    in_service = (node for node in {**new, **old} if node not in untouched)
    by_pools = grouped(in_service, lambda node: (old.get(node), new.get(node)))
    return (Move(*pools, Members.named(nodes)) for pools, nodes in by_pools.items())


def _from_elsewhere(before: State, after: State, departures: Departures) -> Iterator[Move]:
    """Yield the moves of joining nodes whose names leave another inventory."""
    by_pools: dict[tuple[Pool, Pool], list[str]] = {}
    for node, new in after.listed_nodes.items():
        if node in before.listed_nodes or node in new.out_of_service:
            continue
        for old in departures.get(node, ()):
            if old.gpu == new.gpu:
                by_pools.setdefault((old, new), []).append(node)
    for pools, nodes in by_pools.items():
        yield Move(*pools, Members.named(nodes), is_certain=False, is_from_elsewhere=True)


def _of_selected_nodes(before: State, after: State) -> Iterator[Move]:
    olds, news = ([pool for pool in side.pools.values() if pool.selector] for side in (before, after))
    for new in news:
        if not any(_covers(old, new) for old in olds):
            is_wider = any(_covers(new, old) for old in olds)
            yield Move(None, new, Members() if is_wider else after.members(new))
    for old in olds:
        for new in news:
            if _covers(old, new):
                yield Move(old, new, after.members(new))
            elif _covers(new, old):
                yield Move(old, new, before.members(old))
        if not any(_covers(new, old) for new in news):
            is_narrower = any(_covers(old, new) for new in news)
            yield Move(old, None, Members() if is_narrower else before.members(old))


def _of_sets(before: State, after: State) -> Iterator[Move]:
    old, new = ({name: pool for pool in side.pools.values() for name in pool.machine_sets} for side in (before, after))
    for pools, sets in grouped(new | old, lambda name: (old.get(name), new.get(name))).items():
        sides = ((after, pools[1]), (before, pools[0]))
        whole = (side.members(pool) for side, pool in sides if pool and len(pool.machine_sets) == len(sets))
        yield Move(*pools, next(whole, Members()))


def _covers(wide: Pool, narrow: Pool) -> bool:
    """Return whether one selector picks every node that the other does."""
    return wide.selector.items() <= narrow.selector.items()


def _may_share_nodes(old: Pool, new: Pool) -> bool:
    """Return whether a node that seems to leave one pool could be a node that seems to join the other."""
    contradict = any(new.selector.get(key, value) != value for key, value in old.selector.items())
    is_unknown = old.selector or new.selector or old.is_listed != new.is_listed
    return bool(is_unknown) and old.gpu == new.gpu and not contradict

"""Follows nodes from the pool that they were in to the pool that they will be in."""

import itertools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ...core.kube.disruption import Change, Setup
from ...core.vendors.switches import Operator, changed
from .changes import Members
from .state import PoolState, State


class Move(NamedTuple):
    """Nodes with the same pool before, and the same pool after. The two may be one pool."""

    old: PoolState | None
    new: PoolState | None
    members: Members
    is_certain: bool = True
    """False where it depends on labels that only the cluster knows."""

    @property
    def disruption(self) -> Change:
        # Assume that a joining node has whole GPUs. A node that leaves every pool keeps its layout.
        before = self.old.setup if self.old else Setup()
        after = self.new.setup if self.new else Setup(layout=before.layout)
        if self.old and self.new:
            if before.layout in self.new.aliases and self.old.devices == self.new.devices:
                before = before._replace(layout=after.layout)
            if after.mps and before.mps in self.new.aliases and self.old.resources == self.new.resources:
                before = before._replace(mps=after.mps)
        unknown = {(key, "unknown") for key in self._removed_switches()}
        return Change(
            None if before.layout == after.layout else after.layout or "",
            None if before.mps == after.mps else after.mps or "",
            tuple(sorted(taint for taint in after.taints - before.taints if taint.evicts)),
            changed(before.switches | unknown, after.switches),
        )

    def _removed_switches(self) -> list[str]:
        """Return the labels that an operator acts on, and that `remove` now takes off whatever their value."""
        if not self.new:
            return []
        known = (*self.old.labels, *self.old.removed_labels) if self.old else ()
        return [key for key in self.new.removed_labels if key not in known and Operator(self.new.vendor).acts_on(key)]


def between(before: State, after: State) -> list[Move]:
    """Return the nodes grouped by their pool before and after, with the moves that only a cluster could rule out."""
    moves = [*_of_listed_nodes(before, after), *_of_selected_nodes(before, after), *_of_sets(before, after)]
    moves = _with_restated_pools(before, after, moves)
    leaving = [(move.old, move.members) for move in moves if move.old and not move.new]
    joining = [(move.new, move.members) for move in moves if move.new and not move.old]
    certain = {(move.old, move.new) for move in moves}
    for (old, left), (new, joined) in itertools.product(leaving, joining):
        if (old, new) not in certain and _may_share_nodes(old, new):
            moves.append(
                Move(old, new, left if left.names else joined if joined.names else Members(), is_certain=False)
            )
    return moves


def renames(before: Mapping[str, State], after: Mapping[str, State]) -> dict[str, str]:
    """Return the earlier name of each renamed inventory.

    A new inventory is a renamed one if it has nodes of exactly one deleted inventory, and no other new one has.
    """
    deleted = [name for name in before if name not in after]
    added = [name for name in after if not before[name].files]
    pairs = [(new, old) for new, old in itertools.product(added, deleted) if _share_nodes(before[old], after[new])]
    matches = Counter(itertools.chain.from_iterable(pairs))
    return {new: old for new, old in pairs if matches[new] == matches[old] == 1}


def departures(before: Mapping[str, State], after: Mapping[str, State]) -> dict[str, list[PoolState]]:
    """Return the pools that nodes leave along with their inventory, by node name. Each is named for its cluster."""
    found: dict[str, list[PoolState]] = {}
    for cluster, state in before.items():
        staying = after.get(cluster, State()).listed_nodes
        for pool in state.pools.values():
            named = replace(pool, name=f"{pool.name} of {cluster}")
            for node in (node for node in pool.nodes if node not in staying):
                found.setdefault(node, []).append(named)
    return found


def _share_nodes(before: State, after: State) -> bool:
    for old, new, _, is_certain in between(before, after):
        if old and new and old.gpu == new.gpu and (is_certain or old.name == new.name):
            return True
    return False


def is_restated(old: PoolState, new: PoolState) -> bool:
    """Return whether a pool goes from a selector to MachineSets, or back. Its nodes are taken to stay the same."""
    return old.gpu == new.gpu and bool((old.selector and new.machine_sets) or (old.machine_sets and new.selector))


def _with_restated_pools(before: State, after: State, moves: list[Move]) -> list[Move]:
    for old in before.pools.values():
        if (new := after.pools.get(old.name)) and is_restated(old, new):
            moves = [move for move in moves if (move.old, move.new) not in ((old, None), (None, new))]
            moves.append(Move(old, new, new.members))
    return moves


def _of_listed_nodes(before: State, after: State) -> Iterator[Move]:
    old, new = before.listed_nodes, after.listed_nodes
    untouched = {node for pool in after.pools.values() for node in pool.out_of_service}
    by_pools: dict[tuple[PoolState | None, PoolState | None], list[str]] = {}
    for node in (node for node in new | old if node not in untouched):
        origin = old.get(node) or _pool_elsewhere(before.departures.get(node, ()), new[node])
        by_pools.setdefault((origin, new.get(node)), []).append(node)
    return (Move(*pools, Members.named(nodes)) for pools, nodes in by_pools.items())


def _pool_elsewhere(candidates: Sequence[PoolState], new: PoolState) -> PoolState | None:
    """Return the pool of another inventory that a joining node comes from, if only that reveals a drain.

    Two clusters may each have a node of one name, so a namesake never spares a node its drain.
    """
    if Move(None, new, new.members).disruption:
        return None
    return next((old for old in candidates if old.gpu == new.gpu and Move(old, new, new.members).disruption), None)


def _of_selected_nodes(before: State, after: State) -> Iterator[Move]:
    olds, news = ([pool for pool in side.pools.values() if pool.selector] for side in (before, after))
    for new in news:
        if not any(_covers(old, new) for old in olds):
            is_wider = any(_covers(new, old) for old in olds)
            yield Move(None, new, Members() if is_wider else new.members)
    for old in olds:
        for new in news:
            if _covers(old, new):
                yield Move(old, new, new.members)
            elif _covers(new, old):
                yield Move(old, new, old.members)
        if not any(_covers(new, old) for new in news):
            is_narrower = any(_covers(old, new) for new in news)
            yield Move(old, None, Members() if is_narrower else old.members)


def _of_sets(before: State, after: State) -> Iterator[Move]:
    old, new = ({name: pool for pool in side.pools.values() for name in pool.machine_sets} for side in (before, after))
    by_pools: dict[tuple[PoolState | None, PoolState | None], list[str]] = {}
    for name in new | old:
        by_pools.setdefault((old.get(name), new.get(name)), []).append(name)
    for pools, sets in by_pools.items():
        whole = (pool.members for pool in reversed(pools) if pool and len(pool.machine_sets) == len(sets))
        yield Move(*pools, next(whole, Members()))


def _covers(wide: PoolState, narrow: PoolState) -> bool:
    """Return whether one selector picks every node that the other does."""
    return wide.selector.items() <= narrow.selector.items()


def _may_share_nodes(old: PoolState, new: PoolState) -> bool:
    """Return whether a node that seems to leave one pool could be a node that seems to join the other."""
    contradict = any(new.selector.get(key, value) != value for key, value in old.selector.items())
    is_unknown = old.selector or new.selector or old.is_listed != new.is_listed
    return bool(is_unknown) and old.gpu == new.gpu and not contradict

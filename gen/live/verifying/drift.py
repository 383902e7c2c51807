"""Which node is in which pool, and how findings about like nodes become one."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from ...findings import Finding
from ...model import Cluster, Pool
from ...source import Position
from ...wording import count
from ..snapshot import Snapshot
from ..wording import node_names

SYNC = "sync the cluster's Application; if that has been done, read the log of the agent's Job"


class Drift(NamedTuple):
    """A finding about one node that does not name it yet, so that like nodes give equal ones."""

    rule: str
    position: Position
    message: str
    help: str


class Roster(NamedTuple):
    members: Mapping[str, list[str]]
    """Node names by pool, listed or selected."""
    pools: Mapping[str, list[Pool]]
    """By node name. More than one is a mistake."""

    @classmethod
    def of(cls, cluster: Cluster, snapshot: Snapshot) -> Roster:
        members: dict[str, list[str]] = {}
        pools: dict[str, list[Pool]] = {}
        for pool in cluster.pools:
            selected = [name for name, node in snapshot.nodes.items() if pool.selector and node.matches(pool.selector)]
            members[pool.name] = [*pool.nodes, *selected]
            for name in members[pool.name]:
                pools.setdefault(name, []).append(pool)
        return cls(members, pools)


def grouped(drifts: Iterable[tuple[str, Drift]], pool: Pool | None = None) -> Iterator[Finding]:
    nodes: dict[Drift, list[str]] = {}
    for name, drift in drifts:
        nodes.setdefault(drift, []).append(name)
    for (rule, position, message, cure), names in nodes.items():
        subject = node_names(names) + (f" ({count(len(names), 'node')})" if len(names) > 1 else "")
        yield Finding(rule, position, f"{subject}: {message}", cure, pool=pool.name if pool else None)


def layout_key(pool: Pool) -> Position:
    """The line that says how the pool's GPUs are divided."""
    return pool.source["mig" if pool.mig else "partition" if pool.partition else "gpusPerNode"].key

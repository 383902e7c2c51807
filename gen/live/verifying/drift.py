"""Makes one finding of those about like nodes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ...core.desired import Desired
from ...findings import Finding
from ...model import Pool
from ...source import Position
from ...wording import count
from ..dump import Dump
from ..wording import node_names

SYNC = "sync the cluster's Application; if that has been done, read the log of the agent's Job"


class Drift(NamedTuple):
    """A finding about one node that does not name it yet, so that like nodes give equal ones."""

    rule: str
    position: Position
    message: str
    help: str


def members(desired: Desired, dump: Dump) -> dict[str, list[str]]:
    """Return the names of each pool's nodes. One that is listed need not exist."""
    found = {pool.name: list(pool.nodes) for pool in desired.pools}
    for node in dump.nodes.values():
        for pool in desired.pools_with(node):
            found[pool.name] += [node.name] if pool.selector else []
    return found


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

"""Helps to report drift: finds each pool's nodes, and merges equal findings about several nodes."""

from collections.abc import Iterable, Iterator

from ...core.desired import Desired
from ...findings import Finding
from ...model import Pool
from ...source import Position
from ...wording import count
from ..dump import Dump
from ..wording import node_names

SYNC = "sync the cluster's Application; if that has been done, read the log of the agent's Job"


def members(desired: Desired, dump: Dump) -> dict[str, list[str]]:
    """Return the names of each pool's nodes in service. One that is listed need not exist."""
    found = {pool.name: list(pool.nodes) for pool in desired.pools}
    for node in dump.nodes.values():
        for pool in desired.pools_with(node):
            found[pool.name] += [] if pool.is_listed else [node.name]
    return {pool: [name for name in names if name not in desired.out_of_service] for pool, names in found.items()}


def grouped(drifts: Iterable[tuple[str, Finding]], pool: Pool | None = None) -> Iterator[Finding]:
    """Merge equal findings, each given with its node, and put the nodes' names before the message."""
    nodes: dict[Finding, list[str]] = {}
    for name, drift in drifts:
        nodes.setdefault(drift, []).append(name)
    for drift, names in nodes.items():
        subject = node_names(names) + (f" ({count(len(names), 'node')})" if len(names) > 1 else "")
        yield drift._replace(message=f"{subject}: {drift.message}", pool=pool.name if pool else None)


def layout_key(pool: Pool) -> Position:
    """Return the position of the key that says how the pool's GPUs are divided."""
    if pool.mig:
        return pool.source["mig"].key
    return pool.source["partition" if pool.partition else "gpusPerNode"].key

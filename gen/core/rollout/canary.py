"""The canary: a pool's first nodes take a change, and the rest wait until it has soaked.

Each node that finishes ahead of others carries a record until its pool has no drain left.
"""

import contextlib
from datetime import datetime, timedelta

from .. import names
from ..context import Context
from ..desired import Pool
from ..node_records import Canary
from ..nodes import Node
from ..reasons import Reason, by_number, some


def ahead(context: Context, pool: Pool) -> list[Node]:
    """Return the nodes that have got the pool's present setup in this rollout, as canaries or not."""
    setup, changing = _setup(pool), context.changing[pool]
    return [n for n in context.members[pool] if n.canary and n.canary.setup == setup and n.name not in changing]


def finished(context: Context, pool: Pool) -> list[Node]:
    """Return the pool's canaries that have its present setup."""
    return [node for node in ahead(context, pool) if node.canary and node.canary.soaks]


def record_for(context: Context, node: Node) -> Canary | None:
    """Return the record of a node that finishes its rollout now, if others of its pool are still to come."""
    pool = context.targets[node.name].pool
    if not (pool and len(context.changing[pool]) > 1):
        return None
    return Canary(_setup(pool), context.now, soaks=_lacking(context, pool) > 0)


def room(context: Context, pool: Pool) -> int | None:
    """Return how many more canaries may start. None if all have finished or the pool needs none."""
    lacking = _lacking(context, pool)
    if lacking <= 0:
        return None
    started = sum(1 for node in context.changing[pool].values() if node.rollout)
    return max(0, lacking - started)


def surplus(context: Context, pool: Pool) -> set[str]:
    """Return the nodes in a rollout beyond the canaries that the pool lacks, as after a second commit.

    Those that end MPS for a new strategy are left out, as no canary can finish before all of them have.
    """
    lacking = _lacking(context, pool)
    changing = context.changing[pool].items()
    records = {name: node.rollout for name, node in changing if node.rollout and name not in context.ending_mps}
    furthest_first = sorted(records, key=lambda name: (records[name].is_unchanged, records[name].since, name))
    return set(furthest_first[lacking:]) if lacking > 0 else set()


def soaking_since(context: Context, pool: Pool) -> datetime | None:
    """Return when the pool's last canary finished, if the rest still have to wait."""
    times = [node.canary.at for node in finished(context, pool) if node.canary] if pool.rollout.canary_nodes else []
    if not times or len(times) < pool.rollout.canary_nodes:
        return None
    if pool.rollout.soak is not None:
        return max(times) if context.seconds_since(max(times)) < pool.rollout.soak else None
    with contextlib.suppress(ValueError, TypeError):  # a time that is absent or mistyped ends no soak
        if datetime.fromisoformat(context.brakes.annotations.get(names.RESUMED_ANNOTATION, "")) >= max(times):
            return None
    return max(times)


def soak_end(context: Context, pool: Pool) -> datetime | None:
    """Return when the pool's soak ends, if it is in a timed one."""
    since, seconds = soaking_since(context, pool), pool.rollout.soak
    return since + timedelta(seconds=seconds) if since and seconds is not None else None


def soak(context: Context, pool: Pool) -> Reason | None:
    """Return the reason for the rest of the pool to wait, while its canaries soak."""
    if not soaking_since(context, pool):
        return None
    nodes, end = [node.name for node in finished(context, pool)], soak_end(context, pool)
    subject = f"{by_number(nodes, 'canary', 'canaries')} {some(nodes)}"
    until = f"{end:%Y-%m-%d %H:%M %Z}" if end else "`gpugen resume`"
    return Reason("Soaking", f"waiting for the {subject} to soak, until {until}")


def _lacking(context: Context, pool: Pool) -> int:
    """Return how many canaries have yet to finish. Nodes that only join a pool that is already set up need none."""
    if not pool.rollout.canary_nodes:
        return 0
    if done := finished(context, pool):
        return pool.rollout.canary_nodes - len(done)
    earlier = (n for n in context.members[pool] if n.labels.get(names.POOL_LABEL) == pool.name and not n.rollout)
    are_changing = [node.name in context.changing[pool] for node in earlier]
    return 0 if are_changing and not any(are_changing) else pool.rollout.canary_nodes


def _setup(pool: Pool) -> str:
    """Return the pool's setup as a canary's record stores it."""
    layout, mps, taints = pool.setup
    return ",".join([layout or "", mps or "", *sorted(str(taint) for taint in taints if taint.evicts)])

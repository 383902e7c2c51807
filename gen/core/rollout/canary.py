"""The canary: a pool's first nodes take a change, and the rest wait until it has soaked.

Each node that finishes ahead of others carries a record until its pool has no drain left. For as long, the ConfigMap
`gpugen-state` has the pool's trial, as the canaries' Nodes may be deleted before then. A deleted canary's record is
copied to a node that still waits, as that trial is lost if the pool is renamed or the agent moves.
"""

from collections.abc import Container, Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from typing import NamedTuple

from ..context import Context
from ..desired import Pool
from ..kube import names, records
from ..kube.actions import AdvanceNode
from ..kube.documents import Json, dig
from ..kube.nodes import Node
from ..kube.reasons import Reason, by_number, some
from ..kube.records import Canary

_TRIALS = "canaries.json"
_CLOCK_SKEW = timedelta(minutes=1)


class _Trial(NamedTuple):
    """That a pool's rollout has to begin with canaries, and which of them have finished."""

    setup: str
    finished: dict[str, datetime]

    @classmethod
    def from_json(cls, record: Json) -> "_Trial":
        return cls(record["setup"], {name: records.moment(at) for name, at in record["finished"].items()})

    def to_json(self) -> Json:
        times = {name: at.isoformat(timespec="seconds") for name, at in self.finished.items()}
        return {"setup": self.setup, "finished": times}


def note(context: Context, state: Json) -> None:
    """Write the trials that are under way into `gpugen-state`, and remove a time of `resume` that is yet to come.

    Such a time would otherwise end a soak when it came.
    """
    trials = {}
    for pool in context.desired.pools:
        done = finished(context, pool)
        if context.changing[pool] and pool.rollout.canary_nodes and (done or _lacking(context, pool)):
            trials[pool.name] = _Trial(_setup(pool), done).to_json()
    if trials or "data" in state:
        records.write(state.setdefault("data", {}), _TRIALS, {"pools": trials})
    resumed = _resumed(context)
    if resumed and resumed > context.now + _CLOCK_SKEW:
        del state["metadata"]["annotations"][names.RESUMED_ANNOTATION]


def ahead(context: Context, pool: Pool) -> list[Node]:
    """Return the nodes that have got the pool's present setup in this rollout, as canaries or not."""
    setup, changing = _setup(pool), context.changing[pool]
    return [n for n in context.members[pool] if n.canary and n.canary.setup == setup and n.name not in changing]


def finished(context: Context, pool: Pool) -> dict[str, datetime]:
    """Return when each of the pool's canaries got its present setup, whether or not the node still exists."""
    trial = _stored_trial(context, pool)
    stored = trial.finished if trial and trial.setup == _setup(pool) else {}
    own = {node.name: node.canary.at for node in ahead(context, pool) if node.canary and node.canary.soaks}
    return stored | _copied(context, pool) | own


def copies(context: Context, edited: Container[str]) -> Iterator[AdvanceNode]:
    """Yield the writes that copy each deleted canary's record to a waiting node. The `edited` ones are left out."""
    if context.snapshot.denials:  # a copy is not worth blocking further nodes for
        return
    for pool in context.desired.pools:
        done = finished(context, pool)
        uncopied = sorted(done.keys() - context.snapshot.nodes.keys() - _copied(context, pool).keys())
        waiting = [node for node in context.changing[pool].values() if not (node.rollout or node.name in edited)]
        free = [node for node in waiting if not (node.canary and node.canary.setup == _setup(pool))]
        for name, node in zip(uncopied, free, strict=False):
            record = Canary(_setup(pool), done[name], soaks=False, deleted=name)
            yield AdvanceNode(node, replace(node, canary=record))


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
    started = {name: node.rollout for name, node in changing if node.rollout and name not in context.ending_mps}
    furthest_first = sorted(started, key=lambda name: (started[name].is_unchanged, started[name].since, name))
    return set(furthest_first[lacking:]) if lacking > 0 else set()


def soaking_since(context: Context, pool: Pool) -> datetime | None:
    """Return when the pool's last canary finished, if the rest still have to wait."""
    times = finished(context, pool).values()
    if not pool.rollout.canary_nodes or len(times) < pool.rollout.canary_nodes:
        return None
    since = max(times)
    if pool.rollout.soak is not None:
        return since if context.seconds_since(since) < pool.rollout.soak else None
    resumed = _resumed(context)
    # `resume` stores the canary's own time, which counts even if this clock is behind.
    return None if resumed and since <= resumed <= max(since, context.now) else since


def soak_end(context: Context, pool: Pool) -> datetime | None:
    """Return when the pool's soak ends, if it is in a timed one."""
    since, seconds = soaking_since(context, pool), pool.rollout.soak
    return since + timedelta(seconds=seconds) if since and seconds is not None else None


def soak(context: Context, pool: Pool) -> Reason | None:
    """Return the reason for the rest of the pool to wait, while its canaries soak."""
    if not soaking_since(context, pool):
        return None
    nodes, end = list(finished(context, pool)), soak_end(context, pool)
    subject = f"{by_number(nodes, 'canary', 'canaries')} {some(nodes)}"
    until = f"{end:%Y-%m-%d %H:%M %Z}" if end else "`gpugen resume`"
    return Reason("Soaking", f"waiting for the {subject} to soak, until {until}")


def _lacking(context: Context, pool: Pool) -> int:
    """Return how many canaries have yet to finish. Nodes that only join a pool that is already set up need none."""
    if not pool.rollout.canary_nodes:
        return 0
    done = finished(context, pool)
    if done or _stored_trial(context, pool):  # nodes that have joined without a drain since it began prove nothing
        return pool.rollout.canary_nodes - len(done.keys() - context.desired.out_of_service)
    labelled = [node for node in context.members[pool] if node.labels.get(names.POOL_LABEL) == pool.name]
    in_use = {node.name for node in labelled if not node.rollout}
    is_set_up = in_use and in_use.isdisjoint(context.changing[pool])
    return 0 if is_set_up else pool.rollout.canary_nodes


def _copied(context: Context, pool: Pool) -> dict[str, datetime]:
    """Return when each deleted canary finished, as the copies on waiting nodes have it."""
    found = (node.canary for node in context.changing[pool].values() if node.canary)
    return {record.deleted: record.at for record in found if record.deleted and record.setup == _setup(pool)}


def _stored_trial(context: Context, pool: Pool) -> _Trial | None:
    def convert(record: Json) -> _Trial | None:
        return _Trial.from_json(record["pools"][pool.name]) if pool.name in record["pools"] else None

    data = dig(context.snapshot.objects.get(context.desired.state), "data") or {}
    return records.parse(data, _TRIALS, names.STATE, convert)


def _resumed(context: Context) -> datetime | None:
    """Return up to when `gpugen resume` has ended soaks. A time that is mistyped ends none."""
    annotations = dig(context.snapshot.objects.get(context.desired.state), "metadata", "annotations") or {}
    try:
        return records.moment(annotations.get(names.RESUMED_ANNOTATION, ""))
    except ValueError:
        return None


def _setup(pool: Pool) -> str:
    """Return the pool's setup as a canary's record stores it."""
    setup = pool.setup
    evicting = sorted(str(taint) for taint in setup.taints if taint.evicts)
    switches = sorted(f"{key}={value}" for key, value in setup.switches)
    driver = [setup.driver.name] if setup.driver else []
    return ",".join([setup.layout or "", setup.mps or "", *evicting, *switches, *driver])

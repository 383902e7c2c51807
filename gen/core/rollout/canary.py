"""The canaries: a pool's first nodes take a change, and the rest wait until it has soaked.

A node that finishes ahead of others carries a `Canary` record until its pool has no drain left. `Trial` works out all
else from those records. An autoscaler may delete a canary in mid-soak, so its record has two backups: `note` keeps
one in `gpugen-state` under the pool's name, and once the Node is gone `copies` puts one on a node that still waits.
"""

from collections.abc import Container, Iterator
from dataclasses import replace
from datetime import datetime, timedelta

from ..context import Context
from ..desired import Pool
from ..kube import names, records
from ..kube.actions import AdvanceNode
from ..kube.documents import Json, dig
from ..kube.reasons import Reason, by_number, some
from ..kube.records import Canary
from ..vendors import is_mps
from ..vendors.switches import Operator

_STORED = "canaries.json"
_CLOCK_SKEW = timedelta(minutes=1)


class Trial:
    """How far the canaries of one pool have come with its present setup."""

    def __init__(self, context: Context, pool: Pool) -> None:
        self._context, self._pool = context, pool
        self._setup, self._changing = _setup(pool), context.changing[pool]
        marked = {node.name: node.canary for node in context.members[pool] if node.canary}
        self.carried = {name: record for name, record in marked.items() if record.setup == self._setup}
        """The record of this setup that each node carries: its own, or a copy of a deleted canary's."""
        self.ahead = self.carried.keys() - self._changing.keys()
        """The nodes that have got the setup in this rollout, as canaries or not."""

        stored = _stored(context, pool)
        copied = {record.deleted: record for record in self.carried.values() if record.deleted}
        noted = {name: record for name, record in (stored or {}).items() if record.setup == self._setup}
        own = {name: record for name, record in self.carried.items() if record.soaks and name in self.ahead}
        self.finished = copied | noted | own
        """The record of each canary that has finished, whether or not its Node still exists."""

        # Once a trial has begun, nodes that join the pool without a drain prove nothing.
        has_begun = bool(self.finished) or stored is not None
        wanted = pool.rollout.canary_nodes if has_begun or not self._is_set_up() else 0
        self.lacking = max(0, wanted - len(self.finished.keys() - context.desired.out_of_service))
        """How many canaries have yet to finish."""

    def _is_set_up(self) -> bool:
        """Return whether the pool has nodes in use, and only those that join it need a drain."""
        members, name = self._context.members[self._pool], self._pool.name
        in_use = {node.name for node in members if node.labels.get(names.POOL_LABEL) == name and not node.rollout}
        return bool(in_use) and in_use.isdisjoint(self._changing)

    def record(self) -> Canary | None:
        """Return the record for a node that finishes now, if others of its pool are still to come."""
        return Canary(self._setup, self._context.now, soaks=self.lacking > 0) if len(self._changing) > 1 else None

    def surplus(self) -> list[str]:
        """Return the nodes in a rollout beyond the canaries that the pool lacks, as after a second commit.

        Those that end MPS for a new strategy are left out, as no canary can finish before all of them have.
        """
        changing, ending_mps = self._changing.items(), self._context.ending_mps
        started = {name: node.rollout for name, node in changing if node.rollout and name not in ending_mps}
        furthest_first = sorted(started, key=lambda name: (started[name].is_unchanged, started[name].since, name))
        return furthest_first[self.lacking :] if self.lacking else []

    def soak(self) -> Reason | None:
        """Return the reason for the rest of the pool to wait, while its canaries soak."""
        since, seconds = self.soaking_since(), self._pool.rollout.soak
        if not since:
            return None
        nodes = sorted(self.finished)
        subject = f"{by_number(nodes, 'canary', 'canaries')} {some(nodes)}"
        until = "`gpugen resume`" if seconds is None else f"{since + timedelta(seconds=seconds):%Y-%m-%d %H:%M %Z}"
        return Reason("Soaking", f"waiting for the {subject} to soak, until {until}")

    def soaking_since(self) -> datetime | None:
        """Return when the last canary finished, if the rest still have to wait."""
        context, settings = self._context, self._pool.rollout
        if not settings.canary_nodes or len(self.finished) < settings.canary_nodes:
            return None
        since = max(record.at for record in self.finished.values())
        if settings.soak is not None:
            return since if context.seconds_since(since) < settings.soak else None
        resumed = _resumed(context)
        # `resume` stores the canary's own time, which counts even if this clock is behind.
        return None if resumed and since <= resumed <= max(since, context.now) else since


def room(context: Context) -> dict[Pool | None, int]:
    """Return how many more canaries may start, for each pool that still lacks some."""
    found: dict[Pool | None, int] = {}
    for pool in context.desired.pools:
        if lacking := Trial(context, pool).lacking:
            started = [node for node in context.changing[pool].values() if node.rollout]
            found[pool] = max(0, lacking - len(started))
    return found


def records_on_finishing(context: Context) -> dict[Pool | None, Canary | None]:
    """Return, for each pool that has a drain left, the record for its nodes that finish now."""
    return {pool: trial.record() for pool, trial in _trials(context)}


def awaiting_resume(context: Context) -> datetime | None:
    """Return when the last canary finished that waits for `gpugen resume`."""
    times = (trial.soaking_since() for pool, trial in _trials(context) if pool.rollout.soak is None)
    return max(filter(None, times), default=None)


def note(context: Context, state: Json) -> None:
    """Write each trial that is under way into `gpugen-state`, with a copy of its canaries' records.

    Also remove a time of `resume` that is yet to come, which would otherwise end a soak when it came.
    """
    pools = {}
    for pool, trial in _trials(context):
        if pool.rollout.canary_nodes and (trial.finished or trial.lacking):
            pools[pool.name] = {name: records.plain(record) for name, record in trial.finished.items()}
    if pools or "data" in state:
        records.write(state.setdefault("data", {}), _STORED, {"pools": pools})
    resumed = _resumed(context)
    if resumed and resumed > context.now + _CLOCK_SKEW:
        del state["metadata"]["annotations"][names.RESUMED_ANNOTATION]


def copies(context: Context, edited: Container[str]) -> Iterator[AdvanceNode]:
    """Yield the writes that copy each deleted canary's record to a waiting node. The `edited` ones are left out.

    The copy in `gpugen-state` is lost if the pool is renamed or the agent moves to another namespace.
    """
    if context.snapshot.denials:  # a copy is not worth blocking further nodes for
        return
    for pool, trial in _trials(context):
        copied = {record.deleted for record in trial.carried.values()}
        uncopied = sorted(trial.finished.keys() - context.snapshot.nodes.keys() - copied)
        waiting = [node for node in context.changing[pool].values() if not node.rollout]
        free = [node for node in waiting if node.name not in edited and node.name not in trial.carried]
        for name, node in zip(uncopied, free, strict=False):
            yield AdvanceNode(node, replace(node, canary=trial.finished[name]._replace(soaks=False, deleted=name)))


def _trials(context: Context) -> list[tuple[Pool, Trial]]:
    """Return each pool that has a drain left, with its trial."""
    return [(pool, Trial(context, pool)) for pool in context.desired.pools if context.changing[pool]]


def _stored(context: Context, pool: Pool) -> dict[str, Canary] | None:
    """Return the records that `gpugen-state` has of the pool's canaries, or None if it has no trial of the pool."""

    def convert(stored: Json) -> dict[str, Canary] | None:
        if pool.name not in stored["pools"]:
            return None
        return {name: Canary.from_json(record) for name, record in stored["pools"][pool.name].items()}

    data = dig(context.snapshot.objects.get(context.desired.state), "data") or {}
    return records.parse(data, _STORED, names.STATE, convert)


def _resumed(context: Context) -> datetime | None:
    """Return up to when `gpugen resume` has ended soaks. A time that is mistyped ends none."""
    annotations = dig(context.snapshot.objects.get(context.desired.state), "metadata", "annotations") or {}
    try:
        return records.moment(annotations.get(names.RESUMED_ANNOTATION, ""))
    except ValueError:
        return None


def _setup(pool: Pool) -> str:
    """Return what the pool asks of each aspect, as a canary's record stores it."""
    mps = pool.sharing if is_mps(pool.sharing) else None
    evicting = sorted({str(taint) for taint in pool.taints if taint.evicts})
    switches = sorted(f"{key}={value}" for key, value in Operator(pool.vendor).switches(pool.labels))
    driver = [pool.driver.name] if pool.driver else []
    return ",".join([pool.divided_layout or "", mps or "", *evicting, *switches, *driver])

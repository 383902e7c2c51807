"""What a rollout is doing: the core's decision on the deployed state, beside what the agent last did."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import NamedTuple

from ..agent.reporter import LastRun
from ..core.decide import Decision, decide
from ..core.desired import Desired, Pool
from ..core.kube import names
from ..core.kube.documents import Ref
from ..core.kube.nodes import Node
from ..core.kube.reasons import Reason
from ..core.kube.taints import untolerated
from ..core.objects import edits
from ..core.rollout import drain
from ..core.rollout.states import NodeStatus, State
from ..core.vendors import NVIDIA
from ..model.hardware import catalog
from ..observe import cluster, deployed, fields
from ..observe.cluster import Observation, Source
from ..observe.dump import NODES, Found
from ..text import hosts
from ..text.errors import GpugenError
from . import rendered
from .diagnose import diagnose
from .placing import PodPlacer

_HEARTBEAT_GAP = timedelta(minutes=10)
"""Twice the time after which a kubelet posts its status by default, even if that is unchanged."""
_LACKS_GPUS = ("ResourcesMissing", "TimedOut")
_NO_LATER_RUN = Reason(
    "Unfinished", "work is left, and there is no schedule to carry on with it", "restart the agent's Deployment"
)
_NOT_DEPLOYED = "no sync has created the agent's Deployment yet"
INTERVAL = 5.0
_MOST_FAILURES = 12


class Usage(NamedTuple):
    offered: int
    used: int | None
    waiting: int | None
    """What pending pods that accept the pool ask for. Both are None if the pods are unknown."""


class PoolStatus(NamedTuple):
    name: str | None
    """None for the nodes that have left their pools, and still need something."""
    nodes: Mapping[str, NodeStatus]
    resources: Mapping[str, Usage]
    drivers: Mapping[str, int]
    """How many nodes run each version of NVIDIA's driver."""

    @property
    def in_service(self) -> int:
        return sum(node.state is not State.OUT_OF_SERVICE for node in self.nodes.values())

    @property
    def up_to_date(self) -> int:
        return sum(node.state is State.UP_TO_DATE for node in self.nodes.values())


@dataclass(frozen=True, kw_only=True)
class Status:
    now: datetime
    is_old_dump: bool
    """Whether `now` is about when a dump was saved, and not the present."""
    desired: Desired
    decision: Decision
    observation: Observation
    pools: Sequence[PoolStatus]
    last_run: LastRun | None
    version: str | None
    """The agent's, if it is known."""
    stopped: str | None
    """Why the agent is not running, if it is known not to be."""
    are_alerts_ignored: bool
    missing: Sequence[str]
    """The rendered queues, quotas and the like that the cluster lacks."""
    unread: Sequence[Ref]
    source: Source

    @property
    def next_run(self) -> datetime | None:
        """When the agent's rest ends. None while it is at work, or is not running."""
        return self.last_run.next if self.last_run and not self.stopped else None

    @property
    def has_run(self) -> bool:
        """Whether the last run had the desired state that is deployed now."""
        return bool(self.last_run and self.last_run.digest == self.desired.digest)

    @property
    def knows_runs(self) -> bool:
        """Whether the agent's report of its last run could be read."""
        return self.desired.status not in self.unread

    @property
    def problems(self) -> list[Reason]:
        """What needs a person and concerns no single node."""
        return [*self.decision.refusals, *self.decision.faults]

    @property
    def state(self) -> str:
        """The decision's state, except that `done` takes a whole sync, a run, and a look at all that it concerns."""
        if self.decision.state != "done":
            return self.decision.state
        is_run_due = self.knows_runs and not self.has_run  # only a run does the tasks, such as uploads
        if is_run_due or not self._is_synced:
            return "progressing"
        return "unknown" if self._lacks_proof else "done"

    @property
    def needs_a_person(self) -> bool:
        return self.state in ("refused", "failed", "stalled")

    @property
    def is_finished(self) -> bool:
        """Whether nothing is left to do, paused or not, and the agent has seen that too."""
        has_ended = self.has_run and self.last_run is not None and self.last_run.ended is not None
        is_idle = self.decision.conditions in ([], ["paused"])
        return has_ended and is_idle and self._is_synced and not self._lacks_proof

    @property
    def _is_synced(self) -> bool:
        return self.stopped != _NOT_DEPLOYED and not self.missing

    @property
    def _lacks_proof(self) -> bool:
        """Whether something was not read that could show work to be left."""
        needed = edits.needed(self.desired, self.observation.snapshot.objects)
        proofs = {self.desired.status, *(ref for ref, is_required in needed.items() if is_required)}
        return self.decision.lacks_pods or not proofs.isdisjoint(self.unread)


def read(source: Source, namespace: str | None, now: datetime) -> Status:
    saved = None if source.is_live else _saved_by(source)
    is_old_dump = saved is not None and saved < now
    now = min(now, saved or now)
    desired, version = deployed.read(source, namespace)
    seen = _as_the_agent_sees(desired, cluster.observe(source, desired, pods=True, now=now))
    decision = _with_causes(decide(desired, seen.snapshot, now), seen)
    last_run = LastRun.on(seen.snapshot.objects.get(desired.status))
    if last_run and last_run.digest == desired.digest:
        decision = last_run.added_to(decision)
        if last_run.ended and not desired.scheduled and decision.state == "progressing" and decision.has_work_left:
            decision = decision._replace(faults=[_NO_LATER_RUN])

    ref = deployed.agent(desired.namespace)
    deployments = source.read([ref])[ref]
    stopped = _why_stopped(deployments, version)
    is_resident = desired.scheduled and not deployed.is_cron_job(version)
    if source.is_live and is_resident and not stopped and last_run and _is_silent(last_run, now):
        stopped = f"the agent is silent: see `kubectl get pods -n {desired.namespace}`"
    missing, unknown_kinds = rendered.missing(deployments[0], source) if deployments else ([], [])

    unread = [*seen.unread, ref] if deployments is None else list(seen.unread)
    is_evicting = any(pod.uid in seen.snapshot.evictions for node in decision.nodes.values() for pod in node.pods)
    if not (source.is_live or is_evicting):  # a dump of a cluster that has no budgets cannot show that
        unread = [each for each in unread if each != cluster.BUDGETS]
    return Status(
        now=now,
        is_old_dump=is_old_dump,
        desired=desired,
        decision=decision,
        observation=seen,
        pools=list(_pools(desired, decision, seen)),
        last_run=last_run,
        version=version,
        stopped=stopped,
        are_alerts_ignored=deployed.are_alerts_ignored(source, desired.namespace),
        missing=missing,
        unread=[*unread, *unknown_kinds],
        source=source,
    )


def _saved_by(source: Source) -> datetime | None:
    """Return the latest time at which a dump can have been saved, if the heartbeats of its Ready nodes tell."""
    nodes = source.read([NODES])[NODES] or ()
    conditions = (each for node in nodes for each in node.manifest.at("status.conditions"))
    ready = (each for each in conditions if each["type"].text == "Ready" and each["status"].flag)
    heartbeats = filter(None, (each["lastHeartbeatTime"].shaped(fields.time) for each in ready))
    return max((datetime.fromisoformat(each) + _HEARTBEAT_GAP for each in heartbeats), default=None)


def _why_stopped(deployments: Found, version: str | None) -> str | None:
    """Return why the agent's Deployment has no pod, if it is known to have none."""
    if deployments == [] and not deployed.is_cron_job(version):
        return _NOT_DEPLOYED
    if deployments and deployments[0].setting("replicas").text == "0":
        return "the agent's Deployment is scaled to 0"
    return None


def _is_silent(last_run: LastRun, now: datetime) -> bool:
    """Return whether the run has lasted, or has been over, for longer than any run or rest takes."""
    return (now - (last_run.ended or last_run.started)).total_seconds() > names.SILENT_SECONDS


def _with_causes(decision: Decision, seen: Observation) -> Decision:
    """Add to the message of each node that has failed for lack of GPUs why it lacks them, where that can be told."""
    nodes = dict(decision.nodes)
    for name, node in decision.nodes.items():
        reason = node.reason if node.state is State.FAILED else None
        if not (reason and reason.code in _LACKS_GPUS and node.target):
            continue
        if name in seen.snapshot.dra:  # its reason says what the driver offers; the causes are about device plugins
            continue
        if causes := diagnose(seen.nodes[name], seen, catalog.builtin(), node.target.vendor.name):
            nodes[name] = node._replace(reason=reason.explained_by(causes[0]))
    return decision._replace(nodes=nodes)


def _as_the_agent_sees(desired: Desired, seen: Observation) -> Observation:
    """Return the observation with eviction answers only for the pods that the agent evicts.

    A disruption budget does not matter for a pod that the agent waits for.
    """
    snapshot = seen.snapshot
    settings = {name: (desired.pool_of(node) or desired).rollout for name, node in snapshot.nodes.items()}
    asked = (pod.uid for name, pods in snapshot.pods.items() for pod in drain.movable(settings[name], pods))
    return replace(seen, snapshot=replace(snapshot, evictions={uid: snapshot.evictions[uid] for uid in asked}))


def _pools(desired: Desired, decision: Decision, seen: Observation) -> Iterator[PoolStatus]:
    nodes = seen.nodes
    node_pools = {name: pool for pool in desired.pools for name in (*pool.nodes, *pool.out_of_service)}
    members: dict[Pool | None, dict[str, NodeStatus]] = {pool: {} for pool in desired.pools}
    for name in sorted(decision.nodes, key=hosts.natural):
        members.setdefault(node_pools.get(name) or desired.pool_of(nodes[name]), {})[name] = decision.nodes[name]
    for pool, statuses in members.items():
        present = [nodes[name] for name in statuses if name in nodes]
        in_service = [node for node in present if node.name not in desired.out_of_service]
        resources = _usage(pool, in_service, seen) if pool else {}
        yield PoolStatus(pool.name if pool else None, statuses, resources, _drivers(present))


def _drivers(nodes: Sequence[Node]) -> dict[str, int]:
    """Count the nodes by driver. The label of one that offers no GPUs may be stale."""
    running = (gpus.driver for gpus in map(NVIDIA.read, nodes) if gpus.driver and gpus.resources)
    return dict(sorted(Counter(running).items()))


def _usage(pool: Pool, nodes: Sequence[Node], seen: Observation) -> dict[str, Usage]:
    """Count the pool's own resources, and any others that its nodes still offer."""
    offered, used, waiting = Counter[str](), Counter[str](), Counter[str]()
    for node in nodes:
        offered.update(node.resources)
        for pod in seen.snapshot.pods.get(node.name, ()):
            used.update(seen.workloads[pod.uid].requests)
    # A pool at zero nodes is judged by the labels that a new node would have.
    new = Node(name="", labels={**pool.selector, **pool.labels, pool.vendor.state_label: "success"})
    placer = PodPlacer({node.name: node for node in nodes or [new]})
    for pending in (each for each in seen.workloads.values() if not each.node and each.requests):
        is_admitted = not (pending.is_gated or untolerated(pool.taints, pending.tolerations))
        if is_admitted and placer.selected(pending):
            waiting.update(pending.requests)
    knows_pods = cluster.PODS not in seen.unread
    return {
        name: Usage(offered[name], used[name], waiting[name]) if knows_pods else Usage(offered[name], None, None)
        for name in sorted({*pool.resources, *+offered, *used}, key=hosts.natural)
    }


def follow(read: Callable[[], Status], warn: Callable[[str], None], *, until_end: bool) -> Iterator[Status]:
    """Yield each reading. A few may fail in a row, as an API server restarts and a sync is not atomic."""
    last: Status | None = None
    failures = 0
    while True:
        started = time.monotonic()
        try:
            status = read()
        except GpugenError as error:
            failures += 1
            if not last or failures > _MOST_FAILURES:
                raise
            warn(str(error))
        else:
            yield status
            # Until the agent has begun on a new desired state, a problem may be a sync that is half applied.
            is_certain = status.has_run or (last and last.needs_a_person)
            is_over = status.is_finished or status.state == "unknown" or (status.needs_a_person and is_certain)
            if until_end and is_over:
                return
            last, failures = status, 0
        # Each reading lists every pod, so a large cluster gets a fifth of the time at most.
        time.sleep(max(INTERVAL, 4 * (time.monotonic() - started)))

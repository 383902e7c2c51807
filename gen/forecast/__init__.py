"""`gpugen plan` against a cluster: what the agent would do there, and what that means for the pods."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from ..core import dra
from ..core.decide import Decision, decide
from ..core.desired import Desired
from ..core.reasons import Reason, by_number, named, some
from ..core.rollout import drain
from ..live import observing
from ..live.observing import BUDGETS, PODS, Observation, Source
from ..model import Cluster
from ..render import overlays
from ..review.plan import compare
from ..review.plan.changes import Outlook, Plan
from ..wording import count, listing
from . import changes, course, data, impact, pins, remarks
from .course import Course
from .devices import Catalogue
from .impact import Impact


class Forecast(NamedTuple):
    plan: Plan
    is_refused: bool
    stranded: int | None
    """How many pods will have no place. None if nodes change and the pods could not be read."""


def forecast(cluster: Cluster, source: Source, title: str, now: datetime, templates: Path | None = None) -> Forecast:
    state = compare.state(cluster, overlays.render([cluster], templates)[cluster.name])
    desired, catalogue = Desired.parse(state.files), Catalogue(cluster)
    seen = observing.observe(source, desired, now, as_synced=True)
    nodes = pins.restored(source, seen.snapshot.nodes)
    snapshot = replace(seen.snapshot, nodes=nodes, pods=seen.snapshot.pods or dict.fromkeys(nodes, ()))

    decision = decide(desired, snapshot, now)
    ahead = course.of(desired, snapshot, decision, catalogue, now)
    pods = impact.of(desired, seen, ahead, catalogue)
    refused = refusals(desired, decision, ahead, pods)

    found = tuple(changes.of(state, desired, snapshot, decision, ahead))
    shifts = changes.capacity(desired, ahead, catalogue)
    outlook = Outlook(
        headline=remarks.headline(found, ahead, pods, is_refused=bool(refused), is_held=bool(decision.refusals)),
        refusals=list(remarks.of_refusals(refused)),
        remarks=[*remarks.of_order(ahead), *remarks.of_pods(pods, now)],
        fields=data.fields(cluster.name, ahead, pods, refused),
    )
    plan = Plan(
        base=title,
        changes={cluster.name: found} if found else {},
        capacity={cluster.name: shifts} if shifts else {},
        folder="",
        files=(),
        notes=(*pins.notes(source, desired, ahead), *_notes(desired, seen, ahead, pods, is_live=source.is_live)),
        outlook=outlook,
    )
    is_unknown = PODS in seen.unread and ahead.before != ahead.after
    return Forecast(plan, bool(refused), None if is_unknown else len(pods.stranded))


def refusals(desired: Desired, decision: Decision, ahead: Course, pods: Impact) -> list[Reason]:
    """Return every reason for which the agent would exit with 1."""
    found = decision._replace(nodes={**decision.nodes, **ahead.failures}).problems
    if not desired.scheduled:
        delayed = {each.node.name for each in ahead.drains if each.delay}
        blocked = {each.pod.node for each in pods.displaced if each.fate == "blocked"}
        if late := sorted(delayed | blocked):
            problem = f"{named('node', late)} {by_number(late, 'has', 'have')} to wait, and no later run carries on"
            cure = f"Set agent.schedule, or sync again once {by_number(late, 'it', 'they')} can be drained"
            found.append(Reason("Unfinished", f"{problem}. {cure}."))
    return found


def _notes(desired: Desired, seen: Observation, ahead: Course, pods: Impact, *, is_live: bool) -> Iterator[str]:
    cause = "You may not read" if is_live else "The dump has no"
    if PODS in seen.unread:
        yield f"{cause} pods, so every node is taken to be idle."
    if BUDGETS in seen.unread and any(each.fate == "evicted" for each in pods.displaced):
        yield f"{cause} PodDisruptionBudgets, so every eviction is taken to succeed."
    if others := [
        str(ref).strip() for ref in seen.unread if ref not in (PODS, BUDGETS, desired.status, dra.GPU_CLUSTER)
    ]:
        yield f"{cause} {listing(others, 'or')}, so the plan may be incomplete."
    occupied = set(map(desired.pool_of, ahead.before.values()))
    if empty := [pool.name for pool in desired.pools if pool.selector and pool not in occupied]:
        yield f"No node matches the selector of pool {listing(empty, 'or')}."
    if claiming := sum(bool(each.pod.gpu_vendors and not each.workload.requests) for each in pods.displaced):
        yield f"Only GPU limits are followed, so {count(claiming, 'pod')} without one may lack a GPU afterwards."
    by_node = (drain.watching(each.target, seen.snapshot.pods.get(each.node.name, ())) for each in ahead.drains)
    if watching := [pod for on_node in by_node for pod in on_node]:
        yield f"No drain waits for a DaemonSet's or a static pod that reaches GPUs without a request: {some(watching)}."
    if pods.displaced or pods.stranded or pods.schedulable:
        yield "Whether a pod has a place is judged by GPUs, selectors, node affinity and taints, not by CPU or memory."

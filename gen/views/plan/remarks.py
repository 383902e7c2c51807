"""The refusals, the order of the drains and the fate of pods: grouped for people, and whole for JSON."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from datetime import datetime
from typing import TypeVar

from ...analysis.impact import Displaced, Impact, Shrinking, Shrunk, Stranded
from ...analysis.simulate import Drain, Forecast
from ...core.kube.reasons import Reason, by_number
from ...observe.workloads import Workload
from ...text.wording import count, listing, span
from . import outline, timing
from .changes import Change, Kind, Remark

T = TypeVar("T")

_FATES = ("blocked", "awaited", "evicted")
_SERVERS = ("Deployment ", "ReplicaSet ", "StatefulSet ")
_MOST_BATCHES = 5
_MOST_ALIKE = 3


def headline(changes: Sequence[Change], forecast: Forecast, impact: Impact, *, is_refused: bool) -> str:
    """Return the plan's first line."""
    disruptive = sum(change.kind is Kind.DISRUPTIVE for change in changes)
    sentences = [f"{count(len(changes), 'change')}, {disruptive or 'none'} disruptive." if changes else "No changes."]
    if forecast.drains:
        nodes, batches = len({each.node.name for each in forecast.drains}), forecast.drains[-1].batch
        sentences.append(f"Drains {count(nodes, 'node')} in {count(batches, 'batch', 'batches')}.")
    if blocked := {each.pod.node for each in impact.displaced if each.fate == "blocked"}:
        sentences.append(f"Pods block {count(len(blocked), 'drain')}.")
    if impact.stranded:
        sentences.append(f"{count(len(impact.stranded), 'pod')} will have no place.")
    if forecast.decision.refusals:
        return " ".join(["The agent will refuse.", *(["After the cure:", *sentences] if changes else [])])
    if is_refused:
        sentences.append("The agent will need a person.")
    return " ".join(sentences)


def of_refusals(refusals: Sequence[Reason]) -> Iterator[Remark]:
    for group in _grouped(refusals, lambda reason: reason.code):
        for reason in group[:_MOST_ALIKE]:
            yield Remark("Refused", Kind.DISRUPTIVE, str(reason))
        if rest := group[_MOST_ALIKE:]:
            yield Remark("Refused", Kind.DISRUPTIVE, f"and {len(rest):,} more [{rest[0].code}]")


def of_order(forecast: Forecast) -> Iterator[Remark]:
    batches: dict[int, list[str]] = {}
    for each in forecast.drains:
        batches.setdefault(each.batch, []).append(each.node.name)
    if len(batches) > 1:
        shown = [outline.folded(nodes) for nodes in list(batches.values())[:_MOST_BATCHES]]
        if rest := len(batches) - len(shown):
            shown.append(count(rest, "more batch", "more batches"))
        yield Remark("Order", Kind.OTHER, "; then ".join(shown))


def of_pods(impact: Impact, now: datetime) -> Iterator[Remark]:
    for lost in _grouped(impact.stranded, lambda each: (_owner(each.workload), each.lack, _when(each))):
        summary = f"{_pods([each.workload for each in lost])}: {lost[0].lack.message}{_when(lost[0])}"
        yield Remark("No place afterwards", Kind.DISRUPTIVE, summary)

    for shrunk in _grouped(impact.shrunk, lambda each: (_owner(each.workload), each.shrinking, _when(each))):
        before, after, is_certain = shrunk[0].shrinking
        outcome = f"{'will' if is_certain else 'may'} get {after} in place of {before}{_when(shrunk[0])}"
        summary = f"{_pods([each.workload for each in shrunk])}: {outcome}"
        yield Remark("Smaller devices, under the same name", Kind.ATTENTION, summary)

    groups = _grouped(impact.displaced, lambda each: (_owner(each.workload), _fate(each)))
    for group in sorted(groups, key=lambda group: _FATES.index(group[0].fate)):
        workloads = [each.workload for each in group]
        summary = f"{_pods(workloads)}, running {_age(workloads, now)}: {_fate(group[0])}"
        yield Remark("Pods in the way", Kind.ATTENTION, summary)

    for off in _grouped(impact.kept_off, lambda each: (_owner(each.workload), each.taint)):
        (workload, taint), nodes = off[0], count(len(off), "node")
        effect = "stops on" if taint.evicts else "cannot start again on"
        summary = f"{_owner(workload)} {effect} {nodes} unless it tolerates {taint}"
        yield Remark("DaemonSets kept off", Kind.ATTENTION, summary)

    for pending in _grouped(impact.schedulable, _owner):
        yield Remark("Pending pods that get a place", Kind.OTHER, f"{_pods(pending)}, waiting {_age(pending, now)}")


def _when(each: Stranded | Shrunk) -> str:
    if each.keeps_running:
        return " if it is recreated; no drain stops it"
    return "" if each.workload.node else "; it is pending now"


def _fate(each: Displaced) -> str:
    if each.obstacle:
        return f"blocked, as {each.obstacle}"
    if each.fate == "evicted" and each.workload.owner and each.pod.ignores_cordon:
        return "evicted, but tolerates the cordon, so it may come back and block the drain"
    if each.fate == "evicted":
        return "evicted" if each.workload.owner else "evicted, and nothing recreates it"
    if each.pod.is_terminating:
        return "awaited, and terminating"
    if each.pod.is_reservation:
        return "awaited, as KAI removes a reservation after its last user"
    if not each.pod.is_bound:
        return "awaited, as the scheduler is about to bind it there"
    timeout = f"awaited for up to {timing.duration(int(each.settings.timeout))}"
    return f"{timeout}, but will not end by itself" if each.workload.owner.startswith(_SERVERS) else timeout


def _owner(workload: Workload) -> str:
    return f"{workload.namespace}: {workload.owner or 'no owner'}"


def _pods(workloads: Sequence[Workload]) -> str:
    """Return a phrase such as `lab: Deployment web, 4 pods`, or the pods' names if they have no owner."""
    if workloads[0].owner:
        return f"{_owner(workloads[0])}, {count(len(workloads), 'pod')}"
    names = listing(sorted(each.name for each in workloads), most=3)
    return f"{workloads[0].namespace}: {by_number(workloads, 'pod', 'pods')} {names}"


def _age(workloads: Sequence[Workload], now: datetime) -> str:
    oldest = span(now - min(each.since for each in workloads))
    return f"up to {oldest}" if len(workloads) > 1 else oldest


def _grouped(things: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    """Return the groups with the largest first."""
    groups: dict[Hashable, list[T]] = {}
    for thing in things:
        groups.setdefault(key(thing), []).append(thing)
    return sorted(groups.values(), key=len, reverse=True)


def fields(cluster: str, forecast: Forecast, impact: Impact, refusals: Sequence[Reason]) -> dict[str, object]:
    return {
        "refusals": [{"cluster": cluster, "reason": each.code, "message": each.message} for each in refusals],
        "drains": list(map(_drain, forecast.drains)),
        "pods": list(map(_displaced, impact.displaced)),
        "stranded": [
            _pod(workload) | {"cause": lack.cause, "message": lack.message, "keepsRunning": keeps_running}
            for workload, lack, keeps_running in impact.stranded
        ],
        "smaller": [
            _pod(workload) | _smaller(shrinking) | {"keepsRunning": keeps_running}
            for workload, shrinking, keeps_running in impact.shrunk
        ],
        "seated": list(map(_pod, impact.schedulable)),
        "daemonSets": [_pod(workload) | {"taint": str(taint)} for workload, taint in impact.kept_off],
    }


def _drain(drain: Drain) -> dict[str, object]:
    return {
        "node": drain.node.name,
        "pool": drain.target.pool.name if drain.target.pool else None,
        "batch": drain.batch,
        "waitsFor": drain.delay.code if drain.delay else None,
    }


def _displaced(each: Displaced) -> dict[str, object]:
    return _pod(each.workload) | {
        "fate": each.fate,
        "blockedBy": each.obstacle,
        "fits": not each.lack,
        "smaller": each.shrinking and _smaller(each.shrinking),
    }


def _smaller(shrinking: Shrinking) -> dict[str, object]:
    return {"before": str(shrinking.before), "after": str(shrinking.after), "certain": shrinking.is_certain}


def _pod(workload: Workload) -> dict[str, object]:
    return {
        "namespace": workload.namespace,
        "name": workload.name,
        "node": workload.node or None,
        "owner": workload.owner or None,
        "since": workload.since.isoformat(),
        "requests": workload.requests,
    }

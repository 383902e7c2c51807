"""The refusals, the order of the drains and the fate of pods: grouped for people, and whole for JSON."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from datetime import datetime

from ...analysis.impact import Displaced, Impact, Shrinking, Shrunk, Stranded
from ...analysis.simulate import Drain, Forecast
from ...core.kube.reasons import Reason, by_number
from ...observe.workloads import Workload
from ...text.wording import count, listing, node_names, span
from . import outline, timing
from .changes import Change, Item, Kind, Section, T, grouped

_FATES = ("blocked", "awaited", "evicted")
_SERVERS = ("Deployment ", "ReplicaSet ", "StatefulSet ")
_MOST_BATCHES = 5
_MOST_ALIKE = 3


def headline(
    changes: Sequence[Change], forecast: Forecast, impact: Impact, *, is_refused: bool, has_agent: bool = True
) -> str:
    """Return the plan's first line."""
    sentences = [outline.tally(changes)]
    if forecast.drains:
        nodes = count(len({each.node.name for each in forecast.drains}), "node")
        batches = count(forecast.drains[-1].batch, "batch", "batches")
        sentences.append(f"Drains {nodes} in {batches}." if has_agent else f"You have to drain {nodes}.")
    if blocked := {each.pod.node for each in impact.displaced if each.fate == "blocked"}:
        sentences.append(f"Pods block {count(len(blocked), 'drain')}.")
    if impact.stranded:
        sentences.append(f"{count(len(impact.stranded), 'pod')} will have no place.")
    if is_refused and not has_agent:
        return " ".join([*sentences, "See to what is listed under Refused before you label a node."])
    if forecast.decision.refusals:
        return " ".join(["The agent will refuse.", *(["After the cure:", *sentences] if changes else [])])
    if is_refused:
        sentences.append("The agent will need a person.")
    return " ".join(sentences)


def of_refusals(refusals: Sequence[Reason]) -> Iterator[Item]:
    for group in _largest_first(refusals, lambda reason: reason.code):
        yield from (Item(str(reason)) for reason in group[:_MOST_ALIKE])
        if rest := group[_MOST_ALIKE:]:
            yield Item(f"and {len(rest):,} more [{rest[0].code}]")


def sections(forecast: Forecast, impact: Impact, now: datetime, *, has_agent: bool = True) -> list[Section]:
    """Return the order of the drains, and what happens to pods. Those of one owner with the same fate share a line."""
    pending = (f"{_pods(pods)}, waiting {_age(pods, now)}" for pods in _largest_first(impact.schedulable, _owner))
    lines = [
        ("Order", Kind.OTHER, _order(forecast) if has_agent else ()),
        ("No place afterwards", Kind.DISRUPTIVE, _stranded(impact)),
        ("Smaller devices, under the same name", Kind.ATTENTION, _shrunk(impact)),
        ("Pods in the way", Kind.ATTENTION, _in_the_way(impact, now, _fate if has_agent else _by_hand)),
        ("DaemonSets kept off", Kind.ATTENTION, _kept_off(impact)),
        ("Pending pods that get a place", Kind.OTHER, pending),
    ]
    return [Section(title, kind, [Item(line) for line in found]) for title, kind, found in lines]


def _order(forecast: Forecast) -> Iterator[str]:
    batches = list(grouped(forecast.drains, lambda each: each.batch).values())
    shown = [node_names([each.node.name for each in batch]) for batch in batches[:_MOST_BATCHES]]
    if rest := batches[_MOST_BATCHES:]:
        shown.append(count(len(rest), "more batch", "more batches"))
    if len(batches) > 1:
        yield "; then ".join(shown)


def _stranded(impact: Impact) -> Iterator[str]:
    for lost in _largest_first(impact.stranded, lambda each: (_owner(each.workload), each.lack, _when(each))):
        yield f"{_pods([each.workload for each in lost])}: {lost[0].lack.message}{_when(lost[0])}"


def _shrunk(impact: Impact) -> Iterator[str]:
    for shrunk in _largest_first(impact.shrunk, lambda each: (_owner(each.workload), each.shrinking, _when(each))):
        before, after, is_certain = shrunk[0].shrinking
        outcome = f"{'will' if is_certain else 'may'} get {after} in place of {before}{_when(shrunk[0])}"
        yield f"{_pods([each.workload for each in shrunk])}: {outcome}"


def _in_the_way(impact: Impact, now: datetime, fate: Callable[[Displaced], str]) -> Iterator[str]:
    groups = _largest_first(impact.displaced, lambda each: (_owner(each.workload), fate(each)))
    for group in sorted(groups, key=lambda group: _FATES.index(group[0].fate)):
        workloads = [each.workload for each in group]
        yield f"{_pods(workloads)}, running {_age(workloads, now)}: {fate(group[0])}"


def _kept_off(impact: Impact) -> Iterator[str]:
    for off in _largest_first(impact.kept_off, lambda each: (_owner(each.workload), each.taint)):
        workload, taint = off[0]
        effect = "stops on" if taint.evicts else "cannot start again on"
        yield f"{_owner(workload)} {effect} {count(len(off), 'node')} unless it tolerates {taint}"


def _when(each: Stranded | Shrunk) -> str:
    if each.keeps_running:
        return " if it is recreated; no drain stops it"
    if each.workload.is_template:
        return "; it has no pod now"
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


def _by_hand(each: Displaced) -> str:
    return "must stop first" if each.workload.owner else "must stop first, and nothing recreates it"


def _owner(workload: Workload) -> str:
    return f"{workload.namespace}: {workload.owner or 'no owner'}"


def _pods(workloads: Sequence[Workload]) -> str:
    """Return a phrase such as `lab: Deployment web, 4 pods`, or the pods' names if they have no owner."""
    if workloads[0].is_template:
        return _owner(workloads[0])
    if workloads[0].owner:
        return f"{_owner(workloads[0])}, {count(len(workloads), 'pod')}"
    names = listing(sorted(each.name for each in workloads), most=3)
    return f"{workloads[0].namespace}: {by_number(workloads, 'pod', 'pods')} {names}"


def _age(workloads: Sequence[Workload], now: datetime) -> str:
    oldest = span(now - min(each.since for each in workloads))
    return f"up to {oldest}" if len(workloads) > 1 else oldest


def _largest_first(things: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    return sorted(grouped(things, key).values(), key=len, reverse=True)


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

"""What the plan against a cluster says of pods, Jobs and workbenches: grouped for people, and whole for JSON."""

import json
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime

from ...analysis.impact import Displaced, Impact, Prospect, Shrinking
from ...core.kube.documents import Json, put
from ...core.kube.names import MIG_LABEL, POOL_LABEL
from ...core.kube.reasons import by_number
from ...observe.pod_templates import JOBS, PodTemplate
from ...observe.workloads import Workload
from ...text.wording import count, largest_first, listing, span
from .changes import Item, Kind, Section
from .settings import duration

_FATES = ("blocked", "awaited", "evicted")
_SERVERS = ("Deployment ", "ReplicaSet ", "StatefulSet ")
_AGAINST_FAILING = (
    "Let it finish first, or submit it with "
    "`podFailurePolicy: {rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]}`."
)


def sections(impact: Impact, now: datetime, *, has_agent: bool) -> list[Section]:
    """Return what happens to pods. Those of one owner with the same fate share a line."""
    stranded = _by_owner((each.workload, each.lack.message + _when(each)) for each in impact.prospects if each.lack)
    smaller = [(each.workload, _outcome(each.shrinking) + _when(each)) for each in impact.prospects if each.shrinking]
    pending = [Item(f"{_pods(pods)}, waiting {_age(pods, now)}") for pods in largest_first(impact.schedulable, _owner)]
    failing = [Item(f"{_owner(job.workload)}: the Job will fail", (), (_AGAINST_FAILING,)) for job in impact.failing]
    return [
        Section("No place afterwards", Kind.DISRUPTIVE, stranded),
        Section("Smaller devices, under the same name", Kind.ATTENTION, _by_owner(smaller)),
        Section("Pods in the way", Kind.ATTENTION, [*_in_the_way(impact, now, _fate if has_agent else _by_hand)]),
        Section("DaemonSets kept off", Kind.ATTENTION, [*_kept_off(impact)]),
        Section("Pending pods that get a place", Kind.OTHER, pending),
        Section("Evictions that count as failures", Kind.DISRUPTIVE, failing),
        Section("Selectors that a re-slice breaks", Kind.ATTENTION, [*map(_layout_selector, impact.selecting_layout)]),
    ]


def _by_owner(remarks: Iterable[tuple[Workload, str]]) -> list[Item]:
    groups = largest_first(remarks, lambda pair: (_owner(pair[0]), pair[1]))
    return [Item(f"{_pods([workload for workload, _ in group])}: {group[0][1]}") for group in groups]


def _outcome(shrinking: Shrinking) -> str:
    return f"{'will' if shrinking.is_certain else 'may'} get {shrinking.after} in place of {shrinking.before}"


def _in_the_way(impact: Impact, now: datetime, fate: Callable[[Displaced], str]) -> Iterator[Item]:
    groups = largest_first(impact.displaced, lambda each: (_owner(each.workload), fate(each)))
    for group in sorted(groups, key=lambda group: _FATES.index(group[0].fate)):
        workloads = [each.workload for each in group]
        yield Item(f"{_pods(workloads)}, running {_age(workloads, now)}: {fate(group[0])}")


def _kept_off(impact: Impact) -> Iterator[Item]:
    for off in largest_first(impact.kept_off, lambda each: (_owner(each.workload), each.taint)):
        workload, taint = off[0]
        effect = "stops on" if taint.evicts else "cannot start again on"
        yield Item(f"{_owner(workload)} {effect} {count(len(off), 'node')} unless it tolerates {taint}")


def _when(each: Prospect) -> str:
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
    timeout = f"awaited for up to {duration(int(each.settings.timeout))}"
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


def _layout_selector(template: PodTemplate) -> Item:
    cure = "Submit it again with the selector that `gpugen show` gives for its pool."
    if command := _patch(template):
        cure = f"After the sync, {'run' if template.is_stopped else 'restart it with'} `{command}`"
    return Item(f"{_owner(template.workload)} selects {MIG_LABEL}={_selector(template)[MIG_LABEL]}", (), (cure,))


def _selector(template: PodTemplate) -> dict[str, str]:
    return {each.key: each.values[0] for each in template.workload.selector}


def _patch(template: PodTemplate) -> str | None:
    """Return the command that removes the label. None for a Job that has started, or if no pool is selected too."""
    ref = template.ref
    if POOL_LABEL not in _selector(template) or (ref.kind == JOBS.kind and not template.is_stopped):
        return None
    patch: Json = {}
    put(patch, (*template.path, "nodeSelector"), {MIG_LABEL: None})
    target = [ref.qualified_resource, ref.name, "-n", ref.namespace]
    return shlex.join(["kubectl", "patch", *target, "--type=merge", "-p", json.dumps(patch, separators=(",", ":"))])


def fields(impact: Impact) -> dict[str, object]:
    """Return the same for JSON, with nothing merged."""
    return {
        "pods": list(map(_displaced, impact.displaced)),
        "stranded": [
            _pod(workload) | {"cause": lack.cause, "message": lack.message, "keepsRunning": keeps_running}
            for workload, lack, _, keeps_running in impact.prospects
            if lack
        ],
        "smaller": [
            _pod(workload) | _smaller(shrinking) | {"keepsRunning": keeps_running}
            for workload, _, shrinking, keeps_running in impact.prospects
            if shrinking
        ],
        "seated": list(map(_pod, impact.schedulable)),
        "daemonSets": [_pod(workload) | {"taint": str(taint)} for workload, taint in impact.kept_off],
        "failingJobs": list(map(_identity, impact.failing)),
        "layoutSelectors": [_identity(each) | {"patch": _patch(each)} for each in impact.selecting_layout],
    }


def _displaced(each: Displaced) -> dict[str, object]:
    return _pod(each.workload) | {
        "fate": each.fate,
        "blockedBy": each.obstacle,
        "fits": not each.prospect.lack,
        "smaller": each.prospect.shrinking and _smaller(each.prospect.shrinking),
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


def _identity(template: PodTemplate) -> dict[str, object]:
    return {"kind": template.ref.kind, "namespace": template.ref.namespace, "name": template.ref.name}

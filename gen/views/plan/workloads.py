"""What a change means for Jobs, workbenches and served models, apart from their present pods."""

import json
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, Self

from ...analysis.impact import Impact
from ...core.kube.documents import Json, Ref, put
from ...core.kube.names import MIG_LABEL, POOL_LABEL
from ...model import placement
from ...model.cluster import Cluster
from ...observe.cluster import Observation
from ...observe.pod_templates import JOBS, PodTemplate
from ...text.wording import listing
from .changes import Item, Kind, Section

_AGAINST_FAILING = (
    "Let it finish first, or submit it with "
    "`podFailurePolicy: {rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]}`."
)


def with_future_pods(seen: Observation, templates: Sequence[PodTemplate]) -> Observation:
    """Add a pending pod for each template that has none, such as a suspended Job's or a stopped workbench's."""
    owners = {(each.namespace, each.owner) for each in seen.workloads.values()}
    future = {
        _named(each): each.workload
        for each in templates
        if (each.is_stopped or each.ref.kind == JOBS.kind) and (each.ref.namespace, each.workload.owner) not in owners
    }
    return replace(seen, workloads={**seen.workloads, **future})


def notes(unread: Sequence[Ref], impact: Impact, cause: str, *, is_live: bool) -> Iterator[str]:
    """Yield a note on the kinds that are unknown. Of those that a dump lacks, only Jobs are known to exist."""
    has_jobs = any(each.workload.owner.startswith(f"{JOBS.kind} ") for each in impact.displaced)
    if kinds := [ref.resource for ref in unread if is_live or (ref == JOBS and has_jobs)]:
        yield f"{cause} {listing(kinds, 'or')}, so they were judged only by their pods."


class AtRisk(NamedTuple):
    failing: Sequence[PodTemplate]
    """The Jobs that the evictions will fail."""
    pinned: Sequence[PodTemplate]
    """Those that select a MIG config, which no node has after the next re-slice."""

    @classmethod
    def among(cls, templates: Sequence[PodTemplate], cluster: Cluster, impact: Impact) -> Self:
        pods = (each.workload for each in impact.displaced if each.fate == "evicted")
        evicted = Counter((pod.namespace, pod.owner) for pod in pods)
        failing = [
            job
            for job in templates
            if job.evictions_allowed is not None
            if evicted[job.ref.namespace, job.workload.owner] > job.evictions_allowed
        ]
        # Without the agent, the config may be what tells a pool's nodes.
        is_meant = any(MIG_LABEL in placement.pool_selector(pool) for pool in cluster.pools)
        return cls(failing, [] if is_meant else [each for each in templates if MIG_LABEL in _selector(each)])

    def sections(self) -> list[Section]:
        failing = [Item(f"{_named(job)}: the Job will fail", (), (_AGAINST_FAILING,)) for job in self.failing]
        pinned = [
            Item(f"{_named(each)} selects {MIG_LABEL}={_selector(each)[MIG_LABEL]}", (), (_cure(each),))
            for each in self.pinned
        ]
        return [
            Section("Evictions that count as failures", Kind.DISRUPTIVE, failing),
            Section("Selectors that a re-slice breaks", Kind.ATTENTION, pinned),
        ]

    def fields(self) -> dict[str, object]:
        return {
            "failingJobs": list(map(_identity, self.failing)),
            "layoutSelectors": [_identity(each) | {"patch": _patch(each)} for each in self.pinned],
        }


def _selector(template: PodTemplate) -> dict[str, str]:
    return {each.key: each.values[0] for each in template.workload.selector}


def _named(template: PodTemplate) -> str:
    return f"{template.ref.namespace}: {template.workload.owner}"


def _identity(template: PodTemplate) -> dict[str, object]:
    return {"kind": template.ref.kind, "namespace": template.ref.namespace, "name": template.ref.name}


def _cure(template: PodTemplate) -> str:
    if command := _patch(template):
        return f"After the sync, {'run' if template.is_stopped else 'restart it with'} `{command}`"
    return "Submit it again with the selector that `gpugen show` gives for its pool."


def _patch(template: PodTemplate) -> str | None:
    """Return the command that removes the label. None for a Job that has started, or if no pool is selected too."""
    ref = template.ref
    if POOL_LABEL not in _selector(template) or (ref.kind == JOBS.kind and not template.is_stopped):
        return None
    patch: Json = {}
    put(patch, (*template.path, "nodeSelector"), {MIG_LABEL: None})
    target = [ref.qualified_resource, ref.name, "-n", ref.namespace]
    return shlex.join(["kubectl", "patch", *target, "--type=merge", "-p", json.dumps(patch, separators=(",", ":"))])

"""Reads the Jobs, workbenches and served models, whose pod templates outlive their pods and the nodes' layout."""

import contextlib
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from ..core.kube.documents import Path, Ref
from . import shapes
from .cluster import Source
from .dump import Object
from .workloads import Workload

JOBS = Ref("batch/v1", "Job", "jobs", "")
_POD_SPECS: dict[Ref, Path] = {
    JOBS: ("spec", "template", "spec"),
    Ref("kubeflow.org/v1", "Notebook", "notebooks", ""): ("spec", "template", "spec"),
    Ref("serving.kserve.io/v1beta1", "InferenceService", "inferenceservices", ""): ("spec", "predictor"),
}
_SPEC = {key.removesuffix("!"): shape for key, shape in shapes.POD["spec!"].items()}
_DEFAULT_BACKOFF_LIMIT = 6


class PodTemplate(NamedTuple):
    ref: Ref
    path: Path
    """Where the object has the spec of its pods."""
    workload: Workload
    """The pod that it would make. It counts as gated, as a queue or a profile may yet add tolerations."""
    is_stopped: bool
    """Whether it is suspended or stopped."""
    evictions_allowed: int | None
    """How many of a Job's pods can be evicted before it fails. None if there is no such limit."""


def read(source: Source, now: datetime) -> tuple[list[PodTemplate], list[Ref]]:
    """Return the templates of all that has not finished, and the kinds that are unknown."""
    found = source.read(_POD_SPECS)
    templates = [each for kind, objects in found.items() for obj in objects or () for each in _template(kind, obj, now)]
    return templates, [kind for kind, objects in found.items() if objects is None]


def _template(kind: Ref, found: Object, now: datetime) -> Iterator[PodTemplate]:
    """Yield the object's template, unless it will make no more pods."""
    conditions = found.manifest.at("status.conditions")
    if kind == JOBS and any(each["type"].text in ("Complete", "Failed") and each["status"].flag for each in conditions):
        return
    path = _POD_SPECS[kind]
    stated = found.manifest.at(".".join(path))
    spec = {"containers": [], **(stated.shaped(_SPEC) if stated else {})}
    if model := stated["model"]:  # KServe makes a container of it
        spec["containers"].append(model.shaped(_SPEC["containers"][0]))
    metadata = {
        "name": found.name,
        "namespace": found.namespace,
        "creationTimestamp": found.manifest.at("metadata.creationTimestamp").text or now.isoformat(),
        "ownerReferences": [{"kind": kind.kind, "name": found.name}],
    }
    labels = found.manifest.at("metadata.labels").texts
    with contextlib.suppress(ValueError):  # the API server would refuse its pods
        pod = Workload.from_json({"metadata": metadata, "spec": spec})
        yield PodTemplate(
            kind._replace(name=found.name, namespace=found.namespace),
            path,
            pod._replace(node="", is_gated=True, is_template=True, owner_labels=tuple(labels)),
            _is_stopped(found),
            _evictions_allowed(found) if kind == JOBS else None,
        )


def _is_stopped(found: Object) -> bool:
    annotations = found.manifest.at("metadata.annotations")
    is_annotated = bool(annotations["kubeflow-resource-stopped"]) or annotations["serving.kserve.io/stop"].flag
    return is_annotated or found.setting("suspend").flag


def _evictions_allowed(job: Object) -> int | None:
    """Follow the first rule of the Job's `podFailurePolicy` that is about disruptions, and else its backoff limit."""
    actions = (
        rule["action"].text
        for rule in job.setting("podFailurePolicy.rules")
        if any(condition["type"].text == "DisruptionTarget" for condition in rule["onPodConditions"])
    )
    action = next(actions, "Count")
    if action != "Count":
        return None if action == "Ignore" else 0
    per_index = job.setting("backoffLimitPerIndex")
    if per_index.text:  # each index has its own count, and only one pod
        return None if per_index.count else 0
    limit, failed = job.setting("backoffLimit"), job.manifest.at("status.failed")
    return max(0, (limit.count if limit.text else _DEFAULT_BACKOFF_LIMIT) - (failed.count if failed else 0))

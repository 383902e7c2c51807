"""Reads the `scheduler` section, and renders its setting for the agent, and its ConfigMap if Argo CD is to own it."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ...agent.tasks import preference
from ...agent.tasks.preference import SCHEDULER, SCHEDULER_KEY
from ...inventory.schema import SUBDOMAIN
from ...inventory.sections import ClusterReader
from ...model.cluster import Cluster
from ...model.hardware.configs import digest
from ...model.part import Output, Part, Reader
from ...text import limits, yamlfile
from ...text.findings import Mistake
from ...text.source import File, Position, Value
from ...text.wording import quoted

_PREFERENCES = {name.lower(): name for name in ("MoreGPURequest", "LessCPURequest")}
_EXPORT = f"export it with `oc get configmap {SCHEDULER} -n NAMESPACE -o yaml`"
_TRACKING = ("kubectl.kubernetes.io/", "argocd.argoproj.io/", "app.kubernetes.io/instance", "gpugen/")


class SchedulerExport(NamedTuple):
    """The scheduler's ConfigMap as exported, less the fields that the API server fills in."""

    labels: Mapping[str, str]
    annotations: Mapping[str, str]
    data: Mapping[str, str]
    binary_data: Mapping[str, str]


class Scheduler(NamedTuple):
    namespace: str
    node_preference: str
    export: SchedulerExport | None


def read(reader: ClusterReader) -> Scheduler:
    export, namespace = None, reader.setting("scheduler", "namespace")
    if "baseFile" in reader.document["scheduler"]:
        with reader.report.reading("scheduler", "baseFile"):
            export, origin = _export(*reader.base_file(reader.document["scheduler"]))
            namespace = _namespace(reader, origin)
    stated = reader.setting("scheduler", "nodePreference")
    return Scheduler(namespace, _PREFERENCES.get(stated.lower(), stated), export)


def _namespace(reader: ClusterReader, of_export: object) -> str:
    """Return the scheduler's namespace. The export's serves as the default, and must not contradict a stated one."""
    section = reader.document["scheduler"]
    namespace: str = reader.setting("scheduler", "namespace")
    if not isinstance(of_export, str) or of_export in ("", namespace):
        return namespace
    if reader.report.doubts.about("scheduler", "namespace"):
        return namespace
    if "namespace" in section or not re.fullmatch(SUBDOMAIN, of_export):
        message = f"the export is from namespace {quoted(of_export)}, not {namespace}"
        cure = "correct `namespace`, or export this cluster's own ConfigMap"
        raise Mistake("invalid-base-file", section["baseFile"].position, message, cure)
    return of_export


def _export(file: File, blame: Position) -> tuple[SchedulerExport, object]:
    """Return the exported ConfigMap, and the namespace that it states."""
    document, duplicates = yamlfile.parse(file)
    if duplicates:
        raise Mistake("duplicate-key", duplicates[0].position, duplicates[0].message, _EXPORT)
    items = list(document["items"])
    if len(items) == 1:
        document = items[0]
    metadata = document["metadata"]
    for key, value, wanted in (("kind", document["kind"], "ConfigMap"), ("name", metadata["name"], SCHEDULER)):
        if value.data != wanted:
            found = f"its {key} is {quoted(value.plain())}" if value.data else f"it has no {key}"
            message = f"this is not the ConfigMap {SCHEDULER}: {found}"
            raise Mistake("invalid-base-file", value.position, message, _EXPORT)
    mappings = metadata["labels"], metadata["annotations"], document["data"], document["binaryData"]
    export = SchedulerExport(*map(_texts, mappings))
    if SCHEDULER_KEY not in export.data:
        raise Mistake("invalid-base-file", blame, f"{file.path} has no {SCHEDULER_KEY} in its data", _EXPORT)
    if limits.applied_bytes(export) > limits.CONFIG_MAP_BYTES:
        raise Mistake("too-large", blame, f"{file.path} is too large for Argo CD to apply", "remove `baseFile`")
    try:
        preference.current(export.data[SCHEDULER_KEY])
    except preference.Ambiguous as error:
        message = f"cannot set nodePreference in {SCHEDULER_KEY}: {error}"
        cure = "leave one top-level `nodePreference: VALUE` line"
        raise Mistake("invalid-base-file", document["data"][SCHEDULER_KEY].key, message, cure) from None
    return export, metadata["namespace"].data


def _texts(mapping: Value) -> dict[str, str]:
    """Return a mapping of the ConfigMap, without the keys by which tools track an object."""
    for key, value in mapping.items():
        if not isinstance(value.data, str):
            raise Mistake("invalid-base-file", value.key, f"{quoted(key)} must be text in a ConfigMap", _EXPORT)
    return {key: value.data for key, value in mapping.items() if not key.startswith(_TRACKING)}


def outputs(cluster: Cluster) -> Iterator[Output]:
    scheduler = cluster.section(Scheduler)
    assert scheduler
    data = dict(scheduler.export.data) if scheduler.export else {}
    if data:
        data[SCHEDULER_KEY] = preference.changed(data[SCHEDULER_KEY], scheduler.node_preference)
    # Argo CD applies a whole ConfigMap itself. Its digest tells the agent when to restart the scheduler.
    context = {"scheduler": scheduler, "data": data, "digest": data and digest(json.dumps(data, sort_keys=True), 16)}
    yield Output("patches/scheduler.json", "scheduler/patch.json.j2", context, Reader.AGENT)
    yield Output("scheduler.yaml", "scheduler/objects.yaml.j2", context, Reader.ARGO_CD)


PART = Part(read, outputs=outputs)

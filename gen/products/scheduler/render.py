"""Reads the `scheduler` section, and the exported ConfigMap that it may name."""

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
from ...text.source import File, Position
from ...text.wording import quoted

_PREFERENCES = {name.lower(): name for name in ("MoreGPURequest", "LessCPURequest")}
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
    section = reader.document["scheduler"]
    export, namespace = None, reader.setting("scheduler", "namespace")
    if "baseFile" in section:
        with reader.report.reading("scheduler", "baseFile"):
            export, origin = _export(*reader.base_file(section))
            if origin and origin != namespace and not reader.report.doubts.about("scheduler", "namespace"):
                if "namespace" in section or not re.fullmatch(SUBDOMAIN, origin):
                    message = f"the export is from namespace {quoted(origin)}, not {namespace}"
                    cure = "correct `namespace`, or export this cluster's own ConfigMap"
                    raise Mistake("invalid-base-file", section["baseFile"].position, message, cure)
                namespace = origin
    preference = reader.setting("scheduler", "nodePreference")
    return Scheduler(namespace, _PREFERENCES.get(preference.lower(), preference), export)


def _export(file: File, blame: Position) -> tuple[SchedulerExport, str | None]:
    """Return the exported ConfigMap, and the namespace that it came from."""
    cure = f"export it with `oc get configmap {SCHEDULER} -n NAMESPACE -o yaml`"
    document, duplicates = yamlfile.parse(file)
    if duplicates:
        raise Mistake("duplicate-key", duplicates[0].position, duplicates[0].message, cure)
    items = list(document["items"])
    if len(items) == 1:
        document = items[0]
    metadata = document["metadata"]
    for key, value, wanted in (("kind", document["kind"], "ConfigMap"), ("name", metadata["name"], SCHEDULER)):
        if value.data != wanted:
            found = f"its {key} is {quoted(value.plain())}" if value.data else f"it has no {key}"
            message = f"this is not the ConfigMap {SCHEDULER}: {found}"
            raise Mistake("invalid-base-file", value.position, message, cure)
    parts = [
        part.items() for part in (metadata["labels"], metadata["annotations"], document["data"], document["binaryData"])
    ]
    for key, value in (item for part in parts for item in part):
        if not isinstance(value.data, str):
            raise Mistake("invalid-base-file", value.key, f"{quoted(key)} must be text in a ConfigMap", cure)
    export = SchedulerExport(*({k: v.data for k, v in part if not k.startswith(_TRACKING)} for part in parts))
    if SCHEDULER_KEY not in export.data:
        raise Mistake("invalid-base-file", blame, f"{file.path} has no {SCHEDULER_KEY} in its data", cure)
    if limits.applied_bytes(export) > limits.CONFIG_MAP_BYTES:
        raise Mistake("too-large", blame, f"{file.path} is too large for Argo CD to apply", "remove `baseFile`")
    try:
        preference.current(export.data[SCHEDULER_KEY])
    except preference.Ambiguous as error:
        position = document["data"][SCHEDULER_KEY].key
        message = f"cannot set nodePreference in {SCHEDULER_KEY}: {error}"
        raise Mistake(
            "invalid-base-file", position, message, "leave one top-level `nodePreference: VALUE` line"
        ) from None
    namespace = metadata["namespace"].data
    return export, namespace if isinstance(namespace, str) else None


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

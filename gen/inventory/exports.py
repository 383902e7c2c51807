"""Reads the files that users export from IBM's products and name as `baseFile`."""

import json
from typing import Any

from .. import limits, service_profile, yamlfile
from ..agent.tasks import definitions, preference
from ..core import names
from ..findings import Mistake
from ..model import SchedulerExport
from ..source import File, Position
from ..wording import quoted

_TRACKING = ("kubectl.kubernetes.io/", "argocd.argoproj.io/", "app.kubernetes.io/instance", "gpugen/")


def runtime_definition(file: File, blame: Position) -> dict[str, Any]:
    cure = "save the reply to GET /v2/runtime_definitions/GUID?include=launch_configuration, or a NAME-server.json file"
    too_deep = Mistake("too-large", blame, f"values in {file.path} nest more than {limits.NESTING} deep", cure)
    try:
        definition = json.loads(file.content)
        json.dumps(definition, allow_nan=False, ensure_ascii=False).encode()
    except json.JSONDecodeError as error:
        position = Position(file, error.lineno, error.colno)
        cure = f"JSON allows no comments or trailing commas. Correct the file, or {cure}"
        raise Mistake("invalid-base-file", position, f"this is not valid JSON: {error.msg}", cure) from None
    except ValueError as error:
        raise Mistake("invalid-base-file", blame, f"{file.path} is not valid JSON: {error}", cure) from None
    except RecursionError:
        raise too_deep from None
    if _depth(definition) > limits.NESTING:
        raise too_deep
    if problem := _definition_problem(definition):
        raise Mistake("invalid-base-file", blame, f"{file.path} {problem}", cure)
    return dict(definition)


def _definition_problem(definition: Any) -> str | None:
    entity = definition.get("entity", definition) if isinstance(definition, dict) else None
    if not isinstance(entity, dict) or not entity.keys() & {"image", "displayName", "name", "launch_configuration"}:
        return "is not one runtime definition"
    if definitions.is_api_shape(definition) and not isinstance(entity.get("launch_configuration"), dict):
        return "has no launch_configuration, so a runtime made from it could not start"
    for settings in (entity, entity.get("launch_configuration", {})):
        try:
            definitions.derive(settings, "", "", definitions.scheduling([{names.POOL_LABEL: ""}], []), "entity")
        except (AttributeError, KeyError, TypeError):
            return "has a nodeAffinity or tolerations that is not in the Kubernetes shape"
    return None


def _depth(data: Any) -> int:
    depth, level = 0, [data]
    while level := [item for item in level if isinstance(item, dict | list)]:
        depth += 1
        level = [inner for item in level for inner in (item.values() if isinstance(item, dict) else item)]
    return depth


def scheduler_config_map(file: File, blame: Position) -> tuple[SchedulerExport, str | None]:
    """The export, and the namespace that it came from."""
    cure = f"export it with `oc get configmap {preference.SCHEDULER} -n NAMESPACE -o yaml`"
    document, duplicates = yamlfile.parse(file)
    if duplicates:
        raise Mistake("duplicate-key", duplicates[0].position, duplicates[0].message, cure)
    if len(items := list(document["items"])) == 1:
        document = items[0]
    metadata = document["metadata"]
    for key, value, wanted in (
        ("kind", document["kind"], "ConfigMap"),
        ("name", metadata["name"], preference.SCHEDULER),
    ):
        if value.data != wanted:
            found = f"its {key} is {quoted(value.plain())}" if value.data else f"it has no {key}"
            message = f"this is not the ConfigMap {preference.SCHEDULER}: {found}"
            raise Mistake("invalid-base-file", value.position, message, cure)
    parts = [
        part.items() for part in (metadata["labels"], metadata["annotations"], document["data"], document["binaryData"])
    ]
    for key, value in (item for part in parts for item in part):
        if not isinstance(value.data, str):
            raise Mistake("invalid-base-file", value.key, f"{quoted(key)} must be text in a ConfigMap", cure)
    export = SchedulerExport(*({k: v.data for k, v in part if not k.startswith(_TRACKING)} for part in parts))
    if preference.SCHEDULER_KEY not in export.data:
        raise Mistake("invalid-base-file", blame, f"{file.path} has no {preference.SCHEDULER_KEY} in its data", cure)
    if limits.applied_bytes(export) > limits.CONFIG_MAP_BYTES:
        raise Mistake("too-large", blame, f"{file.path} is too large for Argo CD to apply", "remove `baseFile`")
    try:
        preference.current(export.data[preference.SCHEDULER_KEY])
    except preference.Ambiguous as error:
        position = document["data"][preference.SCHEDULER_KEY].key
        message = f"cannot set nodePreference in {preference.SCHEDULER_KEY}: {error}"
        raise Mistake(
            "invalid-base-file", position, message, "leave one top-level `nodePreference: VALUE` line"
        ) from None
    namespace = metadata["namespace"].data
    return export, namespace if isinstance(namespace, str) else None


def conductor_profile(file: File) -> str:
    try:
        return service_profile.read(file.content)
    except service_profile.NotAProfile as error:
        position = Position(file, error.line, error.column)
        cure = "copy the file that `egosh service view NAME -p` writes, in the encoding that its first line declares"
        raise Mistake("invalid-base-file", position, f"this is not a service profile: {error}", cure) from None

"""Reads a runtime definition that a user has downloaded and names as `baseFile`."""

import json
from typing import Any

from ... import limits
from ...agent.tasks import definitions
from ...core import names
from ...findings import Mistake
from ...source import File, Position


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

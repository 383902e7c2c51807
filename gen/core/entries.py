"""The two ways in which an operator's ConfigMap holds named configs."""

import json
from typing import Any, NamedTuple

from . import names
from .documents import Json
from .reasons import Refused


class OneFile(NamedTuple):
    """All entries are in one section of one JSON file."""

    file: str
    section: str

    def wanted(self, document: Json) -> Json:
        return dict(document.get(self.section, {}))

    def read(self, config_map: Json) -> Json:
        try:
            return self.wanted(json.loads(config_map.get("data", {}).get(self.file, "{}")))
        except (ValueError, TypeError, AttributeError):
            message = f"{config_map['metadata']['name']} is no longer the JSON that the agent wrote. Undo the edit."
            raise Refused("ConfigDamaged", message) from None

    def write(self, config_map: Json, entries: Json, wanted: Json) -> None:
        data = config_map.setdefault("data", {})
        document = json.loads(data.get(self.file, "{}")) or wanted
        data[self.file] = json.dumps(document | {self.section: entries}, indent=2, sort_keys=True)


class OneKeyEach:
    """Each entry is a key of the ConfigMap."""

    def wanted(self, document: Json) -> Json:
        return document | {names.UNSHARED: {"version": "v1"}}

    def read(self, config_map: Json) -> Json:
        return {name: _parsed(text) for name, text in config_map.get("data", {}).items()}

    def write(self, config_map: Json, entries: Json, wanted: Json) -> None:
        data, before = config_map.get("data", {}), self.read(config_map)
        config_map["data"] = {
            name: data[name] if name in data and entry == before[name] else json.dumps(entry, indent=2)
            for name, entry in entries.items()
        }


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text  # someone else's YAML

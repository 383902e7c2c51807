"""The ConfigMaps of named configs that the operators read, and the two ways in which they hold their entries."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any, NamedTuple

from ..kube import names
from ..kube.documents import Json, Path
from ..kube.reasons import Refused

if TYPE_CHECKING:
    from ..kube.pods import Pod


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
            problem = f"{config_map['metadata']['name']} is no longer the JSON that the agent wrote"
            raise Refused("ConfigDamaged", problem, "undo the edit") from None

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


class ConfigFile(NamedTuple):
    """A ConfigMap of named configs. A node picks one with a label."""

    name: str
    vendor: str
    label: str
    config_map: str
    """The name of gpugen's own."""
    reference: Path
    """The operator's field that says which ConfigMap it reads."""
    reader: str
    """The operand that mounts it."""
    format: OneFile | OneKeyEach
    default: Path = ()
    """The operator's field that names the config for nodes without the label."""
    built_in: tuple[str | None, ...] = ()
    """The values of `reference` that stand for the vendor's own file of stock layouts."""
    is_reapplied: bool = False
    """Whether any edit of the file makes the reader apply its config again, on every node."""
    is_read_on_demand: bool = False
    """Whether the operator runs the reader only once it is told to."""

    def is_read_by(self, pod: Pod) -> bool:
        """Return whether the pod is the operand that applies this file's configs. A release may lend NFD its name."""
        return pod.operand_of == self.vendor and self.reader in pod.app and not pod.is_nfd

"""The MIG, sharing and DCM ConfigMaps. Argo CD creates them empty; the agent keeps every entry that is still named.

An entry that something names is never changed either: DCM would repartition all its nodes at once, and mig-manager
at its next start.
"""

from __future__ import annotations

import json
import logging
import re
import time
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from . import names
from .api import Api, config_map_path
from .documents import Json, annotations_of, dig, read_record, write_record
from .nodes import Node
from .plan import Plan, Pool
from .pods import Pod
from .stops import Refused
from .survey import Survey

log = logging.getLogger(__name__)


class Kind(NamedTuple):
    name: str
    """Of the plan's file."""
    vendor: str
    label: str
    config_map: str
    reference: str
    """The operator's field that names the ConfigMap."""
    reader: str
    """The operand that mounts it."""
    file: str | None = None
    section: str = ""
    """Where the entries are. Without a file, each is a key of the ConfigMap."""


MIG = Kind(
    "mig",
    "nvidia",
    names.MIG_LABEL,
    names.MIG_CONFIG_MAP,
    "migManager.config.name",
    "mig-manager",
    "config.yaml",
    "mig-configs",
)
SHARING = Kind(
    "sharing", "nvidia", names.SHARING_LABEL, names.SHARING_CONFIG_MAP, "devicePlugin.config.name", "device-plugin"
)
DCM = Kind(
    "dcm",
    "amd",
    names.DCM_LABEL,
    names.DCM_CONFIG_MAP,
    "configManager.config.name",
    "device-config-manager",
    "config.json",
    "gpu-config-profiles",
)
KINDS = (MIG, SHARING, DCM)
OPERATORS = {"nvidia": "ClusterPolicy", "amd": "DeviceConfig"}

BUILT_IN_MIG_FILES = (None, "", "default-mig-parted-config")


class Configs:
    """One kind's ConfigMap, given the operator's object as it was when the run began."""

    def __init__(self, kind: Kind, api: Api, plan: Plan, survey: Survey, operator: Json | None) -> None:
        self.kind, self._api, self._plan, self._survey = kind, api, plan, survey
        self._path = config_map_path(plan.operator_namespaces[kind.vendor], kind.config_map)
        self._reference = dig(operator, f"spec.{kind.reference}")
        self.default: str | None = dig(operator, "spec.devicePlugin.config.default") if kind is SHARING else None
        self._was_in_use = self._reference == kind.config_map
        self.is_in_use = self._was_in_use or kind.reference in plan.patches[OPERATORS[kind.vendor]].fields
        """Whether the operator reads this ConfigMap, or is about to."""
        self._live = api.find(self._path) if self.is_in_use else None
        document = plan.configs.get(kind.name, {})
        self._planned: Json = (
            document.get(kind.section, {}) if kind.file else document | {names.UNSHARED: {"version": "v1"}}
        )

    def carriers(self) -> dict[str, list[Node]]:
        """The nodes that name each config. The operator's default counts as named."""
        found: dict[str, list[Node]] = {self.default: []} if self.default else {}
        for node in self._survey.nodes.values():
            ignored = self.kind is MIG and node.labels.get("nvidia.com/mig.capable") == "false"
            if (name := node.labels.get(self.kind.label)) and not ignored:
                found.setdefault(name, []).append(node)
        return found

    def wanted(self) -> set[str]:
        """The names that nodes carry or are about to get."""
        return {*self.carriers(), *filter(None, (pool.labels.get(self.kind.label) for pool in self._plan.pools))}

    def has(self, name: str) -> bool:
        return name in self._entries(self._live)

    def objections(self) -> Iterator[str]:
        """Why the operator must not be given this file."""
        if not self.is_in_use:
            return
        if not self._live:
            yield f"ConfigMap {self.kind.config_map} is missing from the operator's namespace. Sync the whole overlay."
            return
        live = self._entries(self._live)
        defined = live | self._planned | self._aliased()
        for name, nodes in self.carriers().items():
            if name not in defined and not self._was_in_use and not self._will_be_drained(name, nodes):
                who = f"node {nodes[0].name}" if nodes else "the ClusterPolicy's default"
                yield (
                    f"{who} names the {self.kind.name} config {name}, which gpugen's file lacks. If it means a "
                    "pool's layout, add it to that pool's configAliases; `gpugen import` does that for a whole cluster."
                )
            elif name in defined and self.kind.file and not (self._was_in_use and name in live):
                for node in nodes:
                    if self._is_unapplied(node, name) and (
                        busy := self._survey.gpu_pods_on(node.name, self.kind.vendor)
                    ):
                        yield (
                            f"node {node.name} names {name} but does not have that layout, and its operator would try "
                            f"again under pod {busy[0]}. Empty the node, or label it with the layout that it has."
                        )

    def fill(self) -> None:
        def add(config_map: Json) -> None:
            entries, named = self._entries(config_map), self._named()
            record = self._record(config_map)
            for name, entry in (self._aliased() | self._planned).items():
                if name not in entries or (name not in named and entries[name] != entry):
                    # A pod that is told to mount the ConfigMap later finds the entry there from its start.
                    entries[name], record[name] = entry, int(time.time()) + 1 if self._was_in_use else 0
                elif self.kind is MIG:
                    entries[name] = _with_new_models(entries[name], entry)
            self._store(config_map, entries, record)

        if self._live:
            self._live = self._api.edit(self._path, add)

    def sweep(self) -> None:
        """Drop the agent's entries that have left the plan and that nothing names any more."""

        def drop(config_map: Json) -> None:
            entries, record = self._entries(config_map), self._record(config_map)
            for name in record.keys() - self._planned.keys() - self._named() - {names.MIG_DISABLED}:
                entries.pop(name, None)
                del record[name]
            self._store(config_map, entries, record)

        if self._live:
            self._api.edit(self._path, drop, self._live)

    def unseen(self, name: str, pods: Sequence[Pod]) -> str | None:
        """What a node with these pods waits for before it can be given this name. Operators do not try twice."""
        if not self._live:
            return None
        operands = [pod for pod in pods if pod.operand_of == self.kind.vendor]
        readers = [pod for pod in operands if self.kind.reader in pod.app and not pod.is_leaving]
        if self.kind is DCM and operands and not readers:
            return "its device-config-manager pod to start"
        added = self._record(self._live).get(name, 0)
        for pod in readers:
            if self.kind.config_map not in pod.config_maps:
                return f"pod {pod} to be replaced by one that mounts {self.kind.config_map}"
            if pod.started < added and time.time() < added + self._plan.rollout.config_delay:
                return f"the kubelet to show pod {pod} the new config {name}"
        return None

    def is_foreign_and_lacks(self, name: str) -> str | None:
        """The name of the user's own MIG file, if the operator reads that and it has no such config."""
        text = self._foreign_text
        return None if text is None or re.search(rf"(?<![\w.-]){re.escape(name)}[\"']?\s*:", text) else self._reference

    @cached_property
    def _foreign_text(self) -> str | None:
        if self.kind is not MIG or self.is_in_use or self._reference in BUILT_IN_MIG_FILES:
            return None
        found = self._api.find(config_map_path(self._plan.operator_namespaces["nvidia"], self._reference), (403, 404))
        return found.get("data", {}).get(MIG.file) if found else None

    def _named(self) -> set[str]:
        """Also the names that a node may be given back."""
        named = set(self.carriers())
        for node in self._survey.nodes.values():
            earlier = (
                node.owned["labels"].get(self.kind.label, {}).get("before")
                if self.kind is SHARING
                else node.rollout.get("from")
            )
            named.update([earlier] if earlier else ())
        return named

    def _aliased(self) -> Json:
        """An entry for each alias in use, as long as its nodes bear out that it means their pool's layout."""
        entries = {}
        for name, nodes in self.carriers().items():
            vouching = [pool for pool in self._plan.pools_of(self.kind.vendor) if name in pool.aliases]
            own = [self._survey.pool_of(node) for node in nodes]
            vouching.sort(key=lambda pool: pool not in own)
            if vouching and (meaning := self._name_in(vouching[0])) in self._planned:
                pools = [pool if pool and pool in vouching else vouching[0] for pool in own]
                if all(self._bears_out(node, pool) for node, pool in zip(nodes, pools, strict=True)):
                    entries[name] = self._planned[meaning]
        return entries

    def _name_in(self, pool: Pool) -> str:
        return (pool.sharing or names.UNSHARED) if self.kind is SHARING else pool.layout or ""

    def _bears_out(self, node: Node, pool: Pool) -> bool:
        return node.runs_mps == is_mps(pool.sharing) if self.kind is SHARING else node.agrees_with(pool)

    def _will_be_drained(self, name: str, nodes: Sequence[Node]) -> bool:
        """A wrong alias gets no entry. An unknown name leaves the GPUs alone until the node's turn comes."""
        pools = [self._survey.pool_of(node) for node in nodes]
        return bool(self.kind.file) and all(pool and name in pool.aliases for pool in pools)

    def _is_unapplied(self, node: Node, name: str) -> bool:
        pool, state = self._survey.pool_of(node), node.state(self.kind.vendor)
        disagrees = bool(pool and pool.layout == name and not node.agrees_with(pool))
        return state == "failed" or (state != "success" and disagrees)

    def _entries(self, config_map: Json | None) -> Json:
        data = (config_map or {}).get("data", {})
        if not self.kind.file:
            return {name: _parsed(text) for name, text in data.items()}
        try:
            return dict(json.loads(data.get(self.kind.file, "{}")).get(self.kind.section, {}))
        except (ValueError, AttributeError):
            raise Refused(
                f"{self.kind.config_map} is no longer the JSON that the agent wrote. Undo the edit."
            ) from None

    def _record(self, config_map: Json) -> dict[str, int]:
        """When each of the agent's entries was added."""
        record = read_record(annotations_of(config_map), names.OWNED_ANNOTATION, self.kind.config_map)
        return dict(record.get("entries", {}))

    def _store(self, config_map: Json, entries: Json, record: dict[str, int]) -> None:
        before = self._entries(config_map)
        if entries == before:
            return
        log.info("%s now has %s", self.kind.config_map, ", ".join(sorted(entries)) or "no entries")
        write_record(annotations_of(config_map), names.OWNED_ANNOTATION, {"entries": record})
        data = config_map.setdefault("data", {})
        if self.kind.file:
            document = json.loads(data.get(self.kind.file, "{}")) or self._plan.configs[self.kind.name]
            data[self.kind.file] = json.dumps(document | {self.kind.section: entries}, indent=2, sort_keys=True)
        else:
            unchanged = {name: data[name] for name in entries if entries[name] == before.get(name)}
            config_map["data"] = {name: json.dumps(entry, indent=2) for name, entry in entries.items()} | unchanged


def is_mps(sharing_name: str | None) -> bool:
    return bool(sharing_name and sharing_name.startswith("mps-"))


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text  # someone else's YAML


def _with_new_models(live: list[Json], planned: list[Json]) -> list[Json]:
    """A stock name that is in use can still learn a GPU model, as that changes nothing for the others."""
    if not all("device-filter" in row for row in (*live, *planned)):
        return live
    known = {pci_id for row in live for pci_id in row["device-filter"]}
    rows = (
        row | {"device-filter": [pci_id for pci_id in row["device-filter"] if pci_id not in known]} for row in planned
    )
    return live + [row for row in rows if row["device-filter"]]

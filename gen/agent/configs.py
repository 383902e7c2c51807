"""The MIG, sharing and DCM ConfigMaps. Argo CD creates them empty; the agent keeps every entry that is still named.

An entry that something names is never changed either: DCM would repartition all its nodes at once, and mig-manager
at its next start.
"""

from __future__ import annotations

import logging
import re
import time
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from ..core import names
from .api import Api, config_map_path
from .documents import Json, dig
from .entries import OneFile, OneKeyEach, added_at, note_added_at
from .journal import some
from .nodes import Node
from .plan import Plan
from .pods import Pod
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
    format: OneFile | OneKeyEach


_MIG_FILE = "config.yaml"
MIG = Kind(
    name="mig",
    vendor="nvidia",
    label=names.MIG_LABEL,
    config_map=names.MIG_CONFIG_MAP,
    reference="migManager.config.name",
    reader="mig-manager",
    format=OneFile(_MIG_FILE, "mig-configs"),
)
SHARING = Kind(
    name="sharing",
    vendor="nvidia",
    label=names.SHARING_LABEL,
    config_map=names.SHARING_CONFIG_MAP,
    reference="devicePlugin.config.name",
    reader="device-plugin",
    format=OneKeyEach(),
)
DCM = Kind(
    name="dcm",
    vendor="amd",
    label=names.DCM_LABEL,
    config_map=names.DCM_CONFIG_MAP,
    reference="configManager.config.name",
    reader="device-config-manager",
    format=OneFile("config.json", "gpu-config-profiles"),
)
KINDS = (MIG, SHARING, DCM)
OPERATORS = {"nvidia": "ClusterPolicy", "amd": "DeviceConfig"}

BUILT_IN_MIG_FILES = (None, "", "default-mig-parted-config")


class Configs:
    """One kind's ConfigMap, given the operator's object as it was when the run began."""

    def __init__(self, kind: Kind, api: Api, plan: Plan, survey: Survey, operator: Json | None) -> None:
        self.kind, self._api, self._plan, self._survey = kind, api, plan, survey
        self._namespace = plan.operator_namespaces[kind.vendor]
        self._path = config_map_path(self._namespace, kind.config_map)
        self._reference = dig(operator, f"spec.{kind.reference}")
        self._document = plan.configs.get(kind.name, {})
        self.planned = kind.format.planned(self._document)
        self.default: str | None = dig(operator, "spec.devicePlugin.config.default") if kind is SHARING else None
        self.was_in_use: bool = self._reference == kind.config_map
        self.is_in_use = self.was_in_use or kind.reference in plan.patches[OPERATORS[kind.vendor]].fields
        """Whether the operator reads this ConfigMap, or is about to."""
        self._live = api.find(self._path) if self.is_in_use else None

    @property
    def exists(self) -> bool:
        return self._live is not None

    def has(self, name: str) -> bool:
        return self._live is not None and name in self.kind.format.read(self._live)

    def carriers(self) -> dict[str, list[Node]]:
        """The nodes that name each config. The operator's default counts as named."""
        found: dict[str, list[Node]] = {self.default: []} if self.default else {}
        for node in self._survey.nodes.values():
            if (name := node.labels.get(self.kind.label)) and not (self.kind is MIG and node.lacks_mig):
                found.setdefault(name, []).append(node)
        return found

    def wanted(self) -> set[str]:
        """The names that nodes carry or are about to get."""
        return {*self.carriers(), *filter(None, (pool.labels.get(self.kind.label) for pool in self._plan.pools))}

    def fill(self, aliased: Json) -> None:
        """Add the planned entries, and those for aliases."""

        def add(config_map: Json) -> None:
            entries, times, named = self.kind.format.read(config_map), added_at(config_map), self._named()
            for name, entry in (aliased | self.planned).items():
                if name not in entries or (name not in named and entries[name] != entry):
                    # A pod that is told to mount the ConfigMap later finds the entry there from its start.
                    entries[name], times[name] = entry, int(time.time()) + 1 if self.was_in_use else 0
                elif self.kind is MIG:
                    entries[name] = _with_new_models(entries[name], entry)
            self._store(config_map, entries, times)

        if self._live:
            self._live = self._api.edit(self._path, add)

    def sweep(self) -> None:
        """Drop the agent's entries that have left the plan and that nothing names any more."""

        def drop(config_map: Json) -> None:
            entries, times = self.kind.format.read(config_map), added_at(config_map)
            # The file stands in for NVIDIA's own, so its stock names must go on working for any node.
            stock = {name for name in times if self.kind is MIG and name.startswith("all-")}
            for name in times.keys() - self.planned.keys() - self._named() - stock:
                entries.pop(name, None)
                del times[name]
            self._store(config_map, entries, times)

        # Any edit makes DCM try again on a node that it has failed on, busy or not.
        would_retry = self.kind is DCM and any(node.state("amd") == "failed" for node in self._survey.nodes.values())
        if self._live and not would_retry:
            self._api.edit(self._path, drop, self._live)

    def unseen(self, name: str, pods: Sequence[Pod]) -> str | None:
        """What a node with these pods waits for before it can be given this name. Operators do not try twice."""
        operands = [pod for pod in pods if pod.operand_of == self.kind.vendor]
        # One that is terminating counts too: it still watches the label, and would report a failure.
        readers = [pod for pod in operands if self.kind.reader in pod.app]
        if self.kind is DCM and operands and not readers:
            return f"its {DCM.reader} pod to start"
        added = added_at(self._live).get(name, 0) if self._live else 0
        for pod in readers:
            if self.kind.config_map not in pod.config_maps:
                return f"pod {pod} to be replaced by one that mounts {self.kind.config_map}"
            if pod.started < added and time.time() < added + self._plan.rollout.config_delay:
                return f"the kubelet to show pod {pod} the new config {name}"
        return None

    def foreign_file_without(self, name: str) -> str | None:
        """The user's own MIG ConfigMap, if the operator reads that and it has no such config."""
        text = self._foreign_text  # YAML, for which the standard library has no parser
        return None if text is None or re.search(rf"(?<![\w.-]){re.escape(name)}[\"']?\s*:", text) else self._reference

    @cached_property
    def _foreign_text(self) -> str | None:
        if self.is_in_use or self._reference in BUILT_IN_MIG_FILES:
            return None
        found = self._api.find(config_map_path(self._namespace, self._reference), (403, 404))
        return re.sub(r"(?m)(^|\s)#.*", "", found.get("data", {}).get(_MIG_FILE, "")) if found else None

    def _named(self) -> set[str]:
        """Also the names that a node may be given back."""
        named = set(self.carriers())
        for node in self._survey.nodes.values():
            if self.kind is SHARING and (claim := node.owned.labels.get(SHARING.label)) and claim.before:
                named.add(claim.before)
            if node.is_in_flight:
                named.add(node.flight.previous)
        return named

    def _store(self, config_map: Json, entries: Json, times: dict[str, int]) -> None:
        before = self.kind.format.read(config_map)
        if added := sorted(name for name in entries if entries[name] != before.get(name)):
            log.info("%s: adding %s", self.kind.config_map, some(added))
        if removed := sorted(before.keys() - entries.keys()):
            log.info("%s: removing %s, which nothing names any more", self.kind.config_map, some(removed))
        if added or removed:
            note_added_at(config_map, times)
            self.kind.format.write(config_map, entries, self._document)


def is_mps(sharing_name: str | None) -> bool:
    return bool(sharing_name and sharing_name.startswith("mps-"))


def _with_new_models(live: list[Json], planned: list[Json]) -> list[Json]:
    """A stock name that is in use can still learn a GPU model, as that changes nothing for the others."""
    if not all("device-filter" in row for row in (*live, *planned)):
        return live
    known = {pci_id for row in live for pci_id in row["device-filter"]}
    rows = (
        row | {"device-filter": [pci_id for pci_id in row["device-filter"] if pci_id not in known]} for row in planned
    )
    return live + [row for row in rows if row["device-filter"]]

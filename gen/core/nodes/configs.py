"""The MIG, sharing and DCM ConfigMaps. Argo CD creates them empty, and the agent fills them.

An entry that a node names is never removed or changed. DCM would repartition all its nodes at once, and mig-manager
would do so at its next start.
"""

import copy
import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from functools import cached_property
from typing import Any

from ..desired import Desired, Pool
from ..kube import machines, names, records
from ..kube.actions import EditObject
from ..kube.documents import Json, Ref, annotations_of, dig
from ..kube.nodes import Node
from ..kube.pods import Pod
from ..kube.reasons import Reason, some
from ..snapshot import Snapshot
from ..vendors import MIG, NVIDIA, SHARING, VENDORS, ConfigFile, Vendor, is_mps
from . import evidence

_COMMENT = re.compile(r"(^|\s)#.*", re.MULTILINE)
_KEY_END = r"""["']?\s*:"""
_STOCK_KEY = re.compile(r"\ball-[\w.-]+" + _KEY_END)


class Configs:
    """One vendor's config file, as it is and as it will be once the desired entries are added."""

    def __init__(self, vendor: Vendor, file: ConfigFile, desired: Desired, snapshot: Snapshot) -> None:
        self.vendor, self.file, self._desired, self._snapshot = vendor, file, desired, snapshot
        operator = snapshot.objects.get(desired.operators[vendor])
        reference = dig(operator, *file.reference)
        self.ref = Ref.config_map(file.config_map, desired.namespaces[vendor])
        self.default: str | None = dig(operator, *file.default) if file.default else None
        """The config of the nodes that name none."""
        self.was_in_use: bool = reference == file.config_map
        self.is_in_use = self.was_in_use or desired.operator_patch(vendor).value(file.reference) is not None
        """Whether the operator reads gpugen's ConfigMap already, and whether it will after this sync."""
        self.replaces_users_file = self.is_in_use and not self.was_in_use and reference not in file.built_in
        is_foreign = file.built_in and not self.is_in_use and reference
        self.foreign = Ref.config_map(reference, self.ref.namespace) if is_foreign else None
        """The file that the operator reads in place of gpugen's, if it names one: the user's, or the vendor's."""

        self._document = desired.documents.get(f"configs.{file.name}.json", {})
        self._live = snapshot.objects.get(self.ref) if self.is_in_use else None
        self.present = file.format.read(self._live) if self._live else {}
        self.added_at: dict[str, int] = records.on(self._live).get("entries", {}) if self._live else {}
        """The agent's own entries, each with the time from which a pod that starts is sure to see it."""

    # The entries that are needed

    @cached_property
    def nodes_naming(self) -> dict[str, list[Node]]:
        """The nodes that name each config. The operator's default counts as named."""
        found: dict[str, list[Node]] = {self.default: []} if self.default else {}
        for node in self._snapshot.nodes.values():
            name = node.labels.get(self.file.label)
            if name and not (self.file is MIG and NVIDIA.read(node).lacks_mig):
                found.setdefault(name, []).append(node)
        return found

    @cached_property
    def wanted(self) -> Json:
        """The desired entries, and one for each alias whose nodes are seen to have their pool's layout."""
        rendered = self.file.format.wanted(self._document)
        meanings = {alias: self._stands_for(alias) for alias in self.nodes_naming}
        return {alias: rendered[name] for alias, name in meanings.items() if name in rendered} | rendered

    def will_have(self, name: str) -> bool:
        return name in self.present or name in self.wanted

    def _stands_for(self, alias: str) -> str | None:
        """Return the rendered config that a name under `configAliases` stands for: that of the first pool to use it.

        The alias's entry takes effect without a drain. So return None if it would disturb a node that uses the alias.
        """
        pools = [pool for pool in self._desired.pools_of(self.vendor) if alias in pool.aliases]
        if not pools:
            return None
        users = self._users(alias)
        members = {pool: [node for node in users if self._desired.pool_of(node) is pool] for pool in pools}
        outsiders = [node for node in users if self._desired.pool_of(node) not in pools]
        first = next((pool for pool in pools if members[pool]), pools[0])
        if self.file is SHARING:
            name = first.sharing or names.UNSHARED
            keeps_mps = all(_has_mps_of(node, first) for node in users)
            spares_outsiders = all(_is_shared_as(node, self._document.get(name, {})) for node in outsiders)
            return name if keeps_mps and spares_outsiders else None
        members[first] += outsiders
        for pool, nodes in members.items():
            if not all(pool.layout == first.layout and evidence.agrees(node, pool) for node in nodes):
                return None
        return first.layout

    def _users(self, name: str) -> list[Node]:
        """Return the nodes that name a config. If it is the default, add the device plugin's nodes that name none."""
        if name != self.default:
            return self.nodes_naming[name]
        unlabelled = (node for node in self._snapshot.nodes.values() if not node.labels.get(self.file.label))
        return [*self.nodes_naming[name], *filter(_may_run_plugin, unlabelled)]

    # What a name does to a node

    def meaning_of(self, name: str) -> Any:
        """Return the layout that a name stands for after this sync, as an entry. None if that is unknown.

        Other files than gpugen's are not read, but NVIDIA's stock names say which profile they give.
        """
        if self.is_in_use and name in self.wanted:
            return self.wanted[name]
        if self.file is not MIG:
            return None
        if name == names.MIG_DISABLED:
            return [{"devices": "all", "mig-enabled": False}]
        stock = re.fullmatch(r"all-(\d+g\.\d+gb)", name)
        return [{"devices": "all", "mig-enabled": True, "mig-devices": {stock[1]: 1}}] if stock else None

    def starts_mps(self, name: str) -> bool:
        """Return whether a sharing config turns MPS on. An entry that someone has copied in may be YAML."""
        return is_mps(name) or bool(re.search(r"""(?m)^[^#\n]*\bmps["']?\s*:""", str(self.present.get(name))))

    def may_run_mps(self, node: Node) -> bool:
        """Return whether the node may run MPS. Without discovery labels, a config that gpugen cannot read may."""
        gpus = NVIDIA.read(node)
        if gpus.runs_mps or is_mps(gpus.sharing):
            return True
        name = gpus.sharing or self.default
        if gpus.runs_mps is False or not name:
            return False
        return self.starts_mps(name) or (name not in self.present and gpus.has_only_a_count)

    def foreign_file_lacks(self, name: str, pci_ids: Sequence[str]) -> bool:
        """Return whether the operator reads another file than gpugen's, and that has no such config for this GPU."""
        config_map = self._snapshot.objects.get(self.foreign) if self.foreign else None
        if not (self.foreign and config_map):
            return False
        rows = _text_of_config(dig(config_map, "data", "config.yaml") or "", name)
        if rows is None:
            return True
        if not pci_ids or self.foreign.name not in self.file.built_in:
            return False  # only in the vendor's file is it known where a config ends
        is_each_row_filtered = rows.count("device-filter") >= rows.count("mig-enabled") > 0
        return is_each_row_filtered and not any(f"0X{pci_id}10DE" in rows.upper() for pci_id in pci_ids)

    # Editing the file

    def edits(self, now: datetime, *, may_remove: bool) -> Iterator[EditObject]:
        """Add the wanted entries, and drop the agent's own that nothing wants or names any more."""
        if not self._live:
            return
        entries, times, named = dict(self.present), dict(self.added_at), self._named()
        for name, entry in self.wanted.items():
            if name not in entries or (name not in named and entries[name] != entry):
                entries[name], times[name] = entry, self._visible_from(now)
            elif self.file is MIG:
                entries[name] = _with_new_models(entries[name], entry)
        if may_remove:
            for name in self._removable() - named:
                entries.pop(name, None)
                del times[name]
        changes = {
            "adding": sorted(name for name in entries if entries[name] != self.present.get(name)),
            "removing the unused": sorted(self.present.keys() - entries.keys()),
        }
        if summary := "; ".join(f"{verb} {some(found)}" for verb, found in changes.items() if found):
            after = copy.deepcopy(self._live)
            records.write(annotations_of(after), names.OWNED_ANNOTATION, {"entries": times})
            self.file.format.write(after, entries, self._document)
            yield EditObject(self.ref, self._live, after, Reason("ConfigsEdited", summary))

    def _removable(self) -> set[str]:
        """Return the agent's own entries that are no longer wanted, if it is safe to remove them."""
        verdicts = (self.vendor.read(node).verdict for node in self._snapshot.nodes.values())
        if self.file.is_reapplied and "failed" in verdicts:
            return set()  # any edit makes DCM try again on that node, busy or not
        # The file replaces the vendor's own, so its stock names must go on working for any node.
        stock = {name for name in self.added_at if self.file.built_in and name.startswith("all-")}
        return self.added_at.keys() - self.wanted.keys() - stock

    def _named(self) -> set[str]:
        """Return the configs that nodes name now, will get from a MachineSet's template, or may be set back to."""
        named = {*self.nodes_naming, *machines.promised(self._snapshot.objects, self.file.label)}
        for node in self._snapshot.nodes.values():
            written = node.owned.labels.get(SHARING.label)
            if self.file is SHARING and written and written.before:
                named.add(written.before)
            if node.rollout:
                named.add(node.rollout.previous)
        return named

    def is_needed(self, earlier: Json) -> bool:
        """Return whether a node would name a missing config if the operator went back to its `earlier` file."""
        label = self.file.label
        of_pools = {pool.labels[label] for pool in self._desired.pools if pool.labels.get(label)}
        wanted = {*self.nodes_naming, *of_pools, *machines.promised(self._snapshot.objects, label)}
        stock = [self.vendor.whole_layout] if earlier["before"] in self.file.built_in else []
        return not wanted <= {*earlier.get("names", ()), *stock}

    def unseen(self, name: str, pods: Sequence[Pod], now: datetime) -> Reason | None:
        """Return what a node with these pods must wait for before it is labelled with this config, if anything.

        An operand that cannot find a config fails, and does not try again.
        """
        operands = [pod for pod in pods if pod.operand_of == self.vendor.name]
        # One that is terminating counts too: it still watches the label, and would report a failure.
        readers = [pod for pod in operands if self.file.is_read_by(pod)]
        if self.file.is_read_on_demand and operands and not readers:
            return Reason("OperandStale", f"its {self.file.reader} pod to start")
        added = self.added_at.get(name, 0) if name in self.present else self._visible_from(now)
        for pod in readers:
            if self.file.config_map not in pod.config_maps:
                return Reason("OperandStale", f"pod {pod} to be replaced by one that mounts {self.file.config_map}")
            if pod.started < added and now.timestamp() < added + self._desired.rollout.config_delay:
                return Reason("ConfigDelay", f"the kubelet to show pod {pod} the new config {name}")
        return None

    def _visible_from(self, now: datetime) -> int:
        """Return the time from which a starting pod sees an entry that is added now. 0 if no pod mounts the file."""
        return int(now.timestamp()) + 1 if self.was_in_use else 0


def by_file(desired: Desired, snapshot: Snapshot) -> dict[ConfigFile, Configs]:
    """Return every vendor's config files."""
    return {file: Configs(vendor, file, desired, snapshot) for vendor in VENDORS.values() for file in vendor.files}


def referenced(desired: Desired, objects: Mapping[Ref, Json | None]) -> list[Configs]:
    """Return the config files as far as the operators' objects tell of them. No ConfigMap is parsed."""
    operators = {ref: objects[ref] for ref in desired.operators.values() if ref in objects}
    return list(by_file(desired, Snapshot(nodes={}, objects=operators)).values())


def _text_of_config(file: str, name: str) -> str | None:
    """Return what follows a config's name in a mig-parted file, up to the next stock name. None if it is not there.

    The file is searched as text, since the standard library reads no YAML.
    """
    text = _COMMENT.sub("", file)
    key = re.search(r"(?<![\w.-])" + re.escape(name) + _KEY_END, text)  # not the end of a longer name
    if not key:
        return None
    next_key = _STOCK_KEY.search(text, key.end())
    return text[key.end() : next_key.start() if next_key else None]


def _may_run_plugin(node: Node) -> bool:
    gpus = NVIDIA.read(node)
    return gpus.is_present and not (gpus.vm_workload or gpus.is_plugin_off)


def _has_mps_of(node: Node, pool: Pool) -> bool:
    """Return whether the node runs MPS with as many shares as the pool has, or neither has MPS."""
    gpus = NVIDIA.read(node)
    if not is_mps(pool.sharing):
        return not gpus.runs_mps
    replicas = sum(pool.resources.values()) // pool.gpus
    return bool(gpus.runs_mps) and gpus.replicas.get(names.NVIDIA_GPU, replicas) == replicas


def _is_shared_as(node: Node, config: Json) -> bool:
    """Return whether the node would offer the same resources under this sharing config as it does now."""
    settings: Json = next(iter(config.get("sharing", {}).values()), {})
    replicas = {entry["name"]: entry["replicas"] for entry in settings.get("resources", ())}
    suffix = ".shared" if settings.get("renameByDefault") else ""
    gpus = NVIDIA.read(node)
    devices = gpus.devices.items()
    offered = {name + suffix if name in replicas else name: count * replicas.get(name, 1) for name, count in devices}
    return offered == gpus.resources


def _with_new_models(live: list[Json], wanted: list[Json]) -> list[Json]:
    """Return the live entry with rows for the GPU models that it lacks. That changes nothing for the other models."""
    if not all("device-filter" in row for row in (*live, *wanted)):
        return live
    known = {pci_id for row in live for pci_id in row["device-filter"]}
    rows = (row | {"device-filter": [each for each in row["device-filter"] if each not in known]} for row in wanted)
    return live + [row for row in rows if row["device-filter"]]

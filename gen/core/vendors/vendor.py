"""What gpugen needs to know of a GPU vendor: its operator, the config files which that reads, and its nodes' GPUs."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from ..kube import names
from ..kube.documents import Json, Path, Ref
from ..kube.reasons import Refused
from ..kube.taints import Taint, Toleration

if TYPE_CHECKING:  # `render` and `check` start faster without them
    from ..kube.nodes import Node
    from ..kube.pods import Pod

WHOLE = "whole"
"""The size of a GPU that is not divided. The other sizes are MIG profiles and AMD's modes."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Gpus:
    """What a node's labels and resources say of one vendor's GPUs. Like nodes give equal values."""

    is_present: bool
    """Whether discovery or a device plugin has found any."""
    product: str
    """The product label, without the endings that MIG and sharing add. Empty until discovery has run."""
    count: int | None
    """The cards that discovery counts. NVIDIA's counts instances instead if there is a `shape`."""
    shape: str | None
    """The one MIG profile or AMD mode that the labels report. `INVALID` if strategy single finds several profiles."""
    resources: Mapping[str, int] = field(hash=False)
    """What pods can have."""
    capacity: Mapping[str, int] = field(hash=False)
    """The same, counting unhealthy devices too."""
    layout: str | None
    """The MIG config or AMD profile that the node names."""
    verdict: str | None
    """The operator's word on the last layout that it tried, which may not be the one named now."""
    is_described: bool
    """Whether the node says what its devices are."""
    vm_workload: str | None
    """How the operator gives the GPUs to virtual machines. Such a node is healthy, and offers pods none."""
    slices: Mapping[str, int] = field(default_factory=dict, hash=False)
    """The MIG instances by profile, under strategy mixed. Their labels outlast a restarting device plugin."""
    replicas: Mapping[str, int] = field(default_factory=dict, hash=False)
    """By resource, where a label says. 0 means that the node has no such device."""
    sharing: str | None = None
    """The sharing config that the node names."""
    runs_mps: bool | None = None
    """None if no label says."""
    lacks_mig: bool = False
    is_plugin_off: bool = False
    """Whether a label keeps the operator's device plugin off the node."""
    driver: str | None = None
    """The version of NVIDIA's driver that discovery last found."""
    device_id: str = ""
    """The PCI id, where discovery reports it, as in `74A1`."""

    @property
    def devices(self) -> dict[str, float]:
        """The resources before sharing multiplied and renamed them. A share that is unhealthy leaves a fraction."""
        return self.unshared(self.resources)

    @property
    def is_divided(self) -> bool:
        """Whether the labels report MIG instances, or an AMD mode other than that of whole GPUs."""
        return bool(self.slices) or self.shape not in (None, "spx_nps1")

    @property
    def has_only_a_count(self) -> bool:
        """Whether the node offers devices, and does not say what they are."""
        return bool(self.resources) and not self.is_described

    def unshared(self, resources: Mapping[str, int]) -> dict[str, float]:
        """Return the devices that these amounts of the node's resources stand for."""
        amounts = {name.removesuffix(".shared"): amount for name, amount in resources.items()}
        return {name: amount / (self.replicas.get(name) or 1) for name, amount in amounts.items()}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Vendor(ABC):
    name: str
    operator_kind: tuple[str, str, str]
    """The API version, kind and resource of the operator's own object."""
    is_namespaced: bool
    layouts: ConfigFile
    sharing: ConfigFile | None
    state_label: str
    """Where the operator reports on the last layout that it tried."""
    whole_layout: str
    """The name of the layout of whole GPUs, given `gpus`."""
    strategy_field: Path
    strategy_key: str
    """The inventory's key for that field."""
    default_strategy: str
    """What holds if that field is absent."""
    plugin_switch: Path
    """The operator's field that turns its device plugin off when false."""
    presence_labels: tuple[str, ...]
    """The labels that discovery puts on a node with the vendor's GPUs."""
    toleration_fields: tuple[Path, ...]
    """The operator's lists of tolerations, the driver's first. An operand without one skips a tainted pool."""
    default_tolerations: tuple[Toleration, ...] = ()
    """Those that the operands have until the operator's object lists its own."""
    repartition_taint: Taint | None = None
    """A taint that must stop the operands before the GPUs are repartitioned."""
    retry_seconds: int = 0
    """How long the operator may report a failure and still succeed by itself."""
    work_seconds: int = 0
    """How long to let the operator finish one layout before the node is given another."""

    def __str__(self) -> str:
        return self.name

    def operator(self, name: str, namespace: str) -> Ref:
        return Ref(*self.operator_kind, name, namespace if self.is_namespaced else "")

    @property
    def files(self) -> tuple[ConfigFile, ...]:
        return (self.layouts, self.sharing) if self.sharing else (self.layouts,)

    def read(self, node: Node) -> Gpus:
        """Return what the node says of this vendor's GPUs. Each Node is read only once."""
        gpus: Gpus | None = node.readings.get(self.name)
        if gpus is None:
            gpus = node.readings[self.name] = self._read(node)
        return gpus

    @abstractmethod
    def resource_name(self, size: str, strategy: str) -> str:
        """Return the resource under which the device plugin offers devices of this size, before sharing."""

    @abstractmethod
    def size_of(self, resource: str) -> str | None:
        """Return the size that a resource's name gives, if it gives one."""

    @abstractmethod
    def _read(self, node: Node) -> Gpus: ...

    def _own(self, resources: Mapping[str, int]) -> dict[str, int]:
        return {name: amount for name, amount in resources.items() if name.startswith(self.name)}

    def is_on(self, node: Node) -> bool:
        """Return whether discovery or a device plugin has found any of its GPUs on the node."""
        is_labelled = any(node.labels.get(key, "false") != "false" for key in self.presence_labels)
        return is_labelled or bool(self._own(node.resources))


def counted_by(labels: Mapping[str, str], key: str) -> int | None:
    """Return the number in a label. None if it is absent, or holds anything else."""
    value = labels.get(key, "")
    return int(value) if value.isdecimal() and len(value) < 19 else None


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

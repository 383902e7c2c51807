"""Reads the operators' own files out of ConfigMaps: MIG layouts, sharing, AMD profiles and DCGM metrics."""

import csv
import functools
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from ..core.kube.nodes import Node
from ..core.vendors.nvidia import DAEMON_SETS, as_policy, is_plugin
from ..model.hardware.catalog import GpuModel
from ..model.hardware.configs import Sharing
from ..model.hardware.dcgm import Metric
from ..model.hardware.mig import Mix, Profile
from ..model.hardware.partitions import Mode
from . import documents
from .documents import BadInput
from .dump import Object
from .fields import Field

_CURE = "Correct the ConfigMap."
_SHARING_FILE = re.compile(r"""\bversion["']?\s*:\s*["']?v1\b|\b(timeSlicing|mps|migStrategy)["']?\s*:""")
"""The device plugin takes a config without a version for v1."""


class Reference(NamedTuple):
    """Where an operator's object names one of its ConfigMaps."""

    kind: str
    path: str
    default: str = ""

    def name_in(self, owner: Object) -> str:
        return owner.setting(self.path).text or self.default


MIG = Reference("ClusterPolicy", "migManager.config.name", "default-mig-parted-config")
SHARING = Reference("ClusterPolicy", "devicePlugin.config.name")
METRICS = Reference("ClusterPolicy", "dcgmExporter.config.name")
DCM = Reference("DeviceConfig", "configManager.config.name", "default-dcm-config")


def config_map_names(objects: Sequence[Object]) -> set[str]:
    """Return the names of the ConfigMaps that the operators among these objects read."""
    references = (MIG, SHARING, METRICS, DCM)
    found = {each.name_in(owner) for owner in objects for each in references if each.kind == owner.kind}
    return found.union(map(SHARING.name_in, bare_plugins(objects))) - {""}


def bare_plugins(objects: Iterable[Object]) -> list[Object]:
    """Return the DaemonSets of NVIDIA's device-plugin chart, each with the fields of a ClusterPolicy."""
    return list(filter(None, (_as_policy(each) for each in objects if each.kind == DAEMON_SETS.kind)))


@functools.lru_cache(maxsize=1024)  # a diagnosis asks once for each node
def _as_policy(daemon_set: Object) -> Object | None:
    manifest = daemon_set.to_json()
    if not is_plugin(manifest):
        return None
    return daemon_set._replace(stored=Field(as_policy(manifest), daemon_set.stored.file))


def namespace_of(owner: Object) -> str:
    """Return where an operator's ConfigMaps are. A ClusterPolicy has no namespace, and reports its operator's."""
    of_release = owner.manifest.at("metadata.annotations")["meta.helm.sh/release-namespace"]
    if owner.kind != "ClusterPolicy":
        return owner.namespace
    return (owner.manifest.at("status.namespace") or of_release).text


def is_in_force(cluster_policy: Object) -> bool:
    return cluster_policy.manifest.at("status.state").text != "ignored"


def selects(device_config: Object, node: Node) -> bool:
    return device_config.setting("selector").texts.items() <= node.labels.items()


class MigEntry(NamedTuple):
    devices: tuple[int, ...] | None
    """None for all."""
    pci_ids: frozenset[str]
    slices: Mapping[str, int] | None
    """None with MIG off."""


class MigConfig(NamedTuple):
    entries: tuple[MigEntry, ...]

    def mixes(self, gpu: GpuModel, gpus: int) -> dict[int, Mix | None]:
        """Return the instances that it puts on each GPU. mig-parted leaves a GPU that no entry matches as it was."""
        mixes: dict[int, Mix | None] = {}
        for devices, pci_ids, slices in self.entries:
            if pci_ids and pci_ids.isdisjoint(gpu.pci_ids):
                continue
            counts: Counter[Profile] = Counter()
            for name, count in (slices or {}).items():
                profile = gpu.mig.profile(name) if gpu.mig else None
                if profile:
                    counts[profile] += count
            indexes = [index for index in range(gpus) if devices is None or index in devices]
            mixes |= dict.fromkeys(indexes, Mix.of(counts) if slices is not None and gpu.mig else None)
        return mixes

    def unknown_profiles(self, gpu: GpuModel) -> list[str]:
        """Return the profiles that it gives this model, and that the model does not have."""
        applied = (entry for entry in self.entries if not entry.pci_ids or not entry.pci_ids.isdisjoint(gpu.pci_ids))
        return sorted(
            {name for entry in applied for name in entry.slices or () if gpu.mig and not gpu.mig.profile(name)}
        )


def mig_configs(config_map: Object) -> dict[str, MigConfig]:
    if "mig-configs" not in config_map.data.get("config.yaml", ""):
        return {}
    configs = _file(config_map, "config.yaml")["mig-configs"].items()
    return {name: MigConfig(tuple(map(_mig_entry, entries))) for name, entries in configs}


def _mig_entry(entry: Field) -> MigEntry:
    devices, filters = entry["devices"], entry["device-filter"]
    ids = [each.text for each in filters] if isinstance(filters.data, list) else filters.text.split()
    return MigEntry(
        None if devices.data == "all" else tuple(index.count for index in devices),
        frozenset(text[2:6].upper() for text in ids),  # 0x20B010DE is device 20B0 of vendor 10DE
        {name: count.count for name, count in entry["mig-devices"].items()} if entry["mig-enabled"].flag else None,
    )


class SharingConfig(NamedTuple):
    by_resource: Mapping[str, Sharing]
    other_settings: tuple[str, ...]
    """What the file sets besides sharing."""
    fault: str = ""
    """Why the device plugin rejects it, if it does (api/config/v1/replicas.go)."""

    def sharing(self, resources: Iterable[str]) -> set[Sharing | None]:
        """Return each way in which it shares these resources. An inventory can state only one for a node."""
        return {self.by_resource.get(resource) for resource in resources}


def sharing_configs(config_map: Object) -> dict[str, SharingConfig]:
    """Return the device plugin's configs by key. No key is fixed, so a config is known by its content."""
    found = {}
    for key in (key for key, text in config_map.data.items() if _SHARING_FILE.search(text)):
        try:
            if "mig-configs" not in config_map.data[key]:
                found[key] = _sharing_config(_file(config_map, key))
        except BadInput as error:
            found[key] = SharingConfig({}, (), error.problem)
    return found


def _sharing_config(file: Field) -> SharingConfig:
    by_resource, fault = {}, ""
    for method in ("timeSlicing", "mps"):
        settings = file["sharing"][method]
        fail = settings["failRequestsGreaterThanOne"]
        options = settings["renameByDefault"].flag, fail.flag if fail.text else method == "mps"
        if settings and not settings["resources"]:
            fault = f"its {method} lists no resources"
        for resource in settings["resources"]:
            replicas = resource["replicas"].count if resource["replicas"].text else 0
            if replicas < 2:
                fault = f"it takes no fewer than 2 replicas, and is given {replicas}"
            else:
                name = "nvidia.com/" + resource["name"].text.removeprefix("nvidia.com/")
                by_resource[name] = Sharing(method, replicas, *options)
    others = [key for key, _ in file.items() if key not in ("version", "sharing", "flags")]
    others += [f"flags.{key}" for key, _ in file["flags"].items() if key != "migStrategy"]
    return SharingConfig(by_resource, tuple(others), fault)


class DcmProfile(NamedTuple):
    runs: tuple[tuple[Mode | None, int | None], ...]
    """A mode of None is one that does not exist. A count of None takes the GPUs that are left."""
    skipped: frozenset[int] = frozenset()

    @property
    def gpus(self) -> int | None:
        """The one number of GPUs that it fits, if it says."""
        counts = [count for _, count in self.runs if count is not None]
        return sum(counts) + len(self.skipped) if len(counts) == len(self.runs) else None

    def modes(self, gpus: int) -> dict[int, Mode] | None:
        """Return the mode of each GPU that it does not skip. None if Device Config Manager would refuse it."""
        indexes = [index for index in range(gpus) if index not in self.skipped]
        left = len(indexes) - sum(count or 0 for _, count in self.runs)
        if left < 0 or self.gpus not in (None, gpus):
            return None
        modes = [mode for mode, count in self.runs if mode for _ in range(left if count is None else count)]
        valid = len(modes) == len(indexes) and len({mode.memory for mode in modes}) == 1
        return dict(zip(indexes, modes, strict=True)) if valid else None


def dcm_profiles(config_map: Object) -> dict[str, DcmProfile]:
    if "gpu-config-profiles" not in config_map.data.get("config.json", ""):
        return {}
    return {
        name: DcmProfile(
            tuple(map(_dcm_run, profile["profiles"])), frozenset(index.count for index in profile.at("skippedGPUs.ids"))
        )
        for name, profile in _file(config_map, "config.json")["gpu-config-profiles"].items()
    }


def _dcm_run(entry: Field) -> tuple[Mode | None, int | None]:
    mode = Mode.parse(f"{entry['computePartition'].text}/{entry['memoryPartition'].text}")
    return mode, entry["numGPUsAssigned"].count if entry["numGPUsAssigned"].text else None


def metrics(config_map: Object) -> dict[str, Metric]:
    """Return the exporter's fields by name. As in the exporter, the first line about a field wins."""
    found: dict[str, Metric] = {}
    for number, line in enumerate(config_map.data.get("dcgm-metrics.csv", "").splitlines(), 1):
        line = line.strip("\ufeff \t")[:1000].replace("\0", "")
        if line and not line.startswith("#"):
            cells = [cell.strip() for cell in next(csv.reader([line], skipinitialspace=True))]
            if len(cells) < 3:
                place = Field(None, f"ConfigMap {config_map.name}, dcgm-metrics.csv", "this line", number)
                raise place.error("is not `FIELD, type, help`", _CURE)
            found.setdefault(cells[0], Metric(cells[0], cells[1], ", ".join(cells[2:])))
    return found


def _file(config_map: Object, key: str) -> Field:
    place = f"ConfigMap {config_map.name}, {key}"
    parsed = documents.parse(config_map.data[key].lstrip("\ufeff").encode(errors="replace"), place, _CURE)
    return Field(next(iter(parsed), None), place)

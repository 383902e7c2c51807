"""What differs between NVIDIA's and AMD's GPU operators."""

import json
import re
from typing import Any, NamedTuple

from ..kube import names
from ..kube.documents import Json, Path, Ref
from ..kube.reasons import Refused
from ..kube.taints import DCM_TAINT, NVIDIA_TAINT, Taint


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


class Vendor(NamedTuple):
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
    tolerated: tuple[Taint, ...] = ()
    """The taints that the operands tolerate until the operator's object lists tolerations of its own."""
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


MIG = ConfigFile(
    name="mig",
    label=names.MIG_LABEL,
    config_map=names.MIG_CONFIG_MAP,
    reference=("spec", "migManager", "config", "name"),
    reader="mig-manager",
    format=OneFile("config.yaml", "mig-configs"),
    built_in=(None, "", "default-mig-parted-config"),
)
SHARING = ConfigFile(
    name="sharing",
    label=names.SHARING_LABEL,
    config_map=names.SHARING_CONFIG_MAP,
    reference=("spec", "devicePlugin", "config", "name"),
    reader="device-plugin",
    format=OneKeyEach(),
    default=("spec", "devicePlugin", "config", "default"),
)
DCM = ConfigFile(
    name="dcm",
    label=names.DCM_LABEL,
    config_map=names.DCM_CONFIG_MAP,
    reference=("spec", "configManager", "config", "name"),
    reader="device-config-manager",
    format=OneFile("config.json", "gpu-config-profiles"),
    is_reapplied=True,
    is_read_on_demand=True,
)
NVIDIA = Vendor(
    name="nvidia",
    operator_kind=("nvidia.com/v1", "ClusterPolicy", "clusterpolicies"),
    is_namespaced=False,
    layouts=MIG,
    sharing=SHARING,
    state_label=names.MIG_STATE_LABEL,
    whole_layout=names.MIG_DISABLED,
    strategy_field=("spec", "mig", "strategy"),
    strategy_key="nvidia.migStrategy",
    default_strategy="none",
    plugin_switch=("spec", "devicePlugin", "enabled"),
    tolerated=(NVIDIA_TAINT,),
    work_seconds=1200,  # a change of MIG mode may reboot the node
)
AMD = Vendor(
    name="amd",
    operator_kind=("amd.com/v1alpha1", "DeviceConfig", "deviceconfigs"),
    is_namespaced=True,
    layouts=DCM,
    sharing=None,
    state_label=names.DCM_STATE_LABEL,
    whole_layout="spx-nps1-{gpus}",
    strategy_field=("spec", "devicePlugin", "devicePluginArguments", "resource_naming_strategy"),
    strategy_key="amd.resourceNaming",
    default_strategy="single",
    plugin_switch=("spec", "devicePlugin", "enableDevicePlugin"),
    repartition_taint=DCM_TAINT,
    retry_seconds=2100,  # DCM tries again for 30 minutes, and its last attempt may take five
    work_seconds=360,  # DCM gives a driver reload five minutes
)
VENDORS = {vendor.name: vendor for vendor in (NVIDIA, AMD)}
CONFIG_FILES = (MIG, SHARING, DCM)
DRIVERS = Ref("nvidia.com/v1alpha1", "NVIDIADriver", "nvidiadrivers", "")
"""The objects from which NVIDIA's driver pods take their tolerations, if the ClusterPolicy says so."""

_GPU_RESOURCE = re.compile(r"(nvidia)\.com/(?:gpu|mig-.*)(?:\.shared)?|(amd)\.com/(?:gpu|[a-z]px_nps\d)")
_VM_RESOURCE = re.compile(r"(nvidia)\.com/(?:[A-Z].*|pgpu)|(amd)\.com/gpu_[pv]f")


def vendor_of(resource: str) -> str | None:
    """Return whose GPU a resource is, or None if it is no GPU. Network cards, for one, use `nvidia.com` too."""
    match = _GPU_RESOURCE.fullmatch(resource)
    return (match[1] or match[2]) if match else None


def vendor_of_vm_device(resource: str) -> str | None:
    """Return whose GPU a virtual machine gets by this resource, if any. NVIDIA's are named after the model."""
    match = _VM_RESOURCE.fullmatch(resource)
    return (match[1] or match[2]) if match else None


def is_mps(sharing_name: str | None) -> bool:
    return bool(sharing_name and sharing_name.startswith("mps-"))

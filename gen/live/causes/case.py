"""What a diagnosis is given, and what it returns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar

from ...core.nodes import Node
from ...core.vendors import AMD, Vendor
from ...hardware.catalog import Catalog, GpuModel
from .. import configs, signs
from ..documents import BadInput
from ..dump import Dump, Object
from ..fields import Field

T = TypeVar("T")


class Cause(NamedTuple):
    code: str
    """What programs and tests compare."""
    problem: str
    cure: str
    """Both are clauses: no capital, and no full stop."""

    def __str__(self) -> str:
        return " ".join(f"{clause[:1].upper()}{clause[1:]}." for clause in (self.problem, self.cure) if clause)


@dataclass(frozen=True)
class Operator:
    """A ClusterPolicy or DeviceConfig, with the configs in the ConfigMaps that it names. None is a file not read."""

    object: Object
    dump: Dump

    @cached_property
    def mig_configs(self) -> Mapping[str, configs.MigConfig] | None:
        return self._entries(configs.MIG, configs.mig_configs)

    @cached_property
    def sharing_configs(self) -> Mapping[str, configs.SharingConfig] | None:
        return self._entries(configs.SHARING, configs.sharing_configs)

    @cached_property
    def dcm_profiles(self) -> Mapping[str, configs.DcmProfile] | None:
        return self._entries(configs.DCM, configs.dcm_profiles)

    def _entries(self, reference: configs.Reference, read: Callable[[Object], dict[str, T]]) -> dict[str, T] | None:
        config_map = self.dump.find("ConfigMap", reference.name_in(self.object), configs.namespace_of(self.object))
        try:
            return read(config_map) if config_map else None
        except BadInput:
            return None


@dataclass(frozen=True)
class Case:
    """A node to diagnose."""

    node: Node
    vendor: Vendor
    operators: Sequence[Operator]
    """All of the vendor's that the dump has."""
    catalog: Catalog
    other_gpus: Sequence[str] = ()
    """The resources under which another device plugin offers its GPUs."""

    @cached_property
    def operator(self) -> Operator | None:
        """The one that governs the node."""
        if self.vendor is AMD:
            return next((each for each in self.operators if configs.selects(each.object, self.node)), None)
        return next((each for each in self.operators if configs.is_in_force(each.object)), None)

    @cached_property
    def nvidia(self) -> signs.NvidiaSigns:
        return signs.NvidiaSigns.of(self.node)

    @cached_property
    def amd(self) -> signs.AmdSigns:
        return signs.AmdSigns.of(self.node)

    @property
    def shown(self) -> signs.Signs:
        return self.amd if self.vendor is AMD else self.nvidia

    @property
    def model(self) -> GpuModel | None:
        return next(iter(self.shown.models(self.catalog)), None)

    @property
    def strategy(self) -> str:
        """The operator's MIG strategy or resource naming; empty if it states none."""
        return self.field(self.vendor.strategy_field).text

    def field(self, path: Sequence[str]) -> Field:
        """Return a field of the operator's object, which is absent if the object is."""
        return self.operator.object.manifest.at(".".join(path)) if self.operator else Field(None, "")

    def setting(self, dotted: str) -> Field:
        return self.field(("spec", dotted))


Diagnosis = Callable[[Case], Cause | None]

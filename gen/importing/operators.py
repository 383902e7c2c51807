"""How the two GPU operators are set up: their objects, their strategies and the configs that nodes can name."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Self, TypeVar

from ..core.kube import names
from ..core.kube.nodes import Node
from ..core.vendors import AMD, NVIDIA
from ..inventory import schema
from ..model.hardware.dcgm import Metric
from ..observe import configs
from ..observe.cluster import Observation
from ..observe.configs import selects
from ..observe.documents import BadInput
from ..observe.dump import Object
from ..text.wording import listing
from .draft import Notes

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Operators:
    objects: Mapping[str, Object | None]
    namespaces: Mapping[str, str]
    strategies: Mapping[str, str]
    """All three by vendor; empty text where nothing tells."""
    mig_configs: Mapping[str, configs.MigConfig]
    sharing_configs: Mapping[str, configs.SharingConfig]
    default_sharing: str
    dcm_profiles: Mapping[str, configs.DcmProfile]
    metrics: Mapping[str, Metric]

    @classmethod
    def of(cls, seen: Observation, notes: Notes) -> Self:
        nodes = list(seen.nodes.values())
        policy = _one(seen.all("ClusterPolicy") or configs.bare_plugins(seen.objects), notes, configs.is_in_force)
        device_config = _one(seen.all("DeviceConfig"), notes, lambda c: sum(selects(c, node) for node in nodes))
        nvidia, amd = _Files(seen, policy, notes), _Files(seen, device_config, notes)
        return cls(
            objects={"nvidia": policy, "amd": device_config},
            mig_configs=nvidia.entries(configs.MIG, configs.mig_configs),
            sharing_configs=nvidia.entries(configs.SHARING, configs.sharing_configs),
            default_sharing=policy.setting("devicePlugin.config.default").text if policy else "",
            dcm_profiles=amd.entries(configs.DCM, configs.dcm_profiles),
            metrics=nvidia.entries(configs.METRICS, configs.metrics),
            namespaces={"nvidia": nvidia.namespace, "amd": amd.namespace},
            strategies={"nvidia": _mig_strategy(policy, nodes), "amd": _resource_naming(device_config, nodes)},
        )


def _one(candidates: list[Object], notes: Notes, merit: Callable[[Object], int]) -> Object | None:
    if len(candidates) <= 1:
        return next(iter(candidates), None)
    best = max(candidates, key=merit)
    found = listing(candidate.name for candidate in candidates)
    notes.add(f"An inventory names one {best.kind}, and there are {found}. This one describes {best.name}.")
    return best


def _mig_strategy(policy: Object | None, nodes: list[Node]) -> str:
    if policy:  # the field has no default, and the device plugin's own is `none`
        return policy.manifest.at(".".join(NVIDIA.strategy_field)).text or "none"
    reported = Counter(filter(None, (node.labels.get(names.STRATEGY_LABEL) for node in nodes)))
    if reported:
        return max(sorted(reported), key=reported.__getitem__)
    readings = map(NVIDIA.read, nodes)
    return "mixed" if any(gpus.slices or any(map(NVIDIA.size_of, gpus.capacity)) for gpus in readings) else ""


def _resource_naming(device_config: Object | None, nodes: list[Node]) -> str:
    if device_config:
        return device_config.manifest.at(".".join(AMD.strategy_field)).text
    return "mixed" if any("px_nps" in name for node in nodes for name in AMD.read(node).resources) else ""


class _Files:
    """One operator's ConfigMaps. Without its object, they also tell its namespace."""

    def __init__(self, seen: Observation, owner: Object | None, notes: Notes) -> None:
        self.seen, self.owner, self.notes = seen, owner, notes
        self.namespace = configs.namespace_of(owner) if owner else ""

    def entries(self, reference: configs.Reference, read: Callable[[Object], dict[str, T]]) -> dict[str, T]:
        """Return the configs in the ConfigMap that the operator names; without its object, those that all agree on."""
        found: dict[str, T] = {}
        disputed: set[str] = set()
        for config_map in self.candidates(reference):
            try:
                entries = read(config_map)
            except BadInput as error:
                self.notes.add(f"This was not read: {error}")
                continue
            disputed |= {name for name, entry in entries.items() if found.setdefault(name, entry) != entry}
            if entries and re.search(schema.namespace("")["pattern"], config_map.namespace):
                self.namespace = self.namespace or config_map.namespace
        if disputed:
            which = listing(sorted(disputed), most=4)
            self.notes.add(f"ConfigMaps disagree on {which}, so none was believed. Add the {reference.kind}.")
        return {name: entry for name, entry in found.items() if name not in disputed}

    def candidates(self, reference: configs.Reference) -> list[Object]:
        if not self.owner:
            return self.seen.all("ConfigMap")
        name = reference.name_in(self.owner)
        if not name:
            return []
        if named := self.seen.find("ConfigMap", name, self.namespace):
            return [named]
        if name != reference.default:
            self.notes.add(f"The {reference.kind} names ConfigMap {name}, which was not given. Add it to the dump.")
        return []

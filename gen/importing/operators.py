"""How the two GPU operators are set up: their objects, charts and strategies, and the configs that nodes can name."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self, TypeVar

from ..core.kube import names
from ..core.kube.documents import Json, dig
from ..core.kube.nodes import Node
from ..core.kube.patches import is_from_chart
from ..core.vendors import AMD, NVIDIA, VENDORS
from ..core.vendors.nvidia import DAEMON_SETS
from ..inventory import schema
from ..model.charts import CHARTS, PLUGIN, Chart, Helm
from ..model.cluster import Pool
from ..model.hardware.dcgm import Metric
from ..observe import configs
from ..observe.cluster import Observation
from ..observe.configs import selects
from ..observe.documents import BadInput
from ..observe.dump import Object
from ..observe.gpus import Identified
from ..text.wording import listing
from .draft import Notes

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Operators:
    objects: Mapping[str, Object | None]
    charts: Mapping[str, Chart | None]
    """The one that made the object, whoever runs Helm."""
    namespaces: Mapping[str, str]
    strategies: Mapping[str, str]
    """All four by vendor; empty text where nothing tells."""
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
            charts={"nvidia": _chart("nvidia", policy), "amd": _chart("amd", device_config)},
            mig_configs=nvidia.entries(configs.MIG, configs.mig_configs),
            sharing_configs=nvidia.entries(configs.SHARING, configs.sharing_configs),
            default_sharing=policy.setting("devicePlugin.config.default").text if policy else "",
            dcm_profiles=amd.entries(configs.DCM, configs.dcm_profiles),
            metrics=nvidia.entries(configs.METRICS, configs.metrics),
            namespaces={"nvidia": nvidia.namespace, "amd": amd.namespace},
            strategies={"nvidia": _mig_strategy(policy, nodes), "amd": _resource_naming(device_config, nodes)},
        )

    def serve(self, shown: Identified) -> bool:
        """Return whether the node's labels, or the objects, show an operator for its GPUs."""
        return shown.has_operands or bool(self.objects[shown.vendor.name])


def _one(candidates: list[Object], notes: Notes, merit: Callable[[Object], int]) -> Object | None:
    if len(candidates) <= 1:
        return next(iter(candidates), None)
    best = max(candidates, key=merit)
    found = listing(candidate.name for candidate in candidates)
    notes.add(f"An inventory names one {best.kind}, and there are {found}. This one describes {best.name}.")
    return best


def _chart(vendor: str, owner: Object | None) -> Chart | None:
    if not (owner and is_from_chart(owner.to_json())):
        return None
    return PLUGIN if owner.kind == DAEMON_SETS.kind else CHARTS[vendor][0]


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
    return "mixed" if any("px_nps" in name for node in nodes for name in node.resources) else ""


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


def section(vendor: str, operators: Operators, pools: Sequence[Pool], seen: Observation, notes: Notes) -> Json:
    """Return the vendor's section of an inventory with these pools."""
    owner, chart, strategy = operators.objects[vendor], operators.charts[vendor], operators.strategies[vendor]
    pools = [pool for pool in pools if pool.vendor == vendor]
    is_needed = not all(pool.describe_only for pool in pools)
    product = seen.products[vendor]
    name_key, strategy_key = product.shared[0].key, VENDORS[vendor].strategy_key.partition(".")[2]
    found = {"namespace": operators.namespaces[vendor], name_key: owner.name if owner else ""}
    defaults = {key: schema.at(product.schema, key)["default"] for key in found}
    if chart:
        defaults = {"namespace": chart.namespace, name_key: found[name_key] if chart is PLUGIN else chart.object_name}
    assumed = [f"{vendor}.{key} is {defaults[key]}" for key, value in found.items() if not value]
    if is_needed and assumed:
        cause = f"The {owner.kind} does not tell" if owner else f"No {VENDORS[vendor].operator_kind[1]} was given"
        notes.add(f"{cause}, so check that {listing(assumed)}.")
    keys: Json = {key: value for key, value in found.items() if value not in ("", defaults[key])}
    if owner and chart:
        keys["helm"] = _helm(vendor, owner, chart, _of_nfd_workers(seen, found["namespace"]), notes) or True
    if strategy in ("single", "mixed"):
        keys[strategy_key] = strategy
    elif strategy and (is_needed or owner):
        notes.add(f"The cluster's strategy is {strategy}. Set {vendor}.{strategy_key} before you divide a GPU.")
    if settings := next((pool.driver.settings for pool in pools if pool.driver), None):
        keys["driver"] = settings
    return keys


def _helm(vendor: str, owner: Object, chart: Chart, for_nfd: list[Json], notes: Notes) -> Json:
    """Return the keys under `helm`, which say what gpugen's values must repeat of the release's."""
    manifest = owner.to_json()
    keys: Json = {}
    if chart is PLUGIN:
        keys = {"chart": chart.name, "daemonSet": owner.name if owner.name != chart.object_name else None}
    lists = [dig(manifest, *path) or () for path in VENDORS[vendor].toleration_fields]
    of_all = _tolerations(lists)
    # The first list is the driver's, and whatever it gained from another would restart the driver.
    own = of_all if dig(manifest, "spec", "driver", "enable") is False else _tolerations(lists[:1])
    if of_all != own:
        keys["operandTolerations"] = of_all
    if own != chart.tolerations:
        keys["tolerations"] = own
    if own and Helm(chart, own).kept != own:
        keys["defaultTolerations"] = False
    if any(each not in (*chart.nfd_tolerations, *own) for each in for_nfd):
        keys["nfdTolerations"] = for_nfd
    keys["valuesNamespace"] = manifest["metadata"]["labels"].get("helm.toolkit.fluxcd.io/namespace")

    delivery = f"Give its release the overlay's helm/{vendor}.yaml as the last values"
    if keys["valuesNamespace"]:
        delivery = f"List the ConfigMap gpugen-{vendor}-values last under `valuesFrom` in its HelmRelease"
    notes.add(f"Helm owns {owner.kind} {owner.name}, so the agent will not edit it. {delivery}.")
    if vendor == "amd":
        notes.add("With those values, an upgrade also undoes any edit that was made to the DeviceConfig by hand.")
    return {key: value for key, value in keys.items() if value not in (None, [])}


def _of_nfd_workers(seen: Observation, namespace: str) -> list[Json]:
    """Return the tolerations of Node Feature Discovery's workers."""
    daemon_sets = seen.all(DAEMON_SETS.kind)
    workers = (each for each in daemon_sets if each.namespace == namespace and each.name.endswith("discovery-worker"))
    return _tolerations([dig(each.to_json(), "spec", "template", "spec", "tolerations") or () for each in workers])


def _tolerations(lists: Sequence[Sequence[Json]]) -> list[Json]:
    """Return the first list as it is, and then what only the others have."""
    found: list[Json] = []
    for tolerations in lists:
        found += [each for each in tolerations if each not in found]
    return found

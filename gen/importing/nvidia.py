"""Reads an NVIDIA node: its model, its MIG layout and how its devices are shared.

The labels give only totals of instances, so the config that the node names tells which GPU holds which.
"""

import itertools
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ..core.kube import names
from ..core.vendors import NVIDIA
from ..inventory import schema
from ..model.hardware import catalog as catalogs
from ..model.hardware.catalog import GpuModel
from ..model.hardware.configs import Sharing
from ..model.hardware.mig import Geometry, MigLayout, Mix, Profile
from ..observe import platforms
from ..observe.configs import MigConfig
from ..observe.gpus import Identified
from ..text import limits
from ..text.wording import count, listing, quoted
from .draft import Hardware, Indescribable, Reading, provider_model
from .operators import Operators

# Totals that no real node has could otherwise keep the search going for hours.
_MOST_STEPS = 20_000
_TOTALS_ONLY = "The labels give only totals, so which GPU holds which instance is a guess."


class Layout(NamedTuple):
    gpus: tuple[Mix | None, ...]
    doubt: str = ""
    """Empty if the GPUs are known to be laid out exactly so."""
    contradicts_config: bool = False

    @property
    def mig(self) -> MigLayout | None:
        return MigLayout(self.gpus) if any(self.gpus) else None


class Reader:
    """Reads one kind of node, and gathers what had to be guessed and the configs that are known to mean the result."""

    def __init__(self, reported: Identified, operators: Operators) -> None:
        self.reported, self.operators = reported, operators
        self.doubts: list[str] = []
        self.aliases: set[str] = set()
        self.offered = {name.removesuffix(".shared"): count for name, count in reported.capacity.items()}
        policy = operators.objects["nvidia"]
        is_off = reported.is_plugin_off or (policy and policy.setting("devicePlugin.enabled").text.lower() == "false")
        self.awaits_plugin = not (reported.capacity or is_off)
        self.is_starting = self.awaits_plugin and not reported.product

    def read(self) -> Reading:
        if self.reported.vm_workload:
            return self.for_virtual_machines(self.reported.vm_workload)
        if self.reported.provider:
            self.reported = self.by_provider(self.reported.provider)
        reported = self.reported
        if not re.fullmatch(schema.NAME, reported.product) or reported.count is None:
            raise Indescribable(
                "Its NVIDIA GPUs have no product and count labels.", "Is GPU Feature Discovery running?"
            )
        if reported.shape == "INVALID":
            raise Indescribable(
                f"Its MIG layout ({reported.layout or 'made by hand'}) is invalid under strategy single, so it "
                "offers no GPUs and does not say how many it has. Use one profile on every GPU, or strategy mixed."
            )
        if reported.is_virtual and reported.is_divided:
            raise Indescribable("It has a MIG-backed vGPU, whose layout only the hypervisor can set.")
        if not reported.count or (reported.count > limits.GPUS_PER_NODE and not reported.shape):
            raise Indescribable(f"Its labels count {reported.count} GPUs.")
        gpu, entry = self.model()
        layout = self.layout(gpu, reported.count)
        sharing = self.sharing(self.devices(layout))
        hardware = Hardware(gpu, len(layout.gpus), layout.mig, sharing=sharing)
        return Reading(hardware, frozenset(self.aliases), tuple(self.doubts), entry)

    def for_virtual_machines(self, workload: str) -> Reading:
        """Read a node by its resources' names. GPU Feature Discovery does not run on it, but may have left labels."""
        reported, catalog = self.reported, catalogs.builtin()
        models, gpus = reported.models(catalog)[:1], reported.provider.number if reported.provider else reported.count
        if workload == "vm-passthrough":
            # A resource is the card's name in pci.ids, which starts with its chip: GA100_A100_SXM4_40GB.
            cards = {name.partition("_")[2]: count for name, count in reported.vm_devices if "NVSWITCH" not in name}
            if len(cards) == 1:
                ((card, gpus),) = cards.items()
                named = catalog.find(card)
                models = models or ([named] if named else catalog.meant_by(card))
        if len(models) != 1 or not gpus or gpus > limits.GPUS_PER_NODE:
            raise Indescribable(
                f"Its GPUs go to virtual machines ({workload}), which is healthy, but nothing tells one model and a "
                f"count. To manage it, write a pool with the label {names.WORKLOAD_LABEL}: {workload}."
            )
        doubt = f"Its GPUs go to virtual machines ({workload}), so it rightly offers no {names.NVIDIA_GPU}."
        return Reading(Hardware(models[0], gpus, vm_workload=workload), doubts=(doubt,))

    def by_provider(self, described: platforms.CloudGpus) -> Identified:
        """Return what GPU Feature Discovery would say, from the cloud's labels and the resources."""
        model = provider_model(described)
        config = self.operators.sharing_configs.get(self.reported.sharing or self.operators.default_sharing)
        sharing = config.by_resource.get(names.NVIDIA_GPU) if config else None
        offered = self.offered.get(names.NVIDIA_GPU, 0) // (sharing.replicas if sharing else 1)
        if self.offered.keys() - {names.NVIDIA_GPU} or offered > (described.number or offered):
            raise Indescribable(
                "Its GPUs are divided or shared, and no label says how.", "Is GPU Feature Discovery running?"
            )
        if not described.number:
            if not offered:
                raise Indescribable(f"It has {model.name}, but offers none, and no label says how many.")
            if offered > 1:
                self.doubts.append("No label counts its GPUs, so each device was taken to be a whole one.")
        return replace(self.reported, product=model.name, count=described.number or offered, provider=None)

    def model(self) -> tuple[GpuModel, dict[str, Any]]:
        """Return the model, and an entry for what the catalogue lacks of it."""
        reported, catalog = self.reported, catalogs.builtin()
        profiles = [reported.shape] if reported.shape else list(reported.slices)
        models = [model for model in reported.models(catalog) if model.vendor == "nvidia"]
        if known := next((model for model in models if _has_profiles(model, profiles)), None):
            return known, {}
        name = models[0].name if models else reported.product.removeprefix("NVIDIA-")
        entry: dict[str, Any] = {} if models else {"products": [reported.product]}
        memory = None if reported.shape else reported.memory_gb
        if memory and not models:
            entry["memoryGB"] = memory
        if profiles:
            entry["migProfiles"] = self.borrowed_profiles(name, profiles, memory)
        elif not reported.is_virtual:
            self.doubts.append(f"{name} is not in the catalogue. Its entry under `catalog` has what the labels say.")
        return catalog.amended(name, entry).find(name) or GpuModel(name), entry

    def borrowed_profiles(self, name: str, shown: Sequence[str], memory: int | None) -> list[str]:
        """Return all the MIG profiles of the known models that have those shown, if they agree."""
        alike = {model.mig: model for model in catalogs.builtin() if model.mig and _has_profiles(model, shown)}
        if len(alike) > 1 and memory:
            alike = {mig: model for mig, model in alike.items() if abs((model.memory_gb or 0) - memory) <= 2}
        if len(alike) != 1:
            raise Indescribable(
                f"The catalogue has no {name} with MIG profile {listing(shown)}. Describe it under `catalog`."
            )
        ((geometry, lender),) = alike.items()
        self.doubts.append(f"{name} was given the MIG profiles of {lender.name}; see `nvidia-smi mig -lgip`.")
        return [profile.name for profile in geometry.profiles]

    def layout(self, gpu: GpuModel, devices: int) -> Layout:
        """Return the layout that the node shows, or else the one that its config is about to give it."""
        reported, name = self.reported, self.reported.layout
        if not gpu.mig:
            return Layout((None,) * devices)
        reader = LayoutReader(reported, gpu, gpu.mig, self.operators.mig_configs.get(name or ""))
        if name and self.is_starting and reported.verdict != "failed":
            mixes = reader.configured(devices)
            if len(mixes) == devices:
                self.aliases.add(name)
                return Layout(tuple(mixes[index] for index in range(devices)))
            if not (mixes or reader.config):
                raise Indescribable(f"It offers nothing yet, and names MIG config {name}, which was not given.")
        if profile := gpu.mig.profile(reported.shape or ""):
            layout = reader.under_single(profile, devices)
        else:
            layout = reader.by_totals(devices, self.whole_gpus(devices))
        if layout.doubt:
            is_unknown = name and not reader.config and not layout.contradicts_config
            self.doubts.append(layout.doubt + (f" Add the ConfigMap that has {name}." if is_unknown else ""))
        if name and (layout.contradicts_config or reported.verdict not in (None, "success")):
            self.doubts.append(
                f"MIG config {name} has not taken effect (state: {reported.verdict or 'none'}). "
                "The pool has the layout that the node shows now."
            )
        elif name and not layout.doubt:
            self.aliases.add(name)
        return layout

    def whole_gpus(self, cards: int) -> int | None:
        """Return how many of the cards are not divided. None if the node does not show it."""
        replicas = self.reported.replicas.get(names.NVIDIA_GPU)
        if offered := self.offered.get(names.NVIDIA_GPU):
            return min(math.ceil(offered / (replicas or 1)), cards)
        return 0 if replicas == 0 or (replicas is None and self.offered) else None

    def devices(self, layout: Layout) -> dict[str, int]:
        """Return the number of devices of each resource, before sharing."""
        if self.reported.shape or not layout.mig:
            return {names.NVIDIA_GPU: self.reported.count or 0}
        slices = self.reported.slices or {profile.label: count for profile, count in layout.mig.instances.items()}
        if self.is_starting and self.operators.strategies["nvidia"] != "mixed":
            return {names.NVIDIA_GPU: sum(slices.values())}
        whole = {names.NVIDIA_GPU: layout.mig.whole_gpus} if layout.mig.whole_gpus else {}
        return whole | {NVIDIA.resource_name(name, "mixed"): count for name, count in slices.items()}

    def sharing(self, devices: Mapping[str, int]) -> Sharing | None:
        """Return how the devices are shared. The node shows the replicas, and only its config the other options."""
        shown = {self.replicas_of(name, number) for name, number in devices.items()}
        if len(shown) > 1:
            raise Indescribable("Its resources are not all shared alike, and a pool has one number of replicas.")
        replicas = min(shown, default=1)
        name = self.reported.sharing or self.operators.default_sharing
        config = self.operators.sharing_configs.get(name)
        if self.is_starting and name and not config:
            raise Indescribable(f"It offers nothing yet, and uses sharing config {name}, which was not given.")
        if config and config.fault and self.offered:  # a plugin that has stopped is diagnosed later
            self.doubts.append(f"Sharing config {name} will stop the device plugin when it restarts: {config.fault}.")
        if config and config.other_settings:
            self.doubts.append(
                f"Sharing config {name} also sets {listing(config.other_settings)}. gpugen's configs do not."
            )
        stated = config.sharing(devices) if config else set()
        if config and len(stated) == 1:
            (sharing,) = stated
            # A node that offers nothing yet is no evidence against a sound config.
            if replicas == (sharing.replicas if sharing else 1) or (self.awaits_plugin and not config.fault):
                self.aliases.add(name)
                return sharing
            self.doubts.append(f"Sharing config {name} has not taken effect. The pool has what the node shows now.")
        elif name and not config:
            self.aliases.add(name)
        return self.shown_sharing(replicas, name, devices) if replicas > 1 else None

    def replicas_of(self, resource: str, devices: int) -> int:
        """Return among how many pods each device is shared. In the label, which old releases lack, 0 means 1."""
        counted, labelled = self.offered.get(resource, 0) // devices, self.reported.replicas.get(resource)
        return max(labelled or counted, 1)

    def shown_sharing(self, replicas: int, config: str, devices: Mapping[str, int]) -> Sharing:
        """Return the sharing without its config. The name of one of gpugen's own tells the options."""
        method = "mps" if self.reported.runs_mps else "timeSlicing"
        for rename, fail in itertools.product((False, True), repeat=2):
            sharing = Sharing(method, replicas, rename, fail)
            if sharing.derived_name(devices) == config:
                return sharing
        self.doubts.append(
            f"Without sharing config {quoted(config)}, failRequestsGreaterThanOne is unknown and left at its default."
            if config
            else "The sharing config is unknown, so failRequestsGreaterThanOne is left at its default."
        )
        renamed = any(name.endswith(".shared") for name in self.reported.capacity)
        return Sharing(method, replicas, renamed, method == "mps")


def _has_profiles(model: GpuModel, profiles: Iterable[str]) -> bool:
    return all(model.mig and model.mig.profile(name) for name in profiles)


@dataclass(frozen=True)
class LayoutReader:
    reported: Identified
    gpu: GpuModel
    geometry: Geometry
    config: MigConfig | None
    """The one that the node names, if it was given."""

    def under_single(self, profile: Profile, instances: int) -> Layout:
        """Return the layout and with it the number of GPUs, as under strategy single the labels count instances."""
        fewest = math.ceil(instances / profile.max_count)
        for gpus in range(fewest, min(instances, limits.GPUS_PER_NODE) + 1):
            configured = self.configured(gpus)
            named = [MigLayout(tuple(configured.get(index) for index in range(gpus)))]
            even = MigLayout((Mix.of({profile: instances // gpus}),) * gpus)
            if even.derived_name == self.reported.layout:
                named.append(even)
            for layout in named:
                if not layout.whole_gpus and layout.instances == {profile: instances}:
                    return Layout(layout.gpus)
        fitted = self.reported.fitted
        gpus = fitted if fitted and fitted >= fewest and instances % fitted == 0 else fewest
        arrangement = _arranged({profile: instances}, gpus, self.geometry) if gpus <= limits.GPUS_PER_NODE else None
        if not arrangement:
            raise Indescribable(f"{instances} instances of {profile.name} fit on no node.")
        doubt = (
            f"Under strategy single the labels count instances, not GPUs. {instances} x {profile.name} was taken to "
            f"be on {count(gpus, 'GPU')}; check that with `nvidia-smi -L`."
        )
        if gpus == fitted:
            doubt = "" if arrangement.is_the_only_one else _TOTALS_ONLY
        is_contradicted = any(len(self.configured(gpus)) == gpus for gpus in range(1, limits.GPUS_PER_NODE + 1))
        return Layout(arrangement.mixes, doubt if instances > 1 else "", is_contradicted)

    def by_totals(self, gpus: int, whole: int | None) -> Layout:
        """Return a layout that gives the totals in the labels, with this many whole GPUs if that is known."""
        counts = ((self.geometry.profile(name), total) for name, total in self.reported.slices.items())
        totals = {profile: total for profile, total in counts if profile}
        if layout := self.completed(self.configured(gpus), gpus, totals, whole):
            return layout
        if layout := self.completed({}, gpus, totals, whole):
            return layout._replace(contradicts_config=True)
        raise Indescribable(
            f"{Mix.of(totals)} and {count(whole or 0, 'whole GPU')} do not make {count(gpus, 'GPU')} of "
            f"{self.gpu.name}. A GPU may be missing, or in MIG mode with no instances; see `nvidia-smi -L`."
        )

    def configured(self, gpus: int) -> dict[int, Mix | None]:
        """Return what the node's config puts on each GPU, as far as that is known."""
        mixes = self.config.mixes(self.gpu, gpus) if self.config else {}
        if mixes:
            return mixes
        stock = {names.MIG_DISABLED: None, **self.geometry.stock}
        return dict.fromkeys(range(gpus), stock[self.reported.layout]) if self.reported.layout in stock else {}

    def completed(
        self, configured: Mapping[int, Mix | None], gpus: int, totals: Mapping[Profile, int], whole: int | None
    ) -> Layout | None:
        """Return the configured GPUs, with the rest of the totals spread over the others.

        None if that does not add up.
        """
        known = MigLayout(tuple(configured.values()))
        left = Counter(totals)
        left.subtract(known.instances)
        unlisted = gpus - len(configured)
        if any(total < 0 for total in left.values()):
            return None
        if (whole or 0) > known.whole_gpus + unlisted or (whole == 0 and known.whole_gpus):
            return None
        rest: tuple[Mix | None, ...] = (Mix() if whole == 0 else None,) * unlisted
        is_certain = True
        if left.total():
            spare = max((whole or 0) - known.whole_gpus, 0)
            arrangement = _arranged(left, unlisted - spare, self.geometry)
            if not arrangement:
                return None
            rest = arrangement.mixes + (None,) * spare
            is_certain = arrangement.is_the_only_one and not spare and (whole is not None or unlisted == 1)
        others = iter(rest)
        mixes = tuple(configured[index] if index in configured else next(others) for index in range(gpus))
        if Mix() in mixes and set(mixes) != {Mix()}:
            raise Indescribable("Some GPUs are in MIG mode with no instances. Give them instances or turn MIG off.")
        if is_certain or MigLayout(mixes).derived_name == self.reported.layout:
            return Layout(mixes)
        return Layout(mixes, _TOTALS_ONLY)


class Arrangement(NamedTuple):
    mixes: tuple[Mix, ...]
    is_the_only_one: bool


def _arranged(totals: Mapping[Profile, int], gpus: int, geometry: Geometry) -> Arrangement | None:
    """Return one way to put these instances on exactly this many GPUs, the same on each if that is possible."""
    profiles = sorted((profile for profile in totals if totals[profile]), reverse=True)
    choices = itertools.product(*(range(min(p.max_count, totals[p]), -1, -1) for p in profiles))
    mixes = {counts: Mix.of(dict(zip(profiles, counts, strict=True))) for counts in choices if any(counts)}
    fitting = [counts for counts, mix in mixes.items() if not geometry.misfit(mix)]
    steps = itertools.count()

    def has_room(left: tuple[int, ...], gpus: int) -> bool:
        rest = list(zip(profiles, left, strict=True))
        return (
            sum(left) >= gpus
            and all(0 <= count <= profile.max_count * gpus for profile, count in rest)
            and sum(profile.compute * count for profile, count in rest) <= geometry.compute * gpus
            and sum(profile.memory * count for profile, count in rest) <= geometry.memory * gpus
        )

    def ways(left: tuple[int, ...], gpus: int, first: int) -> Iterator[tuple[Mix, ...]]:
        """Yield each way to place the instances that are left.

        Mixes come in descending order, so the next one must take some of the largest profile that is left.
        """
        if not gpus:
            yield ()
            return
        largest = next(index for index, count in enumerate(left) if count)
        for index, counts in enumerate(fitting[first:], first):
            rest = tuple(total - count for total, count in zip(left, counts, strict=True))
            if counts[largest] and has_room(rest, gpus - 1) and next(steps) < _MOST_STEPS:
                yield from ((mixes[counts], *others) for others in ways(rest, gpus - 1, index))

    wanted = tuple(totals[profile] for profile in profiles)
    if not has_room(wanted, gpus):
        return None
    found = list(itertools.islice(ways(wanted, gpus, 0), 2))
    each = tuple(total // gpus for total in wanted)
    if each in fitting and not any(total % gpus for total in wanted):
        return Arrangement((mixes[each],) * gpus, len(found) == 1 and next(steps) < _MOST_STEPS)
    return Arrangement(found[0], False) if found else None

"""Reads an NVIDIA node: its model, its layout and how its devices are shared."""

import itertools
import math
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..core.kube import names
from ..core.vendors import NVIDIA
from ..inventory import schema
from ..model.hardware import catalog as catalogs
from ..model.hardware.catalog import GpuModel
from ..model.hardware.configs import Sharing
from ..observe import platforms
from ..observe.gpus import Identified
from ..text import limits
from ..text.wording import listing, quoted
from .draft import Hardware, Indescribable, Reading, provider_model
from .mig import Layout, LayoutReader
from .operators import Operators


class Reader:
    def __init__(self, reported: Identified, operators: Operators) -> None:
        self.reported, self.operators = reported, operators
        self.doubts: list[str] = []
        self.aliases: set[str] = set()
        self.offered = {name.removesuffix(".shared"): count for name, count in reported.capacity.items()}
        self.replicas = reported.replicas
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
        return Reading(Hardware(models[0], gpus, vm_workload=workload), frozenset(), (doubt,), {})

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
        reported, catalog = self.reported, catalogs.builtin()
        profiles = [reported.shape] if reported.shape else list(reported.slices)

        def has_profiles(model: GpuModel) -> bool:
            return all(model.mig and model.mig.profile(name) for name in profiles)

        models = [model for model in reported.models(catalog) if model.vendor == "nvidia"]
        if known := next(filter(has_profiles, models), None):
            return known, {}
        name = models[0].name if models else reported.product.removeprefix("NVIDIA-")
        entry: dict[str, Any] = {} if models else {"products": [reported.product]}
        memory = None if reported.shape else reported.memory_gb
        if memory and not models:
            entry["memoryGB"] = memory
        if profiles:
            alike = {model.mig: model for model in catalog if model.mig and has_profiles(model)}
            if len(alike) > 1 and memory:
                alike = {mig: model for mig, model in alike.items() if abs((model.memory_gb or 0) - memory) <= 2}
            if len(alike) != 1:
                raise Indescribable(
                    f"The catalogue has no {name} with MIG profile {listing(profiles)}. Describe it under `catalog`."
                )
            ((geometry, template),) = alike.items()
            entry["migProfiles"] = [profile.name for profile in geometry.profiles]
            self.doubts.append(f"{name} was given the MIG profiles of {template.name}; see `nvidia-smi mig -lgip`.")
        elif not reported.is_virtual:
            self.doubts.append(f"{name} is not in the catalogue. Its entry under `catalog` has what the labels say.")
        return catalog.amended(name, entry).find(name) or GpuModel(name), entry

    def layout(self, gpu: GpuModel, devices: int) -> Layout:
        reported = self.reported
        geometry = gpu.mig
        if not geometry:
            return Layout((None,) * devices)
        reader = LayoutReader(reported, gpu, geometry, self.operators.mig_configs.get(reported.layout or ""))
        mixes = reader.configured(devices) if self.is_starting and reported.verdict != "failed" else {}
        if len(mixes) == devices:
            self.aliases.update(filter(None, [reported.layout]))
            return Layout(tuple(mixes[index] for index in range(devices)))
        if self.is_starting and reported.layout and not (mixes or reader.config or reported.verdict == "failed"):
            raise Indescribable(f"It offers nothing yet, and names MIG config {reported.layout}, which was not given.")
        if profile := geometry.profile(reported.shape or ""):
            layout = reader.under_single(profile, devices)
        else:
            counts = ((geometry.profile(name), count) for name, count in reported.slices.items())
            totals = {profile: count for profile, count in counts if profile}
            layout = reader.by_totals(devices, totals, self.whole_gpus(devices))
        if layout.doubt:
            is_unknown = reported.layout and not reader.config and not layout.contradicts_config
            self.doubts.append(layout.doubt + (f" Add the ConfigMap that has {reported.layout}." if is_unknown else ""))
        if reported.layout and (layout.contradicts_config or reported.verdict not in (None, "success")):
            self.doubts.append(
                f"MIG config {reported.layout} has not taken effect (state: {reported.verdict or 'none'}). "
                "The pool has the layout that the node shows now."
            )
        elif reported.layout and not layout.doubt:
            self.aliases.add(reported.layout)
        return layout

    def whole_gpus(self, cards: int) -> int | None:
        replicas = self.replicas.get(names.NVIDIA_GPU)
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
        counted, labelled = self.offered.get(resource, 0) // devices, self.replicas.get(resource)
        if labelled == 1 and f"{resource}.shared" in self.reported.capacity:  # only a shared resource is renamed
            labelled = None
        return max(labelled or counted, 1)

    def shown_sharing(self, replicas: int, config: str, devices: Mapping[str, int]) -> Sharing:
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

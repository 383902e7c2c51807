"""Reads an NVIDIA node: its model, its layout and how its devices are shared."""

import itertools
import math
import re
from collections.abc import Mapping
from typing import Any

from ..core.kube import names
from ..inventory import schema
from ..model.hardware import catalog as catalogs
from ..model.hardware.catalog import GpuModel
from ..model.hardware.configs import Sharing
from ..observe import platforms
from ..observe.signs import NvidiaSigns
from ..text import limits
from ..text.wording import listing, quoted
from .draft import Hardware, Indescribable, Reading, provider_model
from .mig import Layout, LayoutReader
from .operators import Operators


class Reader:
    def __init__(self, signs: NvidiaSigns, operators: Operators) -> None:
        self.signs, self.operators = signs, operators
        self.doubts: list[str] = []
        self.aliases: set[str] = set()
        self.offered = {name.removesuffix(".shared"): count for name, count in signs.capacity}
        self.replicas = dict(signs.replicas)
        policy = operators.objects["nvidia"]
        is_off = signs.is_plugin_off or (policy and policy.setting("devicePlugin.enabled").text.lower() == "false")
        self.awaits_plugin = not (signs.capacity or is_off)
        self.is_starting = self.awaits_plugin and not signs.product

    def read(self) -> Reading:
        if self.signs.vm_workload:
            return self.for_virtual_machines(self.signs.vm_workload)
        if self.signs.provider:
            self.signs = self.by_provider(self.signs.provider)
        signs = self.signs
        if not re.fullmatch(schema.NAME, signs.product) or signs.devices is None:
            raise Indescribable(
                "Its NVIDIA GPUs have no product and count labels.", "Is GPU Feature Discovery running?"
            )
        if signs.profile == "INVALID":
            raise Indescribable(
                f"Its MIG layout ({signs.config or 'made by hand'}) is invalid under strategy single, so it offers no "
                "GPUs and does not say how many it has. Use one profile on every GPU, or strategy mixed."
            )
        if signs.is_virtual and signs.shows_mig:
            raise Indescribable("It has a MIG-backed vGPU, whose layout only the hypervisor can set.")
        if not signs.devices or (signs.devices > limits.GPUS_PER_NODE and not signs.profile):
            raise Indescribable(f"Its labels count {signs.devices} GPUs.")
        gpu, entry = self.model()
        layout = self.layout(gpu, signs.devices)
        sharing = self.sharing(self.devices(layout))
        hardware = Hardware(gpu, len(layout.gpus), layout.mig, sharing=sharing)
        return Reading(hardware, frozenset(self.aliases), tuple(self.doubts), entry)

    def for_virtual_machines(self, workload: str) -> Reading:
        """Read a node by its resources' names. GPU Feature Discovery does not run on it, but may have left labels."""
        signs, catalog = self.signs, catalogs.builtin()
        models, gpus = signs.models(catalog)[:1], signs.provider.number if signs.provider else signs.devices
        if workload == "vm-passthrough":
            # A resource is the card's name in pci.ids, which starts with its chip: GA100_A100_SXM4_40GB.
            cards = {name.partition("_")[2]: count for name, count in signs.vm_devices if "NVSWITCH" not in name}
            if len(cards) == 1:
                ((card, gpus),) = cards.items()
                models = models or ([found] if (found := catalog.find(card)) else catalog.meant_by(card))
        if len(models) != 1 or not gpus or gpus > limits.GPUS_PER_NODE:
            raise Indescribable(
                f"Its GPUs go to virtual machines ({workload}), which is healthy, but nothing tells one model and a "
                f"count. To manage it, write a pool with the label {names.WORKLOAD_LABEL}: {workload}."
            )
        doubt = f"Its GPUs go to virtual machines ({workload}), so it rightly offers no {names.NVIDIA_GPU}."
        return Reading(Hardware(models[0], gpus, vm_workload=workload), frozenset(), (doubt,), {})

    def by_provider(self, described: platforms.Gpus) -> NvidiaSigns:
        """Return the signs that GPU Feature Discovery would give, from the cloud's labels and the resources."""
        model = provider_model(described)
        config = self.operators.sharing_configs.get(self.signs.sharing_config or self.operators.default_sharing)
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
        return self.signs._replace(product=model.name, devices=described.number or offered, provider=None)

    def model(self) -> tuple[GpuModel, dict[str, Any]]:
        signs, catalog = self.signs, catalogs.builtin()
        profiles = [signs.profile] if signs.profile else [name for name, _ in signs.slices]

        def has_profiles(model: GpuModel) -> bool:
            return all(model.mig and model.mig.profile(name) for name in profiles)

        models = [model for model in signs.models(catalog) if model.vendor == "nvidia"]
        if known := next(filter(has_profiles, models), None):
            return known, {}
        name = models[0].name if models else signs.product.removeprefix("NVIDIA-")
        entry: dict[str, Any] = {} if models else {"products": [signs.product]}
        memory = None if signs.profile else signs.memory_gb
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
        elif not signs.is_virtual:
            self.doubts.append(f"{name} is not in the catalogue. Its entry under `catalog` has what the labels say.")
        return catalog.amended(name, entry).find(name) or GpuModel(name), entry

    def layout(self, gpu: GpuModel, devices: int) -> Layout:
        signs = self.signs
        if not (geometry := gpu.mig):
            return Layout((None,) * devices)
        reader = LayoutReader(signs, gpu, geometry, self.operators.mig_configs.get(signs.config or ""))
        if self.is_starting and signs.state != "failed" and len(mixes := reader.configured(devices)) == devices:
            self.aliases.update(filter(None, [signs.config]))
            return Layout(tuple(mixes[index] for index in range(devices)))
        if signs.profile and (profile := geometry.profile(signs.profile)):
            layout = reader.under_single(profile, devices)
        else:
            totals = {profile: count for name, count in signs.slices if (profile := geometry.profile(name))}
            layout = reader.by_totals(devices, totals, self.whole_gpus(devices))
        if layout.doubt:
            is_unknown = signs.config and not reader.config and not layout.contradicts_config
            self.doubts.append(layout.doubt + (f" Add the ConfigMap that has {signs.config}." if is_unknown else ""))
        if signs.config and (layout.contradicts_config or signs.state not in (None, "success")):
            self.doubts.append(
                f"MIG config {signs.config} has not taken effect (state: {signs.state or 'none'}). The pool has the "
                "layout that the node shows now."
            )
        elif signs.config and not layout.doubt:
            self.aliases.add(signs.config)
        return layout

    def whole_gpus(self, cards: int) -> int | None:
        replicas = self.replicas.get(names.NVIDIA_GPU)
        if offered := self.offered.get(names.NVIDIA_GPU):
            return min(math.ceil(offered / (replicas or 1)), cards)
        return 0 if replicas == 0 or (replicas is None and self.offered) else None

    def devices(self, layout: Layout) -> dict[str, int]:
        """Return the number of devices of each resource, before sharing."""
        if self.signs.profile or not layout.mig:
            return {names.NVIDIA_GPU: self.signs.devices or 0}
        slices = dict(self.signs.slices) or {profile.label: count for profile, count in layout.mig.instances.items()}
        if self.is_starting and self.operators.strategies["nvidia"] != "mixed":
            return {names.NVIDIA_GPU: sum(slices.values())}
        whole = {names.NVIDIA_GPU: layout.mig.whole_gpus} if layout.mig.whole_gpus else {}
        return whole | {f"nvidia.com/mig-{name}": count for name, count in slices.items()}

    def sharing(self, devices: Mapping[str, int]) -> Sharing | None:
        """Return how the devices are shared. The node shows the replicas, and only its config the other options."""
        # 0 and 1 both mean unshared. Old releases have no such label.
        shown = {max(self.replicas.get(name) or self.offered.get(name, 0) // n, 1) for name, n in devices.items()}
        if len(shown) > 1:
            raise Indescribable("Its resources are not all shared alike, and a pool has one number of replicas.")
        replicas = min(shown, default=1)
        name = self.signs.sharing_config or self.operators.default_sharing
        config = self.operators.sharing_configs.get(name)
        if config and config.fault and self.offered:  # a plugin that has stopped is diagnosed later
            self.doubts.append(f"Sharing config {name} will stop the device plugin when it restarts: {config.fault}.")
        if config and config.other_settings:
            self.doubts.append(
                f"Sharing config {name} also sets {listing(config.other_settings)}. gpugen's configs do not."
            )
        if config and len(stated := config.sharing(devices)) == 1:
            (sharing,) = stated
            # A node that offers nothing yet is no evidence against a sound config.
            if replicas == (sharing.replicas if sharing else 1) or (self.awaits_plugin and not config.fault):
                self.aliases.add(name)
                return sharing
            self.doubts.append(f"Sharing config {name} has not taken effect. The pool has what the node shows now.")
        elif name and not config:
            self.aliases.add(name)
        return self.shown_sharing(replicas, name, devices) if replicas > 1 else None

    def shown_sharing(self, replicas: int, config: str, devices: Mapping[str, int]) -> Sharing:
        method = "mps" if self.signs.is_mps else "timeSlicing"
        for rename, fail in itertools.product((False, True), repeat=2):
            if (sharing := Sharing(method, replicas, rename, fail)).derived_name(devices) == config:
                return sharing
        self.doubts.append(
            f"Without sharing config {quoted(config)}, failRequestsGreaterThanOne is unknown and left at its default."
            if config
            else "The sharing config is unknown, so failRequestsGreaterThanOne is left at its default."
        )
        renamed = any(name.endswith(".shared") for name, _ in self.signs.capacity)
        return Sharing(method, replicas, renamed, self.signs.is_mps)

"""Reads an AMD node. Its resources count logical devices, so the node labeller's count and its profile come first."""

import math
import re
from collections import Counter
from typing import Any

from ..inventory import schema
from ..model.hardware import catalog as catalogs
from ..model.hardware.catalog import GpuModel
from ..model.hardware.partitions import WHOLE, Mode, Partition
from ..observe.configs import DcmProfile
from ..observe.gpus import Identified
from ..text import limits
from ..text.wording import count, listing
from .draft import Hardware, Indescribable, Reading, provider_model
from .operators import Operators

_USUAL_GPUS = 8
_RUN = r"([a-z]px-nps[0-9])-([0-9]{1,3})"


class Reader:
    """Reads one kind of node, and gathers what had to be guessed."""

    def __init__(self, reported: Identified, operators: Operators) -> None:
        self.reported = reported
        self.profile = operators.dcm_profiles.get(reported.layout or "") or _derived_profile(reported.layout or "")
        self.devices = sum(reported.capacity.values())
        self.doubts: list[str] = []
        self.is_certain = True
        """Whether the modes are known, so that the profile that the node names can be an alias of them."""

    def read(self) -> Reading:
        reported = self.reported
        if reported.vm_workload:
            raise Indescribable(
                f"Its GPUs go to virtual machines ({reported.vm_workload}), so it rightly offers pods none. "
                "It needs no pool."
            )
        gpu, entry = self.model()
        is_told_by_labels = reported.count and (not gpu.partitions or self.by_count(gpu))
        if not (self.devices or is_told_by_labels):
            raise Indescribable(
                "It offers no AMD GPUs, and nothing else says how it is laid out.", "Is the device plugin up?"
            )
        if self.devices > limits.GPUS_PER_NODE * gpu.compute_dies:
            raise Indescribable(f"It offers {self.devices} devices, more than any node of {gpu.name} has.")
        if not gpu.partitions:
            if reported.named_modes or reported.mode not in (None, WHOLE):
                raise Indescribable(f"The catalogue has no partitions for {gpu.name}. Describe it under `catalog`.")
            return Reading(
                Hardware(gpu, reported.count or self.devices), doubts=tuple(self.doubts), catalog_entry=entry
            )
        partition = Partition(self.modes(gpu))
        may_mix = {mode.memory for mode in partition.gpus} in ({"NPS1"}, {"NPS2"})
        if not all(mode.known_to_dcm for mode in partition.gpus) or not (partition.uniform or may_mix):
            raise Indescribable(f"AMD's Device Config Manager cannot keep it in {partition}.")
        if unlisted := sorted(set(partition.gpus) - set(gpu.partitions)):
            entry["partitions"] = [str(mode) for mode in (*gpu.partitions, *unlisted)]
        # Stating SPX/NPS1 would hand Device Config Manager over to gpugen for nothing.
        is_stated = partition.uniform != WHOLE or reported.layout == partition.derived_name
        hardware = Hardware(gpu, len(partition.gpus), partition=partition if is_stated else None)
        aliases = frozenset([reported.layout] if reported.layout and self.is_certain else ())
        return Reading(hardware, aliases, tuple(self.doubts), entry)

    def model(self) -> tuple[GpuModel, dict[str, Any]]:
        """Return the model, and an entry for it if the catalogue lacks it."""
        reported, catalog = self.reported, catalogs.builtin()
        if reported.provider:
            return provider_model(reported.provider), {}
        if models := reported.models(catalog):
            if len(models) > 1:
                alike = listing(model.name for model in models)
                self.doubts.append(f"{alike} share device id {reported.device_id}. Check that `gpu` is the right one.")
            return models[0], {}
        has_product = re.fullmatch(schema.NAME, reported.product)
        entry: dict[str, Any] = {"vendor": "amd"}
        if reported.memory_gb:
            entry["memoryGB"] = reported.memory_gb
        if has_product:
            entry["products"] = [reported.product]
        if re.fullmatch("[0-9A-F]{4}", reported.device_id):
            entry["pciIds"] = [reported.device_id]
        elif not has_product:
            raise Indescribable("Its AMD GPUs have no device id or product label.", "Is the node labeller running?")
        name = reported.product.removeprefix("AMD_Instinct_") if has_product else f"AMD-{reported.device_id}"
        self.doubts.append(f"{name} is not in the catalogue, so each of its devices was taken to be a whole GPU.")
        return GpuModel.from_entry(name, entry), entry

    def modes(self, gpu: GpuModel) -> tuple[Mode, ...]:
        """Return the mode of each GPU."""
        is_settled = self.reported.verdict in (None, "success")
        modes = (self.by_count(gpu) or self.by_profile(gpu)) if is_settled else None
        if modes:
            return modes
        if self.reported.layout and (self.profile or not is_settled):
            self.doubt(
                f"Profile {self.reported.layout} has not taken effect (state: {self.reported.verdict or 'none'}). "
                "The pool has the modes that the node shows now."
            )
        shown = self.shown(gpu) or self.counted(self.guessed_mode(gpu), gpu)
        if len(shown) == 1 and self.reported.count:
            (mode,) = shown
            is_stale = self.devices > self.reported.count * mode.devices(gpu.compute_dies)
            shown = Counter({self.guessed_mode(gpu, may_trust_labels=False) if is_stale else mode: self.reported.count})
        if len(shown) > 1:
            self.doubt("The resources give only totals, so which GPU is in which mode is a guess.")
        return tuple(sorted(shown.elements()))

    def by_count(self, gpu: GpuModel) -> tuple[Mode, ...] | None:
        """Return the modes of the node's profile if its resources are only stale, and its labels do not disagree.

        A device plugin that was not restarted offers an earlier mode's devices, or the new ones under the earlier name.
        """
        reported = self.reported
        gpus = reported.count or (self.profile and self.profile.gpus)
        modes = self.profile.modes(gpus) if self.profile and gpus and reported.verdict == "success" else None
        if not modes or len(modes) != gpus or len(set(modes.values())) > 1:
            return None
        each, labelled = modes[0].devices(gpu.compute_dies), reported.devices_per_gpu(gpu)
        is_denied = reported.mode not in (None, modes[0]) or labelled not in (None, each)
        # The labeller may be as stale as the plugin, but then no device could have been added.
        is_proven = self.devices > gpus * max(each // 2, labelled or 1)
        # A plugin that names the modes, and whose count suits its names, has seen some other change since.
        is_outdated = reported.named_modes and self.shown(gpu).total() == gpus and WHOLE not in reported.named_modes
        if self.devices > each * gpus or (is_denied and not is_proven) or is_outdated:
            return None
        return tuple(modes.values())

    def by_profile(self, gpu: GpuModel) -> tuple[Mode, ...] | None:
        """Return the modes of the node's profile, if its resources and labels agree with them."""
        first = self.profile.runs[0][0] if self.profile and self.profile.runs else None
        if not (self.profile and first):
            return None
        shown = self.shown(gpu)
        if not shown:
            if self.reported.devices_per_gpu(gpu) not in (None, first.devices(gpu.compute_dies)):
                return None
            shown = self.counted(first, gpu)  # a node that offers amd.com/gpu has one mode
        if self.reported.count not in (None, shown.total()):
            return None
        configured = self.profile.modes(shown.total())
        if configured is None or Counter(configured.values()) - shown:
            return None
        skipped = shown - Counter(configured.values())
        if len(skipped) > 1:
            self.doubt(f"Profile {self.reported.layout} skips some GPUs, so which of them is in which mode is a guess.")
        others = iter(sorted(skipped.elements()))
        return tuple(configured.get(index) or next(others) for index in range(shown.total()))

    def shown(self, gpu: GpuModel) -> Counter[Mode]:
        """Return the number of GPUs in each mode that the node names. Rounding up allows for a missing device."""
        devices = self.reported.named_modes or ({self.reported.mode: self.devices} if self.reported.mode else {})
        return Counter({mode: math.ceil(total / mode.devices(gpu.compute_dies)) for mode, total in devices.items()})

    def counted(self, mode: Mode, gpu: GpuModel) -> Counter[Mode]:
        return Counter({mode: math.ceil(self.devices / mode.devices(gpu.compute_dies))})

    def guessed_mode(self, gpu: GpuModel, *, may_trust_labels: bool = True) -> Mode:
        """Return the mode that makes as many devices of a GPU as the labels, or else the resources, suggest."""
        each = self.reported.devices_per_gpu(gpu) if may_trust_labels else None
        if each is None and self.reported.count:
            each = math.ceil(self.devices / self.reported.count)
        elif each is None or (each == 1 and not self.reported.count and self.devices > 2 * _USUAL_GPUS):
            each = math.ceil(self.devices / _USUAL_GPUS)
            gpus = count(math.ceil(self.devices / each), "GPU")
            self.doubt(f"Nothing says how the GPUs are partitioned, so {self.devices} devices were taken to be {gpus}.")
        modes = [mode for mode in gpu.partitions if mode.devices(gpu.compute_dies) == each]
        if not modes:
            raise Indescribable(f"No mode of {gpu.name} makes {each} devices of a GPU. See `amd-smi list`.")
        guess = max(modes, key=lambda mode: mode.memory)
        if len(modes) > 1:
            choices, config = listing(map(str, modes), "or"), self.reported.layout
            cure = f", or add the ConfigMap that has {config}" if config and not self.profile else ""
            self.doubt(f"The mode is {choices}; {guess} is a guess. Check with `amd-smi static --partition`{cure}.")
        return guess

    def doubt(self, text: str) -> None:
        self.doubts.append(text)
        self.is_certain = False


def _derived_profile(name: str) -> DcmProfile | None:
    """Return the profile that one of gpugen's own names spells out, such as `cpx-nps4-8`."""
    if not re.fullmatch(f"{_RUN}(-{_RUN})*", name):
        return None
    return DcmProfile(tuple((Mode.parse(mode), int(gpus)) for mode, gpus in re.findall(_RUN, name)))

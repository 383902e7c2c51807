"""What one unit of a resource is on a node. Under strategy `single` its name does not tell."""

import re
from typing import NamedTuple

from ..core import names
from ..core.desired import Pool
from ..core.nodes import Node, model_of
from ..core.vendors import AMD, NVIDIA, SHARING, vendor_of
from ..hardware.partitions import WHOLE
from ..live.fields import number
from ..live.signs import AmdSigns
from ..model import Cluster

_PROFILE = re.compile(r"([0-9])g\.([0-9]{1,4})gb")
_SAME = 0.9
"""Names, labels and the catalogue give the same memory a few percent apart."""


class Device(NamedTuple):
    model: str
    size: str
    """`whole`, a MIG profile, an AMD mode, or a fraction of a GPU."""
    gigabytes: float | None
    slices: int | None = None
    """A MIG instance's compute slices."""
    replicas: int = 1

    def __str__(self) -> str:
        return f"{self.model} {self.size}" + (f" shared by {self.replicas}" if self.replicas > 1 else "")

    def is_smaller_than(self, other: "Device") -> bool:
        """Compare the shares of memory, and those of compute between two MIG instances."""
        measures = ((self.gigabytes, other.gigabytes), (self.slices, other.slices))
        return any(own / self.replicas < _SAME * its / other.replicas for own, its in measures if own and its)


class Catalogue:
    """Completes what nodes say about their devices with what the inventory knows of their GPUs."""

    def __init__(self, cluster: Cluster) -> None:
        self._models = cluster.catalog
        self._gigabytes = {pool.name: pool.gpu.memory_gb for pool in cluster.pools}
        self._sharing = {pool.name: pool.sharing for pool in cluster.pools}

    def gigabytes(self, pool: Pool | None) -> int | None:
        return self._gigabytes.get(pool.name) if pool else None

    def gives_one_each(self, node: Node, pool: Pool | None) -> bool:
        """Return whether `failRequestsGreaterThanOne` holds. In a config that is not the pool's, it has its default."""
        if (
            pool
            and (sharing := self._sharing[pool.name])
            and node.labels.get(SHARING.label) in (pool.sharing, *pool.aliases)
        ):
            return sharing.fail_requests_greater_than_one
        return bool(node.runs_mps)

    def amd_mode(self, node: Node) -> str | None:
        """Return the likeliest mode of a node, such as `spx_nps1`. None if its model is unknown or has no modes.

        The size of a device gives the compute mode. The memory mode is a guess unless the profile's name has it.
        """
        signs = AmdSigns.of(node)
        for gpu in signs.models(self._models):
            parts = signs.devices_per_gpu(gpu) or 1
            modes = [mode.label for mode in gpu.partitions if mode.devices(gpu.compute_dies) == parts]
            named = [mode for mode in modes if mode in (signs.config or "").replace("-", "_")]
            return max(named or modes, default=None)
        return None

    def stock_devices(self, node: Node, layout: str) -> dict[str, int]:
        """Return what a node in no pool offers under strategy mixed with a stock layout. Empty for any other."""
        if whole := re.fullmatch(AMD.whole_layout.format(gpus="([0-9]{1,4})"), layout):
            return {f"amd.com/{WHOLE.label}": int(whole[1])}
        gpus = number(node.labels.get("nvidia.com/gpu.count", "")) or 0
        if layout == names.MIG_DISABLED:
            return {names.NVIDIA_GPU: gpus}
        product = model_of(node.labels.get(names.PRODUCT_LABEL, ""))
        for gpu in self._models:
            if gpu.mig and layout in gpu.mig.stock and product in map(model_of, gpu.products):
                slices = gpu.mig.stock[layout].slices.items()
                return {f"nvidia.com/mig-{name.replace('+', '.')}": count * gpus for name, count in slices}
        return {}

    def device(self, node: Node, resource: str, pool: Pool | None) -> Device:
        resource = resource.removesuffix(".shared")
        whole = self.gigabytes(pool)
        if vendor_of(resource) == AMD.name:
            model = pool.gpu if pool else "AMD GPU"
            if resource not in (names.AMD_GPU, f"amd.com/{WHOLE.label}"):
                return Device(model, resource.partition("/")[2].upper().replace("_", "/"), None)
            parts = max(1, round(node.capacity.get(resource, 1) / pool.gpus)) if pool else 1
            return Device(model, f"1/{parts}" if parts > 1 else "whole", whole / parts if whole else None)
        model = pool.gpu if pool else model_of(node.labels.get(names.PRODUCT_LABEL, "NVIDIA GPU"))
        replicas = number(node.labels.get(f"{resource}.replicas", "")) or 1
        size = resource.partition("/mig-")[2] or node.shape(NVIDIA)
        if size and (profile := _PROFILE.match(size)):
            return Device(model, size, int(profile[2]), int(profile[1]), replicas)
        reported = number(node.labels.get(f"{resource}.memory", ""))
        return Device(model, "whole", reported / 1024 if reported else whole, None, replicas)


def mebibytes(profile: str) -> int | None:
    """Return about what discovery reports for a MIG profile, which is a little under its name."""
    match = _PROFILE.match(profile)
    return int(match[2]) * 1024 - 512 if match else None

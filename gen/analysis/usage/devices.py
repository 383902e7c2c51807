"""Works out which pool a node was in, and how much of a GPU each of its devices was at the time."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from ...core.kube import names
from ...core.vendors import VENDORS
from ...core.vendors.vendor import WHOLE
from ...model import placement
from ...model.cluster import Cluster, Pool
from ...model.hardware.catalog import GpuModel
from ...model.hardware.partitions import Mode
from ...observe.cluster import Source, observe
from ...observe.days import Day, Device, Supply
from ...render import overlays


def of_pool(pool: Pool) -> dict[str, Device]:
    """Return what each of the pool's resources is today."""
    return {offer.resource: _device(pool.gpu, *offer.portion) for offer in placement.offers(pool)}


def _divisions(gpu: GpuModel) -> dict[str, int]:
    """Return the sizes into which a model divides, smallest first, with how many of each fill one GPU."""
    if gpu.mig:
        return {profile.name: profile.max_count for profile in gpu.mig.profiles if not profile.suffix}
    modes = sorted(gpu.partitions, key=lambda mode: -mode.devices(gpu.compute_dies))
    return {mode.compute: mode.devices(gpu.compute_dies) for mode in modes if mode.compute != "SPX"}


def smallest_size(gpu: GpuModel, mebibytes: float) -> str | None:
    """Return the smallest of the model's divisions that has this much memory, if any has."""
    for size, number in _divisions(gpu).items():
        gigabytes = int(size.partition(".")[2].removesuffix("gb")) if gpu.mig else (gpu.memory_gb or 0) / number
        if gigabytes * 1024 >= mebibytes:
            return size
    return None


def part(gpu: GpuModel, size: str) -> float:
    """Return the part of a GPU that a size is. A slice counts by its compute slices."""
    if size == WHOLE:
        return 1
    if gpu.mig:
        return int(size[0]) / gpu.mig.compute
    return 1 / Mode(size, "").devices(gpu.compute_dies)


def agreed(devices: Iterable[Device | None]) -> Device | None:
    """Return the device that all of these are, apart from their model. None if they differ, or one is unknown."""
    found = set(devices)
    if len(found) > 1:
        found = {device and replace(device, gpu=None) for device in found}
    return found.pop() if len(found) == 1 else None


class Devices:
    def __init__(self, cluster: Cluster, source: Source | None) -> None:
        """`source` has today's Nodes, which tell the members of pools that do not list theirs."""
        self._cluster = cluster
        self._pools = {node: pool.name for pool in cluster.pools for node in pool.nodes}
        if source:
            desired = overlays.desired_state(cluster)
            for node in observe(source, None, pods=False).nodes.values():
                if pool := desired.pool_of(node):
                    self._pools.setdefault(node.name, pool.name)
        self._today = {pool.name: of_pool(pool) for pool in cluster.pools}
        self._layouts = {
            pool.name: [(each.resources, of_pool(each)) for each in _likely_layouts(cluster, pool)]
            for pool in cluster.pools
        }

    def identified(self, day: Day) -> Day:
        """Return the day with the pools and devices that it lacks. Those that a saved day has are kept."""
        counts: defaultdict[tuple[str, int], dict[str, int]] = defaultdict(dict)
        for supply in day.supplies:
            counts[supply.node, supply.start][supply.resource] = supply.capacity
        return replace(day, supplies=[self._identified(each, counts[each.node, each.start]) for each in day.supplies])

    def _identified(self, supply: Supply, counts: Mapping[str, int]) -> Supply:
        if supply.pool and supply.device:
            return supply
        name = supply.pool or self._pools.get(supply.node)
        pool = self._cluster.pool(name) if name else None
        device = self._in_pool(pool, supply, counts) if pool else supply.device or self._outside_pools(supply, counts)
        return replace(supply, pool=name, device=device)

    def _in_pool(self, pool: Pool, supply: Supply, counts: Mapping[str, int]) -> Device | None:
        """Return the device of a node whose hardware is known, though its layout may not have been today's."""
        resource, gpus = supply.resource, pool.gpus_per_node
        replicas = supply.replicas if resource.startswith(names.NVIDIA_GPU) else None
        for resources, devices in self._layouts[pool.name]:
            if resources == counts and replicas in (None, devices[resource].replicas):
                return devices[resource]
        if names.vendor_of(resource) != pool.vendor:
            return None
        if _has_lost_devices(pool, supply):
            return self._today[pool.name][resource]
        sizes = {name: _size_in_name(name, pool.gpu) for name in counts if names.vendor_of(name) == pool.vendor}
        if any(sizes.values()):
            unshared = sum(part(pool.gpu, size or WHOLE) * counts[name] for name, size in sizes.items())
            return _device(pool.gpu, sizes[resource] or WHOLE, math.ceil(round(unshared / gpus, 6)) or 1)
        each_gpu = math.ceil(supply.capacity / gpus) or 1
        if replicas is None:
            replicas = each_gpu if pool.sharing or resource.endswith(".shared") else 1
        fitting = (size for size, number in _divisions(pool.gpu).items() if 1 < number == each_gpu / replicas)
        size = next(fitting, None)
        return _device(pool.gpu, size, replicas) if size else _device(pool.gpu, WHOLE, each_gpu)

    def _outside_pools(self, supply: Supply, counts: Mapping[str, int]) -> Device | None:
        """Return the device of a node of unknown hardware, if the resource's name or the like pools leave no doubt."""
        resource = supply.resource
        offering = [pool for pool in self._cluster.pools if resource in pool.resources]
        if alike := [pool for pool in offering if pool.resources == counts]:
            return agreed(self._today[pool.name][resource] for pool in alike)
        if any(supply.capacity <= pool.resources[resource] for pool in offering):
            return agreed(self._today[pool.name][resource] for pool in offering)
        return named(self._cluster, resource)


def named(cluster: Cluster, resource: str) -> Device | None:
    """Return the slice or partition that a resource names, if it is the same part of every model that has it."""
    if resource.endswith(".shared"):
        return None
    sizes = ((gpu, _size_in_name(resource, gpu)) for gpu in cluster.catalog)
    return agreed(_device(gpu, size, 1) for gpu, size in sizes if size)


def _likely_layouts(cluster: Cluster, pool: Pool) -> list[Pool]:
    """Return the pools that one of this pool's nodes may have looked like, the likeliest first."""
    alike = [each for each in cluster.pools if (each.gpu, each.gpus_per_node) == (pool.gpu, pool.gpus_per_node)]
    return [pool, *pool.earlier, *alike]


def _has_lost_devices(pool: Pool, supply: Supply) -> bool:
    """Return whether the count is more likely today's layout with some devices missing than another layout."""
    found, due, gpus = supply.capacity, pool.resources.get(supply.resource, 0), pool.gpus_per_node
    if found >= due:
        return False
    could_be_whole_gpus = 0 < found <= gpus < due
    could_be_other_layout = found > 0 and found % gpus == 0
    return not (could_be_whole_gpus or could_be_other_layout)


def _size_in_name(resource: str, gpu: GpuModel) -> str | None:
    """Return the size that a resource's name gives, if the model has it."""
    size = VENDORS[gpu.vendor].size_of(resource) or ""
    if gpu.mig:
        profile = gpu.mig.profile(size)
        return profile.name if profile else None
    mode = Mode.parse(size)
    return mode.compute.replace("SPX", WHOLE) if mode and mode in gpu.partitions else None


def _device(gpu: GpuModel, size: str, replicas: int) -> Device:
    return Device(gpu.name, size, replicas, part(gpu, size) / replicas)

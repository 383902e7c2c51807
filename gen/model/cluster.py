"""A cluster as its inventory describes it, with every name resolved and every default filled in."""

import functools
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from ..core.kube import drivers, names
from ..core.kube.drivers import Driver
from ..core.kube.taints import Taint
from ..core.vendors import CONFIG_FILES, VENDORS
from ..text.findings import Finding
from ..text.source import Doubts, Position, Value
from .charts import Helm
from .hardware.catalog import Catalog, GpuModel
from .hardware.configs import Sharing
from .hardware.mig import MigLayout
from .hardware.partitions import WHOLE, Mode, Partition
from .products import Products

T = TypeVar("T")

VENDOR_NAMES = {"nvidia": "NVIDIA", "amd": "AMD"}
MANAGED_LABELS = (names.POOL_LABEL, drivers.LABEL, *(file.label for file in CONFIG_FILES))
"""The labels that gpugen derives: the pool's name, its driver, and the names of its layout and sharing configs."""
DAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
STALLED_AFTER_SECONDS = 24 * 3600


class Window(NamedTuple):
    days: tuple[int, ...]
    """The weekdays on which it opens. Monday is 0."""
    start: str
    end: str
    """`HH:MM`. If it is not after `start`, it is on the next day."""
    time_zone: str
    rule: str
    """The zone's offsets and summer time, as a POSIX TZ string."""
    changes: tuple[tuple[int, int], ...]
    """The Unix times and offsets of the changes that come before that rule holds, such as those for Ramadan."""

    def to_json(self) -> dict[str, object]:
        fields = zip(("days", "from", "to", "timeZone", "rule", "changes"), self, strict=True)
        return {key: value for key, value in fields if value}


class Canary(NamedTuple):
    nodes: int
    soak_seconds: int | None
    """None to wait for `gpugen resume`."""


class Rollout(NamedTuple):
    max_unavailable: int | str
    busy_nodes: str
    timeout_seconds: int
    allow_driver_restart: bool
    config_delay_seconds: int
    windows: tuple[Window, ...]
    canary: Canary | None
    wait_for: Mapping[str, str]
    stalled_after_seconds: int
    has_own_budget: bool
    """Whether these are a pool's settings, and `max_unavailable` counts its nodes alone."""

    def to_json(self) -> dict[str, object]:
        """Return what the agent reads. Optional settings that are not in use are left out."""
        optional = {
            "windows": [window.to_json() for window in self.windows],
            "canary": self.canary and {"nodes": self.canary.nodes, "soakSeconds": self.canary.soak_seconds},
            "waitFor": self.wait_for,
            "stalledAfterSeconds": self.stalled_after_seconds != STALLED_AFTER_SECONDS and self.stalled_after_seconds,
            "ownBudget": self.has_own_budget,
        }
        return {
            "maxUnavailable": self.max_unavailable,
            "busyNodes": self.busy_nodes,
            "timeoutSeconds": self.timeout_seconds,
            "allowDriverRestart": self.allow_driver_restart,
            "configDelaySeconds": self.config_delay_seconds,
            **{key: value for key, value in optional.items() if value},
        }


class Removals(NamedTuple):
    """The labels and taints to remove from a pool's nodes, whoever set them."""

    labels: tuple[str, ...] = ()
    taints: tuple[str, ...] = ()
    """Each as `key:Effect`."""


@dataclass(frozen=True, kw_only=True)
class Pool:
    """Nodes with the same GPUs, layout, labels and taints."""

    name: str
    gpu: GpuModel
    gpus_per_node: int
    strategy: str = "single"
    """The cluster's MIG strategy or AMD resource naming, whichever applies. `none` counts as `single`."""
    nodes: tuple[str, ...] = ()
    selector: Mapping[str, str] | None = None
    machine_sets: tuple[str, ...] = ()
    expected_nodes: int | None = None
    mig: MigLayout | None = None
    partition: Partition | None = None
    sharing: Sharing | None = None
    driver: Driver | None = None
    config_aliases: tuple[str, ...] = ()
    user_labels: Mapping[str, str] = field(default_factory=dict)
    taints: tuple[Taint, ...] = ()
    tolerate: tuple[Taint, ...] = ()
    """Taints that others set on its nodes. gpugen never writes them."""
    out_of_service: tuple[str, ...] = ()
    rollout: Rollout | None = None
    """Its own settings, completed with the cluster's. None if it has none."""
    remove: Removals = field(default_factory=Removals)
    describe_only: bool = False
    """Whether someone else divides and shares its GPUs. `mig`, `partition` and `sharing` then say what they did."""
    has_agent: bool = True
    """The cluster's. Without the agent, the team sets `labels` and `taints`, and pods go by the `selector`."""
    has_mig_manager: bool = True
    """False under NVIDIA's bare device plugin."""
    pods_await_layout: bool = False
    """Whether its pods' selector keeps them off a new node until that is divided."""
    earlier: tuple["Pool", ...] = ()
    """The pool as it was under each of its `earlierLayouts`, whose configs nodes may still name."""
    source: Value = field(compare=False, repr=False)

    @property
    def vendor(self) -> str:
        return self.gpu.vendor

    @property
    def is_listed(self) -> bool:
        """Whether the inventory lists its nodes by name."""
        return not (self.selector or self.machine_sets)

    @property
    def node_count(self) -> int | None:
        """The number of nodes in service. None if the pool neither lists them nor says how many to expect."""
        members = len(self.nodes) if self.is_listed else self.expected_nodes
        return None if members is None else max(0, members - len(self.out_of_service))

    @property
    def is_whole(self) -> bool:
        return not self.mig and (not self.partition or self.partition.uniform == WHOLE)

    @property
    def is_for_vms(self) -> bool:
        """Whether its labels have NVIDIA's operator hand the GPUs to virtual machines, and none to pods."""
        return self.vendor == "nvidia" and self.user_labels.get(names.WORKLOAD_LABEL) in names.VM_WORKLOADS

    @property
    def repelling_taints(self) -> list[Taint]:
        """Those that its pods must tolerate, whoever sets them."""
        return sorted({taint for taint in (*self.taints, *self.tolerate) if taint.repels})

    @property
    def is_tainted(self) -> bool:
        return bool(self.repelling_taints)

    @property
    def modes(self) -> Partition | None:
        """The stated partition, or SPX/NPS1 if none is stated. None for a model that cannot be partitioned."""
        return self.partition or (Partition((WHOLE,) * self.gpus_per_node) if self.gpu.partitions else None)

    @functools.cached_property
    def layout_name(self) -> str | None:
        """The MIG config or AMD profile that gives this pool's layout. None if gpugen cannot, or may not, set one."""
        if self.describe_only:
            return None
        if self.mig:
            return self.gpu.stock_name(self.mig.uniform) or self.mig.derived_name
        if self.modes:
            return self.modes.derived_name
        return names.MIG_DISABLED if self.gpu.mig and self.has_mig_manager and not self.is_for_vms else None

    @property
    def sharing_name(self) -> str | None:
        return self.sharing.derived_name(self.devices) if self.sharing and not self.describe_only else None

    @functools.cached_property
    def labels(self) -> Mapping[str, str]:
        """Every label that the pool's nodes get."""
        labels = {names.POOL_LABEL: self.name} if self.has_agent else {}
        # Unpartitioned AMD pools go without: their cluster may not run Device Config Manager at all.
        if self.layout_name and (self.gpu.mig or self.partition):
            labels[VENDORS[self.vendor].layouts.label] = self.layout_name
        if self.sharing_name:
            labels[names.SHARING_LABEL] = self.sharing_name
        if self.driver:
            labels[drivers.LABEL] = self.driver.digest
        return labels | dict(sorted(self.user_labels.items()))

    @functools.cached_property
    def devices(self) -> Mapping[str, int]:
        """The resources of one node before sharing multiplies them."""
        devices: Counter[str] = Counter()
        if self.mig or not self.is_for_vms:
            for size, number in self.sizes.items():
                devices[self.resource_name(size)] += number
        return dict(devices)

    def resource_name(self, size: str) -> str:
        """Return the resource under which devices of one of the pool's `sizes` are offered, before sharing."""
        if self.modes:
            size = (Mode.parse(size) or WHOLE).label
        return VENDORS[self.vendor].resource_name(size, self.strategy)

    @functools.cached_property
    def sizes(self) -> dict[str, int]:
        """The devices of one node by size: `whole`, a MIG profile, or an AMD pair of modes."""
        found: Counter[str] = Counter()
        if self.mig:
            found["whole"] = self.mig.whole_gpus
            found.update({profile.name: number for profile, number in self.mig.instances.items()})
        else:
            for mode in self.modes.gpus if self.modes else (WHOLE,) * self.gpus_per_node:
                found["whole" if mode == WHOLE else str(mode)] += mode.devices(self.gpu.compute_dies)
        return dict(+found)

    @functools.cached_property
    def resources(self) -> Mapping[str, int]:
        """The resources that one node advertises."""
        return self.sharing.advertised(self.devices) if self.sharing else self.devices


class Nvidia(NamedTuple):
    namespace: str
    cluster_policy: str
    """Its name, or that of the bare device plugin's DaemonSet."""
    mig_strategy: str | None
    """None if the inventory does not say: `single` is then assumed and checked, but never written."""
    helm: Helm | None


class Amd(NamedTuple):
    namespace: str
    device_config: str
    resource_naming: str | None
    config_manager_image: str
    helm: Helm | None


class Agent(NamedTuple):
    namespace: str
    image: str
    is_scheduled: bool
    """Whether it also runs between merges."""
    resources: Mapping[str, Mapping[str, str]]
    """The pod's `requests` and `limits`, as the API server would store them."""


class ArgoCd(NamedTuple):
    repo_url: str
    revision: str
    server: str
    namespace: str
    path: str
    """The overlays folder, from the repository's root."""


class Waiver(NamedTuple):
    rule: str
    scope: frozenset[tuple[str, str]]
    """The keys and values that narrow it, such as `("pool", "training")`."""
    position: Position

    def covers(self, finding: Finding) -> bool:
        return self.rule == finding.rule and self.scope <= {("pool", finding.pool), finding.item}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Cluster:
    """One inventory, with all that it extends."""

    name: str
    path: Path
    openshift: tuple[int, int] | None
    pools: tuple[Pool, ...]
    nvidia: Nvidia
    amd: Amd
    products: Products
    """All products, whether or not the inventory uses them."""
    sections: Mapping[str, object]
    """The products in use, by name, each with its parsed section."""
    rollout: Rollout
    has_agent: bool
    agent: Agent
    """The defaults, if there is no agent."""
    owned_in_git: tuple[str, ...]
    argocd: ArgoCd | None
    catalog: Catalog
    waivers: tuple[Waiver, ...]
    source: Value
    doubts: Doubts
    derived: dict[object, Any] = field(default_factory=dict, init=False)
    """The results of the functions that are `once_per_cluster`."""

    @property
    def release(self) -> str | None:
        """The OpenShift release, such as `4.20`."""
        return "{}.{}".format(*self.openshift) if self.openshift else None

    def pools_of(self, vendor: str) -> list[Pool]:
        return [pool for pool in self.pools if pool.vendor == vendor]

    def configured(self, vendor: str) -> list[Pool]:
        """Return the vendor's pools whose GPUs gpugen sets up: all but those that are `describeOnly`."""
        return [pool for pool in self.pools_of(vendor) if not pool.describe_only]

    def helm(self, vendor: str) -> Helm | None:
        """Return how Helm installs a vendor's operator. None if it does not, or this is no vendor."""
        return {"nvidia": self.nvidia.helm, "amd": self.amd.helm}.get(vendor)

    def needing_configs(self, vendor: str) -> list[Pool]:
        """Return the vendor's configured pools, and each pool as it was under its `earlierLayouts`."""
        return [*self.configured(vendor), *(earlier for pool in self.pools_of(vendor) for earlier in pool.earlier)]

    def only_describes(self, vendor: str) -> bool:
        """Return whether all the vendor's pools are `describeOnly`. The cluster may then have no operator at all."""
        return bool(self.pools_of(vendor)) and not self.needing_configs(vendor)

    def pool(self, name: str) -> Pool | None:
        return next((pool for pool in self.pools if pool.name == name), None)

    def knows_devices_of(self, pool: Pool) -> bool:
        """Return whether checks can rely on the pool's resources, as no mistake affects them."""
        return not (self.doubts.about_setup(pool.name) or self.doubts.about(pool.vendor))

    def pool_key(self, vendor: str, *keys: str) -> Position:
        """Return the first place where one of the vendor's pools has one of these keys."""
        values = (pool.source[key] for pool in self.pools_of(vendor) for key in keys if key in pool.source)
        return next(values, self.source["pools"]).key

    def section(self, kind: type[T]) -> T | None:
        """Return the product's section that has this type, if the inventory has one."""
        return next((section for section in self.sections.values() if isinstance(section, kind)), None)


def once_per_cluster(derive: Callable[[Cluster], T]) -> Callable[[Cluster], T]:
    """Keep a function's result with the cluster, as both the checks and the templates ask for it."""

    @functools.wraps(derive)
    def cached(cluster: Cluster) -> T:
        if derive not in cluster.derived:
            cluster.derived[derive] = derive(cluster)
        result: T = cluster.derived[derive]
        return result

    return cached

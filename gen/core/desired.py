"""The desired state: the JSON files of a cluster's overlay, which reach the agent in the ConfigMap `gpugen-plan`."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from .kube import machines, migrations, names
from .kube.documents import Json, Ref
from .kube.drivers import Driver, Support
from .kube.nodes import Node
from .kube.patches import Patch
from .kube.reasons import Refused
from .kube.taints import Taint
from .vendors import NVIDIA, VENDORS, Vendor
from .vendors.nvidia import DAEMON_SETS
from .windows import Window

VERSION = 1
_DISCOVERED = ("nvidia.com/", "amd.com/", "beta.amd.com/", "feature.node.kubernetes.io/")


class Rollout(NamedTuple):
    max_unavailable: int | str
    evicts: bool
    timeout: float
    allow_driver_restart: bool
    config_delay: float
    windows: Sequence[Window]
    canary_nodes: int
    soak: float | None
    """None for a soak that only `resume` ends."""
    wait_for: Mapping[str, str]
    stalled_after: float
    has_own_budget: bool

    @classmethod
    def from_json(cls, rollout: Json) -> Rollout:
        canary = rollout.get("canary") or {"nodes": 0, "soakSeconds": 0}
        return cls(
            max_unavailable=rollout["maxUnavailable"],
            evicts=rollout["busyNodes"] == "evict",
            timeout=rollout["timeoutSeconds"],
            allow_driver_restart=rollout["allowDriverRestart"],
            config_delay=rollout["configDelaySeconds"],
            windows=tuple(map(Window.from_json, rollout.get("windows", ()))),
            canary_nodes=canary["nodes"],
            soak=canary["soakSeconds"],
            wait_for=dict(rollout.get("waitFor", {})),
            stalled_after=rollout.get("stalledAfterSeconds", 24 * 3600),
            has_own_budget=rollout.get("ownBudget", False),
        )

    def batch_size(self, nodes: int) -> int:
        """Return how many of these nodes may be out at once. A percentage rounds down, but not to 0."""
        if isinstance(self.max_unavailable, int):
            return self.max_unavailable
        return max(1, nodes * int(self.max_unavailable.rstrip("%")) // 100)


@dataclass(frozen=True, kw_only=True, eq=False)
class Pool:
    name: str
    nodes: Sequence[str]
    selector: Mapping[str, str]
    machine_sets: Sequence[str]
    is_autoscaled: bool
    labels: Mapping[str, str]
    taints: tuple[Taint, ...]
    resources: Mapping[str, int]
    """What a node advertises once it is set up."""
    vendor: Vendor
    gpu: str
    gpus: int
    products: Sequence[str]
    layout: str | None
    """The MIG config or AMD profile, even for whole GPUs. None if the model cannot be divided."""
    whole: bool
    devices: Mapping[str, int]
    """`resources` before sharing."""
    shape: str | None
    """The one MIG profile or AMD mode, where the resource's name would not show it."""
    evident: bool
    """Whether `devices` leaves no other layout."""
    aliases: Sequence[str]
    pci_ids: Sequence[str]
    driver: Driver | None
    """None leaves it to the operator."""
    supported_drivers: Support
    rollout: Rollout
    out_of_service: frozenset[str]
    removed_labels: Sequence[str]
    removed_taints: Sequence[str]
    """What the inventory says to take off, whoever set it. Taints are by key and effect."""
    describe_only: bool
    """Whether someone else divides and shares its GPUs. It then has no `layout` and no `sharing`."""

    @classmethod
    def from_json(cls, name: str, pool: Json, rollout: Rollout, further_nodes: Sequence[str] = ()) -> Pool:
        """Read a pool's file. `rollout` is the cluster's, which holds unless the pool has its own."""
        hardware = dict(pool["hardware"])
        driver = Driver(**pool["driver"]) if "driver" in pool else None
        rollout = Rollout.from_json(pool["rollout"]) if "rollout" in pool else rollout
        if driver and not rollout.canary_nodes:  # a missing image shows only after the old driver has gone
            rollout = rollout._replace(canary_nodes=1, soak=0)
        return cls(
            name=name,
            nodes=[*pool.get("nodes", ()), *further_nodes],
            selector=dict(pool.get("selector", {})),
            machine_sets=list(pool.get("machineSets", ())),
            is_autoscaled=pool.get("autoscaled", False),
            labels={key: str(value) for key, value in pool["labels"].items()},
            taints=tuple(map(Taint.from_json, pool["taints"])),
            resources=dict(pool["resources"]),
            driver=driver,
            supported_drivers=Support(**hardware.pop("drivers", {})),
            rollout=rollout,
            out_of_service=frozenset(pool.get("outOfService", ())),
            removed_labels=pool.get("remove", {}).get("labels", ()),
            removed_taints=pool.get("remove", {}).get("taints", ()),
            vendor=VENDORS[hardware.pop("vendor")],
            pci_ids=hardware.pop("pciIds", ()),
            describe_only=hardware.pop("describeOnly", False),
            **hardware,
        )

    @property
    def is_listed(self) -> bool:
        """Whether its nodes are known by name, without a look at the cluster."""
        return not (self.selector or self.machine_sets)

    @property
    def sharing(self) -> str | None:
        return self.labels.get(names.SHARING_LABEL)

    @property
    def divided_layout(self) -> str | None:
        """Its layout, or None for whole GPUs."""
        return None if self.whole else self.layout

    def selects(self, node: Node) -> bool:
        """Return whether the selector matches. A member stays while discovery restarts and its labels are gone."""
        is_member = node.labels.get(names.POOL_LABEL) == self.name
        return bool(self.selector) and all(
            node.labels.get(key, value if is_member and key.startswith(_DISCOVERED) else None) == value
            for key, value in self.selector.items()
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class Desired:
    documents: Mapping[str, Json]
    """Every file, by its key in the ConfigMap. The agent's tasks read their own."""
    namespace: str
    scheduled: bool
    rollout: Rollout
    pools: Sequence[Pool]
    operators: Mapping[Vendor, Ref]
    namespaces: Mapping[Vendor, str]
    """Where each vendor's operands run."""
    patches: Mapping[Ref, Patch]

    @classmethod
    def parse(cls, files: Mapping[str, str]) -> Desired:
        """Read the files of an overlay, or the data of its ConfigMaps. Raises Refused if they make no sense."""
        try:
            keyed = {path.replace("/", "."): text for path, text in sorted(files.items()) if path.endswith(".json")}
            return _parse({key: json.loads(text) for key, text in keyed.items()})
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            cure = "run `gpugen render` again, and check any templates of yours"
            raise Refused("DesiredStateDamaged", f"the desired state cannot be read ({error!r})", cure) from None

    def __post_init__(self) -> None:
        if set("".join(self.listed)) & set("[]"):
            raise ValueError("a node's name holds a range")

    def pools_of(self, vendor: Vendor) -> list[Pool]:
        return [pool for pool in self.pools if pool.vendor is vendor]

    def configured(self, vendor: Vendor) -> list[Pool]:
        """Return the vendor's pools whose GPUs gpugen sets up."""
        return [pool for pool in self.pools_of(vendor) if not pool.describe_only]

    def pools_with(self, node: Node) -> list[Pool]:
        """Return the pool that lists the node or its MachineSet, or else those that select it. Two are a mistake."""
        if pool := self.listed.get(node.name) or self.pool_by_machine(node):
            return [pool]
        return [pool for pool in self._selecting if pool.selects(node)]

    def pool_by_machine(self, node: Node) -> Pool | None:
        """Return the pool that has the node by its MachineSet, going by its Machine's name."""
        return None if node.name in self.listed else self._by_prefix.get(machines.prefix_of(node))

    def is_misnamed(self, node: Node, machine: Json) -> bool:
        """Return whether the Machine's name and its owner put the node in different pools, as if made by hand."""
        by_owner = self.machine_sets.get(machines.set_of(machine) or "")
        return node.name not in self.listed and by_owner is not self.pool_by_machine(node)

    def pool_of(self, node: Node) -> Pool | None:
        return next(iter(self.pools_with(node)), None)

    def vendor_of(self, ref: Ref) -> Vendor | None:
        """Return the vendor whose operator's object this is."""
        return next((vendor for vendor, operator in self.operators.items() if operator == ref), None)

    def patch_of(self, ref: Ref) -> Patch:
        """Return an object's patch, or else an empty one, which undoes the agent's edits."""
        return self.patches.get(ref) or Patch(ref)

    def operator_patch(self, vendor: Vendor) -> Patch:
        return self.patch_of(self.operators[vendor])

    @property
    def state(self) -> Ref:
        """The ConfigMap that lists the edited objects, so that they are found later. It also holds a pause."""
        return Ref.config_map(names.STATE, self.namespace)

    @property
    def status(self) -> Ref:
        return Ref("coordination.k8s.io/v1", "Lease", "leases", names.STATUS, self.namespace)

    @cached_property
    def digest(self) -> str:
        """A short hash of all that a run acts on. An overlay's files and their ConfigMaps give the same."""
        prefixes = ["agent.", "nodes.", "configs.", "patches."]  # a digest in agent.json covers further members
        if "cloudpak.json" in self.documents:  # without an upload, an overlay has the runtimes only for people
            prefixes += ["cloudpak.", "runtimes."]
        acted_on = {key: each for key, each in self.documents.items() if key.startswith(tuple(prefixes))}
        return members_digest(acted_on)[:12]

    @cached_property
    def out_of_service(self) -> frozenset[str]:
        return frozenset(name for pool in self.pools for name in pool.out_of_service)

    def vendors_in(self, namespace: str) -> list[str]:
        """Return the names of the vendors whose operator is in this namespace."""
        return [vendor.name for vendor, own in self.namespaces.items() if own == namespace]

    @cached_property
    def awaited_labels(self) -> frozenset[str]:
        """The keys of all `waitFor` labels."""
        return frozenset(self.rollout.wait_for).union(*(pool.rollout.wait_for for pool in self.pools))

    @cached_property
    def listed(self) -> Mapping[str, Pool]:
        """The pool of each node that is listed by name."""
        return {name: pool for pool in self.pools for name in pool.nodes}

    @cached_property
    def machine_sets(self) -> Mapping[str, Pool]:
        """The pool of each MachineSet."""
        return {name: pool for pool in self.pools for name in pool.machine_sets}

    @cached_property
    def _by_prefix(self) -> Mapping[str, Pool]:
        return {machines.prefix(name): pool for name, pool in self.machine_sets.items()}

    @cached_property
    def _selecting(self) -> list[Pool]:
        return [pool for pool in self.pools if pool.selector]


def members_digest(nodes_by_pool: Mapping[str, object]) -> str:
    """Return the digest that ties a further ConfigMap of node names to the desired state that it belongs to."""
    return hashlib.sha256(json.dumps(nodes_by_pool, sort_keys=True).encode()).hexdigest()[:16]


def _parse(documents: Mapping[str, Json]) -> Desired:
    def folder(prefix: str) -> dict[str, Json]:
        keys = (key for key in documents if key.startswith(prefix))
        return {key.removeprefix(prefix).removesuffix(".json"): documents[key] for key in keys}

    settings, members = documents["agent.json"], folder("members.").values()
    if settings["version"] != VERSION:
        problem = "the desired state is from another release of gpugen"
        raise Refused("DesiredStateDamaged", problem, "render all clusters again")
    if sorted(map(members_digest, members)) != sorted(settings["members"].values()):
        raise Refused("Superseded", "the desired state's ConfigMaps are not all up to date yet")
    operators = {vendor: vendor.operator(**settings[name]) for name, vendor in VENDORS.items()}
    patches = migrations.read_patches(folder("patches."), settings)
    bare_plugins = (patch.ref for patch in patches if patch.ref.kind == DAEMON_SETS.kind)
    operators[NVIDIA] = next(bare_plugins, operators[NVIDIA])
    rollout = Rollout.from_json(settings["rollout"])
    return Desired(
        documents=documents,
        namespace=settings["namespace"],
        scheduled=settings["scheduled"],
        rollout=rollout,
        pools=[
            Pool.from_json(name, pool, rollout, [node for part in members for node in part.get(name, ())])
            for name, pool in folder("nodes.").items()
        ],
        operators=operators,
        namespaces={vendor: settings[name]["namespace"] for name, vendor in VENDORS.items()},
        patches={patch.ref: patch for patch in patches},
    )

"""The inputs of one decision, and what all its parts derive from them."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from functools import cached_property

from .brakes import Brakes
from .desired import Desired, Pool, Rollout
from .kube import drivers, machines
from .kube.documents import Json
from .kube.nodes import Node
from .kube.pods import Pod
from .kube.reasons import Reason
from .kube.records import Owned
from .nodes import configs, strategy
from .nodes.targets import target_of
from .snapshot import History, Snapshot
from .vendors import NVIDIA, Vendor, switches


class Context:
    def __init__(self, desired: Desired, snapshot: Snapshot, now: datetime) -> None:
        snapshot = _without_copied_records(desired, snapshot)
        final, desired = desired, strategy.first_step(desired, snapshot)
        self.desired = desired
        """The desired state to work towards now, which may be only the first step of a change of strategy."""
        self.snapshot, self.now = snapshot, now
        self.history = snapshot.history or History.on(snapshot.objects.get(desired.status))
        self.configs = configs.by_file(desired, snapshot)
        self.operators = switches.operators(desired.operators, snapshot.objects)
        self.machines = machines.by_name(snapshot.objects)
        self.nodes = [machines.noting_deletion(n, self.machines) for n in snapshot.nodes.values() if not n.unreadable]
        self.in_service = [node for node in self.nodes if node.name not in desired.out_of_service]

        self.targets = {
            node.name: target_of(node, desired.pool_of(node), self.configs, self.operators) for node in self.nodes
        }
        self.ending_mps = strategy.ending_mps(desired, snapshot)
        self.going_back = strategy.going_back(final, snapshot, self.configs, self.targets)
        """These two have the first targets of the nodes that must change before the strategy can."""
        self.targets |= self.ending_mps | self.going_back

        self.members: dict[Pool | None, list[Node]] = {pool: [] for pool in (*desired.pools, None)}
        """The nodes in service of each pool. Under None are those in no pool."""
        for node in self.in_service:
            self.members[self.targets[node.name].governed_by].append(node)
        self.changing = {
            pool: {node.name: node for node in nodes if node.rollout or self.targets[node.name].change}
            for pool, nodes in self.members.items()
        }
        """Those of them that need a drain or are in a rollout, by name."""

        self.brakes = Brakes(desired, snapshot, now)
        self.withheld = self.brakes.withheld(is_mps_ending=bool(self.ending_mps))
        self.lacks_pods = False
        """Whether the decision has asked for pods that the snapshot does not have."""

    @cached_property
    def running_drivers(self) -> dict[str | None, str]:
        """A version that each NVIDIADriver's nodes report. Under None is that of the ClusterPolicy's driver."""
        nodes = (node for node in self.nodes if node.resources and self.operators[NVIDIA].runs_driver(node.labels))
        versions = ((node.labels.get(drivers.OWNER_LABEL), NVIDIA.read(node).driver) for node in nodes)
        return {owner: version for owner, version in versions if version}

    def operator(self, vendor: Vendor) -> Json | None:
        return self.operators[vendor].config

    def settings(self, pool: Pool | None) -> Rollout:
        return (pool or self.desired).rollout

    def withheld_strategy(self, pool: Pool | None) -> Reason | None:
        """Return why the strategy that the pool's resources depend on is not set yet, if it is not."""
        if not pool or pool.vendor not in self.withheld:
            return None
        fields, reason = self.withheld[pool.vendor]
        return reason if any(field.path == pool.vendor.strategy_field for field in fields) else None

    def pods_on(self, node: Node) -> Sequence[Pod]:
        """Return the node's pods. Ask only where they matter, as the observer may then have to list them."""
        self.lacks_pods |= node.name not in self.snapshot.pods
        return self.snapshot.pods.get(node.name, ())

    def gpu_pods_on(self, node: Node, vendor: Vendor) -> list[Pod]:
        return [pod for pod in self.pods_on(node) if vendor.name in pod.gpu_vendors]

    def seconds_since(self, moment: datetime) -> float:
        return (self.now - moment).total_seconds()


def _without_copied_records(desired: Desired, snapshot: Snapshot) -> Snapshot:
    """Disown what a node in no pool got from a set that no pool has had. Someone copied that, with gpugen's record."""
    ours = set(map(machines.prefix, machines.sets_ever_named(snapshot.objects.get(desired.state), snapshot.objects)))
    copied = {
        name: replace(node, owned=Owned())
        for name, node in snapshot.nodes.items()
        if node.from_template and machines.prefix_of(node) not in ours and not desired.pool_of(node)
    }
    return replace(snapshot, nodes={**snapshot.nodes, **copied})

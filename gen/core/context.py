"""The inputs of one decision, and what all its parts derive from them."""

from collections.abc import Sequence
from datetime import datetime

from .configs import Configs
from .desired import Desired
from .documents import Json
from .nodes import Node
from .pods import Pod
from .snapshot import Snapshot
from .targets import target_of
from .vendors import VENDORS, Vendor


class Context:
    def __init__(self, desired: Desired, snapshot: Snapshot, now: datetime) -> None:
        self.desired, self.snapshot, self.now = desired, snapshot, now
        self.configs = {file: Configs(v, file, desired, snapshot) for v in VENDORS.values() for file in v.files}
        self.nodes = [node for node in snapshot.nodes.values() if not node.unreadable]
        self.targets = {node.name: target_of(node, desired.pool_of(node), self.configs) for node in self.nodes}
        self.lacks_pods = False
        """Whether the decision has asked for pods that the snapshot does not have."""

    def operator(self, vendor: Vendor) -> Json | None:
        return self.snapshot.objects.get(self.desired.operators[vendor])

    def pods_on(self, node: Node) -> Sequence[Pod]:
        """Return the node's pods. Ask only where they matter, as the observer may then have to list them."""
        self.lacks_pods |= node.name not in self.snapshot.pods
        return self.snapshot.pods.get(node.name, ())

    def gpu_pods_on(self, node: Node, vendor: Vendor) -> list[Pod]:
        return [pod for pod in self.pods_on(node) if vendor.name in pod.gpu_vendors]

    def seconds_since(self, moment: datetime) -> float:
        return (self.now - moment).total_seconds()

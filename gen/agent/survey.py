"""The cluster's nodes and pods as last listed, and which pool each node belongs to."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence

from . import pods
from .api import Api, ApiError
from .nodes import Node
from .plan import Plan, Pool
from .pods import Pod


class Survey:
    def __init__(self, api: Api, plan: Plan, poll: float) -> None:
        self._api, self._plan, self._poll = api, plan, poll
        self._listed = {name: pool for pool in plan.pools for name in pool.nodes}
        self._selecting = [(pool, pool.selector.items()) for pool in plan.pools if pool.selector]
        self.refresh()

    def refresh(self) -> None:
        started = time.monotonic()
        self.nodes = {node.name: node for node in map(Node.slim, self._api.list("/api/v1/nodes"))}
        self._pods: dict[str, list[Pod]] | None = None
        self._taken = time.monotonic()
        self._cost = self._taken - started

    @property
    def is_old(self) -> bool:
        """Listing a large cluster is costly, so it gets a tenth of the time at most."""
        return time.monotonic() - self._taken > max(5 * self._poll, 10 * self._cost)

    def pools_of(self, node: Node) -> list[Pool]:
        """More than one is a mistake."""
        listed = [self._listed[node.name]] if node.name in self._listed else []
        return listed + [pool for pool, selector in self._selecting if selector <= node.labels.items()]

    def pool_of(self, node: Node) -> Pool | None:
        return next(iter(self.pools_of(node)), None)

    @property
    def missing(self) -> list[str]:
        return [name for name in self._listed if name not in self.nodes]

    def pods_on(self, name: str) -> Sequence[Pod]:
        """Pods are listed only if someone asks, which a run with nothing to do never does."""
        if self._pods is None:
            started, self._pods = time.monotonic(), {}
            for pod in pods.running(self._api, self._plan.operator_namespaces):
                self._pods.setdefault(pod.node, []).append(pod)
            self._cost += time.monotonic() - started
        return self._pods.get(name, ())

    def fresh_pods_on(self, name: str) -> Sequence[Pod]:
        found = list(pods.running(self._api, self._plan.operator_namespaces, name))
        if self._pods is not None:
            self._pods[name] = found
        return found

    def gpu_pods_on(self, name: str, vendor: str) -> list[Pod]:
        return [pod for pod in self.pods_on(name) if vendor in pod.gpu_vendors]

    def fresh(self, node: Node) -> Node | None:
        """None once it has been deleted."""
        if obj := self._api.find(node.path):
            self.nodes[node.name] = Node.slim(obj)
        else:
            self.nodes.pop(node.name, None)
        return self.nodes.get(node.name)

    def edit(self, node: Node, change: Callable[[Node], None]) -> bool:
        """One conditional write, and whether it changed anything. `change` may run again, on a newer Node."""
        try:
            obj = self._api.edit(node.path, lambda obj: change(Node(obj)), node.obj)
        except ApiError as error:
            if error.status != 404:
                raise
            self.nodes.pop(node.name, None)
            return True
        self.nodes[node.name] = Node.slim(obj)
        return obj is not node.obj

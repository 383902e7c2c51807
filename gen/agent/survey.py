"""The cluster's nodes and pods as last listed, and which pool each node belongs to."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Sequence

from ..core import names
from . import pods
from .api import Api, ApiError
from .documents import Json
from .nodes import Node
from .plan import Plan, Pool
from .pods import Pod

log = logging.getLogger(__name__)

_DISCOVERED = ("nvidia.com/", "amd.com/", "beta.amd.com/", "feature.node.kubernetes.io/")


class Survey:
    def __init__(self, api: Api, plan: Plan, poll: float) -> None:
        self._api, self._plan, self._poll = api, plan, poll
        self._listed = {name: pool for pool in plan.pools for name in pool.nodes}
        self._selecting = [pool for pool in plan.pools if pool.selector]
        self.nodes: dict[str, Node] = {}
        self.refresh()

    def refresh(self) -> None:
        started = time.monotonic()
        listed = {node.name: node for node in map(Node.slim, self._api.list("/api/v1/nodes"))}
        for name in self.nodes.keys() - listed.keys():
            self._forget(name)
        self.nodes = listed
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
        return listed + [pool for pool in self._selecting if _selects(pool, node)]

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
            self._forget(node.name)
        return self.nodes.get(node.name)

    def edit(self, node: Node, change: Callable[[Node], None], is_due: Callable[[Node], bool] = lambda _: True) -> bool:
        """One conditional write, and whether it was made. After a conflict, `is_due` judges the newer Node."""
        is_made = False

        def attempt(obj: Json) -> None:
            nonlocal is_made
            current = Node(obj)
            if is_made := current.version == node.version or is_due(current):
                change(current)

        try:
            self.nodes[node.name] = Node.slim(self._api.edit(node.path, attempt, node.obj))
        except ApiError as error:
            if error.status != 404:
                raise
            self._forget(node.name)
            return False
        return is_made

    def _forget(self, name: str) -> None:
        if (node := self.nodes.pop(name, None)) and node.is_in_flight:
            log.info("%s: deleted during its rollout", name)


def _selects(pool: Pool, node: Node) -> bool:
    """Discovery takes its labels off while it restarts. That alone does not end a membership."""
    is_member = node.labels.get(names.POOL_LABEL) == pool.name
    return all(
        node.labels.get(key, value if is_member and key.startswith(_DISCOVERED) else None) == value
        for key, value in (pool.selector or {}).items()
    )

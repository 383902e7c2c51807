"""Observe: keeps a snapshot of the cluster up to date, with as few requests as will do."""

import logging
import time
from collections.abc import Iterator, Sequence

from ..core import objects
from ..core.desired import Desired
from ..core.documents import Json
from ..core.nodes import Node
from ..core.pods import Pod
from ..core.reasons import Reason
from ..core.refs import Ref
from ..core.snapshot import Answer, Snapshot
from .api import Api, ApiError

log = logging.getLogger(__name__)

_ALIVE = "status.phase!=Succeeded,status.phase!=Failed"


class Observer:
    def __init__(self, api: Api, desired: Desired, poll: float) -> None:
        self._api, self._desired, self._poll = api, desired, poll
        self._started = time.monotonic()
        self._listed_at, self._cost = -float("inf"), 0.0
        self._pods: dict[str, Sequence[Pod]] = {}
        self.nodes: dict[str, Node] = {}
        self.objects: dict[Ref, Json | None] = {}
        self.evictions: dict[str, Answer] = {}

    def snapshot(self, task_refusals: Sequence[Reason], *, with_pods: bool) -> Snapshot:
        """Return the cluster as last listed, but with each node in a rollout and then its pods read afresh.

        Listing a large cluster is costly, so it gets a tenth of the time at most. Pods are listed only on demand.
        """
        started = time.monotonic()
        if with_pods:
            self._list_pods()
            self._cost += time.monotonic() - started
        elif started - self._listed_at > max(5 * self._poll, 10 * self._cost) and not self._is_rehearsing:
            self._list_nodes()
            self.read_objects()
            self._listed_at, self._cost = time.monotonic(), time.monotonic() - started
        for name in [name for name, node in self.nodes.items() if node.rollout]:
            self.read_node(name)
            self._pods[name] = list(self._running(f"spec.nodeName={name}"))
        return Snapshot(
            nodes=dict(self.nodes),
            objects=dict(self.objects),
            pods=self._pods,
            evictions=self.evictions,
            task_refusals=task_refusals,
            watched_for=time.monotonic() - self._started,
        )

    def read_node(self, name: str) -> None:
        if obj := self._api.find(f"/api/v1/nodes/{name}"):
            self.nodes[name] = Node.from_json(obj)
        else:
            self._forget(name)

    def read_objects(self) -> None:
        self.objects, tried = {}, set[Ref]()
        while refs := {r: must for r, must in objects.needed(self._desired, self.objects).items() if r not in tried}:
            for ref, must_be_readable in refs.items():
                tried.add(ref)
                try:
                    self.objects[ref] = self._api.find(ref.path)
                except ApiError as error:
                    if error.status != 403 or must_be_readable:
                        raise

    @property
    def _is_rehearsing(self) -> bool:
        """A dry run keeps its edits in this snapshot alone, and a new listing would lose them."""
        return self._api.dry_run and self._listed_at > 0

    def _list_nodes(self) -> None:
        listed = {node.name: node for node in map(Node.from_json, self._api.list("/api/v1/nodes"))}
        for name in self.nodes.keys() - listed.keys():
            self._forget(name)
        self.nodes, self._pods = listed, {}

    def _list_pods(self) -> None:
        found: dict[str, list[Pod]] = {name: [] for name in self.nodes}
        for pod in self._running("spec.nodeName!="):
            found.get(pod.node, []).append(pod)
        self._pods = dict(found)

    def _running(self, where: str) -> Iterator[Pod]:
        for obj in self._api.list("/api/v1/pods", fieldSelector=f"{where},{_ALIVE}"):
            yield Pod.from_json(obj, self._desired.namespaces)

    def _forget(self, name: str) -> None:
        if (node := self.nodes.pop(name, None)) and node.rollout:
            log.info("%s: %s", name, Reason("NodeDeleted", "deleted during its rollout"))

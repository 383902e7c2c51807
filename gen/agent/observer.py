"""Keeps a snapshot of the cluster up to date, with few requests and little memory."""

import contextlib
import functools
import itertools
import logging
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import urlencode

from ..core.desired import Desired
from ..core.kube import pods
from ..core.kube.documents import Json, Ref, dig
from ..core.kube.names import DRA_DRIVERS
from ..core.kube.nodes import SLICES, Node, Served, nodes_served
from ..core.kube.pods import Pod
from ..core.kube.reasons import Reason
from ..core.objects import edits
from ..core.snapshot import Answer, History, Snapshot
from .api import ignoring
from .runner import Runner

log = logging.getLogger(__name__)

_GPU_LABELS = ("nvidia.com/", "amd.com/", "dcm.amd.com/", "gpugen/")


class Observer:
    def __init__(self, runner: Runner, desired: Desired, denials: dict[str, list[str]]) -> None:
        self._runner, self._api, self._desired = runner, runner.api, desired
        self._clock = runner.clock
        self._started = self._clock.monotonic()
        self._listed_at, self._cost = -float("inf"), 0.0
        self._pods: dict[str, Sequence[Pod]] = {}
        self._dra: dict[str, Served] = {}
        self._forbidden: set[Ref] = set()
        self._unwritable: set[Ref] = set()
        self._shared: dict[Any, Any] = {}
        self._claims: dict[tuple[str, str], Json] = {}
        """The allocations that have been read, by the pod's uid and the claim's name."""
        self.nodes: dict[str, Node] = {}
        self.objects: dict[Ref, Json | None] = {}
        self.evictions: dict[str, Answer] = {}
        self.denials = denials
        self.history: History | None = None

    def snapshot(self, task_refusals: Sequence[Reason], *, with_pods: bool) -> Snapshot:
        """Return the cluster as last listed. The pause, each node in a rollout and that node's pods are read afresh.

        Listing a large cluster is costly, so it takes at most a tenth of the run's time. All pods are listed only if
        `with_pods` is set.
        """
        started = self._clock.monotonic()
        if with_pods:
            self._list_pods()
            spent = self._clock.monotonic() - started
            self._cost, self._listed_at = self._cost + spent, self._listed_at + spent
        # A dry run keeps its edits in this snapshot alone, and a new listing would lose them.
        if self._listed_at < 0 or (self._is_old and not (with_pods or self._api.dry_run)):
            self._list_nodes()
            self.read_objects()
            self._list_slices()
            self._listed_at, self._cost = self._clock.monotonic(), self._clock.monotonic() - started
        elif not self._api.dry_run:
            self.objects[self._desired.state] = self._api.find(self._desired.state.path)
        self._read_rollouts()
        return Snapshot(
            nodes=dict(self.nodes),
            objects=dict(self.objects),
            forbidden=self._forbidden,
            pods=self._pods,
            evictions=self.evictions,
            denials=self.denials,
            dra=self._dra,
            history=self.history,
            task_refusals=task_refusals,
            watched_for=self._clock.monotonic() - self._started,
        )

    def has_new_pods(self, name: str) -> bool:
        """Return whether a pod has come to a node in a rollout since the snapshot, or is about to.

        Raises LookAgain after an outage.
        """
        known = {(pod.uid, pod.is_bound) for pod in self._pods.get(name, ())}
        arriving = {(pod.uid, False) for pod in self._arriving() if pod.node == name}
        query = urlencode({"fieldSelector": f"spec.nodeName={name},{pods.UNFINISHED}"})
        listed = self._api.request("GET", f"/api/v1/pods?{query}", once=True)["items"]
        bound = {(pod["metadata"]["uid"], True) for pod in listed}
        return not arriving | bound <= known

    def read_node(self, name: str) -> None:
        if obj := self._api.find(f"/api/v1/nodes/{name}"):
            self.store(obj)
        else:
            self._forget(name)

    def store(self, obj: Json) -> None:
        """Keep a Node. Of one that the agent does not manage, only the labels about GPUs are kept."""
        node = Node.from_json(obj)
        if not self._concerns(node):
            about_gpus = {key: value for key, value in node.labels.items() if key.startswith(_GPU_LABELS)}
            slim = replace(node, labels=about_gpus)
            if not self._desired.pool_of(slim):  # a selector takes a label's absence for a restart of discovery
                node = slim
        labels = {sys.intern(key): sys.intern(value) for key, value in node.labels.items()}
        self.nodes[node.name] = replace(node, labels=labels)

    def read_objects(self) -> None:
        self.objects, self._forbidden = edits.read_objects(self._desired, self._read)

    def can_do_without(self, ref: Ref) -> bool:
        return not edits.needed(self._desired, self.objects).get(ref, True)

    def do_without(self, ref: Ref) -> None:
        """Count an object that the agent may read, but no longer write, as forbidden."""
        self._unwritable.add(ref)
        self.read_objects()

    def _read(self, refs: Mapping[Ref, bool]) -> dict[Ref, Json | None]:
        """Return the objects, but for those that the agent may not read and can do without."""
        found = {}
        for ref, must_be_readable in refs.items():
            if ref in self._unwritable:
                continue
            with contextlib.nullcontext() if must_be_readable else ignoring(403):
                found[ref] = self._api.find(ref.path)
        return found

    @property
    def _is_old(self) -> bool:
        return self._clock.monotonic() - self._listed_at >= max(5 * self._runner.pace.poll, 10 * self._cost)

    def _concerns(self, node: Node) -> bool:
        return bool(self._desired.pool_of(node) or node.owned.labels or node.owned.taints or node.progress)

    def _list(self, path: str, **query: str) -> Iterator[Json]:
        """List page by page. The Lease is renewed in between, as a large cluster takes longer than it lasts."""
        for page in self._api.pages(path, **query):
            yield from page
            self._runner.confirm()

    def _list_nodes(self) -> None:
        gone, self._pods = set(self.nodes), {}
        for obj in self._list("/api/v1/nodes"):
            self.store(obj)
            gone.discard(obj["metadata"]["name"])
        for name in gone:
            self._forget(name)

    def _read_rollouts(self) -> None:
        """Read each node in a rollout, and then its pods."""
        names = [name for name, node in self.nodes.items() if node.rollout]
        for name in names:
            self.read_node(name)
        arriving = list(self._arriving()) if names else []
        for name in names:
            found = (*arriving, *self._running(f"spec.nodeName={name}"))
            self._pods[name] = list({pod.uid: pod for pod in found if pod.node == name}.values())

    def _list_pods(self) -> None:
        """List all pods. On a node that the agent does not manage, only those that hold a GPU are kept."""
        concerned = {name for name, node in self.nodes.items() if self._concerns(node)}
        found: dict[str, dict[str, Pod]] = {name: {} for name in self.nodes}
        self._pods, self._shared = {}, {}
        for pod in itertools.chain(self._arriving(), self._running("spec.nodeName!=")):
            if pod.node in concerned or (pod.gpu_vendors and pod.node in found):
                found[pod.node][pod.uid] = self._compact(pod)
        self._pods = {name: list(on_node.values()) for name, on_node in found.items()}

    def _compact(self, pod: Pod) -> Pod:
        """Return the pod with one shared copy of each value that many pods have in common."""
        common = ("namespace", "node", "owner", "gpu_vendors", "config_maps", "tolerations", "labels")
        values = {name: getattr(pod, name) for name in common}
        return pod._replace(**{name: self._shared.setdefault(repr(value), value) for name, value in values.items()})

    def _list_slices(self) -> None:
        self._dra = {}
        for driver in DRA_DRIVERS:
            with ignoring(404):  # the cluster is older than this API
                slices = self._list(SLICES.path, fieldSelector=f"spec.driver={driver}")
                self._dra |= nodes_served(slices)

    def _arriving(self) -> Iterator[Pod]:
        """Yield the GPU pods that are about to be bound. List them before the bound ones, or one may be in neither."""
        read_volumes = functools.cache(lambda: pods.volumes_of(self._list(pods.VOLUME_CLAIMS.path)))
        for obj in self._list("/api/v1/pods", fieldSelector=f"spec.nodeName=,{pods.UNFINISHED}"):
            if pod := pods.arriving(obj, self._desired, self._claims_of(obj), read_volumes):
                yield pod

    def _running(self, where: str) -> Iterator[Pod]:
        for obj in self._list("/api/v1/pods", fieldSelector=f"{where},{pods.UNFINISHED}"):
            yield Pod.from_json(obj, self._desired, self._claims_of(obj))

    def _claims_of(self, pod: Json) -> dict[tuple[str, str], Json]:
        """Return the pod's claims that can be read. Once it is bound each is read once, as it cannot change."""
        claims = {}
        for namespace, name in pods.claim_names(pod):
            key = pod["metadata"]["uid"], name
            with ignoring(403, 404):  # one that cannot be read counts as holding a GPU
                claim = self._claims.get(key) or self._api.get(pods.claim_ref(namespace, name).path)
                claims[namespace, name] = claim
                devices = dig(claim, "status", "allocation", "devices", "results")
                if devices and pod["spec"].get("nodeName"):
                    self._claims[key] = {"status": {"allocation": {"devices": {"results": devices}}}}
        return claims

    def _forget(self, name: str) -> None:
        node = self.nodes.pop(name, None)
        if node and node.rollout:
            log.info("%s: %s", name, Reason("NodeDeleted", "deleted during its rollout"))

"""Builds the snapshot that the agent would decide on, from a cluster or from dumps, with read rights only."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from ..core import pauses
from ..core.desired import Desired
from ..core.kube import gpu_use
from ..core.kube.documents import Json, Ref, dig
from ..core.kube.pods import VOLUME_CLAIMS, Pod, Volumes, arriving, claim_names, volumes_of
from ..core.kube.reasons import Refused
from ..core.nodes import configs
from ..core.objects import edits
from ..core.snapshot import Answer, Snapshot
from ..core.vendors import AMD
from ..model.products import Products
from . import dump, workloads
from . import workloads as budgets
from .dump import Dump, Found, Object
from .fields import TEXTS, Shape
from .kubectl import Kubectl
from .workloads import Budget, Budgets, Workload

Source = Dump | Kubectl

PODS = Ref("v1", "Pod", "pods", "")
BUDGETS = Ref("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", "")
CLAIMS = gpu_use.claim_ref("", "")

_ALLOCATION: Shape = {
    "devices": {"results": [{"driver!": str}]},
    "nodeSelector": {"nodeSelectorTerms": [{"matchFields": [{"values": [str]}]}]},
}
_CLAIM: Shape = {"status": {"allocation": _ALLOCATION, "reservedFor": [{"uid": str}]}}
_VOLUME_CLAIM: Shape = {"metadata!": {"name!": str, "namespace!": str, "annotations": TEXTS}, "status": {"phase": str}}
_SLICE: Shape = {"spec!": {"driver!": str, "nodeName": str, "devices": [{"attributes": {"type": {"string": str}}}]}}


@dataclass(frozen=True, kw_only=True)
class Observation:
    snapshot: Snapshot
    """It has the pods of every node, or of none if `PODS` is among the unread."""
    workloads: Mapping[str, Workload]
    """Every pod that has not finished, by uid. One without a `node` is pending."""
    budgets: Mapping[str, Sequence[Budget]]
    """By a pod's uid, the disruption budgets that count for its eviction, if any."""
    unread: Sequence[Ref]
    """What the user may not read, or the dumps do not tell of. A Ref without a name is a whole kind."""


def open_source(dumps: Sequence[Path], context: str | None, kubeconfig: Path | None, products: Products) -> Source:
    """Return the dumps if there are any, or else the live cluster."""
    return dump.load(dumps, products) if dumps else Kubectl(context, kubeconfig, products)


def observe(source: Source, desired: Desired, now: datetime, *, as_synced: bool = False) -> Observation:
    """Read all that a decision needs. With `as_synced`, the ConfigMaps that a sync creates count as present."""
    with ThreadPoolExecutor(1) as background:
        nodes = background.submit(source.read_nodes)
        found = source.read([PODS, BUDGETS, CLAIMS, gpu_use.SLICES])
    by_name = nodes.result()
    known, unread = read_objects(source, desired)
    if as_synced:
        created = _created_by_sync(desired, known)
        known |= {ref: {"metadata": {"name": ref.name}} for ref in created}
        # Where the agent has been, its state exists and may hold a pause, so dumps that lack it are incomplete.
        was_synced = any(node.owned.labels for node in by_name.values())
        assumed = [ref for ref in created if not (was_synced and ref == desired.state)]
        unread = [ref for ref in unread if source.is_live or ref not in assumed]

    @functools.cache
    def read_volumes() -> Volumes:
        claims = source.read([VOLUME_CLAIMS])[VOLUME_CLAIMS]
        if claims is None:
            unread.append(VOLUME_CLAIMS)
        return volumes_of(each.manifest.shaped(_VOLUME_CLAIM) for each in claims or ())

    pods = _Pods(desired, found[BUDGETS] or (), found[CLAIMS] or (), by_name if found[PODS] is not None else ())
    for pod in found[PODS] or ():
        pods.add(pod, read_volumes)
    snapshot = Snapshot(
        nodes=by_name,
        objects=known,
        pods=pods.by_node,
        evictions={
            pod.uid: Answer(now, budgets.refusal(pods.budgets.get(pod.uid, ())))
            for on_node in pods.by_node.values()
            for pod in on_node
        },
        dra=gpu_use.nodes_served(each.manifest.shaped(_SLICE) for each in found[gpu_use.SLICES] or ()),
        task_refusals=[
            each for part in source.products.parts("live").values() for each in part.refusals(desired, known)
        ],
    )
    relevant = (PODS, BUDGETS, CLAIMS, gpu_use.SLICES) if pods.have_claims else (PODS, BUDGETS)
    unread += [ref for ref in relevant if found[ref] is None]
    return Observation(snapshot=snapshot, workloads=pods.workloads, budgets=pods.budgets, unread=unread)


def unpaused(desired: Desired, snapshot: Snapshot) -> Snapshot:
    """Return the snapshot as it would be if nobody had paused drains."""
    return pauses.lifted(desired, snapshot)


def read_objects(source: Source, desired: Desired) -> tuple[dict[Ref, Json | None], list[Ref]]:
    """Return the objects that the core and the tasks need, and those of which nothing is known."""
    of_tasks = [ref for part in source.products.parts("live").values() for ref in part.needed(desired)]
    known: dict[Ref, Json | None] = {}
    found: dict[Ref, Found] = {}
    while refs := sorted({*_needed(desired, known), *of_tasks} - found.keys()):
        found |= source.read(refs)
        for ref in refs:
            if (answer := found[ref]) is not None:
                items = [each.for_core(desired, ref) for each in answer]
                known[ref] = (items[-1] if items else None) if ref.name else {"items": items}
    # The default namespace matters little where the agent has another, as does the DeviceConfig without an AMD pool.
    minor = {pauses.DEFAULT_STATE} - {desired.state}
    if not desired.pools_of(AMD):
        minor.add(desired.operators[AMD])
    return known, [ref for ref in found if ref not in known and ref not in minor]


def _needed(desired: Desired, known: Mapping[Ref, Json | None]) -> Iterable[Ref]:
    try:
        return edits.needed(desired, known)
    except Refused:  # a damaged record, which the decision reports
        return ()


def _created_by_sync(desired: Desired, known: Mapping[Ref, Json | None]) -> list[Ref]:
    """Return the agent's ConfigMaps that the cluster lacks. One that an operator reads must have been seen missing."""
    files = configs.referenced(desired, known)
    own = [each.ref for each in files if each.is_in_use and (each.ref in known or not each.was_in_use)]
    return [ref for ref in (desired.state, *own) if not known.get(ref)]


class _Pods:
    """Reads each pod once: for the core, for placement, and against its namespace's budgets."""

    def __init__(
        self, desired: Desired, guards: Iterable[Object], claims: Iterable[Object], nodes: Iterable[str]
    ) -> None:
        self._desired = desired
        self._claims = {(each.namespace, each.name): each.manifest.shaped(_CLAIM) for each in claims}
        self.have_claims = False
        self._guards = Budgets(guards)
        self.by_node: dict[str, list[Pod]] = {name: [] for name in nodes}
        self.workloads: dict[str, Workload] = {}
        self.budgets: dict[str, Sequence[Budget]] = {}

    def add(self, found: Object, read_volumes: Callable[[], Volumes]) -> None:
        obj = workloads.checked(found.manifest)
        uid = obj["metadata"]["uid"]
        if dig(obj, "status", "phase") in ("Succeeded", "Failed") or uid in self.workloads:
            return
        try:
            self.workloads[uid] = workload = Workload.from_json(obj)
            if workload.node:
                pod = Pod.from_json(obj, self._desired, self._claims) if workload.node in self.by_node else None
            else:
                pod = arriving(obj, self._desired, self._claims, read_volumes)
        except ValueError as error:
            raise found.manifest.error(f"is a Pod that cannot be read: {error}") from None
        if pod and pod.node in self.by_node:
            self.workloads[uid] = workload._replace(node=pod.node)  # the scheduler counts it there, bound or not
            self.have_claims |= bool(claim_names(obj))
            self.by_node[pod.node].append(pod)
            if guards := self._guards.guarding(pod, obj):
                self.budgets[uid] = guards

"""Reads a cluster for every command: the snapshot that the agent would decide on, and the objects around it."""

import functools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import ClassVar, NamedTuple, Protocol

from ..core import brakes
from ..core.desired import Desired
from ..core.kube import names
from ..core.kube.documents import Json, Ref, dig
from ..core.kube.nodes import SLICES, Node, nodes_served
from ..core.kube.pods import VOLUME_CLAIMS, Pod, Volumes, arriving, claim_names, claim_ref, volumes_of
from ..core.kube.reasons import Reason
from ..core.kube.records import Owned
from ..core.nodes.configs import referenced
from ..core.objects import edits
from ..core.snapshot import Answer, Snapshot
from ..core.vendors.nvidia import DAEMON_SETS
from ..model.products import Products
from ..text.errors import GpugenError
from ..text.wording import grouped
from . import configs, dump, platforms, shapes, workloads
from .dump import NODES, Found, Object
from .gpus import VmDevices, vm_devices_of
from .kubectl import Kubectl
from .workloads import Budget, Budgets, Workload

PODS = Ref("v1", "Pod", "pods", "")
BUDGETS = Ref("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", "")
CLAIMS = claim_ref("", "")

_CLUSTER_VERSIONS = Ref("config.openshift.io/v1", "ClusterVersion", "clusterversions", "")
_CONFIG_MAPS = Ref.config_map("", "")


class Source(Protocol):
    """Where a cluster's objects come from."""

    @property
    def products(self) -> Products: ...

    @property
    def is_live(self) -> bool: ...

    @property
    def context(self) -> str | None:
        """The name of the kubeconfig's context, if one is used."""

    def read(self, refs: Iterable[Ref]) -> Mapping[Ref, Found]:
        """Return the objects that each Ref names. A Ref without a name is a whole kind."""


class Task(NamedTuple):
    """What a product's `review` module exports if the agent has a task for it."""

    needed: Callable[[Desired], Iterable[Ref]]
    """The objects that the task reads before a run."""
    refusals: Callable[[Desired, Mapping[Ref, Json | None]], Iterable[Reason]]
    """The reasons for which the task refuses the desired state, given those objects."""
    edits: Callable[[Desired, Mapping[Ref, Json | None]], Iterable[str]]
    """A sentence for each edit that the task would make, for the plan against a cluster."""


@dataclass(frozen=True, kw_only=True)
class Observation:
    """What was seen of a cluster. It is a Source too, so it can be judged against another desired state."""

    is_live: ClassVar[bool] = False
    context: ClassVar[None] = None

    snapshot: Snapshot
    """It has the pods of every node, or of none if they were not asked for or `PODS` is among the unread."""
    products: Products = field(default_factory=Products)
    objects: Sequence[Object] = ()
    """Those that the decision needs and those that were searched for, sorted and each once."""
    searched: frozenset[str] = frozenset()
    """The kinds that the cluster itself was searched for. That a file lacks an object proves nothing."""
    unread: Sequence[Ref] = ()
    """What a decision needs, but the user may not read or the dumps do not tell of."""
    workloads: Mapping[str, Workload] = field(default_factory=dict)
    """Every pod that has not finished, by uid. One without a `node` is pending."""
    budgets: Mapping[str, Sequence[Budget]] = field(default_factory=dict)
    """By a pod's uid, the disruption budgets that count for its eviction, if any."""
    other_gpus: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For each node that offers none of the vendors' resources, those under which other device plugins offer GPUs."""
    vm_devices: Mapping[str, Mapping[str, VmDevices]] = field(default_factory=dict)
    """For each node, what virtual machines can have if its GPUs go to them."""
    failing_conditions: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For each node whose GPUs a health agent reports as faulty, a phrase that quotes each such condition."""
    has_managed_fields: bool = False
    """Whether the Nodes tell who wrote their fields. Saved ones do only with `--show-managed-fields`."""

    @property
    def nodes(self) -> Mapping[str, Node]:
        return self.snapshot.nodes

    @property
    def release(self) -> str | None:
        """OpenShift's, as in `4.20`."""
        for found in self.all(_CLUSTER_VERSIONS.kind):
            if match := re.match(r"[0-9]{1,2}\.[0-9]{1,3}", found.manifest.at("status.desired.version").text):
                return match[0]
        return None

    @functools.cached_property
    def _by_kind(self) -> dict[str, list[Object]]:
        return grouped(self.objects, lambda found: found.kind)

    def all(self, kind: str) -> list[Object]:
        return list(self._by_kind.get(kind, ()))

    def find(self, kind: str, name: str, namespace: str = "") -> Object | None:
        return next((found for found in self.all(kind) if name and found.matches(name, namespace)), None)

    def read(self, refs: Iterable[Ref]) -> dict[Ref, Found]:
        return {ref: dump.among(self.all(ref.kind), ref) for ref in refs}


def open_source(dumps: Sequence[Path], context: str | None, kubeconfig: Path | None, products: Products) -> Source:
    """Return the dumps if there are any, or else the live cluster."""
    return dump.load(dumps, products) if dumps else Kubectl(context, kubeconfig, products)


def of_products(products: Products) -> list[Ref]:
    """Return what to search for to learn all that the products have on a cluster."""
    return [
        _CLUSTER_VERSIONS,
        SLICES,
        *(shared.kind for shared in products.shared),
        *(kind.ref for product in products for kind in product.managed),
        *(ref for product in products for ref in product.reads),
    ]


def observe(
    source: Source,
    desired: Desired | None,
    *,
    pods: bool,
    search: Sequence[Ref] = (),
    as_synced: bool = False,
    now: datetime | None = None,
) -> Observation:
    """Read the Nodes, what a decision on `desired` needs, and what `search` names in any namespace.

    With `as_synced`, the ConfigMaps that a sync creates count as present.
    """
    seen = source if isinstance(source, Observation) else _with_nodes(source, may_lack_them=bool(search))
    if search:
        seen = _with_searched(seen, source, search)
    if desired is None:
        return seen
    seen = _with_objects(seen, source, desired)
    if as_synced:
        seen = _as_synced(seen, desired, is_live=source.is_live)
    parts = source.products.parts("review", Task).values()
    refusals = [each for part in parts for each in part.refusals(desired, seen.snapshot.objects)]
    slices = source.read([SLICES])[SLICES]
    dra = nodes_served(each.manifest.shaped(shapes.SLICE) for each in slices or ())
    seen = replace(seen, snapshot=replace(seen.snapshot, task_refusals=refusals, dra=dra))
    return _with_pods(seen, source, desired, slices, now or datetime.now(UTC)) if pods else seen


def without_records(seen: Observation) -> Observation:
    """Return the cluster without an earlier agent's records. What that has set now counts as the team's own."""
    nodes = {name: replace(node, owned=Owned()) for name, node in seen.nodes.items()}
    unread = [ref for ref in seen.unread if ref.name != names.STATE]
    return replace(seen, snapshot=replace(seen.snapshot, nodes=nodes), unread=unread)


def _with_nodes(source: Source, *, may_lack_them: bool) -> Observation:
    found = source.read([NODES])[NODES]
    if found is None and source.is_live:
        raise GpugenError("you may not list the Nodes. Ask for the right to list them.")
    if found is None and not may_lack_them:
        raise GpugenError("no dump has a Node. Add one from `oc get nodes -o json`.")
    nodes: dict[str, Node] = {}
    other_gpus: dict[str, list[str]] = {}
    vm_devices: dict[str, dict[str, VmDevices]] = {}
    failing_conditions: dict[str, list[str]] = {}
    has_managed_fields = False
    for each in found or ():
        obj = each.manifest.shaped(shapes.NODE)
        node = Node.from_json(obj)
        if nodes.setdefault(node.name, node) != node:
            raise each.manifest.error(f"is a second, different Node {node.name}", "Give dumps of one moment.")
        if not node.resources:
            other_gpus[node.name] = _other_gpus(obj)
        if devices := vm_devices_of(obj):
            vm_devices[node.name] = devices
        if failing := platforms.failing_conditions(obj):
            failing_conditions[node.name] = failing
        has_managed_fields |= bool(obj["metadata"].get("managedFields"))
    return Observation(
        snapshot=Snapshot(nodes=nodes),
        products=source.products,
        other_gpus=other_gpus,
        vm_devices=vm_devices,
        failing_conditions=failing_conditions,
        has_managed_fields=has_managed_fields,
    )


def _other_gpus(node: Json) -> list[str]:
    amounts = dig(node, "status", "allocatable") or {}
    return sorted(name for name, amount in amounts.items() if platforms.is_other_plugins(name) and amount != "0")


def _with_searched(seen: Observation, source: Source, refs: Sequence[Ref]) -> Observation:
    """Add what the Refs name, and the ConfigMaps that the operators read. Of a dump, add all of those kinds."""
    if not source.is_live:
        found = source.read({ref._replace(name="", namespace="") for ref in (*refs, _CONFIG_MAPS)})
        return replace(seen, objects=_merged(seen.objects, found))
    found = {**source.read({ref if ref.name else ref._replace(namespace="") for ref in refs})}
    names = configs.config_map_names(_merged((), found))
    found |= source.read({Ref.config_map(name, "") for name in names} - found.keys())
    kinds = {ref.kind for ref in (NODES, _CONFIG_MAPS, *refs)}
    forbidden = {ref.kind for ref, answer in found.items() if answer is None}
    return replace(seen, objects=_merged(seen.objects, found), searched=frozenset(kinds - forbidden))


def _merged(objects: Iterable[Object], found: Mapping[Ref, Found]) -> list[Object]:
    every = [*objects, *(each for answer in found.values() for each in answer or ())]
    by_identity = {(each.kind, each.name, each.namespace): each for each in every}
    return [by_identity[identity] for identity in sorted(by_identity)]


def _with_objects(seen: Observation, source: Source, desired: Desired) -> Observation:
    """Add the objects that the core and the agent's tasks need."""
    found: dict[Ref, Found] = {}

    def read(refs: Iterable[Ref]) -> dict[Ref, Json | None]:
        answers = source.read(sorted(refs))
        found.update(answers)
        return {ref: _as_json(desired, ref, answer) for ref, answer in answers.items() if answer is not None}

    known, _ = edits.read_objects(desired, read)
    known |= read({ref for part in source.products.parts("review", Task).values() for ref in part.needed(desired)})
    # The default namespace matters little where the agent has another, as does an operator with no node to set up.
    minor = {brakes.DEFAULT_STATE, DAEMON_SETS} - {desired.state}
    managed = [node for node in seen.nodes.values() if node.owned.labels]
    for vendor, operator in desired.operators.items():
        if not (desired.pools_of(vendor) or any(vendor.read(node).is_present for node in managed)):
            minor.add(operator)
    if desired.pools and all(pool.describe_only for pool in desired.pools):
        minor.update(desired.operators.values())
    return replace(
        seen,
        snapshot=replace(seen.snapshot, objects=known),
        objects=_merged(seen.objects, found),
        unread=[ref for ref in found if ref not in known and ref not in minor],
    )


def _as_json(desired: Desired, ref: Ref, found: Sequence[Object]) -> Json | None:
    """Return what the API server would answer: a list, the object, or None for one that does not exist."""
    for each in found:
        for shape in shapes.for_edits(desired, ref):
            each.manifest.shaped(shape)
    items = [each.to_json() for each in found]
    if not ref.name:
        return {"items": items}
    return items[-1] if items else None


def _as_synced(seen: Observation, desired: Desired, *, is_live: bool) -> Observation:
    """Add the agent's ConfigMaps that the cluster lacks. One that an operator reads must have been seen missing."""
    known = seen.snapshot.objects
    in_use = [each for each in referenced(desired, known) if each.is_in_use]
    own = [each.ref for each in in_use if each.ref in known or not each.was_in_use]
    created = {ref: {"metadata": {"name": ref.name}} for ref in (desired.state, *own) if not known.get(ref)}
    assumed = set() if is_live else set(created)
    # Where the agent has been, its state exists and may hold a pause, so dumps that lack it are incomplete.
    if any(node.owned.labels for node in seen.nodes.values()):
        assumed.discard(desired.state)
    return replace(
        seen,
        snapshot=replace(seen.snapshot, objects={**known, **created}),
        unread=[ref for ref in seen.unread if ref not in assumed],
    )


def _with_pods(seen: Observation, source: Source, desired: Desired, slices: Found, now: datetime) -> Observation:
    """Add the pods, and what an eviction of each would be answered."""
    found = {**source.read([PODS, BUDGETS, CLAIMS]), SLICES: slices}

    @functools.cache
    def read_volumes() -> Volumes:
        found.update(source.read([VOLUME_CLAIMS]))
        return volumes_of(each.manifest.shaped(shapes.VOLUME_CLAIM) for each in found[VOLUME_CLAIMS] or ())

    claims = {(each.namespace, each.name): each.manifest.shaped(shapes.CLAIM) for each in found[CLAIMS] or ()}
    budgets = Budgets(found[BUDGETS] or ())
    by_node: dict[str, list[Pod]] = {} if found[PODS] is None else {name: [] for name in seen.nodes}
    by_uid, guards, evictions = {}, {}, {}
    minor = {CLAIMS, SLICES}  # until a pod has a claim
    for each, obj in _unfinished(found[PODS] or ()):
        try:
            workload = Workload.from_json(obj)
            if workload.node:
                pod = Pod.from_json(obj, desired, claims) if workload.node in by_node else None
            else:
                pod = arriving(obj, desired, claims, read_volumes)
        except ValueError as error:
            raise each.manifest.error(f"is a Pod that cannot be read: {error}") from None
        if pod and pod.node in by_node:
            workload = workload._replace(node=pod.node)  # the scheduler counts it there, bound or not
            by_node[pod.node].append(pod)
            guards[pod.uid] = budgets.guarding(pod, obj)
            evictions[pod.uid] = Answer(now, workloads.refusal(guards[pod.uid]))
            if claim_names(obj):
                minor.clear()
        by_uid[obj["metadata"]["uid"]] = workload
    return replace(
        seen,
        snapshot=replace(seen.snapshot, pods=by_node, evictions=evictions),
        workloads=by_uid,
        budgets={uid: of_pod for uid, of_pod in guards.items() if of_pod},
        unread=[*seen.unread, *(ref for ref, answer in found.items() if answer is None and ref not in minor)],
    )


def _unfinished(pods: Iterable[Object]) -> Iterator[tuple[Object, Json]]:
    """Yield each pod that is pending or running, with its fields. One that two dumps have is given once."""
    uids = set()
    for each in pods:
        obj = each.to_pod()
        if dig(obj, "status", "phase") not in ("Succeeded", "Failed") and obj["metadata"]["uid"] not in uids:
            uids.add(obj["metadata"]["uid"])
            yield each, obj

"""What a product makes of an inventory that uses it: findings, files, and edits of objects that others own."""

import enum
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ..core.kube.documents import Ref
from ..core.kube.patches import Field
from ..text.findings import Finding
from ..text.source import Position
from .cluster import Cluster
from .placement import Offer


class Reader(enum.Flag):
    """Who reads a file, which decides how the overlay's kustomization lists it."""

    PEOPLE = 0
    ARGO_CD = enum.auto()
    AGENT = enum.auto()


class Output(NamedTuple):
    path: str
    """Inside the cluster's overlay."""
    template: str
    context: Mapping[str, Any]
    reader: Reader
    config_map: str | None = None
    """For a file that the agent reads: its ConfigMap, if that is not the desired state's."""
    secret: str | None = None
    """The user's Secret that the agent needs in order to act on the file."""
    origin: Position | None = None
    """The line that asks for its objects, which `verify` points at. Default: the product's key."""
    objects: Sequence[Ref] = ()
    """Those in the file whose Kind has a `resource`. `status` is not done until they exist."""


class Edit(NamedTuple):
    """A field for a patch. The patched object may be one that another product declares."""

    patch: str
    field: Field
    origin: Position
    """The line that asks for it, which `verify` points at."""


class QueueShare(NamedTuple):
    """A resource of a pool that a queue gives out."""

    queue: str
    labels: Mapping[str, str]
    """Those that submit a pod to the queue."""
    offer: Offer


class Part(NamedTuple):
    """What a product's `render` module exports."""

    read: Callable[[Any], object] = lambda reader: None
    """Builds the product's section from the inventory's `ClusterReader`. `Cluster.section` finds it by its type."""
    checks: Sequence[Callable[[Cluster], Iterable[Finding]]] = ()
    outputs: Callable[[Cluster], Iterable[Output]] = lambda _: ()
    edits: Callable[[Cluster], Iterable[Edit]] = lambda _: ()
    guarded_pools: Callable[[Cluster], set[str]] = lambda _: set()
    """Returns the pools that `unlike-devices` should skip, because the product already selects or checks them."""
    queue_shares: Callable[[Cluster], Iterable[QueueShare]] = lambda _: ()


def parts(cluster: Cluster) -> Iterable[Part]:
    """Return the parts of the products in use."""
    return cluster.products.parts("render", Part, cluster.sections).values()


def queue_shares(cluster: Cluster) -> list[QueueShare]:
    return [share for part in parts(cluster) for share in part.queue_shares(cluster)]

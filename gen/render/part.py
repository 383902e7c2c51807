"""What a product hands to the renderer."""

import enum
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ..core.kube.documents import Json, Ref
from ..core.kube.patches import Field
from ..core.kube.taints import untolerated
from ..core.vendors import Vendor
from ..model.cluster import Cluster
from ..text.source import Position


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


class Part(NamedTuple):
    """What a product's `render` module exports."""

    outputs: Callable[[Cluster], Iterable[Output]] = lambda _: ()
    edits: Callable[[Cluster], Iterable[Edit]] = lambda _: ()


def parts(cluster: Cluster) -> Iterable[Part]:
    return cluster.products.parts("render", Part, cluster.sections).values()


def tolerating(cluster: Cluster, vendor: Vendor, patch: str) -> Iterator[Edit]:
    """Yield the edits that let an operator's pods onto its pools, if a taint would keep them off."""
    taints = sorted({taint for pool in cluster.configured(vendor.name) for taint in pool.taints if taint.repels})
    built_in = [taint.toleration for taint in vendor.tolerated]
    for path in vendor.toleration_fields:
        value: Json = {"taints": [taint.to_json() for taint in taints], "builtIn": built_in}
        is_needed = bool(untolerated(taints, built_in))
        if helm := cluster.helm(vendor.name):
            if helm.operand_tolerations and path != vendor.toleration_fields[0]:
                helm = helm._replace(tolerations=helm.operand_tolerations)
            value["kept"] = helm.kept
            # A list that is repeated as it is does not come and go with the taints, which would restart pods.
            is_repeated = bool(helm.tolerations) and helm.kept == helm.tolerations
            is_needed = is_repeated or bool(untolerated(taints, helm.chart.tolerations))
        if is_needed:
            yield Edit(patch, Field(path, value, "tolerate", undo=False), cluster.pool_key(vendor.name, "taints"))

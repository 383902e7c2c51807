"""What a product adds to `show`, `plan` and `verify`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ..analysis.rendered import Pair
from ..analysis.state import State
from ..model.cluster import Cluster
from ..observe.cluster import Observation, Source
from ..observe.dump import Object
from ..text.findings import Finding
from ..text.source import Position
from .plan.changes import Change

SYNC = "sync the cluster's overlay; if that has been done, run `gpugen status`"
"""The cure for a drift that a sync mends."""
WrongEntries = Callable[[Cluster, Object], list[str]]
"""Returns the names of the entries that a ConfigMap lacks or misstates."""


class Lines(list[str]):
    """A field of a listing's row that is shown with one item on each line."""


class Listing(NamedTuple):
    """A product's queues, profiles or the like. `show` prints them as a table, and names them under their pools."""

    headings: Mapping[str, str]
    """The heading for each field that is shown. Every row has a `name` and `pools`."""
    rows: Sequence[Mapping[str, Any]]


class Part(NamedTuple):
    """What a product's `review` module exports. Its settings, patches and objects are compared without one, too."""

    listing: Callable[[Cluster], Listing] | None = None
    """For `show`."""
    changes: Callable[[State, State], Iterable[Change]] = lambda before, after: ()
    """For the plan against git. Called for unused products too, as a section that has been removed is a change."""
    on_cluster: Callable[[Cluster, Observation, Source], Iterable[Change]] = lambda cluster, seen, source: ()
    """For the plan against a cluster: what the product's objects will mean for the workloads there."""
    on_objects: Callable[[Cluster, Sequence[Pair]], Iterable[Change]] = lambda cluster, pairs: ()
    """For the same plan: warnings about how the sync changes the product's objects."""
    config_maps: Mapping[tuple[str, ...], WrongEntries] = {}
    """For `verify`: how to compare a ConfigMap that the product points an operator at, by the field that names it."""
    findings: Callable[[Cluster, Observation], Iterable[Finding]] = lambda cluster, seen: ()
    """For `verify`."""
    lasting: Callable[[Cluster, Source], Iterable[Finding]] = lambda cluster, source: ()
    """Findings that no sync mends. The plan against a cluster shows them too."""


def parts(cluster: Cluster) -> Iterable[Part]:
    """Return the parts of the products in use."""
    return cluster.products.parts("review", Part, cluster.sections).values()


def lasting_findings(cluster: Cluster, source: Source) -> list[Finding]:
    found = (finding for part in parts(cluster) for finding in part.lasting(cluster, source))
    return [finding for finding in found if not any(waiver.covers(finding) for waiver in cluster.waivers)]


def absent(seen: Observation, kind: str, name: str, position: Position, cure: str, rule: str = "") -> Finding:
    """Return the finding for an object that the dump lacks. It is an error only if the cluster was asked."""
    if kind in seen.searched:
        return Finding(rule or "object-missing", position, f"the cluster has no {kind} {name}", cure)
    if seen.searched:
        reason, cure = "you may not list them", f"ask for the right to list every {kind}, or verify a dump"
    else:
        reason, cure = "not found in the dumps", "add a dump of that kind with `--from`"
    return Finding("not-checked", position, f"could not check {kind} {name}: {reason}", cure)

"""What a product adds to `verify`."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from ...core.kube.documents import Ref
from ...model.cluster import Cluster
from ...observe.cluster import Observation, Source
from ...observe.dump import Object
from ...text.findings import Finding
from ...text.source import Position


class Expected(NamedTuple):
    """An object that a sync should have left. `verify` fetches it, and reports it if it is missing or wrong."""

    ref: Ref
    origin: Position
    wrong_entries: Callable[[Cluster, Object], list[str]]
    """The names of the entries that it lacks or misstates."""


class Part(NamedTuple):
    """What a product's `live` module exports for `verify`, which compares its patches and objects anyway."""

    expected: Callable[[Cluster], Iterable[Expected]] = lambda _: ()
    findings: Callable[[Cluster, Observation], Iterable[Finding]] = lambda cluster, seen: ()
    lasting: Callable[[Cluster, Source], Iterable[Finding]] = lambda cluster, source: ()
    """Findings that no sync mends. The plan against a cluster shows them too."""


def lasting_findings(cluster: Cluster, source: Source) -> list[Finding]:
    parts = cluster.products.parts("live", Part, cluster.sections).values()
    found = (finding for part in parts for finding in part.lasting(cluster, source))
    return [finding for finding in found if not any(waiver.covers(finding) for waiver in cluster.waivers)]


def absent(seen: Observation, kind: str, name: str, position: Position, cure: str, rule: str = "") -> Finding:
    """Return the finding for an object that the dump lacks. It is an error only if the cluster was asked."""
    if kind in seen.searched:
        return Finding(rule or "object-missing", position, f"the cluster has no {kind} {name}", cure)
    if seen.searched:
        reason, cure = "you may not list them", f"ask for the right to list every {kind}, or verify a dump"
    else:
        reason, cure = "it was not given", "add a dump of it with `--from`"
    return Finding("not-checked", position, f"{kind} {name} was not checked: {reason}", cure)

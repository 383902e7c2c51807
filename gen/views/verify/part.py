"""What a product adds to the commands that read a cluster."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from ...core.desired import Desired
from ...core.kube.documents import Json, Ref
from ...core.kube.reasons import Reason
from ...importing.draft import Draft, Notes
from ...importing.operators import Operators
from ...model.cluster import Cluster
from ...observe.cluster import Observation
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
    """What a product's `live` module exports. `verify` compares the product's patches and objects without one."""

    expected: Callable[[Cluster], Iterable[Expected]] = lambda _: ()
    findings: Callable[[Cluster, Observation], Iterable[Finding]] = lambda cluster, seen: ()
    imported: Callable[[Observation, Operators, Notes], object] = lambda seen, operators, notes: None
    """Gives the product's section as plain data, which is left out if empty."""
    offered: Callable[[Observation, Draft], object] = lambda seen, draft: None
    """In place of `imported`, for a section that refers to the pools or to an earlier product's section."""
    synonyms: Mapping[str, str] = {}
    """The name that a field of its objects has in another API version, in which the cluster may answer."""
    needed: Callable[[Desired], Iterable[Ref]] = lambda _: ()
    """The objects that the product's task in the agent reads before a run."""
    refusals: Callable[[Desired, Mapping[Ref, Json | None]], Iterable[Reason]] = lambda desired, found: ()
    """The reasons for which that task refuses the desired state, given those objects."""
    edits: Callable[[Desired, Mapping[Ref, Json | None]], Iterable[str]] = lambda desired, found: ()
    """A sentence for each edit that the task would make, for the plan against a cluster."""


def absent(seen: Observation, kind: str, name: str, position: Position, cure: str, rule: str = "") -> Finding:
    """Return the finding for an object that the dump lacks. It is an error only if the cluster was asked."""
    if kind in seen.searched:
        return Finding(rule or "object-missing", position, f"the cluster has no {kind} {name}", cure)
    if seen.searched:
        reason, cure = "you may not list them", f"ask for the right to list every {kind}, or verify a dump"
    else:
        reason, cure = "it was not given", "add a dump of it with `--from`"
    return Finding("not-checked", position, f"{kind} {name} was not checked: {reason}", cure)

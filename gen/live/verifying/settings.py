"""Compares the shared objects, and what each product expects, with the cluster."""

from __future__ import annotations

from collections.abc import Iterator

from ... import products
from ...core.patches import Patch
from ...core.vendors import VENDORS
from ...findings import Finding
from ...model import Cluster, Pool
from ...render import patches
from ...wording import listing
from .. import shortfall
from ..documents import BadInput
from ..part import Expected, absent
from ..snapshot import Snapshot
from .drift import SYNC


def findings(cluster: Cluster, snapshot: Snapshot) -> Iterator[Finding]:
    for name, patch in patches.of(cluster).items():
        yield from _shared_object(cluster, snapshot, name, patch)
    for wanted in expected(cluster):
        yield from _own_object(cluster, snapshot, wanted)
    for part in products.parts("live", cluster.products).values():
        yield from part.findings(cluster, snapshot)


def expected(cluster: Cluster) -> list[Expected]:
    return [each for part in products.parts("live", cluster.products).values() for each in part.expected(cluster)]


def _shared_object(cluster: Cluster, snapshot: Snapshot, patch_name: str, patch: Patch) -> Iterator[Finding]:
    _, kind, _, name, namespace = patch.ref
    section = next(p.key for p in products.PRODUCTS.values() if any(each.kind.kind == kind for each in p.shared))
    # An absent strategy is never written, but the pools' resources rest on it.
    relies_on_single = any(_depends_on_strategy(pool) for pool in cluster.pools_of(section))
    if not (patch.fields or relies_on_single):
        return
    position = cluster.source[section if section in cluster.source else "pools"].key
    if not (live := snapshot.find(kind, name, namespace)):
        if others := [_qualified(other.namespace, other.name) for other in snapshot.all(kind)]:
            message = f"there is no {kind} {_qualified(namespace, name)}, only {listing(others)}"
            yield Finding("object-missing", position, message, f"correct its name or namespace under `{section}`")
        else:
            yield absent(snapshot, kind, name, position, "install the operator that it belongs to")
        return
    cure = f"include the overlay's components/{patch_name} where the object is kept" if patch.owned_in_git else SYNC
    origins = {edit.field.path: edit.origin for edit in patches.edits(cluster) if edit.patch == patch_name}
    for field, problem, _ in shortfall.of(live, patch):
        yield Finding("setting-drift", origins[field.path], f"{patch.ref}: {field} {problem}", cure)
    if relies_on_single and not patch.value(path := VENDORS[section].strategy_field):
        strategy = live.manifest.at(".".join(path)).text
        if strategy not in ("", "single"):
            message = f"{patch.ref} has strategy {strategy}, and the inventory assumes single"
            yield Finding("setting-drift", position, message, f"state `{VENDORS[section].strategy_key}`")


def _qualified(namespace: str, name: str) -> str:
    return f"{namespace}/{name}" if namespace else name


def _depends_on_strategy(pool: Pool) -> bool:
    return bool(pool.mig or pool.modes or (pool.sharing and pool.sharing.is_mps))


def _own_object(cluster: Cluster, snapshot: Snapshot, wanted: Expected) -> Iterator[Finding]:
    ref, position, wrong_entries = wanted
    if not (live := snapshot.find(ref.kind, ref.name, ref.namespace)):
        yield absent(snapshot, ref.kind, ref.name, position, SYNC)
        return
    cure = "undo the edit; the agent does not rewrite an entry that a node names"
    try:
        if wrong := wrong_entries(cluster, live):
            message = f"{ref} lacks or misstates {listing(sorted(set(wrong)), most=6)}"
            yield Finding("config-drift", position, message, f"sync the Application, or {cure}")
    except BadInput as error:
        yield Finding("config-drift", position, str(error), cure)

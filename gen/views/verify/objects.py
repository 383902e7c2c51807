"""Compares the shared objects, and those that products render, with the cluster's."""

from collections.abc import Iterator
from typing import NamedTuple

from ...analysis import rendered
from ...core.desired import Desired
from ...core.kube.documents import Json, Ref, dig
from ...core.kube.patches import Field as PatchField
from ...core.kube.patches import Patch, is_from_chart
from ...core.kube.taints import Taint
from ...core.nodes import strategy
from ...core.objects.refusals import inclusion, leaving_to_helm
from ...core.vendors import VENDORS
from ...model.cluster import Cluster
from ...observe.cluster import Observation
from ...observe.documents import BadInput
from ...render import patches
from ...text.findings import Finding
from ...text.source import Position
from ...text.wording import listing, printable, qualified
from ..part import WrongEntries, absent, parts
from .nodes import SYNC

_SYNC = "sync the cluster's Application, and read the result of its last sync"


class Expected(NamedTuple):
    """A ConfigMap that a sync should have left."""

    ref: Ref
    origin: Position
    wrong_entries: WrongEntries


def _rendered_objects(cluster: Cluster, seen: Observation) -> Iterator[Finding]:
    missing: dict[tuple[str, Position], list[str]] = {}
    for pair in rendered.pairs(cluster, seen.objects):
        if not pair.live:
            place = pair.origin if pair.kind.name in seen.searched else pair.section
            missing.setdefault((pair.kind.name, place), []).append(pair.qualified_name)
        elif not pair.wanted:
            message = f"{pair} has left the inventory, but not the cluster"
            yield Finding("leftover-object", pair.section, printable(message), printable(f"run `{pair.deletion}`"))
        elif wrong := list(map(_drift, pair.differences())):
            yield Finding("object-drift", pair.origin, printable(f"{pair}: {listing(wrong, most=4)}"), _SYNC)
    for (kind, place), names in missing.items():
        yield absent(seen, kind, listing(names, "or" if kind in seen.searched else "and", most=4), place, _SYNC)


def _drift(difference: rendered.Difference) -> str:
    path, live, wanted = difference
    return f"{path} is {live or 'not set'} and should be {wanted}" if wanted else f"{path} should not be set"


def findings(cluster: Cluster, desired: Desired, seen: Observation) -> Iterator[Finding]:
    for name, patch in patches.of(cluster).items():
        yield from _shared_object(cluster, desired, seen, name, patch, seen.snapshot.objects.get(patch.ref))
    for wanted in expected(cluster):
        yield from _own_object(cluster, seen, wanted)
    yield from _rendered_objects(cluster, seen)
    for part in parts(cluster):
        yield from part.findings(cluster, seen)


def expected(cluster: Cluster) -> Iterator[Expected]:
    """Yield the ConfigMaps that the patches point the operators at."""
    comparisons = {path: compare for part in parts(cluster) for path, compare in part.config_maps.items()}
    for patch, field, origin in patches.edits(cluster):
        if field.path in comparisons:
            namespace = patches.of(cluster)[patch].ref.namespace or cluster.nvidia.namespace  # a ClusterPolicy has none
            yield Expected(Ref.config_map(field.value, namespace), origin, comparisons[field.path])


def _shared_object(
    cluster: Cluster, desired: Desired, seen: Observation, patch_name: str, patch: Patch, live: Json | None
) -> Iterator[Finding]:
    _, kind, _, name, namespace = patch.ref
    product, _ = patches.declared_by(cluster, patch_name)
    section = product.key
    # An absent strategy is never written, but the pools' resources rest on it.
    vendor = VENDORS.get(section)
    if not (patch.ref in desired.patches or (vendor and any(map(strategy.matters_to, desired.configured(vendor))))):
        return
    origins = {edit.field.path: edit.origin for edit in patches.edits(cluster) if edit.patch == patch_name}
    position = cluster.source[section if section in cluster.source else "pools"].key
    position = position if vendor or section in cluster.source else next(iter(origins.values()))
    if not live:
        if others := [qualified(other.namespace, other.name) for other in seen.all(kind)]:
            message = f"there is no {kind} {qualified(namespace, name)}, only {listing(others, most=6)}"
            yield Finding("object-missing", position, message, f"correct its name or namespace under `{section}`")
        else:
            yield absent(seen, kind, name, position, "install the operator that it belongs to")
        return
    cure = SYNC
    if patch.is_by_owner:
        cure = inclusion(vendor, patch)
    elif is_from_chart(live):
        cure = f"the agent edits nothing that Helm owns, so {leaving_to_helm(vendor)}"
    for field in patch.missing(live):
        message = f"{patch.ref}: {field.key or field} {_problem(field, live)}"
        yield Finding("setting-drift", origins[field.path], message, cure)
    present = strategy.unstated(desired, vendor, live) if vendor else None
    if vendor and present:
        message = f"{patch.ref} has strategy {present}, and the inventory assumes single"
        is_reverted = strategy.was_set_by_agent(vendor, live) and not patch.is_by_owner
        yield Finding("setting-drift", position, message, SYNC if is_reverted else f"state `{vendor.strategy_key}`")


def _problem(field: PatchField, live: Json) -> str:
    found = dig(live, *field.path)
    if field.how == "tolerate":
        return f"does not tolerate {', '.join(map(str, field.untolerated(live)))}"
    if field.how in ("append", "join"):
        return f"lacks {', '.join(map(str, field.unlisted(live)))}"
    if field.how == "taint":
        return f"lacks {', '.join(str(Taint.from_json(entry)) for entry in field.unlisted(live))}"
    return "is not true" if field.value is True else f"is {found or 'not set'} and should be {field.value or 'empty'}"


def _own_object(cluster: Cluster, seen: Observation, wanted: Expected) -> Iterator[Finding]:
    ref, position, wrong_entries = wanted
    live = seen.find(ref.kind, ref.name, ref.namespace)
    if not live:
        yield absent(seen, ref.kind, ref.name, position, SYNC)
        return
    cure = "undo the edit; the agent does not rewrite an entry that a node names"
    try:
        if wrong := wrong_entries(cluster, live):
            message = f"{ref} lacks or misstates {listing(sorted(set(wrong)), most=6)}"
            yield Finding("config-drift", position, message, f"sync the Application, or {cure}")
    except BadInput as error:
        yield Finding("config-drift", position, str(error), cure)

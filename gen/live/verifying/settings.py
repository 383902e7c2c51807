"""Compares the shared objects, and what each product expects, with the cluster."""

from collections.abc import Iterator

from ... import products
from ...core import strategy, switching
from ...core.desired import Desired
from ...core.documents import Json, dig
from ...core.patches import Field, Patch
from ...core.taints import Taint
from ...core.vendors import VENDORS
from ...findings import Finding
from ...model import Cluster
from ...render import patches
from ...wording import listing
from ..documents import BadInput
from ..dump import Dump
from ..part import Expected, absent
from ..syncing import NextSync
from ..wording import qualified
from . import objects
from .drift import SYNC


def findings(cluster: Cluster, desired: Desired, dump: Dump, sync: NextSync) -> Iterator[Finding]:
    for name, patch in patches.of(cluster).items():
        yield from _shared_object(cluster, desired, dump, name, patch, sync.objects.get(patch.ref))
    for wanted in expected(cluster):
        yield from _own_object(cluster, dump, wanted)
    yield from objects.findings(cluster, dump)
    for part in products.parts("live", cluster.products).values():
        yield from part.findings(cluster, dump)


def expected(cluster: Cluster) -> list[Expected]:
    return [each for part in products.parts("live", cluster.products).values() for each in part.expected(cluster)]


def _shared_object(
    cluster: Cluster, desired: Desired, dump: Dump, patch_name: str, patch: Patch, live: Json | None
) -> Iterator[Finding]:
    _, kind, _, name, namespace = patch.ref
    section = next(p.key for p in products.PRODUCTS.values() if any(each.kind.kind == kind for each in p.shared))
    # An absent strategy is never written, but the pools' resources rest on it.
    vendor = VENDORS.get(section)
    if not (patch.fields or (vendor and any(map(strategy.matters_to, desired.pools_of(vendor))))):
        return
    origins = {edit.field.path: edit.origin for edit in patches.edits(cluster) if edit.patch == patch_name}
    position = cluster.source[section if section in cluster.source else "pools"].key
    position = position if vendor or section in cluster.source else next(iter(origins.values()))
    if not live:
        if others := [qualified(other.namespace, other.name) for other in dump.all(kind)]:
            message = f"there is no {kind} {qualified(namespace, name)}, only {listing(others, most=6)}"
            yield Finding("object-missing", position, message, f"correct its name or namespace under `{section}`")
        else:
            yield absent(dump, kind, name, position, "install the operator that it belongs to")
        return
    inclusion = f"list the overlay's components/{patch_name}/transformers under `transformers` where the object is kept"
    cure = inclusion if patch.owned_in_git else SYNC
    for field in patch.missing(live):
        yield Finding("setting-drift", origins[field.path], f"{patch.ref}: {field} {_problem(field, live)}", cure)
    if vendor and (present := strategy.unstated(desired, vendor, live)):
        message = f"{patch.ref} has strategy {present}, and the inventory assumes single"
        is_reverted = switching.was_set_by_agent(vendor, live) and not patch.owned_in_git
        yield Finding("setting-drift", position, message, SYNC if is_reverted else f"state `{vendor.strategy_key}`")


def _problem(field: Field, live: Json) -> str:
    found = dig(live, *field.path)
    if field.how == "tolerate":
        return f"does not tolerate {', '.join(map(str, field.untolerated(live)))}"
    if field.how == "append":
        return f"lacks {', '.join(map(str, field.unlisted(live)))}"
    if field.how == "taint":
        return f"lacks {', '.join(str(Taint.from_json(entry)) for entry in field.unlisted(live))}"
    return "is not true" if field.value is True else f"is {found or 'not set'} and should be {field.value or 'empty'}"


def _own_object(cluster: Cluster, dump: Dump, wanted: Expected) -> Iterator[Finding]:
    ref, position, wrong_entries = wanted
    if not (live := dump.find(ref.kind, ref.name, ref.namespace)):
        yield absent(dump, ref.kind, ref.name, position, SYNC)
        return
    cure = "undo the edit; the agent does not rewrite an entry that a node names"
    try:
        if wrong := wrong_entries(cluster, live):
            message = f"{ref} lacks or misstates {listing(sorted(set(wrong)), most=6)}"
            yield Finding("config-drift", position, message, f"sync the Application, or {cure}")
    except BadInput as error:
        yield Finding("config-drift", position, str(error), cure)

"""`gpugen import`: from a cluster to the inventory that describes it. What equals the default is left out."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ..core.vendors import VENDORS
from ..inventory import schema
from ..model.products import Product
from ..observe.cluster import Observation
from ..observe.dump import Object
from ..text.wording import listing
from . import pools, preview, writing
from .draft import Draft, Group, Notes
from .operators import Operators


class Imported(NamedTuple):
    inventory: str
    notes: list[str]
    """The inventory's comments once more, for stderr."""
    pools: int
    nodes: int


def inventory_of(dump: Observation) -> Imported:
    notes = Notes()
    operators = Operators.of(dump, notes)
    groups = pools.groups(dump, operators, notes)
    draft = Draft(groups, describing(dump, operators, groups, notes), notes)
    for name, part in dump.products.parts("live").items():
        if section := part.offered(dump, draft):
            draft = draft._replace(sections={**draft.sections, dump.products[name].key: section})
    draft = preview.reviewed(draft, dump)
    nodes = sum(len(group.members) for group in draft.groups)
    return Imported(writing.inventory(draft), notes.everything(), len(draft.groups), nodes)


def describing(dump: Observation, operators: Operators, groups: Sequence[Group], notes: Notes) -> dict[str, Any]:
    if not groups:
        cause = "No node could be put in a pool." if dump.nodes else "No Nodes were given."
        notes.add(f"{cause} On a cluster that gpugen manages, syncing `pools: {{}}` removes its labels and taints.")
    is_openshift = dump.all("Console") or any("node.openshift.io/os_id" in n.labels for n in dump.nodes.values())
    if is_openshift and not dump.release:
        notes.add("This is OpenShift, of an unknown release. Set `openshift` to what `oc get clusterversion` shows.")
    # Of several objects of an operator, the inventory describes one.
    shared = {found.kind: [found] for found in (*dump.objects, *operators.objects.values()) if found}
    sets = {name for group in groups for name in group.pool.machine_sets}
    shared["MachineSet"] = [found for found in dump.all("MachineSet") if found.name in sets]
    catalog: dict[str, dict[str, Any]] = {}
    for group in groups:
        if group.catalog_entry:
            catalog.setdefault(group.pool.gpu.name, {}).update(group.catalog_entry)
    sections = {
        "openshift": dump.release,
        **{vendor: _operator(dump.products[vendor], operators, groups, notes) for vendor in VENDORS},
        **{
            dump.products[name].key: section
            for name, part in dump.products.parts("live").items()
            if (section := part.imported(dump, operators, notes))
        },
        "ownedInGit": [
            each.key
            for each in dump.products.shared
            if any(_is_tracked(found, notes) for found in shared.get(each.kind.kind, ()))
        ],
        "catalog": catalog,
    }
    return {key: section for key, section in sections.items() if section}


def _operator(product: Product, operators: Operators, groups: Sequence[Group], notes: Notes) -> dict[str, str]:
    vendor = product.key
    name_key, strategy_key = product.shared[0].key, VENDORS[vendor].strategy_key.partition(".")[2]
    owner, strategy = operators.objects[vendor], operators.strategies[vendor]
    has_pools = any(group.pool.vendor == vendor for group in groups)
    found = {"namespace": operators.namespaces[vendor], name_key: owner.name if owner else ""}
    if has_pools and (unknown := [key for key, value in found.items() if not value]):
        defaults = listing(f"{vendor}.{key} is {schema.at(product.schema, key)['default']}" for key in unknown)
        cause = f"The {owner.kind} does not tell" if owner else f"No {VENDORS[vendor].operator_kind[1]} was given"
        notes.add(f"{cause}, so check that {defaults}.")
    section = {
        key: value for key, value in found.items() if value not in ("", schema.at(product.schema, key)["default"])
    }
    if strategy in ("single", "mixed"):
        section[strategy_key] = strategy
    elif strategy and (has_pools or owner):
        notes.add(f"The cluster's strategy is {strategy}. Set {vendor}.{strategy_key} before you divide a GPU.")
    return section


def _is_tracked(shared: Object, notes: Notes) -> bool:
    """Return whether an Argo CD Application owns the object, and would undo the agent's edits."""
    if application := shared.application:
        notes.add(f"Application {application} owns {shared.kind} {shared.name}, so it is listed under `ownedInGit`.")
    return bool(application)

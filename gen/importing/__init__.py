"""`gpugen import`: from a cluster to the inventory that describes it. What equals the default is left out."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..core.vendors import VENDORS
from ..inventory import schema
from ..model.charts import PLUGIN
from ..observe.cluster import Observation
from ..observe.dump import Object
from ..text.wording import listing
from . import described, helm, pools, preview, writing
from .draft import Draft, Group, Notes
from .operators import Operators


class Importer(NamedTuple):
    """What a product's `review` module exports for `import`."""

    section: Callable[[Observation, Operators, Draft], object]
    """Returns the product's section as plain data, which is left out if empty. The draft has the earlier products'."""


class Imported(NamedTuple):
    inventory: str
    notes: list[str]
    """The inventory's comments once more, for stderr."""
    pools: int
    nodes: int


def inventory_of(seen: Observation) -> Imported:
    notes = Notes()
    operators = Operators.of(seen, notes)
    groups = helm.without_mig_manager(pools.groups(seen, operators, notes), operators)
    sections: dict[str, Any] = {}
    if only_described := described.without_agent(groups, operators, notes):
        groups, sections = only_described, {"agent": False}
    draft = Draft(groups, sections | _sections(seen, operators, groups, notes), notes)
    for name, importer in seen.products.parts("review", Importer).items():
        if section := importer.section(seen, operators, draft):
            draft = draft._replace(sections={**draft.sections, seen.products[name].key: section})
    draft = preview.reviewed(draft, seen)
    nodes = sum(node.name in seen.nodes for group in draft.groups for node in group.members)
    return Imported(writing.inventory(draft), notes.everything(), len(draft.groups), nodes)


def _sections(seen: Observation, operators: Operators, groups: Sequence[Group], notes: Notes) -> dict[str, Any]:
    """Return the sections that do not refer to the pools, leaving out the empty ones."""
    if not groups:
        cause = "No node could be put in a pool." if seen.nodes else "No Nodes were given."
        notes.add(f"{cause} On a cluster that gpugen manages, syncing `pools: {{}}` removes its labels and taints.")
    is_openshift = (
        seen.all("Console")
        or seen.all("MachineSet")
        or any("node.openshift.io/os_id" in n.labels for n in seen.nodes.values())
    )
    if is_openshift and not seen.release:
        notes.add("This is OpenShift, of an unknown release. Set `openshift` to what `oc get clusterversion` shows.")
    # Of several objects of an operator, the inventory describes one.
    shared = {found.kind: [found] for found in (*seen.objects, *operators.objects.values()) if found}
    for vendor, owner in operators.objects.items():
        if owner and helm.chart_of(vendor, owner):  # an Application that tracks it renders the chart
            shared[owner.kind] = []
    sets = {name for group in groups for name in group.pool.machine_sets}
    shared["MachineSet"] = [found for found in seen.all("MachineSet") if found.name in sets]
    catalog: dict[str, dict[str, Any]] = {}
    for group in groups:
        if group.catalog_entry:
            catalog.setdefault(group.pool.gpu.name, {}).update(group.catalog_entry)
    of_operators = {vendor: _operator(vendor, seen, operators, groups, notes) for vendor in VENDORS}
    sections = {
        "openshift": seen.release,
        **of_operators,
        "ownedInGit": [
            each.key
            for each in seen.products.shared
            if any(_is_tracked(found, notes) for found in shared.get(each.kind.kind, ()))
        ],
        "catalog": catalog,
    }
    return {key: section for key, section in sections.items() if section}


def _operator(
    vendor: str, seen: Observation, operators: Operators, groups: Sequence[Group], notes: Notes
) -> dict[str, Any]:
    product = seen.products[vendor]
    name_key, strategy_key = product.shared[0].key, VENDORS[vendor].strategy_key.partition(".")[2]
    owner, strategy = operators.objects[vendor], operators.strategies[vendor]
    has_pools = any(group.pool.vendor == vendor and not group.pool.describe_only for group in groups)
    found = {"namespace": operators.namespaces[vendor], name_key: owner.name if owner else ""}
    defaults = {key: schema.at(product.schema, key)["default"] for key in found}
    chart = helm.chart_of(vendor, owner)
    if chart:
        defaults = {"namespace": chart.namespace, name_key: found[name_key] if chart is PLUGIN else chart.object_name}
    unknown = [key for key, value in found.items() if not value]
    if has_pools and unknown:
        assumed = listing(f"{vendor}.{key} is {defaults[key]}" for key in unknown)
        cause = f"The {owner.kind} does not tell" if owner else f"No {VENDORS[vendor].operator_kind[1]} was given"
        notes.add(f"{cause}, so check that {assumed}.")
    section: dict[str, Any] = {key: value for key, value in found.items() if value not in ("", defaults[key])}
    if chart:
        section["helm"] = helm.setting(vendor, chart, operators, seen, notes)
    if strategy in ("single", "mixed"):
        section[strategy_key] = strategy
    elif strategy and (has_pools or owner):
        notes.add(f"The cluster's strategy is {strategy}. Set {vendor}.{strategy_key} before you divide a GPU.")
    own_drivers = (group.pool.driver for group in groups if group.pool.vendor == vendor and group.pool.driver)
    if settings := next((driver.settings for driver in own_drivers), None):
        section["driver"] = settings
    return section


def _is_tracked(shared: Object, notes: Notes) -> bool:
    """Return whether Argo CD or Flux keeps the object in Git, and would undo the agent's edits."""
    kustomization = shared.manifest.at("metadata.labels")["kustomize.toolkit.fluxcd.io/name"].text
    if not (shared.application or kustomization):
        return False
    owner = f"Application {shared.application}" if shared.application else f"Kustomization {kustomization}"
    notes.add(f"{owner} owns {shared.kind} {shared.name}, so it is listed under `ownedInGit`.")
    return True

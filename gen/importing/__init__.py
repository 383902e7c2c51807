"""`gpugen import`: from a cluster to the inventory that describes it. What equals the default is left out."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..core.vendors import VENDORS
from ..observe.cluster import Observation
from ..observe.dump import Object
from .draft import Draft, Group, Notes
from .operators import Operators, section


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
    from . import pools, preview, writing  # other commands load this package with the products' reviews

    notes = Notes()
    operators = Operators.of(seen, notes)
    groups = pools.groups(seen, operators, notes)
    draft = Draft(groups, _sections(seen, operators, groups, notes), notes)
    for name, importer in seen.products.parts("review", Importer).items():
        if found := importer.section(seen, operators, draft):
            draft = draft._replace(sections={**draft.sections, seen.products[name].key: found})
    draft = preview.reviewed(draft, seen)
    nodes = sum(node.name in seen.nodes for group in draft.groups for node in group.members)
    return Imported(writing.inventory(draft), notes.everything(), len(draft.groups), nodes)


def _sections(seen: Observation, operators: Operators, groups: Sequence[Group], notes: Notes) -> dict[str, Any]:
    """Return the sections that do not refer to the pools, leaving out the empty ones."""
    if not groups:
        cause = "No node could be put in a pool." if seen.nodes else "No Nodes were given."
        notes.add(f"{cause} On a cluster that gpugen manages, syncing `pools: {{}}` removes its labels and taints.")
    if not seen.release and _is_openshift(seen):
        notes.add("This is OpenShift, of an unknown release. Set `openshift` to what `oc get clusterversion` shows.")
    catalog: dict[str, dict[str, Any]] = {}
    for group in groups:
        if group.catalog_entry:
            catalog.setdefault(group.pool.gpu.name, {}).update(group.catalog_entry)
    sections = {
        "openshift": seen.release,
        **{vendor: section(vendor, operators, [group.pool for group in groups], seen, notes) for vendor in VENDORS},
        "ownedInGit": _owned_in_git(seen, operators, groups, notes),
        "catalog": catalog,
    }
    return {key: value for key, value in sections.items() if value}


def _is_openshift(seen: Observation) -> bool:
    has_its_nodes = any("node.openshift.io/os_id" in node.labels for node in seen.nodes.values())
    return bool(has_its_nodes or seen.all("Console") or seen.all("MachineSet"))


def _owned_in_git(seen: Observation, operators: Operators, groups: Sequence[Group], notes: Notes) -> list[str]:
    """Return the keys of the shared objects that the inventory refers to and that are kept in Git."""
    by_kind = {found.kind: [found] for found in seen.objects}
    for vendor, owner in operators.objects.items():
        if owner:  # an Application that tracks a chart's object renders the chart
            by_kind[owner.kind] = [] if operators.charts[vendor] else [owner]
    sets = {name for group in groups for name in group.pool.machine_sets}
    by_kind["MachineSet"] = [found for found in seen.all("MachineSet") if found.name in sets]
    return [
        shared.key
        for shared in seen.products.shared
        if any(_is_tracked(found, notes) for found in by_kind.get(shared.kind.kind, ()))
    ]


def _is_tracked(shared: Object, notes: Notes) -> bool:
    """Return whether Argo CD or Flux keeps the object in Git, and would undo the agent's edits."""
    kustomization = shared.manifest.at("metadata.labels")["kustomize.toolkit.fluxcd.io/name"].text
    if not (shared.application or kustomization):
        return False
    owner = f"Application {shared.application}" if shared.application else f"Kustomization {kustomization}"
    notes.add(f"{owner} owns {shared.kind} {shared.name}, so it is listed under `ownedInGit`.")
    return True

"""Helps products to import objects that lead users to pools, such as queues and quotas."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import jsonschema

from ..core.kube import machines, names
from ..core.kube.taints import untolerated
from ..inventory.schema import Schema
from ..model import placement
from ..model.cluster import Pool
from ..observe import platforms
from ..observe.cluster import Observation
from ..observe.dump import Object
from ..observe.fields import Field
from ..text import quantities
from ..text.wording import listing, node_names, qualified
from .draft import Draft, Group, Notes


class Inexpressible(Exception):
    """No entry of an inventory would mean the same as the object. The message says why."""


@contextlib.contextmanager
def taking_over(found: Object, notes: Notes) -> Iterator[None]:
    """Note why the object is left out of the inventory, or else which Application must give it up."""
    title = f"{found.kind} {qualified(found.namespace, found.name)}"
    try:
        yield
    except Inexpressible as reason:
        notes.add(f"{title} is left out, and stays as it is: {reason}.")
        return
    if found.application and not found.is_rendered:
        cure = "Take it out there, without pruning, before the first sync."
        notes.add(f"Application {found.application} owns {title}. {cure}")


def group_selected(
    seen: Observation,
    draft: Draft,
    selector: Field,
    resources: set[str],
    tolerations: Field | None = None,
    subject: str = "it",
) -> Group:
    """Return the pool whose nodes are all those on which a pod with this selector can get one of the resources.

    `tolerations` are all that the pod has. Without them, it may have any.
    """
    labels = selector.texts.items()
    pooled = {node.name for group in draft.groups for node in group.members}
    others = (node for node in seen.nodes.values() if node.name not in pooled and resources & node.resources.keys())
    groups = [
        group
        for group in draft.groups
        if any(
            labels <= node.labels.items() and resources & {*group.pool.resources, *node.resources}
            for node in group.members
        )
    ]
    if tolerations is not None:
        tolerated = [each.texts for each in tolerations]
        groups = [group for group in groups if not untolerated(group.pool.taints, tolerated)] or groups
    # A node that is still starting lacks the labels of discovery.
    misses_members = any(
        node.resources and not labels <= node.labels.items() for each in groups for node in each.members
    )
    if strangers := [node.name for node in others if labels <= node.labels.items()]:
        reached = f"{node_names(strangers)}, in no pool"
    elif len(groups) != 1:
        reached = f"pools {listing((group.pool.name for group in groups), most=4)}" if groups else "no node"
    elif misses_members:
        reached = f"only some nodes of pool {groups[0].pool.name}"
    else:
        return groups[0]
    raise Inexpressible(f"{subject} must lead to exactly one pool, and leads to {reached}")


def is_scaled_by_others(seen: Observation, group: Group) -> bool:
    """Return whether an autoscaler may start the pool's nodes from a template that gpugen does not edit."""
    targets = (each.setting("scaleTargetRef.name").text for each in seen.all("MachineAutoscaler"))
    scaled = set(map(machines.prefix, targets))
    is_grouped = any(platforms.node_group(node) or machines.prefix_of(node) in scaled for node in group.members)
    return is_grouped and not group.pool.machine_sets


def check_scale_up(seen: Observation, group: Group, selector: Field) -> None:
    """Raise Inexpressible if pods with this selector start nodes, and would not with the pool's."""
    if not group.pool.has_agent or names.POOL_LABEL in selector.texts or not is_scaled_by_others(seen, group):
        return
    if not all(names.POOL_LABEL in node.labels.keys() - node.owned.labels for node in group.members):
        raise Inexpressible(
            f"it would select {names.POOL_LABEL}={group.pool.name}, which a new node lacks, so its pods would start "
            "none. Add that label to the node group's template first, and import again"
        )


def toleration_notes(draft: Draft, pool: Pool, found: Object, tolerations: Field) -> list[str]:
    """Return notes on how the object's tolerations change, as it will have just those of the pool's taints.

    Raise Inexpressible if it would lose one that a node of the pool needs.
    """
    title, stated = f"{found.kind} {qualified(found.namespace, found.name)}", [each.texts for each in tolerations]
    members = (node for group in draft.groups if group.pool is pool for node in group.members)
    barring = untolerated((taint for node in members for taint in node.taints), placement.tolerations(pool))
    if needed := [str(taint) for taint in barring if taint.is_lasting and taint.tolerated_by(stated)]:
        raise Inexpressible(f"it needs a toleration of {listing(needed)}, which is not a taint of pool {pool.name}")
    notes, kept = [], {taint.key for taint in pool.repelling_taints}
    if lost := sorted({each.get("key") or "every taint" for each in stated} - kept):
        notes.append(f"{title} will no longer tolerate {listing(lost)}, only the taints of pool {pool.name}.")
    by_value = {each.get("key") for each in stated if each.get("operator") != "Exists"}
    if wider := sorted({each["key"] for each in placement.tolerations(pool) if "value" not in each} & by_value):
        notes.append(f"{title} will tolerate {listing(wider)} with any value.")
    if gained := untolerated(pool.repelling_taints, stated):
        notes.append(f"{title} will also tolerate {listing(map(str, gained))}, as pool {pool.name} needs.")
    return notes


def share(pool: Pool, amounts: Mapping[str, int | str]) -> object:
    """Return the shortest way to write these amounts of the pool's resources. A count never becomes `all`."""
    return next(iter(amounts.values())) if len(pool.resources) == 1 else dict(amounts)


def whole(amount: Field) -> int:
    """Return a count, or a priority, which may be negative."""
    try:
        number = int(quantities.value(amount.text.removeprefix("-")))
    except ValueError:
        raise Inexpressible(f"{amount.path.lstrip('.')} is not a plain number") from None
    return -number if amount.text.startswith("-") else number


def amount(resource: str, stated: Field) -> int | str:
    """Return a quota in a spelling that `check` accepts. The API server writes 1000000000 cores as 1G."""
    plain = whole(stated)
    if plain < 0:
        raise Inexpressible(f"its {resource} is negative")
    if not quantities.expected_form(resource, stated.text):
        return number_or_text(stated)
    if form := quantities.expected_form(resource, str(plain or stated.text)):
        raise Inexpressible(f"its {resource} is {stated.text}, and should be {form}")
    return plain


def number_or_text(value: Field) -> int | str:
    return int(value.text) if value.text.isascii() and value.text.isdigit() and len(value.text) < 19 else value.text


def checked(name: str, entry: dict[str, Any], section: Schema, keep: str = "") -> dict[str, Any]:
    """Return the entry without defaults and empty values but `keep`, if the section's schema admits it by this name."""
    keys = section["additionalProperties"]["properties"]
    entry = {key: value for key, value in entry.items() if value != keys[key].get("default")}
    entry = {key: value for key, value in entry.items() if key == keep or value not in (None, "", [], {})}
    if error := jsonschema.exceptions.best_match(jsonschema.Draft202012Validator(section).iter_errors({name: entry})):
        path = ".".join(map(str, list(error.absolute_path)[1:]))
        raise Inexpressible(f"an inventory cannot hold its {path or 'name'}")
    return entry

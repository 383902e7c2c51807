"""Helps products to import objects that lead users to pools, such as queues and quotas."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import jsonschema

from ..core.kube.taints import untolerated
from ..core.vendors import AMD, NVIDIA
from ..inventory.schema import Schema
from ..model import placement
from ..model.cluster import Pool
from ..observe.cluster import Observation
from ..observe.dump import Object
from ..observe.fields import Field
from ..text import quantities
from ..text.wording import listing, qualified
from .draft import Draft, Notes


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
    if found.application and not found.manifest.at("metadata.labels")["gpugen/part"]:
        cure = "Take it out there, without pruning, before the first sync."
        notes.add(f"Application {found.application} owns {title}. {cure}")


def pool_selected(seen: Observation, draft: Draft, selector: Field, tolerations: Field, resources: set[str]) -> Pool:
    """Return the pool whose nodes are all those on which such a pod can get one of the resources."""
    labels, tolerated = selector.texts.items(), [each.texts for each in tolerations]
    reached = {
        node.name
        for node in seen.nodes.values()
        if labels <= node.labels.items() and resources & {*NVIDIA.read(node).resources, *AMD.read(node).resources}
    }
    groups = [group for group in draft.groups if reached & {node.name for node in group.members}]
    barred = [group for group in groups if untolerated(group.pool.taints, tolerated)]
    if len(barred) < len(groups):  # else its pods must bring the toleration themselves
        reached -= {node.name for group in barred for node in group.members}
    for group in groups:
        if reached == {node.name for node in group.members}:
            return group.pool
    raise Inexpressible("it does not lead to the nodes of exactly one pool")


def toleration_notes(draft: Draft, pool: Pool, found: Object, tolerations: Field) -> list[str]:
    """Return notes on how the object's tolerations change, as it will have just those of the pool's taints.

    Raise Inexpressible if it would lose one that a node of the pool needs.
    """
    title, stated = f"{found.kind} {qualified(found.namespace, found.name)}", [each.texts for each in tolerations]
    members = (node for group in draft.groups if group.pool is pool for node in group.members)
    barring = untolerated((taint for node in members for taint in node.taints), placement.tolerations(pool))
    if needed := [str(taint) for taint in barring if taint.is_lasting and taint.tolerated_by(stated)]:
        raise Inexpressible(f"it needs a toleration of {listing(needed)}, which is not a taint of pool {pool.name}")
    notes, kept = [], {taint.key for taint in pool.taints if taint.repels}
    if lost := sorted({each.get("key") or "every taint" for each in stated} - kept):
        notes.append(f"{title} will no longer tolerate {listing(lost)}, only the taints of pool {pool.name}.")
    by_value = {each.get("key") for each in stated if each.get("operator") != "Exists"}
    if wider := sorted({each["key"] for each in placement.tolerations(pool) if "value" not in each} & by_value):
        notes.append(f"{title} will tolerate {listing(wider)} with any value.")
    if gained := untolerated(pool.taints, stated):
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
    """Return the entry without its empty values but `keep`, if the section's schema admits it under this name."""
    entry = {key: value for key, value in entry.items() if key == keep or value not in (None, "", [], {})}
    if error := jsonschema.exceptions.best_match(jsonschema.Draft202012Validator(section).iter_errors({name: entry})):
        path = ".".join(map(str, list(error.absolute_path)[1:]))
        raise Inexpressible(f"an inventory cannot hold its {path or 'name'}")
    return entry

"""Imports the hardware profiles that lead to one resource of one pool, or to an imported queue."""

import json
from typing import Any

from ...core.kube.names import vendor_of
from ...importing import offers
from ...importing.draft import Draft
from ...importing.offers import Inexpressible
from ...importing.part import Part
from ...model.cluster import Pool
from ...model.placement import offers as offers_of
from ...observe.cluster import Observation
from ...observe.dump import Object
from ...observe.fields import Field
from . import PRODUCT
from .inventory import ANNOTATIONS, LEAST

_KEYS = PRODUCT.schema["additionalProperties"]["properties"]


def section(dump: Observation, draft: Draft) -> dict[str, Any]:
    profiles = {}
    for found in dump.all("HardwareProfile"):
        identifiers = {each["identifier"].text: each for each in found.setting("identifiers")}
        if gpus := [name for name in identifiers if vendor_of(name)]:
            with offers.taking_over(found, draft.notes):
                if found.name in profiles:
                    raise Inexpressible("another namespace has a profile of this name")
                if identifiers.keys() != {"cpu", "memory", gpus[0]}:
                    raise Inexpressible("it does not have just CPU, memory and one GPU resource")
                profiles[found.name] = _profile(dump, draft, found, identifiers, gpus[0])
    return profiles


def _profile(
    dump: Observation, draft: Draft, found: Object, identifiers: dict[str, Field], resource: str
) -> dict[str, Any]:
    queue, node = None, found.setting("scheduling.node")
    if local_queue := found.setting("scheduling.kueue.localQueueName").text:
        queue, pool = _queue(draft, local_queue, resource)
    else:
        pool = offers.pool_selected(dump, draft, node["nodeSelector"], node["tolerations"], {resource})
    offer = next((offer for offer in offers_of(pool) if offer.resource == resource), None)
    if not offer:
        raise Inexpressible(f"pool {pool.name} will not offer {resource}")
    gpus = identifiers[resource]
    if gpus["maxCount"] and offers.whole(gpus["maxCount"]) > offer.per_node:
        raise Inexpressible(f"it allows more {resource} than a node has")
    annotations = found.manifest.at("metadata.annotations")
    try:
        visibility = json.loads(annotations[f"{ANNOTATIONS}dashboard-feature-visibility"].text or "[]")
    except ValueError:
        raise Inexpressible("its dashboard-feature-visibility is not JSON") from None
    entry = {
        "pool": pool.name,
        "resource": resource if len(pool.resources) > 1 else None,
        "queue": queue,
        "priority": found.setting("scheduling.kueue.priorityClass").text,
        **{key: _range(key, identifiers[key]) for key in ("cpu", "memory")},
        # Unless it is stated, the most would also depend on the queue's quota.
        "gpus": _range("gpus", gpus, None if queue and offer.most_useful > 1 else offer.most_useful),
        "displayName": annotations[f"{ANNOTATIONS}display-name"].text or found.name,
        "description": annotations[f"{ANNOTATIONS}description"].text,
        "namespace": found.namespace,
        "visibility": visibility,
        "enabled": not annotations[f"{ANNOTATIONS}disabled"].flag,
    }
    entry = {key: value for key, value in entry.items() if value != _KEYS[key].get("default")}
    entry = offers.checked(found.name, entry, PRODUCT.schema)
    for note in () if queue else offers.toleration_notes(draft, pool, found, node["tolerations"]):
        draft.notes.add(note)
    if not gpus["maxCount"]:
        most = max(offer.most_useful, offers.whole(gpus["defaultCount"]))
        if most < offer.per_node:
            draft.notes.add(
                f"Profile {found.name} has had no limit on {resource}. It now allows {offer.counted(most)}."
            )
    return entry


def _queue(draft: Draft, local_queue: str, resource: str) -> tuple[str, Pool]:
    """Return the one imported queue that jobs know by this name, and its one pool with the resource."""
    queues = draft.sections.get("kueue", {}).get("queues", {})
    reached = [
        (name, group.pool)
        for name, queue in queues.items()
        for group in draft.groups
        if queue.get("localQueue", name) == local_queue
        and group.pool.name in queue["pools"]
        and resource in group.pool.resources
    ]
    if len(reached) != 1:
        raise Inexpressible(f"its queue {local_queue} is not an imported one with {resource} from one pool")
    return reached[0]


def _range(key: str, identifier: Field, usual_most: int | None = None) -> object:
    least, default, most = (offers.number_or_text(identifier[f"{bound}Count"]) for bound in ("min", "default", "max"))
    bounds = {
        "min": "" if least == LEAST[key] else least,
        "default": default,
        "max": "" if most == usual_most else most,
    }
    stated = {bound: count for bound, count in bounds.items() if count != ""}
    if 0 in stated.values():
        raise Inexpressible(f"it allows 0 {identifier['identifier'].text}, and an inventory's profile cannot")
    return default if stated.keys() == {"default"} else stated


IMPORT = Part(offered=section)

"""Says what each hardware profile gives its users, and imports those that lead to one resource of one pool."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ...analysis.rendered import Pair
from ...analysis.state import State
from ...core.kube.names import vendor_of
from ...importing import Importer, offers
from ...importing.draft import Draft
from ...importing.offers import Inexpressible
from ...importing.operators import Operators
from ...model import placement
from ...model.cluster import Cluster, Pool
from ...observe.cluster import Observation
from ...observe.dump import Object
from ...observe.fields import Field
from ...views import entries
from ...views.part import Listing, Part
from ...views.plan.changes import Change, Kind
from . import PRODUCT, PROFILE
from .render import ANNOTATIONS, LEAST, expected_form, targets

_REFUSAL = "OpenShift AI refuses every update of a workbench or model that still names it."
_IF_GONE = f"{_REFUSAL} Keep it with `enabled: false` until none does."
_IF_DISABLED_AND_GONE = f"{_REFUSAL} Make sure that none does."


def changes(before: State, after: State) -> Iterator[Change]:
    yield from entries.changes("profile", "profiles", _entries, before, after)
    if before.cluster and after.cluster:
        olds = {target.profile.name: target.profile.namespace for target in targets(before.cluster)}
        for profile, *_ in targets(after.cluster):
            if (old := olds.get(profile.name, profile.namespace)) != profile.namespace:
                yield Change(Kind.ATTENTION, f"Remove profile {profile.name} from namespace {old}", (_IF_GONE,))
        resources = {target.profile.name: [target.offer.resource] for target in targets(before.cluster)}
        yield from _other_resources(resources, after.cluster)


def on_objects(cluster: Cluster, pairs: Sequence[Pair]) -> Iterator[Change]:
    kept = (pair.live for pair in pairs if pair.kind == PROFILE and pair.live and pair.wanted)
    resources = {live.name: [each["identifier"].text for each in live.setting("identifiers")] for live in kept}
    return _other_resources(resources, cluster)


def _other_resources(before: Mapping[str, Sequence[str]], cluster: Cluster) -> Iterator[Change]:
    """Yield a warning for each profile whose GPU resource changes. OpenShift AI adds the new one, and removes none."""
    for profile, offer, *_ in targets(cluster):
        for old in filter(vendor_of, before.get(profile.name, ())):
            if old != offer.resource:
                summary = f"Workloads of profile {profile.name} would ask for both {old} and {offer.resource}"
                cure = (
                    f"They could then run nowhere. Keep the profile with `enabled: false` and `resource: {old}`, and "
                    "add one under a new name. Users must pick that in each workload's form."
                )
                yield Change(Kind.ATTENTION, summary, (cure,))


def _entries(cluster: Cluster) -> dict[str, entries.Entry]:
    found = {}
    for profile, offer, *_ in targets(cluster):
        words = f"{offer.device} ({offer.resource}) in pool {offer.pool.name}"
        removal = _IF_GONE if profile.is_enabled else _IF_DISABLED_AND_GONE
        found[profile.name] = entries.Entry(words, profile.source.plain(), if_removed=removal)
    return found


def listed(cluster: Cluster) -> Listing:
    headings = {"name": "Profile", "displayName": "Users see", "pools": "Reaches", "queue": "Queue"}
    rows = [
        {
            "name": target.profile.name,
            "description": target.profile.source.get("description"),
            "displayName": target.display_name,
            "pools": [target.offer.pool.name],
            "queue": target.queue and target.queue.name,
            "resource": target.offer.resource,
            "maxGpus": target.most_gpus,
            "enabled": target.profile.is_enabled,
        }
        for target in targets(cluster)
    ]
    return Listing(headings | {"enabled": "Offered", "maxGpus": "Most GPUs"}, rows)


def imported(seen: Observation, operators: Operators, draft: Draft) -> dict[str, Any]:
    profiles = {}
    for found in seen.all("HardwareProfile"):
        identifiers = {each["identifier"].text: each for each in found.setting("identifiers")}
        resource = next(filter(vendor_of, identifiers), None)
        with offers.taking_over(found, draft.notes):
            if not resource:
                raise Inexpressible("it asks for no GPU")
            if found.name in profiles:
                raise Inexpressible("another namespace has a profile of this name")
            if identifiers.keys() != {"cpu", "memory", resource}:
                raise Inexpressible("it does not have just CPU, memory and one GPU resource")
            profiles[found.name] = _profile(seen, draft, found, identifiers, resource)
    return profiles


def _profile(
    seen: Observation, draft: Draft, found: Object, identifiers: dict[str, Field], resource: str
) -> dict[str, Any]:
    queue, node = None, found.setting("scheduling.node")
    if local_queue := found.setting("scheduling.kueue.localQueueName").text:
        queue, pool = _queue(draft, local_queue, resource)
    else:
        group = offers.group_selected(seen, draft, node["nodeSelector"], {resource}, node["tolerations"])
        offers.check_scale_up(seen, group, node["nodeSelector"])
        pool = group.pool
    offer = next((offer for offer in placement.offers(pool) if offer.resource == resource), None)
    if not offer:
        raise Inexpressible(f"pool {pool.name} will not offer {resource}")

    gpus = identifiers[resource]
    possible = 1 if pool.sharing and pool.sharing.fail_requests_greater_than_one else offer.per_node
    if offers.whole(gpus["defaultCount"]) > possible:
        raise Inexpressible(f"its default is more {resource} than a pod can get in pool {pool.name}")
    bounds = {key: _bounds(key, identifiers.get(key, gpus)) for key in LEAST}
    stated_most = offers.whole(gpus["maxCount"]) if bounds["gpus"].pop("max", None) else possible
    most = min(stated_most, possible)
    # Unless it is stated, the most would be what is useful, and would also depend on a queue's quota.
    if most != offer.most_useful or (queue and most > 1):
        bounds["gpus"]["max"] = most

    entry = {
        "pool": pool.name,
        "resource": resource if len(pool.resources) > 1 else None,
        "queue": queue,
        "priority": found.setting("scheduling.kueue.priorityClass").text,
        **{key: each["default"] if each.keys() == {"default"} else each for key, each in bounds.items()},
        **_dashboard_keys(found),
        "api": found.manifest["apiVersion"].text.rpartition("/")[2],
    }
    entry = offers.checked(found.name, entry, PRODUCT.schema)
    for note in () if queue else offers.toleration_notes(draft, pool, found, node["tolerations"]):
        draft.notes.add(note)
    if stated_most > possible:
        reason = f"no pod can get more in pool {pool.name}"
        draft.notes.add(f"Profile {found.name} now allows {offer.counted(possible)}, not {stated_most}: {reason}.")
    return entry


def _dashboard_keys(found: Object) -> dict[str, object]:
    """Return the keys that say how and where the dashboard offers the profile."""
    annotations = found.manifest.at("metadata.annotations")
    try:
        visibility = json.loads(annotations[f"{ANNOTATIONS}dashboard-feature-visibility"].text or "[]")
    except ValueError:
        raise Inexpressible("its dashboard-feature-visibility is not JSON") from None
    return {
        "displayName": annotations[f"{ANNOTATIONS}display-name"].text or found.name,
        "description": annotations[f"{ANNOTATIONS}description"].text,
        "namespace": found.namespace,
        "visibility": visibility,
        "enabled": not annotations[f"{ANNOTATIONS}disabled"].flag,
    }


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


def _bounds(key: str, identifier: Field) -> dict[str, int | str]:
    """Return the identifier's `min`, `default` and `max`, without those that it lacks or that need not be stated."""
    counts = {bound: identifier[f"{bound}Count"] for bound in ("min", "default", "max")}
    bounds = {bound: offers.amount(key, count) for bound, count in counts.items() if count.text}
    for count in bounds.values():
        if form := expected_form(key, str(count)):
            raise Inexpressible(f"it allows {count} {identifier['identifier'].text}, and a profile needs {form}")
    if bounds.get("min") == LEAST[key]:
        del bounds["min"]
    return bounds


PART = Part(listing=listed, changes=changes, on_objects=on_objects)
IMPORTER = Importer(imported)

"""Says what each hardware profile gives its users."""

from collections.abc import Iterator, Mapping, Sequence

from ...analysis.rendered import Pair
from ...core.kube.names import vendor_of
from ...model.cluster import Cluster
from ...views import entries
from ...views.part import EVERY_KEY, Listing, Part
from ...views.plan.changes import Change, Kind
from ...views.plan.state import State
from . import PROFILE
from .inventory import targets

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


PART = Part(changes, covered_keys=EVERY_KEY, listing=listed, on_objects=on_objects)

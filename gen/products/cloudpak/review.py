"""Says where the runtimes run, and what a person must upload."""

from collections.abc import Iterator

from ...analysis.state import Members, State
from ...core.desired import Pool
from ...model.cluster import Cluster
from ...text.wording import listing
from ...views.part import Listing, Part
from ...views.plan import settings
from ...views.plan.changes import Change, Kind
from .render import Runtime, pools_of, runtimes


def changes(before: State, after: State) -> Iterator[Change]:
    assert after.cluster
    olds = {runtime.name: runtime for runtime in runtimes(before.cluster)} if before.cluster else {}
    for new in runtimes(after.cluster):
        path, old = new.path, olds.get(new.name)
        is_edited = before.files.get(path) != after.files[path]
        if old and before.cluster:
            yield from _reach(new.name, _pools(before, old), _pools(after, new))
            yield from _devices(old, before.cluster, after.cluster)
            phrases = settings.differences(_settings(old), _settings(new))
            yield from (Change(Kind.OTHER, f"Runtime {new.name}: {phrase}") for phrase in phrases)
            is_edited |= (old.base, old.display_name) != (new.base, new.display_name)
        elif path not in before.files:
            yield Change(Kind.USERS, f"Add runtime {new.name} on {listing(new.pools)}", topic="runtimes")
        if is_edited:
            yield from _upload(new, is_new=path not in before.files)
    for name in settings.removed_files(before, after, "runtimes"):
        detail = "gpugen never deletes a runtime, so users can still pick it."
        yield Change(Kind.ATTENTION, f"Delete runtime {name} by hand", (detail,))


def _pools(side: State, runtime: Runtime) -> dict[Pool, Members]:
    return {side.pools[name]: side.members(side.pools[name]) for name in runtime.pools if name in side.pools}


def _reach(name: str, before: dict[Pool, Members], after: dict[Pool, Members]) -> Iterator[Change]:
    for verb, pools, others in (("gains", after, before), ("loses", before, after)):
        for pool, members in _beyond(pools, others):
            yield Change(Kind.USERS, f"Runtime {name} {verb} nodes of pool {pool.name}", (), members, topic="runtimes")
    old, new = [pool.name for pool in before], [pool.name for pool in after]
    if set(old) != set(new):
        yield Change(Kind.OTHER, f"Runtime {name}: change pools: {listing(old)} -> {listing(new)}")


def _beyond(pools: dict[Pool, Members], others: dict[Pool, Members]) -> Iterator[tuple[Pool, Members]]:
    """Yield each pool that has nodes which none of the others has, with those nodes."""
    known = {node for members in others.values() for node in members.names}
    selections = [(pool.selector, pool.machine_sets) for pool in others]
    for pool, members in pools.items():
        if further := [node for node in members.names if node not in known]:
            yield pool, Members.named(further)
        elif not pool.is_listed and (pool.selector, pool.machine_sets) not in selections:
            yield pool, members


def _devices(runtime: Runtime, before: Cluster, after: Cluster) -> Iterator[Change]:
    """Yield a change if the runtime gets different devices, because its display name probably promises a size."""
    for new in pools_of(after, runtime):
        if old := before.pool(new.name):
            was, now = (f"{pool.gpu.name} {listing(pool.sizes, 'or')}" for pool in (old, new))
            if was != now:
                summary = f"Runtime {runtime.name} gets other devices: {was} -> {now}"
                yield Change(Kind.USERS, summary, topic="runtimes")


def _settings(runtime: Runtime) -> dict[str, settings.Setting]:
    return {
        "displayName": runtime.display_name,
        "maxGpus": runtime.max_gpus,
        "base": runtime.base,
        "baseFile": settings.Opaque("", runtime.definition) if runtime.definition else None,
    }


def _upload(runtime: Runtime, *, is_new: bool) -> Iterator[Change]:
    if not runtime.is_uploaded:
        file = f"the cluster's {runtime.path}"
        detail = f"Add {file} to {runtime.base}." if runtime.base else f"The file is {file}."
        yield Change(Kind.ATTENTION, f"Upload runtime {runtime.name} by hand", (detail,))
    elif not is_new:
        yield Change(Kind.OTHER, f"The agent uploads runtime {runtime.name} again")


def listed(cluster: Cluster) -> Listing:
    headings = {"name": "Runtime", "displayName": "Users see", "pools": "Reaches", "maxGpus": "Most GPUs"}
    rows = [(each.name, each.display_name, each.pools, each.max_gpus) for each in runtimes(cluster)]
    return Listing(headings, [dict(zip(headings, row, strict=True)) for row in rows])


PART = Part(listing=listed, changes=changes)

"""Cloud Pak for Data's runtimes and Spectrum Conductor's services: where they run, and what a person must upload."""

from __future__ import annotations

from collections.abc import Iterator

from ...features import cloudpak
from ...model import Cluster, Runtime
from ...wording import listing
from ..show.capacity import sizes
from . import settings
from .changes import Change, Kind, Members
from .state import PoolState, State


def changes(before: State, after: State) -> Iterator[Change]:
    assert after.cluster
    olds = {runtime.name: runtime for runtime in before.cluster.runtimes} if before.cluster else {}
    for new in after.cluster.runtimes:
        path, old = f"runtimes/{new.name}.json", olds.get(new.name)
        is_edited = before.files.get(path) != after.files[path]
        if old and before.cluster:
            yield from _reach(new.name, _pools(before, old), _pools(after, new))
            yield from _devices(old, before.cluster, after.cluster)
            phrases = settings.differences(_settings(old), _settings(new))
            yield from (Change(Kind.OTHER, f"Runtime {new.name}: {phrase}") for phrase in phrases)
            is_edited |= (old.base, old.display_name) != (new.base, new.display_name)
        elif path not in before.files:
            yield Change(Kind.RUNTIMES, f"Add runtime {new.name} on {listing(new.pools)}")
        if is_edited:
            yield from _upload(after.cluster, new, path, is_new=path not in before.files)
    for name in _removed(before, after, "runtimes/", ".json"):
        detail = "gpugen never deletes a runtime, so users can still pick it."
        yield Change(Kind.ATTENTION, f"Delete runtime {name} by hand", (detail,))
    yield from _services(before, after)


def _pools(side: State, runtime: Runtime) -> dict[str, PoolState]:
    return {name: side.pools[name] for name in runtime.pools if name in side.pools}


def _reach(name: str, before: dict[str, PoolState], after: dict[str, PoolState]) -> Iterator[Change]:
    for verb, pools, others in (("gains", after, before), ("loses", before, after)):
        known = {node for pool in others.values() for node in pool.members.names}
        selectors = [pool.selector for pool in others.values()]
        for pool in pools.values():
            members = Members.named(node for node in pool.members.names if node not in known)
            if members.names or (pool.selector and pool.selector not in selectors):
                summary = f"Runtime {name} {verb} nodes of pool {pool.name}"
                yield Change(Kind.RUNTIMES, summary, (), pool.members if pool.selector else members)
    if before.keys() != after.keys():
        yield Change(Kind.OTHER, f"Runtime {name}: change pools: {listing(before)} -> {listing(after)}")


def _devices(runtime: Runtime, before: Cluster, after: Cluster) -> Iterator[Change]:
    """Its display name probably promises a size."""
    for new in cloudpak.pools_of(after, runtime):
        if old := before.pool(new.name):
            was, now = (f"{pool.gpu.name} {listing(sizes(pool), 'or')}" for pool in (old, new))
            if was != now:
                yield Change(Kind.RUNTIMES, f"Runtime {runtime.name} gets other devices: {was} -> {now}")


def _settings(runtime: Runtime) -> dict[str, settings.Setting]:
    return {
        "displayName": runtime.display_name,
        "maxGpus": runtime.max_gpus,
        "base": runtime.base,
        "baseFile": settings.Opaque("", runtime.definition) if runtime.definition else None,
    }


def _upload(cluster: Cluster, runtime: Runtime, path: str, *, is_new: bool) -> Iterator[Change]:
    if not cloudpak.is_uploaded(cluster, runtime):
        detail = (
            f"Add the cluster's {path} to {runtime.base}." if runtime.base else f"The file is the cluster's {path}."
        )
        yield Change(Kind.ATTENTION, f"Upload runtime {runtime.name} by hand", (detail,))
    elif not is_new:
        yield Change(Kind.OTHER, f"The agent uploads runtime {runtime.name} again")


def _services(before: State, after: State) -> Iterator[Change]:
    assert after.cluster
    for service in after.cluster.services:
        path = f"conductor/{service.name}.xml"
        if before.files.get(path) != after.files[path]:
            gpus = f"gpusPerInstance {service.gpus_per_instance}, {'exclusive' if service.exclusive else 'shared'}"
            detail = f"Give the cluster's {path} to egosh service modify."
            yield Change(Kind.ATTENTION, f"Apply Conductor service {service.name} by hand: {gpus}", (detail,))
    for name in _removed(before, after, "conductor/", ".xml"):
        yield Change(Kind.OTHER, f"Stop rendering Conductor service {name}, which stays as it is")


def _removed(before: State, after: State, prefix: str, suffix: str) -> list[str]:
    gone = sorted(before.files.keys() - after.files.keys())
    return [path.removeprefix(prefix).removesuffix(suffix) for path in gone if path.startswith(prefix)]

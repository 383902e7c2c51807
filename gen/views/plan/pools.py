"""The changes to a pool's own settings."""

from collections.abc import Iterable, Iterator

from ...analysis.assumed import is_restated
from ...analysis.state import Members, State
from ...core.desired import Pool
from ...core.kube import records
from ...core.kube.names import POOL_LABEL
from ...model.cluster import MANAGED_LABELS
from ...text import hosts
from ...text.wording import listing, pairs
from .. import show
from .changes import Change, Kind
from .settings import PRESENT, Opaque, Setting, difference

DAEMON_SETS = "DaemonSets, such as storage and logging, must tolerate {}. `plan --live` names those that do not."
_KEPT = "A node that had it before gpugen keeps it, unless you list it under `remove`."


def changes(before: State, after: State, name: str, drained_for: Iterable[records.Change]) -> Iterator[Change]:
    """Yield the changes to a pool, except those that its drains have already named."""
    old, new = before.pools.get(name), after.pools.get(name)
    if not new:
        stranded = f"Jobs and workbenches that select {POOL_LABEL}={name} will find no node. `plan --live` names them."
        is_selected = after.cluster and after.cluster.has_agent
        yield Change(Kind.OTHER, f"Remove pool {name}", (stranded,) if is_selected else ())
        return
    yield from _service(old, new)
    if not old:
        yield Change(Kind.OTHER, f"Add pool {name}: {_description(new, after)}")
        return
    members = after.members(new)
    if new.is_listed:
        earlier = set(before.members(old).names)
        members = Members.named(node for node in members.names if node in earlier)
    affected = members if members.number != 0 else None

    named = {key for change in drained_for for key in _keys_of(change)}
    if old.describe_only or new.describe_only:
        named |= {"layout", "sharing"}
    named |= {*_removals(new), *(f"taint {taint}" for taint in old.taints if taint.identity in new.removed_taints)}
    was, now, details = _settings(old, before), _settings(new, after), _details(old, new)
    for key in was | now:
        phrase = difference(key, was.get(key), now.get(key))
        if phrase and key not in named:
            yield Change(Kind.OTHER, f"Pool {name}: {phrase}", (details[key],) if key in details else (), affected)
    phrases = [f"take the {mark} off, whoever set it" for mark in _removals(new) if mark not in _removals(old)]
    phrases += [f"stop taking the {mark} off" for mark in _removals(old) if mark not in _removals(new)]
    yield from (Change(Kind.OTHER, f"Pool {name}: {phrase}", (), affected) for phrase in phrases)


def _service(old: Pool | None, new: Pool) -> Iterator[Change]:
    """Yield the changes for nodes that are taken out of service, or returned to it."""
    before = old.out_of_service if old else frozenset()
    if leaving := new.out_of_service - before:
        detail = "They keep their labels, taints and any cordon. Nothing is drained, and pods may still start there."
        members = Members.named(sorted(leaving, key=hosts.natural))
        yield Change(Kind.NODES, f"Take out of service in pool {new.name}", (detail,), members)
    if returning := [name for name in before - new.out_of_service if not new.is_listed or name in new.nodes]:
        detail = "A node that missed a change of layout is drained for it."
        members = Members.named(sorted(returning, key=hosts.natural))
        yield Change(Kind.NODES, f"Return to service in pool {new.name}", (detail,), members)


def _settings(pool: Pool, state: State) -> dict[str, Setting]:
    stated = state.stated(pool)
    return {
        "hardware": f"{pool.gpus} x {pool.gpu}",
        "selector": ",".join(pairs(pool.selector)) or None,
        **{f"MachineSet {name}": PRESENT for name in pool.machine_sets},
        "expectedNodes": stated.source.get("expectedNodes") if stated and not pool.is_listed else None,
        "layout": Opaque(state.layout_text(pool.divided_layout), pool.labels.get(pool.vendor.layouts.label)),
        "sharing": Opaque(state.sharing_text(pool.sharing), pool.sharing),
        "describeOnly": _described(pool, state),
        "earlierLayouts": listing(map(show.layout, stated.earlier), most=100) or None if stated else None,
        "driver": pool.driver and Opaque(pool.driver.version, pool.driver.digest),
        "configAliases": listing(pool.aliases, most=100) or None,
        **{f"label {key}": value for key, value in pool.labels.items() if key not in MANAGED_LABELS},
        **{f"taint {taint}": PRESENT for taint in sorted(pool.taints)},
    }


def _described(pool: Pool, state: State) -> str | None:
    """Return how others have set the pool's GPUs up, if it is `describeOnly`."""
    stated = state.stated(pool)
    return show.layout(stated) if stated and stated.describe_only else None


def _keys_of(change: records.Change) -> Iterator[str]:
    """Yield the keys of `_settings` that a node is drained for."""
    if change.repartitions:
        yield "layout"
    if change.reshares:
        yield "sharing"
    if change.driver is not None:
        yield "driver"
    yield from (f"taint {taint}" for taint in change.evicting)
    yield from (f"label {key}" for key, _ in change.switched)


def _details(old: Pool, new: Pool) -> dict[str, str]:
    """Return what a reviewer should know of a setting's change, by its key in `_settings`."""
    details = {f"label {key}": _KEPT for key in old.labels if key not in new.labels}
    details |= {f"taint {taint}": _KEPT for taint in old.taints}
    details |= {f"taint {taint}": DAEMON_SETS.format(taint) for taint in new.taints if taint.repels}
    if is_restated(old, new):
        other = "the MachineSets" if old.machine_sets or new.machine_sets else "the other way of picking them"
        details["selector"] = f"This assumes that the selector and {other} have the same nodes."
    return details


def _removals(pool: Pool) -> list[str]:
    return [*(f"label {key}" for key in pool.removed_labels), *(f"taint {key}" for key in pool.removed_taints)]


def _description(pool: Pool, state: State) -> str:
    parts = [f"{pool.gpus} x {pool.gpu} per node", _described(pool, state) or state.layout_text(pool.divided_layout)]
    if pool.sharing:
        parts.append(state.sharing_text(pool.sharing))
    if pool.driver:
        parts.append(f"driver {pool.driver.version}")
    if pool.selector:
        parts.append(f"selector {','.join(pairs(pool.selector))}")
    parts += [f"MachineSet {name}" for name in pool.machine_sets]
    parts += [f"taint {taint}" for taint in sorted(pool.taints)]
    parts += [f"{mark} taken off" for mark in _removals(pool)]
    return ", ".join(parts)

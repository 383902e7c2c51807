"""What happens to nodes: drains, restarts of the operators' pods, and the changes to pools that need neither."""

from collections.abc import Iterator

from ...core.kube import disruption, names
from ...core.kube.taints import tolerations_for, untolerated
from ...core.nodes import strategy
from ...core.vendors import VENDORS, Vendor, is_mps
from ...model.cluster import MANAGED_LABELS, VENDOR_NAMES
from ...text import hosts
from ...text.wording import listing, pairs
from . import moves, settings, timing
from .changes import Change, Kind, Members
from .moves import Move
from .state import PoolState, State

_DAEMON_SETS = "DaemonSets, such as storage and logging, must tolerate {}. `plan --live` names those that do not."
_UNLESS = (
    "Nothing restarts if the operator has the toleration already. The driver does not if the host has its own, or "
    "NVIDIA's automatic upgrades are off."
)


def changes(before: State, after: State) -> Iterator[Change]:
    assert after.cluster
    drained, going_back = set(), moves_going_back(before, after)
    found = moves.between(before, after)
    set_up = {move.new.name for move in found if move.new and _stays_as_it_is(move)}
    for move in found:
        if move.disruption:
            drained.add((move.old, move.new))
            pool, number = move.new.name if move.new else None, move.members.number
            rollout = timing.rollout_of(after.cluster, pool, is_set_up=pool in set_up)
            batches = timing.batches(after.cluster, pool, number, is_set_up=pool in set_up) if number else None
            summary = f"Drain {_subject(move)}: {'; '.join(_causes(move))}"
            details = (*_drain_details(move), *timing.details(rollout, number))
            yield Change(Kind.DISRUPTIVE, summary, details, move.members._replace(batches=batches), drains=True)
        elif move.is_certain and move not in going_back:
            yield from _without_drain(move)
    for name in sorted({*before.pools, *after.pools}):
        old, new = before.pools.get(name), after.pools.get(name)
        if new:
            yield from _service(old, new)
        if old and new:
            yield from _pool_changes(old, new, is_drained=(old, new) in drained)
        elif new:
            yield Change(Kind.OTHER, f"Add pool {name}: {_description(new)}")
        else:
            yield Change(Kind.OTHER, f"Remove pool {name}")


def _stays_as_it_is(move: Move) -> bool:
    return bool(move.old and move.new and move.old.name == move.new.name and not move.disruption)


def _subject(move: Move) -> str:
    if move.old and move.new:
        if not move.is_certain:
            means = "a selector" if move.old.selector or move.new.selector else "their MachineSet"
            return f"any nodes that pass from pool {move.old.name} to pool {move.new.name} by {means}"
        if move.old.name == move.new.name:
            return f"pool {move.new.name}"
        return f"nodes that move from pool {move.old.name} to {move.new.name}"
    pool = move.new or move.old
    assert pool
    return f"nodes that {'join' if move.new else 'leave'} pool {pool.name}"


def _causes(move: Move) -> Iterator[str]:
    old, new, why = move.old, move.new, move.disruption
    if why.repartitions and new:
        before = old.layout_text if old else "whole GPUs"
        if old and before == new.layout_text:
            yield f"config {old.setup.layout} -> {new.setup.layout}"
        else:
            yield f"{before} -> {new.layout_text}"
    if why.reshares:
        before, after = (pool.sharing_text if pool else "not shared" for pool in (old, new))
        yield f"{before} -> {after}" if before != after else f"other settings for {after}"
    yield from (f"new taint {taint}" for taint in why.evicting)
    yield from why.switch_phrases


def _drain_details(move: Move) -> Iterator[str]:
    old, new, why = move.old, move.new, move.disruption
    if why.evicting:
        yield "NoExecute stops every pod that does not tolerate it, with or without a GPU."
    if why.switched:
        yield "The operator starts or stops its pods for such a label. A node where it changes nothing is not drained."
    yield from _taint_details(move)
    if why.repartitions and new and new.vendor.repartition_taint:
        yield "AMD's taint stops pods without GPUs too, so they must leave as well."
    if why.repartitions and not old:
        yield "This assumes whole GPUs. A node that already has the layout, or one of configAliases, is not drained."
    elif why.repartitions and old and new and _may_be_renamed(old, new):
        yield f"If {old.setup.layout} is the same layout, list it under configAliases to avoid the drain."


def _may_be_renamed(old: PoolState, new: PoolState) -> bool:
    """Return whether the committed layout may be the new one under another name, as its devices are the same."""
    is_unknown = old.layout_text == old.setup.layout and not old.layout_text.startswith("all-")
    return is_unknown and old.devices == new.devices


def _without_drain(move: Move) -> Iterator[Change]:
    old, new, taints = move.old, move.new, tuple(_taint_details(move))
    if old and new:
        if old.name != new.name:
            yield Change(Kind.NODES, f"Move from pool {old.name} to {new.name}, without a drain", taints, move.members)
    elif new:
        is_divisible = new.vendor.layouts.label in new.labels
        caveat = ("This assumes whole GPUs. A node with divided GPUs is drained first.",) if is_divisible else ()
        yield Change(Kind.NODES, f"Join pool {new.name}", caveat + taints, move.members)
    elif old:
        kept = (f"They are not drained, and keep their layout: {old.layout_text}.",) if old.setup.layout else ()
        unshared = ("Sharing that gpugen set up ends.",) if names.SHARING_LABEL in old.labels else ()
        offered = "Their GPUs stay on offer as long as the nodes run, so Capacity still counts them."
        yield Change(Kind.NODES, f"Leave pool {old.name}", (*kept, *unshared, offered, *taints), move.members)


def _taint_details(move: Move) -> Iterator[str]:
    """Yield a sentence on the taints that the nodes lose, and one on those that they gain."""
    old, new = ({taint for taint in pool.taints if taint.repels} if pool else set() for pool in (move.old, move.new))
    is_same_pool = move.old and move.new and move.old.name == move.new.name
    if (lost := listing(map(str, sorted(old - new)))) and not is_same_pool:
        yield f"They lose taint {lost}, unless they had it before gpugen, so other pods may take their GPUs."
    if gained := [str(taint) for taint in sorted(new - old) if taint.evicts or not is_same_pool]:
        yield _DAEMON_SETS.format(listing(gained))


def _service(old: PoolState | None, new: PoolState) -> Iterator[Change]:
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


def _pool_changes(old: PoolState, new: PoolState, *, is_drained: bool) -> Iterator[Change]:
    """Yield the changes to a pool's own settings, except those that its drain has already named."""
    before, after = _settings(old), _settings(new)
    why = Move(old, new, new.members).disruption if is_drained else disruption.Change()
    reported = {"layout"} if why.repartitions else set()
    reported |= {"sharing"} if why.reshares else set()
    reported |= {f"taint {taint}" for taint in why.evicting}
    reported |= {f"label {key}" for key, _ in why.switched}
    staying = set(old.members.names)
    members = Members.named(n for n in new.members.names if n in staying) if new.is_listed else new.members
    reported |= {*new.removals, *(f"taint {t}" for t in old.setup.taints if f"taint {t.identity}" in new.removals)}
    phrases = [
        *settings.differences(*({k: v for k, v in side.items() if k not in reported} for side in (before, after))),
        *(f"take the {mark} off, whoever set it" for mark in new.removals if mark not in old.removals),
        *(f"stop taking the {mark} off" for mark in old.removals if mark not in new.removals),
    ]
    for phrase in phrases:
        is_mark = phrase.startswith(("remove label", "remove taint"))
        caveat = ("A node that had it before gpugen keeps it, unless you list it under `remove`.",) if is_mark else ()
        repelling = (taint for taint in new.taints if taint.repels and phrase == f"add taint {taint}")
        if "selector" in phrase.split()[:2] and moves.is_restated(old, new):
            caveat = ("This assumes that the selector and the MachineSets have the same nodes.",)
        details = (*caveat, *map(_DAEMON_SETS.format, repelling))
        yield Change(Kind.OTHER, f"Pool {new.name}: {phrase}", details, members if members.number != 0 else None)


def _settings(pool: PoolState) -> dict[str, settings.Setting]:
    layout_label = pool.labels.get(pool.vendor.layouts.label)
    return {
        "hardware": f"{pool.gpus} x {pool.gpu}",
        "selector": _selector(pool) or None,
        **{f"MachineSet {name}": settings.PRESENT for name in pool.machine_sets},
        "expectedNodes": pool.expected_nodes,
        "layout": settings.Opaque(pool.layout_text, layout_label),
        "sharing": settings.Opaque(pool.sharing_text, pool.labels.get(names.SHARING_LABEL)),
        "configAliases": listing(pool.aliases, most=100) or None,
        **{f"label {key}": value for key, value in pool.labels.items() if key not in MANAGED_LABELS},
        **{f"taint {taint}": settings.PRESENT for taint in sorted(pool.setup.taints)},
    }


def _selector(pool: PoolState) -> str:
    return ",".join(pairs(pool.selector))


def _description(pool: PoolState) -> str:
    parts = [f"{pool.gpus} x {pool.gpu} per node", pool.layout_text]
    parts += [pool.sharing_text] * (names.SHARING_LABEL in pool.labels)
    parts += [f"selector {_selector(pool)}"] * bool(pool.selector)
    parts += [f"MachineSet {name}" for name in pool.machine_sets]
    parts += [f"taint {taint}" for taint in sorted(pool.setup.taints)]
    return ", ".join([*parts, *(f"{mark} taken off" for mark in pool.removals)])


def operator_changes(before: State, after: State) -> Iterator[Change]:
    for vendor in VENDORS.values():
        yield from _tolerations(vendor, before, after)
        yield from _strategy(vendor, before, after)
    yield from _sharing_file(before, after)
    yield from (_drain_back(move, after) for move in moves_going_back(before, after))


def _tolerations(vendor: Vendor, before: State, after: State) -> Iterator[Change]:
    """Yield a change if a new taint needs a toleration, because adding one restarts the operator's pods."""
    assert after.cluster
    present = tolerations_for([*before.taints_of(vendor), *vendor.tolerated])
    if not (taints := untolerated(after.taints_of(vendor), present)):
        return
    (operator,) = after.cluster.products[vendor.name].shared
    if operator.key in after.cluster.owned_in_git:
        terms = f"This happens when the Application that owns the {operator.key} syncs."
    elif after.cluster.rollout.allow_driver_restart:
        terms = "Running GPU pods may be stopped, as rollout.allowDriverRestart permits."
    else:
        terms = "The agent refuses this while GPU pods run, unless you set rollout.allowDriverRestart."
    when = () if operator.key in after.cluster.owned_in_git else timing.restart_details(after.cluster)
    pods = f"every {VENDOR_NAMES[vendor.name]} GPU operator pod, the driver included"
    yield Change(
        Kind.DISRUPTIVE,
        f"Restart {pods}, to tolerate {listing(map(str, taints))}",
        (terms, *when, _UNLESS),
        _members(after.pools_of(vendor)),
    )


def _sharing_file(before: State, after: State) -> Iterator[Change]:
    """Yield a change if the operator gets gpugen's sharing file while an alias says that nodes run MPS already."""
    if any(pool.sharing for pool in before.pools.values()):
        return
    if adopted := [pool for pool in after.pools.values() if is_mps(pool.sharing) and pool.aliases]:
        details = ("The agent refuses this while MPS pods run.", "Nothing restarts if it reads that file already.")
        summary = "Restart the MPS daemon, as the device plugin gets gpugen's config file"
        yield Change(Kind.DISRUPTIVE, summary, details, _members(adopted))


def _strategy(vendor: Vendor, before: State, after: State) -> Iterator[Change]:
    """Yield the changes that follow from a new MIG strategy or AMD resource naming."""
    key = vendor.strategy_key
    old, new = before.strategies.get(vendor), after.strategies.get(vendor)
    pools = after.pools_of(vendor)
    wanted = _wanted_strategy(vendor, before, after)
    if wanted and strategy.changes(old, wanted):
        details = [*_renamed_resources(before, pools)]
        if old is None:
            details.append(f"Nothing changes if the cluster is set to {wanted} already.")
        elif new is None:
            details.append(f"This applies if gpugen set mixed. If the cluster had it before, write {key}: single.")
        unready = [p for p in before.pools_of(vendor) if p.members.number != 0 and not strategy.suits_pool(wanted, p)]
        which, need = listing(f"pool {pool.name}" for pool in unready), strategy.requirement(wanted)
        obstacle = _why_not_in_two_steps(vendor, wanted, unready, before, after) if unready else None
        if unready and not obstacle:
            details.append(f"The agent first makes the nodes of {which} have {need}, and then changes the strategy.")
        summary = f"Change {key}: {old or 'single'} -> {wanted}, which renames the resources that pods ask for"
        yield Change(Kind.DISRUPTIVE, summary, tuple(details), _members(pools))
        if obstacle:
            cure = f"First merge a change after which the nodes of {which} have {need}; then change {key}."
            yield Change(Kind.ATTENTION, f"{key}: {wanted} needs two merges, as {obstacle}", (cure,), _members(unready))
    else:
        for phrase in settings.differences({key: old}, {key: new}):
            yield Change(Kind.OTHER, phrase[0].upper() + phrase[1:], (f"The cluster stays at {old or new}.",))


def _why_not_in_two_steps(
    vendor: Vendor, wanted: str, unready: list[PoolState], before: State, after: State
) -> str | None:
    """Return why the agent cannot change these pools' nodes first and the strategy second, or None if it can."""
    assert after.cluster
    (operator,) = after.cluster.products[vendor.name].shared
    if operator.key in after.cluster.owned_in_git:
        return f"another Application sets it in the {operator.key}"
    is_stuck = wanted == "mixed" and _leaving(unready, before, after)
    return "nodes that would offer no GPUs under it leave their pool" if is_stuck else None


def _wanted_strategy(vendor: Vendor, before: State, after: State) -> str | None:
    """Return the stated strategy, or `single` if `mixed` is no longer stated and a pool depends on that."""
    old, new = before.strategies.get(vendor), after.strategies.get(vendor)
    is_reverted = old == "mixed" and new is None and any(map(strategy.matters_to, after.pools_of(vendor)))
    return "single" if is_reverted else new


def moves_going_back(before: State, after: State) -> list[moves.Move]:
    """Return the nodes that leave a pool with a layout that the agent has to undo, as the strategy becomes `single`."""
    found = []
    for vendor in VENDORS.values():
        may_edit = after.cluster and after.cluster.products[vendor.name].shared[0].key not in after.cluster.owned_in_git
        if may_edit and _wanted_strategy(vendor, before, after) == "single":
            unready = [pool for pool in before.pools_of(vendor) if not strategy.suits_pool("single", pool)]
            found += _leaving(unready, before, after)
    return found


def _drain_back(move: moves.Move, after: State) -> Change:
    assert after.cluster and move.old
    number = move.members.number
    summary = f"Drain nodes that leave pool {move.old.name}: {move.old.layout_text} -> their earlier layout"
    details = (
        *timing.details(after.cluster.rollout._replace(canary=None), number),
        "The agent refuses if a node had this layout before gpugen.",
    )
    members = move.members._replace(batches=timing.batches(after.cluster, None, number) if number else None)
    return Change(Kind.DISRUPTIVE, summary, details, members, drains=True)


def _leaving(pools: list[PoolState], before: State, after: State) -> list[moves.Move]:
    return [move for move in moves.between(before, after) if move.old in pools and not move.new]


def _renamed_resources(before: State, pools: list[PoolState]) -> Iterator[str]:
    for new in pools:
        if (old := before.pools.get(new.name)) and old.resources.keys() != new.resources.keys():
            yield f"Pool {new.name}: {listing(old.resources) or 'nothing'} -> {listing(new.resources) or 'nothing'}"


def _members(pools: list[PoolState]) -> Members | None:
    numbers = [pool.members.number for pool in pools]
    names = tuple(name for pool in pools for name in pool.members.names)
    return Members(names, None if None in numbers else sum(filter(None, numbers))) if pools else None

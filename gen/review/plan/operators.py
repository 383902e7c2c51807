"""What restarts across a cluster: the GPU operators' pods."""

from collections.abc import Iterator

from ...core import strategy
from ...core.taints import tolerations_for, untolerated
from ...core.vendors import VENDORS, Vendor, is_mps
from ...model import VENDOR_NAMES
from ...products import PRODUCTS
from ...wording import listing
from . import moves, settings, timing
from .changes import Change, Kind, Members
from .state import PoolState, State

_UNLESS = (
    "Nothing restarts if the operator has the toleration already. The driver does not if the host has its own, or "
    "NVIDIA's automatic upgrades are off."
)


def changes(before: State, after: State) -> Iterator[Change]:
    for vendor in VENDORS.values():
        yield from _tolerations(vendor, before, after)
        yield from _strategy(vendor, before, after)
    yield from _sharing_file(before, after)
    yield from (_drain_back(move, after) for move in going_back(before, after))


def _tolerations(vendor: Vendor, before: State, after: State) -> Iterator[Change]:
    """Yield a change if a new taint needs a toleration, because adding one restarts the operator's pods."""
    assert after.cluster
    present = tolerations_for([*before.taints_of(vendor), *vendor.tolerated])
    if not (taints := untolerated(after.taints_of(vendor), present)):
        return
    (operator,) = PRODUCTS[vendor.name].shared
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
    (operator,) = PRODUCTS[vendor.name].shared
    if operator.key in after.cluster.owned_in_git:
        return f"another Application sets it in the {operator.key}"
    is_stuck = wanted == "mixed" and _leaving(unready, before, after)
    return "nodes that would offer no GPUs under it leave their pool" if is_stuck else None


def _wanted_strategy(vendor: Vendor, before: State, after: State) -> str | None:
    """Return the stated strategy, or `single` if `mixed` is no longer stated and a pool depends on that."""
    old, new = before.strategies.get(vendor), after.strategies.get(vendor)
    is_reverted = old == "mixed" and new is None and any(map(strategy.matters_to, after.pools_of(vendor)))
    return "single" if is_reverted else new


def going_back(before: State, after: State) -> list[moves.Move]:
    """Return the nodes that leave a pool with a layout that the agent has to undo, as the strategy becomes `single`."""
    found = []
    for vendor in VENDORS.values():
        (operator,) = PRODUCTS[vendor.name].shared
        may_edit = after.cluster and operator.key not in after.cluster.owned_in_git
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

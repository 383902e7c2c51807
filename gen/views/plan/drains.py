"""The words for a drain and for a restart of an operator's pods, in the plan against git and against a cluster."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from ...analysis import offers
from ...analysis.assumed import FOREIGN_MPS
from ...analysis.simulate import Drain, Forecast, OperatorEdit
from ...analysis.state import Members, State
from ...core.kube.names import POOL_LABEL
from ...core.kube.nodes import Node
from ...core.nodes.targets import Target
from ...core.objects.restarts import Operand
from ...core.vendors import SHARING, Vendor
from ...core.vendors.nvidia import DAEMON_SETS
from ...model.cluster import VENDOR_NAMES, Cluster
from ...text.wording import listing
from . import by_hand, settings
from .changes import Change, Kind


def change(
    forecast: Forecast, subject: str, cause: str, drains: Sequence[Drain], members: Members, details: Iterable[str]
) -> Change:
    """Return the change for nodes that are drained for the same cause. `details` apply only if the agent does it."""
    summary, first = f"Drain {subject}: {cause}", drains[0]
    if not forecast.cluster.has_agent:
        return Change(Kind.DISRUPTIVE, summary, tuple(by_hand.drain_steps(first)), members, drains=True)
    details = (*details, *_for_users(first, forecast))
    batches = len({each.batch for each in drains}) if members.number else None
    return Change(Kind.DISRUPTIVE, summary, details, members._replace(batches=batches), drains=True)


def brakes(cluster: Cluster, drains: Sequence[Drain], nodes: int | None) -> Iterator[str]:
    """Yield a sentence for each thing that decides when the drains of so many nodes begin."""
    governing = drains[0].target.governed_by
    pool = cluster.pool(governing.name) if governing else None
    rollout = pool.rollout if pool and pool.rollout else cluster.rollout
    is_window_named = all(each.delay and each.delay.code == "OutsideWindow" for each in drains)
    if rollout.windows and not is_window_named:
        yield f"Drains start only {settings.open_times(rollout.windows)}."
    if rollout.canary and drains[0].awaits_canary and (nodes is None or nodes > rollout.canary.nodes):
        yield f"{settings.canary_text(rollout.canary)}."


def cause(drain: Drain, before: State, after: State) -> str:
    """Return what a node is drained for. The two states have the words for its configs."""
    node, target, change = drain.node, drain.target, drain.target.change
    gpus = target.vendor.read(node)
    phrases = [] if change.driver is None else [_driver(drain.old_driver, change.driver)]
    if change.repartitions:
        old, new = _present_layout(node, target, before), _layout(change.layout, target.vendor, after)
        phrases.append(f"{old} -> {new}" if old != new else f"config {gpus.layout} -> {change.layout}")
    if change.reshares:
        config = "MPS" if gpus.runs_mps and gpus.sharing in (None, FOREIGN_MPS) else gpus.sharing
        old, new = before.sharing_text(config), after.sharing_text(target.labels.get(SHARING.label))
        phrases.append(f"{old} -> {new}" if old != new else f"other settings for {new}")
    phrases += [f"new taint {taint}" for taint in change.evicting]
    # The agent's words do for any other aspect.
    if others := change._replace(layout=None, mps=None, evicting=(), driver=None):
        phrases.append(str(others))
    return "; ".join(phrases)


def _driver(old: str | None, new: str) -> str:
    if old == new:
        return f"driver {new}, reinstalled from another NVIDIADriver"
    if old and new:
        return f"driver {old} -> {new}"
    return " -> ".join(f"driver {version}" if version else "the operator's driver" for version in (old, new))


def _for_users(drain: Drain, forecast: Forecast) -> Iterator[str]:
    """Yield what the pool's selector does not spare its users, if the node stays in the pool, and the way round."""
    node, pool = drain.node, drain.target.pool
    if not pool or node.labels.get(POOL_LABEL) != pool.name:
        return
    stated = forecast.cluster.pool(pool.name)
    before, after = offers.devices(forecast.cluster, node, pool), forecast.devices_after[node.name]
    if smaller := [device for name, device in before.items() if name in after and device.is_smaller_than(after[name])]:
        yield (
            f"Until the rollout ends, a new pod may still get {listing(map(str, smaller), 'or', most=3)}. "
            "To rule that out, move the nodes to a new pool."
        )
    if lost := listing(sorted(before.keys() - after.keys()), "or", most=3):
        yield f"Jobs and workbenches that ask for {lost} must change their request to run here."
        if stated and "autoscale" in stated.source:
            yield "The autoscaler goes on expecting the old resources. Add a new pool with new MachineSets instead."


def _layout(name: str | None, vendor: Vendor, state: State) -> str:
    return state.layout_text(None if _is_whole(name, vendor) else name)


def _is_whole(layout: str | None, vendor: Vendor) -> bool:
    return not layout or bool(re.fullmatch(vendor.whole_layout.format(gpus="[0-9]+"), layout))


def _present_layout(node: Node, target: Target, state: State) -> str:
    """Return the layout that the node names, or else the one that its devices show."""
    gpus = target.vendor.read(node)
    if not _is_whole(gpus.layout, target.vendor):
        return state.layout_text(gpus.layout)
    offered = listing(f"{number} {resource}" for resource, number in gpus.resources.items())
    if gpus.has_only_a_count:
        return f"unknown layout ({offered})"
    has_more_devices = target.pool and sum(gpus.devices.values()) > target.pool.gpus
    if gpus.is_divided or has_more_devices:
        return gpus.shape or offered or "unknown"
    return "whole GPUs"


def restarts(
    edit: OperatorEdit,
    members: Callable[[Sequence[str]], Members | None],
    *,
    of_driver: Iterable[str] = (),
    of_mps: Iterable[str] = (),
    of_strategy: Iterable[str] = (),
) -> Iterator[Change]:
    """Yield what an edit of an operator's object does to all the vendor's nodes.

    The plan supplies the `members` that some nodes of the forecast stand for, and the details of each effect.
    """
    yield from by_hand.helm_upgrade(edit)
    is_bare_plugin = edit.ref.kind == DAEMON_SETS.kind
    pods = f"every {VENDOR_NAMES[edit.vendor.name]} {'device plugin' if is_bare_plugin else 'GPU operator'} pod"
    purpose = f"to tolerate {listing(map(str, edit.tolerated))}" if edit.tolerated else "as their tolerations change"
    restarts_driver = Operand.DRIVER in edit.restarted
    if edit.changes_tolerations and restarts_driver:
        summary = f"Restart {pods}, the driver included, {purpose}"
        yield Change(Kind.DISRUPTIVE, summary, tuple(of_driver), members(edit.nodes))
    elif edit.changes_tolerations:
        spared = "" if is_bare_plugin else " but the driver"
        yield Change(Kind.ATTENTION, f"Restart {pods}{spared}, {purpose}", (), members(edit.nodes))
    if edit.on_mps and Operand.MPS_DAEMON in edit.restarted and not restarts_driver:
        summary = f"Restart the MPS daemon, for the edit of {edit.ref}"
        yield Change(Kind.DISRUPTIVE, summary, tuple(of_mps), members(edit.on_mps))
    if edit.renames:
        old, new = edit.strategies
        summary = f"Change {edit.vendor.strategy_key}: {old} -> {new}, which renames the resources that pods ask for"
        yield Change(Kind.DISRUPTIVE, summary, tuple(of_strategy), members(edit.nodes))

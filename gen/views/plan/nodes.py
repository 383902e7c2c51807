"""The words for what happens to nodes and operators in a plan against git."""

from collections.abc import Iterator, Mapping, Sequence

from ...analysis.assumed import Move, Transition
from ...analysis.simulate import Drain, OperatorEdit
from ...analysis.state import Members, State
from ...core.desired import Pool, Rollout
from ...core.kube.patches import Delivery
from ...core.nodes import strategy
from ...core.rollout.states import State as NodeState
from ...core.vendors import VENDORS
from ...model.cluster import Cluster
from ...text.wording import capitalised, grouped, listing, pairs
from . import drains, pools, settings
from .changes import Change, Kind

_OF_MPS = ("The agent refuses this while MPS pods run.", "Nothing restarts if the operator has these settings already.")


def changes(transition: Transition) -> Iterator[Change]:
    before, after = transition.before, transition.after
    by_stand_in = grouped(transition.forecast.drains, lambda drain: drain.node.name)
    yield from _of_moves(transition, by_stand_in)
    staying = {move.new.name: name for name, move in transition.moves.items() if move.new and move.is_within_pool}
    for name in sorted({*before.pools, *after.pools}):
        drained_for = {drain.target.change for drain in by_stand_in.get(staying.get(name, ""), ())}
        yield from pools.changes(before, after, name, drained_for)
    for edit in transition.forecast.operator_edits:
        yield from _of_operator(transition, edit)
    yield from _stated_strategies(transition)


def _of_moves(transition: Transition, by_stand_in: Mapping[str, Sequence[Drain]]) -> Iterator[Change]:
    drained: set[str] = set()
    for name, move in transition.moves.items():
        status = transition.forecast.decision.nodes.get(name)
        if move.is_from_elsewhere and drained.issuperset(move.members.names):
            continue
        if stages := grouped(by_stand_in.get(name, ()), lambda drain: drain.stage):
            drained.update(move.members.names)
            yield from (_drain(transition, move, stage) for stage in stages.values())
        elif status and status.reason and status.state is NodeState.BLOCKED:
            summary = f"The agent will not touch {_subject(move)}"
            # It stays disruptive, as a node that is not as assumed may well be drained.
            kind = Kind.DISRUPTIVE if status.target and status.target.change else Kind.ATTENTION
            yield Change(kind, summary, (f"On each node, {status.reason}",), move.members)
        elif move.is_certain:
            yield from _without_drain(move, transition.before)


def _drain(transition: Transition, move: Move, stage: Sequence[Drain]) -> Change:
    first = stage[0]
    cause = drains.cause(first, transition.before, transition.after)
    brakes = drains.brakes(transition.cluster, stage, move.members.number)
    details = (*_drain_details(move, first, transition.before), *brakes, _busy_nodes(first.settings))
    return drains.change(transition.forecast, _subject(move), cause, stage, move.members, details)


def _subject(move: Move) -> str:
    if move.old and move.new:
        if not (move.is_certain or move.is_from_elsewhere):
            means = "a selector" if move.old.selector or move.new.selector else "their MachineSet"
            return f"any nodes that pass from pool {move.old.name} to pool {move.new.name} by {means}"
        if move.is_within_pool:
            return f"pool {move.new.name}"
        return f"nodes that move from pool {move.old.name} to {move.new.name}"
    pool = move.new or move.old
    assert pool
    return f"nodes that {'join' if move.new else 'leave'} pool {pool.name}"


def _drain_details(move: Move, drain: Drain, before: State) -> Iterator[str]:
    old, new, change = move.old, move.new, drain.target.change
    if change.evicting:
        yield "NoExecute stops every pod that does not tolerate it, with or without a GPU."
    if change.switched:
        yield "The operator starts or stops its pods for such a label. A node where it changes nothing is not drained."
    yield from _taint_details(move)
    if not change.repartitions:
        return
    if drain.target.repartition_taint:
        yield "AMD's taint stops pods without GPUs too, so they must leave as well."
    if not old:
        yield "This assumes whole GPUs. A node that already has the layout, or one of configAliases, is not drained."
    elif not new:
        yield "This assumes whole GPUs before gpugen. The agent refuses if a node had this layout then."
    elif _has_unknown_layout(old, before) and old.devices == new.devices:
        yield f"If {old.layout} is the same layout, list it under configAliases to avoid the drain."


def _busy_nodes(rollout: Rollout) -> str:
    """Return a sentence on what happens to the pods in the way of a drain."""
    if not rollout.evicts:
        return f"A busy node is cordoned and gets {settings.duration(int(rollout.timeout))} for its pods to finish."
    if rollout.wait_for:
        return f"Pods on busy nodes are evicted, but those with {','.join(pairs(rollout.wait_for))} are waited for."
    return "Pods on busy nodes are evicted."


def _has_unknown_layout(pool: Pool, state: State) -> bool:
    """Return whether the overlay names a layout that is neither a stock one nor one of its inventory."""
    name = pool.divided_layout
    return bool(name and state.layout_text(name) == name and not name.startswith("all-"))


def _without_drain(move: Move, before: State) -> Iterator[Change]:
    old, new, taints = move.old, move.new, tuple(_taint_details(move))
    if old and new:
        if old.name != new.name:
            yield Change(Kind.NODES, f"Move from pool {old.name} to {new.name}, without a drain", taints, move.members)
    elif new:
        is_divisible = new.vendor.layouts.label in new.labels
        caveat = ("This assumes whole GPUs. A node with divided GPUs is drained first.",) if is_divisible else ()
        yield Change(Kind.NODES, f"Join pool {new.name}", caveat + taints, move.members)
    elif old:
        kept = () if old.whole else (f"They are not drained, and keep their layout: {before.layout_text(old.layout)}.",)
        unshared = ("Sharing that gpugen set up ends.",) if old.sharing else ()
        offered = "Their GPUs stay on offer as long as the nodes run, so Capacity still counts them."
        yield Change(Kind.NODES, f"Leave pool {old.name}", (*kept, *unshared, offered, *taints), move.members)


def _taint_details(move: Move) -> Iterator[str]:
    """Yield a sentence on the taints that the nodes lose, and one on those that they gain."""
    old, new = ({taint for taint in pool.taints if taint.repels} if pool else set() for pool in (move.old, move.new))
    if old - new and not move.is_within_pool:
        lost = listing(map(str, sorted(old - new)))
        yield f"They lose taint {lost}, unless they had it before gpugen, so other pods may take their GPUs."
    if gained := [str(taint) for taint in sorted(new - old) if taint.evicts or not move.is_within_pool]:
        yield pools.DAEMON_SETS.format(listing(gained))


def _of_operator(transition: Transition, edit: OperatorEdit) -> Iterator[Change]:
    unready = transition.unready(edit) if edit.renames else []
    refusals = {(reason.code, reason.subject) for reason in transition.forecast.decision.refusals}
    is_refused = bool(unready) and ("StrategyUnsafe", edit.ref) in refusals
    of_strategy = list(_strategy_details(transition, edit))
    if unready and not is_refused:
        of_strategy.append(f"The agent first makes {_prepared(edit, unready)}, and then changes the strategy.")
    of_driver = _driver_details(transition.cluster, edit)
    yield from drains.restarts(edit, transition.members, of_driver=of_driver, of_mps=_OF_MPS, of_strategy=of_strategy)
    if is_refused:
        yield _too_early(edit, unready, transition.before)


def _driver_details(cluster: Cluster, edit: OperatorEdit) -> Iterator[str]:
    rollout = cluster.rollout
    if edit.delivery is Delivery.VALUES:
        yield "This happens when the Helm release is upgraded, whatever pods run, and even under a pause."
    elif edit.is_by_owner:
        yield f"This happens when the Application that owns the {edit.ref.kind} syncs."
    elif rollout.allow_driver_restart:
        yield "Running GPU pods may be stopped, as rollout.allowDriverRestart permits."
    else:
        yield "The agent refuses this while GPU pods run, unless you set rollout.allowDriverRestart."
    if rollout.windows and not edit.is_by_owner:
        yield f"It happens only {settings.open_times(rollout.windows)}."
    yield (
        "Nothing restarts if the operator has the toleration already. The driver does not if the host has its own, "
        "or NVIDIA's automatic upgrades are off."
    )


def _strategy_details(transition: Transition, edit: OperatorEdit) -> Iterator[str]:
    vendor, wanted = edit.vendor, edit.strategies[1]
    for new in transition.forecast.desired.pools_of(vendor):
        old = transition.before.pools.get(new.name)
        if old and old.resources.keys() != new.resources.keys():
            yield f"Pool {new.name}: {listing(old.resources) or 'nothing'} -> {listing(new.resources) or 'nothing'}"
            stated = transition.after.stated(new)
            if stated and "autoscale" in stated.source:
                yield "Its autoscaler goes on expecting the old resources, so give it new MachineSets."
    if not transition.before.strategy(vendor):
        yield f"Nothing changes if the cluster is set to {wanted} already."
    elif not transition.after.strategy(vendor):
        key = vendor.strategy_key
        yield f"This applies if gpugen set mixed. If the cluster had it before, write {key}: single."


def _too_early(edit: OperatorEdit, unready: Sequence[Pool], before: State) -> Change:
    """Return the change for a strategy that would come before the agent could prepare these pools for it."""
    key = edit.vendor.strategy_key
    cause = "nodes that would offer no GPUs under it leave their pool"
    if edit.is_by_owner:
        owner = "Helm" if edit.delivery is Delivery.VALUES else "another Application"
        cause = f"{owner} sets it in the {edit.ref.kind}"
    summary = f"Change {key} to {edit.strategies[1]} in a later merge, as {cause}"
    cure = f"First merge a change after which {_prepared(edit, unready)}."
    return Change(Kind.ATTENTION, summary, (cure,), Members.total([before.members(pool) for pool in unready]))


def _prepared(edit: OperatorEdit, unready: Sequence[Pool]) -> str:
    names = listing(f"pool {pool.name}" for pool in unready)
    return f"the nodes of {names} have {strategy.requirement(edit.strategies[1])}"


def _stated_strategies(transition: Transition) -> Iterator[Change]:
    """Yield a change where the inventory starts or stops stating the strategy that the cluster keeps."""
    changing = {edit.vendor for edit in transition.forecast.operator_edits if edit.renames}
    for vendor in VENDORS.values():
        old, new = transition.before.strategy(vendor), transition.after.strategy(vendor)
        phrase = settings.difference(vendor.strategy_key, old, new)
        if phrase and vendor not in changing:
            effect = "Whole GPUs keep their name." if "none" in (old, new) else f"The cluster stays at {old or new}."
            yield Change(Kind.OTHER, capitalised(phrase), (effect,))

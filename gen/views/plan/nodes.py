"""What happens to nodes in a plan against git. `simulate` finds the drains and restarts, on an assumed cluster."""

from collections.abc import Iterator, Sequence

from ...analysis import assumed, offers
from ...analysis.assumed import StandIn
from ...analysis.simulate import Drain, OperatorEdit
from ...core.desired import Pool, Rollout
from ...core.kube.patches import Delivery
from ...core.nodes import strategy
from ...core.rollout.states import State as NodeState
from ...core.vendors import VENDORS, is_mps
from ...model.capacity import Group, Shift, shifts
from ...text.wording import capitalised, listing, pairs
from . import drains, moves, pools, settings
from .changes import Change, Kind, Members, grouped
from .moves import Move
from .state import State

_OF_MPS = ("The agent refuses this while MPS pods run.", "Nothing restarts if the operator has these settings already.")


class Transition:
    """What the agent does to take a cluster from one state to another."""

    def __init__(self, before: State, after: State, departures: moves.Departures) -> None:
        assert after.cluster and after.desired
        self.before, self.after, self._cluster = before, after, after.cluster
        self.moves = {str(number): move for number, move in enumerate(moves.between(before, after, departures))}
        """By the name of the node that stands in for each."""
        stand_ins = {name: _stand_in(move, before) for name, move in self.moves.items()}
        self.forecast = assumed.forecast(after.cluster, before.desired, after.desired, stand_ins)
        self._drains = grouped(self.forecast.drains, lambda drain: drain.node.name)

    def changes(self) -> Iterator[Change]:
        yield from self._of_moves()
        staying = {move.new.name: name for name, move in self.moves.items() if move.new and move.is_within_pool}
        for name in sorted({*self.before.pools, *self.after.pools}):
            drained_for = {drain.stage: drain.target.change for drain in self._drains.get(staying.get(name, ""), ())}
            yield from pools.changes(self.before, self.after, name, drained_for.values())
        for edit in self.forecast.operator_edits:
            yield from self._of_operator(edit)
        yield from self._stated_strategies()

    def capacity(self) -> tuple[Shift, ...]:
        """Return how the pools' offer changes. Nodes that leave every pool go on counting."""
        old_pools = self.before.cluster.pools if self.before.cluster else ()
        return shifts([*map(Group.of, old_pools)], [*map(Group.of, self._cluster.pools), *self._left_behind()])

    def _left_behind(self) -> Iterator[Group]:
        """Yield the nodes that leave every pool, with what they are forecast to offer."""
        maybe_moved = {move.old for move in self.moves.values() if not move.is_certain}
        for name, (old, new, members, *_) in self.moves.items():
            if new or not old or old in maybe_moved:
                continue
            if members.number or members == self.before.members(old):  # how many a narrower selector drops is unknown
                node = self.forecast.after[name]
                yield offers.group(node, offers.devices(self._cluster, node, old), old.name, members.number)

    def _of_moves(self) -> Iterator[Change]:
        drained: set[str] = set()
        for name, move in self.moves.items():
            status = self.forecast.decision.nodes.get(name)
            if move.is_from_elsewhere and drained.issuperset(move.members.names):
                continue
            if stages := grouped(self._drains.get(name, ()), lambda drain: drain.stage):
                drained.update(move.members.names)
                yield from (self._drain(move, stage) for stage in stages.values())
            elif status and status.reason and status.state is NodeState.BLOCKED:
                summary = f"The agent will not touch {_subject(move)}"
                # It stays disruptive, as a node that is not as assumed may well be drained.
                kind = Kind.DISRUPTIVE if status.target and status.target.change else Kind.ATTENTION
                yield Change(kind, summary, (f"On each node, {status.reason}",), move.members)
            elif move.is_certain:
                yield from _without_drain(move, self.before)

    def _drain(self, move: Move, stage: Sequence[Drain]) -> Change:
        first = stage[0]
        cause = drains.cause(first, self.before, self.after)
        brakes = drains.brakes(self._cluster, stage, move.members.number)
        details = (*_drain_details(move, first, self.before), *brakes, _busy_nodes(first.settings))
        return drains.change(self.forecast, _subject(move), cause, stage, move.members, details)

    def _of_operator(self, edit: OperatorEdit) -> Iterator[Change]:
        if not any(pool.sharing for pool in self.before.pools.values()):  # an alias says that MPS may run already
            by_stand_in = self.forecast.pools.items()
            adopted = [name for name, pool in by_stand_in if pool and pool.aliases and is_mps(pool.sharing)]
            edit = edit._replace(on_mps=[*edit.on_mps, *adopted])
        unready = self._unready(edit) if edit.renames else []
        refusals = {(reason.code, reason.subject) for reason in self.forecast.decision.refusals}
        is_refused = bool(unready) and ("StrategyUnsafe", edit.ref) in refusals
        of_strategy = list(self._strategy_details(edit))
        if unready and not is_refused:
            of_strategy.append(f"The agent first makes {_prepared(edit, unready)}, and then changes the strategy.")
        yield from drains.restarts(
            edit, self._members, of_driver=self._driver_details(edit), of_mps=_OF_MPS, of_strategy=of_strategy
        )
        if is_refused:
            yield _too_early(edit, unready, self.before)

    def _members(self, stand_ins: Sequence[str]) -> Members | None:
        """Return the nodes that these stand-ins take the place of. Those of an uncertain move are in another too."""
        theirs = [self.moves[name] for name in stand_ins]
        return _total([move.members for move in theirs if move.is_certain])

    def _driver_details(self, edit: OperatorEdit) -> Iterator[str]:
        rollout = self._cluster.rollout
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

    def _strategy_details(self, edit: OperatorEdit) -> Iterator[str]:
        vendor, wanted = edit.vendor, edit.strategies[1]
        for new in self.forecast.desired.pools_of(vendor):
            old = self.before.pools.get(new.name)
            if old and old.resources.keys() != new.resources.keys():
                yield f"Pool {new.name}: {listing(old.resources) or 'nothing'} -> {listing(new.resources) or 'nothing'}"
                stated = self.after.stated(new)
                if stated and "autoscale" in stated.source:
                    yield "Its autoscaler goes on expecting the old resources, so give it new MachineSets."
        if not self.before.strategy(vendor):
            yield f"Nothing changes if the cluster is set to {wanted} already."
        elif not self.after.strategy(vendor):
            key = vendor.strategy_key
            yield f"This applies if gpugen set mixed. If the cluster had it before, write {key}: single."

    def _unready(self, edit: OperatorEdit) -> list[Pool]:
        """Return the earlier pools with nodes that would offer no GPUs under the new strategy."""
        nodes = [self.forecast.before[name] for name in edit.nodes]
        unsuited = [node for node in nodes if not strategy.suits_node(edit.strategies[1], node, edit.vendor)]
        theirs = {self.moves[node.name].old for node in unsuited}
        return [pool for pool in self.before.pools.values() if pool in theirs]

    def _stated_strategies(self) -> Iterator[Change]:
        """Yield a change where the inventory starts or stops stating the strategy that the cluster keeps."""
        changing = {edit.vendor for edit in self.forecast.operator_edits if edit.renames}
        for vendor in (vendor for vendor in VENDORS.values() if vendor not in changing):
            old, new = self.before.strategy(vendor), self.after.strategy(vendor)
            if phrase := settings.difference(vendor.strategy_key, old, new):
                effect = (
                    "Whole GPUs keep their name." if "none" in (old, new) else f"The cluster stays at {old or new}."
                )
                yield Change(Kind.OTHER, capitalised(phrase), (effect,))


def _stand_in(move: Move, before: State) -> StandIn:
    stated = before.stated(move.old)
    has_foreign_mps = bool(stated and stated.describe_only and stated.sharing and stated.sharing.is_mps)
    return StandIn(move.old, move.new, move.members.number or 1, has_foreign_mps)


def _too_early(edit: OperatorEdit, unready: Sequence[Pool], before: State) -> Change:
    """Return the change for a strategy that would come before the agent could prepare these pools for it."""
    key = edit.vendor.strategy_key
    cause = "nodes that would offer no GPUs under it leave their pool"
    if edit.is_by_owner:
        owner = "Helm" if edit.delivery is Delivery.VALUES else "another Application"
        cause = f"{owner} sets it in the {edit.ref.kind}"
    summary = f"Change {key} to {edit.strategies[1]} in a later merge, as {cause}"
    cure = f"First merge a change after which {_prepared(edit, unready)}."
    return Change(Kind.ATTENTION, summary, (cure,), _total([before.members(pool) for pool in unready]))


def _prepared(edit: OperatorEdit, unready: Sequence[Pool]) -> str:
    names = listing(f"pool {pool.name}" for pool in unready)
    return f"the nodes of {names} have {strategy.requirement(edit.strategies[1])}"


def _total(groups: Sequence[Members]) -> Members | None:
    numbers = [group.number for group in groups]
    names = tuple(name for group in groups for name in group.names)
    return Members(names, None if None in numbers else sum(filter(None, numbers))) if groups else None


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

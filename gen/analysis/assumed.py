"""Forecasts a change without reading a cluster, on one where the agent is assumed to have finished an earlier commit.

Its operators are installed with their defaults and run the driver. No pod runs. A node that was in no pool has whole
GPUs. One stand-in node takes the place of each `Move`: all nodes with the same pool before, and the same pool after.
"""

import itertools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import NamedTuple

from ..core.desired import Desired, Pool
from ..core.kube import drivers, names
from ..core.kube.documents import Json, Ref, dig, put
from ..core.kube.nodes import Node
from ..core.kube.patches import Delivery, Field, Patch
from ..core.nodes import ownership, strategy
from ..core.snapshot import Snapshot
from ..core.vendors import AMD, NVIDIA, Vendor, is_mps
from ..core.vendors.nvidia import DAEMON_SETS, MIG_CAPABLE, as_policy
from ..core.vendors.switches import Operator
from ..model.capacity import Group, Shift, shifts
from ..text.wording import grouped
from . import offers
from .simulate import Forecast, OperatorEdit, simulate, without_windows
from .state import Members, State

FOREIGN_MPS = "mps-of-others"
"""Stands for the name of an MPS config that someone else has written."""
_ANY_TIME = datetime(2000, 1, 1, tzinfo=UTC)
"""Nothing on the assumed cluster depends on the time."""
Departures = Mapping[str, Sequence[Pool]]
"""By node name: the pools, in any inventory, that lose a node of that name in this plan."""


class Move(NamedTuple):
    """Nodes with the same pool before, and the same pool after. The two may be one pool."""

    old: Pool | None
    new: Pool | None
    members: Members
    is_certain: bool = True
    """False where it depends on labels that only the cluster knows."""
    is_from_elsewhere: bool = False
    """The old pool is another inventory's. Two clusters may each have a node of one name, so that is never certain."""

    @property
    def is_within_pool(self) -> bool:
        return bool(self.old and self.new and self.old.name == self.new.name)


class Transition:
    """What the agent does to take a cluster from one state to another."""

    def __init__(self, before: State, after: State, departures: Departures) -> None:
        assert after.cluster and after.desired
        self.before, self.after, self.cluster = before, after, after.cluster
        self.moves = {str(number): move for number, move in enumerate(_moves(before, after, departures))}
        """By the name of the node that stands in for each."""
        self.forecast = self._simulate(before.desired, after.desired)
        if not any(pool.sharing for pool in before.pools.values()):  # an alias says that MPS may run already
            pools = self.forecast.pools
            adopted = [name for name, pool in pools.items() if pool and pool.aliases and is_mps(pool.sharing)]
            for edit in self.forecast.operator_edits:
                edit.on_mps.extend(adopted)

    def _simulate(self, before: Desired | None, after: Desired) -> Forecast:
        nodes = {name: _node(name, move, self.before) for name, move in self.moves.items()}
        objects = _objects(before, after, nodes)
        pools = []
        for pool in after.pools:
            members = [name for name, move in self.moves.items() if move.new is pool]
            pools.append(replace(pool, nodes=members, selector={}, machine_sets=(), out_of_service=frozenset()))
        patches = {ref: _patch(vendor, before, after, objects[ref]) for vendor, ref in after.operators.items()}
        desired = without_windows(replace(after, pools=pools, patches=patches))
        counts = {name: move.members.number or 1 for name, move in self.moves.items()}
        return simulate(self.cluster, desired, Snapshot(nodes=nodes, objects=objects), _ANY_TIME, counts)

    def members(self, stand_ins: Sequence[str]) -> Members | None:
        """Return the nodes that these stand-ins take the place of. Those of an uncertain move are in another too."""
        theirs = [self.moves[name] for name in stand_ins]
        return Members.total([move.members for move in theirs if move.is_certain])

    def unready(self, edit: OperatorEdit) -> list[Pool]:
        """Return the earlier pools with nodes that would offer no GPUs under the new strategy."""
        nodes = [self.forecast.before[name] for name in edit.nodes]
        unsuited = [node for node in nodes if not strategy.suits_node(edit.strategies[1], node, edit.vendor)]
        theirs = {self.moves[node.name].old for node in unsuited}
        return [pool for pool in self.before.pools.values() if pool in theirs]

    def capacity(self) -> tuple[Shift, ...]:
        """Return how the pools' offer changes. Nodes that leave every pool go on counting."""
        old_pools = self.before.cluster.pools if self.before.cluster else ()
        return shifts([*map(Group.of, old_pools)], [*map(Group.of, self.cluster.pools), *self._left_behind()])

    def _left_behind(self) -> Iterator[Group]:
        """Yield the nodes that leave every pool, with what they are forecast to offer."""
        maybe_moved = {move.old for move in self.moves.values() if not move.is_certain}
        for name, move in self.moves.items():
            old, members = move.old, move.members
            if move.new or not old or old in maybe_moved:
                continue
            if members.number or members == self.before.members(old):  # how many a narrower selector drops is unknown
                node = self.forecast.after[name]
                yield offers.group(node, offers.devices(self.cluster, node, old), old.name, members.number)


# Which nodes move between pools


def _moves(before: State, after: State, departures: Departures) -> list[Move]:
    """Return the nodes grouped by their pool before and after, with the moves that only a cluster could rule out."""
    moves = [*_of_listed_nodes(before, after), *_of_selected_nodes(before, after), *_of_sets(before, after)]
    moves = _with_restated_pools(before, after, moves)
    leaving = [(move.old, move.members) for move in moves if move.old and not move.new]
    joining = [(move.new, move.members) for move in moves if move.new and not move.old]
    certain = {(move.old, move.new) for move in moves}
    for (old, left), (new, joined) in itertools.product(leaving, joining):
        if (old, new) not in certain and _may_share_nodes(old, new):
            members = next((each for each in (left, joined) if each.names), Members())
            moves.append(Move(old, new, members, is_certain=False))
    return [*moves, *_from_elsewhere(before, after, departures)]


def renames(before: Mapping[str, State], after: Mapping[str, State]) -> dict[str, str]:
    """Return the earlier name of each renamed inventory.

    A new inventory is a renamed one if it has nodes of exactly one deleted inventory, and no other new one has.
    """
    deleted = [name for name in before if name not in after]
    added = [name for name in after if not before[name].files]
    pairs = [(new, old) for new, old in itertools.product(added, deleted) if _share_nodes(before[old], after[new])]
    matches = Counter(itertools.chain.from_iterable(pairs))
    return {new: old for new, old in pairs if matches[new] == matches[old] == 1}


def departures(before: Mapping[str, State], after: Mapping[str, State]) -> Departures:
    """Return the pools that nodes leave along with their inventory. Each is named for its cluster."""
    found: dict[str, list[Pool]] = {}
    for cluster, state in before.items():
        staying = after.get(cluster, State()).listed_nodes
        for pool in state.pools.values():
            named = replace(pool, name=f"{pool.name} of {cluster}")
            for node in (node for node in pool.nodes if node not in staying):
                found.setdefault(node, []).append(named)
    return found


def _share_nodes(before: State, after: State) -> bool:
    for move in _moves(before, after, {}):
        if move.old and move.new and move.old.gpu == move.new.gpu and (move.is_certain or move.is_within_pool):
            return True
    return False


def is_restated(old: Pool, new: Pool) -> bool:
    """Return whether a pool only says in another way who its nodes are, so that they are taken to stay the same.

    It does so between a selector and MachineSets, and where the agent comes or goes, which sets the pool's label.
    """
    if old.gpu != new.gpu or old.selector == new.selector:
        return False
    changes_level = (names.POOL_LABEL in old.labels) != (names.POOL_LABEL in new.labels)
    return changes_level or bool((old.selector and new.machine_sets) or (old.machine_sets and new.selector))


def _with_restated_pools(before: State, after: State, moves: list[Move]) -> list[Move]:
    for old in before.pools.values():
        new = after.pools.get(old.name)
        if new and is_restated(old, new):
            moves = [move for move in moves if (move.old, move.new) not in ((old, None), (None, new), (old, new))]
            moves.append(Move(old, new, after.members(new)))
    return moves


def _of_listed_nodes(before: State, after: State) -> Iterator[Move]:
    old, new = before.listed_nodes, after.listed_nodes
    untouched = {node for pool in after.pools.values() for node in pool.out_of_service}
    in_service = (node for node in {**new, **old} if node not in untouched)
    by_pools = grouped(in_service, lambda node: (old.get(node), new.get(node)))
    return (Move(*pools, Members.named(nodes)) for pools, nodes in by_pools.items())


def _from_elsewhere(before: State, after: State, departures: Departures) -> Iterator[Move]:
    """Yield the moves of joining nodes whose names leave another inventory."""
    by_pools: dict[tuple[Pool, Pool], list[str]] = {}
    for node, new in after.listed_nodes.items():
        if node in before.listed_nodes or node in new.out_of_service:
            continue
        for old in departures.get(node, ()):
            if old.gpu == new.gpu:
                by_pools.setdefault((old, new), []).append(node)
    for pools, nodes in by_pools.items():
        yield Move(*pools, Members.named(nodes), is_certain=False, is_from_elsewhere=True)


def _of_selected_nodes(before: State, after: State) -> Iterator[Move]:
    olds, news = ([pool for pool in side.pools.values() if pool.selector] for side in (before, after))
    for new in news:
        if not any(_covers(old, new) for old in olds):
            is_wider = any(_covers(new, old) for old in olds)
            yield Move(None, new, Members() if is_wider else after.members(new))
    for old in olds:
        for new in news:
            if _covers(old, new):
                yield Move(old, new, after.members(new))
            elif _covers(new, old):
                yield Move(old, new, before.members(old))
        if not any(_covers(new, old) for new in news):
            is_narrower = any(_covers(old, new) for new in news)
            yield Move(old, None, Members() if is_narrower else before.members(old))


def _of_sets(before: State, after: State) -> Iterator[Move]:
    old, new = ({name: pool for pool in side.pools.values() for name in pool.machine_sets} for side in (before, after))
    for pools, sets in grouped(new | old, lambda name: (old.get(name), new.get(name))).items():
        sides = ((after, pools[1]), (before, pools[0]))
        whole = (side.members(pool) for side, pool in sides if pool and len(pool.machine_sets) == len(sets))
        yield Move(*pools, next(whole, Members()))


def _covers(wide: Pool, narrow: Pool) -> bool:
    """Return whether one selector picks every node that the other does."""
    return wide.selector.items() <= narrow.selector.items()


def _may_share_nodes(old: Pool, new: Pool) -> bool:
    """Return whether a node that seems to leave one pool could be a node that seems to join the other."""
    contradict = any(new.selector.get(key, value) != value for key, value in old.selector.items())
    is_unknown = old.selector or new.selector or old.is_listed != new.is_listed
    return bool(is_unknown) and old.gpu == new.gpu and not contradict


# The assumed cluster


def _objects(before: Desired | None, after: Desired, nodes: Mapping[str, Node]) -> dict[Ref, Json | None]:
    """Return the agent's state, and the operators' objects and config files."""
    objects: dict[Ref, Json | None] = {after.state: {"metadata": {"name": after.state.name}}}
    for vendor, ref in after.operators.items():
        objects[ref] = _operator(vendor, before, after, nodes)
        for file in vendor.files:
            config_map: Json = {"metadata": {"name": file.config_map}}
            if document := before and before.documents.get(f"configs.{file.name}.json"):
                file.format.write(config_map, file.format.wanted(document), document)
            objects[Ref.config_map(file.config_map, after.namespaces[vendor])] = config_map
    if any(pool.driver for desired in filter(None, (before, after)) for pool in desired.pools):
        put(objects[after.operators[NVIDIA]] or {}, ("spec", "driver", "useNvidiaDriverCRD"), True)
    return objects


def _patch(vendor: Vendor, before: Desired | None, after: Desired, operator: Json | None) -> Patch:
    """Return the operator's patch, with the fields that its owner puts back once gpugen no longer states them."""
    patch = after.operator_patch(vendor)
    fields = list(patch.fields)
    if patch.is_by_owner and strategy.unstated(after, vendor, operator):
        fields.append(Field(vendor.strategy_field, "single"))
    if before and patch.delivery is Delivery.VALUES:
        for field in before.operator_patch(vendor).fields:
            if field.how == "tolerate" and patch.value(field.path) is None:  # the chart's list applies again
                fields.append(field._replace(value=field.value | {"kept": field.value["builtIn"], "taints": []}))
    return patch._replace(fields=fields)


def _operator(vendor: Vendor, before: Desired | None, after: Desired, nodes: Mapping[str, Node]) -> Json:
    """Return the operator's object with the earlier patch, and with the agent as the writer of its strategy."""
    ref, written = after.operators[vendor], Json()
    put(written, tuple(f"f:{key}" for key in vendor.strategy_field), {})
    driver = {"enable": True} if vendor is AMD else {"upgradePolicy": {"autoUpgrade": True}}
    operator: Json = {
        "metadata": {"name": ref.name, "managedFields": [{"manager": names.FIELD_MANAGER, "fieldsV1": written}]},
        "spec": {"driver": driver},
    }
    if ref.kind == DAEMON_SETS.kind:
        operator = as_policy(operator)
    put(operator, vendor.strategy_field, "single")
    # AMD's operator has no file of its own, so a node from another inventory can have its layout only from gpugen's.
    if vendor is AMD and any(AMD.layouts.label in node.labels for node in nodes.values()):
        put(operator, AMD.layouts.reference, AMD.layouts.config_map)
    if before:
        patch = before.operator_patch(vendor)
        operator = patch.delivered(operator) if patch.is_by_owner else patch.applied(operator, {})
    for field in after.operator_patch(vendor).fields:
        if field.listed and not dig(operator, *field.path):  # `helm.tolerations` says what the release has
            put(operator, field.path, field.value["kept"] or None)
    return operator


def _node(name: str, move: Move, before: State) -> Node:
    """Return a node that is set up for its old pool. Where the pools differ in hardware, the new one is right."""
    old, new = move.old, move.new
    hardware = new or old
    assert hardware
    is_divisible = bool(hardware.layout or hardware.shape or not hardware.whole or (old and old.shape))
    if hardware.vendor is AMD:
        labels = {"feature.node.kubernetes.io/amd-gpu": "true"}
        labels |= {names.AMD_MODE_LABEL: "spx_nps1"} if is_divisible else {}
    else:
        labels = {MIG_CAPABLE: str(is_divisible).lower()}
    # A label that is to be taken off is assumed to be there, with a value that the operator acts on.
    known = (*old.labels, *old.removed_labels) if old else ()
    removed = [key for key in new.removed_labels if key not in known] if new else []
    labels |= dict.fromkeys(filter(Operator(hardware.vendor).acts_on, removed), "false")
    stated = before.stated(old)
    if stated and stated.describe_only and stated.sharing and stated.sharing.is_mps:
        labels[names.SHARING_LABEL] = FOREIGN_MPS
    if old and old.driver:
        labels[drivers.VERSION_LABEL] = old.driver.version
    node = Node(name=name, labels=labels)
    return offers.set_up(ownership.marked(node, old.labels, old.taints) if old else node, _as_before(hardware, old))


def _as_before(hardware: Pool, old: Pool | None) -> Pool:
    """Return a pool with this hardware, on which each GPU is divided and shared as in the old pool, or else whole."""
    if not old or old.vendor is not hardware.vendor:
        whole = {f"{hardware.vendor}.com/gpu": hardware.gpus}
        return replace(hardware, devices=whole, resources=whole, shape=None)
    devices = {name: count * hardware.gpus // old.gpus for name, count in old.devices.items()}
    resources = {name: count * hardware.gpus // old.gpus for name, count in old.resources.items()}
    return replace(hardware, devices=devices, resources=resources, shape=old.shape)

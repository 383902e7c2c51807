"""What one node should carry, and whether getting there needs a drain."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..desired import Pool
from ..kube import drivers, names
from ..kube.nodes import Node
from ..kube.records import Aspect, Change, Step
from ..kube.taints import Taint
from ..vendors import AMD, CONFIG_FILES, DRIVERS, NVIDIA, SHARING, VENDORS, ConfigFile, Vendor, switches
from ..vendors.switches import Operator
from . import evidence, ownership
from .configs import Configs

_WAITING_LABELS = {names.POOL_LABEL, drivers.LABEL, *(file.label for file in CONFIG_FILES)}
"""With the switches, the labels that a node which needs a drain gets or loses only once it is empty."""


class Target(NamedTuple):
    """The labels and taints that a node should have from the agent. Any other that the agent has set is undone."""

    pool: Pool | None
    """None for a node that is in no pool."""
    vendor: Vendor
    labels: Mapping[str, str]
    taints: Sequence[Taint]
    change: Change
    """What the node has to be drained for. It is false if the edit harms no pod."""
    governed_by: Pool | None
    """The pool whose `rollout` settings apply. It differs from `pool` only while the node has to end MPS first."""
    removed_labels: Sequence[str] = ()
    removed_taints: Sequence[str] = ()
    """What is taken off whoever set it: the pool's `remove`, and the label of a driver that is no longer wanted."""
    switch_labels: frozenset[str] = frozenset()
    """Those of the labels to be set, undone or removed that an operator acts on."""

    def applied_to(self, node: Node) -> Node:
        """Return the node as it is once it has the whole target. It is then no longer deferred."""
        node = ownership.marked(node, self.labels, self.taints)
        node = ownership.released(node, self.labels, self.taints)
        node = ownership.without(node, self.removed_labels, self.removed_taints)
        is_deferred = node.progress and not node.rollout
        return replace(node, progress=None) if is_deferred else node

    def is_met_by_template(self, node: Node) -> bool:
        """Return whether the node needs nothing but what its template gave it. It and its Machine then get no edit."""
        if not node.from_template:
            return False
        return replace(self.applied_to(node), owned=node.owned, from_template=node.from_template) == node

    def new_taints(self, node: Node) -> list[Taint]:
        """Return the taints that the node lacks, and that pods will have to tolerate."""
        return [taint for taint in self.taints if taint.repels and taint not in node.taints]

    def new_name(self, node: Node, file: ConfigFile) -> str | None:
        """Return the config of this file that the node is to name, unless it does already."""
        name = self.labels.get(file.label)
        return None if name == node.labels.get(file.label) else name

    @property
    def driver(self) -> str | None:
        """The version that its pool asks for, if any."""
        return self.pool.driver.version if self.pool and self.pool.driver else None

    @property
    def repartition_taint(self) -> Taint | None:
        return self.vendor.repartition_taint if self.change.repartitions else None

    # Parts of the target, for a node that cannot have it all at once

    def harmless_part(self, node: Node, *, loses_taints: bool = False) -> Target:
        """Return what can be added while the node waits for its drain.

        One that changes pools gets no taint yet, unless it loses its old ones now and would be open to any pod.
        """
        labels = {key: value for key, value in self.labels.items() if not self._waits(key)}
        is_member = self.pool and node.labels.get(names.POOL_LABEL) == self.pool.name
        keeps_driver = self.change.driver is None  # a driver that is leaving need not tolerate them
        may_taint = keeps_driver and (is_member or loses_taints)
        taints = [taint for taint in self.taints if may_taint and not taint.evicts]
        return Target(self.pool, self.vendor, labels, taints, Change(), self.governed_by)

    def without_plain_labels(self, node: Node) -> Node:
        """Return the node without the labels that it can lose while it waits for its drain."""
        kept = {*self.labels, *filter(self._waits, node.owned.labels)}
        removed = [key for key in self.removed_labels if not self._waits(key)]
        return ownership.without(ownership.released(node, kept, node.taints), removed, ())

    def with_driver(self, node: Node) -> Node:
        """Return the node with the target's label for the driver, or without one, and with nothing else changed."""
        if drivers.LABEL in self.labels:
            return ownership.marked(node, {drivers.LABEL: self.labels[drivers.LABEL]}, ())
        return ownership.without(node, [drivers.LABEL], ())

    def postponing(self, node: Node, taints: Collection[Taint]) -> Target:
        """Return the target without these new taints. Where one would replace a taint of the agent's, that stays."""
        replaced = {taint.identity for taint in taints} & node.owned.taints.keys()
        earlier = [taint for taint in node.taints if taint.identity in replaced]
        due = [taint for taint in self.taints if taint not in taints]
        evicting = tuple(taint for taint in self.change.evicting if taint not in taints)
        return self._replace(taints=due + earlier, change=self.change._replace(evicting=evicting))

    def _waits(self, label: str) -> bool:
        return label in _WAITING_LABELS or label in self.switch_labels


def target_of(
    node: Node, pool: Pool | None, configs: Mapping[ConfigFile, Configs], operators: Mapping[Vendor, Operator]
) -> Target:
    """Return what the node should carry in this pool, or in none, and what it must be drained for."""
    if pool:
        target = _in_pool(node, pool, configs[pool.vendor.layouts], configs[SHARING])
    else:
        target = _outside_pools(node, _vendor_outside_pools(node, operators[AMD]), configs[SHARING])
    operator = operators[target.vendor]
    edited = (*target.labels, *node.owned.labels, *target.removed_labels)
    target = target._replace(switch_labels=frozenset(filter(operator.acts_on, edited)))
    if _loses_driver(node, target):
        target = target._replace(removed_labels=[*target.removed_labels, drivers.LABEL])
    return target._replace(change=_change(node, target, operator, configs[SHARING]))


def _loses_driver(node: Node, target: Target) -> bool:
    """Return whether gpugen's driver gives way to the operator's own.

    A node that no pool sets up keeps it, unless it has failed to load.
    """
    if drivers.LABEL not in node.labels or drivers.LABEL in target.labels:
        return False
    if target.pool and not target.pool.describe_only:
        return True
    return _is_given_up(node, Aspect.DRIVER)


def _is_given_up(node: Node, aspect: Aspect) -> bool:
    """Return whether the aspect has been written to the node, and its rollout no longer waits for it to take effect."""
    record = node.rollout
    return bool(record and aspect in record.applied and record.step not in (Step.APPLY, Step.VERIFY))


def _naming(vendor: Vendor, layout: str | None, sharing: str | None) -> dict[str, str]:
    """Return the labels that name these configs."""
    return {file.label: name for file, name in ((vendor.layouts, layout), (SHARING, sharing)) if name}


# A node in a pool


def _in_pool(node: Node, pool: Pool, layouts: Configs, shared: Configs) -> Target:
    if pool.describe_only:  # what the agent has set stays, as undoing it would change the GPUs
        layout, sharing = _set_by_agent(node, pool.vendor.layouts), _set_by_agent(node, SHARING)
    else:
        layout, sharing = _member_layout(node, pool, layouts), _member_sharing(node, pool, shared)
    labels = {**_accelerator(node, pool), **pool.labels, **_naming(pool.vendor, layout, sharing)}
    return Target(pool, pool.vendor, labels, pool.taints, Change(), pool, pool.removed_labels, pool.removed_taints)


def _accelerator(node: Node, pool: Pool) -> dict[str, str]:
    """Keep the autoscaler's label that the node got from its template, while the autoscaler can see the pool's GPUs."""
    written = node.owned.labels.get(names.ACCELERATOR_LABEL)
    is_seen = pool.machine_sets and pool.resources.keys() & {names.NVIDIA_GPU, names.AMD_GPU}
    if written and is_seen and node.labels.get(names.ACCELERATOR_LABEL) in (None, written.value):
        return {names.ACCELERATOR_LABEL: written.value}
    return {}


def _set_by_agent(node: Node, file: ConfigFile) -> str | None:
    """Return the config that the node names, if the agent has given it that name."""
    written = node.owned.labels.get(file.label)
    return written.value if written and written.value == node.labels.get(file.label) else None


def _member_layout(node: Node, pool: Pool, layouts: Configs) -> str | None:
    """Return the layout that a pool's node should name.

    An AMD pool without `partition` names one only to make a divided node whole, and only through gpugen's file.
    """
    if layouts.file.label in pool.labels:
        return pool.layout
    is_named = layouts.is_in_use and (pool.vendor.read(node).layout or evidence.shows_division(node, pool))
    return pool.layout if is_named else None


def _member_sharing(node: Node, pool: Pool, shared: Configs) -> str | None:
    """Return the pool's sharing config, or `unshared` where taking the label off would not end the sharing."""
    if pool.sharing or not pool.vendor.sharing or not shared.is_in_use:
        return pool.sharing
    name, written = node.labels.get(SHARING.label), node.owned.labels.get(SHARING.label)
    left_behind = written.before if written and name in (None, written.value) else name
    return names.UNSHARED if left_behind or shared.default else None


# A node in no pool


def _outside_pools(node: Node, vendor: Vendor, shared: Configs) -> Target:
    """Return a target that undoes the agent's edits. The node keeps its layout, unless repartitioning it has failed."""
    layout = sharing = None
    if node.rollout and node.is_repartitioning:
        has_failed = _is_given_up(node, Aspect.LAYOUT) or vendor.read(node).verdict == "failed"
        layout = node.rollout.previous if has_failed else None
    written = node.owned.labels.get(SHARING.label)
    if written and written.before and shared.is_in_use and not shared.will_have(written.before):
        sharing = written.value  # its earlier config is in no file now, so the device plugin would exit
    return Target(None, vendor, _naming(vendor, layout, sharing), (), Change(), governed_by=None)


def _vendor_outside_pools(node: Node, amd: Operator) -> Vendor:
    """Return the vendor of a node in no pool, as far as it matters for undoing the agent's edits."""
    if node.rollout:
        return VENDORS.get(node.rollout.vendor, NVIDIA)
    if any(map(amd.acts_on, node.owned.labels)) and not NVIDIA.read(node).resources:
        return AMD
    return AMD if evidence.shows_gpus(node, AMD) and not evidence.shows_gpus(node, NVIDIA) else NVIDIA


# What needs a drain


def _change(node: Node, target: Target, operator: Operator, shared: Configs) -> Change:
    """Return what the node has to be drained for. Undoing an edit counts too, as it may bring back a user's value."""
    after, retried = target.applied_to(node), _layout_to_retry(node, target)
    if after.labels == node.labels and after.taints == node.taints:
        return Change(layout=retried)
    layout = target.new_name(node, target.vendor.layouts)
    has_layout = layout and target.pool and evidence.has_layout(node, target.pool)
    change = Change(
        layout=None if has_layout else layout or retried,
        mps=_new_mps(node, after, target.pool, shared),
        evicting=tuple(sorted(taint for taint in after.taints if taint.evicts and taint not in node.taints)),
        driver=_new_driver(node, after, target, operator),
    )
    if not target.switch_labels:  # reading the switches goes through all of a node's labels
        return change
    switched = switches.changed(operator.switches(node.labels), operator.switches(after.labels))
    if change.driver is not None:  # that is the cause of its new NVIDIADriver
        switched = tuple((key, value) for key, value in switched if key != DRIVERS.kind)
    return change._replace(switched=switched)


def _layout_to_retry(node: Node, target: Target) -> str | None:
    """Return the layout that the operator has failed at, if the node is back from repair or is drained anyway."""
    record = node.rollout
    if not (record and node.is_repartitioning and (record.change or record.step is Step.DRAIN)):
        return None
    is_stuck = target.vendor.read(node).verdict in ("failed", "pending")
    return target.labels.get(target.vendor.layouts.label) if is_stuck else None


def _new_driver(node: Node, after: Node, target: Target, operator: Operator) -> str | None:
    """Return the version that the edit installs, an empty one for the operator's own, or None if the driver stays."""
    if node.labels.get(drivers.LABEL) == after.labels.get(drivers.LABEL):
        return None
    return target.driver or (None if operator.ignores_driver_objects else "")


def _new_mps(node: Node, after: Node, pool: Pool | None, shared: Configs) -> str | None:
    """Return the MPS config that the edit starts, an empty name if it ends MPS, or None if it does neither."""
    old, new = (each.labels.get(SHARING.label) or shared.default for each in (node, after))
    if old == new:
        return None
    may_run_mps = shared.may_run_mps(node)
    if not (new and shared.starts_mps(new)):
        return "" if may_run_mps else None
    is_renamed = pool and old in pool.aliases and new == pool.sharing and NVIDIA.read(node).resources == pool.resources
    return None if may_run_mps and is_renamed else new

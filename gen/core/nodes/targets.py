"""What one node should carry, and whether getting there needs a drain."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..desired import Pool
from ..kube import drivers, names
from ..kube.disruption import Aspect, Change
from ..kube.nodes import Node
from ..kube.records import Step
from ..kube.taints import Taint
from ..vendors import AMD, CONFIG_FILES, NVIDIA, SHARING, VENDORS, ConfigFile, Vendor
from ..vendors.switches import Operator
from . import aspects, evidence, ownership
from .configs import Configs


class Target(NamedTuple):
    pool: Pool | None
    """None for a node that is in no pool, on which the agent undoes its edits."""
    vendor: Vendor
    labels: Mapping[str, str]
    taints: Sequence[Taint]
    change: Change
    governed_by: Pool | None
    """The pool whose `rollout` settings apply. It differs from `pool` only while the node has to end MPS first."""
    switch_labels: frozenset[str] = frozenset()
    """Those of the labels to be set, undone or removed that an operator acts on."""
    drops_driver: bool = False
    """Whether a driver that gpugen has set is to give way to the operator's own."""

    @property
    def driver(self) -> str | None:
        """The version that its pool asks for, if any."""
        return self.pool.driver.version if self.pool and self.pool.driver else None

    @property
    def repartition_taint(self) -> Taint | None:
        return self.vendor.repartition_taint if self.change.repartitions else None

    def new_taints(self, node: Node) -> list[Taint]:
        """Return the taints that the node lacks, and that pods will have to tolerate."""
        return [taint for taint in self.taints if taint.repels and taint not in node.taints]

    def new_name(self, node: Node, file: ConfigFile) -> str | None:
        """Return the config of this file that the node is to name, unless it does already."""
        name = self.labels.get(file.label)
        return None if name == node.labels.get(file.label) else name

    def applied_to(self, node: Node) -> Node:
        """Return the node with the target's labels and taints, and no others of the agent's."""
        node = ownership.released(ownership.marked(node, self.labels, self.taints), self.labels, self.taints)
        if self.pool:
            node = ownership.without(node, self.pool.removed_labels, self.pool.removed_taints)
        if self.drops_driver:
            node = self.with_driver(node)
        is_deferred = node.progress and not node.rollout
        return replace(node, progress=None) if is_deferred else node

    def with_driver(self, node: Node) -> Node:
        """Return the node with the target's label for the driver, or without one."""
        if drivers.LABEL in self.labels:
            return ownership.marked(node, {drivers.LABEL: self.labels[drivers.LABEL]}, ())
        return ownership.without(node, [drivers.LABEL], ())

    def postponing(self, node: Node, taints: Collection[Taint]) -> Target:
        """Return the target without these new taints.

        Where one would replace a taint of the agent's, the old one stays.
        """
        replaced = {taint.identity for taint in taints} & node.owned.taints.keys()
        earlier = [taint for taint in node.taints if taint.identity in replaced]
        return self._replace(
            taints=[*(taint for taint in self.taints if taint not in taints), *earlier],
            change=self.change._replace(evicting=tuple(t for t in self.change.evicting if t not in taints)),
        )

    def is_met_by_template(self, node: Node) -> bool:
        """Return whether the node needs nothing but what its template gave it. It and its Machine then get no edit."""
        if not node.from_template:
            return False
        return replace(self.applied_to(node), owned=node.owned, from_template=node.from_template) == node

    def harmless_part(self, node: Node) -> Target:
        """Return what can be added while the node waits for its drain. One that changes pools gets no taint yet."""
        is_member = self.pool and node.labels.get(names.POOL_LABEL) == self.pool.name
        labels = {key: value for key, value in self.labels.items() if key not in self._waiting_labels}
        may_taint = is_member and self.change.driver is None  # its present driver need not tolerate them
        taints = [taint for taint in self.taints if may_taint and not taint.evicts]
        return self._replace(labels=labels, taints=taints, change=Change(), drops_driver=False)

    def without_plain_labels(self, node: Node) -> Node:
        """Return the node without those labels that it is to lose, and that need not wait for its drain."""
        node = ownership.released(node, {*self.labels, *self._waiting_labels}, node.taints)
        removed = self.pool.removed_labels if self.pool else ()
        return ownership.without(node, [key for key in removed if key not in self._waiting_labels], ())

    @property
    def _waiting_labels(self) -> set[str]:
        return {names.POOL_LABEL, drivers.LABEL, *(file.label for file in CONFIG_FILES), *self.switch_labels}


def target_of(
    node: Node, pool: Pool | None, configs: Mapping[ConfigFile, Configs], operators: Mapping[Vendor, Operator]
) -> Target:
    """Return what the node should carry in this pool, or in none, and what it must be drained for."""
    shared = configs[SHARING]
    if pool:
        vendor, labels, taints = pool.vendor, {**_accelerator(node, pool), **pool.labels}, pool.taints
        layout, sharing = _member_layout(node, pool, configs[vendor.layouts]), _member_sharing(node, pool, shared)
        if pool.describe_only:  # what the agent has set stays, as undoing it would change the GPUs
            layout, sharing = (_set_by_agent(node, file) for file in (vendor.layouts, SHARING))
    else:
        vendor, labels, taints = _vendor_outside_pools(node, operators[AMD]), {}, ()
        layout, sharing = _layout_outside_pools(node, vendor), _sharing_outside_pools(node, shared)
    labels |= {key: name for key, name in ((vendor.layouts.label, layout), (SHARING.label, sharing)) if name}
    edited = (*labels, *node.owned.labels, *(pool.removed_labels if pool else ()))
    operator = operators[vendor]
    switch_labels = frozenset(filter(operator.acts_on, edited))
    target = Target(pool, vendor, labels, taints, Change(), governed_by=pool, switch_labels=switch_labels)
    if drivers.LABEL in node.labels and drivers.LABEL not in labels:
        target = target._replace(drops_driver=_drops_driver(node, pool))
    return target._replace(change=aspects.change_of(node, target, operator, shared))


def _vendor_outside_pools(node: Node, amd: Operator) -> Vendor:
    """Return the vendor of a node in no pool, as far as it matters for undoing the agent's edits."""
    if node.rollout:
        return VENDORS.get(node.rollout.vendor, NVIDIA)
    if any(map(amd.acts_on, node.owned.labels)) and not NVIDIA.read(node).resources:
        return AMD
    return AMD if evidence.shows_gpus(node, AMD) and not evidence.shows_gpus(node, NVIDIA) else NVIDIA


def _drops_driver(node: Node, pool: Pool | None) -> bool:
    """Return whether a node loses gpugen's driver. One that no pool sets up keeps it, unless it has failed."""
    if pool and not pool.describe_only:
        return True
    record = node.rollout
    return bool(record and Aspect.DRIVER in record.applied and record.step not in (Step.APPLY, Step.VERIFY))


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


def _layout_outside_pools(node: Node, vendor: Vendor) -> str | None:
    """Return the layout for a node in no pool: None to keep it, or the previous one if its repartitioning failed."""
    if not (node.rollout and node.is_repartitioning):
        return None
    is_broken = node.rollout.step not in (Step.APPLY, Step.VERIFY) or vendor.read(node).verdict == "failed"
    return node.rollout.previous if is_broken else None


def _sharing_outside_pools(node: Node, shared: Configs) -> str | None:
    """Return the agent's sharing config if a node in no pool must keep it.

    It must if its earlier config is in no file now, as the device plugin would exit.
    """
    written = node.owned.labels.get(SHARING.label)
    is_orphaned = written and written.before and shared.is_in_use and not shared.will_have(written.before)
    return written.value if written and is_orphaned else None

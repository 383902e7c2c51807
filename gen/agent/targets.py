"""What one node should carry, whether getting there needs a drain, and what stands in the way."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from . import disruption, names, ownership
from .configs import DCM, MIG, SHARING, Configs, Kind, is_mps
from .disruption import Disruption, Setup
from .nodes import Node, model_of
from .plan import Pool
from .pods import Pod
from .survey import Survey
from .taints import DCM_TAINT, Taint

_STEERING = (names.MIG_LABEL, names.DCM_LABEL, names.SHARING_LABEL)


class Target(NamedTuple):
    pool: Pool | None
    """None for a node that is in no pool, from which the agent withdraws."""
    vendor: str
    labels: Mapping[str, str]
    taints: Sequence[Taint]
    disruption: Disruption

    @property
    def layout(self) -> str | None:
        return self.labels.get(names.LAYOUT_LABELS[self.vendor])

    def apply(self, node: Node) -> None:
        ownership.settle(node, self.labels, self.taints)

    def is_met_by(self, node: Node) -> bool:
        if not (self.pool or names.OWNED_ANNOTATION in node.annotations):
            return True
        metadata = {"name": node.name, "labels": dict(node.labels), "annotations": dict(node.annotations)}
        draft = Node({"metadata": metadata, "spec": copy.copy(node.obj["spec"])})
        self.apply(draft)
        return (draft.labels, draft.annotations, draft.taints) == (node.labels, node.annotations, node.taints)

    def meanwhile(self, node: Node) -> Target:
        """The harmless additions, for a node that stays in its pool and waits for its drain."""
        owned = node.owned
        labels = {
            key: entry["value"] for key, entry in owned["labels"].items() if node.labels.get(key) == entry["value"]
        }
        taints = {taint.identity: taint for taint in node.taints if taint.identity in owned["taints"]}
        if self.pool and node.labels.get(names.POOL_LABEL) == self.pool.name:
            labels |= {key: value for key, value in self.labels.items() if key not in _STEERING}
            taints |= {taint.identity: taint for taint in self.taints if not taint.evicts}
        return Target(self.pool, self.vendor, labels, list(taints.values()), Disruption())

    def __str__(self) -> str:
        changes = [f"layout {self.layout}"] * self.disruption.repartition + ["a change of MPS"] * self.disruption.mps
        return ", ".join([*changes, *(f"taint {taint}" for taint in self.disruption.evicting)])


class Targets:
    def __init__(self, survey: Survey, configs: Mapping[Kind, Configs]) -> None:
        self._survey, self._configs = survey, configs

    def of(self, node: Node) -> Target:
        pool = self._survey.pool_of(node)
        vendor = pool.vendor if pool else node.rollout.get("vendor", "nvidia")
        labels = dict(pool.labels) if pool else {}
        taints = pool.taints if pool else ()
        if layout := self._layout(node, pool, vendor):
            labels[names.LAYOUT_LABELS[vendor]] = layout
        if sharing := self._sharing(node, pool):
            labels[names.SHARING_LABEL] = sharing
        after = Setup(layout, sharing if is_mps(sharing) else None, frozenset(taints))
        keeps_layout = layout in (None, node.layout(vendor)) or bool(pool and _has_layout(node, pool))
        before = Setup(
            layout if keeps_layout else node.layout(vendor) or "unlabelled",
            self._mps_before(node, pool, labels, after.mps),
            node.taints,
        )
        return Target(pool, vendor, labels, taints, disruption.between(before, after))

    def _layout(self, node: Node, pool: Pool | None, vendor: str) -> str | None:
        if not pool:
            # A leaver keeps its layout, unless the commit that broke it is being reverted.
            rollout = node.rollout
            return (
                rollout.get("from")
                if rollout.get("repartitioning") and rollout["phase"] in ("failed", "draining")
                else None
            )
        if names.LAYOUT_LABELS[vendor] in pool.labels:
            return pool.layout
        # An AMD pool without `partition` is steered only to bring a node back, and only through the agent's own file.
        is_steered = node.layout(vendor) or node.shows_division(pool)
        return pool.layout if is_steered and self._configs[DCM].is_in_use else None

    def _sharing(self, node: Node, pool: Pool | None) -> str | None:
        """`unshared`, where taking the label off would not end the sharing."""
        if pool and pool.sharing:
            return pool.sharing
        configs = self._configs[SHARING]
        entry = node.owned["labels"].get(names.SHARING_LABEL)
        earlier = entry["before"] if entry else node.labels.get(names.SHARING_LABEL)
        if not configs.is_in_use or (pool and pool.vendor != "nvidia"):
            return None
        if pool:
            edited = entry and node.labels.get(names.SHARING_LABEL) not in (None, entry["value"])
            return names.UNSHARED if configs.default or earlier or edited else None
        # Given back a name that no file has, the node's device plugin would exit.
        return entry["value"] if entry and earlier and not configs.has(earlier) else None

    def _mps_before(self, node: Node, pool: Pool | None, labels: Mapping[str, str], after: str | None) -> str | None:
        name = node.labels.get(names.SHARING_LABEL)
        is_steered = names.SHARING_LABEL in labels or names.SHARING_LABEL in node.owned["labels"]
        if not is_steered or name == labels.get(names.SHARING_LABEL):
            return after
        if not (node.runs_mps or is_mps(name)):
            return None
        name = name or self._configs[SHARING].default or "unlabelled"
        is_alias = pool and name in pool.aliases and node.resources_of("nvidia") == pool.resources
        return after if is_alias and after else name

    def objection(self, node: Node, target: Target) -> str | None:
        """Why this node cannot be set up as planned, whatever the agent waits for."""
        if len(pools := self._survey.pools_of(node)) > 1:
            return f"it matches pools {pools[0].name} and {pools[1].name}. Make their members differ."
        if not (pool := target.pool):
            return None
        if pool.vendor == "amd" and pool.layout and not target.layout and node.shows_division(pool):
            return f"it is partitioned, and pool {pool.name} is not. State the pool's `partition`, SPX/NPS1 to undo it."
        if target.layout and target.layout != node.layout(pool.vendor) and pool.vendor == "nvidia":
            if file := self._configs[MIG].is_foreign_and_lacks(target.layout):
                return f"the operator reads your ConfigMap {file}, which has no config {target.layout}. Add it there."
            if target.disruption.repartition:
                return _wrong_hardware(node, pool)
        return None

    def obstacle(self, node: Node, target: Target, pods: Sequence[Pod]) -> str | None:
        """What the node waits for, apart from being empty, before it can be given its target."""
        if target.disruption and node.driver_upgrade:
            return f"its driver upgrade ({node.driver_upgrade})"
        if target.disruption.repartition and DCM_TAINT in node.taints and not node.rollout.get("tainted"):
            return f"whoever set the taint {DCM_TAINT} to remove it"
        for kind, configs in self._configs.items():
            name = target.labels.get(kind.label)
            if name and name != node.labels.get(kind.label) and (reason := configs.unseen(name, pods)):
                return reason
        for taint in new_taints(node, target):
            for pod in pods:
                # The operator does not replace a driver pod by itself. The drain sees to that, where it matters.
                is_operand = pod.operand_of == target.vendor and not (pod.is_driver or pod.is_nfd or pod.is_leaving)
                if is_operand and not taint.tolerated_by(pod.tolerations):
                    return f"pod {pod} to be replaced by one that tolerates {taint}"
        return None

    def is_plain(self, node: Node, target: Target) -> bool:
        """Whether no pod has a say in this change, which spares listing them."""
        steered = (
            kind for kind in self._configs if target.labels.get(kind.label) not in (None, node.labels.get(kind.label))
        )
        return not (
            target.disruption or new_taints(node, target) or any(self._configs[kind].is_in_use for kind in steered)
        )


def new_taints(node: Node, target: Target) -> list[Taint]:
    return [taint for taint in target.taints if taint.repels and taint not in node.taints]


def nfd_objection(node: Node, target: Target, pods: Sequence[Pod]) -> str | None:
    """Without Node Feature Discovery's labels, the GPU operator removes its whole stack from the node."""
    for taint in new_taints(node, target):
        for pod in pods:
            if pod.is_nfd and not pod.is_leaving and not taint.tolerated_by(pod.tolerations):
                return (
                    f"Node Feature Discovery's pod {pod} does not tolerate {taint}. Add the toleration to NFD's "
                    "workers first (on OpenShift, spec.operand.workerTolerations of the NodeFeatureDiscovery)."
                )
    return None


def _has_layout(node: Node, pool: Pool) -> bool:
    """Whether a node that does not carry the pool's layout name has the layout all the same."""
    name = node.layout(pool.vendor)
    if node.rollout.get("repartitioning") or node.state(pool.vendor) not in (None, "success"):
        return False
    if name is None:
        if pool.whole:
            return not node.shows_division(pool)
        written = node.owned["labels"].get(names.LAYOUT_LABELS[pool.vendor], {}).get("value")
        is_reported = pool.vendor == "amd" and node.shape("amd") is not None
        return (pool.evident or is_reported or written == pool.layout) and node.agrees_with(pool)
    # A stock name says what it is, even where the counts match those of whole GPUs.
    return (name in pool.aliases or (pool.whole and not name.startswith("all-"))) and node.agrees_with(pool)


def _wrong_hardware(node: Node, pool: Pool) -> str | None:
    """mig-parted wipes a GPU that lacks the profile, and calls it success."""
    product = node.labels.get(names.PRODUCT_LABEL)
    if node.labels.get("nvidia.com/mig.capable") == "false":
        return f"its GPUs have no MIG, but pool {pool.name} says {pool.gpu}. Correct the pool's `gpu` or its members."
    if product and pool.products and model_of(product) not in map(model_of, pool.products):
        return (
            f"it has {product}, but pool {pool.name} says {pool.gpu}. Correct the pool's `gpu`; or, if that is the "
            "same model, add the label to its `products` under `catalog`."
        )
    return None

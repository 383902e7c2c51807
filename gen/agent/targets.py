"""What one node should carry, and whether getting there needs a drain."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..core import disruption, names
from ..core.disruption import Disruption, Setup
from ..core.taints import Taint
from . import evidence, ownership
from .configs import DCM, KINDS, SHARING, Configs, Kind, is_mps
from .nodes import Node
from .plan import Pool
from .progress import Phase
from .survey import Survey

_UNLABELLED = "unlabelled"
"""Stands for a layout or an MPS config that the node has, and does not name."""


class Target(NamedTuple):
    pool: Pool | None
    """None for a node that is in no pool, from which the agent withdraws."""
    vendor: str
    labels: Mapping[str, str]
    taints: Sequence[Taint]
    disruption: Disruption
    only_adds: bool = False

    def __str__(self) -> str:
        """The disruptive part."""
        changes = [f"layout {self.layout}"] if self.disruption.repartition else []
        if self.disruption.mps:
            changes.append(f"MPS config {self.labels[names.SHARING_LABEL]}" if self.has_mps else "the end of MPS")
        return ", ".join([*changes, *(f"taint {taint}" for taint in self.disruption.evicting)])

    @property
    def layout(self) -> str | None:
        return self.labels.get(names.LAYOUT_LABELS[self.vendor])

    @property
    def has_mps(self) -> bool:
        return is_mps(self.labels.get(names.SHARING_LABEL))

    @property
    def needs_dcm_taint(self) -> bool:
        return self.vendor == "amd" and self.disruption.repartition

    def new_taints(self, node: Node) -> list[Taint]:
        """Those that pods have to tolerate."""
        return [taint for taint in self.taints if taint.repels and taint not in node.taints]

    def new_name(self, node: Node, kind: Kind) -> str | None:
        name = self.labels.get(kind.label)
        return None if name == node.labels.get(kind.label) else name

    def apply(self, node: Node) -> None:
        ownership.claim(node, self.labels, self.taints)
        if not self.only_adds:
            ownership.release_all_but(node, self.labels, self.taints)
            if not node.is_in_flight:
                node.note(None)  # no longer deferred

    def applied_to(self, node: Node) -> Node:
        draft = node.draft()
        self.apply(draft)
        return draft

    def is_met_by(self, node: Node) -> bool:
        draft = self.applied_to(node)
        return (draft.labels, draft.annotations, draft.taints) == (node.labels, node.annotations, node.taints)

    def meanwhile(self, node: Node) -> Target:
        """The harmless additions, for a node that waits for its drain. One that changes pools gets none."""
        stays = self.pool and node.labels.get(names.POOL_LABEL) == self.pool.name
        steering = [kind.label for kind in KINDS]
        labels = {key: value for key, value in self.labels.items() if stays and key not in steering}
        taints = [taint for taint in self.taints if stays and not taint.evicts]
        return Target(self.pool, self.vendor, labels, taints, Disruption(), only_adds=True)


class Targets:
    def __init__(self, survey: Survey, configs: Mapping[Kind, Configs]) -> None:
        self._survey, self._dcm, self._sharing = survey, configs[DCM], configs[SHARING]

    def of(self, node: Node) -> Target:
        pool = self._survey.pool_of(node)
        if pool:
            vendor, labels, taints = pool.vendor, dict(pool.labels), pool.taints
            layout, sharing = self._member_layout(node, pool), self._member_sharing(node, pool)
        else:
            vendor, labels, taints = node.flight.vendor if node.is_in_flight else "nvidia", {}, ()
            layout, sharing = _leaver_layout(node), self._leaver_sharing(node)
        if layout:
            labels[names.LAYOUT_LABELS[vendor]] = layout
        if sharing:
            labels[names.SHARING_LABEL] = sharing

        is_laid_out = layout in (None, node.layout(vendor)) or (pool and evidence.has_layout(node, pool))
        before = Setup(
            layout if is_laid_out else node.layout(vendor) or _UNLABELLED,
            self._present_mps(node, pool, sharing),
            node.taints,
        )
        after = Setup(layout, _mps(sharing), frozenset(taints))
        return Target(pool, vendor, labels, taints, disruption.between(before, after))

    def _member_layout(self, node: Node, pool: Pool) -> str | None:
        if names.LAYOUT_LABELS[pool.vendor] in pool.labels:
            return pool.layout
        # An AMD pool without `partition` is steered only to bring a node back, and only through the agent's own file.
        is_steered = self._dcm.is_in_use and (node.layout(pool.vendor) or evidence.shows_division(node, pool))
        return pool.layout if is_steered else None

    def _member_sharing(self, node: Node, pool: Pool) -> str | None:
        """`unshared`, where taking the label off would not end the sharing."""
        if pool.sharing or pool.vendor != "nvidia" or not self._sharing.is_in_use:
            return pool.sharing
        name, claim = node.labels.get(names.SHARING_LABEL), node.owned.labels.get(names.SHARING_LABEL)
        left_behind = claim.before if claim and name in (None, claim.value) else name
        return names.UNSHARED if left_behind or self._sharing.default else None

    def _leaver_sharing(self, node: Node) -> str | None:
        """Given back a name that no file has, the node's device plugin would exit. It then keeps the agent's."""
        claim = node.owned.labels.get(names.SHARING_LABEL)
        is_orphaned = claim and claim.before and self._sharing.is_in_use and not self._sharing.has(claim.before)
        return claim.value if claim and is_orphaned else None

    def _present_mps(self, node: Node, pool: Pool | None, sharing: str | None) -> str | None:
        """The node's MPS config, under the planned name if it is that one in effect."""
        name = node.labels.get(names.SHARING_LABEL)
        if name == sharing or not (sharing or names.SHARING_LABEL in node.owned.labels):
            return _mps(sharing)  # the label stays as it is
        if not (node.runs_mps or is_mps(name)):
            return None
        name = name or self._sharing.default or _UNLABELLED
        is_alias = pool and name in pool.aliases and node.resources_of("nvidia") == pool.resources
        return sharing if is_alias and is_mps(sharing) else name


def _mps(sharing: str | None) -> str | None:
    return sharing if is_mps(sharing) else None


def _leaver_layout(node: Node) -> str | None:
    """A leaver keeps its layout, unless the commit that broke it is being reverted."""
    if not node.is_repartitioning:
        return None
    progress = node.flight
    is_broken = progress.phase in (Phase.FAILED, Phase.DRAINING) or node.state(progress.vendor) == "failed"
    return progress.previous if is_broken else None

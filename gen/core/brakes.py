"""The brakes: a pause and a closed window. Each keeps anything disruptive from starting. Harmless edits go on.

`gpugen pause` annotates the ConfigMap `gpugen-state`, of which a new namespace has an empty one. So the agent keeps a
copy on one Node, which no sync prunes and no tenant can write. For a pause that no run has copied, the first run in
another namespace also looks in the default one.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from . import windows
from .desired import Desired, Rollout
from .kube import names
from .kube.actions import AdvanceNode
from .kube.documents import Json, Ref, annotations_of, dig
from .kube.nodes import Node
from .kube.patches import Field
from .kube.reasons import Reason
from .kube.records import Pause
from .nodes import strategy
from .snapshot import Snapshot
from .vendors import NVIDIA, VENDORS, Vendor

DEFAULT_STATE = Ref.config_map(names.STATE, names.DEFAULT_NAMESPACE)
WAITING = ("OutsideWindow", "Soaking")
HOLDS = ("Paused", "Halted", "Refused", *WAITING)
"""The reason codes of a node whose drain is not allowed to start."""
NO_COMMON_WINDOW = Reason(
    "NoCommonWindow",
    "the cluster's windows and those of the pools that need it are never open together",
    "let them overlap",
)
_MPS_FIRST = Reason("StrategyPending", "waiting for MPS to end on all nodes, so that the strategy can change")


class Withheld(NamedTuple):
    """Fields of an operator's patch that would disturb running pods, and have to wait."""

    fields: list[Field]
    reason: Reason


class Brakes:
    def __init__(self, desired: Desired, snapshot: Snapshot, now: datetime) -> None:
        self._desired, self._snapshot, self._now = desired, snapshot, now
        self.pause = _pause_in_force(desired, snapshot)
        self.openings: list[datetime] = []
        """When each closed window that has been asked about opens."""

    def on(self, rollout: Rollout) -> Reason | None:
        """Return why nothing disruptive may start under these settings."""
        if self.pause:
            by = f" by {self.pause.by}" if self.pause.by else ""
            why = f": {self.pause.reason}" if self.pause.reason else ""
            return Reason("Paused", " ".join(f"paused{by}{why}".split()))
        if windows.is_open(rollout.windows, self._now):
            return None
        when = ""
        if opening := windows.next_opening(rollout.windows, self._now):
            self.openings.append(opening)
            when = f", which opens on {opening:%a %Y-%m-%d at %H:%M} {opening.tzinfo}"
        return Reason("OutsideWindow", f"waiting for a window{when}")

    def withheld(self, *, is_mps_ending: bool) -> dict[Vendor, Withheld]:
        """Return the fields of each operator's object that have to wait: for a brake, or for MPS to end."""
        found = {vendor: held for vendor in VENDORS.values() if (held := self._braked(vendor))}
        if is_mps_ending and NVIDIA not in found:
            fields = self._desired.operator_patch(NVIDIA).fields
            found[NVIDIA] = Withheld([field for field in fields if field.path == NVIDIA.strategy_field], _MPS_FIRST)
        return found

    def _braked(self, vendor: Vendor) -> Withheld | None:
        """Return the fields of an operator's patch that a brake holds back, if any.

        Those are a new toleration, which restarts drivers, and a new strategy, which renames resources. The cluster's
        brakes count, and so do those of each pool that needs the edit.
        """
        patch = self._desired.operator_patch(vendor)
        operator = self._snapshot.objects.get(self._desired.operators[vendor])
        if not operator or patch.is_by_owner:
            return None
        is_switch = strategy.changes(strategy.of(vendor, operator), patch.value(vendor.strategy_field))
        taints = {taint for field in patch.fields for taint in field.untolerated(operator)}
        fields = [
            field
            for field in patch.fields
            if field.untolerated(operator) or (is_switch and field.path == vendor.strategy_field)
        ]
        if not fields:
            return None
        pools = [pool for pool in self._desired.pools_of(vendor) if is_switch or taints & set(pool.taints)]
        settings = [self._desired.rollout, *(pool.rollout for pool in pools)]
        reason = next(filter(None, map(self.on, settings)), None)
        if not reason:
            return None
        can_open = windows.ever_meet([*{tuple(each.windows) for each in settings}], self._now)
        return Withheld(fields, reason if can_open else NO_COMMON_WINDOW)


# A pause, and how it follows the agent to another namespace


def may_have_moved(desired: Desired, state: Json | None) -> bool:
    """Return whether the agent has yet to look for a pause in the default namespace."""
    has_looked = dig(state, "metadata", "annotations", names.NAMESPACE_ANNOTATION) == desired.namespace
    return desired.state != DEFAULT_STATE and not has_looked


def _pause_in_force(desired: Desired, snapshot: Snapshot) -> Pause | None:
    """Return the pause that holds: that of the agent's namespace, or else one from before a move."""
    if own := _stored_in(desired.state, snapshot):
        return own
    earlier = [node.pause for node in snapshot.nodes.values()]
    if may_have_moved(desired, snapshot.objects.get(desired.state)):
        earlier.append(_stored_in(DEFAULT_STATE, snapshot))
    for pause in earlier:
        if pause and pause.namespace != desired.namespace:
            return Pause(desired.namespace, pause.by, f"{pause.reason} (from namespace {pause.namespace})".strip())
    return None


def pause_origin(reason: str) -> tuple[str, str] | None:
    """Return the namespace that a pause with this reason was carried over from, and the reason that it had there."""
    carried = re.fullmatch(r"(?s)(.*)\(from namespace ([a-z0-9-]+)\)", reason)
    return (carried[2], carried[1].strip()) if carried else None


def note_pause(desired: Desired, snapshot: Snapshot, state: Json) -> None:
    """Write a pause from before a move into `gpugen-state`, where `gpugen resume` can end it."""
    pause = _pause_in_force(desired, snapshot)
    if pause and not _stored_in(desired.state, snapshot):
        annotations_of(state).update({names.PAUSED_ANNOTATION: pause.reason, names.PAUSED_BY_ANNOTATION: pause.by})
    if DEFAULT_STATE in snapshot.objects and may_have_moved(desired, state):
        annotations_of(state)[names.NAMESPACE_ANNOTATION] = desired.namespace


def pause_copies(
    desired: Desired, snapshot: Snapshot, nodes: Sequence[Node], edited: Collection[str]
) -> Iterator[AdvanceNode]:
    """Yield the writes that put a copy of the pause on one node of a pool, and take other copies off.

    The `edited` nodes are left for a later decision. The oldest node is chosen, as an autoscaler is least likely to
    remove it.
    """
    if snapshot.denials:  # the copy is not worth blocking further nodes for
        return
    pause = _pause_in_force(desired, snapshot)
    free = [node for node in nodes if node.name not in edited]
    for node in free:
        if node.pause and node.pause != pause:
            yield AdvanceNode(node, replace(node, pause=pause))
    if pause and not any(node.pause for node in nodes):
        members = [node for node in free if desired.pool_of(node) and node.name not in desired.out_of_service]
        if oldest := min(members, key=lambda node: node.created.timestamp() if node.created else 0, default=None):
            yield AdvanceNode(oldest, replace(oldest, pause=pause))


def _stored_in(ref: Ref, snapshot: Snapshot) -> Pause | None:
    annotations = dig(snapshot.objects.get(ref), "metadata", "annotations") or {}
    if names.PAUSED_ANNOTATION not in annotations:
        return None
    return Pause(ref.namespace, annotations.get(names.PAUSED_BY_ANNOTATION, ""), annotations[names.PAUSED_ANNOTATION])

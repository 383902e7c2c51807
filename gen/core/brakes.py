"""The brakes: a pause and a closed window. Each keeps anything disruptive from starting. Harmless edits go on."""

from datetime import datetime
from typing import NamedTuple

from . import pauses, windows
from .desired import Desired, Rollout
from .kube.patches import Field
from .kube.reasons import Reason
from .nodes import strategy
from .snapshot import Snapshot
from .vendors import NVIDIA, VENDORS, Vendor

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
        self.pause = pauses.in_force(desired, snapshot)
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

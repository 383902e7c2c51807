"""A pause and a closed window. Each stops the start of anything disruptive, and lets harmless edits go on."""

from datetime import datetime
from typing import NamedTuple

from . import names, strategy, windows
from .desired import Desired, Rollout
from .documents import dig
from .patches import Field
from .reasons import Reason
from .snapshot import Snapshot
from .vendors import Vendor

WAITING = ("OutsideWindow", "Soaking")
HOLDS = ("Paused", "Halted", "Refused", *WAITING)
"""The codes of a node that is not allowed to start."""
NO_COMMON_WINDOW = Reason(
    "NoCommonWindow",
    "the cluster's windows and those of the pools that need it are never open together. Let them overlap.",
)


class Pause(NamedTuple):
    by: str
    reason: str


class Withheld(NamedTuple):
    """Fields of an operator's patch that would disturb running pods, and have to wait."""

    fields: list[Field]
    reason: Reason


class Brakes:
    def __init__(self, desired: Desired, snapshot: Snapshot, now: datetime) -> None:
        self._desired, self._snapshot, self._now = desired, snapshot, now
        self.annotations: dict[str, str] = dig(snapshot.objects.get(desired.state), "metadata", "annotations") or {}
        """Those of the ConfigMap `gpugen-state`, through which people steer a rollout without a merge."""
        reason = self.annotations.get(names.PAUSED_ANNOTATION)
        self.pause = None if reason is None else Pause(self.annotations.get(names.PAUSED_BY_ANNOTATION, ""), reason)
        self.openings: list[datetime] = []
        """When each closed window that has been asked about opens."""

    def on(self, rollout: Rollout) -> Reason | None:
        """Say why nothing disruptive may start under these settings."""
        if self.pause:
            by, why = f" by {self.pause.by}" * bool(self.pause.by), f": {self.pause.reason}" * bool(self.pause.reason)
            return Reason("Paused", " ".join(f"paused{by}{why}".split()))
        if windows.is_open(rollout.windows, self._now):
            return None
        opening = windows.next_opening(rollout.windows, self._now)
        self.openings += [opening] if opening else []
        when = f", which opens on {opening:%a %Y-%m-%d at %H:%M} {opening.tzinfo}" if opening else ""
        return Reason("OutsideWindow", f"waiting for a window{when}")

    def withheld(self, vendor: Vendor) -> Withheld | None:
        """Return a toleration that would restart drivers, or a strategy that would rename resources, if it must wait.

        Both the cluster's brakes count, and those of each pool that asks for the edit.
        """
        patch, operator = (
            self._desired.operator_patch(vendor),
            self._snapshot.objects.get(self._desired.operators[vendor]),
        )
        if not operator or patch.owned_in_git:
            return None
        is_switch = strategy.changes(strategy.of(vendor, operator), patch.value(vendor.strategy_field))
        taints = {taint for field in patch.fields for taint in field.untolerated(operator)}
        fields = [f for f in patch.fields if f.untolerated(operator) or (is_switch and f.path == vendor.strategy_field)]
        pools = [pool for pool in self._desired.pools_of(vendor) if is_switch or taints & set(pool.taints)]
        settings = [self._desired.rollout, *(pool.rollout for pool in pools)]
        reason = next(filter(None, map(self.on, settings)), None) if fields else None
        if reason and not windows.ever_meet([*{tuple(each.windows) for each in settings}], self._now):
            reason = NO_COMMON_WINDOW
        return Withheld(fields, reason) if reason else None

"""Says when the scheduler restarts, and why."""

from collections.abc import Iterator

from ...text.wording import listing
from ...views.part import Part
from ...views.plan import settings
from ...views.plan.changes import Change, Kind
from ...views.plan.state import State
from .inventory import Scheduler

_PATCH = "patches/scheduler.json"


def changes(before: State, after: State) -> Iterator[Change]:
    old, new = (side.cluster.section(Scheduler) if side.cluster else None for side in (before, after))
    if before.files.get(_PATCH) == after.files.get(_PATCH):
        if old and new and old.export != new.export:
            yield Change(Kind.OTHER, "Change the scheduler's exported ConfigMap, without a restart")
        return

    def described(side: Scheduler | None) -> dict[str, settings.Setting]:
        if not side:
            return {}
        return {
            "nodePreference": side.node_preference,
            "namespace": side.namespace if old and new else None,
            "its exported ConfigMap": settings.Opaque("", side.export) if side.export else None,
        }

    reasons = listing(settings.differences(described(old), described(new))) if new else "restore its earlier setting"
    summary = f"Restart the scheduler once, to {reasons or 'apply its settings'}"
    yield Change(Kind.ATTENTION, summary, ("Running pods stay; new pods wait until it is back.",))


PART = Part(changes, covered_keys=("namespace", "nodePreference", "baseFile"))

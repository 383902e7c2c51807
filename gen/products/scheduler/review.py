"""Says when the scheduler restarts and why, and verifies and imports its `nodePreference`."""

from collections.abc import Iterator, Mapping

from ...agent.tasks import preference
from ...agent.tasks import scheduler as task
from ...agent.tasks.preference import SCHEDULER, SCHEDULER_KEY
from ...analysis.state import State
from ...core.desired import Desired
from ...core.kube.documents import Json, Ref
from ...importing import Importer
from ...importing.draft import Draft
from ...importing.operators import Operators
from ...model.cluster import Cluster
from ...observe.cluster import Observation, Task
from ...text.findings import Finding
from ...text.wording import listing
from ...views.part import SYNC, Part, absent
from ...views.plan import settings
from ...views.plan.changes import Change, Kind
from . import PRODUCT
from .render import Scheduler

_PATCH = "patches/scheduler.json"


def changes(before: State, after: State) -> Iterator[Change]:
    old, new = (side.cluster.section(Scheduler) if side.cluster else None for side in (before, after))
    if before.files.get(_PATCH) != after.files.get(_PATCH):
        summary = f"Restart the scheduler once, to {_purpose(old, new)}"
        yield Change(Kind.ATTENTION, summary, ("Running pods stay; new pods wait until it is back.",))
    elif old and new and old.export != new.export:
        yield Change(Kind.OTHER, "Change the scheduler's exported ConfigMap, without a restart")


def _purpose(old: Scheduler | None, new: Scheduler | None) -> str:
    if not new:
        return "restore its earlier setting"
    earlier = _settings(old) if old else {"namespace": new.namespace}
    return listing(settings.differences(earlier, _settings(new))) or "apply its settings"


def _settings(scheduler: Scheduler) -> dict[str, settings.Setting]:
    namespace, node_preference, export = scheduler
    exported = settings.Opaque("", export) if export else None
    return {"nodePreference": node_preference, "namespace": namespace, "its exported ConfigMap": exported}


def findings(cluster: Cluster, seen: Observation) -> Iterator[Finding]:
    scheduler = cluster.section(Scheduler)
    assert scheduler
    section = cluster.source["scheduler"]
    cure = "install IBM's scheduling service, or set `scheduler.namespace` to what `oc get scheduling -A` shows"
    where = f"{SCHEDULER} in namespace {scheduler.namespace}"
    live = seen.find("ConfigMap", SCHEDULER, scheduler.namespace)
    if not live:
        yield absent(seen, "ConfigMap", where, section.key, cure, "scheduler-missing")
        return
    if not seen.find("Deployment", SCHEDULER, scheduler.namespace):
        yield absent(seen, "Deployment", where, section.key, cure, "scheduler-missing")
    try:
        current = preference.current(live.data.get(SCHEDULER_KEY, "")) or "not set"
    except preference.Ambiguous as reason:
        current = f"unclear ({reason})"
    if current != scheduler.node_preference:
        message = f"the scheduler's nodePreference is {current} and should be {scheduler.node_preference}"
        yield Finding("setting-drift", section["nodePreference"].key, message, SYNC)


def imported(seen: Observation, operators: Operators, draft: Draft) -> dict[str, str]:
    config_map = seen.find("ConfigMap", SCHEDULER)
    if not config_map:
        return {}
    try:
        current = preference.current(config_map.data.get(SCHEDULER_KEY, ""))
    except preference.Ambiguous as reason:
        draft.notes.add(f"The scheduler's settings were not read: {reason}.")
        return {}
    if not current:
        draft.notes.add("IBM's scheduler has no nodePreference. Add `scheduler: {}` to pack GPU pods onto few nodes.")
        return {}
    is_elsewhere = config_map.namespace not in ("", PRODUCT.schema["properties"]["namespace"]["default"])
    return ({"namespace": config_map.namespace} if is_elsewhere else {}) | {"nodePreference": current}


def edits(desired: Desired, found: Mapping[Ref, Json | None]) -> Iterator[str]:
    return (f"Restart the scheduler once, to {edit}" for edit in task.due(desired, found))


PART = Part(changes=changes, findings=findings)
IMPORTER = Importer(imported)
TASK = Task(task.needed, task.refusals, edits)

"""Verifies and imports the scheduler's `nodePreference`."""

from collections.abc import Iterator, Mapping

from ...agent.tasks import preference
from ...agent.tasks import scheduler as task
from ...agent.tasks.preference import SCHEDULER, SCHEDULER_KEY
from ...core.desired import Desired
from ...core.kube.documents import Json, Ref
from ...importing import part as importing
from ...importing.draft import Notes
from ...importing.operators import Operators
from ...model.cluster import Cluster
from ...observe.cluster import Observation, Task
from ...text.findings import Finding
from ...views.verify.nodes import SYNC
from ...views.verify.part import Part, absent
from . import PRODUCT
from .inventory import Scheduler


def findings(cluster: Cluster, dump: Observation) -> Iterator[Finding]:
    scheduler = cluster.section(Scheduler)
    assert scheduler
    section = cluster.source["scheduler"]
    cure = "install IBM's scheduling service, or set `scheduler.namespace` to what `oc get scheduling -A` shows"
    where = f"{SCHEDULER} in namespace {scheduler.namespace}"
    live = dump.find("ConfigMap", SCHEDULER, scheduler.namespace)
    if not live:
        yield absent(dump, "ConfigMap", where, section.key, cure, "scheduler-missing")
        return
    if not dump.find("Deployment", SCHEDULER, scheduler.namespace):
        yield absent(dump, "Deployment", where, section.key, cure, "scheduler-missing")
    try:
        current = preference.current(live.data.get(SCHEDULER_KEY, "")) or "not set"
    except preference.Ambiguous as reason:
        current = f"unclear ({reason})"
    if current != scheduler.node_preference:
        message = f"the scheduler's nodePreference is {current} and should be {scheduler.node_preference}"
        yield Finding("setting-drift", section["nodePreference"].key, message, SYNC)


def imported(dump: Observation, operators: Operators, notes: Notes) -> dict[str, str]:
    config_map = dump.find("ConfigMap", SCHEDULER)
    if not config_map:
        return {}
    try:
        current = preference.current(config_map.data.get(SCHEDULER_KEY, ""))
    except preference.Ambiguous as reason:
        notes.add(f"The scheduler's settings were not read: {reason}.")
        return {}
    if not current:
        notes.add("IBM's scheduler has no nodePreference. Add `scheduler: {}` to pack GPU pods onto few nodes.")
        return {}
    is_elsewhere = config_map.namespace not in ("", PRODUCT.schema["properties"]["namespace"]["default"])
    return ({"namespace": config_map.namespace} if is_elsewhere else {}) | {"nodePreference": current}


def edits(desired: Desired, found: Mapping[Ref, Json | None]) -> Iterator[str]:
    return (f"Restart the scheduler once, to {edit}" for edit in task.due(desired, found))


VERIFY = Part(findings=findings)
IMPORT = importing.Part(imported)
TASK = Task(task.needed, task.refusals, edits)

"""Renders the scheduler's setting for the agent, and its ConfigMap if Argo CD is to own it."""

import json
from collections.abc import Iterator

from ...agent.tasks import preference
from ...agent.tasks.preference import SCHEDULER_KEY
from ...model.cluster import Cluster
from ...model.hardware.configs import digest
from ...render.part import Output, Part, Reader
from .inventory import Scheduler


def outputs(cluster: Cluster) -> Iterator[Output]:
    scheduler = cluster.section(Scheduler)
    assert scheduler
    data = dict(scheduler.export.data) if scheduler.export else {}
    if data:
        data[SCHEDULER_KEY] = preference.changed(data[SCHEDULER_KEY], scheduler.node_preference)
    # Argo CD applies a whole ConfigMap itself. Its digest tells the agent when to restart the scheduler.
    context = {"scheduler": scheduler, "data": data, "digest": data and digest(json.dumps(data, sort_keys=True), 16)}
    yield Output("patches/scheduler.json", "scheduler/patch.json.j2", context, Reader.AGENT)
    yield Output("scheduler.yaml", "scheduler/objects.yaml.j2", context, Reader.ARGO_CD)


PART = Part(outputs)

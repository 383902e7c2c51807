"""IBM's scheduling service: pack GPU pods onto few nodes."""

import json
from collections.abc import Iterator

from ..agent.tasks import preference
from ..hardware.naming import digest
from ..model import Cluster
from .output import Output, Reader

CHECKS = ()


def outputs(cluster: Cluster) -> Iterator[Output]:
    if not (scheduler := cluster.scheduler):
        return
    data = dict(scheduler.export.data) if scheduler.export else {}
    if data:
        data[preference.SCHEDULER_KEY] = preference.changed(data[preference.SCHEDULER_KEY], scheduler.node_preference)
    # Argo CD applies a whole ConfigMap itself. Its digest tells the agent when to restart the scheduler.
    context = {"scheduler": scheduler, "data": data, "digest": data and digest(json.dumps(data, sort_keys=True), 16)}
    yield Output("patches/scheduler.json", "scheduler/patch.json.j2", context, Reader.AGENT)
    yield Output("scheduler.yaml", "scheduler/objects.yaml.j2", context, Reader.ARGO_CD)

"""Kueue: a ClusterQueue that has left the inventory stops lending, or its cohort would admit more jobs than fit.

No sync can prune it, as that would wait for its jobs. If it returns to the inventory, the sync restores its quotas.
"""

import logging
from collections.abc import Iterator

from ...core.desired import Desired
from ...core.kube.documents import Json, Ref
from ...core.kube.reasons import Reason
from ..api import Api, ApiError

log = logging.getLogger(__name__)


def run(api: Api, desired: Desired) -> Iterator[Reason]:
    """Edit each such queue, and yield what fails."""
    wanted = desired.documents.get("agent.queues.json")
    if not wanted:
        return
    queues = Ref(f"kueue.x-k8s.io/{wanted['api']}", "ClusterQueue", "clusterqueues", "")
    try:
        for page in api.pages(queues.path, labelSelector="gpugen/part=kueue"):
            for name in sorted({queue["metadata"]["name"] for queue in page} - set(wanted["names"])):
                api.edit(queues._replace(name=name).path, _stop_lending)
    except ApiError as error:
        if error.status != 404:
            yield Reason("ApiError", f"a queue that has left the inventory may still lend its quota: {error}")


def _stop_lending(queue: Json) -> None:
    spec = queue["spec"]
    flavors = (flavor for group in spec.get("resourceGroups", ()) for flavor in group["flavors"])
    lent = [quota for flavor in flavors for quota in flavor["resources"] if quota.get("lendingLimit") != "0"]
    if lent and (spec.get("cohortName") or spec.get("cohort")):
        log.info("ClusterQueue %s: it has left the inventory, so it lends nothing now", queue["metadata"]["name"])
        for quota in lent:
            quota["lendingLimit"] = "0"

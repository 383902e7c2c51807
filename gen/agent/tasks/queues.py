"""Kueue: a ClusterQueue that has left the inventory is closed, or its quota would be promised twice.

No sync can prune it, as that would wait for its jobs. If it returns to the inventory, the sync opens it again.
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
                api.edit(queues._replace(name=name).path, _close)
    except ApiError as error:
        if error.status != 404:
            yield Reason("ApiError", f"a queue that has left the inventory may still be open: {error}")


def _close(queue: Json) -> None:
    """Let the queue admit from no namespace, and lend nothing. `stopPolicy` would leave its quota in the cohort."""
    spec = queue["spec"]
    if spec.pop("namespaceSelector", None) is not None:
        log.info("ClusterQueue %s: closed, as it has left the inventory", queue["metadata"]["name"])
    if spec.get("cohortName") or spec.get("cohort"):
        flavors = (flavor for group in spec.get("resourceGroups", ()) for flavor in group["flavors"])
        for quota in (quota for flavor in flavors for quota in flavor["resources"]):
            quota["lendingLimit"] = "0"

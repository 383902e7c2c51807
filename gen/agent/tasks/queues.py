"""Kueue: a ClusterQueue that has left the inventory is closed, or its quota would be promised twice.

No sync can prune it, as that would wait for its jobs. If it returns to the inventory, the sync opens it again.
"""

import logging
from collections.abc import Iterator

from ...core.desired import Desired
from ...core.kube import names
from ...core.kube.documents import Json, Ref, dig
from ...core.kube.reasons import Reason
from ..api import ApiError
from ..runner import Runner

log = logging.getLogger(__name__)


def run(runner: Runner, desired: Desired) -> Iterator[Reason]:
    """Close each such queue, and yield what fails."""
    wanted = desired.documents.get("agent.queues.json")
    if not wanted:
        return
    queues = Ref(f"kueue.x-k8s.io/{wanted['api']}", "ClusterQueue", "clusterqueues", "")
    try:
        for page in runner.api.pages(queues.path, labelSelector=f"{names.PART_LABEL}=kueue"):
            still_open = {queue["metadata"]["name"] for queue in page if _is_ours_and_open(queue)}
            for name in sorted(still_open - set(wanted["names"])):
                runner.api.edit(queues._replace(name=name).path, lambda queue: _close(queue, runner))
                log.info("ClusterQueue %s: closed, as it has left the inventory", name)
    except ApiError as error:
        if error.status != 404:
            yield Reason("ApiError", f"a queue that has left the inventory may still be open: {error}")


def _is_ours_and_open(queue: Json) -> bool:
    """Return whether gpugen rendered this queue and has yet to close it. A copy's annotation names the original."""
    is_ours = dig(queue, "metadata", "annotations", "gpugen/queue") == queue["metadata"]["name"]
    return is_ours and "namespaceSelector" in queue["spec"]


def _close(queue: Json, runner: Runner) -> None:
    """Let the queue admit from no namespace, and lend nothing. `stopPolicy` would leave its quota in the cohort."""
    runner.confirm(afresh=True)  # a sync may have added the queue just now, after writing the new desired state
    spec = queue["spec"]
    spec.pop("namespaceSelector", None)
    if spec.get("cohortName") or spec.get("cohort"):
        flavors = (flavor for group in spec.get("resourceGroups", ()) for flavor in group["flavors"])
        for quota in (quota for flavor in flavors for quota in flavor["resources"]):
            quota["lendingLimit"] = "0"

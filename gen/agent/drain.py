"""Which pods a change would harm, and asking them to leave."""

import logging
from collections.abc import Sequence

from .api import Api, ApiError
from .pods import Pod
from .taints import DCM_TAINT
from .targets import Target

log = logging.getLogger(__name__)


def stale_drivers(target: Target, pods: Sequence[Pod]) -> list[Pod]:
    """Driver pods from before their toleration. The taint would stop them, so they are replaced first."""
    evicting = target.disruption.evicting
    return [pod for pod in pods if pod.is_driver and not all(taint.tolerated_by(pod.tolerations) for taint in evicting)]


def affected(target: Target, pods: Sequence[Pod]) -> list[Pod]:
    """The pods that must be gone first. A NoExecute taint ignores disruption budgets, and hits CPU pods too."""
    change = target.disruption
    takes_gpus = change.repartition or change.mps or bool(stale_drivers(target, pods))
    taints = [*change.evicting, *([DCM_TAINT] if change.repartition and target.vendor == "amd" else [])]

    def is_hit(pod: Pod) -> bool:
        is_repelled = not all(taint.tolerated_by(pod.tolerations) for taint in taints)
        if target.vendor in pod.gpu_vendors:
            return takes_gpus or is_repelled
        return is_repelled and not pod.is_tied_to_node

    return [pod for pod in pods if is_hit(pod)]


def evict(api: Api, pod: Pod, *, only_ask: bool = False) -> bool:
    """Go through the Eviction API, which obeys disruption budgets. False if the answer is no for now."""
    if pod.is_leaving:
        return True
    eviction = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": pod.name, "namespace": pod.namespace},
        "deleteOptions": {"preconditions": {"uid": pod.uid}},  # a StatefulSet reuses the name elsewhere
    }
    try:
        api.create(f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}/eviction{'?dryRun=All' * only_ask}", eviction)
    except ApiError as error:
        if error.status in (401, 403):
            raise
        return error.status in (404, 409)
    if not only_ask:
        log.info("%s: evicted pod %s", pod.node, pod)
    return True

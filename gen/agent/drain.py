"""Which pods a change would harm, and asking them to leave."""

import logging
import time
from collections.abc import Iterable, Sequence

from ..core.taints import DCM_TAINT, Taint
from .api import Api, ApiError
from .pods import Pod
from .targets import Target

log = logging.getLogger(__name__)

_RETRY_POLLS = 5


def affected(target: Target, pods: Sequence[Pod]) -> list[Pod]:
    """The pods that must be gone first. A NoExecute taint ignores disruption budgets, and hits CPU pods too."""
    change = target.disruption
    takes_gpus = change.repartition or change.mps or bool(stale_drivers(target, pods))
    taints = [*change.evicting, DCM_TAINT] if target.needs_dcm_taint else change.evicting

    def is_hit(pod: Pod) -> bool:
        if target.vendor in pod.gpu_vendors:
            return takes_gpus or not _tolerates(pod, taints)
        return not (pod.is_tied_to_node or _tolerates(pod, taints))

    return [pod for pod in pods if is_hit(pod)]


def stale_drivers(target: Target, pods: Sequence[Pod]) -> list[Pod]:
    """Driver pods from before their toleration. The taint would stop them, so they are replaced first."""
    return [pod for pod in pods if pod.is_driver and not _tolerates(pod, target.disruption.evicting)]


def still_to_be_stopped(taint: Taint, pods: Sequence[Pod]) -> list[Pod]:
    return [pod for pod in pods if not (pod.is_static or _tolerates(pod, [taint]))]


def _tolerates(pod: Pod, taints: Iterable[Taint]) -> bool:
    return all(taint.tolerated_by(pod.tolerations) for taint in taints)


class Evictor:
    """Goes through the Eviction API, which obeys disruption budgets."""

    def __init__(self, api: Api, poll: float) -> None:
        self._api, self._interval = api, _RETRY_POLLS * poll
        self._refusals: dict[str, tuple[float, str]] = {}
        """When and why, by the pod's uid."""

    def evict(self, pod: Pod) -> str | None:
        """Returns the reason if the answer is no for now."""
        if pod.is_leaving:
            return None
        if (last := self._refusals.get(pod.uid)) and time.monotonic() - last[0] < self._interval:
            return last[1]
        if refusal := self._ask(pod):
            self._refusals[pod.uid] = time.monotonic(), refusal
        else:
            log.info("%s: evicted pod %s", pod.node, pod)
        return refusal

    def could_evict(self, pod: Pod) -> bool:
        return not (pod.is_tied_to_node or pod.is_leaving or self._ask(pod, "?dryRun=All"))

    def _ask(self, pod: Pod, query: str = "") -> str | None:
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": pod.name, "namespace": pod.namespace},
            "deleteOptions": {"preconditions": {"uid": pod.uid}},  # a StatefulSet reuses the name elsewhere
        }
        try:
            self._api.create(f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}/eviction{query}", eviction)
        except ApiError as error:
            # Budgets are not the only ones to refuse: so do webhooks, and a namespace that is being deleted.
            return None if error.status == 404 else error.message
        return None

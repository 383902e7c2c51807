"""Finds the pods that a change would harm, and evicts them."""

from collections.abc import Sequence

from ..context import Context
from ..desired import Rollout
from ..kube.actions import Evict
from ..kube.nodes import Node
from ..kube.pods import LONGEST_SECONDS, Pod
from ..kube.reasons import Reason, by_number, named, some
from ..kube.records import Aspect
from ..nodes.targets import Target
from ..vendors import NVIDIA

_RETRY_SECONDS = 5
_TRIAL_SECONDS = 60
"""How long the answer to a dry-run eviction stays valid."""
_KILL_SECONDS = 60
"""How long a kubelet may need beyond a pod's grace period."""


def pods_on(context: Context, node: Node) -> Sequence[Pod]:
    """Return the node's pods, without those that the scheduler chose it for before its cordon and has given up."""
    pods = context.pods_on(node)
    if node.rollout and node.is_cordoned and context.seconds_since(node.rollout.since) > LONGEST_SECONDS:
        return [pod for pod in pods if outlasts_cordon(pod)]
    return pods


def outlasts_cordon(pod: Pod) -> bool:
    """Return whether the pod may still be in the way once a cordon has made the scheduler give up its choices."""
    return pod.is_bound or pod.ignores_cordon


def in_the_way(target: Target, pods: Sequence[Pod]) -> list[Pod]:
    """Return the pods that must be gone first. A NoExecute taint ignores disruption budgets, and hits CPU pods too."""
    change = target.change
    takes_gpus = bool(change.aspects - {Aspect.TAINTS} or stale_drivers(target, pods))
    taints = [*change.evicting, *filter(None, [target.repartition_taint])]

    def is_hit(pod: Pod) -> bool:
        if pod.is_gpu_client and change.resets_gpus and target.vendor is NVIDIA:
            return False
        if target.vendor.name in pod.gpu_vendors:
            return takes_gpus or not pod.tolerates(taints)
        return not (pod.is_tied_to_node or pod.tolerates(taints))

    return list(filter(is_hit, pods))


def watching(target: Target, pods: Sequence[Pod]) -> list[Pod]:
    """Return the pods that can reach GPUs that are to be reset, and that no drain waits for."""
    return [pod for pod in pods if pod.watches_gpus and target.change.resets_gpus]


def stale_drivers(target: Target, pods: Sequence[Pod]) -> list[Pod]:
    """Return the driver pods from before their toleration. The taint would stop them, so they are replaced first."""
    if target.change.driver is not None:
        return []
    return [pod for pod in pods if pod.is_driver and not pod.tolerates(target.change.evicting)]


def movable(settings: Rollout, pods: Sequence[Pod]) -> list[Pod]:
    """Return those of the pods that the agent evicts. It waits for the others."""
    awaited = [pod for pod in pods if settings.wait_for and settings.wait_for.items() <= pod.labels.items()]
    return [pod for pod in pods if settings.evicts and pod.is_evictable and pod not in awaited]


def without_reservations(pods: Sequence[Pod]) -> Sequence[Pod]:
    """Leave out the reservations, which go with their users. Keep them if no user is left."""
    return [pod for pod in pods if not pod.is_reservation] or pods


def are_about_to_go(context: Context, pods: Sequence[Pod], to_evict: Sequence[Pod]) -> bool:
    """Return whether each pod is terminating, unbound, or yet to be evicted. A drain does not time out then."""

    def is_about_to_go(pod: Pod) -> bool:
        if not outlasts_cordon(pod):
            return True
        if pod.is_terminating:
            return context.now.timestamp() < pod.grace_ends + _KILL_SECONDS
        return pod in to_evict and pod.uid not in context.snapshot.evictions

    return all(map(is_about_to_go, without_reservations(pods)))


def described(context: Context, pods: Sequence[Pod]) -> Reason:
    """Return a reason that names the pods in the way, and says why any of them cannot be evicted."""
    code, phrases = "PodsRunning", []
    for pod in pods:
        answer = context.snapshot.evictions.get(pod.uid)
        if not pod.is_bound:
            note = " (which the scheduler is about to bind there)"
        elif pod.is_tied_to_node:
            code, note = "PodUnevictable", " (a DaemonSet's or a static pod, which eviction cannot move)"
        elif pod.is_reservation:
            note = " (which KAI removes after its last user)"
        elif answer and answer.refusal and not pod.is_terminating:
            code, note = "EvictionRefused", f" (not evicted: {answer.refusal})"
        else:
            note = ""
        phrases.append(f"{pod}{note}")
    return Reason(code, named("pod", phrases))


def cordon_ignored(pods: Sequence[Pod]) -> Reason:
    """Return a reason that names the workloads whose pods tolerate the cordon."""
    workloads = sorted({f"{pod.owner} in namespace {pod.namespace}" if pod.owner else f"pod {pod}" for pod in pods})
    problem = by_number(workloads, "tolerates the cordon, so its pods", "tolerate the cordon, so their pods")
    cure = f"narrow that toleration, or stop the {by_number(workloads, 'workload', 'workloads')}"
    return Reason("CordonIgnored", f"{some(workloads)} {problem} come back when evicted", cure)


def evictions(context: Context, pods: Sequence[Pod]) -> list[Evict]:
    """Return an eviction for each pod that is not terminating, unless one was refused a moment ago."""

    def is_due(pod: Pod) -> bool:
        answer = context.snapshot.evictions.get(pod.uid)
        return not (answer and answer.refusal and context.seconds_since(answer.at) < _RETRY_SECONDS)

    return [Evict(pod) for pod in pods if not pod.is_terminating and is_due(pod)]


def trials(context: Context, pods: Sequence[Pod]) -> list[Evict] | None:
    """Return the dry-run evictions still needed to show that all these pods can be evicted. None if one cannot."""
    answers = {pod.uid: context.snapshot.evictions.get(pod.uid) for pod in pods}
    recent = {uid: each for uid, each in answers.items() if each and context.seconds_since(each.at) < _TRIAL_SECONDS}
    if any(pod.is_terminating for pod in pods) or any(answer.refusal for answer in recent.values()):
        return None
    return [Evict(pod, is_trial=True) for pod in pods if pod.uid not in recent]

"""What to tell the person on call about a node: what is in its way, and the next step."""

from typing import NamedTuple

from ..core.pods import Pod
from ..core.states import NodeStatus, State
from ..live import observing
from .status import Status

_REPAIR = "list it under its pool's `outOfService`"
_OPERAND = "Check the GPU operator's log, and the node's kubelet."
_PODS = "Let the pods finish, or move them."
# A code is left out if there is nothing to do, or if its message gives the cure.
STEPS = {
    "BudgetTaken": "Wait for the unavailable nodes, list broken ones under `outOfService`, or raise `maxUnavailable`.",
    "DriverStale": _OPERAND,
    "DriverUpgrade": "Let the GPU operator's driver upgrade finish, or fix it if it is stuck.",
    "EvictionRefused": "Add a replica, or relax the disruption budget.",
    "ForeignTaint": "Ask whoever set the taint.",
    "GpuRemediation": "Let AMD's remediation workflow finish, or resume it if it is waiting for you.",
    "Halted": "Deal with the failed node first.",
    "LayoutUnknown": "Fix the node's device plugin or GPU discovery.",
    "MachineConfigUpdate": "Let the update finish; see `oc get machineconfigpools`.",
    "NodeNotReady": f"Repair the node, or {_REPAIR}.",
    "OperandStale": _OPERAND,
    "OperandsPaused": _OPERAND,
    "OperandsStopping": _OPERAND,
    "OutOfService": "Once it is repaired, take it off the list.",
    "Paused": "Run `gpugen resume`.",
    "PodUnevictable": "Take the DaemonSet or the static pod off the node.",
    "PoolNotReady": f"Repair that node, {_REPAIR}, or revert the change.",
}
AFTER_FAILURE = {
    "OperatorFailed": "After the repair, delete that pod to start a new attempt.",
    "TimedOut": "Check its device plugin, and look for a dead GPU.",
}


class Obstacle(NamedTuple):
    """A pod in the way of a drain."""

    pod: Pod
    owner: str
    refusal: str | None
    """Why it cannot be evicted, if the agent would evict it."""


def obstacles(status: Status, node: NodeStatus) -> list[Obstacle]:
    workloads, answers = status.observation.workloads, status.observation.snapshot.evictions
    refusals = {pod.uid: answers[pod.uid].refusal for pod in node.pods if pod.uid in answers}
    return [Obstacle(pod, workloads[pod.uid].owner, refusals.get(pod.uid)) for pod in node.pods]


def message(status: Status, node: NodeStatus) -> str:
    """Return the core's message. For a deferred node, add which budgets it is still waiting for."""
    if node.state is State.UP_TO_DATE:
        return ""
    if not node.reason:
        if node.state is State.UPDATING:
            has_pool = node.target and node.target.pool
            return "about to get its labels and taints" if has_pool else "about to lose gpugen's labels and taints"
        is_unknown = node.state.public == "draining" and observing.PODS in status.unread
        return "its pods were not read" if is_unknown else "ready for the agent's next step"
    if node.reason.code != "Deferred":
        return node.reason.message
    refusals = {each.refusal for each in obstacles(status, node) if each.refusal}
    return "; ".join([node.reason.message, *sorted(refusals)])


def next_step(status: Status, node: NodeStatus) -> str | None:
    code, pool = node.reason.code if node.reason else "", node.target.governed_by if node.target else None
    settings = (pool or status.desired).rollout
    if node.state is State.FAILED:
        return AFTER_FAILURE.get(code)
    if code in ("PodsRunning", "Deferred"):
        if any(each.refusal for each in obstacles(status, node)):
            return STEPS["EvictionRefused"]
        return _PODS if settings.evicts else f"{_PODS} `rollout.busyNodes: evict` would evict them."
    if code == "Soaking" and settings.soak is None:
        return "Try the canary. Then run `gpugen resume`, or revert the change."
    return STEPS.get(code)

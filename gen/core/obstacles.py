"""What keeps a node from its target: it is blocked until a person acts, or it only has to wait."""

from . import evidence
from .context import Context
from .documents import dig
from .nodes import Node
from .reasons import Reason
from .targets import Target
from .vendors import AMD, MIG, NVIDIA


def blocked(context: Context, node: Node, target: Target) -> Reason | None:
    """Say what a person has to correct before the node is touched."""
    if not (pool := target.pool):
        return None
    if len(pools := context.desired.pools_with(node)) > 1:
        return Reason("TwoPools", f"it matches pools {pools[0].name} and {pools[1].name}. Make their members differ.")
    if pool.vendor is AMD and pool.layout and not target.labels.get(AMD.layouts.label):
        cure = "State the pool's `partition`, SPX/NPS1 to undo it."
        if evidence.shows_division(node, pool):
            return Reason("PartitionUnstated", f"it is partitioned, and pool {pool.name} is not. {cure}")
    if layout := target.new_name(node, MIG):
        if context.configs[MIG].foreign_file_lacks(layout):
            message = f"the operator reads your {context.configs[MIG].foreign}, which has no config {layout}."
            return Reason("LayoutUndefined", f"{message} Add it there.")
        if target.change.repartitions and (mismatch := evidence.wrong_hardware(node, pool)):
            return Reason("WrongHardware", mismatch)
    return untolerated_taint(context, node, target)


def untolerated_taint(context: Context, node: Node, target: Target) -> Reason | None:
    """Find a pod that the GPUs depend on, that a new taint would keep off, and whose tolerations are not gpugen's."""
    for taint in target.new_taints(node):
        for pod in context.pods_on(node):
            if pod.is_leaving or pod.tolerates([taint]):
                continue
            if pod.is_nfd:  # without its labels, the operator removes its whole stack from the node
                return Reason(
                    "TaintUntolerated",
                    f"Node Feature Discovery's pod {pod} does not tolerate {taint}. Add the toleration to NFD's "
                    "workers first (on OpenShift, spec.operand.workerTolerations of the NodeFeatureDiscovery).",
                )
            if pod.is_driver and dig(context.operator(NVIDIA), "spec", "driver", "useNvidiaDriverCRD"):
                return Reason(
                    "TaintUntolerated",
                    f"driver pod {pod} does not tolerate {taint}. Add the toleration to spec.tolerations of its "
                    "NVIDIADriver first, and let the operator replace the pod.",
                )
    return None


def awaited(context: Context, node: Node, target: Target) -> Reason | None:
    """Say what the node waits for, apart from its turn and from being empty."""
    if target.change and node.driver_upgrade:
        return Reason("DriverUpgrade", f"its driver upgrade ({node.driver_upgrade})")
    if target.change and node.is_down:
        return Reason("NodeNotReady", "its kubelet to be Ready")
    if (taint := target.repartition_taint) in node.taints and not (node.progress and node.progress.tainted):
        return Reason("ForeignTaint", f"whoever set the taint {taint} to remove it")
    # The agent's own edits to the operator restart its device plugins. A silent node proves nothing either way.
    is_undecided = (
        target.new_name(node, target.vendor.layouts) and target.pool and evidence.is_undecided(node, target.pool)
    )
    if is_undecided and any(pod.gpu_vendors for pod in context.pods_on(node)):
        return Reason("LayoutUnknown", "its device plugin to offer GPUs again, which may show that it needs no drain")
    for file, configs in context.configs.items():
        name = configs.is_in_use and target.new_name(node, file)
        if name and (unseen := configs.unseen(name, context.pods_on(node), context.now)):
            return unseen
    for taint in target.new_taints(node):
        for pod in context.pods_on(node):
            # The operator does not replace a driver pod by itself. The drain sees to that, where it matters.
            is_operand = pod.operand_of is target.vendor and not (pod.is_driver or pod.is_nfd or pod.is_leaving)
            if is_operand and not pod.tolerates([taint]):
                return Reason("OperandStale", f"pod {pod} to be replaced by one that tolerates {taint}")
    return None


def waiting_for(what: Reason) -> Reason:
    return what._replace(message=f"waiting for {what.message}")

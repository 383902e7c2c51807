"""What keeps a node from its target: an objection needs a person, and an obstacle only needs time."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ..core.taints import DCM_TAINT
from . import evidence
from .configs import MIG, Configs, Kind
from .documents import Json, dig
from .nodes import Node
from .pods import Pod
from .survey import Survey
from .targets import Target


class Gates:
    def __init__(self, survey: Survey, configs: Mapping[Kind, Configs], cluster_policy: Json | None) -> None:
        self._survey, self._configs = survey, configs
        self._has_driver_objects = bool(dig(cluster_policy, "spec.driver.useNvidiaDriverCRD"))

    def objection(self, node: Node, target: Target) -> str | None:
        if not (pool := target.pool):
            return None
        if len(pools := self._survey.pools_of(node)) > 1:
            return f"it matches pools {pools[0].name} and {pools[1].name}. Make their members differ."
        if pool.vendor == "amd" and pool.layout and not target.layout and evidence.shows_division(node, pool):
            return f"it is partitioned, and pool {pool.name} is not. State the pool's `partition`, SPX/NPS1 to undo it."
        if layout := target.new_name(node, MIG):
            if file := self._configs[MIG].foreign_file_without(layout):
                return f"the operator reads your ConfigMap {file}, which has no config {layout}. Add it there."
            if target.disruption.repartition and (mismatch := evidence.wrong_hardware(node, pool)):
                return mismatch
        return self.taint_objection(node, target)

    def taint_objection(self, node: Node, target: Target) -> str | None:
        """For the pods that the GPUs depend on, and whose tolerations the agent cannot set."""
        for taint in target.new_taints(node):
            for pod in self._survey.pods_on(node.name):
                if pod.is_leaving or taint.tolerated_by(pod.tolerations):
                    continue
                if pod.is_nfd:  # without its labels, the operator removes its whole stack from the node
                    return (
                        f"Node Feature Discovery's pod {pod} does not tolerate {taint}. Add the toleration to NFD's "
                        "workers first (on OpenShift, spec.operand.workerTolerations of the NodeFeatureDiscovery)."
                    )
                if pod.is_driver and self._has_driver_objects:
                    return (
                        f"driver pod {pod} does not tolerate {taint}. Add the toleration to spec.tolerations of its "
                        "NVIDIADriver first, and let the operator replace the pod."
                    )
        return None

    def obstacle(self, node: Node, target: Target, pods: Sequence[Pod] | None = None) -> str | None:
        """What the node waits for, apart from being empty. Without `pods`, the survey's are used if they matter."""

        def running() -> Sequence[Pod]:
            return self._survey.pods_on(node.name) if pods is None else pods

        if target.disruption and node.driver_upgrade:
            return f"its driver upgrade ({node.driver_upgrade})"
        if target.disruption and node.is_down:
            return "its kubelet to be Ready"
        if target.needs_dcm_taint and DCM_TAINT in node.taints and not (node.progress and node.progress.tainted):
            return f"whoever set the taint {DCM_TAINT} to remove it"
        # The run's own edits to the operator restart its device plugins. A silent node proves nothing either way.
        is_relabelled = target.layout not in (None, node.layout(target.vendor))
        is_undecided = is_relabelled and target.pool and evidence.is_undecided(node, target.pool)
        if is_undecided and any(pod.gpu_vendors for pod in running()):
            return "its device plugin to offer GPUs again, which may show that it needs no drain"
        for kind, configs in self._configs.items():
            name = target.new_name(node, kind)
            if name and configs.is_in_use and (unseen := configs.unseen(name, running())):
                return unseen
        for taint in target.new_taints(node):
            for pod in running():
                # The operator does not replace a driver pod by itself. The drain sees to that, where it matters.
                is_operand = pod.operand_of == target.vendor and not (pod.is_driver or pod.is_nfd or pod.is_leaving)
                if is_operand and not taint.tolerated_by(pod.tolerations):
                    return f"pod {pod} to be replaced by one that tolerates {taint}"
        return None

"""All that can be checked before the first write. Each check yields its objections."""

from collections.abc import Iterator, Mapping

from ..core import disruption, names
from . import shared
from .configs import OPERATORS, is_mps
from .documents import Json, dig
from .gates import Gates
from .journal import some
from .nodes import Node
from .plan import Plan
from .survey import Survey
from .targets import Targets

_SECTIONS = {
    "ClusterPolicy": "Install NVIDIA's GPU operator, or set nvidia.clusterPolicy to its name.",
    "DeviceConfig": "Install AMD's GPU operator, or set amd.namespace and amd.deviceConfig.",
    "Console": "The dashboard needs OpenShift's console.",
}
_STRATEGY_KEYS = {"nvidia": "nvidia.migStrategy", "amd": "amd.resourceNaming"}


def missing_objects(plan: Plan, live: Mapping[str, Json]) -> Iterator[str]:
    for kind, patch in plan.patches.items():
        if patch.fields and kind not in live:
            yield f"there is no {patch}. {_SECTIONS[kind]}"


def disabled_mig_manager(plan: Plan, live: Mapping[str, Json]) -> Iterator[str]:
    is_disabled = dig(live.get("ClusterPolicy"), "spec.migManager.enabled") is False
    if is_disabled and not all(pool.whole for pool in plan.pools_of("nvidia")):
        yield "the ClusterPolicy has spec.migManager.enabled off, so nothing would apply a MIG layout. Turn it on."


def strategies(plan: Plan, live: Mapping[str, Json], survey: Survey) -> Iterator[str]:
    for vendor, kind in OPERATORS.items():
        field, key = shared.STRATEGY_FIELDS[vendor], _STRATEGY_KEYS[vendor]
        present, wanted = dig(live.get(kind), f"spec.{field}"), plan.patches[kind].fields.get(field)
        pools = plan.pools_of(vendor)
        matters = any(not pool.whole or is_mps(pool.sharing) or (vendor == "amd" and pool.layout) for pool in pools)
        if wanted is None and matters and present not in (None, "single"):
            yield (
                f"the cluster's strategy is {present}, and the inventory assumes single. State {key}: it is never "
                "undone, so a revert must keep it too."
            )
        elif wanted and kind in live and disruption.changes_strategy(present, wanted):
            # A node in the middle of a change is cordoned, and gets the new plan's layout before it comes back.
            nodes = [node for node in survey.nodes.values() if not node.is_repartitioning]
            if invalid := [node.name for node in nodes if not _is_valid_under(node, vendor, wanted)]:
                need = "stop using MPS" if wanted == "mixed" else "have one kind of device"
                yield (
                    f"under strategy {wanted}, node {some(invalid)} would offer no GPUs. This takes two merges: keep "
                    f"{key} at {present or 'single'} until those nodes {need}, then change it."
                )


def _is_valid_under(node: Node, vendor: str, strategy: str) -> bool:
    if strategy == "mixed":
        return vendor == "amd" or not (node.runs_mps or is_mps(node.labels.get(names.SHARING_LABEL)))
    kinds = node.devices(vendor).keys() | (node.mig_resources if vendor == "nvidia" else set())
    return len(kinds) <= 1 and node.layout(vendor) != "all-enabled"


def driver_restarts(plan: Plan, live: Mapping[str, Json], survey: Survey) -> Iterator[str]:
    for vendor, kind in OPERATORS.items():
        patch = plan.patches[kind]
        if kind not in live or patch.owned_in_git or plan.rollout.allow_driver_restart:
            continue
        if any(map(shared.is_tolerations, shared.shortfall(plan, patch, live[kind]))) and (
            busy := [f"{pod} on {name}" for name in survey.nodes for pod in survey.gpu_pods_on(name, vendor)]
        ):
            yield (
                f"a new taint needs a toleration in {patch}, which restarts the operator's pods on every node, the "
                f"driver too, while GPU pods run: {some(busy)}. Wait until they finish, or set "
                "rollout.allowDriverRestart to accept that they may be stopped."
            )


def untolerated_taints(survey: Survey, targets: Targets, gates: Gates) -> Iterator[str]:
    """One node is enough to tell: a DaemonSet's pods are all alike."""
    for node in survey.nodes.values():
        if objection := gates.taint_objection(node, targets.of(node)):
            yield f"node {node.name}: {objection}"
            return

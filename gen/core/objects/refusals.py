"""The reasons for which nothing of a desired state is applied. Each check is a function that yields them."""

from collections.abc import Iterator, Sequence

from ..context import Context
from ..kube.documents import dig
from ..kube.nodes import Node
from ..kube.reasons import Reason, by_number, named
from ..nodes import strategy
from ..nodes.configs import Configs
from ..rollout import obstacles
from ..vendors import NVIDIA, SHARING, VENDORS
from . import machinesets, restarts


def refusals(context: Context) -> Iterator[Reason]:
    for configs in context.configs.values():
        if configs.was_in_use or not configs.is_in_use or context.snapshot.objects.get(configs.ref, {}) is None:
            continue
        for name, nodes in configs.nodes_naming.items():
            if not (configs.will_have(name) or _can_wait_for_drain(context, configs, name, nodes)):
                yield orphaned(context, configs, name, nodes)


def orphaned(context: Context, configs: Configs, name: str, nodes: Sequence[Node]) -> Reason:
    """Return the refusal for a config that is in use and has no entry in gpugen's file."""
    if nodes:
        subject = f"{named('node', [node.name for node in nodes])} {by_number(nodes, 'names', 'name')}"
        otherwise = f"relabel the {by_number(nodes, 'node', 'nodes')}"
    else:
        subject, otherwise = "the ClusterPolicy's default names", f"clear {'.'.join(configs.file.default)}"
    cure = "if it means a pool's layout, add it to that pool's configAliases"
    if any(name in pool.aliases for pool in context.desired.pools):
        cure = (
            "it is among a pool's configAliases, but that pool's config would change what a node offers now. "
            f"Copy your entry into ConfigMap {configs.file.config_map}, which keeps it"
        )
    problem = f"{subject} the {configs.file.name} config {name}, which gpugen's file lacks"
    return Reason("ConfigOrphaned", problem, f"{cure}; or else {otherwise}")


def _can_wait_for_drain(context: Context, configs: Configs, name: str, nodes: Sequence[Node]) -> bool:
    """Return whether the nodes can keep naming a missing config until they are drained.

    That happens with an alias that does not match the nodes, which gets no entry. An unknown layout leaves the GPUs as
    they are, but an unknown sharing config stops the device plugin.
    """
    pools = map(context.desired.pool_of, nodes)
    return configs.file is not SHARING and all(pool and name in pool.aliases for pool in pools)


def of(context: Context) -> list[Reason]:
    """Return every reason to refuse the desired state."""
    return [*(reason for check in _CHECKS for reason in check(context)), *context.snapshot.task_refusals]


def unreadable_records(context: Context) -> Iterator[Reason]:
    return (node.unreadable for node in context.snapshot.nodes.values() if node.unreadable)


def missing_objects(context: Context) -> Iterator[Reason]:
    own = [context.desired.state, *(each.ref for each in context.configs.values() if each.is_in_use)]
    for ref in own:
        if context.snapshot.objects.get(ref, {}) is None:
            problem = f"{ref} is missing from namespace {ref.namespace}"
            yield Reason("ObjectMissing", problem, "sync the whole overlay", ref)
    for ref, patch in context.desired.patches.items():
        if context.snapshot.objects.get(ref, {}) is None:
            yield Reason("ObjectMissing", f"there is no {ref}", patch.if_missing.removesuffix("."), ref)


def disabled_mig_manager(context: Context) -> Iterator[Reason]:
    is_disabled = dig(context.operator(NVIDIA), "spec", "migManager", "enabled") is False
    if is_disabled and not all(pool.whole for pool in context.desired.pools_of(NVIDIA)):
        problem = "the ClusterPolicy has spec.migManager.enabled off, so nothing would apply a MIG layout"
        yield Reason("MigManagerOff", problem, "turn it on")


def strategies(context: Context) -> Iterator[Reason]:
    for vendor in VENDORS.values():
        operator, key = context.operator(vendor), vendor.strategy_key
        present = strategy.of(vendor, operator or {})
        wanted = context.desired.operator_patch(vendor).value(vendor.strategy_field)
        if strategy.unstated(context.desired, vendor, operator):
            yield Reason(
                "StrategyUnstated",
                f"the cluster's strategy is {present}, and the inventory assumes single",
                f"state {key}",
            )
        elif operator and strategy.changes(present, wanted):
            # A node in the middle of a change is cordoned, and gets the desired layout before it comes back.
            nodes = [n for n in context.in_service if not (n.is_repartitioning or n.name in context.ending_mps)]
            if invalid := [node.name for node in nodes if not strategy.suits_node(wanted, node, vendor)]:
                yield Reason(
                    "StrategyUnsafe",
                    f"under strategy {wanted}, {named('node', invalid)} would offer no GPUs",
                    f"keep {key} at {present} "
                    f"until {by_number(invalid, 'that node has', 'those nodes have')} {strategy.requirement(wanted)}. "
                    "The agent does that itself only for a node that is in a pool or leaves one, "
                    "and if it may edit the operator's object",
                )


def untolerated_taints(context: Context) -> Iterator[Reason]:
    """Report the first node only, as a DaemonSet's pods are all alike."""
    for node in context.in_service:
        if reason := obstacles.untolerated_taint(context, node, context.targets[node.name]):
            yield reason.prefixed(f"node {node.name}: ")
            return


_CHECKS = (
    unreadable_records,
    missing_objects,
    disabled_mig_manager,
    strategies,
    restarts.refusals,
    untolerated_taints,
    refusals,
    machinesets.refusals,
)

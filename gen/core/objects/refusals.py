"""The reasons for which nothing of a desired state is applied. Each check is a function that yields them."""

from collections.abc import Iterator, Sequence

from ..context import Context
from ..kube.documents import Json, Ref
from ..kube.nodes import Node
from ..kube.patches import Delivery, Patch, is_from_chart
from ..kube.reasons import Reason, by_number, named, some
from ..nodes import strategy
from ..nodes.configs import Configs
from ..rollout import drivers, obstacles
from ..vendors import NVIDIA, SHARING, VENDORS, Vendor
from . import machinesets, restarts

_OUTRANKING = (
    "a later `-f` or `--set`, a HelmRelease's `values`, Argo CD's `values`, `valuesObject` or `parameters`, "
    "or Terraform's `set`"
)


def of(context: Context) -> list[Reason]:
    """Return every reason to refuse the desired state."""
    return [
        *(node.unreadable for node in context.snapshot.nodes.values() if node.unreadable),
        *_missing_objects(context),
        *_helms_objects(context),
        *_disabled_mig_manager(context),
        *_strategies(context),
        *drivers.refusals(context),
        *restarts.refusals(context),
        *_untolerated_taints(context),
        *_orphaned_configs(context),
        *machinesets.refusals(context),
        *context.snapshot.task_refusals,
    ]


def _missing_objects(context: Context) -> Iterator[Reason]:
    own = [context.desired.state, *(each.ref for each in context.configs.values() if each.is_in_use)]
    for ref in own:
        if _is_absent(context, ref):
            problem = f"{ref} is missing from namespace {ref.namespace}"
            yield Reason("ObjectMissing", problem, "sync the whole overlay", ref)
    for ref, patch in context.desired.patches.items():
        if _is_absent(context, ref):
            yield Reason("ObjectMissing", f"there is no {ref}", patch.if_missing.removesuffix("."), ref)


def _is_absent(context: Context, ref: Ref) -> bool:
    """Return whether the object is known not to exist."""
    return context.snapshot.objects.get(ref, {}) is None


def _disabled_mig_manager(context: Context) -> Iterator[Reason]:
    wants_mig = not all(pool.whole for pool in context.desired.configured(NVIDIA))
    if wants_mig and context.operators[NVIDIA].lacks_mig_manager:
        problem = "the ClusterPolicy has spec.migManager.enabled off, so nothing would apply a MIG layout"
        yield Reason("MigManagerOff", problem, "turn it on")


def _strategies(context: Context) -> Iterator[Reason]:
    for vendor in VENDORS.values():
        operator, key = context.operator(vendor), vendor.strategy_key
        present = strategy.of(vendor, operator)
        wanted = context.desired.operator_patch(vendor).value(vendor.strategy_field)
        if strategy.unstated(context.desired, vendor, operator):
            yield Reason(
                "StrategyUnstated",
                f"the cluster's strategy is {present}, and the inventory assumes single",
                f"state {key}",
            )
        elif operator and strategy.changes(present, wanted):
            # A node in the middle of a change is cordoned, and gets the desired layout before it comes back.
            others = (node for node in context.in_service if node.name not in context.ending_mps)
            nodes = [node for node in others if not node.is_repartitioning]
            if invalid := [node.name for node in nodes if not strategy.suits_node(wanted, node, vendor)]:
                yield Reason(
                    "StrategyUnsafe",
                    f"under strategy {wanted}, {named('node', invalid)} would offer no GPUs",
                    f"keep {key} at {present} "
                    f"until {by_number(invalid, 'that node has', 'those nodes have')} {strategy.requirement(wanted)}. "
                    "The agent does that itself only for a node that is in a pool or leaves one, "
                    "and if it may edit the operator's object",
                    subject=context.desired.operators[vendor],
                )


def _untolerated_taints(context: Context) -> Iterator[Reason]:
    """Yield why a new taint cannot be set. The first node is enough, as a DaemonSet's pods are all alike.

    Helm's values may still bring the tolerations. A refusal would leave the files that they name empty.
    """
    patches = {vendor: context.desired.operator_patch(vendor) for vendor in VENDORS.values()}
    by_helm = (vendor for vendor, patch in patches.items() if patch.delivery is Delivery.VALUES)
    awaiting = [vendor for vendor in by_helm if patches[vendor].awaits_owner(context.operator(vendor))]
    for node in context.in_service:
        target = context.targets[node.name]
        if target.vendor in awaiting:
            continue
        if reason := obstacles.untolerated_taint(context, node, target):
            yield reason.prefixed(f"node {node.name}: ")
            return
    for pool in context.desired.pools:
        if pool.vendor not in awaiting:
            yield from obstacles.untolerated_in_templates(context, pool)


def _orphaned_configs(context: Context) -> Iterator[Reason]:
    for configs in context.configs.values():
        is_first_use = configs.is_in_use and not configs.was_in_use
        if not is_first_use or _is_absent(context, configs.ref):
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


# Objects whose owner sets gpugen's fields. Helm must, as its next upgrade would fail on an edit, or undo it.


def _helms_objects(context: Context) -> Iterator[Reason]:
    """Yield a reason for each of Helm's objects in which the agent would have to set a field. Undoing is allowed."""
    for ref, patch in context.desired.patches.items():
        obj, vendor = context.snapshot.objects.get(ref), context.desired.vendor_of(ref)
        if patch.delivery is not Delivery.AGENT or not (obj and is_from_chart(obj)):
            continue
        fields = patch.missing(obj)
        if vendor and _continues_change_of_strategy(context, vendor, obj):
            fields = [field for field in fields if field.path != vendor.strategy_field]
        if fields:
            problem = f"Helm owns {ref}, and its next upgrade would fail on an edit of {some(fields)}, or undo it"
            yield Reason("HelmOwned", problem, leaving_to_helm(vendor), ref)


def leaving_to_helm(vendor: Vendor | None) -> str:
    """Return the cure for an inventory that has the agent edit Helm's object. Only an operator's has a known chart."""
    if not vendor:
        return "list it under ownedInGit, and make that edit in its chart"
    return f"set `{vendor}: {{helm: true}}`, and give the release the overlay's helm/{vendor}.yaml"


def _continues_change_of_strategy(context: Context, vendor: Vendor, operator: Json) -> bool:
    """Return whether an earlier release has set the strategy, or has begun to prepare nodes for it."""
    is_preparing = any(context.snapshot.nodes[name].rollout for name in context.ending_mps)
    return is_preparing or strategy.was_set_by_agent(vendor, operator)


def unsynced_owners(context: Context) -> Iterator[Reason]:
    """Yield a reason for each object whose owner has yet to set part of its patch. Nodes must wait for it."""
    for ref, patch in context.desired.patches.items():
        obj = context.snapshot.objects.get(ref)
        if obj and patch.awaits_owner(obj):
            owner = "by Helm" if patch.delivery is Delivery.VALUES else "in Git"
            problem = f"{ref} is owned {owner} and lacks {patch.described(obj)}"
            yield Reason("OwnerUnsynced", problem, inclusion(context.desired.vendor_of(ref), patch), ref)


def inclusion(vendor: Vendor | None, patch: Patch) -> str:
    """Return how the owner of an object gets its patch, and what may undo it."""
    if patch.delivery is Delivery.VALUES:
        return (
            f"upgrade the release with the overlay's helm/{vendor}.yaml as its last values. "
            f"If that has been done, take the key out of what outranks the file: {_OUTRANKING}"
        )
    return (
        f"list the overlay's components/{patch.name or patch.ref.kind.lower()}/transformers under `transformers` "
        "in its kustomization, and sync that Application. "
        "As a Component, it is undone by that kustomization's own patches"
    )

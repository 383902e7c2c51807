"""Refuses to point an operator at gpugen's config file if that would harm nodes that name older configs."""

from collections.abc import Iterator, Sequence

from . import evidence, names
from .configs import Configs
from .context import Context
from .nodes import Node
from .reasons import Reason, by_number, named
from .vendors import MIG, SHARING


def refusals(context: Context) -> Iterator[Reason]:
    for configs in context.configs.values():
        if configs.is_in_use and context.snapshot.objects.get(configs.ref, {}) is not None:
            yield from _of_file(context, configs)


def _of_file(context: Context, configs: Configs) -> Iterator[Reason]:
    reapplies = configs.file.is_reapplied and not configs.wanted.keys() <= configs.present.keys()
    for name, nodes in configs.nodes_naming.items():
        if configs.was_in_use and name in configs.present and not reapplies:
            continue  # nothing changes for these nodes
        if configs.will_have(name):
            yield from _redefined(configs, name, nodes)
            yield from _retries_under_pods(context, configs, name, nodes)
        elif not (configs.was_in_use or _can_wait_for_drain(context, configs, name, nodes)):
            yield orphaned(context, configs, name, nodes)


def orphaned(context: Context, configs: Configs, name: str, nodes: Sequence[Node]) -> Reason:
    """Return the refusal for a config that is in use and has no entry in gpugen's file."""
    if nodes:
        subject = f"{named('node', [node.name for node in nodes])} {by_number(nodes, 'names', 'name')}"
        otherwise = f"relabel the {by_number(nodes, 'node', 'nodes')}"
    else:
        subject, otherwise = "the ClusterPolicy's default names", f"clear {'.'.join(configs.file.default)}"
    cure = "If it means a pool's layout, add it to that pool's configAliases"
    if any(name in pool.aliases for pool in context.desired.pools):
        cure = (
            "It is among a pool's configAliases, but that pool's config would change what a node offers now. "
            f"Copy your entry into ConfigMap {configs.file.config_map}, which keeps it"
        )
    message = f"{subject} the {configs.file.name} config {name}, which gpugen's file lacks."
    return Reason("ConfigOrphaned", f"{message} {cure}; or else {otherwise}.")


def _can_wait_for_drain(context: Context, configs: Configs, name: str, nodes: Sequence[Node]) -> bool:
    """Return whether the nodes can keep naming a missing config until they are drained.

    That happens with an alias that does not match the nodes, which gets no entry. An unknown layout leaves the GPUs as
    they are, but an unknown sharing config stops the device plugin.
    """
    pools = map(context.desired.pool_of, nodes)
    return configs.file is not SHARING and all(pool and name in pool.aliases for pool in pools)


def _redefined(configs: Configs, name: str, nodes: Sequence[Node]) -> Iterator[Reason]:
    """Yield a refusal if the user's MIG file gave a stock name another layout. gpugen's would replace it."""
    if not (configs.file is MIG and configs.replaces_users_file and name in configs.wanted):
        return
    if not name.startswith("all-"):  # an alias has been compared already, and a derived name says its layout
        return
    applied = (node for node in nodes if node.verdict(configs.vendor) == "success")
    if changed := [node.name for node in applied if evidence.contradicts(node, configs.wanted[name])]:
        yield Reason(
            "ConfigRedefined",
            f"{name} is another layout in gpugen's file than in yours, so {named('node', changed)} would be "
            "repartitioned without a drain. Copy your entry to a name of its own, relabel each node with that, and "
            "list the node in a pool that has this layout and the new name under configAliases.",
        )


def _retries_under_pods(context: Context, configs: Configs, name: str, nodes: Sequence[Node]) -> Iterator[Reason]:
    if configs.file is SHARING:
        return
    for node in nodes:
        if _is_unapplied(context, configs, node, name) and (busy := context.gpu_pods_on(node, configs.vendor)):
            yield Reason(
                "RetryUnderPod",
                f"node {node.name} names {name} but does not have that layout, and its operator would try "
                f"again under pod {busy[0]}. Empty the node, or label it with the layout that it has.",
            )


def _is_unapplied(context: Context, configs: Configs, node: Node, name: str) -> bool:
    """Return whether the node names a layout that it does not have."""
    pool, verdict = context.desired.pool_of(node), node.verdict(configs.vendor)
    is_own = pool is not None and pool.layout == name
    # mig-manager also says `failed` of a name that it could not find, and leaves the GPUs as they were.
    if configs.file is MIG and verdict == "failed":
        if name == names.MIG_DISABLED:
            return not node.resources or bool(node.mig_resources or node.shape(configs.vendor))
        return not (pool and is_own and pool.evident and evidence.agrees(node, pool))
    return verdict == "failed" or (verdict != "success" and bool(pool and is_own and not evidence.agrees(node, pool)))

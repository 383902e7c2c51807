"""Refuses to point an operator at gpugen's config file while nodes name configs that the file lacks."""

from collections.abc import Iterator, Sequence

from .configs import Configs
from .context import Context
from .nodes import Node
from .reasons import Reason, by_number, named
from .vendors import SHARING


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

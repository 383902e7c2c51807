"""The batches in which the agent would drain nodes, worked out with the rules of its own queue."""

import itertools
from collections.abc import Container, Iterator, Mapping, Sequence

from ..core.context import Context
from ..core.nodes import Node
from ..core.pods import Pod
from ..core.rollout import canary, queue


def of(context: Context, pods: Mapping[str, Sequence[Pod]], delayed: Container[str]) -> list[list[Node]]:
    """Return the batches, assuming that each takes as long as the next and that no pod moves.

    `pods` has the nodes to drain, each with the pods in its way. The `delayed` ones come after the others.
    """
    by_budget = (_under_budget(context, limit, nodes, pods, delayed) for limit, nodes in queue.budgets(context))
    return [list(itertools.chain(*batches)) for batches in itertools.zip_longest(*by_budget, fillvalue=())]


def _under_budget(
    context: Context, limit: int, nodes: Sequence[Node], pods: Mapping[str, Sequence[Pod]], delayed: Container[str]
) -> Iterator[Sequence[Node]]:
    canaries = {pool: canary.room(context, pool) for pool in context.desired.pools}
    batch = [node for node in nodes if node.rollout and node.name in pods]
    unavailable = [node for node in nodes if queue.is_unavailable(context, node)]
    down = {node.name for node in unavailable if node.is_down and not node.rollout}
    room = limit - len(unavailable)
    queued = [node for node in nodes if node.name in pods and not node.rollout]
    queued.sort(key=lambda node: (node.name in down, queue.sort_key(node, pods[node.name])))
    ready = {node.name: node for node in queued if node.name not in delayed}
    later = {node.name: node for node in queued if node.name in delayed}
    while batch or ready or later:
        if not (batch or ready):
            ready, later = later, {}
        starting = list(queue.admitted(context, ready.values(), room, canaries))
        batch += [ready.pop(node.name) for node in starting]
        if batch:
            yield batch
        for pool in [pool for pool, lacking in canaries.items() if lacking == 0]:
            canaries[pool] = None
            if pool.rollout.soak != 0:  # other pools go on during the soak
                later |= {name: ready.pop(name) for name in list(ready) if name in context.changing[pool]}
        # A node that is down is taken to stay so for as long as others can go on without it.
        can_go_on = len(down) < limit and not down >= {*ready, *later}
        batch, room = [], limit - len(down) if can_go_on else limit

"""Asks the core what the agent's next run would do with a dump, as far as `import` and `verify` need to know."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from ..core.context import Context
from ..core.desired import Desired
from ..core.kube.documents import Json, Ref
from ..core.kube.reasons import Reason, Refused
from ..core.nodes.targets import Target
from ..core.objects import edits as objects
from ..core.objects import refusals
from ..core.rollout import obstacles
from ..core.snapshot import Snapshot
from . import cluster
from .cluster import Observation


class NextSync(NamedTuple):
    objects: Mapping[Ref, Json | None]
    """Those that the agent would read, as far as the dump has them."""
    targets: Mapping[str, Target]
    """By node. One whose records cannot be read has none."""
    queued: frozenset[str]
    """The nodes that need a drain, and that nothing blocks."""
    refusals: Sequence[Reason]


def next_sync(desired: Desired, dump: Observation) -> NextSync:
    """Ask the core for targets and refusals only, as a whole decision also works out an edit for every node."""
    known = cluster.observe(dump, desired, pods=False).snapshot.objects
    # `import` and `verify` report a missing object themselves, with the inventory's line.
    snapshot = Snapshot(nodes=dump.nodes, objects={ref: obj for ref, obj in known.items() if obj})
    try:
        context = Context(desired, snapshot, datetime.now(UTC))
        reasons = refusals.of(context)
        if not reasons:
            list(objects.due(context, are_nodes_still=False))  # this reads gpugen's own config files
        changing = (node for nodes in context.changing.values() for node in nodes.values())
        queued = (node.name for node in changing if not obstacles.blocked(context, node, context.targets[node.name]))
        return NextSync(snapshot.objects, context.targets, frozenset(queued), reasons)
    except Refused as refusal:  # a record or a config file that cannot be read
        return NextSync(snapshot.objects, {}, frozenset(), [refusal.reason])

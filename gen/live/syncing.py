"""What the agent's next run would make of a cluster, as far as `import` and `verify` need to know."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from ..core import objects, obstacles, refusals
from ..core.context import Context
from ..core.desired import Desired
from ..core.reasons import Reason, Refused
from ..core.snapshot import Snapshot
from ..core.targets import Target


class NextSync(NamedTuple):
    targets: Mapping[str, Target]
    """By node. One whose records cannot be read has none."""
    queued: frozenset[str]
    """The nodes that need a drain, and that nothing blocks."""
    refusals: Sequence[Reason]


def next_sync(desired: Desired, snapshot: Snapshot) -> NextSync:
    """Ask the core for targets and refusals alone. A whole decision also works out an edit for every node."""
    try:
        context = Context(desired, snapshot, datetime.now(UTC))
        reasons = refusals.of(context)
        if not reasons:
            list(objects.edits(context, are_nodes_still=False))  # this reads gpugen's own config files
        changing = (node for nodes in context.changing.values() for node in nodes.values())
        queued = (node.name for node in changing if not obstacles.blocked(context, node, context.targets[node.name]))
        return NextSync(context.targets, frozenset(queued), reasons)
    except Refused as refusal:  # a record or a config file that cannot be read
        return NextSync({}, frozenset(), [refusal.reason])

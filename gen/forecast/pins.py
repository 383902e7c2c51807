"""Makes up for a dump without managed fields, by which the agent knows the labels that a Machine writes back."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from ..core import machines
from ..core.desired import Desired
from ..core.documents import dig
from ..core.nodes import Node
from ..live.dump import Dump
from ..live.observing import Source
from ..live.wording import node_names
from .course import Course


def restored(source: Source, nodes: Mapping[str, Node]) -> Mapping[str, Node]:
    """Return the nodes with `labels_from_machine` taken from the dump's Machines, where nothing else tells."""
    if not isinstance(source, Dump) or source.has_managed_fields:
        return nodes
    labels = {each.name: dig(each.to_json(), *machines.LABELS) or {} for each in source.all(machines.MACHINES.kind)}
    return {
        name: replace(node, labels_from_machine=tuple(labels[node.machine])) if node.machine in labels else node
        for name, node in nodes.items()
    }


def notes(source: Source, desired: Desired, course: Course) -> Iterator[str]:
    """Yield a note on the changing nodes whose pins are unknown. A pool's own MachineSets pin nothing for long."""
    if not isinstance(source, Dump) or source.has_managed_fields:
        return
    known = {each.name for each in source.all(machines.MACHINES.kind)}
    unknown = [
        name
        for name, node in course.before.items()
        if node.machine and node.machine not in known and not desired.pool_by_machine(node)
        if not node.labels.items() <= course.after[name].labels.items()
    ]
    if unknown:
        yield (
            f"The dump has no managed fields and no Machine for {node_names(unknown)}, so the agent may yet refuse a "
            "label that a Machine writes back. Save the Nodes with --show-managed-fields."
        )

"""A pause, and how it follows the agent to another namespace.

`gpugen pause` annotates the ConfigMap `gpugen-state`, of which a new namespace has an empty one. So the agent keeps a
copy on one Node, which no sync prunes and no tenant can write. For a pause that no run has copied, the first run in
another namespace also looks in the default one.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from .desired import Desired
from .kube import names
from .kube.actions import AdvanceNode
from .kube.documents import Json, Ref, annotations_of, dig
from .kube.nodes import Node
from .kube.records import Pause
from .snapshot import Snapshot

DEFAULT_STATE = Ref.config_map(names.STATE, names.DEFAULT_NAMESPACE)


def may_have_moved(desired: Desired, state: Json | None) -> bool:
    """Return whether the agent has yet to look for a pause in the default namespace."""
    has_looked = dig(state, "metadata", "annotations", names.NAMESPACE_ANNOTATION) == desired.namespace
    return desired.state != DEFAULT_STATE and not has_looked


def in_force(desired: Desired, snapshot: Snapshot) -> Pause | None:
    """Return the pause that holds: that of the agent's namespace, or else one from before a move."""
    if own := _stored_in(desired.state, snapshot):
        return own
    earlier = [node.pause for node in snapshot.nodes.values()]
    if may_have_moved(desired, snapshot.objects.get(desired.state)):
        earlier.append(_stored_in(DEFAULT_STATE, snapshot))
    for pause in earlier:
        if pause and pause.namespace != desired.namespace:
            return Pause(desired.namespace, pause.by, f"{pause.reason} (from namespace {pause.namespace})".strip())
    return None


def origin(reason: str) -> tuple[str, str] | None:
    """Return the namespace that a pause with this reason was carried over from, and the reason that it had there."""
    carried = re.fullmatch(r"(?s)(.*)\(from namespace ([a-z0-9-]+)\)", reason)
    return (carried[2], carried[1].strip()) if carried else None


def note(desired: Desired, snapshot: Snapshot, state: Json) -> None:
    """Write a pause from before a move into `gpugen-state`, where `gpugen resume` can end it."""
    pause = in_force(desired, snapshot)
    if pause and not _stored_in(desired.state, snapshot):
        annotations_of(state).update({names.PAUSED_ANNOTATION: pause.reason, names.PAUSED_BY_ANNOTATION: pause.by})
    if DEFAULT_STATE in snapshot.objects and may_have_moved(desired, state):
        annotations_of(state)[names.NAMESPACE_ANNOTATION] = desired.namespace


def copies(
    desired: Desired, snapshot: Snapshot, nodes: Sequence[Node], edited: Collection[str]
) -> Iterator[AdvanceNode]:
    """Yield the writes that put a copy of the pause on one node of a pool, and take other copies off.

    The `edited` nodes are left for a later decision. The oldest node is chosen, as an autoscaler is least likely to
    remove it.
    """
    if snapshot.denials:  # the copy is not worth blocking further nodes for
        return
    pause = in_force(desired, snapshot)
    free = [node for node in nodes if node.name not in edited]
    for node in free:
        if node.pause and node.pause != pause:
            yield AdvanceNode(node, replace(node, pause=pause))
    if pause and not any(node.pause for node in nodes):
        members = [node for node in free if desired.pool_of(node) and node.name not in desired.out_of_service]
        if oldest := min(members, key=lambda node: node.created.timestamp() if node.created else 0, default=None):
            yield AdvanceNode(oldest, replace(oldest, pause=pause))


def _stored_in(ref: Ref, snapshot: Snapshot) -> Pause | None:
    annotations = dig(snapshot.objects.get(ref), "metadata", "annotations") or {}
    if names.PAUSED_ANNOTATION not in annotations:
        return None
    return Pause(ref.namespace, annotations.get(names.PAUSED_BY_ANNOTATION, ""), annotations[names.PAUSED_ANNOTATION])

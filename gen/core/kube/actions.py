"""The writes that a decision asks for. An edit holds only for the resource version that it was decided on."""

from typing import NamedTuple

from .documents import Json, Ref
from .nodes import Node
from .pods import Pod
from .reasons import Reason


class EditObject(NamedTuple):
    """An edit of an object other than a Node. If it fails, the later actions must be skipped, as they rely on it."""

    ref: Ref
    before: Json
    after: Json
    reason: Reason | None = None
    for_node: str = ""
    """The one node that relies on it, if so. A webhook that denies the edit then blocks that node alone."""


class EditNode(NamedTuple):
    """A change of labels and taints that harms no running pod."""

    before: Node
    after: Node


class AdvanceNode(NamedTuple):
    """One step of a node's rollout. The same write records it on the node."""

    before: Node
    after: Node
    event: Reason | None = None
    """The Event to record once the write has succeeded."""
    trial: Node | None = None
    """What the node is to become. The step is taken only if a dry run shows that admission would let that through."""
    needs_empty_node: bool = False
    """It would harm a pod that has come since the snapshot."""


class Evict(NamedTuple):
    pod: Pod
    is_trial: bool = False
    """Only ask whether it could be evicted."""


Action = EditObject | EditNode | AdvanceNode | Evict

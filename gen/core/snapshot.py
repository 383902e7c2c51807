"""What is known of a cluster at one moment."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from .documents import Json
from .history import History
from .nodes import Node
from .pods import Pod
from .reasons import Reason
from .refs import Ref


class Answer(NamedTuple):
    """What the API server said to an eviction, real or a dry run."""

    at: datetime
    refusal: str | None


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    nodes: Mapping[str, Node]
    objects: Mapping[Ref, Json | None] = field(default_factory=dict)
    """None for an object that does not exist. Of one that is not listed here, nothing is known."""
    forbidden: Collection[Ref] = ()
    """The objects that the agent was not allowed to read. Other observers leave this empty."""
    pods: Mapping[str, Sequence[Pod]] = field(default_factory=dict)
    """By node, where known. Those of a node in a rollout must have been listed after the node was read."""
    evictions: Mapping[str, Answer] = field(default_factory=dict)
    """The last answer about each pod, by its uid."""
    denials: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By node, what was said of each write that an admission webhook has denied or altered in this run."""
    dra: Mapping[str, str] = field(default_factory=dict)
    """The answer of `dra.nodes_served`. It matters where pods do, and for a pool's node that offers nothing."""
    history: History | None = None
    """The last decision's. Without it, the one that is stored among `objects` is used."""
    task_refusals: Sequence[Reason] = ()
    """The reasons for which the agent's tasks refuse the desired state."""
    watched_for: float = 0
    """For how many seconds the observer has been watching the cluster."""
    can_wait_for: float = 0
    """For how many more seconds the observer can stay for a soak to end. Only a scheduled run can."""

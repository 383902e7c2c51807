"""The states of a node. They are derived from its record, and never stored. The manual has the moves between them."""

from collections.abc import Sequence
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from ..kube.actions import Action
from ..kube.nodes import Node
from ..kube.pods import Pod
from ..kube.reasons import Reason
from ..kube.records import Step
from ..nodes.targets import Target


class State(StrEnum):
    UP_TO_DATE = "up-to-date"
    UPDATING = "updating"
    QUEUED = "queued"
    DRAINING = "draining"
    STOPPING_OPERANDS = "stopping-operands"
    REPLACING_DRIVER = "replacing-driver"
    DRAINING_AGAIN = "draining-again"
    APPLYING = "applying"
    VERIFYING = "verifying"
    DEFERRED = "deferred"
    BLOCKED = "blocked"
    FAILED = "failed"
    OUT_OF_SERVICE = "out-of-service"

    @property
    def public(self) -> str:
        """The name under which `gpugen status` reports it."""
        if self in (State.STOPPING_OPERANDS, State.REPLACING_DRIVER, State.DRAINING_AGAIN):
            return State.DRAINING.value
        return State.QUEUED.value if self is State.UPDATING else self.value


NEEDS_A_PERSON = (State.BLOCKED, State.FAILED)
AT_REST = (State.UP_TO_DATE, State.OUT_OF_SERVICE, *NEEDS_A_PERSON)
"""The states in which the agent has nothing left to do."""


class NodeStatus(NamedTuple):
    state: State
    target: Target | None = None
    """None for a node that does not exist, or whose records cannot be read."""
    reason: Reason | None = None
    since: datetime | None = None
    pods: Sequence[Pod] = ()
    """Those in the way of its drain."""


class Outcome(NamedTuple):
    """What is decided for one node."""

    status: NodeStatus
    actions: Sequence[Action] = ()
    is_moving: bool = True
    """Whether it may make progress within minutes, so that the run should go on."""


def recorded_state(node: Node, target: Target) -> State:
    """Return the state that the record of a node in a rollout stands for."""
    record = node.rollout
    assert record
    if record.step is Step.FAILED:
        return State.FAILED
    if record.step is not Step.DRAIN:
        is_applying = node.is_repartitioning and target.vendor.read(node).verdict != "success"
        return State.APPLYING if is_applying else State.VERIFYING
    if record.is_relabelled:
        return State.DRAINING_AGAIN
    if record.stale_driver_pod:
        return State.REPLACING_DRIVER
    return State.STOPPING_OPERANDS if record.tainted else State.DRAINING

"""The states of a node. They are derived from its record, and never stored."""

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


S = State
FROM_ANY_STATE = (S.BLOCKED, S.OUT_OF_SERVICE)
"""A node can enter these from any state, and leave them for any."""
_IN_USE = (S.UP_TO_DATE, S.UPDATING, S.QUEUED)
_RELABELLED = (S.APPLYING, S.VERIFYING)
STATES: dict[State, tuple[str, tuple[State, ...]]] = {
    S.UP_TO_DATE: ("a change to the inventory, or to the node", (S.QUEUED, S.UPDATING, S.VERIFYING, S.FAILED)),
    S.UPDATING: (
        "the operator to be ready for an edit that needs no drain",
        (S.UP_TO_DATE, S.VERIFYING, S.QUEUED, S.FAILED),
    ),
    S.QUEUED: (
        "its turn, and the end of any pause, closed window or soak",
        (S.DRAINING, S.DEFERRED, S.UP_TO_DATE, S.UPDATING, S.VERIFYING, S.FAILED),
    ),
    S.DRAINING: ("its pods to leave", (*_RELABELLED, S.REPLACING_DRIVER, S.STOPPING_OPERANDS, S.DEFERRED, *_IN_USE)),
    S.STOPPING_OPERANDS: ("AMD's taint to stop the operator's pods", (*_RELABELLED, S.DEFERRED, *_IN_USE)),
    S.REPLACING_DRIVER: ("a driver pod that tolerates the new taint", (*_RELABELLED, S.FAILED, *_IN_USE)),
    S.DRAINING_AGAIN: ("its pods to leave, after the desired state changed again", (*_RELABELLED, S.FAILED, *_IN_USE)),
    S.APPLYING: ("the operator to apply the layout", (S.VERIFYING, S.DRAINING_AGAIN, S.FAILED, S.UP_TO_DATE)),
    S.VERIFYING: ("the node to offer the expected resources", (*_IN_USE, S.DRAINING_AGAIN, S.FAILED)),
    S.DEFERRED: ("its pods to finish, without a cordon, after its drain timed out", (S.QUEUED, S.UPDATING)),
    S.BLOCKED: ("a person to correct the inventory or the node", ()),
    S.FAILED: ("a repair or a revert", (S.VERIFYING, S.DRAINING_AGAIN, *_IN_USE)),
    S.OUT_OF_SERVICE: ("its name to be taken off the list", ()),
}
"""What a node in each state waits for, and where it can go next, apart from `FROM_ANY_STATE`."""

NEEDS_A_PERSON = (S.BLOCKED, S.FAILED)
AT_REST = (S.UP_TO_DATE, S.OUT_OF_SERVICE, *NEEDS_A_PERSON)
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

    def held(self, reason: Reason, *, is_moving: bool) -> "Outcome":
        return Outcome(self.status._replace(reason=reason), self.actions, is_moving)


def recorded_state(node: Node, target: Target) -> State:
    """Return the state that the record of a node in a rollout stands for."""
    record = node.rollout
    assert record
    if record.step is Step.FAILED:
        return S.FAILED
    if not record.step.is_draining:
        return S.APPLYING if node.is_repartitioning and target.vendor.read(node).verdict != "success" else S.VERIFYING
    if record.is_relabelled:
        return S.DRAINING_AGAIN
    if record.stale_driver_pod:
        return S.REPLACING_DRIVER
    return S.STOPPING_OPERANDS if record.tainted else S.DRAINING

"""How far a node has come through a disruptive change: the record in its annotation `gpugen/rollout`."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from enum import StrEnum

from .documents import Json


class Phase(StrEnum):
    DRAINING = "draining"
    APPLYING = "applying"
    """Relabelled; the operator is at work."""
    SETTLING = "settling"
    """The operator has finished, and the resources are still to come."""
    FAILED = "failed"
    DEFERRED = "deferred"
    """Busy for too long, and back in service until it is idle."""


def _now() -> datetime:
    return datetime.now(UTC)


@dataclass(frozen=True, kw_only=True)
class Progress:
    phase: Phase
    since: datetime = field(default_factory=_now)
    """When the present wait began."""
    vendor: str = ""
    previous: str = ""
    """The layout to go back to, if the node fails and its pool is then removed."""
    cordoned: bool = False
    """The node was cordoned before, so it stays so."""
    tainted: bool = False
    """The agent has set AMD's taint."""
    driver: str = ""
    """The uid of the stale driver pod that is being replaced."""
    repartitioning: bool = False
    """The layout label has been changed, so the operator's verdict counts."""
    resharing: bool = False
    """MPS has been changed."""
    awaiting: str = ""
    """For a deferred node, the change that timed out."""

    @classmethod
    def from_json(cls, record: Json) -> Progress:
        parsed: Json = {"phase": Phase(record["phase"]), "since": datetime.fromisoformat(record["since"])}
        return cls(**record | parsed)

    def to_json(self) -> Json:
        return asdict(self) | {"since": self.since.isoformat(timespec="seconds")}

    def entering(self, phase: Phase) -> Progress:
        """Each wait gets the whole timeout."""
        return replace(self, phase=phase, since=_now())

    @property
    def age(self) -> float:
        return _now().timestamp() - self.since.timestamp()

    @property
    def is_touched(self) -> bool:
        """Whether more has happened than a drain, so that the node cannot simply be given back."""
        return self.phase is not Phase.DRAINING or self.repartitioning or self.resharing or bool(self.driver)

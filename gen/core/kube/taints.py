"""Taints, and what tolerates them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

Toleration = Mapping[str, Any]


class Taint(NamedTuple):
    key: str
    effect: str
    value: str = ""

    @classmethod
    def from_json(cls, taint: Mapping[str, Any]) -> Taint:
        return cls(taint["key"], taint["effect"], taint.get("value") or "")

    def to_json(self) -> dict[str, str]:
        return {"key": self.key, **({"value": self.value} if self.value else {}), "effect": self.effect}

    def __str__(self) -> str:
        return f"{self.key}={self.value}:{self.effect}" if self.value else self.identity

    @property
    def identity(self) -> str:
        """A node has at most one taint with a given key and effect."""
        return f"{self.key}:{self.effect}"

    @property
    def repels(self) -> bool:
        return self.effect != "PreferNoSchedule"

    @property
    def evicts(self) -> bool:
        return self.effect == "NoExecute"

    @property
    def is_lasting(self) -> bool:
        """False for the taints that come and go with a node's state, such as a cordon's or a rollout's."""
        return not self.key.startswith("node.kubernetes.io/") and self not in (HOLD_TAINT, OUTDATED_TAINT)

    @property
    def toleration(self) -> dict[str, str]:
        """A toleration of any value of the taint, so that changing the value restarts no operator pod."""
        return {"key": self.key, "operator": "Exists", "effect": self.effect}

    def tolerated_by(self, tolerations: Iterable[Toleration]) -> bool:
        """Return whether any toleration matches.

        One with `tolerationSeconds` only delays eviction, so it does not count.
        """
        return any(
            (toleration.get("key") or self.key) == self.key
            and (toleration.get("effect") or self.effect) == self.effect
            and (toleration.get("operator") == "Exists" or (toleration.get("value") or "") == self.value)
            and not (self.evicts and toleration.get("tolerationSeconds") is not None)
            for toleration in tolerations
        )


NVIDIA_TAINT = Taint("nvidia.com/gpu", "NoSchedule")
"""NVIDIA's operands tolerate this one until the ClusterPolicy lists tolerations of its own."""
DCM_TAINT = Taint("amd-dcm", "NoExecute", "up")
CORDON_TAINT = Taint("node.kubernetes.io/unschedulable", "NoSchedule")
OUTDATED_TAINT = Taint("gpugen/outdated", "PreferNoSchedule")
"""Steers new pods away from a node that waits for its drain, and so to those that have the new layout."""
DEFERRED_TAINT = Taint("gpugen/deferred", "PreferNoSchedule")
"""Steers new pods away from a node whose drain has timed out, so that it empties."""
HOLD_TAINT = NVIDIA_TAINT._replace(value="gpugen-rollout")
"""Keeps pods off a relabelled node if its cordon is lifted. Any other key would keep NVIDIA's operands off too."""


def tolerations_for(taints: Iterable[Taint]) -> list[dict[str, str]]:
    """Return the tolerations that let a pod onto nodes with these taints, each once and in a fixed order."""
    return [taint.toleration for taint in sorted({Taint(t.key, t.effect) for t in taints if t.repels})]


def untolerated(taints: Iterable[Taint], tolerations: Sequence[Toleration]) -> list[Taint]:
    """Return the taints that would keep a pod with these tolerations off a node."""
    return sorted({taint for taint in taints if taint.repels and not taint.tolerated_by(tolerations)})

"""Sets a node's labels and taints, and records what stood there, so that only the agent's own are undone."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from ..core import names
from ..core.taints import Taint
from .claims import Claim
from .nodes import Node


def claim(node: Node, labels: Mapping[str, str], taints: Collection[Taint]) -> None:
    owned = node.owned
    for key, value in labels.items():
        owned.labels[key] = _renewed(owned.labels.get(key), value, node.labels.get(key))
        node.labels[key] = value
    present = {taint.identity: taint.value for taint in node.taints}
    for taint in taints:
        identity = taint.identity
        owned.taints[identity] = _renewed(owned.taints.get(identity), taint.value, present.get(identity))
        node.set_taint(identity, taint)
    node.owned = owned


def release_all_but(node: Node, labels: Collection[str], taints: Collection[Taint]) -> None:
    """Undo the rest of what the agent wrote. What someone has changed since is theirs, and stays."""
    owned = node.owned
    for key in owned.labels.keys() - labels:
        value, before = owned.labels.pop(key)
        # Without its layout label, a node would be repartitioned by a default or lose its layout at the next reboot.
        if node.labels.get(key) == value and key not in names.LAYOUT_LABELS.values():
            if before is None:
                del node.labels[key]
            else:
                node.labels[key] = before
    for identity in sorted(owned.taints.keys() - {taint.identity for taint in taints}):
        value, before = owned.taints.pop(identity)
        key, effect = identity.rsplit(":", 1)
        if Taint(key, effect, value) in node.taints:
            node.set_taint(identity, None if before is None else Taint(key, effect, before))
    node.owned = owned


def _renewed(earlier: Claim | None, value: str, present: str | None) -> Claim:
    return Claim(value, earlier.before if earlier else present)

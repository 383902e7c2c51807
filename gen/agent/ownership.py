"""Sets a node's labels and taints, and records what stood there, so that only the agent's own are undone."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from . import names
from .documents import write_record
from .nodes import Node
from .taints import Taint


def claim(node: Node, labels: Mapping[str, str], taints: Collection[Taint]) -> None:
    owned = node.owned
    for key, value in labels.items():
        owned["labels"].setdefault(key, {"before": node.labels.get(key)})["value"] = value
        node.labels[key] = value
    present = {taint.identity: taint.value for taint in node.taints}
    for taint in taints:
        owned["taints"].setdefault(taint.identity, {"before": present.get(taint.identity)})["value"] = taint.value
        node.set_taint(taint.identity, taint)
    write_record(node.annotations, names.OWNED_ANNOTATION, owned)


def release(node: Node, labels: Collection[str], taints: Collection[Taint]) -> None:
    """Undo all that the agent wrote except these. What someone has changed since is theirs, and stays."""
    owned = node.owned
    for key in owned["labels"].keys() - labels:
        entry = owned["labels"].pop(key)
        # Without its layout label, a node would be repartitioned by a default or lose its layout at the next reboot.
        if node.labels.get(key) == entry["value"] and key not in names.LAYOUT_LABELS.values():
            if entry["before"] is None:
                del node.labels[key]
            else:
                node.labels[key] = entry["before"]
    for identity in owned["taints"].keys() - {taint.identity for taint in taints}:
        entry = owned["taints"].pop(identity)
        key, effect = identity.rsplit(":", 1)
        if Taint(key, effect, entry["value"]) in node.taints:
            node.set_taint(identity, None if entry["before"] is None else Taint(key, effect, entry["before"]))
    write_record(node.annotations, names.OWNED_ANNOTATION, owned)


def settle(node: Node, labels: Mapping[str, str], taints: Collection[Taint]) -> None:
    """Make these the agent's only labels and taints on the node."""
    claim(node, labels, taints)
    release(node, labels, taints)

"""Sets a node's labels and taints, and records their earlier values, so that only the agent's own edits are undone."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from ..kube import drivers, names
from ..kube.nodes import Node
from ..kube.records import Owned, Written
from ..kube.taints import DCM_TAINT, HOLD_TAINT, Taint
from ..vendors import VENDORS

_LASTING_LABELS = {drivers.LABEL, *(vendor.layouts.label for vendor in VENDORS.values())}
"""The labels that a node keeps when it leaves its pool. Without them, an operator's default would reset its GPUs."""


def marked(node: Node, labels: Mapping[str, str], taints: Collection[Taint]) -> Node:
    """Return the node with these labels and taints, recorded as the agent's."""
    present = {taint.identity: taint.value for taint in node.taints if taint != HOLD_TAINT}
    owned = Owned(
        _recorded(node.owned.labels, labels, node.labels),
        _recorded(node.owned.taints, {taint.identity: taint.value for taint in taints}, present),
    )
    for taint in taints:
        node = node.with_taint(taint.identity, taint)
    if owned == node.owned and labels.items() <= node.labels.items() and not node.from_template:
        return node  # as most nodes are most of the time, and a copy would have to be read again
    return replace(node, labels={**node.labels, **labels}, owned=owned, from_template="")


def released(node: Node, kept_labels: Collection[str], kept_taints: Collection[Taint]) -> Node:
    """Return the node with the agent's other labels and taints undone. One that someone has changed since stays."""
    undone_labels = node.owned.labels.keys() - kept_labels
    undone_taints = node.owned.taints.keys() - {taint.identity for taint in kept_taints}
    if not (undone_labels or undone_taints):
        return node
    labels, owned_labels, owned_taints = dict(node.labels), dict(node.owned.labels), dict(node.owned.taints)
    for key in undone_labels:
        value, before = owned_labels.pop(key)
        if labels.get(key) == value and key not in _LASTING_LABELS:
            del labels[key]
            if before is not None:
                labels[key] = before
    for identity in sorted(undone_taints):
        value, before = owned_taints.pop(identity)
        key, _, effect = identity.rpartition(":")
        if Taint(key, effect, value) in node.taints:
            node = node.with_taint(identity, None if before is None else Taint(key, effect, before))
    return replace(node, labels=labels, owned=Owned(owned_labels, owned_taints))


def without(node: Node, labels: Collection[str], taints: Collection[str]) -> Node:
    """Return the node without these labels and taints, whoever set them. A rollout's own taint stays."""
    if not (labels or taints):
        return node
    return replace(
        node,
        labels={key: value for key, value in node.labels.items() if key not in labels},
        taints=tuple(taint for taint in node.taints if taint.identity not in taints or taint == HOLD_TAINT),
    )


def uncordoned(node: Node) -> Node:
    """Return the node as it is after its rollout. A cordon that is someone else's stays."""
    is_anothers = node.has_foreign_cordon or node.keeps_cordon or bool(node.rollout and node.rollout.cordoned)
    taints = tuple(taint for taint in untainted(node).taints if taint != HOLD_TAINT)
    return replace(node, taints=taints, is_cordoned=node.is_cordoned and is_anothers, progress=None)


def untainted(node: Node) -> Node:
    """Return the node without AMD's taint if the agent has set it, whatever pool the node is in now."""
    return node.with_taint(DCM_TAINT.identity, None) if node.rollout and node.rollout.tainted else node


def described(before: Node, after: Node) -> str:
    """Return a phrase that lists how the node's labels and taints have changed."""
    was, now = before.owned, after.owned
    left = was.labels.keys() - now.labels.keys() - {*_LASTING_LABELS, names.SHARING_LABEL}
    kept = {key for key, written in was.taints.items() if written.before is not None} - now.taints.keys()
    changed = {key for key, _ in before.labels.items() ^ after.labels.items()}
    lists = {
        "labelled": [f"{key}={after.labels[key]}" for key in changed if key in after.labels],
        "unlabelled": [key for key in changed if key not in after.labels],
        "tainted": [str(taint) for taint in after.taints if taint not in before.taints],
        "untainted": [str(taint) for taint in before.taints if taint not in after.taints],
        "kept, as they predate gpugen and are not under `remove`:": [
            *(f"label {key}" for key in left if was.labels[key].before is not None and key in after.labels),
            *(f"taint {key}" for key in kept & {taint.identity for taint in after.taints}),
        ],
    }
    phrases = (f"{verb} {', '.join(sorted(things))}" for verb, things in lists.items() if things)
    return "; ".join(phrases) or "brought its records up to date"


def _recorded(
    earlier: Mapping[str, Written], wanted: Mapping[str, str], present: Mapping[str, str]
) -> dict[str, Written]:
    befores = {key: earlier[key].before if key in earlier else present.get(key) for key in wanted}
    return {**earlier, **{key: Written(value, befores[key]) for key, value in wanted.items()}}

"""Picks out the labels and taints that people set, from among those that the platform and its operators do."""

import functools
import re

from ...core.nodes import Node
from ...core.taints import Taint
from ...inventory.metadata import label_owner, taint_owner
from .. import platforms

_OWN_ROLE = re.compile(r"node-role\.kubernetes\.io/(?!(master|control-plane|worker|etcd|agent|node)$).*")


def user_labels(node: Node) -> dict[str, str]:
    """Return the labels that a pool may take over. Whatever gpugen wrote counts, as leaving it out would remove it."""
    group, _ = platforms.node_group(node) or ("", "")
    keys = [key for key in _users_keys(tuple(node.labels)) if key != group]
    keys += filter(node.labels.__contains__, node.owned.labels)
    return {key: node.labels[key] for key in keys if not label_owner(key, node.labels[key])}


def user_taints(node: Node) -> tuple[Taint, ...]:
    if not node.taints:
        return ()
    theirs = platforms.ownership(tuple(node.labels))
    kept = (
        taint
        for taint in node.taints
        if taint.identity in node.owned.taints
        or (_is_users(taint.key, theirs.taints) and not theirs.values.fullmatch(taint.value))
    )
    return tuple(sorted(taint for taint in kept if taint.is_lasting and not taint_owner(taint.key)))


@functools.lru_cache
def _users_keys(keys: tuple[str, ...]) -> list[str]:
    """Return the label keys that no platform owns. A node has hundreds, and like nodes have the same."""
    theirs = platforms.ownership(keys).labels
    return [key for key in keys if _is_users(key, theirs)]


@functools.lru_cache(maxsize=10_000)
def _is_users(key: str, theirs: re.Pattern[str]) -> bool:
    return bool(_OWN_ROLE.fullmatch(key) or not theirs.fullmatch(key))

"""Picks out the labels and taints that people set, from among those that the platform and its operators do."""

import functools
import re

from ...core.nodes import Node
from ...core.taints import Taint
from ...inventory.metadata import label_owner, taint_owner
from .. import platforms

_OWN_ROLE = re.compile(r"node-role\.kubernetes\.io/(?!(master|control-plane|worker|etcd|agent|node)$).*")


def user_labels(node: Node) -> dict[str, str]:
    """Whatever gpugen wrote counts, since leaving it out would remove it."""
    theirs = platforms.ownership(node.labels).labels
    kept = ((key, value) for key, value in node.labels.items() if key in node.owned.labels or _is_users(key, theirs))
    return {key: value for key, value in kept if not label_owner(key, value)}


def user_taints(node: Node) -> tuple[Taint, ...]:
    if not node.taints:
        return ()
    theirs = platforms.ownership(node.labels).taints
    kept = (taint for taint in node.taints if taint.identity in node.owned.taints or _is_users(taint.key, theirs))
    return tuple(sorted(taint for taint in kept if not taint_owner(taint.key)))


@functools.lru_cache(maxsize=10_000)
def _is_users(key: str, theirs: re.Pattern[str]) -> bool:
    return bool(_OWN_ROLE.fullmatch(key) or not theirs.fullmatch(key))

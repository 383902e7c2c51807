"""Picks out the labels and taints that people set, from among those that the platform and its operators do."""

import functools
import re

from ...core.nodes import Node
from ...core.taints import Taint
from ...inventory.metadata import label_owner, taint_owner

_PLATFORM_DOMAINS = (
    *("kubernetes.io", "k8s.io", "x-k8s.io", "openshift.io", "k8s.ovn.org", "kubevirt.io", "cilium.io"),
    *("nvidia.com", "amd.com", "karpenter.sh", "k3s.io", "cattle.io"),
    *("amazonaws.com", "aws.com", "k8s.aws", "eksctl.io", "gke.io", "google.com", "azure.com"),
)
_PLATFORM_LABEL = re.compile(rf"(.*\.)?({'|'.join(map(re.escape, _PLATFORM_DOMAINS))})/.*|topology\..*/.*|agentpool")
_PLATFORM_ROLE = r"node-role\.kubernetes\.io/(master|control-plane|worker|etcd)"
# Set for a while, as a node starts, is upgraded, fails or leaves.
_PASSING_TAINT = re.compile(
    rf"{_PLATFORM_ROLE}|UpdateInProgress|amd-gpu-(driver-upgrade|unhealthy)|.*/(agent-not-ready|network-unavailable)"
    r"|karpenter\.sh/.*|(.*\.)?(feature|nfd)\.node\.kubernetes\.io/.*|node\.cluster\.x-k8s\.io/.*"
)


def user_labels(node: Node) -> dict[str, str]:
    """Whatever gpugen wrote counts, since leaving it out would remove it."""
    return {key: value for key, value in node.labels.items() if _is_users(key, key in node.owned.labels)}


def user_taints(node: Node) -> tuple[Taint, ...]:
    kept = (t for t in node.taints if t.identity in node.owned.taints or not _PASSING_TAINT.fullmatch(t.key))
    return tuple(sorted(taint for taint in kept if not taint_owner(taint.key)))


@functools.lru_cache(maxsize=10_000)
def _is_users(key: str, written_by_gpugen: bool) -> bool:
    is_own_role = key.startswith("node-role.kubernetes.io/") and not re.fullmatch(_PLATFORM_ROLE, key)
    return not label_owner(key, None) and (written_by_gpugen or is_own_role or not _PLATFORM_LABEL.fullmatch(key))

"""Checks that a cluster's desired state fits in its ConfigMaps. It is rendered only if an estimate is too large."""

import json
from collections.abc import Iterator

from .. import limits
from ..findings import Finding
from ..model import Cluster
from . import files, nodes
from .part import Reader

# An upper bound for the Job and the settings.
_FIXED_BYTES = 20_000
_LONGEST_INDENT = 2 * limits.NESTING


def too_many_members(cluster: Cluster) -> Iterator[Finding]:
    if (parts := len(nodes.member_parts(cluster))) > limits.MEMBER_CONFIG_MAPS:
        yield Finding(
            "plan-too-large",
            cluster.source["pools"].key,
            f"the node names need {parts} ConfigMaps, and the limit is {limits.MEMBER_CONFIG_MAPS}",
            "use a `selector` for the largest pools",
        )


def oversized_state(cluster: Cluster) -> Iterator[Finding]:
    """Find a desired state that is too large for its ConfigMap. The cluster must have no other errors."""
    if state_bytes_at_most(cluster) <= limits.CONFIG_MAP_BYTES:
        return
    if (size := state_bytes(cluster)) > limits.CONFIG_MAP_BYTES:
        yield Finding(
            "plan-too-large",
            cluster.source["pools"].key,
            f"the desired state takes {size:,} bytes, and its ConfigMap holds {limits.CONFIG_MAP_BYTES:,}",
            "merge similar pools, and use `base` instead of `baseFile` where there is a choice",
        )


def state_bytes_at_most(cluster: Cluster) -> int:
    """Return a bound on the desired state's size, without rendering: three times its values, plus indents."""
    pools: list[object] = [
        (p.name, p.labels, p.selector or p.machine_sets, p.resources, p.taints * 3, nodes.hardware(p))
        for p in cluster.pools
    ]
    pools += [(p.out_of_service * 2, p.rollout and [p.rollout.to_json()] * 2) for p in cluster.pools]
    pools.append(cluster.rollout.to_json())
    contexts = [file.context for file in files.of_products(cluster) if Reader.AGENT in file.reader]
    text = json.dumps(contexts, default=repr)
    indents = sum(map(text.count, ",[]{}")) * _LONGEST_INDENT  # each of these may start a line
    return _FIXED_BYTES + nodes.inline_bytes(cluster) + 3 * limits.applied_bytes([pools, text]) + indents


def state_bytes(cluster: Cluster) -> int:
    from .overlays import agent_files  # `check` seldom needs Jinja, which is slow to import

    return limits.applied_bytes({file.path: text for file, text in agent_files(cluster) if not file.config_map})

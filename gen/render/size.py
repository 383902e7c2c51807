"""Whether a cluster's plan fits in its ConfigMap. Only a plan that might not is rendered to find out."""

import json
from collections.abc import Iterator

from .. import limits
from ..findings import Finding
from ..model import Cluster
from . import files, nodes
from .part import Reader

# The Job and the settings, generously.
_FIXED_BYTES = 20_000
_LONGEST_INDENT = 2 * limits.NESTING


def too_many_members(cluster: Cluster) -> Iterator[Finding]:
    if (parts := len(nodes.member_parts(cluster))) > limits.MEMBER_CONFIG_MAPS:
        yield Finding(
            "plan-too-large",
            cluster.source["pools"].key,
            f"the node names need {parts} ConfigMaps, and the plan may have {limits.MEMBER_CONFIG_MAPS} for them",
            "use a `selector` for the largest pools",
        )


def oversized_plan(cluster: Cluster) -> Iterator[Finding]:
    """For a cluster without other errors."""
    if plan_bytes_at_most(cluster) <= limits.CONFIG_MAP_BYTES:
        return
    if (size := plan_bytes(cluster)) > limits.CONFIG_MAP_BYTES:
        yield Finding(
            "plan-too-large",
            cluster.source["pools"].key,
            f"the plan takes {size:,} bytes, and its ConfigMap holds {limits.CONFIG_MAP_BYTES:,}",
            "merge like pools, and use a `base` in place of a `baseFile` where there is a choice",
        )


def plan_bytes_at_most(cluster: Cluster) -> int:
    """Return a bound on the plan's size without rendering it: thrice its facts, to allow for keys, plus indents."""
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


def plan_bytes(cluster: Cluster) -> int:
    from .overlays import agent_files  # `check` seldom needs Jinja, which is slow to import

    return limits.applied_bytes({file.path: text for file, text in agent_files(cluster) if not file.config_map})

"""Checks an inventory against how far it trusts gpugen: with or without the agent, and with pools only described."""

from collections.abc import Iterator

from ..model.cluster import Cluster
from ..text.findings import Finding
from ..text.source import Value

_BY_SELECTOR = "pick the nodes with a `selector`, by which pods then select them too"
_POOL_KEYS = {
    "nodes": _BY_SELECTOR,
    "machineSets": _BY_SELECTOR,
    "rollout": "remove it",
    "remove": "take them off the node group yourself",
}
"""The keys of a pool that only the agent acts on, each with what to do instead."""


def keys_that_need_the_agent(cluster: Cluster) -> Iterator[Finding]:
    if cluster.has_agent:
        return
    for pool in cluster.pools:
        for key in _POOL_KEYS.keys() & dict(pool.source.items()):
            yield _needs_agent(cluster, pool.source[key], key, _POOL_KEYS[key])
    for key, value in cluster.source["rollout"].items():
        if key != "allowDriverRestart":  # it also permits the restart when the operator's owner applies a toleration
            yield _needs_agent(cluster, value, f"rollout.{key}", "remove it")
    for product in cluster.products:
        for path in product.agent_keys:
            value = cluster.source.at(path)
            if value.data not in (None, False):
                yield _needs_agent(cluster, value, ".".join(path), "remove it")


def _needs_agent(cluster: Cluster, value: Value, key: str, cure: str) -> Finding:
    message = f"`{key}` needs the agent, which this cluster does without"
    return Finding(
        "needs-agent", value.key, message, f"{cure}; or remove `agent: false`", also=cluster.source["agent"].key
    )


def aliases_of_described_pools(cluster: Cluster) -> Iterator[Finding]:
    for pool in cluster.pools:
        if pool.describe_only and pool.config_aliases:
            message = f"pool {pool.name} is only described, so it has no config of gpugen's for an alias to stand for"
            yield Finding("invalid-alias", pool.source["configAliases"].key, message, "remove `configAliases`")

"""A cluster in memory with a simulated clock, on which the agent runs hours of a rollout in milliseconds.

Only `agent` and `api` import from `gen`. Effects on a real API server are for `tests/cluster` to show.

    cluster = MemoryCluster()
    cluster.add_nvidia_node("gpu-1")
    agent = MemoryAgent(cluster)
    agent.sync("pools: {small: {gpu: A100-80GB, gpusPerNode: 1, nodes: [gpu-1], mig: all-1g.10gb}}")
    decision = agent.run()
    cluster.watcher.check()
"""

from .agent import MemoryAgent, desired_of, rendered
from .cluster import MemoryCluster

__all__ = ["MemoryAgent", "MemoryCluster", "desired_of", "rendered"]

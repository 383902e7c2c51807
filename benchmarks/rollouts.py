"""The agent's loop on a cluster in memory, in simulated time."""

import gc
import sys
import tracemalloc
from datetime import timedelta
from unittest import mock

from gen.agent.runner import Pace
from tests.memory import MemoryAgent, MemoryCluster, hosts

PARTITIONING = timedelta(seconds=40)
STEP = 10
"""Seconds between two decisions in a rollout."""


@mock.patch.object(hosts, "PARTITIONING", PARTITIONING)
def hours(nodes, *, runs=True):
    """Return how long it takes to repartition idle nodes one by one. Without `runs`, one run does it all."""
    cluster, agent = _cluster(nodes, mig="all-disabled")
    started = cluster.now

    def is_done():
        return all(
            cluster.resources(name) == {"nvidia.com/gpu": 7} and not cluster.is_cordoned(name) for name in cluster.nodes
        )

    if runs:
        agent.loop(24 * 3600, watch=is_done, poll=STEP)
    else:
        agent.run(seconds=STEP, steps=100 * nodes)
    cluster.watcher.check()
    assert is_done()
    return (cluster.now - started) / timedelta(hours=1)


def growth(runs):
    """Return by how many bytes the process grows over so many runs at rest, after a hundred to warm up."""
    cluster, agent = _cluster(10, mig="all-1g.10gb")
    started, sizes = cluster.now, {}

    def weigh():
        made = (cluster.now - started).total_seconds() // Pace().rest
        if made in (100, 100 + runs) and made not in sizes:
            gc.collect()
            sys._clear_type_cache()  # it is bounded, but fills slowly
            sizes[made] = tracemalloc.get_traced_memory()[0]
        return len(sizes) == 2

    tracemalloc.start()
    agent.loop((runs + 200) * Pace().rest, watch=weigh)
    tracemalloc.stop()
    return sizes[100 + runs] - sizes[100]


def _cluster(nodes, mig):
    cluster = MemoryCluster()
    for number in range(1, nodes + 1):
        cluster.add_nvidia_node(f"n{number}", mig=mig)
    agent = MemoryAgent(cluster)
    agent.sync(f"""
        pools: {{a: {{gpu: A100-80GB, gpusPerNode: 1, nodes: ['n[1-{nodes}]'], mig: all-1g.10gb}}}}
        rollout: {{configDelay: 0s}}
    """)
    return cluster, agent

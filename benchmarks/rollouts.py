"""Times a rollout in simulated hours: the real `decide` on a cluster in memory, run as the rendered Jobs would be.

The CronJob controller's rules are those of pkg/controller/cronjob in Kubernetes. With `Forbid`, it starts the latest
tick that it has missed once no Job is active, unless that tick is older than `startingDeadlineSeconds`.
"""

import itertools
from datetime import timedelta
from unittest import mock

from gen.core.kube import names
from gen.text import schedule
from tests.memory import MemoryAgent, MemoryCluster, hosts, rendered
from tests.overlay import documents

STEP = 10
"""Seconds between two decisions."""
PARTITIONING = timedelta(seconds=40)
"""With the other steps, a node then takes 80 seconds."""
POD_START = 20
"""From the creation of a Job to its first decision, and the end of the one before."""


@mock.patch.object(hosts, "PARTITIONING", PARTITIONING)
def hours(nodes, *, runs=True):
    """Return how long it takes to repartition idle nodes one by one. Without `runs`, one run does it all."""
    inventory = f"""
        pools: {{a: {{gpu: A100-80GB, gpusPerNode: 1, nodes: ['n[1-{nodes}]'], mig: all-1g.10gb}}}}
        rollout: {{configDelay: 0s}}
    """
    cluster = MemoryCluster()
    for number in range(1, nodes + 1):
        cluster.add_nvidia_node(f"n{number}", mig="all-disabled")
    agent = MemoryAgent(cluster)
    agent.sync(inventory)
    cluster.advance(7 * 60)  # the worst time to merge: the hook ends just after a tick
    started = cluster.now
    if runs:
        (cron_job,) = documents(rendered(inventory)["cronjob.yaml"])
        _as_scheduled(cluster, agent, cron_job["spec"])
    else:
        agent.run(seconds=STEP, steps=100 * nodes)
    cluster.watcher.check()
    assert all(cluster.resources(name) == {"nvidia.com/gpu": 7} for name in cluster.nodes)
    assert not any(map(cluster.is_cordoned, cluster.nodes))
    return (cluster.now - started) / timedelta(hours=1)


def _as_scheduled(cluster, agent, spec):
    job = spec["jobTemplate"]["spec"]
    command = job["template"]["spec"]["containers"][0]["command"]
    seconds = int(command[command.index("--scheduled") + 1])
    assert POD_START + seconds < job["activeDeadlineSeconds"]
    is_done = _run(cluster, agent, names.HOOK_SECONDS)
    last_tick = cluster.now  # the CronJob is applied after the hook
    while not is_done:
        since = max(last_tick, cluster.now - timedelta(seconds=spec["startingDeadlineSeconds"]))
        if missed := list(
            itertools.takewhile(lambda tick: tick <= cluster.now, schedule.ticks(spec["schedule"], since))
        ):
            last_tick, is_done = missed[-1], _run(cluster, agent, seconds)
        else:
            cluster.advance(STEP)


def _run(cluster, agent, seconds):
    """Return whether the run has left nothing to do."""
    for _ in range(POD_START // STEP):
        cluster.advance(STEP)
    agent.restart()
    ends = cluster.now + timedelta(seconds=seconds)
    decision = agent.run(lambda decision: not decision.requeue_at or cluster.now > ends, seconds=STEP, steps=seconds)
    return not decision.requeue_at

"""A queue that has left the inventory."""

import pytest

from tests.harness.objects import load_all
from tests.memory import MemoryAgent, MemoryCluster, rendered
from tests.memory.cluster import merged

BOTH = """
pools: {a: {gpu: T4, gpusPerNode: 4, nodes: [gpu-1]}}
kueue:
  api: API
  queues:
    research: {namespaces: [lab], pools: {a: 3}, borrow: true}
    visitors: {namespaces: [guests], pools: {a: 1}}
"""
ONE = BOTH.partition("    visitors")[0].replace("a: 3", "a: 4")


def queue(inventory, name):
    return load_all(rendered(inventory)[f"kueue/queues/{name}.yaml"])[0]


def lent_gpus(cluster, name):
    """What Kueue adds to the cohort for this queue, even while it is held or is being deleted."""
    [flavor] = cluster.find("ClusterQueue", name)["spec"]["resourceGroups"][1]["flavors"]
    [quota] = flavor["resources"]
    return int(quota.get("lendingLimit", quota["nominalQuota"]))


def after_removal(api="v1beta2"):
    cluster = MemoryCluster()
    cluster.add_nvidia_node("gpu-1", "T4", 4)
    cluster.create(queue(BOTH.replace("API", api), "visitors"))
    cluster.create(queue(ONE.replace("API", api), "research"))
    agent = MemoryAgent(cluster)
    agent.sync(ONE.replace("API", api))
    return cluster, agent


@pytest.mark.parametrize("api", ["v1beta1", "v1beta2"])
def test_the_cohort_has_no_more_gpus_than_the_pool(api):
    cluster, agent = after_removal(api)

    assert agent.run_job() == 0

    assert (lent_gpus(cluster, "research"), lent_gpus(cluster, "visitors")) == (4, 0)


def test_it_admits_no_job_through_a_local_queue_that_nobody_prunes():
    cluster, agent = after_removal()
    cluster.create(merged(cluster.find("ClusterQueue", "visitors"), {"spec": {"cohortName": None}}))

    assert agent.run_job() == 0

    assert "namespaceSelector" not in cluster.find("ClusterQueue", "visitors")["spec"], "without one, it admits none"
    assert "namespaceSelector" in cluster.find("ClusterQueue", "research")["spec"]
    assert lent_gpus(cluster, "visitors") == 1, "Kueue refuses a lendingLimit outside a cohort"


def test_someone_elses_queue_stays_as_it_is():
    cluster, agent = after_removal()
    cluster.create(merged(cluster.find("ClusterQueue", "visitors"), {"metadata": {"labels": None}}))
    before = cluster.find("ClusterQueue", "visitors")

    assert (agent.run_job(), cluster.find("ClusterQueue", "visitors")) == (0, before)


def test_a_failure_is_reported_and_holds_up_no_node():
    cluster, agent = after_removal()
    cluster.forbidden.add("clusterqueues")

    assert (agent.run_job(), cluster.labels("gpu-1")["gpugen/pool"]) == (1, "a")

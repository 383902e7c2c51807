"""A queue that has left the inventory."""

import pytest

from tests.harness.objects import load_all, manifest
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


@pytest.mark.parametrize(
    "metadata",
    [{"labels": None}, {"name": "copy"}, {"annotations": None}],
    ids=["without the label", "copied by hand", "left by 0.2"],
)
def test_someone_elses_queue_stays_as_it_is(metadata):
    cluster, agent = after_removal()
    cluster.create(merged(cluster.find("ClusterQueue", "visitors"), {"metadata": metadata}))
    name = metadata.get("name", "visitors")
    before = cluster.find("ClusterQueue", name)

    assert (agent.run_job(), cluster.find("ClusterQueue", name)) == (0, before)


def test_the_outgoing_agent_does_not_close_a_queue_that_a_sync_has_just_added():
    def sync(request):
        if request.resource == "clusterqueues":
            cluster.patch("ConfigMap", "gpugen-plan", {"data": {"queues": "both"}}, "gpugen")

    cluster, agent = after_removal()
    agent.mounted = {"gpugen-plan": {"queues": "one"}}
    cluster.create(manifest("ConfigMap", "gpugen-plan", "gpugen", data={"queues": "one"}))
    before = cluster.find("ClusterQueue", "visitors")
    agent.transport.before_request = sync

    agent.loop(1)

    assert cluster.find("ConfigMap", "gpugen-plan", "gpugen")["data"] == {"queues": "both"}
    assert cluster.find("ClusterQueue", "visitors") == before


def test_a_failure_is_reported_and_holds_up_no_node():
    cluster, agent = after_removal()
    cluster.forbidden.add("clusterqueues")

    assert (agent.run_job(), cluster.labels("gpu-1")["gpugen/pool"]) == (1, "a")

"""What a node does not say is not taken for an answer, and no node stays cordoned for a change that cannot finish."""

import pytest

from tests.harness.objects import manifest

from .builders import MIG, MIG_STATE, SHARING, a100, actions, inventory, mi300x, own_file, states

SLICED, PARTITIONED = a100(mig="all-1g.10gb"), mi300x(partition="CPX/NPS4")
HOURS = 3 * 3600


def lose_discovery_labels(cluster):
    cluster.hosts["n"].lacks_discovery = True
    cluster.advance()


def add_cpu_node(cluster, **labels):
    cluster.add_nvidia_node("n").is_stalled = True
    cluster.pods["n"].clear()
    bare = manifest("Node", "n", labels={"kubernetes.io/os": "linux", **labels}, spec={}, status={})
    cluster.nodes["n"] = bare | {"metadata": bare["metadata"] | {"uid": "uid-n", "resourceVersion": "0"}}


def run_for_hours(cluster, agent):
    """Make a scheduled run every quarter of an hour, and return the states after the last."""
    for _ in range(HOURS // 900):
        for _ in range(8):
            agent.step()
        cluster.advance(100)
        agent.step()
        cluster.advance(800)
    return states(agent.decide())


# Missing labels


@pytest.mark.parametrize("is_busy", [True, False])
@pytest.mark.parametrize(
    ("has", "pool"),
    [("all-4g.40gb", a100()), (None, a100(mig="all-7g.80gb")), ("all-2g.20gb", a100(mig={"1g.10gb": 3}))],
)
def test_a_count_alone_proves_no_layout(cluster, agent, has, pool, is_busy):
    cluster.add_nvidia_node("n", mig=has, labels={MIG: None, MIG_STATE: None})
    cluster.add_pod("job", "n", limits={"nvidia.com/gpu": str(int(is_busy))})
    lose_discovery_labels(cluster)
    agent.sync(inventory(pool))

    for _ in range(5):
        agent.step()

    assert MIG not in cluster.labels("n")
    assert agent.decide().nodes["n"].target.change.repartitions


def test_a_node_whose_labels_come_back_is_spared_the_drain(cluster, agent):
    host = cluster.add_nvidia_node("n")
    cluster.add_gpu_pod("job", "n")
    lose_discovery_labels(cluster)
    agent.sync(inventory(a100()))
    agent.step()
    assert states(agent.decide()) == {"n": "queued LayoutUnknown"}

    host.lacks_discovery = False
    cluster.advance()

    assert (states(agent.run()), cluster.watcher.cordoned) == ({"n": "up-to-date"}, [])


@pytest.mark.parametrize(("age", "is_labelled"), [(60, True), (HOURS, False)])
def test_only_a_new_node_is_taken_for_whole_before_it_says_anything(cluster, agent, age, is_labelled):
    add_cpu_node(cluster, **{"nvidia.com/gpu.present": "true"})
    cluster.patch("Node", "n", {"metadata": {"creationTimestamp": cluster.now.isoformat()}})
    cluster.advance(age)
    agent.sync(inventory(a100()))

    agent.step()

    assert (MIG in cluster.labels("n")) is is_labelled


def test_mps_is_not_ended_under_a_pod_because_no_label_reports_it(cluster, agent):
    cluster.add_nvidia_node("n", "T4")
    mps = {"sharing": {"mps": {"resources": [{"name": "nvidia.com/gpu", "replicas": 2}]}}}
    own_file(cluster, "devicePlugin", {"ours": mps})
    cluster.add_gpu_pod("job", "n")
    lose_discovery_labels(cluster)
    cluster.label("n", {SHARING: "ours"})
    agent.sync(inventory(a100(timeSlicing=4) | {"gpu": "T4"}))

    assert agent.decide().nodes["n"].target.change.reshares


# Nodes without GPUs


@pytest.mark.parametrize("pool", [SLICED, PARTITIONED, a100(mps=2), a100(taints=["team=a:NoExecute"])])
def test_a_node_without_a_sign_of_gpus_is_never_cordoned(cluster, agent, pool):
    add_cpu_node(cluster)
    agent.sync(inventory(pool))

    assert (run_for_hours(cluster, agent), cluster.watcher.cordoned) == ({"n": "blocked WrongHardware"}, [])


def test_another_vendors_gpus_are_no_sign(cluster, agent):
    cluster.add_nvidia_node("n")
    agent.sync(inventory(PARTITIONED))

    assert states(agent.decide()) == {"n": "blocked WrongHardware"}


def test_a_new_node_gets_time_to_show_its_gpus(cluster, agent):
    add_cpu_node(cluster)
    cluster.patch("Node", "n", {"metadata": {"creationTimestamp": cluster.now.isoformat()}})
    agent.sync(inventory(SLICED))

    assert (states(agent.decide()), actions(agent.decide())) == ({"n": "queued LayoutUnknown"}, [])

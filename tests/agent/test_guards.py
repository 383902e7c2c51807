"""The two checks that the agent makes between a decision and its write: a dry run, and a last look at the pods."""

import pytest

from tests.core.builders import MIG, PROFILE, TOLERANT, a100, actions, inventory, mi300x, states
from tests.memory.cluster import Denied, merged

SLICED, DIVIDED = inventory(a100(mig="all-1g.10gb")), inventory(mi300x(partition="CPX/NPS4"))


def add_node(cluster, text):
    (cluster.add_nvidia_node if text is SLICED else cluster.add_amd_node)("n")


def denying(label):
    def webhook(_before, after):
        if label in after["metadata"].get("labels", {}):
            raise Denied(f"{label} is reserved")
        return after

    return webhook


def dropping(label):
    return lambda _before, after: merged(after, {"metadata": {"labels": {label: None}}})


@pytest.mark.parametrize("webhook", [denying, dropping])
@pytest.mark.parametrize(("text", "label"), [(SLICED, MIG), (DIVIDED, PROFILE)], ids=["nvidia", "amd"])
def test_no_node_is_drained_for_a_label_that_admission_would_stop(cluster, agent, text, label, webhook):
    add_node(cluster, text)
    cluster.add_gpu_pod("job", "n")
    cluster.webhooks.append(webhook(label))
    agent.sync(text + "rollout: {busyNodes: evict}")

    decision = agent.run()

    assert (cluster.watcher.cordoned, agent.evicted) == ([], [])
    assert states(decision) == {"n": "blocked WriteDenied"}
    assert label in decision.nodes["n"].reason.message


@pytest.mark.parametrize(
    ("text", "event"),
    [(SLICED, "GpuChangeStarted"), (DIVIDED, "GpuNodeTainted"), (DIVIDED, "GpuChangeStarted")],
    ids=["nvidia", "amd's taint", "amd's profile"],
)
def test_a_pod_that_lands_after_the_decision_puts_the_step_off(cluster, agent, text, event):
    add_node(cluster, text)
    agent.sync(text)
    decision = agent.run(lambda decision: f"n: {event}" in actions(decision))
    before = cluster.nodes["n"]
    cluster.add_gpu_pod("late", "n", tolerations=TOLERANT)

    agent.apply(decision.actions)

    assert cluster.nodes["n"] == before
    cluster.finish_pod("late")
    assert states(agent.run()) == {"n": "up-to-date"}


def test_a_relabelling_that_meets_an_outage_is_not_repeated_without_another_look(cluster, agent):
    add_node(cluster, SLICED)
    agent.sync(SLICED)
    decision = agent.run(lambda decision: "n: GpuChangeStarted" in actions(decision))

    def outage(request):
        if (request.method, request.resource) == ("PATCH", "nodes") and not cluster.gpu_pods("n"):
            cluster.add_gpu_pod("late", "n", tolerations=TOLERANT)
            raise request.error(503, "restarting")

    agent.transport.before_request = outage
    agent.apply(decision.actions)

    assert cluster.gpu_pods("n") == ["late"]
    assert MIG not in cluster.labels("n")

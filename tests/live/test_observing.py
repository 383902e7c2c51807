"""The snapshot that the commands build from dumps."""

import json
from datetime import UTC, datetime
from pathlib import Path

import pytest

from gen.core.decide import decide
from gen.observe import cluster
from gen.products import PRODUCTS
from gen.render import fleet, overlays
from gen.text.errors import GpugenError
from tests.live.manifests import amd_node, cluster_policy, config_map, dump, manifest, nvidia_node
from tests.live.pods import budget, container, pod

NOW = datetime(2026, 1, 2, tzinfo=UTC)
POOL = "pools:\n  p: {gpu: A100-80GB, gpusPerNode: 1, nodes: [a], mig: {3g.40gb: 1}}\n"
NODE = nvidia_node("a")
GPU = "nvidia.com/gpu"
WEB = {"matchLabels": {"app": "web"}}


@pytest.fixture
def observe(inventory, write):
    def observe(*objects, text=POOL, **options):
        inventory(text)
        write({"dump.json": dump(*objects)})
        observe.desired = overlays.desired_state(fleet.load([Path("inventories")], PRODUCTS).clusters[0])
        return cluster.observe(
            cluster.open_source([Path("dump.json")], None, None, PRODUCTS),
            observe.desired,
            pods=True,
            now=NOW,
            **options,
        )

    return observe


def test_pods_are_running_pending_or_gone(observe):
    seen = observe(NODE, nvidia_node("b"), pod("runs", "a"), pod("waits"), pod("done", "a", phase="Succeeded"))

    assert {name: [pod.name for pod in pods] for name, pods in seen.snapshot.pods.items()} == {"a": ["runs"], "b": []}
    assert {each.name: each.node for each in seen.workloads.values()} == {"runs": "a", "waits": ""}


def test_what_a_dump_lacks_is_unknown(observe):
    seen = observe(NODE)

    assert (seen.snapshot.pods, seen.snapshot.objects) == ({}, {})
    assert {"Pod", "PodDisruptionBudget", "ClusterPolicy"} <= {ref.kind for ref in seen.unread}
    with pytest.raises(GpugenError, match="no dump has a Node"):
        observe(pod("p"))


def test_an_operator_of_another_name_shows_that_the_named_one_is_missing(observe):
    seen = observe(NODE, pod("p"), cluster_policy(name="other"))

    assert [reason.code for reason in decide(observe.desired, seen.snapshot, NOW).refusals] == ["ObjectMissing"]


def test_a_sync_creates_the_agents_config_maps(observe):
    seen = observe(NODE, pod("p"), cluster_policy(), as_synced=True)

    assert [ref.kind for ref in seen.unread] == ["Lease", "PodDisruptionBudget"]
    edited = {
        action.ref.name for action in decide(observe.desired, seen.snapshot, NOW).actions if hasattr(action, "ref")
    }
    assert edited == {"gpugen-mig-config", "gpugen-state", "gpu-cluster-policy"}


def test_a_config_map_that_the_operator_reads_is_not_taken_for_empty(observe):
    seen = observe(NODE, cluster_policy(migManager={"config": {"name": "gpugen-mig-config"}}), as_synced=True)

    assert "gpugen-mig-config" in {ref.name for ref in seen.unread}


def test_a_task_refuses(observe):
    name, namespace = "ibm-cpd-scheduler-scheduler", "ibm-cpd-scheduler"
    scheduler = config_map(name, {"other": ""}, namespace), manifest("apps/v1", "Deployment", name, namespace)
    seen = observe(NODE, *scheduler, text=f"{POOL}scheduler: {{}}")

    assert [reason.code for reason in seen.snapshot.task_refusals] == ["SchedulerMissing"]


def test_numbers_in_objects_stay_numbers(observe):
    seen = observe(NODE, cluster_policy(driver={"upgradePolicy": {"maxParallelUpgrades": 2, "name": "2"}}))

    (policy,) = seen.snapshot.objects.values()
    assert policy["spec"]["driver"]["upgradePolicy"] == {"maxParallelUpgrades": 2, "name": "2"}


@pytest.mark.parametrize(("manager", "stays"), [("kubectl", True), ("gpugen", False)])
def test_managed_fields_tell_whose_cordon_it_is(observe, manager, stays):
    node = json.loads(json.dumps(NODE))
    node["metadata"]["managedFields"] = [{"manager": manager, "fieldsV1": {"f:spec": {"f:unschedulable": {}}}}]

    assert observe(node).snapshot.nodes["a"].has_foreign_cordon is stays


@pytest.mark.parametrize(
    ("spec", "requests"),
    [
        ({"containers": [container({GPU: 1, "cpu": "500m"}), container({GPU: 2})]}, {GPU: 3}),
        ({"containers": [container({GPU: 0, "nvidia.com/hostdev": 1})]}, {}),
        ({"initContainers": [container({GPU: 4})]}, {GPU: 4}),
        ({"initContainers": [container({GPU: 2}, restartPolicy="Always")]}, {GPU: 3}),
        ({"initContainers": [container({GPU: 2}, restartPolicy="Always"), container({GPU: 2})]}, {GPU: 4}),
        ({"initContainers": [container({GPU: 2}), container({GPU: 2}, restartPolicy="Always")]}, {GPU: 3}),
    ],
)
def test_requests(observe, spec, requests):
    (workload,) = observe(NODE, pod("p", **spec)).workloads.values()

    assert workload.requests == requests


@pytest.mark.parametrize(
    ("budgets", "state", "is_refused"),
    [
        ([budget("b", WEB, 1, 1)], {}, True),
        ([budget("b", WEB, 2, 1)], {}, False),
        ([budget("b", WEB, 1, 1, namespace="other")], {}, False),
        ([budget("b", {"matchExpressions": [{"key": "app", "operator": "DoesNotExist"}]}, 1, 1)], {}, False),
        ([budget("b", {}, 1, 1)], {}, True),
        ([budget("b", None, 1, 1)], {}, False),
        ([budget("b", WEB, 2, 1), budget("c", WEB, 2, 1)], {}, True),
        ([budget("b", WEB, 0, 1)], {"phase": "Pending"}, False),
        ([budget("b", WEB, 1, 1)], {"ready": False}, False),
        ([budget("b", WEB, 0, 1)], {"ready": False}, True),
        ([budget("b", WEB, 0, 1, unhealthyPodEvictionPolicy="AlwaysAllow")], {"ready": False}, False),
    ],
)
def test_the_answer_to_an_eviction(observe, budgets, state, is_refused):
    (answer,) = observe(NODE, pod("p", "a", labels={"app": "web"}, **state), *budgets).snapshot.evictions.values()

    assert bool(answer.refusal) is is_refused


@pytest.mark.parametrize(
    ("damaged", "message"),
    [
        (pod("p", tolerations=["x"]), r"items\[1\].spec.tolerations\[0\] should be a mapping"),
        (pod("p", metadata={"uid": None}), r"items\[1\].metadata.uid is missing"),
        (pod("p", limits={GPU: "many"}), r"items\[1\] is a Pod that cannot be read: a GPU limit"),
    ],
)
def test_a_damaged_pod_is_named(observe, damaged, message):
    with pytest.raises(GpugenError, match=f"dump.json: {message}"):
        observe(NODE, damaged)


OWNED = {"gpugen/owned": {"version": 1, "labels": {"gpugen/pool": {"value": "old", "before": None}}}}


@pytest.mark.parametrize(("others", "is_noted"), [([], False), ([nvidia_node("left", "T4", annotations=OWNED)], True)])
def test_a_missing_cluster_policy_is_noted_only_where_nvidias_nodes_change(write, gpugen, others, is_noted):
    inventory = "version: 1\npools: {a: {gpu: MI300X, gpusPerNode: 8, nodes: [amd]}}"
    write({"c.yaml": inventory, "dump.json": dump(amd_node("amd"), *others)})

    notes = json.loads(gpugen("plan", "c.yaml", "--from", "dump.json", "--format", "json").stdout)["notes"]

    assert any("ClusterPolicy" in note for note in notes) == is_noted

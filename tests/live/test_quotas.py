"""Quotas in `plan --from`, `verify` and `import`."""

import json

import pytest

from tests import quota_cases
from tests.live.manifests import cluster_policy, dump, manifest, node, nvidia_node
from tests.live.pods import pod
from tests.overlay import documents

DRA = "resource.k8s.io/v1"
T4 = nvidia_node("t4", "T4", [None] * 4)
L4 = nvidia_node("l4", "L4", [None] * 2)
SLICED = nvidia_node("a100", layout=[{"1g.10gb": 7}], strategy="mixed", config="all-1g.10gb")


@pytest.fixture
def refused(inventory, write, gpugen):
    """Returns the plan's sentences on refused workloads, by the summary for their namespace."""

    def refused(text, *objects):
        inventory(text, {"dump.json": dump(T4, cluster_policy(), *objects)})
        result = gpugen("plan", "--from", "dump.json", "--format", "json")
        changes = json.loads(result.stdout)["changes"]
        return {change["summary"]: change["details"][:-1] for change in changes if "will refuse" in change["summary"]}

    return refused


@pytest.mark.parametrize(
    ("text", "cases"),
    [(quota_cases.INVENTORY, quota_cases.PODS), (quota_cases.OWN_LABELS, quota_cases.PODS_BY_OWN_LABELS)],
    ids=["gpugen's label", "own labels"],
)
def test_the_plan_lists_the_pods_that_the_api_server_refuses(refused, text, cases):
    pods = [pod(f"{namespace}/{name}", None, limits, **spec) for name, (namespace, limits, spec, _) in cases.items()]
    said = {line.split()[1]: line for lines in refused(text, *pods).values() for line in lines}

    assert said.keys() == {name for name, case in cases.items() if case[-1]}
    assert all(line.endswith(f"{cases[name][-1]}.") for name, line in said.items())


def test_a_workload_is_named_once_and_so_is_one_that_claims_a_gpu(refused):
    pods = [pod(f"course/web-{number}", "t4", owner="StatefulSet web") for number in (0, 1)]
    claiming = pod("course/train-x", "t4", {}, owner="Job train")
    spec = {"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": "mig.nvidia.com"}}]}}
    claim = manifest(DRA, "ResourceClaim", "train-x-gpu", "course", spec=spec)
    claim["metadata"]["ownerReferences"] = [{"kind": "Pod", "name": "train-x", "uid": claiming["metadata"]["uid"]}]
    key = "mig.nvidia.com.deviceclass.resource.k8s.io/devices"

    assert refused(quota_cases.INVENTORY, *pods, claiming, claim) == {
        "Quota course will refuse the next pods of 2 workloads": [
            f"Job train claims devices of class mig.nvidia.com, which needs a count for {key} in `hard`.",
            "StatefulSet web needs the nodeSelector gpugen/pool=slices.",
        ]
    }
    assert not refused(quota_cases.INVENTORY.replace("big: 0}", f"big: 0}}, hard: {{{key}: 2}}"), claiming, claim)


@pytest.mark.parametrize(
    ("queued", "local", "labels", "is_listed"),
    [
        ("lab", "q", {"kueue.x-k8s.io/queue-name": "q"}, True),
        ("course", "q", {"kueue.x-k8s.io/queue-name": "q"}, False),
        ("course", "q", {}, True),
        ("course", "default", {}, False),
    ],
)
def test_a_stopped_workbench_is_listed_unless_a_queue_may_give_it_a_selector(refused, queued, local, labels, is_listed):
    spec = {"template": {"spec": pod("course/bench")["spec"]}}
    notebook = manifest("kubeflow.org/v1", "Notebook", "bench", "course", spec=spec)
    notebook["metadata"] |= {"labels": labels, "annotations": {"kubeflow-resource-stopped": "2026-01-01T00:00:00Z"}}
    queue = f"kueue: {{queues: {{q: {{namespaces: [{queued}], localQueue: {local}, pools: {{slices: 1}}}}}}}}"

    said = list(refused(quota_cases.INVENTORY + queue, notebook).values())
    assert said == [["Notebook bench needs the nodeSelector gpugen/pool=slices."]] * is_listed


def test_a_change_of_the_policy_shows_only_the_namespaces_that_change(overlay, write, gpugen):
    def inventory(last):
        pools = quota_cases.INVENTORY.partition("quotas:")[0]
        return f"{pools}quotas: " + json.dumps({f"n{number}": {"pools": {"big": 1}} for number in range(last)})

    synced = documents((overlay(inventory(50)).path / "quotas/pools.policy.yaml").read_text())
    overlay(inventory(51), {"dump.json": dump(T4, *synced)})
    changes = json.loads(gpugen("plan", "--from", "dump.json", "--format", "json").stdout)["changes"]
    policy, binding = (change["details"] for change in changes if change["summary"].startswith("Rewrite"))

    row = '"n50": {"nvidia.com/gpu": ["gpugen/pool=big"]}'
    assert policy == [f"spec.variables[allowed].expression: 52 that both have -> {row} and 52 that both have"]
    assert binding[0].endswith("values: 50 that both have -> n50 and 50 that both have")


@pytest.mark.parametrize(
    ("name", "driver", "quota", "is_found"),
    [
        ("small", "gpu.nvidia.com", "", True),
        ("small", "gpu.amd.com", "", True),
        ("everything", None, "", True),
        ("gpu.nvidia.com", "gpu.nvidia.com", "", False),
        ("nics", "dra.net", "", False),
        ("small", "gpu.nvidia.com", "hard: {small.deviceclass.resource.k8s.io/devices: 1}", False),
        ("small", "gpu.nvidia.com", "anyPool: true", False),
    ],
)
def test_verify_names_a_device_class_that_gets_round_a_quota(verify, name, driver, quota, is_found):
    selectors = [{"cel": {"expression": f"device.driver == '{driver}'"}}] if driver else []
    device_class = manifest(DRA, "DeviceClass", name, spec={"selectors": selectors})
    findings = verify(f"version: 1\npools: {{}}\nquotas: {{lab: {{pools: {{}}, {quota}}}}}", T4, device_class)

    assert ("unlimited-device-class" in [rule for rule, _, _ in findings]) == is_found


def quota(hard):
    return manifest("v1", "ResourceQuota", "gpugen", "lab", spec={"hard": hard})


@pytest.mark.parametrize(
    ("hard", "entry", "note"),
    [
        ({}, {}, ""),
        ({"limits.nvidia.com/gpu": "4"}, {}, "loses limits.nvidia.com/gpu"),
        ({"requests.memory": "137438953472"}, {"memory": 137438953472}, ""),
        ({"requests.cpu": "1G"}, {"cpu": 10**9}, ""),
        ({"pods": "1e3", "limits.memory": "2500000Mi"}, {"hard": {"pods": "1e3", "limits.memory": "2500000Mi"}}, ""),
    ],
)
def test_a_quota_is_imported_with_its_counts_and_for_any_pool(imported, hard, entry, note):
    result = imported(T4, quota({"requests.nvidia.com/gpu": "4", **hard}))

    assert result.inventory["quotas"] == {"lab": {"pools": {"t4": 4}, "anyPool": True, **entry}}
    assert note in result.notes if note else "quota" not in result.notes


def test_a_quota_with_a_slip_is_left_out(imported):
    result = imported(T4, quota({"requests.nvidia.com/gpu": "4", "limits.memory": "64"}))

    assert "quotas" not in result.inventory
    assert "its limits.memory is 64" in result.notes


def test_a_resource_that_had_no_limit_is_not_closed(imported):
    t4 = nvidia_node("t4", "T4", [None] * 4, strategy="mixed")
    result = imported(t4, SLICED, cluster_policy("mixed"), quota({"requests.nvidia.com/gpu": "1"}))

    assert sorted(result.inventory["quotas"]["lab"]["pools"].values(), key=str) == [1, "all"]
    assert "has had no limit on nvidia.com/mig-1g.10gb" in result.notes


def test_a_quota_is_left_out_if_it_would_cap_a_pool_that_can_grow(imported):
    t4 = nvidia_node("t4", "T4", [None] * 4, strategy="mixed", labels={"karpenter.sh/nodepool": "gpus"})
    result = imported(t4, SLICED, cluster_policy("mixed"), quota({"requests.nvidia.com/mig-1g.10gb": "1"}))

    assert "quotas" not in result.inventory
    assert "it allows any number of nvidia.com/gpu, and pool" in result.notes


def test_a_quota_is_left_out_if_it_would_close_nodes_that_are_in_no_pool(imported):
    unknown = node("other", {}, {"amd.com/gpu": 2})
    result = imported(T4, unknown, quota({"requests.nvidia.com/gpu": "1"}))

    assert "quotas" not in result.inventory
    assert "it allows any number of amd.com/gpu, which no pool offers" in result.notes


def test_gpugens_own_quota_is_not_confined_to_a_pool_that_is_guessed(imported, overlay):
    path = overlay("pools: {t4: {gpu: T4, gpusPerNode: 4, nodes: [t4]}}\nquotas: {lab: {pools: {t4: 1}}}").path
    [ours] = documents((path / "quotas/lab.yaml").read_text())
    assert imported(T4, ours).inventory["quotas"] == {"lab": {"pools": {"t4": 1}}}

    result = imported(T4, L4, ours)
    assert result.inventory["quotas"]["lab"]["anyPool"]
    assert "Check its `pools`" in result.notes

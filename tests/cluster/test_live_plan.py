"""`plan --live`, with the manual's role, against what the real agent and the real scheduler then do."""

import json
import random
import re
from pathlib import Path

import pytest

from gen.analysis.placing import PodPlacer
from gen.core.kube.nodes import Node
from gen.observe.workloads import Workload
from tests.harness import tools
from tests.harness.objects import load_all, manifest

pytestmark = [pytest.mark.cluster, pytest.mark.slow]

GPU, PRODUCT = "nvidia.com/gpu", "nvidia.com/gpu.product"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


@pytest.fixture
def plan(cluster, gpugen, inventory):
    """Plans as a service account that has the manual's role, and no other."""
    (text,) = re.findall(r"```yaml\n(apiVersion: rbac.*?)```", (tools.CHECKOUT / "docs/review.md").read_text(), re.S)
    (role,) = load_all(text)
    subject = {"kind": "ServiceAccount", "name": "reviewer", "namespace": "default"}
    reference = {"kind": "ClusterRole", "name": role["metadata"]["name"]}
    cluster.api.create(role)
    cluster.api.create(manifest("ServiceAccount", "reviewer", "default"))
    cluster.api.create(manifest("ClusterRoleBinding", "reviewer", roleRef=reference, subjects=[subject]))
    config = json.loads(cluster.kubeconfig.read_text())
    config["users"][0]["user"] = {"token": cluster.api.token_of("reviewer", "default")}
    Path("kubeconfig").write_text(json.dumps(config))

    def plan(text):
        inventory(text)
        result = gpugen("plan", "--live", "--kubeconfig", "kubeconfig", "--format", "json")
        assert result.exit_code == 0, result.stderr
        assert "may not read" not in result.stdout
        return json.loads(result.stdout)

    return plan


def as_inventory(pools, **sections):
    pools = {name: {"gpu": "A100-80GB", "gpusPerNode": 1, **keys} for name, keys in pools.items() if keys["nodes"]}
    rollout = {"busyNodes": "evict", "configDelay": "0s", **sections.pop("rollout", {})}
    return "".join(
        f"{key}: {json.dumps(value)}\n" for key, value in {"pools": pools, "rollout": rollout, **sections}.items()
    )


def offered(cluster, names):
    return sum(cluster.resources(name).get(GPU, 0) for name in names)


def test_the_agent_does_what_the_plan_says(cluster, plan, merge, gpugen):
    """Seeded commits, beginning with the one that adopts the cluster. Each is planned, and then synced."""
    dice, names, layouts = random.Random(1), ["a", "b", "c"], ["all-disabled", "all-1g.10gb", "all-3g.40gb"]
    for name in names:
        cluster.add_nvidia_node(name, mig=dice.choice(layouts))
    met = set()
    for commit in range(3):
        for name in dice.sample(names, 2):
            cluster.add_gpu_pod(f"work-{commit}-{name}", name)
        homes = {name: dice.choice("pq") for name in names}
        pools = {
            home: {"nodes": [name for name in names if homes[name] == home], "mig": dice.choice(layouts[1:])}
            for home in "pq"
        }
        if commit == 1:  # a toleration that would restart the drivers under those pods
            pools[homes["a"]]["taints"] = ["team=a:NoSchedule"]
        text = as_inventory(pools, scheduler={})
        before, cordons = offered(cluster, names), len(cluster.watcher.cordoned)
        planned = plan(text)

        outcome = merge(text, code=int(bool(planned["refusals"])))

        met |= {key for key in ("refusals", "drains", "pods") if planned[key]}
        drained = cluster.watcher.cordoned[cordons:]
        errors = set(re.findall(r"ERROR .*\[(\w+)\]", outcome.log)) - {"Unfinished"}  # which only sums up
        assert {each["reason"] for each in planned["refusals"]} == errors
        if planned["refusals"]:
            assert drained == []
            continue
        assert [each["node"] for each in planned["drains"]] == drained
        evicted = {request.path.split("/")[-2] for request in outcome.requests if request.path.endswith("/eviction")}
        assert {each["name"] for each in planned["pods"] if each["fate"] == "evicted"} == evicted
        shift = sum(row["after"] - row["before"] for row in planned["capacity"] if row["name"] == GPU)
        assert offered(cluster, names) == before + shift
        edited = set(re.findall(r"INFO (\w+ \S+): .*\[(?:Object|Configs)Edited\]", outcome.log))
        summaries = [change["summary"] for change in planned["changes"]]
        assert {summary.removeprefix("Edit ") for summary in summaries if summary.startswith("Edit ")} == edited
        assert any(each.startswith("Restart the scheduler") for each in summaries) == ("restarting it" in outcome.log)
    assert met == {"refusals", "drains", "pods"}
    assert plan(text)["changes"] == []

    status = gpugen("status", "--kubeconfig", "kubeconfig", "--format", "json")  # the role serves it too
    assert json.loads(status.stdout)["unread"] == []


def wishes(*terms):
    terms = [
        {"matchExpressions": [{"key": k, "operator": o, "values": list(v)} for k, o, *v in term]} for term in terms
    ]
    return {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}}


def test_a_pod_has_a_place_where_the_scheduler_finds_one(cluster, plan, merge):
    cluster.add_nvidia_node("a", mig="all-1g.10gb", labels={"rack": "1"})
    cluster.add_nvidia_node("b", mig="all-1g.10gb", labels={"rack": "2"})
    cluster.add_nvidia_node("spare", "T4", 2, labels={"rack": "3"}, operands=False)
    cluster.add_gpu_pod("stays", "spare")
    tolerant = {"tolerations": [{"key": GPU, "operator": "Exists"}]}
    specs = {
        **{f"one-{n}": ("a", {"nodeSelector": {"rack": "1"}}) for n in range(3)},
        "product": ("a", {"nodeSelector": {PRODUCT: "NVIDIA-A100-SXM4-80GB-MIG-1g.10gb"}}),
        "intolerant": ("b", {"nodeSelector": {"rack": "2"}}),
        "moves": ("b", wishes([("rack", "Gt", "1")])),
        "three": ("b", {"count": 3, **tolerant}),
        "tolerant": ("b", wishes([("rack", "In", "2"), ("nvidia.com/gpu.memory", "Gt", "9000")]) | tolerant),
    }
    for name, (node, spec) in specs.items():
        cluster.add_gpu_pod(name, node, **spec)
    pools = {"p": {"nodes": ["a"]}, "q": {"nodes": ["b"], "taints": [f"{GPU}:NoSchedule"]}}
    text = as_inventory({name: keys | {"mig": "all-3g.40gb"} for name, keys in pools.items()})
    planned = plan(text)

    merge(text)
    cluster.settle()
    placed = {}
    for name in (each["name"] for each in planned["pods"]):
        cluster.add_gpu_pod(name, **specs[name][1])
        placed[name] = bool(cluster.placement(name))

    assert {each["name"]: each["fits"] for each in planned["pods"]} == placed
    assert {each["cause"] for each in planned["stranded"]} == {"room", "selector", "taint"}
    assert len(placed) == len(specs)

    for name in placed:
        cluster.api.delete("Pod", name, "default", grace=0)
    assert_random_pods_agree(cluster, random.Random(0))


def assert_random_pods_agree(cluster, dice):
    """Each pod must land on one of its places, or nowhere if it has none. The room then follows the scheduler."""
    names = [f"n{number}" for number in range(8)]
    for number, name in enumerate(names):
        labels = {"set": "random", "row": str(number % 4), **({"zone": dice.choice("xy")} if number % 3 else {})}
        taints = dice.choice([[], [], ["t=1:NoSchedule"], ["t=2:NoExecute"], ["u:PreferNoSchedule"]])
        cluster.add_nvidia_node(name, "T4", 4, labels=labels, taints=taints, cordoned=number == 7, operands=False)
    cluster.settle()
    room = PodPlacer({name: Node.from_json(cluster.node(name)) for name in names})
    expressions = [("zone", "In", "x"), ("zone", "NotIn", "x"), ("zone", "Exists"), ("zone", "DoesNotExist")]
    expressions += [("row", "Gt", "1"), ("row", "Lt", "2"), ("zone", "Gt", "0")]
    tolerations = [
        {"operator": "Exists"},
        {"key": "t", "value": "1"},
        {"key": "t", "operator": "Exists", "effect": "NoExecute"},
    ]
    outcomes = set()
    for number in range(40):
        terms = [dice.sample(expressions, dice.choice([1, 2])) for _ in range(dice.choice([0, 1, 1, 2]))]
        spec = {"nodeSelector": {"set": "random"}, "tolerations": dice.sample(tolerations, dice.choice([0, 1]))}
        created = cluster.add_gpu_pod(
            f"random-{number}", count=dice.choice([1, 1, 2, 3]), **spec, **(wishes(*terms) if terms else {})
        )
        workload = Workload.from_json(created)
        places = list(room.names(room.places(workload)))
        node = cluster.placement(workload.name)
        assert node in places if places else node is None, str((node, places, workload.affinity, workload.tolerations))
        outcomes.add(bool(node))
        if node:
            room.take(workload, node)
    assert outcomes == {True, False}

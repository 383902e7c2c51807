"""`verify` and `import` of queues, profiles and quotas."""

import copy

import pytest

from tests.live.manifests import cluster_policy, manifest, nvidia_node

INVENTORY = """\
version: 1
nvidia: {migStrategy: mixed}
pools:
  sliced: {gpu: A100-80GB, gpusPerNode: 1, nodes: [a], mig: all-1g.10gb}
  whole: {gpu: H100-80GB, gpusPerNode: 2, nodes: [b], taints: ["nvidia.com/gpu:NoSchedule"]}
kueue:
  flavors: {whole: h100}
  priorities: {low: -5, high: {value: 9, description: Deadlines}}
  queues:
    research: {namespaces: [lab, x], pools: {whole: 1, sliced: all}, prefer: [whole], borrow: true, cpu: 64, weight: 2}
    lender: {namespaces: [lab], pools: {whole: 1}, localQueue: default, preemption: {reclaimWithinCohort: Never}}
    apart: {namespaces: [lab], pools: {sliced: 0}, lend: false, resources: {rdma/ib: 8}, description: "a: b"}
    open: {namespaces: all, pools: {sliced: 0}}
hardwareProfiles:
  big: {pool: whole, cpu: {min: 2, default: 4, max: 8}, enabled: false, visibility: [workbench]}
  queued: {queue: research, pool: sliced, priority: high, namespace: lab}
quotas:
  course: {pools: {sliced: 3}, memory: 1.5Ti, hard: {pods: 5}, name: ours}
  closed: {pools: {}}
"""
KUEUE = "kueue.x-k8s.io/v1beta2"
NODES = [
    nvidia_node("a", layout=[{"1g.10gb": 7}], strategy="mixed", config="all-1g.10gb", labels={"gpugen/pool": "sliced"}),
    nvidia_node(
        "b",
        "H100-80GB",
        [None] * 2,
        strategy="mixed",
        config="all-disabled",
        labels={"gpugen/pool": "whole", "card": "h100"},
        taints=["nvidia.com/gpu:NoSchedule"],
    ),
    cluster_policy("mixed"),
]


@pytest.mark.parametrize("api", ["v1beta1", "v1beta2"])
def test_what_is_imported_renders_the_same_objects(rendered, imported, api):
    objects = rendered(INVENTORY.replace("kueue:", f"kueue:\n  api: {api}"))
    result = imported(*NODES, *objects.values())
    assert rendered(result.text) == objects
    assert "left out" not in result.notes


def by_hand():
    """A team's own objects, as the API server gives them back."""
    tolerations = [{"key": "nvidia.com/gpu", "operator": "Exists"}]
    groups = [
        {"coveredResources": [name], "flavors": [{"name": flavor, "resources": [{"name": name, "nominalQuota": n}]}]}
        for flavor, name, n in (("default-flavor", "cpu", 96), ("gpu", "nvidia.com/gpu", "2"))
    ]
    queue = {"namespaceSelector": {"matchLabels": {"team": "a"}}, "resourceGroups": groups, "stopPolicy": "None"}
    counts = (("cpu", 1, "2"), ("memory", "1Gi", "4Gi"), ("nvidia.com/gpu", 1, 1))
    identifiers = [{"identifier": name, "minCount": least, "defaultCount": n} for name, least, n in counts]
    profile = {"identifiers": identifiers, "scheduling": {"type": "Node", "node": {"tolerations": tolerations}}}
    return {
        "cpu": manifest(KUEUE, "ResourceFlavor", "default-flavor"),
        "flavor": manifest(KUEUE, "ResourceFlavor", "gpu", spec={"nodeLabels": {"card": "h100"}}),
        "queue": manifest(KUEUE, "ClusterQueue", "team", spec=queue),
        "local": manifest(KUEUE, "LocalQueue", "jobs", "lab", spec={"clusterQueue": "team"}),
        "profile": manifest("infrastructure.opendatahub.io/v1", "HardwareProfile", "gpu", "lab", spec=profile),
        "quota": manifest("v1", "ResourceQuota", "gpus", "ml", spec={"hard": {"requests.nvidia.com/gpu": "1"}}),
    }


def by_name(operator, *names):
    return {"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": operator, "values": list(names)}]}


@pytest.mark.parametrize(
    ("selector", "namespaces", "is_noted"),
    [
        (by_name("In", "x", "lab"), ["lab", "x"], False),
        (by_name("In", "lab"), ["lab"], False),
        (by_name("NotIn", "x"), ["lab"], True),
        ({"matchLabels": {"team": "a"}}, ["lab"], True),
        ({"matchLabels": {"team": "b"}}, ["lab", "x"], True),
        ({"matchLabels": {}}, "all", False),
    ],
)
def test_a_queue_gains_no_namespace_that_it_is_known_to_bar(imported, selector, namespaces, is_noted):
    objects = by_hand()
    objects["queue"]["spec"]["namespaceSelector"] = selector
    other = manifest("v1", "Namespace", "x", metadata={"name": "x", "labels": {"team": "b"}})
    local = manifest(KUEUE, "LocalQueue", "jobs", "x", spec={"clusterQueue": "team"})
    result = imported(*NODES, *objects.values(), other, local)

    assert result.inventory["kueue"]["queues"]["team"]["namespaces"] == namespaces
    assert ("will admit the namespaces" in result.notes) == is_noted


@pytest.mark.parametrize(("index", "bound"), [(0, "min"), (2, "min"), (2, "default"), (2, "max")])
def test_a_profile_that_allows_none_of_a_resource_is_left_out(imported, index, bound):
    profile = by_hand()["profile"]
    profile["spec"]["identifiers"][index][f"{bound}Count"] = 0
    result = imported(*NODES, profile)

    assert "hardwareProfiles" not in result.inventory
    assert "it allows 0" in result.notes


def test_a_toleration_that_is_lost_or_gained_gets_a_note(imported):
    objects = by_hand()
    objects["profile"]["spec"]["scheduling"]["node"]["tolerations"].append({"key": "other", "operator": "Exists"})
    notes = imported(*NODES, *objects.values()).notes

    assert "HardwareProfile lab/gpu will no longer tolerate other," in notes
    assert "ResourceFlavor gpu will also tolerate nvidia.com/gpu:NoSchedule" in notes


def test_a_teams_own_objects_keep_their_names(imported):
    objects = by_hand()
    objects["queue"]["metadata"]["annotations"] = {"argocd.argoproj.io/tracking-id": "infra:kueue/ClusterQueue:team"}
    result = imported(*NODES, *objects.values())
    assert result.inventory["kueue"] == {
        "flavors": {"whole": "gpu"},
        "cpuFlavor": "default-flavor",
        "queues": {"team": {"namespaces": ["lab"], "pools": {"whole": 2}, "cpu": 96, "localQueue": "jobs"}},
    }
    profile = {"pool": "whole", "memory": "4Gi", "displayName": "gpu", "namespace": "lab"}
    assert result.inventory["hardwareProfiles"] == {"gpu": profile}
    assert result.inventory["quotas"] == {
        "ml": {"pools": {"whole": 1, "sliced": "all"}, "anyPool": True, "name": "gpus"}
    }
    for note in ("Application infra owns ClusterQueue team", "will admit the namespaces", "no limit on nvidia.com/mig"):
        assert note in result.notes


def test_a_queue_for_all_with_cpu_and_gpus_in_one_flavor_is_imported(imported, rendered):
    """The form that Kueue's own examples have, and so most teams."""
    amounts = {"cpu": 20, "memory": "50Gi", "nvidia.com/gpu": 1}
    flavor = {"name": "gpu", "resources": [{"name": name, "nominalQuota": n} for name, n in amounts.items()]}
    objects = by_hand()
    objects["queue"]["spec"] = {
        "namespaceSelector": {},
        "resourceGroups": [{"coveredResources": list(amounts), "flavors": [flavor]}],
    }
    result = imported(*NODES, objects["flavor"], objects["queue"])
    queue = {"namespaces": "all", "pools": {"whole": 1}, "cpu": 20, "memory": "50Gi"}
    assert result.inventory["kueue"] == {"flavors": {"whole": "gpu"}, "queues": {"team": queue}}
    assert "CPU and memory in a flavor of their own" in result.notes
    made = rendered(result.text)
    assert made["ClusterQueue", None, "team"]["spec"]["namespaceSelector"] == {}
    assert "LocalQueue" not in {kind for kind, _, _ in made}

    second = {"name": "default-flavor", "resources": [{"name": "pods", "nominalQuota": 5}]}
    objects["queue"]["spec"]["resourceGroups"].append({"coveredResources": ["pods"], "flavors": [second]})
    assert "divided among the flavors gpu and default-flavor" in imported(*NODES, *objects.values()).notes


@pytest.mark.parametrize(
    ("name", "spec", "section", "reason"),
    [
        ("flavor", {"nodeLabels": {"card": "t4"}}, "kueue", "exactly one pool"),
        ("flavor", {"topologyName": "racks"}, "kueue", "a topology"),
        ("cpu", {"nodeLabels": {"a": "b"}}, "kueue", "picks nodes for jobs without GPUs"),
        ("queue", {"admissionChecks": ["x"]}, "kueue", "it has admissionChecks"),
        ("queue", {"namespaceSelector": None}, "kueue", "no namespaceSelector"),
        ("queue", {"namespaceSelector": by_name("NotIn", "lab")}, "kueue", "admits no namespace that has"),
        ("local", {"clusterQueue": "other"}, "kueue", "no LocalQueue"),
        ("profile", {"scheduling": {"kueue": {"localQueueName": "x"}}}, "hardwareProfiles", "its queue x"),
        ("quota", {"hard": {"limits.nvidia.com/gpu": "1"}}, "quotas", "enforces nothing"),
        ("quota", {"hard": {"requests.nvidia.com/gpu": "many"}}, "quotas", "not a plain number"),
        ("quota", {"hard": {"requests.nvidia.com/gpu": "1", "a b": "1"}}, "quotas", "cannot hold its hard"),
        ("quota", {"scopes": ["Terminating"]}, "quotas", "it has scopes"),
    ],
)
def test_what_an_inventory_cannot_say_is_left_out_with_the_reason(imported, name, spec, section, reason):
    objects = by_hand()
    objects[name]["spec"] = objects[name].get("spec", {}) | spec
    result = imported(*NODES, *objects.values())
    assert section not in result.inventory
    assert reason in result.notes


def test_verify_compares_the_rendered_objects(rendered, verify):
    objects = rendered(INVENTORY)
    old = rendered(INVENTORY.replace("kueue:", "kueue:\n  api: v1beta1"))
    assert verify(INVENTORY, *NODES, *objects.values()) == verify(INVENTORY, *NODES, *old.values()) == []

    queue = objects["ClusterQueue", None, "research"]
    leftover = copy.deepcopy(queue) | {"metadata": queue["metadata"] | {"name": "old"}}
    queue["spec"]["resourceGroups"][0]["flavors"][0]["resources"][0]["borrowingLimit"] = "1"
    queue["status"] = {"conditions": [{"type": "Active", "status": "False", "reason": "FlavorNotFound"}]}
    objects["ResourceQuota", "course", "ours"]["spec"]["hard"]["requests.nvidia.com/gpu"] = "8"
    del objects["LocalQueue", "x", "research"]
    theirs = [by_hand()[name] for name in ("flavor", "queue")]

    assert set(verify(INVENTORY, *NODES, *objects.values(), leftover, *theirs)) == {
        ("foreign-queue", 6, "ClusterQueue team also gives out the GPUs of pool whole"),
        ("leftover-object", 6, "ClusterQueue old has left the inventory, but not the cluster"),
        ("not-checked", 6, "could not check LocalQueue x/research: not found in the dumps"),
        ("inactive-queue", 10, "queue research admits nothing: FlavorNotFound"),
        (
            "object-drift",
            10,
            "ClusterQueue research: spec.resourceGroups[0].flavors[gpugen-any].resources[cpu].borrowingLimit "
            "should not be set",
        ),
        ("object-drift", 18, "ResourceQuota course/ours: spec.hard.requests.nvidia.com/gpu is 8 and should be 0"),
    }


@pytest.mark.parametrize(
    ("members", "is_found"),
    [
        ("nodes: [b]", True),
        ("selector: {card: h100}", True),
        ("machineSets: [gpu]", True),
        ("nodes: [c]", False),
        ("selector: {card: t4}", False),
    ],
)
def test_a_foreign_queue_is_found_before_the_first_sync(verify, members, is_found):
    node = nvidia_node("b", "H100-80GB", labels={"card": "h100"})
    node["metadata"]["annotations"] = {"machine.openshift.io/machine": "openshift-machine-api/gpu-abcde"}
    inventory = f"version: 1\nopenshift: 4.20\npools: {{p: {{gpu: H100-80GB, gpusPerNode: 1, {members}}}}}\n"
    inventory += "kueue: {queues: {q: {namespaces: [lab], pools: {p: 1}}}}"
    findings = verify(inventory, node, by_hand()["flavor"], by_hand()["queue"])

    assert ("foreign-queue" in [rule for rule, _, _ in findings]) == is_found

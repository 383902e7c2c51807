"""Pods, queues, profiles and quotas on the real API server and scheduler.

Neither Kueue nor OpenShift AI runs here. A test does to a pod what they would: it copies in the flavor's or the
profile's selector and tolerations.
"""

import json
from pathlib import Path

import pytest

from tests.harness import crds, seed, tools
from tests.harness.api import ApiError
from tests.harness.objects import dig, load_all, manifest
from tests.harness.waiting import wait_until

pytestmark = [pytest.mark.cluster, pytest.mark.slow]

KINDS = ("ResourceFlavor", "ClusterQueue", "LocalQueue", "WorkloadPriorityClass", "HardwareProfile")
GITOPS = "system:serviceaccount:openshift-gitops:openshift-gitops-argocd-application-controller"
POOLS = """
openshift: 4.20
nvidia: {migStrategy: mixed}
pools:
  open: {gpu: T4, gpusPerNode: 2, nodes: [t4]}
  Whole_GPUs: {gpu: H100-80GB, gpusPerNode: 2, nodes: [h100], taints: ["team=a:NoSchedule"]}
  sliced: {gpu: A100-80GB, gpusPerNode: 1, nodes: [a100], mig: all-1g.10gb, taints: ["nvidia.com/gpu:NoSchedule"]}
"""
USERS = """
kueue:
  priorities: {urgent: {value: 1000, description: "yes: #1"}}
  queues:
    research:
      namespaces: [lab]
      pools: {Whole_GPUs: 50%, sliced: all}
      borrow: true
      cpu: 2000
      memory: 1.5Ti
      resources: {rdma/ib: 8}
      preemption: {withinClusterQueue: LowerPriority, borrowWithinCohort: {policy: LowerPriority}}
      weight: 0.5
    other: {namespaces: [lab], pools: {Whole_GPUs: 1}, queueingStrategy: StrictFIFO}
    anyone: {namespaces: all, pools: {open: all}}
hardwareProfiles:
  open: {pool: open, namespace: course, cpu: 500m}
  whole: {pool: Whole_GPUs, namespace: course, memory: {default: 8Gi, max: 64Gi}, visibility: [workbench]}
  sliced: {pool: sliced, namespace: course, description: "<b> & {{ x }}"}
  queued: {queue: other, namespace: lab, priority: urgent}
quotas:
  course: {pools: {sliced: 2}, hard: {pods: 1000, requests.storage: 1024Gi}}
"""
NODES = {"open": "t4", "Whole_GPUs": "h100", "sliced": "a100"}


@pytest.fixture
def cluster(cluster):
    cluster.add_nvidia_node("t4", "T4", 2)
    cluster.add_nvidia_node("h100", "H100-80GB", 2)
    cluster.add_nvidia_node("a100", "A100-80GB", 1, mig="all-1g.10gb")
    for name in ("lab", "course"):
        labels = {"pod-security.kubernetes.io/enforce": "restricted"} if name == "lab" else {}
        cluster.api.create(manifest("Namespace", name, labels=labels))
    return cluster


def test_every_way_leads_to_its_pool_and_the_quota_holds(cluster, merge, gpugen):
    crds.install(cluster.plane, KINDS)
    merge(POOLS + USERS)
    cluster.settle()
    assert cluster.argo.out_of_sync() == []

    def lands(resource, selector, tolerations):
        """Return where such a pod runs. A pod too large for that node must not go to another."""
        spec = {"nodeSelector": selector, "tolerations": tolerations}
        cluster.add_gpu_pod("probe", resource=resource, **spec)
        node = cluster.placement("probe")
        cluster.add_gpu_pod("large", resource=resource, count=cluster.resources(node)[resource], **spec)
        assert cluster.placement("large") is None
        for name in ("probe", "large"):
            cluster.api.delete("Pod", name, "default", grace=0)
        return node

    for pool, node in NODES.items():
        [resource] = cluster.resources(node)
        flavor = cluster.api.get("ResourceFlavor", f"gpugen-{pool.lower().replace('_', '-')}")["spec"]
        assert lands(resource, flavor["nodeLabels"], flavor.get("tolerations")) == node
        profile = cluster.api.get("HardwareProfile", pool.lower().removesuffix("_gpus"), "course")["spec"]
        placed = profile["scheduling"]["node"]
        assert lands(profile["identifiers"][2]["identifier"], placed["nodeSelector"], placed.get("tolerations")) == node
        name = cluster.kubectl("create", "-n", "lab", "-f", "-", "-o", "name", stdin=gpugen("pod", pool).stdout)
        assert cluster.placement(name.strip().removeprefix("pod/"), "lab") == node

    queued = cluster.api.get("HardwareProfile", "queued", "lab")["spec"]
    resource = queued["identifiers"][2]["identifier"]
    local = cluster.api.get("LocalQueue", queued["scheduling"]["kueue"]["localQueueName"], "lab")["spec"]
    groups = cluster.api.get("ClusterQueue", local["clusterQueue"])["spec"]["resourceGroups"]
    [name] = [each["name"] for group in groups if resource in group["coveredResources"] for each in group["flavors"]]
    flavor = cluster.api.get("ResourceFlavor", name)["spec"]
    assert lands(resource, flavor["nodeLabels"], flavor["tolerations"]) == "h100"

    with cluster.plane.controller("resourcequota-controller"):
        wait_until(
            lambda: dig(cluster.api.get("ResourceQuota", "gpugen", "course"), "status", "used"), "usage", timeout=60
        )
    cluster.add_gpu_pod("two", resource="nvidia.com/mig-1g.10gb", count=2, namespace="course")
    cluster.add_pod("no-gpu", namespace="course")
    for resource in ("nvidia.com/mig-1g.10gb", "nvidia.com/gpu", "nvidia.com/mig-3g.40gb"):
        with pytest.raises(ApiError, match=r"exceeded quota|has no quota for"):
            cluster.add_gpu_pod("more", resource=resource, namespace="course")

    for resource in (
        "clusterqueues",
        "localqueues",
        "hardwareprofiles",
        "resourcequotas",
        "validatingadmissionpolicies",
    ):
        assert cluster.kubectl("auth", "can-i", "patch", resource, "-A", f"--as={GITOPS}") == "yes\n"

    live = ("--kubeconfig", cluster.kubeconfig)
    found = json.loads(gpugen("verify", "inventories/test.yaml", *live, "--format", "json").stdout)["findings"]
    assert [finding["rule"] for finding in found] == ["unmanaged-namespace"] * 2
    [imported] = load_all(gpugen("import", *live).stdout)
    assert imported["kueue"]["queues"]["research"]["pools"] == {"Whole_GPUs": 1, "sliced": 7}
    assert imported["kueue"]["queues"]["anyone"]["namespaces"] == "all"
    assert imported["hardwareProfiles"].keys() == {"open", "whole", "sliced", "queued"}
    assert imported["quotas"]["course"]["pools"] == {"sliced": 2}


def test_both_versions_of_kueue_and_the_example_pass_strict_validation(cluster, render, gpugen):
    tools.upstream("crds/kueue.x-k8s.io_clusterqueues.yaml")
    crds.install(cluster.plane, KINDS)
    example = (Path(__file__).parents[2] / "inventories/university.yaml").read_text().split("argocd:")[0]
    for inventory in (POOLS + USERS.replace("kueue:", "kueue:\n  api: v1beta1"), example.replace("extends:", "#")):
        objects = load_all(tools.run("kustomize", "build", render(inventory)))
        ours = [obj for obj in objects if obj["kind"] in (*KINDS, "ResourceQuota")]
        # No CRD of this kind is at hand, and its stand-in serves one version.
        ours = [obj for obj in ours if obj["kind"] != "WorkloadPriorityClass"]
        for namespace in {obj["metadata"].get("namespace") for obj in ours} - {None}:
            cluster.api.apply(manifest("Namespace", namespace))
        listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": ours})
        created = cluster.kubectl("create", "--dry-run=server", "--validate=strict", "-f", "-", stdin=listed)
        assert len(created.splitlines()) == len(ours) > 10


def test_neither_a_missing_crd_nor_a_busy_queue_holds_up_the_agent_or_a_revert(cluster, merge, render):
    def pools(team):
        return POOLS.replace("nodes: [t4]", f"nodes: [t4], labels: {{team: {team}}}")

    def team():
        return cluster.labels("t4")["team"]

    with pytest.raises(ApiError, match="404"):
        cluster.argo.sync(render(pools("a") + USERS))
    cluster.argo.agent().start().finish()
    assert team() == "a"
    merge(pools("b"))
    assert (team(), cluster.api.list("ResourceQuota")) == ("b", [])

    crds.install(cluster.plane, KINDS)
    # Its Role leaves Git with the queues, which moves their pruning ahead of the agent.
    merge(pools("b") + USERS + f"scheduler: {{namespace: {seed.SCHEDULER_NAMESPACE}}}")
    held = {"metadata": {"finalizers": ["kueue.x-k8s.io/resource-in-use"]}}
    for kind in ("ClusterQueue", "ResourceFlavor"):
        for obj in cluster.api.list(kind):
            cluster.api.patch(kind, obj["metadata"]["name"], held)
    merge(pools("c"))
    assert team() == "c"
    assert cluster.api.list("LocalQueue") == cluster.api.list("HardwareProfile") == cluster.argo.out_of_sync() == []

    merge(pools("b") + USERS)
    assert (team(), cluster.argo.out_of_sync()) == ("b", [])
    assert "deletionTimestamp" not in cluster.api.get("ClusterQueue", "research")["metadata"]


TWO_QUEUES = """
kueue:
  queues:
    research: {namespaces: [lab], pools: {open: 1}, borrow: true}
    visitors: {namespaces: [lab], pools: {open: 1}}
"""
ONE_QUEUE = TWO_QUEUES.partition("    visitors")[0]


def test_a_removed_queue_lends_nothing_until_it_returns(cluster, merge):
    def limits():
        groups = cluster.api.get("ClusterQueue", "visitors")["spec"]["resourceGroups"]
        return {quota.get("lendingLimit") for group in groups for quota in group["flavors"][0]["resources"]}

    crds.install(cluster.plane, KINDS)
    merge(POOLS + TWO_QUEUES)
    merge(POOLS + ONE_QUEUE)
    assert limits() == {"0"}

    merge(POOLS + TWO_QUEUES)
    assert limits() == {None} and "namespaceSelector" in cluster.api.get("ClusterQueue", "visitors")["spec"]


def test_without_the_agent_a_busy_queue_is_pruned_and_holds_up_no_sync(cluster, render):
    pools = "agent: false\npools: {open: {gpu: T4, gpusPerNode: 2, selector: {k: v}, describeOnly: true}}"
    crds.install(cluster.plane, KINDS)
    cluster.argo.sync(render(pools + TWO_QUEUES))
    cluster.api.patch("ClusterQueue", "visitors", {"metadata": {"finalizers": ["kueue.x-k8s.io/resource-in-use"]}})

    cluster.argo.sync(render(pools + ONE_QUEUE))
    cluster.argo.sync(render(pools + ONE_QUEUE.replace("research", "later")))

    assert "deletionTimestamp" in cluster.api.get("ClusterQueue", "visitors")["metadata"]
    assert cluster.api.find("ClusterQueue", "later") and not cluster.api.find("ClusterQueue", "research")

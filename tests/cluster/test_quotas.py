"""The quotas' policy and their entries for DRA, on the real API server."""

import json

import pytest

from tests import quota_cases
from tests.harness.api import ApiError
from tests.harness.objects import dig, load_all, manifest
from tests.harness.waiting import wait_until
from tests.quota_cases import GPU, POOL

pytestmark = pytest.mark.cluster


def refusal(cluster, name, namespace, limits, spec):
    """Return the API server's reason to refuse such a pod, or None. No pod is left behind."""
    try:
        cluster.add_pod(name, namespace=namespace, limits=limits, **spec)
    except ApiError as error:
        assert error.status == 403, error
        return json.loads(str(error)[str(error).index("{") :])["message"]
    cluster.api.delete("Pod", name, namespace, grace=0)
    return None


def assert_answers(cluster, pods):
    for name, (*pod, end) in pods.items():
        answer = refusal(cluster, name, *pod)
        assert (answer or "").endswith(end) if end else answer is None, (name, answer)


def test_a_namespace_gets_gpus_only_in_the_pools_of_its_quota(cluster, merge, render, gpugen):
    cluster.add_nvidia_node("a100", "A100-80GB", 1, mig="all-1g.10gb")
    cluster.add_nvidia_node("h100", "H100-80GB", 2)
    cluster.add_nvidia_node("t4", "T4", 2)
    for name in ("course", "lab", "visitor", "legacy"):
        cluster.api.create(manifest("Namespace", name))
    cluster.add_gpu_pod("existing", "h100", namespace="course")
    merge(quota_cases.INVENTORY)
    with cluster.plane.controller("resourcequota-controller"):
        quotas = lambda: cluster.api.list("ResourceQuota")  # noqa: E731
        wait_until(lambda: all(dig(quota, "status", "used") for quota in quotas()), "usage", timeout=60)
    assert cluster.argo.out_of_sync() == []
    live = ("--kubeconfig", cluster.kubeconfig, "--format", "json")
    found = json.loads(gpugen("verify", "inventories/test.yaml", *live).stdout)["findings"]
    assert [finding for finding in found if finding["rule"].startswith("object-")] == []

    assert_answers(cluster, quota_cases.PODS)

    cluster.api.patch("Pod", "existing", {"metadata": {"labels": {"still": "here"}}}, "course")
    [change] = json.loads(gpugen("plan", "--live", *live).stdout)["changes"]
    assert change["details"][0] == "Pod existing needs the nodeSelector gpugen/pool=slices."

    # As Kueue admits a pod: the flavor's selector goes in as the gate comes off.
    cluster.add_gpu_pod("queued", namespace="course", schedulingGates=[{"name": "example.com/queue"}])
    with pytest.raises(ApiError, match="set the nodeSelector gpugen/pool=slices"):
        cluster.api.patch("Pod", "queued", {"spec": {"schedulingGates": None, "nodeSelector": {POOL: "big"}}}, "course")
    cluster.api.patch("Pod", "queued", {"spec": {"schedulingGates": None, "nodeSelector": {POOL: "slices"}}}, "course")
    # Until the scheduler has seen it, the pod's condition still says that it is gated.
    wait_until(lambda: cluster.placement("queued", "course") == "a100", "the released pod to be placed")

    def claim(namespace, request):
        spec = {"devices": {"requests": [{"name": "gpu", **request}]}}
        cluster.api.create(manifest("ResourceClaim", "gpu", namespace, spec=spec))

    whole = {"exactly": {"deviceClassName": "gpu.nvidia.com"}}
    for request in (whole, {"firstAvailable": [{"name": "amd", "deviceClassName": "gpu.amd.com"}]}):
        with pytest.raises(ApiError, match="exceeded quota"):
            claim("course", request)
    claim("legacy", whole)

    def apply_policy(inventory):
        for obj in load_all((render(inventory) / "quotas/pools.policy.yaml").read_text()):
            cluster.api.delete(obj["kind"], obj["metadata"]["name"])
            cluster.api.create(obj)
        cluster.plane.await_policies()

    apply_policy(quota_cases.OWN_LABELS)
    assert_answers(cluster, quota_cases.PODS_BY_OWN_LABELS)
    apply_policy("pools: {}\nquotas: {lab: {pools: {}}}")  # a table without a row
    assert_answers(cluster, {"gpu": ("lab", {GPU: 1}, {}, f"has no quota for {GPU}"), "cpu": ("lab", {}, {}, None)})

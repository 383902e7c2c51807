"""Which pods a drain waits for, and which it may evict."""

import pytest

from tests.harness.objects import MIRROR, dig, manifest
from tests.harness.waiting import wait_until

pytestmark = pytest.mark.cluster


def evictions(run):
    return [(request.path.split("/")[-2], request.status) for request in run.requests if "/eviction" in request.path]


def test_a_gpu_in_an_init_container_counts_and_a_namesake_elsewhere_is_not_evicted(cluster, merge):
    cluster.add_nvidia_node("gpu-1")
    cluster.add_cpu_node("elsewhere")
    warm_up = {"name": "warm-up", "image": "registry.example.com/work", "resources": {"limits": {"nvidia.com/gpu": 1}}}
    cluster.add_pod("serving-0", "gpu-1", initContainers=[warm_up])

    def replace_the_pod(request):
        """As a StatefulSet does, between the agent's look at the pods and its eviction."""
        if request.path.endswith("/eviction"):
            cluster.api.delete("Pod", "serving-0", "default", grace=0)
            cluster.add_pod("serving-0", "elsewhere")

    outcome = merge(
        """
        pools:
          small: {gpu: A100-80GB, gpusPerNode: 1, nodes: [gpu-1], mig: all-1g.10gb}
        rollout: {busyNodes: evict}
        """,
        before=replace_the_pod,
    )

    assert evictions(outcome) == [("serving-0", 409)]
    assert "deletionTimestamp" not in cluster.pod("serving-0")["metadata"]
    assert cluster.resources("gpu-1") == {"nvidia.com/gpu": 7}


def test_a_static_pod_is_never_evicted_and_is_waited_for_only_if_it_holds_a_gpu(cluster, render):
    static = {"annotations": {MIRROR: "a-hash"}}
    cluster.add_amd_node("amd-1")
    cluster.add_gpu_pod("burn-in", "amd-1", "amd.com/gpu", metadata=static)
    # AMD's taint deletes a mirror pod and its kubelet makes it again. The finalizer stands in for that kubelet.
    cluster.add_pod("haproxy", "amd-1", metadata=static | {"finalizers": ["example.com/kubelet"]})
    overlay = render("""
        pools:
          instinct: {gpu: MI300X, gpusPerNode: 8, nodes: [amd-1], partition: CPX/NPS4}
        rollout: {busyNodes: evict}
    """)

    run = cluster.argo.start(overlay)
    run.wait_for("PodUnevictable", "amd-1:", "default/burn-in")
    cluster.finish_pod("burn-in")
    run.finish()
    cluster.api.patch("Pod", "haproxy", {"metadata": {"finalizers": None}}, "default")

    assert evictions(run) == []
    assert (cluster.resources("amd-1"), cluster.is_cordoned("amd-1")) == ({"amd.com/gpu": 64}, False)


def test_a_pod_that_waits_for_its_volume_is_bound_despite_the_cordon_and_is_waited_for(cluster, render):
    api, size, modes = cluster.api, {"storage": "1Gi"}, {"accessModes": ["ReadWriteOnce"], "storageClassName": "slow"}
    cluster.add_nvidia_node("gpu-1")
    api.create(
        manifest("StorageClass", "slow", provisioner="example.com/slow", volumeBindingMode="WaitForFirstConsumer")
    )
    api.create(manifest("PersistentVolumeClaim", "data", "default", spec=modes | {"resources": {"requests": size}}))
    cluster.add_gpu_pod("train", volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}])
    wait_until(lambda: dig(api.get("PersistentVolumeClaim", "data", "default"), "metadata", "annotations"), "a node")

    run = cluster.argo.start(render("pools: {a: {gpu: A100-80GB, gpusPerNode: 1, nodes: [gpu-1], mig: all-1g.10gb}}"))
    run.wait_for("PodsRunning", "gpu-1:", "default/train", "about to bind")
    api.create(manifest("PersistentVolume", "disk", spec=modes | {"capacity": size, "hostPath": {"path": "/disk"}}))
    bound = {"metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}, "spec": {"volumeName": "disk"}}
    api.patch("PersistentVolumeClaim", "data", bound, "default")
    api.patch_status("PersistentVolumeClaim", "data", {"phase": "Bound"}, "default")
    wait_until(lambda: dig(cluster.pod("train"), "spec", "nodeName") == "gpu-1", "the scheduler to bind the pod")

    assert cluster.is_cordoned("gpu-1")
    assert "GpuChangeStarted" not in run.log
    cluster.finish_pod("train")
    run.finish()
    assert cluster.resources("gpu-1") == {"nvidia.com/gpu": 7}

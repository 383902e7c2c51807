"""A pod is in the way if it may be using a GPU, whether or not it asks for one."""

import pytest

from tests.core.builders import DAEMON, MIG, STATIC, a100, actions, inventory, mi300x, reaches, states
from tests.harness.objects import manifest
from tests.harness.simulators import nvidia

SLICED = a100(mig="all-1g.10gb")
EVICT = {"busyNodes": "evict"}
VISIBLE = "NVIDIA_VISIBLE_DEVICES"
GROUP = {"runai-gpu-group": "a-group"}
GPU = {"limits": {"nvidia.com/gpu": "1"}}
CLIENT = {"metadata": DAEMON, "nodeSelector": {"nvidia.com/gpu.deploy.client": "true"}}


def with_env(name=VISIBLE, where="containers", **entry):
    return {where: [{"name": "main", "env": [{"name": name, **entry}]}]}


def annotated(key, value):
    return {"metadata": {"annotations": {key: value}}}


def mounting(path):
    return {"volumes": [{"name": "device", "hostPath": {"path": path}}]}


ALL = with_env(value="all")
USERS = {
    "all devices": ALL,
    "device 0": with_env(value="0"),
    "devices from a ConfigMap": with_env(valueFrom={"configMapKeyRef": {"name": "devices", "key": "visible"}}),
    "in a sidecar": with_env(where="initContainers", value="all"),
    "in a debugger": with_env(where="ephemeralContainers", value="all"),
    "runtime class": {"runtimeClassName": "nvidia-cdi"},
    "CDI": annotated("cdi.k8s.io/mine", "example.com/nic=1,nvidia.com/gpu=0"),
    "NVIDIA's CDI": annotated("nvidia.cdi.k8s.io/container.main", "management.nvidia.com/gpu=all"),
    "device file": mounting("/dev/nvidia0"),
    "KAI fraction": annotated("gpu-fraction", "0.5"),
    "KAI memory": annotated("gpu-memory", "4000"),
    "KAI groups": {"metadata": {"labels": {"runai-gpu-group/a-group": "a-group"}}},
    "HAMi limit": {"limits": {"nvidia.com/gpumem": "3000"}},
    "HAMi allocation": annotated("hami.io/vgpu-devices-allocated", "GPU-0,NVIDIA,3000,0:;"),
    "a user's pod beside the operator": ALL | {"namespace": nvidia.NAMESPACE},
}
BYSTANDERS = {
    "void": with_env(value="void"),
    "none": with_env(value="none"),
    "empty": with_env(),
    "runtime class, but none": with_env(value="none") | {"runtimeClassName": "nvidia"},
    "another runtime class": {"runtimeClassName": "gvisor"},
    "another variable": with_env("NVIDIA_DRIVER_CAPABILITIES", value="all"),
    "another CDI device": annotated("cdi.k8s.io/mine", "nvidia.com/nic=0"),
    "another device file": mounting("/dev/fuse"),
    "a DaemonSet": ALL | {"metadata": DAEMON},
    "a static pod": ALL | {"metadata": STATIC},
    "a DaemonSet that mig-manager stops": GPU | CLIENT,
    "the validator": ALL
    | {"namespace": nvidia.NAMESPACE, "metadata": {"ownerReferences": [{"kind": "ClusterPolicy", "name": "a"}]}},
    "an orphaned driver": ALL
    | {"namespace": nvidia.NAMESPACE, "metadata": {"labels": {"app.kubernetes.io/component": "nvidia-driver"}}},
}
AMD_USERS = {
    "variable": with_env("AMD_VISIBLE_DEVICES", value="0,1"),
    "CDI": annotated("cdi.k8s.io/mine", "amd.com/gpu=all"),
    "device file": mounting("/dev/kfd"),
}


def cases(table):
    return pytest.mark.parametrize("pod", table.values(), ids=list(table))


def waits_for(agent):
    """Run well past the point at which an empty node is done, and return the pods in the way."""
    for _ in range(30):
        decision = agent.step()
    return [pod.name for pod in decision.nodes["n"].pods]


@cases(USERS)
def test_a_drain_waits_for_a_pod_that_has_no_gpu_limit(cluster, agent, pod):
    cluster.add_nvidia_node("n")
    cluster.add_pod("user", "n", **pod)
    agent.sync(inventory(SLICED))

    assert waits_for(agent) == ["user"]
    cluster.finish_pod("user")
    agent.run()
    assert cluster.resources("n") == {"nvidia.com/gpu": 7}


@cases(AMD_USERS)
def test_tolerating_amds_taint_does_not_hide_a_pod_that_uses_its_gpus(cluster, agent, pod):
    cluster.add_amd_node("n")
    cluster.add_pod("user", "n", tolerations=[{"key": "amd-dcm", "operator": "Exists"}], **pod)
    agent.sync(inventory(mi300x(partition="CPX/NPS4")))

    assert waits_for(agent) == ["user"]


@cases(BYSTANDERS)
def test_a_drain_neither_waits_for_other_pods_nor_evicts_them(cluster, agent, pod):
    cluster.add_nvidia_node("n")
    cluster.add_pod("bystander", "n", **pod)
    agent.sync(inventory(SLICED, rollout=EVICT))

    agent.run()

    assert (cluster.resources("n"), agent.evicted) == ({"nvidia.com/gpu": 7}, [])


def test_the_log_names_a_daemon_set_that_can_reach_the_gpus(cluster, agent):
    cluster.add_nvidia_node("n")
    cluster.add_pod("exporter", "n", metadata=DAEMON, **ALL)
    agent.sync(inventory(SLICED))

    decision = agent.run(lambda decision: "n: GpuChangeStarted" in actions(decision))

    assert "pod default/exporter can reach its GPUs" in decision.actions[0].event.message


def test_mig_manager_stops_no_daemon_set_for_mps(cluster, agent):
    cluster.add_nvidia_node("n")
    cluster.add_pod("daemon", "n", **GPU, **CLIENT)
    agent.sync(inventory(a100(mps=2)))

    assert waits_for(agent) == ["daemon"]


@pytest.mark.parametrize(
    ("name", "namespace", "labels"), [("held", "kai-resource-reservation", {}), ("gpu-reservation-n-x", "mine", GROUP)]
)
def test_a_reservation_is_left_to_kai_and_does_not_keep_a_node_deferred(cluster, agent, name, namespace, labels):
    cluster.add_nvidia_node("n")
    cluster.add_gpu_pod(name, "n", namespace=namespace, metadata={"labels": labels})
    cluster.add_pod("half", "n", **annotated("gpu-fraction", "0.5"))
    cluster.guarded.add("half")
    agent.sync(inventory(SLICED, rollout=EVICT | {"timeout": "5m"}))

    agent.run(reaches("deferred"))
    assert agent.evicted == []
    cluster.guarded.clear()
    decision = agent.run(lambda decision: [pod.name for pod in decision.nodes["n"].pods] == [name])
    assert states(decision) == {"n": "draining PodsRunning"}
    assert waits_for(agent) == [name]
    cluster.finish_pod(name)
    agent.run()

    assert (cluster.resources("n"), agent.evicted) == ({"nvidia.com/gpu": 7}, ["half"])


# Pods that the scheduler has chosen the node for, and has yet to bind

UNSCHEDULABLE = {"conditions": [{"type": "PodScheduled", "status": "False"}]}
WITH_VOLUME = {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "next-data"}}]}
WITH_CLAIM = {"limits": {}, "resourceClaims": [{"name": "gpu", "resourceClaimName": "gpu"}]}


def add_pending(
    cluster, *, chosen="n", phase="Pending", reserved_for="next", status=None, limits=GPU["limits"], **spec
):
    """Add the pod `next`, and a volume claim and a device claim on the chosen node, which it may or may not use."""
    volume = manifest("PersistentVolumeClaim", "next-data", "default", status={"phase": phase})
    volume["metadata"]["annotations"] = {"volume.kubernetes.io/selected-node": chosen}
    cluster.create(volume)
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [chosen]}]}
    allocation = {"devices": {"results": [{"driver": "gpu.nvidia.com"}]}, "nodeSelector": {"nodeSelectorTerms": [term]}}
    cluster.claims["default", "gpu"] = {"status": {"allocation": allocation, "reservedFor": [{"uid": reserved_for}]}}
    pod = manifest("Pod", "next", "default", status={"phase": "Pending", **(status or {})})
    pod["metadata"] |= {"uid": "next", "creationTimestamp": cluster.now.isoformat()}
    cluster.create(pod | {"spec": {"containers": [{"resources": {"limits": limits}}], **spec}})


ARRIVING = {
    "volume": WITH_VOLUME,
    "volume, after it was once unschedulable": WITH_VOLUME | {"status": UNSCHEDULABLE},
    "volume just provisioned": WITH_VOLUME | {"phase": "Bound"},
    "ephemeral volume": {"volumes": [{"name": "data", "ephemeral": {}}]},
    "nominated": {"status": {"nominatedNodeName": "n"}},
    "device": WITH_CLAIM,
}
NOT_ARRIVING = {
    "no node chosen": {},
    "another node": WITH_VOLUME | {"chosen": "other"},
    "no GPU": WITH_VOLUME | {"limits": {}},
    "unschedulable, with an old volume": WITH_VOLUME | {"phase": "Bound", "status": UNSCHEDULABLE},
    "a device that another pod has reserved": WITH_CLAIM | {"reserved_for": "another"},
}


@cases(ARRIVING)
def test_a_drain_waits_for_a_pod_about_to_be_bound_until_the_scheduler_has_given_up(cluster, agent, pod):
    cluster.add_nvidia_node("n")
    add_pending(cluster, **pod)
    agent.sync(inventory(SLICED, rollout=EVICT))
    started = cluster.now

    assert waits_for(agent) == ["next"]
    agent.run(lambda _: MIG in cluster.labels("n"), seconds=30)

    assert 600 < (cluster.now - started).total_seconds() < 1200
    assert agent.evicted == []


@cases(NOT_ARRIVING)
def test_a_drain_does_not_wait_for_other_pending_pods(cluster, agent, pod):
    cluster.add_nvidia_node("n")
    add_pending(cluster, **pod)
    agent.sync(inventory(SLICED))

    assert waits_for(agent) == []
    assert cluster.resources("n") == {"nvidia.com/gpu": 7}


def test_the_last_look_before_a_relabel_sees_a_pod_about_to_be_bound(cluster, agent):
    cluster.add_nvidia_node("n")
    agent.sync(inventory(SLICED))
    decision = agent.run(lambda decision: "n: GpuChangeStarted" in actions(decision))
    add_pending(cluster, **WITH_VOLUME)

    agent.apply(decision.actions)

    assert MIG not in cluster.labels("n")


def test_a_drain_waits_through_the_moment_between_a_volume_and_the_binding(cluster, agent):
    cluster.add_nvidia_node("n")
    add_pending(cluster, **WITH_VOLUME, status=UNSCHEDULABLE)
    agent.sync(inventory(SLICED))
    assert waits_for(agent) == ["next"]

    cluster.patch("PersistentVolumeClaim", "next-data", {"status": {"phase": "Bound"}}, "default")
    for _ in range(5):
        agent.step(seconds=1)

    assert MIG not in cluster.labels("n")


@pytest.mark.parametrize("timeout", ["10m", "60m"])
def test_a_pod_that_never_binds_keeps_no_node_deferred(cluster, agent, timeout):
    cluster.add_nvidia_node("n")
    cluster.add_gpu_pod("job", "n")
    agent.sync(inventory(SLICED, rollout={"timeout": timeout}))
    assert states(agent.run(seconds=60)) == {"n": "deferred Deferred"}

    add_pending(cluster, **WITH_VOLUME)
    cluster.finish_pod("job")

    assert (agent.run(seconds=30).state, cluster.watcher.cordoned) == ("done", ["n", "n"])


def test_a_cordon_that_was_lifted_gives_the_scheduler_its_time_again(cluster, agent):
    cluster.add_nvidia_node("n")
    cluster.add_gpu_pod("job", "n")
    agent.sync(inventory(SLICED))
    for _ in range(20):
        agent.step(seconds=60)

    cluster.cordon("n", False)
    cluster.finish_pod("job")
    add_pending(cluster, **WITH_VOLUME)

    assert waits_for(agent) == ["next"]

"""The harness sets the traps that it claims to, and its checks can fail."""

import json
import ssl
import urllib.error
import urllib.request

import pytest

from tests.harness import ApiError, Fault, wait_until
from tests.harness.objects import manifest

pytestmark = pytest.mark.cluster

MIG, STATE = "nvidia.com/mig.config", "nvidia.com/mig.config.state"
NVIDIA, AMD = "nvidia-gpu-operator", "openshift-amd-gpu"

# Labels the nodes named in its plan, and prints each status.
PROGRAM = """
import http.client, json, os, pathlib, ssl, sys
account = pathlib.Path(os.environ["GPUGEN_SERVICE_ACCOUNT"])
context = ssl.create_default_context(cafile=account / "ca.crt")
host, port = os.environ["KUBERNETES_SERVICE_HOST"], int(os.environ["KUBERNETES_SERVICE_PORT"])
api = http.client.HTTPSConnection(host, port, context=context)
headers = {"Authorization": "Bearer " + (account / "token").read_text(), "Content-Type": "application/merge-patch+json"}
for node in pathlib.Path(sys.argv[1]).read_text().split():
    api.request("PATCH", "/api/v1/nodes/" + node, json.dumps({"metadata": {"labels": {"seen": "yes"}}}), headers)
    response = api.getresponse()
    response.read()
    print(node, response.status, flush=True)
    if response.status != 200:
        sys.exit(1)
"""


def annotated(obj, **annotations):
    obj["metadata"]["annotations"] = {f"argocd.argoproj.io/{k.replace('_', '-')}": v for k, v in annotations.items()}
    return obj


def application(nodes, *extras):
    container = {
        "name": "agent",
        "image": "python",
        "command": ["python3", "/app/main.py", "/app/plan"],
        "volumeMounts": [{"name": "app", "mountPath": "/app"}, {"name": "login", "mountPath": "/login"}],
    }
    volumes = [
        {"name": "app", "configMap": {"name": "app"}},
        {"name": "login", "secret": {"secretName": "absent", "optional": True}},
    ]
    pod = {"serviceAccountName": "agent", "restartPolicy": "Never", "containers": [container], "volumes": volumes}
    return [
        manifest("Namespace", "gpugen"),
        manifest("ServiceAccount", "agent"),
        manifest("ConfigMap", "app", data={"main.py": PROGRAM, "plan": nodes}),
        manifest("ClusterRole", "agent", rules=[{"apiGroups": [""], "resources": ["nodes"], "verbs": ["patch"]}]),
        manifest(
            "ClusterRoleBinding",
            "agent",
            roleRef={"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "agent"},
            subjects=[{"kind": "ServiceAccount", "name": "agent", "namespace": "gpugen"}],
        ),
        annotated(manifest("Job", "agent", spec={"template": {"spec": pod}}), hook="Sync", sync_wave="1"),
        *extras,
    ]


def mig_file(**mixes):
    configs = {name: [{"devices": "all", "mig-enabled": True, "mig-devices": mix}] for name, mix in mixes.items()}
    configs["all-disabled"] = [{"devices": "all", "mig-enabled": False}]
    data = {"config.yaml": json.dumps({"version": "v1", "mig-configs": configs})}
    return manifest("ConfigMap", "layouts", NVIDIA, data=data)


def relabel(cluster, node, labels):
    cluster.label(node, labels)
    cluster.settle()


def broken_rules(cluster):
    rules = {violation.rule for violation in cluster.watcher.violations}
    cluster.watcher.allow(*rules)
    return rules


def test_a_failed_hook_stops_later_waves_and_late_pruning(cluster):
    cluster.add_cpu_node("a")
    early = manifest("ConfigMap", "early")
    late = annotated(manifest("ConfigMap", "late"), sync_options="PruneLast=true")
    kept = annotated(manifest("ConfigMap", "kept"), sync_options="Prune=false")
    after = annotated(manifest("ConfigMap", "after"), sync_wave="2")

    def config_maps():
        return {obj["metadata"]["name"] for obj in cluster.api.list("ConfigMap", "gpugen")} - {"app"}

    assert cluster.argo.sync(application("a", early, late, kept)).log == "a 200\n"
    assert cluster.argo.sync(application("ghost", after)).code == 1
    assert config_maps() == {"late", "kept"}
    assert cluster.argo.sync(application("a", after)).code == 0
    assert config_maps() == {"after", "kept"}


def test_a_misspelt_field_is_refused(cluster):
    with pytest.raises(ApiError, match="date"):
        cluster.argo.sync([manifest("ConfigMap", "typo", "default", date={})])


def test_a_policy_of_one_test_denies_nothing_in_the_next(cluster):
    cluster.plane.add_policy("closed", "secrets", "false")
    cluster.plane.await_policies()
    with pytest.raises(ApiError, match="closed"):
        cluster.api.create(manifest("Secret", "early", "default"))
    cluster.plane.reset()
    cluster.api.create(manifest("Secret", "late", "default"))


def test_a_frozen_pod_can_be_killed_and_refused(cluster):
    for name in "abc":
        cluster.add_cpu_node(name)
    cluster.argo.apply(application("a b c"))
    pod = cluster.argo.agent()
    cluster.argo.apply(application("c"))

    killed = pod.run(kill_after=2)
    assert (killed.code, killed.log, len(killed.writes)) == (-9, "a 200\n", 2)
    assert ["seen" in cluster.labels(name) for name in "abc"] == [True, True, False]
    assert pod.run(faults=[Fault(429, path="/nodes/b")]).log == "a 200\nb 429\n"
    with pytest.raises(ApiError, match="403"):
        cluster.api.with_token(pod.token()).delete("Node", "a")


def test_the_watcher_sees_what_is_lost_and_too_many_cordons(cluster):
    cluster.add_cpu_node("a", labels={"team": "x"}, taints=["admin:NoSchedule"], cordoned=True)
    cluster.add_cpu_node("b")
    cluster.add_cpu_node("c", labels={"team": "x"})
    agent = cluster.as_agent()

    cluster.label("c", {"team": None})
    for value in ("x", None):
        agent.patch("Node", "c", {"metadata": {"labels": {"own": value}}, "spec": {"unschedulable": True}})
    cluster.watcher.check()

    agent.patch("Node", "b", {"spec": {"unschedulable": True}})
    agent.patch("Node", "a", {"metadata": {"labels": {"team": None}}, "spec": {"taints": [], "unschedulable": None}})
    with pytest.raises(AssertionError):
        cluster.watcher.check()
    lost = {f"foreign-{mark}-lost" for mark in ("label", "taint", "cordon")}
    assert broken_rules(cluster) == {"too-many-unavailable", *lost}
    assert cluster.watcher.cordoned == ["c", "b"]


def test_under_a_gpu_pod_only_another_name_for_the_same_layout_is_harmless(cluster):
    cluster.api.create(mig_file(small={"1g.10gb": 7}, alias={"1g.10gb": 7}))
    cluster.edit_cluster_policy({"migManager": {"config": {"name": "layouts"}}})
    cluster.add_nvidia_node("gpu", mig="small")
    cluster.add_gpu_pod("training", "gpu")
    agent = cluster.as_agent()

    agent.patch("Node", "gpu", {"metadata": {"labels": {MIG: "alias", STATE: None}}})
    cluster.settle()
    assert cluster.labels("gpu")[STATE] == "success"
    cluster.watcher.check()

    agent.patch("Node", "gpu", {"metadata": {"labels": {MIG: "all-disabled"}}})
    cluster.settle()
    assert cluster.labels("gpu")[STATE] == "failed"
    assert broken_rules(cluster) == {"relabelled-under-gpu-pod", "relabelled-without-cordon", "repartitioned-busy-gpu"}


def test_resources_trail_success(cluster):
    host = cluster.add_nvidia_node("gpu", gpus=2)
    cluster.sim.delays.resources = 60
    cluster.label("gpu", {MIG: "all-1g.10gb", STATE: None})
    wait_until(lambda: cluster.labels("gpu").get(STATE) == "success")
    assert host.layout == ((("1g.10gb", 7),),) * 2
    assert cluster.resources("gpu") == {"nvidia.com/gpu": 2}

    cluster.sim.delays.resources = 0
    cluster.settle()
    assert cluster.resources("gpu") == {"nvidia.com/gpu": 14}


def test_mig_manager_reads_a_stale_mount_and_never_retries(cluster):
    cluster.api.apply(mig_file())
    cluster.edit_cluster_policy({"migManager": {"config": {"name": "layouts"}}})
    cluster.add_nvidia_node("gpu")
    cluster.api.apply(mig_file(halves={"3g.40gb": 2}, foreign={"1g.5gb": 7}))
    relabel(cluster, "gpu", {MIG: "halves"})
    cluster.sim.delays.mount = 0
    cluster.settle()
    assert cluster.labels("gpu")[STATE] == "failed"

    (pod,) = cluster.api.list("Pod", NVIDIA, labels="app=nvidia-mig-manager")
    cluster.api.delete("Pod", pod["metadata"]["name"], NVIDIA)
    cluster.settle()
    assert cluster.resources("gpu") == {"nvidia.com/gpu": 2}

    relabel(cluster, "gpu", {MIG: "foreign"})
    assert (cluster.labels("gpu")[STATE], cluster.resources("gpu")) == ("success", {})


def test_a_mix_needs_the_mixed_strategy_and_can_be_shared(cluster):
    cluster.add_nvidia_node("gpu", "A100-40GB", mig="all-balanced")
    assert cluster.labels("gpu")["nvidia.com/gpu.product"] == "NVIDIA-A100-SXM4-40GB-MIG-INVALID"

    sharing = {"renameByDefault": True, "resources": [{"name": "nvidia.com/mig-1g.5gb", "replicas": 4}]}
    data = {"four": json.dumps({"version": "v1", "sharing": {"timeSlicing": sharing}})}
    cluster.api.create(manifest("ConfigMap", "sharing", NVIDIA, data=data))
    plugin = {"config": {"name": "sharing", "default": "four"}}
    cluster.edit_cluster_policy({"mig": {"strategy": "mixed"}, "devicePlugin": plugin})
    cluster.settle()
    expected = {"nvidia.com/mig-1g.5gb.shared": 8, "nvidia.com/mig-2g.10gb": 1, "nvidia.com/mig-3g.20gb": 1}
    assert cluster.resources("gpu") == expected


def test_a_stale_driver_does_not_tolerate_a_new_taint(cluster):
    cluster.add_nvidia_node("gpu", "T4")
    cluster.add_gpu_pod("training", "gpu", tolerations=[{"operator": "Exists"}])
    cluster.edit_cluster_policy({"daemonsets": {"tolerations": [{"key": "reserved", "operator": "Exists"}]}})
    cluster.settle()
    cluster.watcher.check()

    cluster.taint("gpu", "reserved:NoExecute")
    wait_until(lambda: cluster.watcher.violations)
    assert broken_rules(cluster) == {"driver-stopped-under-gpu-pod"}


def test_amd_devices_are_counted_again_only_after_the_taint(cluster):
    profile = {"profiles": [{"computePartition": "CPX", "memoryPartition": "NPS4", "numGPUsAssigned": 8}]}
    data = {"config.json": json.dumps({"gpu-config-profiles": {"cpx": profile}})}
    cluster.api.create(manifest("ConfigMap", "profiles", AMD, data=data))
    cluster.edit_device_config({"configManager": {"enable": True, "config": {"name": "profiles"}}})
    cluster.add_amd_node("amd")

    relabel(cluster, "amd", {"dcm.amd.com/gpu-config-profile": "cpx"})
    assert cluster.labels("amd")["dcm.amd.com/gpu-config-profile-state"] == "success"
    assert cluster.resources("amd") == {"amd.com/gpu": 8}

    cluster.taint("amd", "amd-dcm=up:NoExecute")
    cluster.settle()
    cluster.untaint("amd", "amd-dcm")
    cluster.settle()
    assert cluster.resources("amd") == {"amd.com/gpu": 64}


def test_the_real_scheduler_and_disruption_controller_take_part(cluster):
    cluster.add_nvidia_node("gpu", "T4")
    cluster.add_gpu_pod("first")
    assert cluster.placement("first") == "gpu"
    cluster.add_gpu_pod("second")
    assert cluster.placement("second") is None

    cluster.settle()
    cluster.add_pdb("keep", {"app": "first"})
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "first"}}
    with pytest.raises(ApiError, match="429"):
        cluster.api.request("POST", "/api/v1/namespaces/default/pods/first/eviction", eviction)


def test_cloud_pak_hides_the_launch_configuration_unless_asked(cloud_pak):
    def call(path, body=None, token=""):
        data = body and json.dumps(body).encode()
        request = urllib.request.Request(cloud_pak.url + path, data, {"Authorization": f"Bearer {token}"})
        https = urllib.request.HTTPSHandler(context=ssl.create_default_context(cadata=cloud_pak.ca))
        with urllib.request.build_opener(urllib.request.ProxyHandler({}), https).open(request) as response:
            return json.load(response)

    with pytest.raises(urllib.error.HTTPError, match="401"):
        call("/v2/runtime_definitions")
    token = call("/icp4d-api/v1/authorize", {"username": cloud_pak.username, "api_key": cloud_pak.api_key})["token"]
    assert "launch_configuration" not in call("/v2/runtime_definitions", token=token)["resources"][0]["entity"]

    base = call("/v2/runtime_definitions?include=launch_configuration", token=token)["resources"][0]["entity"]
    cloud_pak.drop_unknown_keys = True
    call("/v2/runtime_definitions", {**base, "name": "custom", "tolerations": []}, token)
    assert cloud_pak.definition("custom")["entity"] == {**base, "name": "custom", "built_in": False}

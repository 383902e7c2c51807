"""One overlay under Argo CD, kubectl and Flux, with the agent looping as its Deployment runs it."""

import re
from pathlib import Path

import jsonschema
import pytest

from tests.harness import tools, wait_until
from tests.harness.argocd import build
from tests.harness.jobs import LocalPod
from tests.harness.objects import dig, identity, load_all, manifest, name_of
from tests.harness.release import Release
from tests.memory.cluster import merged

MANUAL = Path(__file__).parents[2] / "docs/fleets.md"
FLUX = "kustomize-controller"


class Kubelet:
    """Runs the command of the pod that the real controllers have made from the agent's Deployment."""

    def __init__(self, cluster):
        self._cluster, self.name, self.pod, self.run = cluster, None, None, None

    def replace(self):
        """Wait for a pod other than the one that runs, and run that instead."""

        def new_pod():
            pods = self._cluster.api.list("Pod", "gpugen")
            return len(pods) == 1 and name_of(pods[0]) != self.name and dig(pods[0], "spec", "nodeName") and pods[0]

        pod = wait_until(new_pod, "a new pod of the agent", timeout=60)
        if self.run:
            self.run.kill()
        deployment = self._cluster.api.get("Deployment", "gpugen-agent", "gpugen")
        self.name, self.pod = name_of(pod), LocalPod(self._cluster, deployment)
        self.run = self.pod.loop(env={"HOSTNAME": self.name})


@pytest.fixture
def kubelet(cluster):
    cluster.add_cpu_node("cpu")
    with cluster.plane.controller("deployment-controller,replicaset-controller"):
        yield Kubelet(cluster)


@pytest.mark.cluster
def test_without_a_schedule_a_restart_starts_a_run_and_an_eviction_does_not(cluster, kubelet, render):
    inventory = "pools: {a: {gpu: T4, gpusPerNode: 1, selector: {group: t4}}}\nagent: {schedule: false}"
    cluster.argo.apply(render(inventory))
    kubelet.replace()
    kubelet.run.wait_for("Done")
    wait_until(lambda: not cluster.api.get("Lease", "gpugen-agent", "gpugen")["spec"].get("holderIdentity"))
    cluster.add_nvidia_node("new", "T4", labels={"group": "t4"})

    cluster.api.delete("Pod", kubelet.name, "gpugen")
    kubelet.replace()
    wait_until(kubelet.pod.is_ready, "the new pod to be ready")

    assert {request.method for request in kubelet.run.requests} == {"GET"}
    cluster.kubectl("rollout", "restart", "--namespace=gpugen", "deployment/gpugen-agent")
    kubelet.replace()
    kubelet.run.wait_for("NodeEdited", "new", "gpugen/pool=a")


@pytest.mark.cluster
def test_the_deployment_finishes_a_drain_that_the_last_release_began(cluster, kubelet, render, gpugen, tmp_path):
    inventory = """
        pools: {small: {gpu: A100-80GB, gpusPerNode: 1, nodes: [gpu-1, gpu-2], mig: all-1g.10gb}}
        agent: {schedule: "*/5 * * * *"}
    """
    for name in ("gpu-1", "gpu-2"):
        cluster.add_nvidia_node(name)
        cluster.add_gpu_pod(f"job-{name}", name)
    hook = cluster.argo.start(Release(tmp_path / "released", "0.2").render(inventory))
    hook.wait_for("PodsRunning", "gpu-1")
    cron_job = cluster.api.get("CronJob", "gpugen-agent", "gpugen")

    cluster.argo.sync(render(inventory), "--dry-run")
    kubelet.replace()

    hook.finish().assert_logged("Superseded")
    assert cluster.argo.pruned == [identity(cron_job)]
    late = LocalPod(cluster, cron_job | {"spec": cron_job["spec"]["jobTemplate"]["spec"]}).run()
    assert (late.code != 0, late.requests) == (True, []), "the old CronJob's command runs nothing of the new program"
    kubelet.run.wait_for("PodsRunning", "gpu-1")
    wait_until(kubelet.pod.is_ready, "the pod to be ready in mid-rollout")

    for name in ("gpu-1", "gpu-2"):
        cluster.finish_pod(f"job-{name}")
    kubelet.run.wait_for("Done")

    for name in ("gpu-1", "gpu-2"):
        assert cluster.events(name) == ["GpuDrainStarted", "GpuChangeStarted", "GpuChangeDone"]
        assert (cluster.resources(name), cluster.is_cordoned(name)) == ({"nvidia.com/gpu": 7}, False)
    assert gpugen("status", "--wait", "--kubeconfig", cluster.kubeconfig).output.startswith("Done")


@pytest.mark.cluster
def test_kubectl_applies_a_series_of_edits_and_each_takes_effect(cluster, kubelet, render):
    def apply(pool, rest=""):
        cluster.kubectl("apply", "-k", render(f"pools: {{a: {{gpu: A100-80GB, gpusPerNode: 1, {pool}}}}}\n{rest}"))
        kubelet.replace()

    cluster.add_nvidia_node("n", labels={"group": "a"})
    apply("selector: {group: a}")
    kubelet.run.wait_for("Done")

    tainted = "selector: {group: a}, taints: [reserved:NoSchedule]"
    apply(tainted)
    kubelet.run.wait_for("Done")
    assert cluster.taints("n") == ["reserved:NoSchedule"]

    cluster.add_gpu_pod("job", "n")
    apply(f"{tainted}, mig: {{1g.10gb: 3}}")
    kubelet.run.wait_for("PodsRunning")
    apply(f"{tainted}, timeSlicing: 2", "agent: {resources: {limits: {memory: 1Gi}}}")  # while the last one waits
    kubelet.run.wait_for("Done")
    assert (cluster.resources("n"), cluster.is_cordoned("n")) == ({"nvidia.com/gpu": 2}, False)

    cluster.add_nvidia_node("new", labels={"group": "a"})
    wait_until(lambda: cluster.taints("new") == ["reserved:NoSchedule"], "the loop to find the new node")


def reconcile_as_flux(cluster, objects):
    """Apply as kustomize-controller does: first take over the fields of every manager whose name begins with kubectl.

    This follows ssa/patch.go of fluxcd/pkg, but ignores the annotation `ssa: merge`, which would spare them.
    """
    for obj in objects:
        kind, name, namespace = identity(obj)
        entries = dig(cluster.api.find(kind, name, namespace), "metadata", "managedFields", default=[])
        if taken := [entry for entry in entries if entry["manager"].startswith("kubectl")]:
            (own,) = (entry for entry in entries if entry["manager"] == FLUX)
            for entry in taken:
                own["fieldsV1"] = merged(own["fieldsV1"], entry["fieldsV1"])
                entries.remove(entry)
            cluster.api.patch(kind, name, {"metadata": {"managedFields": entries}}, namespace)
        cluster.api.apply(obj, FLUX)


@pytest.mark.cluster
def test_a_pause_outlasts_the_field_clean_up_of_flux_and_resume_wakes_the_agent(cluster, render, gpugen):
    cluster.add_nvidia_node("n")
    objects = build(render("pools: {a: {gpu: A100-80GB, gpusPerNode: 1, nodes: [n], mig: all-1g.10gb}}"))
    reconcile_as_flux(cluster, objects)
    assert gpugen("pause", "--reason", "demo", "--kubeconfig", cluster.kubeconfig).exit_code == 0
    cluster.kubectl("annotate", "configmap", "gpugen-state", "--namespace=gpugen", "by-hand=yes")

    reconcile_as_flux(cluster, objects)

    annotations = cluster.api.get("ConfigMap", "gpugen-state", "gpugen")["metadata"]["annotations"]
    assert (annotations["gpugen/paused"], "by-hand" in annotations) == ("demo", False)
    run = LocalPod(cluster, cluster.api.get("Deployment", "gpugen-agent", "gpugen")).loop(env={"GPUGEN_REST": 600})
    run.wait_for("Unfinished")
    assert cluster.watcher.cordoned == []

    assert gpugen("resume", "--kubeconfig", cluster.kubeconfig).exit_code == 0
    run.wait_for("Done")


@pytest.mark.cluster
def test_a_first_sync_with_a_missing_node_creates_its_quota_and_only_the_pod_is_not_ready(cluster, render, merge):
    inventory = "pools: {a: {gpu: T4, gpusPerNode: 1, nodes: [%s]}}\nquotas: {team: {pools: {a: 1}}}"
    cluster.api.create(manifest("Namespace", "team"))
    cluster.add_nvidia_node("present", "T4")

    merge(inventory % "present, absent", code=1).assert_logged("NodeMissing", "absent")

    assert len(cluster.api.list("ResourceQuota", "team")) == 1
    pod = cluster.argo.agent()
    run = pod.loop()
    run.wait_for("NodeMissing")
    assert not pod.is_ready()

    # Even a pod that is not replaced stops at once, and takes the cure up when its mounts do.
    cluster.argo.apply(render(inventory % "present"))
    run.wait_for("Superseded", "gpugen-plan")
    pod.refresh_mounts()
    run.wait_for("Done")
    assert pod.is_ready()


def test_the_manuals_flux_kustomization_fits_its_crd():
    (text,) = re.findall(r"```yaml\n(apiVersion: kustomize.toolkit.*?)```", MANUAL.read_text(), re.DOTALL)
    (kustomization,) = load_all(text)
    (crd,) = load_all(tools.upstream("helm/kustomize.toolkit.fluxcd.io_kustomizations.yaml").read_text())
    (version,) = (each for each in crd["spec"]["versions"] if kustomization["apiVersion"].endswith(each["name"]))
    schema = version["schema"]["openAPIV3Schema"]

    jsonschema.Draft4Validator(schema).validate(kustomization)
    assert kustomization["spec"].keys() <= schema["properties"]["spec"]["properties"].keys()

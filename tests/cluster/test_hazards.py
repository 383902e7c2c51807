"""Claims, admission policies, lost rights and a misbehaving API server, on the real one."""

import json
import time

import pytest

from tests.harness import Fault, seed, wait_until
from tests.harness.objects import CLAIMS_GPU, manifest

pytestmark = [pytest.mark.cluster, pytest.mark.slow]

MIG = "nvidia.com/mig.config"
SLICED = "pools: {a: {gpu: A100-80GB, gpusPerNode: 1, nodes: [%s], mig: all-1g.10gb}}\n"


def test_a_claim_holder_is_waited_for_and_a_node_under_a_dra_driver_is_not_drained(cluster, render):
    for name in ("claimed", "dra"):
        cluster.add_nvidia_node(name)
    driver = {"driver": "gpu.nvidia.com", "pool": {"name": "dra", "generation": 1, "resourceSliceCount": 1}}
    cluster.api.create(
        manifest("ResourceSlice", "dra", spec={**driver, "nodeName": "dra", "devices": [{"name": "gpu-0"}]})
    )
    cluster.on_close(lambda: cluster.api.delete("ResourceSlice", "dra"))
    request = {"name": "gpu", "exactly": {"deviceClassName": "any"}}
    cluster.api.create(manifest("ResourceClaim", "gpu", "default", spec={"devices": {"requests": [request]}}))
    cluster.on_close(lambda: cluster.api.delete("ResourceClaim", "gpu", "default"))
    result = {"request": "gpu", "driver": "gpu.nvidia.com", "pool": "claimed", "device": "gpu-0"}
    cluster.api.patch_status("ResourceClaim", "gpu", {"allocation": {"devices": {"results": [result]}}}, "default")
    cluster.add_pod("holder", "claimed", resourceClaims=[{"name": "gpu", "resourceClaimName": "gpu"}])
    cluster.api.patch("Pod", "holder", {"metadata": {"annotations": {CLAIMS_GPU: ""}}}, "default")

    run = cluster.argo.start(render(SLICED % "claimed, dra"))
    run.wait_for("PodsRunning", "default/holder")
    cluster.finish_pod("holder")
    outcome = run.finish(code=1)

    outcome.assert_logged("LayoutUnsupported", "node dra:")
    assert {request.status for request in outcome.requests if "resourceclaims" in request.path} == {200}
    assert (cluster.watcher.cordoned, cluster.resources("claimed")) == (["claimed"], {"nvidia.com/gpu": 7})


def test_a_node_that_a_policy_denies_is_reported_and_never_drained_and_the_others_go_on(cluster, merge):
    for name in ("denied", "free"):
        cluster.add_nvidia_node(name)
    cluster.plane.add_policy(
        "frozen", "nodes", "object.metadata.name != 'denied' || !('gpugen/pool' in object.metadata.labels)"
    )
    cluster.plane.await_policies()

    merge(SLICED % "denied, free", code=1).assert_logged("WriteDenied", "node denied:", "frozen")
    report = cluster.api.get("Lease", "gpugen-status", "gpugen")["metadata"]["annotations"]["gpugen/last-run"]
    assert list(json.loads(report)["denied"]) == ["denied"]

    assert (cluster.watcher.cordoned, cluster.resources("free")) == (["free"], {"nvidia.com/gpu": 7})


def test_a_label_that_a_webhook_strips_is_no_success(cluster, merge):
    cluster.add_nvidia_node("t4", "T4", operands=False)

    def strip(request):
        if request.method == "PATCH" and "/nodes/" in request.path:
            request.body["metadata"].get("labels", {}).pop("team", None)

    outcome = merge("pools: {a: {gpu: T4, gpusPerNode: 1, nodes: [t4], labels: {team: ml}}}", before=strip, code=1)

    outcome.assert_logged("WriteDenied", "node t4:", "label team")
    assert len(outcome.writes) == 1


def test_a_relabelling_that_meets_an_outage_looks_at_the_pods_again(cluster, render):
    cluster.add_nvidia_node("gpu-1")
    fault = Fault(503, "PATCH", "/nodes/gpu-1", times=0)

    def land_a_pod(request):
        is_relabelling = request.method == "PATCH" and MIG in str(request.body) and "dryRun" not in request.query
        if is_relabelling and not cluster.pod("late"):
            cluster.add_gpu_pod("late", "gpu-1", tolerations=[{"operator": "Exists"}])
            fault.times = 1

    run = cluster.argo.start(render(SLICED % "gpu-1"), before=land_a_pod, faults=[fault])

    run.wait_for("PodsRunning", "default/late")
    assert cluster.labels("gpu-1")[MIG] == "all-disabled"


def test_an_undo_that_the_agent_may_no_longer_make_is_reported_until_it_is_made(cluster, merge):
    cluster.add_amd_node("amd-1", operands=False)
    both = "pools: {a: {gpu: MI300X, gpusPerNode: 8, nodes: [], partition: CPX/NPS4}}\nscheduler: {}"
    merge(both)
    cluster.api.delete("RoleBinding", "gpugen-agent-scheduler", seed.SCHEDULER_NAMESPACE)
    cluster.api.delete("RoleBinding", "gpugen-agent-amd", seed.amd.NAMESPACE)

    for _ in range(2):
        outcome = merge("pools: {}", code=1)
        outcome.assert_logged("UndoForbidden", seed.SCHEDULER)
        outcome.assert_logged("UndoForbidden", "DeviceConfig")

    merge(both)
    merge("pools: {}").assert_logged("Done")
    assert not cluster.api.get("ConfigMap", "gpugen-state", "gpugen").get("data")


def test_an_expired_list_is_begun_again_and_retry_after_is_honoured(cluster, merge):
    cluster.add_nvidia_node("t4", "T4", operands=False)
    faults, asked = [Fault(410, "GET", "/api/v1/nodes"), Fault(429, "GET", "/api/v1/nodes", retry_after=2)], []

    def note(request):
        asked.extend([time.monotonic()] * (request.path == "/api/v1/nodes"))

    merge("pools: {a: {gpu: T4, gpusPerNode: 1, nodes: [t4]}}", faults=faults, before=note)

    assert (cluster.labels("t4")["gpugen/pool"], asked[2] - asked[1] >= 2) == ("a", True)


@pytest.mark.parametrize(("year", "is_renewed", "code"), [(2001, True, "Superseded"), (2099, False, "Done")])
def test_a_lease_is_judged_by_its_changes_and_not_by_its_holders_clock(cluster, merge, year, is_renewed, code):
    merge("pools: {}")

    def renew(_=None):
        stamp = f"{year}-01-01T00:00:00.{time.monotonic_ns() % 10**6:06}Z"
        spec = {"holderIdentity": "other", "leaseDurationSeconds": 1, "renewTime": stamp}
        cluster.api.patch("Lease", "gpugen-agent", {"spec": spec}, "gpugen")

    renew()

    options = {"env": {"GPUGEN_RUN_FOR": 2}, "before": renew} if is_renewed else {}
    outcome = cluster.argo.agent().run(**options)

    outcome.assert_logged(code)


def test_an_outage_between_the_last_look_and_the_relabelling_makes_it_look_again(cluster, render):
    cluster.add_nvidia_node("gpu-1")
    fault, seen = Fault(503, "GET", "/configmaps/gpugen-plan", times=0, retry_after=3), []

    def land_a_pod(request):
        if "nodeName" in str(request.query) and "gpu-1" in str(request.query):
            seen.append(request)
        elif seen and request.path.endswith("/gpugen-plan") and not cluster.pod("late"):
            cluster.add_gpu_pod("late", "gpu-1", tolerations=[{"operator": "Exists"}])
            fault.times = 2

    cluster.argo.start(render(SLICED % "gpu-1"), before=land_a_pod, faults=[fault])

    wait_until(lambda: len(seen) > 1, "the next look")
    assert cluster.labels("gpu-1")[MIG] == "all-disabled"


def test_an_edit_that_another_controller_keeps_undoing_is_reported_and_not_fought(cluster, merge):
    cluster.add_nvidia_node("t4", "T4", operands=False, labels={"pinned": "x"})
    cluster.watcher.allow("foreign-label-lost")  # the inventory asks for it
    cluster.add_nvidia_node("busy")
    cluster.add_gpu_pod("job", "busy")

    def write_back(request):
        if request.path != "/api/v1/nodes":  # the agent lists less often if its requests are slow
            return
        cluster.label("t4", {"pinned": "x"})
        if len([each for each in cluster.writes if each.path.endswith("/t4")]) >= 4 and cluster.pod("job"):
            cluster.finish_pod("job")

    inventory = """
        pools:
          a: {gpu: T4, gpusPerNode: 1, nodes: [t4], remove: {labels: [pinned]}}
          b: {gpu: A100-80GB, gpusPerNode: 1, nodes: [busy], mig: all-1g.10gb}
    """
    outcome = merge(inventory, before=write_back, code=1)

    outcome.assert_logged("WriteDenied", "node t4:", "keeps undoing", "pinned")
    assert cluster.resources("busy") == {"nvidia.com/gpu": 7}

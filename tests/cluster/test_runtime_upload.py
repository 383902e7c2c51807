"""Runtime upload, against a local HTTPS server that answers as IBM's clients expect."""

import copy

import pytest

from tests.harness import CloudPak
from tests.harness.objects import manifest

pytestmark = [pytest.mark.cluster, pytest.mark.slow]

BASE = "jupyter-231n-pygpu"


@pytest.fixture
def upload(cluster, cloud_pak, merge):
    cluster.api.apply(manifest("Namespace", "gpugen"), "admin")
    cluster.api.apply(cloud_pak.secret(), "admin")

    def upload(runtimes=f"{{small: {{base: {BASE}, pools: [a]}}}}", *args, placement="launch_configuration", code=0):
        outcome = merge(
            f"""
            pools:
              a: {{gpu: T4, gpusPerNode: 1, nodes: [], taints: ["nvidia.com/gpu:NoSchedule"]}}
              b: {{gpu: T4, gpusPerNode: 1, nodes: []}}
            cloudPak:
              url: {cloud_pak.url}
              credentialsSecret: cpd-admin
              placement: {placement}
              runtimes: {runtimes}
            """,
            *args,
            code=code,
        )
        if code:
            outcome.assert_logged("UploadFailed")
        seen = outcome.log + str(cluster.argo.manifests)
        assert cloud_pak.api_key not in seen
        assert cloud_pak.token not in seen
        return outcome.log

    return upload


def pools_of(settings):
    terms = settings["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]
    return [term["matchExpressions"][0]["values"][0] for term in terms]


def test_a_runtime_is_created_then_updated_by_guid_and_never_deleted(cloud_pak, upload):
    base = copy.deepcopy(cloud_pak.definition(BASE))
    assert "would be created" in upload(f"{{small: {{base: {BASE}, pools: [a]}}}}", "--dry-run")
    assert cloud_pak.writes == []

    cloud_pak.failures = 2
    upload()
    created = cloud_pak.definition("small")
    launch = created["entity"]["launch_configuration"]
    assert launch.items() >= base["entity"]["launch_configuration"].items()
    assert pools_of(launch) == ["a"]
    assert launch["tolerations"] == [{"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"}]

    upload()
    upload(f"{{small: {{base: {BASE}, pools: [b]}}}}", placement="entity")
    upload("{}")

    updated = cloud_pak.definition("small")
    assert [write.method for write in cloud_pak.writes] == ["POST", "PUT"]
    assert updated["metadata"]["guid"] == created["metadata"]["guid"]
    assert (pools_of(updated["entity"]), updated["entity"]["tolerations"]) == (["b"], [])
    assert "nodeAffinity" not in updated["entity"]["launch_configuration"]
    assert cloud_pak.definition(BASE) == base


def test_one_bad_runtime_does_not_hold_up_the_others(cloud_pak, upload):
    log = upload(
        f"{{jupyter-231n-py: {{base: {BASE}, pools: [a]}}, lost: {{base: nowhere, pools: [a]}}, "
        f"small: {{base: {BASE}, pools: [a]}}}}",
        code=1,
    )

    assert "runtime jupyter-231n-py: a built-in definition has this name" in log
    assert f"no base definition nowhere. These exist: jupyter-231l-py, jupyter-231n-py, {BASE}." in log
    assert [write.body["name"] for write in cloud_pak.writes] == ["small"]


def test_scheduling_that_the_server_drops_fails_the_run(cluster, cloud_pak, upload):
    cloud_pak.drop_unknown_keys = True

    assert "nodeAffinity and tolerations did not survive the upload" in upload(code=1)
    assert cluster.api.get("Lease", "gpugen-status", "gpugen")["spec"]["holderIdentity"] == "failed"


def test_credentials_go_to_the_named_server_only(cluster, cloud_pak, upload):
    with CloudPak() as elsewhere:
        cloud_pak.redirect_to = elsewhere.url
        assert "a redirect, which credentials do not follow" in upload(code=1)
        assert elsewhere.requests == []

    cloud_pak.redirect_to, cloud_pak.refuse_credentials = None, True
    assert "Check username and apiKey" in upload(code=1)

    asked = len(cloud_pak.requests)
    cluster.api.patch("Secret", "cpd-admin", {"data": {"ca.crt": None}}, "gpugen")
    assert "Put its CA in the Secret as ca.crt" in upload(code=1)
    cluster.api.delete("Secret", "cpd-admin", "gpugen")
    assert "the Secret cpd-admin is missing" in upload(code=1)
    assert len(cloud_pak.requests) == asked

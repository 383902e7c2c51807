"""The alerts, evaluated by promtool."""

import json
import textwrap
from datetime import UTC, datetime, timedelta

import jsonschema
import pytest

from tests.harness import prometheus, tools
from tests.overlay import documents

ORIGIN = datetime(2026, 1, 5, tzinfo=UTC)
SLICES = """
    nvidia: {migStrategy: mixed}
    pools:
      a:
        gpu: A100-80GB
        gpusPerNode: 1
        nodes: ["n[1-5].example.com"]
        mig: {3g.40gb: 1, 1g.10gb: 4}
        outOfService: [n5.example.com]
"""
FULL = {"nvidia.com/mig-3g.40gb": "1", "nvidia.com/mig-1g.10gb": "4"}


@pytest.fixture
def rule(overlay):
    def rule(inventory="pools: {}", alerts="true"):
        rendered = overlay(f"{textwrap.dedent(inventory)}\nmonitoring: {{alerts: {alerts}}}")
        return rendered.object("alerts.yaml", "AlertingRule" if "openshift" in inventory else "PrometheusRule")

    return rule


def lease(conditions="ok", renewed=0):
    """The agent's status, with the minute of its last report."""
    spec = {"holderIdentity": conditions}
    spec |= {} if renewed is None else {"renewTime": (ORIGIN + timedelta(minutes=renewed)).isoformat()}
    return {"kind": "Lease", "metadata": {"name": "gpugen-status", "namespace": "gpugen"}, "spec": spec}


def node(name, resources, labels=None, capacity=None, **spec):
    metadata = {"name": name, "labels": labels or {}}
    status = {"allocatable": resources, "capacity": capacity or resources}
    return {"kind": "Node", "metadata": metadata, "spec": spec, "status": status}


def test_the_check_can_fail(rule):
    with pytest.raises(RuntimeError, match="GpugenRolloutFailed"):
        prometheus.check(rule(), ORIGIN, (10, [lease("failed")], []))


def test_an_agent_that_never_reports_or_falls_silent_whatever_it_said_last(rule):
    silent = ["GpugenAgentNotSucceeding"]
    prometheus.check(
        rule(),
        ORIGIN,
        (8, [], []),  # the first pod's image may take this long
        (12, [lease(renewed=None)], silent),
        (28, [lease(renewed=20)], []),
        (7, [lease("failed", renewed=20)], [*silent, "GpugenRolloutFailed"]),
        (2, [lease(renewed=55)], []),
    )


@pytest.mark.parametrize(
    ("condition", "alert"),
    [("failed", "GpugenRolloutFailed"), ("refused", "GpugenChangeRefused"), ("stalled", "GpugenRolloutStalled")],
)
def test_one_cause_gives_one_alert_whatever_else_holds(rule, condition, alert):
    prometheus.check(
        rule(),
        ORIGIN,
        (4, [lease(condition)], []),
        (3, [lease(f"{condition},unfinished")], [alert]),
        (15, [lease(f"paused,{condition},unfinished")], [alert]),
        (2, [lease("unfinished", renewed=22)], []),
    )


@pytest.mark.parametrize("condition", ["paused", "soaking"])
def test_a_pause_or_a_manual_soak_is_long_after_stalled_after(rule, condition):
    periods = [(15, [lease(f"{condition},unfinished", start)], []) for start in range(0, 60, 15)]
    late = (5, [lease(condition, 60)], ["GpugenPausedTooLong"])
    prometheus.check(rule("pools: {}\nrollout: {stalledAfter: 1h}"), ORIGIN, *periods, late, (2, [lease("ok", 65)], []))


def test_listed_nodes_that_lack_gpus_once_no_rollout_explains_it(rule):
    nodes = [
        node("n1.example.com", FULL),
        node("n2.example.com", FULL | {"nvidia.com/mig-1g.10gb": "3"}),
        node("n3.example.com", {"nvidia.com/mig-1g.10gb": "4"}),
        node("n4.example.com", {}, unschedulable=True),
        node("n5.example.com", {}),
        node("n1-example.com", {}),
    ]
    lacking = ["GpugenNodeLacksGpus n2.example.com", "GpugenNodeLacksGpus n3.example.com"]
    prometheus.check(
        rule(SLICES),
        ORIGIN,
        (35, [lease("changing:a,unfinished", 20), *nodes], []),
        (35, [lease("changing:another,unfinished", 55), *nodes], lacking),
        (2, [lease("ok", 70), *(node(f"n{n}.example.com", FULL) for n in range(1, 5))], []),
    )


def test_a_wait_for_a_window_excuses_no_node_that_has_lost_gpus(rule):
    whole = {"nvidia.com/gpu": "2"}
    nodes = [
        node("n1.example.com", whole),
        node("n2.example.com", {"nvidia.com/gpu": "1"}, capacity=whole),
        node("n3.example.com", {"nvidia.com/gpu": "0"}),
        node("n4.example.com", FULL | {"nvidia.com/gpu": "0"}),
    ]
    lost = ["GpugenNodeLacksGpus n2.example.com", "GpugenNodeLacksGpus n3.example.com"]
    prometheus.check(rule(SLICES), ORIGIN, (35, [lease("changing:a,unfinished", 20), *nodes], lost))


def test_node_labels_tell_a_dead_gpu_from_a_node_that_waits_its_turn(rule, workdir):
    on_openshift = rule(SLICES + "    openshift: 4.20")
    labels = json.loads((workdir / "overlays/test/nodes/a.json").read_text())["labels"]
    nodes = [
        node("n1.example.com", FULL, labels),
        node("n2.example.com", {}, labels),
        node("n3.example.com", {"nvidia.com/gpu": "1"}, labels | {"nvidia.com/mig.config": "all-disabled"}),
        node("n4.example.com", {}, labels | {"nvidia.com/device-plugin.config": "mps-4-abc"}),
        node("n5.example.com", {}, labels),
    ]
    period = (35, [lease("unfinished", 20), *nodes], ["GpugenNodeLacksGpus n2.example.com"])
    prometheus.check(on_openshift, ORIGIN, period)


@pytest.mark.parametrize(
    ("platform", "namespace", "crd"),
    [
        ("openshift: 4.20", "openshift-monitoring", "monitoring.openshift.io_alertingrules"),
        ("agent: {namespace: ops}", "ops", "monitoring.coreos.com_prometheusrules"),
    ],
)
def test_the_object_suits_the_platform_and_says_what_to_do(rule, workdir, platform, namespace, crd):
    amd = "pools: {a: {gpu: MI300X, gpusPerNode: 8, nodes: [n1]}}"
    found = rule(f"{amd}\n{platform}", "{labels: {release: 1.10}, severity: critical}")
    assert found["metadata"] == {"name": "gpugen", "namespace": namespace, "labels": {"release": "1.10"}}
    for alert in found["spec"]["groups"][0]["rules"]:
        assert alert["labels"]["severity"] == "critical"
        assert "`gpugen status" in alert["annotations"]["description"] or "pool" in alert["labels"]
    assert not (workdir / "overlays/test/patches/clusterpolicy.json").exists()
    [definition] = documents(tools.upstream(f"crds/{crd}.yaml").read_text())
    jsonschema.Draft4Validator(definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]).validate(found)

"""The pool key `tolerate`: taints that others set."""

from pathlib import Path

from gen.core.kube.taints import Taint
from tests.overlay import documents

SPOT = Taint("cloud.example.com/spot", "NoSchedule", "yes")
POOL = f"pools: {{cheap: {{gpu: L4, gpusPerNode: 1, nodes: [a], tolerate: ['{SPOT}']}}}}\n"


def test_pods_flavors_and_profiles_tolerate_it(overlay, gpugen):
    overlay(POOL + "kueue: {}\nhardwareProfiles: {cheap: {pool: cheap}}")
    (pod,) = documents(gpugen("pod", "cheap").stdout)
    (flavor,) = documents(Path("overlays/test/kueue/flavors.yaml").read_text())
    (profile,) = (obj for path in Path("overlays/test/profiles").glob("*.yaml") for obj in documents(path.read_text()))

    for spec in (pod["spec"], flavor["spec"], profile["spec"]["scheduling"]["node"]):
        assert SPOT.tolerated_by(spec["tolerations"])


def test_no_node_and_no_operator_is_edited_for_it(overlay):
    overlay(POOL)

    assert not [path for path in Path("overlays/test").rglob("*.json") if SPOT.key in path.read_text()]


def test_the_taint_of_a_drain_cannot_be_tolerated(check):
    (finding,) = check(POOL.replace(str(SPOT), "node.kubernetes.io/unschedulable:NoSchedule"))

    assert finding.rule == "reserved-label"

"""A pool's `remove`: what it accepts, and what the overlay, `plan` and `verify` make of it."""

import json

import pytest

from tests.live.manifests import dump, nvidia_node

POOL = "pools: {a: {gpu: T4, gpusPerNode: 1, nodes: [n1], %s}}"
REMOVE = 'remove: {labels: [team, a.com/b, team], taints: ["old=x:noschedule"]}'


def test_the_overlay_has_keys_and_identities_and_only_when_used(overlay, workdir):
    def rendered(keys):
        overlay(POOL % keys)
        return json.loads((workdir / "overlays/test/nodes/a.json").read_text())

    assert rendered(REMOVE)["remove"] == {"labels": ["a.com/b", "team"], "taints": ["old:NoSchedule"]}
    assert rendered("remove: {labels: [x]}")["remove"] == {"labels": ["x"], "taints": []}
    assert "remove" not in rendered("remove: {labels: []}")


@pytest.mark.parametrize(
    ("keys", "rule", "says"),
    [
        ("remove: {labels: [team=ml]}", "invalid-label", "write the key alone: team"),
        ("remove: {labels: [team-]}", "invalid-label", "write the key alone: team"),
        ("remove: {labels: [nvidia.com/mig.config]}", "reserved-label", "is set from `mig`"),
        ("remove: {labels: [kubernetes.io/hostname]}", "reserved-label", "kubelet"),
        ("labels: {team: x}, remove: {labels: [team]}", "invalid-label", "both sets and removes"),
        ("remove: {taints: [old]}", "invalid-taint", "write old:NoSchedule"),
        ("remove: {taints: ['node.kubernetes.io/unschedulable:NoSchedule']}", "reserved-label", "Kubernetes"),
        ("taints: ['k=v:NoSchedule'], remove: {taints: ['k:NoSchedule']}", "invalid-taint", "both sets and removes"),
        ("remove: {labels: team}", "schema", "as a list"),
    ],
)
def test_what_cannot_be_removed(check, keys, rule, says):
    [finding] = check(POOL % keys)
    assert finding.rule == rule
    assert says in f"{finding.message}\n{finding.help}"


def test_a_pool_keeps_the_label_that_it_selects_by(check):
    [finding] = check("pools: {a: {gpu: T4, gpusPerNode: 1, selector: {team: x}, remove: {labels: [team]}}}")
    assert finding.rule == "unstable-selector"


def test_plan_says_it_once_and_drains_nothing(gpugen, inventory, write):
    write({"old/test.yaml": "version: 1\n" + POOL % "labels: {team: x}, taints: ['old=x:NoSchedule']"})
    inventory(POOL % REMOVE)

    changes = json.loads(gpugen("plan", "--base", "old", "--format", "json").stdout)["changes"]

    marks = ("label a.com/b", "label team", "taint old:NoSchedule")
    assert [change["summary"] for change in changes] == [
        f"Pool a: take the {m} off, whoever set it (1 node)" for m in marks
    ]
    assert not any(change["drain"] for change in changes)


def test_verify_reports_what_is_still_there(gpugen, inventory, write):
    inventory(POOL % REMOVE)
    labels = {"gpugen/pool": "a", "team": "ml"}
    write({"dump.json": dump(nvidia_node("n1", "T4", labels=labels, taints=["old=y:NoSchedule", "old:NoExecute"]))})

    result = gpugen("verify", "inventories/test.yaml", "--from", "dump.json", "--format", "json")

    assert [finding["message"] for finding in json.loads(result.stdout)["findings"]] == [
        "every node of pool a has the taint old:NoExecute, which keeps its pods off",
        "n1: still has the label team, which the pool removes",
        "n1: still has the taint old=y:NoSchedule, which the pool removes",
    ]

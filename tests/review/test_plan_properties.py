"""Nothing reaches a cluster without appearing in the plan."""

import json
import shutil
from pathlib import Path

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from gen.inventory import schema
from gen.observe import git
from gen.products import PRODUCTS
from gen.render import fleet, overlays
from gen.views.plan import compare

EXPORTS = Path(__file__).parents[2] / "inventories" / "exports"

# The values of each key. The first is the usual one, and None leaves the key out.
CHOICES = {
    "openshift": ["4.20", "4.14"],
    "pools.a.gpu": ["A100-80GB", "H100-80GB"],
    "pools.a.gpusPerNode": [2, 4],
    "pools.a.nodes": [["a[1-3]"], ["a1"], ["a[1-3]", "z"], []],
    "pools.a.mig": ["all-1g.10gb", None, "all-3g.40gb", {"1g.10gb": 2}],
    "pools.a.timeSlicing": [None, 2, {"replicas": 2, "failRequestsGreaterThanOne": True}],
    "pools.a.labels": [None, {"team": "x"}, {"team": ""}],
    "pools.a.taints": [None, ["k:NoSchedule"], ["k=v:NoExecute"], ["k:PreferNoSchedule"]],
    "pools.a.tolerate": [None, ["spot=yes:NoSchedule"]],
    "pools.a.configAliases": [None, ["mine"]],
    "pools.a.outOfService": [None, ["a1"]],
    "pools.a.rollout": [None, {"maxUnavailable": 1}, {"windows": []}, {"canary": {"nodes": 0}}],
    "pools.b.outOfService": [None, ["b1"]],
    "pools.b.gpu": ["T4", "L40S", "A30"],
    "pools.b.gpusPerNode": [1, 2],
    "pools.b.selector": [{"type": "t"}, {"type": "u"}, {"type": "t", "zone": "z"}],
    "pools.b.expectedNodes": [None, 3],
    "pools.b.taints": [["nvidia.com/gpu:NoSchedule"], ["b:NoSchedule"]],
    "pools.b.mps": [None, 2],
    "pools.c.gpu": ["MI300X"],
    "pools.c.gpusPerNode": [8, 4],
    "pools.c.nodes": [["c1"], ["c2"]],
    "pools.c.partition": ["CPX/NPS4", None, "SPX/NPS1"],
    "pools.empty": [None, {"gpu": "MI300X", "gpusPerNode": 1, "nodes": []}],
    "nvidia.namespace": [None, "gpu"],
    "nvidia.clusterPolicy": [None, "policy"],
    "nvidia.migStrategy": [None, "single"],
    "nvidia.helm": [None, True],
    "nvidia.driver": [None, {"repository": "mirror.example.com/nvidia"}],
    "amd.helm": [None, True],
    "amd.namespace": [None, "amd"],
    "amd.deviceConfig": [None, "config"],
    "amd.resourceNaming": [None, "single", "mixed"],
    "amd.configManagerImage": [None, "registry.example.com/dcm:1"],
    "cloudPak.url": ["https://cpd.example.com", "https://other.example.com"],
    "cloudPak.credentialsSecret": ["cpd", "other"],
    "cloudPak.placement": [None, *schema.of(PRODUCTS)["properties"]["cloudPak"]["properties"]["placement"]["enum"]],
    "cloudPak.runtimes.r.base": ["py", "rstudio"],
    "cloudPak.runtimes.r.displayName": [None, "Other"],
    "cloudPak.runtimes.r.pools": [["a"], ["b"], ["a", "b"]],
    "cloudPak.runtimes.s": [{"baseFile": "../exports/jupyter-pygpu.json", "pools": ["a"]}, None],
    "scheduler.namespace": ["s", "t"],
    "scheduler.nodePreference": [None, "LessGPURequest"],
    "scheduler": [None, {"baseFile": "../exports/scheduler.yaml"}],
    "monitoring.alerts": [None, True, {"severity": "critical"}],
    "monitoring.dashboard": [True, None],
    "monitoring.metrics": [
        None,
        ["DCGM_FI_DEV_FB_TOTAL"],
        [{"name": "DCGM_FI_DEV_FB_TOTAL", "type": "gauge", "help": "x"}],
    ],
    "conductor.services.x": [None, *({"baseFile": "../exports/spark-gpu.xml", "gpusPerInstance": n} for n in (1, 2))],
    "kueue.api": [None, "v1beta1"],
    "kueue.cpuFlavor": [None, "cpu"],
    "kueue.flavors": [None, {"a": "mine"}],
    "kueue.flavorLabels": [None, {"a": {"card": "x"}}],
    "kueue.priorities": [None, {"high": 9}, {"high": {"value": 9, "description": "x"}}],
    "kueue.queues.q.namespaces": [["n"], ["n", "m"]],
    "kueue.queues.q.pools": [{"a": "50%"}, {"a": 21}, {"a": "all", "c": 0}],
    "kueue.queues.q.borrow": [None, True],
    "kueue.queues.q.resources": [None, {"rdma/ib": 8}],
    "hardwareProfiles.p": [{"pool": "c"}, None, {"queue": "q"}, {"pool": "c", "cpu": {"default": 2, "max": 4}}],
    "quotas.n": [
        {"pools": {"c": "all"}},
        None,
        {"pools": {}},
        {"pools": {"c": "all"}, "name": "mine"},
        {"pools": {"c": "all"}, "anyPool": True},
    ],
    "rollout.maxUnavailable": [None, 2, "50%"],
    "rollout.busyNodes": [None, "evict"],
    "rollout.timeout": [None, "90s"],
    "rollout.allowDriverRestart": [None, True],
    "rollout.configDelay": [None, "5s"],
    "rollout.windows": [None, [{"from": "1:00", "to": "2:00"}], [{"from": "1:00", "to": "2:00", "days": ["Mon"]}]],
    "rollout.canary": [None, {}, {"soak": "manual"}],
    "rollout.waitFor": [None, {"a": "b"}],
    "rollout.stalledAfter": [None, "1h"],
    "agent.namespace": [None, "agent"],
    "agent.image": [None, "registry.example.com/python:3"],
    "agent.resources": [None, {"limits": {"memory": "1Gi"}}, {"limits": {"cpu": "1"}}],
    "agent.schedule": [None, False],
    "agent.resources.limits.memory": [None, "1Gi"],
    "ownedInGit": [None, ["console"], ["clusterPolicy", "deviceConfig"]],
    "argocd.repoURL": ["https://git.example.com/a.git", "https://git.example.com/b.git"],
    "argocd.revision": [None, "stable"],
    "argocd.server": [None, "https://api.example.com"],
    "argocd.namespace": [None, "cd"],
    "argocd.path": [None, "deploy"],
    "catalog": [None, {"T4": {"products": ["Other-T4"]}}],
}
USUAL = {key: values[0] for key, values in CHOICES.items()}
EDITS = [(key, value) for key, values in CHOICES.items() for value in values[1:]]


@pytest.fixture
def judge(write):
    """Assert that the plan explains the difference. False if either inventory has errors."""
    shutil.copytree(EXPORTS, "exports")

    def judge(before, after):
        write({"old/c.yaml": inventory(before), "inventories/c.yaml": inventory(after)})
        old, new = (
            git.load("old", [Path("inventories")], Path("overlays"), PRODUCTS),
            fleet.load([Path("inventories")], PRODUCTS),
        )
        if old.loaded.broken or new.broken:
            return False
        told = [change.summary for _, change in compare.plan(old, new.clusters, PRODUCTS).every_change]
        # A bare list of files is the last resort, which no key of the inventory should need.
        assert not [summary for summary in told if summary.startswith("Overlay")]
        assert told or overlays.render(old.loaded.clusters, PRODUCTS) == overlays.render(new.clusters, PRODUCTS)
        assert not told or before != after
        return True

    return judge


def inventory(choices):
    document = {"version": 1}
    for key, value in choices.items():
        *parents, last = key.split(".")
        section = document
        if value is not None:
            for parent in parents:
                section = section.setdefault(parent, {})
            section[last] = value
    return json.dumps(document)


def test_every_setting_in_the_schema_has_its_choices():
    sections = {name: section.get("properties") for name, section in schema.of(PRODUCTS)["properties"].items()}
    keys = {f"{name}.{key}" if inner else name for name, inner in sections.items() for key in inner or [None]}
    untried = {key for key in keys if not any(f"{choice}.".startswith(f"{key}.") for choice in CHOICES)}
    assert untried == {"version", "extends", "allow", "scheduler.baseFile"}


@pytest.mark.slow
def test_every_single_edit_appears(judge):
    for key, value in EDITS:
        assert judge(USUAL, USUAL | {key: value}), key
        assert judge(USUAL | {key: value}, USUAL), key


@pytest.mark.slow
@given(st.lists(st.sampled_from(EDITS), max_size=12), st.lists(st.sampled_from(EDITS), max_size=2), st.booleans())
def test_whatever_changes_the_overlay_appears_in_the_plan(judge, start, edits, backwards):
    sides = [USUAL | dict(start), USUAL | dict(start + edits)]
    assume(judge(*(reversed(sides) if backwards else sides)))

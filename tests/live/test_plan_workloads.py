"""`gpugen plan --from`: what a change does to Jobs, workbenches and served models."""

import json
import shlex

import pytest

from tests.live.manifests import cluster_policy, dump, manifest, nvidia_node
from tests.live.pods import container, pod

GPU, SLICE = "nvidia.com/gpu", "nvidia.com/mig-1g.10gb"
POOL = {"gpugen/pool": "p"}
PINNED = POOL | {"nvidia.com/mig.config": "all-1g.10gb"}
ON_DISRUPTION = {"onPodConditions": [{"type": "DisruptionTarget"}]}


def spec(selector, resource=GPU):
    return {"nodeSelector": selector, "containers": [container({resource: 1})]}


def job(name, pods, status=None, **fields):
    return manifest("batch/v1", "Job", name, "lab", spec={"template": {"spec": pods}, **fields}, status=status or {})


def notebook(name, pods, *, stopped):
    obj = manifest("kubeflow.org/v1", "Notebook", name, "lab", spec={"template": {"spec": pods}})
    obj["metadata"]["annotations"] = {"kubeflow-resource-stopped": "2026-01-01T00:00:00Z"} if stopped else {}
    return obj


@pytest.fixture
def plan(write, gpugen):
    def plan(*objects, layout="all-3g.40gb", strategy="single", format_="json"):
        node = nvidia_node("a", layout=[{"1g.10gb": 7}], strategy=strategy, config="all-1g.10gb", labels=POOL)
        inventory = {
            "version": 1,
            "nvidia": {"migStrategy": strategy},
            "pools": {"p": {"gpu": "A100-80GB", "gpusPerNode": 1, "nodes": ["a"], "mig": layout}},
            "rollout": {"busyNodes": "evict"},
        }
        everything = dump(node, cluster_policy(strategy), pod("kube-system/dns", "cpu", {}), *objects)
        write({"inventories/c.yaml": json.dumps(inventory), "dump.json": everything})
        result = gpugen("plan", "--from", "dump.json", "--format", format_)
        assert result.exit_code == 0, result.stderr
        return json.loads(result.stdout) if format_ == "json" else " ".join(result.stdout.split())

    return plan


def stranded(plan):
    return {each["owner"]: each["cause"] for each in plan["stranded"]}


def test_what_has_no_pod_yet_is_judged_by_its_template(plan):
    objects = [
        job("queued", spec({}, SLICE), suspend=True),
        job("admitted", spec(POOL, SLICE)),
        job("done", spec(POOL, SLICE), {"conditions": [{"type": "Complete", "status": "True"}]}),
        job("fine", spec(POOL, "nvidia.com/mig-3g.40gb"), suspend=True),
        notebook("stopped", spec(POOL, SLICE), stopped=True),
    ]

    found = plan(*objects, strategy="mixed")

    assert stranded(found) == dict.fromkeys(["Job queued", "Job admitted", "Notebook stopped"], "resource")
    assert found["seated"] == []
    text = plan(*objects, strategy="mixed", format_="text")
    assert f"lab: Job queued: no node offers {SLICE}; it has no pod now" in text


def test_templates_of_one_name_are_each_judged(plan):
    ours, theirs = job("j", spec({}, SLICE), suspend=True), job("j", spec({}, SLICE), suspend=True)
    theirs["metadata"]["namespace"] = "other"

    found = plan(ours, theirs, notebook("j", spec({}, SLICE), stopped=True), strategy="mixed")

    owners = sorted((each["namespace"], each["owner"]) for each in found["stranded"])
    assert owners == [("lab", "Job j"), ("lab", "Notebook j"), ("other", "Job j")]


def test_a_job_with_a_pod_is_counted_once(plan):
    found = plan(job("j", spec(PINNED)), pod("j-1", "a", owner="Job j", nodeSelector=PINNED))

    assert [each["name"] for each in found["stranded"]] == ["j-1"]


def test_the_pools_selector_outlives_a_reslice(plan):
    found = plan(job("new", spec(POOL), suspend=True), job("old", spec(PINNED), suspend=True))

    assert stranded(found) == {"Job old": "selector"}


def test_copies_of_the_layout_are_listed_before_any_reslice(plan):
    predictor = {"nodeSelector": PINNED, "model": container({GPU: 1})}
    found = plan(
        notebook("bench", spec(PINNED), stopped=True),
        notebook("fine", spec(POOL), stopped=True),
        manifest("serving.kserve.io/v1beta1", "InferenceService", "llm", "lab", spec={"predictor": predictor}),
        job("running", spec(PINNED)),
        job("by-hand", spec({"nvidia.com/mig.config": "all-1g.10gb"}), suspend=True),
        layout="all-1g.10gb",
    )

    commands = {each["name"]: each["patch"] for each in found["layoutSelectors"]}
    patches = {name: command and json.loads(shlex.split(command)[-1]) for name, command in commands.items()}
    removal = {"nodeSelector": {"nvidia.com/mig.config": None}}
    assert patches == {
        "bench": {"spec": {"template": {"spec": removal}}},
        "llm": {"spec": {"predictor": removal}},
        "running": None,
        "by-hand": None,
    }
    assert found["stranded"] == []


@pytest.mark.parametrize("format_", ["text", "markdown"])
def test_a_patch_can_be_pasted(plan, gpugen, format_):
    [pinned] = plan(notebook("bench", spec(PINNED), stopped=True))["layoutSelectors"]

    assert f"`{pinned['patch']}`" in gpugen("plan", "--from", "dump.json", "--format", format_).stdout


@pytest.mark.parametrize(
    ("fields", "failed", "fails"),
    [
        ({}, 0, False),
        ({}, 5, True),
        ({"backoffLimit": 0}, 0, True),
        ({"backoffLimit": 1}, 0, True),
        ({"backoffLimit": 2}, 0, False),
        ({"backoffLimit": 0, "podFailurePolicy": {"rules": [{"action": "Ignore", **ON_DISRUPTION}]}}, 0, False),
        ({"podFailurePolicy": {"rules": [{"action": "FailJob", **ON_DISRUPTION}]}}, 0, True),
        ({"backoffLimitPerIndex": 0, "backoffLimit": 2**31 - 1}, 0, True),
        ({"backoffLimitPerIndex": 1, "backoffLimit": 2**31 - 1}, 0, False),
    ],
)
def test_whether_evicting_two_pods_fails_their_job(plan, fields, failed, fails):
    objects = [job("j", spec(POOL), {"failed": failed}, **fields), *(pod(n, "a", owner="Job j") for n in "xy")]

    assert [each["name"] for each in plan(*objects)["failingJobs"]] == ["j"] * fails
    assert ("lab: Job j: the Job will fail" in plan(*objects, format_="text")) is fails


def test_a_dump_without_the_jobs_of_evicted_pods_is_noted(plan):
    assert any("no jobs" in note for note in plan(pod("x", "a", owner="Job j"))["notes"])


@pytest.mark.parametrize(
    ("before", "after", "strategy", "members", "told"),
    [
        ("1g.10gb", "3g.40gb", "single", "nodes: [a]", ["may still get A100-80GB 1g.10gb"]),
        ("3g.40gb", "1g.10gb", "single", "nodes: [a]", []),
        ("1g.10gb", "3g.40gb", "mixed", "nodes: [a]", [f"ask for {SLICE}"]),
        (
            "1g.10gb",
            "3g.40gb",
            "mixed",
            "machineSets: [s], autoscale: {min: 1, max: 2}",
            [f"ask for {SLICE}", "new MachineSets"],
        ),
    ],
)
def test_the_plan_says_where_a_reslice_still_hurts(write, gpugen, before, after, strategy, members, told):
    head = f"version: 1\nopenshift: 4.20\nnvidia: {{migStrategy: {strategy}}}\n"
    for folder, size in (("old", before), ("inventories", after)):
        write(
            {f"{folder}/c.yaml": head + f"pools: {{p: {{gpu: A100-80GB, gpusPerNode: 1, {members}, mig: all-{size}}}}}"}
        )

    text = " ".join(gpugen("plan", "--base", "./old").stdout.split())

    phrases = ["may still get A100-80GB 1g.10gb", "may still get A100-80GB 3g", f"ask for {SLICE}", "new MachineSets"]
    assert [phrase for phrase in phrases if phrase in text] == told


def test_the_live_plan_says_so_too(plan):
    assert "may still get A100-80GB 1g.10gb. To rule that out, move the nodes to a new pool" in plan(format_="text")


@pytest.mark.parametrize("scaling", ["", ", autoscale: {min: 1, max: 2}"])
def test_a_change_of_strategy_misleads_the_autoscaler_too(write, gpugen, scaling):
    pools = f"pools: {{p: {{gpu: A100-80GB, gpusPerNode: 1, mig: all-1g.10gb, machineSets: [s]{scaling}}}}}"
    for folder, strategy in (("old", "single"), ("inventories", "mixed")):
        write({f"{folder}/c.yaml": f"version: 1\nopenshift: 4.20\nnvidia: {{migStrategy: {strategy}}}\n{pools}"})

    assert ("new MachineSets" in " ".join(gpugen("plan", "--base", "./old").stdout.split())) == bool(scaling)

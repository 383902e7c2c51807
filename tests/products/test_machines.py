"""`machineSets` and `autoscale`: what is checked, rendered and said of them."""

import json

import pytest

from gen.core.kube.patches import Patch
from tests.harness.api import typed
from tests.harness.simulators import machines
from tests.overlay import built

TAINTED = "taints: [nvidia.com/gpu:NoSchedule]"
ZERO, ONE = "autoscale: {min: 0, max: 4}", "autoscale: {min: 1, max: 4}"
MIXED = "nvidia: {migStrategy: mixed}"
IN_GIT = "ownedInGit: [machineSets]"
ACCELERATOR = "labels: {cluster-api/accelerator: x}"


def pool(*keys, gpu="A100-80GB", sets="[gpu]", release="4.20", more=""):
    entries = ", ".join([f"gpu: {gpu}", "gpusPerNode: 2", *[f"machineSets: {sets}"] * bool(sets), *keys])
    return f"pools:\n  a: {{{entries}}}\n{more}\n" + f"openshift: {release}\n" * bool(release)


def other(sets):
    return f"  b: {{gpu: A100-80GB, gpusPerNode: 2, machineSets: {sets}}}"


@pytest.mark.parametrize(
    ("text", "rules"),
    [
        (pool(), []),
        (pool(sets="gpu"), []),
        (pool(ZERO, TAINTED, "timeSlicing: 4"), []),
        (pool(release=""), ["invalid-machine-set"]),
        (pool("nodes: [n]"), ["schema"]),
        (pool("selector: {a: b}"), ["schema"]),
        (pool(sets="[]"), ["schema"]),
        (pool(sets="[Gpu_1]"), ["invalid-name"]),
        (pool(sets="[gpu, gpu]"), ["invalid-machine-set"]),
        (pool(more=other("[gpu]")), ["invalid-machine-set"]),
        (pool(more=other("[gpu-b]")), []),
        (pool(sets=f"[{'x' * 58}a]", more=other(f"[{'x' * 58}b]")), ["invalid-machine-set"]),
        (pool(sets=f"[{'x' * 58}a, {'x' * 58}b]"), []),
        (pool(ZERO, "nodes: [n]", sets=""), ["invalid-machine-set"]),
        (pool("autoscale: {min: 5, max: 4}", TAINTED), ["invalid-machine-set"]),
        (pool("autoscale: {min: 4, max: 4}", TAINTED), []),
        (pool("autoscale: {max: 4}", TAINTED), ["schema"]),
        (pool("autoscale: {min: 0, max: many}", TAINTED), ["schema"]),
        (pool("autoscale: true", TAINTED), ["schema"]),
        (pool(ZERO, TAINTED, "mig: all-1g.10gb", more=MIXED), ["no-scale-from-zero"]),
        (pool(ONE, TAINTED, "mig: all-1g.10gb", more=MIXED), []),
        (pool(ZERO, TAINTED, "timeSlicing: {replicas: 2, rename: true}"), ["no-scale-from-zero"]),
        (pool(ZERO, TAINTED, gpu="MI300X"), ["no-scale-from-zero"]),
        (pool(ZERO, TAINTED, gpu="A1000000"), ["unknown-gpu"]),
        (pool(ZERO, TAINTED, "mig: [{devices: 0, slices: {1g.10gb: 7}}]", more=MIXED), ["poor-scale-from-zero"]),
        (pool(ZERO, TAINTED, "timeSlicing: 4", release="4.18"), ["poor-scale-from-zero"]),
        (pool(ZERO, TAINTED, release="4.18"), []),
        (pool(ACCELERATOR, "mig: all-1g.10gb", more=MIXED), ["unknown-accelerator"]),
        (pool(ACCELERATOR, gpu="MI300X"), ["unknown-accelerator"]),
        (pool(ACCELERATOR, gpu="MI300X", release="4.22"), []),
        (pool(ZERO, TAINTED, "mig: all-1g.10gb"), []),
        (pool(ZERO, TAINTED, "mig: all-1g.10gb", more=IN_GIT), ["whole-at-birth"]),
        (pool(ONE, TAINTED, "mig: all-1g.10gb", more=IN_GIT), []),
        (pool(ZERO, TAINTED, "mig: all-7g.80gb", release="4.13"), ["whole-at-birth"]),
        (pool(ONE, TAINTED, "partition: CPX/NPS4", gpu="MI300X"), []),
        (pool(ONE, TAINTED, "partition: SPX/NPS1", gpu="MI300X"), []),
        (pool(ONE), ["untainted-autoscaling"]),
    ],
)
def test_findings(check, text, rules):
    assert [finding.rule for finding in check(text)] == rules


@pytest.mark.parametrize(
    ("text", "state_label"),
    [
        (pool(ZERO, "mig: all-1g.10gb"), "nvidia.com/mig.config.state"),
        (pool(ONE, "mig: all-1g.10gb", more=IN_GIT), "nvidia.com/mig.config.state"),
        (pool(ONE, "partition: CPX/NPS4", gpu="MI300X"), "dcm.amd.com/gpu-config-profile-state"),
        (pool(ZERO, "mig: all-1g.10gb", more=IN_GIT), None),
        (pool(ZERO, "mig: all-1g.10gb", release="4.13"), None),
        (pool(ZERO), None),
        (pool("mig: all-1g.10gb"), None),
    ],
)
def test_pods_await_a_new_nodes_layout_unless_that_would_stop_scaling(inventory, gpugen, text, state_label):
    inventory(text)

    [shown] = json.loads(gpugen("show", "--format", "json").stdout)["clusters"][0]["pools"]

    assert shown["pod"]["nodeSelector"] == {"gpugen/pool": "a"} | ({state_label: "success"} if state_label else {})


def test_each_set_has_its_autoscaler_and_the_agent_its_rights(overlay):
    objects = overlay(pool(ZERO, TAINTED, sets="[gpu, '010']")).build()

    target = {"apiVersion": "machine.openshift.io/v1beta1", "kind": "MachineSet", "name": "010"}
    scalers = {name: obj["spec"] for (kind, name), obj in objects.items() if kind == "MachineAutoscaler"}
    assert scalers.keys() == {"gpugen-gpu", "gpugen-010"}, "a team's own usually has the set's name"
    assert scalers["gpugen-010"] == {"minReplicas": 0, "maxReplicas": 4, "scaleTargetRef": target}
    role = objects["Role", "gpugen-agent-gpu"]
    assert role["metadata"]["namespace"] == machines.NAMESPACE
    assert [(rule["resources"], rule.get("resourceNames"), rule["verbs"]) for rule in role["rules"]] == [
        (["machinesets"], ["gpu"], ["get", "patch"]),
        (["machines"], None, ["list", "patch"]),
    ]


def test_without_sets_there_are_no_rights_on_machines(overlay):
    objects = overlay(pool("selector: {a: b}", sets="")).build()

    assert "machine" not in json.dumps([obj["rules"] for obj in objects.values() if "rules" in obj])


OURS = {"key": "x.io/gpu", "value": "1", "effect": "NoSchedule"}
BARE = {"key": "bare", "effect": "NoSchedule"}
THEIRS = [OURS | {"effect": "PreferNoSchedule"}, BARE | {"key": "bare-too"}]


@pytest.mark.parametrize("field", ["components", "transformers"])
def test_the_components_add_what_each_set_lacks(overlay, write, workdir, field):
    keys = "taints: [x.io/gpu=1:NoSchedule, bare:NoSchedule]", "mig: all-1g.10gb"
    rendered = overlay(pool(*keys, sets="[one, two]", more="ownedInGit: [machineSets]"))
    sets = [
        machines.machine_set("one"),
        machines.machine_set("two", {"cluster-api/accelerator": "theirs"}, [*THEIRS, OURS, BARE]),
        machines.machine_set("unnamed"),
    ]
    inner = "/transformers" * (field == "transformers")
    folders = [f"../overlays/test/components/machineset-{name}{inner}" for name in ("one", "two")]
    write({"owner/sets.yaml": "\n---\n".join(json.dumps(typed(each)) for each in sets)})
    write({"owner/kustomization.yaml": json.dumps({"resources": ["sets.yaml"], field: folders})})

    one, two, unnamed = (built(workdir / "owner")["MachineSet", name] for name in ("one", "two", "unnamed"))

    labels = {"node-role.kubernetes.io/gpu": "", "gpugen/pool": "a", "nvidia.com/mig.config": "all-1g.10gb"}
    for result, accelerator, taints in ((one, "a", [BARE, OURS]), (two, "theirs", [*THEIRS, OURS, BARE])):
        template = result["spec"]["template"]["spec"]
        assert template["metadata"]["labels"] == labels | {"cluster-api/accelerator": accelerator}
        assert template["taints"] == taints
        born = json.loads(template["metadata"]["annotations"]["gpugen/born"])
        assert list(born["labels"]) == ["gpugen/pool", "nvidia.com/mig.config"]
        count = {"capacity.cluster-autoscaler.kubernetes.io/gpu-count": "14"}
        assert result["metadata"]["annotations"] == {"machine.openshift.io/GPU": "1"} | count
        assert Patch.from_json(rendered.json("patches/machineset-one.json")).missing(result) == []
    assert unnamed == typed(sets[2])


def test_show_counts_the_most_that_the_sets_can_have(inventory, gpugen):
    inventory(pool(ZERO, TAINTED, sets="[one, two]"))

    [shown] = json.loads(gpugen("show", "--format", "json").stdout)["clusters"][0]["pools"]

    assert (shown["machineSets"], shown["autoscale"], shown["nodeCount"]) == (["one", "two"], {"min": 0, "max": 4}, 8)
    assert "up to 8 nodes" in gpugen("show").stdout


@pytest.mark.parametrize(
    ("before", "after", "summaries"),
    [
        (
            pool(),
            pool("mig: all-1g.10gb"),
            ["Drain pool a: whole GPUs -> all-1g.10gb", "Edit the template of MachineSet gpu"],
        ),
        (
            pool(ZERO, TAINTED),
            pool(ONE, TAINTED),
            ["Autoscale MachineSet gpu between 1 and 4 nodes (was 0 and 4)"],
        ),
        (pool(TAINTED), pool(ZERO, TAINTED), ["Autoscale MachineSet gpu between 0 and 4 nodes"]),
        (pool(ZERO, TAINTED), pool(TAINTED), ["Stop autoscaling MachineSet gpu"]),
        (
            pool(more="ownedInGit: [machineSets]"),
            "openshift: 4.20\npools: {}\nownedInGit: [machineSets]",
            ["Remove the Component of MachineSet gpu from its owner's build", "Leave pool a", "Remove pool a"],
        ),
        (
            pool(sets="[gpu, old]"),
            pool(),
            ["Leave pool a", "Pool a: remove MachineSet old", "Restore the template of MachineSet old"],
        ),
        (
            pool(sets="[gpu, moved]"),
            pool(more=other("[moved]")),
            [
                "Move from pool a to b, without a drain",
                "Pool a: remove MachineSet moved",
                "Add pool b: 2 x A100-80GB per node, whole GPUs, MachineSet moved",
                "Edit the template of MachineSet moved",
            ],
        ),
    ],
)
def test_plan(write, gpugen, before, after, summaries):
    write({"old/test.yaml": f"version: 1\n{before}", "inventories/test.yaml": f"version: 1\n{after}"})

    changes = json.loads(gpugen("plan", "--base", "./old", "--format", "json").stdout)["changes"]

    assert [change["summary"].removesuffix(" (an unknown number of nodes)") for change in changes] == summaries


@pytest.mark.parametrize("order", [1, -1])
def test_a_pool_that_swaps_its_selector_for_sets_keeps_its_nodes(write, gpugen, order):
    text = "{version: 1, openshift: 4.20, pools: {a: {gpu: A30, gpusPerNode: 1, taints: [t:NoSchedule], %s}}}"
    before, after = ["selector: {a: b}, mig: all-1g.6gb", "machineSets: [gpu], mig: all-2g.12gb"][::order]
    write({"old/c.yaml": text % before, "inventories/c.yaml": text % after})

    plan = " ".join(gpugen("plan", "--base", "old").stdout.split())

    assert plan.count("! Drain") == plan.count("! Drain pool a:") == 1
    assert "have the same nodes" in plan
    assert not any(words in plan for words in ("Leave pool", "Join pool", "lose taint"))

"""`verify`, `import` and the plan against a cluster, for pools of MachineSets."""

import json

import pytest

from gen.core.kube.machines import SETS, with_template_record
from gen.core.objects.edits import note_edited
from tests.harness.api import typed
from tests.harness.simulators import machines
from tests.live.manifests import cluster_policy, dump, manifest, nvidia_node
from tests.memory import desired_of
from tests.memory.cluster import merged

MIG, ACCELERATOR = "nvidia.com/mig.config", "cluster-api/accelerator"
POOL = """\
openshift: 4.20
pools:
  burst:
    gpu: A100-80GB
    gpusPerNode: 1
    machineSets: [gpu, idle]
    autoscale: {min: 0, max: 4}
    taints: ["nvidia.com/gpu:NoSchedule"]
"""
INVENTORY = POOL + "version: 1\n"
VERSION = manifest("config.openshift.io/v1", "ClusterVersion", "version", status={"desired": {"version": "4.20.1"}})
CLUSTER_AUTOSCALER = manifest("autoscaling.openshift.io/v1", "ClusterAutoscaler", "default")
NFD = manifest("apps/v1", "DaemonSet", "nfd-worker", "nfd", spec={"template": {"spec": {}}})
HIVE = {"metadata": {"labels": {"hive.openshift.io/managed": "true"}}}


def machine_set(name, pool=None, **template):
    """As its owner made it, or as the agent leaves it for this inventory."""
    found = typed(machines.machine_set(name, **template))
    patches = [patch for patch in desired_of(pool).patches.values() if patch.ref.name == name] if pool else []
    return with_template_record(patches[0].applied(found, {})) if patches else found


def born(of_set, number=1, **hardware):
    """A Machine of the set, and its node."""
    name = f"{of_set['metadata']['name']}-{number:05}"
    machine = merged(typed(machines.machine_of(of_set)), {"metadata": {"name": name}})
    node = merged(nvidia_node(name, **hardware), {"metadata": {"resourceVersion": "1"}})
    return machine, merged(node, machines.link(machine, node))


def autoscaler(name, target=None, *, is_gpugens=True):
    reference = {"apiVersion": "machine.openshift.io/v1beta1", "kind": "MachineSet", "name": target or name}
    spec = {"minReplicas": 0, "maxReplicas": 4, "scaleTargetRef": reference}
    found = manifest("autoscaling.openshift.io/v1beta1", "MachineAutoscaler", name, machines.NAMESPACE, spec=spec)
    return merged(found, {"metadata": {"labels": {"gpugen/part": "machines"} if is_gpugens else {}}})


@pytest.fixture
def synced():
    gpu = machine_set("gpu", POOL)
    machine, node = born(gpu, config="all-disabled")
    return {
        "gpu": gpu,
        "idle": machine_set("idle", POOL),
        "machine": machine,
        "node": node,
        "cluster autoscaler": CLUSTER_AUTOSCALER,
        "policy": cluster_policy(),
        "version": VERSION,
        **{f"{name} autoscaler": autoscaler(f"gpugen-{name}", name) for name in ("gpu", "idle")},
    }


@pytest.mark.parametrize(
    ("changes", "found"),
    [
        ({}, []),
        ({"node": nvidia_node("cpu") | {"status": {}, "metadata": {"name": "cpu"}}, "machine": None}, []),
        ({"idle": None}, [("object-missing", 6, "no MachineSet openshift-machine-api/idle")]),
        ({"cluster autoscaler": None}, [("not-checked", 7, "ClusterAutoscaler default")]),
        ({"other": autoscaler("old", "gpu", is_gpugens=False)}, [("second-autoscaler", 7, "MachineAutoscaler old")]),
        ({"other": autoscaler("gpu", "cpu", is_gpugens=False)}, []),
        ({"from 0.2": autoscaler("gpu")}, [("leftover-object", 2, "openshift-machine-api/gpu has left")]),
        ({"other": machine_set("other")}, []),
        ({"idle": machine_set("idle")}, [("setting-drift", 6, "gpugen/pool is not set and should be burst; ")]),
        ({"nfd": NFD}, []),
        (
            {"nfd": NFD, "node": nvidia_node("cpu") | {"status": {}, "metadata": {"name": "cpu"}}},
            [("nfd-kept-off", 8, "Discovery does not tolerate")],
        ),
        (
            {
                "nfd": NFD,
                "node": nvidia_node("cpu") | {"status": {}, "metadata": {"name": "cpu"}},
                "idle": merged(machine_set("idle", POOL), {"spec": {"template": {"spec": {"taints": None}}}}),
            },
            [("sync-refused", 2, "Discovery does not tolerate"), ("setting-drift", 6, "taints lacks")],
        ),
        ({"copy": merged(machine_set("gpu", POOL), {"metadata": {"name": "copy"}})}, []),
        ({"idle": merged(machine_set("idle", POOL), HIVE)}, [("machine-set-refused", 6, "idle is run by Hive")]),
        ({"idle": machine_set("idle", POOL, gpus=8)}, [("machine-set-refused", 6, "makes nodes with 8 GPUs")]),
        (
            {"idle": merged(machine_set("idle", POOL), {"spec": {"template": {"spec": {"taints": None}}}})},
            [("setting-drift", 6, "taints lacks nvidia.com/gpu:NoSchedule")],
        ),
    ],
)
def test_verify(verify, synced, changes, found):
    findings = verify(INVENTORY, *filter(None, (synced | changes).values()))

    assert [finding[:2] for finding in findings] == [finding[:2] for finding in found]
    assert all(words in message for (_, _, message), (_, _, words) in zip(findings, found, strict=True))


def test_the_plan_creates_an_autoscaler_beside_someone_elses_and_names_that(verify, gpugen, synced):
    verify(INVENTORY, *(synced | {"gpu autoscaler": autoscaler("gpu", is_gpugens=False)}).values())
    plan = " ".join(gpugen("plan", "lab.yaml", "--from", "dump.json").stdout.split())

    assert "Create MachineAutoscaler openshift-machine-api/gpugen-gpu" in plan and "Rewrite" not in plan
    assert "already has the MachineAutoscaler gpu" in plan


def test_verify_compares_the_nodes_of_a_set(verify, synced):
    synced["node"]["status"]["allocatable"]["nvidia.com/gpu"] = "0"

    assert [rule for rule, _, _ in verify(INVENTORY, *synced.values())] == ["resource-drift"]


@pytest.mark.parametrize(
    ("owners", "more", "removed", "is_template_kept", "is_found"),
    [
        pytest.param({}, "", "", True, False, id="gpugen's"),
        pytest.param({ACCELERATOR: "x"}, "", "", False, True, id="left on the nodes"),
        pytest.param({ACCELERATOR: "x"}, "", ACCELERATOR, True, True, id="left in the template"),
        pytest.param({ACCELERATOR: "x"}, "", ACCELERATOR, False, False, id="cured"),
        pytest.param({}, "ownedInGit: [machineSets]", "", True, True, id="left by a Component"),
        pytest.param({}, "ownedInGit: [machineSets]", ACCELERATOR, True, False, id="a Component's, cured"),
    ],
)
def test_verify_finds_an_accelerator_label_that_would_stop_all_scaling(
    verify, owners, more, removed, is_template_kept, is_found
):
    pool = f"openshift: 4.20\npools: {{a: {{gpu: T4, gpusPerNode: 1, machineSets: gpu, KEYS}}}}\n{more}\n"
    before = pool.replace("KEYS", "timeSlicing: 2")
    patch = next(patch for patch in desired_of(before).patches.values() if patch.ref.name == "gpu")
    earlier = (
        patch.applied(machine_set("gpu", labels=owners), {}) if more else machine_set("gpu", before, labels=owners)
    )
    keys = "timeSlicing: {replicas: 2, rename: true}" + f", remove: {{labels: [{removed}]}}" * bool(removed)
    now = earlier if is_template_kept else machine_set("gpu", before)

    findings = verify(pool.replace("KEYS", keys) + "version: 1", now, *born(earlier, model="T4"))

    assert ("unknown-accelerator" in [rule for rule, _, _ in findings]) == is_found


@pytest.mark.parametrize(("keys", "is_found"), [(", timeSlicing: 2", True), ("", False)])
def test_verify_finds_another_sets_config_that_gpugens_file_would_lack(verify, keys, is_found):
    other = machine_set("other", labels={"nvidia.com/device-plugin.config": "theirs"})
    pool = f"pools: {{a: {{gpu: T4, gpusPerNode: 1, selector: {{k: v}}{keys}}}}}\nversion: 1"

    found = [text for rule, _, text in verify(pool, other, cluster_policy()) if rule == "machine-set-in-no-pool"]

    assert ["name the sharing config theirs" in text for text in found] == [True] * is_found


def test_verify_is_silent_on_a_set_that_the_next_sync_restores(verify, synced):
    state = manifest("v1", "ConfigMap", "gpugen-state", "gpugen")
    note_edited(state, {SETS._replace(name="idle").path: SETS.kind})

    findings = verify(INVENTORY.replace("[gpu, idle]", "[gpu]"), state, *synced.values())

    assert "machine-set-in-no-pool" not in [rule for rule, _, _ in findings]


@pytest.mark.parametrize(("layout", "is_pinned"), [("all-1g.10gb", False), ("all-3g.40gb", True)])
def test_verify_finds_a_machine_that_would_undo_a_selector_pools_label(verify, layout, is_pinned):
    objects = born(machine_set("gpu", labels={MIG: "all-1g.10gb", "k": "v"}), layout=[{"1g.10gb": 7}])
    pool = f"pools: {{a: {{gpu: A100-80GB, gpusPerNode: 1, selector: {{k: v}}, mig: {layout}}}}}\nversion: 1"

    pinned = [message for rule, _, message in verify(pool, *objects) if rule == "machine-pinned"]

    assert pinned == [f"gpu-00001: its Machine writes {MIG}=all-1g.10gb back"] * is_pinned


@pytest.mark.parametrize("command", ["verify", "plan"])
@pytest.mark.parametrize(
    ("which", "damage", "place"),
    [
        ("gpu", {"spec": {"template": {"spec": {"taints": [{"effect": "NoSchedule"}]}}}}, "taints[0].key is missing"),
        ("gpu", {"spec": {"template": {"spec": {"metadata": {"labels": ["a"]}}}}}, "labels should be a mapping"),
        ("machine", {"spec": {"taints": "none"}}, "taints should be a list"),
        ("machine", {"metadata": {"ownerReferences": [{}]}}, "kind is missing"),
    ],
)
def test_a_damaged_dump_is_named(gpugen, write, synced, command, which, damage, place):
    write({"lab.yaml": INVENTORY, "dump.json": dump(*(synced | {which: merged(synced[which], damage)}).values())})

    result = gpugen(command, "lab.yaml", "--from", "dump.json")

    assert result.exit_code and place in result.stderr


def test_import_gives_back_the_inventory(imported, synced):
    assert imported(*synced.values()).pools == {
        "burst": {
            "gpu": "A100-80GB",
            "gpusPerNode": 1,
            "machineSets": ["gpu", "idle"],
            "autoscale": {"min": 0, "max": 4},
            "labels": {"node-role.kubernetes.io/gpu": ""},
            "taints": ["nvidia.com/gpu:NoSchedule"],
        }
    }


def test_import_puts_like_sets_into_one_pool_and_says_what_it_leaves(imported):
    one, two, idle, cpu = *map(machine_set, ("one", "two", "idle")), machine_set("cpu", gpus=0)
    tracked = {"metadata": {"annotations": {"argocd.argoproj.io/tracking-id": "infra:x"}}}
    theirs = autoscaler("a", "one", is_gpugens=False), autoscaler("b", "two", is_gpugens=False)

    result = imported(VERSION, one, two, idle, merged(cpu, tracked), *born(one), *born(two), *theirs)

    assert (result.pool["machineSets"], result.pool["expectedNodes"]) == (["one", "two"], 2)
    assert "autoscale" not in result.pool and "ownedInGit" not in result.inventory
    assert "Scaling is left to MachineAutoscaler a and b." in result.notes
    assert "MachineSet idle has GPUs" in result.notes and "cpu" not in result.notes

    result = imported(VERSION, merged(one, tracked), two, *born(one), *born(two))
    assert result.inventory["ownedInGit"] == ["machineSets"] and "components/machineset-two/" in result.notes


def test_import_asks_for_no_selector_where_it_names_the_set(imported):
    gpu = machine_set("gpu")

    result = imported(VERSION, gpu, *born(gpu, labels={"example.com/machine-pool-name": "gpu"}))

    assert result.pool["machineSets"] == ["gpu"]
    assert "`selector`" not in result.notes


def test_import_names_a_set_although_one_of_its_nodes_is_still_starting(imported):
    gpu = machine_set("gpu")
    machine, node = born(gpu, 2)
    starting = merged(node, {"metadata": {"labels": None}, "status": None})

    assert imported(VERSION, gpu, *born(gpu), machine, starting).pool["machineSets"] == ["gpu"]


@pytest.mark.parametrize(
    ("objects", "note"),
    [
        (lambda gpu: [merged(gpu, HIVE), *born(gpu)], "Hive or Cluster API runs its MachineSet"),
        (lambda gpu: [gpu, *born(gpu), *born(gpu, 2, model="T4")], "are not all alike"),
        (lambda gpu: [born(gpu)[1]], "Import with the MachineSets"),
    ],
)
def test_import_lists_the_nodes_of_a_set_that_it_cannot_name(imported, objects, note):
    result = imported(VERSION, *objects(machine_set("gpu")))

    assert all("nodes" in pool for pool in result.pools.values()) and note in result.notes


def test_the_plan_leaves_a_node_that_its_template_has_set_up(gpugen, write, synced):
    write({"lab.yaml": INVENTORY, "dump.json": dump(*synced.values())})

    plan = json.loads(gpugen("plan", "lab.yaml", "--from", "dump.json", "--format", "json").stdout)

    assert [change["summary"] for change in plan["changes"] if "Machines" in change["summary"]] == []


def test_the_plan_against_a_cluster_drains_the_nodes_of_a_set(gpugen, write, synced):
    write({"lab.yaml": INVENTORY.replace("    taints", "    mig: all-1g.10gb\n    taints")})
    write({"dump.json": dump(*synced.values())})

    plan = json.loads(gpugen("plan", "lab.yaml", "--from", "dump.json", "--format", "json").stdout)

    assert plan["refusals"] == []
    assert [change["nodes"] for change in plan["changes"] if change["summary"].startswith("Drain")] == [["gpu-00001"]]


@pytest.mark.parametrize(
    ("pins", "has_machine", "has_managed_fields", "refusals", "is_noted"),
    [
        ({MIG: "all-disabled"}, True, False, ["MachinePinned"], False),
        ({MIG: "all-disabled"}, False, False, [], True),
        ({"team": "a"}, True, False, [], False),
        ({"team": "a"}, False, True, [], False),
    ],
)
def test_the_plan_from_a_dump_finds_a_pin_or_says_what_it_lacks(
    gpugen, write, pins, has_machine, has_managed_fields, refusals, is_noted
):
    machine, node = born(machine_set("gpu", labels=pins), config="all-disabled")
    node["metadata"]["managedFields"] = [{"manager": "kubelet"}] * has_managed_fields
    inventory = "version: 1\npools: {p: {gpu: A100-80GB, gpusPerNode: 1, nodes: [gpu-00001], mig: all-1g.10gb}}"
    write({"lab.yaml": inventory, "dump.json": dump(node, cluster_policy(), *[machine] * has_machine)})

    plan = json.loads(gpugen("plan", "lab.yaml", "--from", "dump.json", "--format", "json").stdout)

    assert [each["reason"] for each in plan["refusals"]] == refusals
    assert any("--show-managed-fields" in note for note in plan["notes"]) == is_noted


def at_zero(provider, name="cold", **template):
    found = machine_set(name, **template)
    found["spec"]["template"]["spec"]["providerSpec"] = {"value": provider}
    return found


@pytest.mark.parametrize(
    ("provider", "gpu", "gpus"),
    [
        ({"instanceType": "g5.12xlarge"}, "A10G", 4),
        ({"vmSize": "Standard_NC48ads_A100_v4"}, "A100-80GB", 2),
        ({"machineType": "g2-standard-8"}, "L4", 1),
        ({"machineType": "n1-standard-8", "gpus": [{"type": "nvidia-tesla-t4", "count": 2}]}, "T4", 2),
        ({"profile": "gx3-24x120x1l40s"}, "L40S", 1),
    ],
)
def test_a_set_at_zero_is_a_pool(imported, provider, gpu, gpus):
    found = at_zero(provider, labels={"team": "a"}, taints=[{"key": "team", "effect": "NoSchedule"}])
    result = imported(VERSION, found, at_zero({"instanceType": "m5.large"}, "workers"))

    keys = {
        "machineSets": ["cold"],
        "labels": {"node-role.kubernetes.io/gpu": "", "team": "a"},
        "taints": ["team:NoSchedule"],
    }
    assert result.pool == {"gpu": gpu, "gpusPerNode": gpus, **keys}


@pytest.mark.parametrize("label", [MIG, "nvidia.com/device-plugin.config"])
def test_a_set_at_zero_whose_config_is_unknown_is_left_out(imported, label):
    result = imported(VERSION, at_zero({"instanceType": "p4d.24xlarge"}, labels={label: "ours"}))

    assert not result.pools
    assert "ours, which was not given" in result.notes
    assert result.notes.count("MachineSet cold") == 1


@pytest.mark.parametrize(
    ("machine_type", "limit", "rule", "says"),
    [
        ("Standard_NC24ads_A100_v4", 16, None, ""),
        ("Standard_NC24ads_A100_v4", 7, "autoscaler-gpu-limit", "limit of 7 GPUs of type burst allows 3 of the 8"),
        ("Standard_NC4as_T4_v3", 16, "wrong-gpu", "starts Standard_NC4as_T4_v3: it has T4, not A100-80GB"),
    ],
)
def test_verify_and_plan_read_the_machine_type_and_the_gpu_limit(verify, gpugen, machine_type, limit, rule, says):
    sets = [at_zero({"vmSize": machine_type}, name) for name in ("gpu", "idle")]
    limited = CLUSTER_AUTOSCALER | {"spec": {"resourceLimits": {"gpus": [{"type": "burst", "min": 0, "max": limit}]}}}
    inventory = INVENTORY.replace("    taints", "    timeSlicing: 2\n    taints")
    found = verify(inventory, nvidia_node("other"), *sets, limited, cluster_policy())
    plan = " ".join(gpugen("plan", "lab.yaml", "--from", "dump.json").stdout.split())

    assert {name for name, _, _ in found} & {"autoscaler-gpu-limit", "wrong-gpu"} == {rule} - {None}
    assert any(says in message for _, _, message in found)
    assert says in plan
    assert ("No sync mends" in plan) == bool(rule)


def test_verify_warns_of_a_node_group_at_zero_whose_taint_keeps_nfd_off(verify):
    inventory = "version: 1\npools: {a: {gpu: T4, gpusPerNode: 1, selector: {k: v}, taints: ['ours:NoSchedule']}}"

    rules = {rule for rule, _, _ in verify(inventory, NFD, cluster_policy(), nvidia_node("other"))}

    assert rules & {"nfd-kept-off", "sync-refused"} == {"nfd-kept-off"}

"""A pool's `driver` in the commands. tests/core/test_drivers.py has its rollout."""

import json

import pytest

from gen.model.hardware.catalog import builtin
from gen.products import PRODUCTS
from tests.harness import tools
from tests.harness.simulators.drivers import OWNER, VERSION, nvidia_driver
from tests.live.manifests import cluster_policy, dump, manifest, nvidia_node
from tests.overlay import documents

OLD, NEW, LABEL = "580.105.08", "595.91.07", "gpugen/driver"
POOLS = """
pools:
  old: {gpu: V100-32GB, gpusPerNode: 1, nodes: [v], %s}
  new: {gpu: H100-80GB, gpusPerNode: 1, nodes: [h], %s}
"""
SWITCHED = cluster_policy(driver={"useNvidiaDriverCRD": True})


def pools(old=None, new=None):
    return POOLS % tuple(f"driver: {version}" if version else "" for version in (old, new))


def objects(workdir):
    return [documents(path.read_text())[0] for path in sorted(workdir.glob("overlays/test/drivers/*"))]


def node(name, model, version, driver=None):
    """A node that is set up for its pool, with one of gpugen's NVIDIADrivers or else the default."""
    labels = {"gpugen/pool": {"v": "old", "h": "new"}[name], VERSION: version, OWNER: "default"}
    if driver:
        labels |= {OWNER: driver["metadata"]["name"], **driver["spec"]["nodeSelector"]}
    return nvidia_node(name, model, config="all-disabled" if name == "h" else None, labels=labels)


@pytest.fixture
def verified(gpugen):
    def verified(*cluster):
        result = gpugen("verify", "inventories/test.yaml", "--from", "-", "--format", "json", input=dump(*cluster))
        return [(each["rule"], each["message"]) for each in json.loads(result.stdout)["findings"]]

    return verified


def test_every_nvidia_model_has_the_architecture_of_its_chip():
    """NVIDIA gives each generation its own ranges of PCI ids."""
    ranges = {
        "Kepler": ["10"],
        "Maxwell": ["13"],
        "Pascal": ["15", "1B"],
        "Volta": ["1D"],
        "Turing": ["1E"],
        "Ampere": ["20", "22", "24", "25"],
        "Hopper": ["230", "232", "233"],
        "Grace-Hopper": ["234"],
        "Ada": ["26", "27", "28"],
        "Blackwell": ["29", "2B", "2C", "2D", "31"],
    }
    for model in (model for model in builtin() if model.vendor == "nvidia"):
        assert all(pci_id.startswith(tuple(ranges[model.architecture])) for pci_id in model.pci_ids), model.name
        assert model.architecture in ranges


@pytest.mark.parametrize(
    ("model", "line"),
    [("V100", "branch 580 or earlier, with proprietary"), ("B200", "branch 570 or later, with open kernel")],
)
def test_gpus_shows_the_branches(gpugen, model, line):
    assert line in gpugen("gpus", model).stdout


@pytest.mark.parametrize("typed", ["550.120", "'550.120'", "580.105.08", "535.54.03"])
def test_a_version_means_what_was_typed(overlay, workdir, typed):
    overlay(pools(typed))
    assert [each["spec"]["version"] for each in objects(workdir)] == [typed.strip("'")]


@pytest.mark.parametrize("typed", ["580", "580.1", "580.105.8", "v580.105.08", "580.105.08-ubuntu22.04"])
def test_a_version_that_can_have_no_image_is_refused(check, typed):
    assert [finding.rule for finding in check(pools(typed))] == ["invalid-driver"]


def test_pools_with_one_version_share_an_object_that_only_gpugen_drains_for(overlay, workdir):
    settings = "{rdma: {enabled: yes}, manager: {env: [{name: A, value: 010}]}}"
    overlay(pools(OLD, OLD) + f"nvidia: {{driver: {settings}}}")
    (driver,) = objects(workdir)
    spec, labels = driver["spec"], json.loads((workdir / "overlays/test/nodes/old.json").read_text())["labels"]
    assert (driver["metadata"]["name"], spec["nodeSelector"]) == (f"gpugen-{labels[LABEL]}", {LABEL: labels[LABEL]})
    assert (spec["repository"], spec["image"], spec["rdma"]) == ("nvcr.io/nvidia", "driver", {"enabled": True})
    assert spec["upgradePolicy"] == {"autoUpgrade": False}
    variables = {each["name"]: each["value"] for each in spec["manager"]["env"]}
    assert variables == {"A": "010", "ENABLE_GPU_POD_EVICTION": "false"}


def test_under_helm_the_values_leave_the_switch_to_the_team(overlay, workdir):
    """To switch the operator to NVIDIADrivers replaces the driver on every node, in a pool or not."""
    overlay(pools(OLD, f"{NEW}, timeSlicing: 2") + "nvidia: {helm: true}")
    (values,) = documents((workdir / "overlays/test/helm/nvidia.yaml").read_text())
    assert ("devicePlugin" in values, "driver" in values, len(objects(workdir))) == (True, False, 2)


def test_no_applier_prunes_or_deletes_it(overlay, workdir):
    overlay(pools(OLD))
    annotations = objects(workdir)[0]["metadata"]["annotations"]
    assert {"Prune=false", "Delete=false"} <= set(annotations["argocd.argoproj.io/sync-options"].split(","))
    assert annotations["kustomize.toolkit.fluxcd.io/prune"] == "disabled"


def test_its_name_is_frozen_and_depends_on_no_taint(overlay, workdir):
    """Another name would drain every node of the pool."""
    settings = "{repository: mirror.example.com/nvidia, tolerations: [{key: a, operator: Exists}]}"
    overlay(pools(f"{OLD}, taints: ['a:NoSchedule']") + f"nvidia: {{driver: {settings}}}")
    assert objects(workdir)[0]["metadata"]["name"] == "gpugen-2f939b5788"


def test_a_version_among_the_shared_settings_is_sent_to_the_pools(check):
    (finding,) = check(f"pools: {{}}\nnvidia: {{driver: {{version: {OLD}}}}}")
    assert (finding.rule, finding.help) == ("invalid-driver", "write it as each pool's `driver`")


def test_every_shared_setting_is_a_field_of_the_real_crd():
    def unknown(ours, theirs, path=""):
        ours, theirs = ours.get("items", ours), theirs.get("items", theirs)
        if ours["type"] != theirs.get("type"):
            yield path
        for key, inner in ours.get("properties", {}).items():
            yield from unknown(inner, theirs["properties"].get(key, {}), f"{path}.{key}")

    path = tools.find_upstream("crds/nvidia.com_nvidiadrivers.yaml") or pytest.skip("the real CRD is not at hand")
    crd = documents(path.read_text())[0]["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    assert list(unknown(PRODUCTS["nvidia"].schema["properties"]["driver"], crd["properties"]["spec"])) == []


def test_show_gives_the_versions(inventory, gpugen):
    inventory(pools(OLD))
    shown = json.loads(gpugen("show", "--format", "json").stdout)["clusters"][0]["pools"]
    assert [pool["driver"] for pool in shown] == [None, OLD]
    assert OLD in gpugen("show").stdout
    assert OLD in gpugen("show", "--format", "html").stdout


@pytest.mark.parametrize(
    ("before", "after", "summaries"),
    [
        (pools(OLD, OLD), pools(OLD, NEW), [f"Drain pool new: driver {OLD} -> {NEW}"]),
        (pools(), pools(OLD), [f"Drain pool old: the operator's driver -> driver {OLD}"]),
        (pools(OLD), pools(), [f"Drain pool old: driver {OLD} -> the operator's driver"]),
        (
            pools(OLD, OLD),
            pools(OLD, f"{NEW}, mig: all-1g.10gb"),
            [f"Drain pool new: driver {OLD} -> {NEW}; whole GPUs -> all-1g.10gb"],
        ),
        (
            pools(OLD),
            pools(OLD) + "nvidia: {driver: {rdma: {enabled: true}}}",
            [
                f"Drain pool old: driver {OLD}, reinstalled from another NVIDIADriver",
                "Set nvidia.driver.rdma.enabled to true",
            ],
        ),
    ],
)
def test_a_plan_drains_that_pool_alone(inventory, write, gpugen, before, after, summaries):
    write({"base/test.yaml": before + "\nversion: 1\n"})
    inventory(after)
    changes = json.loads(gpugen("plan", "--base", "./base", "--format", "json").stdout)["changes"]
    assert [change["summary"].removesuffix(" (1 node in 1 batch)") for change in changes] == summaries


def test_without_the_agent_the_label_is_printed_with_its_drain(overlay, write, workdir, gpugen):
    text = "agent: false\npools: {a: {gpu: V100-32GB, gpusPerNode: 1, selector: {group: a}, driver: %s}}"
    write({"base/test.yaml": text % "535.54.03" + "\nversion: 1\n"})
    overlay(text % OLD)
    label = f"{LABEL}={objects(workdir)[0]['spec']['nodeSelector'][LABEL]}"
    drain = json.loads(gpugen("plan", "--base", "./base", "--format", "json").stdout)["changes"][0]
    steps = " ".join(drain["details"])
    assert drain["summary"].startswith(f"Drain pool a: driver 535.54.03 -> {OLD}")
    assert steps.index("Empty each node before you label it") < steps.index(label) < steps.index(f"{VERSION}={OLD}")
    assert label in gpugen("show").stdout


def test_without_the_agent_the_way_back_is_printed_and_checked(inventory, write, gpugen, overlay, workdir, verified):
    text = "agent: false\npools: {old: {gpu: V100-32GB, gpusPerNode: 1, selector: {kubernetes.io/hostname: v}, %s}}"
    write({"base/test.yaml": text % f"driver: {OLD}" + "\nversion: 1\n"})
    overlay(text % f"driver: {OLD}")
    (own,) = objects(workdir)
    inventory(text % "")
    drain = json.loads(gpugen("plan", "--base", "./base", "--format", "json").stdout)["changes"][0]
    assert f"On the empty node, remove {LABEL}" in " ".join(drain["details"])
    found = verified(node("v", "V100-32GB", OLD, own), SWITCHED, nvidia_driver(version=NEW), own)
    assert "cannot run V100-32GB" in dict(found)["driver-refused"]


def test_a_live_plan_names_the_pods_in_the_way(inventory, gpugen):
    inventory(pools(new=NEW))
    spec = {"nodeName": "h", "containers": [{"resources": {"limits": {"nvidia.com/gpu": "1"}}}]}
    pod = manifest("v1", "Pod", "training", "lab", spec=spec)
    pod["metadata"] |= {"uid": "u", "creationTimestamp": "2026-01-01T00:00:00Z"}
    cluster = dump(node("v", "V100-32GB", OLD), node("h", "H100-80GB", OLD), SWITCHED, nvidia_driver(), pod)
    text = gpugen("plan", "inventories/test.yaml", "--from", "-", input=cluster).stdout
    assert f"Drain pool new: driver {OLD} -> {NEW}" in text
    assert "lab: pod training" in text
    assert "pool old" not in text


def test_a_revert_names_the_version_that_never_loaded(overlay, inventory, workdir, gpugen):
    overlay(pools(new="595.91.70"))
    failed = node("h", "H100-80GB", NEW, *objects(workdir))
    inventory(pools(new=NEW))
    cluster = dump(node("v", "V100-32GB", OLD), failed, SWITCHED, nvidia_driver(), *objects(workdir))
    assert f"driver 595.91.70 -> {NEW}" in gpugen("plan", "inventories/test.yaml", "--from", "-", input=cluster).stdout


def test_without_the_key_a_driver_that_cannot_run_a_pool_is_named(inventory, gpugen, verified):
    inventory(pools())
    cluster = node("v", "V100-32GB", OLD), node("h", "H100-80GB", NEW), cluster_policy(driver={"version": NEW})
    problem = f"the ClusterPolicy installs driver {NEW}, which cannot run V100-32GB"
    assert verified(*cluster) == [("wrong-driver", f"v: {problem}")]
    plan = gpugen("plan", "inventories/test.yaml", "--from", "-", "--format", "json", input=dump(*cluster))
    assert problem in plan.stdout


def test_verify_gives_the_agents_refusal(inventory, verified):
    inventory(pools(OLD))
    found = dict(verified(node("v", "V100-32GB", OLD), node("h", "H100-80GB", OLD), cluster_policy()))
    assert "does not use NVIDIADrivers" in found["driver-refused"]
    assert f"drained for driver {OLD}" in found["driver-drift"]


def test_verify_names_only_the_objects_that_nothing_uses(overlay, inventory, workdir, verified):
    overlay(pools(OLD, NEW))
    old, new = objects(workdir)
    inventory("pools: {}")
    cluster = [node("v", "V100-32GB", OLD, old), SWITCHED, nvidia_driver(), old, new]

    def unused(*more):
        return [message for rule, message in verified(*cluster, *more) if rule in ("unused-driver", "leftover-object")]

    assert unused() == [f"no pool or node uses NVIDIADriver {new['metadata']['name']}, of version {NEW}"]
    template = {"template": {"spec": {"metadata": {"labels": new["spec"]["nodeSelector"]}}}}
    assert (
        unused(manifest("machine.openshift.io/v1beta1", "MachineSet", "s", "openshift-machine-api", spec=template))
        == []
    )


def test_import_notes_the_operators_version_and_keeps_gpugens(overlay, workdir, gpugen, verified):
    overlay(pools(OLD) + "nvidia: {driver: {rdma: {enabled: true}, env: [{name: A, value: '010'}], secretEnv: ''}}")
    (old,) = objects(workdir)
    cluster = node("v", "V100-32GB", OLD, old), node("h", "H100-80GB", NEW), SWITCHED, nvidia_driver(version=NEW), old
    result = gpugen("import", "-", input=dump(*cluster))
    assert f"pool new: It runs driver {NEW}, which gpugen leaves alone" in " ".join(result.stderr.split())
    assert [pool.get("driver") for pool in documents(result.stdout)[0]["pools"].values()] == [None, OLD]
    (workdir / "inventories/test.yaml").write_text(result.stdout)
    assert verified(*cluster) == []


@pytest.mark.parametrize(
    ("settings", "reported", "is_known"),
    [("", OLD, True), ("nvidia: {driver: {rdma: {enabled: true}}}", OLD, False), ("", "535.54.03", False)],
)
def test_import_guesses_no_driver_whose_object_the_dump_lacks(overlay, workdir, gpugen, settings, reported, is_known):
    overlay(pools(OLD) + settings)
    result = gpugen("import", "-", input=dump(node("v", "V100-32GB", reported, *objects(workdir)), SWITCHED))
    if is_known:
        assert documents(result.stdout)[0]["pools"]["old"]["driver"] == OLD
    else:
        assert (result.exit_code, result.stdout) == (1, "")
        assert "kubectl get nvidiadrivers" in " ".join(result.stderr.split())

"""The values for each vendor's chart."""

import json

import pytest

from tests.overlay import documents

GPU = {"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"}
OWN = {"key": "team", "operator": "Equal", "value": "007: {a}"}
NEW = {"key": "new", "operator": "Exists", "effect": "NoSchedule"}
PLUGIN = "nvidia: {helm: {chart: nvidia-device-plugin}}"
RESTART = "\nrollout: {allowDriverRestart: true}"


def pool(keys="", gpu="A100-80GB"):
    return f"pools: {{a: {{gpu: {gpu}, gpusPerNode: 8, nodes: [n], {keys}}}}}\n"


def values(rendered, vendor="nvidia"):
    [found] = documents(rendered.text(f"helm/{vendor}.yaml"))
    return found


def test_the_operators_values_have_each_field_of_its_patch(overlay):
    rendered = overlay(
        pool("mig: {1g.10gb: 3}, timeSlicing: 2")
        + "nvidia: {helm: true, migStrategy: mixed}\nmonitoring: {metrics: [DCGM_FI_PROF_DRAM_ACTIVE]}"
    )

    metrics = rendered.object("dcgm-metrics.yaml", "ConfigMap")["metadata"]
    assert values(rendered) == {
        "mig": {"strategy": "mixed"},
        "migManager": {"config": {"name": "gpugen-mig-config", "create": False, "default": ""}},
        "devicePlugin": {"config": {"name": "gpugen-sharing-config", "create": False}},
        "dcgmExporter": {"config": {"name": metrics["name"], "create": False}},
    }
    assert metrics["namespace"] == "gpu-operator"
    assert rendered.json("patches/clusterpolicy.json")["object"]["name"] == "cluster-policy"


def test_with_nothing_to_set_the_file_is_there_and_sets_nothing(overlay):
    assert values(overlay(pool("taints: [nvidia.com/gpu=a:NoSchedule]") + "nvidia: {helm: true}")) == {}
    assert "helm" not in overlay(pool() + "nvidia: {helm: false}")


@pytest.mark.parametrize(
    ("own", "taints", "listed"),
    [
        pytest.param([], "new:NoSchedule", [GPU, NEW], id="the chart's default"),
        pytest.param([OWN], "new:NoSchedule", [GPU, OWN, NEW], id="the team's own too"),
        pytest.param([NEW, OWN, GPU], "new=a:NoSchedule", [NEW, OWN, GPU], id="in the team's order"),
        pytest.param([NEW, GPU], "", [NEW, GPU], id="the same after the taint has gone"),
        pytest.param([{"operator": "Exists"}], "new:NoSchedule", [{"operator": "Exists"}], id="one that covers all"),
        pytest.param([OWN], "", None, id="left to the team's values"),
    ],
)
def test_a_list_of_tolerations_repeats_what_it_replaces(overlay, own, taints, listed):
    rendered = overlay(pool(f"taints: [{taints}]") + f"nvidia: {{helm: {{tolerations: {json.dumps(own)}}}}}" + RESTART)

    assert values(rendered).get("daemonsets", {}).get("tolerations") == listed


def test_a_list_that_has_replaced_the_default_is_repeated_as_it_is(overlay, findings):
    helm = json.dumps({"tolerations": [NEW], "defaultTolerations": False})
    rendered = overlay(pool("taints: [new:NoSchedule]") + f"nvidia: {{helm: {helm}}}")

    assert (values(rendered)["daemonsets"]["tolerations"], findings("inventories")) == ([NEW], [])


def test_discovery_tolerates_the_taints_as_well_as_what_it_did(overlay, findings):
    helm = json.dumps({"tolerations": [GPU, NEW], "nfdTolerations": [OWN]})
    rendered = overlay(pool("taints: [new:NoSchedule]") + f"nvidia: {{helm: {helm}}}")

    master, control_plane, *others = values(rendered)["node-feature-discovery"]["worker"]["tolerations"]
    assert (master["key"], control_plane["key"]) == tuple(
        f"node-role.kubernetes.io/{role}" for role in ("master", "control-plane")
    )
    assert (others, findings("inventories")) == ([GPU, OWN, NEW], [])


def test_the_bare_plugins_values(overlay):
    rendered = overlay(pool("mps: 2, taints: [new:NoSchedule]") + PLUGIN)

    found = values(rendered)
    assert found.pop("nfd")["worker"]["tolerations"][-1] == NEW
    assert found == {
        "config": {"name": "gpugen-sharing-config", "map": None, "fallbackStrategies": ["empty"]},
        "gfd": {"enabled": True},
        "tolerations": [{"key": "CriticalAddonsOnly", "operator": "Exists"}, GPU, NEW],
    }
    role = rendered.object("nvidia-plugin.yaml", "Role")
    assert role["metadata"]["namespace"] == "nvidia-device-plugin"
    assert [(rule["resources"], rule["verbs"]) for rule in role["rules"]] == [(["daemonsets"], ["get"])]


def test_amds_values_make_the_upgrade_reach_the_device_config(overlay):
    rendered = overlay(pool("partition: CPX/NPS4, taints: [new:NoSchedule]", "MI300X") + "amd: {helm: true}" + RESTART)

    found = values(rendered, "amd")
    assert found["crds"] == {"defaultCR": {"upgrade": True}}
    spec = found["deviceConfig"]["spec"]
    assert spec["configManager"] == {
        "enable": True,
        "config": {"name": "gpugen-dcm-config"},
        "configManagerTolerations": [NEW],
    }
    assert spec["driver"] == {"tolerations": [NEW]}
    assert "configManager.image" not in rendered.text("patches/deviceconfig.json")  # the values never bring it
    nfd = found["node-feature-discovery"]["worker"]["tolerations"]
    assert [each["key"] for each in nfd] == ["amd-dcm", "amd-gpu-unhealthy", "new"]


@pytest.mark.parametrize(("own", "driver"), [([], None), ([NEW], {"tolerations": [NEW]})])
def test_amds_driver_keeps_its_list_beside_that_of_the_other_operands(overlay, own, driver):
    helm = json.dumps({"tolerations": own, "operandTolerations": [OWN]})

    spec = values(overlay(pool(gpu="MI300X") + f"amd: {{helm: {helm}}}"), "amd")["deviceConfig"]["spec"]

    assert spec.get("driver") == driver
    assert spec["devicePlugin"] == {"devicePluginTolerations": [OWN], "nodeLabellerTolerations": [OWN]}


@pytest.mark.parametrize("keys", ["", "timeSlicing: 2, taints: [new:NoSchedule]"])
def test_a_helm_release_gets_the_same_values_in_a_config_map(overlay, keys):
    helm = json.dumps({"valuesNamespace": "flux-system", "tolerations": [OWN]})
    rendered = overlay(pool(keys) + f"nvidia: {{helm: {helm}}}" + RESTART)

    config_map = rendered.build()["ConfigMap", "gpugen-nvidia-values"]
    assert documents(config_map["data"]["values.yaml"]) == [values(rendered)]
    assert config_map["metadata"]["namespace"] == "flux-system"
    assert config_map["metadata"]["labels"] == {"reconcile.fluxcd.io/watch": "Enabled"}


def test_without_the_agent_the_values_name_a_file_that_is_rendered_in_full(overlay):
    pools = "pools: {a: {gpu: T4, gpusPerNode: 1, selector: {k: v}, timeSlicing: 2}}\n"
    rendered = overlay(pools + PLUGIN + "\nagent: false")

    built = rendered.build()
    assert list(built) == [("ConfigMap", values(rendered)["config"]["name"])]
    assert any("timeSlicing" in entry for entry in built["ConfigMap", "gpugen-sharing-config"]["data"].values())


def test_an_earlier_layout_keeps_the_file_in_the_values(overlay):
    rendered = overlay(pool("earlierLayouts: [{mps: 2}]") + "nvidia: {helm: true}")

    assert values(rendered)["devicePlugin"]["config"]["name"] == "gpugen-sharing-config"


def test_the_bare_plugins_discovery_stays_on_while_nodes_may_still_run_mps(overlay):
    pools = "pools: {a: {gpu: L4, gpusPerNode: 1, nodes: [n], earlierLayouts: [{mps: 2}]}}\n"

    rendered = overlay(pools + PLUGIN)

    assert values(rendered)["gfd"] == {"enabled": True}

import pytest


def test_a_partition_has_a_profile_and_so_has_the_way_back(overlay, snapshot):
    rendered = overlay("""
        pools:
          a:
            gpu: MI300X
            gpusPerNode: 8
            nodes: [n1]
            partition: [{count: 2, mode: CPX/NPS1}, {count: 6, mode: SPX/NPS1}]
        amd: {resourceNaming: mixed}
    """)
    label = rendered.json("nodes/a.json")["labels"]["dcm.amd.com/gpu-config-profile"]
    profiles = rendered.json("configs/dcm.json")["gpu-config-profiles"]
    assert {name: [tuple(run.values()) for run in each["profiles"]] for name, each in profiles.items()} == {
        label: [("CPX", "NPS1", 2), ("SPX", "NPS1", 6)],
        "spx-nps1-8": [("SPX", "NPS1", 8)],
    }
    assert rendered.text("patches/deviceconfig.json") == snapshot


def test_whole_gpus_do_not_need_device_config_manager(overlay):
    rendered = overlay("pools: {a: {gpu: MI300X, gpusPerNode: 8, nodes: [n1]}}")
    assert rendered.json("nodes/a.json")["labels"] == {"gpugen/pool": "a"}
    assert "patches/deviceconfig.json" not in rendered


def test_every_component_tolerates_a_pools_taint(overlay):
    rendered = overlay("pools: {a: {gpu: MI210, gpusPerNode: 8, nodes: [n1], taints: [k:NoSchedule]}}")
    tolerations = [{"key": "k", "operator": "Exists", "effect": "NoSchedule"}]
    assert rendered.spec("patches/deviceconfig.json") == {
        "configManager": {"configManagerTolerations": tolerations},
        "devicePlugin": {"devicePluginTolerations": tolerations, "nodeLabellerTolerations": tolerations},
        "driver": {"tolerations": tolerations},
        "metricsExporter": {"tolerations": tolerations},
        "testRunner": {"tolerations": tolerations},
    }


@pytest.mark.parametrize(("owned", "verbs"), [("[]", ["get", "patch"]), ("[deviceConfig]", ["get"])])
def test_the_agent_cannot_write_a_device_config_that_is_in_git(overlay, owned, verbs):
    rendered = overlay(f"pools: {{}}\namd: {{resourceNaming: mixed}}\nownedInGit: {owned}")
    assert [rule["verbs"] for rule in rendered.object("amd.yaml", "Role")["rules"]] == [verbs]

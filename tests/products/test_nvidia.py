import pytest

from gen.model.hardware import catalog


def on_each_gpu(entries, pci_id, gpus):
    """The entries of a mig-parted config that match each GPU of a node."""
    matching = [entry for entry in entries if f"0x{pci_id}10DE" in entry.get("device-filter", [f"0x{pci_id}10DE"])]
    return [
        [entry.get("mig-devices") for entry in matching if entry["devices"] == "all" or index in entry["devices"]]
        for index in range(gpus)
    ]


def test_a_per_gpu_layout_covers_every_index_once(overlay):
    rendered = overlay("""
        pools:
          a:
            gpu: H100-80GB
            gpusPerNode: 5
            nodes: [n1]
            mig:
              - {devices: [3, 0], slices: {3g.40gb: 2, 1g.10gb: 0}}
              - {devices: [1], slices: {1g.10gb+me: 1}}
              - {devices: [4], slices: {}}
        nvidia: {migStrategy: mixed}
    """)
    name = rendered.json("nodes/a.json")["labels"]["nvidia.com/mig.config"]
    entries = rendered.json("configs/mig.json")["mig-configs"][name]
    halves = [{"3g.40gb": 2}]
    assert on_each_gpu(entries, "2330", 5) == [halves, [{"1g.10gb+me": 1}], [None], halves, [None]]
    assert all(entry["mig-enabled"] == ("mig-devices" in entry) for entry in entries)


def test_every_stock_name_means_one_thing_on_every_model(overlay):
    models = [model for model in catalog.builtin() if model.mig and model.name != "GB200-189GB"]
    pools = ", ".join(f"{model.name}: {{gpu: {model.name}, gpusPerNode: 2, nodes: []}}" for model in models)
    configs = overlay(f"pools: {{{pools}}}").json("configs/mig.json")["mig-configs"]
    for model in models:
        for pci_id in model.pci_ids:
            assert on_each_gpu(configs["all-disabled"], pci_id, 2) == [[None]] * 2
            for name, mix in model.mig.stock.items():
                assert on_each_gpu(configs[name], pci_id, 2) == [[mix.slices]] * 2, (model.name, name)


def test_of_two_models_with_one_pci_id_the_one_that_uses_a_name_defines_it(overlay):
    configs = overlay("""
        pools:
          a: {gpu: GB200, gpusPerNode: 1, nodes: [n1]}
          b: {gpu: GB200-189GB, gpusPerNode: 1, nodes: [n2], mig: all-balanced}
        nvidia: {migStrategy: mixed}
    """).json("configs/mig.json")["mig-configs"]
    assert on_each_gpu(configs["all-balanced"], "2941", 1) == [[{"1g.24gb": 2, "2g.47gb": 1, "3g.95gb": 1}]]


def test_stock_layouts_leave_the_cluster_policy_alone(overlay):
    rendered = overlay("""
        pools: {a: {gpu: H200, gpusPerNode: 8, nodes: [n1], mig: all-1g.35gb, taints: [nvidia.com/gpu:NoSchedule]}}
    """)
    assert "patches/clusterpolicy.json" not in rendered


@pytest.mark.parametrize("pool", ["gpu: H200, mig: {1g.35gb: 3}", "gpu: H200-NVL, mig: all-1g.35gb"])
def test_a_file_of_our_own_never_tears_down_unlabelled_nodes(overlay, pool):
    rendered = overlay(f"pools: {{a: {{gpusPerNode: 8, nodes: [n1], {pool}}}}}")
    assert rendered.spec("patches/clusterpolicy.json") == {
        "migManager": {"config": {"name": "gpugen-mig-config", "default": ""}}
    }
    config_map = rendered.object("nvidia.yaml", "ConfigMap")
    assert "data" not in config_map
    assert "Prune=false" in config_map["metadata"]["annotations"]["argocd.argoproj.io/sync-options"]
    assert config_map["metadata"]["annotations"]["kustomize.toolkit.fluxcd.io/ssa"] == "IfNotPresent"


def test_operands_tolerate_their_pools_taints_and_keep_their_default(overlay):
    rendered = overlay("""
        pools:
          a: {gpu: T4, gpusPerNode: 1, nodes: [], taints: [team=a:NoSchedule, soft:PreferNoSchedule]}
          b: {gpu: T4, gpusPerNode: 1, nodes: [], taints: [team=b:NoSchedule]}
          c: {gpu: MI210, gpusPerNode: 1, nodes: [], taints: [amd:NoSchedule]}
    """)
    assert rendered.spec("patches/clusterpolicy.json")["daemonsets"]["tolerations"] == [
        {"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"},
        {"key": "team", "operator": "Exists", "effect": "NoSchedule"},
    ]


@pytest.mark.parametrize(("method", "fails"), [("timeSlicing", False), ("mps", True)])
def test_a_sharing_config(overlay, method, fails):
    rendered = overlay(f"pools: {{a: {{gpu: L4, gpusPerNode: 1, nodes: [n1], {method}: 4}}}}")
    name = rendered.json("nodes/a.json")["labels"]["nvidia.com/device-plugin.config"]
    settings = {
        "renameByDefault": False,
        "failRequestsGreaterThanOne": fails,
        "resources": [{"name": "nvidia.com/gpu", "replicas": 4}],
    }
    assert rendered.json("configs/sharing.json") == {name: {"version": "v1", "sharing": {method: settings}}}
    assert rendered.spec("patches/clusterpolicy.json") == {
        "devicePlugin": {"config": {"name": "gpugen-sharing-config"}}
    }

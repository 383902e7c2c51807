"""Files that the vendors and their users have published."""

import json

import pytest

from gen.core.kube.documents import Ref
from gen.model.hardware import catalog
from gen.observe import configs, dump
from gen.products import PRODUCTS
from tests.harness.tools import upstream
from tests.live.manifests import amd_node, config_map, node, nvidia_node, time_slicing


def config_map_in(path):
    ref = Ref.config_map("", "")
    return dump.load([path], PRODUCTS).read([ref])[ref][0]


def wrapped(name, key):
    return config_map("sample", {key: upstream(name).read_text()})


def test_a_node_that_another_controller_partitioned(imported):
    result = imported(upstream("field/node-a100-40gb-mixed.yaml"))

    assert (result.pool["gpu"], result.pool["gpusPerNode"]) == ("A100-40GB", 1)
    assert result.pool["mig"] == {"1g.5gb": 3, "2g.10gb": 1}
    assert result.inventory["nvidia"]["migStrategy"] == "mixed"
    assert "gpu-node-1:" not in result.notes


@pytest.mark.parametrize(
    ("sample", "mig", "strategy"),
    [("mig-node-labels.json", None, "single"), ("mig-mixed-node-labels.json", "all-balanced", "mixed")],
)
def test_nvidias_own_labels(imported, sample, mig, strategy):
    result = imported(node("a", json.loads(upstream(f"nvidia/gfd/{sample}").read_text())))

    assert result.pool == {"gpu": "H100-80GB", "gpusPerNode": 1, "nodes": ["a"]} | ({"mig": mig} if mig else {})
    assert result.inventory["nvidia"]["migStrategy"] == strategy


@pytest.mark.parametrize("sample", ["field/clusterpolicy-openshift.yaml", "nvidia/clusterpolicy-sample.json"])
def test_cluster_policies_with_empty_references(imported, sample):
    result = imported(upstream(sample), nvidia_node("a", labels={"nvidia.com/mig.strategy": None}))

    assert result.inventory["nvidia"] == {"migStrategy": "single"}
    assert "ConfigMap" not in result.notes


def test_a_layout_for_five_gpus(imported):
    name = "custom-h100-5gpu-llm2full-embed1full"
    third, fifth = {"1g.10gb": 4, "3g.40gb": 1}, {"1g.20gb": 2, "3g.40gb": 1}
    host = nvidia_node("a", "H100-80GB", [None, None, third, None, fifth], strategy="mixed", config=name)
    result = imported(upstream("field/mig-parted-h100-five-gpus.yaml"), host)

    assert result.pool["mig"] == [{"devices": [2], "slices": third}, {"devices": [4], "slices": fifth}]
    assert (result.pool["gpusPerNode"], result.pool["configAliases"]) == (5, [name])


def test_mig_parteds_example(imported):
    mixes = [{"1g.5gb": 7}, {"2g.10gb": 3}, {"3g.20gb": 2}, {"1g.5gb": 2, "2g.10gb": 1, "3g.20gb": 1}]
    host = nvidia_node("a", "A100-40GB", [None] * 4 + mixes, strategy="mixed", config="custom-config")
    result = imported(wrapped("nvidia/mig-parted-example-config.yaml", "config.yaml"), host)

    assert result.pool["mig"] == [{"devices": [index], "slices": mix} for index, mix in enumerate(mixes, 4)]


def test_the_default_mig_file_agrees_with_the_catalogue(imported):
    sample = upstream("nvidia/default-mig-parted-config.yaml")
    found = configs.mig_configs(config_map_in(sample))

    for model in (model for model in catalog.builtin() if model.mig):
        for name in model.mig.stock.keys() & found.keys() - model.stock_gaps:
            assert found[name].mixes(model, 1) == {0: model.mig.stock[name]}, (model.name, name)
    assert "namespace" not in imported(sample, nvidia_node("a")).inventory["nvidia"]  # a placeholder there


def test_time_slicing(imported):
    host = nvidia_node("a", sharing=time_slicing(4), labels={"nvidia.com/device-plugin.config": "time-sliced"})
    result = imported(upstream("field/time-slicing-four-replicas.yaml"), host)

    assert (result.pool["timeSlicing"], result.pool["configAliases"]) == (4, ["time-sliced"])
    assert "unknown" not in result.notes


@pytest.mark.parametrize(
    ("sample", "fields", "custom"),
    [
        ("nvidia/dcp-metrics-included.csv", 26, 0),
        ("nvidia/default-counters.csv", 26, 0),
        ("nvidia/console-plugin-required-metrics.csv", 11, 3),
        ("field/dcgm-metrics-commented.csv", 25, 0),
    ],
)
def test_metrics_files(imported, workdir, sample, fields, custom):
    (workdir / "metrics.json").write_text(json.dumps(wrapped(sample, "dcgm-metrics.csv")))
    result = imported(workdir / "metrics.json", nvidia_node("a"))

    assert len(configs.metrics(config_map_in(workdir / "metrics.json"))) == fields
    assert len(result.inventory.get("monitoring", {}).get("metrics", ())) == custom


@pytest.mark.parametrize(
    ("sample", "profile", "modes"),
    [
        ("field/amd-partition-profiles.yaml", "cpx", "CCCCCCCC/NPS4"),
        ("amd/dcm-configmap.yaml", "default", "CCSSSSSS/NPS1"),
        ("amd/dcm-configmap.yaml", "profile-1", "SSCCSCCC/NPS1"),
        ("amd/dcm-configmap.yaml", "heterogenous", "DDCSCCQQ/NPS1"),
        ("amd/dcm-configmap.yaml", "nps2", "DDDDDDDD/NPS2"),
        ("amd/dcm-operator-default-config.json", "cpx_nps4_all", "CCCC/NPS4"),
        ("amd/dcm-operator-default-config.json", "heterogeneous_example", "CCSSSSSS/NPS1"),
    ],
)
def test_partition_profiles(imported, sample, profile, modes):
    letters, memory = modes.split("/")
    expected = [f"{letter}PX/{memory}" for letter in letters]
    file = wrapped(sample, "config.json") if sample.endswith(".json") else upstream(sample)
    pool = imported(file, amd_node("a", expected, naming="mixed", profile=profile)).pool

    runs = pool["partition"] if len(set(letters)) > 1 else [{"count": pool["gpusPerNode"], "mode": pool["partition"]}]
    assert [run["mode"] for run in runs for _ in range(run["count"])] == expected
    assert pool["configAliases"] == [profile]


def test_profiles_that_are_invalid_on_purpose_are_refused():
    profiles = configs.dcm_profiles(config_map_in(upstream("amd/dcm-configmap.yaml")))

    refused = {name for name, profile in profiles.items() if profile.modes(8) is None}
    # A missing count stands for the GPUs that are left, as in the operator's own default file.
    assert refused == {name for name in profiles if "inval" in name} - {"invalidmissingfields"}


def test_a_device_config_with_its_config_map(imported):
    files = upstream("amd/deviceconfig-configmanager.yaml"), upstream("field/amd-partition-profiles.yaml")
    result = imported(*files, amd_node("a", ["CPX/NPS4"] * 8, profile="cpx"), amd_node("b", profile="spx"))

    assert result.inventory["amd"] == {"namespace": "kube-amd-gpu", "deviceConfig": "test-deviceconfig"}
    assert [pool["configAliases"] for pool in result.pools.values()] == [["spx"], ["cpx"]]


@pytest.mark.parametrize("sample", ["list-mi300x-cpx", "static-partition-mi300x-cpx-nps4"])
@pytest.mark.parametrize("partition", ["CPX/NPS4", "CPX/NPS1"])
def test_red_hats_shortened_amd_smi_output(verify, sample, partition):
    inventory = f"{{version: 1, pools: {{p: {{gpu: MI300X, gpusPerNode: 8, nodes: [a], partition: {partition}}}}}}}"
    found = verify(inventory, options=["--amd-smi", f"a={upstream(f'amd/amd-smi-{sample}-truncated.txt')}"])

    is_wrong = "static" in sample and partition == "CPX/NPS1"
    assert {rule for rule, _, _ in found} == {"truncated-output", *["partition-drift"] * is_wrong}

import pytest

from tests.live.manifests import amd_node, dcm_file, device_config, node

CPX = ["CPX/NPS4"] * 8
TWO_MODES = ["SPX/NPS1"] * 5 + ["CPX/NPS1"] * 3
DRAIN = "will drain it"


@pytest.mark.parametrize(
    "objects",
    [
        [amd_node("a", CPX, mode_label=True)],
        [amd_node("a", CPX, naming="mixed")],
        [amd_node("a", CPX, profile="cpx-nps4-8")],
        [amd_node("a", CPX, profile="cpx"), dcm_file({"cpx": [("CPX/NPS4", 8)]})],
    ],
    ids=["mode label", "resource name", "gpugen's own name", "profile"],
)
def test_logical_devices_become_gpus(imported, objects):
    result = imported(*objects)

    assert (result.pool["gpu"], result.pool["gpusPerNode"], result.pool["partition"]) == ("MI300X", 8, "CPX/NPS4")
    assert DRAIN not in result.notes


def test_63_devices_are_still_8_gpus(imported):
    result = imported(amd_node("a", CPX, mode_label=True, resources={"amd.com/gpu": 63}))

    assert result.pool["gpusPerNode"] == 8
    assert "It offers 63 of 64 amd.com/gpu" in result.notes


def test_memory_per_device_gives_the_compute_mode_but_not_the_memory_mode(imported):
    result = imported(amd_node("a", ["CPX/NPS1"] * 4, profile="small"))

    assert (result.pool["gpusPerNode"], result.pool.get("configAliases")) == (4, None)
    assert "The mode is CPX/NPS1 or CPX/NPS4" in result.notes
    assert DRAIN in result.notes


def test_only_the_profile_tells_the_order_of_modes(imported):
    mixed = amd_node("a", TWO_MODES, naming="mixed", profile="both")
    known, guessed = imported(mixed, dcm_file({"both": [("SPX/NPS1", 5), ("CPX/NPS1", 3)]})), imported(mixed)

    assert known.pool["partition"] == [{"count": 5, "mode": "SPX/NPS1"}, {"count": 3, "mode": "CPX/NPS1"}]
    assert (known.pool["configAliases"], known.inventory["amd"]["resourceNaming"]) == (["both"], "mixed")
    assert "configAliases" not in guessed.pool
    assert "which GPU is in which mode is a guess" in guessed.notes


def test_a_success_left_over_from_another_profile_is_not_believed(imported):
    result = imported(amd_node("a", profile="cpx"), dcm_file({"cpx": [("CPX/NPS4", 8)]}))

    assert result.pool == {"gpu": "MI300X", "gpusPerNode": 8, "nodes": ["a"]}
    assert "Profile cpx has not taken effect" in result.notes


def test_a_virtual_function_is_known_by_its_device_id(imported):
    result = imported(node("vm", {"amd.com/gpu.device-id": "74b5"}, {"amd.com/gpu": 2}))

    assert result.pool == {"gpu": "MI300X-VF", "gpusPerNode": 2, "nodes": ["vm"]}


def test_an_unknown_device_id_gets_a_catalogue_entry(imported):
    result = imported(node("a", {"beta.amd.com/gpu.device-id": "7448", "amd.com/gpu.vram": "48G"}, {"amd.com/gpu": 1}))

    assert result.inventory["catalog"] == {"AMD-7448": {"vendor": "amd", "memoryGB": 48, "pciIds": ["7448"]}}


def test_a_pair_that_the_catalogue_lacks_is_added_to_it(imported):
    result = imported(amd_node("a", ["QPX/NPS2"] * 8, mode_label=True))

    assert result.inventory["catalog"]["MI300X"]["partitions"][-1] == result.pool["partition"] == "QPX/NPS2"


@pytest.mark.parametrize(
    ("odd", "reason"),
    [
        (amd_node("odd", TWO_MODES), "offers no AMD GPUs"),
        (amd_node("odd", labels={"amd.com/gpu.compute-memory-partition": "tpx_nps1"}), "cannot keep it in TPX/NPS1"),
        (amd_node("odd", labels={"site": "b"}), "belongs to DeviceConfig other"),
    ],
)
def test_a_node_that_no_pool_could_describe_is_left_out_with_the_reason(imported, odd, reason):
    configs = device_config(selector={"site": "a"}), device_config("other", selector={"site": "b"})
    result = imported(*(amd_node(name, labels={"site": "a"}) for name in ("a", "b")), odd, *configs)

    assert result.pool["nodes"] == ["a", "b"]
    assert reason in result.notes


COUNTED = {"beta.amd.com/gpu.device-id.74a1": "4"}
QUARTERS = dcm_file({"q": [("QPX/NPS4", 4)]})


@pytest.mark.parametrize(
    ("objects", "partition", "says"),
    [
        ([amd_node("a", ["QPX/NPS4"] * 4, profile="q", resources={"amd.com/gpu": 4}), QUARTERS], "QPX/NPS4", "4 of 16"),
        ([amd_node("a", ["QPX/NPS4"] * 4, profile="q", resources={"amd.com/gpu": 0}, labels=COUNTED), QUARTERS],
         "QPX/NPS4", "0 of 16"),
        ([amd_node("a", CPX[:4], mode_label=True, resources={"amd.com/gpu": 4}, labels=COUNTED)],
         "CPX/NPS4", "4 of 32"),
        ([amd_node("a", ["SPX/NPS1"] * 4, resources={"amd.com/gpu": 3}, labels=COUNTED)], None, "3 of 4"),
        ([amd_node("a", ["SPX/NPS1"] * 4, resources={"amd.com/gpu": 31}, labels=COUNTED)], "CPX/NPS4", "31 of 32"),
        ([node("a", {"amd.com/gpu.device-id": "740f", "beta.amd.com/gpu.device-id.740f": "4"}, {"amd.com/gpu": 2})],
         None, "2 of 4"),
    ],
    ids=["stale plugin", "no plugin", "no profile", "a dead GPU", "stale labeller", "no partitions"],
)  # fmt: skip
def test_the_labellers_count_and_the_profile_outrank_the_resources(imported, objects, partition, says):
    result = imported(*objects)

    assert (result.pool["gpusPerNode"], result.pool.get("partition")) == (4, partition)
    assert f"It offers {says} amd.com/gpu" in result.notes

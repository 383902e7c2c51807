import pytest

from tests.live.manifests import cluster_policy, dump, mig_file, node, nvidia_node, sharing_file, time_slicing

PRODUCT, SHARING = "nvidia.com/gpu.product", "nvidia.com/device-plugin.config"
SEVEN, HALVES, BALANCED = {"1g.10gb": 7}, {"3g.40gb": 2}, {"1g.10gb": 2, "2g.20gb": 1, "3g.40gb": 1}
DRAIN = "will drain it"


@pytest.mark.parametrize("strategy", ["single", "mixed"])
def test_the_count_label_means_slices_or_cards(imported, strategy):
    result = imported(
        nvidia_node("a", layout=[SEVEN] * 4, strategy=strategy, config="all-1g.10gb"), cluster_policy(strategy)
    )

    assert result.pool == {"gpu": "A100-80GB", "gpusPerNode": 4, "nodes": ["a"], "mig": "all-1g.10gb"}
    assert "#" not in result.text


def test_under_single_only_the_config_tells_the_number_of_gpus(imported):
    sparse = nvidia_node("a", layout=[{"3g.40gb": 1}] * 8, config="sparse")
    known, guessed = imported(sparse, mig_file({"sparse": [("all", {"3g.40gb": 1})]})), imported(sparse)

    assert (known.pool["gpusPerNode"], known.pool["mig"]) == (8, {"3g.40gb": 1})
    assert known.pool["configAliases"] == ["sparse"]
    assert DRAIN not in known.notes
    assert (guessed.pool["gpusPerNode"], guessed.pool.get("configAliases")) == (4, None)
    assert "taken to be on 4 GPUs" in guessed.notes
    assert DRAIN in guessed.notes


@pytest.mark.parametrize(
    ("layout", "is_certain"),
    [
        ([BALANCED], True),
        ([SEVEN] * 2, True),
        ([{"3g.40gb": 1, "4g.40gb": 1}] * 4, True),
        ([BALANCED] * 2, False),
        ([SEVEN, None], False),
        ([SEVEN, HALVES], False),
    ],
)
def test_an_alias_is_given_only_when_the_totals_leave_one_layout(imported, layout, is_certain):
    result = imported(nvidia_node("a", layout=layout, strategy="mixed", config="team"))

    assert result.pool.get("configAliases") == (["team"] if is_certain else None)
    assert (DRAIN in result.notes) == ("is a guess" in result.notes) != is_certain
    assert "It offers" not in result.notes


@pytest.mark.parametrize(("layout", "is_drained"), [([SEVEN] * 2, False), ([BALANCED], False), ([BALANCED] * 2, True)])
def test_mig_without_a_config_label(imported, layout, is_drained):
    result = imported(nvidia_node("a", layout=layout, strategy="mixed"))

    assert result.pool["mig"] == ("all-1g.10gb" if layout[0] == SEVEN else "all-balanced")
    assert (DRAIN in result.notes) == is_drained


@pytest.mark.parametrize("unlisted", [None, HALVES])
def test_gpus_that_the_config_does_not_list_get_what_is_left(imported, unlisted):
    result = imported(
        nvidia_node("a", layout=[unlisted, SEVEN], strategy="mixed", config="one"), mig_file({"one": [([1], SEVEN)]})
    )

    first = [{"devices": [0], "slices": HALVES}] if unlisted else []
    assert result.pool["mig"] == [*first, {"devices": [1], "slices": SEVEN}]
    assert result.pool["configAliases"] == ["one"]


def test_a_config_that_failed_is_not_believed(imported):
    result = imported(
        nvidia_node("a", layout=[HALVES] * 2, config="all-1g.10gb", labels={"nvidia.com/mig.config.state": "failed"})
    )

    assert result.pool == {"gpu": "A100-80GB", "gpusPerNode": 2, "nodes": ["a"], "mig": "all-3g.40gb"}
    assert "all-1g.10gb has not taken effect (state: failed)" in result.notes
    assert DRAIN in result.notes


def test_a_name_with_two_meanings_is_an_alias_of_one(imported):
    result = imported(
        *(nvidia_node(f"n{n}", layout=[SEVEN] + [None] * n, strategy="mixed", config="first") for n in (1, 3)),
        mig_file({"first": [("all", None), ([0], SEVEN)]}),
    )

    assert [pool.get("configAliases") for pool in result.pools.values()] == [["first"], None]
    assert "nodes n1, n3 name the mig config first, which gpugen's file lacks" in result.notes


def test_an_unhealthy_device_does_not_shrink_the_pool(imported):
    sick = nvidia_node("b", layout=[SEVEN] * 2, config="all-1g.10gb", resources={"nvidia.com/gpu": 13})
    result = imported(nvidia_node("a", layout=[SEVEN] * 2, config="all-1g.10gb"), sick)

    assert result.pool["nodes"] == ["a", "b"]
    assert "b: It offers 13 of 14 nvidia.com/gpu" in result.notes


@pytest.mark.parametrize("product", ["A100-SXM4-40GB", "NVIDIA-A100-PCIE-40GB", "A100-SXM4-40GB-SHARED"])
def test_product_labels_old_and_new(imported, product):
    assert imported(nvidia_node("a", "A100-40GB", labels={PRODUCT: product})).pool["gpu"] == "A100-40GB"


@pytest.mark.parametrize(
    ("product", "memory", "name", "gigabytes"),
    [("GRID-A100-40C", "40960", "GRID-A100-40C", 40), ("NVIDIA-RTX-X900", str(48 * 1024**3), "RTX-X900", 48)],
)
def test_an_unknown_model_gets_a_catalogue_entry(imported, product, memory, name, gigabytes):
    result = imported(nvidia_node("a", "T4", labels={PRODUCT: product, "nvidia.com/gpu.memory": memory}))

    assert result.pool["gpu"] == name
    assert result.inventory["catalog"] == {name: {"products": [product], "memoryGB": gigabytes}}


def test_an_unknown_model_borrows_the_profiles_that_fit_its_slices(imported):
    labels = {f"nvidia.com/mig-{name}.product": f"NVIDIA-X900-MIG-{name}" for name in BALANCED}
    result = imported(nvidia_node("a", layout=[BALANCED], strategy="mixed", labels=labels | {PRODUCT: "NVIDIA-X900"}))

    assert result.inventory["catalog"]["X900"]["migProfiles"][-1] == "7g.80gb"
    assert "nvidia-smi mig -lgip" in result.notes


def test_profiles_tell_models_with_one_label_apart(imported):
    labels = {PRODUCT: "NVIDIA-GB200-MIG-3g.95gb"}

    assert imported(nvidia_node("a", layout=[HALVES], labels=labels)).pool["gpu"] == "GB200-189GB"


@pytest.mark.parametrize(
    ("odd", "reason"),
    [
        (nvidia_node("odd", layout=[BALANCED], config="all-balanced"), "invalid under strategy single"),
        (nvidia_node("odd", layout=[{"7g.80gb": 1}, {}], strategy="mixed"), "in MIG mode with no instances"),
        (nvidia_node("odd", layout=[BALANCED], strategy="mixed"), "strategy, single, cannot advertise it"),
        (nvidia_node("odd", layout=[HALVES], labels={PRODUCT: "GRID-A100-3-20C-MIG-3g.20gb"}), "MIG-backed vGPU"),
        (node("odd", resources={"nvidia.com/gpu": 2}), "GPU Feature Discovery"),
        (nvidia_node("odd", layout=[SEVEN, None], strategy="mixed", sharing=time_slicing(2)), "not all shared alike"),
        (nvidia_node("odd", labels={"nvidia.com/gpu.count": "999999999"}), "count 999999999 GPUs"),
        (nvidia_node("odd", resources={"amd.com/gpu": 1}), "both vendors"),
    ],
)
def test_a_node_that_no_pool_could_describe_is_left_out_with_the_reason(imported, odd, reason):
    result = imported(nvidia_node("fine", "T4"), odd, cluster_policy())

    assert result.pool["nodes"] == ["fine"]
    assert "# odd: Left out." in result.text
    assert reason in result.notes


def test_sharing_options_come_from_the_config(imported):
    sharing = time_slicing(4, renameByDefault=True, failRequestsGreaterThanOne=True)
    shared = nvidia_node("a", layout=[HALVES], config="all-3g.40gb", sharing=sharing, labels={SHARING: "four"})
    known, guessed = imported(shared, sharing_file({"four": sharing})), imported(shared)

    assert known.pool["timeSlicing"] == {"replicas": 4, "rename": True, "failRequestsGreaterThanOne": True}
    assert (known.pool["gpusPerNode"], known.pool["configAliases"]) == (1, ["four"])
    assert guessed.pool["timeSlicing"] == {"replicas": 4, "rename": True}
    assert "failRequestsGreaterThanOne is unknown" in guessed.notes


@pytest.mark.parametrize("replicas", [0, 1])
def test_the_default_and_an_unshared_config_both_become_aliases(imported, replicas):
    result = imported(
        nvidia_node("a", "T4", sharing={"mps": time_slicing(3)["timeSlicing"]}),
        nvidia_node("b", "T4", labels={SHARING: "off", "nvidia.com/gpu.replicas": str(replicas)}),
        cluster_policy(devicePlugin={"config": {"name": "plugin-config", "default": "any"}}),
        sharing_file({"any": {"mps": time_slicing(3)["timeSlicing"]}, "off": time_slicing(replicas)}),
    )

    assert result.pools == {
        "t4": {"gpu": "T4", "gpusPerNode": 1, "nodes": ["b"], "configAliases": ["off"]},
        "t4-mps": {"gpu": "T4", "gpusPerNode": 1, "nodes": ["a"], "mps": 3, "configAliases": ["any"]},
    }


def test_a_default_that_no_node_uses_is_pointed_out(imported):
    result = imported(
        nvidia_node("a", "T4", sharing=time_slicing(2), labels={SHARING: "two"}),
        cluster_policy(devicePlugin={"config": {"name": "plugin-config", "default": "eight"}}),
        sharing_file({"two": time_slicing(2), "eight": time_slicing(8)}),
    )

    assert "or else clear spec.devicePlugin.config.default" in result.notes


def test_old_releases_show_sharing_only_in_the_resources(imported):
    old = nvidia_node("a", "T4", [None] * 2, sharing=time_slicing(500), labels={"nvidia.com/gpu.replicas": None})
    old["status"] = {"allocatable": {"nvidia.com/gpu": "1k"}}

    assert imported(old).pool["timeSlicing"] == 500


def test_a_policy_without_a_strategy_has_none_whatever_a_stale_label_says(gpugen):
    result = gpugen("import", "-", input=dump(nvidia_node("a"), cluster_policy(mig={})))
    assert "migStrategy:" not in result.stdout
    assert "strategy is none" in result.output


def test_a_config_that_a_left_out_node_needs_is_not_redefined_in_silence(imported):
    resources = [{"name": "nvidia.com/gpu", "replicas": 3}, {"name": "nvidia.com/mig-3g.40gb", "replicas": 2}]
    sharing, labels = {"timeSlicing": {"resources": resources}}, {"nvidia.com/device-plugin.config": "both"}
    options = {"strategy": "mixed", "sharing": sharing, "labels": labels}
    nodes = nvidia_node("odd", layout=[None, {"3g.40gb": 2}], **options), nvidia_node("plain", "T4", **options)
    policy = cluster_policy("mixed", devicePlugin={"config": {"name": "plugin-config"}})

    notes = imported(*nodes, policy, sharing_file({"both": sharing})).notes

    assert "odd: Left out" in notes
    assert "the agent refuses to sync" in notes
    assert "sharing config both" in notes

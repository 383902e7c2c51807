"""What a plan expects nodes to offer afterwards."""

import json

import pytest

from tests.live.manifests import amd_node, cluster_policy, device_config, dump, nvidia_node, time_slicing
from tests.live.pods import pod


@pytest.fixture
def offered_after(gpugen, write):
    def plan(pool, *objects, **sections):
        inventory = json.dumps({"version": 1, "pools": {"p": {"nodes": ["a"], **pool}}, **sections})
        write({"inventories/c.yaml": inventory, "dump.json": dump(*objects, pod("kube-system/dns", "cpu", {}))})
        result = gpugen("plan", "--from", "dump.json", "--format", "json")
        assert result.exit_code == 0, result.stderr
        return {row["name"]: row["after"] for row in json.loads(result.stdout)["capacity"] if row["after"]}

    return plan


@pytest.mark.parametrize("sharing", [None, time_slicing(5, "nvidia.com/mig-3g.40gb")])
def test_time_slicing_counts_once_the_strategy_has_become_single(offered_after, sharing):
    layout = [{"1g.10gb": 2, "2g.20gb": 1, "3g.40gb": 1}] * 2
    node = nvidia_node("a", layout=layout, strategy="mixed", config="all-balanced", sharing=sharing)
    pool = {"gpu": "A100-80GB", "gpusPerNode": 2, "mig": "all-2g.20gb", "timeSlicing": 5}

    found = offered_after(pool, node, cluster_policy("mixed"), nvidia={"migStrategy": "single"})

    assert found == {"A100-80GB 2g.20gb": 6, "nvidia.com/gpu": 30}


def test_a_profile_is_spelt_as_in_the_inventory(offered_after):
    pool = {"gpu": "A100-80GB", "gpusPerNode": 1, "mig": {"1g.10gb+me": 1}}
    node = nvidia_node("a", strategy="mixed", config="all-disabled")

    found = offered_after(pool, node, cluster_policy("mixed"), nvidia={"migStrategy": "mixed"})

    assert found == {"A100-80GB 1g.10gb+me": 1, "nvidia.com/mig-1g.10gb.me": 1}


def test_a_mode_that_a_label_gives_is_spelt_as_in_the_inventory(offered_after):
    pool = {"gpu": "MI300X", "gpusPerNode": 8, "partition": "CPX/NPS4"}

    found = offered_after(pool, amd_node("a", mode_label=True), device_config())

    assert found == {"MI300X CPX/NPS4": 64, "amd.com/gpu": 64}

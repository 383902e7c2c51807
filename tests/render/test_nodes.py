import json

import pytest

from tests.overlay import ANNOTATION_LIMIT, annotation_bytes

SIX_WHOLE = "mig: [{devices: [0, 1], slices: {1g.10gb+me: 1, 3g.40gb: 1}}]"
TWO_CPX = "partition: [{count: 2, mode: CPX/NPS1}, {count: 6, mode: SPX/NPS1}]"


@pytest.mark.parametrize(
    ("strategy", "pool", "resources"),
    [
        ("single", "gpu: H100-80GB", {"nvidia.com/gpu": 8}),
        ("mixed", "gpu: H100-80GB", {"nvidia.com/gpu": 8}),
        ("single", "gpu: H100-80GB, mig: all-1g.10gb", {"nvidia.com/gpu": 56}),
        ("mixed", "gpu: H100-80GB, mig: all-1g.10gb", {"nvidia.com/mig-1g.10gb": 56}),
        ("mixed", "gpu: H100-80GB, mig: all-enabled", {}),
        (
            "mixed",
            f"gpu: H100-80GB, {SIX_WHOLE}",
            {"nvidia.com/gpu": 6, "nvidia.com/mig-1g.10gb.me": 2, "nvidia.com/mig-3g.40gb": 2},
        ),
        ("single", "gpu: T4, timeSlicing: 16384", {"nvidia.com/gpu": 131072}),
        ("single", "gpu: T4, mps: {replicas: 2, rename: true}", {"nvidia.com/gpu.shared": 16}),
        ("single", "gpu: T4, mps: {replicas: 1, rename: true}", {"nvidia.com/gpu": 8}),
        ("mixed", "gpu: A30, mig: all-2g.12gb, timeSlicing: 3", {"nvidia.com/mig-2g.12gb": 48}),
        ("single", "gpu: MI300X, partition: CPX/NPS4", {"amd.com/gpu": 64}),
        ("mixed", "gpu: MI300X, partition: CPX/NPS4", {"amd.com/cpx_nps4": 64}),
        ("single", "gpu: MI300X, partition: DPX/NPS2", {"amd.com/gpu": 16}),
        ("single", "gpu: MI300X, partition: QPX/NPS1", {"amd.com/gpu": 32}),
        ("single", "gpu: MI300A, partition: CPX/NPS1", {"amd.com/gpu": 48}),
        ("mixed", "gpu: MI300X", {"amd.com/spx_nps1": 8}),
        ("mixed", f"gpu: MI300X, {TWO_CPX}", {"amd.com/cpx_nps1": 16, "amd.com/spx_nps1": 6}),
        ("mixed", "gpu: MI210", {"amd.com/gpu": 8}),
    ],
)
def test_what_a_node_advertises(overlay, strategy, pool, resources):
    rendered = overlay(f"""
        pools: {{a: {{gpusPerNode: 8, nodes: [n1], {pool}}}}}
        nvidia: {{migStrategy: {strategy}}}
        amd: {{resourceNaming: {strategy}}}
    """)
    assert rendered.json("nodes/a.json")["resources"] == resources


def test_a_pools_file(overlay, snapshot):
    rendered = overlay("""
        pools:
          notebooks:
            gpu: A100-80GB
            gpusPerNode: 4
            nodes: [gpu-10, "gpu-[1-2]"]
            mig: all-1g.10gb
            labels: {team: research}
            taints: ["dedicated=notebooks:NoSchedule"]
    """)
    pool = rendered.json("nodes/notebooks.json")
    assert pool["nodes"] == ["gpu-1", "gpu-2", "gpu-10"]
    assert pool["labels"] == {"gpugen/pool": "notebooks", "nvidia.com/mig.config": "all-1g.10gb", "team": "research"}
    assert pool["taints"] == [{"key": "dedicated", "value": "notebooks", "effect": "NoSchedule"}]
    assert rendered.text("nodes/notebooks.json") == snapshot


def test_a_selector_takes_the_place_of_names(overlay):
    pool = overlay("pools: {a: {gpu: T4, gpusPerNode: 1, selector: {spot: true}}}").json("nodes/a.json")
    assert (pool["selector"], "nodes" in pool) == ({"spot": "true"}, False)


def test_five_thousand_names_of_the_greatest_length_reach_the_agent(overlay):
    names = [f"{number * 2654435761 % 2**32:08x}".ljust(253, "x") for number in range(5000)]
    objects = overlay(f"pools: {{a: {{gpu: T4, gpusPerNode: 1, nodes: {names}}}}}").build()

    parts = json.loads(objects["ConfigMap", "gpugen-plan"]["data"]["agent.json"])["members"]
    files = [text for part in parts for text in objects["ConfigMap", part]["data"].values()]
    assert sorted(name for text in files for name in json.loads(text)["a"]) == sorted(names)
    volumes = objects["Deployment", "gpugen-agent"]["spec"]["template"]["spec"]["volumes"]
    assert {volume["configMap"]["name"] for volume in volumes} >= parts.keys()
    assert max(map(annotation_bytes, objects.values())) < ANNOTATION_LIMIT

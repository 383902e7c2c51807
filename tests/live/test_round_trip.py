"""Importing the cluster that an inventory describes gives that inventory back.

The cluster is made from the rendered overlay by the harness's operators, which know nothing of gpugen.
"""

import json
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gen.products import PRODUCTS
from gen.render import fleet
from tests.harness.simulators import amd, mig
from tests.harness.simulators.nvidia_gpus import MODELS
from tests.live.manifests import amd_node, cluster_policy, config_map, device_config, nvidia_node
from tests.overlay import spec_of

OWN_NAMES = ("nvidia.com/mig.config", "nvidia.com/device-plugin.config", "dcm.amd.com/gpu-config-profile")


@st.composite
def mixes(draw, model, profiles):
    mix = {}
    for profile in draw(st.lists(st.sampled_from(profiles), min_size=1, max_size=7)):
        if model.fits(larger := mix | {profile: mix.get(profile, 0) + 1}):
            mix = larger
    return mix


@st.composite
def nvidia_pools(draw, strategy):
    name, gpus = draw(st.sampled_from(sorted(MODELS))), draw(st.integers(1, 8))
    model, pool = MODELS[name], {"gpu": name, "gpusPerNode": gpus}
    if model.profiles and draw(st.integers(0, 3)):
        profiles = list(model.profiles) if strategy == "mixed" else [draw(st.sampled_from(list(model.profiles)))]
        mix = mixes(model, profiles)
        each = st.lists(mix | st.just({}) if strategy == "mixed" else mix, min_size=gpus, max_size=gpus)
        per_gpu = each.map(lambda layout: [{"devices": [i], "slices": mix} for i, mix in enumerate(layout) if mix])
        pool["mig"] = draw(mix | per_gpu.filter(bool) | st.just(f"all-{profiles[0]}"))
    methods = [None, "timeSlicing"] + ["mps"] * (strategy == "single" and "mig" not in pool)
    if method := draw(st.sampled_from(methods)):
        options = {"rename": st.booleans(), "failRequestsGreaterThanOne": st.booleans()}
        pool[method] = draw(st.fixed_dictionaries({"replicas": st.integers(2, 8)}, optional=options))
    return pool


@st.composite
def amd_pools(draw, naming):
    modes = st.sampled_from(["SPX/NPS1", "DPX/NPS1", "QPX/NPS1", "CPX/NPS1"])
    if naming == "mixed" and draw(st.booleans()):
        runs = draw(
            st.lists(st.fixed_dictionaries({"count": st.integers(1, 3), "mode": modes}), min_size=1, max_size=6)
        )
        return {"gpu": "MI300X", "gpusPerNode": sum(run["count"] for run in runs), "partition": runs}
    partition = {"partition": modes | st.sampled_from(["DPX/NPS2", "CPX/NPS4"])}
    return draw(st.fixed_dictionaries({"gpu": st.just("MI300X"), "gpusPerNode": st.integers(1, 8)}, optional=partition))


@st.composite
def inventories(draw):
    strategy, naming = (draw(st.sampled_from(["single", "mixed"])) for _ in range(2))
    pools = {}
    for index, pool in enumerate(draw(st.lists(nvidia_pools(strategy) | amd_pools(naming), min_size=1, max_size=4))):
        pools[f"pool-{index}"] = pool | {
            "nodes": [f"n{index}-{number:02}" for number in draw(st.sets(st.integers(0, 12), min_size=1, max_size=4))],
            "labels": draw(st.dictionaries(st.sampled_from(["team", "a.io/b"]), st.sampled_from(["", "no", "010"]))),
            "taints": draw(st.lists(st.sampled_from(["a=1:NoSchedule", "b:PreferNoSchedule"]), unique=True)),
        }
    return {"version": 1, "pools": pools, "nvidia": {"migStrategy": strategy}, "amd": {"resourceNaming": naming}}


def synced(inventory, gpugen):
    """The cluster's objects once the agent has finished."""
    shutil.rmtree("overlays", ignore_errors=True)
    Path("lab.yaml").write_text(json.dumps(inventory))
    rendered = gpugen("render", "lab.yaml")
    assert rendered.exit_code == 0, rendered.stderr
    files = {f"{p.parent.name}/{p.stem}": json.loads(p.read_text()) for p in Path("overlays/lab").glob("*/*.json")}
    migs, profiles = (json.dumps(files.get(f"configs/{name}", {})) for name in ("mig", "dcm"))
    shared = files.get("configs/sharing", {})
    objects = [
        cluster_policy() | {"spec": spec_of(files["patches/clusterpolicy"])},
        device_config(**spec_of(files["patches/deviceconfig"])),
        config_map("gpugen-mig-config", {"config.yaml": migs}),
        config_map("gpugen-sharing-config", shared),
        config_map("gpugen-dcm-config", {"config.json": profiles}, amd.NAMESPACE),
    ]
    for name, pool in inventory["pools"].items():
        plan, gpus = files[f"nodes/{name}"], pool["gpusPerNode"]
        layout, sharing, profile = map(plan["labels"].get, OWN_NAMES)
        for node in plan["nodes"]:
            given = {"labels": plan["labels"], "taints": plan["taints"]}
            if pool["gpu"] in MODELS:
                gpu = mig.resolve(migs, layout, MODELS[pool["gpu"]], [None] * gpus) if layout else [None] * gpus
                given |= {
                    "strategy": inventory["nvidia"]["migStrategy"],
                    "sharing": sharing and shared[sharing]["sharing"],
                }
                objects.append(
                    nvidia_node(node, pool["gpu"], [mix and dict(mix) for mix in gpu], config=layout, **given)
                )
            else:
                whole = [("SPX", "NPS1")] * gpus
                modes = map("/".join, amd.resolve(profiles, profile, amd.MODELS["MI300X"], whole) if profile else whole)
                objects.append(
                    amd_node(node, modes, naming=inventory["amd"]["resourceNaming"], profile=profile, **given)
                )
    return objects


def pools_of(path):
    return fleet.load([Path(path)], PRODUCTS).clusters[0].pools


@pytest.mark.slow
@given(inventories())
def test_a_managed_cluster_gives_its_inventory_back(gpugen, imported, verify, inventory):
    objects = synced(inventory, gpugen)
    result = imported(*objects)

    assert pools_of("imported.yaml") == pools_of("lab.yaml")
    assert "#" not in result.text
    assert verify(result.text, *objects) == []


@pytest.mark.slow
@given(inventories())
def test_nodes_alone_give_the_same_resources(gpugen, imported, inventory):
    nodes = [obj for obj in synced(inventory, gpugen) if obj["kind"] == "Node"]
    result = imported(*nodes)

    for before, after in zip(pools_of("lab.yaml"), pools_of("imported.yaml"), strict=True):
        assert (after.name, after.nodes, after.resources) == (before.name, before.nodes, before.resources)
        assert after == before or f"pool {after.name}: " in result.notes  # never a silent guess

import functools
import itertools
import json
import math
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gen.model.hardware import catalog
from gen.model.hardware.fit import Fit
from gen.model.hardware.mig import Mix

MODELS = ["A100-80GB", "A30", "RTX-PRO-6000"]


def geometry(model):
    return catalog.builtin().find(model).mig


def demands(model, profiles, most):
    wanted = st.sampled_from(geometry(model).profiles)
    return st.dictionaries(wanted, st.integers(1, most), min_size=1, max_size=profiles)


def brute_force(geometry, demand):
    """The fewest GPUs, by trying everything that each next GPU could hold."""

    @functools.cache
    def fewest(left):
        options = [
            1 + fewest(tuple(number - some for number, some in zip(left, taken, strict=True)))
            for taken in itertools.product(*(range(number + 1) for number in left))
            if any(taken) and not geometry.misfit(Mix.of(dict(zip(demand, taken, strict=True))))
        ]
        return min(options, default=0)

    return fewest(tuple(demand.values()))


@pytest.fixture
def fit(gpugen):
    return lambda line: json.loads(gpugen("fit", *line.split(), "--format", "json").stdout)


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS)
@given(data=st.data())
def test_no_packing_takes_fewer_gpus(model, data):
    demand = data.draw(demands(model, profiles=4, most=4))
    answer = Fit.of(geometry(model), demand, 8)
    offered = Counter()
    for mix, gpus in answer.mixes.items():
        assert not geometry(model).misfit(mix)
        offered.update({profile: number * gpus for profile, number in mix.counts})
    assert offered >= Counter(demand)
    assert answer.gpus == brute_force(geometry(model), demand)


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS)
@given(data=st.data(), size=st.sampled_from([1, 2, 3, 8]))
def test_the_text_is_an_inventory_that_offers_the_demand(gpugen, write, fit, model, data, size):
    demand = data.draw(demands(model, profiles=5, most=300))
    line = " ".join([model, *(f"{profile.name}={n}" for profile, n in demand.items()), f"--gpus-per-node={size}"])
    write({"fitted.yaml": gpugen("fit", *line.split()).stdout})
    shown = gpugen("show", "fitted.yaml", "--format", "json")
    assert (shown.exit_code, shown.stderr) == (0, "")

    totals, answer = json.loads(shown.stdout)["totals"], fit(line)
    offered = Counter({device["size"]: device["count"] for device in totals["devices"]})
    wanted = Counter({profile.name: number for profile, number in demand.items()})
    assert offered == wanted + Counter(answer["spare"]["slices"]) + Counter(whole=answer["spare"]["wholeGpus"])
    assert totals["nodes"] == math.ceil(answer["gpus"] / size)


@pytest.mark.parametrize(
    ("line", "gpus"),
    [
        ("A100-80GB 1g.10gb=20 3g.40gb=5", 5),
        ("A100-80GB 1g.10gb=4000 3g.40gb=1000", 1000),
        ("A100-80GB 1g.10gb=99999", 14286),
        ("A100-80GB 1g.10gb=4 1G.10GB=4", 2),
        ("A100-80GB 1g.10gb.me=3 1g.10gb=18", 3),
        ("A30 1g.6gb+me=1 2g.12gb+me=1", 2),
        ("RTX-PRO-6000 1g.24gb+me.all=1 1g.24gb-me=3", 1),
        ("RTX-PRO-6000 1g.24gb+me.all=1 1g.24gb=1", 2),
    ],
)
def test_known_answers(fit, line, gpus):
    answer = fit(line)
    assert answer["gpus"] == sum(layout["count"] for layout in answer["layouts"]) == gpus


def test_one_layout_is_preferred_to_several(fit):
    layouts = fit("A100-80GB 1g.10gb=19 2g.20gb=10 3g.40gb=9")["layouts"]
    assert layouts == [{"count": 10, "slices": {"1g.10gb": 2, "2g.20gb": 1, "3g.40gb": 1}}]


def test_the_order_of_the_arguments_does_not_matter(fit):
    wishes = ["1g.10gb=2001", "1g.20gb=99", "2g.20gb=777", "3g.40gb=503"]
    assert fit(" ".join(["A100-80GB", *wishes])) == fit(" ".join(["A100-80GB", *reversed(wishes)]))


@pytest.mark.parametrize(
    ("line", "pools", "mixed"),
    [
        ("A100-80GB 1g.10gb=60", 1, False),
        ("A100-80GB 1g.10gb=20 3g.40gb=5", 1, True),
        ("A100-80GB 7g.80gb=2 4g.40gb=5 2g.20gb=3 --gpus-per-node 4", 1, True),
        ("A100-80GB 7g.80gb=1 3g.40gb=6 --gpus-per-node 2", 2, True),
        ("A100-80GB 7g.80gb=2 1g.10gb=22 --gpus-per-node 2", 2, False),
    ],
    ids=["one-profile", "one-node", "nodes-alike", "nodes-differ", "a-profile-to-a-node"],
)
def test_pools_and_strategy_are_only_what_the_layout_needs(gpugen, snapshot, line, pools, mixed):
    text = gpugen("fit", *line.split()).stdout
    assert text.count("gpusPerNode:") == pools
    assert ("migStrategy: mixed" in text) == mixed
    assert text == snapshot


def test_an_inventory_lends_its_catalogue(gpugen, write):
    custom = "catalog: {'6000': {like: A30}}\n"
    write({"lab.yaml": "version: 1\npools: {}\n" + custom})
    write({"new.yaml": gpugen("fit", "6000", "1g.6gb=9", "--inventory", "lab.yaml").stdout + custom})
    assert gpugen("check", "new.yaml").exit_code == 0


@pytest.mark.parametrize(
    ("line", "cure"),
    [
        ("A100-80GB", "PROFILE=COUNT"),
        ("A100-80GB 1g.10gb", "such as 1g.10gb=4"),
        ("A100-80GB 1g.10gb=0", "from 1 to 99999"),
        ("A100-80GB 1g.10gb=-1", "from 1 to 99999"),
        ("A100-80GB 1g.10gb=100000", "from 1 to 99999"),
        ("A100-80GB 2g.10gb=1", "did you mean 2g.20gb? That is the same shape"),
        ("A100-80GB 1g.10gb=1 --gpus-per-node 0", "1<=x<=128"),
        ("A100-80GB 7g.80gb=50001 --gpus-per-node 1", "divide the demand among clusters"),
        ("A100 1g.10gb=1", "A100-40GB or A100-80GB"),
        ("MI300X CPX=8", "gpugen gpus MI300X"),
        ("A30 1g.6gb=1 --inventory absent.yaml", "does not exist"),
    ],
)
def test_wrong_usage(gpugen, line, cure):
    result = gpugen("fit", *line.split())
    assert (result.exit_code, result.stdout) == (2, "")
    assert cure in result.stderr

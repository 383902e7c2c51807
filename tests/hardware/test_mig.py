"""Which mixes fit on a GPU."""

import itertools

import pytest

from gen.model.hardware import catalog
from gen.model.hardware.mig import Mix


def pool(gpu, mig):
    return f"""
        pools: {{a: {{gpu: {gpu}, gpusPerNode: 8, nodes: [n1], mig: {mig}}}}}
        nvidia: {{migStrategy: mixed}}
    """


# From NVIDIA's MIG User Guide, the GPU operator's and mig-parted's own configs and tests, and what follows from them.
@pytest.mark.parametrize(
    ("gpu", "mig"),
    [
        ("A100-80GB", "{1g.10gb: 2, 2g.20gb: 1, 3g.40gb: 1}"),
        ("A100-80GB", "{1g.10gb: 5, 2g.20gb: 1}"),
        ("A100-80GB", "{3g.40gb: 2}"),
        ("A100-80GB", "{3g.40gb: 1, 4g.40gb: 1}"),
        ("A100-80GB", "{1g.10gb: 4, 3g.40gb: 1}"),
        ("A100-80GB", "{2g.20gb: 2, 3g.40gb: 1}"),
        ("A100-80GB", "{1g.10gb: 1, 2g.20gb: 3}"),
        ("A100-80GB", "{1g.20gb: 1, 2g.20gb: 3}"),
        ("A100-80GB", "{1g.10gb: 6, 1g.10gb+me: 1}"),
        ("A100-80GB", "{1g.10gb: 7}"),
        ("A100-80GB", "{1g.10gb: 1}"),
        ("A100-80GB", "[{devices: 0, slices: &s {1g.10gb: 5, 1g.10gb+me: 1, 1g.20gb: 1}}, {devices: 7, slices: *s}]"),
        ("A100-40GB", "{1g.5gb: 3, 2g.10gb: 2}"),
        ("A100-40GB", "{3g.20gb: 1, 4g.20gb: 1}"),
        ("A100-40GB", "{1g.5gb: 4, 3g.20gb: 1}"),
        ("H100-NVL", "{1g.12gb: 2, 2g.24gb: 1, 3g.47gb: 1}"),  # the names add up to 95 of 94 GB
        ("H200", "{1g.18gb: 1, 2g.35gb: 1, 4g.71gb: 1}"),
        ("A30", "{1g.6gb: 2, 2g.12gb: 1}"),
        ("RTX-PRO-6000", "{1g.24gb+me.all: 1, 1g.24gb-me: 3}"),
    ],
)
def test_accepted(check, gpu, mig):
    assert check(pool(gpu, mig)) == []


@pytest.mark.parametrize(
    ("gpu", "mig", "reason"),
    [
        ("A100-40GB", "{1g.5gb: 8}", "8 x 1 = 8 compute slices, and the GPU has 7"),
        ("A100-40GB", "{1g.5gb: 4, 2g.10gb: 2}", "4 x 1 + 2 x 2 = 8 compute"),
        ("A100-40GB", "{1g.10gb: 7}", "7 x 2 = 14 memory"),
        ("A100-40GB", "{1g.10gb: 4, 1g.5gb: 3}", "3 x 1 + 4 x 2 = 11 memory"),
        ("A100-80GB", "{3g.40gb: 2, 1g.10gb: 1}", "= 9 memory slices, and the GPU has 8"),
        ("A100-80GB", "{1g.20gb: 4, 1g.10gb: 1}", "= 9 memory"),
        ("A100-80GB", "{2g.20gb: 4}", "= 8 compute"),
        ("A100-80GB", "{4g.40gb: 1, 2g.20gb: 2}", "= 8 compute"),
        ("A100-80GB", "{1g.10gb+me: 2}", "one optical-flow engine"),
        ("A100-80GB", "{2g.10gb: 1}", "has no MIG profile '2g.10gb'"),
        ("A100-80GB", "all-1g.5gb", "has no MIG config 'all-1g.5gb'"),
        ("A30", "{1g.6gb+me: 1, 2g.12gb+me: 1}", "one optical-flow engine"),
        ("RTX-PRO-6000", "{1g.24gb+me.all: 1, 1g.24gb: 1}", "takes every decoder"),
    ],
)
def test_refused(check, gpu, mig, reason):
    [finding] = check(pool(gpu, mig))
    assert reason in finding.message


# Each instance's memory slices and where it may start, as `nvidia-smi mig -lgipp` lists them.
SEVEN_SLICES = [(1, range(7)), (2, [0, 2, 4, 6]), (2, [0, 2, 4]), (4, [0, 4]), (4, [0]), (8, [0])]
TWO_SLICES = [(1, [0, 1]), (2, [0])]
FOUR_SLICES = [(1, range(4)), (2, [0, 2]), (4, [0])]


def can_be_placed(shapes, counts):
    choices = (itertools.combinations(starts, count) for (_, starts), count in zip(shapes, counts, strict=True))
    for placement in itertools.product(*choices):
        taken = [
            slot
            for (size, _), starts in zip(shapes, placement, strict=True)
            for start in starts
            for slot in range(start, start + size)
        ]
        if len(taken) == len(set(taken)):
            return True
    return False


@pytest.mark.parametrize(
    ("gpu", "names", "shapes", "fitting"),
    [
        ("A100-80GB", "1g.10gb 1g.20gb 2g.20gb 3g.40gb 4g.40gb 7g.80gb", SEVEN_SLICES, 77),
        ("A30", "1g.6gb 2g.12gb 4g.24gb", FOUR_SLICES, 9),
        ("RTX-PRO-4500", "1g.16gb 2g.32gb", TWO_SLICES, 3),
    ],
)
def test_two_sums_decide_as_a_search_through_all_placements_does(gpu, names, shapes, fitting):
    geometry = catalog.builtin().find(gpu).mig
    profiles = [geometry.profile(name) for name in names.split()]
    fits = []
    for counts in itertools.product(*(range(len(starts) + 2) for _, starts in shapes)):
        mix = Mix.of(dict(zip(profiles, counts, strict=True)))
        assert (geometry.misfit(mix) is None) == can_be_placed(shapes, counts), mix
        if any(counts) and not geometry.misfit(mix):
            fits.append(mix)
            slots = [slot for start, profile in mix.placements() for slot in range(start, start + profile.memory)]
            assert len(set(slots)) == mix.memory
    assert len(fits) == fitting
    full = [mix for mix in fits if not any(mix.plus(profile) in fits for profile in profiles)]
    assert sorted(geometry.full_mixes(profiles)) == sorted(full)


def test_the_search_speaks_for_every_model():
    for model in catalog.builtin():
        if model.mig:
            shapes = {7: SEVEN_SLICES, 4: FOUR_SLICES, 2: TWO_SLICES}[model.mig.compute]
            plain = [(profile.memory, list(profile.starts)) for profile in model.mig.profiles if not profile.suffix]
            assert plain == [(size, list(starts)) for size, starts in shapes], model.name

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gen.text import hosts


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("gpu", ["gpu"]),
        ("gpu-[01-03,07].lan", ["gpu-01.lan", "gpu-02.lan", "gpu-03.lan", "gpu-07.lan"]),
        ("n[9-11]", ["n9", "n10", "n11"]),
        ("n[099-100]", ["n099", "n100"]),
        ("n[1, 3 - 4]", ["n1", "n3", "n4"]),
        ("r[1-2]n[1-2]", ["r1n1", "r1n2", "r2n1", "r2n2"]),
    ],
)
def test_expand(pattern, names):
    assert hosts.expand(pattern) == names
    assert hosts.size(pattern) == len(names)


@pytest.mark.parametrize("pattern", ["n[", "n]", "n[]", "n[[1]]", "n[a-c]", "n[1:4]", "n[2-1]", "n[01-4]", "n[1,]"])
def test_a_malformed_range_is_refused(pattern):
    with pytest.raises(ValueError, match=r"brackets|not a list|downwards|padded"):
        hosts.size(pattern)


def test_fold_picks_the_number_that_varies():
    names = ["gpu-01.dc2", "gpu-02.dc2", "gpu-03.dc2", "gpu-07.dc2", "login", "login1"]
    assert hosts.fold(names) == ["gpu-[01-03,07].dc2", "login", "login1"]


numbers = st.builds(
    lambda number, width: str(number).zfill(width), st.integers(0, 12) | st.integers(98, 101), st.integers(1, 3)
)
parts = st.lists(st.sampled_from(["n", "-", ".", "9" * 18]) | numbers, min_size=1, max_size=4)


@given(st.sets(parts.map("".join) | numbers.map("n{}".format), max_size=40))
def test_folded_names_expand_back(names):
    assert sorted(name for pattern in hosts.fold(names) for name in hosts.expand(pattern)) == sorted(names)


@pytest.mark.parametrize(
    "names", [["b10", "b09", "b11"], ["a10", "a9"], ["r2-n10", "r1-n11", "r2-n09"], ["a1", "1a", "a"], ["x"], []]
)
def test_the_short_cut_sorts_as_natural_does(names):
    assert hosts.in_order(names) == sorted(names, key=hosts.natural)

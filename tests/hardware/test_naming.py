"""Config names are frozen: a release that derived other names would drain every node that carries the old ones."""

import pytest

from gen.model.hardware.configs import derived_name

# fmt: off
NAMES = [
    ("gpu: A100-80GB, mig: {1g.10gb: 7}", "all-1g.10gb"),
    ("gpu: A100-80GB, mig: {3g.40gb: 1, 1g.10gb: 2, 2g.20gb: 1}", "all-balanced"),
    ("gpu: A100-80GB", "all-disabled"),
    ("gpu: A100-80GB, mig: {3g.40gb: 1}", "each-1x3g.40gb-f1d565cd"),
    ("gpu: H100-80GB, mig: {4g.40gb: 1, 3g.40gb: 1}", "each-1x3g.40gb-1x4g.40gb-a7a6ec6f"),
    ("gpu: A100-80GB, mig: {1g.10gb: 6, 1g.10gb+me: 1}", "each-6x1g.10gb-1x1g.10gb.me-bd6b5317"),
    ("gpu: A30, mig: [{devices: [0], slices: {1g.6gb: 4}}]", "node-4x1g.6gb-04f696f1"),
    ("gpu: A30, mig: [{devices: [1], slices: {1g.6gb: 4}}]", "node-4x1g.6gb-dac1f8c9"),
    ("gpu: A30, mig: [{devices: 0, slices: {1g.6gb: 1, 1g.6gb+me: 1, 2g.12gb: 1}}, "
     "{devices: 1, slices: {2g.12gb+me: 1}}, {devices: 2, slices: {4g.24gb: 1}}]",
     "node-1x1g.6gb-1x1g.6gb.me-1x2g.12gb-1x2g.12gb.me-1x4g-3491d9a6"),
    ("gpu: T4, timeSlicing: 4", "time-sliced-4-537ef961"),
    ("gpu: T4, timeSlicing: {replicas: 4, rename: true}", "time-sliced-4-9c498d7f"),
    ("gpu: T4, mps: 4", "mps-4-5736d04a"),
    ("gpu: A30, mig: all-1g.6gb, timeSlicing: 4", "all-1g.6gb time-sliced-4-515a29cc"),
    ("gpu: MI300X, partition: CPX/NPS4", "cpx-nps4-8"),
    ("gpu: MI300X, partition: [{count: 2, mode: CPX/NPS1}, {count: 6, mode: SPX/NPS1}]", "cpx-nps1-2-spx-nps1-6"),
    ("gpu: MI300X, partition: [&a {count: 1, mode: CPX/NPS1}, &b {count: 1, mode: SPX/NPS1}, "
     "*a, *b, *a, *b, *a, *b]",
     "cpx-nps1-1-spx-nps1-1-cpx-nps1-1-spx-nps1-1-cpx-nps1-1-b93a0a7a"),
]
# fmt: on


@pytest.mark.parametrize(("pool", "names"), NAMES)
def test_the_names_that_nodes_carry(overlay, pool, names):
    mixed = "" if "mps" in pool else "nvidia: {migStrategy: mixed}\namd: {resourceNaming: mixed}"
    labels = overlay(f"pools: {{a: {{gpusPerNode: 8, nodes: [], {pool}}}}}\n{mixed}").json("nodes/a.json")["labels"]
    assert " ".join(value for key, value in labels.items() if key != "gpugen/pool") == names


def test_a_long_name_is_cut_to_a_label_value_and_still_tells_layouts_apart():
    first, second = (derived_name("x" * 53 + ".-" + "y" * 20, content) for content in "ab")
    assert (first, second) == ("x" * 53 + "-ca978112", "x" * 53 + "-3e23e816")

"""What `check` knows of a plan's size, against the ConfigMap that kustomize builds."""

import json
from pathlib import Path

import pytest

from gen.products import PRODUCTS
from gen.render import fleet
from tests.overlay import ANNOTATION_LIMIT, annotation_bytes

UPLOAD = "cloudPak:\n  url: https://cpd\n  credentialsSecret: cpd\n  runtimes:\n"
ALTERNATING = "[&a {count: 1, mode: CPX/NPS1}, &b {count: 1, mode: SPX/NPS1}, *a, *b, *a, *b, *a, *b]"


def pools(count, settings):
    """Pools p0, p1 and so on. NUMBER in the settings is each one's own."""
    lines = [f"  pNUMBER: {{gpusPerNode: 8, {settings}}}\n".replace("NUMBER", str(number)) for number in range(count)]
    return "nvidia: {migStrategy: mixed}\namd: {resourceNaming: mixed}\npools:\n" + "".join(lines)


def runtimes(count, settings):
    return pools(1, "gpu: T4, nodes: []") + UPLOAD + "".join(f"    r{n}: {{{settings}}}\n" for n in range(count))


def definition(script):
    return {"inventories/base.json": json.dumps({"name": "base", "launch_configuration": {"command": script}})}


@pytest.mark.parametrize(
    "text",
    [
        pools(1, "gpu: T4, nodes: ['n[1-5000]']"),
        pools(60, "gpu: A100-80GB, nodes: [nNUMBER], mig: all-balanced, timeSlicing: 2NUMBER"),
        pools(60, f"gpu: MI300X, nodes: [], partition: {ALTERNATING}, taints: [kNUMBER:NoSchedule]"),
        runtimes(60, f"base: b, pools: [p0], displayName: '{'&é' * 150}'"),
        runtimes(20, "baseFile: base.json, pools: [p0]"),
    ],
    ids=["nodes", "mig", "amd", "display names", "base files"],
)
def test_the_bound_holds_and_the_measure_is_exact(overlay, text):
    objects = overlay(text, definition([[['a < "b" && \\c']] * 50])).build()
    actual = annotation_bytes(objects["ConfigMap", "gpugen-plan"])
    [cluster] = fleet.load([Path("inventories")], PRODUCTS).clusters
    assert actual < fleet.state_bytes_at_most(cluster)
    assert fleet.state_bytes(cluster) == pytest.approx(actual, abs=400), "all but the metadata"


def test_a_plan_just_within_the_limit_applies_and_one_just_past_it_is_refused(overlay, check):
    text = runtimes(1, "baseFile: base.json, pools: [p0]")
    objects = overlay(text, definition(">" * 39_700)).build()
    assert 235_000 < max(map(annotation_bytes, objects.values())) < ANNOTATION_LIMIT
    assert [finding.rule for finding in check(text, definition(">" * 40_800))] == ["plan-too-large"]


def test_names_make_way_for_many_pools(overlay):
    objects = overlay(pools(250, "gpu: A100-80GB, mig: all-balanced, nodes: ['rack-NUMBER-[1-20]']")).build()
    assert ("ConfigMap", "gpugen-members-1") in objects
    assert max(map(annotation_bytes, objects.values())) < ANNOTATION_LIMIT

"""Real set-ups can be written, and a hint never leads to a valid inventory that means something else."""

import json

import pytest

POOL = "pools: {a: {gpusPerNode: 2, nodes: [n1], %s}}\nnvidia: {migStrategy: mixed}"


@pytest.mark.parametrize(
    ("keys", "says"),
    [
        ("gpu: GB200, mig: {1g.24gb: 7}", "mean 1g.23gb? If your cards do list 1g.24gb, write `gpu: GB200-189GB`"),
        ("gpu: GB200-189GB, mig: all-3g.93gb", "mean all-3g.95gb? If your cards do list 3g.93gb, write `gpu: GB200`"),
        ("gpu: H200, mig: all-1g.10gb", "all-1g.18gb (7 to a GPU) or all-1g.35gb (4 to a GPU)?"),
        ("gpu: A100-80GB, mig: {1g.10gb+gfx: 1}", "use 1g.10gb, "),
        ("gpu: A30, mig: {7g.40gb: 1}", "use 1g.6gb, "),
        ("gpu: RTX-PRO-5000, mig: all-balanced", "use all-1g.24gb, "),
        ("gpu: RTX-PRO-5000, mig: {1g.24gb: 3}", "the GPU has 2"),
        ("gpu: H100-80GB, mig: all-2c.4g.40gb", "compute instances are not supported"),
        ("gpu: NVIDIA RTX 6000 Ada Generation, mig: all-1g.24gb", "RTX-6000-Ada has no MIG profiles"),
        ("gpu: A5000", "did you mean RTX-A5000?"),
        ("gpu: A100-80G", "did you mean A100-80GB?"),
        ("gpu: H100-SXM5-80GB", "did you mean H100-80GB?"),
        *((f"gpu: {other}", "describe yours") for other in ("RTX-A1000", "RTX-3090-Ti", "MI100", "B100", "L30")),
        ("gpu: [T4, L4]", "a pool has one model"),
        ("gpu: T4, timeSlicing: {replicas: 2, gpus: [1]}", "a node has one count"),
        ("gpu: T4, timeSlicing: [{devices: [0], replicas: 2}]", "a node has one count"),
        ("gpu: T4, timeSlicing: {replicas: {0: 2, 1: 4}}", "a node has one count"),
        ("gpu: A30, timeSlicing: {nvidia.com/mig-1g.6gb: 2}", "a node has one count"),
        ("gpu: A30, mig: [{devices: [0], slices: {1g.6gb: 4}, timeSlicing: 2}]", "a node has one count"),
        ("gpu: MI300X, resourceNaming: mixed", "applies to the whole cluster"),
        ("gpu: T4, labels: {nvidia.com/gpu.deploy.device-plugin: 'true'}", 'every value but "false"'),
        ("gpu: T4, labels: {nvidia.com/vgpu.config.state: success}", "belongs to NVIDIA's"),
        ("gpu: MI300X, labels: {amd.com/gpu.vram: 192G}", "belongs to AMD's"),
        ("gpu: A30, mig: all-1g.6gb, labels: {nvidia.com/gpu.deploy.mig-manager: 'false'}", "no mig-manager runs"),
        ("gpu: T4, timeSlicing: 2, labels: {nvidia.com/gpu.workload.config: vm-vgpu}", "no device-plugin runs"),
    ],
)
def test_the_hint(check, keys, says):
    [finding] = check(POOL % keys)
    assert says in f"{finding.message}\n{finding.help}"


@pytest.mark.parametrize(
    "label",
    [
        "nvidia.com/gpu.deploy.operands: 'true'",
        "nvidia.com/gpu.deploy.dcgm-exporter: 'false'",
        "nvidia.com/gpu-driver-upgrade.skip: 'true'",
        "nvidia.com/vgpu.config: A10-4Q",
        "nvidia.com/cc.mode: 'on'",
        "nvidia.com/gpu.accelerator: t4",
        "amd.com/gpu.tier: gold",
    ],
)
def test_a_label_that_no_operator_overwrites_is_the_users(check, label):
    assert check(POOL % f"gpu: T4, labels: {{{label}}}") == []


def test_a_two_slice_card_of_ones_own(overlay):
    rendered = overlay(POOL % "gpu: X2, mig: all-1g.20gb" + "\ncatalog: {X2: {migProfiles: [1g.20gb, 2g.40gb]}}")
    assert rendered.json("nodes/a.json")["resources"] == {"nvidia.com/mig-1g.20gb": 4}


def test_a_pool_for_virtual_machines_offers_nothing_and_its_plan_is_disruptive(overlay, gpugen, write):
    write({"old/test.yaml": "version: 1\n" + POOL % "gpu: A30"})
    pool = overlay(POOL % "gpu: A30, labels: {nvidia.com/gpu.workload.config: vm-passthrough}").json("nodes/a.json")

    changes = json.loads(gpugen("plan", "--base", "old", "--format", "json").stdout)["changes"]

    assert (pool["resources"], "nvidia.com/mig.config" in pool["labels"]) == ({}, False)
    [disruptive] = [change for change in changes if change["kind"] == "disruptive"]
    assert disruptive["summary"].startswith("Drain pool a: label nvidia.com/gpu.workload.config=vm-passthrough")


@pytest.mark.parametrize("vendor", ["nvidia", "amd"])
def test_a_key_of_the_enclosing_section_is_no_misspelling(check, vendor):
    [finding] = check(f"pools: {{a: {{gpu: T4, gpusPerNode: 1, nodes: [n]}}}}\n{vendor}: {{helm: {{namespace: gpus}}}}")
    assert finding.help == f"did you mean {vendor}.namespace?"


@pytest.mark.parametrize(
    "setting", ["timeout: 0s", "waitFor: {a: b c}", "windows: [{from: '1:00', to: '2:00', timeZone: Paris}]"]
)
def test_a_mistake_in_the_rollout_that_pools_inherit_is_reported_once(check, setting):
    [finding] = check(POOL % "gpu: T4, rollout: {maxUnavailable: 2}" + f"\nrollout: {{{setting}}}")
    assert finding.line == 3

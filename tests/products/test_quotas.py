import json

import pytest

from tests.overlay import documents

INVENTORY = """
nvidia: {migStrategy: mixed}
amd: {resourceNaming: mixed}
pools:
  a: {gpusPerNode: 2, nodes: [a], LAYOUT}
quotas:
  n: {pools: {}, cpu: 2000, description: "<b>CS 101</b>"}
"""


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("gpu: A100-80GB, mig: all-balanced", "gpu: A100-80GB"),
        ("gpu: A100-80GB", "gpu: A100-80GB, mig: all-1g.10gb"),
        ("gpu: T4, timeSlicing: {replicas: 2, rename: true}", "gpu: T4"),
        ("gpu: A100-80GB, mig: all-1g.10gb, timeSlicing: {replicas: 2, rename: true}", "gpu: A100-80GB"),
        ("gpu: T4", "gpu: MI210"),
        ("gpu: MI210", "gpu: T4"),
        ("gpu: MI300X, partition: CPX/NPS4", "gpu: MI300X, partition: SPX/NPS1"),
    ],
)
def test_a_quota_closes_what_a_node_offers_before_and_after_its_rollout(overlay, gpugen, before, after):
    offered = set()
    for layout in (before, after):
        path = overlay(INVENTORY.replace("LAYOUT", layout)).path / "quotas/n.yaml"
        offered |= json.loads(gpugen("show", "--format", "json").stdout)["totals"]["resources"].keys()
    hard = documents(path.read_text())[0]["spec"]["hard"]
    assert len(offered) > 1
    assert {name: hard.get(f"requests.{name}") for name in offered} == dict.fromkeys(offered, "0")


def test_the_page_gives_users_the_description_and_every_limit(overlay, gpugen):
    overlay(INVENTORY.replace("LAYOUT", "gpu: T4"))
    page = gpugen("show", "--format", "html").stdout
    assert "&lt;b&gt;CS 101&lt;/b&gt;" in page
    assert "no GPUs<br>requests.cpu 2000" in page


def test_millicores_with_a_capital_m_are_refused(check):
    [finding] = check("pools: {}\nquotas: {lab: {pools: {}, cpu: 500M}}")
    assert (finding.message, finding.help) == ("`cpu` cannot be '500M'", "write cores, such as 64 or 500m")

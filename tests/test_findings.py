"""How findings add up, how they are waived, and how they read."""

import json
import shutil

import pytest

from tests.harness.tools import CHECKOUT

MISTAKES = """
    openshift: 4.20
    pools:
      notebooks:
        gpu: A100-80GB
        gpusPerNode: 4
        nodes: ["gpu-[01-04]"]
        mig: all-1g.10g
      training:
        gpu: H100-80GB
        gpusPerNode: 8
        nodes: [gpu-04, dgx-1]
        mig: {3g.40gb: 2, 1g.10gb: 1}
        taints: [dedicated:NoExecute]
    monitoring:
      dashbord: true
"""


def test_one_run_gives_all_findings_in_file_order(check):
    assert [(finding.line, finding.column, finding.rule) for finding in check(MISTAKES)] == [
        (7, 10, "unknown-mig-profile"),
        (11, 13, "duplicate-node"),
        (12, 5, "mig-does-not-fit"),
        (13, 5, "noexecute-taint"),
        (15, 3, "schema"),
    ]


@pytest.mark.parametrize("format_", ["text", "json", "github"])
def test_formats(inventory, gpugen, snapshot, format_):
    inventory(MISTAKES)
    result = gpugen("check", "--format", format_)
    assert result.stdout == snapshot
    assert result.stderr == "Checked 1 cluster. Found 4 errors and 1 warning.\n"


def test_a_broken_file_does_not_hide_the_next(write, findings):
    write({"inventories/a.yaml": "pools: [", "inventories/b.yaml": "pools: {}"})
    assert [(finding.file, finding.rule) for finding in findings()] == [
        ("inventories/a.yaml", "syntax"),
        ("inventories/b.yaml", "schema"),
    ]


def test_a_bad_label_or_node_does_not_hide_what_the_pool_offers(check):
    found = check("""
        pools:
          a: {gpu: MI300X, gpusPerNode: 8, nodes: [N1], labels: {a: b c}}
        cloudPak: {url: "https://cpd", credentialsSecret: s, runtimes: {r: {base: b, pools: [a]}}}
    """)
    assert [finding.rule for finding in found] == ["invalid-name", "invalid-label", "runtime-unschedulable"]


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("gpu: A100-80GB", "gpu: A100"),
        ("gpu: A100-80GB", "gup: A100-80GB"),
        ("gpusPerNode: 4", "gpusPerNode: four"),
        ("nodes: [n1]", "node: [n1]"),
        ("mig: all-1g.10gb", "mig: all-1g.10g"),
        ("taints: [whole:NoSchedule]", "taint: [whole:NoSchedule]"),
        ("taints: [whole:NoSchedule]", "taints: [whole]"),
        ("taints: [whole:NoSchedule]", "taints: [whole: NoSchedule]"),
        ("    taints:", "  taints:"),
        ("    taints:", "taints:"),
        ("pools: [whole]", "pools: [hole]"),
        ("pools: [whole]", "pool: [whole]"),
        ("credentialsSecret: s", "credentialSecret: s"),
        ("https://cpd", "http://cpd"),
        ("  runtimes:", "runtimes:"),
        ("openshift: 4.20", "openshift: v4.20"),
        ("dashboard: true", "dashboard: ture"),
        ("rule: dashboard-mig", "rule: dashbord-mig"),
        ("  whole:", "  whole:\n    gpu: T4"),
    ],
)
def test_one_slip_in_a_whole_inventory_gives_one_finding(check, right, wrong):
    text = """
openshift: 4.20
pools:
  slices:
    gpu: A100-80GB
    gpusPerNode: 4
    nodes: [n1]
    mig: all-1g.10gb
  whole:
    gpu: L4
    gpusPerNode: 2
    nodes: [n2]
    taints: [whole:NoSchedule]
cloudPak:
  url: https://cpd
  credentialsSecret: s
  runtimes:
    small: {base: b, pools: [slices]}
    large: {base: b, pools: [whole], maxGpus: 2}
monitoring: {dashboard: true}
allow: [{rule: dashboard-mig, reason: Known.}]
"""
    assert check(text) == []
    assert len(check(text.replace(right, wrong))) == 1


def test_a_waiver_for_one_pool_leaves_the_other(check):
    [finding] = check("""
        pools:
          a: {gpu: T4, gpusPerNode: 1, nodes: [], taints: [k:NoExecute]}
          b: {gpu: T4, gpusPerNode: 1, nodes: [], taints: [k:NoExecute]}
        allow: [{rule: noexecute-taint, pool: a, reason: NFD tolerates it.}]
    """)
    assert (finding.rule, finding.line) == ("noexecute-taint", 3)


def test_only_strict_fails_on_a_warning(inventory, gpugen):
    inventory("pools: {a: {gpu: T4, gpusPerNode: 1, nodes: [], taints: [k:NoExecute]}}")
    assert [gpugen(*args).exit_code for args in (["check"], ["render"], ["check", "--strict"])] == [0, 0, 1]


def test_text_from_the_file_cannot_steer_a_terminal_or_a_workflow(inventory, gpugen):
    inventory('pools: {}\n"\\e[2J\\n::error::x": 1')
    assert "\x1b" not in gpugen("check").stdout
    assert len(gpugen("check", "--format", "github").stdout.splitlines()) == 1


def test_the_underline_allows_for_wide_characters(inventory, gpugen):
    inventory("pools: {}\nallow: [{reason: 予約, rule: nope}]")
    source, underline = gpugen("check").stdout.splitlines()[3:5]
    assert underline.index("^^^^") == source.index("nope") + 2


def test_the_examples_have_no_findings(workdir, gpugen):
    shutil.copytree(CHECKOUT / "inventories", workdir / "inventories")
    result = gpugen("check", "--strict", "--format", "json")
    assert (result.exit_code, json.loads(result.stdout)) == (0, {"findings": []})

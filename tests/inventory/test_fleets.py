"""`extends`, and which files are clusters."""

import pytest


def test_mappings_merge_lists_replace_and_null_removes(overlay):
    rendered = overlay(
        """
        extends: common/fleet.yaml
        pools:
          a: {nodes: [own], labels: {zone: b, old: null}}
          gone: null
        scheduler: ~
        """,
        {
            "inventories/common/fleet.yaml": """
                pools:
                  a: {gpu: T4, gpusPerNode: 1, nodes: [shared], labels: {team: x, zone: a, old: x}}
                  gone: {gpu: T4, gpusPerNode: 1, nodes: []}
                scheduler: {}
            """
        },
    )
    pool = rendered.json("nodes/a.json")
    assert (pool["nodes"], pool["labels"]) == (["own"], {"gpugen/pool": "a", "team": "x", "zone": "b"})
    assert "nodes/gone.json" not in rendered
    assert "scheduler.yaml" not in rendered


def test_later_files_win_and_paths_are_relative_to_their_own_file(overlay):
    rendered = overlay(
        r"extends: [common/one.yaml, common\two.yaml]",
        {
            "inventories/common/one.yaml": "rollout: {maxUnavailable: 1, busyNodes: evict}",
            "inventories/common/two.yaml": "{extends: deep/pools.yaml, rollout: {maxUnavailable: 2}}",
            "inventories/common/deep/pools.yaml": "pools: {}",
        },
    )
    assert rendered.json("agent.json")["rollout"].items() >= {"maxUnavailable": 2, "busyNodes": "evict"}.items()


def test_a_blank_key_neither_inherits_nor_removes(check):
    shared = {"inventories/common/fleet.yaml": "monitoring: {metrics: [DCGM_FI_DEV_FB_TOTAL]}"}
    [finding] = check("extends: common/fleet.yaml\npools: {}\nmonitoring:", shared)
    assert (finding.line, finding.help) == (
        3,
        "write `monitoring: null` to remove it, or delete this line to inherit it",
    )


@pytest.mark.parametrize(
    "shared",
    ["pools: {a: {gpu: T5, gpusPerNode: 1, nodes: []}}", "pools: {a: {gpu: T4, nodes: []}}", "pools: [", "pool: {}"],
)
def test_a_mistake_in_a_shared_file_is_reported_there_once(write, findings, gpugen, shared):
    clusters = [f"c{number:02}" for number in range(100)]
    write({f"inventories/{name}.yaml": "version: 1\nextends: common/fleet.yaml" for name in clusters})
    write({"inventories/common/fleet.yaml": shared})
    [finding] = findings()
    assert (finding.file, finding.clusters) == ("inventories/common/fleet.yaml", clusters)
    assert "affects: c00, c01, c02, c03, c04, c05, c06 and 93 more" in gpugen("check").stdout


def test_a_cluster_that_overrides_the_mistake_is_not_affected(write, findings):
    write(
        {
            "inventories/common/fleet.yaml": "{version: 1, pools: {a: {gpu: T5, gpusPerNode: 1, nodes: []}}}",
            "inventories/heir.yaml": "extends: common/fleet.yaml",
            "inventories/own.yaml": "{extends: common/fleet.yaml, pools: {a: {gpu: T4}}}",
        }
    )
    assert [finding.clusters for finding in findings()] == [["heir"]]


def test_a_shared_waiver_is_in_use_while_one_cluster_needs_it(write, findings):
    write(
        {
            "inventories/common/fleet.yaml": "{version: 1, pools: {}, allow: [{rule: noexecute-taint, reason: x}]}",
            "inventories/plain.yaml": "extends: common/fleet.yaml",
            "inventories/tainted.yaml": """
                extends: common/fleet.yaml
                pools: {a: {gpu: T4, gpusPerNode: 1, nodes: [], taints: [k:NoExecute]}}
            """,
        }
    )
    assert findings() == []
    write({"inventories/tainted.yaml": "extends: common/fleet.yaml"})
    assert [(finding.rule, finding.clusters) for finding in findings()] == [("unused-waiver", ["plain", "tainted"])]


def test_a_file_cannot_extend_itself(check):
    assert [finding.message for finding in check("extends: ./test.yaml")] == [
        "these files extend each other: test.yaml -> test.yaml"
    ]


def test_only_visible_yaml_files_directly_in_the_folder_are_clusters(write, gpugen):
    clusters = dict.fromkeys(
        ["inventories/a.yaml", "inventories/b.yml", "inventories/c.YAML"], "{version: 1, pools: {}}"
    )
    write(clusters | dict.fromkeys(["inventories/.a.yaml", "inventories/a.yaml~", "inventories/sub/d.yaml"], "["))
    assert gpugen("check", "inventories", "inventories/a.yaml").stderr == "Checked 3 clusters. No findings.\n"


@pytest.mark.parametrize("name", ["base.yaml", "ArgoCD.yaml", "a copy.yaml", "prod.yml"])
def test_a_file_name_that_cannot_be_an_overlay(write, findings, name):
    write(dict.fromkeys(["inventories/prod.yaml", f"inventories/{name}"], "{version: 1, pools: {}}"))
    assert [(finding.rule, finding.file) for finding in findings()] == [("invalid-name", f"inventories/{name}")]

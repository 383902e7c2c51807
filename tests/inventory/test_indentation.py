def test_a_pool_whose_keys_are_not_indented(check):
    [finding] = check("""
        pools:
          notebooks:
          gpu: T4
          gpusPerNode: 1
          nodes: [n1]
    """)
    assert (finding.line, finding.message) == (3, "`gpu`, `gpusPerNode` and `nodes` are not inside `notebooks`")


def test_a_stray_key_still_counts_where_it_was_meant(check):
    found = check("""
        pools:
          a:
            gpu: A30
            gpusPerNode: 1
            nodes: [n1]
          mig: {1g.6gb: 5}
    """)
    assert [finding.rule for finding in found] == ["mig-does-not-fit", "schema"]


def test_a_key_far_from_its_section_is_sent_there(check):
    [finding] = check("""
        migStrategy: mixed
        pools:
          a: {gpu: A30, gpusPerNode: 1, nodes: [n1], mig: all-balanced}
    """)
    assert finding.help == "`migStrategy` belongs in `nvidia`; check the indentation"


def test_pools_and_labels_may_be_named_like_keys(overlay):
    rendered = overlay("""
        pools:
          gpu: {gpu: T4, gpusPerNode: 1, nodes: [n1], labels: {nodes: a, gpu: b}}
          mig: {gpu: T4, gpusPerNode: 1, nodes: [n2]}
    """)
    assert rendered.json("nodes/gpu.json")["labels"] == {"gpugen/pool": "gpu", "gpu": "b", "nodes": "a"}
    assert rendered.json("nodes/mig.json")["nodes"] == ["n2"]

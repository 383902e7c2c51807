"""Labels and taints: the agent undoes its own, and nobody else's."""

import pytest

from tests.harness import wait_until

pytestmark = pytest.mark.cluster


def test_labels_and_taints_come_and_go_around_those_of_others(cluster, merge):
    theirs = ["backup=yes:PreferNoSchedule", "nvidia.com/gpu=old:NoSchedule"]
    cluster.add_nvidia_node("t4-1", "T4", labels={"team": "ops", "zone": "a"}, taints=theirs)
    cluster.add_cpu_node("cpu-1", labels={"team": "ops"})
    cluster.add_gpu_pod("job", "t4-1")
    original = cluster.labels("t4-1")
    inventory = """
        pools:
          inference:
            gpu: T4
            gpusPerNode: 1
            nodes: [t4-1]
            labels: {team: research, zone: a, tier: gold, rack: r1}
            taints: ["nvidia.com/gpu=new:NoSchedule", "spare:PreferNoSchedule"]
    """

    first = merge(inventory)

    ours = {"gpugen/pool": "inference", "team": "research", "tier": "gold", "rack": "r1"}
    assert cluster.labels("t4-1") == original | ours
    assert cluster.taints("t4-1") == [theirs[0], "nvidia.com/gpu=new:NoSchedule", "spare:PreferNoSchedule"]
    assert [write.path for write in first.writes] == ["/api/v1/nodes/t4-1"]
    first.assert_logged("NodeEdited", "t4-1:", "gpugen/pool=inference, rack=r1, team=research, tier=gold", "tainted")

    again = merge(inventory)

    assert again.writes == []
    assert not any(request.path.endswith("/pods") for request in again.requests)

    cluster.label("t4-1", {"rack": "set-by-hand"})
    merge("pools: {}")

    assert cluster.labels("t4-1") == original | {"rack": "set-by-hand"}
    assert cluster.taints("t4-1") == theirs
    assert cluster.annotations("t4-1") == {}
    assert cluster.watcher.cordoned == []


def test_the_schedule_labels_new_nodes_and_undoes_hand_edits(cluster, merge):
    cluster.add_nvidia_node("auto-1", labels={"type": "p4d"})
    merge("""
        pools:
          scaled:
            gpu: A100-80GB
            gpusPerNode: 1
            selector: {type: p4d}
            mig: all-1g.10gb
            labels: {team: research}
            taints: ["nvidia.com/gpu:NoSchedule"]
    """)
    cluster.add_nvidia_node("auto-2", labels={"type": "p4d"})
    cluster.label("auto-1", {"team": "ops", "nvidia.com/mig.config": "all-3g.40gb"})
    cluster.untaint("auto-1", "nvidia.com/gpu")
    wait_until(lambda: cluster.resources("auto-1") == {"nvidia.com/gpu": 2}, "the hand-made layout")

    cluster.argo.agent().start().finish()

    for name in ("auto-1", "auto-2"):
        assert cluster.labels(name)["team"] == "research"
        assert cluster.taints(name) == ["nvidia.com/gpu:NoSchedule"]
        assert cluster.resources(name) == {"nvidia.com/gpu": 7}

    cluster.label("auto-2", {"type": "retired"})
    cluster.argo.agent().start().finish()

    assert cluster.labels("auto-2").keys().isdisjoint({"team", "gpugen/pool"})
    assert cluster.labels("auto-2")["nvidia.com/mig.config"] == "all-1g.10gb"
    assert cluster.taints("auto-2") == []


def test_a_missing_node_and_one_in_two_pools_fail_the_run_after_the_rest_is_done(cluster, merge):
    cluster.add_nvidia_node("t4-1", "T4", operands=False)
    cluster.add_nvidia_node("t4-2", "T4", operands=False, labels={"type": "g4dn"})

    outcome = merge(
        """
        pools:
          listed: {gpu: T4, gpusPerNode: 1, nodes: [t4-0, t4-1]}
          named: {gpu: T4, gpusPerNode: 1, selector: {kubernetes.io/hostname: t4-2}}
          scaled: {gpu: T4, gpusPerNode: 1, selector: {type: g4dn}}
        """,
        code=1,
    )

    outcome.assert_logged("NodeMissing", "t4-0")
    outcome.assert_logged("TwoPools", "t4-2:", "named", "scaled")
    assert [write.path for write in outcome.writes] == ["/api/v1/nodes/t4-1"]
    assert cluster.api.find("Node", "t4-0") is None


def test_a_taint_that_someone_adds_just_before_each_write_is_kept(cluster, merge):
    cluster.add_nvidia_node("gpu-1")
    theirs, is_retry = [], False

    def race(request):
        nonlocal is_retry
        if (request.method, request.path) == ("PATCH", "/api/v1/nodes/gpu-1"):
            if not is_retry:
                theirs.append(f"other-{len(theirs)}:PreferNoSchedule")
                cluster.taint("gpu-1", theirs[-1])
            is_retry = not is_retry

    outcome = merge(
        """
        pools:
          small: {gpu: A100-80GB, gpusPerNode: 1, nodes: [gpu-1], mig: all-1g.10gb, taints: ["spare:PreferNoSchedule"]}
        """,
        before=race,
    )

    assert sorted(cluster.taints("gpu-1")) == sorted([*theirs, "spare:PreferNoSchedule"])
    assert sum(request.status == 409 for request in outcome.requests) >= len(theirs) >= 2
    assert not cluster.is_cordoned("gpu-1")


def test_members_in_several_config_maps_are_used_only_together(cluster, merge):
    domain = f"{'long-' * 11}name.{'long-' * 11}name.{'long-' * 11}name.example.com"
    first, last = f"n0001.{domain}", f"n1500.{domain}"
    for name in (first, last):
        cluster.api.create({"kind": "Node", "metadata": {"name": name}})

    outcome = merge(
        f"""
        pools:
          many: {{gpu: T4, gpusPerNode: 1, nodes: ["n[0001-1500].{domain}"]}}
        """,
        code=1,
    )

    assert [cluster.labels(name)["gpugen/pool"] for name in (first, last)] == ["many", "many"]
    outcome.assert_logged("NodeMissing", "1493 more")

    cluster.api.patch("ConfigMap", "gpugen-members-2", {"data": {"members.2.json": '{"many": []}'}}, "gpugen")
    half_updated = cluster.argo.agent().start().finish(code=1)

    half_updated.assert_logged("Superseded")
    assert half_updated.writes == []


def test_what_predates_gpugen_stays_and_is_named(cluster, merge):
    cluster.add_nvidia_node("t4", "T4", labels={"team": "ml"}, taints=["nvidia.com/gpu:NoSchedule"], operands=False)
    inventory = "pools: {a: {gpu: T4, gpusPerNode: 1, nodes: [t4], %s}}"
    merge(inventory % "labels: {team: ml}, taints: [nvidia.com/gpu:NoSchedule]")

    outcome = merge(inventory % "labels: {}")

    assert (cluster.labels("t4")["team"], cluster.taints("t4")) == ("ml", ["nvidia.com/gpu:NoSchedule"])
    outcome.assert_logged("NodeEdited", "label team", "taint nvidia.com/gpu:NoSchedule")

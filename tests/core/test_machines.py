"""Pools of MachineSets, and Machines that write their labels back."""

import pytest

from tests.harness.objects import dig, manifest
from tests.harness.simulators import machines, nvidia

from .builders import MIG, SHARING, a100, actions, inventory, mi300x, own_file, reaches, refusals, states

SMALL, LARGE, CUSTOM = "all-1g.10gb", "all-3g.40gb", {"3g.40gb": 1, "2g.20gb": 1}
POOL, ACCELERATOR, ROLE = "gpugen/pool", "cluster-api/accelerator", "node-role.kubernetes.io/gpu"
GPU_COUNT = "capacity.cluster-autoscaler.kubernetes.io/gpu-count"
TAINT = {"key": "nvidia.com/gpu", "effect": "NoSchedule"}
MIXED = {"migStrategy": "mixed"}


def burst(*, make=a100, sections=None, **keys):
    pool = {key: value for key, value in make(machineSets=["gpu"], **keys).items() if key != "nodes"}
    return inventory(pool, openshift="4.20", **sections or {})


def synced(agent, text):
    agent.sync(text)
    return agent.run()


def edit_set(cluster, patch):
    cluster.patch("MachineSet", "gpu", patch, machines.NAMESPACE)


@pytest.mark.parametrize(
    ("owners", "pool", "labels", "taints", "count"),
    [
        pytest.param({}, burst(mig=SMALL), {MIG: SMALL, ACCELERATOR: "a"}, [], "7", id="slices"),
        pytest.param({}, burst(), {MIG: "all-disabled", ACCELERATOR: "a"}, [], "1", id="whole"),
        pytest.param({}, burst(mig=SMALL, sections={"nvidia": MIXED}), {MIG: SMALL}, [], None, id="unknown names"),
        pytest.param(
            {"gpus": 8}, burst(make=mi300x, partition="CPX/NPS4"), {}, [], None, id="AMD's label is the agent's"
        ),
        pytest.param(
            {"labels": {MIG: LARGE, ACCELERATOR: "a100"}, "taints": [{"key": "team", "effect": "NoSchedule"}]},
            burst(mig=SMALL, labels={"x": "y"}, taints=["nvidia.com/gpu:NoSchedule"]),
            {MIG: SMALL, ACCELERATOR: "a100", "x": "y"},
            [{"key": "team", "effect": "NoSchedule"}, TAINT],
            "7",
            id="beside the owner's",
        ),
        pytest.param(
            {"taints": [TAINT | {"value": ""}]},
            burst(taints=["nvidia.com/gpu:NoSchedule"]),
            {MIG: "all-disabled", ACCELERATOR: "a"},
            [TAINT | {"value": ""}],
            "1",
            id="the owner has the taint",
        ),
    ],
)
def test_a_template_gets_the_pool_and_is_restored(cluster, agent, owners, pool, labels, taints, count):
    cluster.add_machine_set("gpu", **owners)
    original = cluster.find("MachineSet", "gpu", machines.NAMESPACE)

    assert synced(agent, pool).state == "done"
    assert cluster.template("gpu")["metadata"]["labels"] == {ROLE: "", POOL: "a", **labels}
    assert cluster.template("gpu").get("taints", []) == taints
    assert cluster.find("MachineSet", "gpu", machines.NAMESPACE)["metadata"]["annotations"].get(GPU_COUNT) == count

    assert synced(agent, inventory()).state == "done"
    restored = cluster.find("MachineSet", "gpu", machines.NAMESPACE)
    assert restored["spec"] == original["spec"]
    assert restored["metadata"]["annotations"] == original["metadata"]["annotations"]


def test_the_autoscaler_expects_a_sliced_node_beside_what_the_machine_controller_tells_it(cluster, agent):
    key, arch = "capacity.cluster-autoscaler.kubernetes.io/labels", "kubernetes.io/arch=amd64"
    sliced = "nvidia.com/mig.config.state=success"

    def expected():
        return cluster.find("MachineSet", "gpu", machines.NAMESPACE)["metadata"]["annotations"][key]

    cluster.add_machine_set("gpu")
    edit_set(cluster, {"metadata": {"annotations": {key: arch}}})
    assert synced(agent, burst(mig=SMALL, autoscale={"min": 0, "max": 2})).state == "done"
    assert expected() == f"{arch},{sliced}"
    assert "nvidia.com/mig.config.state" not in cluster.template("gpu")["metadata"]["labels"]

    edit_set(cluster, {"metadata": {"annotations": {key: f"{sliced},{arch}"}}})  # it merges in any order
    assert agent.decide().actions == []

    assert synced(agent, inventory()).state == "done"
    assert expected() == arch


def test_entries_and_tolerations_come_before_the_template_and_that_before_machines_and_nodes(cluster, agent):
    cluster.add_machine_set("gpu", labels={"x": "old"})
    node = cluster.scale_up("gpu")
    agent.sync(burst(timeSlicing=2, labels={"x": "new"}, taints=["ours:PreferNoSchedule"]))

    edited = ["gpugen-sharing-config", "gpugen-state", "gpu-cluster-policy", "gpu", node]
    assert actions(agent.decide()) == [f"edit {name}" for name in edited]
    assert agent.run().state == "done"
    assert cluster.labels(node)["x"] == "new"


@pytest.mark.parametrize(
    ("sections", "is_paused"), [({"ownedInGit": ["clusterPolicy"]}, False), ({}, True)], ids=["in Git", "paused"]
)
def test_a_template_gets_no_taint_that_the_operands_do_not_tolerate_yet(cluster, agent, sections, is_paused):
    cluster.add_machine_set("gpu")
    if is_paused:
        cluster.patch("ConfigMap", "gpugen-state", {"metadata": {"annotations": {"gpugen/paused": ""}}}, "gpugen")

    assert synced(agent, burst(taints=["ours:NoSchedule"], sections=sections)).state != "done"
    assert "taints" not in cluster.template("gpu")

    cluster.edit_cluster_policy({"daemonsets": {"tolerations": [{"operator": "Exists"}]}})
    agent.run()
    assert cluster.template("gpu")["taints"] == [{"key": "ours", "effect": "NoSchedule"}]


@pytest.mark.parametrize("owners", [{}, {MIG: SMALL}], ids=["born of gpugen's template", "pinned by the owner"])
@pytest.mark.parametrize("is_edited", [True, False], ids=["edited since", "as born"])
def test_a_layout_change_rolls_each_node_once(cluster, agent, owners, is_edited):
    cluster.add_machine_set("gpu", labels=owners)
    synced(agent, burst(mig=SMALL))
    nodes = [cluster.scale_up("gpu") for _ in range(2)]
    assert [cluster.resources(node) for node in nodes] == [{"nvidia.com/gpu": 7}] * 2
    assert (agent.decide().state, agent.decide().actions) == ("done", [])
    if is_edited:
        assert synced(agent, burst(mig=SMALL, labels={"x": "y"})).state == "done"

    assert synced(agent, burst(mig=LARGE)).state == "done"

    steps = ["GpuDrainStarted", "GpuChangeStarted", "GpuChangeDone"]
    assert agent.events == [(node, step) for node in nodes for step in steps]
    assert [cluster.resources(node) for node in nodes] == [{"nvidia.com/gpu": 2}] * 2
    assert [cluster.machine(node)["spec"]["metadata"] for node in nodes] == [{"labels": {ROLE: ""}}] * 2


@pytest.mark.parametrize("joins", ["before a run", "before the removal", "after the removal"])
def test_a_node_loses_what_it_was_born_with_and_keeps_its_owners(cluster, agent, joins):
    cluster.add_machine_set("gpu", labels={"team": "theirs", "same": "1"}, taints=[TAINT])
    taints = ["nvidia.com/gpu:NoSchedule", "ours:NoSchedule"]
    synced(agent, burst(mig=SMALL, labels={"team": "ours", "same": "1", "x": "y"}, taints=taints))
    node = cluster.add_machine("gpu")
    for moment, text in (("before a run", None), ("before the removal", inventory()), ("after the removal", None)):
        if moment == joins:
            cluster.add_nvidia_node(node)
            cluster.settle()
            assert cluster.taints(node) == taints
        decision = synced(agent, text) if text else agent.run()

    assert decision.state == "done"
    kept = {key: cluster.labels(node).get(key) for key in ("team", "same", "x", POOL, ACCELERATOR, MIG)}
    assert kept == {"team": "theirs", "same": "1", "x": None, POOL: None, ACCELERATOR: None, MIG: SMALL}
    assert cluster.taints(node) == ["nvidia.com/gpu:NoSchedule"] and cluster.machine(node)["spec"]["taints"] == [TAINT]
    assert list(cluster.annotations(node)) == [machines.ANNOTATION]


def test_what_a_machine_writes_back_at_the_last_moment_is_taken_off_again(cluster, agent):
    cluster.add_machine_set("gpu")
    synced(agent, burst(labels={"x": "y"}))
    node = cluster.scale_up("gpu")
    cached = cluster.machine(node)
    synced(agent, burst())

    cluster.patch("Node", node, machines.link(cached, cluster.nodes[node]))
    cluster.watcher.count_as_agents(node, cluster.nodes[node])

    assert agent.run().state == "done" and "x" not in cluster.labels(node)


def test_mps_that_a_node_was_born_with_ends_only_after_a_drain(cluster, agent):
    cluster.add_machine_set("gpu")
    synced(agent, burst(mps=2))
    node = cluster.scale_up("gpu")
    cluster.add_gpu_pod("job", node)

    agent.sync(inventory())
    agent.run(reaches("draining PodsRunning", node))

    assert cluster.labels(node)[SHARING].startswith("mps-")


def test_the_autoscalers_label_stays_only_while_it_can_see_the_gpus(cluster, agent):
    cluster.add_machine_set("gpu")
    synced(agent, burst(timeSlicing=2))
    node = cluster.scale_up("gpu")
    agent.run()
    assert cluster.labels(node)[ACCELERATOR] == "a"

    synced(agent, burst(timeSlicing={"replicas": 2, "rename": True}))

    assert ACCELERATOR not in cluster.labels(node) | cluster.template("gpu")["metadata"]["labels"]


def test_an_accelerator_label_that_the_owner_changes_becomes_theirs(cluster, agent):
    cluster.add_machine_set("gpu")
    synced(agent, burst())
    edit_set(cluster, {"spec": {"template": {"spec": {"metadata": {"labels": {ACCELERATOR: "theirs"}}}}}})
    agent.run()
    node = cluster.scale_up("gpu")

    for text in (burst(), inventory()):
        synced(agent, text)
        assert (
            cluster.labels(node)[ACCELERATOR] == cluster.template("gpu")["metadata"]["labels"][ACCELERATOR] == "theirs"
        )


@pytest.mark.parametrize("then", [burst(mig=SMALL, sections={"nvidia": MIXED}), inventory()], ids=["edit", "removal"])
def test_a_config_stays_for_a_machine_whose_node_is_still_to_come(cluster, agent, then):
    cluster.add_machine_set("gpu")
    synced(agent, burst(mig=CUSTOM, sections={"nvidia": MIXED}))
    node = cluster.add_machine("gpu")
    synced(agent, then)

    cluster.add_nvidia_node(node)
    cluster.settle()

    assert cluster.resources(node) == {"nvidia.com/mig-3g.40gb": 1, "nvidia.com/mig-2g.20gb": 1}


def test_a_node_that_is_scaled_away_in_mid_rollout_is_no_failure(cluster, agent):
    cluster.add_machine_set("gpu")
    first, second = (cluster.scale_up("gpu") for _ in range(2))
    agent.sync(burst(mig=SMALL))
    agent.run(reaches("applying", first))

    cluster.taint(first, "ToBeDeletedByClusterAutoscaler=1:NoSchedule")
    cluster.set_ready(first, False)
    cluster.advance(2 * 3600)
    assert agent.step().nodes[first].reason.code == "ScalingDown"
    cluster.delete_node(first)

    assert states(agent.run()) == {second: "up-to-date"}


def test_a_new_node_that_is_still_whole_is_starting(cluster, agent):
    cluster.add_machine_set("gpu")
    synced(agent, burst(mig=SMALL))
    host = cluster.add_nvidia_node(node := cluster.add_machine("gpu"))
    host.is_stalled = True
    cluster.patch("Node", node, {"metadata": {"creationTimestamp": cluster.now.isoformat()}})

    cluster.advance(600)
    assert states(agent.run()) == {node: "verifying Settling"}
    cluster.advance(1800)
    assert states(agent.run()) == {node: "failed ResourcesMissing"}


@pytest.mark.parametrize(
    ("patch", "code"),
    [
        ({"metadata": {"labels": {"hive.openshift.io/managed": "true"}}}, "TemplatePropagates"),
        ({"spec": {"authoritativeAPI": "ClusterAPI"}}, "TemplatePropagates"),
        ({"spec": {"authoritativeAPI": "MachineAPI"}}, None),
        ({"metadata": {"annotations": {"machine.openshift.io/GPU": "8"}}}, "WrongHardware"),
        ({"metadata": {"annotations": {"machine.openshift.io/GPU": "0"}}}, None),
        ({"spec": {"template": {"spec": {"taints": [TAINT | {"value": "theirs"}]}}}}, "TemplateConflict"),
        ({"spec": {"template": {"spec": {"taints": [TAINT | {"effect": "PreferNoSchedule"}]}}}}, None),
    ],
)
def test_what_is_refused_of_a_set(cluster, agent, patch, code):
    cluster.add_machine_set("gpu")
    edit_set(cluster, patch)

    assert refusals(synced(agent, burst(taints=["nvidia.com/gpu:NoSchedule"]))) == [code] * bool(code)
    assert (POOL in cluster.template("gpu")["metadata"]["labels"]) == (not code)


def test_other_refusals(cluster, agent):
    assert refusals(synced(agent, burst())) == ["ObjectMissing"]

    cluster.add_machine_set("gpu")
    node = cluster.scale_up("gpu")
    cluster.annotate(node, {"managed.openshift.com/customlabels": ""})
    assert refusals(agent.run()) == ["TemplatePropagates"]

    cluster.delete_node(node)
    own_file(cluster, "migManager", {"config.yaml": {"mig-configs": {"all-disabled": []}}})
    assert refusals(synced(agent, burst(mig=SMALL))) == ["LayoutUndefined"]


def test_a_template_gets_mps_only_once_the_strategy_allows_it(cluster, agent):
    cluster.add_machine_set("gpu")
    synced(agent, burst(mig=CUSTOM, sections={"nvidia": MIXED}))
    node = cluster.scale_up("gpu")

    def names_mps():
        return SHARING in cluster.template("gpu")["metadata"]["labels"]

    agent.sync(burst(mps=2, sections={"nvidia": {"migStrategy": "single"}}))
    agent.run(lambda _: names_mps())

    assert cluster.cluster_policy()["spec"]["mig"]["strategy"] == "single"
    assert agent.run().state == "done" and cluster.resources(node) == {"nvidia.com/gpu": 2}


def test_a_taint_of_gpugens_can_change_its_value(cluster, agent):
    cluster.add_machine_set("gpu")
    synced(agent, burst(taints=["team=a:NoSchedule"]))
    node = cluster.scale_up("gpu")

    assert synced(agent, burst(taints=["team=b:NoSchedule"])).state == "done"
    assert cluster.template("gpu")["taints"] == [{"key": "team", "value": "b", "effect": "NoSchedule"}]
    assert cluster.taints(node) == ["team=b:NoSchedule"]


@pytest.mark.parametrize("is_adopted", [False, True], ids=["new to the pool", "in the pool with the pinned value"])
@pytest.mark.parametrize(
    ("keys", "pin"),
    [({"mig": LARGE}, f"{MIG}={SMALL}"), ({"mig": SMALL, "remove": {"labels": ["x"]}}, "x=y")],
    ids=["another value", "removal"],
)
def test_a_selector_pool_neither_drains_nor_fights_for_a_pinned_label(cluster, agent, is_adopted, keys, pin):
    cluster.add_machine_set("gpu", labels={MIG: SMALL, "x": "y"})
    node = cluster.scale_up("gpu")
    if is_adopted:
        assert synced(agent, inventory(a100(selector={ROLE: ""}, mig=SMALL))).state == "done"
    before = cluster.nodes[node]

    decision = synced(agent, inventory(a100(selector={ROLE: ""}, **keys)))

    assert states(decision) == {node: "blocked MachinePinned"}
    assert f"writes {pin} back" in decision.nodes[node].reason.message
    assert cluster.nodes[node] == before
    assert not any(ref.kind == "Machine" for ref in agent.snapshot().objects)


def test_a_pin_that_shows_only_after_the_edit_stops_the_pool_until_it_names_the_set(cluster, agent):
    cluster.add_machine_set("gpu", labels={MIG: SMALL})
    first, second = (cluster.add_nvidia_node(cluster.add_machine("gpu"), mig=SMALL).name for _ in range(2))

    decision = synced(agent, inventory(a100(selector={ROLE: ""}, mig=LARGE)))

    assert states(decision) == {first: "blocked MachinePinned", second: "queued BudgetTaken"}
    assert agent.events == [(first, "GpuDrainStarted"), (first, "GpuChangeStarted")]

    assert synced(agent, burst(mig=LARGE)).state == "done"


def test_a_value_that_the_owner_gives_a_machine_is_not_taken_off_it(cluster, agent):
    cluster.add_machine_set("gpu")
    synced(agent, burst(labels={"x": "ours"}))
    node = cluster.scale_up("gpu")
    cluster.patch("Machine", node, {"spec": {"metadata": {"labels": {"x": "theirs"}}}}, machines.NAMESPACE)
    cluster.label(node, {"x": "theirs"})

    assert synced(agent, inventory()).state == "done"
    assert cluster.machine(node)["spec"]["metadata"] == {"labels": {ROLE: "", "x": "theirs"}}


def set_with_owners_sharing(cluster):
    sharing = {"timeSlicing": {"resources": [{"name": "nvidia.com/gpu", "replicas": 4}]}}
    own_file(cluster, "devicePlugin", {"theirs": {"sharing": sharing}})
    cluster.add_machine_set("gpu", labels={SHARING: "theirs"})


@pytest.mark.parametrize(("keys", "codes"), [({}, ["ConfigOrphaned"]), ({"timeSlicing": 4}, [])])
def test_a_template_may_not_name_a_config_that_gpugens_file_lacks(cluster, agent, keys, codes):
    set_with_owners_sharing(cluster)
    of_set = {"gpu": "A100-80GB", "gpusPerNode": 1, "machineSets": "gpu", **keys}

    decision = synced(agent, inventory(of_set, a100(selector={"other": ""}, timeSlicing=2), openshift="4.20"))

    assert refusals(decision) == codes
    assert cluster.resources(cluster.scale_up("gpu")) == {"nvidia.com/gpu": 4}


def test_the_owners_sharing_file_comes_back_with_the_templates_label(cluster, agent):
    set_with_owners_sharing(cluster)
    synced(agent, burst(timeSlicing=2))

    assert synced(agent, burst()).state == "done"
    assert cluster.resources(cluster.scale_up("gpu")) == {"nvidia.com/gpu": 4}


def test_where_machines_are_read_a_pin_is_found_before_any_drain(cluster, agent):
    cluster.add_machine_set("gpu")
    cluster.add_machine_set("other", labels={MIG: SMALL, "other": ""}, taints=[TAINT])
    node = cluster.scale_up("other")
    pinned = cluster.machine(node)
    selected = a100(selector={"other": ""}, mig=LARGE, remove={"taints": ["nvidia.com/gpu:NoSchedule"]})

    of_set = {"gpu": "T4", "gpusPerNode": 1, "machineSets": "gpu"}
    decision = synced(agent, inventory(selected, of_set, openshift="4.20"))

    assert f"writes {MIG}={SMALL}, nvidia.com/gpu:NoSchedule back" in decision.nodes[node].reason.message
    assert agent.events == [] and cluster.machine(node) == pinned


def test_a_label_that_a_person_changes_is_still_put_back(cluster, agent):
    cluster.add_machine_set("gpu")
    node = cluster.scale_up("gpu")
    synced(agent, inventory(a100(selector={ROLE: ""}, labels={"x": "ours"})))

    cluster.label(node, {"x": "edited"})

    assert agent.run().state == "done" and cluster.labels(node)["x"] == "ours"


def test_who_belongs_to_a_set(cluster, agent):
    long = "x" * 63
    for name in ("gpu", "gpu-large", long):
        cluster.add_machine_set(name)
    member, listed, outsider, cut = map(cluster.scale_up, ("gpu", "gpu", "gpu-large", long))
    cluster.create(manifest("Machine", "gpu-spare", machines.NAMESPACE, spec={}))
    cluster.add_nvidia_node("gpu-spare")
    sets = {"gpu": "A100-80GB", "gpusPerNode": 1, "machineSets": ["gpu", long]}

    decision = synced(agent, inventory(sets, a100(listed), a100(selector={ROLE: ""}), openshift="4.20"))

    assert [cluster.labels(node)[POOL] for node in (member, cut, listed, outsider)] == ["a", "a", "b", "c"]
    assert states(decision)["gpu-spare"] == "blocked MachineMisnamed"


@pytest.mark.parametrize(("values", "code"), [("a", "OwnerUnsynced"), ("ab", "TemplateConflict")])
def test_a_taint_in_git_conflicts_only_once_the_owner_has_synced(cluster, agent, values, code):
    cluster.add_machine_set("gpu", taints=[TAINT | {"value": value} for value in values])

    decision = synced(agent, burst(taints=["nvidia.com/gpu=b:NoSchedule"], sections={"ownedInGit": ["machineSets"]}))

    assert refusals(decision) == [code]


def test_a_set_in_git_is_only_checked(cluster, agent):
    cluster.add_machine_set("gpu")
    before = cluster.template("gpu")

    decision = synced(agent, burst(timeSlicing=2, sections={"ownedInGit": ["machineSets"]}))

    assert refusals(decision) == ["OwnerUnsynced"] and "components/machineset-gpu/" in decision.refusals[0].message
    assert cluster.template("gpu") == before
    assert dig(cluster.find("ConfigMap", "gpugen-sharing-config", nvidia.NAMESPACE), "data")


def test_an_accelerator_that_the_owner_has_renamed_keeps_that_name_on_a_new_node(cluster, agent):
    cluster.add_machine_set("gpu")
    synced(agent, burst())
    edit_set(cluster, {"spec": {"template": {"spec": {"metadata": {"labels": {ACCELERATOR: "theirs"}}}}}})
    node = cluster.scale_up("gpu")

    agent.run()

    assert cluster.labels(node)[ACCELERATOR] == "theirs"


def test_a_node_whose_machine_is_being_deleted_is_neither_repartitioned_nor_uncordoned(cluster, agent):
    cluster.add_machine_set("gpu")
    node = cluster.scale_up("gpu")
    cluster.add_gpu_pod("job", node)
    agent.sync(burst(mig=SMALL))
    agent.run(reaches("draining", node))

    cluster.patch("Machine", node, {"metadata": {"deletionTimestamp": cluster.now.isoformat()}}, machines.NAMESPACE)
    cluster.finish_pod("job")
    decision = [agent.step() for _ in range(5)][-1]

    assert (states(decision), cluster.is_cordoned(node)) == ({node: "draining ScalingDown"}, True)
    assert agent.events == [(node, "GpuDrainStarted")]


@pytest.mark.parametrize("then", [None, inventory()], ids=["beside its pool", "after its pool"])
def test_the_nodes_of_a_copied_set_keep_what_its_template_says(cluster, agent, then):
    cluster.add_machine_set("gpu")
    synced(agent, burst(mig=SMALL, labels={"x": "y"}, taints=["ours:NoSchedule"]))
    cluster.add_machine_set("gpu-copy")
    cluster.patch(
        "MachineSet", "gpu-copy", {"spec": {"template": {"spec": cluster.template("gpu")}}}, machines.NAMESPACE
    )
    node = cluster.scale_up("gpu-copy")
    before = cluster.nodes[node], cluster.machine(node)

    assert (synced(agent, then) if then else agent.run()).state == "done"

    assert (cluster.labels(node).get("x"), cluster.taints(node)) == ("y", ["ours:NoSchedule"])
    assert (cluster.nodes[node], cluster.machine(node)) == before


def test_a_set_that_leaves_with_the_upgrade_from_0_2_is_still_known(cluster, agent):
    cluster.add_machine_set("gpu")
    synced(agent, burst(labels={"x": "y"}))
    node = cluster.scale_up("gpu")
    cluster.patch("ConfigMap", "gpugen-state", {"metadata": {"annotations": {"gpugen/machines": "true"}}}, "gpugen")

    assert synced(agent, inventory()).state == "done" and "x" not in cluster.labels(node)


@pytest.mark.parametrize(
    ("owner", "keys", "state"),
    [
        ("gpugen-gpu", {"autoscale": {"min": 0, "max": 2}}, "done"),
        ("gpu", {"autoscale": {"min": 0, "max": 2}}, "failed"),
        ("gpu", {}, "done"),
    ],
)
def test_a_pool_is_not_done_while_another_autoscaler_has_its_set(cluster, agent, owner, keys, state):
    cluster.add_machine_set("gpu")
    owned = {"autoscaling.openshift.io/machineautoscaler": f"{machines.NAMESPACE}/{owner}"}
    edit_set(cluster, {"metadata": {"annotations": owned}})

    decision = synced(agent, burst(**keys))

    assert (decision.state, [each.code for each in decision.faults]) == (state, ["AutoscalerTaken"] * (state != "done"))
    assert POOL in cluster.template("gpu")["metadata"]["labels"]


@pytest.mark.parametrize(
    ("workers", "is_refused"),
    [
        pytest.param({"nfd-worker": "nvidia.com/gpu"}, True, id="kept off"),
        pytest.param({"nfd-worker": "ours"}, False, id="tolerated"),
        pytest.param({"nfd-worker": "other", "b-node-feature-discovery-worker": "ours"}, False, id="one of two"),
        pytest.param({"logging": "other"}, False, id="no NFD"),
    ],
)
def test_a_pool_at_zero_gets_no_taint_that_keeps_nfd_off(cluster, agent, workers, is_refused):
    cluster.add_machine_set("gpu")
    for name, key in workers.items():
        pods = {"spec": {"tolerations": [{"key": key, "operator": "Exists"}]}}
        cluster.create(manifest("DaemonSet", name, "nfd", spec={"template": pods}))

    decision = synced(agent, burst(taints=["ours:NoSchedule"]))

    assert refusals(decision) == ["TaintUntolerated"] * is_refused
    assert ("taints" in cluster.template("gpu")) == (not is_refused)


def test_a_pool_at_zero_gets_no_taint_that_the_operator_has_stopped_tolerating(cluster, agent):
    cluster.add_machine_set("gpu")
    cluster.edit_cluster_policy({"daemonsets": {"tolerations": [{"key": "ours", "operator": "Exists"}]}})

    decision = synced(agent, burst(taints=["nvidia.com/gpu:NoSchedule"]))

    assert refusals(decision) == ["TaintUntolerated"]
    assert "taints" not in cluster.template("gpu")


@pytest.mark.parametrize(
    "pool",
    [burst(taints=["ours:NoSchedule"]), inventory(a100(selector={"k": "v"}, taints=["ours:NoSchedule"]))],
    ids=["a set", "a node group"],
)
def test_a_pool_whose_nodes_work_without_nfd_is_not_refused_even_once_it_has_none(cluster, agent, pool):
    cluster.add_machine_set("gpu")
    cluster.create(manifest("DaemonSet", "nfd-worker", "nfd", spec={"template": {"spec": {}}}))
    node = cluster.scale_up("gpu")
    cluster.patch("Node", node, {"metadata": {"labels": {"k": "v"}}})
    assert synced(agent, pool).state == "done"

    cluster.delete_node(node)

    assert refusals(agent.run()) == []


def test_a_copied_set_that_joins_a_pool_is_told_to_drop_the_originals_autoscaler_annotation(cluster, agent):
    cluster.add_machine_set("gpu")
    copied = {"autoscaling.openshift.io/machineautoscaler": f"{machines.NAMESPACE}/gpugen-original"}
    edit_set(cluster, {"metadata": {"annotations": copied}})

    [fault] = synced(agent, burst(autoscale={"min": 0, "max": 2})).faults

    assert "remove its annotation autoscaling.openshift.io/machineautoscaler" in fault.cure

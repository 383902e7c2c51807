"""The agent beside Helm: it waits for values, makes no new edit, and gives up its earlier ones."""

import pytest

from tests.core.builders import DAEMON, a100, inventory, mi300x, refusals, states
from tests.harness.objects import manifest
from tests.harness.simulators import amd, nvidia
from tests.live.manifests import bare_plugin

POLICY = {"namespace": nvidia.NAMESPACE, "clusterPolicy": "gpu-cluster-policy"}
HELM = POLICY | {"helm": True}
PLUGIN = {"namespace": nvidia.NAMESPACE, "helm": {"chart": "nvidia-device-plugin"}}
MIXED = {"migStrategy": "mixed"}
RELEASED = {"annotations": {"meta.helm.sh/release-name": "gpu-operator"}}


def mark(cluster, marks=RELEASED):
    cluster.patch("ClusterPolicy", "gpu-cluster-policy", {"metadata": marks})


@pytest.mark.parametrize("marks", [RELEASED, {"labels": {"helm.sh/chart": "gpu-operator-v26.7.0"}}])
def test_a_policy_of_helms_is_not_edited(cluster, agent, marks):
    cluster.add_nvidia_node("n")
    mark(cluster, marks)
    before = cluster.cluster_policy()
    agent.sync(inventory(a100(timeSlicing=2)))

    [refusal] = agent.run().refusals

    assert (refusal.code, cluster.cluster_policy(), cluster.annotations("n")) == ("HelmOwned", before, {})
    assert "`nvidia: {helm: true}`" in refusal.cure


def test_a_device_config_from_the_chart_is_not_edited(cluster, agent):
    cluster.add_amd_node("n")
    marks = {"annotations": {"helm.sh/resource-policy": "keep"}}
    cluster.patch("DeviceConfig", "default", {"metadata": marks}, amd.NAMESPACE)
    agent.sync(inventory(mi300x(partition="CPX/NPS4")))

    [refusal] = agent.run().refusals

    assert refusal.code == "HelmOwned" and "helm/amd.yaml" in refusal.cure


def test_what_needs_no_edit_of_helms_policy_goes_ahead(cluster, agent):
    cluster.add_nvidia_node("n")
    mark(cluster)
    agent.sync(inventory(a100(mig="all-1g.10gb"), nvidia={"migStrategy": "single"}))

    assert (states(agent.run()), cluster.resources("n")) == ({"n": "up-to-date"}, {"nvidia.com/gpu": 7})


def test_no_node_is_drained_for_a_strategy_that_the_agent_may_not_set(cluster, agent):
    cluster.edit_cluster_policy({"mig": {"strategy": "mixed"}})
    cluster.add_nvidia_node("n", mig="all-balanced")
    mark(cluster)
    agent.sync(inventory(a100(mig="all-1g.10gb"), nvidia={"migStrategy": "single"}))

    assert "HelmOwned" in refusals(agent.run())
    assert cluster.labels("n")["nvidia.com/mig.config"] == "all-balanced"


def test_a_rollout_whose_edits_are_made_is_finished_and_can_be_reverted(cluster, agent):
    cluster.add_nvidia_node("n")
    agent.sync(inventory(a100(mig={"1g.10gb": 1, "3g.40gb": 1}), nvidia=MIXED))
    agent.run(lambda _: cluster.is_cordoned("n"))
    mark(cluster)

    assert states(agent.run()) == {"n": "up-to-date"}
    assert cluster.resources("n") == {"nvidia.com/mig-1g.10gb": 1, "nvidia.com/mig-3g.40gb": 1}

    agent.sync(inventory(a100(), nvidia={"migStrategy": "single"}))
    assert (states(agent.run()), cluster.resources("n")) == ({"n": "up-to-date"}, {"nvidia.com/gpu": 1})
    spec = cluster.cluster_policy()["spec"]
    assert (spec["mig"]["strategy"], spec["migManager"]["config"]["name"]) == ("single", "default-mig-parted-config")


def test_a_node_that_is_being_prepared_for_single_is_finished_under_helms_strategy(cluster, agent):
    cluster.edit_cluster_policy({"mig": {"strategy": "mixed"}})
    cluster.add_nvidia_node("n", mig="all-balanced")
    agent.sync(inventory(a100(mig="all-1g.10gb"), nvidia={"migStrategy": "single"}))
    agent.run(lambda _: cluster.is_cordoned("n"))
    mark(cluster)

    assert "HelmOwned" in refusals(agent.run())
    assert (cluster.is_cordoned("n"), cluster.resources("n")) == (False, {"nvidia.com/mig-1g.10gb": 7})
    assert cluster.cluster_policy()["spec"]["mig"]["strategy"] == "mixed"


def test_the_handover_changes_no_setting_and_no_node(cluster, agent):
    cluster.add_nvidia_node("n")
    pool = a100(mig={"1g.10gb": 3}, timeSlicing=2)
    agent.sync(inventory(pool, nvidia=MIXED))
    agent.run()
    mark(cluster)
    spec, node = cluster.cluster_policy()["spec"], cluster.nodes["n"]

    agent.sync(inventory(pool, nvidia=HELM | MIXED))

    assert states(agent.run()) == {"n": "up-to-date"}
    policy = cluster.cluster_policy()
    assert (policy["spec"], cluster.nodes["n"]) == (spec, node)
    assert policy["metadata"]["annotations"] == RELEASED["annotations"]
    assert not policy["metadata"]["managedFields"]


def test_the_file_is_filled_while_the_agent_waits_for_the_values(cluster, agent):
    cluster.add_nvidia_node("n")
    cluster.add_pod("nfd-worker-1", "n", namespace=nvidia.NAMESPACE, metadata=DAEMON)
    pool = a100(mig={"1g.10gb": 3}, taints=["new:NoSchedule"])
    agent.sync(inventory(pool, nvidia=HELM, rollout={"allowDriverRestart": True}))

    [refusal] = agent.decide().refusals
    agent.step()

    assert refusal.problem == (
        "ClusterPolicy gpu-cluster-policy is owned by Helm and lacks a toleration of new:NoSchedule in "
        'daemonsets.tolerations; migManager.config.name = "gpugen-mig-config"'
    )
    assert "a HelmRelease's `values`" in refusal.cure
    assert "1g.10gb" in cluster.find("ConfigMap", "gpugen-mig-config", nvidia.NAMESPACE)["data"]["config.yaml"]


def test_the_bare_plugin_is_judged_by_its_daemon_set(cluster, agent):
    cluster.add_nvidia_node("n")
    cluster.create(bare_plugin(namespace=nvidia.NAMESPACE))
    nfd = "nvidia-device-plugin-node-feature-discovery-worker-1"  # it is named for the release, and mounts no config
    cluster.add_pod(nfd, "n", namespace=nvidia.NAMESPACE, metadata=DAEMON)
    agent.sync(inventory(a100(timeSlicing=4), nvidia=PLUGIN))

    [refusal] = agent.decide().refusals
    agent.step()
    assert refusal.problem.endswith('is owned by Helm and lacks config.name = "gpugen-sharing-config"')

    cluster.create(bare_plugin(namespace=nvidia.NAMESPACE, config="gpugen-sharing-config"))
    cluster.edit_cluster_policy({"devicePlugin": {"config": {"name": "gpugen-sharing-config"}}})  # for the simulator

    assert (states(agent.run()), cluster.resources("n")) == ({"n": "up-to-date"}, {"nvidia.com/gpu": 4})
    assert "nvidia.com/mig.config" not in cluster.annotations("n")["gpugen/owned"]


def test_other_daemons_in_kube_system_are_not_taken_for_the_plugins(cluster, agent):
    cluster.add_nvidia_node("n")
    cluster.create(bare_plugin(namespace="kube-system", config="gpugen-sharing-config"))
    cluster.create(manifest("ConfigMap", "gpugen-sharing-config", "kube-system"))
    cluster.add_pod("aws-efa-k8s-device-plugin-1", "n", namespace="kube-system", metadata=DAEMON)
    agent.sync(inventory(a100(timeSlicing=4), nvidia=PLUGIN | {"namespace": "kube-system"}))

    agent.run(lambda _: "nvidia.com/device-plugin.config" in cluster.labels("n"), steps=5)

    assert cluster.labels("n")["gpugen/pool"] == "a"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (a100(mig={"1g.10gb": 3}), a100()),
        (mi300x(partition="CPX/NPS4"), mi300x(partition="SPX/NPS1")),
        (mi300x(), mi300x(partition="SPX/NPS1")),
    ],
    ids=["nvidia", "amd", "without-a-drain"],
)
def test_a_taint_that_leaves_with_its_toleration_does_not_wait_for_the_pods_it_keeps_off(cluster, agent, before, after):
    host = cluster.add_amd_node("n") if before["gpu"] == "MI300X" else cluster.add_nvidia_node("n")
    agent.sync(inventory(before | {"taints": ["old:NoSchedule"]}))
    agent.run()

    # Helm takes the toleration away with the next commit's values, and discovery stops with the other operands.
    cluster.edit_cluster_policy({"daemonsets": {"tolerations": None}})
    cluster.edit_device_config({"devicePlugin": {"devicePluginTolerations": None}})
    host.lacks_discovery = True
    cluster.settle()
    agent.sync(inventory(after))

    agent.run(lambda _: cluster.resources("n"))

    host.lacks_discovery = False
    assert (states(agent.run()), cluster.taints("n")) == ({"n": "up-to-date"}, [])


@pytest.mark.parametrize("layout", [{}, {"mig": "all-1g.10gb"}], ids=["without-a-drain", "with-one"])
@pytest.mark.parametrize("pool", ["a", "b"], ids=["in-its-pool", "in-another"])
def test_a_node_whose_taint_is_replaced_is_never_open_to_all_pods(cluster, agent, pool, layout):
    host = cluster.add_nvidia_node("n")
    agent.sync(inventory(a100(taints=["old:NoSchedule"])))
    agent.run()
    cluster.add_gpu_pod("job", "n")

    host.is_stalled = True  # the DaemonSets are rolled on other nodes first
    cluster.edit_cluster_policy({"daemonsets": {"tolerations": [{"key": "new", "operator": "Exists"}]}})
    agent.sync(inventory(pools={pool: a100(taints=["new:NoSchedule"], **layout)}))
    agent.step()
    assert "old:NoSchedule" in cluster.taints("n")

    host.is_stalled = False
    agent.run(lambda _: "old:NoSchedule" not in cluster.taints("n"))
    assert "new:NoSchedule" in cluster.taints("n")

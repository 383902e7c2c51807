"""The commands, on a cluster whose agent changes namespace."""

import json

from tests.core.builders import a100, inventory
from tests.harness.objects import manifest
from tests.live.manifests import cluster_policy, config_map, dump, nvidia_node
from tests.live.test_status import Deployment


def test_the_plan_of_a_move_keeps_the_pause(gpugen, write):
    state = config_map("gpugen-state", {}, "gpugen")
    state["metadata"]["annotations"] = {"gpugen/paused": "audit"}
    moved = "version: 1\n" + inventory(a100(mig="all-1g.10gb"), agent={"namespace": "ops"})
    write({"c.yaml": moved, "dump.json": dump(nvidia_node("n", config="all-disabled"), cluster_policy(), state)})

    plan = json.loads(gpugen("plan", "c.yaml", "--from", "dump.json", "--format", "json").stdout)

    assert [drain["waitsFor"] for drain in plan["drains"]] == ["Paused"]


def test_the_agent_that_has_the_rights_is_found_though_the_old_namespace_is_left():
    found = Deployment("n")
    found.sync(inventory(a100()))
    old = found.others["plan"]
    found.cluster.create(manifest("ConfigMap", "gpugen-state", "ops"))
    found.sync(inventory(a100(), agent={"namespace": "ops"}))
    found.others["plan"]["metadata"]["namespace"] = "ops"
    subjects = [{"kind": "ServiceAccount", "name": "gpugen-agent", "namespace": "ops"}]
    binding = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding", "subjects": subjects}
    found.others |= {"old": old, "binding": binding | {"metadata": {"name": "gpugen-agent"}}}

    assert found.read().desired.namespace == "ops"

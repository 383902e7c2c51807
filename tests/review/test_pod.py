import json
import subprocess

import pytest

from tests.overlay import documents

FLEET = {
    "inventories/lab.yaml": """
        version: 1
        openshift: 4.20
        pools:
          Big_Ones: {gpu: H100-80GB, gpusPerNode: 8, nodes: [a], taints: [team=x:NoSchedule, soft:PreferNoSchedule]}
          sliced: {gpu: A100-80GB, gpusPerNode: 2, nodes: [b], mig: [{devices: [0], slices: {1g.10gb+me: 1}}]}
          shared: {gpu: T4, gpusPerNode: 1, nodes: [c], timeSlicing: {replicas: 4, rename: true}}
          empty: {gpu: A30, gpusPerNode: 1, nodes: [d], mig: all-enabled}
          amd:
            gpu: MI300X
            gpusPerNode: 2
            nodes: [e]
            partition: [{count: 1, mode: SPX/NPS1}, {count: 1, mode: CPX/NPS1}]
        nvidia: {migStrategy: mixed}
        amd: {resourceNaming: mixed}
    """,
    "inventories/edge.yaml": "version: 1\npools: {shared: {gpu: T4, gpusPerNode: 1, nodes: [a]}}",
}


def test_the_pod_has_what_show_says(write, gpugen):
    write(FLEET)
    devices = {}
    for cluster in json.loads(gpugen("show", "--format", "json").stdout)["clusters"]:
        for pool in cluster["pools"]:
            assert pool["pod"]["resources"].keys() == pool["resources"].keys()
            for resource, device in pool["pod"]["resources"].items():
                printed = gpugen("pod", pool["name"], "--cluster", cluster["name"], "--resource", resource).stdout
                [pod] = documents(printed)
                assert pod["spec"]["containers"][0]["resources"]["limits"][resource] == 1
                assert pod["spec"]["nodeSelector"] == pool["pod"]["nodeSelector"]
                assert pod["spec"].get("tolerations", []) == pool["pod"]["tolerations"]
                devices[pool["name"], resource] = device
    assert devices == {
        ("Big_Ones", "nvidia.com/gpu"): "whole H100-80GB",
        ("amd", "amd.com/cpx_nps1"): "MI300X CPX/NPS1 partition",
        ("amd", "amd.com/spx_nps1"): "whole MI300X",
        ("shared", "nvidia.com/gpu"): "whole T4",
        ("shared", "nvidia.com/gpu.shared"): "T4, time-sliced x 4",
        ("sliced", "nvidia.com/gpu"): "whole A100-80GB",
        ("sliced", "nvidia.com/mig-1g.10gb.me"): "A100-80GB 1g.10gb+me slice",
    }


def test_a_described_pools_pod_finds_the_driver_where_gke_mounts_it(write, gpugen, workdir):
    pool = "{gpu: L4, gpusPerNode: 1, selector: {a: b}, describeOnly: true}"
    program = '#!/bin/sh\necho "$LD_LIBRARY_PATH" "$@"'
    write({"inventories/gke.yaml": f"version: 1\npools: {{l4: {pool}}}", "mount/bin/nvidia-smi": program})
    (workdir / "mount/bin/nvidia-smi").chmod(0o755)

    [pod] = documents(gpugen("pod", "l4").stdout)

    command = [word.replace("/usr/local/nvidia", "mount") for word in pod["spec"]["containers"][0]["command"]]
    assert subprocess.check_output(command, text=True) == "mount/lib64 -L\n"


def test_a_pool_of_one_cluster_with_one_resource_needs_no_option(write, gpugen):
    write(FLEET)
    [pod] = documents(gpugen("pod", "Big_Ones").stdout)
    assert pod["metadata"] == {"generateName": "big-ones-"}
    assert pod["spec"]["nodeSelector"] == {"gpugen/pool": "Big_Ones"}
    assert pod["spec"]["tolerations"] == [{"key": "team", "operator": "Equal", "value": "x", "effect": "NoSchedule"}]


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ("slised", "there is no pool 'slised'; did you mean sliced?"),
        ("shared", "add --cluster with edge or lab"),
        ("shared --cluster labs", "did you mean lab?"),
        ("amd --cluster edge", "edge has no pool 'amd'"),
        ("amd", "add --resource with amd.com/cpx_nps1 or amd.com/spx_nps1"),
        ("Big_Ones --resource nvidia.com/gpus", "did you mean nvidia.com/gpu?"),
        ("empty", "offers nothing"),
    ],
)
def test_an_unclear_request_prints_no_pod(write, gpugen, arguments, says):
    write(FLEET)
    result = gpugen("pod", *arguments.split())
    assert (result.exit_code, result.stdout) == (2, "")
    assert says in result.stderr


def test_a_pod_is_submitted_through_a_queue_that_has_its_pool(write, gpugen):
    queues = "{research: {namespaces: [lab], pools: {a: 1}, localQueue: jobs}, other: {namespaces: [x], pools: {b: 1}}}"
    pools = ", ".join(f"{name}: {{gpu: T4, gpusPerNode: 1, nodes: [{name}]}}" for name in "ab")
    write({"inventories/c.yaml": f"version: 1\npools: {{{pools}}}\nkueue: {{queues: {queues}}}"})

    [pod] = documents(gpugen("pod", "a", "--queue", "research").stdout)
    refused = gpugen("pod", "a", "--queue", "other")

    assert pod["metadata"]["labels"] == {"kueue.x-k8s.io/queue-name": "jobs"}
    assert pod["spec"]["nodeSelector"] == {"gpugen/pool": "a"}
    assert (refused.exit_code, refused.stdout) == (2, "")
    assert "research" in refused.stderr

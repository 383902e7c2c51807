"""The API server keeps ten managers of an object apart, and merges the older ones."""

import pytest

pytestmark = pytest.mark.cluster


def test_the_agent_lifts_its_cordon_however_many_others_have_written_to_the_node(cluster, merge_until):
    cluster.add_nvidia_node("gpu-1")
    cluster.add_gpu_pod("job", "gpu-1")
    merge_until("pools: {a: {gpu: A100-80GB, gpusPerNode: 1, nodes: [gpu-1], mig: all-1g.10gb}}", "PodsRunning")
    assert cluster.is_cordoned("gpu-1")

    for number in range(12):
        cluster.kubectl("annotate", "node", "gpu-1", f"example.com/note-{number}=yes", f"--field-manager=tool-{number}")
    entries = cluster.api.get("Node", "gpu-1")["metadata"]["managedFields"]
    owners = [entry["manager"] for entry in entries if "f:unschedulable" in entry["fieldsV1"].get("f:spec", {})]
    assert owners == ["ancient-changes"]
    cluster.finish_pod("job")
    cluster.argo.agent().run()

    assert (cluster.resources("gpu-1"), cluster.is_cordoned("gpu-1"), cluster.taints("gpu-1")) == (
        {"nvidia.com/gpu": 7},
        False,
        [],
    )

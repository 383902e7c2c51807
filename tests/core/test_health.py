"""What is wrong with a node: its state for the agent, and its faults for `verify`."""

from dataclasses import replace

import pytest

from gen.core.decide import decide
from gen.core.desired import Desired
from gen.core.kube.pods import Pod
from gen.core.vendors import AMD, NVIDIA
from tests.live import pods
from tests.memory import rendered

from .builders import SHARING, a100, inventory, mi300x, own_file, states

GPU = "nvidia.com/gpu"
WHOLE, SLICE, VFIO = ({"attributes": {"type": {"string": kind}}} for kind in ("gpu", "mig", "vfio"))
DONE, LACKING = ("up-to-date", []), ("failed ResourcesMissing", ["ResourcesMissing"])


def judged(agent, labels=None, resources=None):
    """Return the state and the faults of node n an hour after a run, if it then shows these labels and resources."""
    agent.run()
    agent.cluster.advance(3600)
    snapshot = agent.snapshot()
    node = snapshot.nodes["n"]
    node = replace(node, labels={**node.labels, **(labels or {})})
    if resources is not None:
        node = replace(node, resources=resources, capacity=resources)
    decision = decide(agent.desired, replace(snapshot, nodes={"n": node}), agent.cluster.now)
    return states(decision)["n"], [" ".join((each.code, *each.key)) for each in decision.node_faults.get("n", ())]


@pytest.mark.parametrize(
    ("labels", "verdict"),
    [
        ({f"{GPU}.product": "NVIDIA-A30"}, ("blocked WrongHardware", ["WrongHardware gpu"])),
        ({f"{GPU}.product": "A100-SXM4-80GB"}, DONE),
        ({f"{GPU}.count": "3"}, ("failed WrongHardware", ["WrongHardware gpusPerNode"])),
    ],
)
def test_other_nvidia_hardware_is_never_up_to_date(cluster, agent, labels, verdict):
    cluster.add_nvidia_node("n")
    agent.sync(inventory(a100()))

    assert judged(agent, labels) == verdict


@pytest.mark.parametrize("partition", [{}, {"partition": "CPX/NPS4"}])
def test_another_amd_model_is_neither_up_to_date_nor_repartitioned(cluster, agent, partition):
    cluster.add_amd_node("n")
    agent.sync(inventory(mi300x(**partition) | {"gpu": "MI325X"}))

    assert judged(agent) == ("blocked WrongHardware", ["WrongHardware gpu"])
    assert (cluster.resources("n"), cluster.is_cordoned("n")) == ({"amd.com/gpu": 8}, False)


@pytest.mark.parametrize(
    ("labels", "default", "state"),
    [
        ({}, {}, "failed ResourcesMissing"),
        ({SHARING: "ours"}, {}, "up-to-date"),
        ({}, {"default": "ours"}, "up-to-date"),
    ],
    ids=["nobody asks for it", "a label of the user's", "the operator's default"],
)
def test_sharing_that_lingers_is_not_up_to_date(cluster, agent, labels, default, state):
    cluster.add_nvidia_node("n")
    own_file(cluster, "devicePlugin", {"ours": {}}, **default)
    agent.sync(inventory(a100()))

    assert judged(agent, {f"{GPU}.replicas": "3", **labels}, {GPU: 3}) == (state, ["ResourcesMissing"])


@pytest.mark.parametrize(
    ("layout", "slices", "verdict"),
    [
        (None, [[WHOLE, WHOLE]], DONE),
        (None, [[WHOLE], [WHOLE]], DONE),
        (None, [[WHOLE, WHOLE, VFIO, VFIO]], DONE),
        (None, [[WHOLE]], LACKING),
        (None, [[]], LACKING),
        (None, [[WHOLE, SLICE]], LACKING),
        ("all-3g.40gb", [[SLICE] * 4], DONE),
        ("all-3g.40gb", [[SLICE] * 3], LACKING),
        ("all-7g.80gb", [[WHOLE, WHOLE]], LACKING),
    ],
)
def test_a_dra_node_is_judged_by_its_devices(cluster, agent, layout, slices, verdict):
    cluster.add_nvidia_node("n", gpus=2)
    agent.sync(inventory(a100(gpusPerNode=2, **({"mig": layout} if layout else {}))))
    agent.run()
    cluster.slices += [{"spec": {"driver": "gpu.nvidia.com", "nodeName": "n", "devices": each}} for each in slices]

    assert judged(agent, resources={}) == verdict


@pytest.mark.parametrize(("mode", "verdict"), [("pf-passthrough", DONE), ("container", LACKING)])
def test_an_amd_host_of_virtual_machines_is_healthy(cluster, agent, mode, verdict):
    cluster.add_amd_node("n")
    agent.sync(inventory(mi300x()))

    assert judged(agent, {"amd.com/gpu.mode": mode}, {}) == verdict


def test_a_fault_is_known_without_pods_and_while_the_agent_is_patient(cluster, agent):
    cluster.add_nvidia_node("n")
    agent.sync(inventory(a100(mig="all-2g.20gb")))

    decision = decide(agent.desired, agent.snapshot(with_pods=False), cluster.now)
    assert (decision.lacks_pods, decision.problems) == (True, [])
    assert [fault.problem for fault in decision.node_faults["n"]] == [f"it should offer 3 {GPU}; it offers 1 {GPU}"]


@pytest.mark.parametrize(
    ("name", "vendor"),
    [("nvidia-mig-manager", NVIDIA), ("gpu-feature-discovery", NVIDIA), ("lab-device-plugin", AMD)],
)
def test_operators_may_share_a_namespace(name, vendor):
    shared = {"namespace": "accelerators"}
    desired = Desired.parse(rendered(inventory(a100(), mi300x("m"), nvidia=shared, amd=shared)))
    pod = pods.pod(f"accelerators/{name}-x", "n", {}, owner=f"DaemonSet {name}")

    assert Pod.from_json(pod, desired, {}).operand_of == vendor.name


@pytest.mark.parametrize(("upload", "digests"), [({"cloudpak.json": "{}"}, 2), ({}, 1)])
def test_the_digest_covers_the_runtimes_that_a_run_uploads(upload, digests):
    files = {**rendered(inventory(a100())), **upload}
    found = {Desired.parse({**files, f"runtimes/{name}.json": "{}"}).digest for name in ("r", "python")}

    assert len(found) == digests

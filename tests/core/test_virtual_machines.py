"""A node whose GPUs go to virtual machines offers pods none, and is healthy."""

from datetime import UTC, datetime

import pytest

from gen.core.decide import decide
from gen.core.desired import Desired
from gen.core.kube.nodes import Node
from gen.core.snapshot import Snapshot
from tests.core.builders import a100, inventory, states
from tests.live.manifests import node

PASSTHROUGH = {"nvidia.com/gpu.workload.config": "vm-passthrough"}


@pytest.mark.parametrize(
    ("keys", "labels", "state"),
    [
        pytest.param({"labels": PASSTHROUGH}, PASSTHROUGH, "up-to-date", id="by the pool's label"),
        pytest.param({}, PASSTHROUGH, "up-to-date", id="by someone else's"),
        pytest.param({}, {"nvidia.com/gpu.deploy.vfio-manager": "true"}, "up-to-date", id="by the default workload"),
        pytest.param({}, {}, "failed ResourcesMissing", id="not at all"),
        pytest.param({"mig": "all-1g.10gb"}, PASSTHROUGH, "blocked LayoutUnsupported", id="in a MIG pool"),
    ],
)
def test_a_node_that_offers_no_gpus(overlay, workdir, keys, labels, state):
    overlay(inventory(a100(**keys)))
    folder = workdir / "overlays/test"
    desired = Desired.parse({path.relative_to(folder).as_posix(): path.read_text() for path in folder.rglob("*.json")})
    found = Node.from_json(node("n", labels, {"nvidia.com/GA100_A100_SXM4_80GB": 1}))

    def decided(each):
        return decide(desired, Snapshot(nodes={"n": each}, pods={"n": []}, objects={}), datetime.now(UTC))

    if not keys.get("mig"):
        found = decided(found).nodes["n"].target.applied_to(found)
    assert states(decided(found)) == {"n": state}

"""The desired state as it is read from an overlay."""

import json

import pytest

from gen.core.desired import Desired, members_digest
from tests.core.builders import a100, inventory
from tests.memory import rendered

RELEASED_PATCH = {
    "apiVersion": "nvidia.com/v1",
    "kind": "ClusterPolicy",
    "metadata": {"name": "gpu-cluster-policy"},
    "spec": {
        "mig": {"strategy": "mixed"},
        "migManager": {"config": {"name": "gpugen-mig-config", "default": ""}},
        "daemonsets": {
            "tolerations": [
                {"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"},
                {"key": "reserved", "operator": "Exists", "effect": "NoSchedule"},
            ]
        },
    },
}


@pytest.fixture
def files():
    pool = a100(mig={"1g.10gb": 3}, taints=["reserved:NoSchedule"])
    return rendered(inventory(pool, nvidia={"migStrategy": "mixed"}))


def with_settings(files, **settings):
    return files | {"agent.json": json.dumps(json.loads(files["agent.json"]) | settings)}


def test_a_patch_as_the_release_rendered_it_makes_the_same_edit(cluster, files):
    released = with_settings(files, ownedInGit=[]) | {"patches/clusterpolicy.json": json.dumps(RELEASED_PATCH)}

    (old,), (new,) = Desired.parse(released).patches.values(), Desired.parse(files).patches.values()

    policy = cluster.cluster_policy()
    assert old.ref == new.ref
    assert old.applied(policy, {}) == new.applied(policy, {}) != policy


def test_the_nodes_of_a_further_config_map_join_their_pool(files):
    part = {"a": ["n2", "n3"]}
    files = with_settings(files, members={"gpugen-members-1": members_digest(part)})

    desired = Desired.parse(files | {"members/1.json": json.dumps(part)})

    assert {name: pool.name for name, pool in desired.listed.items()} == {"n": "a", "n2": "a", "n3": "a"}

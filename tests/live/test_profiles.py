"""`import` of hardware profiles: what is rendered afterwards is what the cluster had, or a note says otherwise."""

import pytest

from tests.live.manifests import manifest, nvidia_node
from tests.overlay import documents

CPU = {"identifier": "cpu", "minCount": 1, "defaultCount": 2}
MEMORY = {"identifier": "memory", "minCount": "1Gi", "defaultCount": "4Gi"}
GPU = {"identifier": "nvidia.com/gpu", "minCount": 1, "defaultCount": 1}


def profile(*identifiers, tolerations=(), version="v1"):
    spec = {"identifiers": identifiers, "scheduling": {"type": "Node", "node": {"tolerations": tolerations}}}
    return manifest(f"infrastructure.opendatahub.io/{version}", "HardwareProfile", "gpu", "lab", spec=spec)


@pytest.fixture
def taken_over(imported, overlay):
    """Returns the profile as it is rendered after an import, and the import's notes."""

    def taken_over(found, **node):
        result = imported(nvidia_node("n", **{"layout": [None] * 2} | node), found)
        path = overlay(result.text.replace("version: 1\n", "")).path / "profiles/gpu.yaml"
        return documents(path.read_text())[0], result.notes

    return taken_over


@pytest.mark.parametrize("version", ["v1alpha1", "v1"])
def test_the_api_version_is_kept(taken_over, version):
    found = profile(CPU, MEMORY, GPU, version=version)
    assert taken_over(found)[0]["apiVersion"] == found["apiVersion"]


@pytest.mark.parametrize(
    ("layout", "stated", "most", "is_noted"),
    [
        ([None] * 2, 8, 2, True),
        ([None] * 2, 1, 1, False),
        ([None] * 2, None, 2, False),
        ([{"1g.10gb": 7}], None, 7, False),
    ],
)
def test_a_user_can_ask_for_as_many_gpus_as_a_pod_could_get_before(taken_over, layout, stated, most, is_noted):
    rendered, notes = taken_over(profile(CPU, MEMORY, GPU | {"maxCount": stated}), layout=layout)

    assert rendered["spec"]["identifiers"][2]["maxCount"] == most
    assert ("now allows" in notes) == is_noted


@pytest.mark.parametrize(("effect", "is_kept"), [("NoSchedule", True), ("NoExecute", False)])
def test_a_toleration_of_one_value_is_kept_or_the_change_is_noted(taken_over, effect, is_kept):
    tolerations = [{"key": "team", "operator": "Equal", "value": "ml", "effect": effect}]
    rendered, notes = taken_over(profile(CPU, MEMORY, GPU, tolerations=tolerations), taints=[f"team=ml:{effect}"])

    assert (rendered["spec"]["scheduling"]["node"]["tolerations"] == tolerations) == is_kept
    assert ("will tolerate team with any value" in notes) != is_kept


@pytest.mark.parametrize(
    ("identifiers", "reason"),
    [
        ((CPU, MEMORY), "it asks for no GPU"),
        ((CPU, MEMORY, GPU | {"defaultCount": 3}), "its default is more nvidia.com/gpu than a pod can get"),
        ((CPU, MEMORY | {"defaultCount": "8G"}, GPU), "it allows 8G memory, and a profile needs a whole number of Mi"),
    ],
)
def test_a_profile_that_is_left_out_is_named(imported, identifiers, reason):
    result = imported(nvidia_node("n", layout=[None] * 2), profile(*identifiers))

    assert "hardwareProfiles" not in result.inventory
    assert f"HardwareProfile lab/gpu is left out, and stays as it is: {reason}" in result.notes

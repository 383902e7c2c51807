import pytest

from gen.core.desired import Rollout
from gen.core.kube.names import vendor_of
from gen.core.kube.records import Aspect, Change
from gen.core.kube.taints import Taint
from gen.observe.gpus import model_of


@pytest.mark.parametrize(("setting", "nodes", "batch"), [(3, 2, 3), ("25%", 11, 2), ("10%", 4, 1), ("100%", 7, 7)])
def test_a_percentage_rounds_down_but_not_to_zero(setting, nodes, batch):
    rollout = Rollout(*[None] * len(Rollout._fields))._replace(max_unavailable=setting)

    assert rollout.batch_size(nodes) == batch


@pytest.mark.parametrize(
    ("toleration", "is_spared"),
    [
        ({"operator": "Exists"}, True),
        ({"key": "reserved", "value": "yes"}, True),
        ({"key": "reserved"}, False),
        ({"key": "reserved", "operator": "Exists", "effect": "NoSchedule"}, False),
        ({"key": "reserved", "operator": "Exists", "tolerationSeconds": 300}, False),
    ],
)
def test_which_tolerations_spare_a_pod(toleration, is_spared):
    assert Taint("reserved", "NoExecute", "yes").tolerated_by([toleration]) is is_spared


@pytest.mark.parametrize(
    ("resource", "vendor"),
    [
        ("nvidia.com/gpu.shared", "nvidia"),
        ("nvidia.com/mig-1g.10gb.me", "nvidia"),
        ("amd.com/cpx_nps4", "amd"),
        ("nvidia.com/hostdev", None),
    ],
)
def test_which_resources_make_a_gpu_pod(resource, vendor):
    assert vendor_of(resource) == vendor


@pytest.mark.parametrize(
    "product", ["A100-SXM4-80GB", "NVIDIA-A100-SXM4-80GB-MIG-1g.10gb-SHARED", "NVIDIA-A100-SXM4-80GB-MIG-INVALID"]
)
def test_a_layout_does_not_change_a_nodes_model(product):
    assert model_of(product) == model_of("NVIDIA-A100-SXM4-80GB") != model_of("NVIDIA-A100-SXM4-40GB")


def test_each_aspect_has_a_field():
    assert Change("a", "", (Taint("b", "NoExecute"),), (("c", None),), "").aspects == set(Aspect)
    assert Change(mps="").aspects == {Aspect.MPS}

import json
import re
from collections import Counter
from fractions import Fraction
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.overlay import documents

POOLS = """
nvidia: {migStrategy: mixed}
pools:
  notebooks: {gpu: A100-80GB, gpusPerNode: 4, nodes: ["gpu-[1-4]"], mig: all-1g.10gb}
  training: {gpu: H100-80GB, gpusPerNode: 8, nodes: [dgx-1, dgx-2], taints: ["whole:NoSchedule"]}
"""
LAYOUTS = [
    {"gpu": "T4"},
    {"gpu": "T4", "timeSlicing": {"replicas": 125, "rename": True}},
    {"gpu": "A100-80GB", "mig": "all-balanced"},
    {"gpu": "A100-80GB", "mig": [{"devices": [0], "slices": {"1g.10gb+me": 1, "4g.40gb": 1}}]},
    {"gpu": "A30", "mig": "all-1g.6gb"},
    {"gpu": "H100-80GB", "mig": "all-3g.40gb"},
    {"gpu": "MI300X", "partition": "CPX/NPS4"},
]


def queues(overlay):
    found = [obj for path in overlay.path.glob("kueue/queues/*") for obj in documents(path.read_text())]
    return {obj["metadata"]["name"]: obj["spec"] for obj in found if obj["kind"] == "ClusterQueue"}


def quotas(spec):
    flavors = [flavor for group in spec["resourceGroups"] for flavor in group["flavors"]]
    return {(flavor["name"], quota["name"]): quota for flavor in flavors for quota in flavor["resources"]}


def assert_kueue_accepts(spec, api):
    """The rules of Kueue's pkg/webhooks/clusterqueue_webhook.go, and the sizes in its CRDs."""
    groups, most = spec["resourceGroups"], {"v1beta1": 16, "v1beta2": 64}[api]
    resources = [name for group in groups for name in group["coveredResources"]]
    flavors = [flavor["name"] for group in groups for flavor in group["flavors"]]
    assert len(groups) <= 16
    assert len(set(resources)) == len(resources) <= 256
    assert len(set(flavors)) == len(flavors) <= 256
    for group in groups:
        sizes = len(group["flavors"]), len(group["coveredResources"])
        assert 1 <= min(sizes) <= max(sizes) <= most
        assert sizes[0] * sizes[1] <= 512
        for flavor in group["flavors"]:
            assert [quota["name"] for quota in flavor["resources"]] == group["coveredResources"]
    for quota in quotas(spec).values():
        assert re.fullmatch(r"0|[1-9]\d*(?<!000)(m|k|M|[KMGTP]i)?", quota["nominalQuota"])
        assert quota.get("lendingLimit", "0") == "0"
        assert (
            not quota.keys() & {"borrowingLimit", "lendingLimit"} or spec[{"v1beta1": "cohort"}.get(api, "cohortName")]
        )


@st.composite
def inventories(draw):
    layouts = draw(st.lists(st.sampled_from(LAYOUTS), min_size=1, max_size=24))
    pools = {
        f"P_{n}": layout | {"gpusPerNode": 8, "selector": {"n": n}, "expectedNodes": draw(st.integers(0, 3))}
        for n, layout in enumerate(layouts)
    }
    queue = st.fixed_dictionaries(
        {
            "namespaces": st.just(["a", "b"]),
            "pools": st.sampled_from(["all", "33%", "12.5%", 0]).flatmap(
                lambda share: (
                    st.just(dict.fromkeys(pools, share)) | st.dictionaries(st.sampled_from(list(pools)), st.just(share))
                )
            ),
        },
        optional={
            "borrow": st.booleans(),
            "lend": st.booleans(),
            "cohort": st.just("own"),
            "cpu": st.sampled_from(["12000m", 2000, 0.5]),
            "resources": st.just({"rdma/ib": 8}),
        },
    )
    kueue = {"api": draw(st.sampled_from(["v1beta1", "v1beta2"]))}
    kueue["queues"] = draw(st.dictionaries(st.sampled_from("qrs"), queue, min_size=1))
    strategies = {"nvidia": {"migStrategy": "mixed"}, "amd": {"resourceNaming": "mixed"}}
    return {"version": 1, "pools": pools, "kueue": kueue, **strategies}


@given(inventories())
def test_kueue_accepts_whatever_is_rendered_and_the_quota_is_the_share(write, gpugen, inventory):
    write({"inventories/test.yaml": json.dumps(inventory)})
    result = gpugen("render")
    if result.exit_code:
        assert inventory["kueue"]["api"] == "v1beta1"
        assert "do not fit the resource groups" in result.stderr
        return
    shown = json.loads(gpugen("show", "--format", "json").stdout)["clusters"][0]["pools"]
    flavors = {obj["metadata"]["name"] for obj in documents(Path("overlays/test/kueue/flavors.yaml").read_text())}
    for name, queue in inventory["kueue"]["queues"].items():
        spec = documents(Path(f"overlays/test/kueue/queues/{name}.yaml").read_text())[0]["spec"]
        assert_kueue_accepts(spec, inventory["kueue"]["api"])
        assert {flavor for flavor, _ in quotas(spec)} <= flavors
        expected = Counter()
        for pool in shown:
            share = Fraction(str(queue["pools"].get(pool["name"], 0)).replace("all", "100").rstrip("%")) / 100
            for resource, number in pool["resources"].items():
                expected[f"gpugen-p-{pool['name'][2:]}", resource] = int(share * number * pool["nodeCount"])
        found = {key: quota["nominalQuota"] for key, quota in quotas(spec).items() if key[0] != "gpugen-any"}
        assert Counter({key: int(text.replace("k", "000")) for key, text in found.items()}) == expected


def test_pools_that_share_no_resource_are_split_when_one_group_would_be_too_large(overlay):
    pools = {f"p{n}": LAYOUTS[n % 2] | {"gpusPerNode": 1, "nodes": []} for n in range(20)}
    queue = {"namespaces": ["a"], "pools": dict.fromkeys(pools, 0), "prefer": ["p8", "p4"]}
    [spec] = queues(overlay(f"pools: {pools}\nkueue: {{api: v1beta1, queues: {{q: {queue}}}}}")).values()
    assert_kueue_accepts(spec, "v1beta1")
    _, whole, shared = spec["resourceGroups"]
    assert (whole["coveredResources"], shared["coveredResources"]) == (["nvidia.com/gpu"], ["nvidia.com/gpu.shared"])
    assert [flavor["name"] for flavor in whole["flavors"][:3]] == ["gpugen-p8", "gpugen-p4", "gpugen-p0"]


def test_only_a_borrower_borrows_and_a_lender_can_take_its_quota_back(overlay):
    specs = queues(
        overlay(
            POOLS
            + """kueue:
  queues:
    borrower: {namespaces: [a], pools: {training: 0}, borrow: true, cpu: 64}
    lender: {namespaces: [b], pools: {training: 50%}}
    apart: {namespaces: [c], pools: {training: 50%}, lend: false}"""
        )
    )
    assert {name: spec.get("cohortName") for name, spec in specs.items()} == {
        "borrower": "gpugen",
        "lender": "gpugen",
        "apart": None,
    }
    limits = {
        name: quotas(spec)["gpugen-training", "nvidia.com/gpu"].get("borrowingLimit") for name, spec in specs.items()
    }
    assert limits == {"borrower": None, "lender": "0", "apart": None}
    assert specs["lender"]["preemption"] == {"reclaimWithinCohort": "Any"}
    assert quotas(specs["lender"])["gpugen-any", "cpu"]["lendingLimit"] == "0"  # else the borrower's 64 is no limit


@pytest.mark.parametrize(("share", "quota"), [("all", "8"), ("50%", "4"), (12, "12")])
def test_a_node_out_of_service_lowers_a_percentage_but_not_a_count(overlay, share, quota):
    pools = POOLS.replace("dgx-2],", "dgx-2], outOfService: [dgx-2],")
    specs = queues(overlay(pools + f"kueue: {{queues: {{q: {{namespaces: [a], pools: {{training: {share}}}}}}}}}"))
    assert quotas(specs["q"])["gpugen-training", "nvidia.com/gpu"]["nominalQuota"] == quota


def test_alone_the_section_gives_flavors_and_no_rights_off_openshift(overlay):
    built = overlay(POOLS + "kueue: {flavors: {training: h100}}").build()
    assert {key for key in built if key[0] == "ResourceFlavor" or "argocd" in key[1]} == {
        ("ResourceFlavor", "gpugen-notebooks"),
        ("ResourceFlavor", "h100"),
    }


def test_the_bounds_of_a_priority_are_given_as_they_must_be_typed(check):
    [finding] = check("pools: {}\nkueue: {priorities: {big: 99999999999}}")
    assert finding.help == "write a number from -2147483648 to 2147483647"


@pytest.mark.parametrize(
    ("strategy", "label", "is_refused"),
    [
        ("single", "nvidia.com/mig.config: all-2g.20gb", False),
        ("single", "nvidia.com/mig.config: all-1g.10gb", True),
        ("single", "nvidia.com/gpu.product: NVIDIA-A100-SXM4-80GB-MIG-2g.20gb", False),
        ("single", "nvidia.com/gpu.product: NVIDIA-A100-SXM4-80GB-MIG-1g.10gb", True),
        ("single", "nvidia.com/gpu.product: NVIDIA-A100-SXM4-80GB", True),
        ("mixed", "nvidia.com/gpu.product: NVIDIA-A100-SXM4-80GB", False),
        ("single", "card: a100", False),
    ],
)
def test_a_flavor_may_not_keep_a_label_of_another_layout(check, strategy, label, is_refused):
    found = check(f"""
        nvidia: {{migStrategy: {strategy}}}
        pools: {{a: {{gpu: A100-80GB, gpusPerNode: 1, nodes: [a], mig: all-2g.20gb}}}}
        kueue: {{flavorLabels: {{a: {{{label}}}}}}}
    """)
    assert [finding.rule for finding in found] == ["invalid-queue"] * is_refused


@pytest.mark.parametrize(
    ("other", "is_refused"),
    [
        ("gpu: H100-80GB, nodes: [b], labels: {team: ml}", True),
        ("gpu: H100-80GB, selector: {team: ml, zone: b}", True),
        ("gpu: H100-80GB, nodes: [b], labels: {team: web}", False),
        ("gpu: MI300X, nodes: [b], labels: {team: ml}", False),
    ],
)
def test_a_flavors_labels_may_not_lead_to_another_pool(check, other, is_refused):
    found = check(f"""
        pools:
          a: {{gpu: T4, gpusPerNode: 1, nodes: [a], labels: {{team: ml}}}}
          b: {{gpusPerNode: 1, {other}}}
        kueue: {{flavorLabels: {{a: {{team: ml}}}}}}
    """)
    assert [finding.rule for finding in found] == ["invalid-queue"] * is_refused

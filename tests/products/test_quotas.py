import json

import pytest

from tests.overlay import Overlay, documents

INVENTORY = """
nvidia: {migStrategy: mixed}
amd: {resourceNaming: mixed}
pools:
  a: {gpusPerNode: 2, nodes: [a], LAYOUT}
quotas:
  n: {pools: {}, cpu: 2000, description: "<b>CS 101</b>"}
"""


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("gpu: A100-80GB, mig: all-balanced", "gpu: A100-80GB"),
        ("gpu: A100-80GB", "gpu: A100-80GB, mig: all-1g.10gb"),
        ("gpu: T4, timeSlicing: {replicas: 2, rename: true}", "gpu: T4"),
        ("gpu: A100-80GB, mig: all-1g.10gb, timeSlicing: {replicas: 2, rename: true}", "gpu: A100-80GB"),
        ("gpu: T4", "gpu: MI210"),
        ("gpu: MI210", "gpu: T4"),
        ("gpu: MI300X, partition: CPX/NPS4", "gpu: MI300X, partition: SPX/NPS1"),
    ],
)
def test_a_quota_closes_what_a_node_offers_before_and_after_its_rollout(overlay, gpugen, before, after):
    offered = set()
    for layout in (before, after):
        path = overlay(INVENTORY.replace("LAYOUT", layout)).path / "quotas/n.yaml"
        offered |= json.loads(gpugen("show", "--format", "json").stdout)["totals"]["resources"].keys()
    hard = documents(path.read_text())[0]["spec"]["hard"]
    assert len(offered) > 1
    assert {name: hard.get(f"requests.{name}") for name in offered} == dict.fromkeys(offered, "0")


def test_the_page_gives_users_the_description_and_every_limit(overlay, gpugen):
    overlay(INVENTORY.replace("LAYOUT", "gpu: T4"))
    page = gpugen("show", "--format", "html").stdout
    assert "&lt;b&gt;CS 101&lt;/b&gt;" in page
    assert "no GPUs<br>requests.cpu 2000" in page


def test_millicores_with_a_capital_m_are_refused(check):
    [finding] = check("pools: {}\nquotas: {lab: {pools: {}, cpu: 500M}}")
    assert (finding.message, finding.help) == ("`cpu` cannot be '500M'", "write cores, such as 64 or 500m")


POOLS = """
pools:
  a: {gpu: T4, gpusPerNode: 2, selector: {group: a}}
  b: {gpu: T4, gpusPerNode: 2, selector: {group: b}}
  c: {gpu: T4, gpusPerNode: 2, nodes: [c]}
"""


def policies(overlay):
    path = overlay.path / "quotas/pools.policy.yaml"
    return documents(path.read_text()) if path.exists() else []


def queue(shares, namespaces="[n]", borrow="false", labels="{}"):
    entry = f"{{namespaces: {namespaces}, pools: {shares}, borrow: {borrow}}}"
    return f"kueue: {{flavorLabels: {labels}, queues: {{q: {entry}}}}}"


@pytest.mark.parametrize(
    ("shares", "more", "selectors"),
    [
        ("{a: 1, b: 0}", "", ["gpugen/pool=a"]),
        ("{a: 1, b: 1, c: 1}", "", ["*"]),
        # Pool c could list a node that has a's label, so that label counts only where c is allowed too.
        ("{a: 1, c: 1}", "", ["gpugen/pool=a", "gpugen/pool=c", "group=a"]),
        ("{a: 1}", queue("{b: 1}"), ["gpugen/pool=a", "gpugen/pool=b"]),
        ("{a: 1}", queue("{b: 0}", borrow="true"), ["gpugen/pool=a", "gpugen/pool=b"]),
        ("{a: 1}", queue("{b: 0}"), ["gpugen/pool=a"]),
        ("{a: 1}", queue("{b: 1}", "[other]"), ["gpugen/pool=a"]),
        ("{a: 1}", queue("{a: 1}", labels="{a: {card: x}, b: {card: y}}"), ["gpugen/pool=a", "card=x"]),
        ("{a: 1}", queue("{a: 1}", "[other]", labels="{a: {card: x}}"), ["gpugen/pool=a"]),
    ],
)
def test_a_namespace_may_use_the_pools_of_its_quota_and_of_its_queues(overlay, shares, more, selectors):
    policy, _ = policies(overlay(f"{POOLS}quotas: {{n: {{pools: {shares}}}}}\n{more}"))
    assert f'"n": {json.dumps({"nvidia.com/gpu": selectors})},' in policy["spec"]["variables"][0]["expression"]


@pytest.mark.parametrize(
    ("release", "any_pool", "has_policy", "closes_claims"),
    [("4.17", "false", True, True), ("4.16", "false", False, True), ("4.20", "true", False, False)],
)
def test_there_is_no_policy_for_any_pool_or_an_old_openshift(overlay, release, any_pool, has_policy, closes_claims):
    made = overlay(f"openshift: {release}{POOLS}quotas: {{n: {{pools: {{a: 1}}, anyPool: {any_pool}}}}}")
    hard = made.object("quotas/n.yaml", "ResourceQuota")["spec"]["hard"]

    assert bool(policies(made)) == has_policy
    assert (hard.get("gpu.amd.com.deviceclass.resource.k8s.io/devices") == "0") == closes_claims


def test_argo_cd_may_write_the_policy(overlay, workdir):
    made = overlay(f"openshift: 4.20\nargocd: {{repoURL: r}}{POOLS}quotas: {{n: {{pools: {{a: 1}}}}}}")
    project = Overlay(workdir / "overlays/argocd").object("project.yaml", "AppProject")["spec"]
    rules = made.object("rights/quotas.yaml", "ClusterRole")["rules"]

    assert {obj["kind"] for obj in policies(made)} < {kind["kind"] for kind in project["clusterResourceWhitelist"]}
    assert {"validatingadmissionpolicies", "validatingadmissionpolicybindings"} < {
        rule["resources"][0] for rule in rules
    }


def test_a_table_too_large_for_one_policy_is_divided(overlay):
    namespaces = [f"{number:04}".ljust(63, "x") for number in range(1000)]
    made = policies(overlay(f"{POOLS}quotas: " + json.dumps({name: {"pools": {"a": 1}} for name in namespaces})))

    bound = []
    for policy, binding in zip(made[::2], made[1::2], strict=True):
        table = policy["spec"]["variables"][0]["expression"]
        [selected] = binding["spec"]["matchResources"]["namespaceSelector"]["matchExpressions"]
        assert len(table) < 100_000
        assert binding["spec"]["policyName"] == policy["metadata"]["name"]
        assert all(name in table for name in selected["values"])
        bound += selected["values"]
    assert bound == namespaces


@pytest.mark.parametrize(
    ("before", "after", "is_told"),
    [
        ("{pools: {a: 1}, anyPool: true}", "{pools: {a: 1}}", True),
        ("{pools: {a: 1, b: 1}}", "{pools: {a: 1}}", True),
        ("{pools: {a: 1, b: 1, c: 1}}", "{pools: {a: 1}}", True),
        ("{pools: {a: 1}}", "{pools: {a: 2, b: 1}}", False),
        ("{pools: {a: 1}}", "{pools: {a: 1}, anyPool: true}", False),
    ],
)
def test_the_plan_says_when_pods_start_to_need_a_selector(write, gpugen, before, after, is_told):
    text = f"version: 1{POOLS}quotas:\n  n: "
    write({"old/c.yaml": text + before, "inventories/c.yaml": text + after})

    assert (
        "n: for nvidia.com/gpu, the nodeSelector gpugen/pool=a." in gpugen("plan", "--base", "./old").stdout
    ) == is_told


@pytest.mark.parametrize(
    ("quota", "is_refused"),
    [("pools: {a: 1}", False), ("pools: {b: 1}", True), ("pools: {b: 1}, anyPool: true", False), ("pools: {}", True)],
)
def test_a_projects_profile_must_be_within_its_quota(check, quota, is_refused):
    found = check(f"{POOLS}quotas: {{n: {{{quota}}}}}\nhardwareProfiles: {{p: {{pool: a, namespace: n}}}}")
    assert [finding.rule for finding in found] == ["unadmitted-profile"] * is_refused

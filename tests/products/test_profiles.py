"""What the dashboard asks of a hardware profile, which its CRD does not check."""

import pytest

from tests.overlay import documents

POOLS = """
pools:
  whole: {gpu: H100-80GB, gpusPerNode: 8, nodes: [a, b]}
  sliced: {gpu: A100-80GB, gpusPerNode: 1, nodes: [c], mig: all-1g.10gb, taints: ["s:NoSchedule"]}
  shared: {gpu: T4, gpusPerNode: 1, nodes: [d], timeSlicing: {replicas: 4, rename: true}}
kueue:
  queues:
    small: {namespaces: [n], pools: {whole: 3}}
    large: {namespaces: [n], pools: {whole: 12}}
    borrower: {namespaces: [n], pools: {whole: 1}, borrow: true}
"""


@pytest.fixture
def counts(overlay):
    def counts(profile):
        path = overlay(POOLS + f"hardwareProfiles: {{p: {{{profile}}}}}").path / "profiles/p.yaml"
        identifiers = documents(path.read_text())[0]["spec"]["identifiers"]
        return {
            each["resourceType"]: [each.get(f"{b}Count") for b in ("min", "default", "max")] for each in identifiers
        }

    return counts


@pytest.mark.parametrize(
    ("profile", "most"),
    [
        ("pool: whole", 8),
        ("pool: sliced", 1),
        ("pool: shared", 1),
        ("queue: small", 3),
        ("queue: large", 8),
        ("queue: borrower", 8),
    ],
)
def test_users_may_ask_for_no_more_devices_than_a_pod_can_get_and_use(counts, profile, most):
    assert counts(profile)["Accelerator"] == [1, 1, most]


def test_cpu_and_memory_are_always_there_and_the_least_follows_a_small_default(counts):
    assert counts("pool: whole, cpu: 500m") == {
        "CPU": ["500m", "500m", None],
        "Memory": ["1Gi", "8Gi", None],
        "Accelerator": [1, 1, 8],
    }


@pytest.mark.parametrize("bounds", ["cpu: {}", "cpu: {default: two}", "memory: {defualt: 8Gi}", "gpus: {default: 0}"])
def test_bounds_without_a_valid_entry_are_one_mistake(inventory, findings, bounds):
    inventory(POOLS + f"hardwareProfiles: {{p: {{pool: whole, {bounds}}}}}")

    assert [each.rule for each in findings() if each.severity == "error"] == ["schema"]

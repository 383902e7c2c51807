"""Any quantity that Kubernetes accepts is accepted, and keeps its value, unless it is surely a slip."""

import pytest

from tests.overlay import documents

POOL = "pools: {a: {gpu: T4, gpusPerNode: 1, nodes: [a]}}\n"


@pytest.mark.parametrize(
    ("resource", "stated", "stored"),
    [
        ("memory", "2500000Mi", "2500000Mi"),
        ("memory", "1056294644Ki", "1056294644Ki"),
        ("memory", "137438953472", "137438953472"),
        ("memory", "137438953472000m", "137438953472"),
        ("memory", "129e9", "129G"),
        ("memory", "+.5Ei", "512Pi"),
        ("memory", "8Ei", "9223372036854775807"),
        ("memory", "2E", "2E"),
        ("memory", "0", "0"),
        ("cpu", "2047500m", "2047500m"),
        ("cpu", "999999999", "999999999"),
        ("cpu", "1.", "1"),
        ("cpu", "25E-2", "250m"),
        ("cpu", "1500000u", "1500m"),
        ("pods", "4294967295", "4294967295"),
        ("pods", "1e3", "1k"),
    ],
)
def test_a_quota_and_a_queue_keep_the_value(overlay, resource, stated, stored):
    pair = f"{resource}: {stated}"
    in_queue = f"resources: {{{pair}}}" if resource == "pods" else pair
    path = overlay(
        f"{POOL}quotas: {{n: {{pools: {{a: 4294967295}}, hard: {{{pair}}}}}}}\n"
        f"kueue: {{queues: {{q: {{namespaces: [n], pools: {{a: 1}}, {in_queue}}}}}}}"
    ).path
    objects = {
        obj["kind"]: obj.get("spec") for file in path.glob("[kq]u*/**/*.yaml") for obj in documents(file.read_text())
    }

    assert objects["ResourceQuota"]["hard"][resource] == stored
    assert {"name": resource, "nominalQuota": stored} in objects["ClusterQueue"]["resourceGroups"][0]["flavors"][0][
        "resources"
    ]


@pytest.mark.parametrize(
    "place",
    [
        "quotas: {n: {pools: {}, SLOT}}",
        "kueue: {queues: {q: {namespaces: [n], pools: {a: 1}, SLOT}}}",
        "hardwareProfiles: {p: {pool: a, SLOT}}",
        "agent: {resources: {limits: {SLOT}}}",
    ],
)
@pytest.mark.parametrize(
    "pair",
    [
        "memory: 64",
        "memory: 512m",
        "memory: 64GB",
        "memory: -1Gi",
        "memory: 1e999",
        "cpu: 500M",
        "cpu: 4Gi",
        "cpu: 1e30",
    ],
)
def test_a_slip_is_one_error(check, place, pair):
    [finding] = check(POOL + place.replace("SLOT", pair))
    assert finding.message == "`{}` cannot be '{}'".format(*pair.split(": "))


@pytest.mark.parametrize(
    ("pair", "shown"),
    [
        ("cpu: 1.5", "1500m"),
        ("cpu: 4.0", 4),
        ("cpu: 2000m", "2000m"),
        ("memory: 1.5Gi", "1536Mi"),
        ("memory: 4294967296", "4Gi"),
    ],
)
def test_a_profile_has_the_value_in_a_form_that_the_dashboard_shows(overlay, pair, shown):
    path = overlay(f"{POOL}hardwareProfiles: {{p: {{pool: a, {pair}}}}}").path / "profiles/p.yaml"
    defaults = {
        each["identifier"]: each["defaultCount"] for each in documents(path.read_text())[0]["spec"]["identifiers"]
    }
    assert defaults[pair.partition(":")[0]] == shown

"""Importing, then syncing, changes nothing that works.

What a queue can do is judged by a model of Kueue's rules that shares no code with gpugen. It covers
flavors, borrowing and lending, on a cluster where nothing else runs. Kueue itself is not run.
"""

import copy
import itertools
import shutil
from pathlib import Path

import pytest
from hypothesis import event, given
from hypothesis import strategies as st

from tests.live.manifests import cluster_policy, manifest, node, nvidia_node
from tests.overlay import documents

KUEUE = "kueue.x-k8s.io/v1beta2"
GPU, SLICE = "nvidia.com/gpu", "nvidia.com/mig-1g.10gb"
SPOT = {"key": "kubernetes.azure.com/scalesetpriority", "value": "spot", "effect": "NoSchedule"}
GROUP = "kubernetes.azure.com/agentpool"


def flavor(name, **spec):
    return manifest(KUEUE, "ResourceFlavor", name, spec=spec)


def groups(*flavors_by_group):
    """Each group is {flavor: {resource: amount, or the whole quota}}."""

    def quota(resource, amount):
        return {"name": resource, **(amount if isinstance(amount, dict) else {"nominalQuota": amount})}

    return [
        {
            "coveredResources": list(next(iter(flavors.values()))),
            "flavors": [
                {"name": name, "resources": [quota(*pair) for pair in quotas.items()]}
                for name, quotas in flavors.items()
            ],
        }
        for flavors in flavors_by_group
    ]


def queue(name, *flavors_by_group, cohort=None):
    spec = {"namespaceSelector": {}, "resourceGroups": groups(*flavors_by_group)}
    return manifest(KUEUE, "ClusterQueue", name, spec=spec | ({"cohortName": cohort} if cohort else {}))


def by_kind(objects, kind):
    return {each["metadata"]["name"]: each.get("spec") or {} for each in objects if each["kind"] == kind}


def quota_of(spec, flavor, resource):
    entries = (each for group in spec.get("resourceGroups", ()) for each in group["flavors"] if each["name"] == flavor)
    return next((quota for each in entries for quota in each["resources"] if quota["name"] == resource), None)


def number(amount):
    return int(str(amount).replace("k", "000").replace("M", "000000"))


def most(objects, name, flavor, resource):
    """A queue's own quota, and what it may borrow of that which the rest of its cohort lends."""
    queues = by_kind(objects, "ClusterQueue")
    own, cohort = quota_of(queues[name], flavor, resource), queues[name].get("cohortName")
    lenders = [spec for other, spec in queues.items() if other != name and cohort and spec.get("cohortName") == cohort]
    lenders.append(by_kind(objects, "Cohort").get(cohort, {}))
    quotas = filter(None, (quota_of(spec, flavor, resource) for spec in lenders))
    lent = sum(number(quota.get("lendingLimit", quota["nominalQuota"])) for quota in quotas)
    return number(own["nominalQuota"]) + min(lent, number(own.get("borrowingLimit", lent)))


def assignments(objects, name, resources, selector):
    """Yield each choice of flavors for a job, by resource. Kueue skips any whose labels contradict its selector."""
    flavors, choices = by_kind(objects, "ResourceFlavor"), []
    for group in by_kind(objects, "ClusterQueue")[name]["resourceGroups"]:
        if wanted := [each for each in resources if each in group["coveredResources"]]:
            names = [each["name"] for each in group["flavors"]]
            labels = {each: flavors[each].get("nodeLabels", {}) for each in names}
            fitting = [each for each in names if all(labels[each].get(k, v) == v for k, v in selector.items())]
            choices.append([dict.fromkeys(wanted, each) for each in fitting])
    for choice in itertools.product(*choices):
        assigned = {resource: each for part in choice for resource, each in part.items()}
        if assigned.keys() == set(resources):
            yield assigned


def can_run(objects, assigned, selector, host, has_toleration):
    specs = [by_kind(objects, "ResourceFlavor")[name] for name in assigned.values()]
    labels = [*selector.items(), *(pair for spec in specs for pair in spec.get("nodeLabels", {}).items())]
    tolerated = {each["key"] for spec in specs for each in spec.get("tolerations", ())}
    return (
        set(labels) <= host["metadata"]["labels"].items()
        and assigned.keys() <= host["status"]["allocatable"].keys()
        and (has_toleration or all(taint["key"] in tolerated for taint in host["spec"]["taints"]))
    )


def abilities(objects, hosts):
    """Return the most that a job gets of each resource on each node, and the jobs that may be admitted in vain."""
    amounts, stuck = {}, set()
    requests = (["cpu"], [GPU], [SLICE], ["cpu", GPU], ["cpu", SLICE])
    selectors = ({}, {"card": "a"}, {"card": "b"})
    for name, resources, selector, has_toleration in itertools.product(
        by_kind(objects, "ClusterQueue"), requests, selectors, (False, True)
    ):
        job = (name, *resources, *selector.values(), has_toleration)
        for assigned in assignments(objects, name, resources, selector):
            limits = {resource: most(objects, name, each, resource) for resource, each in assigned.items()}
            if not all(limits.values()):
                continue
            places = [host for host in hosts if can_run(objects, assigned, selector, hosts[host], has_toleration)]
            if not places:
                stuck.add(job)
            for place, resource in itertools.product(places, limits):
                amounts[job, place, resource] = max(amounts.get((job, place, resource), 0), limits[resource])
    return amounts, stuck


def with_new_nodes(nodes, pools=()):
    """Return the nodes as the agent leaves them, and for each of a node group the one that an autoscaler imagines."""
    hosts = {}
    for each in nodes:
        name, labels = each["metadata"]["name"], each["metadata"]["labels"]
        hosts[name] = copy.deepcopy(each)
        if GROUP in labels:
            hosts[f"new {name}"] = each
        for pool, keys in dict(pools).items():
            if name in keys.get("nodes", ()) or keys.get("selector", {"": ""}).items() <= labels.items():
                hosts[name]["metadata"]["labels"]["gpugen/pool"] = pool
    return hosts


@pytest.fixture
def adopted(imported, gpugen, write):
    """Imports and syncs these nodes and objects, asserts that all still works, and returns what was imported."""

    def adopted(nodes, objects):
        result = imported(*nodes, cluster_policy("mixed"), *objects)
        shutil.rmtree("overlays", ignore_errors=True)
        write({"inventories/c.yaml": result.text})
        assert gpugen("render").exit_code == 0
        rendered = [each for path in Path("overlays/c/kueue").rglob("*.yaml") for each in documents(path.read_text())]
        synced = {(each["kind"], each["metadata"]["name"]): each for each in (*objects, *rendered)}.values()

        before, stuck_before = abilities(objects, with_new_nodes(nodes))
        after, stuck_after = abilities(synced, with_new_nodes(nodes, result.pools))
        assert {key: after.get(key) for key in before} == before, result.text
        assert not (stuck_after - stuck_before) & {job for job, _, _ in before}, result.text
        return result

    return adopted


def host(name, model, card=None, *, is_sliced=False, is_scaled=False, is_spot=False):
    labels = {"card": card or name, GROUP: name if is_scaled else None}
    layout, config = ([{"1g.10gb": 7}], "all-1g.10gb") if is_sliced else ([None] * 4, "all-disabled")
    return nvidia_node(name, model, layout, strategy="mixed", config=config, labels=labels, taints=[SPOT] * is_spot)


FLAVORS = [
    flavor("any"),
    flavor("plain"),
    flavor("a", nodeLabels={"card": "a"}),
    flavor("b", nodeLabels={"card": "b"}, tolerations=[{"key": SPOT["key"], "operator": "Exists"}]),
]
WORKER = node("worker")


def shapes(nodes):
    """How a queue is laid out: its flavors, its GPU resources, where its CPU is, and its limits in a cohort."""
    names = [["a"], ["any"]] + [["b"], ["a", "b"], ["b", "a"]] * (len(nodes) > 2)
    return st.tuples(
        st.sampled_from(names),
        st.sampled_from([[GPU], [GPU], [GPU, SLICE]]),
        st.sampled_from(["apart", "together", "apart", "no CPU", "no GPUs"]),
        st.sampled_from([{}, {}, {}, {"borrowingLimit": "0"}, {"lendingLimit": "0"}, {"borrowingLimit": "1"}]),
    )


@st.composite
def resource_groups(draw, shape, *, in_cohort):
    names, gpus, cpu, limit = shape

    def quotas(resources):
        amounts = {each: draw(st.sampled_from("0003" if each == SLICE else "2403")) for each in resources}
        return {each: {"nominalQuota": amount, **(limit if in_cohort else {})} for each, amount in amounts.items()}

    if cpu == "together":
        return [{name: quotas(["cpu", *gpus]) for name in names}]
    if cpu == "no GPUs":
        return [{"any": quotas(["cpu"])}]
    of_gpus = {name: quotas(gpus) for name in names}
    return [of_gpus] if cpu == "no CPU" else [{"plain" if "any" in names else "any": quotas(["cpu"])}, of_gpus]


@st.composite
def clusters(draw):
    """Most queues of a cluster are laid out alike, as is usual, or hardly any cohort could be imported."""
    nodes = [WORKER, host("a", "H100-80GB", is_scaled=draw(st.booleans()))]
    if draw(st.booleans()):
        options = {key: draw(st.booleans()) for key in ("is_sliced", "is_scaled", "is_spot")}
        nodes.append(host("b", "A100-80GB", **options))
    objects, usual = list(FLAVORS), draw(shapes(nodes))
    for index in range(draw(st.integers(2, 3))):
        cohort = draw(st.sampled_from(["shared", None]))
        shape = draw(shapes(nodes)) if index and draw(st.booleans()) else usual
        objects.append(queue(f"q{index}", *draw(resource_groups(shape, in_cohort=bool(cohort))), cohort=cohort))
    if draw(st.integers(0, 4)) == 4:
        spec = {"resourceGroups": groups(*draw(resource_groups(usual, in_cohort=False)))}
        objects.append(manifest(KUEUE, "Cohort", "shared", spec=spec))
    return nodes, objects


@given(clusters())
def test_every_queue_can_admit_and_borrow_what_it_could_before(adopted, cluster):
    event(f"{len(adopted(*cluster).inventory.get('kueue', {}).get('queues', ()))} queues imported")


A, B = host("a", "H100-80GB"), host("b", "A100-80GB")
TEAM = queue("team", {"any": {"cpu": "8", GPU: "1"}}, cohort="shared")


def test_a_whole_cohort_is_imported(adopted):
    lender = queue("lender", {"any": {"cpu": "40", GPU: {"nominalQuota": "3", "lendingLimit": "3"}}}, cohort="shared")

    assert adopted([WORKER, A], [*FLAVORS, TEAM, lender]).inventory["kueue"]["queues"].keys() == {"team", "lender"}


@pytest.mark.parametrize(
    ("other", "reason"),
    [
        (manifest(KUEUE, "Cohort", "shared", spec={"resourceGroups": groups({"any": {"cpu": "9"}})}), "Cohort shared"),
        (manifest(KUEUE, "Cohort", "child", spec={"parentName": "shared"}), "Cohort child"),
        (queue("lender", {"any": {"cpu": "40"}}, cohort="shared"), "lender, and a cohort is imported whole"),
    ],
)
def test_a_queue_stays_with_what_it_borrows_from(adopted, other, reason):
    result = adopted([WORKER, A], [*FLAVORS, TEAM, other])

    assert "kueue" not in result.inventory
    assert f"ClusterQueue team is left out, and stays as it is: it shares quota with {reason}" in result.notes


@pytest.mark.parametrize("is_tainted", [False, True])
def test_a_queue_stays_if_its_jobs_without_gpus_need_its_flavors_tolerations(adopted, is_tainted):
    nodes = [WORKER, host("b", "A100-80GB", is_spot=is_tainted)]

    result = adopted(nodes, [*FLAVORS, queue("q", {"b": {"cpu": "8", GPU: "1"}})])

    assert ("kueue" in result.inventory) != is_tainted
    assert ("jobs without GPUs need the tolerations of flavor b" in result.notes) == is_tainted


def test_a_flavor_that_a_remaining_queue_uses_is_not_taken_over(adopted):
    result = adopted([WORKER, A], [*FLAVORS, queue("gpus", {"any": {GPU: "1"}}), queue("cpus", {"any": {"cpu": "9"}})])

    assert result.inventory["kueue"].keys() == {"queues"}
    assert "ResourceFlavor any has other uses" in result.notes


def test_jobs_still_choose_a_flavor_by_their_selector(adopted):
    result = adopted([A, B], [*FLAVORS, queue("both", {"a": {GPU: "1"}, "b": {GPU: "2"}})])

    assert list(result.inventory["kueue"]["flavorLabels"].values()) == [{"card": "b"}, {"card": "a"}]


@pytest.mark.parametrize(("name", "labels"), [("b", {"card": "b"}), ("any", {GROUP: "b"})])
def test_a_flavor_still_starts_nodes(adopted, name, labels):
    result = adopted([host("b", "A100-80GB", is_scaled=True, is_spot=True)], [*FLAVORS, queue("q", {name: {GPU: "8"}})])

    assert result.inventory["kueue"]["flavorLabels"] == {"a100-80gb": labels}


@pytest.mark.parametrize("is_in_template", [False, True])
def test_a_profile_waits_until_new_nodes_have_the_pools_label(imported, is_in_template):
    scaled = nvidia_node("a", labels={GROUP: "a", "gpugen/pool": "a" if is_in_template else None})
    counts = {"cpu": 2, "memory": "4Gi", GPU: 1}
    identifiers = [{"identifier": name, "minCount": n, "defaultCount": n} for name, n in counts.items()]
    profile = manifest(
        "infrastructure.opendatahub.io/v1", "HardwareProfile", "p", "x", spec={"identifiers": identifiers}
    )
    result = imported(scaled, profile)

    assert ("hardwareProfiles" in result.inventory) == is_in_template
    assert ("Add that label to the node group's template" in result.notes) != is_in_template

"""What `plan` says about queues, profiles and quotas."""

import json

import pytest

BEFORE = """
version: 1
pools:
  notebooks: {gpu: A100-80GB, gpusPerNode: 4, nodes: ["gpu-[1-4]"], mig: all-1g.10gb}
kueue:
  queues:
    research: {namespaces: [lab], pools: {notebooks: all}, localQueue: jobs}
hardwareProfiles:
  small: {queue: research, cpu: 2}
quotas:
  course: {pools: {notebooks: 14}}
"""


@pytest.fixture
def plan(write, gpugen):
    def plan(old, new):
        write({"old/c.yaml": BEFORE, "inventories/c.yaml": BEFORE.replace(old, new)})
        changes = json.loads(gpugen("plan", "--base", "./old", "--format", "json").stdout)["changes"]
        return [(change["kind"], change["summary"]) for change in changes if change["kind"] != "disruptive"]

    return plan


def test_a_layout_changes_what_users_get(plan):
    assert plan("all-1g.10gb", "all-2g.20gb") == [
        ("queues", "Queue research: 112 -> 48 slices of pool notebooks"),
        (
            "profiles",
            "Profile small: A100-80GB 1g.10gb slice (nvidia.com/gpu) in pool notebooks -> "
            "A100-80GB 2g.20gb slice (nvidia.com/gpu) in pool notebooks",
        ),
        ("quotas", "Quota course: other devices for its 14 slices of pool notebooks"),
    ]


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        (", mig: all-1g.10gb", "", ("queues", "Queue research: 112 slices -> 16 GPUs of pool notebooks")),
        ("notebooks: all", "notebooks: 50%", ("queues", "Queue research: 112 -> 56 slices of pool notebooks")),
        ("[lab]", "[lab, x]", ("queues", "Queue research: change namespaces: lab -> lab and x")),
        ("cpu: 2", "cpu: 4", ("profiles", "Profile small: change cpu: 2 -> 4")),
        ("{notebooks: 14}", "{}", ("quotas", "Quota course: loses 14 slices of pool notebooks")),
        ("course", "seminar", ("quotas", "Add quota seminar: 14 slices of pool notebooks")),
        ("course", "seminar", ("attention", "Remove quota course")),
        ("small", "tiny", ("attention", "Remove profile small")),
        ("cpu: 2", "namespace: lab", ("attention", "Remove profile small from namespace redhat-ods-applications")),
        ("research", "science", ("attention", "Remove queue research")),
        ("research", "science", ("attention", "Delete LocalQueue lab/jobs by hand")),
        ("[lab]", "[x]", ("attention", "Remove LocalQueue lab/jobs")),
        ("jobs", "work", ("attention", "Remove LocalQueue lab/jobs")),
        ("[lab]", "all", ("queues", "Queue research: change namespaces: lab -> all")),
        ("jobs", "jobs, stopPolicy: HoldAndDrain", ("attention", "Evict the running jobs of queue research")),
        ("notebooks", "sliced", ("attention", "Remove flavor gpugen-notebooks")),
    ],
)
def test_an_edit_is_told(plan, old, new, told):
    assert told in plan(old, new)


@pytest.mark.parametrize(
    ("old", "new", "is_told"),
    [
        ("p: {gpu: A100-80GB, gpusPerNode: 1, nodes: [a], mig: all-1g.10gb}", "", True),
        ("mixed", "single", True),
        ("all-1g.10gb", "all-2g.20gb", False),
    ],
)
@pytest.mark.parametrize("any_pool", [True, False])
def test_a_resource_that_quotas_stop_limiting_is_told(write, gpugen, old, new, is_told, any_pool):
    before = """
version: 1
nvidia: {migStrategy: mixed}
pools: {p: {gpu: A100-80GB, gpusPerNode: 1, nodes: [a], mig: all-1g.10gb}}
quotas: {course: {pools: {}, anyPool: ANY}}
""".replace("ANY", str(any_pool))
    write({"old/c.yaml": before, "inventories/c.yaml": before.replace(old, new)})
    changes = json.loads(gpugen("plan", "--base", "./old", "--format", "json").stdout)["changes"]

    told = ("attention", "Quotas will not limit nvidia.com/mig-1g.10gb, which nodes may still offer")
    assert (told in [(change["kind"], change["summary"]) for change in changes]) == (is_told and any_pool)

"""The advice of `gpugen usage`, on saved days."""

import csv
import itertools
import random
import subprocess
from datetime import date

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gen.analysis.usage.advice import unseated
from gen.observe.days import Folder
from tests.harness import history, tools
from tests.harness.history import GPU, Node, Pod

DAYS = 16
HOURS = 24 * DAYS
POOLS = """
pools:
  training:
    gpu: A100-80GB
    gpusPerNode: 4
    nodes: ["t[1-2]"]
    taints: ["training:NoSchedule"]
  notebooks:
    gpu: A100-80GB
    gpusPerNode: 4
    nodes: ["n[1-4]"]
    mig: all-1g.10gb
"""
TRAINING = [Node(f"t{number}", {GPU: 4}, 0, HOURS) for number in (1, 2)]
NOTEBOOKS = [Node(f"n{number}", {GPU: 28}, 0, HOURS) for number in (1, 2, 3, 4)]
SMALL, LARGE = "nvidia.com/mig-1g.10gb", "nvidia.com/mig-3g.40gb"
MIXED = """
nvidia: {migStrategy: mixed}
pools:
  sliced:
    gpu: A100-80GB
    gpusPerNode: 2
    nodes: [s1]
    mig:
      1g.10gb: 4
      3g.40gb: 1
    # The end.
"""


def daily(nodes, pods, count=1, days=range(DAYS), name="job"):
    """Return the nodes, and pods that all arrive at eight and work for six hours."""
    jobs = [(f"{nodes[0].name}/{name}-{day}-{n}", 24 * day + 8, 6, count) for day in days for n in range(pods)]
    return [*nodes, *history.scheduled(nodes, jobs)]


def crowded():
    """Training needs one node more, and the notebooks need only one."""
    return daily(TRAINING, 3, count=4) + daily(NOTEBOOKS, 20)


@pytest.fixture
def advise(inventory, usage, workdir):
    def advise(text, entries, files=None, length=DAYS, **options):
        inventory(text, files)
        history.save(Folder(workdir / "days", "test"), date(2024, 1, 1), length, entries, **options)
        return usage("--keep", "days", "--month", "2024-01")["advice"]

    return advise


@pytest.fixture
def applied(workdir, findings):
    """`applied(advice)` is the inventory after `git apply`, which `check` must accept."""

    def applied(advice):
        assert advice["diff"], advice["summary"]
        subprocess.run(["git", "apply"], input=advice["diff"].encode(), check=True)
        assert findings() == []
        return (workdir / "inventories/test.yaml").read_bytes().decode()

    return applied


def test_only_as_many_nodes_move_as_are_needed(advise, applied):
    advice = advise(POOLS, crowded())

    assert advice["summary"].startswith("Move n4 from notebooks to training.")
    assert (advice["waitedBefore"], advice["waitedAfter"]) == (DAYS * 6 * 4, 0)
    assert applied(advice) == POOLS[1:].replace("n[1-4]", "n[1-3]").replace('"t[', '"n4", "t[') + "version: 1\n"


def test_a_pool_gives_no_more_nodes_than_it_can_spare(advise):
    advice = advise(POOLS, daily(TRAINING, 6, count=4) + daily(NOTEBOOKS, 29))

    assert advice["summary"].startswith("Move n[3-4] from notebooks to training.")


def test_a_backlog_at_the_end_does_not_hide_the_waits_before_it(advise):
    advice = advise(POOLS, daily(TRAINING, 12, count=4) + daily(NOTEBOOKS, 20))

    assert advice["summary"].startswith("Move n[2-4] from notebooks to training.")


def test_the_text_can_be_piped_to_git(advise, applied, gpugen):
    advise(POOLS, crowded())

    text = gpugen("usage", "inventories/test.yaml", "--keep", "days", "--month", "2024-01").stdout

    assert "n[1-3]" in applied({"diff": text})


UNCHANGED = {
    "balanced": (lambda: daily(TRAINING, 2, count=4) + daily(NOTEBOOKS, 100), "no pod waits"),
    "both short": (lambda: daily(TRAINING, 3, count=4) + daily(NOTEBOOKS, 120), "making another size wait longer"),
    "one busy day for the giver": (
        lambda: daily(TRAINING, 3, count=4) + daily(NOTEBOOKS, 85, days=[11]),
        "making another size wait longer",
    ),
    "short in one half": (lambda: daily(TRAINING, 3, 4, range(8)) + NOTEBOOKS, "in both halves"),
    "two bursts": (lambda: daily(TRAINING, 8, 4, [2, 12]) + NOTEBOOKS, "in both halves"),
    "waiting beside free GPUs": (
        lambda: [
            *TRAINING,
            *NOTEBOOKS,
            *(Pod(f"a/gated-{n}", None, 0, HOURS - 1, 4) for n in range(5)),
            *(Pod(f"a/gated-{n}", "t1", HOURS - 1 + n / 6, HOURS - 1 + (n + 1) / 6, 4) for n in range(5)),
        ],
        "no pod waits",
    ),
    "waits without a pool": (lambda: [*crowded(), Pod("a/lost", None, 0, 99, 4)], "their pool is unknown"),
    "a wait that has not ended": (
        lambda: [*daily(TRAINING, 2, count=4), *NOTEBOOKS, Pod("a/waits", None, 0, HOURS, 4)],
        "leaves out pods that waited for nvidia.com/gpu in an unknown pool",
    ),
    "another layout then": (
        lambda: daily(TRAINING, 3, count=4) + daily([node._replace(resources={GPU: 8}) for node in NOTEBOOKS], 4),
        "notebooks: pods had other sizes than are offered today",
    ),
    "spare nodes that never had GPUs": (lambda: daily(TRAINING, 3, 4) + daily(NOTEBOOKS[:1], 20), "No move of nodes"),
}


@pytest.mark.parametrize(("entries", "reason"), UNCHANGED.values(), ids=UNCHANGED)
def test_a_history_that_shows_no_clear_gain_changes_nothing(advise, entries, reason):
    advice = advise(POOLS, entries())

    assert advice["diff"] is None
    assert advice["summary"].startswith("Change nothing.") and reason in advice["summary"]


@pytest.mark.parametrize("seed", range(5))
def test_noise_changes_nothing(advise, seed):
    """Training is full now and then by chance, and the notebooks have a node to spare."""
    chance, entries = random.Random(seed), []
    for nodes, mean in ((TRAINING, 3.5), (NOTEBOOKS, 15)):
        arrivals = sorted(chance.uniform(0, HOURS) for _ in range(int(mean * HOURS / 3)))
        jobs = [(f"{nodes[0].name}/job-{n}", hour, chance.expovariate(1 / 3), 1) for n, hour in enumerate(arrivals)]
        entries += [*nodes, *history.scheduled(nodes, jobs)]

    advice = advise(POOLS, entries)

    assert advice["diff"] is None and advice["summary"].startswith("Change nothing.")


@pytest.mark.parametrize(
    ("text", "options", "reason"),
    [
        (POOLS, {"length": 13}, "too little data for advice: it needs 14 days, and has 13"),
        (POOLS, {"queued": [3]}, "in queues for 24 hours"),
        (POOLS + "kueue: {queues: {all: {namespaces: [a], pools: {training: all}}}}", {}, "waits in a queue"),
        (POOLS + "    describeOnly: true", {}, "notebooks: gpugen does not divide those GPUs"),
        (POOLS.replace("A100-80GB", "H100-80GB", 1), {}, "between pools of one model"),
    ],
    ids=["few days", "Kueue's metrics", "a queue", "describeOnly", "two models"],
)
def test_a_gain_is_not_enough(advise, text, options, reason):
    advice = advise(text, crowded(), **options)

    assert advice["diff"] is None and reason in advice["summary"]


def sliced(small, large):
    both = [Node("s1", {SMALL: 8, LARGE: 2}, 0, HOURS)]
    pods = daily([both[0]._replace(resources={SMALL: 8})], small)[1:]
    return both + pods + daily([both[0]._replace(resources={LARGE: 2})], large, name="large")[1:]


def test_slices_that_pods_ask_for_by_name_get_another_layout(advise, applied):
    advice = advise(MIXED, sliced(small=3, large=3))

    assert "3 x 3g.40gb" in advice["summary"]
    assert (advice["waitedBefore"], advice["waitedAfter"]) == (pytest.approx(DAYS * 6 * 3 / 7, abs=1e-3), 0)
    assert applied(advice).endswith("}}\n    # The end.\nversion: 1\n")


def test_a_size_that_nobody_asks_for_may_go(advise, applied):
    assert "mig: {1g.10gb: 7}\n" in applied(advise(MIXED, sliced(small=14, large=0)))


def test_a_size_that_a_quota_names_stays(advise, applied):
    advice = advise(MIXED + f"quotas: {{a: {{pools: {{sliced: {{{LARGE}: 1}}}}}}}}", sliced(small=14, large=0))

    assert "11 x 1g.10gb and 1 x 3g.40gb" in advice["summary"] and applied(advice)


def test_no_layout_takes_from_a_size_that_is_in_use(advise):
    assert advise(MIXED, sliced(small=8, large=4))["diff"] is None


def test_an_inherited_layout_is_replaced_in_the_clusters_own_file(advise, applied):
    text = "extends: common/base.yaml\npools:\n  sliced: {nodes: [s1]}"
    advice = advise(text, sliced(small=14, large=0), {"inventories/common/base.yaml": MIXED})

    assert "{mig: [{devices: [0, 1], slices: {1g.10gb: 7}}], nodes: [s1]}" in applied(advice)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_the_diff_keeps_comments_and_line_ends(advise, applied, usage, write, newline):
    advise(POOLS, crowded())
    before = POOLS.replace(' ["t[1-2]"]', "\n      - t[1-2]  # rack 1")
    before = "\ufeffversion: 1" + before.replace(' ["n[1-4]"]', "\n    - n[1-3]  # rack 2\n    - n4  # rack 3").rstrip()
    write({"inventories/test.yaml": before.replace("\n", newline).encode()})

    after = applied(usage("--keep", "days", "--month", "2024-01")["advice"])

    expected = before.replace("\n    - n4  # rack 3", "").replace("rack 1", "rack 1\n      - n4")
    assert after == expected.replace("\n", newline)


def test_a_pool_in_a_shared_file_gets_words_and_no_diff(advise):
    advice = advise("extends: common/base.yaml", crowded(), {"inventories/common/base.yaml": POOLS})

    assert advice["diff"] is None
    assert "move n4 from notebooks to training" in advice["summary"] and "edit it by hand" in advice["summary"]


@given(st.lists(st.integers(1, 8), max_size=20), st.integers(0, 5), st.integers(0, 8))
def test_the_replay_packs_as_one_pod_after_another_would(pods, nodes, per_node):
    free, left_over = [per_node] * nodes, 0
    for size in sorted(pods, reverse=True):
        if fitting := [room for room in free if room >= size]:
            free[free.index(min(fitting))] -= size
        else:
            left_over += size
    asked = {size: np.array([pods.count(size)], np.int32) for size in pods}

    assert unseated(asked, np.array([nodes], np.int32), per_node) == [left_over]


def trace(whole_nodes, sliced_nodes):
    """Return an inventory, and a month of Alibaba's real demand on it. A pod that fits in 3 of 7 slices takes a 3g."""
    with tools.upstream("traces/openb-gpu-pods.csv").open() as stream:
        rows = [row for row in csv.DictReader(stream) if row["scheduled_time"]]
    jobs, hours = {"whole": [], "sliced": []}, 31 * 24
    for number, row in enumerate(rows):
        arrival, start, end = (
            int(row[f"{key}_time"]) / 3600 - 118 * 24 for key in ("creation", "scheduled", "deletion")
        )
        if end > 0 and arrival < hours:
            pool = "sliced" if int(row["gpu_milli"]) * 7 <= 3000 else "whole"
            jobs[pool].append((f"{pool}/pod-{number}", max(arrival, 0), end - max(start, 0), int(row["num_gpu"])))
    names, text, entries = (f"gpu-{n}" for n in itertools.count(1)), "pools:\n", []
    for pool, number, devices, mig in (("whole", whole_nodes, 8, "disabled"), ("sliced", sliced_nodes, 16, "3g.40gb")):
        nodes = [Node(next(names), {GPU: devices}, 0, hours) for _ in range(number)]
        entries += [*nodes, *history.scheduled(nodes, jobs[pool])]
        listed = ", ".join(node.name for node in nodes)
        text += f"  {pool}:\n    gpu: A100-80GB\n    gpusPerNode: 8\n    nodes: [{listed}]\n    mig: all-{mig}\n"
    return text, entries


@pytest.mark.slow
@pytest.mark.parametrize(("split", "start"), [((7, 1), "Change nothing."), ((6, 2), "Move gpu-8 from sliced to whole")])
def test_real_demand(advise, split, start):
    assert advise(*trace(*split), length=31)["summary"].startswith(start)

"""The resident agent: when it runs, what it asks, and when its pod is ready."""

import contextlib
import gc
import itertools
import json
import logging
from datetime import timedelta

import pytest

from gen.agent import run
from gen.core.kube.reasons import Reason
from tests.core.builders import a100, inventory
from tests.core.test_brakes import annotate_state
from tests.memory.cluster import Denied

MINUTE, HOUR = 60, 3600
SEVEN, SLICED = {"mig": "all-1g.10gb"}, {"nvidia.com/gpu": 7}
BY_LABEL = "pools: {a: {gpu: T4, gpusPerNode: 1, selector: {group: t4}}}"


class Requests(list):
    """The agent's requests, each with the second in which it was made. `answer` may delay or refuse one."""

    def __init__(self, cluster, agent):
        self._cluster, self._start = cluster, cluster.now
        self.answer = lambda request: None
        agent.transport.before_request = self._note

    def _note(self, request):
        self.append((self.second, request))
        self.answer(request)

    @property
    def second(self):
        return (self._cluster.now - self._start).total_seconds()

    def runs(self):
        """The times at which the nodes were listed, which a run at rest does once."""
        return [second for second, each in self if (each.method, each.resource, each.name) == ("GET", "nodes", None)]


@pytest.fixture
def requests(cluster, agent):
    return Requests(cluster, agent)


@pytest.fixture
def loop(agent, requests, tmp_path):
    """Loop, and call each function of `at` once its second has come. Return when readiness changed, and to what."""

    def loop(seconds, at=()):
        due, ready, changes = dict(at), tmp_path / "ready", [(0, False)]

        def watch():
            if ready.exists() != changes[-1][1]:
                changes.append((requests.second, ready.exists()))
            for second in [second for second in due if second <= requests.second]:
                due.pop(second)()

        agent.loop(seconds, ready=ready, watch=watch)
        assert not due
        return changes[1:]

    return loop


def gaps(times):
    return [later - earlier for earlier, later in itertools.pairwise(times)]


def report(cluster):
    lease = cluster.find("Lease", "gpugen-status", "gpugen")
    return lease["spec"]["holderIdentity"], json.loads(lease["metadata"]["annotations"]["gpugen/last-run"])


def test_a_new_node_is_in_its_pool_within_a_minute(cluster, agent, loop):
    agent.sync(BY_LABEL)

    loop(HOUR + MINUTE, {HOUR: lambda: cluster.add_nvidia_node("new", "T4", labels={"group": "t4"})})

    assert cluster.labels("new")["gpugen/pool"] == "a"


@pytest.mark.parametrize(("cost", "gap"), [(0.1, 30), (2, 200), (15, 15 * MINUTE)])
def test_at_rest_it_is_idle_for_98_percent_of_the_time_writes_only_leases_and_logs_once(
    cluster, agent, requests, loop, caplog, cost, gap
):
    def list_slowly(request):
        if (request.resource, request.name) == ("nodes", None):
            cluster.now += timedelta(seconds=cost)

    cluster.add_nvidia_node("n")
    agent.sync(inventory(a100(**SEVEN)))
    agent.run_job()
    requests.clear()
    requests.answer = list_slowly

    with caplog.at_level(logging.INFO):
        loop(HOUR)

    assert min(gaps(requests.runs())) == pytest.approx(gap + cost, abs=3)
    assert cost / min(gaps(requests.runs())) < 0.02
    assert {request.resource for _, request in requests if request.method != "GET"} == {"leases"}
    assert caplog.messages == ["the cluster matches the desired state [Done]"]
    assert report(cluster)[1]["next"] > report(cluster)[1]["ended"]


def test_a_rollout_goes_on_from_run_to_run_without_a_rest_and_the_pod_is_ready_meanwhile(
    cluster, agent, requests, loop
):
    cluster.add_nvidia_node("n")
    cluster.add_gpu_pod("job", "n")
    agent.sync(inventory(a100(**SEVEN)))

    changes = loop(20 * MINUTE, {15 * MINUTE: lambda: cluster.finish_pod("job")})

    assert (cluster.resources("n"), cluster.watcher.cordoned) == (SLICED, ["n"])
    assert max(gaps([second for second in requests.runs() if second < 15.5 * MINUTE])) <= 6
    assert [is_ready for _, is_ready in changes] == [True]


@pytest.mark.parametrize("schedule", [True, False])
def test_resume_ends_even_the_longest_rest_within_seconds(cluster, agent, requests, loop, schedule):
    def list_slowly(request):
        cluster.now += timedelta(seconds=15 * ((request.resource, request.name) == ("nodes", None)))

    cluster.add_nvidia_node("n")
    annotate_state(cluster, paused="")
    agent.sync(inventory(a100(**SEVEN), agent={"schedule": schedule}))
    requests.answer = list_slowly

    loop(400, {300: lambda: annotate_state(cluster, paused=None)})

    assert 300 <= next(second for second in requests.runs() if second > 100) <= 306
    assert cluster.resources("n") == SLICED


def test_a_rest_ends_when_a_window_opens(cluster, agent, requests, loop):
    def list_slowly(request):
        cluster.now += timedelta(seconds=15 * ((request.resource, request.name) == ("nodes", None)))

    cluster.add_nvidia_node("n")
    agent.sync(inventory(a100(**SEVEN), rollout={"windows": [{"from": "12:05", "to": "12:10"}]}))
    requests.answer = list_slowly
    waiting = []

    loop(10 * MINUTE, {MINUTE: lambda: waiting.append(report(cluster)[0])})

    assert (waiting, cluster.resources("n")) == (["changing:a,unfinished"], SLICED)


def test_a_timed_soak_is_followed_by_the_other_nodes(cluster, agent, loop):
    for name in ("n1", "n2"):
        cluster.add_nvidia_node(name)
    agent.sync(inventory(a100("n1", "n2", **SEVEN), rollout={"canary": {"nodes": 1, "soak": "5m"}}))
    early = []

    loop(10 * MINUTE, {5 * MINUTE: lambda: early.extend(cluster.watcher.cordoned)})

    assert (early, cluster.resources("n2")) == (["n1"], SLICED)


def test_without_a_schedule_it_makes_one_run_and_stays_ready(cluster, agent, requests, loop):
    agent.sync(BY_LABEL + "\nagent: {schedule: false}")

    changes = loop(2 * HOUR, {MINUTE: lambda: cluster.add_nvidia_node("new", "T4", labels={"group": "t4"})})

    assert (len(requests.runs()), changes) == (1, [(0, True)])
    assert "gpugen/pool" not in cluster.labels("new")


@pytest.mark.parametrize("meanwhile", ["nothing", "a run by hand", "a restart", "a merge", "a resume"])
def test_without_a_schedule_a_new_pod_runs_only_for_a_cause(cluster, agent, loop, tmp_path, meanwhile):
    annotate_state(cluster, paused="")
    agent.sync(BY_LABEL + "\nagent: {schedule: false}")
    loop(MINUTE)
    match meanwhile:
        case "a run by hand":
            agent.run_job()
        case "a restart":
            agent.replica_set = "gpugen-agent-second"
        case "a merge":
            agent.sync(BY_LABEL + "\nagent: {schedule: false}\nrollout: {maxUnavailable: 2}")
        case "a resume":
            annotate_state(cluster, paused=None)
    cluster.add_nvidia_node("new", "T4", labels={"group": "t4"})

    loop(HOUR)

    assert ("gpugen/pool" in cluster.labels("new")) == (meanwhile in ("a restart", "a merge", "a resume"))
    assert (tmp_path / "ready").exists()


def test_without_a_schedule_an_eviction_drains_nothing_that_was_left_and_the_pod_stays_unready(
    cluster, agent, requests, loop
):
    def outage(request):
        if evicted_at <= requests.second < evicted_at + 10 * MINUTE:
            raise request.error(503, "no leader")

    cluster.add_nvidia_node("n")
    cluster.add_gpu_pod("job", "n")
    agent.sync(inventory(a100(**SEVEN), agent={"schedule": False}, rollout={"timeout": "1m"}))
    loop(10 * MINUTE)
    cluster.finish_pod("job")
    evicted_at, requests.answer = requests.second, outage

    changes = loop(HOUR)

    assert (cluster.watcher.cordoned, cluster.resources("n"), changes) == (["n"], {"nvidia.com/gpu": 1}, [])


@pytest.mark.parametrize("end", [KeyboardInterrupt, KeyError], ids=["killed", "crashed"])
def test_without_a_schedule_a_new_pod_finishes_a_run_that_did_not_end(cluster, agent, requests, loop, end):
    def end_once_cordoned(request):
        if request.resource == "pods" and cluster.is_cordoned("n"):
            raise end

    cluster.add_nvidia_node("n")
    agent.sync(inventory(a100(**SEVEN), agent={"schedule": False}))
    requests.answer = end_once_cordoned
    with contextlib.suppress(KeyboardInterrupt):
        loop(MINUTE)
    assert cluster.is_cordoned("n")
    requests.answer = lambda request: None

    loop(10 * MINUTE)

    assert (cluster.resources("n"), cluster.is_cordoned("n")) == (SLICED, False)


def test_the_pod_is_not_ready_while_a_node_needs_a_person(cluster, agent, loop):
    agent.sync(inventory(a100()))

    changes = loop(10 * MINUTE, {100: lambda: cluster.add_nvidia_node("n"), 300: lambda: cluster.delete_node("n")})

    assert [(round(second, -2), is_ready) for second, is_ready in changes] == [(100, True), (300, False)]


def test_the_log_says_why_the_pod_is_not_ready_while_another_node_drains(cluster, agent, loop, caplog):
    cluster.add_nvidia_node("n")
    cluster.add_gpu_pod("job", "n")
    agent.sync(inventory(a100("n", "absent", **SEVEN)))

    with caplog.at_level(logging.INFO):
        loop(MINUTE)

    codes = [message.rpartition(" ")[2] for message in caplog.messages]
    assert codes.index("[NodeMissing]") < codes.index("[GpuDrainStarted]")


def test_a_denying_webhook_is_asked_once_in_a_quarter_of_an_hour(cluster, agent, requests, loop):
    asked = []

    def deny(before, after):
        if after["kind"] == "Node":
            asked.append(requests.second)
            raise Denied("no")
        return after

    cluster.add_nvidia_node("n")
    cluster.webhooks.append(deny)
    agent.sync(inventory(a100()))

    changes = loop(HOUR, {40 * MINUTE: cluster.webhooks.clear})

    assert [round(gap / MINUTE) for gap in gaps(asked)] == [15, 15]
    assert [(second // MINUTE, is_ready) for second, is_ready in changes] == [(45, True)]


def test_cloud_pak_is_asked_once_in_a_quarter_of_an_hour_and_its_refusal_stands(
    cluster, agent, requests, loop, monkeypatch
):
    asked = []

    def upload(*_):
        asked.append(requests.second)
        yield Reason("UploadFailed", "status 401")

    monkeypatch.setattr(run.cloudpak, "upload", upload)
    agent.sync(inventory())

    changes = loop(40 * MINUTE)

    assert [round(gap / MINUTE) for gap in gaps(asked)] == [15, 15]
    assert (changes, report(cluster)[0]) == ([], "failed")


def test_a_crash_is_reported_and_followed_by_fresh_runs_at_growing_intervals(cluster, agent, requests, loop):
    def crash(request):
        if request.resource == "nodes" and requests.second < 5 * MINUTE:
            raise KeyError("a bug")

    cluster.add_nvidia_node("n")
    agent.sync(inventory(a100(**SEVEN)))
    requests.answer, seen = crash, []

    changes = loop(15 * MINUTE, {MINUTE: lambda: seen.extend(report(cluster))})

    assert (seen[0], seen[1]["result"]) == ("failed", "AgentCrashed")
    assert gaps(requests.runs())[:4] == [30, 60, 120, 240]
    assert (cluster.resources("n"), report(cluster)[0], changes[-1][1]) == (SLICED, "ok", True)


def test_the_first_answer_after_a_long_outage_starts_a_run(cluster, agent, requests, loop):
    def outage(request):
        if MINUTE < requests.second < 50 * MINUTE:
            raise request.error(503, "no leader")

    agent.sync(inventory())
    requests.answer = outage

    changes = loop(HOUR)

    assert [is_ready for _, is_ready in changes] == [True, False, True]
    assert changes[-1][0] <= 50 * MINUTE + 6


def test_it_writes_nothing_while_another_holds_the_lease(cluster, agent, requests, loop):
    def renew(request):
        if request.name == "gpugen-agent" and requests.second < 20 * MINUTE:
            spec = {"holderIdentity": "other", "renewTime": str(cluster.now), "leaseDurationSeconds": 20}
            cluster.patch("Lease", "gpugen-agent", {"spec": spec}, "gpugen")

    cluster.add_nvidia_node("n")
    agent.sync(inventory(a100()))
    requests.clear()
    requests.answer = renew

    loop(25 * MINUTE)

    assert 20 * MINUTE < requests.runs()[0] < 21 * MINUTE
    assert cluster.labels("n")["gpugen/pool"] == "a"


def test_it_does_not_grow_while_nodes_come_and_go(cluster, agent, loop):
    def replace_node(number):
        cluster.delete_node(f"n{number - 1}")
        cluster.add_nvidia_node(f"n{number}", "T4", labels={"group": "t4"})
        if number in (20, 120):
            gc.collect()
            kept.append(sum(type(each).__module__.startswith("gen.") for each in gc.get_objects()))

    cluster.add_nvidia_node("n0", "T4", labels={"group": "t4"})
    agent.sync(BY_LABEL)
    agent.transport.before_request, kept = lambda request: None, []

    loop(121 * 30, {30 * number: lambda number=number: replace_node(number) for number in range(1, 121)})

    assert kept[1] <= kept[0]

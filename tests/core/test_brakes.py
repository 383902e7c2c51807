"""Windows, a pause, a canary, budgets, `waitFor` and `outOfService`. The clock starts on a Monday at noon, UTC."""

import importlib.resources
import zoneinfo
from datetime import UTC, datetime, timedelta
from unittest import mock

import pytest

from gen.core import windows
from gen.core.rollout import canary
from tests.core.builders import MIG, a100, actions, inventory, reaches, refusals, states
from tests.memory import desired_of

SEVEN = {"mig": "all-1g.10gb"}
THREE = ("n1", "n2", "n3")
NIGHT = {"windows": [{"from": "22:00", "to": "06:00"}]}
HOUR = 3600


def add_nodes(cluster, *names):
    for name in names or THREE:
        cluster.add_nvidia_node(name)


def annotate_state(cluster, **annotations):
    patch = {"metadata": {"annotations": {f"gpugen/{key}": value for key, value in annotations.items()}}}
    cluster.patch("ConfigMap", "gpugen-state", patch, "gpugen")


def window(opens, closes, zone="UTC", **more):
    rollout = {"windows": [{"from": opens, "to": closes, "timeZone": zone, **more}]}
    return desired_of(inventory(rollout=rollout)).rollout.windows


@pytest.mark.parametrize(
    ("hours", "now", "is_open", "opens"),
    [
        (("22:00", "06:00"), "2026-01-05 21:59", False, "2026-01-05 22:00"),
        (("22:00", "06:00"), "2026-01-05 22:00", True, "2026-01-06 22:00"),
        (("22:00", "06:00"), "2026-01-06 00:00", True, "2026-01-06 22:00"),
        (("22:00", "06:00"), "2026-01-06 06:00", False, "2026-01-06 22:00"),
        (("22:00", "06:00", "Europe/Paris"), "2026-01-05 21:00", True, "2026-01-06 21:00"),
        (("22:00", "06:00", "Europe/Paris"), "2026-07-05 19:59", False, "2026-07-05 20:00"),
        # The night on which 02:00 becomes 03:00, and the one on which 03:00 becomes 02:00.
        (("22:00", "06:00", "Europe/Paris"), "2026-03-29 04:00", False, "2026-03-29 20:00"),
        (("02:30", "04:00", "Europe/Paris"), "2026-03-29 00:59", False, "2026-03-29 01:00"),
        (("02:15", "02:45", "Europe/Paris"), "2026-03-29 00:30", False, "2026-03-30 00:15"),
        (("22:00", "06:00", "Europe/Paris"), "2026-10-25 04:59", True, "2026-10-25 21:00"),
        (("02:30", "04:00", "Europe/Paris"), "2026-10-25 01:15", True, "2026-10-26 01:30"),
        # Morocco, before and during Ramadan.
        (("22:00", "06:00", "Africa/Casablanca"), "2026-02-01 21:30", True, "2026-02-02 21:00"),
        (("22:00", "06:00", "Africa/Casablanca"), "2026-03-01 21:30", False, "2026-03-01 22:00"),
    ],
)
def test_when_a_window_is_open(hours, now, is_open, opens):
    now, opens = (datetime.fromisoformat(text).replace(tzinfo=UTC) for text in (now, opens))

    assert windows.is_open(window(*hours), now) == is_open
    assert windows.next_opening(window(*hours), now).astimezone(UTC) == opens


@pytest.mark.parametrize(("day", "is_open"), [(10, False), (11, True), (12, False)])
def test_the_days_are_those_on_which_a_window_opens(day, is_open):
    assert windows.is_open(window("22:00", "06:00", days=["Sat"]), datetime(2026, 1, day, 3, tzinfo=UTC)) == is_open


YEARLY = ["America/Santiago", "Australia/Lord_Howe", "Europe/Dublin", "Asia/Kathmandu"]
IRREGULAR = ["Africa/Casablanca", "Asia/Gaza", "America/Havana", "America/Vancouver"]


@pytest.mark.parametrize("zone", YEARLY + IRREGULAR)
def test_a_rendered_zone_keeps_the_time_of_the_zone_data(zone):
    with importlib.resources.files("tzdata").joinpath("zoneinfo", zone).open("rb") as file:
        rendered, real = window("22:00", "06:00", zone)[0].zone, zoneinfo.ZoneInfo.from_file(file)
    moments = [datetime(2026, 1, 1, tzinfo=UTC) + timedelta(hours=31 * step) for step in range(5000)]

    assert [m.astimezone(rendered).utcoffset() for m in moments] == [m.astimezone(real).utcoffset() for m in moments]


def test_a_merge_at_noon_makes_its_harmless_edits_and_drains_at_night(cluster, agent):
    add_nodes(cluster, "n")
    agent.sync(inventory(a100()))
    agent.run()
    agent.sync(inventory(a100(**SEVEN, labels={"team": "ml"}), rollout=NIGHT))

    noon = agent.run(steps=3)

    assert (states(noon), noon.state, noon.opens_at.hour) == ({"n": "queued OutsideWindow"}, "waiting", 22)
    assert (cluster.labels("n")["team"], cluster.watcher.cordoned) == ("ml", [])
    cluster.advance(10 * HOUR)
    assert agent.run().state == "done"


def close_window(cluster):
    cluster.now += timedelta(hours=1)


def pause(cluster):
    annotate_state(cluster, paused="an incident", **{"paused-by": "an-admin"})


@pytest.mark.parametrize(("brake", "code"), [(close_window, "OutsideWindow"), (pause, "Paused")])
def test_under_a_brake_a_draining_node_is_uncordoned_and_a_relabelled_one_finishes(cluster, agent, brake, code):
    add_nodes(cluster)
    cluster.add_gpu_pod("job-2", "n2")
    cluster.add_gpu_pod("job-3", "n3")
    cluster.watcher.max_unavailable = 2
    rollout = {"maxUnavailable": 2, "timeout": "2h", "windows": [{"from": "12:00", "to": "13:00"}]}
    agent.sync(inventory(a100(*THREE, **SEVEN), rollout=rollout))
    cluster.advance(120)  # past the head start of idle nodes
    agent.run(reaches("applying", "n1"))
    assert cluster.is_cordoned("n2")

    brake(cluster)

    busy = "deferred" if code == "OutsideWindow" else "queued"  # it has had a whole window
    assert states(agent.run()) == {"n1": "up-to-date", "n2": f"{busy} {code}", "n3": f"queued {code}"}
    assert not any(map(cluster.is_cordoned, THREE))


@pytest.mark.parametrize(
    ("pool", "sections"),
    [
        pytest.param({"taints": ["new:NoSchedule"]}, {"rollout": NIGHT}, id="a toleration"),
        pytest.param({"taints": ["new:NoSchedule"], "rollout": NIGHT}, {}, id="a toleration, in the pool's window"),
        pytest.param({}, {"rollout": NIGHT, "nvidia": {"migStrategy": "mixed"}}, id="a strategy"),
    ],
)
def test_an_edit_that_disturbs_every_node_waits_for_the_window(cluster, agent, pool, sections):
    cluster.add_nvidia_node("n", **SEVEN)
    agent.sync(inventory(a100(**SEVEN)))
    agent.run()
    cluster.add_gpu_pod("job", "n")
    policy = cluster.cluster_policy()
    agent.sync(inventory(a100(**SEVEN, labels={"team": "ml"}, **pool), **sections))

    noon = agent.run(steps=3)

    assert (refusals(noon), noon.state, [reason.code for reason in noon.withheld]) == ([], "waiting", ["OutsideWindow"])
    assert (cluster.cluster_policy(), cluster.taints("n"), cluster.labels("n")["team"]) == (policy, [], "ml")
    cluster.finish_pod("job")
    cluster.advance(10 * HOUR)
    assert agent.run().state == "done"
    assert cluster.cluster_policy()["spec"] != policy["spec"]


def sliced(cluster):
    return [name for name in cluster.nodes if cluster.labels(name).get(MIG) == "all-1g.10gb"]


@pytest.mark.parametrize("soak", ["30m", "manual"])
def test_the_rest_of_a_pool_waits_for_its_canary_to_soak(cluster, agent, soak):
    add_nodes(cluster)
    cluster.watcher.max_unavailable = 3
    annotate_state(cluster, resumed="2026-01-01T00:00:00Z")  # that of an earlier rollout
    agent.sync(inventory(a100(*THREE, **SEVEN), rollout={"maxUnavailable": 3, "canary": {"nodes": 1, "soak": soak}}))
    agent.run()
    cluster.advance(25 * 60)

    soaking = agent.run(steps=1)

    assert (sliced(cluster), states(soaking)["n2"], soaking.state) == (["n1"], "queued Soaking", "waiting")
    cluster.advance(5 * 60)
    if soak == "manual":
        assert agent.decide().state == "waiting"
        annotate_state(cluster, resumed=soaking.soaking_since.isoformat())
    assert (agent.run().state, sliced(cluster), cluster.watcher.peak) == ("done", list(THREE), 2)
    assert list(cluster.annotations("n1")) == ["gpugen/owned"]


def test_nodes_that_finish_together_do_not_each_walk_their_pool(cluster, agent, monkeypatch):
    names = [f"n{number}" for number in range(12)]
    add_nodes(cluster, *names)
    cluster.watcher.max_unavailable = len(names)
    agent.sync(inventory(a100(*names, **SEVEN), rollout={"maxUnavailable": len(names)}))
    finishing = [f"{name}: GpuChangeDone" for name in names]
    while sorted(actions(decision := agent.decide())) != sorted(finishing):
        assert decision.requeue_at
        agent.apply(decision.actions)
        cluster.advance(10)
    trial = mock.Mock(wraps=canary.Trial)
    monkeypatch.setattr(canary, "Trial", trial)

    assert sorted(actions(agent.decide())) == sorted(finishing)
    assert 0 < trial.call_count < len(names)


def test_a_canary_that_goes_bad_stops_its_pool_and_its_revert_needs_no_soak(cluster, agent):
    add_nodes(cluster)
    rollout = {"canary": {"nodes": 1, "soak": "30m"}}
    agent.sync(inventory(a100(*THREE, **SEVEN), rollout=rollout))
    agent.run()
    cluster.hosts["n1"].missing_devices = 1
    cluster.advance(HOUR)

    assert states(agent.run()) == {"n1": "failed ResourcesMissing", "n2": "queued Halted", "n3": "queued Halted"}

    cluster.hosts["n1"].missing_devices = 0
    agent.sync(inventory(a100(*THREE), rollout=rollout))
    assert (agent.run().state, sliced(cluster)) == ("done", [])


@pytest.mark.parametrize(
    ("own", "limit", "other"),
    [
        pytest.param({}, 1, "queued BudgetTaken", id="one budget, taken"),
        pytest.param({}, 2, "up-to-date", id="one budget with room"),
        pytest.param({"rollout": {"maxUnavailable": 1}}, 1, "up-to-date", id="a budget of its own"),
    ],
)
def test_a_failed_node_stops_its_own_pool_and_counts_against_its_budget(cluster, agent, own, limit, other):
    add_nodes(cluster)
    cluster.hosts["n1"].fails = True
    cluster.watcher.max_unavailable = 2
    agent.sync(inventory(a100("n1", "n2", **SEVEN)))
    agent.run()

    agent.sync(inventory(a100("n1", "n2", **SEVEN), a100("n3", **SEVEN, **own), rollout={"maxUnavailable": limit}))

    assert states(agent.run()) == {"n1": "failed OperatorFailed", "n2": "queued Halted", "n3": other}


def test_a_node_out_of_service_is_left_as_it_is_and_frees_its_pool(cluster, agent):
    add_nodes(cluster)
    cluster.hosts["n1"].fails = True
    cluster.watcher.max_unavailable = 2
    agent.sync(inventory(a100(*THREE, **SEVEN)))
    agent.run()
    broken = cluster.labels("n1")

    agent.sync(inventory(a100(*THREE, "gone", **SEVEN, labels={"team": "ml"}, outOfService=["n1", "gone"])))
    decision = agent.run()

    assert (decision.state, states(decision)["n1"]) == ("done", "out-of-service OutOfService")
    assert states(decision)["gone"] == "out-of-service OutOfService"
    assert (cluster.labels("n1"), cluster.is_cordoned("n1")) == (broken, True)


def test_a_draining_node_that_goes_out_of_service_is_uncordoned(cluster, agent):
    add_nodes(cluster, "n")
    cluster.add_gpu_pod("job", "n")
    agent.sync(inventory(a100(**SEVEN)))
    agent.run(reaches("draining"))

    agent.sync(inventory(a100(**SEVEN, outOfService=["n"])))

    assert (agent.run().state, cluster.is_cordoned("n")) == ("done", False)


def test_a_pool_may_evict_but_for_the_pods_that_it_waits_for(cluster, agent):
    add_nodes(cluster, "n")
    cluster.add_gpu_pod("batch", "n", metadata={"labels": {"checkpoints": "yes"}})
    cluster.add_gpu_pod("precious", "n", metadata={"labels": {"checkpoints": "no"}})
    agent.sync(inventory(a100(**SEVEN, rollout={"busyNodes": "evict"}), rollout={"waitFor": {"checkpoints": "no"}}))

    assert actions(agent.run(reaches("draining"))) == ["evict batch"]
    assert (states(agent.run(seconds=60)), agent.evicted) == ({"n": "deferred Deferred"}, ["batch"])


@pytest.mark.parametrize("then", [SEVEN, {}], ids=["rolled out", "reverted"])
def test_new_pods_are_steered_away_from_outdated_nodes_while_those_wait(cluster, agent, then):
    add_nodes(cluster, "n1", "n2")
    agent.sync(inventory(a100("n1", "n2", **SEVEN), rollout={"canary": {"nodes": 1, "soak": "manual"}}))
    agent.run()
    assert (cluster.taints("n1"), cluster.taints("n2")) == ([], ["gpugen/outdated:PreferNoSchedule"])
    assert not cluster.is_cordoned("n2")

    agent.sync(inventory(a100("n1", "n2", **then)))

    assert (agent.run().state, cluster.taints("n1"), cluster.taints("n2")) == ("done", [], [])


def test_new_pods_are_steered_away_from_a_deferred_node_until_it_has_had_its_turn(cluster, agent):
    add_nodes(cluster, "n")
    cluster.add_gpu_pod("job", "n")
    agent.sync(inventory(a100(**SEVEN)))
    agent.run(seconds=60)
    assert cluster.taints("n") == ["gpugen/deferred:PreferNoSchedule"]

    cluster.finish_pod("job")

    assert (agent.run().state, cluster.taints("n")) == ("done", [])


@pytest.mark.parametrize(("rollout", "hours"), [({}, 24), (NIGHT, 10 + 2 * 24 + 8), ({"stalledAfter": "3h"}, 3)])
def test_a_rollout_is_stalled_after_so_long_without_progress_while_it_may_work(cluster, agent, rollout, hours):
    add_nodes(cluster, "n")
    cluster.add_gpu_pod("job", "n")
    agent.sync(inventory(a100(**SEVEN), rollout=rollout))
    began = cluster.now

    agent.run(lambda decision: decision.state == "stalled", seconds=900, steps=500)

    assert 0 <= (cluster.now - began).total_seconds() / HOUR - hours <= (17 if rollout is NIGHT else 0.25)
    cluster.finish_pod("job")
    assert agent.run().state == "done"


def test_remove_takes_off_what_others_set(cluster, agent):
    cluster.add_nvidia_node("n", labels={"team": "ml", "rack": "1"}, taints=["old:PreferNoSchedule"])
    agent.sync(inventory(a100(labels={"team": "ml"})))
    agent.run()

    agent.sync(inventory(a100(remove={"labels": ["team"], "taints": ["old:PreferNoSchedule"]})))
    agent.run()

    assert ("team" in cluster.labels("n"), cluster.labels("n")["rack"], cluster.taints("n")) == (False, "1", [])
    assert [violation.detail for violation in cluster.watcher.violations] == ["team", "old:PreferNoSchedule"]
    cluster.watcher.violations.clear()

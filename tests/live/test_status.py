"""`gpugen status`, on dumps of the cluster in memory."""

import json
import re
from datetime import UTC, datetime, timedelta

import pytest

import gen
from gen.analysis import status
from gen.core.kube import records
from gen.core.kube.reasons import Reason
from gen.observe.dump import Dump, manifests
from gen.products import PRODUCTS
from gen.text import versions
from gen.text.errors import GpugenError
from gen.text.wording import span
from gen.views import status as views
from tests.core.builders import a100, inventory, reaches
from tests.harness.simulators import mig
from tests.harness.tools import CHECKOUT
from tests.live import pods
from tests.live.manifests import config_map, manifest
from tests.memory import MemoryAgent, MemoryCluster, rendered
from tests.overlay import documents

SMALL = {"mig": "all-1g.10gb"}


class Deployment:
    """A cluster in memory, with what Argo CD and the agent's reports would add to it."""

    def __init__(self, *nodes):
        self.cluster = MemoryCluster()
        self.agent, self.others = MemoryAgent(self.cluster), {}
        self.others["stock"] = config_map(mig.DEFAULT_CONFIG_MAP, {"config.yaml": mig.BUILT_INS})
        for name in nodes:
            self.cluster.add_nvidia_node(name, mig="all-disabled")

    def sync(self, text):
        self.agent.sync(text)
        files = rendered(text)
        plan = {path.replace("/", "."): content for path, content in files.items() if path.endswith(".json")}
        self.others["plan"] = config_map("gpugen-plan", plan, "gpugen")
        self.others["program"] = config_map("gpugen-agent", {}, "gpugen")
        self.others["program"]["metadata"]["annotations"] = {"gpugen/version": gen.__version__}
        (self.others["agent"],) = documents(files["deployment.yaml"])

    def report(self, result=None, *, digest=None, ago=60, faults=(), denied=None, rest=None):
        then = (self.cluster.now - timedelta(seconds=ago)).isoformat()
        run = {"version": 1, "digest": digest or self.agent.desired.digest, "started": then, "denied": denied or {}}
        run["faults"] = [(fault.code, fault.message) for fault in faults]
        run |= {"ended": then, "result": result.code, "message": result.message} if result else {}
        run |= {"next": (self.cluster.now + timedelta(seconds=rest - ago)).isoformat()} if rest else {}
        self.others["lease"] = manifest("coordination.k8s.io/v1", "Lease", "gpugen-status", "gpugen")
        self.others["lease"]["metadata"]["annotations"] = {"gpugen/last-run": json.dumps(run)}

    def add_pod(self, name, node, **options):
        self.cluster.pods[node][name] = pods.pod(name, node, **options)

    def objects(self, without=()):
        running = [pod for on_node in self.cluster.pods.values() for pod in on_node.values()]
        running = [pod | {"metadata": {"creationTimestamp": pods.STARTED} | pod["metadata"]} for pod in running]
        stored = [obj for obj in self.cluster.objects.values() if obj["kind"] != "Lease"]  # `report` writes the Lease
        every = [*self.cluster.nodes.values(), *stored, *running, *self.others.values()]
        every.append(pods.budget("unrelated", {}, 1, 1, "elsewhere"))
        return [obj for obj in every if obj["kind"] not in without]

    def read(self, without=()):
        return status.read(Dump(manifests(json.dumps(self.objects(without)), "dump"), PRODUCTS), None, self.cluster.now)

    def json(self, without=()):
        return json.loads(views.as_json(self.read(without)))

    def text(self, without=()):
        return re.sub(r"\x1b\[[0-9;]*m", "", views.as_text(self.read(without)))


@pytest.fixture(autouse=True)
def terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")


def nodes_of(document):
    return {node["name"]: node for pool in document["pools"] for node in pool["nodes"]}


@pytest.fixture
def stuck():
    """Five nodes: two are done, a budget holds up one, one is queued behind it, and one is under repair."""
    found = Deployment(*(f"gpu-{number}" for number in range(1, 6)))
    found.add_pod("chat-0", "gpu-3", labels={"app": "chat"}, owner="StatefulSet chat")
    found.add_pod("train", "gpu-4")
    found.cluster.guarded.add("chat-0")
    found.others["budget"] = pods.budget("chat", {"matchLabels": {"app": "chat"}}, healthy=1, needed=1)
    found.others["pending"] = pods.pod("notebook")
    pool = a100("gpu-[1-5]", outOfService=["gpu-5"], **SMALL)
    found.sync(f"pools: {json.dumps({'notebooks': pool})}\nrollout: {{busyNodes: evict}}")
    found.agent.run(reaches("draining EvictionRefused", "gpu-3"))
    found.cluster.advance(12 * 60)
    found.report(ago=14 * 60)
    return found


def test_it_names_the_pod_the_budget_and_the_next_step(stuck):
    document = stuck.json()

    assert document["state"] == "progressing"
    assert document["pools"][0]["resources"] == {"nvidia.com/gpu": {"offered": 7 + 7 + 1 + 1, "used": 2, "waiting": 1}}
    nodes = nodes_of(document)
    assert [node["state"] for node in nodes.values()] == [*["up-to-date"] * 2, "draining", "queued", "out-of-service"]
    refusal = "disruption budget chat needs 1 healthy and has 1"
    assert nodes["gpu-3"]["pods"] == [
        {"namespace": "lab", "name": "chat-0", "owner": "StatefulSet chat", "refusal": refusal}
    ]
    assert (nodes["gpu-3"]["reason"], nodes["gpu-3"]["nextStep"]) == (
        "EvictionRefused",
        "Add a replica, or relax the disruption budget.",
    )
    assert timedelta(minutes=12) <= stuck.cluster.now - datetime.fromisoformat(nodes["gpu-3"]["since"])


def test_the_readme_shows_a_real_screen(stuck, monkeypatch):
    monkeypatch.setattr(Dump, "context", "prod")  # only a live cluster has one
    screen = stuck.text().replace(stuck.agent.desired.digest, "168775dc6d2c")

    assert f"```text\n{screen}```" in (CHECKOUT / "README.md").read_text("utf-8"), screen


def test_a_deferred_node_still_names_the_budget(stuck):
    stuck.cluster.advance(3600)
    stuck.agent.run(reaches("deferred Deferred", "gpu-3"))

    node = nodes_of(stuck.json())["gpu-3"]
    assert "lab/chat-0" in node["message"]
    assert "disruption budget chat" in node["message"]
    assert "relax" in node["nextStep"]


def test_a_budget_is_not_blamed_where_nothing_is_evicted(stuck):
    stuck.sync(inventory(a100("gpu-[1-4]", **SMALL)))
    stuck.agent.run(reaches("draining PodsRunning", "gpu-3"))

    node = nodes_of(stuck.json())["gpu-3"]
    assert (node["reason"], node["pods"][0]["refusal"]) == ("PodsRunning", None)
    assert "busyNodes: evict" in node["nextStep"]


def test_a_pending_pod_waits_for_the_pools_that_would_take_it():
    found = Deployment("a", "b", "c")
    tolerant = {"tolerations": [{"operator": "Exists"}]}
    found.sync(inventory(a100("a"), a100("b", taints=["nvidia.com/gpu:NoSchedule"]), a100("c")))
    found.agent.run()
    found.others |= {
        "anywhere": pods.pod("anywhere", **tolerant),
        "untainted": pods.pod("untainted", limits={"nvidia.com/gpu": 2}),
        "selective": pods.pod("selective", limits={"nvidia.com/gpu": 4}, nodeSelector={"gpugen/pool": "c"}),
        "gated": pods.pod("gated", schedulingGates=[{"name": "queue"}]),
    }

    assert [pool["resources"]["nvidia.com/gpu"]["waiting"] for pool in found.json()["pools"]] == [3, 1, 7]


def test_a_pending_pod_waits_for_a_pool_that_has_no_node_yet():
    found = Deployment("a")
    found.sync(inventory(a100("a"), a100(selector={"group": "burst"})))
    found.agent.run()
    for number, selector in enumerate([{"gpugen/pool": "b"}, {"group": "burst"}, {"group": "other"}]):
        found.others[number] = pods.pod(f"pod-{number}", nodeSelector=selector)

    assert [pool["resources"]["nvidia.com/gpu"]["waiting"] for pool in found.json()["pools"]] == [0, 2]


def test_what_is_missing_is_named_and_not_taken_for_zero(stuck):
    assert stuck.json(without=["Pod"])["pools"][0]["resources"]["nvidia.com/gpu"]["used"] is None
    assert "No dump has pods" in stuck.text(without=["Pod"])
    with pytest.raises(GpugenError, match=r"no dump has the ConfigMap gpugen-plan.* use `gpugen verify`"):
        stuck.read(without=["ConfigMap"])


DONE, UPLOAD = Reason("Done", "all is well"), Reason("UploadFailed", "runtime r: 401")


@pytest.mark.parametrize(
    ("result", "digest", "state", "is_finished"),
    [
        (DONE, None, "done", True),
        (None, None, "done", False),
        (DONE, "earlier", "progressing", False),
        (UPLOAD, None, "failed", False),
        (UPLOAD, "earlier", "progressing", False),
        (Reason("OperatorFailed", "since repaired"), None, "done", True),
    ],
)
def test_the_last_run_tells_what_reading_cannot(result, digest, state, is_finished):
    found = Deployment("n")
    found.sync(inventory(a100()))
    found.agent.run()
    found.report(result, digest=digest, faults=[UPLOAD] if result == UPLOAD else [])

    assert (found.read().state, found.read().is_finished) == (state, is_finished)
    assert (UPLOAD.message in found.text()) == (result == UPLOAD)


def test_nothing_is_done_before_the_first_run():
    found = Deployment("n")
    found.sync("pools: {}")
    found.others["lease"] = manifest("coordination.k8s.io/v1", "Lease", "gpugen-agent", "gpugen")

    assert (found.read().state, found.read().is_finished) == ("progressing", False)


def test_a_node_that_a_webhook_denied_is_blocked_and_not_queued():
    found = Deployment("a", "b", "c")
    found.sync(inventory(a100("a", "b", "c", **SMALL)))
    found.report(denied=dict.fromkeys("ac", "policy frozen: no. Let the agent through."))

    nodes = nodes_of(found.json())
    assert [node["state"] for node in nodes.values()] == ["blocked", "queued", "blocked"]
    assert (found.json()["state"], nodes["c"]["reason"]) == ("failed", "WriteDenied")
    assert found.text().count("policy frozen") == 1


@pytest.mark.parametrize(("faults", "state"), [([], "progressing"), ([UPLOAD], "failed")])
def test_it_agrees_with_the_alert_while_a_run_is_under_way(stuck, faults, state):
    stuck.report(faults=faults)

    assert stuck.json()["state"] == state


@pytest.mark.parametrize(
    ("version", "line"),
    [
        (gen.__version__, f"gpugen {versions.short()}\n"),
        ("0.1.5", "gpugen 0.1.5. To upgrade it"),
        ("99.0.0", "gpugen 99.0. This is"),
        (None, "version unknown"),
    ],
)
def test_it_names_the_agents_version(stuck, version, line):
    stuck.others["program"]["metadata"]["annotations"] = {"gpugen/version": version or "edited by hand"}

    assert stuck.json()["agentVersion"] == version
    assert f"Agent      {line}" in stuck.text()


def test_a_stall_needs_a_person_and_names_the_pod(stuck):
    history = stuck.read().decision.history
    records.write(stuck.others["lease"]["metadata"]["annotations"], "gpugen/history", records.plain(history))
    stuck.cluster.advance(25 * 3600)

    assert (stuck.json()["state"], stuck.read().needs_a_person) == ("stalled", True)
    assert stuck.text().startswith("Stalled for 25h 0m: 2 of 4 nodes")
    assert "lab/chat-0" in stuck.text()


@pytest.mark.parametrize(
    ("ready", "hours", "is_stalled"), [("True", 0, False), ("True", 25, True), ("Unknown", 0, True)]
)
def test_a_dump_is_judged_as_of_its_last_heartbeat(stuck, ready, hours, is_stalled):
    history = stuck.read().decision.history
    records.write(stuck.others["lease"]["metadata"]["annotations"], "gpugen/history", records.plain(history))
    heartbeat = (stuck.cluster.now + timedelta(hours=hours)).isoformat()
    *_, node = stuck.cluster.nodes.values()
    node["status"]["conditions"] = [{"type": "Ready", "status": ready, "lastHeartbeatTime": heartbeat}]
    stuck.cluster.advance(100 * 3600)

    assert (stuck.json()["state"] == "stalled") == is_stalled
    assert ("As of about" in stuck.text()) == (ready == "True")


def test_a_failure_is_told_once():
    found = Deployment("n")
    found.sync(inventory(a100("n", "typo")))
    found.agent.run()
    found.report(found.read().decision.problems[0])

    assert found.text().count("does not exist") == 1


@pytest.mark.parametrize(("schedule", "state"), [("*/15 * * * *", "progressing"), (False, "failed")])
def test_work_that_no_run_will_take_up_needs_a_person(schedule, state):
    found = Deployment("n")
    found.sync(inventory(a100(**SMALL), agent={"schedule": schedule}))
    found.report(Reason("Unfinished", "still to do: n"))

    assert found.json()["state"] == state


def test_the_first_releases_agent_has_to_be_upgraded(stuck):
    stuck.others["plan"]["data"]["job.yaml"] = "volumes: [{name: agent, configMap: {name: gpugen-agent}}]"

    with pytest.raises(GpugenError, match=r"from gpugen 0\.1.* Upgrade it"):
        stuck.read()


def finished(text):
    found = Deployment("n")
    found.sync(text)
    found.agent.run()
    found.report(DONE)
    return found


@pytest.mark.parametrize(
    ("unread", "state"),
    [("Lease", "unknown"), ("ClusterPolicy", "unknown"), ("Pod", "done"), ("Deployment", "done")],
)
def test_nothing_is_done_that_was_not_seen(unread, state):
    seen = finished(inventory(a100(taints=["team=a:NoSchedule"]))).read(without=[unread])

    assert (seen.state, seen.is_finished) == (state, state == "done")
    assert list(status.follow(lambda: seen, print, until_end=True)) == [seen]


def test_a_sync_that_stopped_before_the_deployment_is_not_done(monkeypatch):
    monkeypatch.setattr("gen.observe.dump.BUILT_IN_GROUPS", ("",))  # as on a live cluster, all Deployments are known
    found = finished(inventory(a100()))
    found.others["agent"]["metadata"]["name"] = "backup"

    assert (found.read().state, found.read().is_finished) == ("progressing", False)


@pytest.mark.parametrize(("version", "state"), [(gen.__version__, "progressing"), ("0.2.0", "done")])
def test_a_new_upload_awaits_a_run_of_an_agent_whose_digest_covers_it(version, state):
    found = finished(inventory(a100()))
    found.others["plan"]["data"] |= {"cloudpak.json": "{}", "runtimes.r.json": "{}"}
    found.others["program"]["metadata"]["annotations"] = {"gpugen/version": version}

    assert found.read().state == state


def test_every_unfinished_node_has_a_message(stuck):
    assert nodes_of(stuck.json(without=["Pod"]))["gpu-3"]["message"] == "its pods were not read"
    del stuck.cluster.pods["gpu-3"]["chat-0"]
    assert nodes_of(stuck.json())["gpu-3"]["message"] == "ready for the agent's next step"


def test_budgets_are_missed_in_a_dump_only_where_a_pod_is_to_be_evicted(stuck):
    assert stuck.json(without=["PodDisruptionBudget"])["unread"] == ["list poddisruptionbudgets.policy"]
    stuck.sync(inventory(a100("gpu-[1-4]", **SMALL)))
    assert stuck.json(without=["PodDisruptionBudget"])["unread"] == []


def test_a_pipelines_log_says_what_it_waits_for(stuck):
    assert views.progress(stuck.read()).startswith("Progressing: 2 of 4 nodes up to date. gpu-3: waiting for pod lab/")


@pytest.mark.parametrize(
    ("seconds", "words"), [(-5, "0s"), (59, "59s"), (3599, "59m"), (47 * 3600 + 60, "47h 1m"), (49 * 3600, "2d 1h")]
)
def test_ages(seconds, words):
    assert span(timedelta(seconds=seconds)) == words


def test_a_closed_window_and_a_pause():
    found = Deployment("n")
    found.sync(
        inventory(a100(**SMALL), rollout={"windows": [{"from": "22:00", "to": "6:00", "timeZone": "Asia/Tokyo"}]})
    )
    found.agent.run()
    assert (found.json()["state"], found.json()["windowOpensAt"]) == ("waiting", "2026-01-05T22:00:00+09:00")

    annotations = {"gpugen/paused": "\x1b[2Jlaunch\nday", "gpugen/paused-by": "ops"}
    found.cluster.patch("ConfigMap", "gpugen-state", {"metadata": {"annotations": annotations}}, "gpugen")
    found.others["agent"]["spec"]["replicas"] = 0
    assert found.json()["pause"] == {"by": "ops", "reason": "\x1b[2Jlaunch\nday"}
    assert "by ops:  [2Jlaunch day" in found.text()
    assert "Deployment is scaled to 0" in found.text()


@pytest.mark.slow
def test_a_thousand_nodes_fit_on_a_screen():
    found = Deployment(*(f"gpu-{number:04}.prod.example.com" for number in range(1000)))
    for number, name in enumerate(found.cluster.nodes):
        if number % 3:
            found.add_pod(f"job-{number}", name)
    pools = {f"pool-{n:02}": a100(f"gpu-[{n * 20:04}-{n * 20 + 19:04}].prod.example.com", **SMALL) for n in range(50)}
    found.sync(f"pools: {json.dumps(pools)}\nrollout: {{maxUnavailable: 40%, configDelay: 0s}}")
    found.cluster.hosts["gpu-0000.prod.example.com"].fails = True
    for _ in range(6):
        found.agent.step(60)

    screen = found.text()
    assert len(screen.splitlines()) <= 45, screen
    assert screen.index("gpu-0000.prod.example.com") < screen.index("draining: ") < screen.index("queued: ")
    assert len(nodes_of(found.json())) == 1000


def test_the_command_exits_with_1_if_a_person_is_needed(gpugen):
    found = Deployment("n")
    found.cluster.now = datetime.now(UTC)
    for nodes, code, headline in ((["n"], 0, "Done: 1 of 1 node"), (["n", "typo"], 1, "Failed: 1 of 2 nodes")):
        found.sync(inventory(a100(*nodes)))
        found.agent.run()
        found.report(DONE)
        result = gpugen("status", "--from", "-", input=json.dumps(found.objects()))
        assert (result.exit_code, result.stdout.startswith(headline)) == (code, True), result.output
    assert gpugen("status", "--from", "-", "--wait").exit_code == 2


def test_waiting_outlasts_an_outage_and_a_half_applied_sync(monkeypatch):
    monkeypatch.setattr(status.time, "sleep", lambda _: None)
    found = Deployment("n")
    found.sync(inventory(a100(**SMALL)))
    found.report(DONE, digest="earlier")
    working = found.read()
    found.sync(inventory(a100("n", "typo")))
    failed = found.read()
    found.sync(inventory(a100()))
    found.agent.run()
    found.report(DONE)
    done, warnings = found.read(), []

    def states(*readings):
        pending = iter(readings)

        def read():
            if reading := next(pending):
                return reading
            raise GpugenError("the server is away")

        return [each.state for each in status.follow(read, warnings.append, until_end=True)]

    assert states(failed, working, None, done, working) == ["failed", "progressing", "done"]
    assert states(failed, failed, done) == ["failed", "failed"]
    assert warnings == ["the server is away"]
    for readings in ([None], [working, *[None] * 13]):
        with pytest.raises(GpugenError):
            states(*readings)


def test_each_next_step_is_for_a_code_that_the_manual_lists():
    manual = (CHECKOUT / "docs/reasons.md").read_text("utf-8")

    assert [code for code in (*views.STEPS, *views.AFTER_FAILURE) if f"`{code}`" not in manual] == []


def test_a_node_that_lacks_its_gpus_is_given_the_cause():
    deployment = Deployment("n")
    deployment.sync(inventory(a100()))
    deployment.agent.run()
    deployment.cluster.now += timedelta(hours=1)
    deployment.cluster.edit_cluster_policy({"devicePlugin": {"enabled": False}})
    deployment.cluster.nodes["n"]["status"]["allocatable"]["nvidia.com/gpu"] = "10"

    node = nodes_of(deployment.json())["n"]

    assert (node["state"], node["reason"]) == ("failed", "ResourcesMissing")
    assert "device plugin is off, and another one counts its GPUs" in node["message"]


def test_a_node_that_lacks_its_gpus_is_given_what_its_health_agent_reports():
    deployment = finished(inventory(a100()))
    deployment.cluster.now += timedelta(hours=1)
    reported = deployment.cluster.nodes["n"]["status"]
    reported["allocatable"]["nvidia.com/gpu"] = "0"
    reported["conditions"].append({"type": "GpuXidError", "status": "True", "reason": "Xid79"})

    assert "Its condition GpuXidError reports Xid79" in nodes_of(deployment.json())["n"]["message"]


@pytest.mark.parametrize(
    ("rest", "replicas", "said"), [(80, 1, "due in 20s"), (50, 1, "due 10s ago"), (80, 0, "none, as the agent's")]
)
def test_the_next_run_is_due_when_a_running_agents_rest_ends(rest, replicas, said):
    found = finished(inventory(a100()))
    found.report(DONE, ago=60, rest=rest)
    found.others["agent"]["spec"]["replicas"] = replicas

    assert f"Next run   {said}" in found.text()


def test_a_cluster_without_pools_counts_no_nodes():
    found = Deployment("n")
    found.sync("pools: {}")
    found.report(Reason("Done", "the cluster matches the desired state"))

    assert found.text().startswith("Done: no pool has a node.")


@pytest.mark.parametrize("result", [None, Reason("Done", "all is well")], ids=["killed", "ended"])
@pytest.mark.parametrize(("minutes", "is_silent"), [(16, False), (25, True)])
def test_an_agent_that_is_overdue_is_called_silent(monkeypatch, result, minutes, is_silent):
    monkeypatch.setattr(Dump, "is_live", True)
    found = finished(inventory(a100()))
    found.report(result, ago=60 * minutes)

    assert ("the agent is silent" in found.text()) == is_silent


@pytest.mark.parametrize(
    ("spec", "is_ignored"),
    [
        ({"ruleSelector": {}, "ruleNamespaceSelector": {}}, False),
        ({"ruleSelector": {"matchLabels": {"release": "ours"}}, "ruleNamespaceSelector": {}}, False),
        ({"ruleSelector": {"matchLabels": {"release": "theirs"}}, "ruleNamespaceSelector": {}}, True),
        ({"ruleSelector": {}}, True),
        ({"ruleNamespaceSelector": {}}, True),
        (None, False),
    ],
)
def test_alerts_that_no_prometheus_selects_are_pointed_out(spec, is_ignored):
    found, api = finished(inventory(a100())), "monitoring.coreos.com/v1"
    found.others["rule"] = manifest(api, "PrometheusRule", "gpugen", "gpugen")
    found.others["rule"]["metadata"]["labels"] = {"release": "ours"}
    if spec:
        found.others["prometheus"] = manifest(api, "Prometheus", "main", "monitoring") | {"spec": spec}

    assert ("not loaded" in found.text()) == is_ignored
    assert found.read().state == "done"


def test_it_is_not_done_while_a_rendered_object_is_missing():
    names, missing = ["lab", "guests"], ["LocalQueue lab/q"]
    deployment = Deployment("n")
    deployment.sync(inventory(a100(), kueue={"queues": {"q": {"namespaces": names, "pools": {"a": 1}}}}))
    deployment.agent.run()
    deployment.report(Reason("Done", "done"))
    assert deployment.read().state == "done", "a kind that cannot be read is only noted"

    deployment.others |= {name: manifest("kueue.x-k8s.io/v1beta2", "LocalQueue", "q", name) for name in names}
    assert (deployment.read().state, deployment.read().is_finished) == ("done", True)

    del deployment.others["lab"]
    assert (deployment.json()["state"], deployment.json()["missing"]) == ("progressing", missing)
    assert missing[0] in deployment.text()
    assert not deployment.read().is_finished

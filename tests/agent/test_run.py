"""What a run reads and reports."""

import json
import logging
from datetime import timedelta

import pytest

from gen.agent import main, run
from gen.agent.api import ApiError, Clock
from gen.agent.reporter import Reporter
from gen.core.decide import Decision
from gen.core.kube.reasons import Reason
from gen.core.rollout.states import NodeStatus, State
from tests.core.builders import a100, inventory, mi300x
from tests.core.test_brakes import annotate_state
from tests.memory import desired_of

UPLOAD = Reason("UploadFailed", "runtime r: status 401")


class LeaseApi:
    dry_run = False

    def __init__(self):
        self.lease = {"metadata": {}}

    def edit_own(self, ref, change):
        change(self.lease)

    def reported(self):
        last_run = json.loads(self.lease["metadata"]["annotations"]["gpugen/last-run"])
        return self.lease["spec"]["holderIdentity"], [Reason(*fault) for fault in last_run.get("faults", ())]


@pytest.mark.parametrize(
    ("pools", "at_start"), [([], ("failed", [UPLOAD])), ([a100()], ("ok", []))], ids=["unchanged", "changed"]
)
def test_a_failed_upload_stays_on_the_lease_until_it_is_tried_again_or_the_desired_state_changes(pools, at_start):
    api = LeaseApi()
    first = Reporter(api, Clock(), desired_of(inventory()))
    first.decided(Decision([]))
    first.tried_writes([UPLOAD])
    first.ended([UPLOAD], has_succeeded=False)
    assert api.reported() == ("failed", [UPLOAD])

    second = Reporter(api, Clock(), desired_of(inventory(*pools)))
    second.decided(Decision([]))
    assert api.reported() == at_start

    second.tried_writes([])
    second.decided(Decision([]))
    assert api.reported() == ("ok", [])


@pytest.mark.parametrize(("state", "problems"), [(State.VERIFYING, []), (State.QUEUED, ["Unfinished"])])
def test_without_a_schedule_a_node_that_is_not_ready_fails_the_run_only_if_it_needs_a_drain(state, problems):
    status = NodeStatus(state, reason=Reason("NodeNotReady", "waiting for its kubelet to be Ready"))

    found, result = run.conclusion(Decision([], {"n": status}), has_schedule=False)

    assert ([problem.code for problem in found], result.code) == (problems, "Unfinished")


def test_a_pods_claim_is_read_once_however_often_pods_are_listed(cluster, agent):
    cluster.add_amd_node("n")
    cluster.add_claim_pod("job", "n", "gpu.amd.com")
    agent.sync(inventory(mi300x()))
    requests = []
    agent.transport.before_request = requests.append

    held = [pod.gpu_vendors for _ in range(3) for pod in agent.snapshot().pods["n"] if pod.name == "job"]

    assert held == [{"amd"}] * 3
    assert [request.name for request in requests if request.resource == "resourceclaims"] == ["job"]


def test_a_run_that_fails_leaves_the_next_one_all_its_patience(cluster, agent):
    cluster.add_nvidia_node("n")
    agent.sync(inventory(a100(mig="all-1g.10gb")))
    cluster.forbidden.add("nodes")
    with pytest.raises(ApiError, match="nodes is forbidden"):
        agent.run_job()
    cluster.forbidden.clear()
    outage_ends = cluster.now + timedelta(minutes=1)

    def outage(request):
        if cluster.now < outage_ends:
            raise request.error(503, "restarting")

    agent.transport.before_request = outage

    assert (agent.run_job(), cluster.resources("n")) == (0, {"nvidia.com/gpu": 7})


def test_the_log_escapes_control_characters_from_the_cluster(cluster, agent, monkeypatch, caplog, capsys):
    cluster.add_nvidia_node("n")
    agent.sync(inventory(a100(mig="all-1g.10gb")))
    annotate_state(cluster, paused="für \x1b[2J\x9b\u202e\n12:00:00 INFO Done")

    with caplog.at_level(logging.INFO), monkeypatch.context() as patched:
        patched.setattr(logging.root, "handlers", [])
        main.start_log(is_dry_run=False)
        agent.run_job()

    lines = capsys.readouterr().out.split("\n")
    (about_pause,) = (line for line in lines if "für" in line)
    assert "12:00:00 INFO Done" in about_pause
    assert all(line.isprintable() for line in lines)

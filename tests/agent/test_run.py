"""What a run reads and reports, against a stand-in for the API client."""

import json
from types import SimpleNamespace

import pytest

from gen.agent import main
from gen.agent.clock import Clock
from gen.agent.observer import Observer
from gen.agent.reporter import Reporter
from gen.agent.runner import Pace
from gen.core.decide import Decision
from gen.core.reasons import Reason
from gen.core.states import NodeStatus, State
from tests.core.builders import a100, inventory
from tests.live.pods import pod
from tests.memory import desired_of

UPLOAD = Reason("UploadFailed", "runtime r: status 401")


class LeaseApi:
    dry_run = False

    def __init__(self):
        self.lease = {"metadata": {}}

    def edit_own(self, ref, change):
        change(self.lease)

    def reported(self):
        run = json.loads(self.lease["metadata"]["annotations"]["gpugen/last-run"])
        return self.lease["spec"]["holderIdentity"], [Reason(*fault) for fault in run.get("faults", ())]


@pytest.mark.parametrize(
    ("pools", "at_start"), [([], ("failed", [UPLOAD])), ([a100()], ("ok", []))], ids=["unchanged", "changed"]
)
def test_a_failed_upload_stays_on_the_lease_until_it_is_tried_again_or_the_desired_state_changes(pools, at_start):
    api = LeaseApi()
    first = Reporter(api, Clock(), desired_of(inventory()))
    first.decided(Decision([]))
    first.tried_writes([UPLOAD])
    first.ended(UPLOAD, has_succeeded=False)
    assert api.reported() == ("failed", [UPLOAD])

    second = Reporter(api, Clock(), desired_of(inventory(*pools)))
    second.decided(Decision([]))
    assert api.reported() == at_start

    second.tried_writes([])
    second.decided(Decision([]))
    assert api.reported() == ("ok", [])


@pytest.mark.parametrize(("state", "problems"), [(State.VERIFYING, []), (State.QUEUED, ["Unfinished"])])
def test_without_a_schedule_a_node_that_is_not_ready_fails_the_hook_only_if_it_needs_a_drain(state, problems):
    status = NodeStatus(state, reason=Reason("NodeNotReady", "waiting for its kubelet to be Ready"))

    found, result = main._conclusion(Decision([], {"n": status}), is_hook=True, has_schedule=False)

    assert ([problem.code for problem in found], result.code) == (problems, "Unfinished")


def test_a_pods_claim_is_read_once_however_often_pods_are_listed():
    claiming = pod("job", "n", {})
    claiming["spec"]["resourceClaims"] = [{"name": "gpu", "resourceClaimName": "mine"}]
    listed, reads = {"/api/v1/nodes": [{"metadata": {"name": "n"}}], "/api/v1/pods": [claiming]}, []

    def get(path):
        reads.append(path)
        return {"status": {"allocation": {"devices": {"results": [{"driver": "gpu.amd.com"}]}}}}

    api = SimpleNamespace(dry_run=False, get=get, find=lambda _: None, pages=lambda path, **_: [listed.get(path, [])])
    runner = SimpleNamespace(api=api, clock=Clock(), pace=Pace(), confirm=lambda: None, can_wait_for=0)
    observer = Observer(runner, desired_of(inventory(a100())))
    observer.snapshot((), with_pods=False)

    held = [observer.snapshot((), with_pods=True).pods["n"][0].gpu_vendors for _ in range(3)]

    assert (held, len(reads)) == ([{"amd"}] * 3, 1)

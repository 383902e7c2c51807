"""The formats of the records, and how those of earlier releases open."""

import json
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from gen.core.kube.documents import merge_patch
from gen.core.kube.nodes import Node
from gen.core.kube.records import Aspect, Change, RolloutRecord, Step, Wait
from gen.core.kube.taints import Taint
from gen.core.nodes import ownership


def node(labels=None, annotations=None, taints=()):
    metadata = {"name": "gpu-1", "labels": labels or {}, "annotations": annotations or {}}
    return Node.from_json({"metadata": metadata, "spec": {"taints": list(taints)}})


def annotations(subject):
    return subject.to_json()["metadata"]["annotations"]


OWNED = (
    '{"labels":{"rack":{"before":null,"value":"r1"},"team":{"before":"ops","value":"research"}},'
    '"taints":{"reserved:NoSchedule":{"before":"","value":"yes"}},"version":1}'
)


def test_the_owned_record_as_written_and_as_undone():
    theirs = {"key": "reserved", "effect": "NoSchedule"}
    subject = node({"team": "ops"}, taints=[theirs])

    subject = ownership.marked(subject, {"team": "research", "rack": "r1"}, [Taint("reserved", "NoSchedule", "yes")])
    assert annotations(subject) == {"gpugen/owned": OWNED}

    subject = ownership.released(subject, (), ())
    assert subject.to_json() == node({"team": "ops"}, taints=[theirs]).to_json()


SINCE, LATER = "2026-01-02T03:04:05+00:00", "2026-01-02T03:09:05+00:00"
BEGAN = datetime(2026, 1, 2, 3, 4, 5, tzinfo=UTC)


def of_version_1(wait=None, **rollout):
    records = {"gpugen/rollout": {"phase": "draining", "since": SINCE, **rollout}, "gpugen/wait": wait}
    return node(annotations={key: json.dumps({"version": 1, **record}) for key, record in records.items() if record})


def test_the_rollout_record_as_written_and_as_read():
    record = {
        "version": 2,
        "phase": "failed",
        "since": SINCE,
        "wait": {"seen": LATER, "uncounted": 7, "tolerant": ["a-uid"], "emptied": LATER},
        "vendor": "amd",
        "change": {
            "layout": "cpx-nps4-8",
            "mps": "",
            "taints": [{"key": "a", "value": "b", "effect": "NoExecute"}],
            "switches": {"DeviceConfig": None},
        },
        "applied": ["layout", "mps"],
        "staleDriverPod": "b-uid",
        "previous": "spx-nps1-8",
        "cordoned": True,
        "tainted": True,
    }
    progress = node(annotations={"gpugen/rollout": json.dumps(record)}).progress

    assert progress.change == Change("cpx-nps4-8", "", (Taint("a", "NoExecute", "b"),), (("DeviceConfig", None),))
    assert json.loads(annotations(replace(node(), progress=progress))["gpugen/rollout"]) == record


def test_a_record_leaves_out_what_is_empty():
    written = annotations(replace(node(), progress=RolloutRecord(Step.DRAIN, BEGAN, Wait(BEGAN))))

    record = {"version": 2, "phase": "draining", "since": SINCE, "wait": {"seen": SINCE}}
    assert json.loads(written["gpugen/rollout"]) == record


@pytest.mark.parametrize(
    ("stored", "step", "applied"),
    [
        ({"phase": "draining"}, Step.DRAIN, set()),
        ({"phase": "draining", "tainted": True}, Step.DRAIN, set()),
        ({"phase": "draining", "driver": "a-uid"}, Step.DRAIN, set()),
        ({"phase": "applying", "repartitioning": True}, Step.APPLY, {Aspect.LAYOUT}),
        ({"phase": "settling", "resharing": True}, Step.VERIFY, {Aspect.MPS}),
        ({"phase": "failed"}, Step.FAILED, set()),
        ({"phase": "deferred"}, Step.DEFERRED, set()),
    ],
)
def test_each_phase_of_version_1_is_a_step_that_keeps_its_name(stored, step, applied):
    record = of_version_1(**stored, cordoned=True).progress
    assert (record.step, record.applied, record.cordoned) == (step, applied, True)
    assert record.to_json()["phase"] == stored["phase"]
    assert (record.tainted, record.stale_driver_pod) == (stored.get("tainted", False), stored.get("driver", ""))


@pytest.mark.parametrize(
    ("sentence", "change"),
    [
        ("layout all-1g.10gb", Change(layout="all-1g.10gb")),
        ("MPS config mps-4-0a1b", Change(mps="mps-4-0a1b")),
        ("layout all-disabled, the end of MPS", Change("all-disabled", "")),
        (
            "taint a.io/b=c:NoExecute, taint d:NoExecute",
            Change(evicting=(Taint("a.io/b", "NoExecute", "c"), Taint("d", "NoExecute"))),
        ),
    ],
)
def test_the_change_that_version_1_held_in_words_opens_as_data(sentence, change):
    assert of_version_1(phase="deferred", awaiting=sentence).progress.change == change


@pytest.mark.parametrize(("seen", "uncounted"), [(LATER, 9), ("2026-01-01T00:00:00+00:00", 0)])
def test_a_separate_wait_is_taken_in_unless_it_is_from_an_earlier_phase(seen, uncounted):
    assert of_version_1(wait={"seen": seen, "uncounted": 9}).progress.wait.uncounted == uncounted


def test_version_1_stays_until_the_record_changes_and_then_goes_whole():
    before = of_version_1(wait={"seen": LATER, "uncounted": 9})

    def written(**fields):
        return merge_patch(before.to_json(), replace(before, **fields).to_json())["metadata"]

    assert written(labels={"a": "b"}) == {"labels": {"a": "b"}}
    assert written(progress=None)["annotations"] == {"gpugen/rollout": None, "gpugen/wait": None}
    changed = written(progress=before.progress._replace(cordoned=True))["annotations"]
    assert changed["gpugen/wait"] is None
    assert json.loads(changed["gpugen/rollout"])["wait"] == {"seen": LATER, "uncounted": 9}


@pytest.mark.parametrize(
    ("key", "text", "code"),
    [
        ("gpugen/owned", "{", "RecordDamaged"),
        ("gpugen/owned", "[]", "RecordDamaged"),
        ("gpugen/owned", '{"version": 1, "labels": {"team": "ops"}}', "RecordDamaged"),
        ("gpugen/owned", '{"version": 2}', "RecordTooNew"),
        ("gpugen/rollout", '{"version": 3}', "RecordTooNew"),
        ("gpugen/rollout", '{"version": 2, "phase": "draining", "since": "2026-01-02T00:00:00Z"}', "RecordDamaged"),
        ("gpugen/rollout", '{"version": 1, "phase": "draining"}', "RecordDamaged"),
        ("gpugen/rollout", '{"version": 1, "phase": "resting", "since": "2026-01-02T00:00:00Z"}', "RecordDamaged"),
        ("gpugen/rollout", '{"version": 1, "phase": "draining", "since": "2026-01-02T00:00:00"}', "RecordDamaged"),
    ],
)
def test_a_record_that_cannot_be_read_is_refused_by_name(key, text, code):
    subject = node(annotations={key: text})

    assert subject.unreadable.code == code
    assert all(fact in subject.unreadable.message for fact in ("gpu-1", key))


def test_the_time_of_someone_elses_taint_survives_a_write():
    theirs = {"key": "unreachable", "effect": "NoExecute", "timeAdded": "2026-01-02T00:00:00Z"}

    subject = ownership.marked(node(taints=[theirs]), {}, [Taint("ours", "NoSchedule")])

    assert subject.to_json()["spec"]["taints"] == [theirs, {"key": "ours", "effect": "NoSchedule"}]

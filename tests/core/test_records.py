"""Clusters hold the records of earlier releases, so their formats are frozen."""

import json
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from gen.core.kube.nodes import Node
from gen.core.kube.records import Phase, Progress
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


def test_the_rollout_record_as_written_and_as_read():
    record = {
        "version": 1,
        "phase": "applying",
        "since": "2026-01-02T03:04:05+00:00",
        "vendor": "amd",
        "previous": "spx-nps1-8",
        "cordoned": True,
        "tainted": True,
        "driver": "a-uid",
        "repartitioning": True,
        "resharing": True,
        "awaiting": "layout cpx-nps4-8",
    }
    progress = node(annotations={"gpugen/rollout": json.dumps(record)}).progress
    written = replace(node(), progress=progress)

    assert (progress.phase, progress.since) == (Phase.APPLYING, datetime(2026, 1, 2, 3, 4, 5, tzinfo=UTC))
    assert json.loads(annotations(written)["gpugen/rollout"]) == record
    assert list(Phase) == ["draining", "applying", "settling", "failed", "deferred"]


def test_a_record_leaves_out_what_is_empty():
    subject = replace(node(), progress=Progress(phase=Phase.DRAINING, since=datetime(2026, 1, 2, tzinfo=UTC)))

    assert annotations(subject) == {
        "gpugen/rollout": '{"phase":"draining","since":"2026-01-02T00:00:00+00:00","version":1}'
    }


@pytest.mark.parametrize(
    ("key", "text", "code"),
    [
        ("gpugen/owned", "{", "RecordDamaged"),
        ("gpugen/owned", "[]", "RecordDamaged"),
        ("gpugen/owned", '{"version": 1, "labels": {"team": "ops"}}', "RecordDamaged"),
        ("gpugen/owned", '{"version": 2}', "RecordTooNew"),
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

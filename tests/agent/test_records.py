"""Clusters hold the records of earlier releases, so their formats are frozen."""

import json
from datetime import UTC, datetime

import pytest

from gen.agent import ownership
from gen.agent.nodes import Node
from gen.agent.progress import Phase, Progress
from gen.agent.stops import Refused
from gen.core.taints import Taint


def node(labels=None, annotations=None, taints=()):
    metadata = {"name": "gpu-1", "labels": labels or {}, "annotations": annotations or {}}
    return Node({"metadata": metadata, "spec": {"taints": list(taints)}})


OWNED = (
    '{"labels":{"rack":{"before":null,"value":"r1"},"team":{"before":"ops","value":"research"}},'
    '"taints":{"reserved:NoSchedule":{"before":"","value":"yes"}},"version":1}'
)


def test_the_owned_record_as_written_and_as_undone():
    theirs = {"key": "reserved", "effect": "NoSchedule"}
    subject = node({"team": "ops"}, taints=[theirs])

    ownership.claim(subject, {"team": "research", "rack": "r1"}, [Taint("reserved", "NoSchedule", "yes")])
    assert subject.annotations == {"gpugen/owned": OWNED}

    ownership.release_all_but(subject, (), ())
    assert subject.obj == node({"team": "ops"}, taints=[theirs]).obj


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
    written = node()
    written.note(progress)

    assert (progress.phase, progress.since) == (Phase.APPLYING, datetime(2026, 1, 2, 3, 4, 5, tzinfo=UTC))
    assert json.loads(written.annotations["gpugen/rollout"]) == record
    assert list(Phase) == ["draining", "applying", "settling", "failed", "deferred"]


def test_a_record_leaves_out_what_is_empty():
    subject = node()

    subject.note(Progress(phase=Phase.DRAINING, since=datetime(2026, 1, 2, tzinfo=UTC)))

    assert subject.annotations == {
        "gpugen/rollout": '{"phase":"draining","since":"2026-01-02T00:00:00+00:00","version":1}'
    }


@pytest.mark.parametrize(
    ("key", "text", "complaint"),
    [
        ("gpugen/owned", "{", "is damaged"),
        ("gpugen/owned", "[]", "is damaged"),
        ("gpugen/owned", '{"version": 1, "labels": {"team": "ops"}}', "is damaged"),
        ("gpugen/owned", '{"version": 2}', "is from a newer gpugen"),
        ("gpugen/rollout", '{"version": 1, "phase": "draining"}', "is damaged"),
        ("gpugen/rollout", '{"version": 1, "phase": "resting", "since": "2026-01-02T00:00:00Z"}', "is damaged"),
    ],
)
def test_a_record_that_cannot_be_read_is_refused_by_name(key, text, complaint):
    subject = node(annotations={key: text})

    with pytest.raises(Refused, match=f"node gpu-1: the record {key} {complaint}"):
        _ = subject.owned, subject.progress

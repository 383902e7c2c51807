"""A server that holds the series of several clusters. Its answers are made up."""

import re
from datetime import date

import pytest

from gen.observe.days import STEPS
from gen.observe.prometheus import NODES_METRIC, Prometheus, read_day
from gen.text.errors import GpugenError

ALL_DAY = range(STEPS)


class Server(Prometheus):
    """Has only nodes, as (labels, steps), and keeps those labels that a count is grouped by."""

    metrics = ("kube_pod_container_resource_requests",)

    def __init__(self, nodes):
        super().__init__("http://127.0.0.1:1")
        self.nodes = nodes

    def series(self, query, day):
        if not query.startswith("count"):
            return []
        kept = re.findall(r"\w+", query.partition(NODES_METRIC)[0])
        return [
            ({k: v for k, v in labels.items() if k in kept}, dict.fromkeys(steps, 1)) for labels, steps in self.nodes
        ]


def read(*nodes):
    return read_day(Server(nodes), date(2024, 1, 1), [], [])


@pytest.mark.parametrize("label", ["cluster", "cluster_id", "k8s_cluster_name"])
def test_several_clusters_are_refused(label):
    with pytest.raises(GpugenError, match=f"several clusters on 2024-01-01: `{label}` is east and west"):
        read(({label: "west"}, ALL_DAY), ({label: "east"}, range(100, 112)))


@pytest.mark.parametrize(
    "nodes",
    [
        pytest.param([({"cluster": "a", "replica": n}, ALL_DAY) for n in "01"], id="replicas"),
        pytest.param([({"cluster": "a"}, ALL_DAY), ({}, ALL_DAY)], id="scraped twice"),
        pytest.param([({"cluster": "old"}, range(101)), ({"cluster": "new"}, range(100, STEPS))], id="renamed"),
    ],
)
def test_one_cluster_is_read(nodes):
    assert read(*nodes).covered == read(({}, ALL_DAY)).covered

"""Whatever happens around it, `decide` does no harm, and finishes once things calm down.

The watcher judges each write: never more than `maxUnavailable` out, never a relabel under a GPU pod or an evicting
taint under any pod, and no label, taint or cordon of someone else's removed.
"""

import json
import random

import pytest

from gen.core.states import State
from tests.core.builders import a100, inventory, mi300x, states
from tests.memory import MemoryAgent, MemoryCluster

SEEDS = 24
NVIDIA, AMD = ("nv-1", "nv-2", "nv-3"), ("amd-1", "amd-2")
# Each setup with the devices that it gives, counted by hand.
SETUPS = {
    a100: [
        ({}, 1),
        ({"mig": "all-1g.10gb"}, 7),
        ({"mig": "all-3g.40gb"}, 2),
        ({"mig": {"1g.10gb": 3}}, 3),
        ({"mig": "all-3g.40gb", "timeSlicing": 3}, 6),
        ({"timeSlicing": 4}, 4),
        ({"mps": 4}, 4),
    ],
    mi300x: [({"partition": "SPX/NPS1"}, 8), ({"partition": "CPX/NPS4"}, 64), ({"partition": "CPX/NPS1"}, 64)],
}
MARKS = [{}, {}, {"labels": {"team": "research"}}, {"taints": ["gpu=yes:NoSchedule"]}, {"taints": ["own:NoExecute"]}]


class Story:
    """A cluster to which random things happen."""

    def __init__(self, seed):
        self.random, self.cluster = random.Random(seed), MemoryCluster()
        self.agent = MemoryAgent(self.cluster)
        self.limit = self.cluster.watcher.max_unavailable = self.random.choice([1, 1, 2, 3])
        for name in NVIDIA + AMD:
            add = self.cluster.add_nvidia_node if name in NVIDIA else self.cluster.add_amd_node
            add(name, labels={"team": "ops", "rack": "0"}, taints=["backup:PreferNoSchedule"])
        self.racks, self.cordoned, self.pods = dict.fromkeys(NVIDIA + AMD, "0"), set(), []
        self.commits = [(inventory(), {})]
        self.edit_inventory()

    def play(self, turns):
        events = {
            self.edit_inventory: 2,
            self.revert: 2,
            self.start_pod: 8,
            self.finish_pod: 8,
            self.break_operator: 1,
            self.mend_operators: 2,
            self.edit_by_hand: 4,
            self.agent.restart: 1,
            lambda: None: 30,
        }
        for _ in range(turns):
            decision = self.agent.decide()
            # What happens now is news to the decision that is about to be applied.
            self.random.choices(list(events), list(events.values()))[0]()
            is_killed = self.random.random() < 0.1
            self.agent.apply(decision.actions[: self.random.randrange(3)] if is_killed else decision.actions)
            self.cluster.advance(self.random.choice([1, 10, 30, 30, 100, 700]))
            self.cluster.watcher.check()
            assert len(self.in_rollout()) <= self.limit

    def in_rollout(self):
        records = {name: self.cluster.annotations(name).get("gpugen/rollout") for name in self.cluster.nodes}
        return [name for name, text in records.items() if text and json.loads(text)["phase"] != "deferred"]

    def edit_inventory(self):
        pools, devices = [], {}
        for pool, names in ((a100, NVIDIA), (mi300x, AMD)):
            homes = {name: self.random.choice("aaab-") for name in names}
            for members in filter(None, ([name for name in names if homes[name] == home] for home in "ab")):
                setup, count = self.random.choice(SETUPS[pool])
                pools.append(pool(*members, **setup, **self.random.choice(MARKS)))
                devices |= dict.fromkeys(members, count)
        rollout = {"maxUnavailable": self.limit, "timeout": "20m", "busyNodes": self.random.choice(["wait", "evict"])}
        rollout["allowDriverRestart"] = self.random.random() < 0.8
        self._commit(inventory(*pools, rollout=rollout), devices)

    def revert(self):
        self._commit(*self.commits[-2])

    def _commit(self, text, devices):
        self.commits.append((text, devices))
        self.agent.sync(text)

    def start_pod(self):
        node, name = self.random.choice(NVIDIA + AMD), f"pod-{self.random.random()}"
        tolerations = [{"key": key, "operator": "Exists"} for key in ("gpu", "own") if self.random.random() < 0.7]
        wants_gpu = self.random.random() < 0.7
        if self.cluster.admits(node, tolerations) and (self.cluster.resources(node) or not wants_gpu):
            (self.cluster.add_gpu_pod if wants_gpu else self.cluster.add_pod)(name, node, tolerations=tolerations)
            self.pods.append(name)
            if self.random.random() < 0.3:
                self.cluster.guarded.add(name)

    def finish_pod(self):
        if self.pods:
            self.cluster.finish_pod(self.pods.pop(self.random.randrange(len(self.pods))))

    def break_operator(self):
        host = self.cluster.hosts[self.random.choice(NVIDIA + AMD)]
        setattr(host, self.random.choice(["fails", "fails", "is_stalled", "missing_devices"]), 1)

    def mend_operators(self):
        """As the manual says: mend the cause, and on a node without GPU pods let the operator try again."""
        for name, host in self.cluster.hosts.items():
            host.fails = host.is_stalled = host.missing_devices = 0
            if self.cluster.labels(name).get(host.state_label) == host.failure and not self.cluster.gpu_pods(name):
                host.retry()

    def edit_by_hand(self):
        cluster, name = self.cluster, self.random.choice(NVIDIA + AMD)
        match self.random.choice(["rack", "rack", "pool", "taint", "cordon", "uncordon"]):
            case "rack":
                self.racks[name] = str(self.random.randrange(100))
                cluster.label(name, {"rack": self.racks[name]})
            case "pool":
                cluster.label(name, {"gpugen/pool": None})
            case "taint":
                cluster.untaint(name, "gpu")
            case "cordon" if not cluster.is_cordoned(name):
                cluster.cordon(name)
                self.cordoned.add(name)
            case "uncordon":
                cluster.cordon(name, False)
                self.cordoned.discard(name)

    def calm_down(self):
        """End all pods and faults, and return the decision with which the agent comes to rest."""
        while self.pods:
            self.finish_pod()
        for _ in range(2):  # an attempt that was under way may still fail
            self.mend_operators()
            self.cluster.settle()
        return self.agent.run(seconds=30)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_it_does_no_harm_and_converges(seed):
    story = Story(seed)
    cluster, agent = story.cluster, story.agent

    story.play(turns=100)
    decision = story.calm_down()

    devices = story.commits[-1][1]
    assert (decision.refusals, states(decision)) == ([], dict.fromkeys(devices, State.UP_TO_DATE))
    assert {name: sum(cluster.resources(name).values()) for name in devices} == devices

    agent.sync(inventory())
    agent.run(seconds=30)

    cluster.watcher.check()
    for name in cluster.nodes:
        labels = cluster.labels(name)
        assert (labels["team"], labels["rack"], labels.get("gpugen/pool")) == ("ops", story.racks[name], None)
        assert (cluster.taints(name), cluster.annotations(name)) == (["backup:PreferNoSchedule"], {})
        assert cluster.is_cordoned(name) == (name in story.cordoned)

"""`verify`, `status`, both plans and the agent say the same of one cluster, as they have one judge.

The commands read dumps of the cluster in memory, on which the real agent runs.
"""

import json
import random
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from gen.core.rollout.states import State
from gen.text import hosts
from tests.core.builders import a100, inventory, mi300x
from tests.harness.simulators.nvidia_gpus import MODELS
from tests.live.manifests import manifest
from tests.live.test_status import Deployment

NVIDIA, AMD = ("nv-1", "nv-2", "nv-3", "nv-4"), ("amd-1", "amd-2")
OPERANDS, DRIVER = "nvidia.com/gpu.deploy.operands", "nvidia.com/gpu.deploy.driver"


class Site(Deployment):
    """A cluster with its repository, and what each command says of the two."""

    def __init__(self, gpugen, write):
        super().__init__()
        self.gpugen, self.write, self.text = gpugen, write, inventory()
        self.cluster.now = datetime.now(UTC) - timedelta(days=1)  # the commands read the real clock

    def commit(self, text):
        self.write({"old/c.yaml": f"version: 1\n{self.text}", "inventories/c.yaml": f"version: 1\n{text}"})
        self.text = text
        self.sync(text)
        self.agent.events.clear()
        self.agent.evicted.clear()

    def run_agent(self):
        for _ in range(3):  # a soak ends a run, and the loop starts the next
            decision = self.agent.run(steps=400)
            self.cluster.advance(60)
            self.agent.restart()
        return decision

    def ask(self, *command):
        return json.loads(self.gpugen(*command, "--format", "json").stdout)

    def ask_of_dump(self, *command, without=()):
        slices = [manifest("resource.k8s.io/v1", "ResourceSlice", "slice") | each for each in self.cluster.slices]
        self.write({"dump.json": json.dumps([*self.objects(without), *slices])})
        return self.ask(*command, "--from", "dump.json")

    def git_plan(self):
        return self.ask("plan", "--base", "old")

    def live_plan(self):
        return self.ask_of_dump("plan")

    def status(self):
        return {node["name"]: node for pool in self.ask_of_dump("status")["pools"] for node in pool["nodes"]}

    def verify(self):
        """Return the rules of the errors, by node. It gets no pods, as it needs no right to list them."""
        rules = {}
        for finding in self.ask_of_dump("verify", "inventories/c.yaml", without=["Pod"])["findings"]:
            subject = finding["message"].partition(": ")[0].partition(" (")[0].replace(" and ", ", ")
            names = {name for entry in subject.split(", ") if " " not in entry for name in hosts.expand(entry)}
            for name in names & self.cluster.nodes.keys() if finding["severity"] == "error" else ():
                rules.setdefault(name, set()).add(finding["rule"])
        return rules

    def unsound_nodes(self):
        """Return the nodes that are not up to date, once the agent, `status` and `verify` agree on them."""
        states = {name: status.state.public for name, status in self.agent.decide().nodes.items()}
        unsound = {name for name, state in states.items() if state != State.UP_TO_DATE}
        assert {name: node["state"] for name, node in self.status().items()} == states
        assert self.verify().keys() == unsound
        return unsound

    def drained(self):
        return [name for name, event in self.agent.events if event == "GpuDrainStarted"]

    def offered(self):
        return sum((Counter(self.cluster.resources(name)) for name in self.cluster.nodes), Counter())


@pytest.fixture
def site(gpugen, write):
    return Site(gpugen, write)


def drained_in(plan):
    return {node for change in plan["changes"] if change["drain"] for node in change["nodes"]}


def gains_in(plan):
    shifts = (shift for shift in plan["capacity"] if shift["measure"] == "resource")
    return {shift["name"]: shift["after"] - shift["before"] for shift in shifts}


def gains(before, after):
    return {name: after[name] - before[name] for name in {*before, *after} if after[name] != before[name]}


SETUPS = {
    a100: [{}, {"mig": "all-1g.10gb"}, {"mig": {"3g.40gb": 1}}, {"mig": "all-3g.40gb", "timeSlicing": 3}, {"mps": 4}],
    mi300x: [{"partition": "SPX/NPS1"}, {"partition": "CPX/NPS4"}],
}
MARKS = [{}, {}, {"labels": {"team": "x"}}, {"taints": ["gpu=yes:NoSchedule"]}, {"taints": ["own:NoExecute"]}]
SWITCHES = [{}, {}, {}, {"labels": {DRIVER: "pre-installed"}}]
BRAKES = [{}, {}, {"rollout": {"maxUnavailable": 1}}, {"rollout": {"canary": {"nodes": 1, "soak": "1s"}}}]


def random_inventory(dice):
    pools, strategy = [], dice.choice(["single", "single", "mixed"])
    for pool, names in ((a100, NVIDIA), (mi300x, AMD)):
        homes = {name: dice.choice("aab") for name in names}
        setups = [setup for setup in SETUPS[pool] if strategy == "single" or "mps" not in setup]
        for members in filter(None, ([name for name in names if homes[name] == home] for home in "ab")):
            choices = (setups, MARKS, BRAKES, SWITCHES if pool is a100 else [{}])
            pools.append(pool(*members, **{key: value for each in choices for key, value in dice.choice(each).items()}))
    rollout = {"maxUnavailable": dice.choice([1, 2]), "busyNodes": "evict", "configDelay": "1s"}
    return inventory(*pools, rollout=rollout | {"allowDriverRestart": True}, nvidia={"migStrategy": strategy})


def start_pods(cluster, dice):
    for name in dice.choices(NVIDIA + AMD, k=4):
        tolerations = [{"key": key, "operator": "Exists"} for key in ("gpu", "own") if dice.random() < 0.6]
        if cluster.admits(name, tolerations):
            add = cluster.add_gpu_pod if dice.random() < 0.7 else cluster.add_pod
            add(f"work-{dice.randrange(10**9)}", name, tolerations=tolerations)


def lose_a_device(cluster, name):
    cluster.hosts[name].missing_devices = 1


def go_down(cluster, name):
    cluster.set_ready(name, False)


def lose_the_pool_label(cluster, name):
    cluster.label(name, {"gpugen/pool": None})


def get_another_model(cluster, name):
    cluster.hosts[name].model = MODELS["H100-80GB"]


def stop_operands(cluster, name):
    cluster.label(name, {OPERANDS: "false"})


MISHAPS = [lose_a_device, go_down, lose_the_pool_label]
NVIDIA_MISHAPS = [*MISHAPS, get_another_model, stop_operands]


@pytest.mark.parametrize(
    "seed", [pytest.param(seed, marks=[pytest.mark.slow] * (seed > 1)) for seed in (*range(6), 851)]
)
def test_all_agree_on_random_clusters_and_edits(site, seed):
    dice, cluster = random.Random(seed), site.cluster
    for name in NVIDIA + AMD:
        add = cluster.add_nvidia_node if name in NVIDIA else cluster.add_amd_node
        add(name, cordoned=dice.random() < 0.1)
    site.commit(random_inventory(dice))
    site.run_agent()

    for _ in range(2):
        start_pods(cluster, dice)
        site.commit(random_inventory(dice))
        before, git_plan, live_plan = site.offered(), site.git_plan(), site.live_plan()
        for _ in range(dice.randrange(12)):
            site.agent.step()
        site.unsound_nodes()  # at any moment of the rollout
        decision = site.run_agent()

        assert (decision.problems, live_plan["refusals"]) == ([], [])
        assert drained_in(git_plan) == drained_in(live_plan) == set(site.drained())
        assert gains_in(git_plan) == gains_in(live_plan) == gains(before, site.offered())
        assert {pod["name"] for pod in live_plan["pods"]} == {pod for pod in site.agent.evicted if "work" in pod}

    struck = dice.choice(NVIDIA), dice.choice(AMD)
    for name, mishaps in zip(struck, (NVIDIA_MISHAPS, MISHAPS), strict=True):
        mishaps[seed % len(mishaps)](cluster, name)
    cluster.advance(3600)

    assert site.unsound_nodes() == set(struck)
    refusals = {refusal["reason"] for refusal in site.live_plan()["refusals"]}
    assert refusals == {problem.code for problem in site.run_agent().problems}


def test_a_label_that_turns_the_driver_off_is_disruptive_in_both_plans(site):
    site.cluster.add_nvidia_node("n").has_own_driver = True
    site.commit(inventory(a100()))
    site.run_agent()
    site.commit(inventory(a100(labels={DRIVER: "false"})))

    assert (site.git_plan()["disruptive"], site.live_plan()["disruptive"]) == (True, True)
    assert site.verify() == {"n": {"label-drift"}}
    site.run_agent()
    assert (site.drained(), site.unsound_nodes()) == (["n"], set())


def test_an_amd_node_in_passthrough_is_healthy(site):
    site.cluster.add_amd_node("n", labels={"amd.com/gpu.mode": "pf-passthrough"}).missing_devices = 8
    site.cluster.settle()
    site.commit(inventory(mi300x()))
    site.run_agent()

    assert (site.cluster.resources("n"), site.unsound_nodes()) == ({}, set())


@pytest.mark.parametrize(("devices", "unsound"), [(1, set()), (0, {"n"})])
def test_a_node_is_healthy_if_dra_offers_its_gpu(site, devices, unsound):
    site.cluster.add_nvidia_node("n", mig="all-disabled").missing_devices = 1
    gpus = [{"name": "gpu-0", "attributes": {"type": {"string": "gpu"}}}] * devices
    site.cluster.slices.append({"spec": {"driver": "gpu.nvidia.com", "nodeName": "n", "devices": gpus}})
    site.cluster.settle()
    site.commit(inventory(a100()))
    site.run_agent()

    assert (site.cluster.resources("n"), site.unsound_nodes()) == ({}, unsound)


def test_a_node_of_another_model_is_wrong(site):
    site.cluster.add_nvidia_node("n", "H100-80GB", mig="all-disabled")
    site.commit(inventory(a100()))
    site.run_agent()

    assert site.unsound_nodes() == {"n"}
    assert (site.verify()["n"], site.status()["n"]["reason"]) == ({"wrong-gpu"}, "WrongHardware")


def test_a_node_without_operands_is_blocked_and_untouched(site):
    site.cluster.add_nvidia_node("n", mig="all-disabled")
    stop_operands(site.cluster, "n")
    site.cluster.settle()
    site.commit(inventory(a100(mig="all-1g.10gb")))
    before, plan = site.cluster.nodes["n"], site.live_plan()
    site.run_agent()

    assert site.cluster.nodes["n"] == before
    assert (drained_in(plan), [each["reason"] for each in plan["refusals"]]) == (set(), ["LayoutUnsupported"])
    assert (site.unsound_nodes(), site.status()["n"]["state"]) == ({"n"}, "blocked")
    assert "node-blocked" in site.verify()["n"]

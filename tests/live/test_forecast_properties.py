"""For random clusters and changes, the forecast is what the agent then does to the cluster in memory."""

import json
import random
import re
from pathlib import Path

import pytest

from gen.analysis import impact, simulate
from gen.core.kube.nodes import Node
from gen.observe import dump
from gen.observe.cluster import observe
from gen.products import PRODUCTS
from gen.render import fleet
from gen.views.plan.live import refusals
from tests.core.builders import a100, inventory, mi300x
from tests.memory import MemoryAgent, MemoryCluster

NVIDIA, AMD = ("nv-1", "nv-2", "nv-3", "nv-4"), ("amd-1", "amd-2")
SETUPS = {
    a100: [{}, {"mig": "all-1g.10gb"}, {"mig": {"3g.40gb": 1}}, {"mig": "all-3g.40gb", "timeSlicing": 3}, {"mps": 4}],
    mi300x: [{"partition": "SPX/NPS1"}, {"partition": "CPX/NPS4"}],
}
MARKS = [{}, {}, {"labels": {"team": "x"}}, {"taints": ["gpu=yes:NoSchedule"]}, {"taints": ["own:NoExecute"]}]
BRAKES = [{}, {}, {"rollout": {"maxUnavailable": 1}}, {"rollout": {"canary": {"nodes": 1, "soak": "1s"}}}]


def random_inventory(dice):
    pools, strategy = [], dice.choice(["single", "single", "mixed"])
    for pool, names in ((a100, NVIDIA), (mi300x, AMD)):
        homes = {name: dice.choice("aaab-") for name in names}
        setups = [setup for setup in SETUPS[pool] if strategy == "single" or "mps" not in setup]
        for members in filter(None, ([name for name in names if homes[name] == home] for home in "ab")):
            pools.append(pool(*members, **dice.choice(setups), **dice.choice(MARKS), **dice.choice(BRAKES)))
    rollout = {"maxUnavailable": dice.choice([1, 2]), "busyNodes": "evict", "configDelay": "1s"}
    rollout["allowDriverRestart"] = dice.random() < 0.85
    return inventory(*pools, rollout=rollout, nvidia={"migStrategy": strategy})


def foreseen(cluster, desired, text):
    Path("c.yaml").write_text(f"version: 1\n{text}")
    (stated,) = fleet.load([Path("c.yaml")], PRODUCTS).clusters
    pods = [pod for on_node in cluster.pods.values() for pod in on_node.values()]
    pods = [pod | {"metadata": pod["metadata"] | {"creationTimestamp": cluster.now.isoformat()}} for pod in pods]
    saved = json.dumps([*cluster.nodes.values(), *cluster.objects.values(), *pods])
    source = dump.Dump(dump.manifests(saved, "dump"), PRODUCTS)
    seen = observe(source, desired, pods=True, now=cluster.now, as_synced=True)
    ahead = simulate.simulate(stated, desired, seen.snapshot, cluster.now)
    pods = impact.impact_of(seen, ahead)
    return ahead, pods, {reason.code for reason in refusals(seen, ahead, pods)}


def what_pods_see(node):
    """The forecast of a device's memory is approximate, and an operator's own bookkeeping is no concern of pods.

    Outside a pool, nothing tells how many GPUs are behind a node's slices.
    """
    unknown = "memory$|state$|deploy" + ("" if "gpugen/pool" in node.labels else r"|gpu\.count")
    labels = {key: value for key, value in node.labels.items() if not re.search(unknown, key)}
    return {*labels.items(), *node.taints, *node.resources.items(), ("cordoned", node.is_cordoned)}


@pytest.mark.parametrize("seed", [pytest.param(seed, marks=[pytest.mark.slow] * (seed > 3)) for seed in range(20)])
def test_the_agent_does_what_was_forecast(seed, workdir):
    dice, cluster = random.Random(seed), MemoryCluster()
    agent = MemoryAgent(cluster)
    for name in NVIDIA + AMD:
        add = cluster.add_nvidia_node if name in NVIDIA else cluster.add_amd_node
        add(name, cordoned=dice.random() < 0.1)

    for commit in range(3):
        for number, name in enumerate(dice.choices(NVIDIA + AMD, k=4)):
            tolerations = [{"key": key, "operator": "Exists"} for key in ("gpu", "own") if dice.random() < 0.6]
            if cluster.admits(name, tolerations):
                add = cluster.add_gpu_pod if dice.random() < 0.7 else cluster.add_pod
                add(f"work-{commit}-{number}", name, tolerations=tolerations)
        agent.sync(text := random_inventory(dice))
        agent.events.clear()
        ahead, pods, refused = foreseen(cluster, agent.desired, text)
        if commit == 1 and seed % 2 and not refused:  # plan again in the middle of the rollout
            for _ in range(dice.randrange(1, 15)):
                agent.step()
            begun = [name for name, node in cluster.nodes.items() if Node.from_json(node).rollout]
            ahead, pods, refused = foreseen(cluster, agent.desired, text)
            ahead.drains = [each for each in ahead.drains if each.node.name not in begun]
            agent.events.clear()

        agent.evicted.clear()
        for _ in range(3):  # a soak ends a run, and the loop starts the next
            decision = agent.run(steps=400)
            cluster.advance(60)
            agent.restart()

        assert {problem.code for problem in decision.problems} == refused, decision.problems
        if refused:
            continue
        drained = [name for name, event in agent.events if event == "GpuDrainStarted"]
        assert sorted(drained) == sorted(each.node.name for each in ahead.drains)
        assert {name for name in agent.evicted if name.startswith("work")} == {p.pod.name for p in pods.displaced}
        for name, node in cluster.nodes.items():
            if ahead.before[name].resources:  # in mid-change, AMD's labels do not tell which devices they describe
                assert what_pods_see(ahead.after[name]) ^ what_pods_see(Node.from_json(node)) == set(), name
            assert ahead.after[name].resources == cluster.resources(name)
        # Operators take unequal times to get ready, so only nodes that are alike must keep to their order.
        kinds = {each.node.name: repr((each.target, sorted(each.node.labels.items()))) for each in ahead.drains}
        batches = {each.node.name: each.batch for each in ahead.drains}
        for kind in kinds.values():
            order = [batches[name] for name in drained if kinds[name] == kind and drained.count(name) == 1]
            assert order == sorted(order)


@pytest.mark.parametrize("seed", [pytest.param(seed, marks=[pytest.mark.slow] * (seed > 3)) for seed in range(20)])
def test_the_plan_against_git_finds_the_drains_restarts_and_capacity_of_the_cluster(seed, gpugen, write):
    dice, cluster = random.Random(seed), MemoryCluster()
    agent = MemoryAgent(cluster)
    for name in NVIDIA + AMD:
        (cluster.add_nvidia_node if name in NVIDIA else cluster.add_amd_node)(name)
    before, after = random_inventory(dice), random_inventory(dice)
    agent.sync(before)
    for _ in range(3):
        agent.run(steps=400)
        cluster.advance(60)
        agent.restart()
    saved = json.dumps([*cluster.nodes.values(), *cluster.objects.values()])
    write({"old/c.yaml": f"version: 1\n{before}", "inventories/c.yaml": f"version: 1\n{after}", "dump.json": saved})

    assumed, seen = (
        json.loads(gpugen("plan", "inventories/c.yaml", *against, "--format", "json").stdout)
        for against in (["--base", "old"], ["--from", "dump.json"])
    )

    def disruptions(plan):
        return sorted(
            (node, "Drain" if change["drain"] else change["summary"].partition(" (")[0])
            for change in plan["changes"]
            if change["disruptive"]
            for node in change["nodes"]
            if change["drain"] or node in before + after  # git knows of no node that neither inventory lists
        )

    def resources(plan):
        return {row["name"]: row["after"] - row["before"] for row in plan["capacity"] if row["measure"] == "resource"}

    assert disruptions(assumed) == disruptions(seen)
    # Against git, the GPUs of a joining node count as new.
    if not (seen["refusals"] or any(name in after and name not in before for name in NVIDIA + AMD)):
        assert resources(assumed) == resources(seen)

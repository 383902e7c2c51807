"""Whatever happens around it, the agent does no harm, and finishes once things calm down.

The watcher judges each write: never more than `maxUnavailable` out, never a relabel under a GPU pod or an evicting
taint under any pod, and no label, taint or cordon of someone else's removed. The story itself judges each
drain that starts against the brakes, the canary and the budgets.
"""

import json
import random

import pytest

from gen.core.kube.actions import AdvanceNode
from gen.core.rollout.states import State
from tests.core.builders import a100, inventory, mi300x, states
from tests.core.test_brakes import annotate_state
from tests.core.test_hazards import amd_upgrade, machine_config, nvidia_upgrade
from tests.harness.objects import labels_of
from tests.memory import MemoryAgent, MemoryCluster
from tests.memory.cluster import merged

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

OPERAND_SWITCHES = ("nvidia.com/gpu.deploy.driver", "nvidia.com/gpu.deploy.container-toolkit")
# The ways in which a pod gets a GPU without a request.
UNASKED = {
    "nvidia": [
        {"containers": [{"env": [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"}]}]},
        {"metadata": {"annotations": {"cdi.k8s.io/gpu": "nvidia.com/gpu=0"}}},
        {"metadata": {"annotations": {"gpu-fraction": "0.5"}}},
    ],
    "amd": [
        {"containers": [{"env": [{"name": "AMD_VISIBLE_DEVICES", "value": "all"}]}]},
        {"metadata": {"annotations": {"cdi.k8s.io/gpu": "amd.com/gpu=0"}}},
    ],
}


class Story:
    """A cluster to which random things happen."""

    marks = MARKS

    def __init__(self, seed):
        self.random, self.cluster = random.Random(seed), MemoryCluster()
        self.agent = MemoryAgent(self.cluster)
        self.limit = self.cluster.watcher.max_unavailable = self.random.choice([1, 1, 2, 3])
        self.racks, self.cordoned, self.pods = {}, set(), []
        for name in NVIDIA + AMD:
            self.add_node(name)
        self.commits = [(inventory(), {})]
        self.edit_inventory()

    def add_node(self, name):
        add = self.cluster.add_nvidia_node if name in NVIDIA else self.cluster.add_amd_node
        add(name, labels={"team": "ops", "rack": "0"}, taints=["backup:PreferNoSchedule"])
        self.racks[name] = "0"

    def any_node(self):
        return self.random.choice(list(self.cluster.nodes))

    def events(self):
        """Return what may happen, each with its weight."""
        return {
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

    def play(self, turns):
        events = self.events()
        for _ in range(turns):
            decision = self.agent.decide()
            self.judge(decision)
            # What happens now is news to the decision that is about to be applied.
            self.random.choices(list(events), list(events.values()))[0]()
            is_killed = self.random.random() < 0.1
            self.apply(decision.actions[: self.random.randrange(3)] if is_killed else decision.actions)
            self.cluster.advance(self.random.choice([1, 10, 30, 30, 100, 700]))
            self.cluster.watcher.check()

    def apply(self, actions):
        self.agent.apply(actions)

    def judge(self, decision):
        assert len(self.in_rollout()) <= self.limit

    def in_rollout(self):
        records = {name: self.cluster.annotations(name).get("gpugen/rollout") for name in self.cluster.nodes}
        return [name for name, text in records.items() if text and json.loads(text)["phase"] != "deferred"]

    def forget(self, name):
        """Drop what the story knows of a node that is about to go."""
        self.cordoned.discard(name)

    def edit_inventory(self):
        pools, devices = [], {}
        for pool, names in ((a100, NVIDIA), (mi300x, AMD)):
            homes = {name: self.random.choice("aaab-") for name in names}
            for members in filter(None, ([name for name in names if homes[name] == home] for home in "ab")):
                setup, count = self.random.choice(SETUPS[pool])
                pools.append(pool(*members, **setup, **self.random.choice(self.marks)))
                devices |= dict.fromkeys(members, count)
        rollout = {"maxUnavailable": self.limit, "timeout": "20m", "busyNodes": self.random.choice(["wait", "evict"])}
        rollout["allowDriverRestart"] = self.random.random() < 0.8
        self._commit(self.written(pools, rollout), devices)

    def written(self, pools, rollout):
        return inventory(*pools, rollout=rollout)

    def revert(self):
        self._commit(*self.commits[-2])

    def _commit(self, text, devices):
        self.commits.append((text, devices))
        self.agent.sync(text)

    def start_pod(self):
        node, name = self.any_node(), f"pod-{self.random.random()}"
        tolerations = [{"key": key, "operator": "Exists"} for key in ("gpu", "own") if self.random.random() < 0.7]
        wants_gpu = self.random.random() < 0.7
        if self.cluster.admits(node, tolerations) and (self.cluster.resources(node) or not wants_gpu):
            self.add_pod(name, node, wants_gpu, tolerations)
            self.pods.append(name)
            if self.random.random() < 0.3:
                self.cluster.guarded.add(name)

    def add_pod(self, name, node, wants_gpu, tolerations):
        (self.cluster.add_gpu_pod if wants_gpu else self.cluster.add_pod)(name, node, tolerations=tolerations)

    def finish_pod(self):
        if self.pods:
            self.cluster.finish_pod(self.pods.pop(self.random.randrange(len(self.pods))))

    def break_operator(self):
        host = self.cluster.hosts[self.any_node()]
        setattr(host, self.random.choice(["fails", "fails", "is_stalled", "missing_devices"]), 1)

    def mend_operators(self):
        """As the manual says: mend the cause, and on a node without GPU pods let the operator try again."""
        for name, host in self.cluster.hosts.items():
            host.fails = host.is_stalled = host.missing_devices = 0
            if self.cluster.labels(name).get(host.state_label) == host.failure and not self.cluster.gpu_pods(name):
                host.retry()

    def edit_by_hand(self):
        cluster, name = self.cluster, self.any_node()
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


class OperatedStory(Story):
    """The same, with brakes, pools' own settings, nodes under repair, other controllers and claims."""

    def __init__(self, seed):
        self.is_paused, self.controllers, self.inventories = False, {}, {}
        super().__init__(seed)
        self.cluster.watcher.max_unavailable = len(self.cluster.nodes)  # it knows only one budget

    def events(self):
        return super().events() | {self.pause: 1, self.resume: 3, self.begin_update: 1, self.end_update: 4}

    def written(self, pools, rollout):
        for settings in (rollout, *(pool.setdefault("rollout", {}) for pool in pools)):
            if self.random.random() < 0.25:
                settings["canary"] = {"nodes": 1, "soak": self.random.choice(["5m", "manual"])}
            if self.random.random() < 0.2:
                settings["windows"] = [{"from": f"{hour:02}:00", "to": f"{hour:02}:40"} for hour in range(24)]
        for pool in pools:
            if self.random.random() < 0.3:
                pool["rollout"]["maxUnavailable"] = 1
            if self.random.random() < 0.2:
                pool["outOfService"] = [self.random.choice(pool["nodes"])]
        text = inventory(*pools, rollout=rollout)
        self.inventories[text] = pools, rollout
        return text

    def judge(self, decision):
        pools, rollout = self.inventories.get(self.commits[-1][0], ([], {}))
        steps = (action for action in decision.actions if isinstance(action, AdvanceNode))
        starting = {step.before.name for step in steps if step.after.rollout and not step.before.rollout}
        away = {name for pool in pools for name in pool.get("outOfService", ())}
        out = {*starting, *self.in_rollout(), *self.controllers} - away
        assert not starting & {*away, *self.controllers}
        for pool in (pool for pool in pools if starting & set(pool["nodes"])):
            settings = rollout | pool["rollout"]
            assert not self.is_paused
            assert "windows" not in settings or self.cluster.now.minute < 40
            sharing = [pool] if _has_budget(pool) else [other for other in pools if not _has_budget(other)]
            assert sum(name in out for each in sharing for name in each["nodes"]) <= settings["maxUnavailable"]
            members = (set(pool["nodes"]) - away) & self.cluster.nodes.keys()
            if "canary" in settings and not any(self.has_tried_the_setup(name, decision) for name in members):
                assert len(members & {*starting, *self.in_rollout()}) == 1

    def has_tried_the_setup(self, name, decision):
        """Whether the node is a canary, or has its pool's setup already, so that those who join need none."""
        target = decision.nodes[name].target
        is_member = target.pool and self.cluster.labels(name).get("gpugen/pool") == target.pool.name
        is_set_up = is_member and not target.change and name not in self.in_rollout()
        return is_set_up or '"soaks":true' in self.cluster.annotations(name).get("gpugen/canary", "")

    def add_pod(self, name, node, wants_gpu, tolerations):
        if wants_gpu and self.random.random() < 0.3:
            pod = self.cluster.add_claim_pod(name, node, "gpu.nvidia.com" if node in NVIDIA else "gpu.amd.com")
            pod["spec"]["tolerations"] = tolerations
        else:
            super().add_pod(name, node, wants_gpu, tolerations)

    def forget(self, name):
        super().forget(name)
        self.controllers.pop(name, None)

    def pause(self):
        self.is_paused = True
        annotate_state(self.cluster, paused="")

    def resume(self):
        self.is_paused = False
        annotate_state(self.cluster, paused=None, resumed=self.cluster.now.isoformat())

    def begin_update(self):
        if (name := self.any_node()) not in self.controllers:
            upgrade = nvidia_upgrade if name in NVIDIA else amd_upgrade
            self.controllers[name] = self.random.choice([machine_config, upgrade])
            self.controllers[name](self.cluster, name, True)

    def end_update(self):
        if self.controllers:
            name, controller = self.controllers.popitem()
            controller(self.cluster, name, False)
            if controller is machine_config:  # it lifts anyone's cordon
                self.cordoned.discard(name)

    def calm_down(self):
        """Also end all updates and repairs, and sit out the windows and soaks."""
        while self.controllers:
            self.end_update()
        text, devices = self.commits[-1]
        pools, rollout = self.inventories.get(text, ([], {}))
        self._commit(inventory(*(pool | {"outOfService": []} for pool in pools), rollout=rollout), devices)
        for _ in range(10):
            self.resume()
            if (decision := super().calm_down()).state != "waiting":
                break
            self.cluster.advance(25 * 60)
        return decision


def _has_budget(pool):
    return "maxUnavailable" in pool["rollout"]


class Troubles:
    """Adds to a story what hides a node's layout, a pod's GPU or a cordon's owner, and nodes that go."""

    marks = (*MARKS, *({"labels": {label: "false"}} for label in OPERAND_SWITCHES))

    def events(self):
        troubles = {self.lose_discovery: 2, self.delete_node: 1, self.replace_nodes: 2, self.crowd_managers: 3}
        return super().events() | troubles

    def apply(self, actions):
        """Also check that no operand is stopped or started under a GPU pod."""
        before = dict(self.cluster.nodes)
        super().apply(actions)
        for name, node in before.items():
            if any(labels_of(node).get(key) != self.cluster.labels(name).get(key) for key in OPERAND_SWITCHES):
                assert name in AMD or not self.cluster.gpu_pods(name), f"an operand of busy {name} was switched"

    def add_node(self, name):
        super().add_node(name)
        self.cluster.hosts[name].has_own_driver = True  # or a pool without the operator's could never finish

    def lose_discovery(self):
        self.cluster.hosts[self.any_node()].lacks_discovery = True

    def mend_operators(self):
        super().mend_operators()
        for host in self.cluster.hosts.values():
            host.lacks_discovery = False

    def delete_node(self):
        if len(self.cluster.nodes) > 1:
            self.forget(name := self.any_node())
            self.cluster.delete_node(name)

    def replace_nodes(self):
        """Bring back each deleted node under its old name, with whole GPUs."""
        for name in NVIDIA + AMD:
            if name not in self.cluster.nodes:
                self.add_node(name)

    def crowd_managers(self):
        """Write under ten new field managers. The API server keeps ten entries, and merges the oldest into one."""
        name = self.any_node()
        fields = {}
        for entry in self.cluster.nodes[name]["metadata"].get("managedFields", ()):
            fields = merged(fields, entry["fieldsV1"])
        keys = [f"example.com/{self.random.random()}" for _ in range(10)]
        owned = [{"f:metadata": {"f:annotations": {f"f:{key}": {}}}} for key in keys]
        entries = [{"manager": "ancient-changes", "fieldsV1": merged(fields, owned[0])}]
        entries += ({"manager": key, "fieldsV1": each} for key, each in zip(keys[1:], owned[1:], strict=True))
        self.cluster.patch(
            "Node", name, {"metadata": {"annotations": dict.fromkeys(keys, ""), "managedFields": entries}}
        )

    def add_pod(self, name, node, wants_gpu, tolerations):
        if wants_gpu and self.random.random() < 0.5:
            way = self.random.choice(UNASKED["nvidia" if node in NVIDIA else "amd"])
            self.cluster.add_pod(name, node, tolerations=tolerations, **way)
            assert name in self.cluster.gpu_pods(node)
        else:
            super().add_pod(name, node, wants_gpu, tolerations)

    def calm_down(self):
        self.replace_nodes()
        return super().calm_down()


class TroubledStory(Troubles, Story):
    pass


class TroubledOperatedStory(Troubles, OperatedStory):
    pass


SEEDS = {Story: 12, OperatedStory: 8, TroubledStory: 12, TroubledOperatedStory: 8}
ONCE_FAILED = [(OperatedStory, 83), (OperatedStory, 136), (Story, 5000), (TroubledOperatedStory, 5001)]
ONCE_FAILED += [(Story, 6017), (OperatedStory, 6111), (OperatedStory, 6115), (TroubledOperatedStory, 6096)]


STORIES = [(kind, seed) for kind, count in SEEDS.items() for seed in range(count)] + ONCE_FAILED


@pytest.mark.parametrize(
    ("kind", "seed"), [pytest.param(kind, seed, marks=[pytest.mark.slow] * (seed > 1)) for kind, seed in STORIES]
)
def test_it_does_no_harm_and_converges(kind, seed):
    story = kind(seed)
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
        labels, records = cluster.labels(name), [key for key in cluster.annotations(name) if key.startswith("gpugen/")]
        assert (labels["team"], labels["rack"], labels.get("gpugen/pool")) == ("ops", story.racks[name], None)
        assert (cluster.taints(name), records) == (["backup:PreferNoSchedule"], [])
        assert cluster.is_cordoned(name) == (name in story.cordoned)

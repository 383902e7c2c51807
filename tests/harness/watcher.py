"""Judges everything that the agent did to Nodes, by replaying the cluster's history in the order of its writes."""

from collections import defaultdict
from dataclasses import dataclass

from .objects import (
    daemon_set_of,
    dig,
    has_finished,
    holds_gpu,
    identity,
    is_cordoned,
    is_in_maintenance,
    is_static,
    labels_of,
    name_of,
    taints_of,
    tolerates,
    version_of,
)
from .simulators import amd, device_plugin, mig

# A waiter has to clear the state labels, and a pool without sharing has to clear the sharing label.
MAY_BE_CLEARED = {("label", key) for key in (mig.STATE, amd.STATE, device_plugin.CONFIG)}


@dataclass(frozen=True)
class Violation:
    rule: str
    node: str
    detail: str = ""


class Watcher:
    """The agent's writes are those that went through a proxy, so a test may do as it likes with `cluster.api`."""

    def __init__(self, cluster):
        self.max_unavailable = 1
        self._cluster = cluster
        self._allowed = set()

    def allow(self, *rules):
        """Let a test end with violations that it provoked."""
        self._allowed.update(rules)

    def check(self):
        violations = [violation for violation in self.violations if violation.rule not in self._allowed]
        assert not violations, "\n".join(map(str, violations))

    @property
    def violations(self):
        return self._replay().violations + [Violation(*harm) for harm in self._cluster.sim.harm]

    @property
    def cordoned(self):
        """The nodes that the agent cordoned, in order, once for each time."""
        return self._replay().cordoned

    @property
    def peak(self):
        """The most nodes that the agent kept cordoned at once."""
        return self._replay().peak

    def _replay(self):
        self._cluster.mirror.catch_up()
        by_agent = {request.version for request in self._cluster.requests}
        replay = Replay(self._cluster.sim.hosts, self.max_unavailable)
        for change, obj in sorted(self._cluster.mirror.events, key=lambda event: version_of(event[1])):
            replay.step(change, obj, by_agent=version_of(obj) in by_agent)
        return replay


class Replay:
    def __init__(self, hosts, max_unavailable):
        self.hosts, self.max_unavailable = hosts, max_unavailable
        self.violations, self.cordoned, self.peak = [], [], 0
        self._objects = defaultdict(dict)
        self._added = defaultdict(set)  # by node: the marks that the agent made where there was none
        self._out = set()

    def count_as_agents(self, name, node):
        """Let the agent take these labels and taints off a node, as it has put them into the node's template."""
        self._added[name] |= _marks(node)

    def step(self, change, obj, *, by_agent):
        objects = self._objects[obj["kind"]]
        before = objects.pop(identity(obj), None)
        if change != "DELETED":
            objects[identity(obj)] = obj
        if obj["kind"] != "Node":
            return
        if change == "DELETED" or not is_cordoned(obj):
            self._out.discard(name_of(obj))
        if by_agent and before:
            self._judge_marks(before, obj)
            self._judge_cordon(before, obj)
            self._judge_layout(before, obj)
            self._judge_taints(before, obj)

    def _judge_marks(self, before, node):
        old, new, added = _marks(before), _marks(node), self._added[name_of(node)]
        for kind, key in sorted(old - new - added - MAY_BE_CLEARED):
            if not key.startswith("gpugen/"):
                self.violations.append(Violation(f"foreign-{kind}-lost", name_of(node), key))
        added -= old - new
        added |= new - old

    def _judge_cordon(self, before, node):
        if is_in_maintenance(node) and is_cordoned(before) and not is_cordoned(node):
            self.violations.append(Violation("uncordoned-in-maintenance", name_of(node)))
        if is_cordoned(node) and not is_cordoned(before):
            self.cordoned.append(name_of(node))
            self._out.add(name_of(node))
            self.peak = max(self.peak, len(self._out))
            is_new = "gpugen/rollout" not in dig(before, "metadata", "annotations", default={})
            others = {name_of(other) for other in self._objects["Node"].values() if is_new and is_in_maintenance(other)}
            if len(out := self._out | others) > self.max_unavailable:
                self.violations.append(Violation("too-many-unavailable", name_of(node), ", ".join(sorted(out))))

    def _judge_layout(self, before, node):
        for label in (mig.CONFIG, amd.PROFILE):
            config = labels_of(node).get(label)
            if config in (None, labels_of(before).get(label)):
                continue
            if is_in_maintenance(node) and not self._is_current_layout(node, config):
                self.violations.append(Violation("relabelled-in-maintenance", name_of(node), config))
            if not (is_cordoned(before) or self._is_current_layout(node, config)):
                self.violations.append(Violation("relabelled-without-cordon", name_of(node), config))
            busy = ", ".join(name_of(pod) for pod in self._pods_on(node) if holds_gpu(pod))
            if busy and not self._is_current_layout(node, config):
                self.violations.append(Violation("relabelled-under-gpu-pod", name_of(node), f"{config} under {busy}"))

    def _judge_taints(self, before, node):
        """A NoExecute taint deletes pods whatever their budgets say. Only DaemonSet and static pods may meet it."""
        added = [
            taint for taint in taints_of(node) if taint["effect"] == "NoExecute" and taint not in taints_of(before)
        ]
        for pod in self._pods_on(node):
            is_spared = all(tolerates(pod["spec"].get("tolerations", []), taint) for taint in added)
            if not (is_spared or daemon_set_of(pod) or is_static(pod) or has_finished(pod)):
                self.violations.append(Violation("tainted-under-pod", name_of(node), name_of(pod)))

    def _pods_on(self, node):
        return [pod for pod in self._objects["Pod"].values() if dig(pod, "spec", "nodeName") == name_of(node)]

    def _is_current_layout(self, node, config):
        """Whether the new name is only another name for what the GPUs had at that moment."""
        host = self.hosts.get(name_of(node))
        if host is None:
            return False
        current = host.layout_before(version_of(node))
        files = [config_map.get("data", {}) for config_map in self._objects["ConfigMap"].values()]
        return host.meanings(config, files, current) == {current}


def _marks(node):
    marks = {("label", key) for key in labels_of(node)}
    marks |= {("taint", f"{taint['key']}:{taint['effect']}") for taint in taints_of(node)}
    return marks | ({("cordon", "unschedulable")} if is_cordoned(node) else set())

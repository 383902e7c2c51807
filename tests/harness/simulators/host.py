"""A machine behind a Node: its hardware, and the DaemonSet pods that run on it.

An operand's program is a generator that lives as long as its pod. It yields None to wait for the next tick,
or a number of seconds to sleep.
"""

import hashlib
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field

from ..objects import GPU_RESOURCES, daemon_set_of, holds_gpu, labels_of, name_of, taints_of, tolerates, version_of
from .kubelet import Mount

# The DaemonSet controller adds these to every pod.
AUTOMATIC_TOLERATIONS = [
    {"key": "node.kubernetes.io/not-ready", "operator": "Exists", "effect": "NoExecute"},
    {"key": "node.kubernetes.io/unreachable", "operator": "Exists", "effect": "NoExecute"},
    *(
        {"key": f"node.kubernetes.io/{condition}", "operator": "Exists", "effect": "NoSchedule"}
        for condition in ("disk-pressure", "memory-pressure", "pid-pressure", "unschedulable")
    ),
]


@dataclass(frozen=True)
class DaemonSet:
    name: str
    namespace: str
    labels: dict
    tolerations: list
    config_map: str | None = None
    env: dict = field(default_factory=dict)
    program: Callable | None = None
    """Called with the host, the pod's environment and its mount."""
    rolls: bool = True
    """False for the OnDelete strategy."""

    @property
    def revision(self):
        return hashlib.sha256(repr((self.tolerations, self.config_map, self.env)).encode()).hexdigest()[:10]

    def fits(self, node, *effects):
        tolerations = self.tolerations + AUTOMATIC_TOLERATIONS
        return all(tolerates(tolerations, taint) for taint in taints_of(node) if taint["effect"] in effects)

    def pod(self, node):
        uid = str(uuid.uuid5(uuid.NAMESPACE_DNS, self.name))
        owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": self.name, "uid": uid, "controller": True}
        env = [{"name": name, "value": value} for name, value in self.env.items()]
        return {
            "kind": "Pod",
            "metadata": {
                "generateName": f"{self.name}-",
                "namespace": self.namespace,
                "labels": {**self.labels, "controller-revision-hash": self.revision},
                "ownerReferences": [owner],
            },
            "spec": {
                "nodeName": node,
                "tolerations": self.tolerations + AUTOMATIC_TOLERATIONS,
                "containers": [{"name": "main", "image": f"registry.example.com/{self.name}", "env": env}],
                "volumes": [{"name": "config", "configMap": {"name": self.config_map}}] if self.config_map else [],
            },
        }


@dataclass
class Process:
    steps: object
    wakes: float = 0


class Host:
    def __init__(self, sim, name, layout=()):
        self.sim, self.name = sim, name
        self.node = None
        self.booting = True  # No delays apply yet, so that building a cluster is quick.
        self.failing = set()
        """Config names that fail on this node; `*` stands for all."""
        self.missing_devices = 0
        """How many devices of each resource the plugin fails to find."""
        self.running = set()
        self._layouts = [(0, layout)]
        self._processes = {}
        self._discovered = set()
        self._upcoming, self._upcoming_since = None, 0

    # What differs between vendors

    def first_look(self):
        """The resources and labels that the node has when a test adds it."""
        return {}, {}

    def daemon_sets(self):
        return [DaemonSet("nfd-worker", "openshift-nfd", {"app": "nfd-worker"}, self.sim.nfd_tolerations)]

    def discovery(self):
        """The resources and labels that the running operands report; labels of None leave the old ones."""
        return {}, None

    def meanings(self, config, files, current):
        """The layouts that a config name stands for in any of these ConfigMaps."""
        return set()

    # For programs

    @property
    def layout(self):
        """One entry for each physical GPU."""
        return self._layouts[-1][1]

    @layout.setter
    def layout(self, layout):
        self._layouts.append((version_of(self.node), layout))

    def layout_before(self, version):
        return next(layout for since, layout in reversed(self._layouts) if since < version)

    def label(self, key):
        return labels_of(self.node).get(key)

    def set_labels(self, labels):
        if changed := {key: value for key, value in labels.items() if self.label(key) != value}:
            self.write_labels(changed)

    def write_labels(self, labels):
        """Unlike `set_labels`, this does not trust a copy of the node that may be a moment old."""
        self.node = self.sim.wrote(self.sim.api.patch("Node", self.name, {"metadata": {"labels": labels}}))

    def gpu_pods(self):
        return [name_of(pod) for pod in self.sim.api.list("Pod", fields=f"spec.nodeName={self.name}") if holds_gpu(pod)]

    def fails(self, config):
        return bool(self.failing & {config, "*"})

    def report(self, rule, detail):
        self.sim.harm.append((rule, self.name, detail))

    # For the loop

    def tick(self, node, pods):
        self.node = node
        owned = {daemon_set_of(pod): pod for pod in pods if daemon_set_of(pod)}
        running = {}
        for daemon_set in self.daemon_sets():
            if pod := self._reconcile(daemon_set, owned.pop(daemon_set.name, None)):
                running[daemon_set.name] = daemon_set, pod
        for pod in owned.values():
            if "controller-revision-hash" in labels_of(pod):  # Others are a test's own.
                self.sim.kubelet.remove(pod)
        self.running = set(running)
        self._run_programs(running.values())
        self._publish(*self.discovery())

    def _reconcile(self, daemon_set, pod):
        """Do as the DaemonSet controller does, and return the pod if it runs."""
        if pod is None:
            if daemon_set.fits(self.node, "NoSchedule", "NoExecute"):
                self.sim.wrote(self.sim.api.create(daemon_set.pod(self.name)))
            return None
        outdated = labels_of(pod).get("controller-revision-hash") != daemon_set.revision
        if (outdated and daemon_set.rolls) or not daemon_set.fits(self.node, "NoExecute"):
            self.sim.kubelet.remove(pod)
            return None
        return pod if pod["status"]["phase"] == "Running" and "deletionTimestamp" not in pod["metadata"] else None

    def _run_programs(self, running):
        previous, self._processes = self._processes, {}
        for daemon_set, pod in running:
            if daemon_set.program:
                uid = pod["metadata"]["uid"]
                self._processes[uid] = previous.get(uid) or Process(
                    daemon_set.program(self, daemon_set.env, Mount(self.sim, pod))
                )
        for process in self._processes.values():
            if time.monotonic() >= process.wakes:
                sleep = next(process.steps, None)
                process.wakes = 0 if sleep is None else time.monotonic() + (0 if self.booting else sleep)
            if process.wakes:
                self.sim.keep_ticking()

    def _publish(self, resources, labels):
        allocatable = self.node["status"]["allocatable"]
        # The kubelet never forgets a resource: one that is gone stays at 0.
        offered = {key: "0" for key in allocatable if key.startswith(GPU_RESOURCES)}
        offered |= {key: str(count - self.missing_devices) for key, count in resources.items()}
        changes = {} if labels is None else dict.fromkeys(self._discovered) | labels
        self._discovered |= set(changes)
        if offered.items() <= allocatable.items() and all(self.label(key) == value for key, value in changes.items()):
            self._upcoming = None
            return
        self.sim.keep_ticking()
        if self._upcoming != (offered, changes):
            self._upcoming, self._upcoming_since = (offered, changes), time.monotonic()
        if self.booting or time.monotonic() >= self._upcoming_since + self.sim.delays.resources:
            self.set_labels(changes)
            status = {"capacity": offered, "allocatable": offered}
            self.node = self.sim.wrote(self.sim.api.patch_status("Node", self.name, status))

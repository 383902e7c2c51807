"""The kubelets: they start bound pods, finish terminating ones, and refresh mounted ConfigMaps late."""

import time

from ..api import ignoring
from ..objects import dig, identity, name_of, namespace_of


class Kubelet:
    def __init__(self, sim):
        self.sim = sim
        self._terminating_since = {}

    def tick(self):
        for pod in self.sim.mirror.all("Pod"):
            if not pod["spec"].get("nodeName"):
                continue
            with ignoring(404, 409):
                if "deletionTimestamp" in pod["metadata"]:
                    self._finish(pod)
                elif pod["status"]["phase"] == "Pending" and self._can_mount(pod):
                    self._start(pod)

    def remove(self, pod):
        self.sim.keep_ticking()
        with ignoring(404):
            self.sim.api.delete(*identity(pod), grace=0)
        self.sim.mirror.forget(pod)

    def _can_mount(self, pod):
        name = mounted_config_map(pod)
        return not name or self.sim.mirror.get("ConfigMap", name, namespace_of(pod))

    def _start(self, pod):
        now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        passed = ("PodScheduled", "Initialized", "ContainersReady", "Ready")
        conditions = [{"type": condition, "status": "True", "lastTransitionTime": now} for condition in passed]
        patch = {
            "metadata": {"resourceVersion": pod["metadata"]["resourceVersion"]},
            "status": {"phase": "Running", "startTime": now, "conditions": conditions},
        }
        self.sim.keep_ticking()
        self.sim.wrote(self.sim.api.patch("Pod", f"{name_of(pod)}/status", patch, namespace_of(pod)))

    def _finish(self, pod):
        since = self._terminating_since.setdefault(pod["metadata"]["uid"], time.monotonic())
        self.sim.keep_ticking()
        if time.monotonic() >= since + self.sim.delays.termination:
            self.remove(pod)


class Mount:
    """What a pod sees of its ConfigMap: the content at its start, and edits only after a delay."""

    def __init__(self, sim, pod):
        self._sim = sim
        self._key = "ConfigMap", mounted_config_map(pod), namespace_of(pod)
        self.exists = bool(mounted_config_map(pod))
        self._files = dig(sim.mirror.store(sim.api.get(*self._key)), "data", default={}) if self.exists else {}
        self._stale_since = None

    def files(self):
        live = self._sim.mirror.get(*self._key)
        if live is None or live.get("data", {}) == self._files:
            self._stale_since = None
            return self._files
        self._stale_since = self._stale_since or time.monotonic()
        if time.monotonic() >= self._stale_since + self._sim.delays.mount:
            self._files, self._stale_since = live.get("data", {}), None
        return self._files


def mounted_config_map(pod):
    """The first ConfigMap volume is the one that matters to an operand."""
    return next(
        (volume["configMap"]["name"] for volume in pod["spec"].get("volumes", []) if "configMap" in volume), None
    )

"""Everything that runs on nodes, played by one thread from what is on the API server."""

import contextlib
import threading
import time
from collections import defaultdict
from dataclasses import dataclass

from ..api import ignoring
from ..objects import dig
from ..waiting import wait_until
from . import nvidia
from .kubelet import Kubelet

TICK = 0.01
IDLE_TICK = 0.2


@dataclass
class Delays:
    """In seconds."""

    mount: float = 60
    """Until a running pod sees an edited ConfigMap. True to life, so longer than any test."""
    termination: float = 0.05
    """Until a deleted pod is gone."""
    validation: float = 0.1
    """From a new label to the operator's first reaction, while the old state still shows."""
    partitioning: float = 0.05
    resources: float = 0.15
    """From a change to the node's resources and discovered labels, which therefore trail `success`."""


class Simulators:
    def __init__(self, api, mirror):
        self.api, self.mirror = api, mirror
        self.delays = Delays()
        self.nvidia_namespace = nvidia.NAMESPACE
        self.nfd_tolerations = [{"operator": "Exists", "effect": "NoSchedule"}]
        self.hosts = {}
        self.harm = []  # (rule, node, detail)
        self.kubelet = Kubelet(self)
        self.nodelink = None
        self._simulated = {}
        self._busy = False
        self._crash = None
        self._lock = threading.RLock()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def add(self, host, *, operands):
        self.hosts[host.name] = host
        if operands:
            with self._lock:
                self._simulated[host.name] = host
                self.settle()
                host.booting = False

    def start_pod(self, pod):
        with self._lock:
            self.mirror.store(pod)
            self._tick()

    @contextlib.contextmanager
    def stalled(self, name):
        """This node's operators do nothing, while its kubelet and the other nodes carry on."""
        with self._lock:
            host = self._simulated.pop(name)
        try:
            yield
        finally:
            with self._lock:
                self._simulated[name] = host

    @contextlib.contextmanager
    def paused(self):
        """Time stands still on every node."""
        with self._lock:
            yield

    def settle(self):
        with self._lock:
            self.mirror.catch_up()
            wait_until(lambda: not self._tick(), "the simulators to settle")

    def close(self):
        self._closed.set()
        self._thread.join()
        if self._crash:
            raise RuntimeError("a simulator crashed") from self._crash

    def wrote(self, obj):
        self._busy = True
        return self.mirror.store(obj)

    def keep_ticking(self):
        self._busy = True

    def _run(self):
        seen, last = 0, 0
        try:
            while not self._closed.wait(TICK):
                if self._busy or seen != len(self.mirror.events) or time.monotonic() > last + IDLE_TICK:
                    seen, last = len(self.mirror.events), time.monotonic()
                    with self._lock:
                        self._tick()
        except Exception as error:
            self._crash = error

    def _tick(self):
        """Give everything one turn, and tell whether anything is still under way."""
        self._busy = False
        self.kubelet.tick()
        if self.nodelink:
            self.nodelink.tick()
        pods = defaultdict(list)
        for pod in self.mirror.all("Pod"):
            pods[dig(pod, "spec", "nodeName")].append(pod)
        for host in self._simulated.values():
            if node := self.mirror.get("Node", host.name):
                with ignoring(404):  # Tests delete nodes and pods at any moment.
                    host.tick(node, pods[host.name])
        return self._busy

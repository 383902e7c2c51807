"""The agent's loop without its I/O: observe the memory cluster, ask `decide`, and apply the answer."""

import contextlib
import functools
import tempfile
import textwrap
from pathlib import Path

from gen import fleet
from gen.core import dra, objects
from gen.core.actions import EditObject, Evict, Step
from gen.core.decide import decide
from gen.core.desired import Desired
from gen.core.documents import merge_patch
from gen.core.nodes import Node
from gen.core.pods import Pod
from gen.core.reasons import Refused
from gen.core.snapshot import Answer, Snapshot
from gen.render import overlays

from ..harness.objects import manifest
from ..harness.simulators import amd, nvidia
from .cluster import AGENT, Conflict

EMPTY_CONFIG_MAPS = {
    "gpugen-state": "gpugen",
    "gpugen-mig-config": nvidia.NAMESPACE,
    "gpugen-sharing-config": nvidia.NAMESPACE,
    "gpugen-dcm-config": amd.NAMESPACE,
}
"""Those that Argo CD creates for the agent to fill, each with its namespace."""


def rendered(inventory):
    """Return the files of the overlay of an inventory, given without its `version`."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "test.yaml")
        path.write_text("version: 1\n" + textwrap.dedent(inventory))
        loaded = fleet.load([path], path.parent)
        assert loaded.clusters, [finding.message for finding in loaded.findings]
        return overlays.render(loaded.clusters)["test"]


@functools.cache
def desired_of(inventory):
    return Desired.parse(rendered(inventory))


class MemoryAgent:
    def __init__(self, cluster):
        self.cluster, self.desired = cluster, None
        self.events = []  # (node, reason)
        self.evicted = []
        self.run_for = 0  # the seconds that a scheduled run may last; 0 for a hook
        self.history = None  # as the Lease keeps it from run to run
        self.restart()
        for name, namespace in EMPTY_CONFIG_MAPS.items():
            cluster.create(manifest("ConfigMap", name, namespace))

    def sync(self, inventory):
        """Start a run with this inventory, given without its `version`."""
        self.desired = desired_of(inventory)
        self.restart()

    def restart(self):
        """Forget all that a run knows and has not stored on the cluster."""
        self._started, self._answers, self._denials = self.cluster.now, {}, {}

    def snapshot(self, *, with_pods=True):
        """Without `with_pods`, only the pods of nodes in a rollout are listed."""
        cluster, known = self.cluster, {}
        with contextlib.suppress(Refused):  # an object that cannot be read, which `decide` reports
            while refs := objects.needed(self.desired, known).keys() - known.keys():
                known |= {ref: self._read(ref) for ref in refs}
        nodes = {name: Node.from_json(obj) for name, obj in cluster.nodes.items()}
        pods = {
            name: [Pod.from_json(pod, self.desired, cluster.claims) for pod in cluster.pods[name].values()]
            for name, node in nodes.items()
            if with_pods or node.rollout
        }
        watched_for = (cluster.now - self._started).total_seconds()
        return Snapshot(
            nodes=nodes,
            objects=known,
            pods=pods,
            evictions=dict(self._answers),
            denials=self._denials,
            dra=dra.nodes_served(cluster.slices),
            history=self.history,
            watched_for=watched_for,
            can_wait_for=max(0, self.run_for - watched_for),
        )

    def decide(self):
        decision = decide(self.desired, self.snapshot(with_pods=False), self.cluster.now)
        decision = decide(self.desired, self.snapshot(), self.cluster.now) if decision.lacks_pods else decision
        self.history = decision.history
        return decision

    def apply(self, actions):
        for action in actions:
            if isinstance(action, Evict):
                self._evict(action)
            elif not isinstance(action, EditObject):
                self._edit_node(action)
            elif not self._edit_object(action):
                return

    def step(self, seconds=10):
        """Decide and apply once, let time pass, and return the decision."""
        decision = self.decide()
        self.apply(decision.actions)
        self.cluster.advance(seconds)
        return decision

    def run(self, until=None, *, seconds=10, steps=200):
        """Step until `until(decision)` holds, or else until there is nothing to wait for. That one is not applied."""
        for _ in range(steps):
            decision = self.decide()
            if until(decision) if until else decision.requeue_at is None:
                return decision
            self.apply(decision.actions)
            self.cluster.advance(seconds)
        states = {name: (status.state, status.reason) for name, status in decision.nodes.items()}
        raise AssertionError(f"no end after {steps} steps: {decision.refusals} {states} {decision.actions}")

    def _read(self, ref):
        items = [obj for (kind, *_), obj in self.cluster.objects.items() if kind == ref.kind]
        return self.cluster.find(ref.kind, ref.name, ref.namespace) if ref.name else {"items": items}

    def _edit_object(self, edit):
        patch = _conditional(edit.before, edit.after, edit.before["metadata"]["resourceVersion"])
        with contextlib.suppress(Conflict):
            return self.cluster.patch(edit.ref.kind, edit.ref.name, patch, edit.ref.namespace, manager=AGENT)

    def _edit_node(self, edit):
        patch = _conditional(edit.before.to_json(), edit.after.to_json(), edit.before.version)
        with contextlib.suppress(Conflict):
            self.cluster.patch("Node", edit.before.name, patch, manager=AGENT)
            if isinstance(edit, Step) and edit.event:
                self.events.append((edit.before.name, edit.event.code))

    def _evict(self, eviction):
        pod = eviction.pod
        refusal = self.cluster.evict(pod.node, pod.name, pod.uid, dry_run=eviction.is_trial)
        self._answers[pod.uid] = Answer(self.cluster.now, refusal)
        if not (refusal or eviction.is_trial):
            self.evicted.append(pod.name)


def _conditional(before, after, version):
    patch = merge_patch(before, after)
    return patch | {"metadata": patch.get("metadata", {}) | {"resourceVersion": version}}

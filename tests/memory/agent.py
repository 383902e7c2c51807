"""Drives the real agent on the memory cluster, one decision at a time."""

import contextlib
import functools
import re
import tempfile
import textwrap
from pathlib import Path

from gen.agent.api import Api
from gen.agent.run import Agent, Run
from gen.agent.runner import Pace, Runner
from gen.core.desired import Desired
from gen.products import PRODUCTS
from gen.render import fleet, overlays

from ..harness.objects import manifest
from ..harness.simulators import amd, nvidia
from .api import MemoryClock, MemoryTransport

EMPTY_CONFIG_MAPS = {
    "gpugen-state": "gpugen",
    "gpugen-mig-config": nvidia.NAMESPACE,
    "gpugen-sharing-config": nvidia.NAMESPACE,
    "gpugen-dcm-config": amd.NAMESPACE,
}
"""Those that Argo CD creates for the agent to fill, each with its namespace."""

ROLLOUTS = (Path(__file__).parents[2] / "docs/rollouts.md").read_text()
_TABLE = ROLLOUTS.partition("| State | Waits for | Goes to |")[2].partition("\n\n")[0]
MOVES = {state: re.findall(r"`(.+?)`", then) for state, then in re.findall(r"\| `(.+?)` \|.*\|(.*)\|", _TABLE)}
"""Where a node in each state can go next, by the manual's table."""
FROM_ANY_STATE = ("blocked", "out-of-service")


def rendered(inventory):
    """Return the files of the overlay of an inventory, given without its `version`."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "test.yaml")
        path.write_text("version: 1\n" + textwrap.dedent(inventory))
        loaded = fleet.load([path], PRODUCTS)
        assert loaded.clusters, [finding.message for finding in loaded.findings]
        return overlays.render(loaded.clusters, PRODUCTS)["test"]


@functools.cache
def desired_of(inventory):
    return Desired.parse(rendered(inventory))


class MemoryAgent:
    def __init__(self, cluster):
        self.cluster, self.desired, self.replica_set = cluster, None, "gpugen-agent-first"
        self.transport, self._clock = MemoryTransport(cluster), MemoryClock(cluster)
        self.events, self.evicted = self.transport.events, self.transport.evicted
        self._api = Api(self.transport, self._clock)
        self.mounted = {}
        self._run, self._turn = None, contextlib.ExitStack()
        self._states = {}
        for name, namespace in EMPTY_CONFIG_MAPS.items():
            cluster.create(manifest("ConfigMap", name, namespace))

    def sync(self, inventory):
        """Start a run with this inventory, given without its `version`."""
        self.desired = desired_of(inventory)
        self.restart()

    def restart(self):
        """Start a new run, which knows only what earlier ones have stored on the cluster."""
        self._turn.close()
        if self.desired:
            runner = self._runner(poll=0)  # so that each decision sees what the test has just done
            self._turn.enter_context(runner.turn())
            self._run = Run(Agent(self.desired, runner))

    def run_job(self):
        """Make one whole run at the agent's own pace, as `--once` does, and return the exit code."""
        self._turn.close()
        code = Agent(self.desired, self._runner(), replica_set=self.replica_set).run_once()
        self._states = {}  # its decisions were not seen
        self.restart()
        return code

    def loop(self, seconds, *, ready=None, watch=lambda: None, **timing):
        """Loop for so many seconds, or until `watch` returns true. It is called before each run and during rests."""
        self._turn.close()
        ends = self._clock.monotonic() + seconds

        def is_over():
            return watch() or self._clock.monotonic() >= ends

        Agent(self.desired, self._runner(**timing), None, ready, self.replica_set).loop(until=is_over)
        self._states = {}

    def _runner(self, **timing):
        return Runner(self._api, self._clock, self.desired.namespace, self.mounted, Pace(**timing))

    def snapshot(self, *, with_pods=True):
        """Without `with_pods`, only the pods of nodes in a rollout are listed."""
        snapshot = self._run.observer.snapshot((), with_pods=False)
        return self._run.observer.snapshot((), with_pods=True) if with_pods else snapshot

    def decide(self):
        """Decide, and fail if a node has made a move that the manual's table of states lacks."""
        decision = self._run.decide()
        earlier, self._states = self._states, {name: status.state for name, status in decision.nodes.items()}
        for name in earlier.keys() & self._states.keys():
            before, after = earlier[name], self._states[name]
            if before not in FROM_ANY_STATE:
                assert after in (before, *MOVES[before], *FROM_ANY_STATE), f"{name} went from {before} to {after}"
        return decision

    def apply(self, actions):
        self._run.applier.apply(actions)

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

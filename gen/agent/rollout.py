"""Brings every node to its target: harmless changes at once, disruptive ones a few nodes at a time."""

from __future__ import annotations

import logging
from collections.abc import Sequence

from . import disruption, drain, names
from .flight import Flights
from .journal import Journal
from .nodes import Node
from .plan import Rollout
from .pods import Pod
from .runner import Runner
from .survey import Survey
from .targets import Target, Targets, nfd_objection

log = logging.getLogger(__name__)


class NodeRollout:
    def __init__(self, runner: Runner, settings: Rollout, survey: Survey, targets: Targets, journal: Journal) -> None:
        self._runner, self._settings = runner, settings
        self._survey, self._targets, self._journal = survey, targets, journal
        self._flights = Flights(runner, settings, survey, targets, journal)
        self._evictable: dict[str, bool] = {}
        self._settled: dict[str, str] = {}
        """The resource version at which each node was last found to need nothing."""

    @property
    def is_halted(self) -> bool:
        return any(node.rollout["phase"] == "failed" for node in self._in_flight())

    def run(self) -> list[str]:
        """Go on until all is done, a node has failed or time is up. Returns the nodes that are still to do."""
        if self._runner.api.dry_run:
            return self._rehearse()
        while True:
            self._advance_flights()
            waiting, deferred = ([], []) if self.is_halted else self._visit_others()
            flying = [node.name for node in self._in_flight() if node.name not in self._journal.problems]
            if not (flying or waiting) or self._runner.out_of_time:
                return sorted({*flying, *waiting, *deferred} - self._journal.problems.keys())
            # Also between cordoning a node and listing its pods: the scheduler may be binding one just then.
            self._runner.pause()
            if self._survey.is_old:
                self._survey.refresh()

    def _in_flight(self) -> list[Node]:
        return [node for node in self._survey.nodes.values() if node.is_in_flight]

    def _advance_flights(self) -> None:
        """Nodes that are past their drain go first, so that a failure is known before another is relabelled."""
        for known in sorted(self._in_flight(), key=lambda node: node.rollout["phase"] == "draining"):
            node = self._survey.fresh(known)
            if node and node.is_in_flight and not (target := self._targets.of(node)).disruption and target.pool:
                self._edit(node, target)  # the resources that it waits for may depend on a new sharing config
                node = self._survey.nodes.get(node.name)
            if node and node.is_in_flight:
                self._flights.advance(node, halted=self.is_halted)
            elif not node:
                log.info("%s: deleted during its rollout", known.name)

    def _visit_others(self) -> tuple[list[str], list[str]]:
        """Edit what can be edited, and start the next drains. Returns the nodes that wait, and those put off."""
        waiting, deferred, queue = [], [], []
        for node, target in self._unsettled():
            if not target.disruption:
                if not self._edit(node, target):
                    waiting.append(node.name)
                continue
            self._edit(node, target.meanwhile(node), early=True)
            pods = self._survey.pods_on(node.name)
            busy = drain.affected(target, pods)
            if busy and node.rollout.get("awaiting") == str(target) and not self._can_evict_now(node, busy):
                self._journal.waiting(node, f"pod {busy[0]}, without a cordon, as its drain has timed out")
                deferred.append(node.name)
                continue
            waiting.append(node.name)
            if obstacle := self._targets.obstacle(node, target, pods):
                self._journal.waiting(node, obstacle)
            else:
                queue.append((len(busy), node.name, target))
        for _, name, target in sorted(queue, key=lambda entry: entry[:2])[: self._free_places() if queue else 0]:
            if name in self._survey.nodes and not self._runner.out_of_time:
                self._evictable[name] = False
                self._flights.begin(self._survey.nodes[name], target)
        return waiting, deferred

    def _can_evict_now(self, node: Node, pods: Sequence[Pod]) -> bool:
        """Whether the budget that made a drain time out has since let go. Asked once a run."""
        if not self._settings.evicts:
            return False
        if node.name not in self._evictable:
            self._evictable[node.name] = all(
                not (pod.is_tied_to_node or pod.is_leaving) and drain.evict(self._runner.api, pod, only_ask=True)
                for pod in pods
            )
        return self._evictable[node.name]

    def _unsettled(self) -> list[tuple[Node, Target]]:
        found = []
        for node in self._survey.nodes.values():
            version = node.obj["metadata"]["resourceVersion"]
            if self._settled.get(node.name) == version or node.is_in_flight:
                continue
            target = self._targets.of(node)
            if objection := self._objection(node, target):
                self._journal.problem(node.name, objection)
            elif node.rollout or not target.is_met_by(node):
                found.append((node, target))
            else:
                self._settled[node.name] = version
        return found

    def _objection(self, node: Node, target: Target) -> str | None:
        objection = self._targets.objection(node, target)
        if objection or self._targets.is_plain(node, target):
            return objection
        return nfd_objection(node, target, self._survey.pods_on(node.name))

    def _edit(self, node: Node, target: Target, *, early: bool = False) -> bool:
        """Make a harmless change, unless the node must wait for its operator. An `early` one precedes a drain."""
        if target.is_met_by(node) and (early or node.is_in_flight or not node.rollout):
            return True
        pods = () if self._targets.is_plain(node, target) else self._survey.pods_on(node.name)
        if obstacle := self._targets.obstacle(node, target, pods):
            self._journal.waiting(node, obstacle)
            if not self._runner.api.dry_run:
                return False
        made = False

        def change(current: Node) -> None:
            nonlocal made
            latest = self._targets.of(current)
            if made := (latest.meanwhile(current) if early else latest) == target:
                target.apply(current)
                if not (early or current.is_in_flight):
                    current.annotations.pop(names.ROLLOUT_ANNOTATION, None)

        if self._survey.edit(node, change) and made and not self._runner.api.dry_run:
            log.info("%s: %s", node.name, f"set up for pool {target.pool.name}" if target.pool else "left its pool")
        return made

    def _free_places(self) -> int:
        nodes: Sequence[Node] = list(self._survey.nodes.values())
        managed = [node for node in nodes if self._survey.pool_of(node)]
        # A node that is only queued for a driver upgrade still runs its pods.
        upgrading = {node.name for node in managed if node.driver_upgrade not in (None, "upgrade-required")}
        out = upgrading | {node.name for node in self._in_flight()}
        return max(0, disruption.batch_size(self._settings.max_unavailable, len(managed)) - len(out))

    def _rehearse(self) -> list[str]:
        for node in self._in_flight():
            log.info("%s: would carry on from phase %s", node.name, node.rollout["phase"])
        for node, target in self._unsettled():
            if not target.disruption:
                self._edit(node, target)
                continue
            pods = drain.affected(target, self._survey.pods_on(node.name))
            verb = "evict" if self._settings.evicts else "wait for"
            log.info("%s: would drain for %s%s", node.name, target, "".join(f"; {verb} pod {pod}" for pod in pods))
            self._survey.edit(node, target.apply)
        return []

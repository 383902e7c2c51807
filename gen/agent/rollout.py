"""Brings every node to its target: harmless changes at once, disruptive ones a few nodes at a time."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from ..core import disruption
from . import drain
from .flight import Crew, Flight
from .journal import edits, some
from .nodes import Node
from .pods import Pod
from .progress import Phase
from .targets import Target

log = logging.getLogger(__name__)

_WRITERS = 4
"""Harmless edits under way at once. One at a time, a run mostly waits for the API server."""
_HEAD_START_POLLS = 120
"""How long busy nodes hold back for an idle one whose operator pods are still catching up."""


class _Candidate(NamedTuple):
    """A node that needs a drain. They sort in the order of their turns."""

    busy_pods: int
    name: str
    is_ready: bool


class NodeRollout:
    def __init__(self, crew: Crew) -> None:
        self._crew = crew
        self._runner, self._survey, self._journal = crew.runner, crew.survey, crew.journal
        self._head_start_ends = time.monotonic() + _HEAD_START_POLLS * crew.runner.pace.poll
        self._evictable: dict[str, bool] = {}
        """Whether a deferred node could be emptied now. Asked once a run, and not of one that this run has drained."""
        self._deferred: set[str] = set()
        self._settled: dict[str, str] = {}
        """The resource version at which each node was last found to need nothing."""

    @property
    def is_halted(self) -> bool:
        return any(node.flight.phase is Phase.FAILED for node in self._in_flight())

    def run(self) -> list[str]:
        """Go on until all is done, a node has failed or time is up. Returns the nodes that are still to do."""
        if self._runner.api.dry_run:
            self._rehearse()
            return []
        while True:
            self._advance_flights()
            waiting = set() if self.is_halted else self._visit_others()
            waiting |= {node.name for node in self._in_flight()}
            waiting -= self._journal.problems.keys()
            if waiting <= self._deferred or self._runner.out_of_time:
                return sorted(waiting)
            # Also between cordoning a node and listing its pods: the scheduler may be binding one just then.
            self._runner.pause()
            if self._survey.is_old:
                self._survey.refresh()

    def stand_down(self) -> list[str]:
        """Under a plan that is refused, give back the nodes that are only draining. Returns those that stay out."""
        for node in self._in_flight():
            if not (node.flight.is_touched or self._runner.api.dry_run):
                Flight(self._crew, node).abandon("the plan is refused")
        return sorted(node.name for node in self._in_flight())

    def _in_flight(self) -> list[Node]:
        return [node for node in self._survey.nodes.values() if node.is_in_flight]

    def _advance_flights(self) -> None:
        """Nodes that are past their drain go first, so that a failure is known before another is relabelled."""
        for known in sorted(self._in_flight(), key=lambda node: node.flight.phase is Phase.DRAINING):
            self._evictable[known.name] = False
            if (node := self._survey.fresh(known)) and node.is_in_flight:
                Flight(self._crew, node).advance(halted=self.is_halted)

    def _visit_others(self) -> set[str]:
        """Edit what can be edited, and start the next drains. Returns the nodes that are not done."""
        waiting, harmless, queue = set(), [], []
        self._deferred = set()
        for node, target in self._unsettled():
            if not target.disruption:
                harmless.append((node, target))
                continue
            waiting.add(node.name)
            if not (additions := target.meanwhile(node)).is_met_by(node):
                harmless.append((node, additions))
            busy = drain.affected(target, self._survey.pods_on(node.name))
            if self._stays_deferred(node, target, busy):
                self._journal.waiting(node, f"pod {some(busy)}, without a cordon, as its drain has timed out")
                self._deferred.add(node.name)
                continue
            if obstacle := self._crew.gates.obstacle(node, target):
                self._journal.waiting(node, obstacle)
            if node.is_down:  # it looks idle, but would hold its place until it failed
                self._deferred.add(node.name)
            elif not node.driver_upgrade:
                queue.append(_Candidate(len(busy), node.name, not obstacle))
        waiting |= self._edit_all(harmless)
        self._start_drains(sorted(queue))
        return waiting

    def _unsettled(self) -> Iterator[tuple[Node, Target]]:
        for node in list(self._survey.nodes.values()):
            if self._settled.get(node.name) == node.version or node.is_in_flight:
                continue
            target = self._crew.targets.of(node)
            objection = self._crew.gates.objection(node, target)
            self._journal.problem(node, objection)
            if objection:
                continue
            if target.is_met_by(node):
                self._settled[node.name] = node.version
            else:
                yield node, target

    def _edit_all(self, changes: Sequence[tuple[Node, Target]]) -> set[str]:
        """Make harmless changes. Returns the nodes that must wait for their operator, or have changed meanwhile."""
        waiting, ready = set(), []
        for node, target in changes:
            if obstacle := self._crew.gates.obstacle(node, target):
                self._journal.waiting(node, obstacle)
                waiting.add(node.name)
            else:
                ready.append((node, target))
        with ThreadPoolExecutor(_WRITERS) as writers:
            made = list(writers.map(lambda change: self._edit(*change), ready))
        return waiting | {node.name for (node, _), is_made in zip(ready, made, strict=True) if not is_made}

    def _edit(self, node: Node, target: Target) -> bool:
        def is_still_due(current: Node) -> bool:
            latest = self._crew.targets.of(current)
            return target == (latest.meanwhile(current) if target.only_adds else latest)

        if is_made := self._survey.edit(node, target.apply, is_still_due):
            log.info("%s: %s", node.name, edits(node, target.applied_to(node)))
        return is_made

    def _stays_deferred(self, node: Node, target: Target, busy: Sequence[Pod]) -> bool:
        """Until it is idle, or the budget that made its drain time out has let go."""
        if not (busy and node.progress and node.progress.awaiting == str(target)):
            return False
        if node.name not in self._evictable:
            self._evictable[node.name] = self._crew.settings.evicts and all(map(self._crew.evictor.could_evict, busy))
        return not self._evictable[node.name]

    def _start_drains(self, queue: Sequence[_Candidate]) -> None:
        ready = [candidate for candidate in queue if candidate.is_ready]
        if not ready:
            return
        # A busy node may keep its place for the whole timeout.
        if queue[0].busy_pods == 0 and time.monotonic() < self._head_start_ends:
            ready = [candidate for candidate in ready if candidate.busy_pods == 0]
        managed = [node for node in self._survey.nodes.values() if self._survey.pool_of(node)]
        limit = disruption.batch_size(self._crew.settings.max_unavailable, len(managed))
        # A node that is only queued for a driver upgrade still runs its pods.
        upgrading = {node.name for node in managed if node.driver_upgrade not in (None, "upgrade-required")}
        out = upgrading | {node.name for node in self._in_flight()}
        for candidate in ready:
            if not (node := self._survey.nodes.get(candidate.name)):
                continue
            if len(out) >= limit or self._runner.out_of_time:
                if len(upgrading) >= limit:
                    self._journal.waiting(node, f"its turn, after the driver upgrade of {some(sorted(upgrading))}")
                return
            if self._crew.targets.of(node).disruption:
                Flight(self._crew, node).begin()
                out.add(node.name)

    def _rehearse(self) -> None:
        for node in self._in_flight():
            log.info("%s: would carry on from phase %s", node.name, node.flight.phase)
        for node, target in self._unsettled():
            if target.disruption:
                verb = "evict" if self._crew.settings.evicts else "wait for"
                pods = "".join(f"; {verb} pod {pod}" for pod in drain.affected(target, self._survey.pods_on(node.name)))
                log.info("%s: would drain for %s%s", node.name, target, pods)
            log.info("%s: %s", node.name, edits(node, target.applied_to(node)))
            self._survey.edit(node, target.apply)

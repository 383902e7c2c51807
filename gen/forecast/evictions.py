"""Plays the drains through in their order, to find the evictions for which a disruption budget never recovers.

A budget allows the next eviction only once the evicted pod's replacement runs, and that needs a place at that moment.
"""

import itertools
from collections import Counter, defaultdict, deque
from collections.abc import Mapping, Sequence

from ..core.pods import Pod
from ..live.observing import Observation
from ..live.observing.budgets import Budget
from ..live.observing.room import Nodes, Room
from .course import Drain


class Evictions:
    """`fates` are the pods' by uid, going by the budgets as they are now. The two rooms are used up."""

    def __init__(self, seen: Observation, fates: Mapping[str, str], before: Room, after: Room) -> None:
        self._seen, self._fates, self._before, self._after = seen, fates, before, after
        self._undrained: Nodes = 0
        self._cordoned: Nodes = 0
        self._spent = Counter[Budget]()
        self._waiting = defaultdict[str, deque[Pod]](deque)
        """The evicted pods that have no place yet. Those in one queue ask for the same."""

    def blocked(self, drains: Sequence[Drain]) -> list[Pod]:
        """Return the pods that are still in the way when their drain times out. Their node keeps its layout."""
        found: list[Pod] = []
        for each in drains:
            self._undrained |= self._before.only(each.node.name)
        for _, batch in itertools.groupby(drains, lambda each: each.batch):
            busy = {each.node.name: sorted(each.pods, key=str) for each in batch}
            self._cordoned = sum(map(self._before.only, busy))
            while len(still_busy := self._drain(busy)) < len(busy):
                busy = still_busy
            found += itertools.chain(*still_busy.values())
            self._cordoned = 0
            self._start_waiting()
        return found

    def _drain(self, busy: Mapping[str, Sequence[Pod]]) -> dict[str, list[Pod]]:
        """Evict all that can be evicted, put each empty node back in use, and return the other nodes."""
        still_busy = {}
        for name, pods in busy.items():
            if left := [pod for pod in pods if not self._leave(pod)]:
                still_busy[name] = left
            else:
                self._undrained &= ~self._before.only(name)
                self._cordoned &= ~self._before.only(name)
                self._start_waiting()
        return still_busy

    def _leave(self, pod: Pod) -> bool:
        """Evict the pod if it may be, and return whether it is gone. One that is awaited is taken to end."""
        if self._fates[pod.uid] != "evicted":
            return self._fates[pod.uid] == "awaited"
        workload, budgets = self._seen.workloads[pod.uid], self._seen.budgets.get(pod.uid, ())
        if any(self._spent[budget] >= budget.allowed for budget in budgets):
            return False
        self._spent.update(budgets)
        self._before.release(workload, pod.node)
        if workload.owner and not self._start(pod):
            needs = workload.requests, workload.selector, workload.affinity, workload.tolerations
            self._waiting[repr(needs)].append(pod)
        return True

    def _start(self, pod: Pod) -> bool:
        """Give the pod's replacement a place, on a finished node if one has room. Return whether there was any."""
        workload = self._seen.workloads[pod.uid]
        for room, nodes in ((self._after, ~self._undrained), (self._before, self._undrained)):
            if places := room.places(workload) & nodes & ~self._cordoned:
                room.take(workload, next(room.members(places & room.only(pod.node) or places)).name)
                self._spent.subtract(self._seen.budgets.get(pod.uid, ()))
                return True
        return False

    def _start_waiting(self) -> None:
        for key, pods in list(self._waiting.items()):
            while pods and self._start(pods[0]):
                pods.popleft()
            if not (pods and self._may_start_later(pods[0])):
                del self._waiting[key]

    def _may_start_later(self, pod: Pod) -> bool:
        workload = self._seen.workloads[pod.uid]
        return bool(self._after.places(workload) or self._before.places(workload) & self._undrained)

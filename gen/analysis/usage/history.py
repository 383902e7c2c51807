"""Gathers a period's days from the saved ones and from Prometheus."""

from collections.abc import Callable, Iterator, Sequence
from datetime import date

from ...model.cluster import Cluster
from ...observe.cluster import Source
from ...observe.days import STEPS, Damaged, Day, Folder, Unreadable
from ...observe.prometheus import NODES_METRIC, Prometheus, read_day
from ...text.errors import GpugenError
from ...text.wording import listing
from .devices import Devices


class History:
    def __init__(
        self, cluster: Cluster, server: Prometheus | None, folder: Folder | None, nodes: Source | None
    ) -> None:
        self._cluster = cluster
        self._server = server
        self._folder = folder
        self._devices = Devices(cluster, nodes)
        self.notes: list[str] = []
        """What was wrong with the files that have been read so far."""

    def days(self, dates: Sequence[date], announce: Callable[[date], None]) -> Iterator[Day]:
        """Yield the days that have data, and save those that are new. Fail if none has any GPU."""
        has_data = has_gpus = False
        for when in dates:
            announce(when)
            if day := self._day(when):
                has_data = True
                has_gpus |= bool(day.supplies or day.requests)
                yield day
        period = f"from {dates[0]} to {dates[-1]}"
        if not has_data:
            raise GpugenError("\n".join([self._why_empty(period), *self.notes]))
        if not has_gpus:
            raise GpugenError(f"no node offered an NVIDIA or AMD GPU {period}. Is this the right cluster's Prometheus?")

    def _day(self, when: date) -> Day | None:
        """Return the saved day, unless the server has more of it."""
        saved = problem = None
        try:
            saved = self._folder.read(when) if self._folder else None
        except Unreadable as error:
            problem = error
        fresh = None
        if self._server and not (saved and saved.extent == (True, STEPS)):
            metrics = [product.waiting_metric for product in self._cluster.products if product.waiting_metric]
            fresh = read_day(self._server, when, self._cluster.pools, metrics)
            if not fresh and self._server.warnings:
                self.notes.append(f"{when} has no data, and the server warned: {listing(self._server.warnings)}.")
        if problem:
            self.notes.append(f"{problem}. That day is {'read from Prometheus' if fresh else 'left out'}.")
        if saved and (not fresh or fresh.warnings or fresh.extent <= saved.extent):
            return self._devices.identified(saved)
        if not fresh:
            return None
        fresh = self._devices.identified(fresh)
        if self._folder and not fresh.warnings:
            self._save(self._folder, fresh, problem)
        return fresh

    def _save(self, folder: Folder, day: Day, problem: Unreadable | None) -> None:
        """Save the day, but never over a file that could not be read."""
        if isinstance(problem, Damaged):
            self.notes.append(f"The damaged file is now {folder.set_aside(day.date)}.")
        elif problem:
            return
        folder.write(day)

    def _why_empty(self, period: str) -> str:
        if not self._server:
            assert self._folder
            cure = "Give --prometheus, or other days with --days or --month."
            return f"{self._folder.path} has no usable day of {self._cluster.name} {period}. {cure}"
        if NODES_METRIC not in self._server.metrics:
            cure = "Install kube-state-metrics, or give the address of the Prometheus that scrapes it."
            return f"{self._server.name} has no {NODES_METRIC}. {cure}"
        cure = "Only whole days in UTC count. If it keeps less than two, raise its retention."
        return f"{self._server.name} has no data {period}. {cure}"

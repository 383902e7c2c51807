"""Checks that a run may write: it holds the Lease, its mounted ConfigMaps are current, and it has time left."""

import contextlib
import logging
import math
import secrets
import socket
import threading
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from ..core.kube import names
from ..core.kube.documents import Json, Ref
from .api import Api, ApiError, Clock

log = logging.getLogger(__name__)


class Superseded(Exception):
    """Another run holds the Lease, or a sync has changed the desired state or the program."""


class Pace(NamedTuple):
    """A run's timing, in seconds."""

    poll: float = 1
    run_for: float = 15 * 60
    """How long a run may last."""
    rest: float = 30
    """The shortest time between two runs that have nothing to wait for."""
    rests_per_cost: float = 100
    """A rest lasts so many times as long as reading the cluster and deciding, which keeps a large cluster cheap."""
    lease: float = 20


class Runner:
    def __init__(
        self, api: Api, clock: Clock, namespace: str, mounted: Mapping[str, Mapping[str, str]], pace: Pace
    ) -> None:
        """Prepare for runs. `mounted` is the data of the ConfigMaps that the agent has read, by name."""
        self.api = api
        self.clock = clock
        self.pace = pace
        self._deadline = math.inf
        self._identity = f"{socket.gethostname()}-{secrets.token_hex(4)}"
        self._lease = Ref("coordination.k8s.io/v1", "Lease", "leases", names.AGENT, namespace)
        self._seen: tuple[object, float] = None, 0
        """Another holder's last renewal, and when this runner first saw it."""
        self._namespace, self._mounted = namespace, mounted
        self._confirming = threading.Lock()
        self._compared: dict[str, str] = {}
        self._renewed_at = self._compared_at = -math.inf

    @property
    def out_of_time(self) -> bool:
        return self.clock.monotonic() > self._deadline

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        """Begin a run: start its time, wait for the Lease and hold it. A dry run needs none."""
        self._deadline, self._renewed_at = self.clock.monotonic() + self.pace.run_for, -math.inf
        if self.api.dry_run:
            yield
            return
        self._wait_for_lease()
        usual, self.api.before_write = self.api.before_write, self.confirm
        try:
            yield
        finally:
            self.api.before_write = usual
            with self.api.impatient(), contextlib.suppress(ApiError):  # the Lease expires by itself
                self.api.edit_own(self._lease, self._release)

    def confirm(self, *, afresh: bool = False) -> None:
        """Raise Superseded unless this runner may still write. Cheap, as it asks the server only now and then.

        The desired state is compared at each poll. The program, which has many ConfigMaps, is at each renewal.
        """
        if self.api.dry_run:
            return
        with self._confirming:
            if self.clock.monotonic() - self._renewed_at > self.pace.lease / 4:
                self._compare(self._mounted)
                if holder := self._take():
                    raise Superseded(f"{holder} has taken over the Lease")
            elif afresh or self.clock.monotonic() - self._compared_at > self.pace.poll:
                self._compare(self._mounted.keys() & {names.PLAN})

    def pause(self) -> None:
        self.clock.sleep(self.pace.poll)
        self.confirm()

    def _wait_for_lease(self) -> None:
        announced = None
        while True:
            self._compare(self._mounted)
            holder = self._take()
            if not holder:
                return
            if self.out_of_time:
                raise Superseded(f"{holder} still holds the Lease")
            if holder != announced:
                log.info("waiting for %s, which holds the Lease", holder)
                announced = holder
            self.clock.sleep(self.pace.poll)

    def _compare(self, config_maps: Iterable[str]) -> None:
        """Raise Superseded if one of these mounted ConfigMaps has changed on the cluster."""
        for name in config_maps:
            path = Ref.config_map(name, self._namespace).path
            if path not in self._compared or self._compared[path] != self.api.resource_version(path):
                live = self.api.get(path)
                if live.get("data") != self._mounted[name]:
                    raise Superseded(f"{name} has changed since the agent read it")
                self._compared[path] = live["metadata"]["resourceVersion"]
        self._compared_at = self.clock.monotonic()

    def _take(self) -> str | None:
        """Take or renew the Lease. Returns its holder if that is someone else."""
        started = self.clock.monotonic()

        def claim(lease: Json) -> None:
            spec, now = lease.setdefault("spec", {}), self.clock.now()
            # Clocks differ between nodes. A Lease has expired when it has not changed for its duration.
            renewal = spec.get("holderIdentity"), spec.get("renewTime")
            if renewal != self._seen[0]:
                self._seen = renewal, self.clock.monotonic()
            unchanged_for = self.clock.monotonic() - self._seen[1]
            expired = not all(renewal) or unchanged_for > spec.get("leaseDurationSeconds", 0)
            ours = spec.get("holderIdentity") == self._identity
            # Never take the Lease back: after another run, this one's snapshot is out of date.
            if ours or (self._renewed_at < 0 and expired):
                spec["holderIdentity"] = self._identity
                spec["leaseDurationSeconds"] = max(1, round(self.pace.lease))
                spec["renewTime"] = now.strftime("%Y-%m-%dT%H:%M:%S.%fZ")

        holder = self.api.edit_own(self._lease, claim)["spec"].get("holderIdentity") or "another runner"
        if holder != self._identity:
            return str(holder)
        self._renewed_at = started
        return None

    def _release(self, lease: Json) -> None:
        if lease.get("spec", {}).get("holderIdentity") == self._identity:
            del lease["spec"]["holderIdentity"]

"""A local copy of the objects that the simulators and the watcher care about, and their whole history."""

import contextlib
import http.client
import json
import socket
import threading

from .api import path_of
from .objects import identity, version_of
from .waiting import wait_until

KINDS = ("Node", "Pod", "ConfigMap", "ClusterPolicy", "DeviceConfig")


class Mirror:
    def __init__(self, api, since):
        self.api = api
        self.events = []  # (type, object), in order within each kind
        self._watched, self._objects = {}, {}
        self._announced = {}  # by the watch alone: each living object's version
        self._forgotten = set()
        self._sockets = {}
        self._lock = threading.Lock()
        self._closed = threading.Event()
        for kind in KINDS:
            self.follow(kind, since)

    def follow(self, kind, since):
        self._watched[kind], self._objects[kind], self._announced[kind] = since, {}, {}
        threading.Thread(target=self._follow, args=(kind,), daemon=True).start()

    def all(self, kind):
        with self._lock:
            return list(self._objects[kind].values())

    def get(self, kind, name, namespace=None):
        return self._objects[kind].get((kind, name, namespace))

    def store(self, obj):
        """Writers store what they wrote, so as not to act twice while the watch is on its way."""
        with self._lock:
            known = self.get(*identity(obj))
            if _uid(obj) not in self._forgotten and (known is None or version_of(known) < version_of(obj)):
                self._objects[obj["kind"]][identity(obj)] = obj
        return obj

    def forget(self, obj):
        with self._lock:
            self._forgotten.add(_uid(obj))
            if (known := self.get(*identity(obj))) and _uid(known) == _uid(obj):
                del self._objects[obj["kind"]][identity(obj)]

    def catch_up(self):
        """Wait until every write made so far has arrived."""
        for kind in self._watched:
            self._catch_up(kind)

    def _catch_up(self, kind):
        listing = self.api.request("GET", path_of(kind))
        living = {_uid(obj) for obj in listing["items"]}
        latest = max(map(version_of, listing["items"]), default=0)

        def has_arrived():
            # Whatever is older than the listing, and not in it, has a deletion on its way.
            older = {uid for uid, version in self._announced[kind].copy().items() if version <= version_of(listing)}
            return self._watched[kind] >= latest and older <= living

        wait_until(has_arrived, f"the {kind} watch")

    def close(self):
        self._closed.set()
        for watch in list(self._sockets.values()):
            with contextlib.suppress(OSError):
                watch.shutdown(socket.SHUT_RDWR)

    def _follow(self, kind):
        while not self._closed.is_set():
            with contextlib.suppress(OSError, ValueError, http.client.HTTPException):
                self._watch(kind)
            self._closed.wait(0.1)  # The API server is restarting.

    def _watch(self, kind):
        with contextlib.closing(self.api.connect(timeout=None)) as connection:
            url = f"{path_of(kind)}?watch=true&resourceVersion={self._watched[kind]}"
            connection.request("GET", url, headers={"Authorization": f"Bearer {self.api.token}"})
            self._sockets[kind] = connection.sock
            if self._closed.is_set() or (response := connection.getresponse()).status != 200:
                return
            for line in response:
                event = json.loads(line)
                if event["type"] == "ERROR":
                    return
                self._receive(event["type"], event["object"])

    def _receive(self, change, obj):
        kind, deleted = obj["kind"], change == "DELETED"
        (self.forget if deleted else self.store)(obj)
        self.events.append((change, obj))
        if deleted:
            self._announced[kind].pop(_uid(obj), None)
        else:
            self._announced[kind][_uid(obj)] = version_of(obj)
        self._watched[kind] = version_of(obj)


def _uid(obj):
    return obj["metadata"]["uid"]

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
        self._watched = dict.fromkeys(KINDS, since)
        self._objects = {kind: {} for kind in KINDS}
        self._versions = {}
        self._sockets = {}
        self._lock = threading.Lock()
        self._closed = threading.Event()
        for kind in KINDS:
            threading.Thread(target=self._follow, args=(kind,), daemon=True).start()

    def all(self, kind):
        with self._lock:
            return list(self._objects[kind].values())

    def get(self, kind, name, namespace=None):
        return self._objects[kind].get((kind, name, namespace))

    def store(self, obj, *, deleted=False):
        """Writers store what they wrote, so as not to act twice while the watch is on its way."""
        key = identity(obj)
        with self._lock:
            if deleted and version_of(obj) >= self._versions.get(key, 0):
                self._objects[obj["kind"]].pop(key, None)
            elif version_of(obj) > self._versions.get(key, 0):
                self._objects[obj["kind"]][key] = obj
            self._versions[key] = max(version_of(obj), self._versions.get(key, 0))
        return obj

    def catch_up(self):
        """Wait until every write made so far has arrived."""
        for kind in KINDS:
            known = self.all(kind)
            live = {identity(obj): version_of(obj) for obj in self.api.list(kind)}
            latest = max(live.values(), default=0)
            gone = [obj for obj in known if identity(obj) not in live]

            def has_arrived(kind=kind, latest=latest, gone=gone):
                return self._watched[kind] >= latest and all(self.get(*identity(obj)) is not obj for obj in gone)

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
                self.store(event["object"], deleted=event["type"] == "DELETED")
                self.events.append((event["type"], event["object"]))
                self._watched[kind] = version_of(event["object"])

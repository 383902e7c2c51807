"""Stands between the agent and the API server, to record, to interfere and to kill."""

import contextlib
import http.client
import json
import threading
from dataclasses import dataclass
from urllib.parse import urlsplit

from .https import Server
from .objects import dig

RELAYED_HEADERS = ("Content-Type", "Retry-After", "Warning")
OWN_HEADERS = ("accept-encoding", "content-length")


@dataclass
class Request:
    method: str
    path: str
    query: str
    body: dict | None
    token: str = ""
    status: int | None = None
    version: int | None = None
    """The resource version that this request gave its object."""

    def __repr__(self):
        return f"<{self.method} {self.path} {self.status} {self.body or ''}>"

    @property
    def is_write(self):
        """Accepted, and more than bookkeeping: Leases and Events do not count."""
        bookkeeping = self.path.startswith("/apis/coordination.k8s.io/") or "events" in self.path.split("/")
        accepted = self.status is not None and self.status < 300
        return self.method != "GET" and accepted and not bookkeeping and "dryRun" not in self.query


@dataclass
class Fault:
    """Answer `status` to the first `times` requests whose path contains `path`."""

    status: int
    method: str | None = None
    path: str = ""
    times: int = 1
    retry_after: int | None = None

    def matches(self, request):
        return self.times > 0 and self.method in (None, request.method) and self.path in request.path


class Proxy:
    """Relays whole responses, so it cannot carry a watch.

    `before(request)` runs ahead of each request, which lets a test win a race on purpose, or alter the body as a
    mutating webhook would.
    `kill()` is called once the API server has accepted write number `kill_after`, before the client hears of it.
    """

    def __init__(self, plane, *, faults=(), before=None, kill_after=None, kill=None):
        self.requests = []
        self._api, self._faults, self._before = plane.api, faults, before
        self._writes_left, self._kill = kill_after, kill
        # Only one request at a time makes "the Nth write" exact.
        self._turn = threading.Lock() if kill_after else contextlib.nullcontext()
        self._server = Server(plane.certificates, self._answer)
        self.port = self._server.port

    def close(self):
        self._server.close()

    def _answer(self, exchange):
        url, token = urlsplit(exchange.path), exchange.headers.get("Authorization", "").removeprefix("Bearer ")
        request = Request(exchange.command, url.path, url.query, json.loads(exchange.body or "null"), token)
        with self._turn:
            if self._writes_left == 0:
                raise ConnectionAbortedError
            self.requests.append(request)
            if self._before:
                self._before(request)
            fault = next((fault for fault in self._faults if fault.matches(request)), None)
            exchange.reply(*(self._refuse(request, fault) if fault else self._relay(request, exchange)))

    def _refuse(self, request, fault):
        fault.times -= 1
        request.status = fault.status
        reason = http.HTTPStatus(fault.status).phrase.replace(" ", "")
        status = {"kind": "Status", "status": "Failure", "code": fault.status, "reason": reason, "message": "injected"}
        return fault.status, status, {} if fault.retry_after is None else {"Retry-After": fault.retry_after}

    def _relay(self, request, exchange):
        headers = {name: value for name, value in exchange.headers.items() if name.lower() not in OWN_HEADERS}
        body = json.dumps(request.body).encode() if exchange.body else None
        try:
            response, payload = self._api.send(request.method, exchange.path, body, headers)
        except http.client.HTTPException as error:
            raise ConnectionAbortedError from error
        request.status = response.status
        if request.is_write:
            version = dig(json.loads(payload), "metadata", "resourceVersion")
            sent = dig(request.body, "metadata", "resourceVersion") if isinstance(request.body, dict) else None
            request.version = int(version) if version not in (None, sent) else None
            self._count_write()
        return (
            response.status,
            payload,
            {name: response.headers[name] for name in RELAYED_HEADERS if name in response.headers},
        )

    def _count_write(self):
        if self._writes_left:
            self._writes_left -= 1
            if self._writes_left == 0:
                self._kill()

"""A small client for the Kubernetes API, on the pod's service account."""

import contextlib
import copy
import functools
import http.client
import json
import logging
import random
import ssl
import threading
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Protocol
from urllib.parse import urlencode

from ..core.kube import names
from ..core.kube.documents import Json, Ref, dig, merge_patch

log = logging.getLogger(__name__)

_TIMEOUT = 20
_PATIENCE = 90
"""Seconds to keep trying one request: enough for an API server to restart."""
_LAST_PATIENCE = 3
"""The same, for the writes with which a run ends."""
_WARM_UP = 10
"""Seconds after an outage in which a 401 or 403 may only mean that the server has not loaded its roles yet."""
_TOKEN_ATTEMPTS = 3
"""The token may have been rotated just as it was sent."""
_PAGE = 250
_RESTARTS = 3
METADATA_ONLY = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"


class Clock:
    def now(self) -> datetime:
        return datetime.now(UTC)

    def monotonic(self) -> float:
        return time.monotonic()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)


class ApiError(Exception):
    def __init__(self, request: str, status: int, message: str, retry_after: float = 0) -> None:
        super().__init__(f"{request}: {message}" + (f" ({status})" if status else ""))
        self.status = status
        self.message = message
        self.retry_after = retry_after

    @property
    def is_outage(self) -> bool:
        """Whether the API server failed or did not answer. Status 0 stands for no answer."""
        return self.status == 0 or self.status >= 500

    @property
    def is_denial(self) -> bool:
        """Whether an admission webhook or policy has said no to this object, though the agent has the right."""
        return self.status in (400, 422) or " denied " in self.message


@contextlib.contextmanager
def ignoring(*statuses: int) -> Iterator[None]:
    """Leave the block if the API server answers with one of these statuses."""
    try:
        yield
    except ApiError as error:
        if error.status not in statuses:
            raise


class LookAgain(Exception):
    """A request that is tried only once met a temporary fault. The snapshot behind it may be out of date by now."""


class Transport(Protocol):
    connections: int
    """How many requests are worth sending at once."""

    def send(self, method: str, path: str, body: Json | None, accept: str) -> Json:
        """Make one request, and return the reply. Raises ApiError."""


class Https:
    """The transport to a real API server."""

    connections = 4  # with one, a run mostly waits for the server

    def __init__(self, host: str, port: int, account: Path) -> None:
        self._token = account / "token"
        context = ssl.create_default_context(cafile=account / "ca.crt")
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # many cluster CAs lack extensions that Python 3.13 wants
        self._connect = functools.partial(http.client.HTTPSConnection, host, port, timeout=_TIMEOUT, context=context)
        self._thread = threading.local()

    @property
    def _connection(self) -> http.client.HTTPSConnection:
        """This thread's connection, which is kept open."""
        if not hasattr(self._thread, "connection"):
            self._thread.connection = self._connect()
        connection: http.client.HTTPSConnection = self._thread.connection
        return connection

    def send(self, method: str, path: str, body: Json | None, accept: str) -> Json:
        headers = {
            "Authorization": f"Bearer {self._token.read_text().strip()}",  # the kubelet rotates it
            "Accept": accept,
            "Content-Type": "application/merge-patch+json" if method == "PATCH" else "application/json",
            "User-Agent": "gpugen-agent",
        }
        request = f"{method} {path.partition('?')[0]}"
        try:
            self._connection.request(method, path, json.dumps(body).encode() if body else None, headers)
            response = self._connection.getresponse()
            content = response.read()
        except BaseException as error:
            self._connection.close()  # it opens again by itself
            if isinstance(error, OSError | http.client.HTTPException):
                status = 495 if isinstance(error, ssl.SSLCertVerificationError) else 0
                raise ApiError(request, status, f"no answer from the API server: {error}") from None
            raise
        if response.status < 300:
            return dict(json.loads(content))
        retry_after = response.getheader("Retry-After", "")
        message = _explanation(content) or response.reason
        raise ApiError(request, response.status, message, int(retry_after) if retry_after.isdigit() else 0)


class Api:
    def __init__(self, transport: Transport, clock: Clock, *, dry_run: bool = False) -> None:
        self.transport, self._clock, self.dry_run = transport, clock, dry_run
        self.before_write: Callable[[], None] = lambda: None
        self._patience = _PATIENCE
        self._last_outage = -float("inf")

    @contextlib.contextmanager
    def impatient(self) -> Iterator[None]:
        """Give up on requests sooner within the block, so that an outage does not keep a run from ending."""
        usual, self._patience = self._patience, _LAST_PATIENCE
        try:
            yield
        finally:
            self._patience = usual

    def get(self, path: str) -> Json:
        return self.request("GET", path)

    def find(self, path: str) -> Json | None:
        with ignoring(404):
            return self.get(path)
        return None

    def resource_version(self, path: str) -> str:
        return str(self.request("GET", path, accept=METADATA_ONLY)["metadata"]["resourceVersion"])

    def pages(self, path: str, **query: str) -> Iterator[list[Json]]:
        """Yield a list page by page. If it expires half way it starts again, so an object may come twice."""
        token, restarts = "", 0
        while True:
            try:
                page = self.get(f"{path}?{urlencode({'limit': _PAGE, 'continue': token, **query})}")
            except ApiError as error:
                if error.status != 410 or restarts == _RESTARTS:
                    raise
                token, restarts = "", restarts + 1
                continue
            yield page["items"]
            token = page["metadata"].get("continue")
            if not token:
                return

    def patch(
        self,
        path: str,
        patch: Json,
        version: str,
        *,
        is_confirmed: bool = False,
        once: bool = False,
        trial: bool = False,
    ) -> Json:
        """Apply a merge patch, if the object still has this resource version, and return the object.

        With `is_confirmed`, skip the Lease check: the caller has just made it, or writes a Lease. With `once`, do not
        try again after an outage. With `trial`, have the server check the patch and store nothing.
        """
        if self.dry_run:
            log.info("would patch %s with %s", path, json.dumps(patch))
        if not is_confirmed:
            self.before_write()
        query = {"fieldManager": names.FIELD_MANAGER} | ({"dryRun": "All"} if self.dry_run or trial else {})
        if path.startswith("/apis/"):  # a field that this operator's release lacks would be dropped in silence
            query["fieldValidation"] = "Strict"
        body = patch | {"metadata": patch.get("metadata", {}) | {"resourceVersion": version}}
        return self.request("PATCH", f"{path}?{urlencode(query)}", body, once=once)

    def edit(self, path: str, change: Callable[[Json], None], *, is_confirmed: bool = False) -> Json:
        """Let `change` alter a copy of the object, and write any difference. After a conflict, start again."""
        pauses = self._pauses()
        while True:
            before = self.get(path)
            after = copy.deepcopy(before)
            change(after)
            patch = merge_patch(before, after)
            if not patch:
                return before
            try:
                return self.patch(path, patch, before["metadata"]["resourceVersion"], is_confirmed=is_confirmed)
            except ApiError as error:
                pause = next(pauses, 0)
                if error.status != 409 or not pause:
                    raise
            self._clock.sleep(pause / 10)

    def edit_own(self, ref: Ref, change: Callable[[Json], None]) -> Json:
        """Edit one of the agent's Leases, which it creates first if need be, as Argo CD applies no Lease."""
        with ignoring(404):
            return self.edit(ref.path, change, is_confirmed=True)
        with ignoring(409):
            self.request("POST", ref._replace(name="").path, {"metadata": {"name": ref.name}})
        return self.edit(ref.path, change, is_confirmed=True)

    def create(self, path: str, body: Json) -> None:
        """POST an object, without retrying. For an eviction, 429 is the answer and no reason to try again."""
        self.before_write()
        self.transport.send("POST", path, body, "application/json")

    def request(
        self, method: str, path: str, body: Json | None = None, accept: str = "application/json", *, once: bool = False
    ) -> Json:
        pauses = self._pauses()
        attempt = 0
        while True:
            attempt += 1
            try:
                return self.transport.send(method, path, body, accept)
            except ApiError as error:
                if error.is_outage:
                    self._last_outage = self._clock.monotonic()
                pause = next(pauses, 0)
                if not pause or not self._is_temporary(error, attempt):
                    raise
                log.warning("%s; trying again", error)
                self._clock.sleep(max(pause, min(error.retry_after, self._patience)))
                if once:
                    raise LookAgain from error

    def _is_temporary(self, error: ApiError, attempt: int) -> bool:
        """Return whether the error may be temporary, so that the request is worth another try."""
        is_warming_up = self._clock.monotonic() - self._last_outage < _WARM_UP
        if error.status == 401:
            return is_warming_up or attempt <= _TOKEN_ATTEMPTS
        is_temporary = error.is_outage or error.status == 429 or (error.status == 403 and is_warming_up)
        return is_temporary and not error.is_denial

    def _pauses(self) -> Iterator[float]:
        """Yield growing pauses until patience is used up. Jitter keeps two writers from retrying in step."""
        give_up = self._clock.monotonic() + self._patience
        pause = 0.1
        while self._clock.monotonic() < give_up:
            yield pause * random.uniform(0.5, 1)
            pause = min(pause * 2, 3)


def _explanation(content: bytes) -> str | None:
    """Return a Status object's message, with its causes. They may say more, such as which disruption budget refuses."""
    try:
        status = json.loads(content)
        message, causes = status["message"], [cause["message"] for cause in dig(status, "details", "causes") or ()]
    except (ValueError, KeyError, TypeError):
        return None
    return " ".join([message, *(cause for cause in causes if cause not in message)])

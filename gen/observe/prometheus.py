"""Asks a Prometheus, or a Thanos, for one day of a query at a time."""

import functools
import math
import re
import ssl
from collections.abc import Mapping
from datetime import UTC, date, datetime, time
from pathlib import Path
from typing import Any, Generic, TypeVar
from urllib.parse import urlsplit

import msgspec
import requests

from ..text import limits
from ..text.errors import GpugenError
from ..text.wording import printable
from .days import STEP_SECONDS, STEPS

T = TypeVar("T")
Labels = frozenset[tuple[str, str]]
Points = dict[int, float]
"""A series' values by step of the day."""

TIMEOUT_SECONDS = 60
_CONNECT_SECONDS = 10


class _Series(msgspec.Struct, gc=False):
    metric: dict[str, str]
    values: list[tuple[float, str]]


class _Matrix(msgspec.Struct):
    result: list[_Series]


class _Answer(msgspec.Struct, Generic[T]):
    data: T
    warnings: list[str] = []


class _TooMuch(GpugenError):
    """The server might answer for a shorter time, down to `fewest_steps`."""

    def __init__(self, message: str, fewest_steps: int) -> None:
        super().__init__(message)
        self.fewest_steps = fewest_steps


def read_token(file: Path) -> str:
    """Return the token in a file. No message shows any of its content."""
    with file.open(encoding="utf-8-sig", errors="replace") as stream:
        token = stream.read(limits.TOKEN_CHARACTERS).strip()
    if not token:
        raise GpugenError(f"{file} is empty. Write a token to it, as from `oc create token`.")
    if not re.fullmatch(r"[\w.~+/=:-]+", token, re.ASCII) or len(token) == limits.TOKEN_CHARACTERS:
        raise GpugenError(f"{file} must hold only the token: one line in UTF-8, without quotes, spaces or `Bearer`.")
    return token


def _check_authority(file: Path) -> None:
    try:
        ssl.create_default_context(cafile=file)
    except ssl.SSLError:
        raise GpugenError(f"{file} holds no certificate. Give one in PEM, which has `BEGIN CERTIFICATE`.") from None


def is_loopback(host: str) -> bool:
    return bool(re.fullmatch(r"localhost|::1|127(\.[0-9]+){3}", host))


class Prometheus:
    def __init__(self, url: str, token: str | None = None, ca_file: Path | None = None) -> None:
        try:
            parts = urlsplit(url)
        except ValueError:
            parts = urlsplit("")
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.query or parts.fragment:
            raise GpugenError("--prometheus takes the server's address, such as http://localhost:9090.")
        self.name = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        """The address without any password."""
        if token and parts.scheme == "http" and not is_loopback(parts.hostname):
            raise GpugenError(f"the token would travel to {self.name} unencrypted. Use https, or a port-forward.")
        if ca_file:
            _check_authority(ca_file)
        self.warnings: list[str] = []
        """What the server has said of its answers, such as that one of Thanos's stores did not reply."""
        self._url = url.rstrip("/")
        self._token = token
        self._verify = str(ca_file) if ca_file else True
        self._windows: dict[str, int] = {}
        """For each query that was too much for the server, the steps to ask for at once."""
        self._session = requests.Session()
        self._session.trust_env = not is_loopback(parts.hostname)  # a proxy cannot reach a port-forward
        if token:
            self._session.auth = self._authorize

    def day(self, query: str, day: date) -> list[tuple[dict[str, str], Points]]:
        """Return each series' labels and points. If the day is too much for the server, ask for it in parts."""
        midnight = int(datetime.combine(day, time(), UTC).timestamp())
        found: dict[Labels, Points] = {}
        done = 0
        while done < STEPS:
            window = min(self._windows.get(query, STEPS), STEPS - done)
            try:
                answer = self._range(query, midnight + (done + 1) * STEP_SECONDS, window)
            except _TooMuch as error:
                if window <= error.fewest_steps:
                    raise
                self._windows[query] = window // 2
                continue
            for series in answer:
                points = found.setdefault(frozenset(series.metric.items()), {})
                for moment, text in series.values:
                    if math.isfinite(value := float(text)):
                        points[round((moment - midnight) / STEP_SECONDS) - 1] = value
            done += window
        return [(dict(labels), found[labels]) for labels in sorted(found, key=sorted) if found[labels]]

    @functools.cached_property
    def metrics(self) -> list[str]:
        """The names of the metrics that the server has at any time."""
        return self._get("label/__name__/values", {}, _Answer[list[str]])

    def _range(self, query: str, start: int, steps: int) -> list[_Series]:
        parameters = {
            "query": query,
            "start": start,
            "end": start + (steps - 1) * STEP_SECONDS,
            "step": STEP_SECONDS,
            "timeout": TIMEOUT_SECONDS * 0.9,  # so that a busy server says so before it is taken for dead
            "partial_response": "false",
        }
        return self._get("query_range", parameters, _Answer[_Matrix]).result

    def _get(self, path: str, parameters: Mapping[str, Any], kind: type[_Answer[T]]) -> T:
        try:
            response = self._session.get(
                f"{self._url}/api/v1/{path}",
                params=parameters,
                verify=self._verify,
                timeout=(_CONNECT_SECONDS, TIMEOUT_SECONDS),
                allow_redirects=False,
            )
        except requests.RequestException as error:
            raise GpugenError(self._unreachable(error)) from None
        if response.status_code != 200:
            raise self._refusal(response)
        try:
            answer = msgspec.json.decode(response.content, type=kind)
        except msgspec.DecodeError:
            cure = "Give the address of its API, not that of a dashboard or a login page."
            raise GpugenError(f"{self.name} does not answer as Prometheus does. {cure}") from None
        self.warnings += map(self._quoted, answer.warnings)
        return answer.data

    def _authorize(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Bearer {self._token}"
        return request

    def _unreachable(self, error: BaseException) -> str:
        cause = error
        while cause.__context__:
            cause = cause.__context__
        reason = self._quoted(getattr(cause, "verify_message", None) or getattr(cause, "strerror", None) or str(cause))
        if isinstance(cause, TimeoutError):
            return f"{self.name} timed out without an answer. Check the address and the server's load, and try again."
        if isinstance(error, requests.exceptions.SSLError):
            return f"no trusted connection to {self.name}: {reason}. Name its certificate authority with --ca-file."
        return f"cannot read from {self.name}: {reason}. Check the address, and that any port-forward still runs."

    def _refusal(self, response: requests.Response) -> GpugenError:
        status = response.status_code
        try:
            said = self._quoted(str(response.json()["error"]))
        except (ValueError, KeyError, TypeError):
            said = self._quoted(response.reason)
        if response.is_redirect:
            target = self._quoted(re.sub(r"(/api/v1/|\?).*", "", response.headers["Location"]))
            cure = "If that is Prometheus, give its address. If it is a login page, give a valid --token-file."
            return GpugenError(f"{self.name} redirects to {target}, and gpugen follows no redirect. {cure}")
        if status in (401, 403):
            cure = "The token may have expired." if self._token else "Give a token with --token-file."
            role = "On OpenShift, its account needs the ClusterRole cluster-monitoring-view."
            return GpugenError(f"{self.name} refused the login (HTTP {status}). {cure} {role}")
        if re.search("too many samples|exceeded.*limit|limit.*exceeded", said):
            cure = "Raise its limit, which in Prometheus is --query.max-samples."
            return _TooMuch(f"{self.name} finds too many samples even in five minutes: {said}. {cure}", 1)
        if status == 504 or re.search("timed out|deadline exceeded", said):
            cure = "Try again when it is less busy; --keep saves the days that were read."
            return _TooMuch(f"{self.name} timed out even on three hours of data: {said}. {cure}", STEPS // 8)
        cure = "Give the address without /graph or /api/v1." if status == 404 else "See the server's log."
        return GpugenError(f"{self.name} answered HTTP {status}: {said}. {cure}")

    def _quoted(self, text: str) -> str:
        """Return a server's words, fit to print. Some servers repeat the request's headers."""
        return printable(text.replace(self._token, "(the token)") if self._token else text)[:300].rstrip(". ")

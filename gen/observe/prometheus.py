"""Reads a day of a cluster's GPU history from a Prometheus or a Thanos.

The series are those of kube-state-metrics, dcgm-exporter and AMD's metrics exporter.
"""

import functools
import itertools
import math
import re
import ssl
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, date, datetime, time
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar
from urllib.parse import urlsplit

import msgspec
import requests

from ..core.kube import names
from ..model.cluster import Pool
from ..text import limits
from ..text.errors import GpugenError
from ..text.wording import listing, printable
from . import days
from .days import STEP_SECONDS, STEPS, Day, Request, Span, Supply

T = TypeVar("T")
PodName = tuple[str, str]
Points = dict[int, float]
"""A series' values by step of the day."""

TIMEOUT_SECONDS = 60
_CONNECT_SECONDS = 10

NODES_METRIC = "kube_node_status_allocatable"
_PODS_METRIC = "kube_pod_container_resource_requests"
_GPUS = "nvidia_com_(gpu(_shared)?|mig_.+)|amd_com_(gpu|.px_nps.)"
_REPLICAS_LABEL = "nvidia.com/gpu.replicas"
_IDLE_BELOW = 0.01
_CLUSTER_LABELS = ("cluster", "cluster_id", "cluster_name", "clusterID", "k8s_cluster_name")

# Each query starts with `max by`, so that a second replica of an exporter counts once.
_COVERED = f'count by ({", ".join(_CLUSTER_LABELS)}) ({NODES_METRIC}{{resource=~"cpu|{_GPUS}"}})'
_ALLOCATABLE = f'max by (node, resource) ({NODES_METRIC}{{resource=~"{_GPUS}"}})'
_CAPACITY = f'max by (node, resource) (kube_node_status_capacity{{resource=~"{_GPUS}"}})'
_REQUESTS = f"""sum by (namespace, pod, node, resource) (
  max by (namespace, pod, container, node, resource) ({_PODS_METRIC}{{resource=~"{_GPUS}"}})
  unless on (namespace, pod) (kube_pod_status_phase{{phase=~"Succeeded|Failed"}} == 1))"""


def _peaks(nvidia: str, nvidia_scale: int, amd: str, amd_scale: int) -> str:
    """Return the query for each pod's highest value in each step. AMD's names may have a prefix."""
    scales = {nvidia: nvidia_scale, amd: amd_scale, f"amd_{amd}": amd_scale}
    return " or ".join(
        f"max by (namespace, pod, exported_namespace, exported_pod) (max_over_time({metric}[5m])) / {scale}"
        for metric, scale in scales.items()
    )


_DEVICE_ACTIVITY = _peaks("DCGM_FI_PROF_GR_ENGINE_ACTIVE", 1, "gpu_gfx_busy_instantaneous", 100)
_GPU_ACTIVITY = _peaks('DCGM_FI_DEV_GPU_UTIL{GPU_I_ID=""}', 100, "gpu_gfx_activity", 100)
_MEMORY = _peaks("DCGM_FI_DEV_FB_USED", 1, "gpu_used_vram", 1)


# The server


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
            self._session.auth = self._authorize  # a plain header would give way to ~/.netrc

    def series(self, query: str, day: date) -> list[tuple[dict[str, str], Points]]:
        """Return each series' labels and points. If the day is too much for the server, ask for it in parts."""
        midnight = int(datetime.combine(day, time(), UTC).timestamp())
        found: dict[frozenset[tuple[str, str]], Points] = {}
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


# From series to a day


class _Labelled(NamedTuple):
    """What a node's labels said: the next fields of its supplies."""

    replicas: int | None = None
    pool: str | None = None


def read_day(server: Prometheus, day: date, pools: Sequence[Pool], queue_metrics: Iterable[str]) -> Day | None:
    """Return the day, or None if the server has nothing of it. A node has a pool only where its labels tell."""
    server.warnings.clear()
    clusters = server.series(_COVERED, day)
    if not clusters:
        return None
    _check_one_cluster(server, day, clusters)
    reader = _DayReader(server, day, pools)
    asked = list(reader.requests())
    if not asked and _PODS_METRIC not in server.metrics:
        cure = "Turn on kube-state-metrics' collector `pods`, and let Prometheus keep that metric."
        raise GpugenError(f"{server.name} has no {_PODS_METRIC}, so who held the GPUs is unknown. {cure}")
    return Day(
        version=days.VERSION,
        date=day,
        covered=_spans(clusters),
        queued=_spans(each for metric in queue_metrics for each in server.series(f"max({metric}) > 0", day)),
        supplies=reader.supplies(asked),
        requests=asked,
        warnings=sorted(set(server.warnings)),
    )


def _check_one_cluster(server: Prometheus, day: date, series: Sequence[tuple[Mapping[str, str], Points]]) -> None:
    """Fail if a cluster's label has two values at once. After a renaming, the old one may linger for a step."""
    for label in _CLUSTER_LABELS:
        present = {(labels[label], step) for labels, points in series if label in labels for step in points}
        at_once = Counter(step for _, step in present)
        if sum(count > 1 for count in at_once.values()) > 1:
            values = printable(listing(sorted({value for value, _ in present}), most=4))
            raise GpugenError(
                f"{server.name} has the series of several clusters on {day}: `{label}` is {values}. Give the address "
                "of this cluster's own Prometheus, or of a proxy that selects it, such as prom-label-proxy."
            )


class _DayReader:
    def __init__(self, server: Prometheus, day: date, pools: Sequence[Pool]) -> None:
        self._server = server
        self._day = day
        self._pools = pools
        self._resources = {_sanitised(name): name for pool in pools for name in pool.resources}

    def requests(self) -> Iterator[Request]:
        series = self._server.series(_REQUESTS, self._day)
        of_device, of_gpu, memory = map(self._by_pod, (_DEVICE_ACTIVITY, _GPU_ACTIVITY, _MEMORY))
        bound: defaultdict[PodName, set[int]] = defaultdict(set)
        for labels, points in series:
            if "node" in labels:
                bound[_pod(labels)].update(points)
        for labels, points in series:
            pod, node = _pod(labels), labels.get("node")
            # The series without a node lingers for five minutes if Prometheus did not see it end.
            counts = {step: int(count) for step, count in points.items() if count and (node or step not in bound[pod])}
            for steps, count in _runs(counts):
                measured = steps if node else ()
                activity = "".join(_activity(of_device[pod].get(step), of_gpu[pod].get(step)) for step in measured)
                used = [round(memory[pod][step]) for step in measured if step in memory[pod]]
                yield Request(
                    start=steps.start,
                    end=steps.stop,
                    namespace=pod[0],
                    pod=pod[1],
                    resource=self._resource(labels),
                    count=count,
                    node=node,
                    activity=activity if activity.strip(days.UNKNOWN) else "",
                    peak_mebibytes=max(used, default=None),
                )

    def supplies(self, asked: Iterable[Request]) -> list[Supply]:
        """Return what each node offered. A resource that pods held is there even if it was not on offer all day."""
        allocatable, capacity, labelled = self._by_node(_ALLOCATABLE), self._by_node(_CAPACITY), self._labels()
        found = []
        for node, healthy in allocatable.items():
            states = {
                step: (labelled[node].get(step, _Labelled()), _amounts(healthy, capacity[node], step))
                for step in range(STEPS)
            }
            for steps, (labels, amounts) in _runs(states):
                found += [Supply(steps.start, steps.stop, node, *amount, *labels) for amount in amounts]
        held = {(each.node, each.resource) for each in asked if each.node}
        for node, resource in sorted(held - {(each.node, each.resource) for each in found}):
            found.append(Supply(0, STEPS, node, resource, 0, 0, *next(iter(labelled[node].values()), _Labelled())))
        return found

    def _labels(self) -> defaultdict[str, dict[int, _Labelled]]:
        """Return what each node's labels said at each step. Off OpenShift, Prometheus has none by default."""
        keys = {names.POOL_LABEL, _REPLICAS_LABEL, *(key for pool in self._pools for key in pool.selector or ())}
        query = f"max by (node, {', '.join(sorted(set(map(_label, keys))))}) (kube_node_labels)"
        has_agent = all(pool.has_agent for pool in self._pools)
        found: defaultdict[str, dict[int, _Labelled]] = defaultdict(dict)
        for labels, points in self._server.series(f"{query} and on (node) {_ALLOCATABLE}", self._day):
            selecting = (pool.name for pool in self._pools if _selects(pool, labels))
            # Without the agent, the label is one that an earlier agent has left, and nothing keeps it right.
            by_agent = labels.get(_label(names.POOL_LABEL)) if has_agent else None
            pool = by_agent or next(selecting, None)
            replicas = labels.get(_label(_REPLICAS_LABEL), "")
            said = _Labelled(int(replicas) if re.fullmatch("[1-9][0-9]{0,3}", replicas) else None, pool)
            found[labels.get("node", "")].update(dict.fromkeys(points, said))
        return found

    def _by_node(self, query: str) -> defaultdict[str, dict[str, Points]]:
        found: defaultdict[str, dict[str, Points]] = defaultdict(dict)
        for labels, points in self._server.series(query, self._day):
            found[labels.get("node", "")][self._resource(labels)] = points
        return found

    def _by_pod(self, query: str) -> defaultdict[PodName, Points]:
        """Return each pod's highest values. Its GPUs may be in the series of several exporters."""
        found: defaultdict[PodName, Points] = defaultdict(dict)
        for labels, points in self._server.series(query, self._day):
            known = found[_pod(labels)]
            known.update({step: max(value, known.get(step, 0)) for step, value in points.items()})
        return found

    def _resource(self, labels: Mapping[str, str]) -> str:
        """Return a resource's real name, of which kube-state-metrics has replaced the punctuation."""
        vendor, _, rest = labels["resource"].partition("_com_")
        if vendor == "nvidia":
            rest = rest.replace("mig_", "mig-").replace("_", ".")
        return self._resources.get(labels["resource"], f"{vendor}.com/{rest}")


def _pod(labels: Mapping[str, str]) -> PodName:
    """Return the pod that a series is about. Unless labels are honoured, `pod` is the exporter's own."""
    namespace = labels.get("exported_namespace") or labels.get("namespace", "")
    return namespace, labels.get("exported_pod") or labels.get("pod", "")


def _amounts(healthy: Mapping[str, Points], every: Mapping[str, Points], step: int) -> list[tuple[str, int, int]]:
    """Return each resource of which a node has devices at a step, with its allocatable amount and its capacity."""
    allocatable = {name: int(points[step]) for name, points in healthy.items() if step in points}
    capacity = {name: max(number, int(every.get(name, {}).get(step, 0))) for name, number in allocatable.items()}
    return [(name, allocatable[name], number) for name, number in capacity.items() if number]


def _activity(of_device: float | None, of_gpu: float | None) -> str:
    if of_device is not None:
        return days.IDLE if of_device < _IDLE_BELOW else days.BUSY
    if of_gpu is not None:
        return days.GPU_IDLE if of_gpu < _IDLE_BELOW else days.GPU_BUSY
    return days.UNKNOWN


def _runs(values: Mapping[int, T]) -> Iterator[tuple[range, T]]:
    """Yield each run of adjacent steps with one value."""
    ordered = enumerate(sorted(values))
    for (_, value), run in itertools.groupby(ordered, lambda each: (each[1] - each[0], values[each[1]])):
        steps = [step for _, step in run]
        yield range(steps[0], steps[-1] + 1), value


def _spans(series: Iterable[tuple[object, Points]]) -> list[Span]:
    present = {step: True for _, points in series for step in points}
    return [Span(steps.start, steps.stop) for steps, _ in _runs(present)]


def _selects(pool: Pool, labels: Mapping[str, str]) -> bool:
    """Return whether the pool's selector matches. Prometheus drops an empty label, so that proves nothing."""
    wanted = pool.selector or {}
    return bool(wanted) and all(labels.get(_label(key)) == value for key, value in wanted.items())


def _sanitised(name: str) -> str:
    return re.sub("[^A-Za-z0-9_]", "_", name)


def _label(key: str) -> str:
    """Return a node label's name in `kube_node_labels`."""
    return "label_" + re.sub("([a-z0-9])([A-Z])", r"\1_\2", _sanitised(key)).lower()

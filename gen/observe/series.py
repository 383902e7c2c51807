"""Makes a Day of the series of kube-state-metrics, dcgm-exporter and AMD's metrics exporter."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date
from typing import NamedTuple, TypeVar

from ..core.kube import names
from ..model.cluster import Pool
from ..text.errors import GpugenError
from ..text.wording import listing, printable
from . import days
from .days import STEPS, Day, Request, Span, Supply
from .prometheus import Points, Prometheus

T = TypeVar("T")
PodName = tuple[str, str]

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


class _Labelled(NamedTuple):
    """What a node's labels said: the next fields of its supplies."""

    replicas: int | None = None
    pool: str | None = None


def read_day(server: Prometheus, day: date, pools: Sequence[Pool], queue_metrics: Iterable[str]) -> Day | None:
    """Return the day, or None if the server has nothing of it. A node has a pool only where its labels tell."""
    server.warnings.clear()
    clusters = server.day(_COVERED, day)
    _check_one_cluster(server, day, clusters)
    covered = _spans(clusters)
    if not covered:
        return None
    reader = _DayReader(server, day, pools)
    requests = list(reader.requests())
    if not requests and _PODS_METRIC not in server.metrics:
        cure = "Turn on kube-state-metrics' collector `pods`, and let Prometheus keep that metric."
        raise GpugenError(f"{server.name} has no {_PODS_METRIC}, so who held the GPUs is unknown. {cure}")
    return Day(
        version=days.VERSION,
        date=day,
        covered=covered,
        queued=_spans(each for metric in queue_metrics for each in server.day(f"max({metric}) > 0", day)),
        supplies=list(reader.supplies(requests)),
        requests=requests,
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
        series = self._server.day(_REQUESTS, self._day)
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

    def supplies(self, requests: Iterable[Request]) -> Iterator[Supply]:
        """Yield what each node offered. A resource that pods held is there even if it was not on offer all day."""
        allocatable, capacity, labelled = self._by_node(_ALLOCATABLE), self._by_node(_CAPACITY), self._labels()
        lacking = {(each.node, each.resource) for each in requests if each.node}
        for node, resources in allocatable.items():
            states = {}
            for step in range(STEPS):
                counts = [
                    (name, int(points[step]), int(max(points[step], capacity[node].get(name, {}).get(step, 0))))
                    for name, points in resources.items()
                    if step in points
                ]
                states[step] = labelled[node].get(step, _Labelled()), [each for each in counts if each[2]]
            for steps, (labels, counts) in _runs(states):
                for resource, healthy, devices in counts:
                    lacking.discard((node, resource))
                    yield Supply(steps.start, steps.stop, node, resource, healthy, devices, *labels)
        for node, resource in sorted(lacking):
            yield Supply(0, STEPS, node, resource, 0, 0, *next(iter(labelled[node].values()), _Labelled()))

    def _labels(self) -> defaultdict[str, dict[int, _Labelled]]:
        """Return what each node's labels said at each step. Off OpenShift, Prometheus has none by default."""
        keys = {names.POOL_LABEL, _REPLICAS_LABEL, *(key for pool in self._pools for key in pool.selector or ())}
        query = f"max by (node, {', '.join(sorted(set(map(_label, keys))))}) (kube_node_labels)"
        has_agent = all(pool.has_agent for pool in self._pools)
        found: defaultdict[str, dict[int, _Labelled]] = defaultdict(dict)
        for labels, points in self._server.day(f"{query} and on (node) {_ALLOCATABLE}", self._day):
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
        for labels, points in self._server.day(query, self._day):
            found[labels.get("node", "")][self._resource(labels)] = points
        return found

    def _by_pod(self, query: str) -> defaultdict[PodName, Points]:
        """Return each pod's highest values. Its GPUs may be in the series of several exporters."""
        found: defaultdict[PodName, Points] = defaultdict(dict)
        for labels, points in self._server.day(query, self._day):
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

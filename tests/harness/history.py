"""Made-up histories of GPU clusters: as series in a real Prometheus, or as saved days.

The series follow kube-state-metrics' internal/store, dcgm-exporter's internal/pkg/rendermetrics and the documentation
of AMD's metrics exporter. Times are hours from the history's start.
"""

import contextlib
import json
import re
import subprocess
import urllib.request
from collections import defaultdict
from datetime import UTC, datetime, time, timedelta
from typing import NamedTuple

from gen.observe import days

from . import tools
from .waiting import wait_until

GPU = "nvidia.com/gpu"
STEPS_AN_HOUR = 12


class Node(NamedTuple):
    name: str
    resources: dict
    start: float
    end: float
    labels: dict | None = None
    capacity: dict | None = None


class Pod(NamedTuple):
    """It waits from `start` if it has no node, and else runs."""

    name: str
    """With its namespace, as in `vision/train`."""
    node: str | None
    start: float
    end: float
    count: int = 1
    resource: str = GPU


def steps(start, end):
    return range(round(start * STEPS_AN_HOUR), round(end * STEPS_AN_HOUR))


class History:
    def __init__(self, first_day, entries=()):
        self.first_day = first_day
        self.samples = defaultdict(dict)
        for entry in entries:
            self.add(entry)

    def series(self, name, labels, start, end, value):
        """Add a sample in the middle of each step."""
        origin = int(datetime.combine(self.first_day, time(), UTC).timestamp()) + days.STEP_SECONDS // 2
        pairs = ",".join(f"{key}={json.dumps(text)}" for key, text in sorted(labels.items()) if text)
        self.samples[f"{name}{{{pairs}}}"].update(
            {origin + step * days.STEP_SECONDS: value for step in steps(start, end)}
        )

    def add(self, entry, instance="ksm-0", container="main"):
        """Add what one replica of kube-state-metrics says of a node or a pod."""
        times = entry.start, entry.end
        if isinstance(entry, Pod):
            labels = {"node": entry.node, "container": container, "resource": _spelt(entry.resource)}
            labels |= _named(entry.name) | {"instance": instance}
            self.series("kube_pod_container_resource_requests", labels, *times, entry.count)
            return
        node = {"node": entry.name, "instance": instance}
        for kind, counts in (("allocatable", entry.resources), ("capacity", entry.capacity or {})):
            for resource, number in counts.items():
                self.series(f"kube_node_status_{kind}", node | {"resource": _spelt(resource)}, *times, number)
        if entry.labels:
            labels = {f"label_{_spelt(key)}": text for key, text in entry.labels.items()}
            self.series("kube_node_labels", node | labels, *times, 1)

    def finished(self, pod, phase="Succeeded"):
        """Add a pod that has ended and is not deleted yet."""
        self.add(pod)
        self.series("kube_pod_status_phase", _named(pod.name) | {"phase": phase}, pod.start, pod.end, 1)

    def measured(self, metric, pod, start, end, value, honours_labels=False, **labels):
        """Add an exporter's series about a pod."""
        holder = _named(pod)
        if not honours_labels:
            holder = {f"exported_{key}": text for key, text in holder.items()} | _named("gpu-operator/exporter")
        self.series(metric, holder | labels, start, end, value)


def _named(pod):
    return dict(zip(("namespace", "pod"), pod.split("/", 1), strict=True))


def _spelt(name):
    return re.sub("[^A-Za-z0-9_]", "_", name)


@contextlib.contextmanager
def prometheus(folder, histories, *flags):
    """Backfill the histories with promtool, and yield the address of a Prometheus on loopback that serves them."""
    program = tools.require("prometheus")
    (folder / "data").mkdir()
    (folder / "prometheus.yml").write_text("{}")
    for history in histories:
        with (folder / "samples").open("w") as stream:
            for series, samples in sorted(history.samples.items()):
                stream.writelines(f"{series} {value} {moment}\n" for moment, value in sorted(samples.items()))
            stream.write("# EOF\n")
        backfill = ["create-blocks-from", "openmetrics", "--max-block-duration=2000h"]
        tools.run("promtool", "tsdb", *backfill, folder / "samples", folder / "data")
    paths = ["--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    flags = [*paths, "--web.listen-address=127.0.0.1:0", "--storage.tsdb.retention.time=100y", *flags]
    log = folder / "log"
    with log.open("w") as stream, subprocess.Popen([program, *flags], cwd=folder, stderr=stream) as server:
        try:
            wait_until(lambda: "ready to receive" in log.read_text() or server.poll(), "Prometheus", timeout=60)
            address = re.search(r'"Listening on".* address=(127\.0\.0\.1:[0-9]+)', log.read_text())
            assert address, log.read_text()
            yield f"http://{address[1]}"
        finally:
            server.kill()


def get(url):
    """Return the status and the body of the answer of a test's own server."""
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as answer:
            return answer.status, answer.read()
    except urllib.error.HTTPError as error:
        return error.code, error.read()


def save(folder, first_day, length, entries, activity=lambda pod, steps: "", queued=()):
    """Write the days that gpugen would save of these nodes and pods, without a server and without their pools."""
    supplies, requests = defaultdict(list), defaultdict(list)
    for entry in entries:
        span = steps(entry.start, min(entry.end, 24 * length))
        for day in range(span.start // days.STEPS, (span.stop - 1) // days.STEPS + 1) if span else ():
            start, end = max(span.start - day * days.STEPS, 0), min(span.stop - day * days.STEPS, days.STEPS)
            if isinstance(entry, Node):
                supplies[day] += [
                    days.Supply(start, end, entry.name, name, n, n) for name, n in entry.resources.items()
                ]
                continue
            letters = activity(entry, end - start) if entry.node else ""
            asked = *_named(entry.name).values(), entry.resource, entry.count, entry.node
            requests[day].append(days.Request(start, end, *asked, letters, 9000 if letters else None))
    for day in range(length):
        whole, when = [days.Span(0, days.STEPS)], first_day + timedelta(day)
        folder.write(days.Day(1, when, whole, whole if day in queued else [], supplies[day], requests[day]))


def scheduled(nodes, jobs):
    """Return the pods that these jobs become on these nodes, which all offer one resource.

    A job is (name, the hour of its arrival, its hours, its devices). Each step, the oldest that fit start.
    """
    (resource,) = nodes[0].resources
    free = {node.name: node.resources[resource] for node in nodes}
    arriving, ending, waiting, pods = defaultdict(list), defaultdict(list), [], []
    for job in jobs:
        arriving[round(job[1] * STEPS_AN_HOUR)].append(job)
    for step in steps(nodes[0].start, nodes[0].end):
        for node, count in ending.pop(step, ()):
            free[node] += count
        now, candidates, waiting = step / STEPS_AN_HOUR, waiting + arriving[step], []
        for job in candidates:
            name, arrival, hours, count = job
            node = min((node for node in free if free[node] >= count), key=free.get, default=None)
            if not node:
                waiting.append(job)
                continue
            length = max(round(hours * STEPS_AN_HOUR), 1)
            free[node] -= count
            ending[step + length].append((node, count))
            pods.append(Pod(name, None, arrival, now, count, resource))
            pods.append(Pod(name, node, now, now + length / STEPS_AN_HOUR, count, resource))
    return pods + [Pod(name, None, arrival, nodes[0].end, count, resource) for name, arrival, _, count in waiting]

"""Reads and checks the `monitoring` section, and renders the metrics, the console plugin and the alerts."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from ...core.kube import names
from ...core.kube.patches import Field
from ...inventory import metadata
from ...inventory.sections import ClusterReader
from ...model.cluster import MANAGED_LABELS, Cluster, Pool
from ...model.hardware import dcgm
from ...model.hardware.configs import digest
from ...model.part import Edit, Output, Part, Reader
from ...text.findings import Finding
from ...text.source import Value
from ...text.wording import listing, quoted, suggest
from . import PLUGIN

METRICS_REFERENCE = ("spec", "dcgmExporter", "config", "name")
_IF_UNPROFILED = "profiling needs a data-centre GPU, Volta or later; waive this rule once those who read it know"
_MOST_NAME_BYTES = 100_000
"""How much of the alert rules' object node names may take up. Client-side apply stops at 256 KiB."""
# The first OpenShift release for each image tag and ConsolePlugin API, from the plugin's chart index.
_PLUGIN_RELEASES = (
    ((4, 19), "release-0.3.0", "v1"),
    ((4, 12), "release-0.2.6", "v1"),
    ((4, 11), "release-0.2.4", "v1alpha1"),
)


class Alerts(NamedTuple):
    labels: Mapping[str, str]
    node_labels: bool
    severity: str


class Monitoring(NamedTuple):
    dashboard: bool = False
    metrics: tuple[dcgm.Metric, ...] = ()
    alerts: Alerts | None = None

    @property
    def needs_exporter(self) -> bool:
        return self.dashboard or bool(self.metrics)

    @property
    def exported(self) -> list[dcgm.Metric]:
        """All metrics to export. They include the exporter's defaults, because gpugen's file replaces its own."""
        wanted = (*dcgm.DEFAULTS, *(dcgm.DASHBOARD if self.dashboard else ()), *self.metrics)
        return list({metric.name: metric for metric in wanted}.values())

    @property
    def csv(self) -> str:
        """The exporter's file. Backslashes are doubled, because Prometheus reads escapes in a help text."""
        return "\n".join([*map(", ".join, self.exported), ""]).replace("\\", "\\\\")

    @property
    def config_map(self) -> str:
        """A name that changes with the content. The file is mounted by subPath, which never refreshes."""
        return f"gpugen-dcgm-metrics-{digest(self.csv)}"


def monitoring_of(cluster: Cluster) -> Monitoring:
    return cluster.section(Monitoring) or Monitoring()


def read(reader: ClusterReader) -> Monitoring:
    metrics = []
    for entry in reader.document["monitoring"]["metrics"]:
        if isinstance(entry.data, str):
            metrics.append(dcgm.metric(entry.data))
        elif "name" in entry:
            metrics.append(dcgm.metric(entry.get("name"))._replace(**entry.plain()))
    return Monitoring(reader.setting("monitoring", "dashboard"), tuple(sorted(metrics)), _alerts(reader))


def _alerts(reader: ClusterReader) -> Alerts | None:
    path = ("monitoring", "alerts")
    section = reader.document.at(path)
    if section.data in (None, False):
        return None
    labels = metadata.labels(section["labels"], (*path, "labels"), reader.report)
    return Alerts(labels, section.get("nodeLabels", "openshift" in reader.document), reader.setting(*path, "severity"))


def _unwatched_pools(cluster: Cluster, alerts: Alerts) -> list[str]:
    """Return the pools whose nodes no alert's expression can select."""
    if alerts.node_labels:
        return []
    size = sum(len(name) + 1 + 2 * name.count(".") for pool in cluster.pools for name in pool.nodes)
    return [pool.name for pool in cluster.pools if not pool.is_listed or size > _MOST_NAME_BYTES]


def missing_alerts(cluster: Cluster) -> Iterator[Finding]:
    alerts = monitoring_of(cluster).alerts
    if not alerts or cluster.doubts.about("openshift"):
        return
    position = cluster.source["monitoring"]["alerts"].key
    if cluster.openshift and cluster.openshift < (4, 14):
        message = f"alerts need OpenShift 4.14 or later, and this cluster is {cluster.release}"
        yield Finding("alerts-unsupported", position, message, "remove `alerts`, or correct `openshift`")
    if pools := _unwatched_pools(cluster, alerts):
        message = f"without node labels in Prometheus, no alert reports missing GPUs in {listing(pools, most=4)}"
        cure = "export them, as `gpugen explain alert-missing` shows, and set `nodeLabels: true`"
        yield Finding("alert-missing", position, message, cure)
    if not cluster.agent.is_scheduled:
        message = (
            "without a schedule, no alert reports an agent that does not run, and the others update only after a merge"
        )
        yield Finding("alert-missing", cluster.source["agent"]["schedule"].key, message, "remove `schedule: false`")


def poor_dashboard(cluster: Cluster) -> Iterator[Finding]:
    """Find a dashboard that the cluster cannot show, or whose panels stay empty."""
    if not monitoring_of(cluster).dashboard:
        return
    position = cluster.source["monitoring"]["dashboard"].key
    is_supported = (cluster.openshift or (0, 0)) >= (4, 11)
    if not (is_supported or cluster.doubts.about("openshift")):
        found = f"this cluster is {cluster.release}" if cluster.release else "`openshift` is not set"
        message = f"the dashboard needs OpenShift 4.11 or later, and {found}"
        cure = "set `openshift` to the cluster's release, such as 4.20, or remove `dashboard`"
        yield Finding("dashboard-unsupported", position, message, cure)
    if is_supported and _sliced(cluster):
        message = f"the memory, encoder and decoder panels stay empty for the MIG GPUs of {_sliced(cluster)}"
        cure = "DCGM has no such figures under MIG; waive this rule once the dashboard's users know"
        yield Finding("dashboard-mig", position, message, cure)
    if unprofiled := _unprofiled(cluster):
        message = f"the dashboard finds GPUs by a profiling metric, so it will not list those of pool {unprofiled}"
        yield Finding("empty-metric", position, message, _IF_UNPROFILED)


def empty_metrics(cluster: Cluster) -> Iterator[Finding]:
    """Find the metrics that were asked for by name, and that a pool lacks."""
    sliced, unprofiled = _sliced(cluster), _unprofiled(cluster)
    for name in _metric_names(cluster):
        if sliced and name.data in dcgm.ABSENT_UNDER_MIG:
            other = dcgm.ABSENT_UNDER_MIG[name.data]
            cure = f"under MIG, use {other}" if other else "DCGM has no such figure under MIG"
            message = f"{name.data} stays empty for the MIG GPUs of pool {sliced}"
            yield Finding("empty-metric", name.position, message, f"{cure}; or waive this rule")
        elif unprofiled and name.data.startswith(dcgm.PROFILING_PREFIX):
            message = f"{name.data} stays empty for pool {unprofiled}"
            yield Finding("empty-metric", name.position, message, _IF_UNPROFILED)


def _sliced(cluster: Cluster) -> str:
    return listing((pool.name for pool in cluster.pools if pool.mig), most=4)


def _unprofiled(cluster: Cluster) -> str:
    return listing((f"{pool.name} ({pool.gpu.name})" for pool in cluster.pools if not pool.gpu.profiling), most=4)


def _metric_names(cluster: Cluster) -> list[Value]:
    entries = cluster.source["monitoring"]["metrics"]
    stated = (entry if isinstance(entry.data, str) else entry["name"] for entry in entries)
    return [name for name in stated if name.data is not None]


def nothing_to_export(cluster: Cluster) -> Iterator[Finding]:
    if {pool.vendor for pool in cluster.pools} != {"amd"} or cluster.doubts.about("pools"):
        return
    monitoring = monitoring_of(cluster)
    for key, is_wanted in (("metrics", monitoring.metrics), ("dashboard", monitoring.dashboard)):
        if is_wanted:
            message = "DCGM sees only NVIDIA GPUs, and every pool has AMD's"
            cure = f"remove `{key}`; or waive this rule if there are NVIDIA nodes outside the pools"
            yield Finding("empty-metric", cluster.source["monitoring"][key].key, message, cure)


def metrics_the_exporter_refuses(cluster: Cluster) -> Iterator[Finding]:
    seen = set()
    for name in _metric_names(cluster):
        if not re.fullmatch(r"\w{1,100}", name.data, re.ASCII):
            cure = "write one field name, such as DCGM_FI_DEV_FB_TOTAL, or {name, type, help}"
            yield Finding("invalid-metric", name.position, f"{quoted(name.data)} is not a field name", cure)
        elif name.data in seen:
            yield Finding("invalid-metric", name.position, f"{name.data} is listed twice", "remove one")
        elif name.data not in dcgm.field_names():
            message = f"DCGM has no field {name.data}, and the exporter exits on a name it does not know"
            cure = "check the name, or waive this rule for a newer exporter"
            cure = suggest(name.data, sorted(dcgm.field_names()), cure)
            yield Finding("unknown-metric", name.position, message, cure)
        elif name.data in dcgm.recent_field_names():
            message = f"only recent releases of DCGM have {name.data}, and an older exporter exits on it"
            cure = "use the field's older name if it has one, or waive this rule if your exporter knows it"
            yield Finding("recent-metric", name.position, message, cure)
        seen.add(name.data)
    for entry in cluster.source["monitoring"]["metrics"]:
        if bad := next((char for char in entry.get("help", "") if char in ',"' or not char.isprintable()), None):
            message = f"{bad!r} in a help text would stop the exporter on every node"
            cure = "write one line without commas or double quotes"
            yield Finding("invalid-metric", entry["help"].position, message, cure)


def edits(cluster: Cluster) -> Iterator[Edit]:
    monitoring, origin = monitoring_of(cluster), cluster.source["monitoring"].key
    if monitoring.needs_exporter:
        yield Edit("clusterpolicy", Field(METRICS_REFERENCE, monitoring.config_map), origin)
    if monitoring.dashboard:
        yield Edit("clusterpolicy", Field(("spec", "dcgmExporter", "serviceMonitor", "enabled"), True), origin)
        yield Edit("console", Field(("spec", "plugins"), [PLUGIN], "append"), origin)


def outputs(cluster: Cluster) -> Iterator[Output]:
    monitoring, namespace = monitoring_of(cluster), cluster.nvidia.namespace
    if monitoring.needs_exporter:
        context = {"namespace": namespace, "name": monitoring.config_map, "csv": monitoring.csv}
        yield Output("dcgm-metrics.yaml", "monitoring/dcgm-metrics.yaml.j2", context, Reader.ARGO_CD)
    if monitoring.dashboard and cluster.openshift:
        tag, api = next((tag, api) for first, tag, api in _PLUGIN_RELEASES if cluster.openshift >= first)
        context = {"namespace": namespace, "name": PLUGIN, "tag": tag, "api": api}
        yield Output("console-plugin.yaml", "monitoring/console-plugin.yaml.j2", context, Reader.ARGO_CD)
    if alerts := monitoring.alerts:
        yield Output("alerts.yaml", "monitoring/alerts.yaml.j2", _alert_context(cluster, alerts), Reader.ARGO_CD)


def _alert_context(cluster: Cluster, alerts: Alerts) -> dict[str, Any]:
    unwatched = set(_unwatched_pools(cluster, alerts))
    pools = [pool for pool in cluster.pools if pool.name not in unwatched and (pool.nodes or not pool.is_listed)]
    return {
        "alerts": alerts,
        "silence": names.SILENT_SECONDS if cluster.agent.is_scheduled else None,
        "pools": [(pool, _members(pool, alerts), _offers(pool)) for pool in pools if pool.resources],
    }


def _members(pool: Pool, alerts: Alerts) -> str:
    """Return a selector of the pool's nodes in service. One by labels skips nodes that await their layout."""
    if not alerts.node_labels:
        return f"kube_node_info{{node=~{_any_of(sorted(set(pool.nodes).difference(pool.out_of_service)))}}}"
    matchers = [f"label_{_spelt(key)}={json.dumps(pool.labels[key])}" for key in MANAGED_LABELS if key in pool.labels]
    if pool.vendor == "nvidia" and not pool.sharing:
        matchers.append(f'label_{_spelt(names.SHARING_LABEL)}!~"mps-.*"')
    matchers += [f"node!~{_any_of(pool.out_of_service)}"] if pool.out_of_service else []
    return f"kube_node_labels{{{', '.join(matchers)}}}"


def _offers(pool: Pool) -> list[str]:
    return [f'kube_node_status_allocatable{{resource="{_spelt(name)}"}} >= {n}' for name, n in pool.resources.items()]


def _any_of(nodes: Iterable[str]) -> str:
    return json.dumps("|".join(nodes).replace(".", "[.]"))


def _spelt(name: str) -> str:
    return re.sub(r"\W", "_", name)


CHECKS = (poor_dashboard, empty_metrics, nothing_to_export, metrics_the_exporter_refuses, missing_alerts)
PART = Part(read, CHECKS, outputs, edits)

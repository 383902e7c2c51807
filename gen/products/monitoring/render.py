"""Renders the exporter's file of metrics, the console plugin, the fields that turn them on, and the alerts."""

from collections.abc import Iterator

from ...core.patches import Field
from ...hardware import dcgm
from ...hardware.naming import digest
from ...model import Cluster
from ...render.part import Edit, Output, Part, Reader
from . import PLUGIN
from .inventory import Monitoring, alerts_of, exporter, has_dashboard

# The first OpenShift release for each image tag and ConsolePlugin API, from the plugin's chart index.
_PLUGIN_RELEASES = (
    ((4, 19), "release-0.3.0", "v1"),
    ((4, 12), "release-0.2.6", "v1"),
    ((4, 11), "release-0.2.4", "v1alpha1"),
)


def metrics(monitoring: Monitoring) -> list[dcgm.Metric]:
    """Return the metrics to export. They include the exporter's defaults, because gpugen's file replaces its own."""
    wanted = (*dcgm.DEFAULTS, *(dcgm.DASHBOARD if monitoring.dashboard else ()), *monitoring.metrics)
    return list({metric.name: metric for metric in wanted}.values())


def metrics_csv(monitoring: Monitoring) -> str:
    """Return the exporter's CSV file. Backslashes are doubled, because Prometheus reads escapes in a help text."""
    return "\n".join([*map(", ".join, metrics(monitoring)), ""]).replace("\\", "\\\\")


def config_map_name(monitoring: Monitoring) -> str:
    """Return a name that changes with the content. The file is mounted by subPath, which never refreshes."""
    return f"gpugen-dcgm-metrics-{digest(metrics_csv(monitoring))}"


def edits(cluster: Cluster) -> Iterator[Edit]:
    origin = cluster.source["monitoring"].key
    if monitoring := exporter(cluster):
        yield Edit(
            "clusterpolicy", Field(("spec", "dcgmExporter", "config", "name"), config_map_name(monitoring)), origin
        )
    if has_dashboard(cluster):
        yield Edit("clusterpolicy", Field(("spec", "dcgmExporter", "serviceMonitor", "enabled"), True), origin)
        yield Edit("console", Field(("spec", "plugins"), [PLUGIN], "append"), origin)


def outputs(cluster: Cluster) -> Iterator[Output]:
    namespace = cluster.nvidia.namespace
    if monitoring := exporter(cluster):
        context = {"namespace": namespace, "name": config_map_name(monitoring), "csv": metrics_csv(monitoring)}
        yield Output("dcgm-metrics.yaml", "monitoring/dcgm-metrics.yaml.j2", context, Reader.ARGO_CD)
    if has_dashboard(cluster) and cluster.openshift:
        tag, api = next((tag, api) for first, tag, api in _PLUGIN_RELEASES if cluster.openshift >= first)
        context = {"namespace": namespace, "name": PLUGIN, "tag": tag, "api": api}
        yield Output("console-plugin.yaml", "monitoring/console-plugin.yaml.j2", context, Reader.ARGO_CD)
    if wanted := alerts_of(cluster):
        from . import alerts

        yield Output("alerts.yaml", "monitoring/alerts.yaml.j2", alerts.context(cluster, wanted), Reader.ARGO_CD)


PART = Part(outputs, edits)

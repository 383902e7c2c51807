"""Renders the exporter's file of metrics, the console plugin, the fields that turn them on, and the alerts."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from ...core.kube import names
from ...core.kube.patches import Field
from ...model.cluster import MANAGED_LABELS, Cluster, Pool
from ...model.hardware import dcgm
from ...model.hardware.configs import digest
from ...render.part import Edit, Output, Part, Reader
from . import PLUGIN
from .inventory import Alerts, Monitoring, alerts_of, exporter, has_dashboard, unwatched_pools

# The first OpenShift release for each image tag and ConsolePlugin API, from the plugin's chart index.
_PLUGIN_RELEASES = (
    ((4, 19), "release-0.3.0", "v1"),
    ((4, 12), "release-0.2.6", "v1"),
    ((4, 11), "release-0.2.4", "v1alpha1"),
)


def _alert_context(cluster: Cluster, alerts: Alerts) -> dict[str, Any]:
    unwatched = {pool.name for pool in unwatched_pools(cluster, alerts)}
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
        yield Output("alerts.yaml", "monitoring/alerts.yaml.j2", _alert_context(cluster, wanted), Reader.ARGO_CD)


PART = Part(outputs, edits)

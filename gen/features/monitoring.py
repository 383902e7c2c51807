"""The DCGM exporter's metrics, and the OpenShift console plugin that draws them."""

import re
from collections.abc import Iterator
from typing import Any

from ..findings import Finding
from ..hardware import dcgm
from ..hardware.naming import digest
from ..model import Cluster, Monitoring
from ..wording import listing, quoted, suggest
from . import patches
from .output import Output, Reader

PLUGIN = "console-plugin-nvidia-gpu"
# The first OpenShift release for each image tag and ConsolePlugin API, from the plugin's chart index.
_PLUGIN_RELEASES = (
    ((4, 19), "release-0.3.0", "v1"),
    ((4, 12), "release-0.2.6", "v1"),
    ((4, 11), "release-0.2.4", "v1alpha1"),
)


def has_dashboard(cluster: Cluster) -> bool:
    return bool(cluster.monitoring and cluster.monitoring.dashboard)


def unsupported_dashboard(cluster: Cluster) -> Iterator[Finding]:
    if has_dashboard(cluster) and (cluster.openshift or (0, 0)) < (4, 11) and not cluster.doubts.about("openshift"):
        found = f"this cluster is {cluster.release}" if cluster.release else "`openshift` is not set"
        yield Finding(
            "dashboard-unsupported",
            cluster.source["monitoring"]["dashboard"].key,
            f"the dashboard needs OpenShift 4.11 or later, and {found}",
            "set `openshift` to the cluster's release, such as 4.20, or remove `dashboard`",
        )


def empty_panels(cluster: Cluster) -> Iterator[Finding]:
    sliced = [pool.name for pool in cluster.pools if pool.mig]
    if has_dashboard(cluster) and sliced and (cluster.openshift or (0, 0)) >= (4, 11):
        yield Finding(
            "dashboard-mig",
            cluster.source["monitoring"]["dashboard"].key,
            f"the memory, encoder and decoder panels stay empty for the MIG GPUs of {listing(sliced, most=4)}",
            "DCGM has no such figures under MIG; waive this rule once the dashboard's users know",
        )


def metrics_the_exporter_refuses(cluster: Cluster) -> Iterator[Finding]:
    seen = set()
    for entry in cluster.source["monitoring"]["metrics"]:
        name = entry if isinstance(entry.data, str) else entry["name"]
        if name.data is None:
            continue
        if not re.fullmatch(r"\w{1,100}", name.data, re.ASCII):
            cure = "write one field name, such as DCGM_FI_DEV_FB_TOTAL, or {name, type, help}"
            yield Finding("invalid-metric", name.position, f"{quoted(name.data)} is not a field name", cure)
        elif name.data in seen:
            yield Finding("invalid-metric", name.position, f"{name.data} is listed twice", "remove one")
        elif name.data not in dcgm.field_names():
            message = f"DCGM has no field {name.data}, and the exporter exits on a name it does not know"
            cure = suggest(
                name.data, sorted(dcgm.field_names()), "check the name, or waive this rule for a newer exporter"
            )
            yield Finding("unknown-metric", name.position, message, cure)
        seen.add(name.data)
        if bad := next((char for char in entry.get("help", "") if char in ',"' or not char.isprintable()), None):
            message = f"{bad!r} in a help text would stop the exporter on every node"
            cure = "write one line without commas or double quotes"
            yield Finding("invalid-metric", entry["help"].position, message, cure)


CHECKS = (unsupported_dashboard, empty_panels, metrics_the_exporter_refuses)


def metrics(monitoring: Monitoring) -> list[dcgm.Metric]:
    """A custom file replaces the exporter's own, so its defaults come first. The user's wording wins."""
    wanted = (*dcgm.DEFAULTS, *(dcgm.DASHBOARD if monitoring.dashboard else ()), *monitoring.metrics)
    return list({metric.name: metric for metric in wanted}.values())


def metrics_csv(monitoring: Monitoring) -> str:
    return "".join(", ".join(metric) + "\n" for metric in metrics(monitoring))


def config_map_name(monitoring: Monitoring) -> str:
    """The file is mounted by subPath, which never refreshes. Only another name makes an edit take effect."""
    return f"gpugen-dcgm-metrics-{digest(metrics_csv(monitoring))}"


def cluster_policy_fields(cluster: Cluster) -> dict[str, Any]:
    if not cluster.monitoring:
        return {}
    fields: dict[str, Any] = {"dcgmExporter.config.name": config_map_name(cluster.monitoring)}
    return fields | ({"dcgmExporter.serviceMonitor.enabled": True} if cluster.monitoring.dashboard else {})


def console(cluster: Cluster) -> patches.Patch:
    fields = {"plugins": [PLUGIN]} if has_dashboard(cluster) else {}
    return patches.Patch("console", "operator.openshift.io/v1", "Console", {"name": "cluster"}, fields)


def outputs(cluster: Cluster) -> Iterator[Output]:
    yield from patches.outputs(cluster, console(cluster))
    namespace = cluster.nvidia.namespace
    if monitoring := cluster.monitoring:
        context = {"namespace": namespace, "name": config_map_name(monitoring), "csv": metrics_csv(monitoring)}
        yield Output("dcgm-metrics.yaml", "monitoring/dcgm-metrics.yaml.j2", context, Reader.ARGO_CD)
    if has_dashboard(cluster) and cluster.openshift:
        tag, api = next((tag, api) for first, tag, api in _PLUGIN_RELEASES if cluster.openshift >= first)
        context = {"namespace": namespace, "name": PLUGIN, "tag": tag, "api": api}
        yield Output("console-plugin.yaml", "monitoring/console-plugin.yaml.j2", context, Reader.ARGO_CD)

"""Describes, verifies and imports the metrics and the dashboard."""

import shlex
from collections.abc import Iterator
from typing import Any

from ...analysis.state import State
from ...importing import Importer
from ...importing.draft import Draft, Notes
from ...importing.operators import Operators
from ...model.cluster import Cluster
from ...model.hardware import dcgm
from ...observe import configs
from ...observe.cluster import Observation
from ...observe.dump import Object
from ...text.wording import capitalised, listing
from ...views.part import Part
from ...views.plan import settings
from ...views.plan.changes import Change, Kind
from . import PLUGIN
from .render import METRICS_REFERENCE, Monitoring, monitoring_of


def changes(before: State, after: State) -> Iterator[Change]:
    if before.cluster and after.cluster:
        for phrase in settings.differences(_settings(before.cluster), _settings(after.cluster)):
            yield Change(Kind.OTHER, capitalised(phrase))


def _settings(cluster: Cluster) -> dict[str, settings.Setting]:
    dashboard, metrics, alerts = monitoring_of(cluster)
    return {
        "the console's GPU dashboard": settings.PRESENT if dashboard else None,
        **{f"metric {metric.name}": settings.Opaque("", metric) for metric in metrics},
        "the alerts": settings.Opaque("", alerts) if alerts else None,
    }


def _wrong_metrics(cluster: Cluster, live: Object) -> list[str]:
    found = {name: metric.type for name, metric in configs.metrics(live).items()}
    return [metric.name for metric in monitoring_of(cluster).exported if found.get(metric.name) != metric.type]


def imported(seen: Observation, operators: Operators, draft: Draft) -> dict[str, Any]:
    notes = draft.notes
    dashboard = _takes_over_dashboard(seen, operators, notes)
    given = {metric.name: metric.type for metric in Monitoring(dashboard).exported}
    custom = [_metric(metric, notes) for name, metric in operators.metrics.items() if given.get(name) != metric.type]
    added = sorted(given.keys() - operators.metrics.keys()) if operators.metrics else []
    if added and (custom or dashboard):
        notes.add(f"gpugen exports every default metric, so a sync adds {listing(added, most=4)}.")
    return {key: value for key, value in (("dashboard", dashboard), ("metrics", custom)) if value}


def _takes_over_dashboard(seen: Observation, operators: Operators, notes: Notes) -> bool:
    """Return whether the dashboard is on and gpugen can render it. Note what stands in the way."""
    console = seen.find("Console", "cluster")
    if not console or PLUGIN not in (plugin.text for plugin in console.setting("plugins")):
        return False
    if not seen.release or tuple(map(int, seen.release.split("."))) < (4, 11):
        notes.add("The GPU dashboard is on. To manage it, set `openshift` (4.11 or later) and monitoring.dashboard.")
        return False
    plugin = seen.find("ConsolePlugin", PLUGIN)
    if installer := _installer(plugin, operators):
        name, removal = installer
        notes.add(
            f"The GPU dashboard is on, and is left to {name}. To take it over, {removal}, then set "
            "monitoring.dashboard and sync at once, as the exporter may be reading a file that goes with it."
        )
        return False
    if not plugin:
        notes.add(
            "The GPU dashboard is on, and gpugen renders its objects. If Helm installed it, its labels block the sync: "
            f"run `helm uninstall {PLUGIN}` just before the first one, or remove monitoring.dashboard."
        )
    return True


def _installer(plugin: Object | None, operators: Operators) -> tuple[str, str] | None:
    """Return who else deploys the plugin, and how to end that. Argo CD refuses a whole sync that shares an object."""

    def helm(release: str, namespace: str = "") -> tuple[str, str]:
        command = ["helm", "uninstall", release, "-n", namespace or operators.namespaces["nvidia"] or "NAMESPACE"]
        return "Helm", f"run `{shlex.join(command)}`"

    if not plugin:
        policy = operators.objects["nvidia"]
        reads_file_of_chart = policy and configs.METRICS.name_in(policy) == PLUGIN
        return helm(PLUGIN) if reads_file_of_chart else None
    annotations = plugin.manifest.at("metadata.annotations")
    if release := annotations["meta.helm.sh/release-name"].text:
        return helm(release, annotations["meta.helm.sh/release-namespace"].text)
    application = plugin.application or plugin.manifest.at("metadata.labels")["app.kubernetes.io/instance"].text
    if application and not application.rpartition("_")[2].startswith("gpugen-"):
        return f"Application {application}", "let that Application prune it"
    return None


def _metric(metric: dcgm.Metric, notes: Notes) -> str | dict[str, str]:
    """Return the metric's name, with its type and help where those differ from gpugen's own."""
    usual = dcgm.metric(metric.name)
    if metric.type not in dcgm.TYPES:
        notes.add(f"The exporter knows no metric type {metric.type}, so {metric.name} is now a {usual.type}.")
        metric = metric._replace(type=usual.type)
    plain = "".join(character for character in metric.help if character.isprintable() and character not in ',"')
    metric = metric._replace(help=plain.replace("\\\\", "\\")[:300] or usual.help)
    differences = {key: getattr(metric, key) for key in ("type", "help") if getattr(metric, key) != getattr(usual, key)}
    return {"name": metric.name} | differences if differences else metric.name


PART = Part(changes=changes, config_maps={METRICS_REFERENCE: _wrong_metrics})
IMPORTER = Importer(imported)

"""Describes the dashboard, the alerts and each metric as separate settings for `plan`."""

import shlex
from collections.abc import Iterator
from typing import Any, NamedTuple

from ...core.kube.documents import Ref
from ...importing import Importer
from ...importing.draft import Draft, Notes
from ...importing.operators import Operators
from ...model.cluster import Cluster
from ...model.hardware import dcgm
from ...observe import configs
from ...observe.cluster import Observation
from ...observe.dump import Object
from ...observe.fields import Field
from ...text.wording import listing
from ...views.part import Expected, Part
from ...views.plan import settings
from ...views.plan.changes import Change, Kind
from ...views.plan.state import State
from . import PLUGIN
from .render import Monitoring, config_map_name, exporter, metrics


def changes(before: State, after: State) -> Iterator[Change]:
    if before.cluster and after.cluster:
        for phrase in settings.differences(dict(described(before.cluster)), dict(described(after.cluster))):
            yield Change(Kind.OTHER, phrase[0].upper() + phrase[1:])


def described(cluster: Cluster) -> Iterator[tuple[str, settings.Setting]]:
    if monitoring := cluster.section(Monitoring):
        yield "the console's GPU dashboard", settings.PRESENT if monitoring.dashboard else None
        yield from ((f"metric {metric.name}", settings.Opaque("", metric)) for metric in monitoring.metrics)
        if alerts := monitoring.alerts:
            yield "the alerts", settings.Opaque("", alerts)


_THEN = "then set monitoring.dashboard and sync at once, as the exporter may be reading a file that goes with it."


class _Installer(NamedTuple):
    name: str
    removal: str


def expected(cluster: Cluster) -> Iterator[Expected]:
    monitoring = exporter(cluster)
    if not monitoring:
        return

    def wrong_metrics(_: Cluster, live: Object) -> list[str]:
        found = {name: metric.type for name, metric in configs.metrics(live).items()}
        return [metric.name for metric in metrics(monitoring) if found.get(metric.name) != metric.type]

    ref = Ref.config_map(config_map_name(monitoring), cluster.nvidia.namespace)
    yield Expected(ref, cluster.source["monitoring"].key, wrong_metrics)


def imported(dump: Observation, operators: Operators, draft: Draft) -> dict[str, Any]:
    notes = draft.notes
    console, release = dump.find("Console", "cluster"), dump.release
    dashboard = bool(console and PLUGIN in (plugin.text for plugin in console.setting("plugins")))
    installer = _installer(dump, operators) if dashboard else None
    if dashboard and not (release and tuple(map(int, release.split("."))) >= (4, 11)):
        notes.add("The GPU dashboard is on. To manage it, set `openshift` (4.11 or later) and monitoring.dashboard.")
        dashboard = False
    elif installer:
        notes.add(
            f"The GPU dashboard is on, and is left to {installer.name}. To take it over, {installer.removal}, {_THEN}"
        )
        dashboard = False
    elif dashboard and not dump.find("ConsolePlugin", PLUGIN):
        notes.add(
            "The GPU dashboard is on, and gpugen renders its objects. If Helm installed it, its labels block the sync: "
            f"run `helm uninstall {PLUGIN}` just before the first one, or remove monitoring.dashboard."
        )
    given = {metric.name: metric.type for metric in (*dcgm.DEFAULTS, *(dcgm.DASHBOARD if dashboard else ()))}
    custom = [_metric(metric, notes) for name, metric in operators.metrics.items() if given.get(name) != metric.type]
    added = sorted(given.keys() - operators.metrics.keys()) if operators.metrics else []
    if added and (custom or dashboard):
        notes.add(f"gpugen exports every default metric, so a sync adds {listing(added, most=4)}.")
    return ({"dashboard": True} if dashboard else {}) | ({"metrics": custom} if custom else {})


def _installer(dump: Observation, operators: Operators) -> _Installer | None:
    """Return who else deploys the plugin. Argo CD would refuse the whole sync rather than share an object."""
    plugin, policy = dump.find("ConsolePlugin", PLUGIN), operators.objects["nvidia"]
    metadata = plugin.manifest["metadata"] if plugin else Field(None, "")
    labels, annotations = metadata["labels"].texts, metadata["annotations"].texts
    application = annotations.get("argocd.argoproj.io/tracking-id", "").partition(":")[0]
    application = (
        application or labels.get("argocd.argoproj.io/instance") or labels.get("app.kubernetes.io/instance", "")
    )
    release = annotations.get("meta.helm.sh/release-name")
    if not plugin and policy and configs.METRICS.name_in(policy) == PLUGIN:  # the chart's own file of metrics
        release = PLUGIN
    if release:
        namespace = annotations.get("meta.helm.sh/release-namespace") or operators.namespaces["nvidia"] or "NAMESPACE"
        return _Installer("Helm", f"run `{shlex.join(['helm', 'uninstall', release, '-n', namespace])}`")
    if application and not application.rpartition("_")[2].startswith("gpugen-"):
        return _Installer(f"Application {application}", "let that Application prune it")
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


PART = Part(changes=changes, expected=expected)
IMPORTER = Importer(imported)

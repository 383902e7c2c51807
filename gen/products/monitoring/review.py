"""Describes the dashboard, the alerts and each metric as separate settings for `plan`."""

from collections.abc import Iterator

from ...model.cluster import Cluster
from ...views.part import Part
from ...views.plan import settings
from .inventory import Monitoring


def described(cluster: Cluster) -> Iterator[tuple[str, settings.Setting]]:
    if monitoring := cluster.section(Monitoring):
        yield "the console's GPU dashboard", settings.PRESENT if monitoring.dashboard else None
        yield from ((f"metric {metric.name}", settings.Opaque("", metric)) for metric in monitoring.metrics)
        if alerts := monitoring.alerts:
            yield "the alerts", settings.Opaque("", alerts)


PART = Part(settings=described, covered_keys=("dashboard", "metrics", "alerts"))

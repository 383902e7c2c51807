"""Says which profiles a person must apply."""

from collections.abc import Iterator

from ...analysis.state import State
from ...views.part import Part
from ...views.plan import settings
from ...views.plan.changes import Change, Kind
from .render import Services


def changes(before: State, after: State) -> Iterator[Change]:
    assert after.cluster
    for service in after.cluster.section(Services) or ():
        if before.files.get(service.path) != after.files[service.path]:
            gpus = f"gpusPerInstance {service.gpus_per_instance}, {'exclusive' if service.exclusive else 'shared'}"
            detail = f"Give the cluster's {service.path} to egosh service modify."
            yield Change(Kind.ATTENTION, f"Apply Conductor service {service.name} by hand: {gpus}", (detail,))
    for name in settings.removed_files(before, after, "conductor"):
        yield Change(Kind.OTHER, f"Stop rendering Conductor service {name}, which stays as it is")


PART = Part(changes=changes)

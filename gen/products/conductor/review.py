"""Says which profiles a person must apply."""

from collections.abc import Iterator

from ...views.part import Part
from ...views.plan import settings
from ...views.plan.changes import Change, Kind
from ...views.plan.state import State
from .render import Services


def changes(before: State, after: State) -> Iterator[Change]:
    assert after.cluster
    for service in after.cluster.section(Services) or ():
        path = f"conductor/{service.name}.xml"
        if before.files.get(path) != after.files[path]:
            gpus = f"gpusPerInstance {service.gpus_per_instance}, {'exclusive' if service.exclusive else 'shared'}"
            detail = f"Give the cluster's {path} to egosh service modify."
            yield Change(Kind.ATTENTION, f"Apply Conductor service {service.name} by hand: {gpus}", (detail,))
    for name in settings.removed_files(before, after, "conductor"):
        yield Change(Kind.OTHER, f"Stop rendering Conductor service {name}, which stays as it is")


PART = Part(changes=changes)

"""Renders each service's profile."""

from collections.abc import Iterator

from ...model.cluster import Cluster
from ...render.part import Output, Part, Reader
from . import inventory
from .inventory import Services


def outputs(cluster: Cluster) -> Iterator[Output]:
    for service in cluster.section(Services) or ():
        profile = inventory.with_gpus(service.profile, service.gpus_per_instance, service.exclusive)
        yield Output(f"conductor/{service.name}.xml", "conductor/service.xml.j2", {"profile": profile}, Reader.PEOPLE)


PART = Part(outputs)

"""IBM Spectrum Conductor: service profiles with GPUs. They are not Kubernetes objects; `egosh` applies them."""

from collections.abc import Iterator

from .. import service_profile
from ..model import Cluster
from .output import Output, Reader

CHECKS = ()


def outputs(cluster: Cluster) -> Iterator[Output]:
    for service in cluster.services:
        profile = service_profile.with_gpus(service.profile, service.gpus_per_instance, service.exclusive)
        yield Output(f"conductor/{service.name}.xml", "conductor/service.xml.j2", {"profile": profile}, Reader.PEOPLE)

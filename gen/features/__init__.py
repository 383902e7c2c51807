"""Each feature checks and renders its own part of a cluster. `templates/` has a folder for each."""

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

from ..findings import Finding
from ..model import Cluster
from . import agent, amd, argocd, cloudpak, conductor, monitoring, nodes, nvidia, scheduler
from .output import Output


class Feature(Protocol):
    @property
    def CHECKS(self) -> Sequence[Callable[[Cluster], Iterator[Finding]]]: ...  # noqa: N802

    def outputs(self, cluster: Cluster) -> Iterator[Output]: ...


FEATURES: tuple[Feature, ...] = (nodes, nvidia, amd, cloudpak, scheduler, monitoring, conductor, agent)


def check(cluster: Cluster) -> Iterator[Finding]:
    for feature in FEATURES:
        for rule in feature.CHECKS:
            yield from rule(cluster)
    yield from argocd.invalid_application_name(cluster)


def outputs(cluster: Cluster) -> list[Output]:
    """Every file of the cluster's overlay."""
    found = [output for feature in FEATURES for output in feature.outputs(cluster)]
    return [*found, agent.kustomization(found)]

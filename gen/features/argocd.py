"""Argo CD's own objects. They serve the whole fleet, so they go to `overlays/argocd` and not to a cluster's overlay."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePath

from ..findings import Finding
from ..model import ArgoCd, Cluster
from ..wording import listing
from .output import Output, Reader

APPLICATIONS = "applications"


def invalid_application_name(cluster: Cluster) -> Iterator[Finding]:
    """Argo CD also puts the name in a label."""
    if cluster.argocd and (len(cluster.name) > 56 or re.search(r"[A-Z_]|[.-]\.|\.-", cluster.name)):
        message = f"gpugen-{cluster.name} is not a valid name for an Application"
        cure = "rename the file, using at most 56 lower-case letters, digits and '-'"
        yield Finding("invalid-name", cluster.source["argocd"].key, message, cure)


def cautions(clusters: Sequence[Cluster], overlays: PurePath) -> Iterator[str]:
    """What may be right, but more often aims an Application at the wrong cluster or folder."""
    settings = {cluster.name: cluster.argocd for cluster in clusters if cluster.argocd}
    targets: dict[str, list[str]] = {}
    for name, argocd in settings.items():
        targets.setdefault(argocd.server, []).append(name)
    for server, sharing in targets.items():
        if len(sharing) > 1:
            yield (
                f"{listing(sharing, most=4)} have the same argocd.server, {server}. Unless each has an Argo CD of its "
                "own, give each its server."
            )
    for path in sorted({argocd.path for argocd in settings.values()}):
        if PurePath(path).name != overlays.name:
            yield f"the Applications read {path or '.'}, not {overlays}. Set argocd.path to the folder that you commit."


def fleet_outputs(applications: Mapping[str, ArgoCd]) -> Iterator[Output]:
    """The files of `overlays/argocd`, given each cluster's settings by name."""
    projects = {
        namespace: {
            "repos": sorted({app.repo_url for app in applications.values() if app.namespace == namespace}),
            "servers": sorted({app.server for app in applications.values() if app.namespace == namespace}),
        }
        for namespace in sorted({app.namespace for app in applications.values()})
    }
    resources = ["project.yaml", *(f"{APPLICATIONS}/{name}.yaml" for name in sorted(applications))]
    yield Output("project.yaml", "argocd/project.yaml.j2", {"projects": projects}, Reader.ARGO_CD)
    yield Output("kustomization.yaml", "argocd/kustomization.yaml.j2", {"resources": resources}, Reader.PEOPLE)


def application(cluster: Cluster) -> Output:
    return Output(f"{APPLICATIONS}/{cluster.name}.yaml", "argocd/application.yaml.j2", {}, Reader.ARGO_CD)

"""Argo CD's own objects. They serve the whole fleet, so they go to `overlays/argocd` and not to a cluster's overlay."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePath

from ..model.cluster import ArgoCd, Cluster
from ..model.part import Output, Reader
from ..model.products import Kind, Products
from ..text.wording import listing

APPLICATIONS = "applications"
_RBAC = "rbac.authorization.k8s.io"
_AGENT_KINDS = (
    Kind("", "Namespace", is_namespaced=False),
    *(Kind(_RBAC, name, is_namespaced=False) for name in ("ClusterRole", "ClusterRoleBinding")),
    *(Kind(_RBAC, name) for name in ("Role", "RoleBinding")),
    *(Kind("", name) for name in ("ConfigMap", "Pod", "ServiceAccount")),
    *(Kind("apps", name) for name in ("Deployment", "ReplicaSet")),
    *(Kind("batch", name) for name in ("CronJob", "Job")),  # to prune those of earlier releases
)


def cautions(clusters: Sequence[Cluster], overlays: PurePath) -> Iterator[str]:
    """Yield a note for each setting that is valid, but probably aims an Application at the wrong cluster or folder."""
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


def fleet_outputs(applications: Mapping[str, ArgoCd], products: Products) -> Iterator[Output]:
    """Yield the files of `overlays/argocd`, given each cluster's settings by name."""
    projects = {
        namespace: {
            "repos": sorted({app.repo_url for app in applications.values() if app.namespace == namespace}),
            "servers": sorted({app.server for app in applications.values() if app.namespace == namespace}),
        }
        for namespace in sorted({app.namespace for app in applications.values()})
    }
    resources = ["project.yaml", *(f"{APPLICATIONS}/{name}.yaml" for name in sorted(applications))]
    # Include the kinds of unused products, as Argo CD must still prune the objects of a removed section.
    kinds = list(dict.fromkeys([*_AGENT_KINDS, *(kind for product in products for kind in product.owns)]))
    yield Output("project.yaml", "argocd/project.yaml.j2", {"projects": projects, "kinds": kinds}, Reader.ARGO_CD)
    yield Output("kustomization.yaml", "argocd/kustomization.yaml.j2", {"resources": resources}, Reader.PEOPLE)


def application(cluster: Cluster) -> Output:
    return Output(f"{APPLICATIONS}/{cluster.name}.yaml", "argocd/application.yaml.j2", {}, Reader.ARGO_CD)

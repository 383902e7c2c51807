"""Renders a fleet's overlays in memory, and builds one the way Argo CD does."""

import hashlib
import json
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path, PurePath
from typing import TYPE_CHECKING

from .. import __version__
from ..model.cluster import ArgoCd, Cluster
from ..model.part import Output, Reader
from ..model.products import Kind, Products
from ..text import versions, yamlfile
from ..text.errors import GpugenError, Missing
from ..text.findings import Mistake
from ..text.source import File
from ..text.wording import listing
from . import files, templates
from .folder import ARGOCD, BASE
from .templates import Templates

if TYPE_CHECKING:
    from ..core.desired import Desired

Overlay = dict[str, str]
"""Text by path inside one overlay."""
_COMMANDS = (("kustomize", "build"), ("kubectl", "kustomize"), ("oc", "kustomize"))
_APPLICATIONS = "applications"
_RBAC = "rbac.authorization.k8s.io"
_AGENT_KINDS = (
    Kind("", "Namespace", is_namespaced=False),
    *(Kind(_RBAC, name, is_namespaced=False) for name in ("ClusterRole", "ClusterRoleBinding")),
    *(Kind(_RBAC, name) for name in ("Role", "RoleBinding")),
    *(Kind("", name) for name in ("ConfigMap", "Pod", "ServiceAccount")),
    *(Kind("apps", name) for name in ("Deployment", "ReplicaSet")),
    *(Kind("batch", name) for name in ("CronJob", "Job")),  # to prune those of earlier releases
)


def render(
    clusters: Sequence[Cluster],
    products: Products,
    overrides: Path | None = None,
    kept: Mapping[str, str] | None = None,
) -> dict[str, Overlay]:
    """Return every overlay by name. `kept` holds the Applications of other clusters, which stay in `argocd`."""
    templates = Templates(overrides)

    def texts(outputs: Iterable[Output], cluster: Cluster | None = None) -> Overlay:
        overlay = {}
        for file in outputs:
            overlay[file.path] = templates.render(file.template, {**file.context, "cluster": cluster})
            if overrides:
                from .templates import check_syntax

                check_syntax(file, overlay[file.path])
        return overlay

    overlays = {cluster.name: texts(_committed(cluster), cluster) for cluster in clusters}
    if not clusters or any(cluster.has_agent for cluster in clusters):
        overlays[BASE] = texts(_base())

    applications = {
        path: text
        for path, text in (kept or {}).items()
        if path.startswith(f"{_APPLICATIONS}/") and Path(path).stem not in overlays
    }
    settings = {Path(path).stem: _settings_of(path, text) for path, text in applications.items()}
    for cluster in clusters:
        if cluster.argocd:
            settings[cluster.name] = cluster.argocd
            applications |= texts([_application(cluster)], cluster)
    if settings:
        overlays[ARGOCD] = applications | texts(_project(settings, products))
    return overlays


def _committed(cluster: Cluster) -> list[Output]:
    """Return the files of the cluster's overlay. Without the agent, none of its own is written."""
    if cluster.has_agent:
        return files.of(cluster)
    from . import configs  # it needs the core, which is slow to import

    outputs = [file for file in files.of_products(cluster) if Reader.AGENT not in file.reader]
    outputs += configs.outputs(desired_state(cluster))
    context = {"resources": sorted(file.path for file in outputs if Reader.ARGO_CD in file.reader)}
    return [*outputs, Output("kustomization.yaml", "agentless/kustomization.yaml.j2", context, Reader.PEOPLE)]


def _base() -> Iterator[Output]:
    """Yield the base overlay's files.

    Only they record gpugen's version, so that a release need not touch the others.
    """
    program = templates.sources()
    context = {"program": program, "program_digest": hashlib.sha256(json.dumps(program).encode()).hexdigest()[:16]}
    yield Output("agent.yaml", "base/agent.yaml.j2", context, Reader.ARGO_CD)
    version = {"annotation": versions.ANNOTATION, "version": __version__}
    yield Output("kustomization.yaml", "base/kustomization.yaml.j2", version, Reader.PEOPLE)
    yield Output(".gitattributes", "base/gitattributes.j2", {}, Reader.PEOPLE)


def agent_files(cluster: Cluster) -> Iterator[tuple[Output, str]]:
    """Yield each file that the agent reads, with the text that the built-in templates give it."""
    templates = Templates()
    for file in files.of(cluster):
        if Reader.AGENT in file.reader:
            yield file, templates.render(file.template, {**file.context, "cluster": cluster})


def desired_state(cluster: Cluster) -> "Desired":
    """Return the cluster's desired state, read as the agent will read it. A cluster without the agent has one too."""
    from ..core.desired import Desired  # `render` does without it

    return Desired.parse({file.path: text for file, text in agent_files(cluster)})


def _settings_of(path: str, text: str) -> ArgoCd:
    """Return what the AppProject needs to know about an Application that is not being rendered."""
    try:
        application = yamlfile.parse(File(Path(path), text.encode()))[0].plain()
        spec = application["spec"]
        return ArgoCd(
            spec["source"]["repoURL"], "", spec["destination"]["server"], application["metadata"]["namespace"], ""
        )
    except (Mistake, KeyError, TypeError):
        raise GpugenError(f"{ARGOCD}/{path} is damaged. Render all clusters to write it again.") from None


def build(overlay: Path) -> bytes:
    from .. import process  # `render` starts no program

    for command in _COMMANDS:
        if shutil.which(command[0]):
            return process.run([*command, str(overlay.absolute())])
    raise Missing("`gpugen build` needs kustomize, kubectl or oc on PATH. Install one of them.")


def argocd_cautions(clusters: Sequence[Cluster], overlays: PurePath) -> Iterator[str]:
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


def _project(applications: Mapping[str, ArgoCd], products: Products) -> Iterator[Output]:
    """Yield the files of `overlays/argocd`, given each cluster's settings by name."""
    projects = {
        namespace: {
            "repos": sorted({app.repo_url for app in applications.values() if app.namespace == namespace}),
            "servers": sorted({app.server for app in applications.values() if app.namespace == namespace}),
        }
        for namespace in sorted({app.namespace for app in applications.values()})
    }
    resources = ["project.yaml", *(f"{_APPLICATIONS}/{name}.yaml" for name in sorted(applications))]
    # Include the kinds of unused products, as Argo CD must still prune the objects of a removed section.
    kinds = list(dict.fromkeys([*_AGENT_KINDS, *(kind for product in products for kind in product.owns)]))
    yield Output("project.yaml", "argocd/project.yaml.j2", {"projects": projects, "kinds": kinds}, Reader.ARGO_CD)
    yield Output("kustomization.yaml", "argocd/kustomization.yaml.j2", {"resources": resources}, Reader.PEOPLE)


def _application(cluster: Cluster) -> Output:
    return Output(f"{_APPLICATIONS}/{cluster.name}.yaml", "argocd/application.yaml.j2", {}, Reader.ARGO_CD)

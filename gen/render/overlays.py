"""Renders a fleet's overlays in memory, with Argo CD's own objects, and builds one the way Argo CD does."""

import hashlib
import shutil
from collections.abc import Iterator, Mapping, Sequence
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
from ..text.wording import grouped, listing
from . import files
from .folder import ARGOCD, BASE
from .templates import Templates, sources

if TYPE_CHECKING:
    from ..core.desired import Desired

Overlay = dict[str, str]
"""Text by path inside one overlay."""
_COMMANDS = (("kustomize", "build"), ("kubectl", "kustomize"), ("oc", "kustomize"))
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
    overlays = {cluster.name: templates.texts(_committed(cluster), cluster) for cluster in clusters}
    if not clusters or any(cluster.has_agent for cluster in clusters):
        overlays[BASE] = templates.texts(_base())

    applications: Overlay = {}
    settings: dict[str, ArgoCd] = {}
    for path, text in (kept or {}).items():
        if path.startswith("applications/") and Path(path).stem not in overlays:
            applications[path], settings[path] = text, _settings_of(path, text)
    for cluster in clusters:
        if cluster.argocd:
            file = Output(f"applications/{cluster.name}.yaml", "argocd/application.yaml.j2", {}, Reader.ARGO_CD)
            applications |= templates.texts([file], cluster)
            settings[file.path] = cluster.argocd
    if applications:
        overlays[ARGOCD] = applications | templates.texts(_project(settings, products))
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
    """Yield the base overlay's files. Only they record gpugen's version, so a release need not touch the others."""
    program, digest = sources(), hashlib.sha256()
    for package, modules in program.items():
        for name, text in modules.items():
            digest.update(f"{package}/{name}\0{text}\0".encode())
    context = {"program": program, "program_digest": digest.hexdigest()[:16]}
    yield Output("agent.yaml", "base/agent.yaml.j2", context, Reader.ARGO_CD)
    version = {"annotation": versions.ANNOTATION, "version": __version__}
    yield Output("kustomization.yaml", "base/kustomization.yaml.j2", version, Reader.PEOPLE)
    yield Output(".gitattributes", "base/gitattributes.j2", {}, Reader.PEOPLE)


def _project(applications: Mapping[str, ArgoCd], products: Products) -> Iterator[Output]:
    """Yield the other files of `overlays/argocd`, given the settings of each Application by its path."""
    projects = {}
    for namespace in sorted({app.namespace for app in applications.values()}):
        apps = [app for app in applications.values() if app.namespace == namespace]
        repos, servers = {app.repo_url for app in apps}, {app.server for app in apps}
        projects[namespace] = {"repos": sorted(repos), "servers": sorted(servers)}
    resources = ["project.yaml", *sorted(applications, key=lambda path: Path(path).stem)]
    # Include the kinds of unused products, as Argo CD must still prune the objects of a removed section.
    kinds = list(dict.fromkeys([*_AGENT_KINDS, *(kind for product in products for kind in product.owns)]))
    yield Output("project.yaml", "argocd/project.yaml.j2", {"projects": projects, "kinds": kinds}, Reader.ARGO_CD)
    yield Output("kustomization.yaml", "argocd/kustomization.yaml.j2", {"resources": resources}, Reader.PEOPLE)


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


def argocd_cautions(clusters: Sequence[Cluster], overlays: PurePath) -> Iterator[str]:
    """Yield a note for each setting that is valid, but probably aims an Application at the wrong cluster or folder."""
    settings = {cluster.name: cluster.argocd for cluster in clusters if cluster.argocd}
    for problem in _shared_servers({name: argocd.server for name, argocd in settings.items()}):
        yield f"{problem}. Unless each has an Argo CD of its own, give each its server."
    for path in sorted({argocd.path for argocd in settings.values()}):
        if PurePath(path).name != overlays.name:
            yield f"the Applications read {path or '.'}, not {overlays}. Set argocd.path to the folder that you commit."


def _shared_servers(servers: Mapping[str, str]) -> Iterator[str]:
    for server, sharing in grouped(servers, servers.get).items():
        if server and len(sharing) > 1:
            yield f"{listing(sharing, most=4)} have the same argocd.server, {server}"


def _server_of(application: Path) -> str:
    """Return the server that an Application's file names. One from a user's own template may name none."""
    try:
        document, _ = yamlfile.parse(File(application, application.read_bytes()))
    except Mistake:
        return ""
    return str(document["spec"]["destination"].get("server", ""))


def desired_state(cluster: Cluster) -> "Desired":
    """Return the cluster's desired state, read as the agent will read it. A cluster without the agent has one too."""
    from ..core.desired import Desired  # `render` does without it

    return Desired.parse(Templates().texts(files.for_agent(cluster), cluster))


def build(overlay: Path) -> bytes:
    from .. import process  # `render` starts no program

    servers = {path.stem: _server_of(path) for path in sorted(overlay.glob("applications/*.yaml"))}
    for problem in _shared_servers(servers):
        raise GpugenError(
            f"{problem}, so one cluster would get them all. Give each its server. If each has an Argo CD of its own, "
            f"apply only {overlay / 'project.yaml'} and its file from {overlay / 'applications'}."
        )
    for command in _COMMANDS:
        if shutil.which(command[0]):
            return process.run([*command, str(overlay.absolute())])
    raise Missing("`gpugen build` needs kustomize, kubectl or oc on PATH. Install one of them.")

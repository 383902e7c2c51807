"""Reaches a live cluster through `kubectl` or `oc`. Only `annotate` and `create_job` write to it."""

import functools
import json
import shutil
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .. import process
from ..core.kube import pods
from ..core.kube.documents import Ref
from ..core.kube.nodes import Node
from ..core.vendors import VENDORS
from ..model.products import Products
from ..text.errors import GpugenError, Missing
from . import configs, documents, dump
from .dump import Dump, Found, Object
from .fields import Field

AT_ONCE = 8
_TIMEOUT = 300
_NODES = Ref("v1", "Node", "nodes", "")
_DCM_PODS = "app.kubernetes.io/name=device-config-manager"


def _managers(ref: Ref) -> list[str]:
    """Return the option that shows managedFields, where they matter. Only they tell who set a cordon or a strategy."""
    return ["--show-managed-fields"] if ref.kind in ("Node", *(v.operator_kind[1] for v in VENDORS.values())) else []


class Kubectl:
    """A live cluster. It answers `read_nodes` and `read` as `Dump` does for a saved one."""

    is_live = True

    def __init__(self, context: str | None, kubeconfig: Path | None, products: Products) -> None:
        program = next(filter(shutil.which, ("kubectl", "oc")), None)
        if not program:
            raise Missing("neither kubectl nor oc is on PATH. Install one, or give a dump from `oc get ... -o json`.")
        self.products = products
        self._context = context
        options = {"context": context, "kubeconfig": kubeconfig}
        self._command = [program, *(f"--{option}={value}" for option, value in options.items() if value)]

    @functools.cached_property
    def context(self) -> str | None:
        """The name of the kubeconfig's context that is used. None if there is none, as inside a pod."""
        try:
            return self._context or self._run("config", "current-context").strip()
        except process.CommandFailed:
            return None

    def read_nodes(self) -> Mapping[str, Node]:
        if (found := self._read(_NODES)) is None:
            raise GpugenError("you may not list the Nodes. Ask for the right to list them.")
        return dump.nodes_of(node.manifest for node in found)

    def read(self, refs: Iterable[Ref]) -> dict[Ref, Found]:
        """Return the objects that each Ref names. A Ref without a name is a whole kind."""
        wanted = list(refs)
        with ThreadPoolExecutor(AT_ONCE) as pool:
            return dict(zip(wanted, pool.map(self._read, wanted), strict=True))

    def dump(self, also: Iterable[Ref] = ()) -> Dump:
        """Fetch the Nodes, what the products read, the ConfigMaps that the operators name, and these objects too."""
        nodes = self._get("nodes")
        answers = self._search_all(self._served([*dump.reads(self.products), *also]))
        operators = Dump.of((manifest for found in answers.values() for manifest in found or ()), self.products)
        named = {Ref.config_map(name, "") for name in configs.config_map_names(operators)}
        answers |= self._search_all(named - answers.keys())
        forbidden = {ref.kind for ref, found in answers.items() if found is None}
        manifests = (manifest for found in (nodes, *answers.values()) for manifest in found or ())
        return Dump.of(manifests, self.products, dump.groups(self.products).keys() - forbidden)

    def config_managers(self, namespace: str) -> dict[str, str]:
        """Return the running Device Config Manager pod of each node."""
        (listed,) = self._get("pods", f"--namespace={namespace}", f"--selector={_DCM_PODS}")
        running = (pod for pod in listed["items"] if pod.at("status.phase").text == "Running")
        return {pod.at("spec.nodeName").text: pod.at("metadata.name").text for pod in running}

    def run_in(self, namespace: str, pod: str, command: Sequence[str]) -> str:
        return self._run("exec", f"--namespace={namespace}", f"pod/{pod}", "--", *command)

    def user(self) -> str | None:
        """Return the name by which the cluster knows this user. Kubernetes tells it from 1.27 on."""
        try:
            return self._run("auth", "whoami", "--output=jsonpath={.status.userInfo.username}") or None
        except process.CommandFailed:
            return None

    def annotate(self, ref: Ref, annotations: Mapping[str, str | None]) -> None:
        """Set annotations, and remove those given as None."""
        patch = json.dumps({"metadata": {"annotations": annotations}})
        options = f"--namespace={ref.namespace}", "--type=merge", f"--patch={patch}"
        self._run("patch", ref.qualified_resource, ref.name, *options)

    def create_job(self, name: str, cron_job: Ref) -> None:
        self._run("create", "job", name, f"--from=cronjob/{cron_job.name}", f"--namespace={cron_job.namespace}")

    def _read(self, ref: Ref) -> Found:
        if not ref.name:
            options = [f"--field-selector={pods.UNFINISHED}"] if ref.kind == "Pod" else _managers(ref)
            where = f"--namespace={ref.namespace}" if ref.namespace else "--all-namespaces"
            found = self._try(ref.qualified_resource, where, *options)
        elif ref.namespace or ref.group:  # by name, which needs no right to list
            found = self._try(f"{ref.qualified_resource}/{ref.name}", f"--namespace={ref.namespace}", *_managers(ref))
        else:
            found = self._search(ref)
        return None if found is None else [Object.of(kind, manifest) for kind, _, manifest in dump.opened(found)]

    def _served(self, refs: Iterable[Ref]) -> Iterable[Ref]:
        """Return the Refs whose API group the cluster has. For each other, kubectl would read the whole API again."""
        try:
            groups = {"", *(group["name"] for group in json.loads(self._run("get", "--raw=/apis"))["groups"])}
        except (process.CommandFailed, ValueError, KeyError):
            return refs  # each query then finds out for itself
        return [ref for ref in refs if ref.group in groups]

    def _search_all(self, refs: Iterable[Ref]) -> dict[Ref, list[Field] | None]:
        queries = sorted({ref._replace(namespace="") for ref in refs})
        with ThreadPoolExecutor(AT_ONCE) as pool:
            return dict(zip(queries, pool.map(self._search, queries), strict=True))

    def _search(self, ref: Ref) -> list[Field] | None:
        """Return what there is in any namespace, or None if this user may not look."""
        by_name = [f"--field-selector=metadata.name={ref.name}"] if ref.name else []
        return self._try(ref.qualified_resource, "--all-namespaces", *by_name, *_managers(ref))

    def _try(self, resource: str, *options: str) -> list[Field] | None:
        try:
            return self._get(resource, *options)
        except process.CommandFailed as failure:
            if "doesn't have a resource type" in failure.stderr or "(NotFound)" in failure.stderr:
                return []
            if "(Forbidden)" in failure.stderr:
                return None
            raise

    def _get(self, resource: str, *options: str) -> list[Field]:
        return dump.manifests(self._run("get", resource, *options, "--output=json"), f"the cluster's {resource}")

    def _run(self, *arguments: str) -> str:
        return documents.decode(process.run([*self._command, *arguments], timeout=_TIMEOUT), self._command[0])

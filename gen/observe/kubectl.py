"""Reaches a live cluster through `kubectl` or `oc`. Only `annotate` writes to it."""

import functools
import json
import shutil
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .. import process
from ..core.kube import names, pods
from ..core.kube.documents import Ref
from ..core.vendors import VENDORS
from ..model.products import Products
from ..text.errors import Missing
from . import documents, dump
from .dump import BUILT_IN_GROUPS, Found, Object

AT_ONCE = 8
_TIMEOUT = 300
_DCM_PODS = "app.kubernetes.io/name=device-config-manager"


def _query(ref: Ref) -> list[str]:
    """Return the arguments with which `kubectl get` finds what a Ref names."""
    resource = ref.qualified_resource
    where = f"--namespace={ref.namespace}" if ref.namespace else "--all-namespaces"
    if not ref.name:
        return [resource, where, f"--field-selector={pods.UNFINISHED}"] if ref.kind == "Pod" else [resource, where]
    if not ref.namespace and ref.group in BUILT_IN_GROUPS:
        return [resource, where, f"--field-selector=metadata.name={ref.name}"]
    return [f"{resource}/{ref.name}", f"--namespace={ref.namespace}"]  # by name, which needs no right to list


def _managers(ref: Ref) -> list[str]:
    """Return the option that shows managedFields, where they matter. Only they tell who set a cordon or a strategy."""
    return ["--show-managed-fields"] if ref.kind in ("Node", *(v.operator_kind[1] for v in VENDORS.values())) else []


class Kubectl:
    """A live cluster."""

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

    def read(self, refs: Iterable[Ref]) -> dict[Ref, Found]:
        """Return the objects that each Ref names. A Ref without a name is a whole kind."""
        wanted = list(refs)
        asked = self._served(wanted) if len(wanted) > AT_ONCE else wanted
        with ThreadPoolExecutor(AT_ONCE) as pool:
            answers = dict(zip(asked, pool.map(self._read, asked), strict=True))
        return {ref: answers.get(ref, []) for ref in wanted}

    def config_managers(self, namespace: str) -> dict[str, str]:
        """Return the running Device Config Manager pod of each node."""
        found = self._get("pods", f"--namespace={namespace}", f"--selector={_DCM_PODS}")
        running = (pod for pod in found if pod.manifest.at("status.phase").text == "Running")
        return {pod.setting("nodeName").text: pod.name for pod in running}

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
        # Flux erases the fields of every manager whose name begins with kubectl.
        manager = f"--field-manager={names.FIELD_MANAGER}"
        self._run("patch", ref.qualified_resource, ref.name, manager, *options)

    def _served(self, refs: list[Ref]) -> list[Ref]:
        """Return the Refs whose API group the cluster has. For each other, kubectl would read the whole API again."""
        try:
            groups = {"", *(group["name"] for group in json.loads(self._run("get", "--raw=/apis"))["groups"])}
        except (process.CommandFailed, ValueError, KeyError):
            return refs  # each query then finds out for itself
        return [ref for ref in refs if ref.group in groups]

    def _read(self, ref: Ref) -> Found:
        try:
            return self._get(*_query(ref), *_managers(ref))
        except process.CommandFailed as failure:
            if "doesn't have a resource type" in failure.stderr or "(NotFound)" in failure.stderr:
                return []
            if "(Forbidden)" in failure.stderr:
                return None
            raise

    def _get(self, resource: str, *options: str) -> list[Object]:
        printed = process.run([*self._command, "get", resource, *options, "--output=json"], timeout=_TIMEOUT)
        return [found for _, found in dump.opened(dump.manifests(printed, f"the cluster's {resource}"))]

    def _run(self, *arguments: str) -> str:
        return documents.decode(process.run([*self._command, *arguments], timeout=_TIMEOUT), self._command[0])

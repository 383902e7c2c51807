"""Reads a live cluster through `kubectl` or `oc`. Nothing here writes to it."""

from __future__ import annotations

import shutil
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .. import process
from ..core import names
from ..errors import Missing
from . import configs, documents, snapshot
from .fields import Field
from .snapshot import Snapshot

AT_ONCE = 8
_TIMEOUT = 300
_DCM_PODS = "app.kubernetes.io/name=device-config-manager"
_SHARED_OBJECTS = {
    "ClusterPolicy": "clusterpolicies.nvidia.com",
    "DeviceConfig": "deviceconfigs.amd.com",
    "Console": "consoles.operator.openshift.io",
    "ClusterVersion": "clusterversions.config.openshift.io",
}


class Kubectl:
    def __init__(self, context: str | None, kubeconfig: Path | None) -> None:
        program = next(filter(shutil.which, ("kubectl", "oc")), None)
        if not program:
            raise Missing("neither kubectl nor oc is on PATH. Install one, or give a dump from `oc get ... -o json`.")
        options = {"context": context, "kubeconfig": kubeconfig}
        self._command = [program, *(f"--{option}={value}" for option, value in options.items() if value)]

    def snapshot(self, config_maps: Iterable[str] = ()) -> Snapshot:
        """The Nodes, the shared objects, the ConfigMaps that those name, and these further ConfigMaps."""
        answers = [("Node", self._get("nodes"))]
        with ThreadPoolExecutor(AT_ONCE) as pool:
            shared = list(zip(_SHARED_OBJECTS, pool.map(self._search, _SHARED_OBJECTS.values()), strict=True))
            operators = Snapshot.of(manifest for _, found in shared for manifest in found or ())
            wanted = sorted({*configs.config_map_names(operators), names.SCHEDULER, *config_maps})
            named = [("Deployment", names.SCHEDULER), *(("ConfigMap", name) for name in wanted)]
            results = pool.map(lambda pair: self._search(pair[0], f"--field-selector=metadata.name={pair[1]}"), named)
            everything = [*answers, *shared, *zip((kind for kind, _ in named), results, strict=True)]
        forbidden = {kind for kind, found in everything if found is None}
        manifests = (manifest for _, found in everything for manifest in found or ())
        return Snapshot.of(manifests, snapshot.GROUPS.keys() - forbidden)

    def config_managers(self, namespace: str) -> dict[str, str]:
        """The running Device Config Manager pod of each node."""
        (pods,) = self._get("pods", f"--namespace={namespace}", f"--selector={_DCM_PODS}")
        running = (pod for pod in pods["items"] if pod.at("status.phase").text == "Running")
        return {pod.at("spec.nodeName").text: pod.at("metadata.name").text for pod in running}

    def run_in(self, namespace: str, pod: str, command: Sequence[str]) -> str:
        return self._run("exec", f"--namespace={namespace}", f"pod/{pod}", "--", *command)

    def _search(self, resource: str, *options: str) -> list[Field] | None:
        """What there is in any namespace, or None if this user may not look."""
        try:
            return self._get(resource, "--all-namespaces", *options)
        except process.CommandFailed as failure:
            if "doesn't have a resource type" in failure.stderr:
                return []
            if "(Forbidden)" in failure.stderr:
                return None
            raise

    def _get(self, resource: str, *options: str) -> list[Field]:
        return snapshot.manifests(self._run("get", resource, *options, "--output=json"), f"the cluster's {resource}")

    def _run(self, *arguments: str) -> str:
        return documents.decode(process.run([*self._command, *arguments], timeout=_TIMEOUT), self._command[0])

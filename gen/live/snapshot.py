"""The objects of a cluster that matter to gpugen, at one moment."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from .. import schema
from ..agent.nodes import vendor_of
from ..core import names
from ..core.refs import Ref
from ..core.taints import Taint
from ..products import PRODUCTS, SHARED
from ..wording import quoted
from . import documents
from .documents import BadInput
from .fields import Field, number

READS = (
    Ref("config.openshift.io/v1", "ClusterVersion", "clusterversions", ""),
    *(shared.kind for shared in SHARED),
    *(ref for product in PRODUCTS.values() for ref in product.reads),
)
"""What is fetched besides the Nodes and the operators' ConfigMaps. A Ref without a name is a whole kind."""
# Kinds are told apart by group: OpenShift has a second Node and a second Console, and Kyverno a ClusterPolicy.
GROUPS = {"Node": "", "ConfigMap": ""} | {ref.kind: ref.group for ref in READS}

_NAME = re.compile(schema.SUBDOMAIN)
_KIND = re.compile("[A-Z][A-Za-z0-9]*")
_SPELLINGS = {kind.lower(): kind for kind in (*GROUPS, "List")}


class Rollout(NamedTuple):
    phase: str
    since: str


@dataclass(frozen=True, kw_only=True)
class Node:
    name: str
    labels: Mapping[str, str]
    owned_labels: frozenset[str]
    owned_taints: frozenset[str]
    """The label keys and taint identities that the agent has written."""
    rollout: Rollout | None
    taints: tuple[Taint, ...]
    resources: Mapping[str, int]
    """The GPU resources that pods can have. The kubelet keeps a resource that is gone at 0; those are left out."""
    capacity: Mapping[str, int]
    """The same resources, counting unhealthy devices too."""
    is_down: bool

    @classmethod
    def from_manifest(cls, manifest: Field) -> Node:
        metadata, status = manifest["metadata"], manifest["status"]
        if not _NAME.fullmatch(metadata["name"].text):
            raise metadata["name"].error("is not a valid node name")
        resources, capacity = _gpu_resources(status["allocatable"]), _gpu_resources(status["capacity"])
        owned, rollout = (_record(metadata, key) for key in (names.OWNED_ANNOTATION, names.ROLLOUT_ANNOTATION))
        return cls(
            name=metadata["name"].text,
            labels=metadata["labels"].texts,
            owned_labels=frozenset(key for key, _ in owned["labels"].items()),
            owned_taints=frozenset(identity for identity, _ in owned["taints"].items()),
            rollout=Rollout(rollout["phase"].text, rollout["since"].text) if rollout["phase"] else None,
            taints=tuple(Taint(t["key"].text, t["effect"].text, t["value"].text) for t in manifest.at("spec.taints")),
            resources=resources,
            capacity={name: max(count, capacity.get(name, 0)) for name, count in resources.items()},
            is_down=any(c["type"].text == "Ready" and not c["status"].flag for c in status["conditions"]),
        )

    def count(self, label: str) -> int | None:
        return number(self.labels.get(label, ""))

    def matches(self, selector: Mapping[str, str]) -> bool:
        return selector.items() <= self.labels.items()

    def resources_of(self, vendor: str) -> dict[str, int]:
        return {name: count for name, count in self.resources.items() if name.startswith(vendor)}


def _record(metadata: Field, key: str) -> Field:
    """One of the agent's JSON annotations."""
    annotation = metadata["annotations"][key]
    try:
        return Field(json.loads(annotation.text or "{}"), annotation.file, annotation.path, annotation.line)
    except (ValueError, RecursionError):
        raise annotation.error("is not the JSON that the agent wrote", "Restore or remove it on the node.") from None


def _gpu_resources(resources: Field) -> dict[str, int]:
    counts = {name: resources[name].count for name in sorted(resources.texts) if vendor_of(name)}
    return {name: count for name, count in counts.items() if count}


class Object(NamedTuple):
    """Any object but a Node."""

    kind: str
    name: str
    namespace: str
    manifest: Field

    def setting(self, dotted: str) -> Field:
        return self.manifest["spec"].at(dotted)

    @property
    def data(self) -> dict[str, str]:
        return self.manifest["data"].texts


@dataclass(frozen=True)
class Snapshot:
    nodes: Mapping[str, Node] = field(default_factory=dict)
    objects: tuple[Object, ...] = ()
    searched: frozenset[str] = frozenset()
    """The kinds that the cluster itself was asked for. That a dump lacks an object proves nothing."""

    @classmethod
    def of(cls, manifests: Iterable[Field], searched: Iterable[str] = ()) -> Snapshot:
        nodes: dict[str, Node] = {}
        objects = {}
        for kind, manifest in _known(manifests):
            if kind == "Node":
                node = Node.from_manifest(manifest)
                if nodes.setdefault(node.name, node) != node:
                    raise manifest.error(f"is a second, different Node {node.name}", "Give dumps of one moment.")
            else:
                identity = kind, manifest.at("metadata.name").text, manifest.at("metadata.namespace").text
                objects[identity] = Object(*identity, manifest)
        return cls(nodes, tuple(objects[identity] for identity in sorted(objects)), frozenset(searched))

    @property
    def release(self) -> str | None:
        """OpenShift's, as in `4.20`."""
        versions = (found.manifest.at("status.desired.version").text for found in self.all("ClusterVersion"))
        return next((match[0] for text in versions if (match := re.match(r"[0-9]{1,2}\.[0-9]{1,3}", text))), None)

    def all(self, kind: str) -> list[Object]:
        return [found for found in self.objects if found.kind == kind]

    def find(self, kind: str, name: str, namespace: str = "") -> Object | None:
        """A manifest kept in Git may leave its namespace to kustomize, and then matches any."""
        named = [found for found in self.all(kind) if found.name == name]
        return next((found for found in named if not namespace or found.namespace in (namespace, "")), None)


def load(paths: Iterable[Path]) -> Snapshot:
    return Snapshot.of(
        manifest for path in paths for manifest in manifests(documents.read(path), documents.name_of(path))
    )


def manifests(text: str, name: str) -> list[Field]:
    found = [Field(document, name) for document in documents.parse(text, name) if document is not None]
    if not found:
        raise BadInput(f"{name} is empty. Did the `oc get` that wrote it fail?")
    return found


def _known(manifests: Iterable[Field]) -> Iterator[tuple[str, Field]]:
    """Each object of a kind that gpugen reads, with Lists opened."""
    pending = [(manifest, "", "") for manifest in manifests][::-1]
    while pending:
        manifest, kind, version = pending.pop()
        if isinstance(manifest.data, list):  # as `jq .items` leaves it
            pending += [(item, kind, version) for item in manifest][::-1]
            continue
        if isinstance(manifest.data, dict):
            kind, version = manifest["kind"].text or kind, manifest["apiVersion"].text or version
        if not kind:
            raise manifest.error("is not a Kubernetes object, as it has no `kind`", documents.SAVE_AGAIN)
        if not _KIND.fullmatch(kind) or _SPELLINGS.get(kind.lower(), kind) != kind:
            raise manifest["kind"].error(f"is {quoted(kind)}, which Kubernetes does not spell that way")
        if kind.endswith("List") and "items" in (manifest.data or ()):
            # The API server's own lists name the kind once, for all items.
            pending += [(item, kind.removesuffix("List"), version) for item in manifest["items"]][::-1]
        elif kind in GROUPS and (not version or GROUPS[kind] == version.rpartition("/")[0]):
            yield kind, manifest

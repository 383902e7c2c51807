"""The objects that gpugen has read from files or from a cluster, checked for their shape."""

import functools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

from ..core.desired import Desired
from ..core.kube.documents import Json, Ref, dig
from ..core.kube.names import vendor_of, vendor_of_vm_device
from ..core.kube.nodes import Node
from ..core.vendors import AMD, DRIVERS
from ..inventory import schema
from ..model.products import Products
from ..text.errors import GpugenError
from ..text.wording import quoted
from . import documents, platforms
from .documents import BadInput
from .fields import TEXTS, Field, Shape

_NAME = re.compile(schema.SUBDOMAIN)
_KIND = re.compile("[A-Z][A-Za-z0-9]*")
"""A card's name in capitals, Kata's `pgpu`, or AMD's physical and virtual functions under either resource naming."""
_MACHINE: dict[str, Shape] = {
    "spec": {
        "metadata": {"labels": TEXTS, "annotations": TEXTS},
        "taints": [{"key!": str, "effect!": str, "value": str}],
    }
}
_SHAPES: dict[str, Shape] = {
    "Machine": {"metadata": {"ownerReferences": [{"kind!": str, "name!": str}]}, **_MACHINE},
    "MachineSet": {"spec": {"template": _MACHINE}},
}


def reads(products: Products) -> list[Ref]:
    """Return what is fetched besides the Nodes and the operators' ConfigMaps. A Ref without a name is a whole kind."""
    return [
        Ref("config.openshift.io/v1", "ClusterVersion", "clusterversions", ""),
        *(shared.kind for shared in products.shared),
        *(kind.ref for product in products for kind in product.managed),
        *(ref for product in products for ref in product.reads),
    ]


def groups(products: Products) -> dict[str, str]:
    """Return the API group of each kind that is read. OpenShift has a second Node, and Kyverno a ClusterPolicy."""
    return {"Node": "", "ConfigMap": ""} | {ref.kind: ref.group for ref in reads(products)}


def nodes_of(manifests: Iterable[Field]) -> dict[str, Node]:
    nodes: dict[str, Node] = {}
    for manifest in manifests:
        node = _node(manifest)
        if nodes.setdefault(node.name, node) != node:
            raise manifest.error(f"is a second, different Node {node.name}", "Give dumps of one moment.")
    return nodes


def _node(manifest: Field) -> Node:
    """Return the manifest as the core's Node. Each field is checked first, so that an error names its place."""
    metadata, spec, status = manifest["metadata"], manifest["spec"], manifest["status"]
    if not _NAME.fullmatch(metadata["name"].text):
        raise metadata["name"].error("is not a valid node name")
    counts = {part: _gpu_counts(status[part]) for part in ("allocatable", "capacity")}
    ready = [str(each["status"].flag) for each in status["conditions"] if each["type"].text == "Ready"]
    taints = [{key: taint[key].text for key in ("key", "effect", "value")} for taint in spec["taints"]]
    marks = {part: metadata[part].texts for part in ("labels", "annotations")}
    history = {"managedFields": _managers(manifest), "creationTimestamp": metadata["creationTimestamp"].time}
    return Node.from_json(
        {
            "metadata": {"name": metadata["name"].text, **marks, **history},
            "spec": {"taints": taints, "unschedulable": spec["unschedulable"].flag},
            "status": {"conditions": [{"type": "Ready", "status": answer} for answer in ready], **counts},
        }
    )


def _gpu_counts(resources: Field) -> dict[str, int]:
    return {name: resources[name].count for name in resources.texts if vendor_of(name) or vendor_of_vm_device(name)}


def _other_gpus(node: Field) -> list[str]:
    amounts = node.at("status.allocatable").texts
    return sorted(name for name, amount in amounts.items() if platforms.is_other_plugins(name) and amount != "0")


def _managers(manifest: Field) -> Any:
    entries = manifest.at("metadata.managedFields")
    return entries.shaped([{}]) if entries else []


class Object(NamedTuple):
    """Any object but a Node."""

    kind: str
    name: str
    namespace: str
    manifest: Field

    @classmethod
    def of(cls, kind: str, manifest: Field) -> Self:
        return cls(kind, manifest.at("metadata.name").text, manifest.at("metadata.namespace").text, manifest)

    def matches(self, name: str, namespace: str) -> bool:
        """Return whether the object has this name and namespace, either of which may be empty for any.

        A manifest kept in Git may leave its namespace to kustomize, and then matches every namespace.
        """
        return name in ("", self.name) and (not namespace or self.namespace in (namespace, ""))

    def setting(self, dotted: str) -> Field:
        return self.manifest["spec"].at(dotted)

    @property
    def data(self) -> dict[str, str]:
        return self.manifest["data"].texts

    @property
    def application(self) -> str:
        """The Argo CD Application that tracks the object. Empty if there is none."""
        metadata = self.manifest["metadata"]
        by_annotation = metadata["annotations"]["argocd.argoproj.io/tracking-id"]
        return (by_annotation or metadata["labels"]["argocd.argoproj.io/instance"]).text.partition(":")[0]

    def to_json(self) -> Json:
        marks = {part: self.manifest["metadata"][part].texts for part in ("labels", "annotations")}
        metadata = {"name": self.name, "namespace": self.namespace, "managedFields": _managers(self.manifest), **marks}
        whole = documents.plain(
            self.manifest.shaped(_SHAPES[self.kind]) if self.kind in _SHAPES else self.manifest.data
        )
        metadata["ownerReferences"] = dig(whole, "metadata", "ownerReferences")
        return {**whole, "metadata": metadata, "data": self.data}

    def for_core(self, desired: Desired, ref: Ref) -> Json:
        """Return the object as JSON, once the fields that the core reads and adds to are known to be well formed."""
        if ref == DRIVERS:
            self.manifest.shaped({"spec": {"tolerations": [{}], "nodeSelector": TEXTS}})
        if ref == desired.operators[AMD]:
            self.manifest.shaped({"spec": {"selector": TEXTS}})
        files = (file for vendor, operator in desired.operators.items() if operator == ref for file in vendor.files)
        for path in filter(None, (path for file in files for path in (file.reference, file.default))):
            _ = self.manifest.at(".".join(path)).text
        for patched in desired.patches[ref].fields if ref in desired.patches else ():
            value = functools.reduce(Field.__getitem__, patched.path, self.manifest)
            for entry in value if patched.how in ("append", "tolerate") else ():
                _ = entry.texts if patched.how == "tolerate" else entry.text
        return self.to_json()


Found = list[Object] | None
"""The answer to a read. None means unknown: the user may not read the object, or the dumps do not tell."""


@dataclass(frozen=True)
class Dump:
    """A cluster as it was saved. It answers `read_nodes` and `read` as `Kubectl` does for a live one."""

    is_live: ClassVar[bool] = False
    context: ClassVar[None] = None

    products: Products = field(default_factory=Products)
    nodes: Mapping[str, Node] = field(default_factory=dict)
    objects: tuple[Object, ...] = ()
    """Those of the kinds that `import` and `verify` look through, sorted and each once."""
    searched: frozenset[str] = frozenset()
    """The kinds that the cluster itself was asked for. That a file lacks an object proves nothing."""
    manifests: Mapping[tuple[str, str | None], Sequence[Field]] = field(default_factory=dict)
    """All but the Nodes, by kind and by API group where that is stated. They are checked only when read."""
    other_gpus: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For each node that offers none of the vendors' resources, those under which other device plugins offer GPUs."""
    has_managed_fields: bool = False
    """Whether the Nodes were saved with `--show-managed-fields`."""

    @classmethod
    def of(cls, manifests: Iterable[Field], products: Products, searched: Iterable[str] = ()) -> Self:
        known = groups(products)
        node_manifests: list[Field] = []
        by_kind: dict[tuple[str, str | None], list[Field]] = {}
        objects: dict[tuple[str, str, str], Object] = {}
        for kind, group, manifest in opened(manifests, known):
            is_known = kind in known and group in (None, known[kind])
            if is_known and kind == "Node":
                node_manifests.append(manifest)
                continue
            by_kind.setdefault((kind, group), []).append(manifest)
            if is_known:
                found = Object.of(kind, manifest)
                objects[kind, found.name, found.namespace] = found
        nodes = nodes_of(node_manifests)
        named = {each.at("metadata.name").text: each for each in node_manifests}
        return cls(
            products=products,
            nodes=nodes,
            objects=tuple(objects[key] for key in sorted(objects)),
            searched=frozenset(searched),
            manifests=by_kind,
            other_gpus={name: _other_gpus(each) for name, each in named.items() if not nodes[name].resources},
            has_managed_fields=any(map(_managers, node_manifests)),
        )

    @property
    def release(self) -> str | None:
        """OpenShift's, as in `4.20`."""
        versions = (found.manifest.at("status.desired.version").text for found in self.all("ClusterVersion"))
        return next((match[0] for text in versions if (match := re.match(r"[0-9]{1,2}\.[0-9]{1,3}", text))), None)

    def all(self, kind: str) -> list[Object]:
        return [found for found in self.objects if found.kind == kind]

    def find(self, kind: str, name: str, namespace: str = "") -> Object | None:
        return next((found for found in self.all(kind) if name and found.matches(name, namespace)), None)

    def read_nodes(self) -> Mapping[str, Node]:
        if not self.nodes:
            raise GpugenError("no dump has a Node. Add one from `oc get nodes -o json`.")
        return self.nodes

    def read(self, refs: Iterable[Ref]) -> dict[Ref, Found]:
        """Return the objects that each Ref names. A Ref without a name is a whole kind."""
        return {ref: self._read(ref) for ref in refs}

    def _read(self, ref: Ref) -> Found:
        manifests = (each for group in (ref.group, None) for each in self.manifests.get((ref.kind, group), ()))
        of_kind = [Object.of(ref.kind, manifest) for manifest in manifests]
        found = [each for each in of_kind if each.matches(ref.name, ref.namespace)]
        # People save all objects of an operator's kind, but only chosen ConfigMaps and Deployments.
        return found if found or (of_kind and ref.group not in ("", "apps")) else None


def load(paths: Iterable[Path], products: Products) -> Dump:
    saved = (each for path in paths for each in manifests(documents.read(path), documents.name_of(path)))
    return Dump.of(saved, products)


def manifests(text: str, name: str) -> list[Field]:
    found = [Field(document, name) for document in documents.parse(text, name) if document is not None]
    if not found:
        raise BadInput(f"{name} is empty. Did the `oc get` that wrote it fail?")
    return found


def opened(manifests: Iterable[Field], known_kinds: Iterable[str] = ()) -> Iterator[tuple[str, str | None, Field]]:
    """Yield each object with its kind and its API group, if it states one. Lists are opened."""
    spellings = {kind.lower(): kind for kind in (*known_kinds, "List", "Pod", "PodDisruptionBudget")}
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
        if not _KIND.fullmatch(kind) or spellings.get(kind.lower(), kind) != kind:
            raise manifest["kind"].error(f"is {quoted(kind)}, which Kubernetes does not spell that way")
        if kind.endswith("List") and "items" in (manifest.data or ()):
            # The API server's own lists name the kind once, for all items.
            pending += [(item, kind.removesuffix("List"), version) for item in manifest["items"]][::-1]
        else:
            yield kind, version.rpartition("/")[0] if version else None, manifest

"""Objects as `oc get` prints them, read one at a time, and the source that answers from saved ones."""

import contextlib
import errno
import functools
import itertools
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import msgspec

from ..core.kube import names
from ..core.kube.documents import Json, Ref, dig
from ..model.products import Products
from ..text import limits
from ..text.wording import listing
from . import documents, shapes
from .documents import BadInput, Content
from .fields import Field, Misshapen, shaped, type_of

NODES = Ref("v1", "Node", "nodes", "")
BUILT_IN_GROUPS = ("", "apps")
"""The API groups of ConfigMaps and Deployments. A cluster has many, in any namespace, and people save a chosen few."""

_NO_KIND = "is not a Kubernetes object, as it has no `kind`"
_ITEMS_BETWEEN_RELEASES = 256
_FIELDS_IN_USE = {"Node": type_of(shapes.NODE), "Pod": type_of(shapes.POD)}
_IDENTITY = type_of(shapes.IDENTITY)
_DECODER = msgspec.json.Decoder()
_POD_DECODER = msgspec.json.Decoder(_FIELDS_IN_USE["Pod"])


class Object(NamedTuple):
    kind: str
    name: str
    namespace: str
    stored: Field
    """The manifest, which may be packed."""

    @classmethod
    def of(cls, kind: str, manifest: Field) -> Self:
        metadata = manifest["metadata"]
        return cls(kind, metadata["name"].text, metadata["namespace"].text, manifest)

    def matches(self, name: str, namespace: str) -> bool:
        """Return whether the object has this name and namespace, either of which may be empty for any.

        A manifest kept in Git may leave its namespace to kustomize, and then matches every namespace.
        """
        return name in ("", self.name) and (not namespace or self.namespace in (namespace, ""))

    @property
    def manifest(self) -> Field:
        return _unpacked(self.stored)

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

    @property
    def is_rendered(self) -> bool:
        """Whether it comes from one of gpugen's overlays."""
        return bool(self.manifest.at("metadata.labels")[names.PART_LABEL])

    def to_json(self) -> Json:
        """Return the object as the API server would give it, once its shape is checked."""
        whole = documents.plain(self.manifest.shaped(shapes.BY_KIND.get(self.kind, {})))
        checked = self.manifest.shaped(shapes.METADATA).get("metadata", {})
        metadata = {
            "name": self.name,
            "namespace": self.namespace,
            "labels": dict(checked.get("labels", {})),
            "annotations": dict(checked.get("annotations", {})),
            "managedFields": checked.get("managedFields", []),
            "ownerReferences": dig(whole, "metadata", "ownerReferences"),
        }
        return {**whole, "metadata": metadata, "data": self.data}

    def to_pod(self) -> Json:
        """Return the fields that `shapes.POD` names. `shaped` is ten times slower, so only an unusual Pod needs it."""
        if isinstance(self.stored.data, _Packed):
            with contextlib.suppress(msgspec.ValidationError):
                return self.stored.data.values(_POD_DECODER)
        pod: Json = msgspec.convert(self.manifest.shaped(shapes.POD), _POD_DECODER.type)
        return pod


Found = list[Object] | None
"""The answer to a read. None means unknown: the user may not read the object, or the dumps do not tell."""


def among(saved: Sequence[Object], ref: Ref) -> Found:
    """Return what the Ref names among the saved objects of its kind. People save all of an operator's kind, or none."""
    found = [each for each in saved if each.matches(ref.name, ref.namespace)]
    is_complete = bool(saved) and ref.group not in BUILT_IN_GROUPS
    return found if found or is_complete else None


class Dump:
    """A cluster as it was saved. An object's shape is checked only when it is used."""

    is_live = False
    context = None

    def __init__(self, manifests: Iterable[Field], products: Products) -> None:
        self.products = products
        self._by_kind: dict[tuple[str, str | None], list[Object]] = {}
        for group, found in opened(manifests):
            self._by_kind.setdefault((found.kind.lower(), group), []).append(found)

    def read(self, refs: Iterable[Ref]) -> dict[Ref, Found]:
        return {ref: among(self._of_kind(ref), ref) for ref in refs}

    def _of_kind(self, ref: Ref) -> list[Object]:
        """Return the objects of the Ref's kind and group. OpenShift has a second Node, and Kyverno a ClusterPolicy."""
        saved = [each for group in (ref.group, None) for each in self._by_kind.get((ref.kind.lower(), group), ())]
        for each in saved:
            if each.kind != ref.kind:
                raise each.manifest["kind"].error(shapes.misspelt(each.kind))
        return saved


def load(paths: Sequence[Path], products: Products) -> Dump:
    contents = ((documents.read(path, limits.DUMP_BYTES), documents.name_of(path)) for path in paths)
    try:
        return Dump((each for content, name in contents for each in manifests(content, name)), products)
    except OSError as error:
        if error.errno != errno.ENOMEM:
            raise
    except MemoryError:
        pass  # the error is raised below, once the memory is free again
    names = listing(map(documents.name_of, paths))
    raise BadInput(f"there is not enough memory to read {names}", "Save only what the command reads.")


def manifests(content: Content | str, name: str) -> list[Field]:
    """Return the documents of a file. In JSON, the items of a list come packed."""
    content = content.encode() if isinstance(content, str) else documents.as_utf8(content, name)
    parsed = _json_documents(content, name) if documents.is_json(content) else documents.parse(content, name)
    found = [Field(document, name) for document in parsed if document is not None]
    if not found:
        raise BadInput(f"{name} is empty. Did the `oc get` that wrote it fail?")
    return found


def opened(manifests: Iterable[Field], kind: str = "", version: str = "") -> Iterator[tuple[str | None, Object]]:
    """Yield each object, after its API group if it states one. Lists are opened.

    The API server's own lists name the kind and the version once, for all items.
    """
    for stored in manifests:
        if isinstance(stored.data, list):  # as `jq .items` leaves it
            yield from opened(stored, kind, version)
            continue
        stated = _identity_of(stored)
        own_kind, own_version = stated.get("kind") or kind, stated.get("apiVersion") or version
        if not own_kind:
            raise stored.error(_NO_KIND, documents.SAVE_AGAIN)
        if own_kind.endswith("List") and "items" in dict(_unpacked(stored).items()):
            yield from opened(_unpacked(stored)["items"], own_kind.removesuffix("List"), own_version)
        else:
            group = own_version.rpartition("/")[0] if own_version else None
            metadata = stated.get("metadata", {})
            yield group, Object(own_kind, metadata.get("name", ""), metadata.get("namespace", ""), stored)


def _identity_of(stored: Field) -> Any:
    if isinstance(stored.data, _Packed):
        return stored.data.identity
    return stored.shaped(shapes.IDENTITY) if isinstance(stored.data, dict) else {}


class _Packed:
    """An item of a list as compact JSON, which takes a fraction of the memory of its values."""

    __slots__ = ("identity", "labels", "text")

    def __init__(self, item: Any) -> None:
        if isinstance(item, list):  # an array within a list
            item = {"kind": "List", "items": item}
        self.identity = _identity_of_item(item)
        self.labels = _take_labels(item)
        with contextlib.suppress(msgspec.ValidationError):  # it stays whole, for `shaped` to convert or refuse
            item = msgspec.convert(item, _FIELDS_IN_USE.get(self.identity.get("kind"), Any))
        self.text = bytearray(msgspec.json.encode(item))  # a copy, as msgspec's has room to spare

    def values(self, decoder: msgspec.json.Decoder[Any] = _DECODER) -> Json:
        values: Json = decoder.decode(self.text)
        if self.labels:
            values["metadata"]["labels"] = self.labels
        return values


def _identity_of_item(item: Any) -> Any:
    """Return what an item of a list says it is. Refuse one that cannot be used, as millions more may follow it."""
    identity = msgspec.convert(shaped(item, shapes.IDENTITY), _IDENTITY) if isinstance(item, dict) else {}
    kind, name = identity.get("kind"), dig(identity, "metadata", "name")
    if not (kind or name):  # an item of the API server's own lists has only the name
        raise Misshapen(_NO_KIND)
    if kind in _FIELDS_IN_USE and not name:
        raise Misshapen("is missing", "metadata", "name")
    return identity


def _take_labels(item: Json) -> dict[str, str]:
    """Remove an item's labels and return them. The Nodes' run to a million, so all items share each text."""
    try:
        labels = item["metadata"]["labels"]
        shared = _with_keys(tuple(labels)).copy()
        shared.update(zip(shared, map(sys.intern, labels.values()), strict=True))
    except (AttributeError, KeyError, TypeError):  # there are none, or they are not all text
        return {}
    del item["metadata"]["labels"]
    return shared


@functools.lru_cache
def _with_keys(keys: tuple[str, ...]) -> dict[str, str]:
    """Return labels without values. Like nodes have the same keys, and a copy is quicker than a new mapping."""
    return dict.fromkeys(map(sys.intern, keys), "")


def _unpacked(manifest: Field) -> Field:
    if isinstance(manifest.data, _Packed):
        return Field(_recent_values(manifest.data), manifest.file, manifest.path)
    return manifest


_recent_values = functools.lru_cache(maxsize=64)(_Packed.values)


class _Document(msgspec.Struct, rename="camel"):
    """The fields of a document that make it a list."""

    kind: Any = None
    api_version: Any = None
    items: list[_Packed] | None = None

    def __post_init__(self) -> None:
        if not self.kind:
            raise Misshapen(_NO_KIND)


def _json_documents(content: Content, name: str) -> Iterator[Any]:
    """Yield the documents of a JSON file. Each item of a list is packed, or refused, before the next is parsed."""
    numbers = itertools.count()

    def pack(_: type, item: Any) -> _Packed:
        if next(numbers) % _ITEMS_BETWEEN_RELEASES == 0:
            documents.release(content)
        return _Packed(item)

    @functools.cache
    def texts() -> list[msgspec.Raw]:
        return documents.parse_json(content, msgspec.json.Decoder(msgspec.Raw), name)

    decoder = msgspec.json.Decoder(_Document | list[_Packed], dec_hook=pack, float_hook=str)
    for index, found in enumerate(documents.parse_json(content, decoder, name)):
        if isinstance(found, list):
            yield found
        elif found.items is not None:
            yield {"kind": found.kind, "apiVersion": found.api_version, "items": found.items}
        else:  # a single object, which needs its other fields too
            yield from documents.parse(bytes(texts()[index]), name)

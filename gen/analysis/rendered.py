"""Compares the objects that products render, such as queues and quotas, with the cluster's."""

import contextlib
import json
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..core.kube import names
from ..core.kube.documents import Ref
from ..model.cluster import Cluster
from ..model.part import Part, Reader
from ..model.products import Kind
from ..observe.cluster import Source
from ..observe.dump import Object, manifests
from ..observe.fields import Field
from ..render.templates import Templates
from ..text.source import Position
from ..text.wording import listing, qualified

_ARGO_CD = "argocd.argoproj.io/"
_OBJECTS = "gpugen/objects"
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_WITHOUT_DEFAULTS = ("nodeLabels", "nodeSelector", "hard")
"""The mappings to which no server adds a key, and whose meaning any further key changes."""
_MOST_PARTS = 6


class Difference(NamedTuple):
    path: str
    live: str | None
    wanted: str | None
    """None, here and in `live`, for a field that is not set."""


class Pair(NamedTuple):
    """An object as it is rendered, and as the cluster has it. At least one of the two exists."""

    kind: Kind
    namespace: str
    name: str
    wanted: Object | None
    """None for an object of gpugen's that has left the inventory."""
    live: Object | None
    origin: Position
    """The line that asks for the object, or else its product's section."""
    section: Position

    def __str__(self) -> str:
        return f"{self.kind.name} {self.qualified_name}"

    @property
    def qualified_name(self) -> str:
        return qualified(self.namespace, self.name)

    @property
    def deletion(self) -> str:
        """The command that deletes the object."""
        command = f"kubectl delete {self.kind.name.lower()} {self.name}"
        return f"{command} -n {self.namespace}" if self.namespace else command

    def differences(self) -> list[Difference]:
        """Return the fields in which the two differ, with the metadata last. There are none unless both exist."""
        if not (self.wanted and self.live):
            return []
        found = _differences(self.kind, "", self.wanted.manifest, self.live.manifest, _last_applied(self.live))
        return sorted(found, key=lambda difference: difference.path.startswith("metadata."))


def pairs(cluster: Cluster, objects: Iterable[Object], templates: Templates | None = None) -> Iterator[Pair]:
    """Yield every rendered object, and every object that an earlier inventory has left on the cluster."""
    unpaired = {(each.kind, each.namespace, each.name): each for each in objects}
    for name, product in cluster.products.declared.items():
        kinds = {kind.name: kind for kind in product.managed}
        section = cluster.source[product.key if product.key in cluster.source else "pools"].key
        for wanted, origin in _rendered(cluster, name, templates or Templates()):
            found = unpaired.pop((wanted.kind, wanted.namespace, wanted.name), None)
            yield Pair(kinds[wanted.kind], wanted.namespace, wanted.name, wanted, found, origin or section, section)
        for found in unpaired.values():
            if found.kind in kinds and found.manifest.at("metadata.labels")[names.PART_LABEL].text == name:
                yield Pair(kinds[found.kind], found.namespace, found.name, None, found, section, section)


def read(cluster: Cluster, source: Source, templates: Templates) -> tuple[list[Pair], list[str]]:
    """Return the `pairs` of a source's objects, and the kinds of the rendered ones that it does not tell of."""
    found = source.read(kind.ref for product in cluster.products for kind in product.managed)
    every = list(pairs(cluster, (each for answer in found.values() for each in answer or ()), templates))
    unread = {ref.kind for ref, answer in found.items() if answer is None}
    return every, sorted(unread & {pair.kind.name for pair in every if not pair.live})


def missing(agent: Object, source: Source) -> tuple[list[str], list[Ref]]:
    """Return the objects that the agent's Deployment lists and the cluster lacks, and the kinds that are unknown."""
    listed = agent.manifest.at("metadata.annotations")[_OBJECTS].text.splitlines()
    kinds = {line.partition(" ")[0] for line in listed}
    found = source.read(kind.ref for product in source.products for kind in product.managed if kind.name in kinds)
    known = {ref.kind: objects for ref, objects in found.items() if objects is not None}
    present = {f"{each.kind} {qualified(each.namespace, each.name)}" for kind in known for each in known[kind]}
    lacking = [line for line in listed if line.partition(" ")[0] in known and line not in present]
    return lacking, [ref for ref in found if ref.kind not in known]


def _rendered(cluster: Cluster, product: str, templates: Templates) -> Iterator[tuple[Object, Position | None]]:
    kinds = {kind.name for kind in cluster.products[product].managed}
    if not kinds or product not in cluster.sections:
        return
    for file in cluster.products.parts("render", Part, [product])[product].outputs(cluster):
        if Reader.ARGO_CD not in file.reader:
            continue
        for manifest in manifests(templates.render(file.template, {**file.context, "cluster": cluster}), file.path):
            if manifest["kind"].text in kinds:
                yield Object.of(manifest["kind"].text, manifest), file.origin


def _last_applied(live: Object) -> Field:
    """Return the manifest that was last applied, which tells the fields that a sync removes from the defaults."""
    text = live.manifest.at("metadata.annotations")[_LAST_APPLIED].text
    with contextlib.suppress(ValueError, TypeError, KeyError):
        return Field({"spec": json.loads(text)["spec"]}, _LAST_APPLIED)
    return Field(None, _LAST_APPLIED)


def _differences(kind: Kind, path: str, wanted: Field, live: Field, stated: Field) -> Iterator[Difference]:
    """Yield where the live value differs. A field that is not rendered counts only if `stated` has it."""
    if isinstance(wanted.data, dict):
        for key in dict(wanted.items() + stated.items()):
            if key == "apiVersion" or key.startswith(_ARGO_CD):
                continue
            spellings = (key, *kind.synonyms) if key in kind.synonyms else (key,)
            ours, theirs = _under_any(wanted, spellings), _under_any(live, spellings)
            inner = theirs if key in _WITHOUT_DEFAULTS else stated[key]
            yield from _differences(kind, f"{path}.{key}".lstrip("."), ours, theirs, inner)
    elif isinstance(wanted.data, list) and len(wanted.data) == len(list(live)):
        entries = zip(sorted(wanted, key=_taint_key), sorted(live, key=_taint_key), strict=True)
        for index, (ours, theirs) in enumerate(entries):
            name = (ours["name"].text or _taint_key(ours)) if isinstance(ours.data, dict) else ""
            # A list is replaced whole, so every field of its entries counts.
            yield from _differences(kind, f"{path}[{name or index}]", ours, theirs, theirs)
    elif _in_brief(wanted) != _in_brief(live):
        yield Difference(path, _in_brief_without(live, wanted), _in_brief_without(wanted, live))


def _taint_key(entry: Field) -> str:
    """Return the key of a taint or a toleration, whose order in a list means nothing. Empty for any other entry."""
    return entry["key"].text if isinstance(entry.data, dict) else ""


def _in_brief_without(value: Field, other: Field) -> str | None:
    """Return a value as text. Of a long list, or a text of many lines, give only the parts that the other lacks."""
    parts, common = _parts(value), set(_parts(other))
    if len(parts) <= _MOST_PARTS:
        return _in_brief(value)
    own = [part for part in parts if part not in common]
    return listing([*own, f"{len(parts) - len(own):,} that both have"] if common else own, most=_MOST_PARTS)


def _parts(value: Field) -> list[str]:
    if isinstance(value.data, list):
        return [_in_brief(entry) or "" for entry in value]
    return [line.strip(" ,") for line in (_in_brief(value) or "").splitlines()]


def _under_any(mapping: Field, keys: tuple[str, ...]) -> Field:
    return next((mapping[key] for key in keys if mapping[key].data is not None), mapping[keys[0]])


def _in_brief(value: Field) -> str | None:
    """Return a value as text, or None if it is absent or empty. A mapping that has a name begins with it."""
    if isinstance(value.data, list):
        return f"[{', '.join(_in_brief(entry) or '' for entry in value)}]" if value else None
    if isinstance(value.data, dict):
        fields = ", ".join(f"{key}: {_in_brief(field)}" for key, field in value.items() if key != "name")
        return f"{value['name'].text} {{{fields}}}".lstrip() if fields else value["name"].text or None
    return value.text or None

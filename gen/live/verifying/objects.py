"""Compares the objects that products render with the cluster's, and finds those that have left the inventory."""

from collections.abc import Iterator, Mapping

from ... import products
from ...findings import Finding
from ...model import Cluster
from ...render.part import Reader
from ...render.templates import Templates
from ...source import Position
from ...wording import listing, printable
from ..dump import Dump, manifests
from ..fields import Field
from ..part import Part, absent
from ..wording import qualified

Identity = tuple[str, str, str]
"""Kind, namespace and name."""

_SYNC = "sync the cluster's Application, and read the result of its last sync"
_ARGO_CD = "argocd.argoproj.io/"


def findings(cluster: Cluster, dump: Dump) -> Iterator[Finding]:
    for name, product in products.PRODUCTS.items():
        kinds = {kind.name for kind in product.managed}
        live = {(obj.kind, obj.namespace, obj.name): obj.manifest for obj in dump.objects if obj.kind in kinds}
        section = cluster.source[product.key if product.key in cluster.source else "pools"].key
        wanted = dict(_rendered(cluster, name, section)) if kinds and name in cluster.products else {}
        missing: dict[tuple[str, Position], list[str]] = {}
        for identity, (manifest, origin) in wanted.items():
            if identity not in live:
                place = origin if identity[0] in dump.searched else section
                missing.setdefault((identity[0], place), []).append(qualified(*identity[1:]))
                continue
            synonyms = products.parts("live", [name]).get(name, Part()).synonyms
            if wrong := list(_differences(manifest, live[identity], synonyms)):
                message = printable(f"{identity[0]} {qualified(*identity[1:])}: {listing(wrong, most=4)}")
                yield Finding("object-drift", origin, message, _SYNC)
        for (kind, place), names in missing.items():
            yield absent(dump, kind, listing(names, "or" if kind in dump.searched else "and", most=4), place, _SYNC)
        for identity, manifest in live.items():
            if identity not in wanted and manifest.at("metadata.labels")["gpugen/part"].text == name:
                kind, namespace, leftover = identity
                command = f"kubectl delete {kind.lower()} {leftover}" + (f" -n {namespace}" if namespace else "")
                message = f"{kind} {qualified(*identity[1:])} has left the inventory, but not the cluster"
                yield Finding("leftover-object", section, printable(message), printable(f"run `{command}`"))


def _rendered(cluster: Cluster, product: str, section: Position) -> Iterator[tuple[Identity, tuple[Field, Position]]]:
    templates, kinds = Templates(), {kind.name for kind in products.PRODUCTS[product].managed}
    for file in products.parts("render", [product])[product].outputs(cluster):
        if Reader.ARGO_CD not in file.reader:
            continue
        for manifest in manifests(templates.render(file.template, {**file.context, "cluster": cluster}), file.path):
            if (kind := manifest["kind"].text) in kinds:
                identity = kind, manifest.at("metadata.namespace").text, manifest.at("metadata.name").text
                yield identity, (manifest, file.origin or section)


def _differences(wanted: Field, live: Field, synonyms: Mapping[str, str], *, in_list: bool = False) -> Iterator[str]:
    """Yield where the live value differs. It may have more fields, such as defaults, but not inside a list."""
    path = wanted.path.lstrip(".")
    if isinstance(wanted.data, dict):
        for key in dict(wanted.items() + (live.items() if in_list else [])):
            if key != "apiVersion" and not key.startswith(_ARGO_CD):
                found = live[key] if live[key].data is not None else live[synonyms.get(key, key)]
                yield from _differences(wanted[key], found, synonyms, in_list=in_list)
    elif isinstance(wanted.data, list):
        if len(ours := list(wanted)) != len(theirs := list(live)):
            yield f"{path} should have {len(ours)} entries, not {len(theirs)}"
        else:
            for pair in zip(ours, theirs, strict=True):
                yield from _differences(*pair, synonyms, in_list=True)
    elif wanted.data is None:
        if live:
            yield f"{path} should not be set"
    elif wanted.text != live.text:
        yield f"{path} is {live.text or 'not set'} and should be {wanted.text}"

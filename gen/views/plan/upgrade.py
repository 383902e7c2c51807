"""Says what a new version of gpugen does to the objects that a sync applies, with the same inventories."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from ...core.kube.documents import Json
from ...observe import documents
from ...observe.dump import manifests
from ...observe.fields import Field
from ...render.folder import BASE
from ...render.overlays import Overlay
from ...text import hosts
from ...text.wording import grouped, listing


class _Name(NamedTuple):
    kind: str
    name: str
    namespace: str


class _Right(NamedTuple):
    role: str
    resource: str
    verb: str


def effects(before: Mapping[str, Overlay], after: Mapping[str, Overlay]) -> Iterator[str]:
    """Yield a sentence each on the objects that come, change and go in any cluster, and on each role that grows."""
    created: set[_Name] = set()
    rewritten: set[_Name] = set()
    removed: set[_Name] = set()
    granted: set[_Right] = set()
    for overlay in sorted(before.keys() - {BASE}):  # the base is the agent's program
        try:
            old, new = _objects(before[overlay]), _objects(after[overlay])
            granted |= _rights(new) - _rights(old)
        except documents.BadInput:
            yield f"The objects of {overlay} were not compared, as its overlay cannot be read."
            continue
        created |= new.keys() - old.keys()
        rewritten |= {name for name in old.keys() & new.keys() if _body(old[name]) != _body(new[name])}
        removed |= old.keys() - new.keys()
    if created:
        yield f"Creates {_by_kind(created)}."
    if rewritten:
        yield f"Rewrites {_by_kind(rewritten)}."
    if removed:
        yield f"Removes {_by_kind(removed)}. Delete any that the sync does not prune."
    for role, rights in grouped(sorted(granted), lambda right: right.role).items():
        yield f"{role} may now {_by_verbs(rights)}."


def _objects(overlay: Overlay) -> dict[_Name, Field]:
    """Return the objects in the overlay's own files."""
    [kustomization, *_] = manifests(overlay.get("kustomization.yaml", ""), "kustomization.yaml")
    paths = [resource.text for resource in kustomization["resources"] if resource.text in overlay]
    found = (manifest for path in paths for manifest in manifests(overlay[path], path))
    return {
        _Name(each["kind"].text, each.at("metadata.name").text, each.at("metadata.namespace").text): each
        for each in found
    }


def _body(manifest: Field) -> Json:
    """Return the object without its metadata. One new annotation for Argo CD or Flux would list nearly every object."""
    return {key: documents.plain(field.data) for key, field in manifest.items() if key != "metadata"}


def _rights(objects: Mapping[_Name, Field]) -> set[_Right]:
    rights = set()
    for (kind, name, _), manifest in objects.items():
        for rule in manifest["rules"]:
            scope = "certain " if rule["resourceNames"] else ""
            for resource in rule["resources"]:
                rights |= {_Right(f"{kind} {name}", scope + resource.text, verb.text) for verb in rule["verbs"]}
    return rights


def _by_kind(objects: Iterable[_Name]) -> str:
    kinds = grouped(sorted(objects), lambda each: each.kind)
    names = {kind: sorted({each.name for each in group}, key=hosts.natural) for kind, group in kinds.items()}
    return "; ".join(f"{kind} {listing(names[kind], most=4)}" for kind in names)


def _by_verbs(rights: Iterable[_Right]) -> str:
    """Return the rights in words, as in `get and list pods; create events`."""
    resources = grouped(rights, lambda right: right.resource)
    alike = grouped(resources, lambda resource: listing(right.verb for right in resources[resource]))
    return "; ".join(f"{verbs} {listing(names)}" for verbs, names in alike.items())

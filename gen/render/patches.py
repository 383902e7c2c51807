"""Edits to objects that others own: a file for the agent, and a kustomize Component if the object is in Git."""

from collections.abc import Iterator
from typing import Any

from ..core.documents import Json, put
from ..core.patches import Field, Patch
from ..core.taints import tolerations_for
from ..model import Cluster
from ..products import SHARED
from .part import Edit, Output, Reader, parts


def edits(cluster: Cluster) -> list[Edit]:
    return [edit for part in parts(cluster) for edit in part.edits(cluster)]


def of(cluster: Cluster) -> dict[str, Patch]:
    """Return each shared object's patch by name, with the fields of all products. A patch may have none."""
    objects = {name: (shared, where) for shared in SHARED for name, where in shared.objects(cluster).items()}
    fields: dict[str, list[Field]] = {name: [] for name in objects}
    for edit in edits(cluster):
        fields[edit.patch].append(edit.field)
    patches = {}
    for name, (shared, where) in objects.items():
        ref = shared.kind._replace(name=where[0], namespace=where[1])
        patches[name] = Patch(ref, fields[name], shared.key in cluster.owned_in_git, shared.if_missing)
    return patches


def outputs(cluster: Cluster) -> Iterator[Output]:
    for name, patch in of(cluster).items():
        if patch.fields:
            yield Output(f"patches/{name}.json", "patches/patch.json.j2", {"document": patch.to_json()}, Reader.AGENT)
        if patch.owned_in_git:  # even with nothing to change, as the owner's build includes it
            yield from _component(f"components/{name}", patch)


def _component(folder: str, patch: Patch) -> Iterator[Output]:
    body: Json = {"metadata": {"name": patch.ref.name}, "spec": {}}
    entries: dict[str, Any] = {}
    for field in patch.fields:
        if field.how in ("set", "default"):
            put(body, field.path, field.value)
        else:
            entries |= _entries(field)
    context = {
        "patch": {"api_version": patch.ref.api_version, "kind": patch.ref.kind, "metadata": body["metadata"]},
        "spec": body["spec"],
        "entries": [(entry, path) for path, entry in entries.items()],
    }
    yield Output(f"{folder}/kustomization.yaml", "patches/component.yaml.j2", context, Reader.PEOPLE)
    if entries:
        yield Output(f"{folder}/entries.yaml", "patches/entries.yaml.j2", context, Reader.PEOPLE)


def _entries(field: Field) -> dict[str, Any]:
    """Return a list's new entries, each by the kustomize field path that adds it and keeps the owner's own.

    A patch would replace the whole list. A toleration replaces any other with its key, so it covers every effect.
    """
    if field.how == "append":
        return {f"{field}.[={_only(entry)}]": entry for entry in field.value}
    keys = [toleration["key"] for toleration in (*field.value["builtIn"], *tolerations_for(field.untolerated({})))]
    return {f"{field}.[key={_only(key)}]": {"key": key, "operator": "Exists"} for key in keys}


def _only(name: str) -> str:
    """Return a pattern for this name alone, which kustomize matches against the YAML as written, quotes and all.

    A replacement creates the entry that its pattern does not find, first holding the pattern itself, and kustomize
    searches until the pattern matches: hence the second alternative.
    """
    quote, escaped = r"(\x22|\x27)?", name.replace(".", r"\x2e")  # a field path would split at `\.`
    return rf"^{quote}{escaped}{quote}$|^\^"

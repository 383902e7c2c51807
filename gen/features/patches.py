"""Edits to objects that others own: a file for the agent, and a kustomize Component if the object is in Git."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ..model import Cluster
from .output import Output, Reader


class Patch(NamedTuple):
    key: str
    """The object's name in `ownedInGit`."""
    api_version: str
    kind: str
    metadata: Mapping[str, str]
    fields: Mapping[str, Any]
    """By dotted path under `spec`. A list stands for entries to add to those that are there."""


def outputs(cluster: Cluster, patch: Patch) -> Iterator[Output]:
    name = patch.kind.lower()
    if patch.fields:
        context: dict[str, Any] = {"patch": patch, "spec": _nested(patch.fields)}
        yield Output(f"patches/{name}.json", "patches/patch.json.j2", context, Reader.AGENT)
    if patch.key in cluster.owned_in_git:  # even with nothing to change, as the owner's build includes it
        scalars = {path: value for path, value in patch.fields.items() if not isinstance(value, list)}
        context = {"patch": patch, "spec": _nested(scalars), "entries": _entries(patch)}
        yield Output(f"components/{name}/kustomization.yaml", "patches/component.yaml.j2", context, Reader.PEOPLE)
        if context["entries"]:
            yield Output(f"components/{name}/entries.yaml", "patches/entries.yaml.j2", context, Reader.PEOPLE)


def _nested(fields: Mapping[str, Any]) -> dict[str, Any]:
    spec: dict[str, Any] = {}
    for path, value in fields.items():
        *parents, last = path.split(".")
        inner = spec
        for key in parents:
            inner = inner.setdefault(key, {})
        inner[last] = value
    return spec


def _entries(patch: Patch) -> list[tuple[Any, str]]:
    """Each list entry, with the kustomize field path that adds it and keeps the owner's own entries.

    A patch would replace the whole list. A toleration replaces any other with its key, so it covers every effect.
    """
    entries: list[tuple[Any, str]] = []
    for path, values in patch.fields.items():
        for value in values if isinstance(values, list) else ():
            if isinstance(value, str):
                entry: tuple[Any, str] = value, f"spec.{path}.[={_only(value)}]"
            else:
                entry = {"key": value["key"], "operator": "Exists"}, f"spec.{path}.[key={_only(value['key'])}]"
            if entry not in entries:
                entries.append(entry)
    return entries


def _only(name: str) -> str:
    """A pattern for this name alone, which kustomize matches against the YAML as written, quotes and all.

    A replacement creates the entry that its pattern does not find, first holding the pattern itself, and kustomize
    searches until the pattern matches: hence the second alternative.
    """
    quote, escaped = r"(\x22|\x27)?", name.replace(".", r"\x2e")  # a field path would split at `\.`
    return rf"^{quote}{escaped}{quote}$|^\^"

"""Objects as JSON: how one is named on the API server, and read and edited by path."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

Json = dict[str, Any]
Path = tuple[str, ...]
"""The keys that lead to a value. They are not joined with dots, because label keys contain dots."""


def dig(document: Any, *path: str) -> Any:
    """Return the value at a path, or None."""
    for key in path:
        document = document.get(key) if isinstance(document, dict) else None
    return document


def put(document: Json, path: Path, value: Any) -> None:
    """Set the value at a path. None removes it, and any mapping below the second level that is left empty."""
    parents = [document]
    for key in path[:-1]:
        parents[-1][key] = parents[-1].get(key) or {}
        parents.append(parents[-1][key])
    parents[-1][path[-1]] = value
    if value is None:
        del parents[-1][path[-1]]
        for depth in range(len(path) - 1, 2, -1):
            if not parents[depth]:
                del parents[depth - 1][path[depth - 1]]


def leaves(document: Mapping[str, Any], prefix: Path = ()) -> dict[Path, Any]:
    """Return every value that is not a mapping, by its path."""
    found: dict[Path, Any] = {}
    for key, value in document.items():
        found |= leaves(value, (*prefix, key)) if isinstance(value, dict) else {(*prefix, key): value}
    return found


def merge_patch(before: Mapping[str, Any], after: Mapping[str, Any]) -> Json:
    """Return the JSON merge patch that turns one object into the other. It is empty if they are the same."""
    patch: Json = dict.fromkeys(before.keys() - after.keys())
    for key, value in after.items():
        if isinstance(value, dict) and isinstance(before.get(key), dict):
            if inner := merge_patch(before[key], value):
                patch[key] = inner
        elif value != before.get(key) and (value != {} or key in before):
            patch[key] = value
    return patch


def holds(stored: Any, sent: Any) -> bool:
    """Return whether all that was sent is there. A server may add keys of its own, and drop what is empty."""
    if isinstance(sent, dict):
        return isinstance(stored or {}, dict) and all(holds(dig(stored, key), item) for key, item in sent.items())
    if isinstance(sent, list):
        return isinstance(stored or [], list) and len(stored or []) == len(sent) and all(map(holds, stored or [], sent))
    return bool(stored == sent)


def annotations_of(obj: Json) -> dict[str, str]:
    """Return the object's annotations, for editing in place."""
    annotations: dict[str, str] = obj["metadata"].setdefault("annotations", {})
    return annotations


class Ref(NamedTuple):
    api_version: str
    kind: str
    resource: str
    """The kind as URLs and RBAC rules spell it, such as `clusterpolicies`."""
    name: str
    """Empty for a list of all such objects."""
    namespace: str = ""

    @classmethod
    def config_map(cls, name: str, namespace: str) -> Ref:
        return cls("v1", "ConfigMap", "configmaps", name, namespace)

    @classmethod
    def from_path(cls, path: str, kind: str) -> Ref:
        rest, resource, name = path.rsplit("/", 2)
        prefix, _, namespace = rest.partition("/namespaces/")
        return cls(prefix.split("/", 2)[2], kind, resource, name, namespace)

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def qualified_resource(self) -> str:
        """The resource with its group, as kubectl takes it: `clusterpolicies.nvidia.com`."""
        return f"{self.resource}.{self.group}" if self.group else self.resource

    @property
    def path(self) -> str:
        api = f"/apis/{self.api_version}" if self.group else f"/api/{self.api_version}"
        namespace = f"/namespaces/{self.namespace}" if self.namespace else ""
        return f"{api}{namespace}/{self.resource}/{self.name}".rstrip("/")

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"

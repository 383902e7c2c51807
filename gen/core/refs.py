"""Names an object on the API server."""

from __future__ import annotations

from typing import NamedTuple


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

"""What a product declares about itself. Every command loads this much of every product, so it is only data."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from ..core.kube.documents import Ref
from ..model.cluster import Cluster
from .schema_parts import Schema


class Kind(NamedTuple):
    """A kind of object that Argo CD applies."""

    group: str
    name: str
    is_namespaced: bool = True
    resource: str = ""
    """Its name in RBAC rules. With it, OpenShift GitOps may write the kind, and `verify` compares its objects."""
    is_kept: bool = False
    """Whether Argo CD must not prune it. A finalizer can delay its deletion, which would block the sync."""

    @property
    def ref(self) -> Ref:
        """All objects of the kind, in the version that the cluster prefers."""
        return Ref(f"{self.group}/" if self.group else "v1", self.name, self.resource, "")


class Shared(NamedTuple):
    """A kind of object that others own and the agent patches. The agent's rights follow from it."""

    key: str
    """Its name under `ownedInGit`."""
    kind: Ref
    """A Ref without a name."""
    objects: Callable[[Cluster], Mapping[str, tuple[str, str]]]
    """Returns each object's name and namespace by patch name. Called for unused products too, to undo old edits."""
    if_missing: str
    """The help to show when the cluster has no such object."""


class Product(NamedTuple):
    key: str
    """The inventory's key for the product's section."""
    schema: Schema
    """Empty for a product that has only pool keys."""
    pool_keys: Mapping[str, Schema] = {}
    """The keys that it adds to a pool."""
    waiver_keys: tuple[str, ...] = ()
    """The keys by which an `allow` entry can name the `item` of a finding."""
    listing: str = ""
    """The key and caption under which `show` lists what its `review` part gives. JSON has it even if unused."""
    owns: tuple[Kind, ...] = ()
    """The kinds that it renders, besides ConfigMaps and rights. The AppProject admits them."""
    shared: tuple[Shared, ...] = ()
    reads: tuple[Ref, ...] = ()
    """What `import` and `verify` fetch besides `shared` and `managed`, in any namespace. A nameless Ref is a kind."""

    @property
    def managed(self) -> list[Kind]:
        """The kinds under `owns` that have a `resource`. Their templates start with the macro `owned`."""
        return [kind for kind in self.owns if kind.resource]

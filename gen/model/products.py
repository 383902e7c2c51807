"""What a product declares about itself, and the set of all products, which the commands pass down to the stages."""

from __future__ import annotations

import functools
import importlib.util
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from ..core.kube.documents import Ref
from ..text.findings import Finding, Rule, load_rules

if TYPE_CHECKING:
    from .cluster import Cluster

T = TypeVar("T")

EVERY_KEY = ("*",)
"""The value of `Product.described_keys` for a section whose keys are names that the user picks."""


class Kind(NamedTuple):
    """A kind of object that Argo CD applies."""

    group: str
    name: str
    is_namespaced: bool = True
    resource: str = ""
    """Its name in RBAC rules. With it, OpenShift GitOps may write the kind, and `verify` compares its objects."""
    is_kept: bool = False
    """Whether Argo CD must not prune it. A finalizer can delay its deletion, which would block the sync."""
    synonyms: tuple[str, ...] = ()
    """The names that one of its fields has in different API versions. The cluster may answer in any."""

    @property
    def ref(self) -> Ref:
        """All objects of the kind, in the version that the cluster prefers."""
        return Ref(f"{self.group}/" if self.group else "v1", self.name, self.resource, "")

    def named(self, name: str, namespace: str = "") -> Ref:
        return self.ref._replace(name=name, namespace=namespace)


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
    """A product's declaration. Every command loads this much of every product, so it is only data."""

    key: str
    """The inventory's key for the product's section."""
    schema: dict[str, Any]
    """Empty for a product that has only pool keys."""
    pool_keys: Mapping[str, dict[str, Any]] = {}
    """The keys that it adds to a pool."""
    waiver_keys: tuple[str, ...] = ()
    """The keys by which an `allow` entry can name the `item` of a finding."""
    agent_keys: tuple[tuple[str, ...], ...] = ()
    """The paths of its keys that make no sense without the agent. Those that lead to a patch need not be listed."""
    listing: str = ""
    """The key and caption under which `show` lists what its `review` part gives. JSON has it even if unused."""
    described_keys: tuple[str, ...] = ()
    """Its keys, in its section or in a pool, that `plan` has words for. The others are compared one by one."""
    waiting_metric: str = ""
    """The metric of the jobs that wait in its queues, and so have no pod. `usage` reads it on every cluster."""
    owns: tuple[Kind, ...] = ()
    """The kinds that it renders, besides ConfigMaps and rights. The AppProject admits them."""
    shared: tuple[Shared, ...] = ()
    reads: tuple[Ref, ...] = ()
    """What `import` and `verify` fetch besides `shared` and `managed`, in any namespace. A nameless Ref is a kind."""

    @property
    def managed(self) -> list[Kind]:
        """The kinds under `owns` that have a `resource`. Their templates start with the macro `owned`."""
        return [kind for kind in self.owns if kind.resource]


class Products:
    """The products in these folders of a package. Their parts and rules are loaded when first asked for."""

    def __init__(self, package: str = "", names: Iterable[str] = ()) -> None:
        self._folders = {name: importlib.import_module(f"{package}.{name}") for name in names}
        self.declared: Mapping[str, Product] = {name: folder.PRODUCT for name, folder in self._folders.items()}
        self.shared = tuple(shared for product in self for shared in product.shared)

    def __iter__(self) -> Iterator[Product]:
        return iter(self.declared.values())

    def __getitem__(self, name: str) -> Product:
        return self.declared[name]

    def parts(self, stage: str, kind: type[T], names: Iterable[str] | None = None) -> dict[str, T]:
        """Return the value of this type that each product, or each of those named, exports from a stage's module."""
        return {
            name: value
            for name in (self.declared if names is None else names)
            for value in _exports(f"{self._folders[name].__name__}.{stage}")
            if isinstance(value, kind)
        }

    @functools.cached_property
    def rules(self) -> dict[str, Rule]:
        """gpugen's own rules and the products', by name."""
        return load_rules(Path(*folder.__path__) for folder in self._folders.values())

    def graded(self, findings: Iterable[Finding]) -> list[Finding]:
        """Return the findings, each with the severity of its rule."""
        return [finding._replace(severity=self.rules[finding.rule].severity) for finding in findings]


@functools.cache
def _exports(module: str) -> list[object]:
    """Return a module's values, or none if there is no such module."""
    return list(vars(importlib.import_module(module)).values()) if importlib.util.find_spec(module) else []

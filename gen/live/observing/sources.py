"""Where objects are read from: a cluster, or dumps of one."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Protocol

from ...core.refs import Ref
from .. import dump
from ..dump import Object
from ..fields import Field
from ..kubectl import AT_ONCE, Kubectl

Found = list[Object] | None
"""None where nothing is known: the user may not read the object, or the dumps do not tell."""


class Source(Protocol):
    is_live: bool

    def read(self, refs: Iterable[Ref]) -> dict[Ref, Found]:
        """Return what each Ref names. Without a name that is its whole kind; a ConfigMap may be in any namespace."""


def source(dumps: Sequence[Path], context: str | None, kubeconfig: Path | None) -> Source:
    return Dumps(dump.read(dumps)) if dumps else Live(Kubectl(context, kubeconfig))


class Live:
    is_live = True

    def __init__(self, kubectl: Kubectl) -> None:
        self._kubectl = kubectl

    def read(self, refs: Iterable[Ref]) -> dict[Ref, Found]:
        wanted = list(refs)
        with ThreadPoolExecutor(AT_ONCE) as pool:
            return dict(zip(wanted, pool.map(self._read, wanted), strict=True))

    def _read(self, ref: Ref) -> Found:
        found = self._kubectl.find(ref)
        return None if found is None else [Object.of(kind, manifest) for kind, _, manifest in dump.opened(found)]


class Dumps:
    is_live = False

    def __init__(self, manifests: Iterable[Field]) -> None:
        self._by_kind: dict[tuple[str, str | None], list[Field]] = {}
        for kind, group, manifest in dump.opened(manifests):
            self._by_kind.setdefault((kind, group), []).append(manifest)

    def read(self, refs: Iterable[Ref]) -> dict[Ref, Found]:
        return {ref: self._read(ref) for ref in refs}

    def _read(self, ref: Ref) -> Found:
        manifests = (each for group in (ref.group, None) for each in self._by_kind.get((ref.kind, group), ()))
        of_kind = [Object.of(ref.kind, manifest) for manifest in manifests]
        # A manifest kept in Git may leave its namespace to kustomize, and then matches any.
        found = [
            each
            for each in of_kind
            if ref.name in ("", each.name) and (not ref.namespace or each.namespace in (ref.namespace, ""))
        ]
        # People save all objects of an operator's kind, but only chosen ConfigMaps and Deployments.
        return found if found or (of_kind and ref.group not in ("", "apps")) else None

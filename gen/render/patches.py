"""Edits to objects that others own: a file for the agent, and a kustomize Component if the object is in Git."""

from collections.abc import Iterator

from ..core.patches import Field, Patch
from ..model import Cluster, once_per_cluster
from ..products import SHARED
from .part import Edit, Output, Reader, parts


def edits(cluster: Cluster) -> list[Edit]:
    return [edit for part in parts(cluster) for edit in part.edits(cluster)]


@once_per_cluster
def of(cluster: Cluster) -> dict[str, Patch]:
    """Return each shared object's patch by name, with the fields of all products. A patch may have none."""
    objects = {name: (shared, where) for shared in SHARED for name, where in shared.objects(cluster).items()}
    fields: dict[str, list[Field]] = {name: [] for name in objects}
    for edit in edits(cluster):
        fields[edit.patch].append(edit.field)
    patches = {}
    for name, (shared, where) in objects.items():
        ref = shared.kind._replace(name=where[0], namespace=where[1])
        patches[name] = Patch(ref, fields[name], shared.key in cluster.owned_in_git, shared.if_missing, name)
    return patches


def outputs(cluster: Cluster) -> Iterator[Output]:
    for name, patch in of(cluster).items():
        if patch.fields:
            yield Output(f"patches/{name}.json", "patches/patch.json.j2", {"document": patch.to_json()}, Reader.AGENT)
        if patch.owned_in_git:  # even with nothing to change, as the owner's build includes it
            from . import components

            yield from components.outputs(f"components/{name}", patch)
